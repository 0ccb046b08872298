//! The lists on a person's pages. Each is cut at a limit, in an order that keeps what matters most.

use jiff::Timestamp;

use super::db::{Arg, args, records};
use super::delegations::range;
use super::{Read, Result};
use crate::grant::{Attempt, AttemptId, DelegationId, GrantId, Path, PersonId};

/// Which of the effects that have no outcome yet.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unsettled {
    /// Pending or unknown.
    All,
    Unknown,
    /// Unknown, and holding up new tries.
    Blocking,
    /// Unknown, and no longer waited for.
    WrittenOff,
}

/// A person's unsettled effects in any grant, newest first.
pub async fn unsettled(
    db: &mut impl Read,
    person: PersonId,
    which: Unsettled,
    before: Option<AttemptId>,
    limit: u32,
    now: Timestamp,
) -> Result<Vec<Attempt>> {
    let sql = r#"SELECT a.record
                 FROM grants g JOIN attempts a ON a.path >= g.root_id AND a.path < g.root_id || '0'
                 WHERE g.person_id = $1 AND a.unknown_from <= $2 AND a.id || '' < $3
                 AND CASE WHEN a.record LIKE '%"written_off":true%' THEN 1 ELSE 0 END <> $4
                 ORDER BY a.id || '' DESC LIMIT $5"#;
    let (unknown_by, unwanted): (_, i64) = match which {
        Unsettled::All => (Timestamp::MAX, -1),
        Unsettled::Unknown => (now, -1),
        Unsettled::Blocking => (now, 1),
        Unsettled::WrittenOff => (now, 0),
    };
    let before = before.map_or("~".to_owned(), |id| id.to_string());
    let args = args![Arg::text(person), unknown_by, before, unwanted, limit];
    records(db.fetch(sql, args).await?)
}

/// The effects of a branch that happened or still may: unsettled ones, then those that are no
/// holds, then holds. Each group is newest first.
pub async fn effects(db: &mut impl Read, top: &Path, limit: u32) -> Result<Vec<Attempt>> {
    let sql = r#"SELECT record FROM attempts
                 WHERE path >= $1 AND path < $2 AND state NOT IN ('recorded', 'failed')
                 ORDER BY CASE WHEN state <> 'confirmed' THEN 0
                     WHEN record LIKE '%"' || path || '","class":"prepare"%' THEN 2 ELSE 1 END, id DESC
                 LIMIT $3"#;
    records(db.fetch(sql, [range(top), args![limit]].concat()).await?)
}

/// The unexpired delegations that `agent` holds for a person, in one grant or in all, newest first.
/// Narrowings are left out. Some of the rest may be completed, or lie below a withdrawal.
pub async fn held_by(
    db: &mut impl Read,
    person: PersonId,
    grant: Option<GrantId>,
    agent: &str,
    limit: u32,
    now: Timestamp,
) -> Result<Vec<DelegationId>> {
    let sql = r#"SELECT d.id FROM grants g
                 JOIN delegations root ON root.id = g.root_id AND root.withdrawn IS NULL AND root.live_until > $4
                 JOIN delegations d ON d.path >= g.root_id AND d.path < g.root_id || '0'
                 WHERE g.person_id = $1 AND ($2 = '' OR g.id = $2)
                 AND d.withdrawn IS NULL AND d.live_until > $4
                 AND substr(d.actors, length(d.actors) - length($3) + 1) = $3
                 AND d.record NOT LIKE '%"origin":"narrowing"%'
                 ORDER BY d.id || '' DESC LIMIT $5"#;
    let grant = grant.map(|id| id.to_string()).unwrap_or_default();
    let args = args![Arg::text(person), grant, format!(" {agent} "), now, limit];
    db.fetch(sql, args)
        .await?
        .iter()
        .map(|row| row.parsed(0))
        .collect()
}
