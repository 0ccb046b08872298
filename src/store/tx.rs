//! What a running transaction reads and writes through. Each table's file adds its writes to [`Tx`].
//!
//! Writes are held here until the commit. Lookups see them at once. An SQL query cannot, so a query
//! of a table that the transaction has written fails, and never answers without those writes.

use std::sync::Arc;

use super::commit::{Commit, CommitResult, Merge, Staged, Table, Writes};
use super::db::{Arg, Row};
use super::scope::{Revision, Scope, ScopeState, Swap};
use super::snapshot::{Changes, Lookup, Snapshot};
use super::{Read, Result, Store, StoreError};
use crate::grant::{Chain, Policy, Token, TokenKey};

pub struct Tx {
    pub(super) store: Store,
    lookup: Lookup,
    snapshot: Snapshot,
    /// The last transaction of this node whose writes `snapshot` shows ahead of the database.
    after: Option<Arc<Staged>>,
    is_replay: bool,
    /// The scopes that it has read, as it found them.
    read: Vec<ScopeState>,
    has_read_again: bool,
    /// The scopes that it changes without having read them.
    touched: Vec<Scope>,
    /// New counts for [`ScopeState::delegations`].
    pub(super) delegation_counts: Vec<(Scope, i64)>,
    pub(super) changes: Changes,
    writes: Writes,
}

impl Tx {
    pub(super) fn new(
        store: Store,
        lookup: Lookup,
        snapshot: Snapshot,
        after: Option<Arc<Staged>>,
        is_replay: bool,
    ) -> Self {
        Self {
            read: snapshot.state.into_iter().collect(),
            store,
            lookup,
            snapshot,
            after,
            is_replay,
            has_read_again: false,
            touched: Vec::new(),
            delegation_counts: Vec::new(),
            changes: Changes::default(),
            writes: Writes::default(),
        }
    }

    /// What the transaction's own lookup finds.
    pub fn found(&self) -> Snapshot {
        let mut snapshot = self.snapshot.clone();
        snapshot.apply(&self.lookup, &self.changes);
        snapshot
    }

    /// The token that the transaction looked up, with its key and its chain, if all exist.
    pub fn found_token(&self) -> Option<(TokenKey, Arc<Token>, Chain)> {
        let found = self.found();
        Some((self.lookup.as_token()?.key, found.token?, found.chain?))
    }

    /// Whether the proof that the transaction spends had been used before.
    pub fn is_replay(&self) -> bool {
        self.is_replay
    }

    /// Looks up something more, and adds its scope to the transaction's. What is read of that scope
    /// from here on is still so at the commit.
    pub async fn include(&mut self, lookup: impl Into<Lookup>) -> Result<Snapshot> {
        let lookup = lookup.into();
        if let Lookup::Scope(scope) = lookup
            && self.state(scope).is_some()
        {
            return Ok(Snapshot::of_policy(self.snapshot.policy.clone()));
        }
        let snapshot = self.peek(lookup).await?;
        if let Some(state) = snapshot
            .state
            .filter(|state| self.state(state.scope).is_none())
        {
            self.read.push(state);
        }
        Ok(snapshot)
    }

    /// Looks up something that the decision can bear to see change before the commit.
    pub async fn peek(&mut self, lookup: Lookup) -> Result<Snapshot> {
        self.await_earlier_writes().await?;
        let mut snapshot = self.store.look_up(lookup.clone()).await?;
        snapshot.apply(&lookup, &self.changes);
        Ok(snapshot)
    }

    /// Runs a statement at the commit, before any row is put.
    pub(super) fn execute(&mut self, sql: &'static str, args: Vec<Arg>) {
        self.writes.statements.push((sql, args));
    }

    /// Writes a whole row, in one statement with the batch's other rows of its table.
    pub(super) fn put(&mut self, table: &'static Table, row: Vec<Arg>) {
        self.writes.rows.push((table, row));
    }

    /// Gives `scope` a new revision at the commit. Every write to something that nodes cache says so.
    pub(super) fn touch(&mut self, scope: Scope) {
        if self.state(scope).is_none() {
            self.touched.push(scope);
        }
    }

    /// Makes the commit depend on the self-registered agents being as the policy has them.
    pub(super) fn include_strangers(&mut self) {
        let (scope, revision) = (
            Scope::Strangers,
            Revision(self.snapshot.policy.revision().strangers),
        );
        if self.state(scope).is_none() {
            self.read.push(ScopeState {
                scope,
                revision,
                delegations: None,
            });
        }
    }

