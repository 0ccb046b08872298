//! Agents and services. What an administrator writes passes the same checks as the configuration
//! file. Secrets are always made here, and shown once.

use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use super::within;
use crate::app::App;
use crate::authority::registry;
pub use crate::authority::registry::Kind;
use crate::config::{AgentSpec, ServiceSpec};
use crate::error::{Code, Error, Result};
use crate::grant::policy::{Credential, Disabled, Source, TokenFormat};
use crate::grant::{self, Policy};
use crate::secret;

const DAY: u32 = 86_400;

/// An agent or a service.
#[derive(Serialize, ToSchema)]
pub struct Client {
    pub id: String,
    pub name: String,
    pub state: ClientState,
    pub source: ClientSource,
    pub authentication: Authentication,
    /// When each of its older secrets stops working.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(value_type = Vec<String>, required = false)]
    pub old_secrets_until: Vec<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub jwks: Option<Value>,
    pub danger_allow_bearer: bool,
    #[serde(flatten)]
    pub role: Role,
    /// Only in the answer that makes it. It is stored as a digest, and cannot be shown again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Role {
    Agent {
        redirect_uris: Vec<String>,
        ceiling: Value,
        fapi: bool,
    },
    Service {
        resource: String,
        types: Vec<String>,
        #[schema(value_type = String)]
        token_format: TokenFormat,
    },
}

#[derive(Clone, Copy, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ClientState {
    Enabled,
    Disabled,
    /// It is disabled until it returns to the configuration file.
    LeftFile,
    /// It is in the configuration file, and no server has started with it yet.
    AwaitsStart,
}

/// Who made a registration. Only an administrator's own can be changed here.
#[derive(Clone, Copy, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ClientSource {
    File,
    Administrator,
    Itself,
}

#[derive(Clone, Copy, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Authentication {
    Public,
    Secret,
    Jwks,
}

/// What to set on an agent. What is left out stays as it is, or takes its default.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AgentSettings {
    #[schema(min_length = 1, max_length = 100)]
    pub name: Option<String>,
    #[schema(example = json!(["https://agent.example/callback"]))]
    pub redirect_uris: Option<Vec<String>>,
    /// The most that it may ever be given: entries that need only `type` and `actions`.
    #[schema(value_type = Option<Vec<Object>>, example = json!([{"type": "hotel_booking", "actions": ["search"]}]))]
    pub ceiling: Option<Vec<Map<String, Value>>>,
    /// Its public keys, in place of a secret.
    #[schema(value_type = Option<Object>)]
    pub jwks: Option<Map<String, Value>>,
    /// It has no credentials. This is fixed when it is added.
    pub public: Option<bool>,
    pub danger_allow_bearer: Option<bool>,
    pub fapi: Option<bool>,
}

/// What to set on a service. What is left out stays as it is, or takes its default.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ServiceSettings {
    #[schema(min_length = 1, max_length = 100)]
    pub name: Option<String>,
    /// The audience of its tokens. This is fixed when it is added.
    #[schema(example = "https://hostels.example")]
    pub resource: Option<String>,
    #[schema(min_items = 1, example = json!(["hotel_booking"]))]
    pub types: Option<Vec<String>>,
    /// Its public keys, in place of a secret.
    #[schema(value_type = Option<Object>)]
    pub jwks: Option<Map<String, Value>>,
    #[schema(value_type = Option<String>, pattern = "^(opaque|jwt)$")]
    pub token_format: Option<TokenFormat>,
    pub danger_allow_bearer: Option<bool>,
}

/// The settings of one kind of client.
pub trait Settings: Serialize {
    const KIND: Kind;
    /// What a new one cannot do without, and what to say there.
    const REQUIRED: &[(&str, &str)];
}

impl Settings for AgentSettings {
    const KIND: Kind = Kind::Agent;
    const REQUIRED: &[(&str, &str)] = &[("ceiling", "list the types and actions to allow it")];
}

impl Settings for ServiceSettings {
    const KIND: Kind = Kind::Service;
    const REQUIRED: &[(&str, &str)] = &[
        ("resource", "give the URL that agents call"),
        ("types", "list the types that it accepts"),
    ];
}

/// In order of id.
pub async fn list(app: &App, kind: Kind) -> Result<Vec<Client>> {
    let policy = app.store.policy().await?;
    let of_kind =
        registry::everyone(&app.authority, &policy).filter(|client| Kind::of(client) == kind);
    let mut clients: Vec<_> = of_kind.map(|client| listed(app, &policy, client)).collect();
    clients.sort_by(|a, b| a.id.cmp(&b.id));
    Ok(clients)
}

pub async fn show(app: &App, kind: Kind, id: &str) -> Result<Client> {
    let policy = app.store.policy().await?;
    Ok(listed(
        app,
        &policy,
        registry::find(&app.authority, &policy, kind, id)?,
    ))
}

/// Unless it is public or has `jwks`, it is given a secret.
pub async fn add<S: Settings>(app: &App, id: &str, settings: &S) -> Result<Client> {
    let mut spec = stated(settings);
    if let Some((key, fix)) = S::REQUIRED.iter().find(|(key, _)| !spec.contains_key(*key)) {
        return Err(Code::InvalidRequest.because(format!("`{key}` is missing; {fix}")));
    }
    spec.insert("id".into(), id.into());
    let secret = needs_secret(&spec).then(secret::text);
    let policy = app.store.policy().await?;
    let client = registry::add(
        &app.authority,
        checked(&policy, S::KIND, spec, secret.as_deref())?,
    )
    .await?;
    Ok(Client {
        secret,
        ..shown(app, &client)
    })
}

