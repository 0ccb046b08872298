//! Dry runs: the gate's decision, reserving nothing and asking nobody. They need no transaction.

use std::borrow::Cow;
use std::sync::Arc;

use super::judge::{self, Possession};
use super::{Authority, approval, issue};
use crate::error::Result;
use crate::grant::decision::{Context, inactive};
use crate::grant::{Chain, Policy, Service};
use crate::store::{Lookup, Snapshot};
use crate::wire::{GateRequest, Operation, Refusal};

/// A service's dry run, where `found` is the lookup of `token`. A proof is checked if it is sent.
/// It stays unused, for the attempt that follows, unless the service asks for it to be spent.
pub async fn by_service(
    authority: &Authority,
    service: &Service,
    token: &str,
    found: &Snapshot,
    request: &GateRequest,
) -> Result<Option<Refusal>> {
    let (store, now) = (&authority.store, authority.clock.now());
    let (Some(stored), Some(chain)) = (&found.token, &found.chain) else {
        return Ok(Some(inactive()));
    };
    if !chain.admits(stored, service, &found.policy, now) {
        return Ok(Some(inactive()));
    }
    let gate = judge::context(authority, chain, service, &found.policy, now);
    if request.dpop.is_some() || request.spend_proof {
        let possession = Possession::of(service, token, request, now);
        let is_replay = match possession.proof() {
            Some(proof) if request.spend_proof => !store.spend(proof).await?,
            Some(proof) => store.look_up(Lookup::Replay(proof)).await?.is_replay,
            None => false,
        };
        if let Err(refusal) = possession.check(stored, is_replay, &gate) {
            return Ok(Some(refusal));
        }
    }
    decide(authority, &found.policy, &gate, &request.operation).await
}

/// An agent's dry run, for a delegation that it holds.
pub async fn by_holder(
    authority: &Authority,
    policy: &Arc<Policy>,
    chain: &Chain,
    request: &GateRequest,
) -> Result<Option<Refusal>> {
    let now = authority.clock.now();
    if chain.live(now).is_none() {
        return Ok(Some(inactive()));
    }
    let service = match &request.resource {
        Some(resource) => issue::audience(policy, resource)?,
        None => issue::only_audience(
            policy,
            &Vec::from_iter(chain.leaf().entries.iter().map(Cow::Borrowed)),
        )?,
    };
    let gate = judge::context(authority, chain, service, policy, now);
    decide(authority, policy, &gate, &request.operation).await
}

async fn decide(
    authority: &Authority,
    policy: &Arc<Policy>,
    gate: &Context<'_>,
    operation: &Operation,
) -> Result<Option<Refusal>> {
    let mut db = authority.store.read_under(policy.clone());
    let fit = match judge::operation(&mut db, gate, operation).await? {
        Ok(fit) => fit,
        Err(refusal) => return Ok(Some(refusal)),
    };
    let unique = judge::unique_digests(gate, &fit, operation);
    match judge::duplicate(&mut db, &fit, &unique).await? {
        None if fit.needs_confirmation => {
            approval::foresee(authority, &mut db, gate, operation).await
        }
        duplicate => Ok(duplicate),
    }
}
