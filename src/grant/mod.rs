//! Grants, their trees of delegations, and what those have used.
//!
//! Everything here is a plain value or a plain function of values and `now`. The store loads the
//! values and `authority` writes the results.

pub mod approval;
pub mod attempt;
pub mod branch;
pub mod chain;
pub mod claims;
pub mod decision;
pub mod delegation;
pub mod event;
pub mod id;
pub mod ledger;
pub mod policy;
mod refusals;
pub mod request;
pub mod scopes;
pub mod token;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use approval::Approval;
pub use attempt::Attempt;
pub use branch::Branch;
pub use chain::{Chain, Link, Live};
pub use delegation::{Delegation, Mark, Origin, Path};
pub use event::{Event, EventKind};
pub use id::{ApprovalId, AttemptId, DelegationId, EventId, GrantId, PersonId, Stamp};
pub use ledger::Ledger;
pub use policy::{Agent, Client, Policy, Service};
pub use refusals::Refusals;
pub use request::Request;
pub use token::{Token, TokenKey, TokenKind};

use crate::terms::Entry;

/// What a person approved. Its current entries and its standing are those of its root delegation.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Grant {
    pub id: GrantId,
    pub person: PersonId,
    pub agent: String,
    pub root: DelegationId,
    pub version: u32,
    pub created_at: Timestamp,
    /// The scope that the request named, if any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scope: Option<String>,
    /// Those of its scopes that the person approved. Format 1 did not record them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scopes: Option<Vec<scopes::GrantedScope>>,
    /// The person agreed to tokens that are bound to no key.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub bearer: bool,
}

/// The entries of a grant, as approved at one time.
#[derive(Clone)]
pub struct Version {
    pub number: u32,
    pub hash: String,
    pub approved_at: Timestamp,
    pub entries: Vec<Entry>,
}

/// Someone who signs in, consents and withdraws.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Person {
    /// The `sub` of their tokens. It tells a service nothing about them.
    pub id: PersonId,
    pub name: String,
    pub created_at: Timestamp,
    pub disabled: bool,
}
