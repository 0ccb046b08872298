//! `/account/security`: how a person signs in, and the means to change it.

mod change;
mod totp;

use askama::Template;
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::MethodRouter;

use super::signin::fresh;
use super::signin::passkey::{PasskeyForm, allowing_script};
use super::view::{Link, Notice, Tone, counted, when};
use super::visit::{Frame, Leads, Visit, for_person, render};
use crate::app::{App, Router};
use crate::authority::approver::NOT_A_DELEGATOR;
use crate::error::{Code, Result};
use crate::identity::passkey;
use crate::secret;
use crate::store::accounts::{self, Factors};
use crate::terms::capitalised;
use crate::web;

const HOME: &str = "/account/security";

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
            posted(change::remove_passkey),
        )
        .route("/account/security/recovery", posted(change::recovery_codes))
        .route("/account/security/admin-token", posted(change::admin_token))
        .route("/account/security/totp", guarded(totp::page))
        .route("/account/security/totp/qr", guarded(totp::qr))
        .route("/account/security/totp/new", posted(totp::begin))
        .route("/account/security/totp/remove", posted(totp::remove))
}

/// A page whose refusals lead to a fresh sign-in, or to the overview with the reason.
fn guarded<H, F>(handler: H) -> MethodRouter<std::sync::Arc<App>>
where
    H: Fn(Visit) -> F + Clone + Send + Sync + 'static,
    F: Future<Output = Result<Response>> + Send,
{
    for_person(move |visit: Visit, _| {
        let handler = handler.clone();
        async move {
            let error = match handler(visit.clone()).await {
                Ok(response) => return Ok(response),
                Err(error) => error,
            };
            let status = match error.code {
                Code::LoginRequired => return Ok(visit.redirect(&fresh::route(HOME))),
                Code::AccessDenied => StatusCode::FORBIDDEN,
                code if web::status(code).is_server_error() => return Err(error),
                _ => StatusCode::UNPROCESSABLE_ENTITY,
            };
            let why = format!("{}.", capitalised(error.description.trim_end_matches('.')));
            let notice = Tone::Bad.notice("Nothing was changed").saying(why);
            overview(&visit, Some((status, notice))).await
        }
    })
}

/// The target of one of the overview's forms. A GET of it does nothing.
fn posted<H, F>(handler: H) -> MethodRouter<std::sync::Arc<App>>
where
    H: Fn(Visit) -> F + Clone + Send + Sync + 'static,
    F: Future<Output = Result<Response>> + Send,
{
    guarded(move |visit: Visit| {
        let handler = handler.clone();
        async move {
            match visit.posted {
                Some(_) => handler(visit).await,
                None => Ok(visit.redirect(HOME)),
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
    /// How many recovery codes are left, in words, and their [`fingerprint`].
    recovery: Option<(String, String)>,
}

struct Passkey {
    id: String,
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
    let factors = accounts::factors(&mut app.store.read().await?, session.person.id).await?;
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
        Some(local) => allowing_script(&local.new_passkey, response),
        None => response,
    })
}

fn local(app: &App, factors: &Factors, is_fresh: bool) -> Local {
    let why_no_passkeys = passkey::available(&app.identity)
        .err()
        .map(|why| why.to_string());
    let passkeys = factors.passkeys.iter().map(|held| Passkey {
        id: passkey::id(held),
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
        recovery: factors.any().then(|| (left, fingerprint(factors))),
    }
}

/// Names one set of recovery codes, so that reloading their page does not replace them again.
fn fingerprint(factors: &Factors) -> String {
    secret::digest(factors.recovery.concat())
}
