//! Attempts, and the refusals that stand beside them on a receipt.

use jiff::Timestamp;

use super::bulk::Insert;
use super::db::{Arg, Conn, Row, args, records};
use super::delegations::range;
use super::{Read, Result, Tx};
use crate::clock::Seconds;
use crate::grant::attempt::SILENCE;
use crate::grant::{Attempt, AttemptId, Path, PersonId};
use crate::wire::{AttemptState, RefusalRecord};

static ATTEMPTS: Insert = Insert {
    into: "attempts (id, path, slot, owed_by, unknown_from, state, record)",
    tail: "ON CONFLICT (id) DO UPDATE SET owed_by = excluded.owed_by,
           unknown_from = excluded.unknown_from, state = excluded.state, record = excluded.record",
};

static NEW_ATTEMPTS: Insert = Insert::of_new_rows(ATTEMPTS.into);

pub(super) const BY_ID: &str = "SELECT record FROM attempts WHERE id IN LIST($1)";
pub(super) const BY_SLOT: &str = "SELECT record FROM attempts WHERE slot IN LIST($1)";

pub(super) async fn load(
    conn: &mut Conn,
    slots: &[String],
    ids: &[AttemptId],
) -> Result<Vec<Attempt>> {
    let mut rows = Vec::new();
    if !slots.is_empty() {
        rows.extend(conn.fetch(BY_SLOT, vec![Arg::list(slots)]).await?);
    }
    if !ids.is_empty() {
        rows.extend(conn.fetch(BY_ID, vec![Arg::list(ids)]).await?);
    }
    records(rows)
}

pub async fn get(db: &mut impl Read, id: AttemptId) -> Result<Option<Attempt>> {
    Ok(records(db.fetch(BY_ID, vec![Arg::list([id])]).await?)?.pop())
}

/// Rows that are fetched and not yet parsed. A large branch is parsed off the async threads.
pub struct Attempts(Vec<Row>);

impl Attempts {
    /// Oldest first.
    pub fn parse(self) -> Result<Vec<Attempt>> {
        let attempts = self.0.into_iter().map(|row| row.json(0));
        let mut attempts: Vec<Attempt> = attempts.collect::<Result<_>>()?;
        attempts.sort_by_cached_key(|attempt| attempt.id);
        Ok(attempts)
    }
}

pub async fn in_branch(db: &mut impl Read, top: &Path) -> Result<Attempts> {
    let sql = "SELECT record FROM attempts WHERE path >= $1 AND path < $2";
    db.fetch(sql, range(top)).await.map(Attempts)
}

/// The effects of a branch that happened or still may.
pub async fn standing_in_branch(db: &mut impl Read, top: &Path) -> Result<Attempts> {
    let sql = "SELECT record FROM attempts
               WHERE path >= $1 AND path < $2 AND state NOT IN ('recorded', 'failed')";
    db.fetch(sql, range(top)).await.map(Attempts)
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

/// Attempts that are stored as pending and read as unknown.
pub async fn overdue(db: &mut impl Read, now: Timestamp, limit: u32) -> Result<Vec<AttemptId>> {
    let sql = "SELECT id FROM attempts WHERE state = 'pending' AND unknown_from <= $1 LIMIT $2";
    db.fetch(sql, args![now, limit])
        .await?
        .iter()
        .map(|row| row.parsed(0))
        .collect()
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

/// Oldest first.
pub async fn refusals(db: &mut impl Read, top: &Path) -> Result<Vec<RefusalRecord>> {
    let sql = "SELECT record, times, first_at FROM refusals
               WHERE path >= $1 AND path < $2 ORDER BY first_at, id";
    let refusal = |row: &Row| {
        Ok(RefusalRecord {
            count: row.int(1)?.unsigned_abs(),
            first_at: row.time(2)?,
            ..row.json(0)?
        })
    };
    db.fetch(sql, range(top))
        .await?
        .iter()
        .map(refusal)
        .collect()
}

impl Tx {
    pub fn insert_attempt(&mut self, attempt: Attempt) {
        self.put_attempt(&NEW_ATTEMPTS, attempt);
    }

    pub fn update_attempt(&mut self, attempt: Attempt) {
        self.put_attempt(&ATTEMPTS, attempt);
    }

    fn put_attempt(&mut self, table: &'static Insert, attempt: Attempt) {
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
            Arg::maybe(attempt.slot.as_ref()),
            Arg::maybe(attempt.is_unsettled().then_some(&record.service)),
            unknown_from,
            state,
            Arg::json(&attempt),
        ];
        self.put(table, row);
        self.staged.attempts.push(attempt);
    }

    /// Stores a refusal, or counts it with an earlier one that has the same `id`.
    pub fn count_refusal(&mut self, id: String, path: &Path, refusal: &RefusalRecord) {
        let sql = "INSERT INTO refusals (id, path, times, first_at, record) VALUES ($1, $2, 1, $3, $4)
                   ON CONFLICT (id) DO UPDATE SET times = refusals.times + 1, record = excluded.record";
        self.execute(
            sql,
            args![id, Arg::text(path), refusal.first_at, Arg::json(refusal)],
        );
    }
}
