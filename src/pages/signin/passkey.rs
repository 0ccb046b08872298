//! Signing in with a passkey, and what every page with a passkey form needs.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::Serialize;

use super::{admit_only, next, start_over};
use crate::error::{Code, Result};
use crate::identity::passkey;
use crate::pages::view::with_query;
use crate::pages::visit::{Visit, allowing_script};
use crate::web;

/// A form that the script posts to `challenge`, and then, with the passkey's answer, to `action`.
pub struct PasskeyForm {
    pub challenge: String,
    pub action: String,
}

impl PasskeyForm {
    pub(super) fn to_sign_in(visit: &Visit, next: &str) -> Option<Self> {
        let config = &visit.app.config;
        passkey::available(&visit.app.identity).ok().map(|()| Self {
            challenge: config.path("/signin/passkey/challenge"),
            action: config.path(&with_query("/signin/passkey", "next", next)),
        })
    }
}

/// `response`, which may run `templates/passkey.js` if its page has `form`.
pub fn with_script(form: &Option<PasskeyForm>, response: Response) -> Response {
    match form {
        Some(_) => allowing_script(response),
        None => response,
    }
}

/// Answers the script, in JSON. `options` runs only for a POST, which has been checked.
pub async fn for_script<T: Serialize>(
    visit: &Visit,
    options: impl Future<Output = Result<T>>,
) -> Result<Response> {
    let options = match visit.posted {
        Some(_) => options.await,
        None => Err(Code::MethodNotAllowed.because("post the page's form here")),
    };
    Ok(match options {
        Ok(options) => web::json(StatusCode::OK, &options),
        Err(error) => error.into_response(),
    })
}

pub(super) async fn challenge(visit: Visit) -> Result<Response> {
    let person = visit.session.as_ref().map(|session| session.person.id);
    let options = passkey::challenge(
        &visit.app.identity,
        &visit.cookie.secret,
        visit.source,
        person,
    );
    for_script(&visit, options).await
}

pub(super) async fn sign_in(visit: Visit) -> Result<Response> {
    let next = next(&visit);
    if visit.posted.is_none() {
        return Ok(visit.redirect(&with_query("/signin", "next", next)));
    }
    match passkey::sign_in(
        &visit.app.identity,
        &visit.cookie.secret,
        visit.field("answer"),
    )
    .await
    {
        Ok(signed_in) => admit_only(visit.shown_to, &visit, signed_in, next).await,
        Err(error) => start_over(&visit, next, error),
    }
}
