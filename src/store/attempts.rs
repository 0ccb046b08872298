//! Attempts, and the refusals that stand beside them on a receipt.

use std::sync::Arc;

use jiff::Timestamp;

use super::commit::{Merge, Table};
use super::db::{Arg, args, records};
use super::{Read, Result, Tx};
use crate::clock::Seconds;
use crate::grant::attempt::SILENCE;
use crate::grant::{Attempt, AttemptId, Path, PersonId, Refusals};
use crate::wire::AttemptState;

static ATTEMPTS: Table = Table {
    name: "attempts",
    columns: "id, path, idempotency_digest, owed_by, unknown_from, state, record",
    on_conflict: "ON CONFLICT (id) DO UPDATE SET owed_by = excluded.owed_by,
                  unknown_from = excluded.unknown_from, state = excluded.state, record = excluded.record",
    merge: Merge::Replace,
};

static NEW_ATTEMPTS: Table = ATTEMPTS.for_new_rows();

static REFUSALS: Table = Table {
    name: "refusals",
    columns: "id, path, times, first_at, record",
    on_conflict: "ON CONFLICT (id) DO UPDATE SET times = refusals.times + excluded.times,
                  record = excluded.record",
    merge: Merge::Count,
};

pub async fn get(db: &mut impl Read, id: AttemptId) -> Result<Option<Attempt>> {
    let sql = "SELECT record FROM attempts WHERE id = $1";
    Ok(records(db.fetch(sql, vec![Arg::text(id)]).await?)?.pop())
}

/// A page of unsettled attempts, oldest first.
#[derive(Debug, Clone, Copy)]
pub struct Owed<'a> {
    /// Of one service, or of all.
    pub service: Option<&'a str>,
    /// `Unknown` or `Pending`.
    pub state: AttemptState,
    pub after: Option<AttemptId>,
    pub limit: u32,
}

pub async fn owed(db: &mut impl Read, page: Owed<'_>, now: Timestamp) -> Result<Vec<Attempt>> {
    let sql = "SELECT record FROM attempts
               WHERE owed_by >= $1 AND owed_by <= $2 AND id > $3 AND unknown_from > $4 AND unknown_from <= $5
               ORDER BY id LIMIT $6";
    let (first, last) = page
        .service
        .map_or(("", "\u{10ffff}"), |service| (service, service));
    let after = page.after.map(|id| id.to_string()).unwrap_or_default();
    let (from, to) = match page.state {
        AttemptState::Pending => (now, Timestamp::MAX),
        _ => (Timestamp::MIN, now),
    };
    records(
        db.fetch(sql, args![first, last, after, from, to, page.limit])
            .await?,
    )
}

/// Attempts after the id `after` that are stored as pending and read as unknown, in order of id.
pub async fn overdue(
    db: &mut impl Read,
    after: Option<AttemptId>,
    now: Timestamp,
    limit: u32,
) -> Result<Vec<AttemptId>> {
    // With `|| ''`, neither engine walks all attempts by id in place of the few that are pending.
    let sql =
        "SELECT id FROM attempts WHERE state = 'pending' AND unknown_from <= $1 AND id || '' > $2
               ORDER BY id || '' LIMIT $3";
    let after = after.map(|id| id.to_string()).unwrap_or_default();
    let rows = db.fetch(sql, args![now, after, limit]).await?;
    rows.iter().map(|row| row.parsed(0)).collect()
}

/// A person's attempts that read as unknown, in any grant, oldest first.
pub async fn unknown_of(
    db: &mut impl Read,
    person: PersonId,
    now: Timestamp,
    limit: u32,
) -> Result<Vec<Attempt>> {
    let sql = "SELECT a.record
               FROM grants g JOIN attempts a ON a.path >= g.root_id AND a.path < g.root_id || '0'
               WHERE g.person_id = $1 AND a.unknown_from <= $2 ORDER BY a.id LIMIT $3";
    records(db.fetch(sql, args![Arg::text(person), now, limit]).await?)
}

/// What `agent` did for `person`, or had its helpers do, across grants, newest first.
pub async fn history(
    db: &mut impl Read,
    person: PersonId,
    agent: &str,
    before: Option<AttemptId>,
    limit: u32,
) -> Result<Vec<Attempt>> {
    let sql = "SELECT record FROM attempts WHERE id IN (
                   SELECT a.id FROM grants g
                   JOIN delegations d ON d.path >= g.root_id AND d.path < g.root_id || '0'
                   JOIN attempts a ON a.path = d.path
                   WHERE g.person_id = $1 AND replace(d.actors, $2, '') <> d.actors AND a.id < $3
                   ORDER BY a.id DESC LIMIT $4
               ) ORDER BY id DESC";
    let before = before.map_or("~".to_owned(), |id| id.to_string());
    records(
        db.fetch(
            sql,
            args![Arg::text(person), format!(" {agent} "), before, limit],
        )
        .await?,
    )
}

impl Tx {
    /// Adds an attempt to a grant that the transaction has read.
    pub fn insert_attempt(&mut self, attempt: Attempt) {
        self.write_attempt(&NEW_ATTEMPTS, attempt);
    }

    /// The same, in place of any with its id.
    pub fn put_attempt(&mut self, attempt: Attempt) {
        self.write_attempt(&ATTEMPTS, attempt);
    }

    fn write_attempt(&mut self, table: &'static Table, attempt: Attempt) {
        let record = &attempt.record;
        let (state, unknown_from) = match record.state {
            AttemptState::Recorded => ("recorded", None),
            AttemptState::Pending => ("pending", Some(record.created_at.plus(SILENCE))),
            AttemptState::Unknown => ("unknown", Some(record.created_at)),
            AttemptState::Failed => ("failed", None),
            AttemptState::Confirmed => ("confirmed", None),
        };
        let row = args![
            Arg::text(attempt.id),
            Arg::text(&attempt.path),
            Arg::maybe(attempt.idempotency_digest.as_ref()),
            Arg::maybe(attempt.is_unsettled().then_some(&record.service)),
            unknown_from,
            state,
            Arg::json(&attempt),
        ];
        self.put(table, row);
        self.changes.attempts.push(Arc::new(attempt));
    }

    /// Stores `refusals`, or adds them to the earlier ones of the same kind.
    pub fn count_refusals(&mut self, path: &Path, refusals: &Refusals) {
        let (id, times) = (refusals.kind(), refusals.count.cast_signed());
        self.put(
            &REFUSALS,
            args![
                id,
                Arg::text(path),
                times,
                refusals.first_at,
                Arg::json(refusals)
            ],
        );
    }
}
