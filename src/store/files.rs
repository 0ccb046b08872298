//! SQLite databases as files: who has one open, copying one, and putting a copy in its place.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use sqlx::sqlite::{SqliteConnectOptions, SqliteConnection};
use sqlx::{ConnectOptions, Connection};

use super::Location;
use crate::grant::policy::StoredKey;

/// SQLite's `user_version` in a backup. A live database has 0.
const BACKUP_MARK: i64 = 1;
/// SQLite's `user_version` in a database file whose latest commits are in its write-ahead log.
pub(super) const NEEDS_LOG: i64 = 2;

/// A lock that every process holds while it has a SQLite database open, and a restore holds alone.
pub struct InUse {
    _lock: Option<File>,
}

impl InUse {
    /// Refuses a backup that was copied into place, and a database that was copied without its
    /// write-ahead log. Either would revive what has ended.
    pub async fn share(location: &Location) -> anyhow::Result<Self> {
        let Location::Sqlite(path) = location else {
            return Ok(Self { _lock: None });
        };
        let lock = Self::take(
            path,
            File::try_lock_shared,
            "a restore is under way; try again when it ends",
        )?;
        if path.try_exists()? {
            let (name, log) = (path.display(), suffixed(path, "-wal"));
            let has_log = || log.metadata().is_ok_and(|log| log.len() > 0);
            // Another process may begin or end its log while we read the mark.
            let had_log = has_log();
            match ask::<i64>(path, "PRAGMA user_version").await?[..] {
                [BACKUP_MARK] => bail!(
                    "{name} is a backup, and would revive withdrawn grants; move it away and pass it to `mandated restore`"
                ),
                [NEEDS_LOG] if !had_log && !has_log() => bail!(
                    "{name} was copied without {}, which holds its latest writes, and would revive withdrawn grants; \
                     put that file beside it, or move it away and pass it to `mandated restore`",
                    log.display()
                ),
                _ => {}
            }
        }
        Ok(lock)
    }

    pub fn alone(path: &Path) -> anyhow::Result<Self> {
        Self::take(
            path,
            File::try_lock,
            "the database is in use; stop the server first",
        )
    }

    fn take(
        path: &Path,
        lock: fn(&File) -> Result<(), TryLockError>,
        busy: &str,
    ) -> anyhow::Result<Self> {
        let path = path.with_added_extension("in-use");
        let file =
            File::create(&path).with_context(|| format!("cannot write {}", path.display()))?;
        match lock(&file) {
            Ok(()) => Ok(Self { _lock: Some(file) }),
            Err(TryLockError::WouldBlock) => bail!("{busy}"),
            Err(TryLockError::Error(error)) => Err(error.into()),
        }
    }
}

async fn connect(path: &Path, read_only: bool) -> sqlx::Result<SqliteConnection> {
    let options = SqliteConnectOptions::new()
        .filename(path)
        .read_only(read_only);
    options.disable_statement_logging().connect().await
}

/// The first column of a query that changes nothing.
async fn ask<T>(path: &Path, sql: &'static str) -> sqlx::Result<Vec<T>>
where
    T: for<'r> sqlx::Decode<'r, sqlx::Sqlite> + sqlx::Type<sqlx::Sqlite> + Send + Unpin,
{
    let mut conn = connect(path, true).await?;
    let answer = sqlx::query_scalar(sql).fetch_all(&mut conn).await;
    conn.close().await?;
    answer
}

/// Oldest first. Fails unless `path` is one of our databases.
pub async fn keys(path: &Path) -> anyhow::Result<Vec<StoredKey>> {
    let records: Vec<String> =
        ask(path, "SELECT record FROM signing_keys ORDER BY signs_from").await?;
    ensure!(!records.is_empty(), "it has no signing key");
    Ok(records
        .iter()
        .map(|record| serde_json::from_str(record))
        .collect::<Result<_, _>>()?)
}

/// Reads every page and index.
pub async fn check(path: &Path) -> anyhow::Result<()> {
    let found: Vec<String> = ask(path, "PRAGMA integrity_check(1)").await?;
    ensure!(found == ["ok"], "{}", found.concat());
    Ok(())
}

/// Fills the empty file `to` with `from` as it is at one moment. Writers to `from` do not wait.
pub async fn copy(from: &Path, to: &Path, as_backup: bool) -> anyhow::Result<()> {
    let target = std::path::absolute(to)?;
    let target = target.to_str().context("SQLite needs a path in UTF-8")?;
    let mut conn = connect(from, true).await?;
    sqlx::query("VACUUM INTO $1")
        .bind(target)
        .execute(&mut conn)
        .await?;
    conn.close().await?;

    let mark = if as_backup { BACKUP_MARK } else { 0 };
    let mut conn = connect(to, false).await?;
    let sql = sqlx::AssertSqlSafe(format!("PRAGMA user_version = {mark}"));
    sqlx::query(sql).execute(&mut conn).await?;
    Ok(conn.close().await?)
}

/// Moves the database `new` to `path`. Whatever was there is first moved to `aside`; returns whether
/// anything was. A crash between the two leaves no database at all, which allows nothing.
pub async fn install(new: &Path, path: &Path, aside: &Path) -> anyhow::Result<bool> {
    let mut conn = connect(new, false).await?;
    let checkpoint = sqlx::query_scalar("PRAGMA wal_checkpoint(TRUNCATE)");
    let busy: i64 = checkpoint.fetch_one(&mut conn).await?;
    conn.close().await?;
    ensure!(busy == 0, "the restored copy is still being written");

    let mut moves = Vec::new();
    for suffix in ["", "-wal", "-shm"] {
        let (from, to) = (suffixed(path, suffix), suffixed(aside, suffix));
        ensure!(
            !to.try_exists()?,
            "{} is in the way; try again",
            to.display()
        );
        if from.try_exists()? {
            moves.push((from, to));
        }
    }
    for (from, to) in &moves {
        std::fs::rename(from, to)?;
    }
    std::fs::rename(new, path)?;
    sync_folder(path)?;
    Ok(!moves.is_empty())
}

/// The folder that holds `path`.
pub fn folder(path: &Path) -> &Path {
    let parent = path
        .parent()
        .filter(|parent| !parent.as_os_str().is_empty());
    parent.unwrap_or(Path::new("."))
}

/// Makes the name of a file durable.
pub fn sync_folder(path: &Path) -> std::io::Result<()> {
    if cfg!(unix) {
        File::open(folder(path))?.sync_all()?;
    }
    Ok(())
}

fn suffixed(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}
