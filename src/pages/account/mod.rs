//! `/account`: what a person has granted, what came of it, and the means to take it back.

mod agent;
pub mod allowance;
mod ceiling;
mod grant;
mod inbox;
mod receipt;
mod tree;
mod withdraw;

use std::collections::BTreeSet;

use askama::Template;
use axum::response::Response;
use jiff::Timestamp;

use self::allowance::{Used, used};
use self::inbox::Waiting;
use super::activity::{Activity, Narrator};
use super::view::{Badge, Link, Who, grant_route, names, when, with_query};
use super::visit::{Frame, Visit, for_person, show};
use crate::app::Router;
use crate::authority::{not_found, status};
use crate::error::Result;
use crate::grant::policy::Source;
use crate::grant::{Branch, Chain, Client, Person, Policy};
use crate::present::Wording;
use crate::store::grants::{self, Filter};
use crate::store::{Read, attempts, people};
use crate::terms::listed;
use crate::wire::DelegationState;

/// How many grants or attempts one page lists.
const PAGE: u32 = 30;

pub fn routes() -> Router {
    Router::new()
        .route("/account", for_person(overview))
        .route("/account/inbox", for_person(inbox::page))
        .route("/account/agent", for_person(agent::page))
        .route("/account/agent/ceiling", for_person(ceiling::page))
        .route("/account/grants/{id}", for_person(grant::page))
        .route("/account/grants/{id}/receipt", for_person(receipt::page))
        .route(
            "/account/grants/{id}/receipt.json",
            for_person(receipt::json),
        )
        .route(
            "/account/grants/{id}/receipt.jwt",
            for_person(receipt::signed),
        )
        .route("/account/withdraw", for_person(withdraw::everything))
        .route("/account/withdraw/{id}", for_person(withdraw::branch))
        .route(
            "/account/attempts/{id}/write-off",
            for_person(withdraw::write_off),
        )
}

#[derive(Template)]
#[template(path = "account/overview.html")]
struct Overview {
    frame: Frame,
    waiting: Vec<Waiting>,
    unknown: Vec<Activity>,
    live: Vec<Summary>,
    ended: Vec<Summary>,
    older: Option<Link>,
    /// Those that the person has had to do with.
    agents: Vec<Who>,
    /// The rest of the operator's, for setting a ceiling ahead of time.
    other_agents: Vec<Who>,
}

/// One grant in a list.
struct Summary {
    title: String,
    who: Who,
    task: Option<String>,
    state: Badge,
    timing: String,
    used: Vec<Used>,
    route: String,
    withdraw: Option<String>,
}

async fn overview(visit: Visit, person: Person) -> Result<Response> {
    let (app, frame, now) = (&visit.app, visit.frame(), visit.app.clock.now());
    let waiting = inbox::waiting(&visit, person.id).await?;
    let mut db = app.store.read().await?;
    let policy = db.policy().clone();

    // Open and ended grants are paged together, by age. The first page lists open ones ahead of
    // their turn too, so that an old grant is not hidden behind many that have ended.
    let filter = Filter {
        person: person.id,
        open: None,
        before: visit.cursor(),
        limit: PAGE + 1,
    };
    let roots = grants::roots(&mut db, filter, now).await?;
    let mut chains = db.chains(&roots).await?;
    let older = next_page(&frame, "/account", "Older grants", &mut chains, |chain| {
        chain.grant.id.to_string()
    });
    if let (None, Some(last), Some(_)) = (filter.before, chains.last(), &older) {
        let rest = Filter {
            open: Some(true),
            before: Some(last.grant.id),
            ..filter
        };
        let roots = grants::roots(&mut db, rest, now).await?;
        chains.extend(db.chains(&roots).await?);
    }
    let (live, ended): (Vec<_>, Vec<_>) = chains
        .iter()
        .partition(|chain| chain.state(now) == DelegationState::Active);
    let summaries = |chains: Vec<&Chain>| {
        chains
            .into_iter()
            .map(|chain| summary(chain, &policy, now))
            .collect()
    };

    let unknown = attempts::unknown_of(&mut db, person.id, now, PAGE).await?;
    let mut known: BTreeSet<_> = people::agents_of(&mut db, person.id)
        .await?
        .into_iter()
        .collect();
    known.extend(people::muted(&mut db, person.id).await?);
    known.extend(
        people::ceilings(&mut db, person.id, &app.config.catalog)
            .await?
            .into_keys(),
    );
    let others = policy.registered().filter(|client| {
        let registration = client.registration();
        let offered = registration.disabled.is_none()
            && !matches!(registration.source, Source::Stranger { .. });
        offered && matches!(client, Client::Agent(_)) && !known.contains(client.id())
    });
    show(&Overview {
        waiting,
        unknown: narrator(&visit, &frame, &policy).all(&unknown),
        live: summaries(live),
        ended: summaries(ended),
        older,
        agents: known.iter().map(|id| Who::of(&policy, id)).collect(),
        other_agents: others.map(|client| Who::of(&policy, client.id())).collect(),
        frame,
    })
}

fn summary(chain: &Chain, policy: &Policy, now: Timestamp) -> Summary {
    let (root, state, name) = (chain.leaf(), chain.state(now), names(policy));
    let mut jobs: Vec<_> = (root.entries.iter())
        .map(|entry| {
            format!(
                "{} at {}",
                entry.ty().label(),
                listed(entry.locations().iter().map(|l| name(l)), "or")
            )
        })
        .collect();
    jobs.dedup();
    let mut used = used(chain);
    used.retain(|used| used.is_money);
    Summary {
        title: listed(jobs, "and"),
        who: Who::of(policy, &chain.grant.agent),
        task: root
            .entries
            .first()
            .and_then(|entry| Wording::of(entry, &name).task),
        state: tree::badge(state, false),
        timing: format!(
            "Granted on {}. {}",
            when(chain.grant.created_at),
            tree::ending(root, state, false)
        ),
        used,
        route: grant_route(chain.grant.id),
        withdraw: tree::withdraw_route(root, state, now),
    }
}

/// Cuts a list that was read with one item to spare, and links to the rest if there was one.
fn next_page<T>(
    frame: &Frame,
    route: &str,
    text: &str,
    items: &mut Vec<T>,
    id: impl Fn(&T) -> String,
) -> Option<Link> {
    let more = items.len() > PAGE as usize;
    items.truncate(PAGE as usize);
    items
        .last()
        .filter(|_| more)
        .map(|last| frame.link(text, &with_query(route, "before", &id(last))))
}

/// For a page that spans grants.
fn narrator<'a>(visit: &'a Visit, frame: &'a Frame, policy: &'a Policy) -> Narrator<'a> {
    Narrator {
        frame,
        policy,
        catalog: &visit.app.config.catalog,
        versions: None,
        now: visit.app.clock.now(),
    }
}

/// The whole of the grant that the page's path names, if it is this person's.
async fn own_grant(visit: &Visit, person: &Person) -> Result<Branch> {
    let grant = grants::get(&mut visit.app.store.read().await?, visit.id("grant")?).await?;
    let grant = grant
        .filter(|grant| grant.person == person.id)
        .ok_or_else(|| not_found("grant"))?;
    status::branch(&visit.app.authority, grant.root).await
}
