//! Tests through HTTP, on a real database: SQLite, or the PostgreSQL that `MANDATED_TEST_POSTGRES` names.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod admin;
#[cfg(unix)]
mod client;
mod fapi;
mod faults;
mod flow;
mod formats;
mod gate;
mod layers;
mod mcp;
mod model;
mod oauth;
mod openapi;
mod pages;
mod promises;
mod replay;
mod serving;
mod sign_in;
mod support;
mod types;
mod walkthroughs;
