//! The DPoP proof that comes with a request to this server, and the nonces that it may need.

use axum::http::HeaderMap;
use jiff::Timestamp;

use crate::error::{Code, Error, Result};
use crate::identity::Identity;
use crate::jose::dpop::{self, Proof};

/// Seconds between nonces. Each is accepted for two such periods.
const NONCE_PERIOD: i64 = 120;

/// One of our own endpoints, as a proof must name it.
#[derive(Debug, Clone, Copy)]
pub struct Target<'a> {
    pub method: &'a str,
    /// Such as `/token`.
    pub route: &'a str,
}

impl<'a> Target<'a> {
    pub fn post(route: &'a str) -> Self {
        Self {
            method: "POST",
            route,
        }
    }
}

/// The request's proof, if it has one: signed, fresh, and for this request. The transaction that
/// relies on it spends it.
pub fn verified(
    identity: &Identity,
    headers: &HeaderMap,
    target: Target,
    access_token: Option<&str>,
    now: Timestamp,
) -> Result<Option<Proof>> {
    let mut values = headers.get_all("dpop").into_iter();
    let Some(value) = values.next() else {
        return Ok(None);
    };
    let text = value.to_str().ok().filter(|_| values.next().is_none());
    let text = text
        .ok_or_else(|| Code::InvalidDpopProof.because("send one DPoP header, holding one JWT"))?;
    let expected = dpop::Request {
        method: target.method,
        url: &identity.config.url(target.route),
        access_token,
    };
    let proof = dpop::verify(text, &expected, now);
    let proof = proof.map_err(|error| Code::InvalidDpopProof.because(error.to_string()))?;

    // Nonces come from the key file and the time, so every node accepts every node's.
    let nonce = |period: i64| identity.vault.mac("dpop nonce", period.to_be_bytes());
    let period = now.as_second() / NONCE_PERIOD;
    let is_current = |sent| {
        [period, period - 1, period + 1]
            .into_iter()
            .any(|period| nonce(period) == sent)
    };
    if identity.config.dpop_nonces && !proof.nonce().is_some_and(is_current) {
        let error =
            Code::UseDpopNonce.because("sign the proof again with the nonce in `DPoP-Nonce`");
        return Err(Error {
            nonce: Some(nonce(period)),
            ..error
        });
    }
    Ok(Some(proof))
}
