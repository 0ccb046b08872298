//! Opening a database: durable settings, and the migrations.

use std::path::{Path, PathBuf};
use std::time::Duration;

use sqlx::migrate::{Migrate, Migration, MigrationType, Migrator};
use sqlx::postgres::{PgConnectOptions, PgConnection, PgPoolOptions, PgSslMode};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection, SqlSafeStr};

use super::Result;
use super::checkpoint::LOG_PAGES;
use super::db::{LOCK_TIMEOUT, Pool};

/// The reader and the writer keep one each. The rest serve pages and reports.
pub(super) const CONNECTIONS: u32 = 8;

/// Which database to use.
#[derive(Clone)]
pub enum Location {
    Sqlite(PathBuf),
    Postgres(Box<PgConnectOptions>),
}

impl Location {
    /// Reads a `sqlite://` path, which is relative to `folder`, or a `postgres://` URL.
    pub fn parse(url: &str, folder: &Path) -> std::result::Result<Self, String> {
        if let Some(path) = url
            .strip_prefix("sqlite://")
            .or(url.strip_prefix("sqlite:"))
        {
            if path.is_empty() || path.contains(":memory:") || path.contains('?') {
                return Err("name a file and no options, as in \"sqlite://mandated.db\"".into());
            }
            return Ok(Self::Sqlite(folder.join(path)));
        }
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err("write \"sqlite://FILE\" or \"postgres://USER@HOST/DATABASE\"".into());
        }
        check_parameters(url)?;
        let options: PgConnectOptions = url.parse().map_err(|error| format!("{error}"))?;
        let host = options.get_host().trim_matches(['[', ']']);
        let local = options.get_socket().is_some()
            || host.starts_with('/')
            || host == "localhost"
            || host
                .parse()
                .is_ok_and(|ip: std::net::IpAddr| ip.is_loopback());
        // The driver's default, `prefer`, accepts any certificate or none.
        let unstated =
            matches!(options.get_ssl_mode(), PgSslMode::Prefer) && !url.contains("=prefer");
        let options = match (unstated, local) {
            (true, true) => options.ssl_mode(PgSslMode::Disable),
            (true, false) => options.ssl_mode(PgSslMode::VerifyFull),
            (false, _) => options,
        };
        Ok(Self::Postgres(Box::new(options)))
    }
}

/// The parameters of a PostgreSQL URL that the driver understands.
const PARAMETERS: &str = "application_name dbname host hostaddr options password port ssl-ca ssl-cert \
    ssl-key ssl-mode ssl-root-cert sslcert sslkey sslmode sslrootcert statement-cache-capacity user";

/// The driver would ignore any other parameter, and log it with its value, which may be a secret.
fn check_parameters(url: &str) -> std::result::Result<(), String> {
    let query = url.split_once('?').map_or("", |(_, query)| query);
    for (name, value) in form_urlencoded::parse(query.as_bytes()) {
        if !PARAMETERS.split(' ').any(|known| known == name) && !name.starts_with("options[") {
            // Without `=`, the name may be the rest of a password that holds a `?`.
            let is_plain =
                !value.is_empty() && name.bytes().all(|b| b.is_ascii_lowercase() || b == b'_');
            let which = if is_plain {
                format!("the parameter `{name}`")
            } else {
                "a parameter".into()
            };
            return Err(format!(
                "{which} is not supported, and would have no effect; remove it"
            ));
        }
    }
    Ok(())
}

pub(super) async fn open(location: &Location) -> Result<Pool> {
    Ok(match location {
        Location::Sqlite(path) => sqlite(path).await?,
        Location::Postgres(options) => postgres(options).await?,
    })
}

