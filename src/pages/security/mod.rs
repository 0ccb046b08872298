//! `/account/security`: how a person signs in, and the means to change it.

mod change;
mod totp;

use std::sync::Arc;

use askama::Template;
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::MethodRouter;

use super::once::once;
use super::signin::fresh;
use super::signin::passkey::{PasskeyForm, with_script};
use super::view::{Link, Notice, Tone, counted, sentence, when, with_query};
use super::visit::{Frame, Leads, Visit, for_person, render};
use crate::app::{App, Router};
use crate::authority::approver::NOT_A_DELEGATOR;
use crate::error::{Code, Result};
use crate::identity::passkey;
use crate::store::accounts::{self, Factors};
use crate::web;

const HOME: &str = "/account/security";
pub const NEW_CODES: &str = "/account/security/recovery";
/// With no more recovery codes than this, a person is told to make new ones.
const FEW_CODES: usize = 3;

pub fn routes() -> Router {
    Router::new()
        .route(HOME, guarded(async |visit| overview(&visit, None).await))
        .route("/account/security/password", posted(change::password))
        .route("/account/security/passkey", posted(change::add_passkey))
        .route(
            "/account/security/passkey/challenge",
            guarded(change::passkey_challenge),
        )
        .route(
            "/account/security/passkey/remove",
            page(change::remove_passkey),
        )
        .route(NEW_CODES, page(change::recovery_codes))
        .route("/account/security/admin-token", posted(change::admin_token))
        .route("/account/security/totp", page(totp::page))
        .route("/account/security/totp/qr", guarded(totp::qr))
        .route("/account/security/totp/new", posted(totp::begin))
        .route("/account/security/totp/remove", page(totp::remove))
}

/// A page whose refusals lead to a fresh sign-in, or to the overview with the reason.
fn guarded<H, F>(handler: H) -> MethodRouter<Arc<App>>
where
    H: Fn(Visit) -> F + Clone + Send + Sync + 'static,
    F: Future<Output = Result<Response>> + Send,
{
    for_person(move |visit: Visit, _| {
        let handled = handler(visit.clone());
        async move {
            let error = match handled.await {
                Ok(response) => return Ok(response),
                Err(error) => error,
            };
            let status = match error.code {
                Code::LoginRequired => return Ok(fresh::ask(&visit, HOME)),
                Code::AccessDenied => StatusCode::FORBIDDEN,
                code if web::status(code).is_server_error() => return Err(error),
                _ => StatusCode::UNPROCESSABLE_ENTITY,
            };
            let notice = Tone::Bad.notice("Nothing was changed");
            overview(
                &visit,
                Some((status, notice.saying(sentence(&error.description)))),
            )
            .await
        }
    })
}

/// A guarded page whose form acts [`once`].
fn page<H, F>(handler: H) -> MethodRouter<Arc<App>>
where
    H: Fn(Visit) -> F + Clone + Send + Sync + 'static,
    F: Future<Output = Result<Response>> + Send + 'static,
{
    guarded(move |visit: Visit| {
        let handled = handler(visit.clone());
        async move {
            match visit.posted {
                Some(_) => once(&visit, handled).await,
                None => handled.await,
            }
        }
    })
}

/// The target of one of the overview's forms. A GET of it does nothing.
fn posted<H, F>(handler: H) -> MethodRouter<Arc<App>>
where
    H: Fn(Visit) -> F + Clone + Send + Sync + 'static,
    F: Future<Output = Result<Response>> + Send + 'static,
{
    page(move |visit: Visit| {
        let handled = handler(visit.clone());
        async move {
            match visit.posted {
                Some(_) => handled.await,
                None => Ok(visit.redirect(&visit.with_interruption(HOME))),
            }
        }
    })
}

#[derive(Template)]
#[template(path = "security/overview.html")]
struct Overview {
    frame: Frame,
    alert: Option<Notice>,
    done: Option<&'static str>,
    name: String,
    /// The way to a fresh sign-in, which then takes the place of every form.
    stale: Option<Link>,
    local: Option<Local>,
    upstream: Option<Upstream>,
}

struct Local {
    passkeys: Vec<Passkey>,
    new_passkey: Option<PasskeyForm>,
    why_no_passkeys: Option<String>,
    has_totp: bool,
    /// How many recovery codes are left, in words.
    recovery: Option<String>,
    few_codes: Option<String>,
}

struct Passkey {
    /// The page that asks whether to remove it.
    remove: String,
    name: String,
    added: String,
}

struct Upstream {
    provider: String,
    approving: &'static str,
    administers: bool,
}

async fn overview(visit: &Visit, refusal: Option<(StatusCode, Notice)>) -> Result<Response> {
    let (app, session, frame) = (&visit.app, visit.signed_in()?, visit.frame());
    let factors = factors_of(visit).await?;
    let stale = session
        .approver()
        .require_fresh(&app.authority, app.clock.now())
        .err();
    let (status, alert) = refusal.unzip();
    let provider = app.config.sign_in.upstream.as_ref();
    let page = Overview {
        alert,
        done: visit.query.all("done").next().and_then(change::done),
        name: session.person.name.clone(),
        local: session
            .is_local
            .then(|| local(app, &factors, stale.is_none())),
        stale: stale.map(|_| frame.link("Sign in again", &fresh::route(HOME))),
        upstream: provider.filter(|_| !session.is_local).map(|p| Upstream {
            provider: p.name.clone(),
            approving: match session.roles.delegate {
                true => "You may approve what agents ask for.",
                false => NOT_A_DELEGATOR,
            },
            administers: session.roles.administer,
        }),
        frame,
    };
    let response = render(status.unwrap_or(StatusCode::OK), Leads::Here, &page);
    Ok(match &page.local {
        Some(local) => with_script(&local.new_passkey, response),
        None => response,
    })
}

fn local(app: &App, factors: &Factors, is_fresh: bool) -> Local {
    let why_no_passkeys = passkey::available(&app.identity)
        .err()
        .map(|why| why.to_string());
    let passkeys = factors.passkeys.iter().map(|held| Passkey {
        remove: with_query("/account/security/passkey/remove", "id", &passkey::id(held)),
        name: held.name.clone(),
        added: when(held.added_at),
    });
    let left = counted(factors.recovery.len() as u64, "code", "codes");
    Local {
        passkeys: passkeys.collect(),
        new_passkey: (is_fresh && why_no_passkeys.is_none()).then(|| PasskeyForm {
            challenge: app.config.path("/account/security/passkey/challenge"),
            action: app.config.path("/account/security/passkey"),
        }),
        why_no_passkeys,
        has_totp: factors.totp.is_some(),
        recovery: factors.any().then_some(left),
        few_codes: few_codes_left(factors),
    }
}

async fn factors_of(visit: &Visit) -> Result<Factors> {
    let person = visit.signed_in()?.person.id;
    Ok(accounts::factors(&mut visit.app.store.read().await?, person).await?)
}

/// The warning for someone whose recovery codes are running out.
pub fn few_codes_left(factors: &Factors) -> Option<String> {
    let left = match factors.recovery.len() {
        0 => "no recovery codes".to_owned(),
        left => format!(
            "only {}",
            counted(left as u64, "recovery code", "recovery codes")
        ),
    };
    (factors.any() && factors.recovery.len() <= FEW_CODES).then(|| format!("You have {left} left"))
}
