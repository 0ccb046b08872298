//! The log of what each revision made stale, and how a cache keeps count of it.

use serde::{Deserialize, Serialize};

use super::Result;
use super::bulk::{Insert, Rows};
use super::db::{Arg, Conn, args, records};
use crate::grant::{GrantId, TokenKey};

static CHANGES: Insert = Insert::of_new_rows("changes (revision, stale)");

/// What a write has changed. New rows need no mention.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stale {
    Token(TokenKey),
    /// The grant, its person's ceilings, or any delegation or ledger of its tree.
    Grant(GrantId),
    /// The registration of one self-registered agent.
    Stranger(String),
    Policy,
    Everything,
}

/// Past this many names, or revisions, starting afresh is cheaper than following the log.
const MOST_CHANGES: usize = 4096;

/// The horizon is read again in the same statement, as the log may have been cut meanwhile.
/// SQLite compiles a statement anew at each run if its limit is a bare parameter.
pub async fn after(conn: &mut Conn, seen: i64) -> Result<Vec<Stale>> {
    let sql = r#"SELECT '["everything"]' FROM state WHERE id = 1 AND horizon > $1
                 UNION ALL SELECT stale FROM changes WHERE revision > $1 LIMIT $2 + 0"#;
    let rows = conn.fetch(sql, args![seen, MOST_CHANGES as i64]).await?;
    if rows.len() == MOST_CHANGES {
        return Ok(vec![Stale::Everything]);
    }
    Ok(records::<Vec<Stale>>(rows)?.concat())
}

pub fn log(rows: &mut Rows, revision: i64, mut stale: Vec<Stale>) {
    stale.sort_unstable();
    stale.dedup();
    if stale.len() > MOST_CHANGES {
        stale = vec![Stale::Everything];
    }
    if !stale.is_empty() {
        rows.put(&CHANGES, args![revision, Arg::json(&stale)]);
    }
}

/// Counts the changes to each grant, so that one step outdates all that is cached of its tree.
/// Grants may share a counter, which only outdates more than it must.
pub struct Generations(Box<[u64]>);

/// Something of a grant's, as it was in one generation.
pub struct Dated<T> {
    grant: GrantId,
    generation: u64,
    pub value: T,
}

impl Generations {
    pub fn new(counters: usize) -> Self {
        Self(vec![0; counters.max(1)].into())
    }

    pub fn advance(&mut self, grant: GrantId) {
        self.0[self.counter(grant)] += 1;
    }

    pub fn date<T>(&self, grant: GrantId, value: T) -> Dated<T> {
        Dated {
            grant,
            generation: self.0[self.counter(grant)],
            value,
        }
    }

    /// The value, unless its grant has changed since.
    pub fn current<'a, T>(&self, dated: Option<&'a Dated<T>>) -> Option<&'a T> {
        let dated = dated.filter(|dated| dated.generation == self.0[self.counter(dated.grant)]);
        Some(&dated?.value)
    }

    fn counter(&self, grant: GrantId) -> usize {
        grant.random_bits() as usize % self.0.len()
    }
}
