//! Batching and building on staged writes, step by step and with no scheduler.

use super::CommitResult::{Committed, Conflict, Replayed};
use super::*;
use crate::grant::policy::Parts;
use crate::grant::{GrantId, Policy};
use crate::store::cache::Cache;
use crate::store::queue::{Ahead, Journal};
use crate::store::scope::{Scope, ScopeState};
use crate::store::{Lookup, Snapshot};
use crate::terms::Catalog;

static LEDGERS: Table = Table {
    name: "ledgers",
    columns: "id, record",
    on_conflict: "",
    merge: Merge::Replace,
};

fn grant() -> Scope {
    Scope::Grant(GrantId::generate())
}

fn state(scope: Scope, revision: i64) -> ScopeState {
    ScopeState {
        scope,
        revision: Revision(revision),
        delegations: None,
    }
}

/// A transaction that takes `scope` from one revision to the next, and writes that number to its ledger.
fn step(scope: Scope, from: i64, after: Option<&Commit>) -> Commit {
    let swap = Swap {
        expected: Some(Revision(from)),
        next: state(scope, from + 1),
    };
    let mut commit = Commit::of_proof(None);
    commit.staged = Staged::new(vec![swap], Changes::default(), true);
    commit.after = after.map(|after| after.staged.clone());
    commit
        .writes
        .rows
        .push((&LEDGERS, vec![Arg::text(scope), Arg::from(from + 1)]));
    commit
}

fn withdrawal(scope: Scope) -> Commit {
    let mut commit = Commit::of_proof(None);
    commit.staged = Staged::new(
        vec![Swap::unconditional(scope, Revision(99))],
        Changes::default(),
        false,
    );
    commit
}

fn proving(mut commit: Commit, digest: i64) -> Commit {
    commit.proof = Some(ReplayId {
        digest,
        keep_until: 0,
    });
    commit
}

fn queue<const N: usize>(commits: [Commit; N]) -> (VecDeque<Commit>, [Arc<Staged>; N]) {
    let staged = commits.each_ref().map(|commit| commit.staged.clone());
    (commits.into(), staged)
}

fn finish(batch: Batch, lost: &[usize], replayed: &[i64]) {
    let (lost, replayed) = (
        lost.iter().copied().collect(),
        replayed.iter().copied().collect(),
    );
    batch.finish(&Verdict { lost, replayed }, &mut Cache::new(0));
}

fn results<const N: usize>(staged: &[Arc<Staged>; N]) -> [Option<CommitResult>; N] {
    staged
        .each_ref()
        .map(|staged| staged.result.get().map(|result| result.clone().unwrap()))
}

#[test]
fn a_run_in_one_scope_is_one_part_that_writes_its_last_row() {
    let (busy, other) = (grant(), grant());
    let first = step(busy, 1, None);
    let second = step(busy, 2, Some(&first));
    let (mut waiting, staged) = queue([first, step(other, 7, None), second]);
    let batch = Batch::take(&mut waiting, 10);
    let swaps: Vec<_> = batch
        .swaps()
        .map(|(part, swap)| (part, swap.expected, swap.next.revision))
        .collect();
    assert_eq!(
        swaps,
        [
            (0, Some(Revision(1)), Revision(3)),
            (1, Some(Revision(7)), Revision(8))
        ]
    );
    assert_eq!(
        batch.rows(|part| part == 0)[0].1,
        [(0, vec![Arg::text(busy), Arg::from(3_i64)])]
    );

    finish(batch, &[0], &[]);
    assert_eq!(
        results(&staged),
        [Some(Conflict), Some(Committed), Some(Conflict)]
    );
}

#[test]
fn a_withdrawal_behind_a_busy_run_is_first_in_the_next_batch() {
    let busy = grant();
    let first = step(busy, 1, None);
    let second = step(busy, 2, Some(&first));
    let (mut waiting, staged) = queue([first, withdrawal(busy), second, step(grant(), 1, None)]);
    finish(Batch::take(&mut waiting, 10), &[], &[]);
    assert_eq!(
        results(&staged),
        [Some(Committed), None, None, Some(Committed)]
    );
    finish(Batch::take(&mut waiting, 10), &[], &[]);
    assert_eq!(results(&staged)[1..3], [Some(Committed), None]);
}

