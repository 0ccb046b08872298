//! A transaction: read, decide, write, commit.
//!
//! Reads see everything committed before it and none of its own writes. Dropping it writes nothing,
//! except that the proof in its [`Wants`] stays spent.

use std::sync::Arc;

use tokio::sync::oneshot;

use super::bulk::{Insert, Rows};
use super::cache::{Cache, Loaded};
use super::changes::Stale;
use super::db::{Arg, Row, records};
use super::writer::{Batch, Returned};
use super::{Once, Read, Result, StoreError, attempts};
use crate::grant::{
    Attempt, AttemptId, Chain, Delegation, DelegationId, Grant, GrantId, Link, Policy, Token,
    TokenKey,
};

/// What a transaction will read. Anything left out still works, at the cost of its own query.
#[derive(Default)]
pub struct Wants {
    /// A proof or assertion to spend. See [`Tx::is_first_use`].
    pub once: Option<Once>,
    /// A token, with its chain.
    pub token: Option<TokenKey>,
    /// The attempt under an idempotency key.
    pub slot: Option<String>,
    /// An attempt, with its chain.
    pub attempt: Option<AttemptId>,
}

pub struct Tx {
    /// Absent only while a query has it.
    lease: Option<Lease>,
    policy: Arc<Policy>,
    first_use: bool,
    pub(super) administrator: Option<Arc<str>>,
    pub(super) staged: Staged,
}

impl Tx {
    pub(super) fn new(lease: Lease, first_use: bool) -> Self {
        let policy = lease.batch.as_ref().map(|batch| batch.cache.policy.clone());
        Self {
            policy: policy.unwrap_or_default(),
            lease: Some(lease),
            first_use,
            administrator: None,
            staged: Staged::default(),
        }
    }

    /// Whether [`Wants::once`] had never been seen before, on any node.
    pub fn is_first_use(&self) -> bool {
        self.first_use
    }

    /// Returns once the writes are durable.
    pub async fn commit(self) -> Result<()> {
        let (done, durable) = oneshot::channel();
        self.lease
            .ok_or(StoreError::Stopped)?
            .give_back(Some((self.staged, done)));
        durable.await.map_err(|_| StoreError::Stopped)?
    }

    pub async fn token(&mut self, key: TokenKey) -> Result<Option<Arc<Token>>> {
        let batch = self.batch()?;
        let cached = batch.cache.tokens.get(&key).cloned();
        if cached.is_some() || batch.unknown_tokens.contains(&key) {
            return Ok(cached);
        }
        self.load(vec![key], Vec::new(), move |cache, loaded| {
            cache.token(loaded, &key).cloned()
        })
        .await
    }

    pub async fn chain(&mut self, id: DelegationId) -> Result<Option<Chain>> {
        if let Some(chain) = self.batch()?.cache.chain(&Loaded::default(), &id) {
            return Ok(Some(chain));
        }
        self.load(Vec::new(), vec![id], move |cache, loaded| {
            cache.chain(loaded, &id)
        })
        .await
    }

    pub async fn attempt(&mut self, id: AttemptId) -> Result<Option<Attempt>> {
        match self.batch()?.attempts.get(&id) {
            Some(attempt) => Ok(Some(attempt.clone())),
            None => Ok(records(self.fetch(attempts::BY_ID, vec![Arg::list([id])]).await?)?.pop()),
        }
    }

    pub async fn attempt_in(&mut self, slot: &str) -> Result<Option<Attempt>> {
        match self.batch()?.slots.get(slot).copied() {
            Some(Some(id)) => self.attempt(id).await,
            Some(None) => Ok(None),
            None => Ok(records(
                self.fetch(attempts::BY_SLOT, vec![Arg::list([slot])])
                    .await?,
            )?
            .pop()),
        }
    }

    /// Sets [`Grant::full`]. It is only ever in memory, and is kept though the transaction is dropped.
    pub fn note_full(&mut self, grant: GrantId, second: i64, limit: String) {
        let batch = self.lease.as_mut().and_then(|lease| lease.batch.as_mut());
        if let Some(mut cached) = batch.and_then(|batch| batch.cache.grants.get_mut(&grant)) {
            Arc::make_mut(&mut cached.value.0).full = Some((second, limit));
        }
    }

    /// Runs a statement at commit, after this transaction's rows have been put.
    pub(super) fn execute(&mut self, sql: &'static str, args: Vec<Arg>) {
        self.staged.statements.push((sql, args));
    }

    /// Tells every cache that a statement changes this.
    pub(super) fn invalidate(&mut self, stale: Stale) {
        self.staged.stale.push(stale);
    }

    /// Puts a row, whose first column is its key, together with the batch's others of its table.
    pub(super) fn put(&mut self, table: &'static Insert, row: Vec<Arg>) {
        self.staged.rows.put(table, row);
    }

