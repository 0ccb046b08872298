//! Sorting waiting transactions into a batch, whose parts each win or lose as a whole.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::{Commit, CommitResult, Merge, Table, Writes};
use crate::store::cache::Cache;
use crate::store::db::Arg;
use crate::store::scope::{Revision, Scope, Swap};
use crate::store::{ReplayId, StoreError};

/// No two transactions have one proof, and two parts share a scope only if neither can lose.
#[derive(Default)]
pub struct Batch {
    pub parts: Vec<Part>,
}

/// One transaction, or a run of them in one scope of which each has read the writes of the last.
pub struct Part {
    commits: Vec<Commit>,
    /// From the revisions that the first read to those that the last leaves.
    pub swaps: Vec<Swap>,
    pub policy: Option<Revision>,
    /// It has read the writes of a transaction that failed, and can only spend its proof.
    pub is_doomed: bool,
}

/// The rows to write to one table, each with the number of its part.
pub type TableRows = (&'static Table, Vec<(usize, Vec<Arg>)>);

/// What the database made of a batch.
#[derive(Default)]
pub struct Verdict {
    /// The numbers of the parts that were not written.
    pub lost: HashSet<usize>,
    /// The digests of the proofs that had been used before. All others are now spent.
    pub replayed: HashSet<i64>,
}

impl Batch {
    /// Takes up to `most` transactions, and leaves those that must wait for a later batch.
    pub fn take(waiting: &mut VecDeque<Commit>, most: usize) -> Self {
        let mut parts: Vec<Part> = Vec::new();
        let mut part_of = HashMap::<Scope, usize>::default();
        // Once a transaction waits, so do all after it in its scopes. A withdrawal behind a busy
        // run is therefore first in the next batch.
        let mut closed = HashSet::<Scope>::default();
        let (mut proofs, mut left) = (HashSet::default(), Vec::new());
        let mut taken = 0;
        while taken < most
            && let Some(mut commit) = waiting.pop_front()
        {
            let scopes = || commit.staged.swaps.iter().map(|swap| swap.next.scope);
            let is_doomed = commit
                .after
                .as_ref()
                .is_some_and(|after| after.has_failed());
            let rivals = || scopes().filter_map(|scope| part_of.get(&scope).copied());
            let cannot_lose =
                commit.cannot_lose() && rivals().all(|rival| parts[rival].commits[0].cannot_lose());
            let rival = rivals().next().filter(|_| !cannot_lose);
            let must_wait = scopes().any(|scope| closed.contains(&scope))
                || match rival {
                    Some(rival) => !parts[rival].is_continued_by(&commit),
                    None => commit
                        .after
                        .as_ref()
                        .is_some_and(|after| after.is_pending()),
                };
            if must_wait && !is_doomed {
                closed.extend(scopes());
                left.push(commit);
                continue;
            }
            taken += 1;
            if commit
                .proof
                .is_some_and(|proof| !proofs.insert(proof.digest))
            {
                commit.finish(Ok(CommitResult::Replayed));
            } else if is_doomed {
                commit.writes = Writes::default();
                parts.push(Part {
                    commits: vec![commit],
                    swaps: Vec::new(),
                    policy: None,
                    is_doomed,
                });
            } else if let Some(rival) = rival {
                parts[rival].swaps[0].next = commit.staged.swaps[0].next;
                parts[rival].commits.push(commit);
            } else {
                part_of.extend(scopes().map(|scope| (scope, parts.len())));
                let (swaps, policy) = (commit.staged.swaps.clone(), commit.policy);
                parts.push(Part {
                    commits: vec![commit],
                    swaps,
                    policy,
                    is_doomed,
                });
            }
        }
        left.into_iter()
            .rev()
            .for_each(|commit| waiting.push_front(commit));
        Self { parts }
    }

    pub fn split(self) -> impl Iterator<Item = Self> {
        self.parts
            .into_iter()
            .map(|part| Self { parts: vec![part] })
    }

    pub fn changes_a_scope(&self) -> bool {
        self.parts.iter().any(|part| !part.swaps.is_empty())
    }

    /// One swap for each scope, with the number of its part.
    pub fn swaps(&self) -> impl Iterator<Item = (usize, &Swap)> {
        let (parts, mut seen) = (self.parts.iter().enumerate(), HashSet::default());
        let all =
            parts.flat_map(|(number, part)| part.swaps.iter().map(move |swap| (number, swap)));
        all.filter(move |(_, swap)| seen.insert(swap.next.scope))
    }

    /// Every proof, with the number of its part.
    pub fn proofs(&self) -> impl Iterator<Item = (usize, ReplayId)> {
        self.commits()
            .filter_map(|(number, commit)| Some((number, commit.proof?)))
    }

    /// Every statement in order, with the number of its part.
    pub fn statements(&self) -> impl Iterator<Item = (usize, &'static str, &[Arg])> {
        self.commits().flat_map(|(number, commit)| {
            commit
                .writes
                .statements
                .iter()
                .map(move |(sql, args)| (number, *sql, &args[..]))
        })
    }

    /// The rows of the parts that `is_wanted`, with their numbers, by table and in order of key.
    /// Of rows that replace each other only the last is kept, since a statement writes each key once.
    pub fn rows(&self, is_wanted: impl Fn(usize) -> bool) -> Vec<TableRows> {
        let mut tables: Vec<TableRows> = Vec::new();
        for (number, commit) in self.commits().filter(|(number, _)| is_wanted(*number)) {
            for (table, row) in &commit.writes.rows {
                let row = (number, row.clone());
                match tables
                    .iter_mut()
                    .find(|(known, _)| known.name == table.name)
                {
                    Some((known, rows)) => {
                        // One row that may exist already makes the whole statement allow for that.
                        if !table.on_conflict.is_empty() {
                            *known = table;
                        }
                        rows.push(row);
                    }
                    None => tables.push((table, vec![row])),
                }
            }
        }
        tables.sort_by_key(|(table, _)| table.name);
        for (table, rows) in &mut tables {
            rows.sort_by(|(_, a), (_, b)| a[0].cmp(&b[0]));
            if table.merge == Merge::Replace {
                rows.dedup_by(|later, earlier| {
                    let is_same = later.1[0] == earlier.1[0];
                    if is_same {
                        std::mem::swap(later, earlier);
                    }
                    is_same
                });
            }
        }
        tables
    }

    /// Tells each transaction its result, and lets `cache` follow those that were written.
    pub fn finish(self, verdict: &Verdict, cache: &mut Cache) {
        metrics::histogram!("mandated_commit_transactions").record(self.commits().count() as f64);
        for (number, commit) in self.commits() {
            commit.finish(Ok(
                if commit
                    .proof
                    .is_some_and(|proof| verdict.replayed.contains(&proof.digest))
                {
                    CommitResult::Replayed
                } else if verdict.lost.contains(&number) || self.parts[number].is_doomed {
                    CommitResult::Conflict
                } else {
                    if commit.staged.changes_are_complete {
                        cache.advance(&commit.staged.swaps[0], &commit.staged.changes);
                    }
                    CommitResult::Committed
                },
            ));
        }
    }

    pub fn fail(self, error: &StoreError) {
        self.commits()
            .for_each(|(_, commit)| commit.finish(Err(error.clone())));
    }

    fn commits(&self) -> impl Iterator<Item = (usize, &Commit)> {
        let parts = self.parts.iter().enumerate();
        parts.flat_map(|(number, part)| part.commits.iter().map(move |commit| (number, commit)))
    }
}

impl Part {
    fn is_continued_by(&self, next: &Commit) -> bool {
        let last = self.commits.last().map(|commit| &commit.staged);
        let follows = last
            .zip(next.after.as_ref())
            .is_some_and(|(last, after)| Arc::ptr_eq(last, after));
        follows && next.staged.changes_are_complete && next.policy == self.policy
    }
}
