//! The `[sign_in]` table: who can sign in, and when they must do so afresh.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use super::{Mistake, secret, web_url};
use crate::present::typed_money;
use crate::terms::{Currency, Money};

pub struct SignIn {
    /// Whether local accounts can sign in at all, by password or by passkey.
    pub passwords: bool,
    /// How long a sign-in counts as fresh.
    pub fresh_seconds: i64,
    /// One amount for each listed currency. With `None`, no approval needs a fresh sign-in.
    pub fresh_above: Option<Vec<Money>>,
    pub upstream: Option<Upstream>,
}

/// An OpenID Connect provider.
pub struct Upstream {
    /// What people call it.
    pub name: String,
    /// Exactly as the provider writes it.
    pub issuer: String,
    pub client_id: String,
    pub secret: Option<SecretString>,
    /// Those asked for beside `openid`.
    pub scopes: Vec<String>,
    pub name_claim: String,
    pub groups_claim: String,
    /// `None` lets everyone delegate whom the provider signs in.
    pub delegate_groups: Option<Vec<String>>,
    pub admin_groups: Vec<String>,
}

impl Upstream {
    /// The groups that decide anything.
    pub fn groups(&self) -> impl Iterator<Item = &String> {
        let delegating = self.delegate_groups.iter().flatten();
        delegating.chain(&self.admin_groups)
    }
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SignInSpec {
    passwords: Option<bool>,
    fresh_seconds: Option<u32>,
    fresh_above: Option<BTreeMap<String, toml::Value>>,
    upstream: Option<UpstreamSpec>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct UpstreamSpec {
    name: Option<String>,
    issuer: String,
    client_id: String,
    secret: Option<SecretString>,
    secret_file: Option<PathBuf>,
    scopes: Option<Vec<String>>,
    name_claim: Option<String>,
    groups_claim: Option<String>,
    delegate_groups: Option<toml::Value>,
    #[serde(default)]
    admin_groups: Vec<String>,
}

impl SignInSpec {
    pub(super) fn check(self, folder: &Path) -> Result<SignIn, Mistake> {
        let passwords = self.passwords.unwrap_or(true);
        if !passwords && self.upstream.is_none() {
            let fix = "nobody could sign in; add a [sign_in.upstream] table, or leave this out";
            return Err(Mistake::new("passwords", fix));
        }
        let fresh_seconds = self.fresh_seconds.unwrap_or(300);
        if !(60..=3600).contains(&fresh_seconds) {
            return Err(Mistake::new("fresh_seconds", "choose from 60 to 3600"));
        }
        let upstream = self.upstream.map(|spec| spec.check(folder));
        Ok(SignIn {
            passwords,
            fresh_seconds: fresh_seconds.into(),
            fresh_above: self.fresh_above.map(amounts).transpose()?,
            upstream: upstream.transpose().map_err(|m| m.within("upstream"))?,
        })
    }
}

fn amounts(table: BTreeMap<String, toml::Value>) -> Result<Vec<Money>, Mistake> {
    let amount = |(code, value): (String, toml::Value)| {
        let key = format!("fresh_above.{code}");
        let currency = Currency::parse(&code).map_err(|error| Mistake::new(&key, error))?;
        let text = match value {
            toml::Value::String(text) => text,
            toml::Value::Integer(whole) => whole.to_string(),
            _ => return Err(Mistake::new(key, "put it in quotes, as in \"500.00\"")),
        };
        match typed_money(&text, Some(currency)) {
            Ok(money) if money.currency() == currency => Ok(money),
            Ok(_) => Err(Mistake::new(key, "leave out the other currency")),
            Err(error) => Err(Mistake::new(key, error)),
        }
    };
    table.into_iter().map(amount).collect()
}

impl UpstreamSpec {
    fn check(self, folder: &Path) -> Result<Upstream, Mistake> {
        let issuer = self.issuer.trim();
        let url = web_url(issuer).map_err(|fix| Mistake::new("issuer", fix))?;
        if url.query().is_some() || url.path().contains("/.well-known/") {
            let fix = "write the issuer alone, with no ?query and no /.well-known/ part";
            return Err(Mistake::new("issuer", fix));
        }
        let delegate_groups = match self.delegate_groups {
            Some(toml::Value::String(word)) if word == "any" => None,
            groups => Some(
                groups
                    .and_then(|list| list.try_into().ok())
                    .ok_or_else(|| {
                        let fix =
                            "list the groups that may approve, as in [\"staff\"], or write \"any\"";
                        Mistake::new("delegate_groups", fix)
                    })?,
            ),
        };
        let secret = secret(self.secret, self.secret_file, folder)?;
        if secret
            .as_ref()
            .is_some_and(|s| s.expose_secret().is_empty())
        {
            let fix = "it is empty; leave it out only if the provider gave you none";
            return Err(Mistake::new("secret", fix));
        }
        let scopes = self.scopes.unwrap_or_else(|| vec!["profile".into()]);
        let scopes = scopes.iter().flat_map(|scope| scope.split_whitespace());
        let or = |key, text: Option<String>, usual| filled(key, text.as_deref().unwrap_or(usual));
        Ok(Upstream {
            name: or("name", self.name, url.host_str().unwrap_or_default())?,
            issuer: issuer.to_owned(),
            client_id: filled("client_id", &self.client_id)?,
            secret,
            scopes: scopes.filter(|s| *s != "openid").map(Into::into).collect(),
            name_claim: or("name_claim", self.name_claim, "preferred_username")?,
            groups_claim: or("groups_claim", self.groups_claim, "groups")?,
            delegate_groups: delegate_groups
                .map(|groups| all_filled("delegate_groups", groups))
                .transpose()?,
            admin_groups: all_filled("admin_groups", self.admin_groups)?,
        })
    }
}

fn filled(key: &str, text: &str) -> Result<String, Mistake> {
    match text.trim() {
        "" => Err(Mistake::new(key, "fill in the empty text")),
        text => Ok(text.to_owned()),
    }
}

fn all_filled(key: &str, texts: Vec<String>) -> Result<Vec<String>, Mistake> {
    texts.iter().map(|text| filled(key, text)).collect()
}
