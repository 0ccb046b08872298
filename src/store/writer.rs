//! Runs transactions one after another, and commits those that waited together as one batch.
//!
//! A batch takes the store's one write lock, catches its cache up, and loads what its transactions
//! said they want. It is then lent to each in turn. A transaction's writes stay its own until it
//! commits, so one that is refused leaves nothing behind. None is told that it committed before the
//! whole batch is durable, and [`Store::vouch_for`] holds back a refusal just as long.

use std::cell::RefCell;
use std::mem::take;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use tokio::sync::{mpsc, oneshot};

use super::bulk::Rows;
use super::cache::Cache;
use super::changes::{self, Stale};
use super::checkpoint::Checkpoints;
use super::db::{Conn, PATIENCE, Pool, within};
use super::tx::{Lease, Staged, Tx, Wants};
use super::{Presumed, Result, Store, StoreError, attempts, gather};
use crate::grant::{Attempt, AttemptId, TokenKey};

const MOST_IN_BATCH: usize = 256;

type Done = oneshot::Sender<Result<()>>;
/// Whether a batch became durable.
type Fate = oneshot::Receiver<Result<()>>;

tokio::task_local! {
    /// Of the batches in which this task could see writes that were not yet durable.
    static RELIED_ON: RefCell<Vec<Fate>>;
}

impl Store {
    /// Runs `work`, and then says whether all that its transactions read has become durable.
    ///
    /// A transaction sees those before it in its batch. If it is refused because of one, say a
    /// withdrawal, and the batch then fails, the refusal is false and must not be passed on.
    pub async fn vouch_for<T>(work: impl Future<Output = T>) -> (T, Result<()>) {
        let working = async { (work.await, RELIED_ON.with(RefCell::take)) };
        let (output, fates) = RELIED_ON.scope(RefCell::default(), working).await;
        for fate in fates {
            if let Err(error) = fate.await.unwrap_or(Err(StoreError::Stopped)) {
                return (output, Err(error));
            }
        }
        (output, Ok(()))
    }
}

/// A batch on its way back from a transaction, with that one's writes if it committed.
pub struct Returned {
    pub batch: Box<Batch>,
    pub committed: Option<(Staged, Done)>,
}

struct Waiter {
    wants: Wants,
    presumed: Option<Arc<Presumed>>,
    turn: oneshot::Sender<Result<(Tx, Option<Fate>)>>,
}

pub struct Writer {
    /// `None` asks the task to end.
    waiters: mpsc::UnboundedSender<Option<Waiter>>,
}

impl Writer {
    pub fn spawn(pool: Pool, cache: Cache) -> Self {
        let (waiters, queue) = mpsc::unbounded_channel();
        tokio::spawn(run(pool, cache, queue));
        Self { waiters }
    }

    pub async fn begin(&self, wants: Wants) -> Result<Tx> {
        let (turn, granted) = oneshot::channel();
        let presumed = Presumed::current();
        self.waiters
            .send(Some(Waiter {
                wants,
                presumed,
                turn,
            }))
            .map_err(|_| StoreError::Stopped)?;
        let (tx, fate) = granted.await.map_err(|_| StoreError::Stopped)??;
        // Commands and background work answer no request, and nothing vouches for them.
        let _ = RELIED_ON.try_with(|fates| fates.borrow_mut().extend(fate));
        Ok(tx)
    }

    pub fn stop(&self) {
        drop(self.waiters.send(None));
    }
}

