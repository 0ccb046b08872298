//! Changing what is registered: agents, services and types.
//!
//! Each registration has one owner. Those of the configuration file change only when it is
//! [applied](super::file); an administrator can disable and enable them, and nothing more.

use std::slice::from_ref;

use jiff::Timestamp;

use super::{Authority, Rejection, not_found, withdraw};
use crate::clock::Seconds;
use crate::error::Result;
use crate::grant::policy::{ClientSecret, Credential, Disabled, Source};
use crate::grant::{Client, Event, EventKind, Policy};
use crate::secret;
use crate::store::{Read, Scope, Tx};
use crate::terms::Type;
use crate::wire::Cause;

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
    let adding = authority.store.transact(Scope::Policy, async |tx| {
        let (policy, id) = (tx.policy().clone(), client.id());
        if let Some(other) = policy.find(id).or_else(|| in_file(authority, id)) {
            let kind = Kind::of(other).name();
            return Err(Rejection::Exists(kind, id.to_owned()).into());
        }
        check_resource(&client, everyone(authority, &policy))?;
        save(tx, &client, authority.clock.now());
        Ok(client.clone())
    });
    adding.await
}

/// Replaces an administrator's registration with what `next` makes of it. A lower ceiling holds from
/// the very next check.
pub async fn change(
    authority: &Authority,
    kind: Kind,
    id: &str,
    next: impl Fn(&Client) -> Result<Client>,
) -> Result<Client> {
    let now = authority.clock.now();
    let changing = authority.store.transact(Scope::Policy, async |tx| {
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
        save(tx, &after, now);
        Ok(after)
    });
    changing.await
}

/// Gives a client a new secret, and returns it. The older ones work for `overlap` more seconds at most.
pub async fn rotate_secret(
    authority: &Authority,
    kind: Kind,
    id: &str,
    overlap: u32,
) -> Result<(Client, String)> {
    let now = authority.clock.now();
    let rotating = authority.store.transact(Scope::Policy, async |tx| {
        let policy = tx.policy().clone();
        let fix = "rename its `secret` to `previous_secret` and write a new `secret`";
        let mut client = owned(find(authority, &policy, kind, id)?, fix)?.clone();
        let Credential::Secrets(secrets) = &mut client.registration_mut().credential else {
            return Err(Rejection::NoSecret(id.to_owned()).into());
        };
        let end = now.plus(overlap.into());
        secrets.retain_mut(|old| {
            let expires_at = old.expires_at.map_or(end, |at| at.min(end));
            old.expires_at = Some(expires_at);
            now < expires_at
        });
        if secrets.len() >= MOST_SECRETS {
            return Err(Rejection::TooManySecrets(id.to_owned(), MOST_SECRETS).into());
        }
        let secret = secret::text();
        secrets.push(ClientSecret {
            digest: secret::digest(&secret),
            expires_at: None,
        });
        if overlap == 0 {
            tx.delete_tokens_of(id);
        }
        tx.put_client(&client);
        tx.record(event(EventKind::SecretRotated, &client, now));
        Ok((client, secret))
    });
    rotating.await
}

/// Disables a client, whatever the file says, and withdraws for good whatever it held. The first
/// commit already denies all of that, since a disabled agent has no ceiling.
pub async fn disable(authority: &Authority, kind: Kind, id: &str) -> Result<Client> {
    let now = authority.clock.now();
    let disabling = authority
        .store
        .transact(Scope::Policy, async |tx| -> Result<Client> {
            let client = find(authority, tx.policy(), kind, id)?.clone();
            Ok(stop(tx, &client, Disabled::ByHand, now))
        });
    let client = disabling.await?;
    withdraw_held_by(authority, from_ref(&client)).await?;
    Ok(client)
}

/// Lets a client authenticate again. What was withdrawn stays withdrawn.
pub async fn enable(authority: &Authority, kind: Kind, id: &str) -> Result<Client> {
    // The disabling may have been cut short, or raced by a consent.
    let policy = authority.store.policy().await?;
    let client = find(authority, &policy, kind, id)?;
    if client.registration().disabled.is_some() {
        withdraw_held_by(authority, from_ref(client)).await?;
    }

    let enabling = authority.store.transact(Scope::Policy, async |tx| {
        let policy = tx.policy().clone();
        let mut client = find(authority, &policy, kind, id)?.clone();
        let has_left =
            client.registration().source == Source::File && in_file(authority, id).is_none();
        match client.registration_mut().disabled.take() {
            None => return Ok(client),
            Some(Disabled::ByHand) if !has_left => {}
            Some(Disabled::ByHand | Disabled::LeftFile) => {
                return Err(Rejection::LeftFile(id.to_owned()).into());
            }
        }
        check_resource(&client, policy.registered())?;
        tx.put_client(&client);
        tx.record(event(
            EventKind::ClientEnabled,
            &client,
            authority.clock.now(),
        ));
        Ok(client)
    });
    enabling.await
}

