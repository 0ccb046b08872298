//! The one query that serves a round of lookups. Being one statement, it sees one moment, and
//! takes one round trip.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use sqlx::AssertSqlSafe;

use super::cache::Cache;
use super::db::{Arg, Conn, Row, args, corrupt, relation};
use super::delegations::{self, link_columns};
use super::grants::{self, grant_columns};
use super::guard::Progress;
use super::scope::{Revision, Scope, ScopeState};
use super::{ReplayId, Result};
use crate::grant::{AttemptId, Chain, DelegationId, Path, Policy, TokenKey};

/// What a round wants from the database.
#[derive(Default)]
pub struct Query {
    /// Rows of `asked`: see [`Query::unless_current`].
    conditional: Vec<Vec<Arg>>,
    pub scopes: Vec<Scope>,
    pub tokens: Vec<TokenKey>,
    pub chains: Vec<DelegationId>,
    /// Each comes with its chain.
    pub attempts: Vec<AttemptId>,
    pub idempotency_digests: Vec<String>,
    pub proofs: Vec<ReplayId>,
}

/// The rows that came back. They are parsed only for the lookups that need them, so an unreadable
/// row fails no other.
pub struct Found {
    pub progress: Progress,
    /// The numbers of the conditional lookups whose revision has been replaced.
    pub outdated: HashSet<usize>,
    pub used_proofs: HashSet<i64>,
    /// By kind, and then by id.
    rows: [HashMap<String, Row>; KINDS],
}

/// What a row is. All have the columns of [`link_columns`]: this number, an id, two numbers, texts.
#[derive(Clone, Copy)]
pub enum Kind {
    Scope,
    Token,
    Link,
    /// Its id is that of the grant's root.
    Grant,
    Attempt,
    /// An attempt whose id is its idempotency digest.
    Retry,
}

const KINDS: usize = 6;
const PROGRESS: i64 = -1;
const OUTDATED: i64 = -2;
const PROOF: i64 = -3;

impl Query {
    /// Asks whether `cached` is still the state of its scope, and if not, for `token` and the chain
    /// of `leaf`. If it is not, `number` will be among [`Found::outdated`].
    pub fn unless_current(
        &mut self,
        number: usize,
        cached: ScopeState,
        token: Option<TokenKey>,
        leaf: Option<DelegationId>,
    ) {
        let (scope, number) = (Arg::text(cached.scope), number as i64);
        self.conditional.push(args![
            scope,
            cached.revision,
            number,
            Arg::maybe(token),
            Arg::maybe(leaf)
        ]);
    }

    pub fn is_empty(&self) -> bool {
        let Self {
            conditional,
            scopes,
            tokens,
            chains,
            attempts,
            idempotency_digests,
            proofs,
        } = self;
        conditional.len()
            + scopes.len()
            + tokens.len()
            + chains.len()
            + attempts.len()
            + idempotency_digests.len()
            + proofs.len()
            == 0
    }

    /// `lane` is where this process counts its commits.
    pub async fn run(self, conn: &mut Conn, lane: i64) -> Result<Found> {
        let (sql, args) = self.statement(lane, conn.is_sqlite());
        let mut rows = <[HashMap<_, _>; KINDS]>::default();
        let (mut progress, mut outdated, mut used_proofs) =
            (None, HashSet::default(), HashSet::default());
        for row in conn.fetch(AssertSqlSafe(sql), args).await? {
            match row.int(0)? {
                PROGRESS => progress = Some(Progress::parse(&row)?),
                OUTDATED => drop(outdated.insert(row.int(2)? as usize)),
                PROOF => drop(used_proofs.insert(row.int(2)?)),
                kind => drop(rows[kind as usize].insert(row.text(1)?.to_owned(), row)),
            }
        }
        let progress = progress.ok_or_else(|| corrupt("the table `state` is empty"))?;
        Ok(Found {
            progress,
            outdated,
            used_proofs,
            rows,
        })
    }

