//! What one lookup finds, and how a transaction's writes change that.

use std::sync::Arc;

use super::ReplayId;
use super::scope::{Scope, ScopeState};
use crate::grant::claims::ServiceClaims;
use crate::grant::token::Presented;
use crate::grant::{
    Attempt, AttemptId, Chain, Delegation, DelegationId, Grant, GrantId, Ledger, Mark, Policy,
    Token, TokenKey,
};

/// What to read. Every lookup also gives the policy.
#[derive(Debug, Clone)]
pub enum Lookup {
    Policy,
    /// Only a scope's revision.
    Scope(Scope),
    /// A token with its chain.
    Token(TokenLookup),
    /// A token with the claims that its audience is told.
    Claims(TokenLookup),
    /// A delegation's chain.
    Delegation(DelegationId),
    /// An attempt with its chain.
    Attempt(AttemptId),
    /// Whether a proof has been used.
    Replay(ReplayId),
}

#[derive(Debug, Clone)]
pub struct TokenLookup {
    pub key: TokenKey,
    /// The grant that the token's text names.
    pub grant: GrantId,
    /// Also find the attempt that has this digest of an idempotency key.
    pub idempotency_digest: Option<String>,
}

impl From<&Presented> for TokenLookup {
    fn from(token: &Presented) -> Self {
        Self {
            key: token.key,
            grant: token.grant_hint,
            idempotency_digest: None,
        }
    }
}

impl From<Scope> for Lookup {
    fn from(scope: Scope) -> Self {
        Self::Scope(scope)
    }
}

impl Lookup {
    /// The token whose text a caller sent. Text that is no token of ours finds nothing.
    pub fn token(text: &str) -> Self {
        Presented::parse(text).map_or(Self::Policy, |token| Self::Token((&token).into()))
    }

    pub(super) fn as_token(&self) -> Option<&TokenLookup> {
        match self {
            Self::Token(token) | Self::Claims(token) => Some(token),
            _ => None,
        }
    }

    /// The scope that it reads, if that is known beforehand.
    pub(super) fn scope(&self) -> Option<Scope> {
        match self {
            Self::Scope(scope) => Some(*scope),
            _ => Some(Scope::Grant(self.as_token()?.grant)),
        }
    }
}

/// The committed state at one moment after a lookup was asked for. What does not exist is `None`.
#[derive(Clone)]
pub struct Snapshot {
    pub policy: Arc<Policy>,
    pub token: Option<Arc<Token>>,
    pub chain: Option<Chain>,
    pub claims: Option<Arc<ServiceClaims>>,
    pub attempt: Option<Arc<Attempt>>,
    pub is_replay: bool,
    /// The scope that all of this belongs to.
    pub(super) state: Option<ScopeState>,
}

/// New values of the things that lookups find.
#[derive(Default)]
pub(super) struct Changes {
    pub grants: Vec<Arc<Grant>>,
    pub delegations: Vec<Arc<Delegation>>,
    pub withdrawals: Vec<(DelegationId, Mark)>,
    pub ledgers: Vec<(DelegationId, Arc<Ledger>)>,
    /// `None` for one that is deleted.
    pub tokens: Vec<(TokenKey, Option<Arc<Token>>)>,
    pub attempts: Vec<Arc<Attempt>>,
}

impl Snapshot {
    pub(super) fn of_policy(policy: Arc<Policy>) -> Self {
        Self {
            policy,
            token: None,
            chain: None,
            claims: None,
            attempt: None,
            is_replay: false,
            state: None,
        }
    }

    /// Makes this answer to `lookup` what it would be after `changes`.
    pub(super) fn apply(&mut self, lookup: &Lookup, changes: &Changes) {
        let asked = lookup.as_token();
        for (key, token) in &changes.tokens {
            if asked.is_some_and(|asked| asked.key == *key) {
                self.token.clone_from(token);
            }
        }
        let digest = asked.and_then(|asked| asked.idempotency_digest.as_ref());
        for attempt in &changes.attempts {
            if matches!(lookup, Lookup::Attempt(id) if *id == attempt.id)
                || digest.is_some() && digest == attempt.idempotency_digest.as_ref()
            {
                self.attempt = Some(attempt.clone());
            }
        }
        let Some(chain) = &mut self.chain else { return };
        if let Some(grant) = changes.grants.iter().rfind(|new| new.id == chain.grant.id) {
            chain.grant = grant.clone();
        }
        for link in &mut chain.links {
            let id = link.node.id();
            if let Some(node) = changes.delegations.iter().rfind(|new| new.id() == id) {
                link.node = node.clone();
            }
            if let Some((_, how)) = changes.withdrawals.iter().find(|(of, _)| *of == id) {
                Arc::make_mut(&mut link.node).withdrawn.get_or_insert(*how);
            }
            if let Some((_, ledger)) = changes.ledgers.iter().rfind(|(of, _)| *of == id) {
                link.ledger = ledger.clone();
            }
        }
    }
}
