//! Verifying a compact JWS. josekit handles the format and aws-lc-rs the mathematics.

use josekit::JoseError;
use josekit::jws::{self, JwsAlgorithm, JwsVerifier};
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
    jwt: &'a str,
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

        let header: Header = parts(jwt)
            .and_then(|[header, ..]| object(&decode(header)?))
            .ok_or(Error::Malformed)?;
        let algorithm = header.alg.as_deref().and_then(Algorithm::named);
        let algorithm = algorithm.ok_or(Error::Algorithm)?;
        if typ.is_some_and(|typ| !header.typ.is_some_and(|given| is_type(&given, typ))) {
            return Err(Error::Type);
        }
        if header.crit.is_some() {
            return Err(Error::Critical);
        }
        Ok(Self {
            jwt,
            algorithm,
            kid: header.kid,
            jwk: header.jwk,
        })
    }

    pub(super) fn verify<C: DeserializeOwned>(&self, key: &PublicKey) -> Result<C, Error> {
        if !key.algorithm().same_as(self.algorithm) {
            return Err(Error::UnknownKey);
        }
        let verifier = Verifier {
            key: key.clone(),
            algorithm: self.algorithm,
        };
        match jws::deserialize_compact(self.jwt, &verifier) {
            Ok((claims, _)) => object(&claims).ok_or(Error::Claims),
            Err(JoseError::InvalidSignature(_)) => Err(Error::Signature),
            Err(_) => Err(Error::Malformed),
        }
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

impl JwsAlgorithm for Algorithm {
    fn name(&self) -> &str {
        self.as_str()
    }

    fn box_clone(&self) -> Box<dyn JwsAlgorithm> {
        Box::new(*self)
    }
}

#[derive(Debug, Clone)]
struct Verifier {
    key: PublicKey,
    /// As the header spells it.
    algorithm: Algorithm,
}

impl JwsVerifier for Verifier {
    fn algorithm(&self) -> &dyn JwsAlgorithm {
        &self.algorithm
    }

    fn key_id(&self) -> Option<&str> {
        None
    }

    fn verify(&self, message: &[u8], signature: &[u8]) -> Result<(), JoseError> {
        let verified = self.key.parsed().verify_sig(message, signature);
        verified.map_err(|error| JoseError::InvalidSignature(error.into()))
    }

    fn box_clone(&self) -> Box<dyn JwsVerifier> {
        Box::new(self.clone())
    }
}
