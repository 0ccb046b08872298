//! A request for consent, from its arrival to the person's answer. Every flow comes through here.
//!
//! The page for a request is `/consent/{id}`. For a signed-in person it calls [`view`], and shows
//! the request if it [`Request::is_waiting`]. It then calls [`approve`] with the entries as the
//! person left them, or [`deny`]. Whatever the stage, [`return_url`] says where the browser goes
//! next, if anywhere. A request is answered once: a second answer changes nothing.

use std::collections::HashSet;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::Authority;
use super::approver::{Approver, Stake};
use super::{announce, begin, not_found};
use crate::clock::Seconds;
use crate::error::{Code, Result};
use crate::grant::request::{Flow, Stage};
use crate::grant::{
    Agent, Chain, Delegation, Event, EventKind, Grant, GrantId, PersonId, Policy, Request, Version,
};
use crate::jose::dpop::Proof;
use crate::store::requests::{self, By};
use crate::store::{Read, Tx, delegations, grants, people};
use crate::terms::{self, Ceiling, Entry, Requested, Rules};
use crate::wire::{Cause, DelegationState, Problem, ProblemCode, Withdrawn};

/// Seconds that a request waits for its person.
pub const REQUEST_LIFE: i64 = 3600;
/// Seconds that an authorization code lasts (FAPI 2.0 §5.3.2.1).
pub const CODE_LIFE: i64 = 60;

/// Checks the entries of a request, or those that a person has completed from its drafts.
pub fn validate(
    authority: &Authority,
    policy: &Policy,
    requested: &Requested,
    now: Timestamp,
) -> Result<Vec<Entry>, Vec<Problem>> {
    let limits = &authority.config.limits;
    let rules = Rules {
        catalog: &authority.config.catalog,
        accepts: &|location, ty| {
            policy
                .service_at(location)
                .is_some_and(|service| service.accepts(ty))
        },
        is_agent: &|id| policy.sub_agent(id).is_some(),
        max_bytes: limits.details_bytes,
        max_entries: limits.entries,
        max_hops: limits.hops,
        max_life: SignedDuration::from_hours(24 * i64::from(limits.grant_days)),
        now,
    };
    terms::validate(requested, &rules)
}

/// Stores a request. `handle` is the secret by which its agent will refer to it.
pub async fn open(
    authority: &Authority,
    agent: &Agent,
    mut request: Request,
    handle: Option<&str>,
    proof: Option<&Proof>,
) -> Result<Request> {
    let now = request.created_at;
    let mut tx = begin(authority, proof, None).await?;
    if let Some(grant) = request.amends {
        let chain = amendable(&mut tx, grant, agent.id(), now).await?;
        let root_key = chain.leaf().key;
        let proves_root = root_key.is_some() && proof.map(Proof::key) == root_key;
        if request
            .person
            .is_some_and(|person| person != chain.grant.person)
        {
            return Err(unamendable());
        }
        if agent.is_public() && !proves_root {
            let fix =
                "a public agent amends by PAR or the device flow, with a proof by the grant's key";
            return Err(Code::InvalidGrantId.because(fix));
        }
        refuse(used_entries_lost(&chain, &request.entries))?;
        request.person = Some(chain.grant.person);
        request.bearer &= chain.grant.bearer && root_key.is_none();
    }
    if let (Some(person), None) = (request.person, request.redirect()) {
        match room_in_inbox(authority, &mut tx, person, agent.id(), now).await {
            Ok(()) => {
                request.in_inbox = true;
                let event = Event::new(EventKind::RequestWaiting, now)
                    .person(person)
                    .agent(agent.id());
                announce(
                    authority,
                    &mut tx,
                    Event {
                        grant_id: request.amends,
                        ..event
                    },
                );
            }
            // The person can still reach a device request by its code.
            Err(_) if matches!(request.flow, Flow::Device { .. }) => {}
            Err(error) => return Err(error),
        }
    }
    if let Flow::Device { user_code, .. } = &mut request.flow {
        while requests::find(&mut tx, By::UserCode(user_code))
            .await?
            .is_some()
        {
            *user_code = new_user_code();
        }
    }
    let code = request.redirect().map(|_| code(authority, &request));
    tx.insert_request(&request, handle, code.as_deref());
    tx.commit().await?;
    Ok(request)
}

