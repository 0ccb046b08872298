//! Agents that register themselves: letting them in, and forgetting them.
//!
//! Their number is capped. Only a person's approval holds a place for sure. The other places are
//! shared among networks: a newcomer takes one from whichever has the most, so no few addresses can
//! keep it out.

use std::net::IpAddr;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::json;

use super::request::REQUEST_LIFE;
use super::{Authority, Rejection, withdraw};
use crate::clock::Seconds;
use crate::config::Strangers;
use crate::error::Result;
use crate::grant::policy::Disabled;
use crate::grant::{Agent, Client, Event, EventKind};
use crate::secret;
use crate::store::strangers::{self, Stay};
use crate::store::{Read, Scope, StoreError, Tx, sessions, stranger_networks};
use crate::terms::Entry;
use crate::wire::Cause;

const HOUR: i64 = 3600;
/// Seconds that a registration is kept if no person ever approves it.
const UNUSED_LIFE: i64 = 24 * HOUR;
/// Seconds that a registration is kept after its last grant expires.
const IDLE_LIFE: i64 = 30 * 24 * HOUR;
const CHUNK: i64 = 500;

/// Counts a registration or a fetch against the network that asks for it.
pub async fn take_turn(authority: &Authority, settings: &Strangers, network: IpAddr) -> Result<()> {
    let (subject, now) = (
        secret::digest(format!("stranger {network}")),
        authority.clock.now(),
    );
    let most = settings.per_address_per_hour;
    let counting = authority
        .store
        .transact(Scope::named(&subject), async |tx| {
            let taken = sessions::failures(tx, &subject, now).await?;
            if taken.is_some_and(|(taken, _)| taken >= i64::from(most)) {
                return Err(Rejection::TooManyRegistrations(most).into());
            }
            tx.count_failure(&subject, now, now.plus(HOUR));
            Ok(())
        });
    counting.await
}

/// Stores a new stranger, or what a known one's document says today.
pub async fn admit(
    authority: &Authority,
    settings: &Strangers,
    agent: Arc<Agent>,
    network: IpAddr,
    fresh_until: Option<Timestamp>,
) -> Result<()> {
    let now = authority.clock.now();
    let network = secret::digest(network.to_string());
    let admitting = authority.store.transact(Scope::Strangers, async |tx| {
        let policy = tx.policy().clone();
        if policy.stranger_terms().is_none() {
            return Err(Rejection::StrangersUnwelcome.into());
        }
        let is_news = match policy.find(agent.id()) {
            None if policy.is_unreadable(agent.id()) => {
                return Err(StoreError::Corrupt("a registration".into()).into());
            }
            None => {
                make_room(tx, settings.max_agents, &network, now).await?;
                true
            }
            Some(Client::Agent(known))
                if known.is_stranger() && known.registration.disabled.is_none() =>
            {
                own_words(known) != own_words(&agent)
            }
            Some(_) => return Err(Rejection::ClientDisabled("agent").into()),
        };
        if is_news {
            tx.put_stranger(&agent);
            let event = Event::new(EventKind::ClientSaved, now).agent(agent.id());
            tx.record(event.detail("stranger"));
        }
        let stay = Stay {
            needed_until: now.plus(REQUEST_LIFE),
            forget_at: now.plus(UNUSED_LIFE),
        };
        tx.date_stranger(agent.id(), stay, fresh_until);
        if policy.find(agent.id()).is_none() {
            tx.set_stranger_network(agent.id(), Some(&network));
        }
        Ok(())
    });
    admitting.await
}

/// The part of a registration that comes from the agent.
fn own_words(agent: &Agent) -> serde_json::Value {
    let registration = &agent.registration;
    let (name, credential) = (&registration.name, &registration.credential);
    json!([name, credential, agent.redirect_uris, agent.dpop_only])
}

async fn make_room(tx: &mut Tx, most: u32, network: &str, now: Timestamp) -> Result<()> {
    let excess = strangers::count(tx).await? + 1 - i64::from(most);
    if excess <= 0 {
        return Ok(());
    }
    let mut spare = strangers::spare(tx, now, excess).await?;
    if spare.is_empty() {
        spare.extend(stranger_networks::crowding(tx, network).await?);
    }
    if (spare.len() as i64) < excess {
        return Err(Rejection::TooManyStrangers(most).into());
    }
    forget(tx, &spare, now);
    Ok(())
}

/// Holds a stranger's place for as long as the `entries` that a person has approved for it.
pub(super) fn keep(tx: &mut Tx, agent: &str, entries: &[Entry]) {
    let is_stranger = tx.policy().agent(agent).is_some_and(|a| a.is_stranger());
    if let (true, Some(end)) = (is_stranger, entries.iter().map(Entry::expires_at).max()) {
        let stay = Stay {
            needed_until: end.plus(REQUEST_LIFE),
            forget_at: end.plus(IDLE_LIFE),
        };
        tx.keep_stranger(agent, stay);
        tx.set_stranger_network(agent, None);
    }
}

pub async fn forget_lapsed(authority: &Authority) -> Result<()> {
    let now = authority.clock.now();
    while !strangers::lapsed(&mut authority.store.read().await?, now, 1)
        .await?
        .is_empty()
    {
        let forgetting = authority
            .store
            .transact(Scope::Strangers, async |tx| -> Result<()> {
                let lapsed = strangers::lapsed(tx, now, CHUNK).await?;
                forget(tx, &lapsed, now);
                Ok(())
            });
        forgetting.await?;
    }
    Ok(())
}

/// Stores the file's terms. Without any, no stranger has a ceiling.
pub(super) fn apply_file(authority: &Authority, tx: &mut Tx) {
    let terms = authority.config.strangers.as_ref().map(|set| &set.terms);
    if terms != tx.policy().stranger_terms() {
        tx.set_stranger_terms(terms);
    }
}

/// If the store has no terms for strangers, each loses for good whatever it held, and is forgotten.
pub(super) async fn dismiss_if_unwelcome(authority: &Authority) -> Result<()> {
    let policy = authority.store.policy().await?;
    let all: Vec<_> = policy
        .registered()
        .filter(|client| may_go(client))
        .map(|client| client.id().to_owned())
        .collect();
    if policy.stranger_terms().is_some() || all.is_empty() {
        return Ok(());
    }
    withdraw::sweep(authority, Some(&all), Cause::Operator).await?;
    let forgetting = authority.store.transact(Scope::Strangers, async |tx| {
        forget(tx, &all, authority.clock.now());
        Ok(())
    });
    forgetting.await
}

/// A stranger that was disabled by hand frees its place but stays known, so that it cannot come back.
fn may_go(client: &Client) -> bool {
    client.is_stranger() && client.registration().disabled != Some(Disabled::ByHand)
}

fn forget(tx: &mut Tx, ids: &[String], now: Timestamp) {
    let policy = tx.policy().clone();
    let gone = ids.iter().filter(|id| policy.find(id).is_some_and(may_go));
    let gone: Vec<_> = gone.collect();
    tx.release_strangers(ids, &gone);
    for id in gone {
        let event = Event::new(EventKind::ClientDisabled, now).agent(id);
        tx.record(event.detail("forgotten"));
    }
}
