//! `mandated receipt`.

use std::path::PathBuf;

use anyhow::Context;
use clap::Subcommand;
use serde_json::value::RawValue;

use super::{ConfigFile, input, output};
use crate::admin::grants;
use crate::authority::receipt::RECEIPT_TYPE;
use crate::jose::{self, KeySet};

#[derive(Subcommand)]
pub enum Command {
    /// Print a grant's receipt as JSON
    Show {
        grant: String,
        /// Print it as a signed JWT
        #[arg(long)]
        signed: bool,
        #[command(flatten)]
        file: ConfigFile,
    },
    /// Check a receipt's signature and print the receipt. It needs no server and no network
    Verify {
        /// The signed receipt, or - for standard input
        #[arg(default_value = "-")]
        receipt: PathBuf,
        /// A saved copy of the server's /jwks. Without it, the keys come from the database
        #[arg(long, value_name = "FILE")]
        jwks: Option<PathBuf>,
        #[command(flatten)]
        file: ConfigFile,
    },
}

#[derive(serde::Deserialize)]
struct Issued {
    iss: serde_json::Value,
}

impl Command {
    pub async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Show {
                grant,
                signed,
                file,
            } => {
                file.with(async |app| {
                    let receipt = grants::receipt(app, &grant, signed).await?;
                    let receipt = String::from_utf8(receipt.collect().await?)?;
                    Ok(if signed {
                        output::say(receipt)
                    } else {
                        print(&receipt)
                    }?)
                })
                .await
            }
            Self::Verify {
                receipt,
                jwks,
                file,
            } => {
                let keys: KeySet = match jwks {
                    Some(path) => input::json(&path, "a JWKS")?,
                    None => file
                        .with(async |app| Ok(app.store.policy().await?.published_keys()))
                        .await
                        .context("name a saved copy of the server's /jwks with --jwks")?,
                };
                let receipt: Box<RawValue> =
                    jose::verify(&input::text(&receipt)?, &keys, Some(RECEIPT_TYPE))
                        .context("the receipt is not valid")?;
                print(receipt.get())?;
                let Issued { iss: issuer } = serde_json::from_str(receipt.get())?;
                output::note(format!(
                    "The signature is valid. The receipt names {issuer} as its issuer."
                ));
                Ok(())
            }
        }
    }
}

/// A receipt can be tens of megabytes, so it is laid out with no tree in between.
fn print(receipt: &str) -> std::io::Result<()> {
    let mut text = serde_json::Deserializer::from_str(receipt);
    output::pretty(&serde_transcode::Transcoder::new(&mut text))
}
