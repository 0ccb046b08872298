//! Withdrawal. Once one of these returns, no node honours anything in the branch.
//!
//! A withdrawal marks only the top of its branch, and is right whatever else happens there. So it
//! takes the same time for any tree, waits for no agent's turn, and never loses a race.
//! Its commit replaces the grant's revision, which every node confirms before it answers from its
//! cache (`store/reader.rs`).

use std::sync::Arc;

use jiff::Timestamp;

use super::{Authority, not_found};
use crate::error::Result;
use crate::grant::{Chain, DelegationId, Event, EventKind, Mark, Origin, PersonId};
use crate::store::{Lookup, Tx, delegations};
use crate::wire::{Cause, DelegationState, Withdrawn};

/// Withdraws a delegation and all below it. `owner`, if given, must be the grant's person.
pub async fn branch(
    authority: &Authority,
    id: DelegationId,
    owner: Option<PersonId>,
    cause: Cause,
) -> Result<Chain> {
    let found = authority.store.look_up(Lookup::Delegation(id)).await?.chain;
    let found = found.filter(|chain| owner.is_none_or(|owner| owner == chain.grant.person));
    let found = found.ok_or_else(|| not_found("delegation"))?;
    chain(authority, &found, cause).await?;
    if cause == Cause::Person && found.leaf().origin == Origin::Handoff {
        bar(authority, &found).await?;
    }
    Ok(found)
}

/// Keeps the last agent of `chain` from being handed more work in its grant. This takes the grant's
/// turn, so it follows the withdrawal and never holds it up.
async fn bar(authority: &Authority, chain: &Chain) -> Result<()> {
    let agent = chain.leaf().agent().to_owned();
    let barring = authority
        .store
        .transact(Lookup::Delegation(chain.grant.root), async |tx| {
            let root = tx.found().chain.ok_or_else(|| not_found("grant"))?;
            if !root.bars(&agent) {
                let mut node = root.leaf().clone();
                node.barred.push(agent.clone());
                tx.put_delegation(Arc::new(node));
            }
            Ok(())
        });
    barring.await
}

/// The same, for the leaf of a chain that was read during this request. Repeating it is harmless.
pub async fn chain(authority: &Authority, chain: &Chain, cause: Cause) -> Result<()> {
    let now = authority.clock.now();
    // It commits even if it finds the work done: the earlier commit may not have reached a standby.
    Ok(authority
        .store
        .write(|tx| mark(tx, chain, cause, now))
        .await?)
}

/// Withdraws every grant of a person.
pub async fn everything(authority: &Authority, person: PersonId, cause: Cause) -> Result<()> {
    let now = authority.clock.now();
    let roots = delegations::roots_of(&mut authority.store.read().await?, person).await?;
    let writing = authority.store.write(|tx| {
        tx.withdraw(&roots, Withdrawn { at: now, cause });
        tx.record(
            Event::new(EventKind::Withdrawn, now)
                .person(person)
                .detail(cause),
        );
    });
    Ok(writing.await?)
}

/// Withdraws all that `agents` hold or have handed on, or with `None` every grant, in many small
/// commits. Returns how many of the branches had not expired.
pub(super) async fn sweep(
    authority: &Authority,
    agents: Option<&[String]>,
    cause: Cause,
) -> Result<u64> {
    let (mut next, mut unexpired) = (Some(String::new()), 0);
    while let Some(after) = next {
        let (found, rest) = authority.store.sweep(agents, &after).await?;
        let (at, targets) = (
            authority.clock.now(),
            Vec::from_iter(found.iter().map(|(target, _)| *target)),
        );
        if !targets.is_empty() {
            authority
                .store
                .write(|tx| tx.withdraw(&targets, Withdrawn { at, cause }))
                .await?;
        }
        unexpired += found.iter().filter(|(_, until)| at < *until).count() as u64;
        next = rest;
    }
    Ok(unexpired)
}

/// Marks the leaf of `chain`, unless it is withdrawn already. One that looks expired is marked too,
/// since the clock may be ahead.
pub(super) fn mark(tx: &mut Tx, chain: &Chain, cause: Cause, now: Timestamp) {
    if !chain.is_withdrawn() {
        // Noted on the mark, so that a helper stays completed if its grant is later reopened.
        let completed = chain.links.len() > 1 && chain.state(now) == DelegationState::Completed;
        let mark = Mark {
            completed,
            ..Withdrawn { at: now, cause }.into()
        };
        let event = Event::about(EventKind::Withdrawn, chain, now).detail(cause);
        tx.record_unless_withdrawn(chain.leaf().id(), event);
        tx.withdraw(&[chain.leaf().into()], mark);
    }
}
