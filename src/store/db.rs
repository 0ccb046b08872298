//! One interface over the two engines' native connections.

use std::fmt::Display;
use std::pin::pin;
use std::str::FromStr;
use std::time::Duration;

use futures_util::TryStreamExt;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sqlx::pool::PoolConnection;
use sqlx::postgres::PgRow;
use sqlx::sqlite::SqliteRow;
use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection, PgPool, Postgres, Row as _, SqlSafeStr, SqlStr,
    Sqlite, SqlitePool,
};

use super::connect::CONNECTIONS;
use super::files::NEEDS_LOG;
use super::{Result, StoreError};
use crate::clock;

/// How long to wait for a lock, a connection or a first sign of life before answering 503.
pub const LOCK_TIMEOUT: Duration = Duration::from_secs(2);
/// How long any one statement may run.
const STATEMENT_TIMEOUT: Duration = Duration::from_secs(30);

/// Builds the arguments of a statement.
macro_rules! args {
    ($($value:expr),* $(,)?) => { vec![$($crate::store::Arg::from($value)),*] };
}
pub(super) use args;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(untagged)]
pub enum Arg {
    Int(Option<i64>),
    Text(Option<String>),
    /// For `IN LIST($N)`.
    List(Vec<String>),
    /// One column of many rows, for PostgreSQL's `unnest`.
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
        Self::Text(Some(json(record)))
    }
}