async fn run(pool: Pool, mut cache: Cache, mut queue: mpsc::UnboundedReceiver<Option<Waiter>>) {
    let (mut kept, mut checkpoints) = (None, Checkpoints::new(pool.clone()));
    while let Some(first) = queue.recv().await {
        let mut group = vec![first];
        gather(&mut queue, &mut group, MOST_IN_BATCH).await;
        if let [None] = group[..] {
            return;
        }
        let begun = begin(&pool, kept.take(), &mut cache).await;
        // Those who arrived while the lock was being taken join in, or share the failure.
        let room = if begun.is_ok() {
            MOST_IN_BATCH - group.len()
        } else {
            usize::MAX
        };
        group.extend(std::iter::from_fn(|| queue.try_recv().ok()).take(room));
        if group.iter().any(Option::is_none) {
            queue.close();
        }
        let waiters: Vec<_> = group.into_iter().flatten().collect();
        match begun {
            Ok((conn, revision)) => {
                let Some(batch) = serve(Batch::new(conn, cache, revision), waiters).await else {
                    return;
                };
                (cache, kept) = (batch.cache, batch.failure.is_none().then_some(batch.conn));
                if let Some(conn) = &mut kept
                    && let Err(error) = checkpoints.tend(conn).await
                {
                    tracing::warn!(%error, "cannot copy the log into the database");
                    kept = None;
                }
            }
            Err(error) => waiters
                .into_iter()
                .for_each(|w| drop(w.turn.send(Err(error.clone())))),
        }
    }
}

/// Takes the write lock, and returns the revision that the batch will have.
async fn begin(pool: &Pool, kept: Option<Conn>, cache: &mut Cache) -> Result<(Conn, i64)> {
    async fn lock(mut conn: Conn, cache: &mut Cache) -> Result<(Conn, i64)> {
        let state = within(PATIENCE + Duration::from_secs(1), conn.begin_write()).await?;
        let revision = cache.catch_up(&mut conn, &state).await?;
        Ok((conn, revision + 1))
    }

    if let Some(conn) = kept {
        let started = Instant::now();
        match lock(conn, cache).await {
            // It failed without waiting, so the database may have restarted since the last batch.
            Err(_) if started.elapsed() < PATIENCE / 2 => {}
            result => return result,
        }
    }
    // The last batch may have left writes in the cache that were never committed.
    (cache.revision, cache.spent) = Default::default();
    lock(within(PATIENCE, pool.dedicate()).await?, cache).await
}

/// `None` only while the runtime shuts down.
async fn serve(mut batch: Box<Batch>, waiters: Vec<Waiter>) -> Option<Box<Batch>> {
    batch.failure = batch.prepare(&waiters).await.err();
    let mut committed = Vec::with_capacity(waiters.len());
    let mut relying = Vec::new();
    for Waiter {
        wants,
        presumed,
        turn,
    } in waiters
    {
        if let Some(error) = &batch.failure {
            drop(turn.send(Err(error.clone())));
            continue;
        }
        if presumed.is_some_and(|presumed| !presumed.holds_under(&batch.cache.policy)) {
            drop(turn.send(Err(StoreError::Outdated)));
            continue;
        }
        let first_use = wants.once.is_some_and(|once| batch.cache.spent.spend(once));
        let (home, returned) = oneshot::channel();
        let (done, fate) = (!committed.is_empty()).then(oneshot::channel).unzip();
        relying.extend(done);
        // If its request was abandoned, the transaction is dropped here and the batch comes back.
        let tx = Tx::new(Lease::new(batch, home), first_use);
        drop(turn.send(Ok((tx, fate))));
        let returned = returned.await.ok()?;
        batch = returned.batch;
        if let Some((staged, done)) = returned.committed {
            committed.push(done);
            if batch.failure.is_none() {
                batch.failure = batch.apply(staged).await.err();
            }
        }
    }
    if batch.failure.is_none() {
        batch.failure = batch.commit().await.err();
    }
    metrics::histogram!("mandated_commit_transactions").record(committed.len() as f64);
    for done in committed.into_iter().chain(relying) {
        drop(done.send(batch.failure.clone().map_or(Ok(()), Err)));
    }
    Some(batch)
}

