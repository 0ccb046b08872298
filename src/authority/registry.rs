//! Changing what is registered: agents, services and types.
//!
//! Each registration has one owner. Those of the configuration file change only when a server
//! starts with it; an administrator can disable and enable them, and nothing more.

use jiff::Timestamp;
use serde_json::json;

use super::Authority;
use super::not_found;
use crate::clock::Seconds;
use crate::error::{Code, Error, Result};
use crate::grant::policy::{ClientSecret, Credential, Disabled, Source};
use crate::grant::{Client, Event, EventKind, Policy};
use crate::secret;
use crate::store::{Read, Tx};
use crate::wire::{Cause, Withdrawn};

/// The most secrets that one client has at a time.
const MOST_SECRETS: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Agent,
    Service,
}

impl Kind {
    pub fn of(client: &Client) -> Self {
        match client {
            Client::Agent(_) => Self::Agent,
            Client::Service(_) => Self::Service,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Agent => "agent",
            Self::Service => "service",
        }
    }
}

/// Brings the store in line with the configuration file. It writes only what differs.
pub async fn apply_file(authority: &Authority) -> Result<()> {
    apply(&authority.acting_as("file")).await
}

async fn apply(authority: &Authority) -> Result<()> {
    let now = authority.clock.now();
    let mut tx = authority.store.write().await?;
    let policy = tx.policy().clone();
    for ty in authority.config.catalog.iter() {
        if policy.stored_type(ty.digest()).is_none() {
            tx.insert_type(ty);
        }
    }
    for stored in policy.registered() {
        let registration = stored.registration();
        let has_left = match in_file(authority, stored.id()) {
            Some(client) => Kind::of(client) != Kind::of(stored),
            None => registration.source == Source::File,
        };
        if has_left && registration.disabled.is_none() {
            stop(&mut tx, stored, Disabled::LeftFile, now).await?;
        }
    }
    super::strangers::apply_file(authority, &mut tx, now);
    for client in &authority.config.clients {
        let (mut client, stored) = (client.clone(), policy.find(client.id()));
        let disabled = stored.and_then(|stored| stored.registration().disabled);
        client.registration_mut().disabled = disabled.filter(|how| *how == Disabled::ByHand);
        let stays = |other: &&Client| {
            other.registration().source != Source::File && in_file(authority, other.id()).is_none()
        };
        check_resource(&client, policy.registered().filter(stays))?;
        if stored.is_none_or(|stored| json!(stored) != json!(client)) {
            save(&mut tx, &client, now);
        }
    }
    Ok(tx.commit().await?)
}

/// A stored registration, or one that is in the file and awaits the next start.
pub fn find<'a>(
    authority: &'a Authority,
    policy: &'a Policy,
    kind: Kind,
    id: &str,
) -> Result<&'a Client> {
    let client = policy.find(id).or_else(|| in_file(authority, id));
    let client = client.filter(|client| Kind::of(client) == kind);
    client.ok_or_else(|| not_found(kind.name()))
}

/// Registers an administrator's own agent or service.
pub async fn add(authority: &Authority, mut client: Client) -> Result<Client> {
    client.registration_mut().source = Source::Administrator;
    let mut tx = authority.store.write().await?;
    let (policy, id) = (tx.policy().clone(), client.id());
    if let Some(other) = policy.find(id).or_else(|| in_file(authority, id)) {
        let kind = Kind::of(other).name();
        return Err(Code::Conflict.because(format!("the {kind} {id} already exists")));
    }
    check_resource(&client, everyone(authority, &policy))?;
    save(&mut tx, &client, authority.clock.now());
    tx.commit().await?;
    Ok(client)
}

/// Replaces an administrator's registration with what `next` makes of it. A lower ceiling holds from
/// the very next check.
pub async fn change(
    authority: &Authority,
    kind: Kind,
    id: &str,
    next: impl FnOnce(&Client) -> Result<Client>,
) -> Result<Client> {
    let now = authority.clock.now();
    let mut tx = authority.store.write().await?;
    let policy = tx.policy().clone();
    let before = owned(find(authority, &policy, kind, id)?, "change it")?;
    let mut after = next(before)?;
    let registration = after.registration_mut();
    registration.source = Source::Administrator;
    registration.disabled = before.registration().disabled;
    check_resource(&after, everyone(authority, &policy))?;
    if let (Client::Agent(before), Client::Agent(after)) = (before, &after)
        && before.ceiling != after.ceiling
    {
        tx.record(Event::new(EventKind::CeilingChanged, now).agent(id));
    }
    save(&mut tx, &after, now);
    tx.commit().await?;
    Ok(after)
}

/// Gives a client a new secret, and returns it. The older ones work for `overlap` more seconds at most.
pub async fn rotate_secret(
    authority: &Authority,
    kind: Kind,
    id: &str,
    overlap: u32,
) -> Result<(Client, String)> {
    let now = authority.clock.now();
    let mut tx = authority.store.write().await?;
    let policy = tx.policy().clone();
    let fix = "rename its `secret` to `previous_secret` and write a new `secret`";
    let mut client = owned(find(authority, &policy, kind, id)?, fix)?.clone();
    let Credential::Secrets(secrets) = &mut client.registration_mut().credential else {
        return Err(Code::Conflict.because(format!("{id} does not authenticate with a secret")));
    };
    let end = now.plus(overlap.into());
    secrets.retain_mut(|old| {
        let expires_at = old.expires_at.map_or(end, |at| at.min(end));
        old.expires_at = Some(expires_at);
        now < expires_at
    });
    if secrets.len() >= MOST_SECRETS {
        let why = format!(
            "{id} has {MOST_SECRETS} secrets already; wait for one to end, or rotate with no overlap"
        );
        return Err(Code::Conflict.because(why));
    }
    let secret = secret::text();
    secrets.push(ClientSecret {
        digest: secret::digest(&secret),
        expires_at: None,
    });
    if overlap == 0 {
        tx.delete_tokens_of(id).await?;
    }
    tx.put_client(&client);
    tx.record(event(EventKind::SecretRotated, &client, now));
    tx.commit().await?;
    Ok((client, secret))
}

