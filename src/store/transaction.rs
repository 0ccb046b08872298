//! Running a transaction: read, decide, and commit if nothing that was read has changed.
//!
//! If something has, the transaction runs again from a new read. So its code may run more than once,
//! and must act only through its [`Tx`].

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::commit::{Commit, CommitResult, Staged, Writes};
use super::queue::{Ahead, Queue};
use super::scope::{Revision, Scope, Swap};
use super::snapshot::{Changes, Lookup, Snapshot};
use super::{ReplayId, Result, Store, StoreError, Tx};
use crate::clock::Seconds;
use crate::grant::Policy;

/// How long another node's reservation is respected. That node may have been paused.
const RESERVATION_TIMEOUT: Duration = Duration::from_secs(3);
const RESERVATION_POLL: Duration = Duration::from_millis(5);
/// How long a transaction goes on running again, before it gives up with a 503.
const CONTENTION_TIMEOUT: Duration = Duration::from_secs(15);

/// A transaction that has made its first read. It holds no lock, and may be dropped.
pub struct Transaction<'a> {
    store: &'a Store,
    lookup: Lookup,
    snapshot: Snapshot,
    queue: Option<Arc<Queue>>,
    /// The proof that the commit is to spend, until one has.
    proof: Option<ReplayId>,
    is_replay: bool,
}

impl Store {
    /// Reads what a transaction needs, so that the caller can authenticate under the same policy.
    /// The transaction's scope is that of `lookup`.
    pub async fn begin(&self, lookup: impl Into<Lookup>) -> Result<Transaction<'_>> {
        let lookup = lookup.into();
        // Before the read, so that the queue remembers all that this node commits after it.
        let queue = lookup.scope().map(|scope| self.node.queues.get(scope));
        let snapshot = self.look_up(lookup.clone()).await?;
        Ok(Transaction {
            store: self,
            lookup,
            snapshot,
            queue,
            proof: None,
            is_replay: false,
        })
    }

    /// [`Store::begin`] and [`Transaction::run`] in one.
    pub async fn transact<T, E: From<StoreError>>(
        &self,
        lookup: impl Into<Lookup>,
        work: impl AsyncFnOnce(&mut Tx) -> Result<T, E> + Clone,
    ) -> Result<T, E> {
        self.begin(lookup).await?.run(work).await
    }

    /// Commits writes that are right whatever else happens, such as a withdrawal. They wait for no
    /// turn and cannot lose. Even with no writes, all that was read before is durable afterwards.
    pub async fn write(&self, work: impl FnOnce(&mut Tx)) -> Result<()> {
        let mut tx = Tx::new(
            self.clone(),
            Lookup::Policy,
            Snapshot::of_policy(self.node.no_policy.clone()),
            None,
            false,
        );
        work(&mut tx);
        let mut commit = tx.into_commit(false);
        commit.policy = None;
        self.submit(commit).result().await.map(drop)
    }

    /// Uses up a proof or an assertion. Returns whether this was its first use, on any node.
    pub async fn spend(&self, proof: ReplayId) -> Result<bool> {
        let result = self.submit(Commit::of_proof(Some(proof))).result().await?;
        Ok(result != CommitResult::Replayed)
    }

    fn submit(&self, commit: Commit) -> Arc<Staged> {
        let staged = commit.staged.clone();
        // If the writer has stopped, dropping the commit says so.
        drop(self.node.commits.send(commit));
        staged
    }
}