async fn room_in_inbox(
    authority: &Authority,
    tx: &mut Tx,
    person: PersonId,
    agent: &str,
    now: Timestamp,
) -> Result<()> {
    if people::muted(tx, person)
        .await?
        .iter()
        .any(|muted| muted == agent)
    {
        return Err(Code::AccessDenied.because("the person has muted this agent"));
    }
    let most = authority.config.limits.waiting_per_agent;
    let waiting = requests::waiting(tx, person, now).await?;
    if waiting
        .iter()
        .filter(|request| request.agent == agent)
        .count()
        >= most
    {
        let why =
            format!("this agent has reached the limit of {most} requests waiting for one person");
        return Err(Code::TooManyRequests.because(why));
    }
    Ok(())
}

/// Eight letters with no vowels, so no words and no look-alikes (RFC 8628 §6.1).
pub fn new_user_code() -> String {
    crate::secret::code(b"BCDFGHJKLMNPQRSTVWXZ", 8)
}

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
    let ceiling = people::ceilings(&mut db, person, &authority.config.catalog)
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
    let person = by.person;
    if entries.is_empty() {
        return deny(authority, id, person).await;
    }
    let now = authority.clock.now();
    let mut tx = authority.store.write().await?;
    let mut request = find(&mut tx, id, person).await?;
    if !is_open(&request, now)? {
        return repeated(tx, request).await;
    }
    by.check(authority, &mut tx, &Stake::of_entries(&entries), now)
        .await?;
    let personal = people::ceilings(&mut tx, person, &authority.config.catalog).await?;
    let disabled = || Code::AccessDenied.because("this agent has been disabled");
    let operators = tx.policy().ceiling(&request.agent).ok_or_else(disabled)?;
    let ceilings = [Some(operators), personal.get(&request.agent)]
        .into_iter()
        .flatten();
    let mut problems = beyond_request(&request, &entries, now);
    problems.extend(ceilings.flat_map(|ceiling| ceiling.problems(&entries)));
    refuse(problems)?;

    super::strangers::keep(&mut tx, &request.agent, &entries);
    let hash = terms::hash(&entries);
    let (grant, kind) = match request.amends {
        None => (
            create(&mut tx, &request, person, &entries, now),
            EventKind::GrantApproved,
        ),
        Some(grant) => {
            let chain = amendable(&mut tx, grant, &request.agent, now).await?;
            if shown != Some(chain.grant.version) {
                return Err(
                    Code::Conflict.because("the grant was changed after this page was shown")
                );
            }
            (
                amend(&mut tx, &chain, &request, &entries, now).await?,
                EventKind::GrantAmended,
            )
        }
    };
    let event = Event::new(kind, now)
        .person(person)
        .agent(&grant.agent)
        .detail(&hash);
    tx.record(Event {
        grant_id: Some(grant.id),
        delegation_id: Some(grant.root),
        ..event
    });
    tx.insert_version(
        grant.id,
        &Version {
            number: grant.version,
            hash,
            approved_at: now,
            entries,
        },
    );
    request.stage = Stage::Approved {
        grant: grant.id,
        version: grant.version,
        at: now,
        redeemed: false,
    };
    answer(tx, request, person, now).await
}

pub async fn deny(authority: &Authority, id: &str, person: PersonId) -> Result<Answered> {
    let now = authority.clock.now();
    let mut tx = authority.store.write().await?;
    let mut request = find(&mut tx, id, person).await?;
    if !is_open(&request, now)? {
        return repeated(tx, request).await;
    }
    request.stage = Stage::Denied;
    let event = Event::new(EventKind::RequestDenied, now)
        .person(person)
        .agent(&request.agent);
    tx.record(Event {
        grant_id: request.amends,
        ..event
    });
    answer(tx, request, person, now).await
}

fn is_open(request: &Request, now: Timestamp) -> Result<bool> {
    if request.stage == Stage::Waiting && now >= request.expires_at {
        return Err(Code::ExpiredToken.because("this request has expired"));
    }
    Ok(request.stage == Stage::Waiting)
}

async fn answer(
    mut tx: Tx,
    mut request: Request,
    person: PersonId,
    now: Timestamp,
) -> Result<Answered> {
    request.person = Some(person);
    // An answer at the last moment must still reach the agent.
    request.expires_at = request.expires_at.max(now.plus(CODE_LIFE));
    tx.update_request(&request);
    tx.commit().await?;
    Ok(Answered {
        request,
        repeated: false,
    })
}

