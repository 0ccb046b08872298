//! The gate: check one operation and reserve its allowance, in one step.

use std::sync::Arc;

use jiff::Timestamp;
use url::Url;

use super::Authority;
use super::approval::{self, Need};
use super::{REPLAYED, issue, keep, token_and_chain};
use crate::clock::Seconds;
use crate::error::{Code, Result};
use crate::grant::attempt::{SUBMIT_WITHIN, fingerprint, slot};
use crate::grant::decision::{Context, Fit, inactive, refuse};
use crate::grant::token::Presented;
use crate::grant::{Attempt, AttemptId, Chain, Event, EventKind, Origin, Policy, Service, Token};
use crate::jose::dpop::{self, Proof};
use crate::secret;
use crate::store::{Once, Read, Standing, Tx, Wants, attempts};
use crate::terms::{self, Class};
use crate::wire::{
    self, Admitted, AttemptState, GateRequest, Operation, Reason, ReasonCode, Refusal,
    RefusalRecord, Repeated, RepeatedError,
};

pub enum Answer {
    Admitted(Admitted),
    Refused(Refusal),
    Repeated(Box<Repeated>),
}

pub async fn attempt(
    authority: &Authority,
    service: &Service,
    token: &str,
    request: &GateRequest,
) -> Result<Answer> {
    let (operation, now) = (&request.operation, authority.clock.now());
    let Some(presented) = Presented::parse(token) else {
        return Ok(Answer::Refused(inactive()));
    };
    let proof = relayed_proof(service, token, request, now);
    let fingerprint = fingerprint(operation);
    let slot = request
        .idempotency_key
        .as_ref()
        .map(|key| slot(presented.grant_hint, service.id(), key));
    let once = proof
        .as_ref()
        .and_then(|proof| proof.as_ref().ok())
        .map(|proof| Once::proof(proof, now));
    let wants = Wants {
        once,
        token: Some(presented.key),
        slot: slot.clone(),
        attempt: None,
    };
    let mut tx = authority.store.write_wanting(wants).await?;
    let policy = tx.policy().clone();
    if policy.client(service.id()).is_none() {
        return Err(Code::InvalidClient.because("this service has been disabled"));
    }
    let found = token_and_chain(&mut tx, Some(presented.key)).await?;
    let is_gone = found.is_none();
    let found = found.filter(|(token, _)| token.audience.as_ref() == Some(&service.resource));

    // The key comes first, so that a retry learns the truth even after its token has ended. Once the
    // token's row is gone, its grant is only a hint, and the token or the operation must match too.
    let is_retry =
        |earlier: &Attempt| earlier.token == presented.key || earlier.fingerprint == fingerprint;
    if let Some(slot) = &slot
        && let Some(earlier) = tx.attempt_in(slot).await?
        && (found.is_some() || is_gone && is_retry(&earlier))
    {
        tx.commit().await?;
        let same = earlier.fingerprint == fingerprint;
        let error = if same {
            RepeatedError::AlreadyAttempted
        } else {
            RepeatedError::IdempotencyConflict
        };
        // The service relays this answer, so a token alone must not read the booking.
        let proved = proof.and_then(Result::ok).map(|proof| proof.key());
        let holds_token = found.is_some_and(|(token, chain)| {
            earlier.path.is_within(&chain.leaf().path)
                && (token.binding.key())
                    .map_or(chain.honours(&token, now), |key| proved == Some(key))
        });
        let attempt = if holds_token || proved.is_some() && proved == earlier.key {
            earlier.shown(now)
        } else {
            earlier.shown_bare(now)
        };
        return Ok(Answer::Repeated(Box::new(Repeated { error, attempt })));
    }
    let Some((token, chain)) = found else {
        return Ok(Answer::Refused(inactive()));
    };
    let gate = context(authority, &chain, service, &policy, now);
    let is_fresh = tx.is_first_use();
    let fit = match judge(&mut tx, &gate, Some((&token, proof, is_fresh)), operation).await? {
        Ok(fit) => fit,
        Err(refusal) => return refused(tx, &gate, operation, refusal).await,
    };
    if fit.class.is_effect() && slot.is_none() {
        return Err(Code::InvalidRequest.because("an effect needs the agent's `idempotency_key`"));
    }
    let mut approval_id = None;
    if fit.needs_confirmation {
        match approval::consume(authority, &mut tx, &gate, &fit, operation, &fingerprint).await? {
            Need::Met(id) => approval_id = Some(id.to_string()),
            Need::Unmet(refusal) => return refused(tx, &gate, operation, refusal).await,
        }
    }

    let id = AttemptId::generate();
    let record = wire::Attempt {
        idempotency_key: request.idempotency_key.clone(),
        approval_id,
        ..new_record(id, &gate, &fit, operation)
    };
    let state = record.state;
    let attempt = Attempt {
        id,
        person: chain.grant.person,
        path: chain.leaf().path.clone(),
        class: fit.class,
        slot,
        fingerprint,
        token: presented.key,
        key: token.binding.key(),
        price: fit.price,
        total_reported: false,
        record,
    };
    if fit.class.is_effect() {
        tx.record(
            Event::about(EventKind::AttemptAdmitted, &chain, now)
                .service(service.id())
                .attempt(id),
        );
    }
    keep(&mut tx, &chain);
    let after = count(&mut tx, &chain, None, attempt);
    tx.commit().await?;
    let shown = after.shown_to(service, &policy, now);
    Ok(Answer::Admitted(Admitted {
        attempt_id: id.to_string(),
        state,
        submit_by: now.plus(SUBMIT_WITHIN),
        remaining: after.remaining(shown.iter().map(|entry| &**entry)),
    }))
}

