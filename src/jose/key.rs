//! Public keys. A [`PublicKey`] has been checked and imported, and is ready to verify with.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_FIXED, ED25519, ParsedPublicKey, RSA_PSS_2048_8192_SHA256,
    RsaPublicKeyComponents,
};
use serde::de::{Error as _, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::jws::Algorithm;
use super::{decode, encode, sha256};

/// A P-256, Ed25519 or RSA key for checking signatures. In JSON it is a JWK.
#[derive(Clone, Deserialize)]
#[serde(try_from = "Jwk")]
pub struct PublicKey(Arc<Imported>);

struct Imported {
    jwk: Jwk,
    algorithm: Algorithm,
    thumbprint: Thumbprint,
    parsed: ParsedPublicKey,
}

impl PartialEq for PublicKey {
    fn eq(&self, other: &Self) -> bool {
        self.0.jwk == other.0.jwk
    }
}

/// Why a JWK cannot be used.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum KeyError {
    #[error("the JWK holds a private key; give only its public members")]
    Private,
    #[error("the JWK must be a signing key for ES256 (P-256), Ed25519 or PS256 (RSA)")]
    Unsupported,
    #[error("the JWK's `{0}` is missing, of the wrong length or not unpadded base64url")]
    Member(&'static str),
    #[error("an RSA key needs 2048 to 8192 bits, and this one has {0}")]
    RsaSize(usize),
    #[error("the JWK's numbers are not a valid public key")]
    Invalid,
    #[error("a thumbprint is a SHA-256 hash in 43 characters of base64url")]
    Thumbprint,
}

impl PublicKey {
    /// The RFC 7638 thumbprint.
    pub fn thumbprint(&self) -> Thumbprint {
        self.0.thumbprint
    }

    /// The `kid` that the key came with.
    pub fn kid(&self) -> Option<&str> {
        self.0.jwk.kid.as_deref()
    }

    /// The public half of a key of ours, labelled for a JWKS. `bytes` is as aws-lc exports it.
    pub(super) fn of_signer(algorithm: Algorithm, bytes: &[u8]) -> Result<Self, KeyError> {
        let (kty, crv, x, y) = match (algorithm, bytes) {
            (Algorithm::Es256, [UNCOMPRESSED, point @ ..]) => {
                let (x, y) = point.split_at(point.len() / 2);
                ("EC", "P-256", x, Some(y))
            }
            (Algorithm::Ed25519 | Algorithm::EdDsa, x) => ("OKP", "Ed25519", x, None),
            (Algorithm::Es256 | Algorithm::Ps256, _) => return Err(KeyError::Unsupported),
        };
        let mut key = Imported::try_from(Jwk {
            kty: kty.into(),
            crv: Some(crv.into()),
            x: Some(encode(x)),
            y: y.map(encode),
            alg: Some(algorithm.as_str().into()),
            usage: Some("sig".into()),
            ..Jwk::default()
        })?;
        key.jwk.kid = Some(key.thumbprint.to_string());
        Ok(Self(Arc::new(key)))
    }

    /// The JWK without its labels, as a proof carries it.
    pub(super) fn bare(&self) -> Jwk {
        Jwk {
            kid: None,
            alg: None,
            usage: None,
            ..self.0.jwk.clone()
        }
    }

    pub(super) fn algorithm(&self) -> Algorithm {
        self.0.algorithm
    }

    pub(super) fn parsed(&self) -> &ParsedPublicKey {
        &self.0.parsed
    }
}

impl TryFrom<Jwk> for PublicKey {
    type Error = KeyError;

    fn try_from(jwk: Jwk) -> Result<Self, KeyError> {
        jwk.try_into().map(|key| Self(Arc::new(key)))
    }
}

impl Serialize for PublicKey {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.jwk.serialize(serializer)
    }
}

impl fmt::Debug for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PublicKey({})", self.thumbprint())
    }
}

/// The first byte of a SEC 1 point that gives both coordinates.
const UNCOMPRESSED: u8 = 4;

/// A JWK as it was written, not yet checked.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Jwk {
    kty: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    crv: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    x: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    y: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    n: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    e: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    kid: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    alg: Option<String>,
    #[serde(rename = "use", skip_serializing_if = "Option::is_none")]
    usage: Option<String>,

    // The private members of RFC 7518 §6. Only their presence is kept.
    #[serde(skip_serializing)]
    d: Option<IgnoredAny>,
    #[serde(skip_serializing)]
    p: Option<IgnoredAny>,
    #[serde(skip_serializing)]
    q: Option<IgnoredAny>,
    #[serde(skip_serializing)]
    dp: Option<IgnoredAny>,
    #[serde(skip_serializing)]
    dq: Option<IgnoredAny>,
    #[serde(skip_serializing)]
    qi: Option<IgnoredAny>,
    #[serde(skip_serializing)]
    oth: Option<IgnoredAny>,
    #[serde(skip_serializing)]
    k: Option<IgnoredAny>,
}

