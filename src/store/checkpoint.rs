//! Copies SQLite's log into the database beside the writer.
//!
//! Left to itself, SQLite does this inside the commit that fills the log, and every write waits for
//! it. The log starts over only once all of it is copied, so the writer still copies the last of
//! it: what it added meanwhile.
//!
//! The database file alone lacks whatever is still in the log. So each checkpoint leaves
//! [`NEEDS_LOG`] in the file and takes it back in the log, and a file that was copied without its
//! log shows that it is incomplete. SQLite's own last checkpoint, on closing, clears the mark.

use std::time::{Duration, Instant};

use sqlx::AssertSqlSafe;
use tokio::task::JoinHandle;

use super::Result;
use super::db::{Conn, Pool};
use super::files::NEEDS_LOG;

/// Pages in the log before it is copied. A page that was written many times is copied once.
pub const LOG_PAGES: i64 = 8192;
const LOOK_EVERY: Duration = Duration::from_millis(20);
const COPY: &str = "PRAGMA wal_checkpoint(PASSIVE)";

pub struct Checkpoints {
    pool: Pool,
    looked: Instant,
    copying: Option<JoinHandle<Result<()>>>,
}

impl Checkpoints {
    pub fn new(pool: Pool) -> Self {
        Self {
            pool,
            looked: Instant::now(),
            copying: None,
        }
    }

    /// Marks the database file as needing its log, before a new connection of the writer commits.
    pub async fn start(&mut self, writer: &mut Conn) -> Result<()> {
        if writer.is_sqlite() {
            set_mark(writer, NEEDS_LOG).await?;
            // Unlike a passive checkpoint, this one waits for readers, and so copies the mark.
            writer
                .fetch("PRAGMA wal_checkpoint(FULL)", Vec::new())
                .await?;
            set_mark(writer, 0).await?;
        }
        Ok(())
    }

    /// Takes the next step, if one is due. `writer` is between transactions.
    pub async fn advance(&mut self, writer: &mut Conn) -> Result<()> {
        if let Some(copied) = self.copying.take_if(|copying| copying.is_finished()) {
            copied.await.unwrap_or(Ok(()))?;
            writer.fetch(COPY, Vec::new()).await?;
            set_mark(writer, 0).await?;
        } else if writer.is_sqlite() && self.copying.is_none() && self.looked.elapsed() > LOOK_EVERY
        {
            self.looked = Instant::now();
            for counts in writer
                .fetch("PRAGMA wal_checkpoint(NOOP)", Vec::new())
                .await?
            {
                if counts.int(1)? - counts.int(2)? >= LOG_PAGES {
                    set_mark(writer, NEEDS_LOG).await?;
                    self.copying = Some(tokio::spawn(copy(self.pool.clone())));
                }
            }
        }
        Ok(())
    }
}

/// The second pass takes what was added during the first, and so leaves the writer little.
async fn copy(pool: Pool) -> Result<()> {
    let mut conn = pool.acquire().await?;
    for _ in 0..2 {
        conn.fetch(COPY, Vec::new()).await?;
    }
    Ok(())
}

async fn set_mark(writer: &mut Conn, mark: i64) -> Result<()> {
    let sql = AssertSqlSafe(format!("PRAGMA user_version = {mark}"));
    writer.fetch(sql, Vec::new()).await.map(drop)
}
