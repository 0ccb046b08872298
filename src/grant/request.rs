//! A request for consent, frozen on arrival. Every flow makes the same thing; they differ only in
//! how the person reaches it and how the agent hears back.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{GrantId, PersonId};
use crate::jose::Thumbprint;
use crate::terms::Entry;

#[derive(Clone, Serialize, Deserialize)]
pub struct Request {
    /// Unguessable. It names the consent page.
    pub id: String,
    pub agent: String,
    pub flow: Flow,
    #[serde(skip)]
    pub entries: Vec<Entry>,
    /// Partial entries that configured scopes stand for. The person completes them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub drafts: Vec<Value>,
    pub scope: Option<String>,
    /// The audience for the first token, unless the token request names one.
    pub resource: Option<String>,
    /// Only this key can redeem it.
    pub key: Option<Thumbprint>,
    /// It may be redeemed for tokens that are bound to no key. The page must say so.
    pub bearer: bool,
    /// The only person who may answer, where the request tells.
    pub person: Option<PersonId>,
    /// Whether it is listed in that person's inbox.
    pub in_inbox: bool,
    /// The grant that it would replace the entries of.
    pub amends: Option<GrantId>,
    pub stage: Stage,
    pub created_at: Timestamp,
    pub expires_at: Timestamp,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Flow {
    Code(Redirect),
    Device {
        user_code: String,
        poll: Poll,
    },
    Ciba {
        binding_message: Option<String>,
        poll: Poll,
    },
}

/// Where the browser returns to, and the PKCE challenge of whoever sent it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Redirect {
    pub uri: String,
    pub state: Option<String>,
    pub challenge: String,
}

/// How often the agent may ask (RFC 8628 §3.5).
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Poll {
    pub interval: i64,
    pub last: Option<Timestamp>,
}

impl Default for Poll {
    fn default() -> Self {
        Self {
            interval: 5,
            last: None,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Waiting,
    /// It arrived by redirect and is unusable. The error goes back once a person has signed in, so
    /// that we are no open redirector (RFC 9700 §4.11.2).
    Faulty {
        error: String,
        description: String,
    },
    Denied,
    Approved {
        grant: GrantId,
        version: u32,
        at: Timestamp,
        redeemed: bool,
    },
}

impl Request {
    pub fn is_waiting(&self, now: Timestamp) -> bool {
        self.stage == Stage::Waiting && now < self.expires_at
    }

    /// Eight capitals, without the dash that people see.
    pub fn user_code(&self) -> Option<&str> {
        match &self.flow {
            Flow::Device { user_code, .. } => Some(user_code),
            Flow::Code(_) | Flow::Ciba { .. } => None,
        }
    }

    pub fn redirect(&self) -> Option<&Redirect> {
        match &self.flow {
            Flow::Code(redirect) => Some(redirect),
            Flow::Device { .. } | Flow::Ciba { .. } => None,
        }
    }
}

impl Redirect {
    /// The registered URI with its own query kept, then `members`, `state` and `iss` (RFC 9207).
    pub fn with(&self, members: &[(&str, &str)], issuer: &str) -> String {
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(members)
            .extend_pairs(self.state.as_deref().map(|state| ("state", state)))
            .append_pair("iss", issuer)
            .finish();
        let separator = if self.uri.contains('?') { '&' } else { '?' };
        format!("{}{separator}{query}", self.uri)
    }
}

/// A stored user code as people see it: `BCDF-GHJK`.
pub fn spaced_user_code(code: &str) -> String {
    code.split_at_checked(4)
        .map_or(code.to_owned(), |(first, last)| format!("{first}-{last}"))
}
