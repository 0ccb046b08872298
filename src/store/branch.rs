//! Reading a delegation with everything below it, in flat memory and with no lock or open transaction.
//!
//! One query reads all of a small branch, as it is at one moment. Where a list is longer, its ids are
//! read first and its rows follow a page at a time. Such a list has everything that existed when the
//! reading began, each item as it is when its page is read.

use std::collections::VecDeque;
use std::fmt::Display;
use std::str::FromStr;
use std::sync::Arc;

use jiff::Timestamp;
use sqlx::AssertSqlSafe;

use super::db::{Arg, Row, args};
use super::delegations::{self, link_columns, range};
use super::grants::{self, grant_columns, version_columns};
use super::{Result, Scope, Store};
use crate::clock;
use crate::grant::{
    Approval, ApprovalId, Attempt, AttemptId, Chain, Delegation, DelegationId, GrantId, Link, Path,
    Policy, Refusals, Version,
};
use crate::wire::AttemptState;

/// A list of at most this many comes with the first query.
const SHORT: usize = 32;
const PAGE: usize = 128;

/// All the records of a branch.
pub struct Records {
    /// From the grant's root to the top of the branch.
    pub chain: Chain,
    pub versions: Vec<Version>,
    /// When the store was last restored from a backup.
    restored_at: Option<Timestamp>,
    /// The descendants of the top, each after its parent and before its parent's next child.
    pub below: List<DelegationId, Link>,
    /// Oldest first, as are the rest.
    pub attempts: List<AttemptId, Attempt>,
    pub approvals: List<ApprovalId, Approval>,
    pub refusals: List<String, Refusals>,
}

impl Records {
    /// Whether the store was restored from a backup after this grant began.
    pub fn is_possibly_incomplete(&self) -> bool {
        self.restored_at
            .is_some_and(|at| self.chain.grant.created_at <= at)
    }
}

/// What a withdrawal reports of its branch.
pub struct Remains {
    /// The top and all its descendants.
    pub delegations: Vec<DelegationId>,
    /// The effects that are pending or unknown, oldest first.
    pub in_flight: List<AttemptId, Attempt>,
    /// The effects that are confirmed, oldest first.
    pub completed: List<AttemptId, Attempt>,
}

/// Where the items of a list are. `$1` and `$2` are the branch's [`range`].
struct Source<T> {
    /// Ten columns less the first, of which the next is the id, with their `FROM`.
    columns: &'static str,
    table: &'static str,
    condition: &'static str,
    order: &'static str,
    parse: fn(&Row, &Policy) -> Result<T>,
}

const BELOW: Source<Link> = Source {
    columns: link_columns!(""),
    table: "delegations d",
    condition: "d.path > $1 AND d.path < $2",
    order: "d.path",
    parse: delegations::parse,
};

macro_rules! records_of {
    ($table:literal, $condition:literal) => {
        Source {
            columns: concat!(
                "d.id, CAST(NULL AS BIGINT), CAST(NULL AS BIGINT), d.record, NULL, NULL, NULL, NULL, NULL FROM ",
                $table, " d"
            ),
            table: concat!($table, " d"),
            condition: concat!("d.path >= $1 AND d.path < $2", $condition),
            order: "d.id",
            parse: |row, _| row.json(4),
        }
    };
}

const ATTEMPTS: Source<Attempt> = records_of!("attempts", "");
const EFFECTS_IN_FLIGHT: Source<Attempt> =
    records_of!("attempts", " AND d.state IN ('pending', 'unknown')");
const EFFECTS_CONFIRMED: Source<Attempt> = records_of!("attempts", " AND d.state = 'confirmed'");
const APPROVALS: Source<Approval> = records_of!("approvals", "");

const IDS: Source<DelegationId> = Source {
    columns: "d.id, CAST(NULL AS BIGINT), CAST(NULL AS BIGINT), d.path, NULL, NULL, NULL, NULL, NULL FROM delegations d",
    table: "delegations d",
    condition: "d.path >= $1 AND d.path < $2",
    order: "d.path",
    parse: |row, _| row.parsed(1),
};

