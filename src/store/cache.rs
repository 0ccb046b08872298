//! A bounded copy of tokens, delegations and grants, and the log that keeps it from going stale.
//!
//! The reader and the writer each own one, and use it in strict turns: catch up with the log, load
//! what is missing, answer. A row that is loaded is at least as new as the revision caught up to,
//! and any later change is in the log, so the next turn drops it. Absence is never cached.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use quick_cache::unsync;
use serde::{Deserialize, Serialize};

use super::db::{Conn, Row, args, corrupt, records};
use super::proofs::Spent;
use super::{Arg, Result, delegations, grants, registry, tokens};
use crate::grant::policy::PersonalCeilings;
use crate::grant::{Chain, DelegationId, Grant, GrantId, Link, Policy, Token, TokenKey};
use crate::terms::Catalog;

/// What a write has changed. New rows need no mention.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stale {
    Token(TokenKey),
    Delegation(DelegationId),
    Grant(GrantId),
    /// The registration of one self-registered agent.
    Stranger(String),
    Policy,
    Everything,
}

/// Past this many names, or revisions, starting afresh is cheaper than following the log.
pub const MOST_CHANGES: usize = 4096;

pub type GrantWithCeilings = (Arc<Grant>, Arc<PersonalCeilings>);

pub struct Cache {
    /// Every change up to this revision is accounted for.
    pub revision: Option<i64>,
    pub policy: Arc<Policy>,
    catalog: Arc<Catalog>,
    /// Only the writer fills this.
    pub spent: Spent,
    pub tokens: unsync::Cache<TokenKey, Arc<Token>>,
    pub links: unsync::Cache<DelegationId, Link, LinkSize>,
    pub grants: unsync::Cache<GrantId, GrantWithCeilings>,
}

#[derive(Clone)]
pub struct LinkSize;

impl quick_cache::Weighter<DelegationId, Link> for LinkSize {
    /// Roughly the bytes that a parsed delegation takes.
    fn weight(&self, _: &DelegationId, link: &Link) -> u64 {
        let json: usize = link
            .node
            .entries
            .iter()
            .map(|entry| entry.json().get().len())
            .sum();
        512 + 4 * json as u64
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
            tokens: unsync::Cache::new(items(4, 320)),
            links: unsync::Cache::with_weighter(bytes / 8 * 5, LinkSize),
            grants: unsync::Cache::new(items(8, 256)),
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
            Some(seen) if (horizon..revision).contains(&seen) => changes_after(conn, seen).await?,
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
                Stale::Delegation(id) => drop(self.links.remove(id)),
                Stale::Grant(id) => drop(self.grants.remove(id)),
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
            self.policy = Arc::new(registry::load(conn, &self.catalog, &self.policy).await?);
        } else if !strangers.is_empty() {
            self.policy = Arc::new(super::strangers::reload(conn, &self.policy, &strangers).await?);
        }
        Ok(())
    }

    /// Loads what is missing of `keys`, of their chains and of the chains of `leaves`: at most four
    /// queries, however many there are.
    pub async fn load(
        &mut self,
        conn: &mut Conn,
        keys: &[TokenKey],
        mut leaves: Vec<DelegationId>,
    ) -> Result<Loaded> {
        let mut loaded = Loaded::default();
        let wanted = missing(keys.iter().copied(), |key| self.tokens.contains_key(key));
        loaded.tokens = tokens::load(conn, &wanted).await?;
        leaves.extend(
            keys.iter()
                .filter_map(|key| self.token(&loaded, key)?.delegation),
        );

        let wanted = missing(leaves.iter().copied(), |id| self.links.contains_key(id));
        loaded.links = delegations::load(conn, &self.policy, &wanted).await?;
        let (mut above, mut grants) = (Vec::new(), Vec::new());
        for leaf in leaves.iter().filter_map(|id| self.link(&loaded, id)) {
            above.extend_from_slice(leaf.node.path.ids());
            grants.push(leaf.node.grant);
        }
        let wanted = missing(above, |id| self.link(&loaded, id).is_some());
        loaded
            .links
            .extend(delegations::load(conn, &self.policy, &wanted).await?);

        let wanted = missing(grants, |id| self.grants.contains_key(id));
        loaded.grants = grants::load(conn, &self.catalog, &wanted).await?;
        Ok(loaded)
    }

    pub fn is_full(&self) -> bool {
        self.links.weight() >= self.links.capacity() / 16 * 15
    }

    pub fn keep(&mut self, loaded: Loaded) {
        loaded
            .tokens
            .into_iter()
            .for_each(|(key, token)| self.tokens.insert(key, token));
        loaded
            .links
            .into_iter()
            .for_each(|(id, link)| self.links.insert(id, link));
        loaded
            .grants
            .into_iter()
            .for_each(|(id, grant)| self.grants.insert(id, grant));
    }

    pub fn token<'a>(&'a self, loaded: &'a Loaded, key: &TokenKey) -> Option<&'a Arc<Token>> {
        self.tokens.get(key).or_else(|| loaded.tokens.get(key))
    }

    /// `None` unless all of the chain is at hand.
    pub fn chain(&self, loaded: &Loaded, id: &DelegationId) -> Option<Chain> {
        let leaf = &self.link(loaded, id)?.node;
        let grant = self
            .grants
            .get(&leaf.grant)
            .or_else(|| loaded.grants.get(&leaf.grant));
        let (grant, ceilings) = grant?.clone();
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
        self.links.get(id).or_else(|| loaded.links.get(id))
    }
}

fn missing<K: Hash + Ord>(keys: impl IntoIterator<Item = K>, has: impl Fn(&K) -> bool) -> Vec<K> {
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
    let mut empty = Cache {
        policy: policy.clone(),
        ..Cache::new(catalog.clone(), 0)
    };
    let loaded = empty.load(conn, &[], leaves.to_vec()).await?;
    Ok(leaves
        .iter()
        .filter_map(|id| empty.chain(&loaded, id))
        .collect())
}

/// The horizon is read again in the same statement, as the log may have been cut meanwhile.
async fn changes_after(conn: &mut Conn, seen: i64) -> Result<Vec<Stale>> {
    let sql = r#"SELECT '["everything"]' FROM state WHERE id = 1 AND horizon > $1
                 UNION ALL SELECT stale FROM changes WHERE revision > $1 LIMIT $2"#;
    let rows = conn.fetch(sql, args![seen, MOST_CHANGES as i64]).await?;
    if rows.len() == MOST_CHANGES {
        return Ok(vec![Stale::Everything]);
    }
    Ok(records::<Vec<Stale>>(rows)?.concat())
}

pub async fn log(conn: &mut Conn, revision: i64, stale: &[Stale]) -> Result<()> {
    let stale = if stale.len() > MOST_CHANGES {
        &[Stale::Everything]
    } else {
        stale
    };
    let sql = "INSERT INTO changes (revision, stale) VALUES ($1, $2)";
    conn.fetch(sql, args![revision, Arg::json(&stale)])
        .await
        .map(drop)
}
