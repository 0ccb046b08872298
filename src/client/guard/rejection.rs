//! Why a service turns a request away, and how it says so.

use axum::http::header::{CACHE_CONTROL, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Json, Response};
use serde_json::{Value, json};

use super::Guard;
use crate::client::Error;
use crate::jose;
use crate::wire::{Attempt, ErrorBody, ReasonCode, Refusal, Repeated, RepeatedError};

/// The longest `authorization_remediation`. Proxies refuse large headers, and the body has it all.
const MAX_REMEDIATION: usize = 3000;

/// A request that must not go ahead. Return it from the handler: it is the right response.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Rejection {
    /// 401.
    #[error("send an access token in the Authorization header")]
    NoToken,
    /// 400.
    #[error("{0}")]
    InvalidRequest(String),
    /// 401.
    #[error("{0}")]
    InvalidToken(&'static str),
    /// 401.
    #[error("{0}")]
    InvalidProof(String),
    /// 403, with the gate's reasons.
    #[error("the gate refused the operation")]
    Refused(Refusal),
    /// 409: the idempotency key was used before.
    #[error("the operation was attempted before")]
    AlreadyAttempted(Box<Attempt>),
    /// 409: the idempotency key was used for another operation.
    #[error("the idempotency key belongs to another operation")]
    KeyConflict(Box<Attempt>),
    /// 503: the permit's `submit_by` passed, and the attempt failed.
    #[error(
        "the operation could not be submitted in time and was not done; try with a new idempotency key"
    )]
    TooLate,
    /// 503: the server gave no usable answer. The cause is logged, and not told to the agent.
    #[error("authorization cannot be checked now, so nothing was done")]
    Unavailable(#[source] Error),
    /// 500: a mistake in the service's code.
    #[error("{0}")]
    Misused(&'static str),
}

impl From<Error> for Rejection {
    fn from(error: Error) -> Self {
        match error {
            Error::Refused(refusal) => Self::Refused(refusal),
            Error::AlreadyAttempted(attempt) => Self::AlreadyAttempted(attempt),
            Error::KeyConflict(attempt) => Self::KeyConflict(attempt),
            // Such as a missing idempotency key, which the agent can mend.
            Error::Rejected {
                code, description, ..
            } if code == "invalid_request" => Self::InvalidRequest(description),
            other => Self::Unavailable(other),
        }
    }
}

/// Left on a response for the layer, which knows the settings that a challenge needs.
#[derive(Clone)]
enum Challenge {
    Plain,
    Error(&'static str, String),
    Remediation(Vec<Value>),
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        let description = self.to_string();
        let failure = |status: StatusCode, code: &str| {
            let body = ErrorBody {
                error: code.into(),
                error_description: description.clone(),
                problems: Vec::new(),
            };
            (status, Json(body)).into_response()
        };
        let unauthorized = |code| {
            (
                failure(StatusCode::UNAUTHORIZED, code),
                Some(Challenge::Error(code, description.clone())),
            )
        };
        let repeated = |error, attempt| {
            (StatusCode::CONFLICT, Json(Repeated { error, attempt })).into_response()
        };
        let unavailable = || {
            (
                [(RETRY_AFTER, "1")],
                failure(StatusCode::SERVICE_UNAVAILABLE, "temporarily_unavailable"),
            )
                .into_response()
        };

        let (mut response, challenge) = match self {
            // RFC 6750 §3.1: the challenge has no error code when nothing was sent.
            Self::NoToken => (
                failure(StatusCode::UNAUTHORIZED, "unauthorized"),
                Some(Challenge::Plain),
            ),
            Self::InvalidRequest(_) => (failure(StatusCode::BAD_REQUEST, "invalid_request"), None),
            Self::InvalidToken(_) => unauthorized("invalid_token"),
            Self::InvalidProof(_) => unauthorized("invalid_dpop_proof"),
            Self::Refused(refusal) => {
                let ungranted = refusal
                    .reasons
                    .iter()
                    .any(|reason| reason.code == ReasonCode::ActionNotGranted);
                let challenge = if refusal.authorization_details.is_empty() {
                    ungranted.then(|| Challenge::Error("insufficient_scope", description.clone()))
                } else {
                    Some(Challenge::Remediation(
                        refusal.authorization_details.clone(),
                    ))
                };
                (
                    (StatusCode::FORBIDDEN, Json(refusal)).into_response(),
                    challenge,
                )
            }
            Self::AlreadyAttempted(attempt) => {
                (repeated(RepeatedError::AlreadyAttempted, *attempt), None)
            }
            Self::KeyConflict(attempt) => {
                (repeated(RepeatedError::IdempotencyConflict, *attempt), None)
            }
            Self::TooLate => (unavailable(), None),
            Self::Unavailable(error) => {
                tracing::error!(
                    ?error,
                    "a request was refused because it could not be checked"
                );
                (unavailable(), None)
            }
            Self::Misused(mistake) => {
                tracing::error!("{mistake}");
                (
                    failure(StatusCode::INTERNAL_SERVER_ERROR, "server_error"),
                    None,
                )
            }
        };
        response
            .headers_mut()
            .insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        if let Some(challenge) = challenge {
            response.extensions_mut().insert(challenge);
        }
        response
    }
}

impl Guard {
    /// Gives a rejection its `WWW-Authenticate` headers (RFC 9449 §7.1, RFC 9728 §5.1).
    pub(super) fn add_challenges(&self, response: &mut Response) {
        let Some(challenge) = response.extensions_mut().remove::<Challenge>() else {
            return;
        };
        let settings = &self.0;
        let mut parameters = match challenge {
            Challenge::Plain => Vec::new(),
            Challenge::Error(code, description) => {
                vec![("error", code.into()), ("error_description", description)]
            }
            Challenge::Remediation(details) => {
                if settings.remediate_with_401 {
                    *response.status_mut() = StatusCode::UNAUTHORIZED;
                }
                let mut parameters = vec![("error", "insufficient_authorization".into())];
                parameters
                    .extend(remediation(details).map(|value| ("authorization_remediation", value)));
                parameters
            }
        };
        parameters.push(("resource_metadata", settings.metadata_url.to_string()));
        if !settings.scopes.is_empty() {
            parameters.push(("scope", settings.scopes.join(" ")));
        }
        let parameters: Vec<_> = parameters
            .iter()
            .map(|(name, value)| format!("{name}=\"{}\"", quotable(value)))
            .collect();
        let parameters = parameters.join(", ");

        // Stock MCP clients read only the first challenge, and only if it is Bearer.
        let bearer = settings.bearer.then(|| format!("Bearer {parameters}"));
        let dpop = format!("DPoP {parameters}, algs=\"{}\"", jose::ALGORITHMS.join(" "));
        for value in bearer
            .into_iter()
            .chain([dpop])
            .flat_map(HeaderValue::try_from)
        {
            response.headers_mut().append(WWW_AUTHENTICATE, value);
        }
    }
}

/// RAR remediation §4. The reference lets a client see that it has met this demand before.
fn remediation(details: Vec<Value>) -> Option<String> {
    let details = Value::from(details);
    let reference = jose::encode(jose::sha256(details.to_string().as_bytes()));
    let encoded = jose::encode(
        json!({"authorization_details": details, "authorization_reference": reference}).to_string(),
    );
    (encoded.len() <= MAX_REMEDIATION).then_some(encoded)
}

/// RFC 6750 §3: a parameter holds printable ASCII, without quotes or backslashes.
fn quotable(text: &str) -> String {
    text.chars()
        .filter(|c| matches!(c, ' '..='~') && !matches!(c, '"' | '\\'))
        .collect()
}
