//! `mandated grant`, `attempt`, `key` and `audit`.

use std::sync::Arc;

use clap::{Args, Subcommand};
use serde_json::json;

use super::Administer;
use super::output::{self, Columns, Output};
use crate::admin::LARGEST_PAGE;
use crate::admin::audit::{self, Trail};
use crate::admin::grants::{self, Settled, Settlement, Which, WhichAttempts};
use crate::app::App;
use crate::present::typed_money;
use crate::terms::Money;

const GRANTS: &Columns = &[
    ("ID", "id"),
    ("STATE", "state"),
    ("USER", "person"),
    ("AGENT", "agent"),
    ("EXPIRES", "expires_at"),
    ("TASK", "tasks"),
];

const ATTEMPTS: &Columns = &[
    ("ID", "attempt_id"),
    ("STATE", "state"),
    ("SERVICE", "service"),
    ("AGENT", "actor"),
    ("ACTION", "action"),
    ("TOTAL", "total"),
    ("AT", "created_at"),
    ("IDEMPOTENCY KEY", "idempotency_key"),
];

#[derive(Subcommand)]
pub enum Grant {
    /// List grants that are neither withdrawn nor expired, newest first
    List {
        /// Only this person's
        #[arg(long, value_name = "NAME")]
        user: Option<String>,
        /// Only those to this agent, or in which it was handed work
        #[arg(long, value_name = "ID")]
        agent: Option<String>,
        /// Also those that are withdrawn or expired
        #[arg(long)]
        ended: bool,
    },
    /// Withdraw a grant, or all of a person's or an agent's. It undoes no booking
    Withdraw(Withdrawn),
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct Withdrawn {
    /// One grant
    id: Option<String>,
    /// All of this person's
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// All that this agent holds
    #[arg(long, value_name = "ID")]
    agent: Option<String>,
}

impl Administer for Grant {
    async fn run(self, app: &Arc<App>, out: Output) -> anyhow::Result<()> {
        match self {
            Self::List { user, agent, ended } => {
                let page = async |after| {
                    let which = Which {
                        person: user.clone(),
                        agent: agent.clone(),
                        ended: Some(ended),
                        after,
                        limit: Some(LARGEST_PAGE),
                    };
                    grants::list(app, &which).await
                };
                out.pages(GRANTS, page).await?;
            }
            Self::Withdraw(Withdrawn {
                user: Some(name), ..
            }) => {
                grants::withdraw_of_person(app, &name).await?;
                out.done(
                    &json!({"person": name}),
                    format!("Withdrew every grant of {name}."),
                )?;
            }
            Self::Withdraw(Withdrawn {
                agent: Some(id), ..
            }) => {
                grants::withdraw_of_agent(app, &id).await?;
                out.done(
                    &json!({"agent": id}),
                    format!("Withdrew all that {id} held."),
                )?;
            }
            Self::Withdraw(Withdrawn { id, .. }) => {
                let id = id.unwrap_or_default();
                let withdrawal = grants::withdraw(app, &id).await?.collect().await?;
                let withdrawal: crate::wire::Withdrawal = serde_json::from_slice(&withdrawal)?;
                out.done(&withdrawal, format!("Withdrew {id}."))?;
                let effects = [withdrawal.in_flight, withdrawal.completed].concat();
                if !out.json && !effects.is_empty() {
                    output::say("These stand, or may still happen:")?;
                    out.list(ATTEMPTS, &effects).await?;
                }
            }
        }
        Ok(())
    }
}

#[derive(Subcommand)]
pub enum Attempt {
    /// List attempts whose outcome is unknown, oldest first
    List {
        /// Only this service's
        #[arg(long, value_name = "ID")]
        service: Option<String>,
    },
    /// Show an attempt
    Show { id: String },
    /// Say what became of an attempt that its service never settled
    Settle {
        id: String,
        #[arg(long, value_enum)]
        state: Settled,
        /// How you know. It goes on the receipt
        #[arg(long)]
        reason: String,
        /// The service's name for the booking
        #[arg(long)]
        reference: Option<String>,
        /// What was really charged, as in "EUR 990.00"
        #[arg(long, value_parser = |typed: &str| typed_money(typed, None))]
        total: Option<Money>,
    },
}

impl Administer for Attempt {
    async fn run(self, app: &Arc<App>, out: Output) -> anyhow::Result<()> {
        match self {
            Self::List { service } => {
                let page = async |after| {
                    let (service, limit) = (service.clone(), Some(LARGEST_PAGE));
                    grants::unknown_attempts(
                        app,
                        &WhichAttempts {
                            service,
                            after,
                            limit,
                        },
                    )
                    .await
                };
                out.pages(ATTEMPTS, page).await?;
            }
            Self::Show { id } => out.record(&grants::attempt(app, &id).await?)?,
            Self::Settle {
                id,
                state,
                reason,
                reference,
                total,
            } => {
                let total = total.map(Money::into);
                let said = Settlement {
                    state,
                    reason,
                    reference,
                    total,
                };
                out.done(
                    &grants::settle(app, &id, said).await?,
                    format!("Settled {id}."),
                )?;
            }
        }
        Ok(())
    }
}

pub async fn audit(app: &App, which: audit::Which) -> anyhow::Result<()> {
    let mut trail = Trail::open(app, which).await?;
    while let Some(events) = trail.next(app).await? {
        output::lines(&events)?;
    }
    Ok(())
}
