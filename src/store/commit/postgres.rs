//! A batch on PostgreSQL: one statement, and so one round trip and one implicit transaction.
//!
//! Row locks last only while the database itself works. Every node takes them in one order (proofs,
//! scopes, its counter, rows), so batches that meet wait briefly and do not deadlock.

use std::fmt::Write;

use sqlx::AssertSqlSafe;

use super::batch::{Batch, Verdict};
use super::{Merge, Table};
use crate::store::db::{Arg, Conn, args, expand_lists, relation};
use crate::store::guard::{FORMAT, Guard, Role};
use crate::store::{Result, StoreError};

const REPLAYED: i64 = 0;
const LOST: i64 = 1;
const COUNTED: i64 = 2;

pub async fn commit(conn: &mut Conn, batch: &Batch, guard: &Guard) -> Result<Verdict> {
    let (sql, args) = statement(batch, guard);
    let (mut verdict, mut own_commits) = (Verdict::default(), None);
    for row in conn.fetch(AssertSqlSafe(sql), args).await? {
        match row.int(0)? {
            REPLAYED => drop(verdict.replayed.insert(row.int(1)?)),
            LOST => drop(verdict.lost.insert(row.int(1)? as usize)),
            COUNTED => own_commits = Some(row.int(1)?),
            _ => {}
        }
    }
    guard.committed(own_commits.ok_or(StoreError::Distrusted)?);
    Ok(verdict)
}

