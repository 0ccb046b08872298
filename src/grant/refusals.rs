//! What the gate refused, as a receipt lists it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Chain, DelegationId, Origin, Path};
use crate::secret;
use crate::wire::{self, Operation, Reason};

/// The refusals of one agent's action at one service for the same reasons. They are one record with a
/// count, kept with the agent's lasting delegation, so that refusals cannot grow a grant without bound.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Refusals {
    pub delegation_id: DelegationId,
    pub actor: String,
    pub service: String,
    #[serde(rename = "type")]
    pub type_name: String,
    pub action: String,
    /// Those of the latest.
    pub reasons: Vec<Reason>,
    pub count: u64,
    pub first_at: Timestamp,
    pub last_at: Timestamp,
}

impl Refusals {
    /// One refusal of an operation under `chain`, with the path of the delegation that keeps it.
    pub fn one<'a>(
        chain: &'a Chain,
        service: &str,
        operation: &Operation,
        reasons: &[Reason],
        now: Timestamp,
    ) -> (&'a Path, Self) {
        let mut nodes = chain.links.iter().map(|link| &link.node);
        let holder = nodes
            .rfind(|node| node.origin != Origin::Narrowing)
            .unwrap_or(&chain.root().node);
        let ty = holder
            .entries
            .iter()
            .map(|entry| entry.ty())
            .find(|ty| ty.name() == operation.type_name);
        let action = ty.and_then(|ty| ty.action(&operation.action));
        let refusal = Self {
            delegation_id: holder.id(),
            actor: holder.agent().to_owned(),
            service: service.to_owned(),
            type_name: ty.map_or("other", |ty| ty.name()).to_owned(),
            action: action.map_or("other", |action| &action.name).to_owned(),
            reasons: reasons.to_vec(),
            count: 1,
            first_at: now,
            last_at: now,
        };
        (&holder.path, refusal)
    }

    /// A digest of what refusals must share to be counted together: everything but their values.
    pub fn kind(&self) -> String {
        let causes: Vec<_> = self
            .reasons
            .iter()
            .map(|reason| (reason.code, &reason.term))
            .collect();
        let kind = (
            self.delegation_id,
            &self.service,
            &self.type_name,
            &self.action,
            causes,
        );
        secret::digest(serde_json::json!(kind).to_string())
    }

    pub fn shown(self) -> wire::RefusalRecord {
        let Self {
            delegation_id,
            actor,
            service,
            type_name,
            action,
            reasons,
            count,
            first_at,
            last_at,
        } = self;
        let delegation_id = delegation_id.to_string();
        wire::RefusalRecord {
            delegation_id,
            actor,
            service,
            type_name,
            action,
            reasons,
            count,
            first_at,
            last_at,
        }
    }
}
