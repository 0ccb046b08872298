//! The real server on a loopback port, with a clock that tests can move.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use argon2::password_hash::PasswordHasher;
use jiff::Timestamp;
use mandated::app::App;
use mandated::clock::Clock;
use mandated::config::Config;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::sync::OnceCell;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Agent, Browser, Database, Held, Reply, Service};

/// Of every confidential agent and every service.
pub const SECRET: &str = "0123456789abcdef0123456789abcdef";
/// Of alice and bob.
pub const PASSWORD: &str = "correct horse battery";

pub const HOTELS: &str = "https://hotels.example";
/// A second hotel service, whose tokens are JWTs.
pub const INNS: &str = "https://inns.example";
pub const AIRLINE: &str = "https://airline.example";
pub const CALENDAR: &str = "https://calendar.example";
pub const FILES: &str = "https://files.example";

const CLIENTS: &str = include_str!("clients.toml");

/// The weakest parameters, so that signing in is quick.
static HASH: LazyLock<String> = LazyLock::new(|| {
    let argon2 = argon2::Argon2::from(argon2::Params::new(8, 1, 1, None).unwrap());
    argon2
        .hash_password(PASSWORD.as_bytes())
        .unwrap()
        .to_string()
});

/// What a test adds to the usual configuration.
#[derive(Clone, Default)]
pub struct Setup {
    /// Top-level keys, then tables, in TOML. `{secret}` stands for [`SECRET`].
    pub toml: String,
    /// The issuer's path, such as `/auth`.
    pub path: &'static str,
    /// Files to put beside the configuration.
    pub files: Vec<(&'static str, String)>,
}

/// One node. Clones are the same node, which stops when the last is dropped.
#[derive(Clone)]
pub struct World {
    pub app: Arc<App>,
    pub issuer: String,
    /// Where this node listens, with the issuer's path. Only a second node's differs from `issuer`.
    pub address: String,
    pub database: Arc<Database>,
    pub http: reqwest::Client,
    alice: Arc<OnceCell<Browser>>,
    stop: CancellationToken,
    _running: Arc<DropGuard>,
}

impl World {
    pub async fn new() -> Self {
        Self::with("").await
    }

    pub async fn with(toml: &str) -> Self {
        Self::start(Setup {
            toml: toml.to_owned(),
            ..Setup::default()
        })
        .await
    }

    pub async fn start(setup: Setup) -> Self {
        Self::on(Database::new().await, setup).await
    }

    pub async fn on(database: Database, setup: Setup) -> Self {
        let database = Arc::new(database);
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let listen = listener.local_addr().unwrap();
        let config = format!(
            "issuer = 'http://{listen}{}'\nlisten = '{listen}'\ndatabase = '{}'\n{}\n{CLIENTS}",
            setup.path, database.url, setup.toml,
        );
        let config = ("mandated.toml", config.replace("{secret}", SECRET));
        for (name, text) in setup.files.iter().chain([&config]) {
            std::fs::write(database.folder().join(name), text).unwrap();
        }
        let world = Self::serve(database, listener, Clock::default()).await;
        for name in ["alice", "bob"] {
            mandated::authority::people::add(&world.app.authority, name, &HASH)
                .await
                .unwrap();
        }
        world
    }

    /// A second node on the same database, file and clock, with nothing in memory. It reads the file
    /// anew, so it also stands for a restart.
    pub async fn another_node(&self) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        Self::serve(self.database.clone(), listener, self.app.clock.clone()).await
    }

    /// Applies the file on purpose, as one must when it goes back to an earlier one or ends grants.
    pub async fn apply_file(&self) {
        let output = self.command(&["config", "apply", "--yes"]).await;
        assert!(output.status.success(), "{output:?}");
    }

    pub async fn serve(database: Arc<Database>, listener: TcpListener, clock: Clock) -> Self {
        let config = Config::load(&database.folder().join("mandated.toml")).unwrap();
        let address = format!(
            "http://{}{}",
            listener.local_addr().unwrap(),
            config.path("")
        );
        let app = App::open(config, clock).await.unwrap();
        let stop = CancellationToken::new();
        tokio::spawn(mandated::server::serve(app.clone(), listener, stop.clone()));
        let http = reqwest::Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none());
        Self {
            issuer: app.config.issuer.clone(),
            address,
            app,
            database,
            // Loading the system's certificates takes longer than most tests.
            http: http.tls_certs_only([]).build().unwrap(),
            alice: Arc::default(),
            _running: Arc::new(stop.clone().drop_guard()),
            stop,
        }
    }

    /// Stops this node and lets go of the database, leaving it to other nodes.
    pub async fn retire(&self) {
        self.stop.cancel();
        self.app.store.close().await;
    }

    pub fn config_file(&self) -> PathBuf {
        self.database.folder().join("mandated.toml")
    }

    /// Where to send a request for `route` on this node.
    pub fn url(&self, route: &str) -> String {
        format!("{}{route}", self.address)
    }

    pub async fn get(&self, route: &str) -> Reply {
        Reply::of(self.http.get(self.url(route))).await
    }

    pub fn now(&self) -> Timestamp {
        self.app.clock.now()
    }

    pub fn advance(&self, seconds: i64) {
        self.app.clock.advance(seconds);
    }

    /// A new instance of an agent, with a key of its own.
    pub fn agent(&self, id: &str) -> Agent {
        Agent::new(self, id)
    }

    pub fn service(&self, id: &str) -> Service {
        Service::new(self, id)
    }

    pub fn hotels(&self) -> Service {
        self.service("hotels")
    }

    /// A browser with no cookies.
    pub fn browser(&self) -> Browser {
        Browser::new(&self.http, &self.issuer, &self.address)
    }

    /// Alice's browser. It keeps her session from one call to the next.
    pub async fn alice(&self) -> &Browser {
        let signed_in = async || {
            let browser = self.browser();
            browser.open_as("/account/inbox", "alice").await;
            browser
        };
        self.alice.get_or_init(signed_in).await
    }

    /// A grant of one entry from alice to a new instance of `trip-agent`.
    pub async fn approve(&self, entry: Value) -> Held {
        self.agent("trip-agent")
            .consent(&Value::Array(vec![entry]), &[])
            .await
    }

    /// Runs the `mandated` command with this node's configuration.
    pub async fn command(&self, args: &[&str]) -> std::process::Output {
        let mut command = tokio::process::Command::new(env!("CARGO_BIN_EXE_mandated"));
        command
            .args(args)
            .arg("--config")
            .arg(self.config_file())
            .output()
            .await
            .unwrap()
    }
}
