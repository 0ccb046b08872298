//! Talking to the provider. Nothing is fetched before someone signs in, so a provider that is down
//! stops only that.

use std::error::Error as StdError;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use openidconnect::core::{
    CoreAuthDisplay, CoreClaimName, CoreClaimType, CoreClient, CoreClientAuthMethod, CoreGrantType,
    CoreJsonWebKey, CoreJweContentEncryptionAlgorithm, CoreJweKeyManagementAlgorithm,
    CoreResponseMode, CoreResponseType, CoreSubjectIdentifierType,
};
use openidconnect::{
    AdditionalProviderMetadata, AsyncHttpClient, AuthType, ClientId, ClientSecret,
    EndpointMaybeSet, EndpointNotSet, EndpointSet, HttpRequest, HttpResponse, IssuerUrl,
    ProviderMetadata, RedirectUrl, http,
};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::Mutex;

use super::CALLBACK;
use crate::clock::Seconds;
use crate::config::{self, Upstream};
use crate::error::{Code, Error, Result};
use crate::identity::Identity;

const TIMEOUT: Duration = Duration::from_secs(5);
const LARGEST_ANSWER: usize = 1 << 20;
/// Seconds for which the provider's metadata and keys are used, and a failure to get them stands.
const KEEP: i64 = 300;
const KEEP_FAILURE: i64 = 5;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Rfc9207 {
    #[serde(default)]
    pub authorization_response_iss_parameter_supported: bool,
}

impl AdditionalProviderMetadata for Rfc9207 {}

type Metadata = ProviderMetadata<
    Rfc9207,
    CoreAuthDisplay,
    CoreClientAuthMethod,
    CoreClaimName,
    CoreClaimType,
    CoreGrantType,
    CoreJweContentEncryptionAlgorithm,
    CoreJweKeyManagementAlgorithm,
    CoreJsonWebKey,
    CoreResponseMode,
    CoreResponseType,
    CoreSubjectIdentifierType,
>;

type Client = CoreClient<
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;

/// The provider as it described itself a moment ago.
pub(super) struct Provider {
    pub metadata: Metadata,
    pub client: Client,
    pub http: Http,
}

/// The outcome of the last discovery. Sign-ins that arrive during one wait for it and share it.
#[derive(Default)]
pub struct Discovery(Mutex<Last>);

#[derive(Default)]
struct Last {
    provider: Option<Arc<Provider>>,
    until: Timestamp,
}

impl Provider {
    pub async fn get(identity: &Identity, upstream: &Upstream) -> Result<Arc<Self>> {
        Self::other_than(None, identity, upstream).await
    }

    /// Asks again if what is kept is `outdated`, as after a rollover of keys.
    pub async fn other_than(
        outdated: Option<&Arc<Self>>,
        identity: &Identity,
        upstream: &Upstream,
    ) -> Result<Arc<Self>> {
        let mut last = identity.discovery.0.lock().await;
        let both = outdated.zip(last.provider.as_ref());
        if identity.clock.now() >= last.until || both.is_some_and(|(a, b)| Arc::ptr_eq(a, b)) {
            let found = Self::discover(identity, upstream).await;
            let keep = if found.is_ok() { KEEP } else { KEEP_FAILURE };
            *last = Last {
                provider: found.inspect_err(|cause| log(&**cause)).ok().map(Arc::new),
                until: identity.clock.now().plus(keep),
            };
        }
        last.provider.clone().ok_or_else(|| unreachable(upstream))
    }

