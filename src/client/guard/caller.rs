//! What a handler knows about the agent that is calling, and how it gets leave to act.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use oauth2::AccessToken;
use serde::Deserialize;
use serde_json::Value;

use super::{Guard, Permit, Rejection};
use crate::jose::Thumbprint;
use crate::wire::{
    COMMON_MEMBERS, DeclaredData, GateRequest, Next, Operation, Refusal, RelayedProof, Remaining,
    Verdict,
};

/// An agent whose token is live and whose proof is good: an axum extractor for routes behind a
/// [`Guard`]. Without axum's router, find it in the request's extensions.
///
/// That says who is calling, not what they may do. Ask with [`read`](Self::read) or
/// [`attempt`](Self::attempt), once, and before the handler returns: the gate spends the request's proof.
#[derive(Clone)]
pub struct Caller(Arc<Call>);

struct Call {
    guard: Guard,
    presented: Presented,
    standing: Standing,
    allowed: AtomicBool,
    /// Whether the gate has answered an attempt that came with the proof.
    proof_is_spent: AtomicBool,
}

/// What introspection said when the request arrived.
#[derive(Debug, Clone, Deserialize)]
#[non_exhaustive]
pub struct Standing {
    /// The person whom the agent acts for.
    #[serde(rename = "sub")]
    pub person: String,
    #[serde(rename = "act")]
    pub actor: Actor,
    pub grant_id: String,
    pub delegation_id: String,
    /// The entries for this service.
    pub authorization_details: Vec<Value>,
    pub remaining: Remaining,
    /// The actions that only the gate can allow.
    pub gate_required: Vec<String>,
    cnf: Option<Confirmation>,
}

/// An agent in the chain, with the one that handed it the work.
#[derive(Debug, Clone, Deserialize)]
pub struct Actor {
    #[serde(rename = "sub")]
    pub agent: String,
    #[serde(rename = "act")]
    pub parent: Option<Box<Actor>>,
}

#[derive(Debug, Clone, Deserialize)]
struct Confirmation {
    jkt: Thumbprint,
}

impl Standing {
    /// The key that the token is bound to. A Bearer token has none.
    pub fn key(&self) -> Option<Thumbprint> {
        self.cnf.as_ref().map(|confirmation| confirmation.jkt)
    }

    /// The entries that list the operation's action, whatever their terms say.
    fn entries_for(&self, operation: &Operation) -> impl Iterator<Item = &Value> {
        self.authorization_details.iter().filter(|entry| {
            entry["type"] == operation.type_name
                && operation.id.as_ref().is_none_or(|id| entry["id"] == *id)
                && entry["actions"]
                    .as_array()
                    .is_some_and(|actions| actions.iter().any(|action| *action == operation.action))
        })
    }
}

/// What the request came with.
pub(super) struct Presented {
    pub token: AccessToken,
    pub dpop: Option<RelayedProof>,
    pub idempotency_key: Option<String>,
}

impl Presented {
    pub fn for_gate(&self, operation: Operation) -> GateRequest {
        GateRequest {
            token: Some(self.token.secret().clone()),
            dpop: self.dpop.clone(),
            idempotency_key: self.idempotency_key.clone(),
            delegation_id: None,
            resource: None,
            spend_proof: false,
            operation,
        }
    }
}

impl Caller {
    pub(super) fn new(guard: Guard, presented: Presented, standing: Standing) -> Self {
        Self(Arc::new(Call {
            guard,
            presented,
            standing,
            allowed: AtomicBool::new(false),
            proof_is_spent: AtomicBool::new(false),
        }))
    }

    pub fn standing(&self) -> &Standing {
        &self.0.standing
    }

    /// Gets leave for an action of the class `read`.
    ///
    /// One listed in `gate_required` is counted at the gate. For any other, the server checks the
    /// facts and records nothing; with no term or data to check, introspection was enough.
    pub async fn read(&self, operation: Operation) -> Result<(), Rejection> {
        let Call {
            guard,
            presented,
            standing,
            ..
        } = &*self.0;
        let granted = standing.entries_for(&operation).next().is_some();
        if !granted || standing.gate_required.contains(&operation.action) {
            let permit = self.request_permit(operation).await?;
            if permit.is_effect() {
                permit.abandon().await;
                return Err(Rejection::Misused(
                    "`Caller::read` was given an effect; use `attempt`",
                ));
            }
        } else if operation.data != DeclaredData::default()
            || standing.entries_for(&operation).all(has_terms)
        {
            let verdict: Verdict = guard
                .ask_gate("check", &presented.for_gate(operation))
                .await?
                .json()?;
            if !verdict.would_allow {
                let Verdict {
                    reasons,
                    next,
                    authorization_details,
                    ..
                } = verdict;
                let next = next.unwrap_or(Next::Stop);
                return Err(Rejection::Refused(Refusal {
                    reasons,
                    next,
                    authorization_details,
                }));
            }
        }
        self.allow();
        Ok(())
    }

    /// Asks the gate to check an effect and reserve its allowance. Only its 201 yields a [`Permit`].
    pub async fn attempt(&self, operation: Operation) -> Result<Permit, Rejection> {
        let permit = self.request_permit(operation).await?;
        self.allow();
        Ok(permit)
    }

    /// Says that this request needs a live token and nothing more, like MCP's `initialize`.
    pub fn no_action(&self) {
        self.allow();
    }

    async fn request_permit(&self, operation: Operation) -> Result<Permit, Rejection> {
        let permit = Permit::request(&self.0.guard, self.0.presented.for_gate(operation)).await;
        if !matches!(permit, Err(Rejection::Unavailable(_))) {
            self.0.proof_is_spent.store(true, Ordering::Relaxed);
        }
        permit
    }

    /// What the request came with, if that includes a proof which the server has yet to spend.
    pub(super) fn unspent(&self) -> Option<&Presented> {
        let Call {
            presented,
            proof_is_spent,
            ..
        } = &*self.0;
        (presented.dpop.is_some() && !proof_is_spent.load(Ordering::Relaxed)).then_some(presented)
    }

    fn allow(&self) {
        self.0.allowed.store(true, Ordering::Relaxed);
    }

    pub(super) fn was_allowed(&self) -> bool {
        self.0.allowed.load(Ordering::Relaxed)
    }
}

fn has_terms(entry: &Value) -> bool {
    entry.as_object().is_none_or(|entry| {
        entry
            .keys()
            .any(|member| !COMMON_MEMBERS.contains(&member.as_str()))
    })
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = Rejection;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Rejection> {
        request.extensions.get().cloned().ok_or(Rejection::Misused(
            "a route that takes a `Caller` is not behind a `Guard`",
        ))
    }
}

impl fmt::Debug for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Caller")
            .field("delegation_id", &self.standing().delegation_id)
            .finish_non_exhaustive()
    }
}
