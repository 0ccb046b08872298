//! DPoP proofs (RFC 9449).
//!
//! Three checks need state and are the caller's: that the `jti` is new, that the nonce is one it
//! issued, and that the key is the one the token is bound to.

use std::sync::LazyLock;

use jiff::Timestamp;
use quick_cache::sync::Cache;
use serde::{Deserialize, Serialize};
use url::Url;

use super::jws::Unverified;
use super::{
    Error, KeyError, MAX_JTI, MAX_JWT, PublicKey, SigningKey, Thumbprint, encode, new_jti,
    numeric_date, seconds_ahead, sha256,
};

/// How many seconds a proof's date may be from ours, either way.
pub const WINDOW: i64 = 60;

const TYP: &str = "dpop+jwt";

/// Together these keep the cache of imported keys to a few MiB. A 2048-bit RSA key fits.
const CACHED_KEYS: usize = 2048;
const LONGEST_CACHED_HEADER: usize = 768;

/// The HTTP request that a proof is for.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub method: &'a str,
    /// Its query and fragment do not count.
    pub url: &'a str,
    /// With a token, the proof must carry its hash. Without, `ath` is ignored.
    pub access_token: Option<&'a str>,
}

/// A proof that is signed, fresh and made for the request.
#[derive(Debug, Clone)]
pub struct Proof {
    key: Thumbprint,
    jti: String,
    nonce: Option<String>,
    issued_at: Timestamp,
}

impl Proof {
    /// The key that signed it.
    pub fn key(&self) -> Thumbprint {
        self.key
    }

    /// From 1 to 256 bytes, chosen by the signer.
    pub fn jti(&self) -> &str {
        &self.jti
    }

    pub fn nonce(&self) -> Option<&str> {
        self.nonce.as_deref()
    }

    pub fn issued_at(&self) -> Timestamp {
        self.issued_at
    }
}

/// Why a proof was refused. The text is fit for an `error_description`.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ProofError {
    #[error("the DPoP proof is longer than {MAX_JWT} bytes")]
    TooLong,
    #[error("the DPoP proof is refused: {0}")]
    Jwt(Error),
    #[error("the DPoP proof's `typ` must be {TYP}")]
    Type,
    #[error("the DPoP proof's key is refused: {0}")]
    Key(KeyError),
    #[error("the DPoP proof has no `{0}`")]
    Missing(&'static str),
    #[error("the DPoP proof's `jti` must have 1 to {MAX_JTI} bytes")]
    Jti,
    #[error("the DPoP proof's `htm` is not this request's method")]
    Method,
    #[error("the DPoP proof's `htu` is not this request's URL")]
    Url,
    #[error(
        "the DPoP proof's `iat` is {0} s behind our clock, and the most allowed is {WINDOW} s; make a new proof, or set your clock"
    )]
    Stale(i64),
    #[error(
        "the DPoP proof's `iat` is {0} s ahead of our clock, and the most allowed is {WINDOW} s; set your clock"
    )]
    Early(i64),
    #[error("the DPoP proof's `nbf` is more than {WINDOW} s ahead of our clock")]
    NotYet,
    #[error("the DPoP proof's `ath` is not the hash of the access token")]
    TokenHash,
}

/// Checks a proof as RFC 9449 §4.3 describes.
pub fn verify(proof: &str, request: &Request, now: Timestamp) -> Result<Proof, ProofError> {
    #[derive(Deserialize)]
    struct Claims {
        jti: Option<String>,
        htm: Option<String>,
        htu: Option<String>,
        iat: Option<f64>,
        nbf: Option<f64>,
        ath: Option<String>,
        nonce: Option<String>,
    }

    if proof.len() > MAX_JWT {
        return Err(ProofError::TooLong);
    }
    let unverified = Unverified::split(proof).map_err(ProofError::Jwt)?;
    let key = signer(&unverified)?;
    let claims: Claims = unverified.verify(&key).map_err(ProofError::Jwt)?;

    let jti = claims.jti.ok_or(ProofError::Missing("jti"))?;
    if !(1..=MAX_JTI).contains(&jti.len()) {
        return Err(ProofError::Jti);
    }
    if claims.htm.ok_or(ProofError::Missing("htm"))? != request.method {
        return Err(ProofError::Method);
    }
    if !same_target(&claims.htu.ok_or(ProofError::Missing("htu"))?, request.url) {
        return Err(ProofError::Url);
    }
    let issued_at = numeric_date(claims.iat.ok_or(ProofError::Missing("iat"))?);
    match seconds_ahead(issued_at, now) {
        ahead if ahead > WINDOW => return Err(ProofError::Early(ahead)),
        ahead if ahead < -WINDOW => return Err(ProofError::Stale(-ahead)),
        _ => {}
    }
    // FAPI 2.0 §5.3.2.1 bounds `nbf` in any JWT that has one.
    if claims
        .nbf
        .is_some_and(|nbf| seconds_ahead(numeric_date(nbf), now) > WINDOW)
    {
        return Err(ProofError::NotYet);
    }
    if let Some(token) = request.access_token
        && claims.ath.ok_or(ProofError::Missing("ath"))? != token_hash(token)
    {
        return Err(ProofError::TokenHash);
    }
    Ok(Proof {
        key: key.thumbprint(),
        jti,
        nonce: claims.nonce,
        issued_at,
    })
}

