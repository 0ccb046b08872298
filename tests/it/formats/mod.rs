//! What a released binary stored opens whole. `tests/formats/README.md` describes the fixtures.

mod authority;
mod people;
mod records;

use std::path::Path;
use std::sync::Arc;

use axum::http::StatusCode;
use mandated::clock::Clock;
use mandated::jose::{self, SigningKey};
use serde_json::Value;
use sqlx::{AssertSqlSafe, Connection, PgConnection, SqliteConnection};
use tokio::net::TcpListener;
use tokio::sync::mpsc;

use crate::support::{Agent, Browser, Database, Held, Service, World};

/// A node on a copy of the format 1 database, at the time when that was dumped.
struct Released {
    world: World,
    /// What the callers kept, and what the released binary answered.
    saved: Value,
    /// The bodies of the webhooks that the node has sent.
    webhooks: mpsc::UnboundedReceiver<Value>,
}

impl Released {
    async fn open() -> Self {
        let database = Database::new().await;
        let engine = if database.is_sqlite() {
            "sqlite"
        } else {
            "postgres"
        };
        load(&database, fixture(&format!("{engine}.sql"))).await;
        let saved: Value = serde_json::from_str(&fixture(&format!("{engine}.json"))).unwrap();

        let (sender, webhooks) = mpsc::unbounded_channel();
        let receive = async move |axum::Json(body): axum::Json<Value>| {
            sender
                .send(body)
                .map_or(StatusCode::GONE, |()| StatusCode::OK)
        };
        let receiver = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let webhook = format!("{}/webhook", receiver.local_addr().unwrap());
        tokio::spawn(axum::serve(receiver, axum::Router::new().fallback(receive)).into_future());

        let config = fixture("mandated.toml").replace("127.0.0.1:18473/webhook", &webhook);
        let config = format!("database = '{}'\n{config}", database.url);
        std::fs::write(database.folder().join("mandated.toml"), config).unwrap();
        for name in ["key.txt", "supply_order.toml"] {
            std::fs::write(database.folder().join(name), fixture(name)).unwrap();
        }

        let (clock, listener) = (
            Clock::default(),
            TcpListener::bind("127.0.0.1:0").await.unwrap(),
        );
        clock.advance(saved["now"].as_i64().unwrap() - clock.now().as_second());
        Self {
            world: World::serve(Arc::new(database), listener, clock).await,
            saved,
            webhooks,
        }
    }

    fn agent(&self, id: &str, key: &Value) -> Agent {
        Agent {
            key: signing_key(key),
            ..self.world.agent(id)
        }
    }

    /// One of the delegations that `make.py` names, with the tokens that it had then.
    fn held(&self, name: &str) -> Held {
        let held = &self.saved["held"][name];
        let tokens = &held["tokens"];
        Held {
            agent: Agent {
                is_public: held["public"] == true,
                ..self.agent(text(&held["agent"]), &held["key"])
            },
            access: text(&tokens["access_token"]).into(),
            refresh: tokens["refresh_token"].as_str().unwrap_or_default().into(),
            grant: text(&tokens["grant_id"]).into(),
            delegation: text(&tokens["delegation_id"]).into(),
            response: tokens.clone(),
        }
    }

    /// The service that the delegation's token is for.
    fn service(&self, held: &str) -> Service {
        self.world
            .service(text(&self.saved["held"][held]["service"]))
    }

    fn attempt_id(&self, name: &str) -> &str {
        text(&self.saved["attempts"][name]["answer"]["attempt_id"])
    }

    /// Alice's browser, with the session that it had then.
    async fn alice(&self) -> Browser {
        let cookies = self.saved["cookies"].as_object().unwrap().iter();
        let cookies =
            cookies.map(|(name, value)| ("set-cookie", format!("{name}={}", text(value))));
        let cookies = axum::response::AppendHeaders(Vec::from_iter(cookies));
        // A test browser takes cookies only from an answer.
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let router = axum::Router::new().fallback(async || cookies);
        tokio::spawn(axum::serve(listener, router).into_future());
        let browser = self.world.browser();
        browser.open(&url).await;
        browser
    }
}

fn fixture(name: &str) -> String {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats/1");
    std::fs::read_to_string(folder.join(name)).unwrap()
}

async fn load(database: &Database, dump: String) {
    if database.is_sqlite() {
        let url = format!("{}?mode=rwc", database.url);
        let mut conn = SqliteConnection::connect(&url).await.unwrap();
        // A dump leaves out the journal mode, which the released binary always set.
        let dump = AssertSqlSafe(format!("PRAGMA journal_mode = WAL; {dump}"));
        sqlx::raw_sql(dump).execute(&mut conn).await.unwrap();
        conn.close().await.unwrap();
    } else {
        let mut conn = PgConnection::connect(&database.url).await.unwrap();
        sqlx::raw_sql(AssertSqlSafe(dump))
            .execute(&mut conn)
            .await
            .unwrap();
    }
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn signing_key(pkcs8: &Value) -> SigningKey {
    SigningKey::from_pkcs8(&jose::decode(text(pkcs8)).unwrap()).unwrap()
}

/// Today's answer says all that the released one said. An object may have gained members.
#[track_caller]
fn assert_keeps(today: &Value, released: &Value, path: &str) {
    match (today, released) {
        (Value::Object(_), Value::Object(members)) => {
            for (name, value) in members {
                assert_keeps(&today[name], value, &format!("{path}/{name}"));
            }
        }
        (Value::Array(today), Value::Array(released)) if today.len() == released.len() => {
            for (index, (today, released)) in today.iter().zip(released).enumerate() {
                assert_keeps(today, released, &format!("{path}/{index}"));
            }
        }
        _ => assert_eq!(today, released, "at {path}"),
    }
}