/// Adds a type on every node, in place of one of its name that was added before. Grants keep the
/// version that they were approved under.
pub async fn add_type(authority: &Authority, ty: &Type) -> Result<()> {
    if !authority.config.catalog.has_room_for(ty.name()) {
        let what = "built-in or configured type";
        return Err(Rejection::Exists(what, ty.name().to_owned()).into());
    }
    let event = Event::new(EventKind::TypeAdded, authority.clock.now()).detail(ty.name());
    let adding = authority.store.write(|tx| {
        tx.add_type(ty);
        tx.record(event);
    });
    Ok(adding.await?)
}

/// Removes a type that was added. No ceiling can then allow it, so its grants can do nothing until
/// it is added again.
pub async fn remove_type(authority: &Authority, name: &str) -> Result<()> {
    let now = authority.clock.now();
    let removing = authority.store.transact(Scope::Policy, async |tx| {
        if !tx.remove_type(name).await? {
            return Err(not_found("added type"));
        }
        tx.record(Event::new(EventKind::TypeRemoved, now).detail(name));
        Ok(())
    });
    removing.await
}

/// Withdraws all that an agent holds or has handed on. It may ask again.
pub async fn withdraw_agent(authority: &Authority, id: &str) -> Result<()> {
    let policy = authority.store.policy().await?;
    withdraw_held_by(
        authority,
        from_ref(find(authority, &policy, Kind::Agent, id)?),
    )
    .await?;
    let event = Event::new(EventKind::Withdrawn, authority.clock.now())
        .agent(id)
        .detail(Cause::Operator);
    Ok(authority.store.write(|tx| tx.record(event)).await?)
}

/// Withdraws all that the agents among `clients` hold or have handed on.
pub(super) async fn withdraw_held_by(authority: &Authority, clients: &[Client]) -> Result<()> {
    let agents = clients
        .iter()
        .filter(|client| Kind::of(client) == Kind::Agent);
    let agents: Vec<_> = agents.map(|agent| agent.id().to_owned()).collect();
    if !agents.is_empty() {
        withdraw::sweep(authority, Some(&agents), Cause::Operator).await?;
    }
    Ok(())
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

pub(super) fn in_file<'a>(authority: &'a Authority, id: &str) -> Option<&'a Client> {
    authority
        .config
        .clients
        .iter()
        .find(|client| client.id() == id)
}

/// The client, if it is an administrator's to change. `fix` is what to do in the file instead.
fn owned<'a>(client: &'a Client, fix: &'static str) -> Result<&'a Client, Rejection> {
    let id = client.id().to_owned();
    match client.registration().source {
        Source::Administrator => Ok(client),
        Source::File => Err(Rejection::OwnedByFile { id, fix }),
        Source::Stranger { .. } => Err(Rejection::OwnedByItself(id)),
    }
}

/// A resource is a token's audience, so no two enabled services may share one.
pub(super) fn check_resource<'a>(
    client: &Client,
    mut others: impl Iterator<Item = &'a Client>,
) -> Result<()> {
    let resource = |client: &Client| match client {
        Client::Service(service) if service.registration.disabled.is_none() => {
            url::Url::parse(&service.resource).ok()
        }
        Client::Service(_) | Client::Agent(_) => None,
    };
    let Some(wanted) = resource(client) else {
        return Ok(());
    };
    let taken = |other: &Client| {
        Rejection::ResourceTaken {
            id: client.id().to_owned(),
            other: other.id().to_owned(),
        }
        .into()
    };
    let rival =
        others.find(|other| other.id() != client.id() && resource(other).as_ref() == Some(&wanted));
    rival.map(taken).map_or(Ok(()), Err)
}

/// Disables a client. The caller then withdraws what it held.
pub(super) fn stop(tx: &mut Tx, client: &Client, how: Disabled, now: Timestamp) -> Client {
    let mut client = client.clone();
    client.registration_mut().disabled = Some(how);
    tx.delete_tokens_of(client.id());
    tx.put_client(&client);
    tx.record(event(EventKind::ClientDisabled, &client, now).detail(how));
    client
}

fn event(kind: EventKind, client: &Client, now: Timestamp) -> Event {
    match client {
        Client::Agent(agent) => Event::new(kind, now).agent(agent.id()),
        Client::Service(service) => Event::new(kind, now).service(service.id()),
    }
}
