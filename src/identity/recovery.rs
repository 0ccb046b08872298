//! Recovery codes. Each stands in for a lost factor once, and only its keyed digest is stored.

use super::factors::Change;
use super::local::normal_code;
use super::session::Session;
use crate::app::App;
use crate::error::{Code, Result};
use crate::grant::PersonId;
use crate::secret;
use crate::store::accounts::Factors;

const CODES: usize = 10;
/// Letters alone, so that a code is never taken for an app's. None looks like another.
const ALPHABET: &[u8] = b"abcdefghjkmnpqrstuvwxyz";

/// Makes new codes, and ends the old ones.
pub async fn replace(app: &App, session: &Session) -> Result<Vec<String>> {
    let mut change = Change::begin(app, session).await?;
    if !change.factors.any() {
        return Err(Code::InvalidRequest.because("Add a passkey or an authenticator app first."));
    }
    let codes = renew(app, change.person, &mut change.factors);
    change.commit(app, "recovery_codes_replaced").await?;
    Ok(codes)
}

pub(super) fn renew(app: &App, person: PersonId, factors: &mut Factors) -> Vec<String> {
    let code = |_| [(); 4].map(|()| secret::code(ALPHABET, 4)).join("-");
    let codes: Vec<_> = (0..CODES).map(code).collect();
    factors.recovery = codes.iter().map(|code| digest(app, person, code)).collect();
    codes
}

/// Whether `code` is one of the unused ones. If so, it no longer is.
pub(super) fn spend(app: &App, person: PersonId, factors: &mut Factors, code: &str) -> bool {
    let (digest, before) = (digest(app, person, code), factors.recovery.len());
    factors.recovery.retain(|kept| !secret::same(kept, &digest));
    factors.recovery.len() < before
}

fn digest(app: &App, person: PersonId, code: &str) -> String {
    let message = format!("{person} {}", normal_code(code));
    app.vault.mac("recovery code", message)
}
