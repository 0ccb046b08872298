//! The consent page, for every flow and for amendments.
//!
//! Approve binds only what the page last showed. The form carries the hash of that, so any change
//! brings the page back with its result, and the next press binds it.

mod context;
mod proposal;
mod screen;

use axum::http::StatusCode;
use axum::response::Response;

use self::context::Context;
use self::proposal::Proposal;
use super::signin::fresh;
use super::view::{Link, Message, Who, grant_route};
use super::visit::{Leads, Visit, redirect_to, render};
use crate::authority::consent::{self, Answered, View};
use crate::error::{Code, Result};
use crate::grant::request::Stage;
use crate::grant::{Person, Policy, Request};

pub async fn page(mut visit: Visit, person: Person) -> Result<Response> {
    fresh::resume(&mut visit, person.id).await?;
    match answer_or_show(&visit, &person).await {
        // Another amendment got in first. The form now names an old version, so this shows the new
        // difference.
        Err(error) if error.code == Code::Conflict => answer_or_show(&visit, &person).await,
        result => result,
    }
}

async fn answer_or_show(visit: &Visit, person: &Person) -> Result<Response> {
    let (app, id) = (&visit.app, visit.id::<String>("request")?);
    let view = consent::view(&app.authority, &id, person.id).await?;
    if !view.request.is_waiting(app.clock.now()) {
        return settled(visit, &view.request, &view.policy);
    }
    if visit.field("decision") == "deny" {
        return onward(
            visit,
            consent::deny(&app.authority, &id, person.id).await?,
            &view.policy,
        );
    }
    let proposal = Proposal::of(visit, &view)?;
    if let Some(entries) = proposal.binding(visit, &view) {
        let by = visit.signed_in()?.approver();
        return match consent::approve(&app.authority, &id, by, entries, version(&view)).await {
            Err(error) if error.code == Code::LoginRequired => fresh::ask(visit, person.id).await,
            answered => onward(visit, answered?, &view.policy),
        };
    }
    let context = Context::load(app, &view, person.id).await?;
    Ok(screen::draw(visit, &view, &context, proposal))
}

/// For an amendment, the version that it would replace.
fn version(view: &View) -> Option<u32> {
    view.current.as_ref().map(|chain| chain.grant.version)
}

fn onward(visit: &Visit, answered: Answered, policy: &Policy) -> Result<Response> {
    if answered.repeated {
        return settled(visit, &answered.request, policy);
    }
    Ok(
        match consent::return_url(
            &visit.app.authority,
            &answered.request,
            visit.app.clock.now(),
        ) {
            Some(url) => redirect_to(&url),
            None => visit.redirect(&visit.route),
        },
    )
}

/// The page of a request that waits no longer.
fn settled(visit: &Visit, request: &Request, policy: &Policy) -> Result<Response> {
    let who = Who::of(policy, &request.agent);
    let agent = who.called();
    let back = consent::return_url(&visit.app.authority, request, visit.app.clock.now());
    let message = |title| Message::new(visit.frame(), title);
    let page = match (&request.stage, &back) {
        // Anyone can register as a stranger, so its address is not followed unasked (RFC 9700 §4.11.2).
        (Stage::Faulty { .. }, Some(_)) if who.unverified.is_some() => {
            message("This request cannot be used").saying(format!(
                "{agent} sent a faulty request, and was given nothing. Go on only if you came from it and trust it."
            ))
        }
        (Stage::Faulty { .. }, Some(url)) => return Ok(redirect_to(url)),
        (Stage::Waiting | Stage::Faulty { .. }, _) => {
            return Err(
                Code::ExpiredToken.because("it was not answered in time, and nothing was granted")
            );
        }
        (Stage::Denied, _) => message("You denied this request")
            .saying(match request.amends {
                Some(_) => {
                    format!("Nothing changes. {agent} keeps what you had granted it before.")
                }
                None => format!("{agent} was given nothing."),
            })
            .linking("Go to your account", "/account"),
        (
            Stage::Approved {
                grant, redeemed, ..
            },
            _,
        ) => {
            let (title, next) = match (request.redirect(), redeemed, &back) {
                (None, ..) => (
                    "You approved this request",
                    format!("You can close this page. {agent} carries on by itself."),
                ),
                (Some(_), false, None) => (
                    "You have already approved this request",
                    format!("{agent} did not collect its access in time, so it has to ask again."),
                ),
                (Some(_), ..) => (
                    "You have already approved this request",
                    format!("{agent} can carry on."),
                ),
            };
            message(title)
                .saying(next)
                .saying("There is one grant, however often the button was pressed. You can withdraw it at any time.")
                .linking("See the grant", &grant_route(*grant))
        }
    };
    let back = back.map(|href| Link {
        text: format!("Continue to {agent}"),
        href,
    });
    Ok(render(StatusCode::OK, Leads::Here, &page.leading(back)))
}
