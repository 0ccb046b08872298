//! `mandated config check`. It neither opens the database nor writes a file.

use anyhow::Context;
use clap::Subcommand;
use serde_json::json;

use super::ConfigFile;
use super::output::{self, Output};
use crate::admin::clients::Kind;
use crate::secret::Vault;
use crate::store::Location;

#[derive(Subcommand)]
pub enum Config {
    /// Check the configuration and the files that it names, and print what it sets up
    Check {
        #[command(flatten)]
        file: ConfigFile,
        #[command(flatten)]
        out: Output,
    },
}

impl Config {
    pub fn run(self) -> anyhow::Result<()> {
        let Self::Check { file, out } = self;
        let config = file.load()?;
        let (name, key_file) = (file.path.display(), &config.key_file);
        if key_file.exists() {
            Vault::open(key_file)
                .with_context(|| format!("{name}: `key_file`: {}", key_file.display()))?;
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
