//! A delegation with everything below it, and the status and receipt that are drawn from that.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Approval, Attempt, Chain, Delegation, Ledger, Link, Policy, Version};
use crate::terms::Entry;
use crate::wire::{self, AttemptState, DeclaredData, DelegationState, RefusalRecord, Remaining};

/// One consistent reading of a branch.
pub struct Branch {
    /// From the grant's root to the top of the branch.
    pub chain: Chain,
    pub top: Node,
    /// Oldest first, as are the rest.
    pub attempts: Vec<Attempt>,
    pub approvals: Vec<Approval>,
    pub refusals: Vec<RefusalRecord>,
    pub versions: Vec<Version>,
    /// The store was restored from a backup after this grant began.
    pub possibly_incomplete: bool,
    pub now: Timestamp,
}

/// A delegation and its standing.
pub struct Node {
    pub delegation: Arc<Delegation>,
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
    /// Builds the tree under the leaf of `chain` from its descendants, which are sorted by path.
    pub fn tree(chain: &Chain, below: Vec<Link>, policy: &Policy, now: Timestamp) -> Self {
        Self::grow(
            &mut chain.clone(),
            &mut below.into_iter().peekable(),
            policy,
            now,
        )
    }

    fn grow(
        chain: &mut Chain,
        below: &mut std::iter::Peekable<impl Iterator<Item = Link>>,
        policy: &Policy,
        now: Timestamp,
    ) -> Self {
        let Link { node, ledger } = chain.links[chain.links.len() - 1].clone();
        let state = chain.state(now);
        let entries = match state {
            DelegationState::Offered | DelegationState::Active => {
                let kept = node
                    .entries
                    .iter()
                    .filter_map(|e| chain.under_ceilings(e, policy));
                kept.map(|entry| entry.into_owned()).collect()
            }
            DelegationState::Completed | DelegationState::Expired | DelegationState::Withdrawn => {
                node.entries.clone()
            }
        };
        let remaining = chain.remaining(&entries);
        let mut children = Vec::new();
        while let Some(child) = below.next_if(|link| link.node.path.is_within(&node.path)) {
            chain.links.push(child);
            children.push(Self::grow(chain, below, policy, now));
            chain.links.pop();
        }
        Self {
            delegation: node,
            ledger,
            state,
            entries,
            remaining,
            children,
        }
    }

    fn shown(&self) -> wire::Delegation {
        wire::Delegation {
            delegation_id: self.delegation.id().to_string(),
            agent: self.delegation.agent().to_owned(),
            state: self.state,
            created_at: self.delegation.created_at,
            authorization_details: values(&self.entries),
            remaining: self.remaining.clone(),
            withdrawn: self.delegation.withdrawn,
            children: self.children.iter().map(Self::shown).collect(),
        }
    }
}

impl Branch {
    pub fn status(&self) -> wire::Status {
        wire::Status {
            grant_id: self.chain.grant.id.to_string(),
            version: self.chain.grant.version,
            delegation: self.top.shown(),
            attempts: self.shown_attempts(),
            approvals: self.shown_approvals(),
        }
    }

    /// An approval that can no longer be used reads as expired, so that no agent goes on waiting for it.
    fn shown_approvals(&self) -> Vec<wire::Approval> {
        let (mut standing, mut unvisited) = (HashSet::new(), vec![&self.top]);
        while let Some(node) = unvisited.pop() {
            if node.state != DelegationState::Withdrawn {
                standing.insert(node.delegation.id());
                unvisited.extend(&node.children);
            }
        }
        let shown = |approval: &Approval| {
            let usable = approval.version == self.chain.grant.version
                && standing.contains(&approval.path.last());
            approval.shown(if usable { self.now } else { Timestamp::MAX })
        };
        self.approvals.iter().map(shown).collect()
    }

    pub fn receipt(&self, issuer: &str) -> wire::Receipt {
        // A sub-agent must not learn the terms that it was not given.
        let whole_grant = self.chain.links.len() == 1;
        let version = |version: &Version| wire::Version {
            version: version.number,
            hash: version.hash.clone(),
            approved_at: version.approved_at,
            authorization_details: if whole_grant {
                values(&version.entries)
            } else {
                Vec::new()
            },
        };
        wire::Receipt {
            iss: issuer.to_owned(),
            iat: self.now.as_second(),
            sub: self.chain.grant.person.to_string(),
            grant_id: self.chain.grant.id.to_string(),
            delegation_id: self.top.delegation.id().to_string(),
            state: self.top.state,
            versions: self.versions.iter().map(version).collect(),
            delegation: self.top.shown(),
            attempts: self.shown_attempts(),
            refusals: self.refusals.clone(),
            data: self.declared_data(),
            remaining: self.top.remaining.clone(),
            not_verified: self.not_verified(),
            possibly_incomplete: self.possibly_incomplete,
        }
    }

    /// All that services declared, whether or not the effect then happened.
    pub fn declared_data(&self) -> DeclaredData {
        let gather = |list: fn(&DeclaredData) -> &Option<Vec<String>>| {
            let lists = self
                .attempts
                .iter()
                .filter_map(|attempt| list(&attempt.record.data).as_ref());
            let all: BTreeSet<_> = lists.flatten().collect();
            Some(all.into_iter().cloned().collect())
        };
        DeclaredData {
            read: gather(|data| &data.read),
            used: gather(|data| &data.used),
            disclose: gather(|data| &data.disclose),
        }
    }

    /// What this record cannot vouch for.
    pub fn not_verified(&self) -> Vec<String> {
        let unknown = |attempt: &Attempt| attempt.state(self.now) == AttemptState::Unknown;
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
                self.attempts.iter().any(unknown),
                "Some attempts may or may not have happened.",
            ),
            (
                self.possibly_incomplete,
                "The records were restored from a backup. Anything after that backup is missing.",
            ),
        ];
        let holding = statements.into_iter().filter(|(holds, _)| *holds);
        holding.map(|(_, statement)| statement.to_owned()).collect()
    }

    fn shown_attempts(&self) -> Vec<wire::Attempt> {
        self.attempts
            .iter()
            .map(|attempt| attempt.shown(self.now))
            .collect()
    }
}

fn values(entries: &[Entry]) -> Vec<Value> {
    entries.iter().map(|entry| json!(entry)).collect()
}
