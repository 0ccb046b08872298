//! Delegations and their ledgers.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::commit::{Merge, Table};
use super::db::{Arg, Row, args, corrupt};
use super::scope::{Revision, Scope};
use super::{Read, Result, Store, Tx};
use crate::grant::{
    Delegation, DelegationId, Grant, GrantId, Link, Mark, Origin, Path, PersonId, Policy, Stamp,
    TokenKey,
};
use crate::jose::Thumbprint;
use crate::terms::Entry;

static DELEGATIONS: Table = Table {
    name: "delegations",
    columns: "id, path, actors, source, live_until, forget_at, record",
    on_conflict: "ON CONFLICT (id) DO UPDATE SET live_until = excluded.live_until,
                  forget_at = excluded.forget_at, record = excluded.record",
    merge: Merge::Replace,
};

static NEW_DELEGATIONS: Table = DELEGATIONS.for_new_rows();

static LEDGERS: Table = Table {
    name: "ledgers",
    columns: "delegation_id, record",
    on_conflict: "ON CONFLICT (delegation_id) DO UPDATE SET record = excluded.record",
    merge: Merge::Replace,
};

/// How many delegations one query of a sweep looks at.
const SWEEP_PAGE: u32 = 2000;
/// How many delegations are read whole at a time. Each may hold `limits.details_bytes`.
const CHILDREN_PAGE: usize = 256;

/// What [`parse`] reads, from the second column on, and where from. `$before` joins another table.
macro_rules! link_columns {
    ($before:literal) => {
        concat!(
            "d.id, CAST(NULL AS BIGINT), CAST(NULL AS BIGINT), d.path, d.actors, d.source,
             d.withdrawn, l.record, d.record FROM ",
            $before,
            " delegations d LEFT JOIN ledgers l ON l.delegation_id = d.id"
        )
    };
}
pub(super) use link_columns;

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
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    completions: BTreeMap<String, Stamp>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    barred: Vec<String>,
    #[serde(borrow)]
    entries: Vec<StoredEntry<'a>>,
}

/// Reads a row of [`link_columns`].
pub(super) fn parse(row: &Row, policy: &Policy) -> Result<Link> {
    let Record {
        grant,
        origin,
        key,
        created_at,
        lapses_at,
        kept,
        completions,
        barred,
        entries,
    } = row.json(9)?;
    let node = Delegation {
        grant,
        path: row.parsed(4)?,
        actors: row
            .text(5)?
            .split_ascii_whitespace()
            .map(str::to_owned)
            .collect(),
        origin,
        source: row.maybe_parsed(6)?,
        key,
        entries: thaw(entries, policy)?,
        created_at,
        lapses_at,
        kept,
        completions,
        barred,
        withdrawn: row.maybe_json(7)?,
    };
    Ok(Link {
        node: Arc::new(node),
        ledger: row.maybe_json(8)?.unwrap_or_default(),
    })
}

/// The bounds of the paths in a branch, for `path >= $1 AND path < $2`. `0` follows `/` in ASCII.
pub(super) fn range(top: &Path) -> Vec<Arg> {
    args![top.to_string(), format!("{top}0")]
}

/// A delegation to withdraw, known by its place alone, so that even an unreadable one can be.
#[derive(Debug, Clone, Copy)]
pub struct Target {
    pub grant: GrantId,
    pub delegation: DelegationId,
}

impl From<&Delegation> for Target {
    fn from(node: &Delegation) -> Self {
        Self {
            grant: node.grant,
            delegation: node.id(),
        }
    }
}

/// Reads the columns `grant, delegation`.
pub(super) fn target(row: &Row) -> Result<Target> {
    Ok(Target {
        grant: row.parsed(0)?,
        delegation: row.parsed(1)?,
    })
}

/// The roots of a person's grants that are not withdrawn. Expired ones are among them, here and
/// wherever we withdraw, since the clock may be wrong.
pub async fn roots_of(db: &mut impl Read, person: PersonId) -> Result<Vec<Target>> {
    let sql = "SELECT g.id, d.id FROM grants g JOIN delegations d ON d.id = g.root_id
               WHERE g.person_id = $1 AND d.withdrawn IS NULL";
    db.fetch(sql, vec![Arg::text(person)])
        .await?
        .iter()
        .map(target)
        .collect()
}

/// The delegations that were exchanged from one access token.
pub struct Exchanged {
    /// Those that are not withdrawn.
    pub targets: Vec<Target>,
    /// The agent that the token was issued to, if anything was exchanged from it.
    pub holder: Option<String>,
}

