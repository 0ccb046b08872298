//! Halting a database that has gone back in time, and ending all that it would revive.

use jiff::Timestamp;

use super::db::{Arg, args};
use super::guard::LANES;
use super::{Read, Result, Scope, Tx};
use crate::grant::Approval;

/// The readable approvals that have not expired.
pub async fn open_approvals(db: &mut impl Read, now: Timestamp) -> Result<Vec<Approval>> {
    let rows = db
        .fetch(
            "SELECT record FROM approvals WHERE expires_at > $1",
            args![now],
        )
        .await?;
    Ok(rows.iter().flat_map(|row| row.json(0)).collect())
}

impl Tx {
    /// Makes every server answer 503 until [`Tx::finish_restore`].
    pub fn halt(&mut self, now: Timestamp) {
        self.execute("UPDATE state SET halted_at = $1 WHERE id = 1", args![now]);
    }

    /// Ends every session, request, code and client token, marks the receipts, and lets servers go on.
    pub fn finish_restore(&mut self, now: Timestamp) {
        for sql in [
            "DELETE FROM sessions",
            "DELETE FROM tickets",
            "DELETE FROM requests",
            "DELETE FROM tokens WHERE client_id IS NOT NULL",
        ] {
            self.execute(sql, Vec::new());
        }
        self.execute(
            "UPDATE state SET restored_at = $1, halted_at = NULL WHERE id = 1",
            args![now],
        );
        self.touch(Scope::Policy);
    }

    /// Raises the counts of commits past any that a running node can have seen, so that it trusts
    /// the store again. No store makes a commit every microsecond.
    pub fn outrun_lost_commits(&mut self, now: Timestamp) {
        let sql = "INSERT INTO commit_counters (lane, commits, changes) VALUES ($1, $2, $2)
                   ON CONFLICT (lane) DO UPDATE SET commits = excluded.commits, changes = excluded.changes
                   WHERE commit_counters.commits < excluded.commits";
        for lane in 0..LANES {
            self.execute(sql, vec![lane.into(), Arg::from(now.as_microsecond())]);
        }
    }
}
