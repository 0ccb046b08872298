//! The operator's terms for self-registered agents, and how long each such agent is kept.
//!
//! A stranger's registration is a row of `clients` like any other. Its dates are apart from it, so
//! that they can move without any cache hearing of it.

use std::sync::Arc;

use jiff::Timestamp;

use super::db::{Arg, args};
use super::{Read, Result, Scope, Tx};
use crate::grant::policy::StrangerTerms;
use crate::grant::{Agent, Client};

/// How long a registration is kept.
#[derive(Clone, Copy)]
pub struct Stay {
    /// Until then, it does not give up its place to a newcomer.
    pub needed_until: Timestamp,
    pub forget_at: Timestamp,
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
        self.touch(Scope::Policy);
    }

    pub fn put_stranger(&mut self, agent: &Arc<Agent>) {
        self.write_client(&Client::Agent(agent.clone()));
        self.touch(Scope::Strangers);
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

    /// Lengthens a stay, and never shortens one. The stranger cannot be forgotten meanwhile.
    pub fn keep_stranger(&mut self, id: &str, stay: Stay) {
        self.include_strangers();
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
        self.touch(Scope::Strangers);
    }
}
