//! The arrival of a request for consent. Every flow comes through here.

use jiff::{SignedDuration, Timestamp};

use super::{Authority, Rejection, amend, announce, consent, run_proved};
use crate::error::Result;
use crate::grant::request::Flow;
use crate::grant::{Agent, Event, EventKind, PersonId, Policy, Request};
use crate::jose::dpop::Proof;
use crate::store::requests::{self, By};
use crate::store::{Lookup, Scope, Tx, people};
use crate::terms::{self, Entry, Requested, Rules};
use crate::wire::Problem;

/// Seconds that a request waits for its person.
pub const REQUEST_LIFE: i64 = 3600;

/// Checks the entries of a request, or those that a person has completed from its drafts.
pub fn validate(
    authority: &Authority,
    policy: &Policy,
    requested: &Requested,
    now: Timestamp,
) -> Result<Vec<Entry>, Vec<Problem>> {
    let limits = &authority.config.limits;
    let rules = Rules {
        catalog: policy.catalog(),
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
    request: Request,
    handle: Option<&str>,
    proof: Option<&Proof>,
) -> Result<Request> {
    let lookup = request
        .person
        .map_or(Lookup::Policy, |person| Scope::Person(person).into());
    run_proved(authority.store.begin(lookup).await?, proof, async |tx| {
        let (mut request, now) = (request.clone(), request.created_at);
        amend::check_request(tx, agent, &mut request, proof).await?;
        if let (Some(person), None) = (request.person, request.redirect()) {
            match room_in_inbox(authority, tx, person, agent.id(), now).await? {
                Ok(()) => {
                    request.in_inbox = true;
                    let event = Event::new(EventKind::RequestWaiting, now)
                        .person(person)
                        .agent(agent.id());
                    announce(
                        authority,
                        tx,
                        Event {
                            grant_id: request.amends,
                            ..event
                        },
                    );
                }
                // The person can still reach a device request by its code.
                Err(_) if matches!(request.flow, Flow::Device { .. }) => {}
                Err(rejection) => return Err(rejection.into()),
            }
        }
        if let Flow::Device { user_code, .. } = &mut request.flow {
            while requests::find(tx, By::UserCode(user_code)).await?.is_some() {
                *user_code = new_user_code();
            }
        }
        let code = request
            .redirect()
            .map(|_| consent::code(authority, &request));
        tx.insert_request(&request, handle, code.as_deref());
        Ok(request)
    })
    .await
}

async fn room_in_inbox(
    authority: &Authority,
    tx: &mut Tx,
    person: PersonId,
    agent: &str,
    now: Timestamp,
) -> Result<Result<(), Rejection>> {
    tx.include(Scope::Person(person)).await?;
    if people::muted(tx, person)
        .await?
        .iter()
        .any(|muted| muted == agent)
    {
        return Ok(Err(Rejection::Muted));
    }
    let most = authority.config.limits.waiting_per_agent;
    let waiting = requests::waiting(tx, person, now).await?;
    let own = waiting.iter().filter(|request| request.agent == agent);
    Ok((own.count() < most).ok_or(Rejection::InboxFull(most)))
}

/// Eight letters with no vowels, so no words and no look-alikes (RFC 8628 §6.1).
pub fn new_user_code() -> String {
    crate::secret::code(b"BCDFGHJKLMNPQRSTVWXZ", 8)
}
