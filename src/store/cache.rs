//! A bounded copy of tokens, delegations and grants, which the log of changes keeps true.
//!
//! The reader and the writer each own one, and use it in strict turns: catch up with the log, load
//! what is missing, answer. A row that is loaded is at least as new as the revision caught up to,
//! and any later change is in the log, so the next turn drops it. Absence is never cached.

use std::sync::Arc;

use foldhash::HashMap;
use quick_cache::unsync;

use super::changes::{self, Dated, Generations, Stale};
use super::db::{Conn, Row, corrupt};
use super::proofs::Spent;
use super::{Result, delegations, grants, registry, tokens};
use crate::grant::policy::PersonalCeilings;
use crate::grant::{Chain, DelegationId, Grant, GrantId, Link, Policy, Token, TokenKey};
use crate::terms::Catalog;

pub type GrantWithCeilings = (Arc<Grant>, Arc<PersonalCeilings>);

pub struct Cache {
    /// Every change up to this revision is accounted for.
    pub revision: Option<i64>,
    pub policy: Arc<Policy>,
    catalog: Arc<Catalog>,
    /// Only the writer fills this.
    pub spent: Spent,
    pub generations: Generations,
    /// How often the whole policy has been read, and how often only a stranger's part of it.
    pub policy_changes: u64,
    pub stranger_changes: u64,
    pub tokens: unsync::Cache<TokenKey, Arc<Token>>,
    pub links: unsync::Cache<DelegationId, Dated<Link>, LinkSize>,
    pub grants: unsync::Cache<GrantId, Dated<GrantWithCeilings>>,
}

#[derive(Clone)]
pub struct LinkSize;

impl quick_cache::Weighter<DelegationId, Dated<Link>> for LinkSize {
    /// Roughly the bytes that a parsed delegation takes.
    fn weight(&self, _: &DelegationId, link: &Dated<Link>) -> u64 {
        let json: usize = link
            .value
            .node
            .entries
            .iter()
            .map(|entry| entry.json().get().len())
            .sum();
        1024 + 4 * json as u64
    }
}

/// Rows that the cache lacked. They are held apart until used, so that eviction cannot take them.
#[derive(Default)]
pub struct Loaded {
    tokens: HashMap<TokenKey, Arc<Token>>,
    links: HashMap<DelegationId, Link>,
    grants: HashMap<GrantId, GrantWithCeilings>,
}

impl Cache {
    pub fn new(catalog: Arc<Catalog>, bytes: u64) -> Self {
        let items =
            |share: u64, each: u64| usize::try_from(bytes / share / each).unwrap_or(usize::MAX);
        Self {
            revision: None,
            policy: Arc::default(),
            catalog,
            spent: Spent::default(),
            generations: Generations::new(items(64, 8)),
            policy_changes: 0,
            stranger_changes: 0,
            tokens: unsync::Cache::new(items(6, 320)),
            links: unsync::Cache::with_weighter(bytes / 4 * 3, LinkSize),
            grants: unsync::Cache::new(items(16, 384)),
        }
    }

    /// Drops whatever changed up to the revision in `state`, a row of revision and horizon.
    pub async fn catch_up(&mut self, conn: &mut Conn, state: &[Row]) -> Result<i64> {
        let state = state
            .first()
            .ok_or_else(|| corrupt("the table `state` is empty"))?;
        let (revision, horizon) = (state.int(0)?, state.int(1)?);
        let stale = match self.revision {
            Some(seen) if seen == revision => return Ok(revision),
            Some(seen) if (horizon..revision).contains(&seen) => changes::after(conn, seen).await?,
            _ => vec![Stale::Everything],
        };
        self.forget(conn, &stale).await?;
        self.revision = Some(revision);
        Ok(revision)
    }

    pub async fn forget(&mut self, conn: &mut Conn, stale: &[Stale]) -> Result<()> {
        let (mut policy_changed, mut strangers) = (false, Vec::new());
        for stale in stale {
            match stale {
                Stale::Token(key) => drop(self.tokens.remove(key)),
                Stale::Grant(id) => self.generations.advance(*id),
                Stale::Stranger(id) => strangers.push(id.as_str()),
                Stale::Policy => policy_changed = true,
                Stale::Everything => {
                    self.tokens.clear();
                    self.links.clear();
                    self.grants.clear();
                    policy_changed = true;
                }
            }
        }
        if policy_changed {
            self.policy_changes += 1;
            self.policy = Arc::new(registry::load(conn, &self.catalog, &self.policy).await?);
        } else if !strangers.is_empty() {
            self.stranger_changes += 1;
            self.policy = Arc::new(super::strangers::reload(conn, &self.policy, &strangers).await?);
        }
        Ok(())
    }

