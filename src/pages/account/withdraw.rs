//! Taking permission back, and giving up on an unknown. Each takes two taps: a link, then a button.
//!
//! No page here may suggest that withdrawing undoes anything.

use askama::Template;
use axum::response::Response;

use super::tree::Tree;
use super::{PAGE, narrator};
use crate::authority::{not_found, settle, status, withdraw};
use crate::error::Result;
use crate::grant::{DelegationId, Origin, Person};
use crate::pages::activity::{Activity, Narrator, is_blocking};
use crate::pages::view::{Message, Who, grant_route, names};
use crate::pages::visit::{Frame, Visit, show};
use crate::store::attempts;
use crate::wire::{AttemptState, Cause};

#[derive(Template)]
#[template(path = "account/withdraw.html")]
struct Withdrawal {
    frame: Frame,
    title: String,
    /// Whether it has happened. Otherwise the page asks.
    done: bool,
    helpers: Vec<Who>,
    more_helpers: usize,
    in_flight: Vec<Activity>,
    completed: Vec<Activity>,
    grant: String,
}

pub async fn branch(visit: Visit, person: Person) -> Result<Response> {
    let (app, id) = (&visit.app, visit.id::<DelegationId>("delegation")?);
    if visit.posted.is_some() {
        withdraw::branch(&app.authority, id, Some(person.id), Cause::Person).await?;
        return Ok(visit.redirect(&visit.route));
    }
    let own = app.store.read().await?.chains(&[id]).await?.pop();
    own.filter(|chain| chain.grant.person == person.id)
        .ok_or_else(|| not_found("delegation"))?;
    let (branch, policy, frame) = (
        status::branch(&app.authority, id).await?,
        app.store.policy().await?,
        visit.frame(),
    );

    let (top, done) = (&branch.top.delegation, branch.chain.is_withdrawn());
    let agent = Who::of(&policy, top.agent()).called();
    let what = match top.origin {
        Origin::Consent => format!("your grant to {agent}"),
        Origin::Narrowing | Origin::Handoff => format!("the work handed to {agent}"),
    };
    let narrator = Narrator {
        versions: Some(&branch.versions),
        ..narrator(&visit, &frame, &policy)
    };
    let newest = || branch.attempts.iter().rev();
    let stands = newest()
        .filter(|a| a.record.state == AttemptState::Confirmed && a.record.reversed_by.is_none());
    let tree = Tree::of(&branch.top, &policy, branch.now);
    show(&Withdrawal {
        title: if done {
            format!("Withdrawn: {what}")
        } else {
            format!("Withdraw {what}?")
        },
        done,
        more_helpers: tree.omitted,
        helpers: tree
            .twigs
            .into_iter()
            .skip(1)
            // One that was withdrawn earlier does not stop with this.
            .filter(|twig| twig.withdrawn == top.withdrawn)
            .map(|twig| twig.who)
            .collect(),
        in_flight: narrator.all(
            newest()
                .filter(|attempt| attempt.is_unsettled())
                .take(PAGE as usize),
        ),
        completed: narrator.all(stands.take(PAGE as usize)),
        grant: grant_route(branch.chain.grant.id),
        frame,
    })
}

pub async fn everything(visit: Visit, person: Person) -> Result<Response> {
    const STANDS: &str = "Withdrawing undoes nothing. What was completed stands, and what is in flight may still go through.";
    if visit.posted.is_none() {
        let page = Message::new(visit.frame(), "Withdraw everything?")
            .saying("Every agent and every helper stops at once, under all of your grants.")
            .saying(STANDS);
        return show(
            &page
                .confirming("Withdraw everything")
                .linking("Keep my grants", "/account"),
        );
    }
    withdraw::everything(&visit.app.authority, person.id, Cause::Person).await?;
    let page = Message::new(visit.frame(), "Everything is withdrawn")
        .saying("No agent can act for you until you approve a new request.")
        .saying(STANDS);
    show(&page.linking("See what each grant did", "/account"))
}

pub async fn write_off(visit: Visit, person: Person) -> Result<Response> {
    let (app, id) = (&visit.app, visit.id("attempt")?);
    let attempt = attempts::get(&mut app.store.read().await?, id).await?;
    let attempt = attempt
        .filter(|attempt| attempt.person == person.id)
        .ok_or_else(|| not_found("attempt"))?;
    let (attempt, policy) = (attempt.shown(app.clock.now()), app.store.policy().await?);
    let grant = format!("/account/grants/{}", attempt.grant_id);
    if visit.posted.is_some() {
        settle::write_off(&app.authority, id, person.id).await?;
    }
    if visit.posted.is_some() || !is_blocking(&attempt) {
        return Ok(visit.redirect(&grant));
    }
    let service = names(&policy)(&attempt.service);
    let page = Message::new(visit.frame(), "Stop waiting for this outcome?")
        .saying(format!("{service} has not said whether it happened. It may have, so ask them first if you can."))
        .saying("It stays unknown, and still counts against the grant's limits. The agent may then use whatever is left, which could do the same thing twice.");
    show(
        &page
            .confirming("Stop waiting")
            .linking("Keep waiting", &grant),
    )
}
