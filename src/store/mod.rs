//! All SQL, each statement written once for SQLite and PostgreSQL.
//!
//! There are three ways in, and none can give a stale answer:
//!
//! - [`Store::standing`] and its kin answer from a cache, after a query that *started after the
//!   call* has told what changed. Calls that wait together share that query.
//! - [`Store::write`] gives a transaction. Transactions run one after another, on all nodes, so
//!   what one reads stays true until it commits. Those that wait together share one durable commit.
//! - [`Store::read`] gives a plain connection, for pages and reports.

pub mod accounts;
pub mod admin;
pub mod approvals;
pub mod attempts;
mod bulk;
mod cache;
mod changes;
mod checkpoint;
pub mod cleanup;
mod connect;
mod db;
pub mod delegations;
pub mod events;
pub mod files;
pub mod grants;
pub mod people;
mod presumed;
mod proofs;
mod reader;
pub mod registry;
pub mod requests;
mod restore;
mod retention;
pub mod sessions;
pub mod strangers;
pub mod tickets;
mod tokens;
mod tx;
mod views;
mod writer;

use std::sync::Arc;

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::sync::watch;

pub use connect::Location;
pub use db::{Arg, Conn, Row};
pub use presumed::Presumed;
pub use proofs::Once;
pub use reader::{Standing, Viewed};
pub use tx::{Tx, Wants};

use crate::clock::Clock;
use crate::grant::{Chain, DelegationId, Policy, TokenKey};
use crate::terms::Catalog;
use db::Pool;
use reader::Question;

pub type Result<T> = std::result::Result<T, StoreError>;

/// The store could not answer. Nothing may be concluded from it, so callers get a 503.
#[derive(Debug, Clone, thiserror::Error)]
pub enum StoreError {
    #[error("{0}")]
    Database(Arc<sqlx::Error>),
    #[error("the database did not answer in time")]
    Timeout,
    #[error("a stored record cannot be read: {0}")]
    Corrupt(String),
    #[error("the store has stopped")]
    Stopped,
    /// See [`Presumed`]. It is no fault, and the request starts over.
    #[error("the client's registration has changed")]
    Outdated,
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        Self::Database(Arc::new(error))
    }
}

/// Lets the requests that are already on their way join `group`, since a round or a commit costs
/// much the same for one as for many. It waits only while others have work to do, never on a timer.
async fn gather<T>(queue: &mut UnboundedReceiver<T>, group: &mut Vec<T>, most: usize) {
    for _ in 0..GATHER_TURNS {
        let before = group.len();
        tokio::task::yield_now().await;
        let arrived = std::iter::from_fn(|| queue.try_recv().ok());
        group.extend(arrived.take(most.saturating_sub(before)));
        if group.len() == before {
            return;
        }
    }
}

const GATHER_TURNS: usize = 4;

/// Where queries can run: a [`Tx`] or a [`Snapshot`].
pub trait Read: Send {
    fn fetch(
        &mut self,
        sql: &'static str,
        args: Vec<Arg>,
    ) -> impl Future<Output = Result<Vec<Row>>> + Send;

    /// The policy as of this reading.
    fn policy(&self) -> &Arc<Policy>;
}

#[derive(Clone)]
pub struct Store {
    administrator: Option<Arc<str>>,
    pool: Pool,
    catalog: Arc<Catalog>,
    reader: Arc<reader::Reader>,
    writer: Arc<writer::Writer>,
    last_policy: watch::Sender<Arc<Policy>>,
}

impl Store {
    /// Connects, and applies any migrations that the database lacks.
    pub async fn open(
        location: &Location,
        catalog: Arc<Catalog>,
        cache_bytes: u64,
        clock: Clock,
    ) -> Result<Self> {
        let pool = connect::open(location).await?;
        let twelfths = |count| cache_bytes / 12 * count;
        let cache = |bytes| cache::Cache::new(catalog.clone(), bytes);
        let views = views::Views::new(twelfths(9));
        Ok(Self {
            reader: reader::Reader::spawn(pool.clone(), cache(twelfths(1)), views, clock).into(),
            administrator: None,
            writer: writer::Writer::spawn(pool.clone(), cache(twelfths(2))).into(),
            last_policy: watch::Sender::default(),
            pool,
            catalog,
        })
    }

