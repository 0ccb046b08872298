//! Signing keys. A new one is published before it signs, and none is ever dropped.

use std::sync::{Mutex, PoisonError};

use jiff::Timestamp;
use serde::Serialize;

use super::{Authority, Rejection};
use crate::clock::Seconds;
use crate::error::{Error, Result};
use crate::grant::policy::StoredKey;
use crate::grant::{Event, EventKind, Policy};
use crate::jose::{self, SigningKey};
use crate::secret::VaultError;
use crate::store::{Read, Scope, Tx};

/// The signing key that was last unsealed.
#[derive(Default)]
pub(super) struct Signer(Mutex<Option<SigningKey>>);

impl Authority {
    /// A JWT of type `typ`, signed by the key whose turn it is.
    pub fn sign(
        &self,
        policy: &Policy,
        typ: &str,
        claims: &impl Serialize,
        now: Timestamp,
    ) -> Result<String> {
        jose::issue(&self.signing_key(policy, now)?, typ, claims).map_err(Error::internal)
    }

    pub fn signing_key(&self, policy: &Policy, now: Timestamp) -> Result<SigningKey, VaultError> {
        let stored = policy.signing_key(now).ok_or(VaultError::WrongKey)?;
        let id = stored.public.thumbprint();
        let mut last = self.signer.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(key) = last.as_ref().filter(|key| key.thumbprint() == id) {
            return Ok(key.clone());
        }
        let pkcs8 = self.vault.unseal(&id.to_string(), &stored.private)?;
        let key = SigningKey::from_pkcs8(&pkcs8).map_err(|_| VaultError::WrongKey)?;
        Ok(last.insert(key).clone())
    }
}

/// Makes the first key, which signs at once, unless another process just has.
pub async fn make_first(authority: &Authority) -> Result<()> {
    let now = authority.clock.now();
    let making = authority.store.transact(Scope::Policy, async |tx| {
        if tx.policy().keys().is_empty() {
            add(authority, tx, now, now);
        }
        Ok(())
    });
    making.await
}

/// Publishes a new key, with which every node will sign after `seconds`.
pub async fn rotate(authority: &Authority, seconds: u32) -> Result<StoredKey> {
    let now = authority.clock.now();
    let signs_from = now.plus(seconds.into());
    let rotating = authority.store.transact(Scope::Policy, async |tx| {
        let waiting = tx.policy().keys().iter().find(|key| now < key.signs_from);
        if let Some(key) = waiting.filter(|key| key.signs_from <= signs_from) {
            return Err(Rejection::KeyAlreadyWaiting(key.signs_from).into());
        }
        Ok(add(authority, tx, signs_from, now))
    });
    rotating.await
}

fn add(authority: &Authority, tx: &mut Tx, signs_from: Timestamp, now: Timestamp) -> StoredKey {
    let key = SigningKey::generate();
    let id = key.thumbprint().to_string();
    let stored = StoredKey {
        public: key.public().clone(),
        private: authority.vault.seal(&id, &key.to_pkcs8()),
        signs_from,
    };
    tx.insert_key(&stored);
    tx.record(Event::new(EventKind::KeyAdded, now).detail(id));
    stored
}