fn json(record: &impl Serialize) -> String {
    let mut json = Vec::with_capacity(1024);
    serde_json::to_writer(&mut json, record).expect("records are plain data");
    String::from_utf8(json).expect("JSON is UTF-8")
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

impl From<Option<i64>> for Arg {
    fn from(number: Option<i64>) -> Self {
        Self::Int(number)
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
}

impl Row {
    pub fn maybe_int(&self, column: usize) -> Result<Option<i64>> {
        either!(self, Self, row => row.try_get(column)).map_err(corrupt)
    }

    pub fn maybe_text(&self, column: usize) -> Result<Option<&str>> {
        either!(self, Self, row => row.try_get_unchecked(column)).map_err(corrupt)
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
    pub fn is_sqlite(&self) -> bool {
        matches!(self, Self::Sqlite(_))
    }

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

    /// A connection for the reader or the writer to keep. It is closed, not pooled, when dropped,
    /// which rolls back whatever it had begun.
    pub async fn dedicate(&self) -> Result<Conn> {
        let mut conn = within(LOCK_TIMEOUT, self.acquire()).await?;
        either!(&mut conn.engine, Engine, conn => conn.close_on_drop());
        // These two run the same few lookups by key without end. Planning each anew costs more
        // than running it, and a plan made while a table was small must not become a scan.
        let settings = if self.is_sqlite() {
            "PRAGMA cache_size = -8192"
        } else {
            "SELECT set_config('plan_cache_mode', 'force_generic_plan', false),
                    set_config('enable_mergejoin', 'off', false),
                    set_config('enable_hashjoin', 'off', false),
                    set_config('enable_bitmapscan', 'off', false),
                    set_config('enable_seqscan', 'off', false)"
        };
        conn.fetch(settings, Vec::new()).await?;
        Ok(conn)
    }

    /// Runs a query on any connection, and keeps what `read` makes of each row.
    ///
    /// A restart of the database breaks every idle connection. Testing each before use would double
    /// the round trips, so a query that finds one broken moves on to the next.
    pub async fn query<T: Send>(
        &self,
        sql: impl SqlSafeStr,
        args: Vec<Arg>,
        read: impl Fn(Row) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let sql = sql.into_sql_str();
        for _ in 1..CONNECTIONS {
            match self
                .acquire()
                .await?
                .fetch_with(sql.clone(), args.clone(), &read)
                .await
            {
                Err(error) if error.is_disconnection() => {}
                result => return result,
            }
        }
        self.acquire().await?.fetch_with(sql, args, &read).await
    }

    pub async fn close(&self) {
        either!(self, Self, pool => pool.close().await);
        // SQLite's last connection moves the log into the database file. Two that close together
        // each leave it to the other, so one more does it alone. It first takes back the mark of a
        // checkpoint that was cut short. Failing all that, the log stays, and nothing is lost.
        if let Self::Sqlite(pool) = self
            && let Ok(mut last) = pool.connect_options().connect().await
        {
            let mark = sqlx::query_scalar("PRAGMA user_version")
                .fetch_one(&mut last)
                .await;
            if mark.is_ok_and(|mark: i64| mark == NEEDS_LOG) {
                drop(
                    sqlx::query("PRAGMA user_version = 0")
                        .execute(&mut last)
                        .await,
                );
            }
            drop(last.close().await);
        }
    }

    /// Waits for a statement, but past `LOCK_TIMEOUT` only while the server shows signs of life: a slow
    /// statement and a host that has vanished look the same on the statement's own connection.
    async fn await_statement<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut work = pin!(work);
        if let Ok(done) = tokio::time::timeout(LOCK_TIMEOUT, &mut work).await {
            return done;
        }
        tokio::select! {
            biased;
            done = within(STATEMENT_TIMEOUT - LOCK_TIMEOUT, work) => done,
            () = Box::pin(self.silence()) => Err(StoreError::Timeout),
        }
    }

    /// Ends when a new connection gets no answer. A refusal, as for too many clients, is an answer.
    async fn silence(&self) {
        let Self::Postgres(pool) = self else {
            return std::future::pending().await;
        };
        let probe = async || pool.connect_options().connect().await?.close().await;
        while let Ok(answer) = tokio::time::timeout(LOCK_TIMEOUT, probe()).await
            && !matches!(answer, Err(sqlx::Error::Io(_)))
        {
            tokio::time::sleep(LOCK_TIMEOUT).await;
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
    /// False while a statement runs. A connection that is dropped then is closed, not pooled.
    reusable: bool,
}

impl Conn {
    pub(super) fn is_sqlite(&self) -> bool {
        self.pool.is_sqlite()
    }

    /// Runs a statement and returns its rows. `$N` and `IN LIST($N)` work on both engines.
    pub(super) async fn fetch(&mut self, sql: impl SqlSafeStr, args: Vec<Arg>) -> Result<Vec<Row>> {
        self.fetch_with(sql.into_sql_str(), args, &Ok).await
    }

    async fn fetch_with<T: Send>(
        &mut self,
        mut sql: SqlStr,
        args: Vec<Arg>,
        read: &(impl Fn(Row) -> Result<T> + Sync),
    ) -> Result<Vec<T>> {
        if sql.as_str().contains("IN LIST(") {
            sql = AssertSqlSafe(expand_lists(sql.as_str(), self.is_sqlite())).into_sql_str();
        }
        self.reusable = false;
        let running = Box::pin(self.engine.run(sql, args, read));
        let rows = self.pool.await_statement(running).await?;
        self.reusable = true;
        Ok(rows)
    }
}

impl Engine {
    async fn run<T: Send>(
        &mut self,
        sql: SqlStr,
        args: Vec<Arg>,
        read: &(impl Fn(Row) -> Result<T> + Sync),
    ) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        match self {
            Self::Sqlite(conn) => {
                let query = args
                    .into_iter()
                    .fold(sqlx::query(sql), |query, arg| match arg {
                        Arg::Int(number) => query.bind(number),
                        Arg::Text(text) => query.bind(text),
                        Arg::List(_) | Arg::Ints(_) | Arg::Texts(_) => query.bind(json(&arg)),
                    });
                let mut stream = query.fetch(&mut **conn);
                while let Some(row) = stream.try_next().await? {
                    rows.push(read(Row::Sqlite(row))?);
                }
            }
            Self::Postgres(conn) => {
                let query = args
                    .into_iter()
                    .fold(sqlx::query(sql), |query, arg| match arg {
                        Arg::Int(number) => query.bind(number),
                        Arg::Text(text) => query.bind(text),
                        Arg::List(list) => query.bind(list),
                        Arg::Ints(column) => query.bind(column),
                        Arg::Texts(column) => query.bind(column),
                    });
                let mut stream = query.fetch(&mut **conn);
                while let Some(row) = stream.try_next().await? {
                    rows.push(read(Row::Postgres(row))?);
                }
            }
        }
        Ok(rows)
    }
}

impl Drop for Conn {
    fn drop(&mut self) {
        if !self.reusable {
            either!(&mut self.engine, Engine, conn => conn.close_on_drop());
        }
    }
}

/// Replaces each `IN LIST($N)` with the engine's own test for a list in one argument.
pub fn expand_lists(sql: &str, for_sqlite: bool) -> String {
    let mut parts = sql.split("IN LIST(");
    let mut expanded = parts.next().unwrap_or_default().to_owned();
    for (list, rest) in parts.filter_map(|part| part.split_once(')')) {
        expanded += &if for_sqlite {
            format!("IN (SELECT value FROM json_each({list})){rest}")
        } else {
            format!("= ANY({list}){rest}")
        };
    }
    expanded
}

/// Adds `rows`, of which there is at least one, to `args`. Returns a query that gives them back.
pub fn relation(rows: Vec<Vec<Arg>>, args: &mut Vec<Arg>, for_sqlite: bool) -> String {
    let first = args.len() + 1;
    if for_sqlite {
        let columns: Vec<_> = (0..rows[0].len())
            .map(|n| format!("value ->> {n}"))
            .collect();
        args.push(Arg::json(&rows));
        return format!("SELECT {} FROM json_each(${first})", columns.join(", "));
    }
    args.extend(rows[0].iter().map(|value| match value {
        Arg::Int(_) => Arg::Ints(Vec::with_capacity(rows.len())),
        _ => Arg::Texts(Vec::with_capacity(rows.len())),
    }));
    for row in rows {
        for pair in args[first - 1..].iter_mut().zip(row) {
            match pair {
                (Arg::Ints(column), Arg::Int(value)) => column.push(value),
                (Arg::Texts(column), Arg::Text(value)) => column.push(value),
                _ => unreachable!("one function makes all the rows of a relation"),
            }
        }
    }
    let columns: Vec<_> = (first..=args.len()).map(|n| format!("${n}")).collect();
    format!("SELECT * FROM unnest({})", columns.join(", "))
}

pub async fn within<T>(limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(limit, work)
        .await
        .unwrap_or(Err(StoreError::Timeout))
}
