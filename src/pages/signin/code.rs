//! The second step of signing in, after a right password.

use askama::Template;
use axum::http::StatusCode;
use axum::response::Response;

use super::passkey::{PasskeyForm, with_script};
use super::{admit_only, next, start_over};
use crate::error::{Code, Result};
use crate::grant::Person;
use crate::identity::local;
use crate::pages::message::Message;
use crate::pages::once::{earlier_redirect, once};
use crate::pages::security::{NEW_CODES, few_codes_left};
use crate::pages::view::with_query;
use crate::pages::visit::{Frame, Leads, Visit, render, show};
use crate::store::accounts::{self, Factors};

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
    if visit.posted.is_none() {
        return form(&visit, StatusCode::OK, None).await;
    }
    if waiting_factors(&visit).await?.is_some() {
        return once(&visit, check(visit.clone())).await;
    }
    // The first of two presses may have finished this step.
    match earlier_redirect(&visit).await? {
        Some(response) => Ok(response),
        None => check(visit).await,
    }
}

async fn check(visit: Visit) -> Result<Response> {
    let (identity, next) = (&visit.app.identity, next(&visit));
    // Apps and messages put a label in front of what is copied.
    let code = visit.field("code").rsplit(':').next().unwrap_or_default();
    match local::with_code(identity, &visit.cookie.secret, code).await {
        Ok(Some(signed_in)) => {
            let onward = with_query("/signin/few-codes", "next", next);
            let is_recovery = code.contains(char::is_alphabetic);
            let next = if is_recovery { &onward } else { next };
            admit_only(visit.shown_to, &visit, signed_in, next).await
        }
        Ok(None) => {
            let error = "That code is wrong, or has been used. Each works only once.".to_owned();
            form(&visit, StatusCode::UNPROCESSABLE_ENTITY, Some(error)).await
        }
        Err(error) if error.code == Code::TooManyRequests => {
            form(
                &visit,
                StatusCode::TOO_MANY_REQUESTS,
                Some(error.to_string()),
            )
            .await
        }
        Err(error) => start_over(&visit, next, error),
    }
}

/// The factors of the account whose password this browser has just given.
async fn waiting_factors(visit: &Visit) -> Result<Option<Factors>> {
    let (mut db, now) = (visit.app.store.read().await?, visit.app.clock.now());
    let half_way = local::half_way(&mut db, &visit.cookie.secret, now).await?;
    Ok(half_way.map(|(_, factors)| factors))
}

async fn form(visit: &Visit, status: StatusCode, error: Option<String>) -> Result<Response> {
    let next = next(visit);
    let Some(factors) = waiting_factors(visit).await? else {
        return Ok(visit.redirect(&with_query("/signin", "next", next)));
    };
    let passkey = PasskeyForm::to_sign_in(visit, next).filter(|_| !factors.passkeys.is_empty());
    let has_totp = factors.totp.is_some();
    let page = SecondStep {
        frame: visit.frame(),
        recovering: visit.field("kind") == "recovery" || !has_totp && passkey.is_none(),
        passkey,
        has_totp,
        error,
    };
    let response = render(status, Leads::Anywhere, &page);
    Ok(with_script(&page.passkey, response))
}

/// Stops someone who has just used one of their last recovery codes. Their sign-in is fresh, so they
/// can make new ones at once. Anyone else goes straight on.
pub async fn few_left(visit: Visit, person: Person) -> Result<Response> {
    let factors = accounts::factors(&mut visit.app.store.read().await?, person.id).await?;
    let Some(title) = few_codes_left(&factors) else {
        return Ok(visit.redirect(next(&visit)));
    };
    let page = Message::new(visit.frame(), title)
        .saying("You are signed in. Without a code, your passkey or your app, only this server's operator can let you in again.")
        .linking("Make new codes", NEW_CODES);
    show(&page.linking("Not now", next(&visit)))
}
