//! Finding the server, and what every client of it shares: connections, nonces and the clock.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use reqwest::header::{AUTHORIZATION, HeaderValue};
use reqwest::{ClientBuilder, Request, Response, redirect};
use serde::Deserialize;
use url::{Host, Origin, Url};

use super::connection::Answer;
use super::{DPOP, Error, lock};
use crate::jose::{SigningKey, dpop};

/// How long the server may take to connect or answer.
pub(super) const TIMEOUT: Duration = Duration::from_secs(10);

/// A `mandated` server. Clones are cheap and share one connection pool.
#[derive(Clone)]
pub struct Issuer {
    pub(super) http: reqwest::Client,
    pub(super) metadata: Arc<Metadata>,
    /// The latest DPoP nonce from the server, and from each service that has sent one.
    nonces: Arc<Mutex<HashMap<Origin, String>>>,
    clock: Arc<dyn Fn() -> Timestamp + Send + Sync>,
}

/// The members of RFC 8414 metadata that this library uses.
#[derive(Deserialize)]
pub(super) struct Metadata {
    pub issuer: String,
    pub authorization_endpoint: Url,
    pub pushed_authorization_request_endpoint: Url,
    pub device_authorization_endpoint: Url,
    pub backchannel_authentication_endpoint: Url,
    pub token_endpoint: Url,
    pub introspection_endpoint: Url,
    pub revocation_endpoint: Url,
    pub gate_endpoint: Url,
    pub delegations_endpoint: Url,
}

impl Issuer {
    /// Reads the metadata of the server at `url`, which must be `https` unless on loopback.
    pub async fn discover(url: &str) -> Result<Self, Error> {
        let http = reqwest::Client::builder()
            .connect_timeout(TIMEOUT)
            .read_timeout(Duration::from_secs(60));
        Self::discover_with(url, http).await
    }

    /// As [`discover`](Self::discover), with your own certificates, proxy or timeouts.
    ///
    /// Redirects are never followed, because a proof is good for one URL. With a server on
    /// loopback, no proxy is used.
    pub async fn discover_with(url: &str, mut http: ClientBuilder) -> Result<Self, Error> {
        let url = url.trim();
        let parsed = secure_url("issuer", url)?;
        if is_loopback(&parsed) {
            http = http.no_proxy();
        }
        let http = http.redirect(redirect::Policy::none()).build()?;
        let request = http
            .get(well_known(&parsed, "oauth-authorization-server"))
            .timeout(TIMEOUT);
        let metadata: Metadata = Answer::read(request.send().await?).await?.json()?;
        // RFC 8414 §3.3: otherwise one server could pass for another.
        if metadata.issuer != url {
            let theirs = metadata.issuer;
            return Err(Error::Setup(format!(
                "the server at {url} calls itself {theirs:?}; the two must match exactly"
            )));
        }
        Ok(Self {
            http,
            metadata: metadata.into(),
            nonces: Arc::default(),
            clock: Arc::new(Timestamp::now),
        })
    }

    /// Replaces the system clock, for tests that move time.
    pub fn with_clock(self, clock: impl Fn() -> Timestamp + Send + Sync + 'static) -> Self {
        Self {
            clock: Arc::new(clock),
            ..self
        }
    }

    /// The issuer identifier.
    pub fn url(&self) -> &str {
        &self.metadata.issuer
    }

    pub(super) fn now(&self) -> Timestamp {
        (self.clock)()
    }

    /// Sends `request` with a new proof by `key`, and with `token` if there is one. The nonce in
    /// the answer is kept for the next proof.
    pub(super) async fn send_proven(
        &self,
        mut request: Request,
        key: &SigningKey,
        token: Option<&str>,
    ) -> Result<Response, Error> {
        let origin = request.url().origin();
        let nonce = lock(&self.nonces).get(&origin).cloned();
        let target = dpop::Request {
            method: request.method().as_str(),
            url: request.url().as_str(),
            access_token: token,
        };
        let proof = dpop::sign(key, &target, nonce.as_deref(), self.now())?;
        request.headers_mut().insert(DPOP, sensitive(proof)?);
        if let Some(token) = token {
            request
                .headers_mut()
                .insert(AUTHORIZATION, sensitive(format!("DPoP {token}"))?);
        }
        let response = self.http.execute(request).await?;
        if let Some(nonce) = response
            .headers()
            .get("dpop-nonce")
            .and_then(|nonce| nonce.to_str().ok())
        {
            lock(&self.nonces).insert(origin, nonce.to_owned());
        }
        Ok(response)
    }
}

impl fmt::Debug for Issuer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Issuer").field(&self.url()).finish()
    }
}

fn sensitive(text: String) -> Result<HeaderValue, Error> {
    let mut value = HeaderValue::try_from(text)
        .map_err(|_| Error::Protocol("a token cannot go in a header".into()))?;
    value.set_sensitive(true);
    Ok(value)
}

/// Parses the URL of a server or service, which secrets will be sent to.
pub(super) fn secure_url(what: &str, text: &str) -> Result<Url, Error> {
    let problem = match Url::parse(text) {
        Err(error) => format!("is not a URL: {error}"),
        Ok(url) if url.scheme() == "https" || url.scheme() == "http" && is_loopback(&url) => {
            return Ok(url);
        }
        Ok(_) => "must be https, or http on loopback".into(),
    };
    Err(Error::Setup(format!("the {what} {text:?} {problem}")))
}

fn is_loopback(url: &Url) -> bool {
    url.host().is_some_and(|host| match host {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    })
}

/// RFC 8414 §3.1 and RFC 9728 §3.1: the well-known part goes between host and path.
pub(super) fn well_known(url: &Url, name: &str) -> Url {
    let mut known = url.clone();
    known.set_path(&format!(
        "/.well-known/{name}{}",
        url.path().trim_end_matches('/')
    ));
    known
}

/// `base` with more path segments, each escaped.
pub(super) fn below(base: &Url, segments: &[&str]) -> Url {
    let mut url = base.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    url
}