/// Stores an attempt and counts it, in place of how it was `before`, in every delegation from its
/// actor's up to the root. Returns the chain as it then stands.
pub(super) fn count(
    tx: &mut Tx,
    chain: &Chain,
    before: Option<&Attempt>,
    attempt: Attempt,
) -> Chain {
    let mut chain = chain.clone();
    for (depth, link) in chain.links.iter_mut().enumerate() {
        Arc::make_mut(&mut link.ledger).record(before, &attempt, depth == 0);
        tx.update_ledger(link);
    }
    match before {
        None => tx.insert_attempt(attempt),
        Some(_) => tx.update_attempt(attempt),
    }
    chain
}

/// A service's dry run: the same decision, spending nothing. A proof is checked if it is sent.
pub async fn check(
    authority: &Authority,
    service: &Service,
    text: &str,
    request: &GateRequest,
) -> Result<Option<Refusal>> {
    let now = authority.clock.now();
    let standing = authority
        .store
        .standing(Presented::parse(text).map(|presented| presented.key))
        .await?;
    let Standing {
        policy,
        token: Some(token),
        chain: Some(chain),
    } = standing
    else {
        return Ok(Some(inactive()));
    };
    if !chain.admits(&token, service, &policy, now) {
        return Ok(Some(inactive()));
    }
    let mut db = authority.store.lazy(policy.clone());
    let proof = relayed_proof(service, text, request, now);
    let is_fresh = match &proof {
        Some(Ok(proof)) => {
            let wants = Wants {
                once: Some(Once::proof(proof, now).dry_run()),
                ..Wants::default()
            };
            authority.store.write_wanting(wants).await?.is_first_use()
        }
        Some(Err(_)) | None => true,
    };
    let caller = proof.is_some().then_some((&*token, proof, is_fresh));
    rehearse(
        authority,
        &mut db,
        &context(authority, &chain, service, &policy, now),
        caller,
        &request.operation,
    )
    .await
}

/// An agent's dry run, for a delegation that it holds.
pub async fn check_as_holder(
    authority: &Authority,
    policy: Arc<Policy>,
    chain: &Chain,
    request: &GateRequest,
) -> Result<Option<Refusal>> {
    let now = authority.clock.now();
    if chain.is_withdrawn() || chain.leaf().live_until() <= now {
        return Ok(Some(inactive()));
    }
    let service = match &request.resource {
        Some(resource) => issue::audience(&policy, resource)?,
        None => {
            let entries = chain.leaf().entries.iter().map(std::borrow::Cow::Borrowed);
            issue::only_audience(&policy, &entries.collect::<Vec<_>>())?
        }
    };
    let gate = context(authority, chain, service, &policy, now);
    rehearse(
        authority,
        &mut authority.store.lazy(policy.clone()),
        &gate,
        None,
        &request.operation,
    )
    .await
}

async fn rehearse(
    authority: &Authority,
    db: &mut impl Read,
    gate: &Context<'_>,
    caller: Option<Caller<'_>>,
    operation: &Operation,
) -> Result<Option<Refusal>> {
    match judge(db, gate, caller, operation).await? {
        Ok(fit) if fit.needs_confirmation => {
            approval::foresee(authority, db, gate, operation).await
        }
        Ok(_) => Ok(None),
        Err(refusal) => Ok(Some(refusal)),
    }
}

/// A token, the proof that came with it, and whether that proof is unused.
type Caller<'a> = (&'a Token, Option<Result<Proof, String>>, bool);