    /// The same store, whose transactions name `administrator` in every event that they record.
    pub fn acting_as(&self, administrator: &str) -> Self {
        Self {
            administrator: Some(administrator.into()),
            ..self.clone()
        }
    }

    /// Waits for what is under way and disconnects.
    pub async fn close(&self) {
        self.reader.stop();
        self.writer.stop();
        self.pool.close().await;
    }

    /// The current policy.
    pub async fn policy(&self) -> Result<Arc<Policy>> {
        let policy = self.standing(None).await?.policy;
        self.last_policy.send_replace(policy.clone());
        Ok(policy)
    }

    /// Presumes that `client` is as [`Store::policy`] last gave it.
    pub fn presume(&self, client: Option<&str>) -> Arc<Presumed> {
        Presumed::new(self.last_policy.borrow().clone(), client)
    }

    /// The current policy, and a token with its chain if it is known.
    pub async fn standing(&self, token: Option<TokenKey>) -> Result<Standing> {
        self.reader
            .ask(|answer| Question::Token(token, answer))
            .await
    }

    /// The current policy, and a delegation's chain if it is known.
    pub async fn standing_of(&self, delegation: DelegationId) -> Result<Standing> {
        self.reader
            .ask(|answer| Question::Delegation(delegation, answer))
            .await
    }

    /// The current policy, and a token with what its audience sees of it, if it is known.
    pub async fn view(&self, token: Option<TokenKey>) -> Result<Viewed> {
        self.reader
            .ask(|answer| Question::View(token, answer))
            .await
    }

    /// Begins a transaction. Every other write waits while it is held, so hash no password, call no
    /// network and begin no second transaction before it ends.
    pub async fn write(&self) -> Result<Tx> {
        self.write_wanting(Wants::default()).await
    }

    /// The same, saying what it will read, so that waiting transactions can share the queries.
    pub async fn write_wanting(&self, wants: Wants) -> Result<Tx> {
        let mut tx = self.writer.begin(wants).await?;
        tx.administrator.clone_from(&self.administrator);
        Ok(tx)
    }

    /// A connection whose every query sees what is committed when that query starts.
    pub async fn read(&self) -> Result<Snapshot> {
        let policy = self.policy().await?;
        Ok(Snapshot {
            conn: self.pool.acquire().await?,
            policy,
            catalog: self.catalog.clone(),
        })
    }

    /// Reads under a policy that the caller has just been given, and takes a connection only for
    /// as long as a query runs.
    pub fn lazy(&self, policy: Arc<Policy>) -> impl Read + use<> {
        Lazy {
            pool: self.pool.clone(),
            policy,
        }
    }
}

struct Lazy {
    pool: Pool,
    policy: Arc<Policy>,
}

impl Read for Lazy {
    async fn fetch(&mut self, sql: &'static str, args: Vec<Arg>) -> Result<Vec<Row>> {
        self.pool.acquire().await?.fetch(sql, args).await
    }

    fn policy(&self) -> &Arc<Policy> {
        &self.policy
    }
}

/// A connection for reading.
pub struct Snapshot {
    conn: Conn,
    policy: Arc<Policy>,
    catalog: Arc<Catalog>,
}

impl Snapshot {
    /// Makes the queries up to [`Snapshot::thaw`] see one moment.
    pub async fn freeze(&mut self) -> Result<()> {
        self.conn.begin_read().await
    }

    pub async fn thaw(&mut self) -> Result<()> {
        self.conn.commit().await
    }

    /// The chains of those `delegations` that exist, in the same order.
    pub async fn chains(&mut self, delegations: &[DelegationId]) -> Result<Vec<Chain>> {
        cache::uncached_chains(&mut self.conn, &self.policy, &self.catalog, delegations).await
    }
}

impl Read for Snapshot {
    async fn fetch(&mut self, sql: &'static str, args: Vec<Arg>) -> Result<Vec<Row>> {
        self.conn.fetch(sql, args).await
    }

    fn policy(&self) -> &Arc<Policy> {
        &self.policy
    }
}
