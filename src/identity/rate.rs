//! Rate limits, counted by each node for itself in bounded memory.
//!
//! Strangers are counted by where they come from and never by the name that they give, and whoever
//! shows right credentials is not counted with them. So no stranger can lock out a rightful caller.

use std::convert::Infallible;
use std::hash::Hash;
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::sync::Arc;

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use quick_cache::sync::Cache;

use super::throttle::network;
use crate::config::{Rate, RateLimits};
use crate::error::{Code, Error, Result};
use crate::grant::request::Stage;
use crate::identity::Identity;
use crate::store::Lookup;
use crate::store::requests::{self, By};
use crate::web::Form;

/// Callers remembered for each limit. One that is forgotten starts afresh.
const REMEMBERED: usize = 50_000;

pub struct Rates {
    failed_authentication: Limit<IpAddr>,
    anonymous: Limit<IpAddr>,
    authenticated: Limit<String>,
    consent_requests: Limit<String>,
}

impl Rates {
    pub fn new(limits: &RateLimits) -> Self {
        Self {
            failed_authentication: Limit::new(
                "failed_authentication",
                limits.failed_authentication,
            ),
            anonymous: Limit::new("anonymous", limits.anonymous),
            authenticated: Limit::new("authenticated", limits.authenticated),
            consent_requests: Limit::new("consent_requests", limits.consent_requests),
        }
    }

    /// Counts a failure that has already happened, and says whether it is within the limit.
    pub fn takes_failure(&self, source: IpAddr) -> bool {
        self.failed_authentication.takes(|| network(source))
    }

    /// Counts a request for consent of this many `bytes`, once for each 2 KiB that it will store.
    /// It counts against `agent` if that has proved the request to be its own.
    pub fn consent_request(&self, source: IpAddr, agent: Option<&str>, bytes: usize) -> Result<()> {
        let caller = agent.map_or_else(|| format!("from {}", network(source)), str::to_owned);
        let limit = &self.consent_requests;
        limit.require((0..bytes.div_ceil(2048)).all(|_| limit.takes(|| caller.clone())))
    }

    pub fn too_many_failures(&self) -> Error {
        self.failed_authentication.refusal()
    }

    /// Counts a request that proves nothing about its sender, and is about to write a row.
    pub fn anonymous(&self, source: IpAddr) -> Result<()> {
        self.anonymous.require(self.takes_anonymous(source))
    }

    fn takes_anonymous(&self, source: IpAddr) -> bool {
        self.anonymous.takes(|| network(source))
    }

    /// Counts a request against the client that it has proved to be from.
    pub fn authenticated(&self, client: &str) -> Result<()> {
        let limit = &self.authenticated;
        limit.require(limit.takes(|| client.to_owned()))
    }
}

/// Counts a call in a public agent's name. Past the limit, it passes only with a token or a code.
pub async fn public_agent(identity: &Identity, source: IpAddr, form: &Form) -> Result<()> {
    if identity.rates.takes_anonymous(source) || Box::pin(shows_credential(identity, form)).await? {
        return Ok(());
    }
    let error = identity.rates.anonymous.refusal();
    // RFC 8628 §3.5: any other error would end the flow.
    Err(match form.get("device_code")? {
        Some(_) => Code::SlowDown.because(error.description),
        None => error,
    })
}

/// Whether the form holds something that only a person's decision can have given.
async fn shows_credential(identity: &Identity, form: &Form) -> Result<bool> {
    if let Some(token) = form.get("refresh_token")?.or(form.get("subject_token")?) {
        return Ok(identity
            .store
            .look_up(Lookup::token(token))
            .await?
            .token
            .is_some());
    }
    let by = match (form.get("code")?, form.get("device_code")?) {
        (Some(code), _) => By::Code(code),
        (None, Some(code)) => By::Handle(code),
        (None, None) => return Ok(false),
    };
    let request = requests::find(&mut identity.store.read().await?, by).await?;
    Ok(request
        .is_some_and(|request| !matches!(request.stage, Stage::Waiting | Stage::Faulty { .. })))
}

struct Limit<K> {
    name: &'static str,
    /// `None` when the limit is off.
    quota: Option<Quota>,
    callers: Cache<K, Arc<DefaultDirectRateLimiter>>,
}

impl<K: Eq + Hash + Clone> Limit<K> {
    fn new(name: &'static str, rate: Rate) -> Self {
        let quota = NonZeroU32::new(rate.per_minute).map(|per_minute| {
            let burst = NonZeroU32::new(rate.burst).unwrap_or(per_minute);
            Quota::per_minute(per_minute).allow_burst(burst)
        });
        let callers = Cache::new(REMEMBERED);
        Self {
            name,
            quota,
            callers,
        }
    }

    /// Counts one request of `caller`, if there is room for it.
    fn takes(&self, caller: impl FnOnce() -> K) -> bool {
        let Some(quota) = self.quota else {
            return true;
        };
        let fresh = || Ok::<_, Infallible>(Arc::new(RateLimiter::direct(quota)));
        let Ok(limiter) = self.callers.get_or_insert_with(&caller(), fresh);
        limiter.check().is_ok()
    }

    fn require(&self, taken: bool) -> Result<()> {
        taken.then_some(()).ok_or_else(|| self.refusal())
    }

    fn refusal(&self) -> Error {
        let name = self.name;
        metrics::counter!("mandated_rate_limited_total", "limit" => name).increment(1);
        Code::TooManyRequests.because(format!(
            "too many requests for the limit `rate_limits.{name}`; try again in a minute"
        ))
    }
}