async fn sqlite(path: &Path) -> sqlx::Result<Pool> {
    // SQLite gives its other files this one's permissions. The lock keeps two processes that start
    // together from migrating twice; it is on a file of its own, because closing any handle of the
    // database would drop the locks that SQLite holds.
    if !path.try_exists()? {
        crate::secret::create_file(path, b"")
            .or_else(|error| path.try_exists()?.then_some(()).ok_or(error))?;
    }
    let lock = std::fs::File::create(path.with_added_extension("lock"))?;
    let lock = tokio::task::spawn_blocking(move || lock.lock().map(|()| lock));
    let _lock = lock.await.map_err(std::io::Error::other)??;

    let options = SqliteConnectOptions::new()
        .filename(path)
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Full)
        .pragma("fullfsync", "on")
        // Only for when `Checkpoints` falls behind.
        .pragma("wal_autocheckpoint", (2 * LOG_PAGES).to_string())
        .pragma("journal_size_limit", "67108864")
        .pragma("temp_store", "memory")
        .busy_timeout(LOCK_TIMEOUT)
        .statement_cache_capacity(256)
        .row_buffer_size(1024)
        .disable_statement_logging();
    let mut conn = options.connect().await?;
    migrate(include!(concat!(env!("OUT_DIR"), "/sqlite.rs")), &mut conn).await?;
    conn.close().await?;
    let pool = SqlitePoolOptions::new()
        .max_connections(CONNECTIONS)
        .acquire_timeout(LOCK_TIMEOUT)
        .idle_timeout(Duration::from_secs(60))
        .test_before_acquire(false);
    Ok(Pool::Sqlite(pool.connect_lazy_with(options)))
}

/// A database that acknowledges before it flushes would lose withdrawals, so `off` is overridden.
/// Compare-and-swap needs READ COMMITTED, whatever the database's default.
const POSTGRES_SESSION: &str = "
    SET lock_timeout = '2s';
    SET default_transaction_isolation = 'read committed';
    SET jit = off;
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'";

/// A standby lags, so it would call withdrawn grants live. A server becomes a standby only by
/// restarting, so asking once for each connection is enough.
async fn require_primary(conn: &mut PgConnection) -> sqlx::Result<()> {
    if sqlx::query_scalar("SELECT pg_is_in_recovery()")
        .fetch_one(conn)
        .await?
    {
        let why = "`database` leads to a standby; it must lead to the primary";
        return Err(sqlx::Error::Configuration(why.into()));
    }
    Ok(())
}

async fn postgres(options: &PgConnectOptions) -> sqlx::Result<Pool> {
    let options = options
        .clone()
        // PgBouncer refuses this start-up parameter, and we store no floats.
        .extra_float_digits(None)
        .statement_cache_capacity(256)
        .disable_statement_logging();
    let mut conn = options.connect().await?;
    require_primary(&mut conn).await?;
    // The migrator holds an advisory lock, so nodes that start together migrate once.
    migrate(
        include!(concat!(env!("OUT_DIR"), "/postgres.rs")),
        &mut conn,
    )
    .await?;
    conn.close().await?;
    let pool = PgPoolOptions::new()
        .max_connections(CONNECTIONS)
        .acquire_timeout(LOCK_TIMEOUT)
        .idle_timeout(Duration::from_secs(60))
        .test_before_acquire(false)
        .after_connect(|conn, _| {
            Box::pin(async move {
                require_primary(conn).await?;
                sqlx::raw_sql(POSTGRES_SESSION)
                    .execute(conn)
                    .await
                    .map(drop)
            })
        });
    Ok(Pool::Postgres(pool.connect_lazy_with(options)))
}

/// Applies the `files` that `build.rs` lists, each a version, a description and its SQL.
///
/// A later version may have applied migrations that this one lacks. Whether we can still use the
/// store is for its format number to say.
async fn migrate(
    files: &[(i64, &'static str, &'static str)],
    conn: &mut impl Migrate,
) -> sqlx::Result<()> {
    let migrations = files.iter().map(|&(version, description, sql)| {
        Migration::new(
            version,
            description.into(),
            MigrationType::Simple,
            sql.into_sql_str(),
            false,
        )
    });
    Ok(Migrator::with_migrations(migrations.collect())
        .set_ignore_missing(true)
        .run_direct(None, conn, false)
        .await?)
}
