//! The `[admin]` and `[retention]` tables.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use super::{Mistake, socket_address};
use crate::secret;

/// The admin API. Without the table, nothing listens.
pub struct Admin {
    pub listen: SocketAddr,
    pub tokens: Vec<AdminToken>,
    /// Whoever sets a password can sign in with it, and so consent.
    pub allow_set_password: bool,
}

pub struct AdminToken {
    /// What the audit trail calls its holder.
    pub name: String,
    pub digest: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct AdminSpec {
    listen: Option<String>,
    #[serde(default)]
    tokens: Vec<TokenSpec>,
    #[serde(default)]
    danger_allow_set_password: bool,
    #[serde(default)]
    danger_allow_plain_http: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TokenSpec {
    name: String,
    secret: Option<SecretString>,
    secret_file: Option<PathBuf>,
}

impl AdminSpec {
    pub fn check(self, has_tls: bool, folder: &Path) -> Result<Admin, Mistake> {
        let listen = socket_address("listen", self.listen.as_deref().unwrap_or("127.0.0.1:8081"))?;
        if !(has_tls || listen.ip().to_canonical().is_loopback() || self.danger_allow_plain_http) {
            let fix = "admin tokens would cross the network in the clear; listen on 127.0.0.1 or set \
                [tls], or set `danger_allow_plain_http = true` if something else encrypts the way here";
            return Err(Mistake::new("listen", fix));
        }
        let mut tokens = Vec::new();
        for (index, spec) in self.tokens.into_iter().enumerate() {
            let token = spec.check(&tokens, folder);
            tokens.push(token.map_err(|mistake| mistake.within(format!("tokens[{index}]")))?);
        }
        Ok(Admin {
            listen,
            tokens,
            allow_set_password: self.danger_allow_set_password,
        })
    }
}

impl TokenSpec {
    fn check(self, earlier: &[AdminToken], folder: &Path) -> Result<AdminToken, Mistake> {
        let name = self.name.trim().to_owned();
        let plain = |c: char| c.is_alphanumeric() || "-._@".contains(c);
        if !(1..=64).contains(&name.chars().count()) || !name.chars().all(plain) {
            return Err(Mistake::new(
                "name",
                "use 1 to 64 letters, digits and - . _ @",
            ));
        }
        let fits = |secret: &SecretString| {
            let secret = secret.expose_secret();
            secret.len() >= 32 && secret.bytes().all(|byte| byte.is_ascii_graphic())
        };
        let fix = "use 32 or more random ASCII characters, as from `openssl rand -hex 32`";
        let secret = super::secret(self.secret, self.secret_file, folder)?.filter(fits);
        let digest = secret::digest(secret.ok_or(Mistake::new("secret", fix))?.expose_secret());
        if earlier.iter().any(|token| token.digest == digest) {
            let fix =
                "another token has it; give each its own, so the audit trail can tell them apart";
            return Err(Mistake::new("secret", fix));
        }
        Ok(AdminToken { name, digest })
    }
}

/// How long records are kept. What is not set is kept for good.
#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Retention {
    /// Counted from a grant's expiry.
    pub receipt_days: Option<u32>,
    pub audit_days: Option<u32>,
}

impl Retention {
    pub(super) fn check(self) -> Result<Self, Mistake> {
        let fix = "choose 1 or more, or leave it out to keep everything";
        match (self.receipt_days, self.audit_days) {
            (Some(0), _) => Err(Mistake::new("retention.receipt_days", fix)),
            (_, Some(0)) => Err(Mistake::new("retention.audit_days", fix)),
            _ => Ok(self),
        }
    }
}
