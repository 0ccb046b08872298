//! Deleting old receipts and audit events, in small transactions that any node may run.

use jiff::Timestamp;
use serde::Deserialize;

use super::db::{Arg, Row, args};
use super::delegations::range;
use super::{Read, Result, Scope, Store, Tx};
use crate::clock::Seconds;
use crate::grant::{GrantId, Path};

const CHUNK: u32 = 500;
/// A backlog is spread over several runs, so that the rest of the clean-up keeps its turns.
const GRANTS_PER_RUN: u32 = 2000;
const EVENT_CHUNKS_PER_RUN: u32 = 2000;

/// Rows of a grant's tree: how to find some, and what deletes them.
struct Part {
    find: &'static str,
    delete: &'static [&'static str],
}

macro_rules! part {
    ($table:literal) => {
        Part {
            find: concat!(
                "SELECT id FROM ",
                $table,
                " WHERE path >= $1 AND path < $2 LIMIT $3"
            ),
            delete: &[concat!("DELETE FROM ", $table, " WHERE id IN LIST($1)")],
        }
    };
}

/// The unique facts of an effect that may have happened stay, so that it can never happen twice.
const ATTEMPTS: Part = Part {
    delete: &[
        "DELETE FROM unique_facts WHERE attempt_id IN (
             SELECT id FROM attempts WHERE id IN LIST($1) AND state = 'failed'
         )",
        "DELETE FROM attempts WHERE id IN LIST($1)",
    ],
    ..part!("attempts")
};
const DELEGATIONS: Part = Part {
    find: "SELECT id FROM delegations WHERE path > $1 AND path < $2 LIMIT $3",
    delete: &[
        "DELETE FROM ledgers WHERE delegation_id IN LIST($1)",
        "DELETE FROM delegations WHERE id IN LIST($1)",
    ],
};
const PARTS: [Part; 4] = [ATTEMPTS, part!("refusals"), part!("approvals"), DELEGATIONS];

impl Store {
    /// Deletes the receipts and events that are older than these many days. `None` keeps them.
    pub async fn retain(
        &self,
        receipt_days: Option<u32>,
        audit_days: Option<u32>,
        now: Timestamp,
    ) -> Result<()> {
        let cutoff = |days: u32| now.plus(-86_400 * i64::from(days));
        if let Some(days) = receipt_days {
            self.forget_grants(cutoff(days)).await?;
        }
        if let Some(days) = audit_days {
            self.forget_events(cutoff(days)).await?;
        }
        Ok(())
    }

    /// Deletes grants that expired before `cutoff`, except those with a pending or unknown attempt.
    /// An expired grant cannot be amended and an outcome never turns unknown again, so one that
    /// qualifies goes on qualifying.
    async fn forget_grants(&self, cutoff: Timestamp) -> Result<()> {
        #[derive(Deserialize)]
        struct Root {
            grant: GrantId,
        }
        let sql = "SELECT d.path, d.record FROM delegations d
                   WHERE d.path = d.id AND d.live_until < $1 AND NOT EXISTS (
                       SELECT 1 FROM attempts a
                       WHERE a.path >= d.path AND a.path < d.path || '0' AND a.owed_by IS NOT NULL
                   ) ORDER BY d.live_until LIMIT $2";
        let roots = self
            .read()
            .await?
            .fetch(sql, args![cutoff, GRANTS_PER_RUN])
            .await?;
        for row in roots {
            match row.parsed(0).and_then(|root| Ok((root, row.json(1)?))) {
                Ok((root, Root { grant })) => while !self.forget_some(grant, &root).await? {},
                Err(error) => tracing::error!(%error, "an expired grant cannot be deleted"),
            }
        }
        Ok(())
    }

    /// Returns whether the grant is all gone. Its own row goes first, so that nobody is given half
    /// a receipt. Its root goes last, so that a run that is cut short is taken up again.
    async fn forget_some(&self, grant: GrantId, root: &Path) -> Result<bool> {
        let (mut db, mut found) = (self.read().await?, Vec::new());
        for part in &PARTS {
            found.push(ids(&db
                .fetch(part.find, [range(root), args![CHUNK]].concat())
                .await?)?);
        }
        let is_done = found.iter().all(|ids| ids.len() < CHUNK as usize);
        self.write(|tx| {
            tx.execute("DELETE FROM grants WHERE id = $1", vec![Arg::text(grant)]);
            tx.execute(
                "DELETE FROM versions WHERE grant_id = $1",
                vec![Arg::text(grant)],
            );
            tx.touch(Scope::Grant(grant));
            for (part, ids) in PARTS.iter().zip(found) {
                delete(tx, part.delete, ids);
            }
            if is_done {
                delete(tx, DELEGATIONS.delete, vec![root.to_string()]);
            }
        })
        .await?;
        Ok(is_done)
    }

    /// Deletes events from before `cutoff`. Ids sort by time, so those are the first.
    async fn forget_events(&self, cutoff: Timestamp) -> Result<()> {
        let sql = "SELECT id FROM (SELECT id, at FROM events ORDER BY id LIMIT $2) AS oldest WHERE at < $1";
        for _ in 0..EVENT_CHUNKS_PER_RUN {
            let rows = self.read().await?.fetch(sql, args![cutoff, CHUNK]).await?;
            if rows.is_empty() {
                break;
            }
            let ids = ids(&rows)?;
            self.write(|tx| {
                delete(tx, &["DELETE FROM events WHERE id IN LIST($1)"], ids);
                tx.take_clean_up_turn();
            })
            .await?;
        }
        Ok(())
    }
}

fn ids(rows: &[Row]) -> Result<Vec<String>> {
    rows.iter().map(|row| row.parsed(0)).collect()
}

fn delete(tx: &mut Tx, statements: &[&'static str], ids: Vec<String>) {
    for sql in statements.iter().filter(|_| !ids.is_empty()) {
        tx.execute(sql, vec![Arg::List(ids.clone())]);
    }
}
