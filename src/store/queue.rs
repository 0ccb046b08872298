//! This node's transactions in one scope: whose turn it is, and what the last few have written.
//!
//! A transaction does not wait for the one before it to be durable. It builds on that one's writes,
//! and they win or lose together. So a busy tree of agents shares commits as different grants do.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use foldhash::HashMap;
use tokio::sync::Semaphore;

use super::commit::Staged;
use super::scope::{Revision, Scope};
use super::snapshot::{Lookup, Snapshot};

/// The queues that some request is using.
#[derive(Default)]
pub struct Queues(Mutex<HashMap<Scope, Weak<Queue>>>);

pub struct Queue {
    /// Holding this is the turn to decide.
    pub journal: tokio::sync::Mutex<Journal>,
    /// How often in a row this node has lost the scope to another.
    losses: AtomicU32,
    /// Permits to query a grant's tree, so that one grant's readers cannot use up the pool.
    pub readers: Semaphore,
}

#[derive(Default)]
pub struct Journal {
    /// Oldest first.
    staged: VecDeque<Arc<Staged>>,
    /// The revision with which this node last reserved the scope.
    pub reservation: Option<Revision>,
}

/// What this node has staged since a snapshot was read.
pub enum Ahead {
    /// The snapshot now shows it all. This is the last of it, if there was any.
    Applied(Option<Arc<Staged>>),
    /// What this transaction wrote can be learnt only by reading again, once it has committed.
    ReadAgainAfter(Arc<Staged>),
}

impl Queues {
    pub fn get(&self, scope: Scope) -> Arc<Queue> {
        let mut queues = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(queue) = queues.get(&scope).and_then(Weak::upgrade) {
            return queue;
        }
        if queues.len() == queues.capacity() {
            queues.retain(|_, queue| queue.strong_count() > 0);
            let in_use = queues.len();
            queues.reserve(in_use + 64);
        }
        let queue = Arc::new(Queue {
            journal: Default::default(),
            losses: 0.into(),
            readers: Semaphore::new(2),
        });
        queues.insert(scope, Arc::downgrade(&queue));
        queue
    }
}

impl Queue {
    pub fn note_loss(&self) {
        self.losses.fetch_add(1, Ordering::Relaxed);
    }

    pub fn forget_losses(&self) {
        self.losses.store(0, Ordering::Relaxed);
    }

    pub fn keeps_losing(&self) -> bool {
        self.losses.load(Ordering::Relaxed) >= 2
    }
}

impl Journal {
    /// Applies to `snapshot` each staged transaction that follows from its revision.
    pub fn catch_up(&self, snapshot: &mut Snapshot, lookup: &Lookup) -> Ahead {
        let mut last = None;
        for staged in self.staged.iter().filter(|staged| !staged.has_failed()) {
            let Some(state) = snapshot.state else { break };
            let swap = staged
                .swaps
                .iter()
                .find(|swap| swap.next.scope == state.scope);
            let Some(swap) = swap.filter(|swap| swap.expected == Some(state.revision)) else {
                continue;
            };
            if !staged.changes_are_complete {
                return Ahead::ReadAgainAfter(staged.clone());
            }
            snapshot.apply(lookup, &staged.changes);
            snapshot.state = Some(swap.next);
            last = Some(staged);
        }
        Ahead::Applied(last.cloned())
    }

    /// Keeps enough for each of the `requests` under way to catch up. One that is further behind
    /// loses at its commit, and reads again.
    pub fn push(&mut self, staged: Arc<Staged>, requests: usize) {
        self.staged.push_back(staged);
        while self.staged.len() > 2 * requests + 8
            && self
                .staged
                .pop_front_if(|first| !first.is_pending())
                .is_some()
        {}
    }
}
