//! Group commit: the transactions that wait together share one durable write.
//!
//! A transaction arrives here already decided, with the revisions that it read. The batch applies
//! each whose revisions are still in place and whose proof is unused, and tells the others why not.
//! No lock is held while a node thinks or a message travels, so a slow node delays no other.

mod batch;
mod postgres;
mod sqlite;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{SetOnce, mpsc};

use self::batch::{Batch, Verdict};
use super::checkpoint::Checkpoints;
use super::db::{Arg, Conn};
use super::scope::{Revision, Swap};
use super::snapshot::Changes;
use super::{ReplayId, Result, Role, Shared, StoreError, gather};

const LARGEST_BATCH: usize = 256;
/// An idle connection is tried this often, since a commit cannot be repeated on another.
const KEEP_ALIVE: Duration = Duration::from_secs(5);

/// A table whose rows are written whole, many in one statement. The first column is the key.
pub struct Table {
    pub name: &'static str,
    pub columns: &'static str,
    /// The `ON CONFLICT` clause, if a row may exist already.
    pub on_conflict: &'static str,
    pub merge: Merge,
}

impl Table {
    /// The same table for rows that are known to be new, which PostgreSQL inserts faster.
    pub const fn for_new_rows(&self) -> Self {
        Self {
            on_conflict: "",
            ..*self
        }
    }
}

/// What becomes of two rows with one key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Merge {
    /// It cannot happen: each row is new, and nothing reads the table in order to write.
    Append,
    /// The later replaces the earlier. Writing such a row gives the transaction's scopes new revisions.
    Replace,
    /// The column `times` is summed, so their order does not matter and no revision changes.
    Count,
}

