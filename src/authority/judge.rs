//! The gate's checks short of the person's approval. An attempt and a dry run both come through here.

use jiff::Timestamp;
use url::Url;

use super::{Authority, Rejection};
use crate::error::Result;
use crate::grant::decision::{Context, Fit, inactive, refuse};
use crate::grant::{Attempt, Chain, Policy, Service, Token};
use crate::jose::{Thumbprint, dpop};
use crate::store::{Read, ReplayId, attempts, unique_facts};
use crate::terms::{self, Class, UniqueFact};
use crate::wire::{AttemptState, GateRequest, Operation, Reason, ReasonCode, Refusal};

/// What the agent's proof, as a service relayed it, says about who holds the token.
pub(super) enum Possession {
    NotShown,
    /// With what is wrong with the proof.
    Disproved(String),
    Proved {
        key: Thumbprint,
        proof: ReplayId,
    },
}

impl Possession {
    /// Verifies the proof, which must be for a URL of the calling service.
    pub fn of(service: &Service, token: &str, request: &GateRequest, now: Timestamp) -> Self {
        let Some(sent) = &request.dpop else {
            return Self::NotShown;
        };
        let origin = |url: &str| Url::parse(url).ok().map(|url| url.origin());
        if origin(&sent.url) != origin(&service.resource) {
            return Self::Disproved(
                "`dpop.url` does not have the origin of this service's resource".into(),
            );
        }
        let expected = dpop::Request {
            method: &sent.method,
            url: &sent.url,
            access_token: Some(token),
        };
        match dpop::verify(&sent.proof, &expected, now) {
            Ok(proof) => Self::Proved {
                key: proof.key(),
                proof: ReplayId::of_proof(&proof),
            },
            Err(fault) => Self::Disproved(fault.to_string()),
        }
    }

    pub fn proof(&self) -> Option<ReplayId> {
        match self {
            Self::Proved { proof, .. } => Some(*proof),
            Self::NotShown | Self::Disproved(_) => None,
        }
    }

    pub fn key(&self) -> Option<Thumbprint> {
        match self {
            Self::Proved { key, .. } => Some(*key),
            Self::NotShown | Self::Disproved(_) => None,
        }
    }

    /// Refuses a token that does not count at the gate's service, and a caller who lacks its key.
    /// This comes before the decision, so that neither learns anything of the terms.
    pub fn check(&self, token: &Token, is_replay: bool, gate: &Context) -> Result<(), Refusal> {
        if !gate
            .chain
            .admits(token, gate.service, gate.policy, gate.now)
        {
            return Err(inactive());
        }
        let fault = match (token.binding.key(), self) {
            (None, _) => return Ok(()),
            (Some(_), Self::NotShown) => {
                "the token is bound to a key, so send the agent's proof as `dpop`"
            }
            (Some(_), Self::Disproved(fault)) => fault,
            (Some(bound), Self::Proved { key, .. }) if bound != *key => {
                "the proof is not by the token's key"
            }
            (Some(_), Self::Proved { .. }) if is_replay => &Rejection::ProofReplayed.to_string(),
            (Some(_), Self::Proved { .. }) => return Ok(()),
        };
        let message = format!("{}.", terms::capitalised(fault));
        Err(refuse(vec![Reason::new(ReasonCode::BadProof, message)]))
    }
}

/// The decision, together with the checks that need stored attempts.
pub(super) async fn operation<'a>(
    db: &mut impl Read,
    gate: &Context<'a>,
    operation: &Operation,
) -> Result<Result<Fit<'a>, Refusal>> {
    let decision = gate.decide(operation);
    let class = decision.as_ref().ok().map(|fit| fit.class);
    let Some(reason) = check_reversal(db, gate, operation, class).await? else {
        return Ok(decision);
    };
    let mut reasons = decision
        .err()
        .map(|refusal| refusal.reasons)
        .unwrap_or_default();
    reasons.push(reason);
    Ok(Err(refuse(reasons)))
}

/// What the store keeps of each of an operation's unique facts, in their order.
pub(super) fn unique_digests(gate: &Context, fit: &Fit, operation: &Operation) -> Vec<String> {
    let (person, service) = (gate.chain.grant.person, gate.service.id());
    let digest = |fact: &UniqueFact| fact.digest(&person.to_string(), service, &operation.action);
    fit.unique.iter().map(digest).collect()
}

/// Refuses an effect that an earlier one shares a unique fact with. It does not say which one, since
/// that may be another agent's.
pub(super) async fn duplicate(
    db: &mut impl Read,
    fit: &Fit<'_>,
    digests: &[String],
) -> Result<Option<Refusal>> {
    if digests.is_empty() {
        return Ok(None);
    }
    let taken = unique_facts::taken(db, digests).await?;
    let repeated = fit
        .unique
        .iter()
        .zip(digests)
        .filter(|(_, digest)| taken.contains(digest));
    let reasons = repeated.map(|(UniqueFact { name, value, .. }, _)| {
        let message = format!("An earlier effect had this `{name}`, and has not failed.");
        Reason {
            term: Some(name.clone()),
            actual: Some(value.clone()),
            ..Reason::new(ReasonCode::Duplicate, message)
        }
    });
    Ok((!taken.is_empty()).then(|| refuse(reasons.collect())))
}

/// `reverses` must name a confirmed attempt of the same person, service and reference.
async fn check_reversal(
    db: &mut impl Read,
    gate: &Context<'_>,
    operation: &Operation,
    class: Option<Class>,
) -> Result<Option<Reason>> {
    let Some(id) = &operation.reverses else {
        return Ok(None);
    };
    let original = match id.parse() {
        Ok(id) => attempts::get(db, id).await?,
        Err(_) => None,
    };
    let reference = operation
        .facts
        .get("reference")
        .and_then(|reference| reference.as_str());
    let matches = original.is_some_and(|Attempt { person, record, .. }| {
        person == gate.chain.grant.person
            && record.service == gate.service.id()
            && record.state == AttemptState::Confirmed
            && record.reversed_by.is_none()
            && reference.is_some()
            && record.reference.as_deref() == reference
    });
    let message = match class {
        Some(Class::Read | Class::Prepare | Class::Commit) => {
            "Only an action of class `reverse` undoes an attempt."
        }
        Some(Class::Reverse) | None if matches => return Ok(None),
        Some(Class::Reverse) | None => {
            "`reverses` must name a confirmed attempt, not yet reversed, of the same person, service and reference."
        }
    };
    Ok(Some(Reason {
        term: Some("reverses".into()),
        ..Reason::new(ReasonCode::InconsistentFacts, message)
    }))
}

pub(super) fn context<'a>(
    authority: &Authority,
    chain: &'a Chain,
    service: &'a Service,
    policy: &'a Policy,
    now: Timestamp,
) -> Context<'a> {
    Context {
        chain,
        service,
        policy,
        max_attempts: authority.config.limits.attempts_per_grant,
        now,
    }
}
