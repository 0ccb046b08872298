//! An OAuth 2.0 authorization server for people who hand jobs to AI agents.

#[cfg(feature = "client")]
pub mod client;
pub mod jose;
#[cfg(feature = "server")]
pub mod terms;
pub mod wire;
