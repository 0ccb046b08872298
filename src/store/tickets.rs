//! What is remembered for a few minutes between two requests of one browser.

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::db::{Arg, args, records};
use super::{Read, Result, Tx};
use crate::clock::Seconds;
use crate::grant::PersonId;
use crate::secret;

/// A kind of record that is kept under a key. Only the key's digest is stored.
pub trait Ticket: Serialize + DeserializeOwned {
    /// Keeps the keys of different kinds apart.
    const KIND: &str;
    /// Seconds that one lasts.
    const LIFE: i64;
}

fn digest<T: Ticket>(key: &str) -> String {
    secret::digest(format!("{}\n{key}", T::KIND))
}

pub async fn get<T: Ticket>(db: &mut impl Read, key: &str, now: Timestamp) -> Result<Option<T>> {
    let sql = "SELECT record FROM tickets WHERE digest = $1 AND expires_at > $2";
    Ok(records(db.fetch(sql, args![digest::<T>(key), now]).await?)?.pop())
}

impl Tx {
    /// Replaces any ticket of this kind under `key`.
    pub fn put_ticket<T: Ticket>(
        &mut self,
        key: &str,
        person: Option<PersonId>,
        ticket: &T,
        now: Timestamp,
    ) {
        let sql = "INSERT INTO tickets (digest, person_id, expires_at, record)
                   VALUES ($1, $2, $3, $4) ON CONFLICT (digest) DO UPDATE SET person_id = excluded.person_id,
                   expires_at = excluded.expires_at, record = excluded.record";
        let (person, ends) = (Arg::maybe(person), now.plus(T::LIFE));
        self.execute(
            sql,
            args![digest::<T>(key), person, ends, Arg::json(ticket)],
        );
    }

    pub fn delete_ticket<T: Ticket>(&mut self, key: &str) {
        let sql = "DELETE FROM tickets WHERE digest = $1";
        self.execute(sql, args![digest::<T>(key)]);
    }

    pub fn delete_tickets_of(&mut self, person: PersonId) {
        let sql = "DELETE FROM tickets WHERE person_id = $1";
        self.execute(sql, vec![Arg::text(person)]);
    }
}
