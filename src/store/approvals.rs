//! One-use approvals.

use jiff::Timestamp;

use super::commit::{Merge, Table};
use super::db::{Arg, args, records};
use super::{Read, Result, Tx};
use crate::grant::{Approval, ApprovalId, PersonId};
use crate::wire::ApprovalState;

static APPROVALS: Table = Table {
    name: "approvals",
    columns: "id, path, binding, inbox, expires_at, record",
    on_conflict:
        "ON CONFLICT (id) DO UPDATE SET inbox = excluded.inbox, expires_at = excluded.expires_at,
                  record = excluded.record",
    merge: Merge::Replace,
};

pub async fn get(db: &mut impl Read, id: ApprovalId) -> Result<Option<Approval>> {
    let rows = db
        .fetch(
            "SELECT record FROM approvals WHERE id = $1",
            vec![Arg::text(id)],
        )
        .await?;
    Ok(records(rows)?.pop())
}

/// The newest approval of one exact operation.
pub async fn latest(db: &mut impl Read, binding: &str) -> Result<Option<Approval>> {
    let sql = "SELECT record FROM approvals WHERE binding = $1 ORDER BY id DESC LIMIT 1";
    Ok(records(db.fetch(sql, args![binding]).await?)?.pop())
}

/// Those that a person has not answered, oldest first.
pub async fn waiting(
    db: &mut impl Read,
    person: PersonId,
    now: Timestamp,
) -> Result<Vec<Approval>> {
    let sql = "SELECT record FROM approvals WHERE inbox = $1 AND expires_at > $2 ORDER BY id";
    records(db.fetch(sql, args![Arg::text(person), now]).await?)
}

impl Tx {
    /// Inserts or replaces an approval.
    pub fn put_approval(&mut self, approval: &Approval) {
        let inbox = (approval.decision == ApprovalState::Pending).then_some(approval.person);
        let row = args![
            Arg::text(approval.id),
            Arg::text(&approval.path),
            approval.binding.as_str(),
            Arg::maybe(inbox),
            approval.expires_at,
            Arg::json(approval),
        ];
        self.put(&APPROVALS, row);
    }
}
