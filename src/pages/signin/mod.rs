//! Signing in and out. Every way of signing in ends at [`admit`].

mod code;
pub mod fresh;
pub mod passkey;
mod upstream;

use askama::Template;
use axum::http::StatusCode;
use axum::response::Response;

use self::passkey::PasskeyForm;
use super::cookies;
use super::device::Handover;
use super::interruption::Interruption;
use super::message::Message;
use super::view::{Link, sentence, with_query};
use super::visit::{Frame, Leads, Visit, for_anyone, for_person, render, show};
use crate::app::Router;
use crate::error::{Code, Error, Result};
use crate::grant::PersonId;
use crate::identity::local::{self, Step};
use crate::identity::password::Guess;
use crate::identity::session::{self, SignedIn};
use crate::identity::upstream::CALLBACK;
use crate::terms::inert;
use crate::{secret, web};

/// The cookie that has the marks of the last few accounts to sign in from this browser.
const KNOWN: &str = "-known";
const KNOWN_ACCOUNTS: usize = 4;
const KNOWN_SECONDS: i64 = 365 * 86_400;

pub fn routes() -> Router {
    Router::new()
        .route("/signin", for_anyone(sign_in))
        .route("/signin/code", for_anyone(code::page))
        .route("/signin/few-codes", for_person(code::few_left))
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
    /// Has the provider ask who is there, although it may remember someone.
    another_account: Option<Link>,
    /// Where the password form goes, if there is one.
    action: Option<String>,
    passkey: Option<PasskeyForm>,
    username: String,
    /// Someone is signed in, and only they may sign in again.
    is_again: bool,
    error: Option<String>,
    /// For someone who is signed in, and may think better of doing so again.
    back: Option<Link>,
    handover: Option<Handover>,
}

