//! The id of the request that the running task serves, for the log alone. It stands in for a
//! tracing span, which would cost more than the rest of a request's bookkeeping together.

use axum::http::{HeaderMap, HeaderName, HeaderValue};

pub const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

tokio::task_local! {
    pub static CURRENT: RequestId;
}

/// Only letters, digits and `-_.:=`, so it needs no escaping in a header or a log.
#[derive(Clone)]
pub enum RequestId {
    Given(HeaderValue),
    Made(u64),
}

impl RequestId {
    pub fn of(headers: &HeaderMap) -> Self {
        let plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_.:=".contains(byte);
        headers
            .get(REQUEST_ID)
            .filter(|id| (1..=128).contains(&id.len()) && id.as_bytes().iter().all(plain))
            .map_or_else(|| Self::Made(rand::random()), |id| Self::Given(id.clone()))
    }

    pub fn into_header(self) -> HeaderValue {
        match self {
            Self::Given(id) => id,
            Self::Made(id) => {
                let digit = |at: usize| b"0123456789abcdef"[(id >> (4 * at)) as usize & 15];
                HeaderValue::from_bytes(&std::array::from_fn::<_, 16, _>(digit))
                    .expect("hexadecimal digits fit in a header")
            }
        }
    }
}