/// What a transaction writes.
#[derive(Default)]
pub struct Writes {
    /// These run first, in order.
    pub statements: Vec<(&'static str, Vec<Arg>)>,
    pub rows: Vec<(&'static Table, Vec<Arg>)>,
}

/// A transaction that has been sent to be committed. Later ones in its scope build on it.
#[derive(Default)]
pub struct Staged {
    pub swaps: Vec<Swap>,
    pub changes: Changes,
    /// It changes one scope, and `changes` has all that a lookup would find different. Otherwise the
    /// only way to learn its effect is to read again.
    pub changes_are_complete: bool,
    result: SetOnce<Result<CommitResult>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CommitResult {
    /// It is durable.
    Committed,
    /// Something that it read has changed. Nothing was written, but its proof is spent.
    Conflict,
    /// Its proof had been used before. Nothing was written.
    Replayed,
}

impl Staged {
    pub fn new(swaps: Vec<Swap>, changes: Changes, changes_are_complete: bool) -> Arc<Self> {
        Arc::new(Self {
            swaps,
            changes,
            changes_are_complete,
            result: SetOnce::new(),
        })
    }

    pub async fn result(&self) -> Result<CommitResult> {
        self.result.wait().await.clone()
    }

    pub fn is_pending(&self) -> bool {
        !self.result.initialized()
    }

    pub fn has_failed(&self) -> bool {
        self.result
            .get()
            .is_some_and(|result| !matches!(result, Ok(CommitResult::Committed)))
    }
}

/// A transaction in the writer's queue.
pub struct Commit {
    pub staged: Arc<Staged>,
    /// The uncommitted transaction whose writes it has read, if any.
    pub after: Option<Arc<Staged>>,
    /// The revision of the policy that it was decided under, unless it is right under any.
    pub policy: Option<Revision>,
    pub proof: Option<ReplayId>,
    pub writes: Writes,
}

impl Commit {
    /// A commit that writes no rows, and only spends `proof` if there is one.
    pub fn of_proof(proof: Option<ReplayId>) -> Self {
        Self {
            staged: Arc::default(),
            after: None,
            policy: None,
            proof,
            writes: Writes::default(),
        }
    }

    /// Whether it depends on nothing, as a withdrawal does.
    fn cannot_lose(&self) -> bool {
        self.policy.is_none()
            && self.proof.is_none()
            && self.staged.swaps.iter().all(|swap| swap.expected.is_none())
    }

    fn finish(&self, result: Result<CommitResult>) {
        drop(self.staged.result.set(result));
    }
}

impl Drop for Commit {
    /// However the writer ends, nobody is left waiting.
    fn drop(&mut self) {
        self.finish(Err(StoreError::Stopped));
    }
}

pub struct Writer {
    shared: Arc<Shared>,
    /// With [`Shared::reconnections`] as it was when the connection was made.
    conn: Option<(Conn, u64)>,
    checkpoints: Checkpoints,
}

impl Writer {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self {
            checkpoints: Checkpoints::new(shared.pool.clone()),
            conn: None,
            shared,
        }
    }

    pub async fn run(mut self, mut queue: mpsc::UnboundedReceiver<Commit>) {
        let (mut waiting, mut arrived) = (VecDeque::new(), Vec::new());
        loop {
            if waiting.is_empty() {
                match tokio::time::timeout(KEEP_ALIVE, queue.recv()).await {
                    Ok(Some(commit)) => arrived.push(commit),
                    Ok(None) => return,
                    Err(_) => {
                        self.keep_alive().await;
                        self.checkpoint().await;
                        continue;
                    }
                }
            }
            gather(&mut queue, &mut arrived, LARGEST_BATCH).await;
            // All of them, so that those which must wait for their scope keep nobody behind them.
            waiting.extend(
                arrived
                    .drain(..)
                    .chain(std::iter::from_fn(|| queue.try_recv().ok())),
            );
            let batch = Batch::take(&mut waiting, LARGEST_BATCH);
            if let Err(error) = self.commit(batch).await {
                // Those who arrived meanwhile would wait as long again for the same failure.
                let late = std::iter::from_fn(|| queue.try_recv().ok());
                waiting
                    .drain(..)
                    .chain(late)
                    .for_each(|commit| commit.finish(Err(error.clone())));
            }
        }
    }

    /// Tells every transaction of `batch` its result. Fails if the database is out of order.
    async fn commit(&mut self, batch: Batch) -> Result<()> {
        let mut unsent = vec![batch];
        while let Some(batch) = unsent.pop() {
            match self.send(&batch).await {
                Ok(verdict) => batch.finish(&verdict, &mut self.shared.cache()),
                // The batch was rolled back over one transaction's data. Alone, the others pass.
                Err(error) if error.is_about_data() && batch.parts.len() > 1 => {
                    unsent.extend(batch.split())
                }
                Err(error) if error.is_about_data() => batch.fail(&error),
                Err(error) => {
                    unsent
                        .into_iter()
                        .chain([batch])
                        .for_each(|batch| batch.fail(&error));
                    return Err(error);
                }
            }
        }
        self.checkpoint().await;
        Ok(())
    }

    async fn checkpoint(&mut self) {
        if let Some((conn, _)) = &mut self.conn
            && let Err(error) = self.checkpoints.advance(conn).await
        {
            tracing::warn!(%error, "cannot copy the log into the database");
            self.conn = None;
        }
    }

    /// Keeps the connection only if all went well.
    async fn send(&mut self, batch: &Batch) -> Result<Verdict> {
        let reconnections = self.shared.reconnections();
        let mut conn = match self.conn.take() {
            // If the reader has lost its connection since, this one is probably broken too.
            Some((conn, then)) if then == reconnections => conn,
            _ => {
                let mut conn = self.shared.pool.dedicate().await?;
                // A command ends too soon to be copied from, and would only hold up the server.
                if self.shared.guard.role == Role::Server {
                    self.checkpoints.start(&mut conn).await?;
                }
                conn
            }
        };
        let verdict = if conn.is_sqlite() {
            sqlite::commit(&mut conn, batch, &self.shared).await?
        } else {
            postgres::commit(&mut conn, batch, &self.shared.guard).await?
        };
        self.conn = Some((conn, reconnections));
        Ok(verdict)
    }

    async fn keep_alive(&mut self) {
        if let Some((conn, _)) = &mut self.conn
            && conn.fetch("SELECT 1", Vec::new()).await.is_err()
        {
            self.conn = None;
        }
    }
}
