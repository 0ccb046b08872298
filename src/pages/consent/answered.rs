//! The page of a request that waits no longer. What it says of the grant is true as of now.

use axum::response::Response;

use crate::authority::consent;
use crate::error::{Code, Result};
use crate::grant::request::Stage;
use crate::grant::{Chain, Policy, Request};
use crate::pages::account::{how_it_ended, root_of};
use crate::pages::message::Message;
use crate::pages::view::{Link, Who, agents_site, grant_route};
use crate::pages::visit::{Visit, redirect_to, show};

pub async fn page(visit: &Visit, request: &Request, policy: &Policy) -> Result<Response> {
    let (who, now) = (Who::of(policy, &request.agent), visit.app.clock.now());
    let agent = who.called();
    let back = consent::return_url(&visit.app.authority, request, now);
    let page = match (&request.stage, &back) {
        // Anyone can register as a stranger, so its address is not followed unasked (RFC 9700 §4.11.2).
        (Stage::Faulty { .. }, Some(_)) if who.unverified.is_some() => {
            Message::new(visit.frame(), "This request cannot be used").saying(format!(
                "{agent} sent a faulty request, and was given nothing. Go on only if you came from it and trust it."
            ))
        }
        (Stage::Faulty { .. }, Some(url)) => return Ok(redirect_to(url)),
        (Stage::Waiting | Stage::Faulty { .. }, _) => {
            let why = "it was not answered in time, and nothing was granted";
            return Err(Code::ExpiredToken.because(why));
        }
        (Stage::Denied, _) => denied(visit, request, &agent).await?,
        (Stage::Approved { grant, redeemed, .. }, _) => {
            let can_collect = match request.redirect() {
                Some(_) => back.is_some(),
                None => now < request.expires_at,
            };
            let root = root_of(visit, *grant).await?;
            approved(visit, request, &agent, &root, *redeemed || can_collect)
        }
    };
    // A code that is sent twice withdraws its grant, so a used one never goes back to the agent.
    let back = match back {
        Some(href) => Some(Link {
            text: format!("Continue to {agent}"),
            href,
        }),
        None => (request.redirect()).and_then(|to| agents_site(policy, &request.agent, &to.uri)),
    };
    show(&page.leading(back))
}

async fn denied(visit: &Visit, request: &Request, agent: &str) -> Result<Message> {
    let mut page = Message::new(visit.frame(), "You denied this request");
    if visit.field("decision") == "approve" {
        page = page.saying("Your first answer stands, so nothing was approved.");
    }
    let outcome = match request.amends {
        None => format!("{agent} was given nothing."),
        Some(grant) => match how_it_ended(&root_of(visit, grant).await?, visit.app.clock.now()) {
            Some(ended) => format!("The grant that it would have changed {ended}."),
            None => format!("Nothing changes. {agent} keeps what you had granted it before."),
        },
    };
    Ok(page
        .saying(outcome)
        .linking("Go to your account", "/account"))
}

/// `has_access` is whether the agent has collected its tokens, or still can.
fn approved(
    visit: &Visit,
    request: &Request,
    agent: &str,
    root: &Chain,
    has_access: bool,
) -> Message {
    let ended = how_it_ended(root, visit.app.clock.now());
    let is_too_late = matches!(visit.field("decision"), "deny" | "withdraw");
    let title = match request.redirect() {
        _ if is_too_late => "It is too late to deny this",
        Some(_) => "You have already approved this request",
        None => "You approved this request",
    };
    let outcome = match (ended, request.redirect()) {
        (Some(ended), _) => format!("The grant {ended}, so {agent} can do nothing more under it."),
        (None, _) if !has_access => {
            format!("{agent} did not collect its access in time, so it has to ask again.")
        }
        (None, _) if is_too_late => format!("{agent} can act until you withdraw the grant."),
        (None, Some(_)) => format!("{agent} can carry on."),
        (None, None) => format!("You can close this page. {agent} carries on by itself."),
    };
    let mut page = Message::new(visit.frame(), title);
    if is_too_late {
        page = page.saying("It had already been approved, perhaps in another tab.");
    }
    page = page.saying(outcome);
    page = match (ended, is_too_late) {
        (None, true) => {
            let route = format!("/account/withdraw/{}", root.grant.root);
            page.linking("Withdraw the grant", &route)
        }
        (None, false) => page.saying(
            "There is one grant, however often the button was pressed. You can withdraw it at any time.",
        ),
        (Some(_), _) => page,
    };
    page.linking("See the grant", &grant_route(root.grant.id))
}
