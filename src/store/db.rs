//! One interface over the two engines' native connections.

use std::fmt::Display;
use std::pin::pin;
use std::str::FromStr;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sqlx::pool::PoolConnection;
use sqlx::postgres::PgRow;
use sqlx::sqlite::SqliteRow;
use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection, PgPool, Postgres, Row as _, SqlSafeStr, SqlStr,
    Sqlite, SqlitePool,
};

use super::{Result, StoreError};
use crate::clock;

/// How long to wait for a lock, a connection or a first sign of life before answering 503.
pub const PATIENCE: Duration = Duration::from_secs(2);
/// How long any one statement may run.
const STATEMENT_LIMIT: Duration = Duration::from_secs(30);

/// Builds the arguments of a statement.
macro_rules! args {
    ($($value:expr),* $(,)?) => { vec![$($crate::store::Arg::from($value)),*] };
}
pub(super) use args;

/// A query for [`Conn::fetch_packed`], whose rows come back as the lines of one text. Each row that
/// the driver hands over costs a thread switch, which is more than finding it did. The columns are
/// ids and JSON, which hold no tab or line break.
macro_rules! packed {
    ([$($column:literal),+], $rest:expr) => {
        concat!("SELECT string_agg(concat_ws('\t'", $(", coalesce(", $column, ", '')",)+ "), '\n') ", $rest)
    };
}
pub(super) use packed;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Arg {
    Int(Option<i64>),
    Text(Option<String>),
    /// For `IN LIST($1)`, and so always the first argument.
    List(Vec<String>),
    /// A whole column of a bulk insert. PostgreSQL only.
    Ints(Vec<Option<i64>>),
    Texts(Vec<Option<String>>),
}

impl Arg {
    pub fn text(value: impl Display) -> Self {
        value.to_string().into()
    }

    pub fn maybe(value: Option<impl Display>) -> Self {
        value.map_or(Self::Text(None), Self::text)
    }

    pub fn list(values: impl IntoIterator<Item: Display>) -> Self {
        Self::List(values.into_iter().map(|value| value.to_string()).collect())
    }

    pub fn json(record: &impl Serialize) -> Self {
        let mut json = Vec::with_capacity(1024);
        serde_json::to_writer(&mut json, record).expect("records are plain data");
        Self::Text(Some(String::from_utf8(json).expect("JSON is UTF-8")))
    }
}

impl From<String> for Arg {
    /// PostgreSQL refuses NUL in text, which would fail every write that shares the commit.
    fn from(text: String) -> Self {
        Self::Text(Some(if text.contains('\0') {
            text.replace('\0', "\u{fffd}")
        } else {
            text
        }))
    }
}

impl From<&str> for Arg {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<i64> for Arg {
    fn from(number: i64) -> Self {
        Self::Int(Some(number))
    }
}

impl From<u32> for Arg {
    fn from(number: u32) -> Self {
        i64::from(number).into()
    }
}

impl From<Timestamp> for Arg {
    fn from(time: Timestamp) -> Self {
        time.as_second().into()
    }
}

impl From<Option<Timestamp>> for Arg {
    fn from(time: Option<Timestamp>) -> Self {
        Self::Int(time.map(|time| time.as_second()))
    }
}

/// Expands one expression for each engine.
macro_rules! either {
    ($value:expr, $kind:ident, $inner:ident => $body:expr) => {
        match $value {
            $kind::Sqlite($inner) => $body,
            $kind::Postgres($inner) => $body,
        }
    };
}

pub enum Row {
    Sqlite(SqliteRow),
    Postgres(PgRow),
    /// One line of a `packed!` query.
    Packed(String),
}

impl Row {
    pub fn maybe_int(&self, column: usize) -> Result<Option<i64>> {
        Ok(match self {
            Self::Sqlite(row) => row.try_get(column)?,
            Self::Postgres(row) => row.try_get(column)?,
            Self::Packed(_) => self.maybe_parsed(column)?,
        })
    }

    pub fn maybe_text(&self, column: usize) -> Result<Option<&str>> {
        Ok(match self {
            Self::Sqlite(row) => row.try_get_unchecked(column)?,
            Self::Postgres(row) => row.try_get_unchecked(column)?,
            Self::Packed(line) => line.split('\t').nth(column).filter(|text| !text.is_empty()),
        })
    }

    pub fn int(&self, column: usize) -> Result<i64> {
        self.maybe_int(column)?
            .ok_or_else(|| corrupt("a number is missing"))
    }

    pub fn text(&self, column: usize) -> Result<&str> {
        self.maybe_text(column)?
            .ok_or_else(|| corrupt("a text is missing"))
    }

