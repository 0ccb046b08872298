//! `mandated receipt verify`, which needs no server and no network.

use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::Subcommand;

use super::ConfigFile;
use crate::authority::status::RECEIPT_TYPE;
use crate::jose::{self, KeySet};

#[derive(Subcommand)]
pub enum Command {
    /// Check a receipt's signature and print the receipt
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

impl Command {
    pub async fn run(self) -> anyhow::Result<()> {
        let Self::Verify {
            receipt,
            jwks,
            file,
        } = self;
        let keys: KeySet = match jwks {
            Some(path) => serde_json::from_str(&read(&path)?)
                .with_context(|| format!("{} is not a JWKS", path.display()))?,
            None => {
                let keys = file.with(async |app| Ok(app.store.policy().await?.published_keys()));
                keys.await
                    .context("name a saved copy of the server's /jwks with --jwks")?
            }
        };
        let receipt: serde_json::Value = jose::verify(&read(&receipt)?, &keys, Some(RECEIPT_TYPE))
            .context("the receipt is not valid")?;
        println!("{receipt:#}");
        eprintln!(
            "The signature is valid. The receipt names {} as its issuer.",
            receipt["iss"]
        );
        Ok(())
    }
}

fn read(path: &Path) -> anyhow::Result<String> {
    let text = if path == Path::new("-") {
        std::io::read_to_string(std::io::stdin())
    } else {
        std::fs::read_to_string(path)
    };
    let text = text.with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').trim().to_owned())
}
