//! The person's say on one exact operation, good for one use.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{ApprovalId, Chain, GrantId, Path, PersonId, Policy};
use crate::secret;
use crate::terms::Entry;
use crate::wire::{self, ApprovalState, DeclaredData};

/// Seconds from asking for an approval until it lapses, answered or not.
pub const APPROVAL_LIFE: i64 = 600;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Approval {
    pub id: ApprovalId,
    pub person: PersonId,
    pub grant: GrantId,
    pub version: u32,
    pub path: Path,
    /// The grant's agent, which the person can mute.
    pub root_agent: String,
    /// The agent that wants to act.
    pub actor: String,
    pub service: String,
    pub entry_id: String,
    pub action: String,
    /// From the service, not the agent.
    pub facts: Map<String, Value>,
    pub data: DeclaredData,
    /// See [`Approval::binding`].
    pub binding: String,
    /// As stored. [`Approval::state`] accounts for the time that has passed.
    pub decision: ApprovalState,
    pub created_at: Timestamp,
    pub expires_at: Timestamp,
}

/// Why an approval could not be used even if it were given.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Overtaken {
    Withdrawn,
    Amended,
    Completed,
    Expired,
    /// A ceiling rules the action out, or its service is disabled. Either can be undone.
    Ceiling,
    /// Other attempts have left too little, and none of them can still fail and give some back.
    UsedUp,
}

impl Approval {
    /// A digest of the operation with its delegation, service and version. Any change to one of them
    /// needs a new approval.
    pub fn binding(chain: &Chain, service: &str, fingerprint: &str) -> String {
        let (delegation, version) = (chain.leaf().id(), chain.grant.version);
        secret::digest(format!("{delegation}\n{service}\n{version}\n{fingerprint}"))
    }

    /// The entry under which it could be used now. `chain` leads to the delegation that asked.
    pub fn entry_in<'a>(
        &self,
        chain: &'a Chain,
        policy: &Policy,
        now: Timestamp,
    ) -> Result<&'a Entry, Overtaken> {
        let entry = chain.leaf().entry(&self.entry_id);
        let entry = entry.filter(|_| chain.grant.version == self.version);
        let entry = match entry {
            _ if chain.is_withdrawn() => return Err(Overtaken::Withdrawn),
            None => return Err(Overtaken::Amended),
            Some(entry) => entry,
        };
        if chain.is_completed(entry.id()) {
            return Err(Overtaken::Completed);
        }
        if now >= entry.expires_at().min(chain.leaf().live_until()) {
            return Err(Overtaken::Expired);
        }
        if !chain.ceilings_allow(entry.id(), &self.action, policy)
            || policy.client(&self.service).is_none()
        {
            return Err(Overtaken::Ceiling);
        }
        let (left, action) = (chain.allowance(entry), entry.ty().action(&self.action));
        let price = action.and_then(|action| action.price_in(&self.facts));
        let is_too_dear = (price.zip(chain.money_left(entry)))
            .is_some_and(|(price, left)| price.minor() > left.minor());
        let is_short = is_too_dear || left.count.get(&self.action) == Some(&0);
        let may_return = chain.root().ledger.of(entry.id()).open > 0;
        let is_effect = action.is_some_and(|action| action.class.is_effect());
        if left.calls == Some(0) || is_effect && left.attempts == Some(0) || is_short && !may_return
        {
            return Err(Overtaken::UsedUp);
        }
        Ok(entry)
    }

    pub fn state(&self, now: Timestamp) -> ApprovalState {
        match self.decision {
            ApprovalState::Pending | ApprovalState::Approved if now >= self.expires_at => {
                ApprovalState::Expired
            }
            decision => decision,
        }
    }

    pub fn shown(&self, now: Timestamp) -> wire::Approval {
        wire::Approval {
            approval_id: self.id.to_string(),
            delegation_id: self.path.last().to_string(),
            action: self.action.clone(),
            state: self.state(now),
            expires_at: self.expires_at,
        }
    }
}
