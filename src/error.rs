//! Why a request failed, in the words of the RFCs. `web` maps each code to its HTTP status.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::secret::VaultError;
use crate::store::StoreError;
use crate::wire::Problem;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
#[error("{description}")]
pub struct Error {
    pub code: Code,
    /// For the caller. It names the cause and, where it can, the fix.
    pub description: Cow<'static, str>,
    /// With [`Code::InvalidAuthorizationDetails`].
    pub problems: Vec<Problem>,
    /// With [`Code::UseDpopNonce`].
    pub nonce: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    AccessDenied,
    AuthorizationPending,
    /// What the caller saw has changed since.
    Conflict,
    ExpiredToken,
    InvalidAuthorizationDetails,
    InvalidBindingMessage,
    InvalidClient,
    InvalidClientMetadata,
    InvalidDpopProof,
    InvalidGrant,
    InvalidGrantId,
    InvalidRedirectUri,
    InvalidRequest,
    InvalidRequestUri,
    InvalidScope,
    InvalidTarget,
    InvalidToken,
    /// The person must sign in afresh.
    LoginRequired,
    MethodNotAllowed,
    NotFound,
    RequestNotSupported,
    RequestTimeout,
    RequestTooLarge,
    ServerError,
    SlowDown,
    TemporarilyUnavailable,
    TooManyRequests,
    UnauthorizedClient,
    UnknownUserId,
    UnsupportedGrantType,
    UnsupportedResponseType,
    UseDpopNonce,
}

impl Code {
    pub fn because(self, description: impl Into<Cow<'static, str>>) -> Error {
        Error {
            code: self,
            description: description.into(),
            problems: Vec::new(),
            nonce: None,
        }
    }

    /// As it is written in `error`.
    pub fn name(self) -> String {
        serde_json::json!(self)
            .as_str()
            .unwrap_or_default()
            .to_owned()
    }
}

impl Error {
    /// The description in the characters that RFC 6749 §5.2 allows, and of a length fit for a URL.
    pub fn printable(&self) -> String {
        let plain = |c| match c {
            '"' => '\'',
            ' '..='~' if c != '\\' => c,
            _ => '?',
        };
        self.description.chars().take(1000).map(plain).collect()
    }

    /// A fault of ours. The log gets the cause and the caller does not.
    pub fn internal(cause: impl std::fmt::Display) -> Self {
        tracing::error!(cause = cause.to_string(), "a request failed");
        Code::ServerError.because("the server failed; its log has the cause")
    }
}

impl From<StoreError> for Error {
    /// Fails closed, and never with `invalid_grant`, on which clients throw their tokens away.
    fn from(cause: StoreError) -> Self {
        tracing::error!(cause = cause.to_string(), "the store failed");
        Code::TemporarilyUnavailable.because("the database is unavailable; try again shortly")
    }
}

impl From<VaultError> for Error {
    fn from(cause: VaultError) -> Self {
        match cause {
            // Only a command runs without its key file, and its operator can mend that.
            VaultError::Locked(why) => Code::Conflict.because(why),
            cause => Self::internal(cause),
        }
    }
}

impl From<Vec<Problem>> for Error {
    fn from(problems: Vec<Problem>) -> Self {
        let each = problems.iter().map(|problem| match problem.path.as_str() {
            "/" => problem.message.clone(),
            path => format!("{path}: {}", problem.message),
        });
        let description = each.collect::<Vec<_>>().join("; ");
        Self {
            problems,
            ..Code::InvalidAuthorizationDetails.because(description)
        }
    }
}