    /// Loads what is missing of `keys`, of their chains and of the chains of `leaves`.
    pub async fn load(
        &self,
        conn: &mut Conn,
        keys: &[TokenKey],
        mut leaves: Vec<DelegationId>,
    ) -> Result<Loaded> {
        let mut loaded = Loaded::default();
        self.load_tokens(conn, &mut loaded, keys.iter().copied())
            .await?;
        leaves.extend(
            keys.iter()
                .filter_map(|key| self.token(&loaded, key)?.delegation),
        );
        self.load_chains(conn, &mut loaded, &leaves).await?;
        Ok(loaded)
    }

    pub async fn load_tokens(
        &self,
        conn: &mut Conn,
        loaded: &mut Loaded,
        keys: impl Iterator<Item = TokenKey>,
    ) -> Result<()> {
        let wanted = missing(keys, |key| self.tokens.contains_key(key));
        loaded.tokens = tokens::load(conn, &wanted).await?;
        Ok(())
    }

    /// At most three queries, however many there are.
    pub async fn load_chains(
        &self,
        conn: &mut Conn,
        loaded: &mut Loaded,
        leaves: &[DelegationId],
    ) -> Result<()> {
        let wanted = missing(leaves.iter().copied(), |id| self.link(loaded, id).is_some());
        loaded.links = delegations::load(conn, &self.policy, &wanted).await?;
        let (mut above, mut grants) = (Vec::new(), Vec::new());
        for leaf in leaves.iter().filter_map(|id| self.link(loaded, id)) {
            above.extend_from_slice(leaf.node.path.ids());
            grants.push(leaf.node.grant);
        }
        let wanted = missing(above, |id| self.link(loaded, id).is_some());
        loaded
            .links
            .extend(delegations::load(conn, &self.policy, &wanted).await?);
        let wanted = missing(grants, |id| self.grant(loaded, id).is_some());
        loaded.grants = grants::load(conn, &self.catalog, &wanted).await?;
        Ok(())
    }

    pub fn keep(&mut self, loaded: Loaded) {
        for (key, token) in loaded.tokens {
            self.tokens.insert(key, token);
        }
        for (id, link) in loaded.links {
            self.links
                .insert(id, self.generations.date(link.node.grant, link));
        }
        for (id, grant) in loaded.grants {
            self.grants.insert(id, self.generations.date(id, grant));
        }
    }

    /// Where it is full, keeps only one loading in eight, and what replaces an older copy. What is
    /// asked for often still gets in soon, and what is asked for once does not pay to push
    /// something else out.
    pub fn keep_some(&mut self, mut loaded: Loaded) {
        let is_full = |weight: u64, capacity: u64| weight >= capacity / 16 * 15;
        if !rand::random_ratio(1, 8) {
            if is_full(self.tokens.weight(), self.tokens.capacity()) {
                loaded.tokens.clear();
            }
            if is_full(self.links.weight(), self.links.capacity()) {
                loaded.links.retain(|id, _| self.links.contains_key(id));
                loaded.grants.retain(|id, _| self.grants.contains_key(id));
            }
        }
        self.keep(loaded);
    }

    pub fn token<'a>(&'a self, loaded: &'a Loaded, key: &TokenKey) -> Option<&'a Arc<Token>> {
        self.tokens.get(key).or_else(|| loaded.tokens.get(key))
    }

    /// `None` unless all of the chain is at hand.
    pub fn chain(&self, loaded: &Loaded, id: &DelegationId) -> Option<Chain> {
        let leaf = &self.link(loaded, id)?.node;
        let (grant, ceilings) = self.grant(loaded, &leaf.grant)?.clone();
        let links = leaf
            .path
            .ids()
            .iter()
            .map(|id| self.link(loaded, id).cloned());
        Some(Chain {
            grant,
            ceilings,
            links: links.collect::<Option<_>>()?,
        })
    }

    fn link<'a>(&'a self, loaded: &'a Loaded, id: &DelegationId) -> Option<&'a Link> {
        (self.generations.current(self.links.get(id))).or_else(|| loaded.links.get(id))
    }

    fn grant<'a>(&'a self, loaded: &'a Loaded, id: &GrantId) -> Option<&'a GrantWithCeilings> {
        (self.generations.current(self.grants.get(id))).or_else(|| loaded.grants.get(id))
    }
}

fn missing<K: Ord>(keys: impl IntoIterator<Item = K>, has: impl Fn(&K) -> bool) -> Vec<K> {
    let mut keys: Vec<_> = keys.into_iter().filter(|key| !has(key)).collect();
    keys.sort_unstable();
    keys.dedup();
    keys
}

pub async fn uncached_chains(
    conn: &mut Conn,
    policy: &Arc<Policy>,
    catalog: &Arc<Catalog>,
    leaves: &[DelegationId],
) -> Result<Vec<Chain>> {
    let empty = Cache {
        policy: policy.clone(),
        ..Cache::new(catalog.clone(), 0)
    };
    let loaded = empty.load(conn, &[], leaves.to_vec()).await?;
    Ok(leaves
        .iter()
        .filter_map(|id| empty.chain(&loaded, id))
        .collect())
}
