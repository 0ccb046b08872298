//! The step that follows any restore. The records no longer say what was withdrawn or spent since
//! the backup, so nothing that they call live can be trusted.

use super::{Authority, keys, withdraw};
use crate::error::Result;
use crate::grant::policy::StoredKey;
use crate::grant::{Approval, Event, EventKind};
use crate::store::{Read, Scope, restore};
use crate::wire::Cause;

/// Ends every live grant, and all else that gives access. Returns how many grants that was.
/// Running nodes answer 503 from its start to its end, so if it is cut short, run it again.
pub async fn end_everything(authority: &Authority) -> Result<u64> {
    let (store, now) = (&authority.store, authority.clock.now());
    let halting = store.write(|tx| {
        tx.halt(now);
        tx.outrun_lost_commits(now);
    });
    halting.await?;
    let grants = withdraw::sweep(authority, None, Cause::Restore).await?;
    let approvals = restore::open_approvals(&mut store.read().await?, now).await?;
    let now = authority.clock.now();
    let finishing = store.write(|tx| {
        for approval in approvals {
            tx.put_approval(&Approval {
                expires_at: now,
                ..approval
            });
        }
        tx.finish_restore(now);
        tx.record(Event::new(EventKind::Restored, now));
    });
    finishing.await?;
    Ok(grants)
}

/// Catches up with the `later` keys of the database that a backup replaces, so that receipts signed
/// since still verify and a key revoked since stays so. Returns how many keys it added.
pub async fn adopt_keys(authority: &Authority, later: Vec<StoredKey>) -> Result<usize> {
    let adopting = authority
        .store
        .transact(Scope::Policy, async |tx| -> Result<_> {
            let policy = tx.policy().clone();
            let is_known = |key: &StoredKey| {
                policy
                    .keys()
                    .iter()
                    .any(|known| keys::id(known) == keys::id(key))
            };
            // A key that no longer signs has no seal to show whose it is, but a shared key shows that.
            let is_same_history = later.iter().any(is_known);
            let is_ours = |key: &StoredKey| match key.private {
                Some(_) => keys::unseal(&authority.vault, key).is_ok(),
                None => is_same_history,
            };
            let wanted = later.iter().filter(|key| !is_known(key) && is_ours(key));
            Ok(wanted.map(|key| tx.put_key(key)).count())
        });
    let added = adopting.await?;
    let policy = authority.store.policy().await?;
    for id in later
        .iter()
        .filter(|key| key.revoked_at.is_some())
        .map(keys::id)
    {
        if policy.keys().iter().any(|known| keys::id(known) == id) {
            keys::revoke(authority, &id).await?;
        }
    }
    Ok(added)
}
