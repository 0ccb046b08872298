//! Tokens, and the record of proofs and assertions that have been used.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::bulk::Insert;
use super::cache::Stale;
use super::db::{Arg, Conn, args};
use super::tx::Replacement;
use super::{Read, Result, Tx};
use crate::clock::Seconds;
use crate::grant::{Token, TokenKey, TokenKind};
use crate::jose::assertion::Assertion;
use crate::jose::{self, dpop};

static TOKENS: Insert = Insert {
    into: "tokens (id, client_id, expires_at, record)",
    tail: "ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at, record = excluded.record",
};

static PROOFS: Insert = Insert {
    into: "proofs (digest, expires_at)",
    tail: "",
};

/// Seconds that a used proof is remembered past its window, for nodes whose clocks differ.
const MARGIN: i64 = 60;

/// Something that may be used once.
#[derive(Debug, Clone, Copy)]
pub struct Once {
    /// Of who signed it and its `jti`, never of its bytes, since signatures are malleable. Two that
    /// share these 64 bits by chance cost one refusal, and allow nothing.
    pub(super) digest: i64,
    keep_until: Timestamp,
}

impl Once {
    pub fn proof(proof: &dpop::Proof) -> Self {
        let key = proof.key();
        let parts = [b"proof", &key.as_bytes()[..], proof.jti().as_bytes()];
        Self::new(&parts, proof.issued_at().plus(dpop::WINDOW))
    }

    pub fn assertion(client: &str, assertion: &Assertion) -> Self {
        let parts = [b"assertion", client.as_bytes(), assertion.jti().as_bytes()];
        Self::new(&parts, assertion.expires_at())
    }

    fn new(parts: &[&[u8]], valid_until: Timestamp) -> Self {
        let [a, b, c, d, e, f, g, h, ..] = jose::sha256(&parts.join(&0));
        let digest = i64::from_be_bytes([a, b, c, d, e, f, g, h]);
        Self {
            digest,
            keep_until: valid_until.plus(MARGIN),
        }
    }
}

/// Records `proofs` as used, and returns the digests of those that were not already. Under the
/// write lock, asking first is safe, and its answer is nearly always empty and so cheap.
pub(super) async fn spend(conn: &mut Conn, mut proofs: Vec<Once>) -> Result<HashSet<i64>> {
    if proofs.is_empty() {
        return Ok(HashSet::new());
    }
    proofs.sort_by_key(|once| once.digest);
    proofs.dedup_by_key(|once| once.digest);
    for row in conn.fetch(SPENT, digests(&proofs)).await? {
        let spent = row.int(0)?;
        proofs.retain(|once| once.digest != spent);
    }
    let rows = proofs
        .iter()
        .map(|once| args![once.digest, once.keep_until]);
    PROOFS.run(conn, rows.collect()).await?;
    Ok(proofs.iter().map(|once| once.digest).collect())
}

pub async fn is_spent(db: &mut impl Read, once: Once) -> Result<bool> {
    Ok(!db.fetch(SPENT, digests(&[once])).await?.is_empty())
}

const SPENT: &str = "SELECT digest FROM proofs WHERE digest IN LIST($1)";

fn digests(proofs: &[Once]) -> Vec<Arg> {
    vec![Arg::Ints(
        proofs.iter().map(|once| Some(once.digest)).collect(),
    )]
}

pub(super) async fn load(
    conn: &mut Conn,
    keys: &[TokenKey],
) -> Result<HashMap<TokenKey, Arc<Token>>> {
    if keys.is_empty() {
        return Ok(HashMap::new());
    }
    let sql = "SELECT id, record FROM tokens WHERE id IN LIST($1)";
    let rows = conn.fetch(sql, vec![Arg::list(keys)]).await?;
    rows.iter()
        .map(|row| Ok((row.parsed(0)?, row.json(1)?)))
        .collect()
}

impl Tx {
    pub fn insert_token(&mut self, key: TokenKey, token: &Token) {
        self.put_token(key, token, token.expires_at);
    }

    /// Replaces a token, whose row then stays until `keep_until`.
    pub fn update_token(&mut self, key: TokenKey, token: &Token, keep_until: Timestamp) {
        self.put_token(key, token, keep_until);
        self.replace(Replacement::Token(key));
    }

    fn put_token(&mut self, key: TokenKey, token: &Token, keep_until: Timestamp) {
        let client = (token.kind == TokenKind::Client).then_some(&token.client);
        self.put(
            &TOKENS,
            args![
                Arg::text(key),
                Arg::maybe(client),
                keep_until,
                Arg::json(token)
            ],
        );
    }

    pub fn delete_token(&mut self, key: TokenKey) {
        self.execute("DELETE FROM tokens WHERE id = $1", vec![Arg::text(key)]);
        self.invalidate(Stale::Token(key));
    }

    /// Deletes a client's client-credentials tokens.
    pub async fn delete_tokens_of(&mut self, client: &str) -> Result<()> {
        for row in self
            .fetch("SELECT id FROM tokens WHERE client_id = $1", args![client])
            .await?
        {
            self.invalidate(Stale::Token(row.parsed(0)?));
        }
        self.execute("DELETE FROM tokens WHERE client_id = $1", args![client]);
        Ok(())
    }
}
