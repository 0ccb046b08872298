//! Tests through HTTP, on a real database: SQLite, or the PostgreSQL that `MANDATED_TEST_POSTGRES` names.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

#[cfg(unix)]
mod faults;
mod flow;
mod oauth;
#[cfg(unix)]
mod serving;
mod support;
