//! The `[[services]]` and `[[agents]]` tables.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::Value;

use super::{Mistake, web_url};
use crate::grant::policy::{ClientSecret, Credential, Registration, Source, TokenFormat};
use crate::grant::{Agent, Client, PersonId, Service};
use crate::jose::KeySet;
use crate::secret;
use crate::terms::{Catalog, Ceiling};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ServiceSpec {
    pub id: String,
    pub name: Option<String>,
    pub resource: String,
    pub types: Vec<String>,
    pub secret: Option<SecretString>,
    pub secret_file: Option<PathBuf>,
    pub previous_secret: Option<SecretString>,
    pub previous_secret_file: Option<PathBuf>,
    pub jwks: Option<Value>,
    #[serde(default)]
    pub token_format: TokenFormat,
    #[serde(default)]
    pub danger_allow_bearer: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AgentSpec {
    pub id: String,
    pub name: Option<String>,
    pub secret: Option<SecretString>,
    pub secret_file: Option<PathBuf>,
    pub previous_secret: Option<SecretString>,
    pub previous_secret_file: Option<PathBuf>,
    pub jwks: Option<Value>,
    #[serde(default)]
    pub public: bool,
    #[serde(default)]
    pub redirect_uris: Vec<String>,
    pub ceiling: Value,
    #[serde(default)]
    pub danger_allow_bearer: bool,
    #[serde(default)]
    pub fapi: bool,
}

pub(super) fn check(
    services: Vec<ServiceSpec>,
    agents: Vec<AgentSpec>,
    catalog: &Catalog,
    folder: &Path,
) -> Result<Vec<Client>, Mistake> {
    let services = services.into_iter().enumerate();
    let services =
        services.map(|(n, spec)| (format!("services[{n}]"), spec.check(catalog, folder)));
    let agents = agents.into_iter().enumerate();
    let agents = agents.map(|(n, spec)| (format!("agents[{n}]"), spec.check(catalog, folder)));

    let (mut clients, mut ids, mut resources) = (Vec::new(), HashSet::new(), HashSet::new());
    for (table, client) in services.chain(agents) {
        let client = client.map_err(|mistake| mistake.within(&table))?;
        if !ids.insert(client.id().to_owned()) {
            let fix = format!(
                "\"{}\" is taken; each agent and service needs its own",
                client.id()
            );
            return Err(Mistake::new("id", fix).within(table));
        }
        if let Client::Service(service) = &client
            && !resources.insert(web_url(&service.resource))
        {
            return Err(
                Mistake::new("resource", "another service has it; give each its own").within(table),
            );
        }
        clients.push(client);
    }
    Ok(clients)
}

impl ServiceSpec {
    pub fn check(self, catalog: &Catalog, folder: &Path) -> Result<Client, Mistake> {
        let resource = self.resource.trim().to_owned();
        web_url(&resource).map_err(|fix| Mistake::new("resource", fix))?;
        if self.types.is_empty() || self.types.iter().any(|name| catalog.get(name).is_none()) {
            let known: Vec<_> = catalog.iter().map(|ty| ty.name()).collect();
            let unknown = self.types.iter().find(|name| catalog.get(name).is_none());
            let what = unknown.map_or("it is empty".into(), |name| {
                format!("{name:?} is not a type")
            });
            return Err(Mistake::new(
                "types",
                format!("{what}; choose from {}", known.join(", ")),
            ));
        }
        let secret = super::secret(self.secret, self.secret_file, folder)?;
        let credential = credential(secret, self.jwks, None)?;
        let credential = with_previous(
            credential,
            self.previous_secret,
            self.previous_secret_file,
            folder,
        )?;
        Ok(Client::Service(Arc::new(Service {
            registration: registration(self.id, self.name, credential, self.danger_allow_bearer)?,
            resource,
            types: self.types,
            token_format: self.token_format,
        })))
    }
}

impl AgentSpec {
    pub fn check(self, catalog: &Catalog, folder: &Path) -> Result<Client, Mistake> {
        let redirect_uris: Vec<_> = self
            .redirect_uris
            .iter()
            .map(|uri| uri.trim().to_owned())
            .collect();
        for uri in &redirect_uris {
            check_redirect_uri(uri)
                .map_err(|fix| Mistake::new("redirect_uris", format!("{uri:?}: {fix}")))?;
        }
        Ceiling::parse(&self.ceiling, catalog)
            .map_err(|problems| Mistake::from_problems("ceiling", problems))?;
        let secret = super::secret(self.secret, self.secret_file, folder)?;
        let credential = credential(secret, self.jwks, Some(self.public))?;
        let credential = with_previous(
            credential,
            self.previous_secret,
            self.previous_secret_file,
            folder,
        )?;
        if self.fapi && (self.danger_allow_bearer || !matches!(credential, Credential::Keys(_))) {
            return Err(Mistake::new(
                "fapi",
                "FAPI 2.0 needs `jwks`, and no `danger_allow_bearer`",
            ));
        }
        // FAPI 2.0 §5.3.2.2 allows http only as RFC 8252 §7.3 has it: to a loopback address.
        let is_named_http = |url: url::Url| url.scheme() == "http" && url.domain().is_some();
        if self.fapi
            && redirect_uris
                .iter()
                .flat_map(|uri| uri.parse())
                .any(is_named_http)
        {
            let fix = "under FAPI 2.0, write 127.0.0.1 or [::1] in place of localhost";
            return Err(Mistake::new("redirect_uris", fix));
        }
        Ok(Client::Agent(Arc::new(Agent {
            registration: registration(self.id, self.name, credential, self.danger_allow_bearer)?,
            redirect_uris,
            ceiling: self.ceiling,
            fapi: self.fapi,
            dpop_only: false,
        })))
    }
}

/// A web URL, or a native app's own scheme, which is a domain in reverse (RFC 8252 §7.1).
pub fn check_redirect_uri(uri: &str) -> Result<(), String> {
    let native = url::Url::parse(uri)
        .is_ok_and(|url| url.scheme().contains('.') && url.fragment().is_none());
    if native && uri.bytes().all(|byte| byte.is_ascii_graphic()) {
        Ok(())
    } else {
        web_url(uri).map(drop)
    }
}

fn registration(
    id: String,
    name: Option<String>,
    credential: Credential,
    allow_bearer: bool,
) -> Result<Registration, Mistake> {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
    // RFC 9068 §5: a client's id must never pass for a person's.
    if !(1..=64).contains(&id.len()) || !id.bytes().all(plain) || id.parse::<PersonId>().is_ok() {
        return Err(Mistake::new(
            "id",
            "use 1 to 64 letters, digits, - . and _, and not a UUID",
        ));
    }
    let name = name.as_deref().unwrap_or(&id).trim().to_owned();
    if !(1..=100).contains(&name.chars().count()) || name.contains(char::is_control) {
        return Err(Mistake::new("name", "use 1 to 100 characters on one line"));
    }
    Ok(Registration {
        id,
        name,
        credential,
        source: Source::File,
        allow_bearer,
        disabled: None,
    })
}

/// `public` is absent for a service, which cannot be.
fn credential(
    secret: Option<SecretString>,
    jwks: Option<Value>,
    public: Option<bool>,
) -> Result<Credential, Mistake> {
    match (secret, jwks, public.unwrap_or(false)) {
        (None, None, true) => Ok(Credential::None),
        (Some(secret), None, false) if secret.expose_secret().chars().count() < 32 => {
            let fix = "use 32 or more random characters, as from `openssl rand -hex 32`";
            Err(Mistake::new("secret", fix))
        }
        (Some(secret), None, false) => {
            let digest = secret::digest(secret.expose_secret());
            Ok(Credential::Secrets(vec![ClientSecret {
                digest,
                expires_at: None,
            }]))
        }
        (None, Some(jwks), false) => {
            let keys = match jwks {
                Value::String(json) => serde_json::from_str::<KeySet>(&json),
                table => serde_json::from_value(table),
            };
            match keys {
                Ok(keys) if !keys.keys.is_empty() => Ok(Credential::Keys(keys)),
                Ok(_) => Err(Mistake::new(
                    "jwks",
                    "list at least one public key in `keys`",
                )),
                Err(error) => Err(Mistake::new(
                    "jwks",
                    format!("{error}; write {{ keys = [a public JWK] }}"),
                )),
            }
        }
        _ => {
            let last = if public.is_some() {
                "`jwks` and `public = true`"
            } else {
                "and `jwks`"
            };
            Err(Mistake::new(
                "secret",
                format!("set exactly one of `secret`, `secret_file`, {last}"),
            ))
        }
    }
}

/// Adds the secret that is being replaced. It works for as long as the file has it.
fn with_previous(
    current: Credential,
    inline: Option<SecretString>,
    file: Option<PathBuf>,
    folder: &Path,
) -> Result<Credential, Mistake> {
    let previous = super::secret(inline, file, folder).and_then(|secret| {
        let checked = secret.map(|secret| credential(Some(secret), None, None));
        checked.transpose()
    });
    let previous = previous.map_err(|mistake| {
        let fix = mistake
            .fix
            .replace("`secret_file`", "`previous_secret_file`");
        Mistake::new(format!("previous_{}", mistake.key), fix)
    });
    match (previous?, current) {
        (None, current) => Ok(current),
        (Some(Credential::Secrets(old)), Credential::Secrets(new)) => {
            Ok(Credential::Secrets([old, new].concat()))
        }
        (Some(_), _) => Err(Mistake::new(
            "previous_secret",
            "set it only beside `secret` or `secret_file`",
        )),
    }
}
