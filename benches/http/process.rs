//! The servers under test, each a process of its own.

use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use mandated::app::App;
use mandated::clock::Clock;
use mandated::config::Config;
use sqlx::{AssertSqlSafe, Connection, PgConnection, Row, SqliteConnection};
use tempfile::TempDir;

use crate::{HOTELS, SECRET};

pub struct Process {
    child: Child,
    pub port: u16,
}

impl Process {
    /// Starts a command on `cores`, and waits until it listens.
    pub async fn start(cores: &str, command: &[&str], port: u16) -> Self {
        let mut taskset = Command::new("taskset");
        taskset
            .args(["-c", cores])
            .args(command)
            .env("NODE_ENV", "production")
            .env("RUST_LOG", "warn");
        let mut child = taskset.stdout(Stdio::null()).spawn().unwrap();
        while std::net::TcpStream::connect(("127.0.0.1", port)).is_err() {
            assert!(
                child.try_wait().unwrap().is_none(),
                "{command:?} did not start"
            );
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        Self { child, port }
    }

    pub fn url(&self, route: &str) -> String {
        format!("http://127.0.0.1:{}{route}", self.port)
    }

    /// Resident memory in MiB.
    pub fn memory(&self) -> f64 {
        self.mebibytes("VmRSS:")
    }

    /// The most resident memory that it has had, in MiB.
    pub fn peak_memory(&self) -> f64 {
        self.mebibytes("VmHWM:")
    }

    pub fn signal(&self, name: &str) {
        let mut kill = Command::new("kill");
        assert!(
            kill.args(["-s", name, &self.child.id().to_string()])
                .status()
                .unwrap()
                .success()
        );
    }

    fn mebibytes(&self, field: &str) -> f64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let kib = status
            .lines()
            .find_map(|line| line.strip_prefix(field))
            .unwrap();
        kib.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }
}

pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port()
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Engine {
    Sqlite,
    Postgres,
}

impl Engine {
    pub fn all() -> impl Iterator<Item = Self> {
        [Self::Sqlite, Self::Postgres]
            .into_iter()
            .filter(|engine| crate::is_wanted("BENCH_SERVER", engine.name()))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Sqlite => "SQLite",
            Self::Postgres => "PostgreSQL",
        }
    }
}

/// A configuration with default settings, and an empty database.
pub struct Installation {
    pub port: u16,
    /// Where the service `shop` is registered, for a run that starts one.
    pub shop_port: u16,
    pub binary: String,
    database: String,
    folder: TempDir,
}

impl Installation {
    pub async fn new(engine: Engine) -> Self {
        Self::of(BINARY, engine).await
    }

    pub async fn of(binary: &str, engine: Engine) -> Self {
        // Beside the build, since the system's temporary folder may be in memory.
        let (folder, port) = (
            TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap(),
            free_port(),
        );
        let database = match engine {
            Engine::Sqlite => format!("sqlite://{}", folder.path().join("bench.db").display()),
            Engine::Postgres => {
                let name = format!("bench_{}", uuid::Uuid::now_v7().simple());
                let server = administer(format!("CREATE DATABASE {name}")).await;
                format!("{server}/{name}")
            }
        };
        let agent = |id| {
            let ceiling = "[{ type = 'hotel_booking', actions = ['search', 'hold', 'book'] }]";
            let redirect = "redirect_uris = ['http://127.0.0.1/callback']";
            format!(
                "[[agents]]\nid = '{id}'\nsecret = '{SECRET}'\n{redirect}\nceiling = {ceiling}\n"
            )
        };
        let service = |id, resource: &str| {
            format!(
                "[[services]]\nid = '{id}'\nresource = '{resource}'\ntypes = ['hotel_booking']\nsecret = '{SECRET}'\n"
            )
        };
        let shop_port = free_port();
        let config = format!(
            "issuer = 'http://127.0.0.1:{port}'\nlisten = '127.0.0.1:{port}'\ndatabase = '{database}'\n{}{}{}",
            service("hotels", HOTELS),
            service("shop", &format!("http://127.0.0.1:{shop_port}")),
            ["trip-agent", "booker", "searcher"].map(agent).concat(),
        );
        let installation = Self {
            port,
            shop_port,
            binary: binary.to_owned(),
            database,
            folder,
        };
        std::fs::write(installation.file("mandated.toml"), config).unwrap();
        drop(installation.serve("0").await);
        installation
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The store, in this process, for filling.
    pub async fn open(&self) -> Arc<App> {
        App::open(
            Config::load(&self.file("mandated.toml")).unwrap(),
            Clock::default(),
        )
        .await
        .unwrap()
    }

    pub async fn serve(&self, cores: &str) -> Process {
        let config = self.file("mandated.toml");
        Process::start(
            cores,
            &[&self.binary, "serve", "--config", config.to_str().unwrap()],
            self.port,
        )
        .await
    }

    /// One of several nodes, on a port of its own, that reaches PostgreSQL by the port `relay`.
    pub async fn serve_through(&self, relay: u16) -> Process {
        let (port, mut database) = (free_port(), url::Url::parse(&self.database).unwrap());
        database.set_port(Some(relay)).unwrap();
        let config = std::fs::read_to_string(self.file("mandated.toml")).unwrap();
        let listen = |port| format!("listen = '127.0.0.1:{port}'");
        let config = config
            .replace(&listen(self.port), &listen(port))
            .replace(&self.database, database.as_str());
        let file = self.file(&format!("{port}.toml"));
        std::fs::write(&file, config).unwrap();
        Process::start(
            "0,1",
            &[&self.binary, "serve", "--config", file.to_str().unwrap()],
            port,
        )
        .await
    }

    pub fn database_port(&self) -> u16 {
        url::Url::parse(&self.database).unwrap().port().unwrap()
    }

    /// So that PostgreSQL does no work for it while the next server is measured.
    pub async fn remove(self) {
        if let Some((_, name)) = self.database.split_once("/bench_") {
            administer(format!("DROP DATABASE bench_{name} WITH (FORCE)")).await;
        }
    }

    pub async fn rows(&self, table: &str) -> i64 {
        let sql = AssertSqlSafe(format!("SELECT COUNT(*) FROM {table}"));
        if self.database.starts_with("sqlite") {
            let mut conn = SqliteConnection::connect(&self.database).await.unwrap();
            sqlx::query(sql).fetch_one(&mut conn).await.unwrap().get(0)
        } else {
            let mut conn = PgConnection::connect(&self.database).await.unwrap();
            sqlx::query(sql).fetch_one(&mut conn).await.unwrap().get(0)
        }
    }
}

/// Runs a statement on the PostgreSQL server, lets it settle, and returns its URL.
async fn administer(sql: String) -> String {
    let server = std::env::var("BENCH_POSTGRES").expect("start the benchmark with benches/run");
    let mut conn = PgConnection::connect(&format!("{server}/postgres"))
        .await
        .unwrap();
    for sql in [sql, "CHECKPOINT".to_owned()] {
        sqlx::raw_sql(AssertSqlSafe(sql))
            .execute(&mut conn)
            .await
            .unwrap();
    }
    server
}

pub const BINARY: &str = env!("CARGO_BIN_EXE_mandated");
