//! `mandated key`: the signing keys, and the key file that seals them.

use std::sync::Arc;

use anyhow::{Context, ensure};
use clap::Subcommand;
use serde_json::json;

use super::output::{self, Columns, Output};
use super::{Administer, input};
use crate::admin::{key_file, keys};
use crate::app::App;
use crate::config::Config;
use crate::secret::Vault;

const KEYS: &Columns = &[
    ("KID", "kid"),
    ("STATE", "state"),
    ("SIGNS FROM", "signs_from"),
];

#[derive(Subcommand)]
pub enum Key {
    /// List the signing keys
    List,
    /// Publish a new signing key. Old ones stay published, so that receipts still verify
    Rotate {
        /// How long it is published before it signs. Longer than anyone caches /jwks [default: 24h]
        #[arg(long, value_name = "TIME", value_parser = input::seconds)]
        notice: Option<u32>,
    },
    /// Take a stolen signing key out of /jwks, so that nothing it signed verifies
    Revoke {
        #[arg(allow_hyphen_values = true)]
        kid: String,
    },
    /// Move from `previous_key_file` to `key_file`. The first run makes the new file
    Reseal,
    /// Go on with a new `key_file` when the old one is lost
    Reset {
        /// Go ahead. Authenticator apps and recovery codes stop working
        #[arg(long)]
        yes: bool,
    },
}

impl Administer for Key {
    async fn run(self, app: &Arc<App>, out: Output) -> anyhow::Result<()> {
        match self {
            Self::List => out.list(KEYS, &keys::list(app).await?).await?,
            Self::Rotate { notice } => {
                let key = keys::rotate(app, notice).await?;
                out.done(
                    &key,
                    format!("Published {}. It signs from {}.", key.kid, key.signs_from),
                )?;
            }
            Self::Revoke { kid } => {
                let key = keys::revoke(app, &kid).await?;
                let sentence = "Have services fetch /jwks again. Receipts that it signed can be downloaded anew.";
                out.done(&key, format!("Revoked {kid}. {sentence}"))?;
            }
            Self::Reseal => reseal(app, out).await?,
            Self::Reset { yes } => reset(app, out, yes).await?,
        }
        Ok(())
    }
}

async fn reseal(app: &App, out: Output) -> anyhow::Result<()> {
    let Config {
        key_file,
        previous_key_file,
        ..
    } = &*app.config;
    let fix =
        "rename `key_file` to `previous_key_file` in the configuration, and name a new `key_file`";
    let previous = previous_key_file.as_ref().context(fix)?;
    let name = key_file.display();
    if !key_file.try_exists()? {
        // Nodes that still run with only the old file could not open what we sealed now.
        Vault::create(key_file).with_context(|| format!("cannot make {name}"))?;
        let next = "Restart every node with it and this configuration, then run this again.";
        return Ok(out.done(
            &json!({"made": name.to_string()}),
            format!("Made {name}. {next}"),
        )?);
    }
    let secrets = key_file::reseal(app).await?;
    let sentence = format!(
        "Sealed {secrets} secrets anew. Remove `previous_key_file`, and keep {} only for as long as older backups.",
        previous.display()
    );
    Ok(out.done(&json!({"resealed": secrets}), sentence)?)
}

async fn reset(app: &App, out: Output, yes: bool) -> anyhow::Result<()> {
    ensure!(
        app.config.previous_key_file.is_none(),
        "with a `previous_key_file`, run `mandated key reseal`; if that file is lost, remove the setting"
    );
    ensure!(
        app.vault.require_unlocked().is_err(),
        "`key_file` works; to replace it, see `mandated key reseal`"
    );
    ensure!(
        yes,
        "this gives up the signing keys, authenticator apps and recovery codes; add --yes to go ahead"
    );
    let stranded = key_file::reset(app).await?;
    let name = app.config.key_file.display();
    let sentence = format!(
        "A new key signs from now on, sealed by {name}. Restart every node with that file."
    );
    out.done(&json!({"need_new_factors": stranded}), sentence)?;
    if !stranded.is_empty() {
        let fix = "Make sure that it is they who ask, then run `mandated user reset-factors NAME`.";
        output::note(format!(
            "These people have lost their only second factor: {}\n{fix}",
            stranded.join(", ")
        ));
    }
    Ok(())
}
