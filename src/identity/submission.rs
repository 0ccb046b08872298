//! The answer to a form, kept for a few minutes in case the same form is sent again.
//!
//! `key` names one submission, and must be unguessable. An answer may hold secrets, so it is sealed.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Identity;
use crate::error::{Error, Result};
use crate::secret::Sealed;
use crate::store::Scope;
use crate::store::tickets::{self, Ticket};

/// A repeat looks this often, and this many times, for the answer to a submission that is running.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
const POLLS: usize = 200;

#[derive(Serialize, Deserialize)]
enum Submission {
    Running,
    Answered(Sealed),
}

impl Ticket for Submission {
    const KIND: &str = "submission";
    const LIFE: i64 = 600;
}

/// The answer to an earlier submission with this key. Without one, the caller acts, and then calls
/// [`finish`].
pub async fn begin<A: DeserializeOwned>(identity: &Identity, key: &str) -> Result<Option<A>> {
    let now = identity.clock.now();
    let claiming = identity
        .store
        .transact(Scope::named(key), async |tx| -> Result<_> {
            let is_first = tickets::get::<Submission>(tx, key, now).await?.is_none();
            if is_first {
                tx.put_ticket(key, None, &Submission::Running, now);
            }
            Ok(is_first)
        });
    match claiming.await? {
        true => Ok(None),
        false => answer(identity, key).await,
    }
}

/// Keeps `answer` for any repeat. With none, the submission failed, and a repeat tries again.
pub async fn finish<A: Serialize>(
    identity: &Identity,
    key: &str,
    answer: Option<&A>,
) -> Result<()> {
    let sealed = answer.map(|answer| {
        identity
            .vault
            .seal(key, json!(answer).to_string().as_bytes())
    });
    let sealed = sealed.transpose()?;
    let now = identity.clock.now();
    let writing = identity.store.write(|tx| match sealed {
        Some(sealed) => tx.put_ticket(key, None, &Submission::Answered(sealed), now),
        None => tx.delete_ticket::<Submission>(key),
    });
    Ok(writing.await?)
}

/// The answer to a submission, once it has one. `None` if there was no such submission, it failed,
/// or the node that ran it has gone silent.
pub async fn answer<A: DeserializeOwned>(identity: &Identity, key: &str) -> Result<Option<A>> {
    for _ in 0..POLLS {
        let now = identity.clock.now();
        let found = tickets::get(&mut identity.store.read().await?, key, now).await?;
        match found {
            None => break,
            Some(Submission::Running) => tokio::time::sleep(POLL_INTERVAL).await,
            Some(Submission::Answered(sealed)) => {
                let json = identity.vault.unseal(key, &sealed)?;
                return serde_json::from_slice(&json).map_err(Error::internal);
            }
        }
    }
    Ok(None)
}