    pub fn time(&self, column: usize) -> Result<Timestamp> {
        self.int(column).map(clock::at)
    }

    pub fn parsed<T: FromStr<Err: Display>>(&self, column: usize) -> Result<T> {
        self.text(column)?.parse().map_err(corrupt)
    }

    pub fn maybe_parsed<T: FromStr<Err: Display>>(&self, column: usize) -> Result<Option<T>> {
        self.maybe_text(column)?
            .map(|_| self.parsed(column))
            .transpose()
    }

    /// The parser's message could quote a booking, so only its position is kept.
    pub fn json<'a, T: Deserialize<'a>>(&'a self, column: usize) -> Result<T> {
        serde_json::from_str(self.text(column)?).map_err(|error| {
            corrupt(format!(
                "{} at character {}",
                std::any::type_name::<T>(),
                error.column()
            ))
        })
    }

    pub fn maybe_json<'a, T: Deserialize<'a>>(&'a self, column: usize) -> Result<Option<T>> {
        self.maybe_text(column)?
            .map(|_| self.json(column))
            .transpose()
    }
}

/// The first column of each row, as JSON.
pub fn records<T: for<'a> Deserialize<'a>>(rows: Vec<Row>) -> Result<Vec<T>> {
    rows.iter().map(|row| row.json(0)).collect()
}

pub fn corrupt(what: impl Display) -> StoreError {
    StoreError::Corrupt(what.to_string())
}

#[derive(Clone)]
pub enum Pool {
    Sqlite(SqlitePool),
    Postgres(PgPool),
}

impl Pool {
    pub async fn acquire(&self) -> Result<Conn> {
        let engine = match self {
            Self::Sqlite(pool) => Engine::Sqlite(pool.acquire().await?),
            Self::Postgres(pool) => Engine::Postgres(pool.acquire().await?),
        };
        Ok(Conn {
            engine,
            pool: self.clone(),
            reusable: true,
        })
    }

    /// A connection for the reader or the writer to keep. It is closed, not pooled, when dropped.
    pub async fn dedicate(&self) -> Result<Conn> {
        let mut conn = self.acquire().await?;
        either!(&mut conn.engine, Engine, conn => conn.close_on_drop());
        // These two run the same few lookups by key without end. Planning each anew costs more
        // than running it, and a plan made while a table was small must not become a scan.
        let postgres = "SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off";
        conn.script("PRAGMA cache_size = -8192", postgres).await?;
        Ok(conn)
    }

    pub async fn close(&self) {
        either!(self, Self, pool => pool.close().await);
    }

    /// Waits for a statement, but past `PATIENCE` only while the server shows signs of life: a slow
    /// statement and a host that has vanished look the same on the statement's own connection.
    async fn await_statement<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut work = pin!(work);
        if let Ok(done) = tokio::time::timeout(PATIENCE, &mut work).await {
            return done;
        }
        tokio::select! {
            biased;
            done = within(STATEMENT_LIMIT - PATIENCE, work) => done,
            () = Box::pin(self.silence()) => Err(StoreError::Timeout),
        }
    }

    /// Ends when a new connection gets no answer. A refusal, as for too many clients, is an answer.
    async fn silence(&self) {
        let Self::Postgres(pool) = self else {
            return std::future::pending().await;
        };
        let probe = async || pool.connect_options().connect().await?.close().await;
        while let Ok(answer) = tokio::time::timeout(PATIENCE, probe()).await
            && !matches!(answer, Err(sqlx::Error::Io(_)))
        {
            tokio::time::sleep(PATIENCE).await;
        }
    }
}

enum Engine {
    Sqlite(PoolConnection<Sqlite>),
    Postgres(PoolConnection<Postgres>),
}

pub struct Conn {
    engine: Engine,
    pool: Pool,
    /// False inside a transaction. Dropping the connection then closes it, which rolls back.
    reusable: bool,
}

impl Conn {
    pub(super) fn is_sqlite(&self) -> bool {
        matches!(self.engine, Engine::Sqlite(_))
    }

    /// Runs a statement and returns its rows. `$N` and `IN LIST($1)` work on both engines.
    pub(super) async fn fetch(&mut self, sql: impl SqlSafeStr, args: Vec<Arg>) -> Result<Vec<Row>> {
        let mut sql = sql.into_sql_str();
        if sql.as_str().contains("IN LIST($1)") {
            let list = if self.is_sqlite() {
                "IN (SELECT value FROM json_each($1))"
            } else {
                "= ANY($1)"
            };
            sql = AssertSqlSafe(sql.as_str().replace("IN LIST($1)", list)).into_sql_str();
        }
        let pool = self.pool.clone();
        pool.await_statement(Box::pin(self.run(sql, args))).await
    }

