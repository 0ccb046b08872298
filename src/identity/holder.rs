//! Whether a caller holds a delegation or one of its ancestors, even after it has ended.

use std::sync::Arc;

use axum::http::HeaderMap;

use super::client::{Claim, authenticate};
use super::proof::{self, Target};
use crate::authority::{self, not_found};
use crate::error::Result;
use crate::grant::{Chain, Client, Policy};
use crate::identity::Identity;

/// The chain of the delegation `id`. To anyone but a holder, there is no such delegation.
pub async fn held(
    identity: &Identity,
    headers: &HeaderMap,
    target: Target<'_>,
    id: &str,
) -> Result<(Arc<Policy>, Chain)> {
    let (claim, now) = (Claim::from_headers(headers)?, identity.clock.now());
    let hidden = || not_found("delegation");
    let standing = identity
        .store
        .standing_of(id.parse().map_err(|_| hidden())?)
        .await?;
    let (policy, chain) = (standing.policy, standing.chain);

    if let Claim::Nobody = claim {
        let proof = proof::verified(identity, headers, target, None, now)?.ok_or_else(hidden)?;
        let chain = chain.ok_or_else(hidden)?;
        let holds = chain.links.iter().any(|link| {
            link.node.key == Some(proof.key())
                && policy
                    .agent(link.node.agent())
                    .is_some_and(|agent| agent.is_public())
        });
        if !holds {
            return Err(hidden());
        }
        authority::begin(&identity.authority, Some(&proof), None)
            .await?
            .commit()
            .await?;
        return Ok((policy, chain));
    }
    let client = authenticate(identity, &policy, &claim, headers, target, now).await?;
    let holds = |chain: &Chain| {
        matches!(client, Client::Agent(_))
            && chain.leaf().actors.iter().any(|actor| actor == client.id())
    };
    Ok((policy, chain.filter(holds).ok_or_else(hidden)?))
}
