//! `mandated user`.

use std::sync::Arc;

use clap::Subcommand;

use super::Administer;
use super::input::Password;
use super::output::{Columns, Output};
use crate::admin::LARGEST_PAGE;
use crate::admin::people::{self, Which};
use crate::app::App;
use crate::identity::factors;

const COLUMNS: &Columns = &[
    ("NAME", "name"),
    ("STATE", "state"),
    ("PASSWORD", "has_password"),
    ("ADDED", "created_at"),
    ("ID", "id"),
];

#[derive(Subcommand)]
pub enum User {
    /// List people
    List,
    /// Show a person, their own ceilings and their unknown attempts
    Show { name: String },
    /// Add a person who signs in with a password
    Add {
        name: String,
        #[command(flatten)]
        password: Password,
    },
    /// Replace a forgotten password, and sign the person out
    SetPassword {
        name: String,
        #[command(flatten)]
        password: Password,
    },
    /// Remove a person's passkeys, authenticator app and recovery codes, and sign them out
    ResetFactors { name: String },
    /// Sign a person out and withdraw all that they granted
    Disable { name: String },
    /// Let a disabled person sign in again
    Enable { name: String },
    /// Disable a person for good, delete their credentials and free their name
    Offboard { name: String },
}

impl Administer for User {
    fn adds(&self) -> bool {
        matches!(self, Self::Add { .. })
    }

    async fn run(self, app: &Arc<App>, out: Output) -> anyhow::Result<()> {
        match self {
            Self::List => {
                let limit = Some(LARGEST_PAGE);
                let page = async |after| people::list(app, &Which { after, limit }).await;
                out.pages(COLUMNS, page).await?;
            }
            Self::Show { name } => out.record(&people::show(app, &name).await?)?,
            Self::Add { name, password } => {
                let person = people::add(app, &name, &password.read()?).await?;
                out.done(&person, format!("Added {}.", person.name))?;
            }
            Self::SetPassword { name, password } => {
                let person = people::set_password(app, &name, &password.read()?).await?;
                let name = &person.name;
                out.done(
                    &person,
                    format!("Signed {name} out and set their password. Ask them to change it."),
                )?;
            }
            Self::ResetFactors { name } => {
                let id = factors::reset(&app.identity, &name).await?.to_string();
                let person = people::show(app, &id).await?.person;
                let name = &person.name;
                let sentence =
                    format!("Signed {name} out. Their password alone now signs them in.");
                out.done(&person, sentence)?;
            }
            Self::Disable { name } => {
                let person = people::disable(app, &name).await?;
                out.done(
                    &person,
                    format!("Disabled {}, and withdrew all their grants.", person.name),
                )?;
            }
            Self::Enable { name } => {
                let person = people::enable(app, &name).await?;
                out.done(
                    &person,
                    format!("Enabled {}. What was withdrawn stays so.", person.name),
                )?;
            }
            Self::Offboard { name } => {
                let left = people::offboard(app, &name).await?;
                let (name, id) = (&left.person.name, &left.person.id);
                let mut sentence = format!("Offboarded {name}. Their records stay under {id}.");
                if !left.unknown_attempts.is_empty() {
                    sentence += &format!(
                        " Some attempts are unknown: `mandated user show {id}` lists them."
                    );
                }
                out.done(&left, sentence)?;
            }
        }
        Ok(())
    }
}
