//! `mandated agent` and `mandated service`.

use std::path::PathBuf;
use std::sync::Arc;

use clap::{Args, Subcommand};
use serde_json::{Map, Value};

use super::output::{self, Columns, Output};
use super::{Administer, input};
use crate::admin::clients::{self, AgentSettings, Kind, ServiceSettings, Settings};
use crate::app::App;
use crate::grant::policy::TokenFormat;

#[derive(Subcommand)]
pub enum Client<F: Flags> {
    /// List all
    List,
    /// Show one
    Show { id: String },
    /// Add one, and print its secret
    Add {
        id: String,
        #[command(flatten)]
        flags: F,
    },
    /// Change one that does not come from the configuration file
    Change {
        id: String,
        #[command(flatten)]
        flags: F,
    },
    /// Print a new secret, while the old one works a little longer
    RotateSecret {
        id: String,
        /// How long the old one works. With 0, it and its tokens end at once [default: 24h]
        #[arg(long, value_name = "TIME", value_parser = input::seconds)]
        overlap: Option<u32>,
    },
    /// Stop one and withdraw all that it holds
    Disable { id: String },
    /// Let a disabled one authenticate again
    Enable { id: String },
}

/// The flags that make one kind of client's settings.
pub trait Flags: Args {
    type Settings: Settings;
    const COLUMNS: &Columns;

    fn settings(self) -> anyhow::Result<Self::Settings>;
}

impl<F: Flags> Administer for Client<F> {
    fn adds(&self) -> bool {
        matches!(self, Self::Add { .. })
    }

    async fn run(self, app: &Arc<App>, out: Output) -> anyhow::Result<()> {
        let kind = F::Settings::KIND;
        let (client, sentence) = match self {
            Self::List => return out.list(F::COLUMNS, &clients::list(app, kind).await?).await,
            Self::Show { id } => return Ok(out.record(&clients::show(app, kind, &id).await?)?),
            Self::Add { id, flags } => (
                clients::add(app, &id, &flags.settings()?).await?,
                format!("Added {id}."),
            ),
            Self::Change { id, flags } => (
                clients::change(app, &id, &flags.settings()?).await?,
                format!("Changed {id}."),
            ),
            Self::RotateSecret { id, overlap } => {
                let client = clients::rotate_secret(app, kind, &id, overlap).await?;
                let sentence = match client.old_secrets_until.last() {
                    Some(end) => format!("The old secret of {id} works until {end}."),
                    None => format!("The old secret of {id} no longer works."),
                };
                (client, sentence)
            }
            Self::Disable { id } => {
                let sentence = match kind {
                    Kind::Agent => format!("Disabled {id}, and withdrew all that it held."),
                    Kind::Service => {
                        format!("Disabled {id}. It can no longer check tokens or report outcomes.")
                    }
                };
                (clients::disable(app, kind, &id).await?, sentence)
            }
            Self::Enable { id } => (
                clients::enable(app, kind, &id).await?,
                format!("Enabled {id}."),
            ),
        };
        out.done(&client, sentence)?;
        if let Some(secret) = client.secret.filter(|_| !out.json) {
            output::say(format!("Its secret, which is not shown again: {secret}"))?;
        }
        Ok(())
    }
}

#[derive(Args)]
pub struct CommonFlags {
    /// What people see it called
    #[arg(long)]
    name: Option<String>,
    /// A JSON file of its public keys, in place of a secret
    #[arg(long, value_name = "FILE")]
    jwks: Option<PathBuf>,
    /// Allow tokens that anyone who steals them can use
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    danger_allow_bearer: Option<bool>,
}

impl CommonFlags {
    fn jwks(&self) -> anyhow::Result<Option<Map<String, Value>>> {
        self.jwks
            .as_deref()
            .map(|path| input::json(path, "a JWKS"))
            .transpose()
    }
}

#[derive(Args)]
pub struct AgentFlags {
    /// Its whole ceiling, as in hotel_booking:search,hold. Repeat it for each type
    #[arg(long, value_name = "TYPE:ACTIONS", value_parser = ceiling_entry, conflicts_with = "ceiling")]
    allow: Option<Vec<Map<String, Value>>>,
    /// Its whole ceiling, with any bounds, from a JSON file or - for standard input
    #[arg(long, value_name = "FILE")]
    ceiling: Option<PathBuf>,
    /// Where people return after consent. Repeat it for each
    #[arg(long = "redirect-uri", value_name = "URI")]
    redirect_uris: Option<Vec<String>>,
    /// It has no credentials, as on a person's own device
    #[arg(long)]
    public: bool,
    /// Hold it to the FAPI 2.0 Security Profile
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    fapi: Option<bool>,
    #[command(flatten)]
    common: CommonFlags,
}

impl Flags for AgentFlags {
    type Settings = AgentSettings;
    const COLUMNS: &Columns = &[
        ("ID", "id"),
        ("STATE", "state"),
        ("SOURCE", "source"),
        ("AUTHENTICATION", "authentication"),
        ("NAME", "name"),
    ];

    fn settings(self) -> anyhow::Result<AgentSettings> {
        let ceiling = self
            .ceiling
            .map(|path| input::json(&path, "a list of entries"));
        Ok(AgentSettings {
            jwks: self.common.jwks()?,
            name: self.common.name,
            redirect_uris: self.redirect_uris,
            ceiling: ceiling.transpose()?.or(self.allow),
            public: self.public.then_some(true),
            danger_allow_bearer: self.common.danger_allow_bearer,
            fapi: self.fapi,
        })
    }
}

#[derive(Args)]
pub struct ServiceFlags {
    /// The audience of its tokens, as in `https://hotels.example`
    #[arg(long, value_name = "URL")]
    resource: Option<String>,
    /// All the types that it accepts, with commas between them
    #[arg(long, value_delimiter = ',')]
    types: Option<Vec<String>>,
    /// opaque or jwt
    #[arg(long, value_name = "FORMAT", value_parser = token_format)]
    token_format: Option<TokenFormat>,
    #[command(flatten)]
    common: CommonFlags,
}

impl Flags for ServiceFlags {
    type Settings = ServiceSettings;
    const COLUMNS: &Columns = &[
        ("ID", "id"),
        ("STATE", "state"),
        ("SOURCE", "source"),
        ("RESOURCE", "resource"),
        ("TYPES", "types"),
    ];

    fn settings(self) -> anyhow::Result<ServiceSettings> {
        let trimmed =
            |names: Vec<String>| names.iter().map(|name| name.trim().to_owned()).collect();
        Ok(ServiceSettings {
            jwks: self.common.jwks()?,
            name: self.common.name,
            resource: self.resource,
            types: self.types.map(trimmed),
            token_format: self.token_format,
            danger_allow_bearer: self.common.danger_allow_bearer,
        })
    }
}

fn ceiling_entry(typed: &str) -> Result<Map<String, Value>, &'static str> {
    let (name, actions) = typed
        .split_once(':')
        .ok_or("write TYPE:ACTIONS, as in hotel_booking:search,hold")?;
    let actions = actions.split(',').map(str::trim).collect();
    Ok(Map::from_iter([
        ("type".to_owned(), name.trim().into()),
        ("actions".to_owned(), actions),
    ]))
}

fn token_format(typed: &str) -> serde_json::Result<TokenFormat> {
    serde_json::from_value(typed.into())
}
