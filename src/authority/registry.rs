//! Changing what is registered: agents, services, types and signing keys.

use jiff::Timestamp;
use serde_json::json;

use super::not_found;
use crate::app::App;
use crate::error::Result;
use crate::grant::policy::{Disabled, Source, StoredKey};
use crate::grant::{Client, Event, EventKind};
use crate::jose::SigningKey;
use crate::store::{Read, Tx};
use crate::wire::{Cause, Withdrawn};

/// Brings the store in line with the configuration file. It writes only what differs.
pub async fn apply_file(app: &App) -> Result<()> {
    let now = app.clock.now();
    let mut tx = app.store.write().await?;
    let policy = tx.policy().clone();
    for ty in app
        .config
        .catalog
        .iter()
        .filter(|ty| policy.stored_type(ty.digest()).is_none())
    {
        tx.insert_type(ty);
    }
    if policy.keys().is_empty() {
        add_key(app, &mut tx, now, now);
    }
    for stored in policy.registered() {
        let same = |client: &Client| {
            client.id() == stored.id()
                && std::mem::discriminant(client) == std::mem::discriminant(stored)
        };
        let registration = stored.registration();
        let has_left = registration.source == Source::File && !app.config.clients.iter().any(same);
        if has_left && registration.disabled.is_none() {
            stop(&mut tx, stored, Disabled::LeftFile, now).await?;
        }
    }
    super::strangers::apply_file(app, &mut tx, now);
    for client in &app.config.clients {
        let (mut client, stored) = (client.clone(), policy.find(client.id()));
        let disabled = stored.and_then(|stored| stored.registration().disabled);
        client.registration_mut().disabled = disabled.filter(|how| *how == Disabled::ByHand);
        if stored.is_none_or(|stored| json!(stored) != json!(client)) {
            save(&mut tx, &client, now);
        }
    }
    Ok(tx.commit().await?)
}

/// Disables an agent, whatever the file says, and withdraws for good whatever it held.
pub async fn disable_agent(app: &App, id: &str) -> Result<()> {
    let mut tx = app.store.write().await?;
    let agent = tx
        .policy()
        .find(id)
        .filter(|client| matches!(client, Client::Agent(_)))
        .cloned();
    stop(
        &mut tx,
        &agent.ok_or_else(|| not_found("agent"))?,
        Disabled::ByHand,
        app.clock.now(),
    )
    .await?;
    Ok(tx.commit().await?)
}

/// Stores a registration as it is.
pub fn save(tx: &mut Tx, client: &Client, now: Timestamp) {
    tx.put_client(client);
    tx.record(event(EventKind::ClientSaved, client, now));
}

async fn stop(tx: &mut Tx, client: &Client, how: Disabled, now: Timestamp) -> Result<()> {
    let mut client = client.clone();
    client.registration_mut().disabled = Some(how);
    tx.delete_tokens_of(client.id()).await?;
    if let Client::Agent(agent) = &client {
        tx.withdraw_agent(
            agent.id(),
            Withdrawn {
                at: now,
                cause: Cause::Operator,
            },
        );
    }
    tx.put_client(&client);
    tx.record(event(EventKind::ClientDisabled, &client, now).detail(how));
    Ok(())
}

/// Makes a signing key. It is published at once, and signs from `signs_from`.
fn add_key(app: &App, tx: &mut Tx, signs_from: Timestamp, now: Timestamp) {
    let key = SigningKey::generate();
    let id = key.thumbprint().to_string();
    let private = app.vault.seal(&id, &key.to_pkcs8());
    tx.insert_key(&StoredKey {
        public: key.public().clone(),
        private,
        signs_from,
    });
    tx.record(Event::new(EventKind::KeyAdded, now).detail(id));
}

fn event(kind: EventKind, client: &Client, now: Timestamp) -> Event {
    match client {
        Client::Agent(agent) => Event::new(kind, now).agent(agent.id()),
        Client::Service(service) => Event::new(kind, now).service(service.id()),
    }
}
