//! The configuration file. A mistake is reported with the file, the key and the fix.

mod admin;
mod clients;
mod limits;
mod serving;
mod sign_in;
mod strangers;
mod unreadable;

use std::fmt;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::Engine;
use secrecy::{ExposeSecret, SecretSlice, SecretString};
use serde::Deserialize;
use url::{Host, Url};

pub use admin::{Admin, Retention};
pub use clients::{AgentSpec, ServiceSpec, check_redirect_uri};
pub use limits::Limits;
pub use serving::{Http, Rate, RateLimits, Tls};
pub use sign_in::{SignIn, Upstream};
pub use strangers::Strangers;

use crate::grant::Client;
use crate::store::Location;
use crate::terms::{Catalog, Template, Type};
use crate::wire::Problem;

/// A configuration that has been checked.
pub struct Config {
    /// The one public URL, exactly as written.
    pub issuer: String,
    pub listen: SocketAddr,
    pub metrics_listen: Option<SocketAddr>,
    pub tls: Option<Tls>,
    pub http: Http,
    pub rate_limits: RateLimits,
    pub database: Location,
    pub key_file: PathBuf,
    /// While `key_file` is being replaced.
    pub previous_key_file: Option<PathBuf>,
    pub catalog: Arc<Catalog>,
    pub clients: Vec<Client>,
    pub scopes: Vec<Scope>,
    pub strangers: Option<Strangers>,
    pub access_token_seconds: i64,
    pub dpop_nonces: bool,
    pub cache_bytes: u64,
    pub limits: Limits,
    pub sign_in: SignIn,
    /// Of the `[sign_in]` table as it is written.
    pub sign_in_digest: String,
    pub webhook: Option<Webhook>,
    pub admin: Option<Admin>,
    pub retention: Retention,
    /// The issuer's path without a final slash: empty, or like `/auth`.
    prefix: String,
}

/// A scope that stands for an entry, which the person completes at consent.
pub struct Scope {
    pub name: String,
    pub template: Template,
}

