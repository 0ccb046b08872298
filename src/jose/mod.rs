//! Keys, JWS, DPoP proofs and client assertions.
//!
//! This module reads no clock and remembers no JWT, so whether a `jti` was seen before is for the
//! caller to decide. No error repeats text from its input.

pub mod assertion;
pub mod dpop;
#[cfg(feature = "server")]
mod issue;
mod jws;
mod key;
mod signing;
#[cfg(test)]
#[cfg(feature = "server")]
mod tests;

use aws_lc_rs::digest;
use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::Timestamp;

#[cfg(feature = "server")]
#[doc(hidden)]
pub use issue::issue;
pub use jws::{peek, verify};
pub use key::{KeyError, KeySet, PublicKey, Thumbprint};
pub use signing::{Parts, SigningKey};

/// The `alg` values that are accepted. `Ed25519` and `EdDSA` name the same thing.
pub const ALGORITHMS: [&str; 4] = ["ES256", "Ed25519", "EdDSA", "PS256"];

/// The longest `jti`, in bytes.
const MAX_JTI: usize = 256;
/// The longest proof or assertion, in bytes. One with an 8192-bit RSA key takes about half.
const MAX_JWT: usize = 8192;

/// Why a JWT could not be signed or verified.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("it is not a well-formed JWT")]
    Malformed,
    #[error("its `alg` must be one of {}", ALGORITHMS.join(", "))]
    Algorithm,
    #[error("its `typ` is not the one expected")]
    Type,
    #[error("it has a `crit` header, and no extension is supported")]
    Critical,
    #[error("no key fits its `kid` and `alg`")]
    UnknownKey,
    #[error("its signature is wrong")]
    Signature,
    #[error("a claim is missing, repeated or of the wrong type")]
    Claims,
    #[error("the key is not a P-256 or Ed25519 private key in PKCS #8 form")]
    PrivateKey,
    #[error("signing failed")]
    Signing,
}

/// The SHA-256 of `bytes`.
pub fn sha256(bytes: &[u8]) -> [u8; 32] {
    let mut hash = [0; 32];
    hash.copy_from_slice(digest::digest(&digest::SHA256, bytes).as_ref());
    hash
}

/// Unpadded base64url.
pub fn encode(bytes: impl AsRef<[u8]>) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}

/// The reverse of [`encode`]. Each value has one spelling: padding and stray bits are refused.
pub fn decode(text: &str) -> Option<Vec<u8>> {
    URL_SAFE_NO_PAD.decode(text).ok()
}

fn new_jti() -> String {
    encode(rand::random::<[u8; 16]>())
}

/// RFC 7519 §2: a NumericDate may have a fraction. One off the calendar becomes its nearest end.
fn numeric_date(seconds: f64) -> Timestamp {
    let end = if seconds < 0.0 {
        Timestamp::MIN
    } else {
        Timestamp::MAX
    };
    Timestamp::from_second(seconds as i64).unwrap_or(end)
}

/// How many whole seconds `time` is after `now`.
fn seconds_ahead(time: Timestamp, now: Timestamp) -> i64 {
    time.as_second() - now.as_second()
}