impl Transaction<'_> {
    pub fn policy(&self) -> &Arc<Policy> {
        &self.snapshot.policy
    }

    pub fn lookup(&self) -> &Lookup {
        &self.lookup
    }

    /// What the first read found. Nothing may be written on its word alone.
    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    /// Spends `proof` with the commit, even if the transaction fails. If it turns out to have been
    /// used, nothing is written, and the transaction runs again with [`Tx::is_replay`].
    pub fn spending(self, proof: Option<ReplayId>) -> Self {
        Self { proof, ..self }
    }

    /// Runs `work` as if no other transaction of its scopes ran at the same time, on any node.
    ///
    /// `Ok` is returned only once its writes, and all that it read, are durable. After an `Err` from
    /// `work` nothing is written, and what it read was committed and consistent. After a
    /// [`StoreError`] the commit may or may not have happened.
    pub async fn run<T, E: From<StoreError>>(
        mut self,
        work: impl AsyncFnOnce(&mut Tx) -> Result<T, E> + Clone,
    ) -> Result<T, E> {
        let started = Instant::now();
        let (mut has_waited, mut yielding) = (false, None);
        loop {
            if started.elapsed() > CONTENTION_TIMEOUT {
                return Err(StoreError::Contended.into());
            }
            let queue = self.queue();
            let mut journal = match &queue {
                Some(queue) => Some(queue.journal.lock().await),
                None => None,
            };
            let mut snapshot = self.snapshot.clone();
            let mut after = None;
            while let Some(own) = &journal {
                match own.catch_up(&mut snapshot, &self.lookup) {
                    Ahead::Applied(last) => {
                        after = last;
                        break;
                    }
                    Ahead::ReadAgainAfter(staged) => {
                        // At first we give up our turn, so that all who wait can read together.
                        // After that we keep it, so that we cannot be passed for ever.
                        let kept = journal
                            .take()
                            .filter(|_| std::mem::replace(&mut has_waited, true));
                        staged.result().await?;
                        snapshot = Box::pin(self.read_again()).await?.clone();
                        journal = match (kept, &queue) {
                            (None, Some(queue)) => Some(queue.journal.lock().await),
                            (kept, _) => kept,
                        };
                    }
                }
            }

            let revision = snapshot
                .state
                .map(|state| state.revision)
                .unwrap_or_default();
            let is_ours = journal
                .as_ref()
                .is_some_and(|own| own.reservation == Some(revision));
            let mut tx = Tx::new(
                self.store.clone(),
                self.lookup.clone(),
                snapshot,
                after,
                self.is_replay,
            );
            let result = work.clone()(&mut tx).await;
            if result.is_err() {
                tx.discard_writes();
            }
            if tx.changes_its_scopes() && !is_ours && self.is_reserved(revision) {
                let (seen, since) = *yielding.get_or_insert((revision, Instant::now()));
                if seen != revision || since.elapsed() < RESERVATION_TIMEOUT {
                    yielding = yielding.filter(|_| seen == revision);
                    drop(journal);
                    tokio::time::sleep(RESERVATION_POLL).await;
                    Box::pin(self.read_again()).await?;
                    continue;
                }
            }

            // Our own reservation is lifted by a commit, whatever the transaction decided.
            let swaps = tx.changes_its_scopes() || is_ours;
            let (scopes, is_first) = (tx.scopes(), !tx.builds_on_pending());
            let outcome = if swaps {
                let commit = self.with_proof(tx.into_commit(true));
                if let Some((journal, queue)) = journal.as_mut().zip(queue.as_ref()) {
                    journal.push(commit.staged.clone(), Arc::strong_count(queue));
                }
                let staged = self.store.submit(commit);
                drop(journal);
                self.after_commit(staged.result().await?)
            } else {
                // No compare-and-swap will vouch for what it read, so that is checked here. Several
                // reads agree only if nothing changed between them, so we keep our turn for that.
                let journal = journal.filter(|_| tx.has_read_again());
                let stands = tx.reads_stand().await?;
                drop(journal);
                if !stands {
                    CommitResult::Conflict
                } else if result.is_err() && self.proof.is_none() {
                    CommitResult::Committed
                } else {
                    let staged = self.store.submit(self.with_proof(tx.into_commit(false)));
                    self.after_commit(staged.result().await?)
                }
            };
            match outcome {
                CommitResult::Committed => {
                    queue
                        .filter(|_| swaps)
                        .inspect(|queue| queue.forget_losses());
                    return result;
                }
                CommitResult::Conflict => {
                    metrics::counter!("mandated_commit_conflicts_total").increment(1);
                    if let Some(queue) = queue {
                        Box::pin(self.after_loss(&queue, is_first, scopes)).await?;
                    }
                }
                CommitResult::Replayed => {}
            }
            Box::pin(self.read_again()).await?;
        }
    }

    fn is_reserved(&self, revision: Revision) -> bool {
        let now = self.store.node.shared.clock.now();
        revision.is_reservation_since(now.plus(-RESERVATION_TIMEOUT.as_secs().cast_signed()))
    }

    /// The queue of the scope that the last read found.
    fn queue(&mut self) -> Option<Arc<Queue>> {
        let scope = self.snapshot.state?.scope;
        Some(
            self.queue
                .get_or_insert_with(|| self.store.node.queues.get(scope))
                .clone(),
        )
    }

    async fn read_again(&mut self) -> Result<&Snapshot> {
        self.snapshot = self.store.look_up(self.lookup.clone()).await?;
        Ok(&self.snapshot)
    }

    fn with_proof(&self, mut commit: Commit) -> Commit {
        commit.proof = self.proof;
        commit
    }

    /// Any commit spends its proof, so a later run must not present it again.
    fn after_commit(&mut self, result: CommitResult) -> CommitResult {
        self.proof = None;
        self.is_replay |= result == CommitResult::Replayed;
        result
    }

    /// A node that writes without a pause would always beat one that must read first. So a node that
    /// keeps losing reserves its `scopes`: it gives them a revision that makes others wait for it.
    async fn after_loss(&self, queue: &Queue, is_first: bool, scopes: Vec<Scope>) -> Result<()> {
        // A run of transactions that lost together counts once.
        if is_first {
            queue.note_loss();
        }
        // The rest of the run waits here too, and so reads after the reservation.
        let mut journal = queue.journal.lock().await;
        if queue.keeps_losing() {
            queue.forget_losses();
            let revision = Revision::reservation(self.store.node.shared.clock.now());
            let swaps = scopes
                .into_iter()
                .map(|scope| Swap::unconditional(scope, revision));
            let staged = Staged::new(swaps.collect(), Changes::default(), false);
            let commit = Commit {
                staged,
                after: None,
                policy: None,
                proof: None,
                writes: Writes::default(),
            };
            journal.reservation = Some(revision);
            self.store.submit(commit).result().await?;
        }
        Ok(())
    }
}
