//! An empty database and a folder for each test.

use std::path::Path;

use sqlx::{AssertSqlSafe, Connection, PgConnection, Row, SqliteConnection};
use tempfile::TempDir;

pub struct Database {
    pub url: String,
    folder: TempDir,
}

impl Database {
    /// On PostgreSQL it is a new schema, which is left behind: use a server that you throw away.
    pub async fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let Ok(server) = std::env::var("MANDATED_TEST_POSTGRES") else {
            return Self {
                url: format!("sqlite://{}", folder.path().join("test.db").display()),
                folder,
            };
        };
        let schema = format!("test_{}", uuid::Uuid::now_v7().simple());
        let mut conn = PgConnection::connect(&server).await.unwrap();
        sqlx::raw_sql(AssertSqlSafe(format!("CREATE SCHEMA {schema}")))
            .execute(&mut conn)
            .await
            .unwrap();
        let separator = if server.contains('?') { '&' } else { '?' };
        Self {
            url: format!("{server}{separator}options=-csearch_path%3D{schema}"),
            folder,
        }
    }

    /// The database at `url`, on a server of the test's own.
    pub fn at(url: String) -> Self {
        Self {
            url,
            folder: TempDir::new().unwrap(),
        }
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn is_sqlite(&self) -> bool {
        self.url.starts_with("sqlite:")
    }

    /// The table that gains a row when a proof is used.
    pub fn table_of_proofs(&self) -> &'static str {
        if self.is_sqlite() {
            "proof_log"
        } else {
            "proofs"
        }
    }

    pub async fn count(&self, table: &str) -> i64 {
        let sql = AssertSqlSafe(format!("SELECT COUNT(*) FROM {table}"));
        if self.is_sqlite() {
            let mut conn = SqliteConnection::connect(&self.url).await.unwrap();
            sqlx::query(sql).fetch_one(&mut conn).await.unwrap().get(0)
        } else {
            let mut conn = PgConnection::connect(&self.url).await.unwrap();
            sqlx::query(sql).fetch_one(&mut conn).await.unwrap().get(0)
        }
    }
}