pub async fn change<S: Settings>(app: &App, id: &str, settings: &S) -> Result<Client> {
    let (changes, policy) = (stated(settings), app.store.policy().await?);
    let next = |before: &grant::Client| {
        let mut spec = spec_of(before);
        // Live grants rest on these: a confidential agent's refresh tokens are bound to no key,
        // and entries name a service by its resource.
        for key in ["public", "resource"] {
            if changes
                .get(key)
                .is_some_and(|value| Some(value) != spec.get(key))
            {
                let why = format!(
                    "`{key}` is fixed; add another {} in its place",
                    S::KIND.name()
                );
                return Err(Code::Conflict.because(why));
            }
        }
        spec.extend(changes.clone());
        let stand_in = needs_secret(&spec).then(secret::text);
        let mut after = checked(&policy, S::KIND, spec, stand_in.as_deref())?;
        if stand_in.is_some() {
            after.registration_mut().credential = before.registration().credential.clone();
        }
        Ok(after)
    };
    Ok(shown(
        app,
        &registry::change(&app.authority, S::KIND, id, next).await?,
    ))
}

pub async fn rotate_secret(
    app: &App,
    kind: Kind,
    id: &str,
    overlap_seconds: Option<u32>,
) -> Result<Client> {
    let overlap = within(
        "the overlap",
        overlap_seconds.unwrap_or(DAY),
        0..=90 * DAY,
        " seconds (90 days)",
    )?;
    let (client, secret) = registry::rotate_secret(&app.authority, kind, id, overlap).await?;
    Ok(Client {
        secret: Some(secret),
        ..shown(app, &client)
    })
}

pub async fn disable(app: &App, kind: Kind, id: &str) -> Result<Client> {
    Ok(shown(
        app,
        &registry::disable(&app.authority, kind, id).await?,
    ))
}

pub async fn enable(app: &App, kind: Kind, id: &str) -> Result<Client> {
    registry::enable(&app.authority, kind, id).await?;
    show(app, kind, id).await
}

/// A client's table, as the configuration file would have it.
type Spec = Map<String, Value>;

fn stated(settings: &impl Serialize) -> Spec {
    let mut spec = json!(settings).as_object().cloned().unwrap_or_default();
    spec.retain(|_, value| !value.is_null());
    spec
}

fn spec_of(client: &grant::Client) -> Spec {
    let registration = client.registration();
    let mut spec = stated(&role(client));
    spec.remove("kind");
    spec.extend(stated(&json!({
        "id": registration.id,
        "name": registration.name,
        "jwks": jwks(&registration.credential),
        "danger_allow_bearer": registration.allow_bearer,
    })));
    if let grant::Client::Agent(agent) = client {
        spec.insert("public".into(), agent.is_public().into());
    }
    spec
}

fn needs_secret(spec: &Spec) -> bool {
    !spec.contains_key("jwks") && spec.get("public") != Some(&Value::Bool(true))
}

fn checked(
    policy: &Policy,
    kind: Kind,
    mut spec: Spec,
    secret: Option<&str>,
) -> Result<grant::Client> {
    fn invalid(why: impl ToString) -> Error {
        Code::InvalidRequest.because(why.to_string())
    }
    spec.extend(secret.map(|secret| ("secret".to_owned(), secret.into())));
    let (spec, catalog, folder) = (Value::Object(spec), policy.catalog(), Path::new(""));
    let client = match kind {
        Kind::Agent => AgentSpec::deserialize(spec)
            .map_err(invalid)?
            .check(catalog, folder),
        Kind::Service => ServiceSpec::deserialize(spec)
            .map_err(invalid)?
            .check(catalog, folder),
    };
    client.map_err(invalid)
}

fn listed(app: &App, policy: &Policy, client: &grant::Client) -> Client {
    let mut shown = shown(app, client);
    if policy.find(client.id()).is_none() {
        shown.state = ClientState::AwaitsStart;
    }
    shown
}

fn shown(app: &App, client: &grant::Client) -> Client {
    let (registration, now) = (client.registration(), app.clock.now());
    let (authentication, secrets) = match &registration.credential {
        Credential::None => (Authentication::Public, &[][..]),
        Credential::Secrets(secrets) => (Authentication::Secret, &secrets[..]),
        Credential::Keys(_) => (Authentication::Jwks, &[][..]),
    };
    let ends = secrets.iter().filter_map(|secret| secret.expires_at);
    Client {
        id: registration.id.clone(),
        name: registration.name.clone(),
        state: match registration.disabled {
            None => ClientState::Enabled,
            Some(Disabled::ByHand) => ClientState::Disabled,
            Some(Disabled::LeftFile) => ClientState::LeftFile,
        },
        source: match registration.source {
            Source::File => ClientSource::File,
            Source::Administrator => ClientSource::Administrator,
            Source::Stranger { .. } => ClientSource::Itself,
        },
        authentication,
        old_secrets_until: ends.filter(|end| now < *end).collect(),
        jwks: jwks(&registration.credential),
        danger_allow_bearer: registration.allow_bearer,
        role: role(client),
        secret: None,
    }
}

fn role(client: &grant::Client) -> Role {
    match client {
        grant::Client::Agent(agent) => Role::Agent {
            redirect_uris: agent.redirect_uris.clone(),
            ceiling: agent.ceiling.clone(),
            fapi: agent.fapi,
        },
        grant::Client::Service(service) => Role::Service {
            resource: service.resource.clone(),
            types: service.types.clone(),
            token_format: service.token_format,
        },
    }
}

fn jwks(credential: &Credential) -> Option<Value> {
    match credential {
        Credential::Keys(keys) => Some(json!(keys)),
        Credential::None | Credential::Secrets(_) => None,
    }
}
