//! Signing in and out. Every way of signing in ends at [`admit`].

mod code;
pub mod fresh;
pub mod passkey;
mod upstream;

use askama::Template;
use axum::http::StatusCode;
use axum::response::Response;

use self::passkey::PasskeyForm;
use super::device::Handover;
use super::view::{Link, Message, with_query};
use super::visit::{Frame, Leads, Visit, for_anyone, render, show};
use crate::app::Router;
use crate::error::{Code, Error, Result};
use crate::identity::local::{self, Step};
use crate::identity::password::Guess;
use crate::identity::session::{self, SignedIn};
use crate::identity::upstream::CALLBACK;
use crate::terms::inert;
use crate::web;

/// The cookie that has the marks of the last few accounts to sign in from this browser.
const KNOWN: &str = "-known";
const KNOWN_ACCOUNTS: usize = 4;
const KNOWN_SECONDS: i64 = 365 * 86_400;

pub fn routes() -> Router {
    Router::new()
        .route("/signin", for_anyone(sign_in))
        .route("/signin/code", for_anyone(code::page))
        .route("/signin/passkey", for_anyone(passkey::sign_in))
        .route("/signin/passkey/challenge", for_anyone(passkey::challenge))
        .route("/signin/upstream", for_anyone(upstream::leave))
        .route(CALLBACK, for_anyone(upstream::come_back))
        .route("/signout", for_anyone(sign_out))
}

#[derive(Template)]
#[template(path = "signin.html")]
struct SignIn {
    frame: Frame,
    title: &'static str,
    purpose: &'static str,
    upstream: Option<Link>,
    /// Where the password form goes, if there is one.
    action: Option<String>,
    passkey: Option<PasskeyForm>,
    username: String,
    error: Option<String>,
    /// For someone who is signed in, and may think better of doing so again.
    back: Option<Link>,
    handover: Option<Handover>,
}

async fn sign_in(visit: Visit) -> Result<Response> {
    let next = next(&visit);
    if visit.posted.is_none() {
        return match visit.session {
            Some(_) if !fresh::is_asked(&visit) => Ok(visit.redirect(next)),
            _ => form(&visit, next, StatusCode::OK, None),
        };
    }
    let (name, known) = (inert(visit.field("username").trim()), visit.sent(KNOWN));
    let guess = Guess {
        name: &name,
        password: visit.field("password"),
        source: visit.source,
        marks: marks(known.as_deref()).collect(),
    };
    match local::with_password(&visit.app.identity, &visit.cookie, &guess).await {
        Ok(Step::Done(signed_in)) => admit(&visit, signed_in, next).await,
        Ok(Step::NeedsFactor) => Ok(visit.redirect(&with_query("/signin/code", "next", next))),
        Ok(Step::Wrong) => {
            let error = "That user name and password do not match.".to_owned();
            form(&visit, next, StatusCode::UNPROCESSABLE_ENTITY, Some(error))
        }
        Err(error) => start_over(&visit, next, error),
    }
}

/// Gives the browser its new session, in place of any other, and sends it on.
pub async fn admit(visit: &Visit, signed_in: SignedIn, next: &str) -> Result<Response> {
    if visit.session.is_some() {
        session::end(&visit.app.identity, &visit.cookie).await?;
    }
    let response = visit.with_cookie(&signed_in.session, visit.redirect(next))?;
    let Some(mark) = signed_in.mark else {
        return Ok(response);
    };
    let known = visit.sent(KNOWN);
    let others = marks(known.as_deref()).filter(|other| *other != mark);
    let mut all: Vec<_> = [mark.as_str()].into_iter().chain(others).collect();
    all.truncate(KNOWN_ACCOUNTS);
    visit.keeping(KNOWN, &all.join("."), Some(KNOWN_SECONDS), response)
}

fn marks(cookie: Option<&str>) -> impl Iterator<Item = &str> {
    let all = cookie.unwrap_or_default().split('.');
    all.filter(|mark| mark.len() == 43).take(KNOWN_ACCOUNTS)
}

/// The sign-in page again, saying why the last try came to nothing.
fn start_over(visit: &Visit, next: &str, error: Error) -> Result<Response> {
    let status = match error.code {
        Code::ServerError => return Err(error),
        Code::AccessDenied => StatusCode::FORBIDDEN,
        code => web::status(code),
    };
    form(visit, next, status, Some(error.to_string()))
}

fn form(visit: &Visit, next: &str, status: StatusCode, error: Option<String>) -> Result<Response> {
    let (config, frame, session) = (&visit.app.config, visit.frame(), visit.session.as_ref());
    let is_request = ["/consent/", "/approvals/", "/device"]
        .iter()
        .any(|start| next.starts_with(start));
    let local = config.sign_in.passwords && session.is_none_or(|session| session.is_local);
    let provider = config.sign_in.upstream.as_ref();
    let provider = provider.filter(|_| session.is_none_or(|session| !session.is_local));
    let page = SignIn {
        title: session.map_or("Sign in", |_| "Sign in again"),
        purpose: match (session, is_request) {
            (None, true) => {
                "An agent is waiting for your answer. You will see what it asks before anything is allowed."
            }
            (None, false) => "See what your agents may do, and what they have done.",
            (Some(_), true) => {
                "For this much money, we check that it is still you. Nothing is approved yet, and any changes that you made are kept."
            }
            (Some(_), false) => "Before you go on, we check that it is still you.",
        },
        upstream: provider.map(|provider| {
            let route = with_query("/signin/upstream", "next", next);
            frame.link(format!("Sign in with {}", provider.name), &route)
        }),
        action: local.then(|| config.path(&with_query("/signin", "next", next))),
        passkey: PasskeyForm::to_sign_in(visit, next).filter(|_| local),
        username: match (visit.field("username"), session) {
            ("", Some(session)) => session.person.name.clone(),
            (typed, _) => inert(typed),
        },
        error,
        back: session.map(|_| frame.link("Go back", next)),
        handover: Handover::of_route(&frame, next),
        frame,
    };
    let response = passkey::allowing_script(&page.passkey, render(status, Leads::Anywhere, &page));
    visit.with_cookie(&visit.cookie, response)
}

async fn sign_out(visit: Visit) -> Result<Response> {
    let onward = visit.redirect(&with_query("/signin", "next", next(&visit)));
    match (&visit.session, &visit.posted) {
        (None, _) => Ok(onward),
        (Some(_), None) => {
            let page = Message::new(visit.frame(), "Sign out?");
            show(
                &page
                    .saying("Your agents keep what you have granted them.")
                    .confirming("Sign out"),
            )
        }
        (Some(_), Some(_)) => {
            session::end(&visit.app.identity, &visit.cookie).await?;
            visit.with_cookie("", onward)
        }
    }
}

/// Where to go afterwards. It is put after the issuer, so its slash keeps it on our origin.
fn next(visit: &Visit) -> &str {
    let is_route =
        |next: &&str| next.starts_with('/') && next.bytes().all(|b| b.is_ascii_graphic());
    visit
        .query
        .all("next")
        .next()
        .filter(is_route)
        .unwrap_or("/account")
}
