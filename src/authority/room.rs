//! The limits on a tree's size, which bound what a withdrawal or a receipt can cost.

use std::sync::Arc;

use jiff::Timestamp;

use crate::config::Limits;
use crate::error::{Code, Error, Result};
use crate::grant::{Chain, Delegation, Grant};
use crate::store::{Tx, delegations};

/// So that most new delegations need not write their grant's row.
const COUNT_AHEAD: u64 = 32;
/// A grant may have this many times its limit of live delegations on record, the ended ones too.
const ON_RECORD: u64 = 10;

/// Adds a child under the leaf of `chain`, if there is room.
pub(super) async fn add_child(
    limits: &Limits,
    tx: &mut Tx,
    chain: &Chain,
    child: Delegation,
    now: Timestamp,
) -> Result<Chain> {
    if child.path.ids().len() > limits.chain_nodes {
        return Err(past(&format!("{} nodes in a chain", limits.chain_nodes)));
    }
    if child.actors.len() > limits.hops as usize + 1 {
        return Err(past(&format!("{} hops in a chain", limits.hops)));
    }
    if chain.grant.spare > 0 {
        tx.take_spare(&chain.grant);
    } else {
        let most = limits.delegations_per_grant;
        let mut used = chain.grant.delegations;
        if used >= most {
            used = recount(tx, chain, most, now).await?;
        }
        let step = (most - used).min(COUNT_AHEAD);
        tx.update_grant(Arc::new(Grant {
            delegations: used + step,
            spare: step - 1,
            ..Grant::clone(&chain.grant)
        }));
    }
    tx.insert_delegation(&child);
    Ok(chain.extended(child))
}

/// How much of `most` is used, unless all is. Counting holds up every other write, so a full grant
/// is not counted again until something in it changes, or the second does.
async fn recount(tx: &mut Tx, chain: &Chain, most: u64, now: Timestamp) -> Result<u64> {
    if let Some((second, limit)) = &chain.grant.full
        && *second == now.as_second()
    {
        return Err(past(limit));
    }
    let (live, stored) = delegations::count_below(tx, &chain.root().node.path, now).await?;
    let on_record = most * ON_RECORD;
    let limit = if stored >= on_record {
        format!("{on_record} delegations in a grant, counting those that have ended")
    } else if live >= most {
        format!("{most} live delegations in a grant")
    } else {
        return Ok(live.max(most.saturating_sub(on_record - stored)));
    };
    let refusal = past(&limit);
    tx.note_full(chain.grant.id, now.as_second(), limit);
    Err(refusal)
}

fn past(limit: &str) -> Error {
    Code::InvalidRequest.because(format!("this would pass the limit of {limit}"))
}
