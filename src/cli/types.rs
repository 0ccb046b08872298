//! `mandated type`. Only `add`, `remove` and `list` open the database.

use std::path::{Path, PathBuf};

use clap::Subcommand;
use serde_json::{Map, json};

use super::output::{self, Output};
use super::{ConfigFile, trial::Trial};
use crate::app::App;
use crate::authority::registry;
use crate::config;
use crate::terms::{Catalog, Type};

#[derive(Subcommand)]
pub enum Command {
    /// Check type files, and print what each declares. With --json, print their JSON Schemas
    Check {
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
    },
    /// Print what a person would read about an entry, and what the gate would decide. Needs no server
    Try(Trial),
    /// List the types that agents can ask for
    List,
    /// Add a type on every node, with no restart, in place of any of its name that was added before
    Add { file: PathBuf },
    /// Remove a type that was added. Its grants can do nothing until it is added again
    Remove { name: String },
}

impl Command {
    pub async fn run(self, config: &ConfigFile, out: Output) -> anyhow::Result<()> {
        match self {
            Self::Check { files } => check(&files, out),
            Self::Try(trial) => trial.run(out),
            Self::List => config.with(async |app| list(app, out).await).await,
            Self::Add { file } => {
                let ty = load(&file)?;
                config
                    .open(true, async |app| add(app, &ty, out).await)
                    .await
            }
            Self::Remove { name } => {
                config
                    .with(async |app| Ok(registry::remove_type(&app.authority, &name).await?))
                    .await?;
                Ok(out.done(&json!({"name": name}), format!("Removed {name}."))?)
            }
        }
    }
}

pub(super) fn load(file: &Path) -> anyhow::Result<Type> {
    config::type_file(file).map_err(anyhow::Error::msg)
}

fn check(files: &[PathBuf], out: Output) -> anyhow::Result<()> {
    let types = files.iter().map(|file| load(file));
    let types = types.collect::<Result<Vec<_>, _>>()?;
    let names: Vec<_> = types.iter().map(|ty| ty.name().to_owned()).collect();
    let catalog = Catalog::new(types)?;
    let types = names.iter().filter_map(|name| catalog.get(name));
    if out.json {
        let schemas = types.map(|ty| (ty.name().to_owned(), ty.schema()));
        return Ok(output::pretty(&Map::from_iter(schemas))?);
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

async fn list(app: &App, out: Output) -> anyhow::Result<()> {
    let (policy, built_in) = (app.store.policy().await?, Catalog::new(Vec::new())?);
    let types = policy.catalog().iter().map(|ty| {
        let is_in = |catalog: &Catalog| catalog.iter().any(|own| own.digest() == ty.digest());
        let source = match (is_in(&built_in), is_in(&app.config.catalog)) {
            (true, _) => "built_in",
            (false, true) => "file",
            (false, false) => "added",
        };
        json!({"name": ty.name(), "label": ty.label(), "source": source})
    });
    let columns = [("NAME", "name"), ("LABEL", "label"), ("SOURCE", "source")];
    out.list(&columns, &Vec::from_iter(types)).await
}

async fn add(app: &App, ty: &Type, out: Output) -> anyhow::Result<()> {
    let name = ty.name();
    let replaces = app.store.policy().await?.catalog().get(name).is_some();
    registry::add_type(&app.authority, ty).await?;
    let sentence = match replaces {
        true => format!("Replaced {name}. Grants keep the version that they were approved under."),
        false => {
            format!("Added {name}. Now add it to a service's types and to an agent's ceiling.")
        }
    };
    Ok(out.done(&json!({"name": name, "replaced": replaces}), sentence)?)
}
