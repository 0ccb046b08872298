//! Who is registered, and the most that each agent may be given.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::jose::{KeySet, PublicKey};
use crate::secret::Sealed;
use crate::terms::{Catalog, Ceiling, Type};

/// Everything the operator has set, at one revision of the store.
pub struct Policy {
    clients: BTreeMap<String, Client>,
    services_by_resource: HashMap<String, Arc<Service>>,
    ceilings: HashMap<String, Ceiling>,
    types_by_digest: HashMap<String, Arc<Type>>,
    keys: Vec<StoredKey>,
    /// With their ceiling parsed, once for all of them.
    strangers: Option<(StrangerTerms, Ceiling)>,
    catalog: Arc<Catalog>,
    unreadable: Vec<String>,
    revision: PolicyRevision,
}

/// What a policy is made of.
pub struct Parts {
    pub clients: Vec<Client>,
    /// The ids of the registrations that are stored and cannot be read.
    pub unreadable: Vec<String>,
    /// Every type that an entry may have been made under.
    pub types: Vec<Arc<Type>>,
    /// The types that new entries are made under.
    pub catalog: Arc<Catalog>,
    /// Oldest first.
    pub keys: Vec<StoredKey>,
    pub strangers: Option<StrangerTerms>,
    pub revision: PolicyRevision,
}

impl Parts {
    /// Those of a policy in which nothing is registered.
    pub fn empty(catalog: Arc<Catalog>) -> Self {
        Self {
            clients: Vec::new(),
            unreadable: Vec::new(),
            types: Vec::new(),
            catalog,
            keys: Vec::new(),
            strangers: None,
            revision: PolicyRevision::default(),
        }
    }
}

/// Tells one state of the policy from another.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct PolicyRevision {
    /// Of all that the operator sets.
    pub operator: i64,
    /// Of the agents that registered themselves.
    pub strangers: i64,
}

/// A person's own ceilings, by agent.
pub type PersonalCeilings = BTreeMap<String, Ceiling>;

impl Policy {
    pub fn new(parts: Parts) -> Self {
        let Parts {
            clients,
            unreadable,
            types,
            catalog,
            keys,
            strangers,
            revision,
        } = parts;
        let strangers = strangers.map(|terms| {
            let ceiling = Ceiling::restore(&terms.ceiling, &catalog);
            (terms, ceiling)
        });
        let mut policy = Self {
            keys,
            strangers,
            unreadable,
            revision,
            catalog: catalog.clone(),
            clients: BTreeMap::new(),
            services_by_resource: HashMap::default(),
            ceilings: HashMap::default(),
            types_by_digest: HashMap::default(),
        };
        for client in clients {
            match &client {
                _ if client.registration().disabled.is_some() || client.is_stranger() => {}
                Client::Agent(agent) => {
                    let ceiling = Ceiling::restore(&agent.ceiling, &catalog);
                    policy.ceilings.insert(agent.id().to_owned(), ceiling);
                }
                Client::Service(service) => {
                    let resource = service.resource.clone();
                    policy
                        .services_by_resource
                        .insert(resource, service.clone());
                }
            }
            policy.insert(client);
        }
        policy.types_by_digest = types
            .into_iter()
            .map(|ty| (ty.digest().to_owned(), ty))
            .collect();
        policy
    }

    pub fn revision(&self) -> PolicyRevision {
        self.revision
    }

    /// The types that new entries are made under.
    pub fn catalog(&self) -> &Arc<Catalog> {
        &self.catalog
    }

    /// Whether `id` is registered, but its record is damaged. Nothing can be said of such a client,
    /// not even that it is unknown.
    pub fn is_unreadable(&self, id: &str) -> bool {
        self.unreadable.iter().any(|unreadable| unreadable == id)
    }

    /// Whatever a stranger's stored record says, it gets the operator's terms of today.
    fn insert(&mut self, mut client: Client) {
        if let Client::Agent(agent) = &mut client
            && agent.is_stranger()
        {
            let (agent, terms) = (Arc::make_mut(agent), self.stranger_terms());
            agent.ceiling = terms.map_or(Value::Array(Vec::new()), |terms| terms.ceiling.clone());
            agent.registration.allow_bearer =
                !agent.dpop_only && terms.is_some_and(|terms| terms.allow_bearer);
            if terms.is_none() {
                agent
                    .registration
                    .disabled
                    .get_or_insert(Disabled::LeftFile);
            }
        }
        self.clients.insert(client.id().to_owned(), client);
    }

    /// `None` while agents may not register themselves.
    pub fn stranger_terms(&self) -> Option<&StrangerTerms> {
        self.strangers.as_ref().map(|(terms, _)| terms)
    }

    /// Every registration in order of id, disabled ones too.
    pub fn registered(&self) -> impl Iterator<Item = &Client> {
        self.clients.values()
    }

    /// A registration, even a disabled one.
    pub fn find(&self, id: &str) -> Option<&Client> {
        self.clients.get(id)
    }

    /// An agent or service that is enabled.
    pub fn client(&self, id: &str) -> Option<&Client> {
        self.find(id)
            .filter(|client| client.registration().disabled.is_none())
    }

    pub fn agent(&self, id: &str) -> Option<&Arc<Agent>> {
        match self.client(id)? {
            Client::Agent(agent) => Some(agent),
            Client::Service(_) => None,
        }
    }

    /// An enabled agent that may be handed work. A stranger may not: the person who sees a
    /// sub-agent's name must be able to rely on it.
    pub fn sub_agent(&self, id: &str) -> Option<&Arc<Agent>> {
        self.agent(id).filter(|agent| !agent.is_stranger())
    }

