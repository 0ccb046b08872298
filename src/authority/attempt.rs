//! The gate: check one operation and reserve its allowance, in one step.

use std::sync::Arc;

use jiff::Timestamp;

use super::approval::{self, Need};
use super::judge::{self, Possession};
use super::{Authority, Rejection, keep};
use crate::clock::Seconds;
use crate::error::Result;
use crate::grant::attempt::{Record, SUBMIT_WITHIN, fingerprint, idempotency_digest};
use crate::grant::decision::{Context, Fit, inactive};
use crate::grant::token::Presented;
use crate::grant::{
    Attempt, AttemptId, Chain, Event, EventKind, Link, Refusals, Service, Token, TokenKey,
};
use crate::store::{Lookup, Read, Scope, Snapshot, TokenLookup, Transaction, Tx};
use crate::wire::{
    Admitted, AttemptState, GateRequest, Operation, Refusal, Repeated, RepeatedError,
};

pub enum Answer {
    Admitted(Admitted),
    Refused(Refusal),
    Repeated(Box<Repeated>),
}

/// What the transaction for an attempt at `service` must look up.
pub fn lookup(service: &str, request: &GateRequest) -> Lookup {
    let Some(token) = request.token.as_deref().and_then(Presented::parse) else {
        return Lookup::Policy;
    };
    let digest = |key: &String| idempotency_digest(token.grant_hint, service, key);
    Lookup::Token(TokenLookup {
        idempotency_digest: request.idempotency_key.as_ref().map(digest),
        ..(&token).into()
    })
}

/// `transaction` began with [`lookup`].
pub async fn attempt(
    authority: &Authority,
    transaction: Transaction<'_>,
    service: &Service,
    token: &str,
    request: &GateRequest,
) -> Result<Answer> {
    let now = authority.clock.now();
    let Lookup::Token(asked) = transaction.lookup() else {
        return Ok(Answer::Refused(inactive()));
    };
    let call = Call {
        authority,
        service,
        request,
        token: asked.key,
        idempotency_digest: asked.idempotency_digest.clone(),
        possession: Possession::of(service, token, request, now),
        fingerprint: fingerprint(&request.operation),
        now,
    };
    let transaction = transaction.spending(call.possession.proof());
    transaction.run(async |tx| call.decide(tx).await).await
}

/// One call of the gate, with all that can be worked out before its transaction runs.
struct Call<'a> {
    authority: &'a Authority,
    service: &'a Service,
    request: &'a GateRequest,
    token: TokenKey,
    idempotency_digest: Option<String>,
    possession: Possession,
    fingerprint: String,
    now: Timestamp,
}

