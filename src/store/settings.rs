//! Digests of what configuration files have said: what is in force, and what has been replaced.

use std::collections::HashMap;

use jiff::Timestamp;

use super::db::{Arg, args};
use super::{Read, Result, Scope, Tx};
use crate::clock;

/// Those that are in force, and those of `digests` that are not, with when they were replaced.
pub async fn known(
    db: &mut impl Read,
    digests: &[&String],
) -> Result<HashMap<String, Option<Timestamp>>> {
    let sql =
        "SELECT digest, replaced_at FROM settings WHERE replaced_at IS NULL OR digest IN LIST($1)";
    let rows = db.fetch(sql, vec![Arg::list(digests)]).await?;
    rows.iter()
        .map(|row| Ok((row.parsed(0)?, row.maybe_int(1)?.map(clock::at))))
        .collect()
}

impl Tx {
    pub fn put_setting(&mut self, digest: &str, replaced_at: Option<Timestamp>) {
        let sql = "INSERT INTO settings (digest, replaced_at) VALUES ($1, $2)
                   ON CONFLICT (digest) DO UPDATE SET replaced_at = excluded.replaced_at";
        self.execute(sql, args![digest, replaced_at]);
        self.touch(Scope::Policy);
    }
}