pub struct Webhook {
    pub url: Url,
    pub key: SecretSlice<u8>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    issuer: String,
    listen: Option<String>,
    metrics_listen: Option<String>,
    tls: Option<Tls>,
    #[serde(default)]
    http: Http,
    #[serde(default)]
    rate_limits: RateLimits,
    database: Option<SecretString>,
    key_file: Option<PathBuf>,
    previous_key_file: Option<PathBuf>,
    #[serde(default)]
    types: Vec<PathBuf>,
    access_token_seconds: Option<u32>,
    #[serde(default)]
    dpop_nonces: bool,
    cache_mib: Option<u16>,
    #[serde(default)]
    limits: Limits,
    #[serde(default)]
    sign_in: sign_in::SignInSpec,
    webhook: Option<WebhookSpec>,
    admin: Option<admin::AdminSpec>,
    #[serde(default)]
    retention: Retention,
    #[serde(default)]
    services: Vec<ServiceSpec>,
    #[serde(default)]
    agents: Vec<AgentSpec>,
    #[serde(default)]
    scopes: Vec<ScopeSpec>,
    strangers: Option<strangers::StrangersSpec>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ScopeSpec {
    name: String,
    entry: serde_json::Value,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WebhookSpec {
    url: String,
    secret: Option<SecretString>,
    secret_file: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
#[error("{}: {mistake}", file.display())]
pub struct ConfigError {
    pub file: PathBuf,
    pub mistake: Mistake,
}

/// What is wrong with one key, and how to put it right.
#[derive(Debug)]
pub struct Mistake {
    pub key: String,
    pub fix: String,
}

impl Mistake {
    pub fn new(key: impl Into<String>, fix: impl fmt::Display) -> Self {
        Self {
            key: key.into(),
            fix: fix.to_string(),
        }
    }

    /// The same mistake, in a key of the table `table`.
    pub fn within(self, table: impl fmt::Display) -> Self {
        Self {
            key: format!("{table}.{}", self.key),
            ..self
        }
    }

    pub fn from_problems(key: &str, problems: Vec<Problem>) -> Self {
        Self::new(key, crate::error::Error::from(problems))
    }
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.key.as_str() {
            "" => f.write_str(&self.fix),
            key => write!(f, "`{key}`: {}", self.fix),
        }
    }
}

impl Config {
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        let load = || {
            let text = std::fs::read_to_string(path).map_err(|error| match error.kind() {
                std::io::ErrorKind::NotFound => Mistake::new(
                    "",
                    "no such file; run `mandated init`, or name one with --config",
                ),
                _ => Mistake::new("", unreadable::text(&error)),
            })?;
            Self::parse(&text, path.parent().unwrap_or(Path::new("")))
        };
        load().map_err(|mistake| ConfigError {
            file: path.to_owned(),
            mistake,
        })
    }

    /// Paths in `text` are relative to `folder`.
    pub fn parse(text: &str, folder: &Path) -> Result<Self, Mistake> {
        let file: File = toml::from_str(text).map_err(|error| unreadable::toml(text, &error))?;
        let issuer = file.issuer.trim();
        let prefix = issuer_path(issuer).map_err(|fix| Mistake::new("issuer", fix))?;
        let listen = file.listen.as_deref().unwrap_or("127.0.0.1:8080");
        let listen = socket_address("listen", listen)?;
        let has_tls = file.tls.is_some();
        let admin = file.admin.map(|spec| spec.check(has_tls, folder));
        let database = file
            .database
            .as_ref()
            .map_or("sqlite://mandated.db", |url| url.expose_secret());
        let catalog = catalog(&file.types, folder)?;
        let access_token_seconds = file.access_token_seconds.unwrap_or(300);
        if !(1..=3600).contains(&access_token_seconds) {
            return Err(Mistake::new(
                "access_token_seconds",
                "choose from 1 to 3600",
            ));
        }
        file.limits
            .check()
            .map_err(|mistake| mistake.within("limits"))?;
        let webhook = file
            .webhook
            .map(|spec| webhook(spec, folder).map_err(|m| m.within("webhook")));
        let strangers = file.strangers.map(|spec| spec.check(&catalog, folder));
        let config = Self {
            issuer: issuer.to_owned(),
            listen,
            metrics_listen: serving::metrics_listen(file.metrics_listen)?,
            tls: file.tls.map(|t| t.checked(issuer, folder)).transpose()?,
            http: file.http,
            rate_limits: file.rate_limits,
            database: Location::parse(database.trim(), folder)
                .map_err(|fix| Mistake::new("database", fix))?,
            key_file: folder.join(file.key_file.unwrap_or_else(|| "mandated.key".into())),
            previous_key_file: file.previous_key_file.map(|path| folder.join(path)),
            sign_in_digest: table_digest(text, "sign_in"),
            clients: clients::check(file.services, file.agents, &catalog, folder)?,
            scopes: scopes(file.scopes, &catalog)?,
            strangers: strangers.transpose().map_err(|m| m.within("strangers"))?,
            catalog: Arc::new(catalog),
            access_token_seconds: access_token_seconds.into(),
            dpop_nonces: file.dpop_nonces,
            cache_bytes: u64::from(file.cache_mib.unwrap_or(192)) << 20,
            limits: file.limits,
            sign_in: (file.sign_in.check(folder)).map_err(|m| m.within("sign_in"))?,
            webhook: webhook.transpose()?,
            admin: admin.transpose().map_err(|m| m.within("admin"))?,
            retention: file.retention.check()?,
            prefix,
        };
        config.check_listeners()?;
        Ok(config)
    }

    /// The public URL of one of our routes, such as `/token`. Never built from request headers.
    pub fn url(&self, route: &str) -> String {
        [self.issuer.trim_end_matches('/'), route].concat()
    }

    /// The path of one of our routes as a browser sees it.
    pub fn path(&self, route: &str) -> String {
        [&self.prefix, route].concat()
    }
}

fn table_digest(text: &str, name: &str) -> String {
    let table = text
        .parse::<toml::Table>()
        .ok()
        .and_then(|mut file| file.remove(name));
    crate::secret::digest(table.map(|table| table.to_string()).unwrap_or_default())
}

pub fn socket_address(key: &str, text: &str) -> Result<SocketAddr, Mistake> {
    let fix = "write an IP address and a port, as in \"127.0.0.1:8080\" or \"[::]:8080\"";
    text.trim().parse().map_err(|_| Mistake::new(key, fix))
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(ip)) => ip.is_loopback(),
        Some(Host::Ipv6(ip)) => ip.is_loopback(),
        None => false,
    }
}

