//! The keys that sign tokens and receipts.

use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use super::within;
use crate::app::App;
use crate::authority::keys;
use crate::error::Result;
use crate::grant::policy::StoredKey;

/// We let `/jwks` be cached for a minute, but libraries keep it for as long as they like.
const USUAL_NOTICE: u32 = 86_400;
const NOTICE: std::ops::RangeInclusive<u32> = 300..=30 * 86_400;

#[derive(Serialize, ToSchema)]
pub struct Key {
    pub kid: String,
    pub state: KeyState,
    #[schema(value_type = String, format = DateTime)]
    pub signs_from: Timestamp,
}

/// A key is in `/jwks` unless it is revoked.
#[derive(Clone, Copy, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum KeyState {
    Waiting,
    Signing,
    Retired,
    Revoked,
}

/// In the order in which they sign.
pub async fn list(app: &App) -> Result<Vec<Key>> {
    let (policy, now) = (app.store.policy().await?, app.clock.now());
    let signing = policy.signing_key(now).map(|key| key.public.thumbprint());
    let state = |key: &StoredKey| match signing == Some(key.public.thumbprint()) {
        true => KeyState::Signing,
        false if key.revoked_at.is_some() => KeyState::Revoked,
        false if now < key.signs_from && key.private.is_some() => KeyState::Waiting,
        false => KeyState::Retired,
    };
    Ok(policy
        .keys()
        .iter()
        .map(|key| shown(key, state(key)))
        .collect())
}

/// Publishes a new key, which signs once the notice has passed.
pub async fn rotate(app: &App, notice_seconds: Option<u32>) -> Result<Key> {
    let notice = notice_seconds.unwrap_or(USUAL_NOTICE);
    let notice = within(
        "the notice",
        notice,
        NOTICE,
        " seconds (5 minutes to 30 days)",
    )?;
    Ok(shown(
        &keys::rotate(&app.authority, notice).await?,
        KeyState::Waiting,
    ))
}

/// Takes a key out of `/jwks`. If it was signing, a new one takes over at once.
pub async fn revoke(app: &App, kid: &str) -> Result<Key> {
    Ok(shown(
        &keys::revoke(&app.authority, kid).await?,
        KeyState::Revoked,
    ))
}

fn shown(key: &StoredKey, state: KeyState) -> Key {
    Key {
        kid: key.public.thumbprint().to_string(),
        state,
        signs_from: key.signs_from,
    }
}
