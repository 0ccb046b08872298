//! People's accounts. `who` is a user name or an id.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::{IntoParams, ToSchema};

use super::{LARGEST_PAGE, Page, page_size};
use crate::app::App;
use crate::authority::people as authority;
use crate::error::Result;
use crate::identity::password;
use crate::store::Read;
use crate::store::admin::{self, Account};
use crate::store::{attempts, people};
use crate::wire::Attempt;

#[derive(Serialize, ToSchema)]
pub struct Person {
    /// The `sub` of their tokens and receipts.
    #[schema(format = Uuid)]
    pub id: String,
    pub name: String,
    pub state: PersonState,
    pub has_password: bool,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub disabled_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum PersonState {
    Enabled,
    Disabled,
    Offboarded,
}

#[derive(Serialize, ToSchema)]
pub struct PersonDetails {
    #[serde(flatten)]
    pub person: Person,
    /// Their own ceilings, by agent. Only they can change these.
    pub ceilings: BTreeMap<String, Value>,
    /// Effects in their name that nobody has settled: the oldest 1,000.
    pub unknown_attempts: Vec<Attempt>,
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Which {
    /// The `next` of the page before.
    pub after: Option<String>,
    #[param(minimum = 1, maximum = 1000, default = 100)]
    pub limit: Option<u32>,
}

impl From<Account> for Person {
    fn from(account: Account) -> Self {
        Self {
            id: account.id.to_string(),
            name: account.name,
            state: match (account.offboarded, account.disabled_at) {
                (true, _) => PersonState::Offboarded,
                (false, Some(_)) => PersonState::Disabled,
                (false, None) => PersonState::Enabled,
            },
            has_password: account.has_password,
            created_at: account.created_at,
            disabled_at: account.disabled_at,
        }
    }
}

/// In order of name.
pub async fn list(app: &App, which: &Which) -> Result<Page<Person>> {
    let (after, limit) = (
        which.after.as_deref().unwrap_or_default(),
        page_size(which.limit)?,
    );
    let accounts = admin::accounts(&mut app.store.read().await?, after, limit + 1).await?;
    Ok(Page::cut(accounts, limit, Account::cursor).map(Person::from))
}

pub async fn show(app: &App, who: &str) -> Result<PersonDetails> {
    let (mut db, now) = (app.store.read().await?, app.clock.now());
    let account = authority::find(&mut db, who).await?;
    let catalog = db.policy().catalog().clone();
    let ceilings = people::ceilings(&mut db, account.id, &catalog).await?;
    let unknown = attempts::unknown_of(&mut db, account.id, now, LARGEST_PAGE).await?;
    Ok(PersonDetails {
        person: account.into(),
        ceilings: ceilings
            .into_iter()
            .map(|(agent, ceiling)| (agent, json!(ceiling)))
            .collect(),
        unknown_attempts: unknown.iter().map(|attempt| attempt.shown(now)).collect(),
    })
}

pub async fn add(app: &App, name: &str, password: &str) -> Result<Person> {
    let id = authority::add(
        &app.authority,
        name,
        &password::hash(&app.identity, password).await?,
    )
    .await?
    .id;
    Ok(
        authority::find(&mut app.store.read().await?, &id.to_string())
            .await?
            .into(),
    )
}

pub async fn disable(app: &App, who: &str) -> Result<Person> {
    authority::disable(&app.authority, who)
        .await
        .map(Person::from)
}

pub async fn enable(app: &App, who: &str) -> Result<Person> {
    authority::enable(&app.authority, who)
        .await
        .map(Person::from)
}

pub async fn set_password(app: &App, who: &str, password: &str) -> Result<Person> {
    let hash = password::hash(&app.identity, password).await?;
    authority::reset_password(&app.authority, who, &hash)
        .await
        .map(Person::from)
}

pub async fn offboard(app: &App, who: &str) -> Result<PersonDetails> {
    show(
        app,
        &authority::offboard(&app.authority, who)
            .await?
            .id
            .to_string(),
    )
    .await
}
