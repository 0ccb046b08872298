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
    let unverified = Unverified::split(jwt)?;
    let header = unverified.header(typ)?;
    let mut outcome = Err(Error::UnknownKey);
    for key in &keys.keys {
        let kids = header.kid.as_deref().zip(key.kid());
        if kids.is_none_or(|(asked, own)| asked == own) && header.suits(key) {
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
    object(&decode(Unverified::split(jwt).ok()?.claims)?)
}

/// The parts of a JWS, still in base64url.
pub(super) struct Unverified<'a> {
    pub(super) header: &'a str,
    claims: &'a str,
    /// The header and the claims together, which is what the signature covers.
    signed: &'a str,
    signature: &'a str,
}

/// A header whose `alg`, `typ` and `crit` are acceptable.
pub(super) struct Header {
    algorithm: Algorithm,
    kid: Option<String>,
    pub(super) jwk: Option<Jwk>,
}

impl Header {
    pub(super) fn suits(&self, key: &PublicKey) -> bool {
        key.algorithm().same_as(self.algorithm)
    }
}

impl<'a> Unverified<'a> {
    pub(super) fn split(jwt: &'a str) -> Result<Self, Error> {
        let (signed, signature) = jwt.rsplit_once('.').ok_or(Error::Malformed)?;
        let (header, claims) = signed.split_once('.').ok_or(Error::Malformed)?;
        if claims.contains('.') {
            return Err(Error::Malformed);
        }
        Ok(Self {
            header,
            claims,
            signed,
            signature,
        })
    }

    pub(super) fn header(&self, typ: Option<&str>) -> Result<Header, Error> {
        #[derive(Deserialize)]
        struct Written {
            alg: Option<String>,
            typ: Option<String>,
            kid: Option<String>,
            jwk: Option<Jwk>,
            crit: Option<IgnoredAny>,
        }

        let header = decode(self.header).and_then(|json| object::<Written>(&json));
        let header = header.ok_or(Error::Malformed)?;
        let algorithm = header.alg.as_deref().and_then(Algorithm::named);
        let algorithm = algorithm.ok_or(Error::Algorithm)?;
        if typ.is_some_and(|typ| !header.typ.is_some_and(|given| is_type(&given, typ))) {
            return Err(Error::Type);
        }
        if header.crit.is_some() {
            return Err(Error::Critical);
        }
        Ok(Header {
            algorithm,
            kid: header.kid,
            jwk: header.jwk,
        })
    }

    /// The claims, if `key` signed them. It must be one that the header [suits](Header::suits).
    pub(super) fn verify<C: DeserializeOwned>(&self, key: &PublicKey) -> Result<C, Error> {
        let (claims, signature) = decode(self.claims)
            .zip(decode(self.signature))
            .ok_or(Error::Malformed)?;
        key.parsed()
            .verify_sig(self.signed.as_bytes(), &signature)
            .map_err(|_| Error::Signature)?;
        object(&claims).ok_or(Error::Claims)
    }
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