    /// Has only the parts that are needed, since each costs time even when it finds nothing.
    fn statement(self, lane: i64, for_sqlite: bool) -> (String, Vec<Arg>) {
        let mut args = args![lane];
        let mut selects = vec![Progress::SELECT.to_owned()];
        let mut select = |kind: i64, values: [&str; 4], from: String| {
            selects.push(format!(
                "SELECT {kind}, {}, NULL, NULL, NULL, NULL, NULL FROM {from}",
                values.join(", ")
            ));
        };
        let (mut tables, mut leaves) = (Vec::new(), Vec::new());
        let token = ["t.id", "NULL", "NULL", "t.record"];
        if !self.conditional.is_empty() {
            let asked = relation(self.conditional, &mut args, for_sqlite);
            tables.push(format!(
                "asked (scope, revision, number, token, leaf) AS ({asked}),
                 outdated AS MATERIALIZED (SELECT number, token, leaf FROM asked WHERE revision <>
                     coalesce((SELECT s.revision FROM scopes s WHERE s.id = asked.scope), 0))"
            ));
            select(
                OUTDATED,
                ["NULL", "number", "NULL", "NULL"],
                "outdated".into(),
            );
            select(
                Kind::Token as i64,
                token,
                "outdated CROSS JOIN tokens t WHERE t.id = token".into(),
            );
            leaves.push(
                "SELECT d.path FROM outdated CROSS JOIN delegations d WHERE d.id = leaf".into(),
            );
        }
        if !self.proofs.is_empty() {
            let digests = self
                .proofs
                .iter()
                .map(|proof| args![proof.digest])
                .collect();
            let digests = relation(digests, &mut args, for_sqlite);
            select(
                PROOF,
                ["NULL", "digest", "NULL", "NULL"],
                format!("proofs WHERE digest IN ({digests})"),
            );
        }
        let mut among = |list: Arg| {
            let is_empty = matches!(&list, Arg::List(items) if items.is_empty());
            (!is_empty).then(|| {
                args.push(list);
                format!("IN LIST(${})", args.len())
            })
        };
        if let Some(among) = among(Arg::list(self.scopes)) {
            select(
                Kind::Scope as i64,
                ["id", "revision", "delegations", "NULL"],
                format!("scopes WHERE id {among}"),
            );
        }
        if let Some(among) = among(Arg::list(self.tokens)) {
            select(
                Kind::Token as i64,
                token,
                format!("tokens t WHERE id {among}"),
            );
        }
        if let Some(among) = among(Arg::List(self.idempotency_digests)) {
            let from = format!("attempts WHERE idempotency_digest {among}");
            select(
                Kind::Retry as i64,
                ["idempotency_digest", "NULL", "NULL", "record"],
                from,
            );
        }
        if let Some(among) = among(Arg::list(self.attempts)) {
            select(
                Kind::Attempt as i64,
                ["id", "NULL", "NULL", "record"],
                format!("attempts WHERE id {among}"),
            );
            leaves.push(format!("SELECT path FROM attempts WHERE id {among}"));
        }
        if let Some(among) = among(Arg::list(self.chains)) {
            leaves.push(format!("SELECT path FROM delegations WHERE id {among}"));
        }
        if !leaves.is_empty() {
            // An id has 36 characters, so cutting 37 from a path gives the parent's.
            tables.push(format!(
                "ancestry (path) AS ({} UNION SELECT substr(path, 1, length(path) - 37) FROM ancestry WHERE length(path) > 36)",
                leaves.join(" UNION ")
            ));
            selects.push(format!(
                "SELECT {}, {} WHERE d.id = substr(a.path, length(a.path) - 35)",
                Kind::Link as i64,
                link_columns!("ancestry a CROSS JOIN")
            ));
            selects.push(format!(
                "SELECT {}, {} WHERE g.root_id = a.path AND length(a.path) = 36",
                Kind::Grant as i64,
                grant_columns!("ancestry a CROSS JOIN")
            ));
        }
        let with = if tables.is_empty() {
            ""
        } else {
            "WITH RECURSIVE"
        };
        (
            format!(
                "{with} {} {}",
                tables.join(", "),
                selects.join(" UNION ALL ")
            ),
            args,
        )
    }
}

impl Found {
    /// The record of a token or an attempt.
    pub fn record<T: serde::de::DeserializeOwned>(
        &self,
        kind: Kind,
        id: impl ToString,
    ) -> Result<Option<Arc<T>>> {
        self.row(kind, id).map(|row| row.json(4)).transpose()
    }

    pub fn scope(&self, scope: Scope) -> Result<ScopeState> {
        let row = self.row(Kind::Scope, scope);
        let number = |column| row.map_or(Ok(None), |row| row.maybe_int(column));
        Ok(ScopeState {
            scope,
            revision: Revision::stored(number(2)?),
            delegations: number(3)?,
        })
    }

    /// The chain of `leaf` with the state of its grant. Links that `cache` has in that state are not
    /// parsed again.
    pub fn chain(
        &self,
        leaf: DelegationId,
        policy: &Policy,
        cache: &Cache,
    ) -> Result<Option<(Chain, ScopeState)>> {
        let Some(row) = self.row(Kind::Link, leaf) else {
            return Ok(None);
        };
        let path: Path = row.parsed(4)?;
        let Some(row) = self.row(Kind::Grant, path.ids()[0]) else {
            return Ok(None);
        };
        let (grant, ceilings, state) = grants::parse(row, policy)?;
        let cached = cache.grant(grant.id).filter(|cached| cached.state == state);
        let mut links = Vec::with_capacity(path.ids().len());
        for id in path.ids() {
            let Some(row) = self.row(Kind::Link, id) else {
                return Ok(None);
            };
            links.push(match cached.and_then(|cached| cache.link(*id, cached)) {
                Some(link) => link.clone(),
                None => delegations::parse(row, policy)?,
            });
        }
        Ok(Some((
            Chain {
                grant,
                ceilings,
                links,
            },
            state,
        )))
    }

    fn row(&self, kind: Kind, id: impl ToString) -> Option<&Row> {
        self.rows[kind as usize].get(&id.to_string())
    }
}
