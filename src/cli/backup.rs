//! `mandated backup`, `restore` and `after-restore`.

use std::path::PathBuf;

use anyhow::ensure;
use clap::Args;
use serde_json::json;

use super::output::{self, Output};
use super::{ConfigFile, operator};
use crate::admin::backup;
use crate::authority::restore;

const NOT_KNOWN: &str = "
Everyone is signed out, and receipts now say that they may be incomplete.
The records cannot tell what happened after the backup. Before you let callers in:
  - disable again the people, agents and services that were disabled since
  - lower again any ceiling that was lowered since, and ask people to check their own
  - replace again any secret, password or second factor that was replaced since
  - revoke again any signing key that was revoked since, if `mandated key list` does not say so
  - ask each service what was booked since; those attempts are on no receipt";

#[derive(Args)]
pub struct Files {
    /// The backup
    #[arg(value_name = "FILE")]
    backup: PathBuf,
    #[command(flatten)]
    file: ConfigFile,
    #[command(flatten)]
    out: Output,
}

impl Files {
    pub async fn back_up(self) -> anyhow::Result<()> {
        let config = self.file.load()?;
        let bytes = backup::back_up(&config, &self.backup).await?;
        let (name, key_file) = (self.backup.display(), config.key_file.display());
        let sentence =
            format!("Wrote {name}. To restore it you also need {key_file}; keep the two apart.");
        Ok(self
            .out
            .done(&json!({"file": name.to_string(), "bytes": bytes}), sentence)?)
    }

    pub async fn restore(self) -> anyhow::Result<()> {
        let restored = backup::restore(self.file.load()?, &self.backup, &operator()).await?;
        let mut sentence = format!(
            "Restored {}. {}",
            self.backup.display(),
            ended(restored.grants_ended)
        );
        if let Some(replaced) = &restored.replaced {
            sentence += &format!(" The database that it replaced is now {replaced}.");
        }
        self.out.done(&restored, sentence)?;
        output::note(NOT_KNOWN);
        Ok(())
    }
}

#[derive(Args)]
pub struct AfterRestore {
    /// Go ahead. It cannot be undone
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    file: ConfigFile,
    #[command(flatten)]
    out: Output,
}

impl AfterRestore {
    pub async fn run(self) -> anyhow::Result<()> {
        ensure!(
            self.yes,
            "this ends every live grant and signs everyone out; add --yes to go ahead"
        );
        let grants = self
            .file
            .with(async |app| Ok(restore::end_everything(&app.authority).await?))
            .await?;
        self.out
            .done(&json!({"grants_ended": grants}), ended(grants))?;
        output::note(NOT_KNOWN);
        Ok(())
    }
}

fn ended(grants: u64) -> String {
    format!(
        "Ended {grants} live grant{}.",
        if grants == 1 { "" } else { "s" }
    )
}
