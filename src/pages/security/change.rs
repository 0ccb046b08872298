//! What the overview's forms do. Whatever takes a way of signing in away asks first.

use askama::Template;
use axum::response::Response;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::{HOME, factors_of};
use crate::clock::Seconds;
use crate::error::{Code, Result};
use crate::identity::{admin_token, factors, passkey, recovery};
use crate::pages::message::Message;
use crate::pages::signin::admit;
use crate::pages::signin::passkey::for_script;
use crate::pages::view::{counted, when, with_query};
use crate::pages::visit::{Frame, Visit, allowing_script, show};
use crate::secret;
use crate::store::accounts::Factors;

/// Secrets that are shown this once.
#[derive(Template)]
#[template(path = "security/secrets.html")]
struct Secrets {
    frame: Frame,
    done: Option<&'static str>,
    title: &'static str,
    text: String,
    secrets: Vec<String>,
    /// For secrets that are kept on paper or in a file.
    keepsake: Option<Keepsake>,
    leave: &'static str,
}

struct Keepsake {
    /// Whose they are, and for which server.
    heading: String,
    /// The file, as a `data:` URL.
    download: String,
}

/// What the overview says after a change.
pub fn done(what: &str) -> Option<&'static str> {
    Some(match what {
        "password" => "Your password is changed, and your other browsers are signed out.",
        "passkey" => "The passkey is added.",
        "no-passkey" => {
            "The passkey is removed, and your other browsers are signed out. You can delete it from its device too."
        }
        "totp" => "The authenticator app is set up.",
        "no-totp" => "The authenticator app is removed, and your other browsers are signed out.",
        _ => return None,
    })
}

/// Back to the overview, by way of any new recovery codes.
pub fn finish(visit: &Visit, what: &str, codes: Vec<String>) -> Result<Response> {
    if codes.is_empty() {
        return Ok(visit.redirect(&with_query(HOME, "done", what)));
    }
    let (name, issuer) = (&visit.signed_in()?.person.name, &visit.app.config.issuer);
    let heading = format!("Recovery codes of {name} at {issuer}");
    let file = format!("{heading}\nEach works once.\n\n{}\n", codes.join("\n"));
    let file = utf8_percent_encode(&file, NON_ALPHANUMERIC);
    let page = Secrets {
        frame: visit.frame(),
        done: done(what),
        title: "Save your recovery codes",
        text: "Your password alone no longer signs you in. If you lose your passkey or your app, \
            each of these stands in for it once. You cannot look them up later."
            .to_owned(),
        secrets: codes,
        keepsake: Some(Keepsake {
            heading,
            download: format!("data:text/plain;charset=utf-8,{file}"),
        }),
        leave: "I have saved them",
    };
    show(&page).map(allowing_script)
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
    let (identity, session) = (&visit.app.identity, visit.signed_in()?);
    let codes = passkey::add(identity, session, visit.field("answer")).await?;
    finish(&visit, "passkey", codes)
}

pub async fn remove_passkey(visit: Visit) -> Result<Response> {
    if visit.posted.is_some() {
        passkey::remove(&visit.app.identity, visit.signed_in()?, visit.field("id")).await?;
        return finish(&visit, "no-passkey", Vec::new());
    }
    let (factors, id) = (factors_of(&visit).await?, visit.query.get("id")?);
    let is_meant = |held: &&_| Some(passkey::id(held).as_str()) == id;
    let Some(unwanted) = factors.passkeys.iter().find(is_meant) else {
        return Ok(visit.redirect(HOME));
    };
    let page = removal(
        &visit,
        &format!("the passkey “{}”", unwanted.name),
        &factors,
    );
    show(&page.confirming_with("Remove the passkey", "id", passkey::id(unwanted)))
}

/// The question before one of `factors` is removed.
pub fn removal(visit: &Visit, what: &str, factors: &Factors) -> Message {
    let page = Message::new(visit.frame(), format!("Remove {what}?"))
        .saying("It will no longer sign you in. Every other browser is signed out, so a lost device loses its access.")
        .linking("Keep it", HOME);
    match factors.passkeys.len() + usize::from(factors.totp.is_some()) {
        1 => page.saying(
            "It is your last passkey or app. Your password alone will sign you in again, and your recovery codes end.",
        ),
        _ => page,
    }
}

pub async fn recovery_codes(visit: Visit) -> Result<Response> {
    let factors = factors_of(&visit).await?;
    // Names one set of codes, so that an old page cannot end a newer set.
    let fingerprint = secret::digest(factors.recovery.concat());
    if visit.posted.is_none() {
        if !factors.any() {
            return Ok(visit.redirect(HOME));
        }
        let left = counted(factors.recovery.len() as u64, "unused code", "unused codes");
        let page = Message::new(visit.frame(), "Make new recovery codes?")
            .saying(format!(
                "You have {left}. Only the new ones will work, so save them."
            ))
            .confirming_with("Make new codes", "replaces", fingerprint);
        return show(&page.linking("Keep the old ones", HOME));
    }
    if visit.field("replaces") != fingerprint {
        let why =
            "Your recovery codes have changed since that form was shown, and stay as they are.";
        return Err(Code::Conflict.because(why));
    }
    let codes = recovery::replace(&visit.app.identity, visit.signed_in()?).await?;
    finish(&visit, "recovery", codes)
}

pub async fn admin_token(visit: Visit) -> Result<Response> {
    let token = admin_token::issue(&visit.app.identity, visit.signed_in()?).await?;
    let page = Secrets {
        frame: visit.frame(),
        done: None,
        title: "Your token for the admin API",
        text: format!(
            "Send it as a Bearer token. It works until {}, unless you sign out or sign in again \
             first, and is shown only here.",
            when(visit.app.clock.now().plus(admin_token::LIFE))
        ),
        secrets: vec![token],
        keepsake: None,
        leave: "Done",
    };
    show(&page).map(allowing_script)
}
