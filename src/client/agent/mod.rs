//! The agent's side: getting a mandate, using it and handing parts of it on.

mod calls;
mod consent;
mod handoff;
mod mandate;

use std::sync::Arc;

use serde_json::Value;

pub use consent::{Ask, Device, Pending, Redirect};
pub use handoff::Handoff;
pub use mandate::{Mandate, SavedMandate};

use super::connection::Connection;
use super::{Credentials, Issuer};
use crate::jose::{SigningKey, Thumbprint};

/// One running instance of a registered agent, with its own DPoP key. Clones share the key.
///
/// It gets a [`Mandate`] from a person with [`ask`](Self::ask), from another agent with
/// [`accept`](Self::accept), or from storage with [`resume`](Self::resume).
#[derive(Debug, Clone)]
pub struct Agent {
    connection: Arc<Connection>,
}

impl Agent {
    /// An instance of the agent `id`, with a new key that lives only in this process.
    pub fn new(issuer: &Issuer, id: impl Into<String>, credentials: Credentials) -> Self {
        let connection = Connection::new(issuer, id.into(), credentials, SigningKey::generate());
        Self {
            connection: connection.into(),
        }
    }

    /// Uses a DPoP key that you keep, so that mandates outlive the process.
    pub fn with_key(self, key: SigningKey) -> Self {
        Self {
            connection: Arc::unwrap_or_clone(self.connection).with_key(key).into(),
        }
    }

    pub fn id(&self) -> &str {
        &self.connection.id
    }

    /// Names this instance's key. A parent needs it for [`Mandate::hand_off`].
    pub fn thumbprint(&self) -> Thumbprint {
        self.connection.key.thumbprint()
    }
}

/// Entries as the value of an `authorization_details` parameter.
fn parameter(entries: impl IntoIterator<Item = Value>) -> String {
    Value::from_iter(entries).to_string()
}

/// The services that `entries` name, each once, in order.
fn locations(entries: &[Value]) -> Vec<String> {
    let named = entries
        .iter()
        .filter_map(|entry| entry["locations"].as_array())
        .flatten();
    let mut seen = std::collections::HashSet::new();
    named
        .filter_map(Value::as_str)
        .filter(|location| seen.insert(*location))
        .map(String::from)
        .collect()
}
