//! Deleting rows whose time is over. Each transaction is small, so other writes keep their turns,
//! and any node may run it at any time. What a receipt shows is left to `retention`.

use jiff::Timestamp;

use super::db::args;
use super::{Read, Result, Store};
use crate::clock::Seconds;

const CHUNK: i64 = 1000;
/// How many revisions of the change log are kept. A cache that is further behind starts afresh.
const LOG_LENGTH: i64 = 4096;

/// A table whose rows go `grace` seconds after the time in one of their columns.
struct Expiring {
    any: &'static str,
    delete: &'static str,
    grace: i64,
}

macro_rules! expiring {
    ($table:literal, $key:literal, $time:literal, $grace:expr) => {
        Expiring {
            any: concat!(
                "SELECT ",
                $time,
                " FROM ",
                $table,
                " WHERE ",
                $time,
                " < $1 ORDER BY 1 LIMIT 1"
            ),
            delete: concat!(
                "DELETE FROM ",
                $table,
                " WHERE ",
                $key,
                " IN (SELECT ",
                $key,
                " FROM ",
                $table,
                " WHERE ",
                $time,
                " < $1 ORDER BY ",
                $time,
                " LIMIT $2)"
            ),
            grace: $grace,
        }
    };
}

/// The grace covers nodes whose clocks differ. A request stays longer, so that its page and its
/// poller can still be told that it expired.
const EXPIRING: &[Expiring] = &[
    expiring!("tokens", "id", "expires_at", 30),
    expiring!("proofs", "revision", "expires_at", 60),
    expiring!("delegations", "id", "forget_at", 60),
    expiring!("requests", "id", "expires_at", 600),
    expiring!("sessions", "digest", "expires_at", 0),
    expiring!("tickets", "digest", "expires_at", 0),
    expiring!("throttles", "subject", "expires_at", 0),
];

impl Store {
    pub async fn clean_up(&self, now: Timestamp) -> Result<()> {
        for table in EXPIRING {
            let before = now.plus(-table.grace);
            while !self
                .read()
                .await?
                .fetch(table.any, args![before])
                .await?
                .is_empty()
            {
                let mut tx = self.write().await?;
                tx.execute(table.delete, args![before, CHUNK]);
                tx.commit().await?;
            }
        }
        self.trim_log().await
    }

    async fn trim_log(&self) -> Result<()> {
        let cut = "SELECT revision FROM changes ORDER BY revision DESC LIMIT 1 OFFSET $1";
        let rows = self.read().await?.fetch(cut, args![LOG_LENGTH]).await?;
        let Some(horizon) = rows.first().map(|row| row.int(0)).transpose()? else {
            return Ok(());
        };
        let mut tx = self.write().await?;
        tx.execute(
            "UPDATE state SET horizon = $1 WHERE id = 1 AND horizon < $1",
            args![horizon],
        );
        tx.execute("DELETE FROM changes WHERE revision <= $1", args![horizon]);
        tx.commit().await
    }
}
