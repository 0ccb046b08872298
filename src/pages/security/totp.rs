//! Setting up an authenticator app.

use askama::Template;
use axum::http::StatusCode;
use axum::response::Response;

use super::change::finish;
use crate::error::Result;
use crate::identity::totp;
use crate::pages::device::qr_image;
use crate::pages::visit::{Frame, Leads, Visit, render};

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
        match totp::confirm(&app.identity, session, visit.field("code")).await? {
            Some(codes) => return finish(&visit, "totp", codes),
            None => status = StatusCode::UNPROCESSABLE_ENTITY,
        }
    }
    let enrolment = totp::enrolment(&app.identity, session).await?;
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
    totp::remove(&visit.app.identity, visit.signed_in()?).await?;
    finish(&visit, "no-totp", Vec::new())
}