#[test]
fn a_crowd_in_one_scope_keeps_no_other_withdrawal_waiting() {
    let busy = grant();
    let mut waiting: VecDeque<_> = (0..50).map(|_| step(busy, 1, None)).collect();
    waiting.push_back(withdrawal(grant()));
    assert_eq!(Batch::take(&mut waiting, 10).parts.len(), 2);

    let mut waiting: VecDeque<_> = (0..50).map(|_| withdrawal(busy)).collect();
    let batch = Batch::take(&mut waiting, 100);
    assert_eq!((batch.parts.len(), batch.swaps().count()), (50, 1));
    assert!(batch.split().all(|alone| alone.swaps().count() == 1));
}

/// The database may hold the loser's revision without its rows, so a compare-and-swap cannot tell.
#[test]
fn what_builds_on_a_lost_transaction_writes_nothing_and_still_spends_its_proof() {
    let busy = grant();
    let first = step(busy, 1, None);
    let second = proving(step(busy, 2, Some(&first)), 5);
    let (mut waiting, staged) = queue([first, second]);
    finish(Batch::take(&mut waiting, 1), &[0], &[]);
    let batch = Batch::take(&mut waiting, 1);
    assert!(!batch.changes_a_scope() && batch.rows(|_| true).is_empty());
    assert_eq!(batch.proofs().count(), 1);
    finish(batch, &[], &[]);
    assert_eq!(results(&staged), [Some(Conflict); 2]);
}

#[test]
fn a_proof_works_once_within_a_batch_and_a_replay_is_told_from_a_conflict() {
    let busy = grant();
    let replay = proving(step(busy, 1, None), 6);
    let follower = proving(step(busy, 2, Some(&replay)), 7);
    let twice = [5, 5].map(|digest| proving(step(grant(), 1, None), digest));
    let [first, again] = twice;
    let (mut waiting, staged) = queue([first, again, replay, follower]);
    finish(Batch::take(&mut waiting, 10), &[1], &[6]);
    assert_eq!(
        results(&staged),
        [Committed, Replayed, Replayed, Conflict].map(Some)
    );
}

#[test]
fn a_writer_that_ends_leaves_nobody_waiting() {
    let (waiting, [staged]) = queue([step(grant(), 1, None)]);
    drop(waiting);
    std::assert_matches!(staged.result.get(), Some(Err(StoreError::Stopped)));
}

/// The revision that a snapshot of `scope` at `revision` is brought to, or `None` if it must be read again.
fn caught_up(journal: &Journal, scope: Scope, revision: i64) -> Option<i64> {
    let policy = Policy::new(Parts::empty(Arc::new(Catalog::new(Vec::new()).unwrap())));
    let mut snapshot = Snapshot::of_policy(Arc::new(policy));
    snapshot.state = Some(state(scope, revision));
    match journal.catch_up(&mut snapshot, &Lookup::Scope(scope)) {
        Ahead::Applied(_) => Some(snapshot.state.unwrap().revision.0),
        Ahead::ReadAgainAfter(_) => None,
    }
}

#[test]
fn a_snapshot_catches_up_with_what_is_staged_and_never_with_what_was_lost() {
    let (scope, mut journal) = (grant(), Journal::default());
    let commits = [1, 2, 3].map(|from| step(scope, from, None));
    commits
        .iter()
        .for_each(|commit| journal.push(commit.staged.clone(), 1));
    assert_eq!(
        [1, 3, 4, 50].map(|revision| caught_up(&journal, scope, revision)),
        [4, 4, 4, 50].map(Some)
    );
    commits[1].finish(Ok(Conflict));
    assert_eq!(caught_up(&journal, scope, 1), Some(2));

    let swap = Swap {
        expected: Some(Revision(2)),
        next: state(scope, 20),
    };
    journal.push(Staged::new(vec![swap], Changes::default(), false), 1);
    assert_eq!(caught_up(&journal, scope, 1), None);
}

#[test]
fn a_snapshot_that_the_journal_was_trimmed_past_keeps_its_own_revision() {
    let (scope, mut journal) = (grant(), Journal::default());
    for from in 1..100 {
        let commit = step(scope, from, None);
        journal.push(commit.staged.clone(), 1);
        commit.finish(Ok(Committed));
    }
    assert_eq!(
        [1, 95].map(|revision| caught_up(&journal, scope, revision)),
        [Some(1), Some(100)]
    );
}
