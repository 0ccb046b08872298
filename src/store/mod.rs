//! All SQL, each statement written once for SQLite and PostgreSQL.
//!
//! There are four ways in, and none can give a stale answer:
//!
//! - [`Store::look_up`] finds a token, a chain or the policy, from a cache that the database has
//!   confirmed since the call began. Lookups that wait together share one query (`reader`).
//! - [`Store::transact`] runs a transaction in a [`Scope`], such as one grant (`transaction`).
//!   Transactions that wait together share one durable commit (`commit`).
//! - [`Store::write`] commits what is right whatever else happens, such as a withdrawal.
//! - [`Store::read`] runs plain queries, for pages and reports.
//!
//! docs/architecture.md has the whole picture.

pub mod accounts;
pub mod admin;
pub mod approvals;
pub mod attempts;
pub mod branch;
mod cache;
mod checkpoint;
mod cleanup;
mod commit;
mod connect;
mod db;
pub mod delegations;
mod error;
pub mod events;
pub mod files;
pub mod grants;
mod guard;
pub mod listings;
mod lookup;
pub mod people;
mod queue;
mod reader;
mod registry;
mod replay;
pub mod requests;
pub mod restore;
mod retention;
mod scope;
pub mod sessions;
pub mod settings;
mod snapshot;
pub mod stranger_networks;
pub mod strangers;
pub mod tickets;
pub mod tokens;
mod transaction;
mod tx;
pub mod unique_facts;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures_util::future::try_join_all;
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

pub use connect::Location;
pub use db::{Arg, Row};
pub use error::StoreError;
pub use guard::{FORMAT, Role};
pub use replay::ReplayId;
pub use scope::Scope;
pub use snapshot::{Lookup, Snapshot, TokenLookup};
pub use transaction::Transaction;
pub use tx::Tx;

use crate::clock::Clock;
use crate::grant::{Chain, DelegationId, GrantId, Policy};
use crate::terms::Catalog;

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

/// Where queries can run: in a [`Tx`], or through [`Store::read`].
pub trait Read: Send {
    fn fetch(
        &mut self,
        sql: &'static str,
        args: Vec<Arg>,
    ) -> impl Future<Output = Result<Vec<Row>>> + Send;

    /// The policy as of this reading.
    fn policy(&self) -> &Arc<Policy>;
}

/// A handle on the database. Clones share everything.
#[derive(Clone)]
pub struct Store {
    node: Arc<Node>,
    administrator: Option<Arc<str>>,
}

/// What the requests of one process share. Its reader and writer end with it.
struct Node {
    shared: Arc<Shared>,
    questions: mpsc::UnboundedSender<reader::Question>,
    commits: mpsc::UnboundedSender<commit::Commit>,
    queues: queue::Queues,
    /// Permits for queries whose cost grows with a tree. They leave connections for all others.
    bulk_queries: Semaphore,
    tree_sizes: delegations::RecentSizes,
    /// For writes that depend on no policy.
    no_policy: Arc<Policy>,
    tasks: [AbortOnDropHandle<()>; 2],
}

/// What the reader and the writer share.
struct Shared {
    pool: db::Pool,
    clock: Clock,
    guard: guard::Guard,
    cache: Mutex<cache::Cache>,
    proof_log: replay::ProofLog,
    reconnections: AtomicU64,
}

impl Store {
    /// Connects, and applies any migrations that the database lacks.
    pub async fn open(
        location: &Location,
        role: Role,
        catalog: Arc<Catalog>,
        cache_bytes: u64,
        clock: Clock,
    ) -> Result<Self> {
        let shared = Arc::new(Shared {
            pool: connect::open(location).await?,
            clock,
            guard: guard::Guard::new(role),
            cache: Mutex::new(cache::Cache::new(cache_bytes)),
            proof_log: replay::ProofLog::default(),
            reconnections: AtomicU64::new(0),
        });
        let (questions, asked) = mpsc::unbounded_channel();
        let (commits, submitted) = mpsc::unbounded_channel();
        let policy = registry::PolicyCache::new(catalog);
        let no_policy = policy.get().clone();
        let reader = reader::Reader::new(shared.clone(), policy);
        let writer = commit::Writer::new(shared.clone());
        let node = Node {
            shared,
            questions,
            commits,
            queues: queue::Queues::default(),
            bulk_queries: Semaphore::new(3),
            tree_sizes: delegations::RecentSizes::new(1024),
            no_policy,
            tasks: [
                tokio::spawn(reader.run(asked)),
                tokio::spawn(writer.run(submitted)),
            ]
            .map(AbortOnDropHandle::new),
        };
        Ok(Self {
            node: Arc::new(node),
            administrator: None,
        })
    }

