//! Whether the database can be trusted: it is of a format that we know, and has lost no commit.

use std::sync::atomic::{AtomicI64, Ordering};

use jiff::Timestamp;

use super::db::{Conn, Row, args};
use super::{Result, StoreError};

/// The newest format of the store that this version understands. It changes only when a process of
/// the version before could give a wrong answer beside this one.
pub const FORMAT: i64 = 2;
/// Processes count their commits in one of this many rows, so that they rarely share one.
pub(super) const LANES: i64 = 64;

/// Who has the store open.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Server,
    /// A command also works on a halted store, so that an operator can put it right.
    Command,
}

/// How far the store has come, as every read and every commit finds it.
#[derive(Debug, Clone, Copy)]
pub(super) struct Progress {
    pub commits: i64,
    /// Commits that replaced some scope's revision.
    pub changes: i64,
    own_commits: i64,
    format: i64,
    is_halted: bool,
}

impl Progress {
    /// Takes this process's lane as `$1`. Its columns are those of every row of a lookup.
    pub const SELECT: &str = "
        SELECT CAST(-1 AS BIGINT), CAST(NULL AS TEXT), CAST(sum(commits) AS BIGINT), CAST(sum(changes) AS BIGINT),
            CAST(max(CASE WHEN lane = $1 THEN commits ELSE 0 END) AS TEXT), CAST(max(format) AS TEXT),
            CAST(max(halted_at) AS TEXT), CAST(NULL AS TEXT), CAST(NULL AS TEXT), CAST(NULL AS TEXT)
        FROM state CROSS JOIN commit_counters WHERE id = 1 AND lane >= 0";

    pub fn parse(row: &Row) -> Result<Self> {
        Ok(Self {
            commits: row.int(2)?,
            changes: row.int(3)?,
            own_commits: row.parsed(4)?,
            format: row.parsed(5)?,
            is_halted: row.maybe_text(6)?.is_some(),
        })
    }
}

/// What this process knows that the database must still hold.
pub(super) struct Guard {
    pub role: Role,
    pub lane: i64,
    commits: AtomicI64,
    own_commits: AtomicI64,
}

/// The least that a query must find, if it starts after this was taken.
#[derive(Debug, Clone, Copy)]
pub(super) struct Floor {
    pub commits: i64,
    pub own_commits: i64,
}

impl Guard {
    pub fn new(role: Role) -> Self {
        Self {
            role,
            lane: rand::random_range(0..LANES),
            commits: 0.into(),
            own_commits: 0.into(),
        }
    }

    pub fn floor(&self) -> Floor {
        Floor {
            commits: self.commits.load(Ordering::SeqCst),
            own_commits: self.own_commits.load(Ordering::SeqCst),
        }
    }

    /// Notes a commit of this process's, which brought its lane to `own_commits`.
    pub fn committed(&self, own_commits: i64) {
        self.own_commits.fetch_max(own_commits, Ordering::SeqCst);
    }

    /// Refuses a store that is too new or halted. One that has fallen below `floor` is halted here,
    /// for every node: it would revive withdrawn grants and spent allowances.
    pub async fn check(
        &self,
        found: Progress,
        floor: Floor,
        conn: &mut Conn,
        now: Timestamp,
    ) -> Result<()> {
        let verdict = self.judge(found, floor);
        if matches!(verdict, Err(StoreError::Halted)) && !found.is_halted {
            conn.fetch("UPDATE state SET halted_at = $1 WHERE id = 1", args![now])
                .await?;
        }
        verdict
    }

    pub fn judge(&self, found: Progress, floor: Floor) -> Result<()> {
        if found.format > FORMAT {
            return Err(StoreError::NewerFormat(found.format));
        }
        let has_lost_commits =
            found.commits < floor.commits || found.own_commits < floor.own_commits;
        if has_lost_commits || found.is_halted && self.role == Role::Server {
            return Err(StoreError::Halted);
        }
        self.commits.fetch_max(found.commits, Ordering::SeqCst);
        Ok(())
    }
}
