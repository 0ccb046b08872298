//! Scopes and their revisions: the one mechanism behind both ordered writes and fresh caches.
//!
//! A scope is a set of rows that transactions change one at a time, such as a grant with its tree.
//! Every change to it replaces its revision. A transaction commits only if the revision that it read
//! is still in place, and a cached copy counts only while its revision is.

use std::fmt;

use jiff::Timestamp;

use super::db::Arg;
use crate::grant::{GrantId, PersonId};
use crate::jose;

/// Named scopes share this many rows, so that anyone's request can have one and none is left behind.
const NAMED_SCOPES: u16 = 4096;

/// Whose data a transaction reads in order to write.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scope {
    /// A grant, with its delegations, ledgers, tokens, attempts and approvals.
    Grant(GrantId),
    /// A person's account, sessions, settings and inbox, and which grants they have.
    Person(PersonId),
    /// Agents, services, types and signing keys.
    Policy,
    /// Self-registered agents. They are apart from the policy, since anyone can add one.
    Strangers,
    /// See [`Scope::named`].
    Named(u16),
}

impl Scope {
    /// The scope of anything else, such as one request for consent. Two names may share a scope,
    /// which only makes their transactions take turns.
    pub fn named(name: &str) -> Self {
        let [a, b, ..] = jose::sha256(name.as_bytes());
        Self::Named(u16::from_be_bytes([a, b]) % NAMED_SCOPES)
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Grant(id) => id.fmt(f),
            Self::Person(id) => id.fmt(f),
            Self::Policy => f.write_str("policy"),
            Self::Strangers => f.write_str("strangers"),
            Self::Named(number) => write!(f, "named {number}"),
        }
    }
}

/// One state of a scope. Revisions are random, so that no two nodes and no restored database give
/// one number to two states. A scope that has never changed has the default.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Revision(pub(super) i64);

impl Revision {
    pub(super) fn generate() -> Self {
        Self(rand::random_range(1..i64::MAX))
    }

    /// A revision that asks other nodes to hold back, for a transaction that keeps losing to them.
    /// It is negative, and its upper bits say when it was made.
    pub(super) fn reservation(now: Timestamp) -> Self {
        Self(-(now.as_second() << 24 | rand::random_range(1..1 << 24)))
    }

    /// Whether it is a reservation that was made since `cutoff`. An older one was abandoned.
    pub(super) fn is_reservation_since(self, cutoff: Timestamp) -> bool {
        self.0 < 0 && self.0.saturating_neg() >> 24 >= cutoff.as_second()
    }

    pub(super) fn stored(column: Option<i64>) -> Self {
        Self(column.unwrap_or_default())
    }
}

impl From<Revision> for Arg {
    fn from(revision: Revision) -> Self {
        revision.0.into()
    }
}

impl From<Option<Revision>> for Arg {
    fn from(revision: Option<Revision>) -> Self {
        revision.map(|revision| revision.0).into()
    }
}

/// A scope's row, as a read found it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ScopeState {
    pub scope: Scope,
    pub revision: Revision,
    /// For a grant: an upper bound on the delegations that count towards its limit, if one is known.
    pub delegations: Option<i64>,
}

/// A transaction's compare-and-swap on one scope.
#[derive(Debug, Clone, Copy)]
pub(super) struct Swap {
    /// `None` for a write that is right whatever came before it, such as a withdrawal.
    pub expected: Option<Revision>,
    pub next: ScopeState,
}

impl Swap {
    pub fn unconditional(scope: Scope, revision: Revision) -> Self {
        Self {
            expected: None,
            next: ScopeState {
                scope,
                revision,
                delegations: None,
            },
        }
    }
}
