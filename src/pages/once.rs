//! Forms that must act once, however often they are sent.
//!
//! When a button is pressed twice, the browser drops the first answer. Most forms can simply be
//! handled again. These cannot: the first answer held new secrets or a new session, or a repeat
//! would act on something newer. So a repeat gets a copy of the first answer.

use axum::body::{Body, to_bytes};
use axum::response::Response;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::visit::Visit;
use crate::error::{Error, Result};
use crate::identity::submission;

#[derive(Serialize, Deserialize)]
struct Answer {
    status: u16,
    headers: Vec<(String, String)>,
    body: String,
}

/// Runs `act`, unless this form has been sent before. Each call stores a row, so the caller makes
/// sure that the visitor is no stranger.
pub async fn once(
    visit: &Visit,
    act: impl Future<Output = Result<Response>> + Send + 'static,
) -> Result<Response> {
    let (app, key) = (visit.app.clone(), key(visit));
    // In a task of its own, so that it finishes although the browser has hung up.
    let task = tokio::spawn(async move {
        if let Some(answer) = submission::begin::<Answer>(&app.identity, &key).await? {
            return Ok(answer);
        }
        let answer = async { Answer::of(act.await?).await }.await;
        submission::finish(&app.identity, &key, answer.as_ref().ok()).await?;
        answer
    });
    task.await.map_err(Error::internal)??.into_response()
}

/// The redirect that this form got, if it has been sent before. It is for a visitor who can no
/// longer act, because the first press used up their code or replaced their session. A page is never
/// repeated to them, since it may hold secrets.
pub async fn earlier_redirect(visit: &Visit) -> Result<Option<Response>> {
    let answer = submission::answer::<Answer>(&visit.app.identity, &key(visit)).await?;
    let redirect = answer.filter(|answer| answer.status == 303);
    redirect.map(Answer::into_response).transpose()
}

/// The fields include the form's token, whose nonce only that one page has had.
fn key(visit: &Visit) -> String {
    let mut fields: Vec<_> = visit.posted.iter().flatten().collect();
    fields.sort_unstable();
    json!([&visit.cookie.browser, &visit.route, fields]).to_string()
}

impl Answer {
    async fn of(response: Response) -> Result<Self> {
        let (head, body) = response.into_parts();
        let body = to_bytes(body, usize::MAX).await.map_err(Error::internal)?;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let headers = head.headers.iter();
        Ok(Self {
            status: head.status.as_u16(),
            headers: headers
                .map(|(name, value)| (name.to_string(), text(value.as_bytes())))
                .collect(),
            body: text(&body),
        })
    }

    fn into_response(self) -> Result<Response> {
        let mut response = Response::builder().status(self.status);
        for (name, value) in self.headers {
            response = response.header(name, value);
        }
        response
            .body(Body::from(self.body))
            .map_err(Error::internal)
    }
}
