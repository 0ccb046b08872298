//! Delegations and their ledgers.

use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::bulk::Insert;
use super::changes::Stale;
use super::db::{Arg, Conn, Row, args, corrupt, packed};
use super::tx::Replacement;
use super::{Read, Result, Tx};
use crate::clock::Seconds;
use crate::grant::{
    Delegation, DelegationId, GrantId, Link, Origin, Path, PersonId, Policy, TokenKey,
};
use crate::jose::Thumbprint;
use crate::terms::Entry;
use crate::wire::Withdrawn;

static DELEGATIONS: Insert = Insert {
    into: "delegations (id, path, actors, source, live_until, forget_at, withdrawn, record)",
    tail: "ON CONFLICT (id) DO UPDATE SET live_until = excluded.live_until,
           forget_at = excluded.forget_at, record = excluded.record",
};

static NEW_DELEGATIONS: Insert = Insert::of_new_rows(DELEGATIONS.into);

static LEDGERS: Insert = Insert {
    into: "ledgers (delegation_id, record)",
    tail: "ON CONFLICT (delegation_id) DO UPDATE SET record = excluded.record",
};

/// A withdrawal also marks what expired this many seconds ago, for nodes whose clocks are behind.
pub(super) const SKEW: i64 = 60;

pub(super) const MARK: &str = "UPDATE delegations SET withdrawn = $2 WHERE id IN LIST($1)";

macro_rules! select_links {
    ($rest:literal) => {
        concat!(
            "SELECT d.path, d.actors, d.source, d.withdrawn, l.record, d.record
             FROM delegations d LEFT JOIN ledgers l ON l.delegation_id = d.id ",
            $rest
        )
    };
}

/// An entry with the digest of the type that it was made under.
#[derive(Serialize, Deserialize)]
pub(super) struct StoredEntry<'a> {
    type_digest: &'a str,
    #[serde(borrow)]
    entry: &'a RawValue,
}

pub(super) fn freeze(entries: &[Entry]) -> Vec<StoredEntry<'_>> {
    let stored = entries.iter().map(|e| StoredEntry {
        type_digest: e.ty().digest(),
        entry: e.json(),
    });
    stored.collect()
}

pub(super) fn thaw(stored: Vec<StoredEntry>, policy: &Policy) -> Result<Vec<Entry>> {
    let entry = |StoredEntry { type_digest, entry }| {
        let ty = policy
            .stored_type(type_digest)
            .ok_or_else(|| corrupt("a type is missing"))?;
        Entry::restore_rendered(entry, ty.clone())
            .map_err(|_| corrupt("an entry does not fit its type"))
    };
    stored.into_iter().map(entry).collect()
}

#[derive(Serialize, Deserialize)]
struct Record<'a> {
    grant: GrantId,
    origin: Origin,
    key: Option<Thumbprint>,
    created_at: Timestamp,
    lapses_at: Option<Timestamp>,
    kept: bool,
    #[serde(borrow)]
    entries: Vec<StoredEntry<'a>>,
}

fn link(row: &Row, policy: &Policy) -> Result<Link> {
    let Record {
        grant,
        origin,
        key,
        created_at,
        lapses_at,
        kept,
        entries,
    } = row.json(5)?;
    let node = Delegation {
        grant,
        path: row.parsed(0)?,
        actors: row
            .text(1)?
            .split_ascii_whitespace()
            .map(str::to_owned)
            .collect(),
        origin,
        source: row.maybe_parsed(2)?,
        key,
        entries: thaw(entries, policy)?,
        created_at,
        lapses_at,
        kept,
        withdrawn: row.maybe_json(3)?,
    };
    Ok(Link {
        node: Arc::new(node),
        ledger: row.maybe_json(4)?.unwrap_or_default(),
    })
}

/// The bounds of the paths in a branch, for `path >= $1 AND path < $2`. `0` follows `/` in ASCII.
pub(super) fn range(top: &Path) -> Vec<Arg> {
    args![top.to_string(), format!("{top}0")]
}