/// Everything but the person's approval. A caller without the key learns nothing of the terms.
async fn judge<'a>(
    db: &mut impl Read,
    gate: &Context<'a>,
    caller: Option<Caller<'_>>,
    operation: &Operation,
) -> Result<Result<Fit<'a>, Refusal>> {
    if let Some((token, proof, is_fresh)) = caller {
        if !gate
            .chain
            .admits(token, gate.service, gate.policy, gate.now)
        {
            return Ok(Err(inactive()));
        }
        let fault = match (token.binding.key(), proof) {
            (None, _) => None,
            (Some(_), None) => {
                Some("the token is bound to a key, so send the agent's proof as `dpop`".into())
            }
            (Some(_), Some(Err(fault))) => Some(fault),
            (Some(key), Some(Ok(proof))) if proof.key() != key => {
                Some("the proof is not by the token's key".into())
            }
            (Some(_), Some(Ok(_))) => (!is_fresh).then(|| REPLAYED.into()),
        };
        if let Some(fault) = fault {
            let fault = format!("{}.", terms::capitalised(&fault));
            return Ok(Err(refuse(vec![Reason::new(ReasonCode::BadProof, fault)])));
        }
    }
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

/// Verifies the agent's proof, if one was sent. It must be for a URL of the calling service.
fn relayed_proof(
    service: &Service,
    token: &str,
    request: &GateRequest,
    now: Timestamp,
) -> Option<Result<Proof, String>> {
    let sent = request.dpop.as_ref()?;
    let origin = |url: &str| Url::parse(url).ok().map(|url| url.origin());
    if origin(&sent.url) != origin(&service.resource) {
        return Some(Err(
            "`dpop.url` does not have the origin of this service's resource".into(),
        ));
    }
    let expected = dpop::Request {
        method: &sent.method,
        url: &sent.url,
        access_token: Some(token),
    };
    Some(dpop::verify(&sent.proof, &expected, now).map_err(|error| error.to_string()))
}

fn context<'a>(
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

fn new_record(id: AttemptId, gate: &Context, fit: &Fit, operation: &Operation) -> wire::Attempt {
    let Context {
        chain,
        service,
        now,
        ..
    } = gate;
    wire::Attempt {
        attempt_id: id.to_string(),
        state: if fit.class.is_effect() {
            AttemptState::Pending
        } else {
            AttemptState::Recorded
        },
        grant_id: chain.grant.id.to_string(),
        version: chain.grant.version,
        delegation_id: chain.leaf().id().to_string(),
        actor: chain.leaf().agent().to_owned(),
        service: service.id().to_owned(),
        entry_id: fit.entry.id().to_owned(),
        type_name: operation.type_name.clone(),
        action: operation.action.clone(),
        idempotency_key: None,
        facts: fit.facts.clone(),
        data: operation.data.clone(),
        created_at: *now,
        reserved: fit.price.map(Into::into),
        total: fit.price.map(Into::into),
        reference: None,
        reversible_until: None,
        approval_id: None,
        reverses: operation.reverses.clone(),
        reversed_by: None,
        written_off: false,
        flags: Vec::new(),
        reports: Vec::new(),
    }
}

/// Notes a refusal for the receipt. Those that differ only in their values are one row with a count,
/// kept with the agent's lasting delegation, so refusals cannot grow a grant without bound.
async fn refused(
    mut tx: Tx,
    gate: &Context<'_>,
    operation: &Operation,
    refusal: Refusal,
) -> Result<Answer> {
    let chain = gate.chain;
    let nodes = chain.links.iter().map(|link| &link.node);
    let holder = nodes
        .rev()
        .find(|node| node.origin != Origin::Narrowing)
        .unwrap_or(&chain.root().node);
    let ty = holder
        .entries
        .iter()
        .map(|entry| entry.ty())
        .find(|ty| ty.name() == operation.type_name);
    let action = ty.and_then(|ty| ty.action(&operation.action));
    let record = RefusalRecord {
        delegation_id: holder.id().to_string(),
        actor: holder.agent().to_owned(),
        service: gate.service.id().to_owned(),
        type_name: ty.map_or("other", |ty| ty.name()).to_owned(),
        action: action.map_or("other", |action| &action.name).to_owned(),
        reasons: refusal.reasons.clone(),
        count: 1,
        first_at: gate.now,
        last_at: gate.now,
    };
    let causes: Vec<_> = refusal
        .reasons
        .iter()
        .map(|reason| (reason.code, &reason.term))
        .collect();
    let kind = (
        &record.delegation_id,
        &record.service,
        &record.type_name,
        &record.action,
        causes,
    );
    tx.count_refusal(
        secret::digest(serde_json::json!(kind).to_string()),
        &holder.path,
        &record,
    );
    tx.commit().await?;
    Ok(Answer::Refused(refusal))
}
