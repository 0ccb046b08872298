//! `mandated config`. A plain check neither opens the database nor writes a file.

use anyhow::Context;
use clap::Subcommand;
use serde_json::json;

use super::ConfigFile;
use super::output::{self, Output};
use crate::admin::clients::Kind;
use crate::authority::file::{IfSuspect, Plan};
use crate::authority::{self, Rejection};
use crate::secret::Vault;
use crate::store::Location;

#[derive(Subcommand)]
pub enum Config {
    /// Check the configuration and the files that it names, and print what it sets up
    Check {
        /// Print instead what it would change in the database, and fail if `serve` would refuse it
        #[arg(long)]
        changes: bool,
        #[command(flatten)]
        file: ConfigFile,
        #[command(flatten)]
        out: Output,
    },
    /// Apply the file's agents, services and strangers on every node now, as `serve` does at its start
    Apply {
        /// Even if it brings back something that was replaced, or ends live grants for good
        #[arg(long)]
        yes: bool,
        #[command(flatten)]
        file: ConfigFile,
        #[command(flatten)]
        out: Output,
    },
}

impl Config {
    pub async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Check {
                changes: false,
                file,
                out,
            } => Self::summarise(&file, out),
            Self::Check {
                changes: true,
                file,
                out,
            } => {
                let plan = file
                    .with(async |app| Ok(authority::file::preview(&app.authority).await?))
                    .await?;
                Self::print(&plan, "It would", out)?;
                anyhow::ensure!(
                    plan.objections.is_empty(),
                    Rejection::SuspectFile(plan.objections.join("; "))
                );
                Ok(())
            }
            Self::Apply { yes, file, out } => {
                let if_suspect = if yes {
                    IfSuspect::Apply
                } else {
                    IfSuspect::Refuse
                };
                let plan = file
                    .with(async |app| Ok(authority::file::apply(&app.authority, if_suspect).await?))
                    .await?;
                Self::print(&plan, "Done", out)
            }
        }
    }

    fn print(plan: &Plan, heading: &str, out: Output) -> anyhow::Result<()> {
        if out.json {
            output::pretty(plan)?;
        } else if plan.changes.is_empty() {
            output::say("The database already agrees with the file.")?;
        } else {
            output::say(format!("{heading}:"))?;
            plan.changes
                .iter()
                .try_for_each(|change| output::say(format!("  {change}")))?;
        }
        Ok(())
    }

    fn summarise(file: &ConfigFile, out: Output) -> anyhow::Result<()> {
        let config = file.load()?;
        let (name, key_file) = (file.path.display(), &config.key_file);
        if key_file.exists() {
            Vault::open(key_file)
                .with_context(|| format!("{name}: `key_file`: {}", key_file.display()))?;
        }
        if let Some(previous) = &config.previous_key_file {
            Vault::open(previous)
                .with_context(|| format!("{name}: `previous_key_file`: {}", previous.display()))?;
        }
        let clients = |kind| {
            let of_kind = config
                .clients
                .iter()
                .filter(|client| Kind::of(client) == kind);
            Vec::from_iter(
                of_kind.map(|client| format!("{} ({})", client.id(), client.registration().name)),
            )
        };
        let mut summary = json!({
            "issuer": config.issuer,
            "listen": config.listen,
            "database": match config.database {
                Location::Sqlite(_) => "SQLite",
                Location::Postgres(_) => "PostgreSQL",
            },
            "types": Vec::from_iter(config.catalog.iter().map(|ty| ty.name())),
            "services": clients(Kind::Service),
            "agents": clients(Kind::Agent),
        });
        if let Some(admin) = &config.admin {
            summary["admin_listen"] = json!(admin.listen);
        }
        if !out.json {
            output::say("The configuration is valid.")?;
        }
        Ok(out.record(&summary)?)
    }
}
