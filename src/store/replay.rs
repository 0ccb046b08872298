//! Replay protection: the DPoP proofs and client assertions that have been used.
//!
//! On PostgreSQL each is a row under a unique key, so nodes need not know of each other. On SQLite
//! such a row costs a page of writing, a fifth of a whole refresh. There, commits already take
//! turns, so each appends one row to a log, and every process keeps the log's digests in memory.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use foldhash::HashSet;
use jiff::Timestamp;

use super::Result;
use super::db::{Conn, args};
use crate::jose::assertion::Assertion;
use crate::jose::{self, dpop};

/// Seconds that a proof is remembered past its last valid moment.
const MARGIN: i64 = 30;
/// Proofs that end within this many seconds of each other are forgotten together.
const GENERATION: i64 = 15;
const LOG_PAGE: usize = 1000;

/// Names a proof or an assertion, each of which works once.
#[derive(Debug, Clone, Copy)]
pub struct ReplayId {
    /// Of who signed it and its `jti`, never of its bytes, since signatures are malleable. Two that
    /// share these 64 bits by chance cost one refusal, and allow nothing.
    pub(super) digest: i64,
    pub(super) keep_until: i64,
}

impl ReplayId {
    pub fn of_proof(proof: &dpop::Proof) -> Self {
        let key = proof.key();
        let parts = [b"proof", &key.as_bytes()[..], proof.jti().as_bytes()];
        Self::new(&parts, proof.issued_at().as_second() + dpop::WINDOW)
    }

    pub fn of_assertion(client: &str, assertion: &Assertion) -> Self {
        let parts = [b"assertion", client.as_bytes(), assertion.jti().as_bytes()];
        Self::new(&parts, assertion.expires_at().as_second())
    }

    fn new(parts: &[&[u8]], valid_until: i64) -> Self {
        let [a, b, c, d, e, f, g, h, ..] = jose::sha256(&parts.join(&0));
        Self {
            digest: i64::from_be_bytes([a, b, c, d, e, f, g, h]),
            keep_until: ((valid_until + MARGIN) / GENERATION + 1) * GENERATION,
        }
    }
}

/// One row of the log: digests, by the second after which they may be forgotten.
pub(super) type LogEntry = BTreeMap<i64, Vec<i64>>;

/// This process's copy of SQLite's log of used proofs. Rows are keyed by the count of commits.
#[derive(Default)]
pub(super) struct ProofLog(Mutex<Known>);

#[derive(Default)]
struct Known {
    digests: BTreeMap<i64, HashSet<i64>>,
    /// Every row up to this commit is in `digests`.
    through: i64,
}

impl ProofLog {
    /// Reads what other processes have used, up to commit number `commits`.
    pub async fn catch_up(&self, conn: &mut Conn, commits: i64, now: Timestamp) -> Result<()> {
        let mut after = self.known().through;
        while after < commits {
            // SQLite compiles a statement anew at each run if its limit is a bare parameter.
            let sql = "SELECT revision, digests FROM proof_log
                       WHERE revision > $1 AND expires_at > $2 ORDER BY revision LIMIT $3 + 0";
            let rows = conn.fetch(sql, args![after, now, LOG_PAGE as i64]).await?;
            after = rows
                .get(LOG_PAGE - 1)
                .map_or(Ok(commits), |last| last.int(0))?;
            // An unreadable row could hold any proof, so it fails them all until it expires.
            let entries = rows.iter().map(|row| row.json(1));
            self.add(entries.collect::<Result<Vec<_>>>()?, after);
        }
        self.known()
            .digests
            .retain(|until, _| *until > now.as_second());
        Ok(())
    }

    /// Takes in `entries`, which are all that the log gained up to commit number `through`.
    pub fn add(&self, entries: impl IntoIterator<Item = LogEntry>, through: i64) {
        let mut known = self.known();
        for (until, digests) in entries.into_iter().flatten() {
            known.digests.entry(until).or_default().extend(digests);
        }
        known.through = known.through.max(through);
    }

    pub fn contains(&self, id: ReplayId) -> bool {
        self.known()
            .digests
            .values()
            .any(|used| used.contains(&id.digest))
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