/// An open database transaction, and all that the transactions within it have committed so far.
pub struct Batch {
    pub conn: Conn,
    /// It includes this batch's writes.
    pub cache: Cache,
    /// Once set, nothing of this batch is kept.
    pub failure: Option<StoreError>,
    /// Wanted tokens that do not exist.
    pub unknown_tokens: HashSet<TokenKey>,
    /// Wanted or written attempts.
    pub attempts: HashMap<AttemptId, Attempt>,
    /// Wanted or written slots, and what is in each.
    pub slots: HashMap<String, Option<AttemptId>>,
    revision: i64,
    unsent: Rows,
    stale: Vec<Stale>,
    wrote: bool,
}

impl Batch {
    fn new(conn: Conn, cache: Cache, revision: i64) -> Box<Self> {
        Box::new(Self {
            conn,
            cache,
            failure: None,
            unknown_tokens: HashSet::default(),
            attempts: HashMap::default(),
            slots: HashMap::default(),
            revision,
            unsent: Rows::default(),
            stale: Vec::new(),
            wrote: false,
        })
    }

    /// Loads what the waiters want.
    async fn prepare(&mut self, waiters: &[Waiter]) -> Result<()> {
        let wants = || waiters.iter().map(|waiter| &waiter.wants);
        if let Some(first) = wants().find_map(|wants| wants.once) {
            self.cache
                .spent
                .catch_up(&mut self.conn, self.revision, first)
                .await?;
        }

        let slots: Vec<_> = wants().filter_map(|wants| wants.slot.clone()).collect();
        let ids: Vec<_> = wants().filter_map(|wants| wants.attempt).collect();
        let found = attempts::load(&mut self.conn, &slots, &ids).await?;
        let leaves = found.iter().map(|attempt| attempt.path.last()).collect();
        self.slots
            .extend(slots.into_iter().map(|slot| (slot, None)));
        found.into_iter().for_each(|attempt| self.remember(attempt));

        let keys: Vec<_> = wants().filter_map(|wants| wants.token).collect();
        let loaded = self.cache.load(&mut self.conn, &keys, leaves).await?;
        let unknown = keys
            .into_iter()
            .filter(|key| self.cache.token(&loaded, key).is_none());
        self.unknown_tokens = unknown.collect();
        self.cache.keep(loaded);
        Ok(())
    }

    fn remember(&mut self, attempt: Attempt) {
        if let Some(slot) = &attempt.slot {
            self.slots.insert(slot.clone(), Some(attempt.id));
        }
        self.attempts.insert(attempt.id, attempt);
    }

    /// Makes a transaction's writes visible to those after it.
    async fn apply(&mut self, staged: Staged) -> Result<()> {
        let Staged {
            rows,
            replaced,
            statements,
            stale,
            attempts,
        } = staged;
        self.wrote |= !rows.is_empty() || !statements.is_empty();
        for change in replaced {
            self.stale.extend(change.apply(&mut self.cache));
        }
        attempts
            .into_iter()
            .for_each(|attempt| self.remember(attempt));
        self.unsent.merge(rows);
        if !statements.is_empty() {
            self.send().await?;
            for (sql, args) in statements {
                self.conn.fetch(sql, args).await?;
            }
        }
        self.cache.forget(&mut self.conn, &stale).await?;
        self.stale.extend(stale);
        Ok(())
    }

    /// Sends the rows that are waiting to be inserted together, so that a query will see them.
    pub async fn send(&mut self) -> Result<()> {
        take(&mut self.unsent).insert(&mut self.conn).await
    }

    async fn commit(&mut self) -> Result<()> {
        if !self.wrote && self.cache.spent.is_saved() {
            return self.conn.roll_back().await;
        }
        let mut rows = take(&mut self.unsent);
        changes::log(&mut rows, self.revision, take(&mut self.stale));
        self.cache.spent.save(&mut rows, self.revision);
        rows.insert_and_commit(&mut self.conn).await?;
        self.cache.revision = Some(self.revision);
        Ok(())
    }
}
