//! The audit trail. An event names who and what by id, and carries no token or booking detail.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{AttemptId, Chain, DelegationId, EventId, GrantId, PersonId};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Event {
    pub id: EventId,
    #[serde(rename = "type")]
    pub kind: EventKind,
    pub at: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub person: Option<PersonId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub service: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grant_id: Option<GrantId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delegation_id: Option<DelegationId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attempt_id: Option<AttemptId>,
    /// Who did it or why, in a word or two.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// The administrator who caused it, if one did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum EventKind {
    #[serde(rename = "request.waiting")]
    RequestWaiting,
    #[serde(rename = "request.denied")]
    RequestDenied,
    #[serde(rename = "grant.approved")]
    GrantApproved,
    #[serde(rename = "grant.amended")]
    GrantAmended,
    #[serde(rename = "delegation.handed_off")]
    HandedOff,
    #[serde(rename = "delegation.withdrawn")]
    Withdrawn,
    #[serde(rename = "token.revoked")]
    TokenRevoked,
    #[serde(rename = "approval.waiting")]
    ApprovalWaiting,
    #[serde(rename = "approval.approved")]
    ApprovalApproved,
    #[serde(rename = "approval.denied")]
    ApprovalDenied,
    #[serde(rename = "attempt.admitted")]
    AttemptAdmitted,
    #[serde(rename = "attempt.confirmed")]
    AttemptConfirmed,
    #[serde(rename = "attempt.failed")]
    AttemptFailed,
    #[serde(rename = "attempt.unknown")]
    AttemptUnknown,
    #[serde(rename = "attempt.written_off")]
    AttemptWrittenOff,
    #[serde(rename = "ceiling.changed")]
    CeilingChanged,
    #[serde(rename = "person.added")]
    PersonAdded,
    #[serde(rename = "person.signed_in")]
    PersonSignedIn,
    #[serde(rename = "person.sign_in_changed")]
    SignInChanged,
    #[serde(rename = "person.admin_token_issued")]
    AdminTokenIssued,
    #[serde(rename = "person.disabled")]
    PersonDisabled,
    #[serde(rename = "person.enabled")]
    PersonEnabled,
    #[serde(rename = "person.offboarded")]
    PersonOffboarded,
    #[serde(rename = "person.password_reset")]
    PasswordReset,
    #[serde(rename = "client.saved")]
    ClientSaved,
    #[serde(rename = "client.disabled")]
    ClientDisabled,
    #[serde(rename = "client.enabled")]
    ClientEnabled,
    #[serde(rename = "client.secret_rotated")]
    SecretRotated,
    #[serde(rename = "type.added")]
    TypeAdded,
    #[serde(rename = "type.removed")]
    TypeRemoved,
    #[serde(rename = "key.added")]
    KeyAdded,
    #[serde(rename = "key.revoked")]
    KeyRevoked,
    #[serde(rename = "key.file_replaced")]
    KeyFileReplaced,
    #[serde(rename = "config.changed")]
    ConfigChanged,
    #[serde(rename = "store.restored")]
    Restored,
}

impl Event {
    pub fn new(kind: EventKind, at: Timestamp) -> Self {
        Self {
            id: EventId::generate(),
            kind,
            at,
            person: None,
            agent: None,
            service: None,
            grant_id: None,
            delegation_id: None,
            attempt_id: None,
            detail: None,
            by: None,
        }
    }

    /// An event about the last delegation of a chain.
    pub fn about(kind: EventKind, chain: &Chain, at: Timestamp) -> Self {
        Self {
            grant_id: Some(chain.grant.id),
            delegation_id: Some(chain.leaf().id()),
            ..Self::new(kind, at)
                .person(chain.grant.person)
                .agent(chain.leaf().agent())
        }
    }

    pub fn person(self, person: PersonId) -> Self {
        Self {
            person: Some(person),
            ..self
        }
    }

    pub fn agent(self, agent: &str) -> Self {
        Self {
            agent: Some(agent.to_owned()),
            ..self
        }
    }

    pub fn service(self, service: &str) -> Self {
        Self {
            service: Some(service.to_owned()),
            ..self
        }
    }

    pub fn attempt(self, attempt: AttemptId) -> Self {
        Self {
            attempt_id: Some(attempt),
            ..self
        }
    }

    /// Takes the name that `detail` has in JSON, such as a cause of withdrawal.
    pub fn detail(self, detail: impl Serialize) -> Self {
        let detail = serde_json::to_value(detail).ok();
        Self {
            detail: detail.and_then(|value| value.as_str().map(str::to_owned)),
            ..self
        }
    }
}