async fn sign_in(visit: Visit) -> Result<Response> {
    let next = next(&visit);
    if visit.posted.is_none() {
        if let Some(response) = to_issuer(&visit) {
            return Ok(response);
        }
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
    match local::with_password(&visit.app.identity, &visit.cookie.secret, &guess).await {
        Ok(Step::Done(signed_in)) => admit_only(visit.shown_to, &visit, signed_in, next).await,
        Ok(Step::NeedsFactor) => Ok(visit.redirect(&with_query("/signin/code", "next", next))),
        Ok(Step::Wrong) => {
            let error = "That user name and password do not match.".to_owned();
            form(&visit, next, StatusCode::UNPROCESSABLE_ENTITY, Some(error))
        }
        Err(error) => start_over(&visit, next, error),
    }
}

/// Sends a browser that came by another host name to the issuer, since cookies and forms work only
/// there. A proxy may rewrite the host of every request, so the address marks that this was tried.
fn to_issuer(visit: &Visit) -> Option<Response> {
    const MARK: &str = "at";
    let issuer = url::Url::parse(&visit.app.config.issuer).ok()?;
    let is_there = (visit.host.as_ref()?.host()).eq_ignore_ascii_case(issuer.host_str()?);
    (!is_there && visit.query.all(MARK).next().is_none())
        .then(|| visit.redirect(&with_query(&visit.route, MARK, "issuer")))
}

/// [`admit`], unless `expected` was asked to prove that it is still they, and someone else did.
async fn admit_only(
    expected: Option<PersonId>,
    visit: &Visit,
    signed_in: SignedIn,
    next: &str,
) -> Result<Response> {
    let identity = &visit.app.identity;
    if let Some(expected) = expected
        && let Some(new) = session::find(identity, &signed_in.session).await?
        && new.person.id != expected
    {
        session::end(identity, &signed_in.session).await?;
        let why = "That is another person's account. To change accounts, sign out first.";
        return start_over(visit, next, Code::AccessDenied.because(why));
    }
    admit(visit, signed_in, next).await
}

/// Gives the browser its new session, in place of any other, and sends it on.
pub async fn admit(visit: &Visit, signed_in: SignedIn, next: &str) -> Result<Response> {
    if visit.session.is_some() {
        session::end(&visit.app.identity, &visit.cookie.secret).await?;
    }
    let response = (visit.cookie).replaced(&visit.app, &signed_in.session, visit.redirect(next))?;
    let Some(mark) = signed_in.mark else {
        return Ok(response);
    };
    let known = visit.sent(KNOWN);
    let others = marks(known.as_deref()).filter(|other| *other != mark);
    let mut all: Vec<_> = [mark.as_str()].into_iter().chain(others).collect();
    all.truncate(KNOWN_ACCOUNTS);
    cookies::set(
        &visit.app,
        KNOWN,
        &all.join("."),
        Some(KNOWN_SECONDS),
        response,
    )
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
    form(visit, next, status, Some(sentence(&error.description)))
}

fn form(visit: &Visit, next: &str, status: StatusCode, error: Option<String>) -> Result<Response> {
    let (config, frame, session) = (&visit.app.config, visit.frame(), visit.session.as_ref());
    let local = config.sign_in.passwords && session.is_none_or(|session| session.is_local);
    let provider = config.sign_in.upstream.as_ref();
    let provider = provider.filter(|_| session.is_none_or(|session| !session.is_local));
    let page = SignIn {
        title: session.map_or("Sign in", |_| "Sign in again"),
        purpose: purpose(next, session.is_some()),
        upstream: provider.map(|provider| {
            let route = with_query("/signin/upstream", "next", next);
            frame.link(format!("Sign in with {}", provider.name), &route)
        }),
        another_account: provider.filter(|_| session.is_none()).map(|provider| {
            let route = upstream::route_for_another_account(next);
            frame.link(format!("Use another {} account", provider.name), &route)
        }),
        is_again: session.is_some(),
        action: local.then(|| config.path(&with_query("/signin", "next", next))),
        passkey: PasskeyForm::to_sign_in(visit, next).filter(|_| local),
        username: match session {
            Some(session) => session.person.name.clone(),
            None => inert(visit.field("username")),
        },
        error,
        back: session.map(|_| frame.link("Go back", next)),
        handover: Handover::of_route(&frame, next),
        frame,
    };
    let response = passkey::with_script(&page.passkey, render(status, Leads::Anywhere, &page));
    match visit.cookie.is_new {
        true => (visit.cookie).replaced(&visit.app, &visit.cookie.secret, response),
        false => Ok(response),
    }
}

/// Why someone is asked to sign in on the way to `next`.
fn purpose(next: &str, is_again: bool) -> &'static str {
    let requests = ["/consent/", "/approvals/", "/device"];
    let is_request = requests.iter().any(|start| next.starts_with(start));
    match (is_again, is_request, Interruption::split(next).1) {
        (_, _, Some(Interruption::SessionEnded)) => {
            "Your session has ended, so your last press did nothing. Sign in to go back to that page."
        }
        (false, true, _) => {
            "An agent is waiting for your answer. You will see what it asks before anything is allowed."
        }
        (false, false, _) => "See what your agents may do, and what they have done.",
        (true, true, _) => {
            "For this much money, we check that it is still you. Nothing is approved yet, and any changes that you made are kept."
        }
        (true, false, Some(Interruption::NotFresh)) => {
            "Your change is not made yet. First we check that it is still you, and then you can make it again."
        }
        (true, false, None) => "Before you go on, we check that it is still you.",
    }
}

async fn sign_out(visit: Visit) -> Result<Response> {
    let onward = visit.redirect(&with_query("/signin", "next", next(&visit)));
    match (&visit.session, &visit.posted) {
        (None, _) => Ok(onward),
        (Some(_), None) => {
            let page = Message::new(visit.frame(), "Sign out?")
                .saying("Your agents keep what you have granted them.");
            show(&page.confirming("Sign out"))
        }
        (Some(session), Some(_)) if visit.shown_to != Some(session.person.id) => {
            Ok(visit.stale_form())
        }
        (Some(_), Some(_)) => {
            session::end(&visit.app.identity, &visit.cookie.secret).await?;
            visit.cookie.replaced(&visit.app, &secret::text(), onward)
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