    /// Tells every cache that a row that was put replaces an older one.
    pub(super) fn replace(&mut self, change: Replacement) {
        self.staged.replaced.push(change);
    }

    fn batch(&self) -> Result<&Batch> {
        self.lease
            .as_ref()
            .and_then(|lease| lease.batch.as_deref())
            .ok_or(StoreError::Stopped)
    }

    async fn load<T: Send + 'static>(
        &mut self,
        keys: Vec<TokenKey>,
        leaves: Vec<DelegationId>,
        pick: impl FnOnce(&Cache, &Loaded) -> T + Send + 'static,
    ) -> Result<T> {
        self.query(|batch| {
            Box::pin(async move {
                let loaded = batch.cache.load(&mut batch.conn, &keys, leaves).await?;
                let picked = pick(&batch.cache, &loaded);
                batch.cache.keep(loaded);
                Ok(picked)
            })
        })
        .await
    }

    /// Uses the batch's connection in a task of its own. Others depend on that connection, so a
    /// caller who hangs up must not leave it halfway through a statement.
    async fn query<T: Send + 'static>(
        &mut self,
        work: impl for<'a> FnOnce(&'a mut Batch) -> Work<'a, T> + Send + 'static,
    ) -> Result<T> {
        let mut lease = self.lease.take().ok_or(StoreError::Stopped)?;
        let task = tokio::spawn(async move {
            let mut result = Err(StoreError::Stopped);
            if let Some(batch) = lease.batch.as_deref_mut() {
                result = match batch.send().await {
                    Ok(()) => work(batch).await,
                    Err(error) => Err(error),
                };
                batch.failure = batch.failure.take().or(result.as_ref().err().cloned());
            }
            (lease, result)
        });
        let (lease, result) = task.await.map_err(|_| StoreError::Stopped)?;
        self.lease = Some(lease);
        result
    }
}

type Work<'a, T> = std::pin::Pin<Box<dyn Future<Output = Result<T>> + Send + 'a>>;

impl Read for Tx {
    async fn fetch(&mut self, sql: &'static str, args: Vec<Arg>) -> Result<Vec<Row>> {
        self.query(move |batch| Box::pin(batch.conn.fetch(sql, args)))
            .await
    }

    fn policy(&self) -> &Arc<Policy> {
        &self.policy
    }
}

/// The batch, on loan. However the borrower ends, it goes back to the writer.
pub struct Lease {
    batch: Option<Box<Batch>>,
    home: Option<oneshot::Sender<Returned>>,
}

impl Lease {
    pub fn new(batch: Box<Batch>, home: oneshot::Sender<Returned>) -> Self {
        Self {
            batch: Some(batch),
            home: Some(home),
        }
    }

    fn give_back(&mut self, committed: Option<(Staged, oneshot::Sender<Result<()>>)>) {
        if let (Some(batch), Some(home)) = (self.batch.take(), self.home.take()) {
            drop(home.send(Returned { batch, committed }));
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.give_back(None);
    }
}

/// The writes of one transaction.
#[derive(Default)]
pub struct Staged {
    pub rows: Rows,
    pub replaced: Vec<Replacement>,
    pub attempts: Vec<Attempt>,
    pub statements: Vec<(&'static str, Vec<Arg>)>,
    pub stale: Vec<Stale>,
}

/// The new value of something that caches may hold.
pub enum Replacement {
    Token(TokenKey),
    Delegation(Arc<Delegation>),
    Ledger(Link),
    Grant(Arc<Grant>),
    /// A change to [`Grant::spare`] alone, which no row and no other cache has.
    Spare(Arc<Grant>),
}

impl Replacement {
    /// Updates the writer's own cache, and returns what all others must drop.
    pub fn apply(self, cache: &mut Cache) -> Option<Stale> {
        let stale = match &self {
            Self::Token(key) => Some(Stale::Token(*key)),
            Self::Delegation(node) => Some(Stale::Grant(node.grant)),
            Self::Ledger(link) => Some(Stale::Grant(link.node.grant)),
            Self::Grant(grant) => Some(Stale::Grant(grant.id)),
            Self::Spare(_) => None,
        };
        match self {
            Self::Token(key) => drop(cache.tokens.remove(&key)),
            Self::Delegation(node) => {
                if let Some(mut link) = cache.links.get_mut(&node.id()) {
                    link.value.node = node;
                }
            }
            Self::Ledger(Link { node, ledger }) => {
                if let Some(mut link) = cache.links.get_mut(&node.id()) {
                    link.value.ledger = ledger;
                }
            }
            Self::Grant(grant) | Self::Spare(grant) => {
                if let Some(mut cached) = cache.grants.get_mut(&grant.id) {
                    cached.value.0 = grant;
                }
            }
        }
        stale
    }
}
