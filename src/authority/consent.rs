//! The person's answer to a request for consent.
//!
//! The page for a request is `/consent/{id}`. For a signed-in person it calls [`view`], and shows
//! the request if it [`Request::is_waiting`]. It then calls [`approve`] with the entries as the
//! person left them, or [`deny`]. Whatever the stage, [`return_url`] says where the browser goes
//! next, if anywhere. A request is answered once: a second answer changes nothing.

use std::collections::HashSet;
use std::sync::Arc;

use jiff::Timestamp;

use super::approver::Approver;
pub use super::request::validate;
use super::{Authority, Rejection, amend, not_found, strangers};
use crate::clock::Seconds;
use crate::error::Result;
use crate::grant::request::Stage;
use crate::grant::scopes::GrantedScope;
use crate::grant::{
    Chain, Delegation, Event, EventKind, Grant, GrantId, PersonId, Policy, Request, Version,
};
use crate::store::requests::{self, By};
use crate::store::{Read, Scope, Tx, grants, people};
use crate::terms::{self, Ceiling, Cost, Entry};
use crate::wire::{Problem, ProblemCode};

/// Seconds that an authorization code lasts (FAPI 2.0 §5.3.2.1).
pub const CODE_LIFE: i64 = 60;

/// A request with what its page needs to know.
pub struct View {
    pub request: Request,
    pub policy: Arc<Policy>,
    /// For an amendment: the grant's root as it is now, with what it has used.
    pub current: Option<Chain>,
    /// The person's own ceiling for the agent.
    pub ceiling: Option<Ceiling>,
}

/// `NotFound` if there is no such request, or it is another person's.
pub async fn view(authority: &Authority, id: &str, person: PersonId) -> Result<View> {
    let mut db = authority.store.read().await?;
    let request = find(&mut db, id, person).await?;
    let catalog = db.policy().catalog().clone();
    let ceiling = people::ceilings(&mut db, person, &catalog)
        .await?
        .remove(&request.agent);
    let mut current = None;
    if let Some(grant) = request.amends {
        let root = grants::get(&mut db, grant).await?.map(|grant| grant.root);
        current = db.chains(root.as_slice()).await?.pop();
    }
    Ok(View {
        request,
        policy: db.policy().clone(),
        current,
        ceiling,
    })
}

async fn find(db: &mut impl Read, id: &str, person: PersonId) -> Result<Request> {
    let request = requests::find(db, By::Id(id)).await?;
    request
        .filter(|r| r.person.is_none_or(|meant| meant == person))
        .ok_or_else(|| not_found("request"))
}

/// A request after an answer.
pub struct Answered {
    pub request: Request,
    /// It had been answered before, and this answer changed nothing.
    pub repeated: bool,
}

/// Grants `entries`, which must be no wider than what was asked. For an amendment, `shown` is the
/// version that the person was comparing with; if another has been approved since, this fails with
/// `Conflict`. A large amount may fail with `LoginRequired`. Approving nothing is a denial.
pub async fn approve(
    authority: &Authority,
    id: &str,
    by: Approver,
    entries: Vec<Entry>,
    shown: Option<u32>,
) -> Result<Answered> {
    if entries.is_empty() {
        return deny(authority, id, by.person).await;
    }
    let (person, now) = (by.person, authority.clock.now());
    answer(authority, id, person, now, async |tx, request| {
        tx.include(Scope::Person(person)).await?;
        by.check(authority, tx, &Cost::of_entries(&entries), now)
            .await?;
        let catalog = tx.policy().catalog().clone();
        let personal = people::ceilings(tx, person, &catalog).await?;
        let operators = tx
            .policy()
            .ceiling(&request.agent)
            .ok_or(Rejection::AgentDisabled)?;
        let ceilings = [Some(operators), personal.get(&request.agent)]
            .into_iter()
            .flatten();
        let mut problems = beyond_request(request, &entries, now);
        problems.extend(ceilings.flat_map(|ceiling| ceiling.problems(&entries)));
        refuse(problems)?;

        let (grant, kind) = match request.amends {
            None => (
                create(tx, request, person, &entries, now),
                EventKind::GrantApproved,
            ),
            Some(grant) => (
                amend::apply(tx, grant, shown, request, &entries, now).await?,
                EventKind::GrantAmended,
            ),
        };
        strangers::keep(tx, &request.agent, &entries);
        let version = Version {
            number: grant.version,
            hash: terms::hash(&entries),
            approved_at: now,
            entries: entries.clone(),
        };
        tx.insert_version(grant.id, &version);
        let event = Event::new(kind, now)
            .person(person)
            .agent(&grant.agent)
            .detail(&version.hash);
        tx.record(Event {
            grant_id: Some(grant.id),
            delegation_id: Some(grant.root),
            ..event
        });
        Ok(Stage::Approved {
            grant: grant.id,
            version: grant.version,
            at: now,
            redeemed: false,
        })
    })
    .await
}

