//! Taking permission back, and giving up on an unknown. Each takes two taps: a link, then a button.
//!
//! No page here may suggest that withdrawing undoes anything.

use askama::Template;
use axum::response::Response;

use super::allowance::Effects;
use super::tree::{Tree, Twig, is_live, withdraw_route};
use super::{GrantList, PAGE, Summary, narrator, next_page, summary};
use crate::authority::{not_found, settle, status, withdraw};
use crate::error::Result;
use crate::grant::{Attempt, Chain, DelegationId, Origin, Person, Policy};
use crate::pages::activity::{Activity, Narrator, is_blocking};
use crate::pages::message::Message;
use crate::pages::once::once;
use crate::pages::view::{Who, grant_route, names};
use crate::pages::visit::{Frame, Visit, show};
use crate::store::attempts;
use crate::store::listings::{self, Unsettled};
use crate::wire::{Cause, DelegationState};

#[derive(Template)]
#[template(path = "account/withdraw.html")]
struct Withdrawal {
    frame: Frame,
    title: String,
    /// The delegation that is withdrawn.
    top: Twig,
    /// Whether it has happened, or the time has run out. Otherwise the page asks.
    done: bool,
    /// What withdrawing means for this kind of delegation.
    meaning: String,
    helpers: Vec<Twig>,
    more_helpers: usize,
    /// The same helper's other work in this grant, which goes on.
    other_work: Vec<Twig>,
    in_flight: Vec<Activity>,
    completed: Vec<Activity>,
    /// How many effects are not listed.
    more_effects: u64,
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
    let branch = status::branch(&app.authority, id).await?;
    let (chain, policy, frame) = (&branch.chain, app.store.policy().await?, visit.frame());

    let (top, done) = (
        Twig::of(chain, &policy, branch.now),
        withdraw_route(chain, branch.now).is_none(),
    );
    let tree = Tree::of(&branch, &frame, &policy);
    // One that had ended before does not stop with this.
    let stops = |twig: &Twig| match done {
        true => twig.withdrawn == top.withdrawn && twig.is_stopped,
        false => twig.is_live,
    };
    let helpers = tree.twigs.into_iter().skip(1).filter(stops).collect();

    let effects = Effects::load(app, chain).await?;
    let narrator = Narrator {
        versions: Some(&branch.versions),
        ..narrator(&visit, &frame, &policy)
    };
    let listed = |is_meant: fn(&&Attempt) -> bool| {
        narrator.all(effects.standing.iter().filter(is_meant).take(PAGE as usize))
    };
    let in_flight = listed(|attempt| attempt.is_unsettled());
    let completed =
        listed(|attempt| !attempt.is_unsettled() && attempt.record.reversed_by.is_none());
    let reversed = effects
        .standing
        .iter()
        .filter(|a| a.record.reversed_by.is_some());
    let accounted_for = in_flight.len() + completed.len() + reversed.count();
    let (title, meaning) = words(chain, chain.state(branch.now), done, &policy);
    show(&Withdrawal {
        title,
        done,
        meaning,
        helpers,
        more_helpers: tree.omitted,
        other_work: other_work(&visit, chain, &policy).await?,
        more_effects: effects.count.saturating_sub(accounted_for as u64),
        in_flight,
        completed,
        grant: grant_route(chain.grant.id),
        top,
        frame,
    })
}