impl Call<'_> {
    async fn decide(&self, tx: &mut Tx) -> Result<Answer> {
        let Self {
            authority,
            service,
            now,
            ..
        } = *self;
        let (operation, policy) = (&self.request.operation, tx.policy().clone());
        if policy.client(service.id()).is_none() {
            return Err(Rejection::ClientDisabled("service").into());
        }
        let found = tx.found();
        // The idempotency key comes first, so that a retry learns the truth even after its token has ended.
        if let Some(repeated) = self.repeated(&found) {
            return Ok(Answer::Repeated(Box::new(repeated)));
        }
        let Some((token, chain)) = self.own_token(&found) else {
            return Ok(Answer::Refused(inactive()));
        };
        let gate = judge::context(authority, chain, service, &policy, now);
        if let Err(refusal) = self.possession.check(token, tx.is_replay(), &gate) {
            return Ok(refused(tx, &gate, operation, refusal));
        }
        let fit = match judge::operation(tx, &gate, operation).await? {
            Ok(fit) => fit,
            Err(refusal) => return Ok(refused(tx, &gate, operation, refusal)),
        };
        if fit.class.is_effect() && self.idempotency_digest.is_none() {
            return Err(Rejection::EffectWithoutKey.into());
        }
        let unique = judge::unique_digests(&gate, &fit, operation);
        if !unique.is_empty() {
            // Unique facts span the person's grants.
            Box::pin(tx.include(Scope::Person(chain.grant.person))).await?;
            if let Some(refusal) = Box::pin(judge::duplicate(tx, &fit, &unique)).await? {
                return Ok(refused(tx, &gate, operation, refusal));
            }
        }
        let mut approval_id = None;
        if fit.needs_confirmation {
            match Box::pin(approval::consume(
                authority,
                tx,
                &gate,
                &fit,
                operation,
                &self.fingerprint,
            ))
            .await?
            {
                Need::Met(id) => approval_id = Some(id.to_string()),
                Need::Unmet(refusal) => return Ok(refused(tx, &gate, operation, refusal)),
            }
        }

        let attempt = Attempt {
            id: AttemptId::generate(),
            person: chain.grant.person,
            path: chain.leaf().path.clone(),
            class: fit.class,
            idempotency_digest: self.idempotency_digest.clone(),
            fingerprint: self.fingerprint.clone(),
            token: self.token,
            key: token.binding.key(),
            price: fit.price,
            total_reported: false,
            record: Record {
                idempotency_key: self.request.idempotency_key.clone(),
                approval_id,
                ..new_record(&gate, &fit, operation)
            },
        };
        let (id, state) = (attempt.id, attempt.record.state);
        if fit.class.is_effect() {
            tx.record(
                Event::about(EventKind::AttemptAdmitted, chain, now)
                    .service(service.id())
                    .attempt(id),
            );
        }
        tx.take_unique_facts(id, &unique);
        keep(tx, chain);
        let after = count(tx, chain, None, attempt);
        let shown = after.shown_to(service, &policy, now);
        Ok(Answer::Admitted(Admitted {
            attempt_id: id.to_string(),
            state,
            submit_by: now.plus(SUBMIT_WITHIN),
            remaining: after.remaining(shown.iter().map(|entry| &**entry)),
        }))
    }

    /// The token and its chain, if it was issued for this service.
    fn own_token<'a>(&self, found: &'a Snapshot) -> Option<(&'a Token, &'a Chain)> {
        let token = found
            .token
            .as_deref()
            .filter(|token| token.audience.as_ref() == Some(&self.service.resource));
        token.zip(found.chain.as_ref())
    }

    /// The answer to a call whose idempotency key has been used before.
    fn repeated(&self, found: &Snapshot) -> Option<Repeated> {
        let (earlier, own) = (found.attempt.as_deref()?, self.own_token(found));
        let is_same = earlier.fingerprint == self.fingerprint;
        // Once the token's row is gone, its grant is only a hint, and the token or the operation must match too.
        if own.is_none() && (found.chain.is_some() || earlier.token != self.token && !is_same) {
            return None;
        }
        // The service relays this answer, so a token alone must not read the booking.
        let proved = self.possession.key();
        let holds_token = own.is_some_and(|(token, chain)| {
            earlier.path.is_within(&chain.leaf().path)
                && match token.binding.key() {
                    Some(key) => proved == Some(key),
                    None => chain.honour(token, self.now).is_some(),
                }
        });
        Some(Repeated {
            error: if is_same {
                RepeatedError::AlreadyAttempted
            } else {
                RepeatedError::IdempotencyConflict
            },
            attempt: if holds_token || proved.is_some() && proved == earlier.key {
                earlier.shown(self.now)
            } else {
                earlier.shown_bare(self.now)
            },
        })
    }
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
        let id = &attempt.record.entry_id;
        let completes = |link: &Link| {
            link.node
                .entry(id)
                .is_some_and(|entry| link.ledger.of(id).completes(entry))
        };
        // Only an outcome can complete an entry.
        let could_complete = before.is_some() && !completes(link);
        Arc::make_mut(&mut link.ledger).record(before, &attempt, depth == 0);
        if could_complete && completes(link) {
            Arc::make_mut(&mut link.node).stamp_completion(id);
            tx.put_delegation(link.node.clone());
        }
        tx.put_ledger(link);
    }
    match before {
        None => tx.insert_attempt(attempt),
        Some(_) => tx.put_attempt(attempt),
    }
    chain
}

fn new_record(gate: &Context, fit: &Fit, operation: &Operation) -> Record {
    let Context {
        chain,
        service,
        now,
        ..
    } = gate;
    Record {
        state: if fit.class.is_effect() {
            AttemptState::Pending
        } else {
            AttemptState::Recorded
        },
        grant_id: chain.grant.id,
        version: chain.grant.version,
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

/// Notes a refusal for the receipt.
fn refused(tx: &mut Tx, gate: &Context, operation: &Operation, refusal: Refusal) -> Answer {
    let (path, noted) = Refusals::one(
        gate.chain,
        gate.service.id(),
        operation,
        &refusal.reasons,
        gate.now,
    );
    tx.count_refusals(path, &noted);
    Answer::Refused(refusal)
}
