//! Signing in and out.

use askama::Template;
use axum::http::StatusCode;
use axum::response::Response;

use super::device::Handover;
use super::view::{Message, with_query};
use super::visit::{Frame, Leads, Visit, render, show};
use crate::error::{Code, Result};
use crate::grant::PersonId;
use crate::identity::{password, session};
use crate::terms::inert;

#[derive(Template)]
#[template(path = "signin.html")]
struct SignIn {
    frame: Frame,
    purpose: &'static str,
    username: String,
    error: Option<String>,
    handover: Option<Handover>,
}

pub async fn sign_in(visit: Visit) -> Result<Response> {
    if visit.posted.is_none() {
        return match visit.person {
            Some(_) => Ok(visit.redirect(next(&visit))),
            None => form(&visit, StatusCode::OK, None),
        };
    }
    let (name, typed) = (
        inert(visit.field("username").trim()),
        visit.field("password"),
    );
    match password::check(&visit.app, &name, typed, visit.source).await {
        Ok(Some(person)) => admit(&visit, person.id).await,
        Ok(None) => {
            let error = "That user name and password do not match.".to_owned();
            form(&visit, StatusCode::UNPROCESSABLE_ENTITY, Some(error))
        }
        Err(error) if error.code == Code::TooManyRequests => form(
            &visit,
            StatusCode::TOO_MANY_REQUESTS,
            Some(error.to_string()),
        ),
        Err(error) => Err(error),
    }
}

/// Starts a session for someone who has proved who they are, and sends them on.
async fn admit(visit: &Visit, person: PersonId) -> Result<Response> {
    if visit.person.is_some() {
        session::end(&visit.app, &visit.cookie).await?;
    }
    let cookie = session::start(&visit.app, person).await?;
    visit.with_cookie(&cookie, visit.redirect(next(visit)))
}

fn form(visit: &Visit, status: StatusCode, error: Option<String>) -> Result<Response> {
    let next = next(visit);
    let is_request = ["/consent/", "/approvals/", "/device"]
        .iter()
        .any(|start| next.starts_with(start));
    let page = SignIn {
        frame: visit.frame(),
        purpose: match is_request {
            true => {
                "An agent is waiting for your answer. You will see what it asks before anything is allowed."
            }
            false => "See what your agents may do, and what they have done.",
        },
        username: inert(visit.field("username")),
        error,
        handover: Handover::of_route(&visit.frame(), next),
    };
    visit.with_cookie(&visit.cookie, render(status, Leads::Anywhere, &page))
}

pub async fn sign_out(visit: Visit) -> Result<Response> {
    let onward = visit.redirect(&with_query("/signin", "next", next(&visit)));
    match (&visit.person, &visit.posted) {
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
            session::end(&visit.app, &visit.cookie).await?;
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
