//! What agents and services embed.
//!
//! Both start from an [`Issuer`]. An [`Agent`] asks a person and gets a [`Mandate`], with which it
//! calls services and hands work on. A service puts a [`Guard`] around its routes, and each
//! handler asks its [`Caller`] whether it may go ahead.
//!
//! ```no_run
//! use mandated::client::{Agent, Credentials, Issuer};
//!
//! # async fn run(secret: String, entry: serde_json::Value) -> Result<(), mandated::client::Error> {
//! let issuer = Issuer::discover("https://auth.example").await?;
//! let agent = Agent::new(&issuer, "trip-agent", Credentials::secret(secret));
//!
//! let device = agent.ask([entry]).by_device().await?;
//! println!("Go to {} and enter {}", device.verification_uri, device.user_code);
//! let mandate = device.pending.wait().await?;
//!
//! let rooms = mandate.send(mandate.get("https://hotels.example/rooms")).await?;
//! # Ok(()) }
//! ```
//!
//! To leave the server out of your build, turn default features off and `client` on.

mod agent;
mod connection;
mod error;
mod guard;
mod issuer;
mod operation;

pub use agent::{Agent, Ask, Device, Handoff, Mandate, Pending, Redirect, SavedMandate};
pub use connection::Credentials;
pub use error::{Advice, Error};
pub use guard::{Actor, Caller, Guard, Guarded, Permit, Rejection, Standing};
pub use issuer::Issuer;
/// The HTTP client whose types appear in this API.
pub use reqwest;

pub use crate::wire::{Amount, Operation, Outcome};

/// The snippets in the manual compile.
#[cfg(doctest)]
#[doc = include_str!("../../docs/agents.md")]
#[doc = include_str!("../../docs/services.md")]
struct Manual;

/// The header that names one effect, so that a retry cannot do it twice.
pub const IDEMPOTENCY_KEY: &str = "idempotency-key";

const DPOP: &str = "dpop";

/// Locks a mutex whose contents are valid at every step, so that a panic elsewhere does not matter.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}
