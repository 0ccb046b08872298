//! What the overview's forms do.

use askama::Template;
use axum::response::Response;

use super::{HOME, fingerprint};
use crate::error::{Code, Result};
use crate::identity::{admin_token, factors, passkey, recovery};
use crate::pages::signin::admit;
use crate::pages::signin::passkey::for_script;
use crate::pages::view::with_query;
use crate::pages::visit::{Frame, Visit, show};
use crate::store::accounts;

/// Secrets that are shown this once.
#[derive(Template)]
#[template(path = "security/secrets.html")]
struct Secrets {
    frame: Frame,
    done: Option<&'static str>,
    title: &'static str,
    text: String,
    secrets: Vec<String>,
    leave: &'static str,
}

/// What the overview says after a change.
pub fn done(what: &str) -> Option<&'static str> {
    Some(match what {
        "password" => "Your password is changed, and your other browsers are signed out.",
        "passkey" => "The passkey is added.",
        "no-passkey" => "The passkey is removed. You can delete it from its device too.",
        "totp" => "The authenticator app is set up.",
        "no-totp" => "The authenticator app is removed.",
        _ => return None,
    })
}

/// Back to the overview, by way of any new recovery codes.
pub fn finish(visit: &Visit, what: &str, codes: Vec<String>) -> Result<Response> {
    if codes.is_empty() {
        return Ok(visit.redirect(&with_query(HOME, "done", what)));
    }
    show(&Secrets {
        frame: visit.frame(),
        done: done(what),
        title: "Save your recovery codes",
        text: "Your password alone no longer signs you in. If you lose your passkey or your app, \
            each of these stands in for it once. They are not shown again."
            .to_owned(),
        secrets: codes,
        leave: "I have saved them",
    })
}

pub async fn password(visit: Visit) -> Result<Response> {
    let new = visit.field("new_password");
    if new != visit.field("new_password_again") {
        return Err(Code::InvalidRequest.because("The two passwords differ."));
    }
    let signed_in = factors::change_password(&visit.app.identity, visit.signed_in()?, new).await?;
    admit(&visit, signed_in, &with_query(HOME, "done", "password")).await
}

pub async fn passkey_challenge(visit: Visit) -> Result<Response> {
    let options =
        passkey::begin_adding(&visit.app.identity, visit.signed_in()?, visit.field("name"));
    for_script(&visit, options).await
}

pub async fn add_passkey(visit: Visit) -> Result<Response> {
    let codes = passkey::add(
        &visit.app.identity,
        visit.signed_in()?,
        visit.field("answer"),
    )
    .await?;
    finish(&visit, "passkey", codes)
}

pub async fn remove_passkey(visit: Visit) -> Result<Response> {
    passkey::remove(&visit.app.identity, visit.signed_in()?, visit.field("id")).await?;
    finish(&visit, "no-passkey", Vec::new())
}

pub async fn recovery_codes(visit: Visit) -> Result<Response> {
    let (app, session) = (&visit.app, visit.signed_in()?);
    let factors = accounts::factors(&mut app.store.read().await?, session.person.id).await?;
    if visit.field("replaces") != fingerprint(&factors) {
        let why =
            "Your recovery codes have changed since that form was shown, and stay as they are.";
        return Err(Code::Conflict.because(why));
    }
    finish(
        &visit,
        "recovery",
        recovery::replace(&app.identity, session).await?,
    )
}

pub async fn admin_token(visit: Visit) -> Result<Response> {
    let token = admin_token::issue(&visit.app.identity, visit.signed_in()?).await?;
    show(&Secrets {
        frame: visit.frame(),
        done: None,
        title: "Your token for the admin API",
        text: format!(
            "Send it as a Bearer token. It works for {} minutes, or until you sign out or sign in \
             again, and is shown only here.",
            admin_token::LIFE / 60
        ),
        secrets: vec![token],
        leave: "Done",
    })
}
