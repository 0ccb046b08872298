//! `mandated config check` and `type check`. Neither opens the database or writes a file.

use std::path::PathBuf;

use anyhow::Context;
use clap::Subcommand;
use serde_json::json;

use super::ConfigFile;
use super::output::{self, Output};
use crate::admin::clients::Kind;
use crate::config;
use crate::secret::Vault;
use crate::store::Location;
use crate::terms::Catalog;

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

#[derive(Subcommand)]
pub enum Type {
    /// Check type files, and print what each declares. With --json, print their JSON Schemas
    Check {
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        #[command(flatten)]
        out: Output,
    },
}

impl Type {
    pub fn run(self) -> anyhow::Result<()> {
        let Self::Check { files, out } = self;
        let load = |path: &PathBuf| config::type_file(path).map_err(anyhow::Error::msg);
        let types = files.iter().map(load).collect::<Result<Vec<_>, _>>()?;
        let names: Vec<_> = types.iter().map(|ty| ty.name().to_owned()).collect();
        let catalog = Catalog::new(types)?;
        let types = names.iter().filter_map(|name| catalog.get(name));
        if out.json {
            let schemas = types.map(|ty| (ty.name().to_owned(), ty.schema()));
            return Ok(output::pretty(&serde_json::Map::from_iter(schemas))?);
        }
        for ty in types {
            output::say(format!("The type {} is valid: {}", ty.name(), ty.label()))?;
            for action in ty.actions() {
                let class = json!(action.class);
                let class = class.as_str().unwrap_or_default();
                output::say(format!("  {} ({class}): {}", action.name, action.label))?;
            }
        }
        Ok(())
    }
}
