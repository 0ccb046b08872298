//! The DPoP proofs and client assertions that have been used.
//!
//! They lie in random order, so a row for each would cost a page of writing for each. A batch
//! appends one row for all that it spends instead, and the writer keeps the live ones in memory,
//! where they take under 20 bytes each. It reads other nodes' rows under the write lock, before it
//! answers, so a replay fails on any node and after a restart.

use std::collections::BTreeMap;

use foldhash::HashSet;
use jiff::Timestamp;

use super::Result;
use super::bulk::{Insert, Rows};
use super::db::{Arg, Conn, args};
use crate::jose::assertion::Assertion;
use crate::jose::{self, dpop};

static PROOFS: Insert = Insert::of_new_rows("proofs (revision, expires_at, digests)");

/// Seconds that a proof is remembered past its last valid moment.
const MARGIN: i64 = 30;
/// Proofs that end within this many seconds of each other are forgotten together.
const GENERATION: i64 = 15;
const ROWS_AT_ONCE: usize = 1000;

/// Something that may be used once.
#[derive(Debug, Clone, Copy)]
pub struct Once {
    /// Of who signed it and its `jti`, never of its bytes, since signatures are malleable. Two that
    /// share these 64 bits by chance cost one refusal, and allow nothing.
    digest: i64,
    keep_until: i64,
    now: i64,
    is_dry_run: bool,
}

impl Once {
    pub fn proof(proof: &dpop::Proof, now: Timestamp) -> Self {
        let key = proof.key();
        let parts = [b"proof", &key.as_bytes()[..], proof.jti().as_bytes()];
        Self::new(&parts, proof.issued_at().as_second() + dpop::WINDOW, now)
    }

    pub fn assertion(client: &str, assertion: &Assertion, now: Timestamp) -> Self {
        let parts = [b"assertion", client.as_bytes(), assertion.jti().as_bytes()];
        Self::new(&parts, assertion.expires_at().as_second(), now)
    }

    /// Asks whether it is unused, and leaves it so.
    pub fn dry_run(self) -> Self {
        Self {
            is_dry_run: true,
            ..self
        }
    }

    fn new(parts: &[&[u8]], valid_until: i64, now: Timestamp) -> Self {
        let [a, b, c, d, e, f, g, h, ..] = jose::sha256(&parts.join(&0));
        Self {
            digest: i64::from_be_bytes([a, b, c, d, e, f, g, h]),
            keep_until: ((valid_until + MARGIN) / GENERATION + 1) * GENERATION,
            now: now.as_second(),
            is_dry_run: false,
        }
    }
}

/// Digests, by when they may be forgotten. A row's `digests` has the same shape.
type Generations<T> = BTreeMap<i64, T>;

#[derive(Default)]
pub struct Spent {
    live: Generations<HashSet<i64>>,
    /// Those of the open batch.
    unsaved: Generations<Vec<i64>>,
    /// Every row up to this revision is in `live`.
    read_through: i64,
}

impl Spent {
    /// Reads what was spent before `revision`, the open batch's, and forgets what is long over.
    pub async fn catch_up(&mut self, conn: &mut Conn, revision: i64, at: Once) -> Result<()> {
        if self.read_through >= revision {
            // The database has gone back in time.
            self.read_through = 0;
        }
        while self.read_through < revision - 1 {
            // The `+ 0` is as in `changes::after`.
            let sql = "SELECT revision, digests FROM proofs
                       WHERE revision > $1 AND expires_at > $2 ORDER BY revision LIMIT $3 + 0";
            let rows = conn
                .fetch(sql, args![self.read_through, at.now, ROWS_AT_ONCE as i64])
                .await?;
            for row in &rows {
                for (until, digests) in row.json::<Generations<Vec<i64>>>(1)? {
                    self.live.entry(until).or_default().extend(digests);
                }
            }
            self.read_through = match rows.get(ROWS_AT_ONCE - 1) {
                Some(last) => last.int(0)?,
                None => revision - 1,
            };
        }
        self.live.retain(|until, _| *until > at.now);
        Ok(())
    }

    /// Whether this is its first use.
    pub fn spend(&mut self, once: Once) -> bool {
        let is_fresh = !self.live.values().any(|spent| spent.contains(&once.digest));
        if is_fresh && !once.is_dry_run {
            self.live
                .entry(once.keep_until)
                .or_default()
                .insert(once.digest);
            self.unsaved
                .entry(once.keep_until)
                .or_default()
                .push(once.digest);
        }
        is_fresh
    }

    pub fn is_saved(&self) -> bool {
        self.unsaved.is_empty()
    }

    /// Writes the open batch's row, just before it commits.
    pub fn save(&mut self, rows: &mut Rows, revision: i64) {
        let digests = std::mem::take(&mut self.unsaved);
        if let Some((until, _)) = digests.last_key_value() {
            rows.put(&PROOFS, args![revision, *until, Arg::json(&digests)]);
        }
        if self.read_through == revision - 1 {
            self.read_through = revision;
        }
    }
}