    /// `scope` as the transaction found it, if it has read it.
    pub(super) fn state(&self, scope: Scope) -> Option<ScopeState> {
        self.read.iter().find(|state| state.scope == scope).copied()
    }

    pub(super) fn scopes(&self) -> Vec<Scope> {
        self.read.iter().map(|state| state.scope).collect()
    }

    /// New tokens, events and counts of refusals change no decision, so they need no scope's turn.
    pub(super) fn changes_its_scopes(&self) -> bool {
        let Writes { statements, rows } = &self.writes;
        !statements.is_empty() || rows.iter().any(|(table, _)| table.merge == Merge::Replace)
    }

    pub(super) fn discard_writes(&mut self) {
        (
            self.writes,
            self.changes,
            self.touched,
            self.delegation_counts,
        ) = Default::default();
    }

    pub(super) fn builds_on_pending(&self) -> bool {
        self.after.as_ref().is_some_and(|after| after.is_pending())
    }

    pub(super) fn has_read_again(&self) -> bool {
        self.has_read_again
    }

    /// Whether all that the transaction read was committed, and all true at one moment.
    pub(super) async fn reads_stand(&self) -> Result<bool> {
        if let Some(after) = &self.after
            && after.result().await? != CommitResult::Committed
        {
            return Ok(false);
        }
        for state in self.read.iter().filter(|_| self.has_read_again) {
            let now = Box::pin(self.store.look_up(Lookup::Scope(state.scope)))
                .await?
                .state;
            if now.map(|now| now.revision) != Some(state.revision) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// With `swaps`, the commit depends on the scopes that were read, and replaces their revisions.
    pub(super) fn into_commit(mut self, swaps: bool) -> Commit {
        self.touched.sort_unstable();
        self.touched.dedup();
        self.touched
            .retain(|scope| !self.read.iter().any(|state| state.scope == *scope));
        let read = self.read.iter().filter(|_| swaps).map(|state| Swap {
            expected: Some(state.revision),
            next: ScopeState {
                revision: Revision::generate(),
                ..*state
            },
        });
        let touched = self
            .touched
            .iter()
            .map(|scope| Swap::unconditional(*scope, Revision::generate()));
        let mut swaps: Vec<_> = read.chain(touched).collect();
        for (scope, count) in self.delegation_counts {
            if let Some(swap) = swaps.iter_mut().find(|swap| swap.next.scope == scope) {
                swap.next.delegations = Some(count);
            }
        }
        let changes_are_complete = self.writes.statements.is_empty()
            && matches!(
                swaps[..],
                [Swap {
                    expected: Some(_),
                    ..
                }]
            );
        Commit {
            staged: Staged::new(swaps, self.changes, changes_are_complete),
            after: self.after,
            policy: Some(Revision(self.snapshot.policy.revision().operator)),
            proof: None,
            writes: self.writes,
        }
    }

    /// Any further read goes to the database, which must first have the writes that we build on.
    /// If those were lost, this transaction is lost too, whatever it goes on to read.
    pub(super) async fn await_earlier_writes(&mut self) -> Result<()> {
        self.has_read_again = true;
        if let Some(after) = &self.after {
            after.result().await?;
        }
        Ok(())
    }

    fn has_written_to(&self, query: &str) -> Option<&'static str> {
        let Writes { statements, rows } = &self.writes;
        let changed = statements
            .iter()
            .filter_map(|(sql, _)| tables_of(sql).next());
        let mut written = changed.chain(rows.iter().map(|(table, _)| table.name));
        written.find(|table| tables_of(query).any(|read| read == *table))
    }
}

/// The tables that a statement names, beginning with the one that it changes.
fn tables_of(sql: &str) -> impl Iterator<Item = &str> {
    let words = || {
        sql.split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
            .filter(|word| !word.is_empty())
    };
    let pairs = words().zip(words().skip(1));
    pairs.filter_map(|(word, next)| {
        matches!(word, "FROM" | "JOIN" | "INTO" | "UPDATE").then_some(next)
    })
}

impl Read for Tx {
    async fn fetch(&mut self, sql: &'static str, args: Vec<Arg>) -> Result<Vec<Row>> {
        if let Some(table) = self.has_written_to(sql) {
            return Err(StoreError::QueryAfterWrite(table));
        }
        self.await_earlier_writes().await?;
        Box::pin(self.store.node.shared.pool.query(sql, args, Ok)).await
    }

    fn policy(&self) -> &Arc<Policy> {
        &self.snapshot.policy
    }
}
