//! The operator's terms for self-registered agents, and how long each such agent is kept.
//!
//! A stranger's registration is a row of `clients` like any other. Its dates are apart from it, so
//! that they can move without any cache hearing of it.

use std::sync::Arc;

use jiff::Timestamp;

use super::changes::Stale;
use super::db::{Arg, Conn, args, records};
use super::delegations::SKEW;
use super::{Read, Result, Tx};
use crate::clock::Seconds;
use crate::grant::policy::StrangerTerms;
use crate::grant::{Agent, Client, Policy};
use crate::wire::Withdrawn;

/// How long a registration is kept.
#[derive(Clone, Copy)]
pub struct Stay {
    /// Until then, it does not give up its place to a newcomer.
    pub needed_until: Timestamp,
    pub forget_at: Timestamp,
}

pub(super) async fn terms(conn: &mut Conn) -> Result<Option<StrangerTerms>> {
    let rows = conn.fetch("SELECT record FROM stranger_terms", Vec::new());
    Ok(records(rows.await?)?.pop())
}

/// `policy` with only the strangers `ids` read again. Anyone can cause this, so it parses nothing else.
pub(super) async fn reload(conn: &mut Conn, policy: &Policy, ids: &[&str]) -> Result<Policy> {
    let sql = "SELECT record FROM clients WHERE id IN LIST($1)";
    let found = records(conn.fetch(sql, vec![Arg::list(ids)]).await?)?;
    Ok(policy.replacing_strangers(ids, found))
}

pub async fn count(db: &mut impl Read) -> Result<i64> {
    let rows = db.fetch("SELECT COUNT(*) FROM strangers", Vec::new());
    rows.await?.first().map_or(Ok(0), |row| row.int(0))
}

/// Whether the stored copy of a metadata document may still be used.
pub async fn is_fresh(db: &mut impl Read, id: &str, now: Timestamp) -> Result<bool> {
    let sql = "SELECT id FROM strangers WHERE id = $1 AND fresh_until > $2";
    Ok(!db.fetch(sql, args![id, now]).await?.is_empty())
}

/// Those that nobody needs, longest unneeded first.
pub async fn spare(db: &mut impl Read, now: Timestamp, limit: i64) -> Result<Vec<String>> {
    let sql = "SELECT id FROM strangers WHERE needed_until <= $1 ORDER BY needed_until LIMIT $2";
    let rows = db.fetch(sql, args![now, limit]).await?;
    rows.iter().map(|row| row.parsed(0)).collect()
}

/// Those whose time is over.
pub async fn lapsed(db: &mut impl Read, now: Timestamp, limit: i64) -> Result<Vec<String>> {
    let sql = "SELECT id FROM strangers WHERE forget_at <= $1 ORDER BY forget_at LIMIT $2";
    let rows = db.fetch(sql, args![now, limit]).await?;
    rows.iter().map(|row| row.parsed(0)).collect()
}

impl Tx {
    pub fn set_stranger_terms(&mut self, terms: Option<&StrangerTerms>) {
        self.execute("DELETE FROM stranger_terms", Vec::new());
        if let Some(terms) = terms {
            let sql = "INSERT INTO stranger_terms (id, record) VALUES (1, $1)";
            self.execute(sql, vec![Arg::json(terms)]);
        }
        self.invalidate(Stale::Policy);
    }

    pub fn put_stranger(&mut self, agent: &Arc<Agent>) {
        self.write_client(&Client::Agent(agent.clone()));
        self.invalidate(Stale::Stranger(agent.id().to_owned()));
    }

    /// Dates a new stranger. For a known one, only `fresh_until` changes.
    pub fn date_stranger(&mut self, id: &str, stay: Stay, fresh_until: Option<Timestamp>) {
        let sql = "INSERT INTO strangers (id, needed_until, forget_at, fresh_until)
                   VALUES ($1, $2, $3, $4)
                   ON CONFLICT (id) DO UPDATE SET fresh_until = excluded.fresh_until";
        self.execute(
            sql,
            args![id, stay.needed_until, stay.forget_at, fresh_until],
        );
    }

    /// Lengthens a stay, and never shortens one.
    pub fn keep_stranger(&mut self, id: &str, stay: Stay) {
        let sql = "UPDATE strangers SET needed_until = $2 WHERE id = $1 AND needed_until < $2";
        self.execute(sql, args![id, stay.needed_until]);
        let sql = "UPDATE strangers SET forget_at = $2 WHERE id = $1 AND forget_at < $2";
        self.execute(sql, args![id, stay.forget_at]);
    }

    /// Frees the places of `ids`, and deletes the registrations of those that are `gone`.
    pub fn release_strangers(&mut self, ids: &[String], gone: &[&String]) {
        let sql = "DELETE FROM strangers WHERE id IN LIST($1)";
        self.execute(sql, vec![Arg::list(ids)]);
        let sql = "DELETE FROM clients WHERE id IN LIST($1)";
        self.execute(sql, vec![Arg::list(gone)]);
        for id in gone {
            self.invalidate(Stale::Stranger(id.to_string()));
        }
    }

    /// Withdraws every grant of `ids`, in one pass. A stranger is only ever at a root.
    pub fn withdraw_strangers(&mut self, ids: &[String], how: Withdrawn) {
        let sql = "UPDATE delegations SET withdrawn = $2
                   WHERE withdrawn IS NULL AND live_until > $3 AND substr(path, 1, 36) IN
                       (SELECT root_id FROM grants WHERE agent_id IN LIST($1))";
        self.execute(
            sql,
            args![Arg::list(ids), Arg::json(&how), how.at.plus(-SKEW)],
        );
        self.invalidate(Stale::Everything);
    }
}
