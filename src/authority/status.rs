//! Walking a branch, and the excerpt of it that a page shows. The caller checks who may see it.

use std::collections::VecDeque;
use std::sync::Arc;

use jiff::Timestamp;

use super::{Authority, not_found};
use crate::error::Result;
use crate::grant::branch::{Node, Totals};
use crate::grant::{Attempt, AttemptId, Branch, Chain, Delegation, DelegationId, Link, Policy};
use crate::store::Lookup;
use crate::store::branch::{List, Records};
use crate::wire::DelegationState;

/// An excerpt has at most this many live delegations, and as many that have ended.
const DELEGATIONS: usize = 200;
/// It has at most this many in each other list: one more than a page prints, so that the page can tell.
const ITEMS: usize = 301;

/// An excerpt of the branch under a delegation.
pub async fn branch(authority: &Authority, id: DelegationId) -> Result<Branch> {
    branch_before(authority, id, None).await
}

/// The same, where the newest attempts are those older than `before`.
pub async fn branch_before(
    authority: &Authority,
    id: DelegationId,
    before: Option<AttemptId>,
) -> Result<Branch> {
    let (found, now) = (
        authority.store.look_up(Lookup::Delegation(id)).await?,
        authority.clock.now(),
    );
    let chain = found.chain.ok_or_else(|| not_found("delegation"))?;
    let mut records = records(authority, &found.policy, chain.leaf()).await?;

    let (mut totals, mut kinds) = (Totals::default(), <[VecDeque<Attempt>; 3]>::default());
    while let Some(attempt) = records.attempts.next().await? {
        totals.add(&attempt, now);
        let is_of_kind = [
            before.is_none_or(|id| attempt.id < id),
            attempt.is_unsettled(),
            attempt.stands(),
        ];
        for (newest, _) in kinds
            .iter_mut()
            .zip(is_of_kind)
            .filter(|(_, is_of_kind)| *is_of_kind)
        {
            keep_newest(newest, attempt.clone());
        }
    }
    let mut attempts: Vec<_> = kinds.into_iter().flatten().collect();
    attempts.sort_by_key(|attempt| attempt.id);
    attempts.dedup_by_key(|attempt| attempt.id);
    let (mut approvals, mut refusals) = (VecDeque::new(), VecDeque::new());
    while let Some(approval) = records.approvals.next().await? {
        keep_newest(&mut approvals, approval);
    }
    while let Some(refused) = records.refusals.next().await? {
        keep_newest(&mut refusals, refused.shown());
    }
    let possibly_incomplete = records.is_possibly_incomplete();
    let (top, omitted_delegations) = pruned(Walk::new(
        records.chain.clone(),
        records.below,
        &found.policy,
        now,
    ))
    .await?;
    Ok(Branch {
        chain: records.chain,
        top,
        attempts,
        approvals: approvals.into(),
        refusals: refusals.into(),
        versions: records.versions,
        omitted_delegations,
        totals,
        possibly_incomplete,
        now,
    })
}

pub(super) async fn records(
    authority: &Authority,
    policy: &Arc<Policy>,
    top: &Delegation,
) -> Result<Records> {
    authority
        .store
        .branch(top, policy)
        .await?
        .ok_or_else(|| not_found("delegation"))
}

fn keep_newest<T>(newest: &mut VecDeque<T>, item: T) {
    if newest.len() == ITEMS {
        newest.pop_front();
    }
    newest.push_back(item);
}

/// As much of a tree as an excerpt holds, and how many nodes are left out.
async fn pruned(mut walk: Walk) -> Result<(Node, usize)> {
    // The nodes from the top down to the last that was kept.
    let mut open: Vec<Node> = Vec::new();
    let close_below = |open: &mut Vec<Node>, depth: usize| {
        while open.len() > depth.max(1)
            && let Some((child, parent)) = open.pop().zip(open.last_mut())
        {
            parent.children.push(child);
        }
    };
    let ([mut live, mut ended], mut omitted) = ([0, 0], 0);
    while let Some((depth, node)) = walk.next().await? {
        close_below(&mut open, depth);
        let kept = match node.state {
            DelegationState::Offered | DelegationState::Active => &mut live,
            DelegationState::Completed | DelegationState::Expired | DelegationState::Withdrawn => {
                &mut ended
            }
        };
        if open.len() == depth && *kept < DELEGATIONS {
            *kept += 1;
            open.push(node);
        } else {
            omitted += 1;
        }
    }
    close_below(&mut open, 1);
    Ok((open.pop().ok_or_else(|| not_found("delegation"))?, omitted))
}

/// The nodes of a branch, each before its children.
pub(super) struct Walk {
    /// Down to the node that was given last.
    chain: Chain,
    /// The length of the top's chain. `None` until the top has been given.
    top: Option<usize>,
    below: List<DelegationId, Link>,
    policy: Arc<Policy>,
    now: Timestamp,
}

impl Walk {
    pub fn new(
        chain: Chain,
        below: List<DelegationId, Link>,
        policy: &Arc<Policy>,
        now: Timestamp,
    ) -> Self {
        Self {
            chain,
            top: None,
            below,
            policy: policy.clone(),
            now,
        }
    }

    /// The next node, and how far below the top it is.
    pub async fn next(&mut self) -> Result<Option<(usize, Node)>> {
        let Some(top) = self.top else {
            self.top = Some(self.chain.links.len());
            return Ok(Some((0, Node::of(&self.chain, &self.policy, self.now))));
        };
        while let Some(link) = self.below.next().await? {
            let above = link.node.path.ids().len() - 1;
            let parent = self.chain.links.get(above - 1);
            // Clean-up may have taken a lapsed narrowing a moment before its lapsed children.
            if parent.is_some_and(|parent| link.node.path.is_within(&parent.node.path)) {
                self.chain.links.truncate(above);
                self.chain.links.push(link);
                return Ok(Some((
                    above + 1 - top,
                    Node::of(&self.chain, &self.policy, self.now),
                )));
            }
        }
        Ok(None)
    }
}