/// The first answer may be in this same batch, so this waits until that is durable.
async fn repeated(tx: Tx, request: Request) -> Result<Answered> {
    tx.commit().await?;
    Ok(Answered {
        request,
        repeated: true,
    })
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
fn code(authority: &Authority, request: &Request) -> String {
    authority.vault.mac("authorization code", &request.id)
}

fn create(
    tx: &mut Tx,
    request: &Request,
    person: PersonId,
    entries: &[Entry],
    now: Timestamp,
) -> Grant {
    let id = GrantId::generate();
    let root = Delegation::root(id, &request.agent, entries.to_vec(), now);
    let grant = Grant {
        id,
        person,
        agent: request.agent.clone(),
        root: root.id(),
        version: 1,
        created_at: now,
        delegations: 0,
        spare: 0,
        full: None,
        scope: request.scope.clone(),
        bearer: request.bearer,
    };
    tx.insert_delegation(&root);
    tx.insert_grant(&grant);
    grant
}

/// Makes the next version. That ends the root's old tokens, and the children that no longer fit.
async fn amend(
    tx: &mut Tx,
    chain: &Chain,
    request: &Request,
    entries: &[Entry],
    now: Timestamp,
) -> Result<Grant> {
    refuse(used_entries_lost(chain, entries))?;
    let root = Delegation {
        entries: entries.to_vec(),
        ..chain.leaf().clone()
    };
    let children = delegations::children(tx, &root.path).await?;
    let misfits = children
        .iter()
        .filter(|child| !child.node.fits_under(&root));
    let misfits: HashSet<_> = misfits.map(|child| child.node.id()).collect();
    let tree = delegations::outline(tx, &root.path, now).await?;
    let ended = tree.iter().filter(|node| {
        node.path
            .ids()
            .get(1)
            .is_some_and(|id| misfits.contains(id))
    });
    tx.withdraw(
        chain.grant.id,
        ended,
        Withdrawn {
            at: now,
            cause: Cause::Amendment,
        },
    );

    let grant = Grant {
        version: chain.grant.version + 1,
        scope: request.scope.clone(),
        bearer: request.bearer,
        ..Grant::clone(&chain.grant)
    };
    tx.update_delegation(Arc::new(root));
    tx.update_grant(Arc::new(grant.clone()));
    Ok(grant)
}

/// The root of a grant that `agent` may amend: a live or completed one of its own.
async fn amendable(tx: &mut Tx, id: GrantId, agent: &str, now: Timestamp) -> Result<Chain> {
    let grant = grants::get(tx, id)
        .await?
        .filter(|grant| grant.agent == agent);
    let chain = tx
        .chain(grant.ok_or_else(unamendable)?.root)
        .await?
        .ok_or_else(unamendable)?;
    match chain.state(now) {
        DelegationState::Withdrawn => Err(unamendable()),
        _ if chain.leaf().expires_at() <= now => Err(unamendable()),
        _ => Ok(chain),
    }
}

fn unamendable() -> crate::error::Error {
    Code::InvalidGrantId.because("`grant_id` is not this agent's, or was withdrawn or has expired")
}

/// What was used stays used: an entry with attempts keeps its id, type and currency.
pub fn used_entries_lost(root: &Chain, entries: &[Entry]) -> Vec<Problem> {
    let ledger = &root.root().ledger;
    let used = root
        .leaf()
        .entries
        .iter()
        .filter(|old| ledger.of(old.id()).calls > 0);
    let lost = |old: &Entry| {
        let Some(index) = entries.iter().position(|new| new.id() == old.id()) else {
            let message = format!("`{}` has been used, so it cannot be dropped", old.id());
            return Some(problem("/".to_owned(), ProblemCode::Missing, message));
        };
        let (new, tally) = (&entries[index], ledger.of(old.id()));
        let currency = |entry: &Entry| entry.currency().map(|currency| currency.code().to_owned());
        let currencies = tally.currency.clone().or(currency(old)).zip(currency(new));
        (new.ty().name() != old.ty().name() || currencies.is_some_and(|(old, new)| old != new))
            .then(|| {
                let message = format!(
                    "`{}` has been used, so it keeps its type and currency",
                    old.id()
                );
                problem(format!("/{index}"), ProblemCode::Invalid, message)
            })
    };
    used.filter_map(lost).collect()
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

fn problem(path: String, code: ProblemCode, message: String) -> Problem {
    Problem {
        path,
        code,
        message,
        allowed: None,
    }
}

fn refuse(problems: Vec<Problem>) -> Result<()> {
    if problems.is_empty() {
        Ok(())
    } else {
        Err(problems.into())
    }
}
