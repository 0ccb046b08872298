//! The commands that change people, agents and attempts.

use std::io::IsTerminal;

use anyhow::{Context, bail};
use clap::{Subcommand, ValueEnum};

use super::ConfigFile;
use crate::authority::{people, registry, settle};
use crate::grant::AttemptId;
use crate::identity::password;
use crate::wire::{Outcome, OutcomeState};

#[derive(Subcommand)]
pub enum User {
    /// Add a person who signs in with a password
    Add {
        name: String,
        /// Read the password from the first line of standard input
        #[arg(long)]
        password_stdin: bool,
        #[command(flatten)]
        file: ConfigFile,
    },
    /// Sign a person out and withdraw all that they granted
    Disable {
        name: String,
        #[command(flatten)]
        file: ConfigFile,
    },
}

impl User {
    pub async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Add {
                name,
                password_stdin,
                file,
            } => {
                let typed = read_password(password_stdin)?;
                let add = async |app: &std::sync::Arc<_>| {
                    Ok(people::add(app, &name, &password::hash(app, &typed).await?).await?)
                };
                println!("Added {}.", file.with(add).await?.name);
            }
            Self::Disable { name, file } => {
                let person = file
                    .with(async |app| Ok(people::disable(app, &name).await?))
                    .await?;
                println!("Disabled {}, and withdrew all their grants.", person.name);
            }
        }
        Ok(())
    }
}

fn read_password(from_stdin: bool) -> anyhow::Result<String> {
    if from_stdin {
        return Ok(std::io::stdin()
            .lines()
            .next()
            .context("standard input has no password")??);
    }
    if !std::io::stdin().is_terminal() {
        bail!("there is no terminal to ask at; pipe the password in, with --password-stdin");
    }
    let password = rpassword::prompt_password("Password: ")?;
    if password != rpassword::prompt_password("Again: ")? {
        bail!("the two passwords differ");
    }
    Ok(password)
}

#[derive(Subcommand)]
pub enum Agent {
    /// Stop an agent and withdraw all that it holds
    Disable {
        id: String,
        #[command(flatten)]
        file: ConfigFile,
    },
}

impl Agent {
    pub async fn run(self) -> anyhow::Result<()> {
        let Self::Disable { id, file } = self;
        file.with(async |app| Ok(registry::disable_agent(app, &id).await?))
            .await?;
        println!("Disabled {id}, and withdrew all that it held.");
        Ok(())
    }
}

#[derive(Subcommand)]
pub enum Attempt {
    /// Say what became of an attempt that its service never settled
    Settle {
        id: AttemptId,
        #[arg(long, value_enum)]
        state: Settled,
        /// How you know. It goes on the receipt
        #[arg(long)]
        reason: String,
        /// The service's name for the booking
        #[arg(long)]
        reference: Option<String>,
        #[command(flatten)]
        file: ConfigFile,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Settled {
    Confirmed,
    Failed,
}

impl Attempt {
    pub async fn run(self) -> anyhow::Result<()> {
        let Self::Settle {
            id,
            state,
            reason,
            reference,
            file,
        } = self;
        let state = match state {
            Settled::Confirmed => OutcomeState::Confirmed,
            Settled::Failed => OutcomeState::Failed,
        };
        let outcome = Outcome {
            state,
            reference,
            total: None,
            reversible_until: None,
        };
        file.with(async |app| Ok(settle::by_operator(app, id, outcome, &reason).await?))
            .await?;
        println!("Settled {id}.");
        Ok(())
    }
}
