//! Tokens.

use std::sync::Arc;

use jiff::Timestamp;

use super::commit::{Merge, Table};
use super::db::{Arg, args};
use super::{Scope, Tx};
use crate::grant::{GrantId, Token, TokenKey, TokenKind};

static TOKENS: Table = Table {
    name: "tokens",
    columns: "id, client_id, expires_at, record",
    on_conflict: "",
    merge: Merge::Append,
};

/// The same table, for rows that must not be added while their client's tokens are being deleted.
static CLIENT_TOKENS: Table = Table {
    merge: Merge::Replace,
    ..TOKENS
};

/// The scope of a client's client-credentials tokens.
pub fn scope_of_client(client: &str) -> Scope {
    Scope::named(&format!("tokens of {client}"))
}

impl Tx {
    /// Adds a token of a delegation. It counts only while its chain does, so it may be added at any time.
    pub fn insert_token(&mut self, key: TokenKey, token: Token) {
        debug_assert_ne!(token.kind, TokenKind::Client);
        self.put(
            &TOKENS,
            args![
                Arg::text(key),
                Arg::Text(None),
                token.expires_at,
                Arg::json(&token)
            ],
        );
        self.changes.tokens.push((key, Some(Arc::new(token))));
    }

    /// Adds a client-credentials token, in [`scope_of_client`].
    pub fn insert_client_token(&mut self, key: TokenKey, token: &Token) {
        self.put(
            &CLIENT_TOKENS,
            args![
                Arg::text(key),
                token.client.as_str(),
                token.expires_at,
                Arg::json(token)
            ],
        );
    }

    /// Replaces a token of `grant`, whose row then stays until `keep_until`.
    pub fn update_token(
        &mut self,
        grant: GrantId,
        key: TokenKey,
        token: Token,
        keep_until: Timestamp,
    ) {
        let sql = "UPDATE tokens SET expires_at = $2, record = $3 WHERE id = $1";
        self.execute(sql, args![Arg::text(key), keep_until, Arg::json(&token)]);
        self.touch(Scope::Grant(grant));
        self.changes.tokens.push((key, Some(Arc::new(token))));
    }

    /// `grant` is `None` for a client-credentials token, which no node caches.
    pub fn delete_token(&mut self, grant: Option<GrantId>, key: TokenKey) {
        self.execute("DELETE FROM tokens WHERE id = $1", vec![Arg::text(key)]);
        grant
            .into_iter()
            .for_each(|grant| self.touch(Scope::Grant(grant)));
        self.changes.tokens.push((key, None));
    }

    /// Deletes a client's client-credentials tokens. One that is being issued meanwhile starts over.
    pub fn delete_tokens_of(&mut self, client: &str) {
        self.execute("DELETE FROM tokens WHERE client_id = $1", args![client]);
        self.touch(scope_of_client(client));
    }
}
