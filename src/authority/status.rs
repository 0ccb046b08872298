//! Reading a branch whole, for its status, its page or its receipt.

use super::Authority;
use super::not_found;
use crate::error::{Error, Result};
use crate::grant::branch::Node;
use crate::grant::{Branch, DelegationId};
use crate::store::{Read, approvals, attempts, delegations, grants};

/// The `typ` of a signed receipt.
pub const RECEIPT_TYPE: &str = "receipt+jwt";

/// The branch under a delegation, at one moment. The caller checks who may see it.
pub async fn branch(authority: &Authority, id: DelegationId) -> Result<Branch> {
    let now = authority.clock.now();
    let mut db = authority.store.read().await?;
    db.freeze().await?;
    let chain = db
        .chains(&[id])
        .await?
        .pop()
        .ok_or_else(|| not_found("delegation"))?;
    let top = &chain.leaf().path;
    let below = delegations::below(&mut db, top).await?;
    let attempts = attempts::in_branch(&mut db, top).await?;
    let approvals = approvals::in_branch(&mut db, top).await?;
    let refusals = attempts::refusals(&mut db, top).await?;
    let versions = grants::versions(&mut db, chain.grant.id).await?;
    let restored_at = grants::restored_at(&mut db).await?;
    db.thaw().await?;
    let policy = db.policy().clone();
    drop(db);
    off_thread(move || {
        Ok(Branch {
            top: Node::tree(&chain, below.parse(&policy)?, &policy, now),
            attempts: attempts.parse()?,
            possibly_incomplete: restored_at.is_some_and(|at| chain.grant.created_at <= at),
            chain,
            approvals,
            refusals,
            versions,
            now,
        })
    })
    .await
}

/// Runs work whose size a grant decides where it cannot hold up other requests.
pub async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(Error::internal)?
}
