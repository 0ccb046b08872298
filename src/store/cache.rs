//! A bounded copy of grants, delegations, tokens and claims, each tied to a revision of its grant.
//!
//! No write removes anything to keep the cache true. The reader uses a copy only once the database has
//! confirmed its revision, so a copy that is out of date costs a reload and never a wrong answer.

use std::sync::Arc;

use jiff::Timestamp;
use quick_cache::{Equivalent, Weighter, unsync};

use super::scope::{Revision, Scope, ScopeState, Swap};
use super::snapshot::Changes;
use crate::grant::claims::ServiceClaims;
use crate::grant::policy::PersonalCeilings;
use crate::grant::{Chain, DelegationId, Grant, GrantId, Link, Policy, Token, TokenKey};

pub struct Cache {
    grants: unsync::Cache<GrantId, CachedGrant>,
    tokens: unsync::Cache<TokenKey, Tagged<Arc<Token>>>,
    links: unsync::Cache<DelegationId, Tagged<Link>, Bytes>,
    /// By delegation and audience. Their tag is the very revision that they were made from.
    claims: unsync::Cache<(DelegationId, String), Tagged<Arc<ServiceClaims>>, Bytes>,
}

#[derive(Clone)]
pub struct CachedGrant {
    pub state: ScopeState,
    /// The store's count of changes when it last had this revision. Until that count moves, there
    /// is no need to ask again.
    pub confirmed_at: i64,
    /// The revision that was loaded. This node's own commits have since been applied in place, so
    /// tokens and links that carry this tag are as `state` has them.
    loaded: Revision,
    grant: Arc<Grant>,
    ceilings: Arc<PersonalCeilings>,
}

struct Tagged<T> {
    tag: Revision,
    value: T,
}

impl Cache {
    pub fn new(bytes: u64) -> Self {
        let items =
            |share: u64, each: u64| usize::try_from(bytes / share / each).unwrap_or(usize::MAX);
        Self {
            grants: unsync::Cache::new(items(5, 320)),
            tokens: unsync::Cache::new(items(10, 320)),
            links: unsync::Cache::with_weighter(bytes / 5, Bytes),
            claims: unsync::Cache::with_weighter(bytes / 2, Bytes),
        }
    }

    /// Every other copy counts only beside its grant, or under the policy that it was made with.
    pub fn clear(&mut self) {
        self.grants.clear();
    }

    pub fn grant(&self, id: GrantId) -> Option<&CachedGrant> {
        self.grants.get(&id)
    }

    /// A token, and whether it is as the cached `grant` has it. An older copy still tells which
    /// delegation to load.
    pub fn token(
        &self,
        key: &TokenKey,
        grant: Option<&CachedGrant>,
    ) -> Option<(&Arc<Token>, bool)> {
        let token = self.tokens.get(key)?;
        Some((
            &token.value,
            grant.is_some_and(|grant| grant.loaded == token.tag),
        ))
    }

    pub fn grant_of(&self, id: DelegationId) -> Option<GrantId> {
        Some(self.links.get(&id)?.value.node.grant)
    }

    pub fn link(&self, id: DelegationId, grant: &CachedGrant) -> Option<&Link> {
        let link = self
            .links
            .get(&id)
            .filter(|link| link.tag == grant.loaded)?;
        Some(&link.value)
    }

    /// `None` unless all of the chain is at hand.
    pub fn chain(&self, leaf: DelegationId, grant: &CachedGrant) -> Option<Chain> {
        let ids = self.link(leaf, grant)?.node.path.ids();
        Some(Chain {
            links: ids
                .iter()
                .map(|id| self.link(*id, grant).cloned())
                .collect::<Option<_>>()?,
            grant: grant.grant.clone(),
            ceilings: grant.ceilings.clone(),
        })
    }

    /// The same, if the cache has the grant in `state`.
    pub fn chain_at(&self, leaf: DelegationId, state: ScopeState) -> Option<Chain> {
        self.chain(
            leaf,
            self.grant(self.grant_of(leaf)?)
                .filter(|grant| grant.state == state)?,
        )
    }

