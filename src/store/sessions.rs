//! Browser sessions, and the counts of failed guesses that throttle signing in.

use jiff::Timestamp;

use super::db::{Arg, args};
use super::{Read, Result, Tx, people};
use crate::grant::{Person, PersonId};

/// The enabled person of a live session, and when they signed in.
pub async fn find(
    db: &mut impl Read,
    digest: &str,
    now: Timestamp,
) -> Result<Option<(Person, Timestamp)>> {
    let sql = "SELECT p.id, p.name, p.created_at, p.disabled_at, s.signed_in_at
               FROM sessions s JOIN people p ON p.id = s.person_id
               WHERE s.digest = $1 AND s.expires_at > $2 AND p.disabled_at IS NULL";
    let rows = db.fetch(sql, args![digest, now]).await?;
    rows.first()
        .map(|row| Ok((people::person(row)?, row.time(4)?)))
        .transpose()
}

/// How often `subject` has failed, and when that count is forgotten.
pub async fn failures(
    db: &mut impl Read,
    subject: &str,
    now: Timestamp,
) -> Result<Option<(i64, Timestamp)>> {
    let sql = "SELECT failures, expires_at FROM throttles WHERE subject = $1 AND expires_at > $2";
    let rows = db.fetch(sql, args![subject, now]).await?;
    rows.first()
        .map(|row| Ok((row.int(0)?, row.time(1)?)))
        .transpose()
}

impl Tx {
    pub fn insert_session(
        &mut self,
        digest: &str,
        person: PersonId,
        now: Timestamp,
        ends: Timestamp,
    ) {
        let sql = "INSERT INTO sessions (digest, person_id, signed_in_at, expires_at)
                   VALUES ($1, $2, $3, $4)";
        self.execute(sql, args![digest, Arg::text(person), now, ends]);
    }

    pub fn delete_session(&mut self, digest: &str) {
        self.execute("DELETE FROM sessions WHERE digest = $1", args![digest]);
    }

    /// Ends every session of `person` but the one with this digest.
    pub fn delete_other_sessions(&mut self, person: PersonId, digest: &str) {
        let sql = "DELETE FROM sessions WHERE person_id = $1 AND digest <> $2";
        self.execute(sql, args![Arg::text(person), digest]);
    }

    pub fn delete_sessions_of(&mut self, person: PersonId) {
        self.execute(
            "DELETE FROM sessions WHERE person_id = $1",
            vec![Arg::text(person)],
        );
    }

    /// Counts a failure. The first one opens a window that closes at `ends`.
    pub fn count_failure(&mut self, subject: &str, now: Timestamp, ends: Timestamp) {
        let sql = "INSERT INTO throttles (subject, failures, expires_at) VALUES ($1, 1, $3)
                   ON CONFLICT (subject) DO UPDATE SET
                       failures = CASE WHEN throttles.expires_at > $2 THEN throttles.failures + 1 ELSE 1 END,
                       expires_at = CASE WHEN throttles.expires_at > $2 THEN throttles.expires_at ELSE $3 END";
        self.execute(sql, args![subject, now, ends]);
    }
}