/// The page's title, and what the withdrawal means.
fn words(chain: &Chain, state: DelegationState, done: bool, policy: &Policy) -> (String, String) {
    let (top, agent) = (chain.leaf(), Who::of(policy, chain.leaf().agent()).called());
    let what = match top.origin {
        Origin::Consent => format!("your grant to {agent}"),
        Origin::Narrowing | Origin::Handoff => format!("the work handed to {agent}"),
    };
    let title = match state {
        _ if !done => format!("Withdraw {what}?"),
        DelegationState::Withdrawn => format!("Withdrawn: {what}"),
        DelegationState::Completed => format!("Completed: {what}"),
        _ => format!("Ended: {what}"),
    };
    let is_barred = chain.bars(top.agent());
    let meaning = match (done, top.origin) {
        (true, Origin::Consent) if state == DelegationState::Completed => {
            "The job is done, and the grant can no longer be changed.".to_owned()
        }
        (true, Origin::Handoff) if is_barred => {
            format!(
                "It can start nothing more, and {agent} cannot be handed new work under this grant."
            )
        }
        (true, _) => "It can start nothing more.".to_owned(),
        (false, Origin::Consent) if !is_live(state) => {
            format!(
                "The job is done, and stays so. After this, {agent} cannot ask to change the grant."
            )
        }
        (false, Origin::Consent) => "It stops at once, and for good.".to_owned(),
        (false, Origin::Handoff) => {
            format!(
                "It stops at once, and for good: {agent} cannot be handed new work under this grant."
            )
        }
        (false, Origin::Narrowing) => {
            format!(
                "This part stops at once. {agent} keeps the permission that it made this part from."
            )
        }
    };
    (title, meaning)
}

/// The live delegations that a helper holds in the same grant, outside the branch under `chain`.
async fn other_work(visit: &Visit, chain: &Chain, policy: &Policy) -> Result<Vec<Twig>> {
    let (top, now) = (chain.leaf(), visit.app.clock.now());
    if top.origin != Origin::Handoff {
        return Ok(Vec::new());
    }
    let mut db = visit.app.store.read().await?;
    let (person, grant) = (chain.grant.person, Some(chain.grant.id));
    let ids = listings::held_by(&mut db, person, grant, top.agent(), PAGE, now).await?;
    let others = db.chains(&ids).await?;
    let others = others.iter().filter(|other| {
        other.leaf().origin == Origin::Handoff
            && !other.leaf().path.is_within(&top.path)
            && is_live(other.state(now))
    });
    Ok(others.map(|other| Twig::of(other, policy, now)).collect())
}

#[derive(Template)]
#[template(path = "account/withdraw_everything.html")]
struct Everything {
    frame: Frame,
    /// The person has pressed the button. Any grants in `live` were made since.
    done: bool,
    live: Vec<Summary>,
    more_live: bool,
    in_flight: Vec<Activity>,
    /// The route to older attempts that are in flight.
    more_in_flight: Option<String>,
}

pub async fn everything(visit: Visit, person: Person) -> Result<Response> {
    let (app, now) = (visit.app.clone(), visit.app.clock.now());
    if visit.posted.is_some() {
        let result = visit.redirect("/account/withdraw?done=yes");
        let act = async move {
            withdraw::everything(&app.authority, person.id, Cause::Person).await?;
            Ok(result)
        };
        return once(&visit, act).await;
    }
    let (frame, policy) = (visit.frame(), app.store.policy().await?);
    let list = GrantList::load(&app, person.id, true, None).await?;
    let (which, before) = (Unsettled::All, visit.cursor("before"));
    let mut db = app.store.read().await?;
    let mut in_flight =
        listings::unsettled(&mut db, person.id, which, before, PAGE + 1, now).await?;
    let done = visit.query.all("done").next().is_some();
    let here = if done {
        "/account/withdraw?done=yes&"
    } else {
        "/account/withdraw?"
    };
    let older = next_page(&mut in_flight, |attempt| attempt.id);
    let summary = |root| summary(&visit, root, &Effects::default(), &policy);
    show(&Everything {
        done,
        live: list.roots.iter().map(summary).collect(),
        more_live: list.next.is_some(),
        in_flight: narrator(&visit, &frame, &policy).all(&in_flight),
        more_in_flight: older.map(|id| format!("{here}before={id}#in-flight")),
        frame,
    })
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
        .saying("It stays unknown, and still counts against the grant's limits. If the grant is still live, the agent may then use whatever is left, which could do the same thing twice.");
    show(
        &page
            .confirming("Stop waiting")
            .linking("Keep waiting", &grant),
    )
}
