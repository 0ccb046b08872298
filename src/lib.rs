//! An OAuth 2.0 authorization server for people who hand jobs to AI agents.
//!
//! Programs that talk to the server use [`client`], with [`wire`] and [`jose`]. The other modules
//! are the server's insides, public for its tests and benchmarks, and may change in any release.

#[cfg(feature = "client")]
pub mod client;
pub mod jose;
pub mod wire;

#[cfg(feature = "server")]
#[doc(hidden)]
pub mod admin;
#[cfg(feature = "server")]
#[doc(hidden)]
pub mod app;
#[cfg(feature = "server")]
#[doc(hidden)]
pub mod authority;
#[cfg(feature = "server")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "server")]
#[doc(hidden)]
pub mod clock;
#[cfg(feature = "server")]
#[doc(hidden)]
pub mod config;
#[cfg(feature = "server")]
#[doc(hidden)]
pub mod error;
#[cfg(feature = "server")]
#[doc(hidden)]
pub mod gate;
#[cfg(feature = "server")]
#[doc(hidden)]
pub mod grant;
#[cfg(feature = "server")]
#[doc(hidden)]
pub mod identity;
#[cfg(feature = "server")]
#[doc(hidden)]
pub mod oauth;
#[cfg(feature = "server")]
#[doc(hidden)]
pub mod pages;
#[cfg(feature = "server")]
#[doc(hidden)]
pub mod present;
#[cfg(feature = "server")]
#[doc(hidden)]
pub mod secret;
#[cfg(feature = "server")]
#[doc(hidden)]
pub mod server;
#[cfg(feature = "server")]
#[doc(hidden)]
pub mod store;
#[cfg(feature = "server")]
#[doc(hidden)]
pub mod terms;
#[cfg(feature = "server")]
#[doc(hidden)]
pub mod web;
