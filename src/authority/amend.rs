//! Amendments: a request that gives a grant its next version.

use std::sync::Arc;

use jiff::Timestamp;

use super::Rejection;
use super::consent::{problem, refuse};
use crate::error::Result;
use crate::grant::{Agent, Chain, Delegation, Grant, GrantId, Request};
use crate::jose::dpop::Proof;
use crate::store::{Lookup, Tx, grants};
use crate::terms::Entry;
use crate::wire::{Cause, Problem, ProblemCode, Withdrawn};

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
    let root = Delegation {
        entries: entries.to_vec(),
        ..chain.leaf().clone()
    };
    let misfits = tx
        .children_where(&root, |child| !child.fits_under(&root))
        .await?;
    tx.withdraw(
        &misfits,
        Withdrawn {
            at: now,
            cause: Cause::Amendment,
        },
    );

    let grant = Arc::new(Grant {
        version: chain.grant.version + 1,
        scope: request.scope.clone(),
        bearer: request.bearer,
        ..Grant::clone(&chain.grant)
    });
    tx.put_delegation(Arc::new(root));
    tx.put_grant(grant.clone());
    Ok(grant)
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
