//! Grants and their versions.

use std::sync::Arc;

use jiff::Timestamp;

use super::commit::{Merge, Table};
use super::db::{Arg, Row, args, corrupt, records};
use super::delegations::{freeze, thaw};
use super::scope::{Revision, Scope, ScopeState};
use super::{Read, Result, Tx, people};
use crate::grant::policy::PersonalCeilings;
use crate::grant::{DelegationId, Grant, GrantId, PersonId, Policy, Version};

static GRANTS: Table = Table {
    name: "grants",
    columns: "id, person_id, agent_id, root_id, record",
    on_conflict: "ON CONFLICT (id) DO UPDATE SET record = excluded.record",
    merge: Merge::Replace,
};

/// What [`parse`] reads, from the second column on, and where from. `$before` joins another table.
macro_rules! grant_columns {
    ($before:literal) => {
        concat!(
            "g.root_id, s.revision, s.delegations, g.record, p.ceilings, NULL, NULL, NULL, NULL FROM ",
            $before,
            " grants g LEFT JOIN people p ON p.id = g.person_id LEFT JOIN scopes s ON s.id = g.id"
        )
    };
}
pub(super) use grant_columns;

/// What [`parse_version`] reads, from the second column on, and where from.
macro_rules! version_columns {
    () => {
        "grant_id, number, approved_at, hash, entries, NULL, NULL, NULL, NULL FROM versions"
    };
}
pub(super) use version_columns;

/// Whether the root `d` is neither withdrawn nor expired at `$now`. Lists use it to choose what to
/// load. What a chain may do is for [`crate::grant::Chain::live`] alone to say.
macro_rules! is_open {
    ($now:literal) => {
        concat!("(d.withdrawn IS NULL AND d.live_until > ", $now, ")")
    };
}
pub(super) use is_open;

/// Reads a row of [`grant_columns`].
pub(super) fn parse(
    row: &Row,
    policy: &Policy,
) -> Result<(Arc<Grant>, Arc<PersonalCeilings>, ScopeState)> {
    let grant: Arc<Grant> = row.json(4)?;
    let state = ScopeState {
        scope: Scope::Grant(grant.id),
        revision: Revision::stored(row.maybe_int(2)?),
        delegations: row.maybe_int(3)?,
    };
    Ok((
        grant,
        Arc::new(people::parse_ceilings(row, 5, policy.catalog())?),
        state,
    ))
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
    let sql = concat!(
        "SELECT g.root_id FROM grants g JOIN delegations d ON d.id = g.root_id
         WHERE g.person_id = $1 AND g.id < $2 AND CASE WHEN ",
        is_open!("$3"),
        " THEN 1 ELSE 0 END <> $4 ORDER BY g.id DESC LIMIT $5"
    );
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

pub(super) fn parse_version(row: &Row, policy: &Policy) -> Result<Version> {
    Ok(Version {
        number: row.int(2)?.try_into().map_err(corrupt)?,
        approved_at: row.time(3)?,
        hash: row.text(4)?.to_owned(),
        entries: thaw(row.json(5)?, policy)?,
    })
}

impl Tx {
    pub fn put_grant(&mut self, grant: Arc<Grant>) {
        let (id, person, root) = (
            Arg::text(grant.id),
            Arg::text(grant.person),
            Arg::text(grant.root),
        );
        self.put(
            &GRANTS,
            args![id, person, grant.agent.as_str(), root, Arg::json(&grant)],
        );
        self.touch(Scope::Grant(grant.id));
        self.changes.grants.push(grant);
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
