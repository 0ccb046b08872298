//! Client assertions for `private_key_jwt` (RFC 7523). The caller sees to it that each is used once.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use super::{Error, KeySet, MAX_JTI, MAX_JWT, SigningKey, new_jti, numeric_date, seconds_ahead};

/// How far ahead `exp` may be, in seconds. It bounds how long a `jti` must be remembered.
const MAX_LIFE: i64 = 600;
/// How far ahead `iat` and `nbf` may be. FAPI 2.0 §5.3.2.1 leaves 10 to 60 seconds to us.
const MAX_SKEW: i64 = 30;
/// How long the assertions that we sign live.
const LIFE: i64 = 60;

/// An assertion that the client signed, for us, and that has not expired.
#[derive(Debug, Clone)]
pub struct Assertion {
    jti: String,
    expires_at: Timestamp,
}

impl Assertion {
    /// From 1 to 256 bytes, chosen by the client.
    pub fn jti(&self) -> &str {
        &self.jti
    }

    /// From this moment on it is refused.
    pub fn expires_at(&self) -> Timestamp {
        self.expires_at
    }
}

/// Why an assertion was refused. The text is fit for an `error_description`.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum AssertionError {
    #[error("the client assertion is longer than {MAX_JWT} bytes")]
    TooLong,
    #[error("the client assertion is refused: {0}")]
    Jwt(Error),
    #[error("the client assertion has no `{0}`")]
    Missing(&'static str),
    #[error("the client assertion's `iss` and `sub` must both be the client id")]
    Client,
    #[error("the client assertion's `aud` must be the issuer alone, as a string, not an endpoint")]
    Audience,
    #[error("the client assertion's `jti` must have 1 to {MAX_JTI} bytes")]
    Jti,
    #[error("the client assertion has expired by our clock")]
    Expired,
    #[error("the client assertion's `exp` must be at most {MAX_LIFE} s ahead of our clock")]
    LongLived,
    #[error("the client assertion's `{0}` is more than {MAX_SKEW} s ahead of our clock")]
    Early(&'static str),
}

#[derive(Deserialize)]
struct Claims {
    iss: Option<String>,
    sub: Option<String>,
    aud: Option<Audience>,
    jti: Option<String>,
    exp: Option<f64>,
    iat: Option<f64>,
    nbf: Option<f64>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Audience {
    One(String),
    List(Vec<String>),
}

/// Checks an assertion against the client's keys. `strict` refuses even a one-element `aud` array,
/// as FAPI 2.0 does.
pub fn verify(
    jwt: &str,
    keys: &KeySet,
    client_id: &str,
    issuer: &str,
    strict: bool,
    now: Timestamp,
) -> Result<Assertion, AssertionError> {
    use AssertionError::Missing;

    if jwt.len() > MAX_JWT {
        return Err(AssertionError::TooLong);
    }
    let claims: Claims = super::verify(jwt, keys, None).map_err(AssertionError::Jwt)?;
    if claims.iss.ok_or(Missing("iss"))? != client_id
        || claims.sub.ok_or(Missing("sub"))? != client_id
    {
        return Err(AssertionError::Client);
    }
    // 7523bis §4: with any other audience, another server could replay it here.
    let for_us = match claims.aud.ok_or(Missing("aud"))? {
        Audience::One(audience) => audience == issuer,
        Audience::List(audiences) => !strict && audiences == [issuer],
    };
    if !for_us {
        return Err(AssertionError::Audience);
    }
    let jti = claims.jti.ok_or(Missing("jti"))?;
    if !(1..=MAX_JTI).contains(&jti.len()) {
        return Err(AssertionError::Jti);
    }
    let expires_at = numeric_date(claims.exp.ok_or(Missing("exp"))?);
    match seconds_ahead(expires_at, now) {
        ..=0 => return Err(AssertionError::Expired),
        1..=MAX_LIFE => {}
        _ => return Err(AssertionError::LongLived),
    }
    for (name, date) in [("iat", claims.iat), ("nbf", claims.nbf)] {
        if date.is_some_and(|date| seconds_ahead(numeric_date(date), now) > MAX_SKEW) {
            return Err(AssertionError::Early(name));
        }
    }
    Ok(Assertion { jti, expires_at })
}

/// Makes an assertion for one request.
pub fn sign(
    key: &SigningKey,
    client_id: &str,
    issuer: &str,
    now: Timestamp,
) -> Result<String, Error> {
    let claims = json!({
        "iss": client_id,
        "sub": client_id,
        "aud": issuer,
        "jti": new_jti(),
        "iat": now.as_second(),
        "exp": now.as_second() + LIFE,
    });
    key.sign("client-authentication+jwt", &claims)
}
