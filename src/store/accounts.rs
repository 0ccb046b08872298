//! How each person signs in: as someone at a provider, or with a password and further factors.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use webauthn_rs::prelude::Passkey;

use super::db::{Arg, Row, args, records};
use super::{Read, Result, Tx, people};
use crate::grant::{Person, PersonId};
use crate::secret::Sealed;

#[derive(Debug, Clone)]
pub struct Account {
    pub person: Person,
    /// `None` for a local account.
    pub upstream: Option<Membership>,
    /// The hash of a local account's password.
    pub password: Option<String>,
}

/// What a provider said of a person when they last signed in.
#[derive(Debug, Clone)]
pub struct Membership {
    pub issuer: String,
    pub groups: Vec<String>,
}

/// What a local account has beside its password.
#[derive(Default, Serialize, Deserialize)]
pub struct Factors {
    pub passkeys: Vec<NamedPasskey>,
    pub totp: Option<TotpSecret>,
    /// The digests of the unused recovery codes.
    pub recovery: Vec<String>,
    /// The key of those digests. In format 1 there is none, and the key file's own was used.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recovery_key: Option<Sealed>,
}

#[derive(Serialize, Deserialize)]
pub struct NamedPasskey {
    pub name: String,
    pub added_at: Timestamp,
    pub key: Passkey,
}

#[derive(Serialize, Deserialize)]
pub struct TotpSecret {
    pub secret: Sealed,
    /// The last time step whose code was accepted.
    pub used_step: u64,
}

impl Factors {
    /// Whether a password alone is not enough.
    pub fn any(&self) -> bool {
        self.totp.is_some() || !self.passkeys.is_empty()
    }
}

macro_rules! select_account {
    ($condition:literal) => {
        concat!(
            "SELECT p.id, p.name, p.created_at, p.disabled_at, p.password, u.issuer, u.member_of
             FROM people p LEFT JOIN upstream_accounts u ON u.person_id = p.id WHERE ",
            $condition
        )
    };
}

async fn one(db: &mut impl Read, sql: &'static str, args: Vec<Arg>) -> Result<Option<Account>> {
    let account = |row: &Row| {
        let upstream = row.maybe_parsed(5)?.zip(row.maybe_json(6)?);
        Ok(Account {
            person: people::person(row)?,
            // A password would be a way around the provider.
            password: row.maybe_parsed(4)?.filter(|_| upstream.is_none()),
            upstream: upstream.map(|(issuer, groups)| Membership { issuer, groups }),
        })
    };
    db.fetch(sql, args).await?.first().map(account).transpose()
}

pub async fn get(db: &mut impl Read, id: PersonId) -> Result<Option<Account>> {
    one(db, select_account!("p.id = $1"), vec![Arg::text(id)]).await
}

pub async fn named(db: &mut impl Read, name: &str) -> Result<Option<Account>> {
    one(db, select_account!("p.name = $1"), args![name]).await
}

pub async fn at_provider(
    db: &mut impl Read,
    issuer: &str,
    subject: &str,
) -> Result<Option<Account>> {
    let sql = select_account!("u.issuer = $1 AND u.subject = $2");
    one(db, sql, args![issuer, subject]).await
}

pub async fn factors(db: &mut impl Read, person: PersonId) -> Result<Factors> {
    let sql = "SELECT record FROM factors WHERE person_id = $1";
    let rows = db.fetch(sql, vec![Arg::text(person)]).await?;
    Ok(records(rows)?.pop().unwrap_or_default())
}

/// A page of the people who have a row of factors, with their names, in order of id.
pub async fn with_factors(
    db: &mut impl Read,
    after: Option<PersonId>,
) -> Result<Vec<(PersonId, String)>> {
    let sql = "SELECT p.id, p.name FROM factors f JOIN people p ON p.id = f.person_id
               WHERE f.person_id > $1 ORDER BY f.person_id LIMIT 500";
    let after = after.map(|id| id.to_string()).unwrap_or_default();
    let rows = db.fetch(sql, vec![Arg::text(after)]).await?;
    rows.iter()
        .map(|row| Ok((row.parsed(0)?, row.parsed(1)?)))
        .collect()
}

impl Tx {
    /// Ties a new person to a subject, or updates the groups of one who is tied to it.
    pub fn put_membership(&mut self, person: PersonId, subject: &str, membership: &Membership) {
        let sql = "INSERT INTO upstream_accounts (person_id, issuer, subject, member_of)
                   VALUES ($1, $2, $3, $4)
                   ON CONFLICT (person_id) DO UPDATE SET member_of = excluded.member_of";
        let (issuer, groups) = (membership.issuer.as_str(), Arg::json(&membership.groups));
        self.execute(sql, args![Arg::text(person), issuer, subject, groups]);
    }

    pub fn put_factors(&mut self, person: PersonId, factors: &Factors) {
        let sql = "INSERT INTO factors (person_id, record) VALUES ($1, $2)
                   ON CONFLICT (person_id) DO UPDATE SET record = excluded.record";
        self.execute(sql, vec![Arg::text(person), Arg::json(factors)]);
    }
}