impl Jwk {
    /// The one algorithm that this key can serve, if its labels agree.
    fn algorithm(&self) -> Option<Algorithm> {
        let algorithm = match (self.kty.as_str(), self.crv.as_deref()) {
            ("EC", Some("P-256")) => Algorithm::Es256,
            ("OKP", Some("Ed25519")) => Algorithm::Ed25519,
            ("RSA", _) => Algorithm::Ps256,
            _ => return None,
        };
        let agrees = |alg| Algorithm::named(alg).is_some_and(|alg| alg.same_as(algorithm));
        let signs = self.usage.as_deref().is_none_or(|usage| usage == "sig");
        (signs && self.alg.as_deref().is_none_or(agrees)).then_some(algorithm)
    }
}

impl TryFrom<Jwk> for Imported {
    type Error = KeyError;

    fn try_from(jwk: Jwk) -> Result<Self, KeyError> {
        let private = [jwk.d, jwk.p, jwk.q, jwk.dp, jwk.dq, jwk.qi, jwk.oth, jwk.k];
        if private.iter().any(Option::is_some) {
            return Err(KeyError::Private);
        }
        let algorithm = jwk.algorithm().ok_or(KeyError::Unsupported)?;
        // RFC 7638 §3.2: the thumbprint covers the required members, sorted, with no whitespace.
        let (parsed, canonical) = match algorithm {
            Algorithm::Es256 => {
                let (x, x_bytes) = member("x", &jwk.x, |bytes| bytes.len() == 32)?;
                let (y, y_bytes) = member("y", &jwk.y, |bytes| bytes.len() == 32)?;
                let point = [&[UNCOMPRESSED][..], &x_bytes, &y_bytes].concat();
                (
                    ParsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, point),
                    format!(r#"{{"crv":"P-256","kty":"EC","x":"{x}","y":"{y}"}}"#),
                )
            }
            Algorithm::Ed25519 | Algorithm::EdDsa => {
                let (x, bytes) = member("x", &jwk.x, |bytes| bytes.len() == 32)?;
                (
                    ParsedPublicKey::new(&ED25519, bytes),
                    format!(r#"{{"crv":"Ed25519","kty":"OKP","x":"{x}"}}"#),
                )
            }
            Algorithm::Ps256 => {
                // RFC 7518 §2: no leading zeros, so that one key has one thumbprint.
                let minimal = |bytes: &[u8]| bytes.first().is_some_and(|first| *first != 0);
                let (n, modulus) = member("n", &jwk.n, minimal)?;
                let (e, exponent) = member("e", &jwk.e, minimal)?;
                let unused = modulus.first().map_or(0, |first| first.leading_zeros());
                let bits = modulus.len() * 8 - unused as usize;
                if !(2048..=8192).contains(&bits) {
                    return Err(KeyError::RsaSize(bits));
                }
                (
                    RsaPublicKeyComponents {
                        n: modulus,
                        e: exponent,
                    }
                    .to_parsed_public_key(&RSA_PSS_2048_8192_SHA256),
                    format!(r#"{{"e":"{e}","kty":"RSA","n":"{n}"}}"#),
                )
            }
        };
        Ok(Self {
            parsed: parsed.map_err(|_| KeyError::Invalid)?,
            thumbprint: Thumbprint(sha256(canonical.as_bytes())),
            algorithm,
            jwk,
        })
    }
}

/// A base64url member, as text and as bytes.
fn member<'a>(
    name: &'static str,
    text: &'a Option<String>,
    fits: impl Fn(&[u8]) -> bool,
) -> Result<(&'a str, Vec<u8>), KeyError> {
    text.as_deref()
        .and_then(|text| Some((text, decode(text)?)))
        .filter(|(_, bytes)| fits(bytes))
        .ok_or(KeyError::Member(name))
}

/// The keys that someone signs with. In JSON it is a JWKS.
///
/// Keys for other algorithms or for encryption are passed over (RFC 7517 §5), unless the set has
/// no others. A private or broken key refuses the whole set.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct KeySet {
    pub keys: Vec<PublicKey>,
}

impl<'de> Deserialize<'de> for KeySet {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Jwks {
            keys: Vec<Jwk>,
        }

        let written = Jwks::deserialize(deserializer)?.keys;
        let any_written = !written.is_empty();
        let keys: Vec<_> = written
            .into_iter()
            .map(PublicKey::try_from)
            .filter(|key| !matches!(key, Err(KeyError::Unsupported)))
            .collect::<Result<_, _>>()
            .map_err(D::Error::custom)?;
        if any_written && keys.is_empty() {
            return Err(D::Error::custom(KeyError::Unsupported));
        }
        Ok(Self { keys })
    }
}

/// The RFC 7638 SHA-256 thumbprint of a key, written in base64url.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Thumbprint([u8; 32]);

impl Thumbprint {
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }
}

impl From<[u8; 32]> for Thumbprint {
    fn from(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }
}

impl FromStr for Thumbprint {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        let bytes = decode(text).and_then(|bytes| bytes.try_into().ok());
        bytes.map(Self).ok_or(KeyError::Thumbprint)
    }
}

impl fmt::Display for Thumbprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&encode(self.0))
    }
}

impl fmt::Debug for Thumbprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Thumbprint({self})")
    }
}

impl Serialize for Thumbprint {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Thumbprint {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?
            .parse()
            .map_err(D::Error::custom)
    }
}
