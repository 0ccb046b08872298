//! The limits on a tree's size, which bound what a receipt or an amendment can cost.

use std::sync::Arc;

use jiff::Timestamp;

use super::Rejection::PastLimit;
use crate::config::Limits;
use crate::error::Result;
use crate::grant::{Chain, Delegation, Grant, Live};
use crate::store::Tx;

/// A grant may have this many times its limit of live delegations on record, the ended ones too.
const ON_RECORD: u64 = 10;

/// Adds a child under the leaf of `parent`, if there is room. Returns the child's chain.
pub(super) async fn add_child(
    limits: &Limits,
    tx: &mut Tx,
    parent: Live<'_>,
    child: Delegation,
    now: Timestamp,
) -> Result<Chain> {
    if child.path.ids().len() > limits.chain_nodes {
        return Err(PastLimit(limits.chain_nodes as u64, "nodes in a chain").into());
    }
    if child.actors.len() > limits.hops as usize + 1 {
        return Err(PastLimit(limits.hops.into(), "hops in a chain").into());
    }
    // The running count never goes down when a delegation ends, so at the limit it is taken afresh.
    let (grant, most) = (&parent.chain().grant, limits.delegations_per_grant);
    let used = match tx.delegation_count(grant.id).filter(|used| *used < most) {
        Some(used) => used,
        None => recount(tx, grant, most, now).await?,
    };
    tx.set_delegation_count(grant.id, used + 1);
    let child = Arc::new(child);
    tx.insert_delegation(child.clone());
    Ok(parent.chain().extended(child))
}

/// How much of `most` is used, by whichever of the two limits is nearer. Fails if all is.
async fn recount(tx: &mut Tx, grant: &Grant, most: u64, now: Timestamp) -> Result<u64> {
    let (size, on_record) = (tx.tree_size(grant, now).await?, most * ON_RECORD);
    if size.stored >= on_record {
        Err(PastLimit(
            on_record,
            "delegations in a grant, counting those that have ended",
        )
        .into())
    } else if size.live >= most {
        Err(PastLimit(most, "live delegations in a grant").into())
    } else {
        Ok(size.live.max(most.saturating_sub(on_record - size.stored)))
    }
}