fn statement(batch: &Batch, guard: &Guard) -> (String, Vec<Arg>) {
    let (is_command, changes) = (guard.role == Role::Command, batch.changes_a_scope());
    let floor = guard.floor();
    let mut args = args![
        guard.lane,
        floor.own_commits,
        i64::from(is_command),
        i64::from(changes),
        floor.commits
    ];
    let mut given =
        |rows: Vec<Vec<Arg>>| (!rows.is_empty()).then(|| relation(rows, &mut args, false));
    let part = |number: usize| Arg::from(number as i64);
    let mut sql = String::with_capacity(4096);
    let mut add = |text: std::fmt::Arguments| sql.write_fmt(text).expect("a String takes any text");

    // The same conditions as in `Guard::judge`. Unless they hold, nothing at all is written.
    add(format_args!(
        "WITH trusted AS (SELECT 1 FROM state WHERE id = 1 AND format <= {FORMAT} AND (halted_at IS NULL OR $3 = 1)
             AND coalesce((SELECT commits FROM commit_counters WHERE lane = $1), 0) >= $2
             AND (SELECT sum(commits) FROM commit_counters WHERE lane >= 0) >= $5)"
    ));

    // A part is refused if the policy has changed, or one of its proofs has been used.
    let policies = batch
        .parts
        .iter()
        .enumerate()
        .map(|(number, own)| args![part(number), own.policy]);
    let mut refused = format!(
        "SELECT part FROM ({}) AS parts (part, policy) WHERE NOT EXISTS (TABLE trusted)
             OR policy <> coalesce((SELECT revision FROM scopes WHERE id = 'policy'), 0)",
        given(policies.collect()).unwrap_or_else(|| "SELECT 0::BIGINT, 0 WHERE false".into())
    );
    let mut answer = String::new();
    let proofs = batch
        .proofs()
        .map(|(number, proof)| args![part(number), proof.digest, proof.keep_until]);
    if let Some(proofs) = given(proofs.collect()) {
        add(format_args!(
            ", presented (part, digest, expires_at) AS NOT MATERIALIZED ({proofs}),
             spent AS (INSERT INTO proofs SELECT digest, expires_at FROM presented WHERE EXISTS (TABLE trusted)
                 ORDER BY digest ON CONFLICT DO NOTHING RETURNING digest),
             replayed AS (SELECT part, digest FROM presented WHERE digest NOT IN (TABLE spent))"
        ));
        refused += " UNION ALL SELECT part FROM replayed";
        answer += &format!("SELECT {REPLAYED}::BIGINT, digest FROM replayed UNION ALL ");
    }
    add(format_args!(", refused AS ({refused})"));

    // It is also lost if one of its compare-and-swaps fails. Its other scopes then get a new
    // revision with no change to their rows, which only makes caches load them again.
    let swaps = batch.swaps().map(|(number, swap)| {
        args![
            part(number),
            Arg::text(swap.next.scope),
            swap.next.revision,
            swap.expected,
            swap.next.delegations
        ]
    });
    match given(swaps.collect()) {
        None => add(format_args!(", lost AS (TABLE refused)")),
        Some(swaps) => add(format_args!(
            ", swaps (part, id, revision, previous, delegations) AS NOT MATERIALIZED ({swaps}),
             swapped AS (INSERT INTO scopes SELECT id, revision, previous, delegations FROM swaps
                 WHERE part NOT IN (TABLE refused) ORDER BY id
                 ON CONFLICT (id) DO UPDATE SET revision = excluded.revision, previous = excluded.previous,
                     delegations = coalesce(excluded.delegations, scopes.delegations)
                 WHERE excluded.previous IS NULL OR excluded.previous = scopes.revision RETURNING id),
             lost AS (TABLE refused UNION ALL SELECT part FROM swaps WHERE id NOT IN (TABLE swapped))"
        )),
    }

    // This writes even when every part only found that its work was done. A synchronous standby must
    // then confirm this commit, and with it the earlier one that did the work.
    add(format_args!(
        ", counted AS (INSERT INTO commit_counters SELECT $1, 1, $4 FROM trusted
             ON CONFLICT (lane) DO UPDATE SET commits = commit_counters.commits + 1,
                 changes = commit_counters.changes + $4 RETURNING commits)"
    ));
    answer += &format!(
        "SELECT {LOST}::BIGINT, part FROM lost UNION ALL SELECT {COUNTED}, commits FROM counted"
    );

    let statements = batch.statements().map(|(number, sql, args)| {
        args![
            part(number),
            with_json_arguments(sql, args),
            Arg::json(&args)
        ]
    });
    if let Some(statements) = given(statements.collect()) {
        answer += &format!(
            " UNION ALL SELECT -1, count(run_statement(sql, arguments))
             FROM ({statements}) AS given (part, sql, arguments) WHERE part NOT IN (TABLE lost)"
        );
    }
    for (table, rows) in batch.rows(|_| true) {
        let Table {
            name,
            columns,
            on_conflict,
            merge,
        } = table;
        let rows = rows.into_iter().map(|(number, mut row)| {
            row.push(part(number));
            row
        });
        let rows = given(rows.collect()).unwrap_or_default();
        let won = format!("({rows}) AS given ({columns}, part) WHERE part NOT IN (TABLE lost)");
        let select = match merge {
            Merge::Append | Merge::Replace => format!("SELECT {columns} FROM {won}"),
            Merge::Count => {
                let summed = columns.replace("times", "sum(times) OVER (PARTITION BY id)");
                format!("SELECT DISTINCT ON (id) {summed} FROM {won} ORDER BY id, part DESC")
            }
        };
        add(format_args!(
            ", into_{name} AS (INSERT INTO {name} ({columns}) {select} {on_conflict})"
        ));
    }
    add(format_args!(" {answer}"));
    (sql, args)
}

/// Rewrites a statement for `run_statement`, which passes all its arguments as one JSON array.
fn with_json_arguments(sql: &str, args: &[Arg]) -> String {
    let sql = expand_lists(sql, false);
    let mut pieces = sql.split('$');
    let mut rewritten = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let rest = piece.trim_start_matches(|c: char| c.is_ascii_digit());
        let number: usize = piece[..piece.len() - rest.len()]
            .parse()
            .expect("each `$` begins a placeholder");
        let index = number - 1;
        rewritten += &match args[index] {
            Arg::Int(_) => format!("($1 ->> {index})::BIGINT{rest}"),
            Arg::Text(_) => format!("($1 ->> {index}){rest}"),
            _ => format!("ARRAY(SELECT jsonb_array_elements_text($1 -> {index})){rest}"),
        };
    }
    rewritten
}
