//! The audit trail, and the webhook messages that are written with it.

use jiff::Timestamp;

use super::commit::{Merge, Table};
use super::db::{Arg, Row, args};
use super::{Read, Result, Tx};
use crate::grant::{DelegationId, Event, EventId};

static EVENTS: Table = Table {
    name: "events",
    columns: "id, at, record",
    on_conflict: "",
    merge: Merge::Append,
};

static OUTBOX: Table = Table {
    name: "outbox",
    columns: "id, due_at, tries, event",
    on_conflict: "",
    merge: Merge::Append,
};

/// A webhook message that is not yet delivered.
#[derive(Debug, Clone)]
pub struct Message {
    pub id: EventId,
    /// An unreadable one fails only its own delivery.
    pub event: Result<Event>,
    pub tries: i64,
}

/// The messages whose time has come, oldest first.
pub async fn due(db: &mut impl Read, now: Timestamp, limit: u32) -> Result<Vec<Message>> {
    let sql = "SELECT event, tries, id FROM outbox WHERE due_at <= $1 ORDER BY due_at, id LIMIT $2";
    let message = |row: &Row| {
        Ok(Message {
            id: row.parsed(2)?,
            event: row.json(0),
            tries: row.int(1)?,
        })
    };
    db.fetch(sql, args![now, limit])
        .await?
        .iter()
        .map(message)
        .collect()
}

impl Tx {
    pub fn record(&mut self, mut event: Event) {
        event.by = self.store.administrator.as_deref().map(str::to_owned);
        self.put(
            &EVENTS,
            args![Arg::text(event.id), event.at, Arg::json(&event)],
        );
    }

    /// Records `event` unless `delegation` has been withdrawn by the time of the commit, so that two
    /// withdrawals which race leave one event. Call it before marking the delegation.
    pub fn record_unless_withdrawn(&mut self, delegation: DelegationId, mut event: Event) {
        event.by = self.store.administrator.as_deref().map(str::to_owned);
        let sql = "INSERT INTO events (id, at, record) SELECT $1, $2, $3 FROM delegations
                   WHERE id = $4 AND withdrawn IS NULL";
        self.execute(
            sql,
            args![
                Arg::text(event.id),
                event.at,
                Arg::json(&event),
                Arg::text(delegation)
            ],
        );
    }

    pub fn enqueue(&mut self, event: &Event) {
        self.put(
            &OUTBOX,
            args![Arg::text(event.id), event.at, 0_i64, Arg::json(event)],
        );
    }

    /// Hides a message from every node until `next`.
    pub fn postpone(&mut self, id: EventId, tries: i64, next: Timestamp) {
        let sql = "UPDATE outbox SET tries = $2, due_at = $3 WHERE id = $1";
        self.execute(sql, args![Arg::text(id), tries, next]);
    }

    pub fn dequeue(&mut self, id: EventId) {
        self.execute("DELETE FROM outbox WHERE id = $1", vec![Arg::text(id)]);
    }
}