const REFUSALS: Source<Refusals> = Source {
    columns: "d.id, d.first_at, d.times, d.record, NULL, NULL, NULL, NULL, NULL FROM refusals d",
    table: "refusals d",
    condition: "d.path >= $1 AND d.path < $2",
    order: "d.first_at, d.id",
    parse: |row, _| {
        Ok(Refusals {
            first_at: row.time(2)?,
            count: row.int(3)?.unsigned_abs(),
            ..row.json(4)?
        })
    },
};

impl<T> Source<T> {
    /// Selects some of the list, in no order, and one more than [`SHORT`] if there are more.
    fn sample(&self, kind: usize) -> String {
        let Self {
            columns, condition, ..
        } = self;
        format!(
            "SELECT * FROM (SELECT CAST({kind} AS BIGINT), {columns} WHERE {condition} LIMIT {}) AS part{kind}",
            SHORT + 1
        )
    }
}

/// The items of one list, read as they are asked for.
pub struct List<K, T> {
    reading: Reading,
    source: Source<T>,
    rows: VecDeque<Row>,
    /// Of the items that follow `rows`.
    ids: VecDeque<K>,
}

impl<K: Display, T> List<K, T> {
    pub async fn next(&mut self) -> Result<Option<T>> {
        while self.rows.is_empty() && !self.ids.is_empty() {
            let Source { columns, order, .. } = self.source;
            let sql = AssertSqlSafe(format!(
                "SELECT 0, {columns} WHERE d.id IN LIST($1) ORDER BY {order}"
            ));
            let page = Arg::list(self.ids.drain(..PAGE.min(self.ids.len())));
            let Reading { store, grant, .. } = &self.reading;
            self.rows = store.query_tree(*grant, sql, vec![page], Ok).await?.into();
        }
        self.rows
            .pop_front()
            .map(|row| (self.source.parse)(&row, &self.reading.policy))
            .transpose()
    }
}

#[derive(Clone)]
struct Reading {
    store: Store,
    policy: Arc<Policy>,
    grant: GrantId,
    top: Path,
}

impl Reading {
    /// Runs `selects` as one statement. Each begins with its own place among them, by which their
    /// rows are sorted out. It is bounded, so it waits only for other readers of this grant.
    async fn first<const N: usize>(
        &self,
        selects: [String; N],
        more: Vec<Arg>,
    ) -> Result<[Vec<Row>; N]> {
        let node = &self.store.node;
        let queue = node.queues.get(Scope::Grant(self.grant));
        let _permit = queue.readers.acquire().await;
        let sql = AssertSqlSafe(selects.join(" UNION ALL "));
        let mut parts: [Vec<Row>; N] = std::array::from_fn(|_| Vec::new());
        for row in node
            .shared
            .pool
            .query(sql, [range(&self.top), more].concat(), Ok)
            .await?
        {
            let kind = row.int(0)? as usize;
            parts[kind].push(row);
        }
        Ok(parts)
    }

    async fn list<K: FromStr<Err: Display> + Send, T>(
        &self,
        source: Source<T>,
        mut sample: Vec<Row>,
    ) -> Result<List<K, T>> {
        let mut ids = Vec::new();
        if sample.len() > SHORT {
            let Source {
                table,
                condition,
                order,
                ..
            } = source;
            let sql = AssertSqlSafe(format!(
                "SELECT d.id FROM {table} WHERE {condition} ORDER BY {order}"
            ));
            ids = self
                .store
                .query_tree(self.grant, sql, range(&self.top), |row| row.parsed(0))
                .await?;
            ids.shrink_to_fit();
            sample.clear();
        }
        let text = if source.order == "d.path" { 4 } else { 1 };
        sample.sort_by_cached_key(|row| (row.maybe_int(2).ok(), row.parsed::<String>(text).ok()));
        Ok(List {
            reading: self.clone(),
            source,
            rows: sample.into(),
            ids: ids.into(),
        })
    }
}

