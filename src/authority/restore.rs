//! The step that follows any restore. The records no longer say what was withdrawn or spent since
//! the backup, so nothing that they call live can be trusted.

use super::{Authority, withdraw};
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

/// Adds those of `keys` that the store lacks and its key file opens, so that receipts signed since
/// the backup still verify. Returns how many that was.
pub async fn adopt_keys(authority: &Authority, keys: Vec<StoredKey>) -> Result<usize> {
    let adopting = authority.store.transact(Scope::Policy, async |tx| {
        let policy = tx.policy().clone();
        let is_wanted = |key: &&StoredKey| {
            let id = key.public.thumbprint();
            let is_known = policy
                .keys()
                .iter()
                .any(|known| known.public.thumbprint() == id);
            !is_known
                && authority
                    .vault
                    .unseal(&id.to_string(), &key.private)
                    .is_ok()
        };
        Ok(keys
            .iter()
            .filter(is_wanted)
            .map(|key| tx.insert_key(key))
            .count())
    });
    adopting.await
}
