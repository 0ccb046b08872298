//! The service's side. Standing is asked for on every request and never cached, and whatever
//! cannot be established is refused.

mod caller;
mod layer;
mod permit;
mod rejection;
mod replay;

use std::sync::Arc;

use axum::Router;
use axum::http::header::ACCESS_CONTROL_ALLOW_ORIGIN;
use axum::response::{IntoResponse, Json, Response};
use axum::routing::get;
use reqwest::Method;
use serde_json::json;
use url::Url;

pub use caller::{Actor, Caller, Standing};
pub use layer::Guarded;
pub use permit::Permit;
pub use rejection::Rejection;

use self::replay::SeenProofs;
use super::connection::{Answer, Connection};
use super::issuer::{below, secure_url, well_known};
use super::operation::owned;
use super::{Credentials, Error, Issuer};
use crate::jose::{self, SigningKey};
use crate::wire::{Attempt, AttemptPage, GateRequest, Outcome};

/// A tower layer that lets a request through only with a live token and its proof.
///
/// It also serves the service's RFC 9728 metadata. Each handler takes a [`Caller`] and tells it
/// what it is about to do; one that succeeds without asking has its response replaced by a 500.
///
/// ```no_run
/// use axum::{Router, routing::get};
/// use mandated::client::{Caller, Credentials, Guard, Issuer, Operation, Rejection};
///
/// async fn availability(caller: Caller) -> Result<&'static str, Rejection> {
///     caller.read(Operation::new("data_access", "read").reads(&["calendar.availability"])).await?;
///     Ok("Free on Tuesday")
/// }
///
/// # async fn run(secret: String) -> Result<(), mandated::client::Error> {
/// let issuer = Issuer::discover("https://auth.example").await?;
/// let guard = Guard::new(&issuer, "calendar", Credentials::secret(secret), "https://calendar.example")?;
/// let app: Router = Router::new().route("/availability", get(availability)).layer(guard);
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
pub struct Guard(Arc<Settings>);

#[derive(Debug, Clone)]
struct Settings {
    connection: Connection,
    resource: String,
    /// What goes before a request's path to make the URL that the agent called.
    base: String,
    metadata_url: Url,
    types: Vec<String>,
    scopes: Vec<String>,
    bearer: bool,
    remediate_with_401: bool,
    seen: Arc<SeenProofs>,
}

impl Guard {
    /// For the service registered as `id`. `resource` is its URL, exactly as registered.
    pub fn new(
        issuer: &Issuer,
        id: impl Into<String>,
        credentials: Credentials,
        resource: &str,
    ) -> Result<Self, Error> {
        if matches!(credentials, Credentials::Public) {
            return Err(Error::Setup("a service needs a secret or a key".into()));
        }
        let resource = resource.trim();
        let url = secure_url("resource", resource)?;
        Ok(Self(Arc::new(Settings {
            connection: Connection::new(issuer, id.into(), credentials, SigningKey::generate()),
            resource: resource.into(),
            base: url.origin().ascii_serialization(),
            metadata_url: well_known(&url, "oauth-protected-resource"),
            types: Vec::new(),
            scopes: Vec::new(),
            bearer: false,
            remediate_with_401: false,
            seen: SeenProofs::new(1_000_000).into(),
        })))
    }

    /// Lists in the metadata the types of entry that the service accepts.
    pub fn types(self, types: &[&str]) -> Self {
        self.with(|settings| settings.types = owned(types))
    }

    /// Lists the scopes that an MCP client should ask for, in the metadata and in challenges.
    pub fn scopes(self, scopes: &[&str]) -> Self {
        self.with(|settings| settings.scopes = owned(scopes))
    }

    /// Also accepts Bearer tokens, which anyone who steals one can use. The operator must allow
    /// them too. A token that is bound to a key still needs its proof.
    pub fn danger_allow_bearer(self) -> Self {
        self.with(|settings| settings.bearer = true)
    }

    /// Answers 401, as the RAR remediation draft has it, when a refusal says what to ask for next.
    /// By default every refusal is a 403.
    pub fn remediate_with_401(self) -> Self {
        self.with(|settings| settings.remediate_with_401 = true)
    }

    /// For a service behind a proxy that takes `prefix`, such as `/hotels`, off each path.
    pub fn behind_prefix(self, prefix: &str) -> Self {
        self.with(|settings| {
            let base = format!(
                "{}/{}",
                settings.metadata_url.origin().ascii_serialization(),
                prefix.trim_matches('/')
            );
            settings.base = base.trim_end_matches('/').into();
        })
    }

    /// How many proofs to remember, each for two minutes; by default a million. While the memory
    /// is full, requests get 503.
    pub fn remember_proofs(self, capacity: usize) -> Self {
        self.with(|settings| settings.seen = SeenProofs::new(capacity).into())
    }

    /// The metadata as a route, to merge into the top router when the guard covers only a part.
    pub fn metadata_route<S: Clone + Send + Sync + 'static>(&self) -> Router<S> {
        let guard = self.clone();
        let serve = get(move || std::future::ready(guard.metadata()));
        Router::new()
            .without_v07_checks()
            .route(self.0.metadata_url.path(), serve)
    }

    /// This service's attempts whose outcome is unknown. Each blocks its entry, so look them up in
    /// your own records at start and every minute or so, and [`report`](Self::report) what you find.
    pub async fn unresolved(&self) -> Result<Vec<Attempt>, Error> {
        let connection = &self.0.connection;
        let (mut attempts, mut after) = (Vec::new(), None::<String>);
        loop {
            let query = [("state", Some("unknown")), ("after", after.as_deref())];
            let request = || {
                connection
                    .request(Method::GET, self.gate_url(&["attempts"]))
                    .query(&query)
            };
            let page: AttemptPage = connection.call(request).await?.json()?;
            attempts.extend(page.attempts);
            after = page.next;
            if after.is_none() {
                return Ok(attempts);
            }
        }
    }

    /// Says what became of an attempt. It can be repeated, and works after a withdrawal.
    pub async fn report(&self, attempt_id: &str, outcome: &Outcome) -> Result<Attempt, Error> {
        let connection = &self.0.connection;
        let url = self.gate_url(&["attempts", attempt_id, "outcome"]);
        connection
            .call(|| connection.request(Method::POST, url.clone()).json(outcome))
            .await?
            .json()
    }

    async fn ask_gate(&self, path: &str, body: &GateRequest) -> Result<Answer, Error> {
        let connection = &self.0.connection;
        connection
            .call(|| {
                connection
                    .request(Method::POST, self.gate_url(&[path]))
                    .json(body)
            })
            .await
    }

    fn gate_url(&self, path: &[&str]) -> Url {
        below(&self.issuer().metadata.gate_endpoint, path)
    }

    fn issuer(&self) -> &Issuer {
        &self.0.connection.issuer
    }

    /// RFC 9728 §2. It is public, so a client in a browser may read it.
    fn metadata(&self) -> Response {
        let settings = &self.0;
        let mut metadata = json!({
            "resource": settings.resource,
            "authorization_servers": [self.issuer().url()],
            "bearer_methods_supported": ["header"],
            "dpop_signing_alg_values_supported": jose::ALGORITHMS,
            "dpop_bound_access_tokens_required": !settings.bearer,
        });
        for (name, list) in [
            ("authorization_details_types_supported", &settings.types),
            ("scopes_supported", &settings.scopes),
        ] {
            if !list.is_empty() {
                metadata[name] = json!(list);
            }
        }
        ([(ACCESS_CONTROL_ALLOW_ORIGIN, "*")], Json(metadata)).into_response()
    }

    fn with(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }
}
