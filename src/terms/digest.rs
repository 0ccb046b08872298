//! Hashes that anyone can recompute from the JSON alone.

use aws_lc_rs::digest::{SHA256, digest};
use serde::Serialize;

use super::Entry;

/// The hash of a version: SHA-256 of its entries in RFC 8785 form, in lower-case hex.
pub fn hash(entries: &[Entry]) -> String {
    canonical_digest(&entries)
}

/// SHA-256 of any value in RFC 8785 form, in lower-case hex.
///
/// # Panics
///
/// If the value is not JSON: a map whose keys are not strings, say.
pub fn canonical_digest(value: &impl Serialize) -> String {
    // Going through `Value` opens up JSON that was rendered beforehand, such as an entry's.
    let canonical = serde_json::to_value(value).and_then(|v| serde_json_canonicalizer::to_vec(&v));
    sha256_hex(&canonical.expect("only JSON values are hashed"))
}

pub(super) fn sha256_hex(bytes: &[u8]) -> String {
    let digest = digest(&SHA256, bytes);
    let nibbles = digest
        .as_ref()
        .iter()
        .flat_map(|byte| [byte >> 4, byte & 15]);
    nibbles
        .filter_map(|nibble| char::from_digit(nibble.into(), 16))
        .collect()
}