/// How many delegations a grant has below its root.
#[derive(Debug, Clone, Copy)]
pub struct TreeSize {
    /// Those that are neither withdrawn nor expired.
    pub live: u64,
    pub stored: u64,
}

/// Sizes that were counted lately, by grant, with the revision and the second that each holds for.
/// An agent that keeps asking a full grant for room then costs one count a second.
pub(super) type RecentSizes = quick_cache::sync::Cache<GrantId, (Revision, Timestamp, TreeSize)>;

impl Store {
    /// What was exchanged from the token `source` of `grant`, even after the token's row has gone.
    pub async fn exchanged_from(&self, grant: GrantId, source: TokenKey) -> Result<Exchanged> {
        let sql = "SELECT d.id, d.withdrawn, p.actors FROM delegations d
                   JOIN delegations p ON p.id = substr(d.path, length(d.path) - 72, 36) WHERE d.source = $1";
        let read = |row: Row| {
            let holder = row
                .text(2)?
                .split_ascii_whitespace()
                .last()
                .map(str::to_owned);
            Ok((row.parsed(0)?, row.maybe_text(1)?.is_some(), holder))
        };
        let mut children = self
            .query_tree(grant, sql, vec![Arg::text(source)], read)
            .await?;
        let standing = children.iter().filter(|(_, is_withdrawn, _)| !is_withdrawn);
        Ok(Exchanged {
            targets: standing
                .map(|&(delegation, ..)| Target { grant, delegation })
                .collect(),
            holder: children.pop().and_then(|(.., holder)| holder),
        })
    }

    /// Looks at the next delegations in order of id, and finds those not yet withdrawn at which one of
    /// `agents` got its work. With `None`, it finds every root. Also returns where to go on, if anywhere.
    pub async fn sweep(
        &self,
        agents: Option<&[String]>,
        after: &str,
    ) -> Result<(Vec<(Target, Timestamp)>, Option<String>)> {
        let sql = "SELECT g.id, d.id, d.actors, d.live_until, CAST(CASE WHEN d.path = d.id THEN 1 ELSE 0 END AS BIGINT),
                       CAST(CASE WHEN d.withdrawn IS NULL AND (d.path = d.id OR d.actors <>
                           (SELECT p.actors FROM delegations p WHERE p.id = substr(d.path, length(d.path) - 72, 36)))
                       THEN 1 ELSE 0 END AS BIGINT)
                   FROM delegations d LEFT JOIN grants g ON g.root_id = substr(d.path, 1, 36)
                   WHERE d.id > $1 ORDER BY d.id LIMIT $2";
        let rows = self.query_bulk(sql, args![after, SWEEP_PAGE], Ok).await?;
        let mut found = Vec::new();
        for row in &rows {
            let holder = row.text(2)?.split_ascii_whitespace().last();
            let is_wanted = match agents {
                Some(agents) => agents.iter().any(|agent| holder == Some(agent)),
                None => row.int(4)? == 1,
            };
            // A grant that retention is deleting has no row of its own.
            if is_wanted && row.int(5)? == 1 && row.maybe_text(0)?.is_some() {
                found.push((target(row)?, row.time(3)?));
            }
        }
        let next = rows.get(SWEEP_PAGE as usize - 1).map(|last| last.parsed(1));
        Ok((found, next.transpose()?))
    }
}

impl Tx {
    /// The children of `parent` that are not withdrawn and that `is_wanted`. Few are in memory at once.
    pub async fn children_where(
        &mut self,
        parent: &Delegation,
        is_wanted: impl Fn(&Link) -> bool,
    ) -> Result<Vec<Target>> {
        self.await_earlier_writes().await?;
        let sql = "SELECT id FROM delegations
                   WHERE path > $1 AND path < $2 AND length(path) = length($1) + 37 AND withdrawn IS NULL";
        let ids = self
            .store
            .query_tree(parent.grant, sql, range(&parent.path), |row| {
                row.parsed::<DelegationId>(0)
            });
        let mut wanted = Vec::new();
        for page in ids.await?.chunks(CHILDREN_PAGE) {
            let sql = concat!("SELECT 0, ", link_columns!(""), " WHERE d.id IN LIST($1)");
            for row in self.fetch(sql, vec![Arg::list(page)]).await? {
                let child = parse(&row, self.policy())?;
                wanted.extend(is_wanted(&child).then(|| Target::from(&*child.node)));
            }
        }
        Ok(wanted)
    }

