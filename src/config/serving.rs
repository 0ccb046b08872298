//! How requests arrive: `[tls]`, `[http]`, `[rate_limits]` and `metrics_listen`.

use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use ipnet::IpNet;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use super::{Config, Mistake};

impl Config {
    /// Checks the rules that span several tables.
    pub(super) fn check_listeners(&self) -> Result<(), Mistake> {
        let listeners = [
            ("listen", Some(self.listen)),
            (
                "admin.listen",
                self.admin.as_ref().map(|admin| admin.listen),
            ),
            ("metrics_listen", self.metrics_listen),
        ];
        let mut earlier: Vec<(&str, SocketAddr)> = Vec::new();
        for (key, address) in listeners {
            let Some(address) = address else { continue };
            if let Some((other, _)) = earlier.iter().find(|(_, other)| collide(*other, address)) {
                let fix = format!("that is the address of `{other}`; choose another port");
                return Err(Mistake::new(key, fix));
            }
            earlier.push((key, address));
        }
        // Something else must be answering https, and every caller would have its address.
        let is_https = self.issuer.to_ascii_lowercase().starts_with("https:");
        if is_https && self.tls.is_none() && self.http.trusted_proxies.is_empty() {
            let fix = "an https issuer needs [tls], or the address of the proxy in front, as in \
                [http] trusted_proxies = [\"127.0.0.1\"]; otherwise all callers count as one, and \
                one's wrong passwords would lock everyone out";
            return Err(Mistake::new("http.trusted_proxies", fix));
        }
        Ok(())
    }
}

/// Whether binding one address takes the other. Port 0 stands for any that is free.
fn collide(a: SocketAddr, b: SocketAddr) -> bool {
    let is_wildcard = a.ip().is_unspecified() || b.ip().is_unspecified();
    let overlap = a.ip() == b.ip() || is_wildcard && a.is_ipv4() == b.is_ipv4();
    overlap && a.port() == b.port() && a.port() != 0
}

/// The `[http]` table. It holds for every listener.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Http {
    #[serde(rename = "handshake_seconds", deserialize_with = "seconds")]
    pub handshake: Duration,
    #[serde(rename = "header_seconds", deserialize_with = "seconds")]
    pub header: Duration,
    #[serde(rename = "body_seconds", deserialize_with = "seconds")]
    pub body: Duration,
    #[serde(rename = "write_seconds", deserialize_with = "seconds")]
    pub write: Duration,
    #[serde(rename = "idle_seconds", deserialize_with = "seconds")]
    pub idle: Duration,
    #[serde(rename = "shutdown_seconds", deserialize_with = "seconds")]
    pub shutdown: Duration,
    #[serde(deserialize_with = "between::<_, 8192, 1_048_576>")]
    pub header_bytes: u32,
    #[serde(deserialize_with = "between::<_, 1, 1_000_000>")]
    pub connections: u32,
    #[serde(deserialize_with = "networks")]
    pub trusted_proxies: Vec<IpNet>,
}

impl Default for Http {
    fn default() -> Self {
        Self {
            handshake: Duration::from_secs(10),
            header: Duration::from_secs(10),
            body: Duration::from_secs(10),
            write: Duration::from_secs(10),
            // Longer than most pools and proxies keep a connection, so that they close first.
            idle: Duration::from_secs(120),
            shutdown: Duration::from_secs(10),
            // Room for a link whose `authorization_details` is at its limit and wholly escaped.
            header_bytes: 64 << 10,
            connections: 10_000,
            trusted_proxies: Vec::new(),
        }
    }
}

impl Http {
    pub fn trusts(&self, address: IpAddr) -> bool {
        self.trusted_proxies
            .iter()
            .any(|network| network.contains(&address))
    }
}

fn seconds<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    Some(f64::deserialize(deserializer)?)
        .filter(|seconds| (0.1..=86_400.0).contains(seconds))
        .map(Duration::from_secs_f64)
        .ok_or_else(|| D::Error::custom("choose from 0.1 to 86400"))
}

