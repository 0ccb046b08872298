//! Backing up and restoring a SQLite database.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use serde::Serialize;

use crate::app::App;
use crate::authority::restore;
use crate::clock::Clock;
use crate::config::Config;
use crate::store::Location;
use crate::store::files::{self, InUse};

#[derive(Serialize)]
pub struct Restored {
    pub grants_ended: u64,
    /// Signing keys that were made after the backup, and taken from the database that it replaced.
    pub keys_kept: usize,
    /// Where that database now is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaced: Option<String>,
}

/// Writes a checked copy of the database, as it is at one moment, while the server runs. The file
/// appears whole or not at all, and only its owner can read it. Returns its size in bytes.
pub async fn back_up(config: &Config, to: &Path) -> anyhow::Result<u64> {
    let database = sqlite(config, "back it up with pg_dump or pg_basebackup")?;
    ensure!(
        database.try_exists()?,
        "there is no database at {}",
        database.display()
    );
    ensure!(
        !to.try_exists()?,
        "{} already exists; name a new file",
        to.display()
    );
    let _in_use = InUse::share(&config.database).await?;
    let cannot_write = || format!("cannot write {}", to.display());
    let copy = tempfile::NamedTempFile::new_in(files::folder(to)).with_context(cannot_write)?;
    files::copy(database, copy.path(), true)
        .await
        .with_context(cannot_write)?;
    files::check(copy.path())
        .await
        .context("the copy is damaged")?;
    copy.as_file().sync_all()?;
    let file = copy.persist_noclobber(to).with_context(cannot_write)?;
    files::sync_folder(to)?;
    Ok(file.metadata()?.len())
}

/// Replaces the database with a backup in which everything live has been ended. All the work is
/// done on a copy, so a failure changes neither the database nor the backup.
pub async fn restore(
    mut config: Config,
    backup: &Path,
    administrator: &str,
) -> anyhow::Result<Restored> {
    let fix = "restore it with its own tools, then run `mandated after-restore`";
    let database = sqlite(&config, fix)?.to_owned();
    let name = backup.display();
    let source = backup
        .canonicalize()
        .with_context(|| format!("cannot read {name}"))?;
    ensure!(
        database.canonicalize().ok() != Some(source),
        "{name} is the database itself; name a backup"
    );
    let _alone = InUse::alone(&database)?;
    let usable = async { files::check(backup).await.and(files::keys(backup).await) };
    if let Err(error) = usable.await {
        let cause = error.root_cause();
        bail!("{name} is not a whole backup of a mandated database: {cause}");
    }

    let workshop = tempfile::tempdir_in(files::folder(&database))?;
    let copy = workshop.path().join("restored.db");
    crate::secret::create_file(&copy, b"")?;
    files::copy(backup, &copy, false)
        .await
        .context("cannot copy the backup")?;
    config.database = Location::Sqlite(copy.clone());
    let app = App::attach(config, Clock::default()).await;
    let app = app
        .with_context(|| format!("cannot restore {name}"))?
        .acting_as(administrator);
    // With no key file at all, `mandated key reset` can follow. With another, this is the wrong backup.
    if app.config.key_file.exists() {
        app.vault
            .require_unlocked()
            .with_context(|| format!("cannot restore {name}"))?;
    }
    // Often the database is being replaced because it cannot be read.
    let later_keys = files::keys(&database).await.unwrap_or_default();
    let keys_kept = restore::adopt_keys(&app.authority, later_keys).await?;
    let grants_ended = restore::end_everything(&app.authority).await?;
    app.store.close().await;

    let aside = aside(&database);
    let moved = files::install(&copy, &database, &aside).await?;
    Ok(Restored {
        grants_ended,
        keys_kept,
        replaced: moved.then(|| aside.display().to_string()),
    })
}

fn aside(database: &Path) -> PathBuf {
    let time = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%3fZ");
    database.with_added_extension(format!("replaced-{time}"))
}

fn sqlite<'a>(config: &'a Config, instead: &str) -> anyhow::Result<&'a Path> {
    match &config.database {
        Location::Sqlite(path) => Ok(path),
        Location::Postgres(_) => bail!("`database` is PostgreSQL; {instead}"),
    }
}