    /// At least as many as `grant` has used of its limit on delegations, if that is known.
    pub fn delegation_count(&self, grant: GrantId) -> Option<u64> {
        let scope = Scope::Grant(grant);
        let set = self
            .delegation_counts
            .iter()
            .rfind(|(of, _)| *of == scope)
            .map(|(_, count)| *count);
        set.or(self.state(scope)?.delegations)
            .map(i64::unsigned_abs)
    }

    pub fn set_delegation_count(&mut self, grant: GrantId, count: u64) {
        self.delegation_counts
            .push((Scope::Grant(grant), count.cast_signed()));
    }

    /// Counts the whole tree, so ask only when [`Tx::delegation_count`] leaves no room.
    pub async fn tree_size(&mut self, grant: &Grant, now: Timestamp) -> Result<TreeSize> {
        let revision = self
            .state(Scope::Grant(grant.id))
            .map(|state| state.revision);
        let node = self.store.node.clone();
        if let Some((.., size)) = node
            .tree_sizes
            .get(&grant.id)
            .filter(|known| (Some(known.0), known.1) == (revision, now))
        {
            return Ok(size);
        }
        self.await_earlier_writes().await?;
        let sql = "SELECT count(*), count(*) FILTER (WHERE live_until > $3) - (
                       SELECT count(DISTINCT d.id) FROM delegations w
                       JOIN delegations d ON d.path >= w.path AND d.path < w.path || '0'
                       WHERE w.path > $1 AND w.path < $2 AND w.withdrawn IS NOT NULL AND d.live_until > $3
                   ), coalesce((SELECT revision FROM scopes WHERE id = $4), 0)
                   FROM delegations WHERE path > $1 AND path < $2";
        let args = [
            range(&Path::of_root(grant.root)),
            args![now, Arg::text(grant.id)],
        ]
        .concat();
        let read = |row: Row| {
            Ok((
                Revision(row.int(2)?),
                TreeSize {
                    stored: row.int(0)?.unsigned_abs(),
                    live: row.int(1)?.unsigned_abs(),
                },
            ))
        };
        let counted = self
            .store
            .query_tree(grant.id, sql, args, read)
            .await?
            .pop();
        let (revision, size) = counted.ok_or_else(|| corrupt("a count is missing"))?;
        node.tree_sizes.insert(grant.id, (revision, now, size));
        Ok(size)
    }

    pub fn insert_delegation(&mut self, node: Arc<Delegation>) {
        self.write_delegation(&NEW_DELEGATIONS, node);
    }

    /// Inserts a delegation, or replaces its record. It never undoes a withdrawal.
    pub fn put_delegation(&mut self, node: Arc<Delegation>) {
        self.write_delegation(&DELEGATIONS, node);
    }

    fn write_delegation(&mut self, table: &'static Table, node: Arc<Delegation>) {
        let Delegation {
            grant,
            path,
            actors,
            origin,
            source,
            key,
            entries,
            created_at,
            lapses_at,
            kept,
            completions,
            barred,
            withdrawn: _,
        } = &*node;
        let record = Record {
            grant: *grant,
            origin: *origin,
            key: *key,
            created_at: *created_at,
            lapses_at: *lapses_at,
            kept: *kept,
            completions: completions.clone(),
            barred: barred.clone(),
            entries: freeze(entries),
        };
        let row = args![
            Arg::text(node.id()),
            Arg::text(path),
            format!(" {} ", actors.join(" ")),
            Arg::maybe(*source),
            node.live_until(),
            node.forget_at(),
            Arg::json(&record),
        ];
        self.put(table, row);
        self.touch(Scope::Grant(*grant));
        self.changes.delegations.push(node);
    }

    pub fn put_ledger(&mut self, link: &Link) {
        self.put(
            &LEDGERS,
            vec![Arg::text(link.node.id()), Arg::json(&link.ledger)],
        );
        self.touch(Scope::Grant(link.node.grant));
        self.changes
            .ledgers
            .push((link.node.id(), link.ledger.clone()));
    }

    /// Marks each of `targets`, which ends all below it too: every check reads the whole chain.
    pub fn withdraw(&mut self, targets: &[Target], mark: impl Into<Mark>) {
        if targets.is_empty() {
            return;
        }
        let sql =
            "UPDATE delegations SET withdrawn = $2 WHERE id IN LIST($1) AND withdrawn IS NULL";
        let mark = mark.into();
        let ids = targets.iter().map(|target| target.delegation);
        self.execute(sql, vec![Arg::list(ids.clone()), Arg::json(&mark)]);
        self.changes.withdrawals.extend(ids.map(|id| (id, mark)));
        for target in targets {
            self.touch(Scope::Grant(target.grant));
        }
    }
}
