//! Signing keys. A new one is published before it signs, and none is ever dropped.

use jiff::Timestamp;

use crate::app::App;
use crate::clock::Seconds;
use crate::error::{Code, Result};
use crate::grant::policy::StoredKey;
use crate::grant::{Event, EventKind};
use crate::jose::SigningKey;
use crate::store::{Read, Tx};

/// Makes the first key, which signs at once, unless another process just has.
pub async fn make_first(app: &App) -> Result<()> {
    let now = app.clock.now();
    let mut tx = app.store.write().await?;
    if tx.policy().keys().is_empty() {
        add(app, &mut tx, now, now);
    }
    Ok(tx.commit().await?)
}

/// Publishes a new key, with which every node will sign after `seconds`.
pub async fn rotate(app: &App, seconds: u32) -> Result<StoredKey> {
    let now = app.clock.now();
    let signs_from = now.plus(seconds.into());
    let mut tx = app.store.write().await?;
    let waiting = tx.policy().keys().iter().find(|key| now < key.signs_from);
    if let Some(key) = waiting.filter(|key| key.signs_from <= signs_from) {
        let why = format!(
            "a new key is already published, and signs from {}",
            key.signs_from
        );
        return Err(Code::Conflict.because(why));
    }
    let key = add(app, &mut tx, signs_from, now);
    tx.commit().await?;
    Ok(key)
}

fn add(app: &App, tx: &mut Tx, signs_from: Timestamp, now: Timestamp) -> StoredKey {
    let key = SigningKey::generate();
    let id = key.thumbprint().to_string();
    let stored = StoredKey {
        public: key.public().clone(),
        private: app.vault.seal(&id, &key.to_pkcs8()),
        signs_from,
    };
    tx.insert_key(&stored);
    tx.record(Event::new(EventKind::KeyAdded, now).detail(id));
    stored
}