    pub fn claims(
        &self,
        token: &Token,
        revision: Revision,
        policy: &Policy,
        now: Timestamp,
    ) -> Option<&Arc<ServiceClaims>> {
        let claims = self
            .claims
            .get(&At(token.delegation?, token.audience.as_ref()?))?;
        (claims.tag == revision && claims.value.hold(policy, now)).then_some(&claims.value)
    }

    /// Notes that `grant` had `revision` when the store's count of changes was `changes`.
    pub fn confirm(&mut self, grant: GrantId, revision: Revision, changes: i64) {
        if let Some(mut cached) = self.grants.get_mut(&grant)
            && cached.state.revision == revision
        {
            cached.confirmed_at = changes;
        }
    }

    /// Keeps a chain that was read at `state`, when the store's count of changes was `changes`.
    pub fn keep_chain(&mut self, chain: &Chain, state: ScopeState, changes: i64) {
        let same = self
            .grant(chain.grant.id)
            .filter(|cached| cached.state == state);
        // A new tag, since links of an earlier load may have moved on from this same revision.
        let tag = same.map_or_else(Revision::generate, |cached| cached.loaded);
        let (grant, ceilings) = (chain.grant.clone(), chain.ceilings.clone());
        let cached = CachedGrant {
            state,
            confirmed_at: changes,
            loaded: tag,
            grant,
            ceilings,
        };
        self.grants.insert(chain.grant.id, cached);
        for link in &chain.links {
            self.links.insert(
                link.node.id(),
                Tagged {
                    tag,
                    value: link.clone(),
                },
            );
        }
    }

    /// Keeps a token that was read at `state`, if that is the state of its cached grant.
    pub fn keep_token(&mut self, key: TokenKey, token: &Arc<Token>, state: ScopeState) {
        if let Scope::Grant(id) = state.scope
            && let Some(grant) = self.grant(id).filter(|grant| grant.state == state)
        {
            self.tokens.insert(
                key,
                Tagged {
                    tag: grant.loaded,
                    value: token.clone(),
                },
            );
        }
    }

    pub fn keep_claims(&mut self, token: &Token, revision: Revision, claims: Arc<ServiceClaims>) {
        if let Some(key) = token.delegation.zip(token.audience.clone()) {
            self.claims.insert(
                key,
                Tagged {
                    tag: revision,
                    value: claims,
                },
            );
        }
    }

    /// Follows a commit of this node's that changed one grant, and whose `changes` tell all of that.
    pub fn advance(&mut self, swap: &Swap, changes: &Changes) {
        let Scope::Grant(id) = swap.next.scope else {
            return;
        };
        let Some(mut cached) = self.grants.get_mut(&id) else {
            return;
        };
        if Some(cached.state.revision) != swap.expected {
            return;
        }
        cached.state = swap.next;
        if let Some(grant) = changes.grants.last() {
            cached.grant = grant.clone();
        }
        for node in &changes.delegations {
            if let Some(mut link) = self.links.get_mut(&node.id()) {
                link.value.node = node.clone();
            }
        }
        for (id, ledger) in &changes.ledgers {
            if let Some(mut link) = self.links.get_mut(id) {
                link.value.ledger = ledger.clone();
            }
        }
        for (key, _) in &changes.tokens {
            self.tokens.remove(key);
        }
    }
}

/// A key of the claims that borrows its audience.
#[derive(Hash)]
struct At<'a>(DelegationId, &'a str);

impl Equivalent<(DelegationId, String)> for At<'_> {
    fn equivalent(&self, (delegation, audience): &(DelegationId, String)) -> bool {
        self.0 == *delegation && self.1 == audience
    }
}

/// Weighs an item by roughly the memory that it takes.
#[derive(Clone)]
struct Bytes;

impl Weighter<DelegationId, Tagged<Link>> for Bytes {
    fn weight(&self, _: &DelegationId, link: &Tagged<Link>) -> u64 {
        let entries = link.value.node.entries.iter();
        1024 + 4 * entries
            .map(|entry| entry.json().get().len() as u64)
            .sum::<u64>()
    }
}

impl Weighter<(DelegationId, String), Tagged<Arc<ServiceClaims>>> for Bytes {
    fn weight(&self, _: &(DelegationId, String), claims: &Tagged<Arc<ServiceClaims>>) -> u64 {
        512 + claims.value.size() as u64
    }
}
