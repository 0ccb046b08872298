//! The step that follows any restore. The records no longer say what was withdrawn or spent since
//! the backup, so nothing that they call live can be trusted.

use super::Authority;
use crate::error::Result;
use crate::grant::policy::StoredKey;
use crate::grant::{Event, EventKind};
use crate::store::Read;
use crate::wire::{Cause, Withdrawn};

/// Ends every live grant, and all else that gives access. Returns how many grants that was.
/// Running nodes see it from their next request. If it is cut short, run it again.
pub async fn end_everything(authority: &Authority) -> Result<u64> {
    let how = || Withdrawn {
        at: authority.clock.now(),
        cause: Cause::Restore,
    };
    // The bulk goes in pieces that fit the time limit of a statement.
    let (mut next, mut grants) = (Some(String::new()), 0);
    while let Some(after) = next {
        let mut tx = authority.store.write().await?;
        let (last, roots) = tx.withdraw_next(&after, how()).await?;
        tx.commit().await?;
        (next, grants) = (last, grants + roots);
    }
    let mut tx = authority.store.write().await?;
    tx.end_everything(how()).await?;
    tx.record(Event::new(EventKind::Restored, authority.clock.now()));
    tx.commit().await?;
    Ok(grants)
}

/// Adds those of `keys` that the store lacks and its key file opens, so that receipts signed since
/// the backup still verify. Returns how many that was.
pub async fn adopt_keys(authority: &Authority, mut keys: Vec<StoredKey>) -> Result<usize> {
    let mut tx = authority.store.write().await?;
    let policy = tx.policy().clone();
    keys.retain(|key| {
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
    });
    keys.iter().for_each(|key| tx.insert_key(key));
    tx.commit().await?;
    Ok(keys.len())
}
