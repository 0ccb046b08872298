//! Deleting rows whose time is over. Each transaction is small, so other writes keep their turns,
//! and any node may run it at any time. What a receipt shows is left to `retention`.

use jiff::Timestamp;

use super::db::args;
use super::{Read, Result, Scope, Store};
use crate::clock::Seconds;

const CHUNK: i64 = 1000;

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
    expiring!("proofs", "digest", "expires_at", 60),
    expiring!("proof_log", "revision", "expires_at", 60),
    expiring!("delegations", "id", "forget_at", 60),
    expiring!("requests", "id", "expires_at", 600),
    expiring!("sessions", "digest", "expires_at", 0),
    expiring!("tickets", "digest", "expires_at", 0),
    expiring!("throttles", "subject", "expires_at", 0),
];

impl Store {
    pub async fn clean_up(&self, now: Timestamp) -> Result<()> {
        let mut db = self.read().await?;
        for table in EXPIRING {
            let before = now.plus(-table.grace);
            while !db.fetch(table.any, args![before]).await?.is_empty() {
                self.write(|tx| {
                    tx.execute(table.delete, args![before, CHUNK]);
                    tx.take_clean_up_turn();
                })
                .await?;
            }
        }
        Ok(())
    }
}

impl super::Tx {
    /// Keeps two nodes from deleting the same rows at once, each waiting for those that the other has.
    pub(super) fn take_clean_up_turn(&mut self) {
        self.touch(Scope::named("clean-up"));
    }
}
