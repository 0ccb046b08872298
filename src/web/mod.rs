//! What every HTTP edge shares: reading bodies, writing JSON, and the status of each error.

mod cors;
pub mod current;
mod form;

use std::net::IpAddr;

use axum::body::{Body, Bytes};
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, PRAGMA, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use cors::any_origin;
pub use form::Form;

use crate::authority::document::Document;
use crate::config::Config;
use crate::error::{Code, Error, Result};
use crate::terms;
use crate::wire::ErrorBody;

/// The address that a request came from. The server puts it in every request's extensions.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Source(pub IpAddr);

/// A request's body, within the limits on its size and on the time that it takes to arrive.
pub async fn body(config: &Config, body: Body) -> Result<Bytes> {
    use axum::body::HttpBody;

    let limit = config.limits.body_bytes;
    let too_large =
        || Code::RequestTooLarge.because(format!("the body is over the limit of {limit} bytes"));
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    let is_sized = body.size_hint().exact().is_some();
    match tokio::time::timeout(config.http.body, axum::body::to_bytes(body, limit)).await {
        Ok(Ok(bytes)) => Ok(bytes),
        Ok(Err(_)) if is_sized => Err(Code::InvalidRequest.because("the body ended early")),
        Ok(Err(_)) => Err(too_large()),
        Err(_) => Err(Code::RequestTimeout.because("the body took too long to arrive")),
    }
}

pub async fn json_body<T: DeserializeOwned>(config: &Config, bytes: Body) -> Result<T> {
    parse_json(&body(config, bytes).await?)
}

/// An object that repeats a key is refused, since two parsers could read it two ways.
pub fn parse_json<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    terms::unambiguous(body).map_err(|error| {
        Code::InvalidRequest.because(format!("the body is not usable JSON: {error}"))
    })
}

/// A response that no cache may keep (RFC 6749 §5.1).
pub fn uncached(status: StatusCode, content_type: &'static str, body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    headers.insert(PRAGMA, HeaderValue::from_static("no-cache"));
    response
}

pub fn json(status: StatusCode, value: &impl Serialize) -> Response {
    let mut body = Vec::with_capacity(2048);
    match serde_json::to_writer(&mut body, value) {
        Ok(()) => uncached(status, "application/json", body),
        Err(error) => Error::internal(error).into_response(),
    }
}

impl IntoResponse for Document {
    /// If a long one fails on the way, the connection is cut, so a whole response is a whole document.
    fn into_response(self) -> Response {
        let content_type = if self.is_signed {
            "application/jwt"
        } else {
            "application/json"
        };
        let body = self
            .into_whole()
            .map_or_else(|long| Body::from_stream(long.into_stream()), Body::from);
        uncached(StatusCode::OK, content_type, body)
    }
}

/// A document that anyone may read, and keep for a minute.
pub fn public(document: serde_json::Value) -> Response {
    ([(CACHE_CONTROL, "max-age=60")], axum::Json(document)).into_response()
}

/// Whether the `Accept` header names exactly this media type, and does not rule it out.
pub fn accepts(headers: &HeaderMap, media_type: &str) -> bool {
    let ranges = headers
        .get_all(header::ACCEPT)
        .into_iter()
        .filter_map(|value| value.to_str().ok());
    ranges.flat_map(|value| value.split(',')).any(|range| {
        let mut parts = range.split(';').map(str::trim);
        parts
            .next()
            .is_some_and(|name| name.eq_ignore_ascii_case(media_type))
            && !parts.any(|part| {
                part.strip_prefix("q=")
                    .is_some_and(|q| q.parse() == Ok(0.0))
            })
    })
}

pub fn status(code: Code) -> StatusCode {
    match code {
        Code::AccessDenied
        | Code::AuthorizationPending
        | Code::ExpiredToken
        | Code::InvalidAuthorizationDetails
        | Code::InvalidBindingMessage
        | Code::InvalidClientMetadata
        | Code::InvalidDpopProof
        | Code::InvalidGrant
        | Code::InvalidGrantId
        | Code::InvalidRedirectUri
        | Code::InvalidRequest
        | Code::InvalidRequestUri
        | Code::InvalidScope
        | Code::InvalidTarget
        | Code::LoginRequired
        | Code::RequestNotSupported
        | Code::SlowDown
        | Code::UnauthorizedClient
        | Code::UnknownUserId
        | Code::UnsupportedGrantType
        | Code::UnsupportedResponseType
        | Code::UseDpopNonce => StatusCode::BAD_REQUEST,
        Code::InvalidClient | Code::InvalidToken => StatusCode::UNAUTHORIZED,
        Code::NotFound => StatusCode::NOT_FOUND,
        Code::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
        Code::RequestTimeout => StatusCode::REQUEST_TIMEOUT,
        Code::Conflict => StatusCode::CONFLICT,
        Code::RequestTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        Code::TooManyRequests => StatusCode::TOO_MANY_REQUESTS,
        Code::ServerError => StatusCode::INTERNAL_SERVER_ERROR,
        Code::TemporarilyUnavailable => StatusCode::SERVICE_UNAVAILABLE,
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let (error, error_description) = (self.code.name(), self.printable());
        let body = ErrorBody {
            error,
            error_description,
            problems: self.problems,
        };
        let mut response = json(status(self.code), &body);
        let headers = response.headers_mut();
        let hint = match self.code {
            Code::InvalidClient => Some((WWW_AUTHENTICATE, "Basic realm=\"mandated\"")),
            Code::TemporarilyUnavailable => Some((RETRY_AFTER, "1")),
            Code::TooManyRequests => Some((RETRY_AFTER, "60")),
            _ => None,
        };
        if let Some((name, value)) = hint {
            headers.insert(name, HeaderValue::from_static(value));
        }
        if let Some(Ok(nonce)) = self.nonce.map(HeaderValue::try_from) {
            headers.insert("dpop-nonce", nonce);
        }
        response
    }
}

/// An error of an endpoint that is a protected resource. There, a fault in the caller's token or
/// proof is a 401 with a challenge (RFC 9449 §7.1 and §9).
pub struct ResourceError(Error);

impl<E: Into<Error>> From<E> for ResourceError {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for ResourceError {
    fn into_response(self) -> Response {
        let code = self.0.code;
        let mut response = self.0.into_response();
        if matches!(
            code,
            Code::InvalidToken | Code::InvalidDpopProof | Code::UseDpopNonce
        ) {
            let algs = crate::jose::ALGORITHMS.join(" ");
            if let Ok(challenge) =
                format!("DPoP error=\"{}\", algs=\"{algs}\"", code.name()).try_into()
            {
                response.headers_mut().insert(WWW_AUTHENTICATE, challenge);
            }
            *response.status_mut() = StatusCode::UNAUTHORIZED;
        }
        response
    }
}