/// Disables a client, whatever the file says, and withdraws for good whatever it held.
pub async fn disable(authority: &Authority, kind: Kind, id: &str) -> Result<Client> {
    let mut tx = authority.store.write().await?;
    let client = find(authority, tx.policy(), kind, id)?.clone();
    let client = stop(&mut tx, &client, Disabled::ByHand, authority.clock.now()).await?;
    tx.commit().await?;
    Ok(client)
}

pub async fn disable_agent(authority: &Authority, id: &str) -> Result<()> {
    disable(authority, Kind::Agent, id).await.map(drop)
}

/// Lets a client authenticate again. What was withdrawn stays withdrawn.
pub async fn enable(authority: &Authority, kind: Kind, id: &str) -> Result<Client> {
    let mut tx = authority.store.write().await?;
    let policy = tx.policy().clone();
    let mut client = find(authority, &policy, kind, id)?.clone();
    let has_left = client.registration().source == Source::File && in_file(authority, id).is_none();
    match client.registration_mut().disabled.take() {
        None => return Ok(client),
        Some(Disabled::ByHand) if !has_left => {}
        Some(Disabled::ByHand | Disabled::LeftFile) => {
            let why =
                format!("{id} has left the configuration file; put it back and restart the server");
            return Err(Code::Conflict.because(why));
        }
    }
    check_resource(&client, policy.registered())?;
    tx.put_client(&client);
    tx.record(event(
        EventKind::ClientEnabled,
        &client,
        authority.clock.now(),
    ));
    tx.commit().await?;
    Ok(client)
}

/// Withdraws all that an agent holds or has handed on. It may ask again.
pub async fn withdraw_agent(authority: &Authority, id: &str) -> Result<()> {
    let (at, cause) = (authority.clock.now(), Cause::Operator);
    let mut tx = authority.store.write().await?;
    find(authority, tx.policy(), Kind::Agent, id)?;
    tx.withdraw_agent(id, Withdrawn { at, cause });
    tx.record(Event::new(EventKind::Withdrawn, at).agent(id).detail(cause));
    Ok(tx.commit().await?)
}

/// Stores a registration as it is.
pub fn save(tx: &mut Tx, client: &Client, now: Timestamp) {
    tx.put_client(client);
    tx.record(event(EventKind::ClientSaved, client, now));
}

/// The stored registrations, then those of the file that await the next start.
pub fn everyone<'a>(
    authority: &'a Authority,
    policy: &'a Policy,
) -> impl Iterator<Item = &'a Client> {
    let unstored = |client: &&Client| policy.find(client.id()).is_none();
    policy
        .registered()
        .chain(authority.config.clients.iter().filter(unstored))
}

fn in_file<'a>(authority: &'a Authority, id: &str) -> Option<&'a Client> {
    authority
        .config
        .clients
        .iter()
        .find(|client| client.id() == id)
}

/// The client, if it is an administrator's to change. `fix` is what to do in the file instead.
fn owned<'a>(client: &'a Client, fix: &str) -> Result<&'a Client> {
    let id = client.id();
    Err(Code::Conflict.because(match client.registration().source {
        Source::Administrator => return Ok(client),
        Source::File => {
            format!("{id} comes from the configuration file; {fix} there, then restart the server")
        }
        Source::Stranger { .. } => format!("{id} describes itself; it can only be disabled"),
    }))
}

/// A resource is a token's audience, so no two enabled services may share one.
fn check_resource<'a>(client: &Client, mut others: impl Iterator<Item = &'a Client>) -> Result<()> {
    let resource = |client: &Client| match client {
        Client::Service(service) if service.registration.disabled.is_none() => {
            url::Url::parse(&service.resource).ok()
        }
        Client::Service(_) | Client::Agent(_) => None,
    };
    let Some(wanted) = resource(client) else {
        return Ok(());
    };
    let taken = |other: &Client| -> Error {
        let (id, other) = (client.id(), other.id());
        Code::Conflict.because(format!(
            "{id} has the `resource` of the service {other}; change it, or disable {other}"
        ))
    };
    let rival =
        others.find(|other| other.id() != client.id() && resource(other).as_ref() == Some(&wanted));
    rival.map(taken).map_or(Ok(()), Err)
}

async fn stop(tx: &mut Tx, client: &Client, how: Disabled, now: Timestamp) -> Result<Client> {
    let mut client = client.clone();
    client.registration_mut().disabled = Some(how);
    tx.delete_tokens_of(client.id()).await?;
    if let Client::Agent(agent) = &client {
        let cause = Cause::Operator;
        tx.withdraw_agent(agent.id(), Withdrawn { at: now, cause });
    }
    tx.put_client(&client);
    tx.record(event(EventKind::ClientDisabled, &client, now).detail(how));
    Ok(client)
}

fn event(kind: EventKind, client: &Client, now: Timestamp) -> Event {
    match client {
        Client::Agent(agent) => Event::new(kind, now).agent(agent.id()),
        Client::Service(service) => Event::new(kind, now).service(service.id()),
    }
}