/// An `https` URL, or `http` on loopback, with no fragment or user name.
pub fn web_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).map_err(|_| "write a whole URL, as in \"https://example.com\"")?;
    if !text.bytes().all(|byte| byte.is_ascii_graphic()) {
        Err("leave out spaces, and write other letters as a browser would encode them".into())
    } else if url.scheme() != "https" && !(url.scheme() == "http" && is_loopback(&url)) {
        Err("use https; http is only for 127.0.0.1, [::1] and localhost".into())
    } else if url.fragment().is_some() || !url.username().is_empty() || url.password().is_some() {
        Err("leave out the #fragment and any user name".into())
    } else {
        Ok(url)
    }
}

fn issuer_path(issuer: &str) -> Result<String, String> {
    let url = web_url(issuer)?;
    let path = url.path().trim_end_matches('/');
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte);
    if url.query().is_some() || !path.bytes().all(plain) || path.contains("//") {
        return Err(
            "leave out the ?query, and keep the path to letters, digits and - . _ ~".into(),
        );
    }
    // These are served at the root, whatever the issuer's path.
    if ["/healthz", "/readyz"].contains(&path) || path.starts_with("/.well-known/") {
        return Err(format!(
            "the server needs the path {path} for itself; choose another"
        ));
    }
    Ok(path.to_owned())
}

/// The error names the file.
pub fn type_file(path: &Path) -> Result<Type, String> {
    let named = |fix: &dyn fmt::Display| format!("{}: {fix}", path.display());
    let text = std::fs::read_to_string(path).map_err(|error| named(&unreadable::text(&error)))?;
    let syntax = text.parse::<toml::Table>();
    syntax.map_err(|error| named(&unreadable::toml(&text, &error)))?;
    Type::parse(&text).map_err(|error| named(&error))
}

fn catalog(files: &[PathBuf], folder: &Path) -> Result<Catalog, Mistake> {
    let load = |file| type_file(&folder.join(file)).map_err(|fix| Mistake::new("types", fix));
    let types = files.iter().map(load).collect::<Result<_, _>>()?;
    Catalog::new(types).map_err(|error| Mistake::new("types", error))
}

fn scopes(specs: Vec<ScopeSpec>, catalog: &Catalog) -> Result<Vec<Scope>, Mistake> {
    let mut scopes: Vec<Scope> = Vec::new();
    for (index, ScopeSpec { name, entry }) in specs.into_iter().enumerate() {
        let key = |key| format!("scopes[{index}].{key}");
        let allowed = |byte: u8| byte.is_ascii_graphic() && !b"\"\\".contains(&byte);
        if name.is_empty() || !name.bytes().all(allowed) || scopes.iter().any(|s| s.name == name) {
            let fix = "give each scope its own name, in ASCII without spaces or quotes";
            return Err(Mistake::new(key("name"), fix));
        }
        let template = Template::parse(&entry, catalog)
            .map_err(|problems| Mistake::from_problems(&key("entry"), problems))?;
        scopes.push(Scope { name, template });
    }
    Ok(scopes)
}

/// The value of `secret`, or the contents of `secret_file`, without surrounding space.
pub fn secret(
    inline: Option<SecretString>,
    file: Option<PathBuf>,
    folder: &Path,
) -> Result<Option<SecretString>, Mistake> {
    let secret = match (inline, file) {
        (None, None) => return Ok(None),
        (Some(_), Some(_)) => {
            return Err(Mistake::new(
                "secret",
                "set this or `secret_file`, not both",
            ));
        }
        (Some(secret), None) => secret,
        (None, Some(file)) => {
            let path = folder.join(file);
            let unread =
                |error| Mistake::new("secret_file", format!("{}: {error}", path.display()));
            std::fs::read_to_string(&path).map_err(unread)?.into()
        }
    };
    Ok(Some(
        secret
            .expose_secret()
            .trim_start_matches('\u{feff}')
            .trim()
            .into(),
    ))
}

fn webhook(spec: WebhookSpec, folder: &Path) -> Result<Webhook, Mistake> {
    let url = web_url(spec.url.trim()).map_err(|fix| Mistake::new("url", fix))?;
    let decode = |secret: SecretString| {
        let encoded = secret.expose_secret().strip_prefix("whsec_")?;
        base64::engine::general_purpose::STANDARD
            .decode(encoded)
            .ok()
            .filter(|key| key.len() >= 24)
    };
    let fix =
        "write \"whsec_\" and then 24 or more random bytes in base64: `openssl rand -base64 32`";
    let key = secret(spec.secret, spec.secret_file, folder)?.and_then(decode);
    Ok(Webhook {
        url,
        key: key.ok_or_else(|| Mistake::new("secret", fix))?.into(),
    })
}
