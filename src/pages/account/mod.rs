//! `/account`: what a person has granted, what came of it, and the means to take it back.

mod agent;
pub mod allowance;
mod ceiling;
mod grant;
mod inbox;
mod overview;
mod receipt;
mod refusal;
mod tree;
mod withdraw;

use jiff::Timestamp;

use self::allowance::{Effects, Used, used};
use super::activity::Narrator;
use super::view::{Badge, Notice, Tone, Who, grant_route, names, when};
use super::visit::{Frame, Visit, for_person};
use crate::app::{App, Router};
use crate::authority::{not_found, status};
use crate::error::Result;
use crate::grant::{Branch, Chain, GrantId, Person, PersonId, Policy};
use crate::present::Wording;
use crate::store::grants::{self, Filter};
use crate::terms::listed;
use crate::wire::DelegationState;

/// How many grants or attempts one page lists.
const PAGE: u32 = 30;

pub fn routes() -> Router {
    Router::new()
        .route("/account", for_person(overview::page))
        .route("/account/inbox", for_person(inbox::page))
        .route("/account/agent", for_person(agent::page))
        .route("/account/agent/ceiling", for_person(ceiling::page))
        .route("/account/agent/ceiling/remove", for_person(ceiling::remove))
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

/// One page of a person's live grants, or of their ended ones, newest first.
pub struct GrantList {
    pub roots: Vec<Chain>,
    /// Where the list goes on from, if it may have more.
    pub next: Option<GrantId>,
}

impl GrantList {
    /// Only a grant's ledger shows that it is completed, so grants are read in batches and sifted.
    /// After this many batches a page ends, even if it is not full.
    const BATCHES: usize = 20;
    const BATCH: u32 = 100;

    pub async fn load(
        app: &App,
        person: PersonId,
        live: bool,
        mut before: Option<GrantId>,
    ) -> Result<Self> {
        let (mut db, now, mut roots) = (app.store.read().await?, app.clock.now(), Vec::new());
        for _ in 0..Self::BATCHES {
            let filter = Filter {
                person,
                open: live.then_some(true),
                before,
                limit: Self::BATCH,
            };
            let ids = grants::roots(&mut db, filter, now).await?;
            let batch = db.chains(&ids).await?;
            before = batch.last().map(|root| root.grant.id);
            before = before.filter(|_| ids.len() == Self::BATCH as usize);
            roots.extend(
                batch
                    .into_iter()
                    .filter(|root| tree::is_live(root.state(now)) == live),
            );
            if before.is_none() || roots.len() > PAGE as usize {
                break;
            }
        }
        let next = next_page(&mut roots, |root| root.grant.id).or(before);
        Ok(Self { roots, next })
    }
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

fn summary(visit: &Visit, chain: &Chain, effects: &Effects, policy: &Policy) -> Summary {
    let (root, name, now) = (chain.leaf(), names(policy), visit.app.clock.now());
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
    Summary {
        title: listed(jobs, "and"),
        who: Who::of(policy, &chain.grant.agent),
        task: root
            .entries
            .first()
            .and_then(|entry| Wording::of(entry, &name).task),
        state: tree::badge(chain, now),
        timing: format!(
            "Granted on {}. {}",
            when(chain.grant.created_at),
            tree::ending(chain, now)
        ),
        used: used(chain, effects, policy, now),
        route: grant_route(chain.grant.id),
        withdraw: tree::withdraw_route(chain, now),
    }
}

/// Cuts a list that was read with items to spare. If it had any, gives the id of the last one kept.
fn next_page<T, Id>(items: &mut Vec<T>, id: impl Fn(&T) -> Id) -> Option<Id> {
    let more = items.len() > PAGE as usize;
    items.truncate(PAGE as usize);
    items.last().filter(|_| more).map(id)
}

/// The root of a grant, as it is now.
pub async fn root_of(visit: &Visit, grant: GrantId) -> Result<Chain> {
    let mut db = visit.app.store.read().await?;
    let root = grants::get(&mut db, grant).await?.map(|grant| grant.root);
    let chain = db.chains(root.as_slice()).await?.pop();
    chain.ok_or_else(|| not_found("grant"))
}

/// Continues "The grant", unless it is live.
pub fn how_it_ended(root: &Chain, now: Timestamp) -> Option<&'static str> {
    match root.state(now) {
        DelegationState::Offered | DelegationState::Active => None,
        DelegationState::Completed => Some("is completed"),
        DelegationState::Expired => Some("has expired"),
        DelegationState::Withdrawn => Some("has been withdrawn"),
    }
}

/// Names the helpers that the person has withdrawn from a grant, which its terms may still list.
pub fn barred_helpers(root: &Chain, policy: &Policy) -> Option<Notice> {
    let barred = &root.leaf().barred;
    let names = listed(
        barred.iter().map(|agent| Who::of(policy, agent).called()),
        "and",
    );
    (!barred.is_empty()).then(|| {
        (Tone::Note.notice(format!("You withdrew work from {names}"))).saying(
            "No new work can be handed there under this grant, even if its terms list that helper.",
        )
    })
}

/// For a page that spans grants.
fn narrator<'a>(visit: &'a Visit, frame: &'a Frame, policy: &'a Policy) -> Narrator<'a> {
    Narrator {
        frame,
        policy,
        catalog: policy.catalog(),
        versions: None,
        now: visit.app.clock.now(),
    }
}

/// An excerpt of the grant that the page's path names, if it is this person's.
async fn own_grant(visit: &Visit, person: &Person) -> Result<Branch> {
    let grant = grants::get(&mut visit.app.store.read().await?, visit.id("grant")?).await?;
    let grant = grant
        .filter(|grant| grant.person == person.id)
        .ok_or_else(|| not_found("grant"))?;
    status::branch_before(&visit.app.authority, grant.root, visit.cursor("before")).await
}
