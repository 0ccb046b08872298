//! A delegation with what lies below it: how each node stands, and what a receipt says of the whole.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;

use super::{Approval, Attempt, Chain, Delegation, Ledger, Policy, Version};
use crate::terms::Entry;
use crate::wire::{
    AttemptState, DeclaredData, DelegationState, RefusalRecord, Remaining, Withdrawn,
};

/// As much of a branch as a page can show. A small one is whole.
pub struct Branch {
    /// From the grant's root to the top of the branch.
    pub chain: Chain,
    pub top: Node,
    /// The newest, together with the newest that are unsettled and the newest confirmed ones that
    /// stand. Oldest first, as are the rest.
    pub attempts: Vec<Attempt>,
    pub approvals: Vec<Approval>,
    pub refusals: Vec<RefusalRecord>,
    pub versions: Vec<Version>,
    /// How many delegations are not in `top`.
    pub omitted_delegations: usize,
    pub totals: Totals,
    /// The store was restored from a backup after this grant began.
    pub possibly_incomplete: bool,
    pub now: Timestamp,
}

/// A delegation and how it stands.
pub struct Node {
    pub delegation: Arc<Delegation>,
    /// The withdrawal that ended it, which may have been an ancestor's.
    pub withdrawn: Option<Withdrawn>,
    /// What it and those below it have used.
    pub ledger: Arc<Ledger>,
    pub state: DelegationState,
    /// While it is live, its entries with the actions that today's ceilings leave. After that, all
    /// that it was given.
    pub entries: Vec<Entry>,
    pub remaining: Remaining,
    pub children: Vec<Node>,
}

impl Node {
    /// The leaf of `chain`, with no children yet.
    pub fn of(chain: &Chain, policy: &Policy, now: Timestamp) -> Self {
        let link = &chain.links[chain.links.len() - 1];
        let state = chain.state(now);
        let entries = match state {
            DelegationState::Offered | DelegationState::Active => {
                let kept = link
                    .node
                    .entries
                    .iter()
                    .filter_map(|entry| chain.under_ceilings(entry, policy));
                kept.map(|entry| entry.into_owned()).collect()
            }
            DelegationState::Completed | DelegationState::Expired | DelegationState::Withdrawn => {
                link.node.entries.clone()
            }
        };
        Self {
            delegation: link.node.clone(),
            withdrawn: chain.withdrawn(now),
            ledger: link.ledger.clone(),
            state,
            remaining: chain.remaining(&entries),
            entries,
            children: Vec::new(),
        }
    }
}

/// What all the attempts of a branch come to.
#[derive(Default)]
pub struct Totals {
    pub attempts: usize,
    /// Effects that are pending or unknown.
    pub unsettled: usize,
    /// Effects that are confirmed and not reversed.
    pub standing: usize,
    has_unknown: bool,
    /// The categories of data that were read, used and disclosed.
    data: [BTreeSet<String>; 3],
}

impl Totals {
    pub fn add(&mut self, attempt: &Attempt, now: Timestamp) {
        self.attempts += 1;
        self.unsettled += usize::from(attempt.is_unsettled());
        self.standing += usize::from(attempt.stands());
        self.has_unknown |= attempt.state(now) == AttemptState::Unknown;
        let DeclaredData {
            read,
            used,
            disclose,
        } = &attempt.record.data;
        for (all, own) in self.data.iter_mut().zip([read, used, disclose]) {
            all.extend(own.iter().flatten().cloned());
        }
    }

    /// All that services declared, whether or not the effect then happened.
    pub fn declared_data(&self) -> DeclaredData {
        let [read, used, disclose] = self
            .data
            .each_ref()
            .map(|all| Some(all.iter().cloned().collect()));
        DeclaredData {
            read,
            used,
            disclose,
        }
    }

    /// What a receipt of these attempts cannot vouch for.
    pub fn not_verified(&self, possibly_incomplete: bool) -> Vec<String> {
        let statements = [
            (
                true,
                "Facts, outcomes and declared data are as each service stated them.",
            ),
            (true, "Tasks and deliverables are the agents' own words."),
            (
                true,
                "What an agent did with data that it already had cannot be seen.",
            ),
            (true, "Reads that did not need the gate are not listed."),
            (
                self.has_unknown,
                "Some attempts may or may not have happened.",
            ),
            (
                possibly_incomplete,
                "The records were restored from a backup. Anything after that backup is missing.",
            ),
        ];
        let holding = statements.into_iter().filter(|(holds, _)| *holds);
        holding.map(|(_, statement)| statement.to_owned()).collect()
    }
}

impl Branch {
    pub fn declared_data(&self) -> DeclaredData {
        self.totals.declared_data()
    }

    pub fn not_verified(&self) -> Vec<String> {
        self.totals.not_verified(self.possibly_incomplete)
    }
}
