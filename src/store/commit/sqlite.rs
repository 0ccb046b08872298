//! A batch on SQLite: take the file's write lock, compare revisions and proofs, write, commit.

use sqlx::AssertSqlSafe;

use super::batch::{Batch, Verdict};
use super::{Merge, Table};
use crate::store::db::{Arg, Conn, args, corrupt, relation};
use crate::store::guard::Progress;
use crate::store::replay::LogEntry;
use crate::store::scope::Scope;
use crate::store::{Result, Shared};

/// SQLite keeps a statement prepared for each power of two up to this many rows.
const MOST_ROWS: usize = 64;
/// Each call to SQLite costs two thread switches, so this many rows go in one script with the
/// `COMMIT`. Scripts for every mix of more would be too many to keep prepared.
const SCRIPT_ROWS: usize = 12;

static SCOPES: Table = Table {
    name: "scopes",
    columns: "id, revision, previous, delegations",
    on_conflict:
        "ON CONFLICT (id) DO UPDATE SET revision = excluded.revision, previous = excluded.previous,
                  delegations = coalesce(excluded.delegations, delegations)",
    merge: Merge::Replace,
};

static PROOF_LOG: Table = Table {
    name: "proof_log",
    columns: "revision, expires_at, digests",
    on_conflict: "",
    merge: Merge::Append,
};

pub async fn commit(conn: &mut Conn, batch: &Batch, shared: &Shared) -> Result<Verdict> {
    let (mut verdict, commits, own_commits) = begin(conn, batch, shared).await?;
    let mut spent = LogEntry::new();
    // Also without proofs, since this commit's own row is added as the next in the log.
    shared
        .proof_log
        .catch_up(conn, commits, shared.clock.now())
        .await?;
    for (number, proof) in batch.proofs() {
        if shared.proof_log.contains(proof) {
            verdict.replayed.insert(proof.digest);
            verdict.lost.insert(number);
        } else {
            spent
                .entry(proof.keep_until)
                .or_default()
                .push(proof.digest);
        }
    }

    let has_won = |number: usize| !verdict.lost.contains(&number);
    for (_, sql, args) in batch.statements().filter(|(number, ..)| has_won(*number)) {
        conn.fetch(sql, args.to_vec()).await?;
    }
    let unnumbered = |rows: Vec<(usize, _)>| rows.into_iter().map(|(_, row)| row).collect();
    let mut tables: Vec<_> = batch
        .rows(has_won)
        .into_iter()
        .map(|(table, rows)| (table, unnumbered(rows)))
        .collect();
    let swaps = batch
        .swaps()
        .filter(|(number, _)| has_won(*number))
        .map(|(_, swap)| {
            args![
                Arg::text(swap.next.scope),
                swap.next.revision,
                swap.expected,
                swap.next.delegations
            ]
        });
    tables.push((&SCOPES, swaps.collect()));
    if let Some((until, _)) = spent.last_key_value() {
        tables.push((
            &PROOF_LOG,
            vec![args![commits + 1, *until, Arg::json(&spent)]],
        ));
    }
    insert_and_commit(conn, tables).await?;
    shared.proof_log.add([spent], commits + 1);
    shared.guard.committed(own_commits);
    Ok(verdict)
}

/// Takes the write lock and counts this commit. Returns the parts that have read an old revision,
/// how many commits came before, and the new count of this process's lane.
async fn begin(conn: &mut Conn, batch: &Batch, shared: &Shared) -> Result<(Verdict, i64, i64)> {
    const OUTDATED: i64 = 0;
    const POLICY: i64 = 1;
    const COUNTED: i64 = 2;
    let (guard, floor) = (&shared.guard, shared.guard.floor());
    let mut args = args![
        guard.lane,
        i64::from(batch.changes_a_scope()),
        Arg::text(Scope::Policy)
    ];
    let mut script = format!(
        "BEGIN IMMEDIATE; {};
         SELECT {POLICY}, coalesce((SELECT revision FROM scopes WHERE id = $3), 0);
         INSERT INTO commit_counters VALUES ($1, 1, $2) ON CONFLICT (lane)
             DO UPDATE SET commits = commits + 1, changes = changes + $2 RETURNING {COUNTED}, commits;",
        Progress::SELECT
    );
    let expected = batch.swaps().filter_map(|(number, swap)| {
        Some(args![
            Arg::text(swap.next.scope),
            swap.expected?,
            number as i64
        ])
    });
    let expected: Vec<_> = expected.collect();
    if !expected.is_empty() {
        script += &format!(
            "WITH expected (scope, revision, part) AS ({})
             SELECT {OUTDATED}, part FROM expected WHERE revision <>
                 coalesce((SELECT s.revision FROM scopes s WHERE s.id = scope), 0)",
            relation(expected, &mut args, true)
        );
    }
    let (mut verdict, mut progress, mut own_commits) = (Verdict::default(), None, 0);
    for row in conn.fetch(AssertSqlSafe(script), args).await? {
        match row.int(0)? {
            OUTDATED => drop(verdict.lost.insert(row.int(1)? as usize)),
            POLICY => {
                let current = row.int(1)?;
                let is_outdated = |number: &usize| {
                    batch.parts[*number]
                        .policy
                        .is_some_and(|read| read.0 != current)
                };
                verdict
                    .lost
                    .extend((0..batch.parts.len()).filter(is_outdated));
            }
            COUNTED => own_commits = row.int(1)?,
            _ => progress = Some(Progress::parse(&row)?),
        }
    }
    let progress = progress.ok_or_else(|| corrupt("the table `state` is empty"))?;
    guard.judge(progress, floor)?;
    Ok((verdict, progress.commits, own_commits))
}

async fn insert_and_commit(conn: &mut Conn, tables: Vec<(&Table, Vec<Vec<Arg>>)>) -> Result<()> {
    let is_few = tables.iter().map(|(_, rows)| rows.len()).sum::<usize>() <= SCRIPT_ROWS;
    let (mut script, mut script_args) = (String::new(), Vec::new());
    for (table, mut rows) in tables {
        while let Some(first) = rows.first() {
            let count = if is_few {
                rows.len()
            } else {
                1 << rows.len().min(MOST_ROWS).ilog2()
            };
            let sql = insert(table, count, first.len());
            let args = rows.drain(..count).flatten();
            if is_few || count == 1 {
                script += &sql;
                script_args.extend(args);
            } else {
                conn.fetch(AssertSqlSafe(sql), args.collect()).await?;
            }
        }
    }
    conn.fetch(AssertSqlSafe(script + "COMMIT"), script_args)
        .await
        .map(drop)
}

/// A failure rolls back the whole batch, so `OR FAIL` spares SQLite the means to undo one statement.
fn insert(table: &Table, rows: usize, width: usize) -> String {
    let Table {
        name,
        columns,
        on_conflict,
        ..
    } = table;
    let row = format!("({}?)", "?,".repeat(width - 1));
    let more = format!(",{row}").repeat(rows - 1);
    format!("INSERT OR FAIL INTO {name} ({columns}) VALUES {row}{more} {on_conflict};")
}