    /// The rows of a `packed!` query over `IN LIST($1)`, in no order.
    pub(super) async fn fetch_packed(
        &mut self,
        sql: &'static str,
        keys: &[impl Display],
    ) -> Result<Vec<Row>> {
        let mut rows = Vec::with_capacity(keys.len());
        for keys in keys.chunks(256) {
            for all in self.fetch(sql, vec![Arg::list(keys)]).await? {
                let lines = all.maybe_text(0)?.into_iter().flat_map(str::lines);
                rows.extend(lines.map(|line| Row::Packed(line.to_owned())));
            }
        }
        Ok(rows)
    }

    async fn run(&mut self, sql: SqlStr, args: Vec<Arg>) -> Result<Vec<Row>> {
        Ok(match &mut self.engine {
            Engine::Sqlite(conn) => {
                let query = args
                    .into_iter()
                    .fold(sqlx::query(sql), |query, arg| match arg {
                        Arg::Int(number) => query.bind(number),
                        Arg::Text(text) => query.bind(text),
                        Arg::List(list) => query.bind(serde_json::Value::from(list).to_string()),
                        Arg::Ints(_) | Arg::Texts(_) => unreachable!("SQLite inserts row by row"),
                    });
                query
                    .fetch_all(&mut **conn)
                    .await?
                    .into_iter()
                    .map(Row::Sqlite)
                    .collect()
            }
            Engine::Postgres(conn) => {
                let query = args
                    .into_iter()
                    .fold(sqlx::query(sql), |query, arg| match arg {
                        Arg::Int(number) => query.bind(number),
                        Arg::Text(text) => query.bind(text),
                        Arg::List(list) => query.bind(list),
                        Arg::Ints(column) => query.bind(column),
                        Arg::Texts(column) => query.bind(column),
                    });
                query
                    .fetch_all(&mut **conn)
                    .await?
                    .into_iter()
                    .map(Row::Postgres)
                    .collect()
            }
        })
    }

    /// Runs statements that differ by engine and take no arguments, in one round trip.
    async fn script(&mut self, sqlite: &'static str, postgres: &'static str) -> Result<Vec<Row>> {
        let Engine::Postgres(conn) = &mut self.engine else {
            return self.fetch(sqlite, Vec::new()).await;
        };
        let rows = async { Ok(sqlx::raw_sql(postgres).fetch_all(&mut **conn).await?) };
        Ok(self
            .pool
            .await_statement(rows)
            .await?
            .into_iter()
            .map(Row::Postgres)
            .collect())
    }

    /// Takes the one write lock, and returns the revision before this transaction and the horizon.
    pub(super) async fn begin_write(&mut self) -> Result<Vec<Row>> {
        macro_rules! next_revision {
            ($begin:literal) => {
                concat!($begin, "; UPDATE state SET revision = revision + 1 WHERE id = 1 RETURNING revision - 1, horizon")
            };
        }
        self.reusable = false;
        self.script(
            next_revision!("BEGIN IMMEDIATE"),
            next_revision!("BEGIN ISOLATION LEVEL READ COMMITTED"),
        )
        .await
    }

    pub(super) async fn begin_read(&mut self) -> Result<()> {
        self.reusable = false;
        self.script("BEGIN", "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            .await
            .map(drop)
    }

    pub(super) async fn commit(&mut self) -> Result<()> {
        self.end("COMMIT").await
    }

    /// Commits, in one call with a `script` for SQLite whose placeholders are all `?`.
    pub(super) async fn commit_after(&mut self, script: String, args: Vec<Arg>) -> Result<()> {
        if script.is_empty() {
            return self.commit().await;
        }
        self.fetch(AssertSqlSafe(script + "COMMIT"), args).await?;
        self.reusable = true;
        Ok(())
    }

    pub(super) async fn roll_back(&mut self) -> Result<()> {
        self.end("ROLLBACK").await
    }

    async fn end(&mut self, sql: &'static str) -> Result<()> {
        self.script(sql, sql).await?;
        self.reusable = true;
        Ok(())
    }
}

impl Drop for Conn {
    fn drop(&mut self) {
        if !self.reusable {
            either!(&mut self.engine, Engine, conn => conn.close_on_drop());
        }
    }
}

pub async fn within<T>(limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(limit, work)
        .await
        .unwrap_or(Err(StoreError::Timeout))
}
