//! What only an administrator reads and writes: lists across all people, and whole accounts.

use jiff::Timestamp;

use super::accounts::Factors;
use super::db::{Arg, Row, args};
use super::grants::is_open;
use super::{Read, Result, Tx};
use crate::clock;
use crate::grant::{DelegationId, Event, GrantId, PersonId};

/// A person, with how their account stands.
#[derive(Debug, Clone)]
pub struct Account {
    pub id: PersonId,
    pub name: String,
    pub created_at: Timestamp,
    pub disabled_at: Option<Timestamp>,
    pub has_password: bool,
    pub offboarded: bool,
}

/// Offboarding frees a name by adding this to it. No name that anyone chooses can end in its own id.
fn retired(id: PersonId) -> String {
    format!("~{id}")
}

impl Account {
    /// Its place in [`accounts`].
    pub fn cursor(&self) -> String {
        if self.offboarded {
            self.name.clone() + &retired(self.id)
        } else {
            self.name.clone()
        }
    }
}

macro_rules! select_accounts {
    ($rest:literal) => {
        concat!(
            "SELECT id, name, created_at, disabled_at, password FROM people WHERE ",
            $rest
        )
    };
}

async fn fetch_accounts(
    db: &mut impl Read,
    sql: &'static str,
    args: Vec<Arg>,
) -> Result<Vec<Account>> {
    let account = |row: &Row| {
        let (id, name) = (row.parsed(0)?, row.text(1)?);
        let former_name = name.strip_suffix(&retired(id));
        Ok(Account {
            id,
            name: former_name.unwrap_or(name).to_owned(),
            created_at: row.time(2)?,
            disabled_at: row.maybe_int(3)?.map(clock::at),
            has_password: row.maybe_text(4)?.is_some(),
            offboarded: former_name.is_some(),
        })
    };
    db.fetch(sql, args).await?.iter().map(account).collect()
}

/// The account with this id, or else with this name.
pub async fn account(db: &mut impl Read, id_or_name: &str) -> Result<Option<Account>> {
    let sql = select_accounts!(
        "id = $1 OR name = $1 ORDER BY CASE WHEN id = $1 THEN 0 ELSE 1 END LIMIT 1"
    );
    Ok(fetch_accounts(db, sql, args![id_or_name]).await?.pop())
}

/// In order of name.
pub async fn accounts(db: &mut impl Read, after: &str, limit: u32) -> Result<Vec<Account>> {
    let sql = select_accounts!("name > $1 ORDER BY name LIMIT $2");
    fetch_accounts(db, sql, args![after, limit]).await
}

pub async fn accounts_by_id(db: &mut impl Read, ids: &[PersonId]) -> Result<Vec<Account>> {
    fetch_accounts(db, select_accounts!("id IN LIST($1)"), vec![Arg::list(ids)]).await
}

/// Which grants to list.
#[derive(Debug, Clone, Copy)]
pub struct Grants<'a> {
    pub person: Option<PersonId>,
    /// One that was granted to this agent, or in which it was handed work.
    pub agent: Option<&'a str>,
    /// Also those that are withdrawn or expired.
    pub ended: bool,
    pub before: Option<GrantId>,
    pub limit: u32,
}

/// The roots of grants, newest first.
pub async fn roots(
    db: &mut impl Read,
    which: Grants<'_>,
    now: Timestamp,
) -> Result<Vec<DelegationId>> {
    macro_rules! select {
        ($of_person:literal) => {
            concat!(
                "SELECT g.root_id FROM grants g JOIN delegations d ON d.id = g.root_id
                 WHERE g.id < $1 AND ($2 = 1 OR ", is_open!("$3"), ")
                 AND ($4 = '' OR EXISTS (
                     SELECT 1 FROM delegations b WHERE b.path >= g.root_id AND b.path < g.root_id || '0'
                     AND replace(b.actors, $4, '') <> b.actors
                 )) ",
                $of_person,
                " ORDER BY g.id DESC LIMIT $5"
            )
        };
    }
    let before = which.before.map_or("~".to_owned(), |id| id.to_string());
    let agent = which.agent.map(|id| format!(" {id} ")).unwrap_or_default();
    let mut args = args![before, i64::from(which.ended), now, agent, which.limit];
    args.extend(which.person.map(Arg::text));
    let sql = match which.person {
        Some(_) => select!("AND g.person_id = $6"),
        None => select!(""),
    };
    let rows = db.fetch(sql, args).await?;
    rows.iter().map(|row| row.parsed(0)).collect()
}

/// The audit trail from the id that follows `after`, oldest first.
pub async fn events(db: &mut impl Read, after: &str, limit: u32) -> Result<Vec<Event>> {
    let sql = "SELECT record FROM events WHERE id > $1 ORDER BY id LIMIT $2";
    super::db::records(db.fetch(sql, args![after, limit]).await?)
}

impl Tx {
    pub fn replace_password(&mut self, person: PersonId, hash: &str) {
        let sql = "UPDATE people SET password = $2 WHERE id = $1";
        self.execute(sql, args![Arg::text(person), hash]);
    }

    /// Frees a disabled person's name, and deletes their settings and ways of signing in.
    pub fn retire(&mut self, person: PersonId) {
        let sql =
            "UPDATE people SET name = name || $2, password = NULL, ceilings = NULL WHERE id = $1";
        self.execute(sql, args![Arg::text(person), retired(person)]);
        self.put_factors(person, &Factors::default());
        self.delete_tickets_of(person);
        self.execute(
            "DELETE FROM mutes WHERE person_id = $1",
            vec![Arg::text(person)],
        );
    }
}