fn between<'de, D: Deserializer<'de>, const LEAST: u32, const MOST: u32>(
    deserializer: D,
) -> Result<u32, D::Error> {
    u32::try_from(i64::deserialize(deserializer)?)
        .ok()
        .filter(|number| (LEAST..=MOST).contains(number))
        .ok_or_else(|| D::Error::custom(format!("choose from {LEAST} to {MOST}")))
}

fn networks<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<IpNet>, D::Error> {
    let network = |text: &String| {
        let text = text.trim();
        let fix = "write IP addresses or networks, as in [\"127.0.0.1\", \"10.0.0.0/8\"]";
        text.parse::<IpAddr>()
            .map(|address| address.to_canonical().into())
            .or_else(|_| text.parse().map_err(|_| D::Error::custom(fix)))
    };
    let texts = Vec::<String>::deserialize(deserializer)?;
    texts.iter().map(network).collect()
}

/// The `[rate_limits]` table.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RateLimits {
    /// For each source.
    pub failed_authentication: Rate,
    /// For each source.
    pub anonymous: Rate,
    /// For each agent or service.
    pub authenticated: Rate,
    /// For each source, or each agent that proved who it is.
    pub consent_requests: Rate,
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rate {
    /// Zero turns the limit off.
    #[serde(deserialize_with = "between::<_, 0, 100_000_000>")]
    pub per_minute: u32,
    /// How many may come at once. Zero stands for a minute's worth.
    #[serde(default, deserialize_with = "between::<_, 0, 100_000_000>")]
    pub burst: u32,
}

impl Default for RateLimits {
    fn default() -> Self {
        let rate = |per_minute, burst| Rate { per_minute, burst };
        Self {
            failed_authentication: rate(600, 1000),
            anonymous: rate(3000, 30_000),
            authenticated: rate(0, 0),
            consent_requests: rate(300, 3000),
        }
    }
}

/// The `[tls]` table.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    certificate_file: PathBuf,
    key_file: PathBuf,
}

impl Tls {
    pub(super) fn checked(self, issuer: &str, folder: &Path) -> Result<Self, Mistake> {
        if !issuer.starts_with("https:") {
            return Err(Mistake::new("issuer", "with [tls], start it with https://"));
        }
        let tls = Self {
            certificate_file: folder.join(self.certificate_file),
            key_file: folder.join(self.key_file),
        };
        tls.load().map(|_| tls)
    }

    /// The certificates and the key as the files hold them now.
    pub fn load(&self) -> Result<CertifiedKey, Mistake> {
        // The parser's other errors quote the file, which may be a key.
        let unread = |key, path: &Path, what, error| match error {
            pem::Error::Io(error) => Mistake::new(key, format!("{}: {error}", path.display())),
            _ => Mistake::new(key, format!("{} holds no {what} in PEM", path.display())),
        };
        let chain = CertificateDer::pem_file_iter(&self.certificate_file)
            .and_then(Iterator::collect::<Result<Vec<_>, _>>)
            .and_then(|chain| match chain.is_empty() {
                true => Err(pem::Error::NoItemsFound),
                false => Ok(chain),
            })
            .map_err(|error| {
                let file = &self.certificate_file;
                unread("tls.certificate_file", file, "certificate", error)
            })?;
        let key = PrivateKeyDer::from_pem_file(&self.key_file)
            .map_err(|error| unread("tls.key_file", &self.key_file, "unencrypted key", error))?;
        let provider = rustls::crypto::aws_lc_rs::default_provider();
        CertifiedKey::from_der(chain, key, &provider).map_err(|error| {
            let fix = format!("use the key of the first certificate in the chain ({error})");
            Mistake::new("tls.key_file", fix)
        })
    }
}

pub(super) fn metrics_listen(text: Option<String>) -> Result<Option<SocketAddr>, Mistake> {
    text.map(|text| super::socket_address("metrics_listen", &text))
        .transpose()
}
