//! Amendments: a request that gives a grant its next version.

use std::sync::Arc;

use jiff::Timestamp;

use super::Rejection;
use super::consent::{problem, refuse};
use crate::error::Result;
use crate::grant::scopes::GrantedScope;
use crate::grant::{Agent, Chain, Grant, GrantId, Link, Mark, Request};
use crate::jose::dpop::Proof;
use crate::store::{Lookup, Tx, grants};
use crate::terms::Entry;
use crate::wire::{Cause, DelegationState, Problem, ProblemCode, Withdrawn};

/// If `request` is an amendment, refuses one that could not be approved, and addresses the rest to
/// the grant's person. [`apply`] checks again, so this need not hold the grant still.
pub(super) async fn check_request(
    tx: &mut Tx,
    agent: &Agent,
    request: &mut Request,
    proof: Option<&Proof>,
) -> Result<()> {
    let Some(grant) = request.amends else {
        return Ok(());
    };
    let root = root_of(tx, grant, agent.id()).await?;
    let chain = amendable(tx.peek(root).await?.chain, request.created_at)?;
    let root_key = chain.leaf().key;
    if request
        .person
        .is_some_and(|person| person != chain.grant.person)
    {
        return Err(Rejection::Unamendable.into());
    }
    if agent.is_public() && (root_key.is_none() || proof.map(Proof::key) != root_key) {
        return Err(Rejection::AmendmentWithoutProof.into());
    }
    refuse(used_entries_lost(&chain, &request.entries))?;
    request.person = Some(chain.grant.person);
    request.bearer &= chain.grant.bearer && root_key.is_none();
    Ok(())
}

/// Makes the version after `shown`. That ends the root's old tokens, and the children that no longer fit.
pub(super) async fn apply(
    tx: &mut Tx,
    grant: GrantId,
    shown: Option<u32>,
    request: &Request,
    entries: &[Entry],
    now: Timestamp,
) -> Result<Arc<Grant>> {
    let root = root_of(tx, grant, &request.agent).await?;
    let chain = amendable(tx.include(root).await?.chain, now)?;
    if shown != Some(chain.grant.version) {
        return Err(Rejection::ChangedSinceShown.into());
    }
    refuse(used_entries_lost(&chain, entries))?;
    let amended = with_entries(&chain, entries);
    end_children(tx, &chain, &amended, now).await?;
    tx.put_delegation(amended.root().node.clone());

    let grant = Arc::new(Grant {
        version: chain.grant.version + 1,
        scope: request.scope.clone(),
        scopes: GrantedScope::approved(request, entries),
        bearer: request.bearer,
        ..Grant::clone(&chain.grant)
    });
    tx.put_grant(grant.clone());
    Ok(grant)
}

/// `root` with other entries. A count that is lowered to what is used completes its entry.
fn with_entries(root: &Chain, entries: &[Entry]) -> Chain {
    let mut amended = root.clone();
    let Link { node, ledger } = &mut amended.links[0];
    Arc::make_mut(node).entries = entries.to_vec();
    for entry in entries {
        if ledger.of(entry.id()).completes(entry) && !root.is_completed(entry.id()) {
            Arc::make_mut(node).stamp_completion(entry.id());
        }
    }
    amended
}

/// Ends the children that the amendment would reopen, which stay completed, and withdraws those that
/// no longer fit.
async fn end_children(tx: &mut Tx, old: &Chain, new: &Chain, now: Timestamp) -> Result<()> {
    let how = Withdrawn {
        at: now,
        cause: Cause::Amendment,
    };
    let is_completed = |root: &Chain, child: &Link| {
        let mut chain = root.clone();
        chain.links.push(child.clone());
        chain.state(now) == DelegationState::Completed
    };
    let is_reopened = |child: &Link| is_completed(old, child) && !is_completed(new, child);
    let is_misfit = |child: &Link| !child.node.fits_under(new.leaf()) && !is_reopened(child);
    let mut reopened = Vec::new();
    if old
        .leaf()
        .entries
        .iter()
        .any(|entry| old.is_completed(entry.id()))
    {
        reopened = tx.children_where(new.leaf(), is_reopened).await?;
    }
    let misfits = tx.children_where(new.leaf(), is_misfit).await?;
    tx.withdraw(
        &reopened,
        Mark {
            completed: true,
            ..how.into()
        },
    );
    tx.withdraw(&misfits, how);
    Ok(())
}

/// Where to find the root of a grant of `agent`'s own.
async fn root_of(tx: &mut Tx, grant: GrantId, agent: &str) -> Result<Lookup> {
    let grant = grants::get(tx, grant)
        .await?
        .filter(|grant| grant.agent == agent);
    Ok(Lookup::Delegation(
        grant.ok_or(Rejection::Unamendable)?.root,
    ))
}

/// A completed grant can be amended too.
fn amendable(root: Option<Chain>, now: Timestamp) -> Result<Chain, Rejection> {
    root.filter(|root| root.live(now).is_some())
        .ok_or(Rejection::Unamendable)
}

/// What was used stays used: an entry with attempts keeps its id, type and currency.
pub(super) fn used_entries_lost(root: &Chain, entries: &[Entry]) -> Vec<Problem> {
    let old = root.leaf().entries.iter();
    old.filter_map(|old| used_entry_lost(root, old, entries))
        .collect()
}

/// Why `entries` cannot replace `old`, which is one of the entries of `root`.
pub fn used_entry_lost(root: &Chain, old: &Entry, entries: &[Entry]) -> Option<Problem> {
    let tally = root.root().ledger.of(old.id());
    if tally.calls == 0 {
        return None;
    }
    let Some(index) = entries.iter().position(|new| new.id() == old.id()) else {
        let message = format!("`{}` has been used, so it cannot be dropped", old.id());
        return Some(problem("/".to_owned(), ProblemCode::Missing, message));
    };
    let new = &entries[index];
    let currency = |entry: &Entry| entry.currency().map(|currency| currency.code().to_owned());
    let currencies = tally.currency.clone().or(currency(old)).zip(currency(new));
    (new.ty().name() != old.ty().name() || currencies.is_some_and(|(old, new)| old != new)).then(
        || {
            let message = format!(
                "`{}` has been used, so it keeps its type and currency",
                old.id()
            );
            problem(format!("/{index}"), ProblemCode::Invalid, message)
        },
    )
}
