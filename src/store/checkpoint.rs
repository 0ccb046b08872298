//! Copies SQLite's log into the database beside the writer.
//!
//! Left to itself, SQLite does this inside the commit that fills the log, and every write waits for
//! it. The log starts over only once all of it is copied, so the writer still copies the last of
//! it: what it added meanwhile.

use std::time::{Duration, Instant};

use tokio::task::JoinHandle;

use super::Result;
use super::db::{Conn, Pool};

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

    /// Takes the next step, if one is due. `writer` is between transactions.
    pub async fn tend(&mut self, writer: &mut Conn) -> Result<()> {
        if let Some(copied) = self.copying.take_if(|copying| copying.is_finished()) {
            copied.await.unwrap_or(Ok(()))?;
            writer.fetch(COPY, Vec::new()).await?;
        } else if writer.is_sqlite() && self.copying.is_none() && self.looked.elapsed() > LOOK_EVERY
        {
            self.looked = Instant::now();
            for counts in writer
                .fetch("PRAGMA wal_checkpoint(NOOP)", Vec::new())
                .await?
            {
                if counts.int(1)? - counts.int(2)? >= LOG_PAGES {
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
