//! A connection of the test's own, to do to the database what the server never would.

use sqlx::{AssertSqlSafe, Connection, PgConnection, SqliteConnection};

pub enum Sql {
    Sqlite(SqliteConnection),
    Postgres(PgConnection),
}

impl Sql {
    pub async fn connect(url: &str) -> Self {
        if url.starts_with("sqlite:") {
            Self::Sqlite(SqliteConnection::connect(url).await.unwrap())
        } else {
            Self::Postgres(PgConnection::connect(url).await.unwrap())
        }
    }

    pub async fn run(&mut self, script: &str) {
        let script = sqlx::raw_sql(AssertSqlSafe(script));
        match self {
            Self::Sqlite(conn) => drop(script.execute(conn).await.unwrap()),
            Self::Postgres(conn) => drop(script.execute(conn).await.unwrap()),
        }
    }

    /// The first column of each row.
    pub async fn texts(&mut self, query: &str) -> Vec<String> {
        let query = AssertSqlSafe(query);
        match self {
            Self::Sqlite(conn) => sqlx::query_scalar(query).fetch_all(conn).await.unwrap(),
            Self::Postgres(conn) => sqlx::query_scalar(query).fetch_all(conn).await.unwrap(),
        }
    }

    /// Holds the strongest lock there is on this test's store, until `ROLLBACK`. On SQLite that
    /// still lets others read.
    pub async fn lock(&mut self) {
        let lock = match self {
            Self::Sqlite(_) => "BEGIN EXCLUSIVE",
            Self::Postgres(_) => "BEGIN; LOCK TABLE state IN ACCESS EXCLUSIVE MODE",
        };
        self.run(lock).await;
    }

    /// Adds `count` each of tokens, proofs and requests that expired long ago.
    pub async fn add_expired(&mut self, count: u32) {
        let numbers = format!(
            "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})"
        );
        self.run(&format!(
            "{numbers} INSERT INTO tokens (id, expires_at, record) SELECT 'old' || i, i, '' FROM n;
             {numbers} INSERT INTO proofs (digest, expires_at) SELECT i, i FROM n;
             {numbers} INSERT INTO proof_log (revision, expires_at, digests) SELECT -i, i, '' FROM n;
             {numbers} INSERT INTO requests (id, expires_at, record, entries)
                       SELECT 'old' || i, i, '', '' FROM n"
        ))
        .await;
    }

    /// Whether any of the rows of [`Sql::add_expired`] is left.
    pub async fn has_expired(&mut self) -> bool {
        let any = ["tokens", "proofs", "proof_log", "requests"]
            .map(|table| format!("SELECT 'left' FROM {table} WHERE expires_at < 1000000"));
        !self.texts(&any.join(" UNION ")).await.is_empty()
    }
}
