//! Recovery codes. Each stands in for a lost factor once, and only its keyed digest is stored.

use super::factors;
use super::local::normal_code;
use super::session::Session;
use crate::error::{Code, Result};
use crate::grant::PersonId;
use crate::identity::Identity;
use crate::secret;
use crate::store::accounts::Factors;

const CODES: usize = 10;
/// Letters alone, so that a code is never taken for an app's. None looks like another.
const ALPHABET: &[u8] = b"abcdefghjkmnpqrstuvwxyz";

/// Makes new codes, and ends the old ones.
pub async fn replace(identity: &Identity, session: &Session) -> Result<Vec<String>> {
    factors::change(identity, session, async |tx, mut change| {
        if !change.factors.any() {
            return Err(
                Code::InvalidRequest.because("Add a passkey or an authenticator app first.")
            );
        }
        let codes = renew(identity, change.person, &mut change.factors)?;
        change.save(identity, tx, "recovery_codes_replaced")?;
        Ok(codes)
    })
    .await
}

pub(super) fn renew(
    identity: &Identity,
    person: PersonId,
    factors: &mut Factors,
) -> Result<Vec<String>> {
    let code = |_| [(); 4].map(|()| secret::code(ALPHABET, 4)).join("-");
    let (codes, key) = (Vec::from_iter((0..CODES).map(code)), secret::bytes::<32>());
    factors.recovery = codes
        .iter()
        .map(|code| digest(&key, person, code))
        .collect();
    factors.recovery_key = Some(identity.vault.seal(&label(person), &key)?);
    Ok(codes)
}

/// Whether `code` is one of the unused ones. If so, it no longer is.
pub(super) fn spend(
    identity: &Identity,
    person: PersonId,
    factors: &mut Factors,
    code: &str,
) -> bool {
    let keys: Vec<_> = match &factors.recovery_key {
        Some(sealed) => identity
            .vault
            .unseal(&label(person), sealed)
            .into_iter()
            .collect(),
        None => identity.vault.mac_keys().map(<[u8]>::to_vec).collect(),
    };
    let before = factors.recovery.len();
    for digest in keys.iter().map(|key| digest(key, person, code)) {
        factors.recovery.retain(|kept| !secret::same(kept, &digest));
    }
    factors.recovery.len() < before
}

pub(super) fn label(person: PersonId) -> String {
    format!("recovery {person}")
}

fn digest(key: &[u8], person: PersonId, code: &str) -> String {
    secret::mac(
        key,
        "recovery code",
        format!("{person} {}", normal_code(code)),
    )
}
