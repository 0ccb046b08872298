//! Ending all that a database which has gone back in time would revive.

use super::changes::Stale;
use super::db::{Arg, args, records};
use super::delegations::{MARK, SKEW};
use super::{Read, Result, Tx};
use crate::clock::Seconds;
use crate::grant::Approval;
use crate::wire::Withdrawn;

const CHUNK: u32 = 5000;

impl Tx {
    /// Withdraws the next few live delegations whose ids follow `after`. Returns the last of those
    /// ids, if there were any, and how many were the roots of grants.
    pub async fn withdraw_next(
        &mut self,
        after: &str,
        how: Withdrawn,
    ) -> Result<(Option<String>, u64)> {
        let sql = "SELECT id, path FROM delegations
                   WHERE id > $1 AND withdrawn IS NULL AND live_until > $2 ORDER BY id LIMIT $3";
        let (mut ids, mut roots) = (Vec::new(), 0);
        for row in self
            .fetch(sql, args![after, how.at.plus(-SKEW), CHUNK])
            .await?
        {
            roots += u64::from(row.text(0)? == row.text(1)?);
            ids.push(row.text(0)?.to_owned());
        }
        let last = ids.last().cloned();
        self.execute(MARK, vec![Arg::List(ids), Arg::json(&how)]);
        self.invalidate(Stale::Everything);
        Ok((last, roots))
    }

    /// Ends every delegation, session, request, code, approval and client token that is still live,
    /// and marks the receipts.
    pub async fn end_everything(&mut self, how: Withdrawn) -> Result<()> {
        let (now, lately) = (how.at, how.at.plus(-SKEW));
        let sql = "SELECT record FROM approvals WHERE expires_at > $1";
        for approval in records::<Approval>(self.fetch(sql, args![now]).await?)? {
            self.put_approval(&Approval {
                expires_at: now,
                ..approval
            });
        }
        let sql =
            "UPDATE delegations SET withdrawn = $1 WHERE withdrawn IS NULL AND live_until > $2";
        self.execute(sql, args![Arg::json(&how), lately]);
        for sql in [
            "DELETE FROM sessions",
            "DELETE FROM tickets",
            "DELETE FROM requests",
            "DELETE FROM tokens WHERE client_id IS NOT NULL",
        ] {
            self.execute(sql, Vec::new());
        }
        // A running node may have seen revisions that were lost, and would take their numbers for
        // the new ones. After this leap, whatever it has seen is outside the log.
        let leap: i64 = rand::random_range(1 << 40..1 << 41);
        let sql =
            "UPDATE state SET restored_at = $1, revision = revision + $2, horizon = revision + $2
                   WHERE id = 1";
        self.execute(sql, args![now, leap]);
        self.invalidate(Stale::Everything);
        Ok(())
    }
}
