//! Agents that nobody configured, known only by what they say of themselves.
//!
//! One whose `client_id` is a URL is described by the document at that URL. The document is fetched
//! when the agent first asks for consent, stored as its registration, and fetched again once stale.
//! A failure is never stored, and leaves the last good copy as it was.

mod address;
mod fetch;
mod metadata;

use std::sync::Arc;

use serde_json::Value;
use url::Url;

pub use fetch::Fetcher;
pub use metadata::{Metadata, Method};

use super::throttle;
use crate::authority::strangers;
use crate::clock::Seconds;
use crate::config::{self, Strangers};
use crate::error::{Code, Error, Result};
use crate::grant::policy::Credential;
use crate::grant::{Agent, Client};
use crate::identity::Identity;
use crate::store::{self, Read};
use crate::web::Source;

const LONGEST_ID: usize = 255;
const DOCUMENT_BYTES: usize = 5 << 10;
const KEYS_BYTES: usize = 16 << 10;

/// Registers the agent `id` from its document, unless it has none or our copy is fresh.
pub async fn meet(identity: &Identity, id: &str, source: Source) -> Result<()> {
    match &identity.config.strangers {
        Some(settings) if id.contains(':') => Box::pin(learn(identity, settings, id, source)).await,
        _ => Ok(()),
    }
}

/// Brings up to date the keys of an agent that we know by its document. Clients throw their tokens
/// away on `invalid_client`, so a document that cannot be had makes this a 503.
pub async fn renew_keys(identity: &Identity, id: &str, source: Source) -> Result<()> {
    if !id.contains(':') || identity.store.policy().await?.agent(id).is_none() {
        return Ok(());
    }
    let unavailable = |error: Error| Code::TemporarilyUnavailable.because(error.description);
    meet(identity, id, source).await.map_err(unavailable)
}

async fn learn(identity: &Identity, settings: &Strangers, id: &str, source: Source) -> Result<()> {
    let url = document_url(id)?;
    if !needs_fetch(identity, id).await? {
        return Ok(());
    }
    let _lane = identity.fetcher.lane(settings, &url).await?;
    // Whoever had the lane before may have fetched this very document.
    if !needs_fetch(identity, id).await? {
        return Ok(());
    }
    strangers::take_turn(&identity.authority, settings, throttle::network(source.0)).await?;
    let unusable = |error: Error| {
        let why = format!("the metadata document at `client_id` is unusable: {error}");
        Code::InvalidClient.because(why)
    };
    let (agent, life) = described(identity, settings, id, &url)
        .await
        .map_err(unusable)?;
    let fresh_until = identity.clock.now().plus(life);
    strangers::admit(
        &identity.authority,
        settings,
        agent,
        throttle::network(source.0),
        Some(fresh_until),
    )
    .await
}

async fn needs_fetch(identity: &Identity, id: &str) -> Result<bool> {
    let mut db = identity.store.read().await?;
    let policy = db.policy();
    let is_barred = |known: &Client| known.registration().disabled.is_some();
    if policy.stranger_terms().is_none() || policy.find(id).is_some_and(is_barred) {
        return Ok(false);
    }
    Ok(!store::strangers::is_fresh(&mut db, id, identity.clock.now()).await?)
}

/// The agent that the document at `url` describes, and the seconds for which that may be believed.
async fn described(
    identity: &Identity,
    settings: &Strangers,
    id: &str,
    url: &Url,
) -> Result<(Arc<Agent>, i64)> {
    let refuse = |why: &'static str| Err(Code::InvalidClientMetadata.because(why));
    let (document, mut life) = identity.fetcher.json(settings, url, DOCUMENT_BYTES).await?;
    if document["client_id"] != id {
        return refuse("its `client_id` must be exactly its own URL");
    }
    let metadata = Metadata::parse(&document)?;
    if metadata.name.is_none() {
        return refuse("`client_name` is missing");
    }
    let credential = match (metadata.method, &metadata.jwks_uri) {
        _ if document.get("client_secret").is_some_and(Value::is_string) => {
            return refuse("a public document cannot hold a `client_secret`");
        }
        (None | Some(Method::None), _) => Credential::None,
        (Some(Method::ClientSecretBasic | Method::ClientSecretPost), _) => {
            return refuse("`token_endpoint_auth_method` must be `none` or `private_key_jwt`");
        }
        (Some(Method::PrivateKeyJwt), None) => metadata.own_keys()?,
        (Some(Method::PrivateKeyJwt), Some(uri)) => {
            let Ok(url) = config::web_url(uri) else {
                return refuse("`jwks_uri` must be an https URL");
            };
            let fetched = identity.fetcher.json(settings, &url, KEYS_BYTES).await;
            let (keys, keys_life) =
                fetched.map_err(|error| error.code.because(format!("`jwks_uri`: {error}")))?;
            life = life.min(keys_life);
            metadata::keys(&keys)?
        }
    };
    let domain = url.host_str().unwrap_or_default().to_owned();
    Ok((metadata.agent(id.to_owned(), domain, credential), life))
}

/// A URL must be written as a parser would write it. So it has no dot segments, and the domain
/// that the person sees is the one that was asked.
fn document_url(id: &str) -> Result<Url> {
    let url = config::web_url(id).ok().filter(|url| {
        url.scheme() == "https" && url.path() != "/" && url.as_str() == id && id.len() <= LONGEST_ID
    });
    url.ok_or_else(|| {
        Code::InvalidClient.because(format!(
            "a `client_id` that is a URL must be https, in normal form and at most {LONGEST_ID} \
             bytes, with a path and no dot segment, fragment or user name"
        ))
    })
}
