//! The second step of signing in, after a right password.

use askama::Template;
use axum::http::StatusCode;
use axum::response::Response;

use super::passkey::{PasskeyForm, allowing_script};
use super::{admit, next, start_over};
use crate::error::{Code, Result};
use crate::identity::local;
use crate::pages::view::with_query;
use crate::pages::visit::{Frame, Leads, Visit, render};

#[derive(Template)]
#[template(path = "security/code.html")]
struct SecondStep {
    frame: Frame,
    passkey: Option<PasskeyForm>,
    has_totp: bool,
    /// Whether the form for a recovery code starts open.
    recovering: bool,
    error: Option<String>,
}

pub async fn page(visit: Visit) -> Result<Response> {
    let (app, next) = (&visit.app, next(&visit));
    let (mut status, mut error) = (StatusCode::OK, None);
    if visit.posted.is_some() {
        (status, error) =
            match local::with_code(&app.identity, &visit.cookie, visit.field("code")).await {
                Ok(Some(signed_in)) => return admit(&visit, signed_in, next).await,
                Ok(None) => {
                    let error = "That code is wrong, or has been used. Each works only once.";
                    (StatusCode::UNPROCESSABLE_ENTITY, Some(error.to_owned()))
                }
                Err(error) if error.code == Code::TooManyRequests => {
                    (StatusCode::TOO_MANY_REQUESTS, Some(error.to_string()))
                }
                Err(error) => return start_over(&visit, next, error),
            };
    }
    let mut db = app.store.read().await?;
    let Some((_, factors)) = local::half_way(&mut db, &visit.cookie, app.clock.now()).await? else {
        return Ok(visit.redirect(&with_query("/signin", "next", next)));
    };
    let passkey = PasskeyForm::to_sign_in(&visit, next).filter(|_| !factors.passkeys.is_empty());
    let has_totp = factors.totp.is_some();
    let page = SecondStep {
        frame: visit.frame(),
        recovering: visit.field("kind") == "recovery" || !has_totp && passkey.is_none(),
        passkey,
        has_totp,
        error,
    };
    let response = render(status, Leads::Anywhere, &page);
    Ok(allowing_script(&page.passkey, response))
}