    /// The same store, whose transactions name `administrator` in every event that they record.
    pub fn acting_as(&self, administrator: &str) -> Self {
        Self {
            node: self.node.clone(),
            administrator: Some(administrator.into()),
        }
    }

    /// Disconnects. Whatever is still under way fails.
    pub async fn close(&self) {
        self.node.tasks.iter().for_each(AbortOnDropHandle::abort);
        self.node.shared.pool.close().await;
    }

    /// Answers from a state that was committed, and current at some moment after this was called.
    pub async fn look_up(&self, lookup: Lookup) -> Result<Snapshot> {
        let (answer, answered) = oneshot::channel();
        let question = reader::Question { lookup, answer };
        self.node
            .questions
            .send(question)
            .map_err(|_| StoreError::Stopped)?;
        answered.await.map_err(|_| StoreError::Stopped)?
    }

    /// The current policy.
    pub async fn policy(&self) -> Result<Arc<Policy>> {
        Ok(self.look_up(Lookup::Policy).await?.policy)
    }

    /// Plain queries, each of which sees what is committed when it starts.
    pub async fn read(&self) -> Result<Queries> {
        Ok(self.read_under(self.policy().await?))
    }

    /// The same, for a caller who has just been given the policy.
    pub fn read_under(&self, policy: Arc<Policy>) -> Queries {
        Queries {
            store: self.clone(),
            policy,
        }
    }

    /// Fails unless the database can be both read and written.
    pub async fn check_health(&self) -> Result<()> {
        self.policy().await?;
        self.write(|_| {}).await
    }

    /// Runs a query whose cost grows with one grant's tree. Each grant's queries first take turns among themselves.
    async fn query_tree<T: Send>(
        &self,
        grant: GrantId,
        sql: impl sqlx::SqlSafeStr,
        args: Vec<Arg>,
        read: impl Fn(Row) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let queue = self.node.queues.get(Scope::Grant(grant));
        let _permit = queue.readers.acquire().await;
        self.query_bulk(sql, args, read).await
    }

    /// Runs a query whose cost grows with a tree or a table, once it is its turn.
    async fn query_bulk<T: Send>(
        &self,
        sql: impl sqlx::SqlSafeStr,
        args: Vec<Arg>,
        read: impl Fn(Row) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let _permit = self.node.bulk_queries.acquire().await;
        self.node.shared.pool.query(sql, args, read).await
    }
}

impl Shared {
    fn cache(&self) -> MutexGuard<'_, cache::Cache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// How often the reader has had to connect.
    fn reconnections(&self) -> u64 {
        self.reconnections.load(Ordering::Relaxed)
    }

    fn reconnected(&self) {
        self.reconnections.fetch_add(1, Ordering::Relaxed);
    }
}

/// Queries outside any transaction. Each takes a connection only while it runs.
pub struct Queries {
    store: Store,
    policy: Arc<Policy>,
}

impl Queries {
    /// The chains of those `delegations` that exist, in the same order.
    pub async fn chains(&mut self, delegations: &[DelegationId]) -> Result<Vec<Chain>> {
        let each = delegations
            .iter()
            .map(|id| self.store.look_up(Lookup::Delegation(*id)));
        let found = try_join_all(each.collect::<Vec<_>>()).await?;
        Ok(found.into_iter().filter_map(|found| found.chain).collect())
    }
}

impl Read for Queries {
    async fn fetch(&mut self, sql: &'static str, args: Vec<Arg>) -> Result<Vec<Row>> {
        Box::pin(self.store.node.shared.pool.query(sql, args, Ok)).await
    }

    fn policy(&self) -> &Arc<Policy> {
        &self.policy
    }
}

/// Lets the requests that are already on their way join `group`, since a round or a commit costs
/// much the same for one as for many. It waits only while others have work to do, never on a timer.
async fn gather<T>(queue: &mut mpsc::UnboundedReceiver<T>, group: &mut Vec<T>, most: usize) {
    const TURNS: usize = 4;
    for _ in 0..TURNS {
        let before = group.len();
        tokio::task::yield_now().await;
        let arrived = std::iter::from_fn(|| queue.try_recv().ok());
        group.extend(arrived.take(most.saturating_sub(before)));
        if group.len() == before {
            return;
        }
    }
}
