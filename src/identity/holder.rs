//! Whether a caller holds a delegation or one of its ancestors, even after it has ended.

use std::sync::Arc;

use super::client::{Caller, Claim, authenticate};
use super::proof::{self, Target};
use crate::authority::{self, not_found};
use crate::error::Result;
use crate::grant::{Chain, Client, Policy};
use crate::identity::Identity;
use crate::store::{Lookup, Snapshot};

/// The chain of the delegation `id`. To anyone but a holder, there is no such delegation.
pub async fn held(
    identity: &Identity,
    caller: Caller<'_>,
    target: Target<'_>,
    id: &str,
) -> Result<(Arc<Policy>, Chain)> {
    let (claim, now) = (Claim::from_headers(caller.headers)?, identity.clock.now());
    let hidden = || not_found("delegation");
    let lookup = Lookup::Delegation(id.parse().map_err(|_| hidden())?);
    let Snapshot { policy, chain, .. } = identity.store.look_up(lookup).await?;

    if let Claim::Nobody = claim {
        let proof =
            proof::verified(identity, caller.headers, target, None, now)?.ok_or_else(hidden)?;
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
        authority::spend_proof(&identity.authority, &proof).await?;
        return Ok((policy, chain));
    }
    let client = authenticate(identity, &policy, &claim, caller, target, now).await?;
    let holds = |chain: &Chain| {
        matches!(client, Client::Agent(_))
            && chain.leaf().actors.iter().any(|actor| actor == client.id())
    };
    Ok((policy, chain.filter(holds).ok_or_else(hidden)?))
}