    /// The enabled services, in no order.
    pub fn services(&self) -> impl Iterator<Item = &Arc<Service>> {
        self.services_by_resource.values()
    }

    /// The enabled service whose `resource` is exactly this.
    pub fn service_at(&self, resource: &str) -> Option<&Arc<Service>> {
        self.services_by_resource.get(resource)
    }

    /// The enabled service that a client's `resource` parameter means. Stock clients pass it through
    /// URL parsers, which lower its case and add a slash to a bare origin.
    pub fn service_named(&self, resource: &str) -> Option<&Arc<Service>> {
        self.service_at(resource).or_else(|| {
            let asked = url::Url::parse(resource).ok()?;
            let same = |service: &&Arc<Service>| service.resource.parse().as_ref() == Ok(&asked);
            self.services_by_resource.values().find(same)
        })
    }

    /// The operator's ceiling for an agent. A disabled agent has none, and may do nothing.
    pub fn ceiling(&self, agent: &str) -> Option<&Ceiling> {
        self.ceilings.get(agent).or_else(|| {
            let (_, ceiling) = self.strangers.as_ref()?;
            self.agent(agent)?.is_stranger().then_some(ceiling)
        })
    }

    /// What to call an agent or service on a page.
    pub fn name_of<'a>(&'a self, id: &'a str) -> &'a str {
        self.find(id)
            .map_or(id, |client| &client.registration().name)
    }

    /// A type as it was when an entry was made under it.
    pub fn stored_type(&self, digest: &str) -> Option<&Arc<Type>> {
        self.types_by_digest.get(digest)
    }

    /// Every signing key, oldest first, revoked ones too.
    pub fn keys(&self) -> &[StoredKey] {
        &self.keys
    }

    pub fn published_keys(&self) -> KeySet {
        KeySet {
            keys: self
                .keys
                .iter()
                .filter(|key| key.revoked_at.is_none())
                .map(|key| key.public.clone())
                .collect(),
        }
    }

    /// The newest key that has been published for long enough. The first key signs at once.
    pub fn signing_key(&self, now: Timestamp) -> Option<&StoredKey> {
        let usable = || self.keys.iter().filter(|key| key.private.is_some());
        usable()
            .rfind(|key| key.signs_from <= now)
            .or_else(|| usable().next())
    }
}

/// What the operator allows every agent that registers itself.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StrangerTerms {
    pub ceiling: Value,
    pub allow_bearer: bool,
}

/// An agent or a service. They share one space of ids, because both authenticate as OAuth clients.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Client {
    Agent(Arc<Agent>),
    Service(Arc<Service>),
}

impl Client {
    pub fn id(&self) -> &str {
        &self.registration().id
    }

    pub fn is_stranger(&self) -> bool {
        matches!(self, Self::Agent(agent) if agent.is_stranger())
    }

    pub fn registration(&self) -> &Registration {
        match self {
            Self::Agent(agent) => &agent.registration,
            Self::Service(service) => &service.registration,
        }
    }

    pub fn registration_mut(&mut self) -> &mut Registration {
        match self {
            Self::Agent(agent) => &mut Arc::make_mut(agent).registration,
            Self::Service(service) => &mut Arc::make_mut(service).registration,
        }
    }
}

/// What agents and services have in common.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Registration {
    pub id: String,
    pub name: String,
    pub credential: Credential,
    pub source: Source,
    #[serde(default)]
    pub allow_bearer: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub disabled: Option<Disabled>,
}

/// An OAuth client that acts for people.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Agent {
    pub registration: Registration,
    pub redirect_uris: Vec<String>,
    /// As the operator wrote it. [`Policy::ceiling`] has it parsed.
    pub ceiling: Value,
    /// Held to the FAPI 2.0 Security Profile.
    #[serde(default)]
    pub fapi: bool,
    /// A stranger that asked never to be given a Bearer token (RFC 9449 §5.2).
    #[serde(default)]
    pub dpop_only: bool,
}

impl Agent {
    pub fn id(&self) -> &str {
        &self.registration.id
    }

    pub fn is_stranger(&self) -> bool {
        matches!(self.registration.source, Source::Stranger { .. })
    }

    pub fn is_public(&self) -> bool {
        matches!(self.registration.credential, Credential::None)
    }
}

/// A resource server.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Service {
    pub registration: Registration,
    /// The audience of its tokens, and its name in an entry's `locations`.
    pub resource: String,
    pub types: Vec<String>,
    pub token_format: TokenFormat,
}

impl Service {
    pub fn id(&self) -> &str {
        &self.registration.id
    }

    pub fn accepts(&self, type_name: &str) -> bool {
        self.types.iter().any(|name| name == type_name)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TokenFormat {
    #[default]
    Opaque,
    Jwt,
}

/// How a client proves who it is.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Credential {
    /// A public agent. It has only its DPoP key.
    None,
    /// More than one while a secret is being rotated.
    Secrets(Vec<ClientSecret>),
    Keys(KeySet),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ClientSecret {
    pub digest: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
}

/// Who made a registration.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// The configuration file, which is applied at each start.
    File,
    Administrator,
    /// The agent itself. Nobody has verified its name; `domain` is all that is known of it.
    Stranger {
        domain: String,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Disabled {
    /// It stays so, whatever the file says.
    ByHand,
    /// It is enabled again if it returns to the file.
    LeftFile,
}

/// A key that signs tokens and receipts.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StoredKey {
    pub public: PublicKey,
    /// PKCS #8, sealed with the key's thumbprint as its label. `None` once it is never to sign again.
    pub private: Option<Sealed>,
    /// From then on it is not published, so nothing that it signed verifies.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revoked_at: Option<Timestamp>,
    pub signs_from: Timestamp,
}