pub(super) async fn load(
    conn: &mut Conn,
    policy: &Policy,
    ids: &[DelegationId],
) -> Result<HashMap<DelegationId, Link>> {
    let sql = packed!(
        [
            "d.path",
            "d.actors",
            "d.source",
            "d.withdrawn",
            "l.record",
            "d.record"
        ],
        "FROM delegations d LEFT JOIN ledgers l ON l.delegation_id = d.id WHERE d.id IN LIST($1)"
    );
    let rows = conn.fetch_packed(sql, ids).await?;
    rows.iter()
        .map(|row| link(row, policy).map(|link| (link.node.id(), link)))
        .collect()
}

/// Rows that are fetched and not yet parsed. A large branch is parsed off the async threads.
pub struct Links(Vec<Row>);

impl Links {
    pub fn parse(self, policy: &Policy) -> Result<Vec<Link>> {
        self.0.into_iter().map(|row| link(&row, policy)).collect()
    }
}

/// The descendants of `top`, sorted by path.
pub async fn below(db: &mut impl Read, top: &Path) -> Result<Links> {
    let sql = select_links!("WHERE d.path > $1 AND d.path < $2 ORDER BY d.path");
    db.fetch(sql, range(top)).await.map(Links)
}

/// The children of `parent` that are not withdrawn.
pub async fn children(db: &mut impl Read, parent: &Path) -> Result<Vec<Link>> {
    let sql = select_links!(
        "WHERE d.path > $1 AND d.path < $2 AND length(d.path) = length($1) + 37 AND d.withdrawn IS NULL"
    );
    Links(db.fetch(sql, range(parent)).await?).parse(db.policy())
}

/// How many descendants of `top` are live, and how many there are in all.
pub async fn count_below(db: &mut impl Read, top: &Path, now: Timestamp) -> Result<(u64, u64)> {
    let sql = "SELECT COUNT(*) FILTER (WHERE withdrawn IS NULL AND live_until > $3), COUNT(*)
               FROM delegations WHERE path > $1 AND path < $2";
    let rows = db.fetch(sql, [range(top), args![now]].concat()).await?;
    let row = rows.first().ok_or_else(|| corrupt("a count is missing"))?;
    Ok((row.int(0)?.unsigned_abs(), row.int(1)?.unsigned_abs()))
}

/// `top` and its descendants, sorted by path.
pub async fn ids_in_branch(db: &mut impl Read, top: &Path) -> Result<Vec<DelegationId>> {
    let sql = "SELECT path FROM delegations WHERE path >= $1 AND path < $2 ORDER BY path";
    let rows = db.fetch(sql, range(top)).await?;
    rows.iter()
        .map(|row| Ok(row.parsed::<Path>(0)?.last()))
        .collect()
}

/// Where a delegation is in its tree, without its entries.
pub struct Outline {
    pub path: Path,
    pub source: Option<TokenKey>,
    /// The agents from the root down, as in [`Delegation::actors`].
    pub actors: Vec<String>,
    /// It is not withdrawn, and some node may still think it live.
    pub standing: bool,
}

fn outlines(rows: &[Row], now: Timestamp) -> Result<Vec<Outline>> {
    let outline = |row: &Row| {
        Ok(Outline {
            path: row.parsed(0)?,
            source: row.maybe_parsed(1)?,
            actors: row
                .text(2)?
                .split_ascii_whitespace()
                .map(str::to_owned)
                .collect(),
            standing: row.maybe_text(3)?.is_none() && row.time(4)?.plus(SKEW) > now,
        })
    };
    rows.iter().map(outline).collect()
}

/// `top` and its descendants, sorted by path.
pub async fn outline(db: &mut impl Read, top: &Path, now: Timestamp) -> Result<Vec<Outline>> {
    let sql = "SELECT path, source, actors, withdrawn, live_until FROM delegations
               WHERE path >= $1 AND path < $2 ORDER BY path";
    outlines(&db.fetch(sql, range(top)).await?, now)
}

impl Tx {
    pub fn insert_delegation(&mut self, node: &Delegation) {
        self.put_delegation(&NEW_DELEGATIONS, node);
    }

