//! Verifying a compact JWS (RFC 7515 §5.2), for the server and its clients alike.

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::key::Jwk;
use super::{Error, KeySet, PublicKey, decode};

/// The claims of `jwt`, if one of `keys` signed it and its header has the given `typ`.
///
/// What the claims say, `exp` included, is for the caller to check.
pub fn verify<C: DeserializeOwned>(
    jwt: &str,
    keys: &KeySet,
    typ: Option<&str>,
) -> Result<C, Error> {
    let unverified = Unverified::parse(jwt, typ)?;
    let kid = unverified.kid.as_deref();
    let mut outcome = Err(Error::UnknownKey);
    for key in &keys.keys {
        let named = kid.zip(key.kid()).is_none_or(|(asked, own)| asked == own);
        if named && key.algorithm().same_as(unverified.algorithm) {
            outcome = unverified.verify(key);
            if !matches!(outcome, Err(Error::Signature)) {
                break;
            }
        }
    }
    outcome
}

/// The claims of `jwt`, **unverified**: good only for finding the key to verify it with.
pub fn peek<C: DeserializeOwned>(jwt: &str) -> Option<C> {
    let [_, claims, _] = parts(jwt)?;
    object(&decode(claims)?)
}

/// A JWS whose header is acceptable, and whose signature has yet to be checked.
pub(super) struct Unverified<'a> {
    /// The header and claims as they were written, which is what the signature covers.
    signed: &'a str,
    claims: Vec<u8>,
    signature: Vec<u8>,
    algorithm: Algorithm,
    kid: Option<String>,
    pub(super) jwk: Option<Jwk>,
}

impl<'a> Unverified<'a> {
    pub(super) fn parse(jwt: &'a str, typ: Option<&str>) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Header {
            alg: Option<String>,
            typ: Option<String>,
            kid: Option<String>,
            jwk: Option<Jwk>,
            crit: Option<IgnoredAny>,
        }

        let encoded = parts(jwt).ok_or(Error::Malformed)?;
        let [Some(header), Some(claims), Some(signature)] = encoded.map(decode) else {
            return Err(Error::Malformed);
        };
        let header: Header = object(&header).ok_or(Error::Malformed)?;
        let algorithm = header.alg.as_deref().and_then(Algorithm::named);
        let algorithm = algorithm.ok_or(Error::Algorithm)?;
        if typ.is_some_and(|typ| !header.typ.is_some_and(|given| is_type(&given, typ))) {
            return Err(Error::Type);
        }
        if header.crit.is_some() {
            return Err(Error::Critical);
        }
        Ok(Self {
            signed: &jwt[..encoded[0].len() + 1 + encoded[1].len()],
            claims,
            signature,
            algorithm,
            kid: header.kid,
            jwk: header.jwk,
        })
    }

    pub(super) fn verify<C: DeserializeOwned>(&self, key: &PublicKey) -> Result<C, Error> {
        if !key.algorithm().same_as(self.algorithm) {
            return Err(Error::UnknownKey);
        }
        key.parsed()
            .verify_sig(self.signed.as_bytes(), &self.signature)
            .map_err(|_| Error::Signature)?;
        object(&self.claims).ok_or(Error::Claims)
    }
}

fn parts(jwt: &str) -> Option<[&str; 3]> {
    let mut parts = jwt.split('.');
    let three = [parts.next()?, parts.next()?, parts.next()?];
    parts.next().is_none().then_some(three)
}

/// Parses a JSON object. Left alone, serde would also fill a struct from an array.
fn object<T: DeserializeOwned>(json: &[u8]) -> Option<T> {
    json.trim_ascii_start()
        .starts_with(b"{")
        .then(|| serde_json::from_slice(json).ok())?
}

/// RFC 7515 §4.1.9: `typ` is a media type, in any case, with or without `application/`.
fn is_type(given: &str, expected: &str) -> bool {
    let (top, subtype) = given.split_once('/').unwrap_or(("application", given));
    top.eq_ignore_ascii_case("application") && subtype.eq_ignore_ascii_case(expected)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Algorithm {
    Es256,
    Ed25519,
    /// The older name of `Ed25519`.
    EdDsa,
    Ps256,
}

impl Algorithm {
    pub(super) fn named(name: &str) -> Option<Self> {
        [Self::Es256, Self::Ed25519, Self::EdDsa, Self::Ps256]
            .into_iter()
            .find(|algorithm| algorithm.as_str() == name)
    }

    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Es256 => "ES256",
            Self::Ed25519 => "Ed25519",
            Self::EdDsa => "EdDSA",
            Self::Ps256 => "PS256",
        }
    }

    pub(super) fn same_as(self, other: Self) -> bool {
        let edwards = |algorithm| matches!(algorithm, Self::Ed25519 | Self::EdDsa);
        self == other || edwards(self) && edwards(other)
    }
}
