//! Signing keys. A new one is published before it signs, and an old one stays published unless it is revoked.

use std::sync::{Mutex, PoisonError};

use jiff::Timestamp;
use serde::Serialize;

use super::{Authority, Rejection, not_found};
use crate::clock::Seconds;
use crate::error::{Error, Result};
use crate::grant::policy::StoredKey;
use crate::grant::{Event, EventKind, Policy};
use crate::jose::{self, SigningKey};
use crate::secret::{Vault, VaultError};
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
        Ok(last.insert(unseal(&self.vault, stored)?).clone())
    }
}

/// Makes the first key, which signs at once, unless another process just has.
pub async fn make_first(authority: &Authority) -> Result<()> {
    let now = authority.clock.now();
    let making = authority.store.transact(Scope::Policy, async |tx| {
        if tx.policy().keys().is_empty() {
            add(authority, tx, now, now)?;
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
        let waiting = tx
            .policy()
            .keys()
            .iter()
            .find(|key| now < key.signs_from && key.private.is_some());
        if let Some(key) = waiting.filter(|key| key.signs_from <= signs_from) {
            return Err(Rejection::KeyAlreadyWaiting(key.signs_from).into());
        }
        add(authority, tx, signs_from, now)
    });
    rotating.await
}

/// Unpublishes a key. If it was signing, a new one takes over at once.
pub async fn revoke(authority: &Authority, kid: &str) -> Result<StoredKey> {
    let now = authority.clock.now();
    let revoking = authority.store.transact(Scope::Policy, async |tx| {
        let key = tx
            .policy()
            .keys()
            .iter()
            .find(|key| id(key) == kid)
            .cloned();
        revoke_in(authority, tx, key.ok_or_else(|| not_found("key"))?, now)
    });
    revoking.await
}

fn revoke_in(
    authority: &Authority,
    tx: &mut Tx,
    key: StoredKey,
    now: Timestamp,
) -> Result<StoredKey> {
    if key.revoked_at.is_some() {
        return Ok(key);
    }
    let policy = tx.policy().clone();
    if policy
        .signing_key(now)
        .is_some_and(|signing| id(signing) == id(&key))
    {
        // Otherwise a node whose clock is behind would go back to one of these.
        let retired = policy
            .keys()
            .iter()
            .filter(|other| other.signs_from <= now && id(other) != id(&key));
        retired.for_each(|other| {
            tx.put_key(&StoredKey {
                private: None,
                ..other.clone()
            })
        });
        add(authority, tx, now, now)?;
    }
    let key = StoredKey {
        private: None,
        revoked_at: Some(now),
        ..key
    };
    tx.put_key(&key);
    tx.record(Event::new(EventKind::KeyRevoked, now).detail(id(&key)));
    Ok(key)
}

/// Whether a key is still sealed with `previous_key_file`.
pub async fn any_to_reseal(authority: &Authority) -> Result<bool> {
    Ok(!resealed(&authority.vault, &*authority.store.policy().await?)?.is_empty())
}

/// Seals those with `key_file`, and returns how many they were.
pub async fn reseal(authority: &Authority) -> Result<usize> {
    let resealing = authority.store.transact(Scope::Policy, async |tx| {
        let keys = resealed(&authority.vault, tx.policy())?;
        keys.iter().for_each(|key| tx.put_key(key));
        if !keys.is_empty() {
            tx.record(
                Event::new(EventKind::KeyFileReplaced, authority.clock.now()).detail("resealed"),
            );
        }
        Ok(keys.len())
    });
    resealing.await
}

fn resealed(vault: &Vault, policy: &Policy) -> Result<Vec<StoredKey>> {
    let mut keys = Vec::new();
    for key in policy.keys() {
        if let Some(sealed) = &key.private
            && let Some(sealed) = vault.reseal(&id(key), sealed)?
        {
            keys.push(StoredKey {
                private: Some(sealed),
                ..key.clone()
            });
        }
    }
    Ok(keys)
}

/// After `key_file` was lost: a new key signs at once. The others stay published, and sign no more.
pub async fn start_over(authority: &Authority) -> Result<()> {
    let now = authority.clock.now();
    let resetting = authority.store.transact(Scope::Policy, async |tx| {
        for key in tx.policy().clone().keys() {
            tx.put_key(&StoredKey {
                private: None,
                ..key.clone()
            });
        }
        tx.record(Event::new(EventKind::KeyFileReplaced, now).detail("reset"));
        add(authority, tx, now, now).map(drop)
    });
    resetting.await
}

pub fn unseal(vault: &Vault, key: &StoredKey) -> Result<SigningKey, VaultError> {
    let pkcs8 = vault.unseal(&id(key), key.private.as_ref().ok_or(VaultError::WrongKey)?)?;
    SigningKey::from_pkcs8(&pkcs8).map_err(|_| VaultError::WrongKey)
}

/// Its `kid`, and the label of its seal.
pub(super) fn id(key: &StoredKey) -> String {
    key.public.thumbprint().to_string()
}

fn add(
    authority: &Authority,
    tx: &mut Tx,
    signs_from: Timestamp,
    now: Timestamp,
) -> Result<StoredKey> {
    let key = SigningKey::generate();
    let id = key.thumbprint().to_string();
    let stored = StoredKey {
        public: key.public().clone(),
        private: Some(authority.vault.seal(&id, &key.to_pkcs8())?),
        revoked_at: None,
        signs_from,
    };
    tx.put_key(&stored);
    tx.record(Event::new(EventKind::KeyAdded, now).detail(id));
    Ok(stored)
}
