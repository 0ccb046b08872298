//! Grants, their receipts, and attempts that nobody has settled.

use std::collections::HashMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Page, cursor, page_size};
use crate::app::App;
use crate::authority::document::Document;
use crate::authority::registry::{self, Kind};
use crate::authority::{not_found, people, receipt, settle, withdraw};
use crate::error::Result;
use crate::grant::{Chain, DelegationId};
use crate::store::attempts::{self, Owed};
use crate::store::{Lookup, Read, admin, grants};
use crate::wire::{
    Amount, Attempt, AttemptState, Cause, DelegationState, Outcome, OutcomeState, Withdrawn,
};

#[derive(Serialize, ToSchema)]
pub struct Grant {
    #[schema(format = Uuid)]
    pub id: String,
    pub person: String,
    #[schema(format = Uuid)]
    pub person_id: String,
    /// The agent that the person approved.
    pub agent: String,
    pub state: DelegationState,
    pub version: u32,
    pub types: Vec<String>,
    /// The agent's own words.
    pub tasks: Vec<String>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub expires_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub withdrawn: Option<Withdrawn>,
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Which {
    /// A user name or an id.
    pub person: Option<String>,
    /// Grants to this agent, and those in which it was handed work.
    pub agent: Option<String>,
    /// Also those that are withdrawn or expired.
    pub ended: Option<bool>,
    /// The `next` of the page before.
    #[param(format = Uuid)]
    pub after: Option<String>,
    #[param(minimum = 1, maximum = 1000, default = 100)]
    pub limit: Option<u32>,
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct WhichAttempts {
    /// The id of a service.
    pub service: Option<String>,
    /// The `next` of the page before.
    #[param(format = Uuid)]
    pub after: Option<String>,
    #[param(minimum = 1, maximum = 1000, default = 100)]
    pub limit: Option<u32>,
}

/// An administrator's word on an unknown attempt.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Settlement {
    pub state: Settled,
    /// How you know. It goes on the receipt.
    #[schema(min_length = 1, max_length = 500, pattern = r"\S")]
    pub reason: String,
    /// The service's name for the booking.
    #[schema(max_length = 500)]
    pub reference: Option<String>,
    /// What was really charged.
    pub total: Option<Amount>,
}

#[derive(Clone, Copy, Deserialize, ToSchema, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Settled {
    Confirmed,
    Failed,
}

/// Newest first.
pub async fn list(app: &App, which: &Which) -> Result<Page<Grant>> {
    let (limit, before) = (page_size(which.limit)?, cursor(which.after.as_deref())?);
    let (mut db, now) = (app.store.read().await?, app.clock.now());
    let person = match &which.person {
        Some(who) => Some(people::find(&mut db, who).await?.id),
        None => None,
    };
    if let Some(id) = &which.agent {
        registry::find(&app.authority, db.policy(), Kind::Agent, id)?;
    }
    let wanted = admin::Grants {
        person,
        agent: which.agent.as_deref(),
        ended: which.ended.unwrap_or(false),
        before,
        limit: limit + 1,
    };
    let roots = admin::roots(&mut db, wanted, now).await?;
    let chains = db.chains(&roots).await?;
    let people: Vec<_> = chains.iter().map(|chain| chain.grant.person).collect();
    let accounts = admin::accounts_by_id(&mut db, &people).await?;

    let names: HashMap<_, _> = accounts
        .into_iter()
        .map(|account| (account.id, account.name))
        .collect();
    let show = |chain: Chain| {
        let (grant, root) = (&chain.grant, chain.leaf());
        let mut types: Vec<_> = root
            .entries
            .iter()
            .map(|entry| entry.ty().name().to_owned())
            .collect();
        types.sort();
        types.dedup();
        let person_id = grant.person.to_string();
        Grant {
            id: grant.id.to_string(),
            person: names.get(&grant.person).unwrap_or(&person_id).clone(),
            person_id,
            agent: grant.agent.clone(),
            state: chain.state(now),
            version: grant.version,
            types,
            tasks: root
                .entries
                .iter()
                .map(|entry| entry.task().to_owned())
                .collect(),
            created_at: grant.created_at,
            expires_at: root.expires_at(),
            withdrawn: chain.withdrawn(now),
        }
    };
    Ok(Page::cut(chains, limit, |chain| chain.grant.id.to_string()).map(show))
}

/// Gives a [`crate::wire::Withdrawal`].
pub async fn withdraw(app: &App, grant: &str) -> Result<Document> {
    let chain = withdraw::branch(
        &app.authority,
        root(app, grant).await?,
        None,
        Cause::Operator,
    )
    .await?;
    receipt::withdrawal(&app.authority, &app.store.policy().await?, chain.leaf()).await
}

/// Withdraws every grant of a person, who can still make new ones.
pub async fn withdraw_of_person(app: &App, who: &str) -> Result<()> {
    let person = people::find(&mut app.store.read().await?, who).await?;
    withdraw::everything(&app.authority, person.id, Cause::Operator).await
}

/// Withdraws all that an agent holds. It can still ask anew.
pub async fn withdraw_of_agent(app: &App, id: &str) -> Result<()> {
    registry::withdraw_agent(&app.authority, id).await
}

/// Gives a [`crate::wire::Receipt`].
pub async fn receipt(app: &App, grant: &str, is_signed: bool) -> Result<Document> {
    let found = app
        .store
        .look_up(Lookup::Delegation(root(app, grant).await?))
        .await?;
    let chain = found.chain.ok_or_else(|| not_found("grant"))?;
    receipt::receipt(&app.authority, &found.policy, chain.leaf(), is_signed).await
}

/// Attempts whose outcome is unknown, oldest first.
pub async fn unknown_attempts(app: &App, which: &WhichAttempts) -> Result<Page<Attempt>> {
    let (limit, after) = (page_size(which.limit)?, cursor(which.after.as_deref())?);
    let (mut db, now) = (app.store.read().await?, app.clock.now());
    if let Some(id) = &which.service {
        registry::find(&app.authority, db.policy(), Kind::Service, id)?;
    }
    let wanted = Owed {
        service: which.service.as_deref(),
        state: AttemptState::Unknown,
        after,
        limit: limit + 1,
    };
    let owed = attempts::owed(&mut db, wanted, now).await?;
    Ok(Page::cut(owed, limit, |attempt| attempt.id.to_string()).map(|attempt| attempt.shown(now)))
}

pub async fn attempt(app: &App, id: &str) -> Result<Attempt> {
    let id = id.parse().map_err(|_| not_found("attempt"))?;
    let attempt = attempts::get(&mut app.store.read().await?, id).await?;
    Ok(attempt
        .ok_or_else(|| not_found("attempt"))?
        .shown(app.clock.now()))
}

pub async fn settle(app: &App, id: &str, said: Settlement) -> Result<Attempt> {
    let id = id.parse().map_err(|_| not_found("attempt"))?;
    let outcome = Outcome {
        state: match said.state {
            Settled::Confirmed => OutcomeState::Confirmed,
            Settled::Failed => OutcomeState::Failed,
        },
        reference: said.reference,
        total: said.total,
        reversible_until: None,
    };
    settle::by_operator(&app.authority, id, outcome, &said.reason).await
}

async fn root(app: &App, grant: &str) -> Result<DelegationId> {
    let id = grant.parse().map_err(|_| not_found("grant"))?;
    let grant = grants::get(&mut app.store.read().await?, id).await?;
    Ok(grant.ok_or_else(|| not_found("grant"))?.root)
}
