//! Tokens.

use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;

use super::bulk::Insert;
use super::changes::Stale;
use super::db::{Arg, Conn, args, packed};
use super::tx::Replacement;
use super::{Read, Result, Tx};
use crate::grant::{Token, TokenKey, TokenKind};

static TOKENS: Insert = Insert {
    into: "tokens (id, client_id, expires_at, record)",
    tail: "ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at, record = excluded.record",
};

static NEW_TOKENS: Insert = Insert::of_new_rows(TOKENS.into);

pub(super) async fn load(
    conn: &mut Conn,
    keys: &[TokenKey],
) -> Result<HashMap<TokenKey, Arc<Token>>> {
    let sql = packed!(["id", "record"], "FROM tokens WHERE id IN LIST($1)");
    let rows = conn.fetch_packed(sql, keys).await?;
    rows.iter()
        .map(|row| Ok((row.parsed(0)?, row.json(1)?)))
        .collect()
}

fn row(key: TokenKey, token: &Token, keep_until: Timestamp) -> Vec<Arg> {
    let client = (token.kind == TokenKind::Client).then_some(&token.client);
    args![
        Arg::text(key),
        Arg::maybe(client),
        keep_until,
        Arg::json(token)
    ]
}

impl Tx {
    pub fn insert_token(&mut self, key: TokenKey, token: &Token) {
        self.put(&NEW_TOKENS, row(key, token, token.expires_at));
    }

    /// Replaces a token, whose row then stays until `keep_until`.
    pub fn update_token(&mut self, key: TokenKey, token: &Token, keep_until: Timestamp) {
        self.put(&TOKENS, row(key, token, keep_until));
        self.replace(Replacement::Token(key));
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
