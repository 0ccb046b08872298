//! Fetching JSON from a URL that a stranger chose.
//!
//! Names are resolved once, by [`PublicOnly`], and the connection goes to what it returned. There
//! is no second lookup for an answer to change in, no proxy and no redirect.

use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::{ACCEPT, CACHE_CONTROL, HeaderMap};
use reqwest::{StatusCode, redirect};
use serde_json::Value;
use tokio::sync::{Mutex, MutexGuard, OnceCell};
use url::{Host, Url};

use super::address::may_call;
use crate::config::{self, Strangers};
use crate::error::{Code, Error, Result};
use crate::terms::unambiguous;

/// The most fetches at once.
const LANES: usize = 16;
/// Seconds for which an answer is used: the least, the default and the most.
const SHORTEST_LIFE: i64 = 300;
const USUAL_LIFE: i64 = 3600;
const LONGEST_LIFE: i64 = 86_400;

pub struct Fetcher {
    allow_loopback: bool,
    /// Made on first use, since that reads the system's certificates.
    http: OnceCell<reqwest::Client>,
    lanes: [Mutex<()>; LANES],
    hasher: RandomState,
}

impl Fetcher {
    /// Only a server that is itself on loopback fetches from loopback.
    pub fn new(issuer: &str) -> Self {
        Self {
            allow_loopback: Url::parse(issuer).is_ok_and(|url| config::is_loopback(&url)),
            http: OnceCell::new(),
            lanes: Default::default(),
            hasher: RandomState::new(),
        }
    }

    /// A turn to fetch. A host always has the same lane, so a slow one cannot take them all.
    pub(super) async fn lane(&self, settings: &Strangers, url: &Url) -> Result<MutexGuard<'_, ()>> {
        let lane = &self.lanes[self.hasher.hash_one(url.host_str()) as usize % LANES];
        let waited = tokio::time::timeout(settings.fetch_timeout, lane.lock()).await;
        waited.map_err(|_| {
            Code::TemporarilyUnavailable
                .because("too many metadata documents are being fetched; try again shortly")
        })
    }

    /// The JSON at `url`, and the seconds for which it may be used.
    pub(super) async fn json(
        &self,
        settings: &Strangers,
        url: &Url,
        most_bytes: usize,
    ) -> Result<(Value, i64)> {
        // An address in the URL itself never reaches the resolver.
        let literal: Option<IpAddr> = match url.host() {
            Some(Host::Ipv4(address)) => Some(address.into()),
            Some(Host::Ipv6(address)) => Some(address.into()),
            Some(Host::Domain(_)) | None => None,
        };
        if literal.is_some_and(|address| !may_call(address, self.allow_loopback)) {
            return Err(unusable(UNREACHABLE));
        }
        let http = self.http.get_or_try_init(|| self.client(settings)).await?;
        let request = http.get(url.clone()).header(ACCEPT, "application/json");
        let mut response = request.send().await.map_err(failed)?;
        if response.status() != StatusCode::OK {
            let status = response.status().as_u16();
            return Err(unusable(format!(
                "it answered {status}; only 200 counts, and no redirect is followed"
            )));
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            if body.len() + chunk.len() > most_bytes {
                return Err(unusable(format!(
                    "it is over the limit of {most_bytes} bytes"
                )));
            }
            body.extend_from_slice(&chunk);
        }
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body);
        let value =
            unambiguous(body).map_err(|_| unusable("it is not JSON, or it repeats a key"))?;
        Ok((value, life(response.headers())))
    }

    async fn client(&self, settings: &Strangers) -> Result<reqwest::Client> {
        let builder = reqwest::Client::builder()
            .user_agent(concat!("mandated/", env!("CARGO_PKG_VERSION")))
            .https_only(true)
            .no_proxy()
            .redirect(redirect::Policy::none())
            .dns_resolver(PublicOnly {
                allow_loopback: self.allow_loopback,
            })
            .pool_max_idle_per_host(0)
            .timeout(settings.fetch_timeout)
            .tls_certs_merge(settings.roots.clone());
        let built = tokio::task::spawn_blocking(|| builder.build()).await;
        built.map_err(Error::internal)?.map_err(Error::internal)
    }
}

/// Refuses a name if any of its addresses may not be called.
struct PublicOnly {
    allow_loopback: bool,
}

impl Resolve for PublicOnly {
    fn resolve(&self, name: Name) -> Resolving {
        let allow_loopback = self.allow_loopback;
        Box::pin(async move {
            let found: Vec<_> = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            if !found.iter().all(|at| may_call(at.ip(), allow_loopback)) {
                return Err("the name has an address that is not public".into());
            }
            Ok(Box::new(found.into_iter()) as Addrs)
        })
    }
}

/// One answer for an unknown name and an internal one, so that nobody can map the network with it.
const UNREACHABLE: &str = "it cannot be reached at a public address with a valid certificate";

fn failed(error: reqwest::Error) -> Error {
    tracing::info!(?error, "cannot fetch an agent's metadata");
    unusable(if error.is_timeout() {
        "it took too long to arrive"
    } else {
        UNREACHABLE
    })
}

fn unusable(why: impl Into<std::borrow::Cow<'static, str>>) -> Error {
    Code::InvalidClientMetadata.because(why)
}

/// What `Cache-Control` asks for, within our own bounds.
fn life(headers: &HeaderMap) -> i64 {
    let values = headers.get_all(CACHE_CONTROL).into_iter();
    let directives = values.flat_map(|value| value.to_str().unwrap_or_default().split(','));
    let seconds = |directive: &str| match &*directive.trim().to_ascii_lowercase() {
        "no-store" | "no-cache" => Some(0),
        other => other.strip_prefix("max-age=")?.parse::<i64>().ok(),
    };
    let asked = directives.filter_map(seconds).min();
    asked.map_or(USUAL_LIFE, |life| life.clamp(SHORTEST_LIFE, LONGEST_LIFE))
}