    fn put_delegation(&mut self, table: &'static Insert, node: &Delegation) {
        let record = Record {
            grant: node.grant,
            origin: node.origin,
            key: node.key,
            created_at: node.created_at,
            lapses_at: node.lapses_at,
            kept: node.kept,
            entries: freeze(&node.entries),
        };
        let row = args![
            Arg::text(node.id()),
            Arg::text(&node.path),
            format!(" {} ", node.actors.join(" ")),
            Arg::maybe(node.source),
            node.live_until(),
            node.forget_at(),
            node.withdrawn.as_ref().map_or(Arg::Text(None), Arg::json),
            Arg::json(&record),
        ];
        self.put(table, row);
    }

    /// Replaces a delegation's entries, key and lapse. It never undoes a withdrawal.
    pub fn update_delegation(&mut self, node: Arc<Delegation>) {
        self.put_delegation(&DELEGATIONS, &node);
        self.replace(Replacement::Delegation(node));
    }

    pub fn update_ledger(&mut self, link: &Link) {
        self.put(
            &LEDGERS,
            vec![Arg::text(link.node.id()), Arg::json(&link.ledger)],
        );
        self.replace(Replacement::Ledger(link.clone()));
    }

    /// Marks each of `nodes`, which are of `grant`, so that standing never needs a walk down the tree.
    pub fn withdraw<'a>(
        &mut self,
        grant: GrantId,
        nodes: impl IntoIterator<Item = &'a Outline>,
        how: Withdrawn,
    ) {
        let standing = nodes.into_iter().filter(|node| node.standing);
        let ids: Vec<_> = standing.map(|node| node.path.last()).collect();
        if !ids.is_empty() {
            self.execute(MARK, vec![Arg::list(&ids), Arg::json(&how)]);
            self.invalidate(Stale::Grant(grant));
        }
    }

    /// The same for all of the branch under `top`. Returns whether any of it was standing.
    pub async fn withdraw_branch(&mut self, top: &Delegation, how: Withdrawn) -> Result<bool> {
        macro_rules! of_standing {
            ($head:literal, $tail:literal) => {
                concat!(
                    $head,
                    " WHERE path >= $1 AND path < $2 AND withdrawn IS NULL AND live_until > $3 ",
                    $tail
                )
            };
        }
        let branch = [range(&top.path), args![how.at.plus(-SKEW)]].concat();
        let any = of_standing!("SELECT id FROM delegations", "LIMIT 1");
        let was_standing = !self.fetch(any, branch.clone()).await?.is_empty();
        if was_standing {
            let mark = of_standing!("UPDATE delegations SET withdrawn = $4", "");
            self.execute(mark, [branch, vec![Arg::json(&how)]].concat());
            self.invalidate(Stale::Grant(top.grant));
        }
        Ok(was_standing)
    }

    /// Withdraws every delegation that `agent` holds or lies above.
    pub fn withdraw_agent(&mut self, agent: &str, how: Withdrawn) {
        let sql = "UPDATE delegations SET withdrawn = $1
                   WHERE withdrawn IS NULL AND live_until > $2 AND replace(actors, $3, '') <> actors";
        self.execute(
            sql,
            args![Arg::json(&how), how.at.plus(-SKEW), format!(" {agent} ")],
        );
        self.invalidate(Stale::Everything);
    }

    /// Withdraws every delegation of every grant of `person`.
    pub async fn withdraw_person(&mut self, person: PersonId, how: Withdrawn) -> Result<()> {
        let sql = "SELECT d.id, g.id
                   FROM grants g JOIN delegations d ON d.path >= g.root_id AND d.path < g.root_id || '0'
                   WHERE g.person_id = $1 AND d.withdrawn IS NULL AND d.live_until > $2";
        let rows = self
            .fetch(sql, args![Arg::text(person), how.at.plus(-SKEW)])
            .await?;
        let mut ids = Vec::with_capacity(rows.len());
        for row in rows {
            ids.push(row.text(0)?.to_owned());
            self.invalidate(Stale::Grant(row.parsed(1)?));
        }
        self.execute(MARK, vec![Arg::List(ids), Arg::json(&how)]);
        Ok(())
    }
}
