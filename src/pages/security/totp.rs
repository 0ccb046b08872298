//! Setting up an authenticator app.

use askama::Template;
use axum::http::StatusCode;
use axum::response::Response;

use super::change::{finish, removal};
use super::{HOME, factors_of};
use crate::error::{Code, Result};
use crate::identity::totp;
use crate::pages::device::qr_image;
use crate::pages::visit::{Frame, Leads, Visit, render, show};

#[derive(Template)]
#[template(path = "security/totp.html")]
struct Setup {
    frame: Frame,
    url: String,
    /// In groups of four, for typing.
    key: Vec<String>,
    is_wrong: bool,
}

pub async fn begin(visit: Visit) -> Result<Response> {
    totp::begin(&visit.app.identity, visit.signed_in()?).await?;
    Ok(visit.redirect("/account/security/totp"))
}

pub async fn page(visit: Visit) -> Result<Response> {
    let (app, session) = (&visit.app, visit.signed_in()?);
    let mut status = StatusCode::OK;
    if visit.posted.is_some() {
        let code = visit.field("code").rsplit(':').next().unwrap_or_default();
        match totp::confirm(&app.identity, session, code).await? {
            Some(codes) => return finish(&visit, "totp", codes),
            None => status = StatusCode::UNPROCESSABLE_ENTITY,
        }
    }
    let enrolment = match totp::enrolment(&app.identity, session).await {
        // Back leads here after the set-up is over. The overview says whether the app is on.
        Err(error) if error.code == Code::ExpiredToken => {
            return Ok(visit.redirect(&visit.with_interruption(HOME)));
        }
        enrolment => enrolment?,
    };
    let letters: Vec<_> = enrolment.base32.chars().collect();
    let page = Setup {
        frame: visit.frame(),
        url: enrolment.url,
        key: letters.chunks(4).map(String::from_iter).collect(),
        is_wrong: visit.posted.is_some(),
    };
    Ok(render(status, Leads::Here, &page))
}

pub async fn qr(visit: Visit) -> Result<Response> {
    qr_image(
        &totp::enrolment(&visit.app.identity, visit.signed_in()?)
            .await?
            .url,
    )
}

pub async fn remove(visit: Visit) -> Result<Response> {
    if visit.posted.is_some() {
        totp::remove(&visit.app.identity, visit.signed_in()?).await?;
        return finish(&visit, "no-totp", Vec::new());
    }
    let factors = factors_of(&visit).await?;
    match factors.totp {
        Some(_) => {
            show(&removal(&visit, "the authenticator app", &factors).confirming("Remove the app"))
        }
        None => Ok(visit.redirect(HOME)),
    }
}
