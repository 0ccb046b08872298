//! Why the store could not answer.

use std::sync::Arc;

use sqlx::error::ErrorKind;

use super::guard::FORMAT;

/// Nothing may be concluded from any of these, so callers get a 503.
#[derive(Debug, Clone, thiserror::Error)]
pub enum StoreError {
    #[error("{0}")]
    Database(Arc<sqlx::Error>),
    #[error("the database did not answer in time")]
    Timeout,
    #[error("a stored record cannot be read: {0}")]
    Corrupt(String),
    #[error("the store has stopped")]
    Stopped,
    #[error("other nodes kept changing what a transaction had read")]
    Contended,
    #[error(
        "the database has format {0}, and this version of mandated knows only up to {FORMAT}; upgrade it"
    )]
    NewerFormat(i64),
    #[error(
        "the database has lost commits, or is being restored, and would revive withdrawn grants; \
         point `database` at one that has them all, or run `mandated after-restore --yes`"
    )]
    Halted,
    #[error("the database was halted, upgraded or set back while a transaction ran")]
    Distrusted,
    /// A mistake in the caller's code: see [`super::Tx`].
    #[error("a transaction queried `{0}` after writing to it")]
    QueryAfterWrite(&'static str),
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        Self::Database(Arc::new(error))
    }
}

impl StoreError {
    /// Whether the connection is broken, so that another might work.
    pub(super) fn is_disconnection(&self) -> bool {
        let Self::Database(error) = self else {
            return false;
        };
        match &**error {
            sqlx::Error::Io(_) | sqlx::Error::Tls(_) | sqlx::Error::Protocol(_) => true,
            // PostgreSQL's class for a session that an operator or a shutdown has ended.
            sqlx::Error::Database(error) => {
                error.code().is_some_and(|code| code.starts_with("57P"))
            }
            _ => false,
        }
    }

    /// Whether the database refused what was written, and so has certainly committed none of it.
    pub(super) fn is_about_data(&self) -> bool {
        let Self::Database(error) = self else {
            return false;
        };
        error.as_database_error().is_some_and(|error| {
            // PostgreSQL's classes for bad values, deadlocks and values that are too large.
            let is_class = |code: &str| code.len() == 5 && ["22", "40", "54"].contains(&&code[..2]);
            !matches!(error.kind(), ErrorKind::Other)
                || error.code().is_some_and(|code| is_class(&code))
        })
    }
}