pub async fn deny(authority: &Authority, id: &str, person: PersonId) -> Result<Answered> {
    let now = authority.clock.now();
    answer(authority, id, person, now, async |tx, request| {
        let event = Event::new(EventKind::RequestDenied, now)
            .person(person)
            .agent(&request.agent);
        tx.record(Event {
            grant_id: request.amends,
            ..event
        });
        Ok(Stage::Denied)
    })
    .await
}

/// Moves a waiting request to the stage that `decide` gives. One that has its answer is left alone.
async fn answer(
    authority: &Authority,
    id: &str,
    person: PersonId,
    now: Timestamp,
    decide: impl AsyncFnOnce(&mut Tx, &Request) -> Result<Stage> + Clone,
) -> Result<Answered> {
    let answering = authority
        .store
        .transact(requests::scope(id), async move |tx| {
            let mut request = find(tx, id, person).await?;
            if request.stage != Stage::Waiting {
                return Ok(Answered {
                    request,
                    repeated: true,
                });
            }
            if now >= request.expires_at {
                return Err(Rejection::AnsweredTooLate.into());
            }
            request.stage = decide(tx, &request).await?;
            request.person = Some(person);
            // An answer at the last moment must still reach the agent.
            request.expires_at = request.expires_at.max(now.plus(CODE_LIFE));
            tx.update_request(&request);
            Ok(Answered {
                request,
                repeated: false,
            })
        });
    answering.await
}

/// Where the browser takes the answer, in the code flow. An approval has one only while its code can
/// be redeemed, so that a person who pressed twice can still return to the agent.
pub fn return_url(authority: &Authority, request: &Request, now: Timestamp) -> Option<String> {
    let (redirect, issuer) = (request.redirect()?, &authority.config.issuer);
    let refusal = |error, description| {
        redirect.with(
            &[("error", error), ("error_description", description)],
            issuer,
        )
    };
    match &request.stage {
        Stage::Approved {
            at,
            redeemed: false,
            ..
        } if now < at.plus(CODE_LIFE) => {
            Some(redirect.with(&[("code", &code(authority, request))], issuer))
        }
        Stage::Denied => Some(refusal("access_denied", "the person said no")),
        Stage::Faulty { error, description } => Some(refusal(error, description)),
        Stage::Waiting | Stage::Approved { .. } => None,
    }
}

/// Derived, so that it can be given out again although only its digest is stored.
pub(super) fn code(authority: &Authority, request: &Request) -> String {
    authority.vault.mac("authorization code", &request.id)
}

fn create(
    tx: &mut Tx,
    request: &Request,
    person: PersonId,
    entries: &[Entry],
    now: Timestamp,
) -> Arc<Grant> {
    let id = GrantId::generate();
    let root = Delegation::root(id, &request.agent, entries.to_vec(), now);
    let grant = Arc::new(Grant {
        id,
        person,
        agent: request.agent.clone(),
        root: root.id(),
        version: 1,
        created_at: now,
        scope: request.scope.clone(),
        scopes: GrantedScope::approved(request, entries),
        bearer: request.bearer,
    });
    tx.put_delegation(Arc::new(root));
    tx.put_grant(grant.clone());
    tx.set_delegation_count(id, 0);
    grant
}

/// The pages only narrow. This makes sure of it, where the grant is made.
fn beyond_request(request: &Request, entries: &[Entry], now: Timestamp) -> Vec<Problem> {
    let mut seen = HashSet::new();
    let check = |(index, entry): (usize, &Entry)| {
        let asked = request
            .entries
            .iter()
            .any(|asked| asked.id() == entry.id() && entry.fits_inside(asked));
        let drafted = request.drafts.iter().any(|draft| {
            draft["id"] == entry.id()
                && draft["type"] == entry.ty().name()
                && draft["locations"] == serde_json::json!(entry.locations())
        });
        if !(asked || drafted) || !seen.insert(entry.id().to_owned()) {
            let message = "this is more than the agent asked for".to_owned();
            Some(problem(format!("/{index}"), ProblemCode::Wider, message))
        } else if entry.expires_at() <= now {
            let message = "this time has passed".to_owned();
            Some(problem(
                format!("/{index}/expires_at"),
                ProblemCode::Invalid,
                message,
            ))
        } else {
            None
        }
    };
    entries.iter().enumerate().filter_map(check).collect()
}

pub(super) fn problem(path: String, code: ProblemCode, message: String) -> Problem {
    Problem {
        path,
        code,
        message,
        allowed: None,
    }
}

pub(super) fn refuse(problems: Vec<Problem>) -> Result<()> {
    if problems.is_empty() {
        Ok(())
    } else {
        Err(problems.into())
    }
}