/// The key in a proof's header, if the header is acceptable.
fn signer(proof: &Unverified) -> Result<PublicKey, ProofError> {
    // All proofs by one key have the same header, so it is parsed and its key imported only once.
    static BY_HEADER: LazyLock<Cache<String, PublicKey>> =
        LazyLock::new(|| Cache::new(CACHED_KEYS));

    if let Some(key) = BY_HEADER.get(proof.header) {
        return Ok(key);
    }
    let mut header = proof.header(Some(TYP)).map_err(|error| match error {
        Error::Type => ProofError::Type,
        other => ProofError::Jwt(other),
    })?;
    let jwk = header.jwk.take().ok_or(ProofError::Missing("jwk"))?;
    let key = PublicKey::try_from(jwk).map_err(ProofError::Key)?;
    if !header.suits(&key) {
        return Err(ProofError::Jwt(Error::UnknownKey));
    }
    if proof.header.len() <= LONGEST_CACHED_HEADER {
        BY_HEADER.insert(proof.header.to_owned(), key.clone());
    }
    Ok(key)
}

/// Makes a proof for one request.
pub fn sign(
    key: &SigningKey,
    request: &Request,
    nonce: Option<&str>,
    now: Timestamp,
) -> Result<String, Error> {
    #[derive(Serialize)]
    struct Claims<'a> {
        jti: String,
        htm: &'a str,
        htu: &'a str,
        iat: i64,
        #[serde(skip_serializing_if = "Option::is_none")]
        ath: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        nonce: Option<&'a str>,
    }

    let claims = Claims {
        jti: new_jti(),
        htm: request.method,
        htu: without_query(request.url),
        iat: now.as_second(),
        ath: request.access_token.map(token_hash),
        nonce,
    };
    let jwk = serde_json::to_value(key.public().bare()).map_err(|_| Error::Signing)?;
    key.sign_with(TYP, ("jwk", jwk), &claims)
}

fn token_hash(token: &str) -> String {
    encode(sha256(token.as_bytes()))
}

fn without_query(url: &str) -> &str {
    url.split_once(['?', '#']).map_or(url, |(target, _)| target)
}

/// RFC 9449 §4.3: compare without query and fragment, normalised as in RFC 3986 §6.2.2 and §6.2.3.
fn same_target(htu: &str, url: &str) -> bool {
    let (htu, url) = (without_query(htu), without_query(url));
    htu == url || normalised(htu).is_some_and(|htu| Some(htu) == normalised(url))
}

/// `Url` sees to case, default ports, dot segments and the empty path; percent-escapes are left.
fn normalised(url: &str) -> Option<String> {
    // `Url` would mend these as a browser does, but no URI has them.
    if url.contains(|c: char| c == '\\' || c == ' ' || c.is_control()) {
        return None;
    }
    let url = Url::parse(url).ok()?;
    let mut pieces = url.as_str().split('%');
    let mut normal = pieces.next()?.to_owned();
    for piece in pieces {
        let (hex, rest) = piece.split_at_checked(2)?;
        match char::from(u8::from_str_radix(hex, 16).ok()?) {
            plain if plain.is_ascii_alphanumeric() || "-._~".contains(plain) => normal.push(plain),
            _ => normal.extend(["%", &hex.to_ascii_uppercase()]),
        }
        normal.push_str(rest);
    }
    Some(normal)
}
