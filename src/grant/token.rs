//! Tokens: short-lived pointers to a delegation. Only a digest of each is stored.
//!
//! A token is a prefix for its kind and the base64url of a grant id, a time and 208 random bits. A
//! JWT access token carries the same as its `jti`. The time leads the stored key, so new rows are
//! appended. The grant id lets a revocation or a retry find its grant after the row has gone; it is
//! a hint, and proves nothing.

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{DelegationId, GrantId, Service};
use crate::jose::{self, Thumbprint};
use crate::secret;

/// What is known about a token.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Token {
    pub kind: TokenKind,
    /// The client that it was issued to. For a handoff, the parent.
    pub client: String,
    /// Absent only on a client-credentials token.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delegation: Option<DelegationId>,
    /// The grant's version at issue. An amendment ends the root's older tokens.
    pub version: u32,
    /// An access token's one audience.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub audience: Option<String>,
    pub binding: Binding,
    pub issued_at: Timestamp,
    pub expires_at: Timestamp,
    /// A Bearer refresh token that has been replaced.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub rotated: bool,
    /// How many Bearer refresh tokens this one has replaced, one after another.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub rotations: u32,
}

fn is_zero(number: &u32) -> bool {
    *number == 0
}

impl Token {
    /// Its `token_type`.
    pub fn token_type(&self) -> &'static str {
        match (self.kind, self.binding) {
            (TokenKind::Handoff, _) => "N_A",
            (_, Binding::Bearer) => "Bearer",
            (_, Binding::Key(_) | Binding::Client) => "DPoP",
        }
    }

    /// An amendment ends the root's older tokens. `root_version` is `None` below the root.
    pub fn is_replaced(&self, root_version: Option<u32>) -> bool {
        root_version.is_some_and(|version| version != self.version)
    }

    /// Whether it is neither expired nor replaced.
    pub fn is_current(&self, root_version: Option<u32>, now: Timestamp) -> bool {
        now < self.expires_at && !self.is_replaced(root_version)
    }

    /// Whether it is an access token for `service`, of a sort that is allowed there.
    pub fn opens(&self, service: &Service, allows_bearer: bool) -> bool {
        self.kind == TokenKind::Access
            && self.audience.as_ref() == Some(&service.resource)
            && (self.binding != Binding::Bearer || allows_bearer)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TokenKind {
    Access,
    Refresh,
    Handoff,
    /// From client credentials, for calling this server.
    Client,
}

impl TokenKind {
    const ALL: [Self; 4] = [Self::Access, Self::Refresh, Self::Handoff, Self::Client];

    /// Lets secret scanners, and us, tell a token's kind at a glance.
    const fn prefix(self) -> &'static str {
        match self {
            Self::Access => "mat_",
            Self::Refresh => "mrt_",
            Self::Handoff => "mho_",
            Self::Client => "mct_",
        }
    }
}

/// What must be proved to use a token.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Binding {
    Key(Thumbprint),
    /// The client's credentials and a proof by any key (RFC 9449 §5).
    Client,
    Bearer,
}

impl Binding {
    pub fn key(self) -> Option<Thumbprint> {
        match self {
            Self::Key(key) => Some(key),
            Self::Client | Self::Bearer => None,
        }
    }
}

const GRANT: usize = 16;
const TIME: usize = 6;
const RANDOM: usize = 26;

/// A token's text, new or as a caller sent it.
pub struct Presented {
    pub kind: TokenKind,
    pub key: TokenKey,
    pub grant_hint: GrantId,
}

impl Presented {
    /// `None` if this server cannot have issued `text`.
    pub fn parse(text: &str) -> Option<Self> {
        #[derive(Deserialize)]
        struct Claims {
            jti: String,
        }
        if text.contains('.') {
            Self::locate(&jose::peek::<Claims>(text)?.jti, text)
        } else {
            Self::locate(text, text)
        }
    }

    fn locate(opaque: &str, whole: &str) -> Option<Self> {
        let strip = |kind: TokenKind| Some((kind, opaque.strip_prefix(kind.prefix())?));
        let (kind, encoded) = TokenKind::ALL.into_iter().find_map(strip)?;
        let mut bytes = [0; GRANT + TIME + RANDOM];
        if URL_SAFE_NO_PAD.decode_slice(encoded, &mut bytes).ok()? != bytes.len() {
            return None;
        }
        let (grant, rest) = bytes.split_first_chunk::<GRANT>()?;
        let mut key = jose::sha256(whole.as_bytes());
        key[..TIME].copy_from_slice(&rest[..TIME]);
        Some(Self {
            kind,
            key: TokenKey(key),
            grant_hint: GrantId(Uuid::from_bytes(*grant)),
        })
    }
}

/// A token that has just been made. Its text exists only here and in the response.
pub struct Minted {
    pub text: String,
    pub key: TokenKey,
}

impl Minted {
    pub fn new(kind: TokenKind, grant: Option<GrantId>) -> Self {
        Self::of(kind, grant, Uuid::now_v7().as_bytes(), secret::bytes())
    }

    /// The one refresh token that `handoff` leads to. `secret` is derived from the handoff's key.
    pub fn for_handoff(grant: GrantId, handoff: TokenKey, secret: &str) -> Self {
        Self::of(
            TokenKind::Refresh,
            Some(grant),
            &handoff.0,
            jose::sha256(secret.as_bytes()),
        )
    }

    /// `time` begins with the time of issue.
    fn of(kind: TokenKind, grant: Option<GrantId>, time: &[u8], secret: [u8; 32]) -> Self {
        let grant = grant.map_or(Uuid::nil(), |grant| grant.0);
        let bytes = [grant.as_bytes(), &time[..TIME], &secret[..RANDOM]].concat();
        let mut text = kind.prefix().to_owned();
        URL_SAFE_NO_PAD.encode_string(bytes, &mut text);
        let key = Presented::locate(&text, &text)
            .expect("it was just made in this form")
            .key;
        Self { text, key }
    }

    /// Replaces this token with a JWT whose `jti` it is. The `jti` alone is no token.
    pub fn inside(self, jwt: String) -> Self {
        let key = Presented::locate(&self.text, &jwt)
            .expect("it was just made in this form")
            .key;
        Self { text: jwt, key }
    }
}

/// The time of issue, then 208 bits of the token's SHA-256.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct TokenKey([u8; 32]);

/// Base64 with its alphabet in ASCII order, so that keys sort by time as text too.
const SORTED: base64::engine::GeneralPurpose = base64::engine::GeneralPurpose::new(
    &base64::alphabet::CRYPT,
    base64::engine::general_purpose::NO_PAD,
);

impl fmt::Display for TokenKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        base64::display::Base64Display::new(&self.0, &SORTED).fmt(f)
    }
}

impl FromStr for TokenKey {
    type Err = base64::DecodeSliceError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut key = [0; 32];
        SORTED.decode_slice(text, &mut key)?;
        Ok(Self(key))
    }
}

impl From<TokenKey> for String {
    fn from(key: TokenKey) -> Self {
        key.to_string()
    }
}

impl TryFrom<String> for TokenKey {
    type Error = base64::DecodeSliceError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}
