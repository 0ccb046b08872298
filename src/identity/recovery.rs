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
        let codes = renew(identity, change.person, &mut change.factors);
        change.save(identity, tx, "recovery_codes_replaced");
        Ok(codes)
    })
    .await
}

pub(super) fn renew(identity: &Identity, person: PersonId, factors: &mut Factors) -> Vec<String> {
    let code = |_| [(); 4].map(|()| secret::code(ALPHABET, 4)).join("-");
    let codes: Vec<_> = (0..CODES).map(code).collect();
    factors.recovery = codes
        .iter()
        .map(|code| digest(identity, person, code))
        .collect();
    codes
}

/// Whether `code` is one of the unused ones. If so, it no longer is.
pub(super) fn spend(
    identity: &Identity,
    person: PersonId,
    factors: &mut Factors,
    code: &str,
) -> bool {
    let (digest, before) = (digest(identity, person, code), factors.recovery.len());
    factors.recovery.retain(|kept| !secret::same(kept, &digest));
    factors.recovery.len() < before
}

fn digest(identity: &Identity, person: PersonId, code: &str) -> String {
    let message = format!("{person} {}", normal_code(code));
    identity.vault.mac("recovery code", message)
}
