//! The person's say on one exact operation, good for one use.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{ApprovalId, Chain, GrantId, Path, PersonId};
use crate::secret;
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

impl Approval {
    /// A digest of the operation with its delegation, service and version. Any change to one of them
    /// needs a new approval.
    pub fn binding(chain: &Chain, service: &str, fingerprint: &str) -> String {
        let (delegation, version) = (chain.leaf().id(), chain.grant.version);
        secret::digest(format!("{delegation}\n{service}\n{version}\n{fingerprint}"))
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