impl Store {
    /// `None` if the grant has just been deleted.
    pub async fn branch(&self, top: &Delegation, policy: &Arc<Policy>) -> Result<Option<Records>> {
        let reading = self.reading(top, policy);
        let selects = [
            format!("SELECT 0, {} WHERE d.id IN LIST($3)", link_columns!("")),
            format!("SELECT 1, {} WHERE g.id = $4", grant_columns!("")),
            format!("SELECT 2, {} WHERE grant_id = $4", version_columns!()),
            "SELECT 3, NULL, restored_at, NULL, NULL, NULL, NULL, NULL, NULL, NULL FROM state"
                .to_owned(),
            ATTEMPTS.sample(4),
            APPROVALS.sample(5),
            REFUSALS.sample(6),
            BELOW.sample(7),
        ];
        let more = args![Arg::list(top.path.ids()), Arg::text(top.grant)];
        let [
            links,
            grant,
            versions,
            state,
            attempts,
            approvals,
            refusals,
            below,
        ] = reading.first(selects, more).await?;
        let Some(grant) = grant
            .first()
            .filter(|_| links.len() == top.path.ids().len())
        else {
            return Ok(None);
        };
        let (grant, ceilings, _) = grants::parse(grant, policy)?;
        let mut links = links
            .iter()
            .map(|row| delegations::parse(row, policy))
            .collect::<Result<Vec<_>>>()?;
        links.sort_by_key(|link| link.node.path.ids().len());
        let mut versions = versions
            .iter()
            .map(|row| grants::parse_version(row, policy))
            .collect::<Result<Vec<_>>>()?;
        versions.sort_by_key(|version| version.number);
        Ok(Some(Records {
            chain: Chain {
                grant,
                ceilings,
                links,
            },
            versions,
            restored_at: state
                .first()
                .map_or(Ok(None), |row| row.maybe_int(2))?
                .map(clock::at),
            attempts: reading.list(ATTEMPTS, attempts).await?,
            approvals: reading.list(APPROVALS, approvals).await?,
            refusals: reading.list(REFUSALS, refusals).await?,
            // Last, so that it has every delegation that the other lists name.
            below: reading.list(BELOW, below).await?,
        }))
    }

    /// What is left of the branch under `top`, which has been withdrawn.
    pub async fn remains(&self, top: &Delegation, policy: &Arc<Policy>) -> Result<Remains> {
        let reading = self.reading(top, policy);
        // Sampling only the effects could mean reading every attempt to find none.
        let selects = [IDS.sample(0), ATTEMPTS.sample(1), ATTEMPTS.sample(2)];
        let [ids, mut in_flight, mut completed] = reading.first(selects, Vec::new()).await?;
        if in_flight.len() <= SHORT {
            // An unreadable one stays, and fails the list when it is reached.
            let is =
                |row: &Row, wanted: fn(&Attempt) -> bool| row.json(4).as_ref().map_or(true, wanted);
            in_flight.retain(|row| is(row, Attempt::is_unsettled));
            completed.retain(|row| {
                is(row, |attempt| {
                    attempt.record.state == AttemptState::Confirmed
                })
            });
        }
        let ids: List<DelegationId, _> = reading.list(IDS, ids).await?;
        let sampled = ids.rows.iter().map(|row| row.parsed(1));
        Ok(Remains {
            delegations: sampled
                .chain(ids.ids.into_iter().map(Ok))
                .collect::<Result<_>>()?,
            // First, so that one which is confirmed meanwhile is in both lists, and not in neither.
            in_flight: reading.list(EFFECTS_IN_FLIGHT, in_flight).await?,
            completed: reading.list(EFFECTS_CONFIRMED, completed).await?,
        })
    }

    fn reading(&self, top: &Delegation, policy: &Arc<Policy>) -> Reading {
        Reading {
            store: self.clone(),
            policy: policy.clone(),
            grant: top.grant,
            top: top.path.clone(),
        }
    }
}
