//! People, their own ceilings, and the agents that they have muted.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::Value;

use super::db::{Arg, Row, args};
use super::{Read, Result, Scope, Tx};
use crate::grant::policy::PersonalCeilings;
use crate::grant::{Person, PersonId};
use crate::terms::{Catalog, Ceiling};

/// Reads the columns `id, name, created_at, disabled_at`.
pub(super) fn person(row: &Row) -> Result<Person> {
    Ok(Person {
        id: row.parsed(0)?,
        name: row.text(1)?.to_owned(),
        created_at: row.time(2)?,
        disabled: row.maybe_int(3)?.is_some(),
    })
}

pub async fn get(db: &mut impl Read, id: PersonId) -> Result<Option<Person>> {
    let sql = "SELECT id, name, created_at, disabled_at FROM people WHERE id = $1";
    db.fetch(sql, vec![Arg::text(id)])
        .await?
        .first()
        .map(person)
        .transpose()
}

/// A person and their password hash, if they have one.
pub async fn named(db: &mut impl Read, name: &str) -> Result<Option<(Person, Option<String>)>> {
    let sql = "SELECT id, name, created_at, disabled_at, password FROM people WHERE name = $1";
    let with_password = |row| Ok((person(row)?, row.maybe_text(4)?.map(str::to_owned)));
    db.fetch(sql, args![name])
        .await?
        .first()
        .map(with_password)
        .transpose()
}

pub(super) fn parse_ceilings(
    row: &Row,
    column: usize,
    catalog: &Catalog,
) -> Result<PersonalCeilings> {
    let stored: BTreeMap<String, Value> = row.maybe_json(column)?.unwrap_or_default();
    Ok(stored
        .into_iter()
        .map(|(agent, value)| (agent, Ceiling::restore(&value, catalog)))
        .collect())
}

const CEILINGS: &str = "SELECT ceilings FROM people WHERE id = $1";

pub async fn ceilings(
    db: &mut impl Read,
    id: PersonId,
    catalog: &Catalog,
) -> Result<PersonalCeilings> {
    let rows = db.fetch(CEILINGS, vec![Arg::text(id)]).await?;
    rows.first()
        .map_or(Ok(BTreeMap::new()), |row| parse_ceilings(row, 0, catalog))
}

/// The ids of the agents that a person has muted, sorted.
pub async fn muted(db: &mut impl Read, person: PersonId) -> Result<Vec<String>> {
    let sql = "SELECT agent_id FROM mutes WHERE person_id = $1 ORDER BY agent_id";
    let rows = db.fetch(sql, vec![Arg::text(person)]).await?;
    rows.iter().map(|row| row.parsed(0)).collect()
}

/// The ids of the agents that hold or held a delegation of a person's, sorted.
pub async fn agents_of(db: &mut impl Read, person: PersonId) -> Result<Vec<String>> {
    let sql = "SELECT DISTINCT d.actors
               FROM grants g JOIN delegations d ON d.path >= g.root_id AND d.path < g.root_id || '0'
               WHERE g.person_id = $1";
    let mut agents = std::collections::BTreeSet::new();
    for row in db.fetch(sql, vec![Arg::text(person)]).await? {
        agents.extend(row.text(0)?.split_ascii_whitespace().map(str::to_owned));
    }
    Ok(agents.into_iter().collect())
}

impl Tx {
    pub fn insert_person(&mut self, person: &Person, password_hash: Option<&str>) {
        let sql = "INSERT INTO people (id, name, password, created_at) VALUES ($1, $2, $3, $4)";
        let (id, name) = (Arg::text(person.id), person.name.as_str());
        self.execute(
            sql,
            args![id, name, Arg::maybe(password_hash), person.created_at],
        );
    }

    /// `None` enables them again.
    pub fn set_disabled(&mut self, person: PersonId, since: Option<Timestamp>) {
        let sql = "UPDATE people SET disabled_at = $2 WHERE id = $1";
        self.execute(sql, args![Arg::text(person), since]);
    }

    /// Sets or removes one of a person's ceilings, and leaves the others as they were written.
    pub async fn set_ceiling(
        &mut self,
        person: PersonId,
        agent: &str,
        ceiling: Option<&Ceiling>,
    ) -> Result<()> {
        let rows = self.fetch(CEILINGS, vec![Arg::text(person)]).await?;
        let stored = rows.first().map_or(Ok(None), |row| row.maybe_json(0))?;
        let mut all: BTreeMap<String, Value> = stored.unwrap_or_default();
        match ceiling {
            Some(ceiling) => all.insert(agent.to_owned(), serde_json::json!(ceiling)),
            None => all.remove(agent),
        };
        let sql = "UPDATE people SET ceilings = $2 WHERE id = $1";
        self.execute(sql, vec![Arg::text(person), Arg::json(&all)]);
        // Caches hold a person's ceilings with each of their grants.
        let sql = "SELECT id FROM grants WHERE person_id = $1";
        for row in self.fetch(sql, vec![Arg::text(person)]).await? {
            self.touch(Scope::Grant(row.parsed(0)?));
        }
        Ok(())
    }

    pub fn set_muted(&mut self, person: PersonId, agent: &str, muted: bool) {
        let sql = if muted {
            "INSERT INTO mutes (person_id, agent_id) VALUES ($1, $2) ON CONFLICT DO NOTHING"
        } else {
            "DELETE FROM mutes WHERE person_id = $1 AND agent_id = $2"
        };
        self.execute(sql, args![Arg::text(person), agent]);
    }
}
