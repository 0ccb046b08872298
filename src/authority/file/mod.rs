//! Applying the configuration file to the store.
//!
//! A slip must destroy nothing. So a file that brings back something since replaced, or that would
//! end live grants, is refused whole, unless the operator applies it on purpose.

mod plan;

use jiff::Timestamp;
use serde_json::json;

pub use plan::Plan;

use self::plan::Turnover;
use super::registry::{check_resource, in_file, save, stop, withdraw_held_by};
use super::{Authority, Rejection, strangers};
use crate::config::Config;
use crate::error::Result;
use crate::grant::policy::{Disabled, Source};
use crate::grant::{Client, Event, EventKind};
use crate::store::{Lookup, Read, Scope, Tx, settings};

/// What to do with a file that there are [objections](Plan::objections) to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IfSuspect {
    Refuse,
    Apply,
}

/// What [`apply`] would do.
pub async fn preview(authority: &Authority) -> Result<Plan> {
    let losses = losses(authority).await?;
    Ok(compare(
        &authority.config,
        &mut authority.store.read().await?,
        &losses,
    )
    .await?
    .0)
}

/// Brings the store in line with the file, as a server does when it starts. It writes only what differs.
pub async fn apply_at_start(authority: &Authority) -> Result<()> {
    for change in apply(&authority.acting_as("file"), IfSuspect::Refuse)
        .await?
        .changes
    {
        tracing::info!(change, "applied the configuration");
    }
    Ok(())
}

pub async fn apply(authority: &Authority, if_suspect: IfSuspect) -> Result<Plan> {
    let (losses, now) = (losses(authority).await?, authority.clock.now());
    // An agent that returns to the file must not find what a crash kept from being withdrawn.
    let policy = authority.store.policy().await?;
    let returning = policy.registered().filter(|stored| {
        stored.registration().disabled == Some(Disabled::LeftFile)
            && in_file(authority, stored.id()).is_some()
    });
    withdraw_held_by(authority, &Vec::from_iter(returning.cloned())).await?;

    let applying = authority
        .store
        .transact(Scope::Policy, async |tx| -> Result<_> {
            let (plan, turnover) = compare(&authority.config, tx, &losses).await?;
            if if_suspect == IfSuspect::Refuse && !plan.objections.is_empty() {
                return Err(Rejection::SuspectFile(plan.objections.join("; ")).into());
            }
            turnover
                .added
                .iter()
                .for_each(|digest| tx.put_setting(digest, None));
            turnover
                .replaced
                .iter()
                .for_each(|digest| tx.put_setting(digest, Some(now)));
            for change in &plan.changes {
                tx.record(Event::new(EventKind::ConfigChanged, now).detail(change));
            }
            Ok((plan, write(authority, tx, now)?))
        });
    let (plan, left) = applying.await?;
    withdraw_held_by(authority, &left).await?;
    strangers::dismiss_if_unwelcome(authority).await?;
    Ok(plan)
}

async fn compare(
    config: &Config,
    db: &mut impl Read,
    losses: &[String],
) -> Result<(Plan, Turnover)> {
    let (file, policy) = (plan::settings_of(config), db.policy().clone());
    let known = settings::known(db, &Vec::from_iter(file.keys())).await?;
    let turnover = plan::turnover(config, &file, &policy, &known);
    let mut changes = plan::changes(config, &policy);
    changes.extend(plan::node_changes(&file, &known, &turnover));
    let objections = [losses, &turnover.objections].concat();
    Ok((
        Plan {
            changes,
            objections,
        },
        turnover,
    ))
}

/// An objection for each agent whose live grants the file would end.
async fn losses(authority: &Authority) -> Result<Vec<String>> {
    let (policy, mut losses) = (authority.store.policy().await?, Vec::new());
    for client in plan::leaving(&authority.config, &policy) {
        if let Client::Agent(agent) = client
            && holds_anything(authority, &[agent.id().to_owned()]).await?
        {
            losses.push(format!(
                "it drops the agent {}, which holds live grants",
                agent.id()
            ));
        }
    }
    if authority.config.strangers.is_none() && policy.stranger_terms().is_some() {
        let all = policy.registered().filter(|client| client.is_stranger());
        if holds_anything(
            authority,
            &Vec::from_iter(all.map(|client| client.id().to_owned())),
        )
        .await?
        {
            losses.push("it has no [strangers], and strangers hold live grants".into());
        }
    }
    Ok(losses)
}

/// Whether `agents` hold anything that is neither withdrawn nor expired.
async fn holds_anything(authority: &Authority, agents: &[String]) -> Result<bool> {
    let (mut next, now) = (Some(String::new()), authority.clock.now());
    while let Some(after) = next {
        let (found, rest) = authority.store.sweep(Some(agents), &after).await?;
        for (target, _) in found.into_iter().filter(|(_, until)| now < *until) {
            let chain = authority
                .store
                .look_up(Lookup::Delegation(target.delegation))
                .await?
                .chain;
            if chain.is_some_and(|chain| !chain.is_withdrawn()) {
                return Ok(true);
            }
        }
        next = rest;
    }
    Ok(false)
}

/// Returns the clients that it disabled.
fn write(authority: &Authority, tx: &mut Tx, now: Timestamp) -> Result<Vec<Client>> {
    let policy = tx.policy().clone();
    for ty in authority.config.catalog.iter() {
        if policy.stored_type(ty.digest()).is_none() {
            tx.insert_type(ty);
        }
    }
    let left = plan::leaving(&authority.config, &policy)
        .map(|client| stop(tx, client, Disabled::LeftFile, now))
        .collect();
    strangers::apply_file(authority, tx);
    // An unreadable registration may have been disabled by hand, so the file does not replace it.
    for client in authority
        .config
        .clients
        .iter()
        .filter(|client| !policy.is_unreadable(client.id()))
    {
        let (mut client, stored) = (client.clone(), policy.find(client.id()));
        let disabled = stored.and_then(|stored| stored.registration().disabled);
        client.registration_mut().disabled = disabled.filter(|how| *how == Disabled::ByHand);
        let stays = |other: &&Client| {
            other.registration().source != Source::File && in_file(authority, other.id()).is_none()
        };
        check_resource(&client, policy.registered().filter(stays))?;
        if stored.is_none_or(|stored| json!(stored) != json!(client)) {
            save(tx, &client, now);
        }
    }
    Ok(left)
}
