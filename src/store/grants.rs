//! Grants and their versions.

use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;

use super::bulk::Insert;
use super::cache::GrantWithCeilings;
use super::db::{Arg, Conn, Row, args, corrupt, packed, records};
use super::delegations::{freeze, thaw};
use super::tx::Replacement;
use super::{Read, Result, Tx, people};
use crate::clock;
use crate::grant::{DelegationId, Grant, GrantId, PersonId, Version};
use crate::terms::Catalog;

static GRANTS: Insert = Insert {
    into: "grants (id, person_id, agent_id, root_id, record)",
    tail: "ON CONFLICT (id) DO UPDATE SET record = excluded.record",
};

pub(super) async fn load(
    conn: &mut Conn,
    catalog: &Catalog,
    ids: &[GrantId],
) -> Result<HashMap<GrantId, GrantWithCeilings>> {
    let sql = packed!(
        ["g.record", "p.ceilings"],
        "FROM grants g JOIN people p ON p.id = g.person_id WHERE g.id IN LIST($1)"
    );
    let grant = |row: &Row| {
        let grant: Arc<Grant> = row.json(0)?;
        Ok((
            grant.id,
            (grant, Arc::new(people::parse_ceilings(row, 1, catalog)?)),
        ))
    };
    conn.fetch_packed(sql, ids)
        .await?
        .iter()
        .map(grant)
        .collect()
}

pub async fn get(db: &mut impl Read, id: GrantId) -> Result<Option<Grant>> {
    let rows = db
        .fetch(
            "SELECT record FROM grants WHERE id = $1",
            vec![Arg::text(id)],
        )
        .await?;
    Ok(records(rows)?.pop())
}

/// Which of a person's grants to list.
#[derive(Debug, Clone, Copy)]
pub struct Filter {
    pub person: PersonId,
    /// `Some(true)`: neither withdrawn nor expired, though perhaps completed. `Some(false)`: the rest.
    pub open: Option<bool>,
    /// Only those older than this one.
    pub before: Option<GrantId>,
    pub limit: u32,
}

/// The roots of a person's grants, newest first.
pub async fn roots(
    db: &mut impl Read,
    filter: Filter,
    now: Timestamp,
) -> Result<Vec<DelegationId>> {
    let sql = "SELECT g.root_id FROM grants g JOIN delegations d ON d.id = g.root_id
               WHERE g.person_id = $1 AND g.id < $2
               AND CASE WHEN d.withdrawn IS NULL AND d.live_until > $3 THEN 1 ELSE 0 END <> $4
               ORDER BY g.id DESC LIMIT $5";
    let Filter {
        person,
        open,
        before,
        limit,
    } = filter;
    let unwanted = open.map_or(-1, |open| i64::from(!open));
    let before = before.map_or("~".to_owned(), |id| id.to_string());
    let rows = db
        .fetch(sql, args![Arg::text(person), before, now, unwanted, limit])
        .await?;
    rows.iter().map(|row| row.parsed(0)).collect()
}

/// Oldest first.
pub async fn versions(db: &mut impl Read, grant: GrantId) -> Result<Vec<Version>> {
    let sql = "SELECT number, hash, approved_at, entries FROM versions
               WHERE grant_id = $1 ORDER BY number";
    let rows = db.fetch(sql, vec![Arg::text(grant)]).await?;
    let version = |row: &Row| {
        Ok(Version {
            number: row.int(0)?.try_into().map_err(corrupt)?,
            hash: row.text(1)?.to_owned(),
            approved_at: row.time(2)?,
            entries: thaw(row.json(3)?, db.policy())?,
        })
    };
    rows.iter().map(version).collect()
}

/// When the store was last restored from a backup.
pub async fn restored_at(db: &mut impl Read) -> Result<Option<Timestamp>> {
    let rows = db
        .fetch("SELECT restored_at FROM state WHERE id = 1", Vec::new())
        .await?;
    Ok(rows
        .first()
        .map_or(Ok(None), |row| row.maybe_int(0))?
        .map(clock::at))
}

impl Tx {
    pub fn insert_grant(&mut self, grant: &Grant) {
        let (id, person, root) = (
            Arg::text(grant.id),
            Arg::text(grant.person),
            Arg::text(grant.root),
        );
        self.put(
            &GRANTS,
            args![id, person, grant.agent.as_str(), root, Arg::json(grant)],
        );
    }

    pub fn update_grant(&mut self, grant: Arc<Grant>) {
        self.insert_grant(&grant);
        self.replace(Replacement::Grant(grant));
    }

    /// Uses up one of [`Grant::spare`], which writes nothing.
    pub fn take_spare(&mut self, grant: &Grant) {
        let spare = grant.spare.saturating_sub(1);
        self.replace(Replacement::Spare(Arc::new(Grant {
            spare,
            ..grant.clone()
        })));
    }

    pub fn insert_version(&mut self, grant: GrantId, version: &Version) {
        let sql = "INSERT INTO versions (grant_id, number, hash, approved_at, entries)
                   VALUES ($1, $2, $3, $4, $5)";
        let Version {
            number,
            hash,
            approved_at,
            entries,
        } = version;
        let entries = Arg::json(&freeze(entries));
        self.execute(
            sql,
            args![
                Arg::text(grant),
                *number,
                hash.as_str(),
                *approved_at,
                entries
            ],
        );
    }
}