    async fn discover(
        identity: &Identity,
        upstream: &Upstream,
    ) -> Result<Self, Box<dyn StdError + Send + Sync>> {
        let issuer = IssuerUrl::new(upstream.issuer.clone())?;
        let http = Http::new(issuer.url())?;
        let metadata = Metadata::discover_async(issuer, &http).await?;
        http.allow(metadata.authorization_endpoint().url())?;
        let methods = metadata.token_endpoint_auth_methods_supported();
        // OpenID Connect Discovery §3: Basic, unless the provider lists others only.
        let basic = methods.is_none_or(|m| m.contains(&CoreClientAuthMethod::ClientSecretBasic));
        let secret = upstream.secret.as_ref();
        let client = CoreClient::from_provider_metadata(
            metadata.clone(),
            ClientId::new(upstream.client_id.clone()),
            secret.map(|secret| ClientSecret::new(secret.expose_secret().to_owned())),
        )
        .set_redirect_uri(RedirectUrl::new(identity.config.url(CALLBACK))?)
        .set_auth_type(if basic {
            AuthType::BasicAuth
        } else {
            AuthType::RequestBody
        });
        Ok(Self {
            metadata,
            client,
            http,
        })
    }

    /// The claims at the UserInfo endpoint, if there is one.
    pub async fn user_info(&self, access_token: &str) -> io::Result<Option<Value>> {
        let Some(url) = self.metadata.userinfo_endpoint() else {
            return Ok(None);
        };
        let request = http::Request::get(url.as_str())
            .header(http::header::ACCEPT, "application/json")
            .header(
                http::header::AUTHORIZATION,
                format!("Bearer {access_token}"),
            )
            .body(Vec::new());
        let answer = self.http.send(request.map_err(io::Error::other)?).await?;
        match answer.status() {
            http::StatusCode::OK => Ok(Some(serde_json::from_slice(answer.body())?)),
            status => Err(io::Error::other(format!("UserInfo answered {status}"))),
        }
    }
}

/// Follows no redirect, and bounds the time and size of an answer.
pub(super) struct Http {
    client: reqwest::Client,
    is_loopback: bool,
}

impl Http {
    fn new(issuer: &url::Url) -> reqwest::Result<Self> {
        let is_loopback = config::is_loopback(issuer);
        let mut builder = reqwest::Client::builder()
            .timeout(TIMEOUT)
            .redirect(reqwest::redirect::Policy::none());
        if is_loopback {
            builder = builder.no_proxy();
        }
        Ok(Self {
            client: builder.build()?,
            is_loopback,
        })
    }

    /// Plain HTTP is only for a provider that is itself on loopback.
    fn allow(&self, url: &url::Url) -> io::Result<()> {
        match url.scheme() {
            "https" => Ok(()),
            "http" if self.is_loopback && config::is_loopback(url) => Ok(()),
            _ => Err(io::Error::other(format!("{url} is not https"))),
        }
    }

    async fn send(&self, request: HttpRequest) -> io::Result<HttpResponse> {
        let request = reqwest::Request::try_from(request).map_err(io::Error::other)?;
        self.allow(request.url())?;
        let sent = self.client.execute(request).await;
        let mut response = sent.map_err(io::Error::other)?;
        let mut answer = HttpResponse::default();
        *answer.status_mut() = response.status();
        *answer.headers_mut() = response.headers().clone();
        while let Some(chunk) = response.chunk().await.map_err(io::Error::other)? {
            answer.body_mut().extend_from_slice(&chunk);
            if answer.body().len() > LARGEST_ANSWER {
                return Err(io::Error::other("the answer is over the limit of 1 MiB"));
            }
        }
        Ok(answer)
    }
}

impl<'c> AsyncHttpClient<'c> for Http {
    type Error = io::Error;
    type Future = Pin<Box<dyn Future<Output = io::Result<HttpResponse>> + Send + 'c>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(self.send(request))
    }
}

/// Tells the operator the whole story.
pub(super) fn log(cause: &(dyn StdError + 'static)) {
    let causes = anyhow::Chain::new(cause).map(ToString::to_string);
    let cause = causes.collect::<Vec<_>>().join(": ");
    tracing::warn!(cause, "signing in at the provider failed");
}

pub(super) fn unreachable(upstream: &Upstream) -> Error {
    Code::TemporarilyUnavailable.because(format!(
        "{} gave no usable answer. Try again shortly. This server's log has the cause.",
        upstream.name
    ))
}
