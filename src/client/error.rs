//! What can go wrong for an agent, and what it should do about it.

use std::time::Duration;

use reqwest::StatusCode;

use crate::jose;
use crate::wire::{Attempt, ErrorBody, Next, Problem, Refusal, Repeated, RepeatedError};

/// Why a call to the server or to a service failed. [`advice`](Self::advice) says what to do next.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The entries asked for are incomplete, malformed or too wide. Every problem is listed.
    #[error("the entries were refused: {}", list(.0.iter().map(|problem| format!("{}: {}", problem.path, problem.message))))]
    InvalidDetails(Vec<Problem>),
    #[error("the person said no")]
    Denied,
    #[error("the person did not answer in time")]
    Unanswered,
    /// The mandate was withdrawn, has expired or is completed. Its status and receipt say which.
    #[error("this authority has ended: {0}")]
    Ended(String),
    /// The gate refused the operation, and the service did nothing.
    #[error("the operation was refused: {}", list(.0.reasons.iter().map(|reason| reason.message.clone())))]
    Refused(Refusal),
    /// The `Idempotency-Key` was used before. This is what became of that attempt.
    #[error("this was attempted before, as {}; read its state, and do not send it again", .0.attempt_id)]
    AlreadyAttempted(Box<Attempt>),
    /// The `Idempotency-Key` was used before, for this other operation.
    #[error("the idempotency key belongs to another operation, attempt {}", .0.attempt_id)]
    KeyConflict(Box<Attempt>),
    /// The server or a service is busy or cut off. Tokens are still good.
    #[error("not available now: {description}")]
    Unavailable {
        description: String,
        retry_after: Option<Duration>,
    },
    /// No answer came. An effect may still have happened: repeat it only with the same key.
    #[error("no answer came")]
    Transport(#[source] reqwest::Error),
    /// Any other refusal, with its OAuth error code.
    #[error("{code} (HTTP {status}): {description}")]
    Rejected {
        status: u16,
        code: String,
        description: String,
    },
    /// An answer broke the protocol.
    #[error("unexpected answer: {0}")]
    Protocol(String),
    /// The library was given something that cannot work.
    #[error("{0}")]
    Setup(String),
}

/// What to do about an [`Error`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Advice {
    /// Send the same request again in a moment, with the same idempotency key.
    Retry,
    /// Something must be settled first: watch [`Mandate::status`](super::Mandate::status).
    Wait,
    /// Ask for, or try, something else.
    ChangeRequest,
    /// Only the person can allow this.
    AskPerson,
    /// The error holds the result of an earlier try.
    ReadAttempt,
    /// The job is over.
    Stop,
    /// A developer or operator has something to fix.
    FixSetup,
}

impl Error {
    pub fn advice(&self) -> Advice {
        match self {
            Self::InvalidDetails(_) | Self::KeyConflict(_) => Advice::ChangeRequest,
            Self::Denied | Self::Ended(_) => Advice::Stop,
            Self::Unanswered => Advice::AskPerson,
            Self::Refused(refusal) => match refusal.next {
                Next::ChangeOperation => Advice::ChangeRequest,
                Next::AskPerson => Advice::AskPerson,
                Next::Wait => Advice::Wait,
                Next::Stop => Advice::Stop,
            },
            Self::AlreadyAttempted(_) => Advice::ReadAttempt,
            Self::Unavailable { .. } | Self::Transport(_) => Advice::Retry,
            Self::Rejected { .. } | Self::Protocol(_) | Self::Setup(_) => Advice::FixSetup,
        }
    }

    /// The one place where OAuth error codes become variants.
    pub(super) fn from_body(status: u16, body: ErrorBody) -> Self {
        let ErrorBody {
            error: code,
            error_description: description,
            problems,
        } = body;
        match code.as_str() {
            "invalid_authorization_details" if !problems.is_empty() => {
                Self::InvalidDetails(problems)
            }
            "access_denied" => Self::Denied,
            "expired_token" => Self::Unanswered,
            "invalid_grant" => Self::Ended(description),
            "temporarily_unavailable" | "server_error" => Self::Unavailable {
                description,
                retry_after: None,
            },
            _ => Self::Rejected {
                status,
                code,
                description,
            },
        }
    }

    pub(super) fn has_code(&self, expected: &str) -> bool {
        matches!(self, Self::Rejected { code, .. } if code == expected)
    }
}

impl From<Repeated> for Error {
    fn from(Repeated { error, attempt }: Repeated) -> Self {
        match error {
            RepeatedError::AlreadyAttempted => Self::AlreadyAttempted(attempt.into()),
            RepeatedError::IdempotencyConflict => Self::KeyConflict(attempt.into()),
        }
    }
}

impl From<reqwest::Error> for Error {
    fn from(mut error: reqwest::Error) -> Self {
        // Errors get logged, and a query may hold the details of a booking.
        if let Some(url) = error.url_mut() {
            url.set_query(None);
        }
        if let Some(status) = error.status() {
            // From `error_for_status`, on a service's own response.
            let description = error.to_string();
            if is_passing(status) {
                return Self::Unavailable {
                    description,
                    retry_after: None,
                };
            }
            Self::Rejected {
                status: status.as_u16(),
                code: "http_error".into(),
                description,
            }
        } else if error.is_builder() {
            let cause =
                std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
            Self::Setup(format!("the HTTP request cannot be made: {cause}"))
        } else if error.is_decode() {
            Self::Protocol(error.to_string())
        } else {
            Self::Transport(error)
        }
    }
}

impl From<jose::Error> for Error {
    fn from(error: jose::Error) -> Self {
        Self::Setup(error.to_string())
    }
}

/// Whether the same request may well succeed later.
pub(super) fn is_passing(status: StatusCode) -> bool {
    status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS
}

fn list(items: impl Iterator<Item = String>) -> String {
    let clauses = items.map(|item| item.trim_end_matches('.').to_owned());
    clauses.collect::<Vec<_>>().join("; ")
}
