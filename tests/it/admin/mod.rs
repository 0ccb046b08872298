//! Administration, by the command line and by the admin API.

mod api;
mod changing;
mod clients;
mod files;
mod key_file;
mod keys;
mod people;
mod records;
mod restore;
mod retention;
mod stale_files;

use std::path::Path;
use std::process::Stdio;

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::support::{Browser, Held, Reply, World, booking, hotel};

const TOKEN: &str = "an-admin-token-of-32-characters-or-more";

/// A node's admin API.
struct Admin {
    world: World,
    address: String,
    _running: DropGuard,
}

impl Admin {
    async fn new() -> Self {
        Self::with("").await
    }

    /// `toml` continues the `[admin]` table.
    async fn with(toml: &str) -> Self {
        let table = format!("[admin]\ntokens = [{{ name = 'ops', secret = '{TOKEN}' }}]\n{toml}");
        let world = World::with(&table).await;
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = format!("http://{}", listener.local_addr().unwrap());
        let (app, stop) = (world.app.clone(), CancellationToken::new());
        let _running = stop.clone().drop_guard();
        tokio::spawn(async move { mandated::admin::api::serve(&app, listener, &stop).await });
        Self {
            world,
            address,
            _running,
        }
    }

    fn anonymous(&self, method: Method, route: &str) -> RequestBuilder {
        self.world
            .http
            .request(method, format!("{}{route}", self.address))
    }

    fn request(&self, method: Method, route: &str) -> RequestBuilder {
        self.anonymous(method, route).bearer_auth(TOKEN)
    }

    async fn send(&self, method: Method, route: &str, body: Value) -> Reply {
        Reply::of(self.request(method, route).json(&body)).await
    }

    async fn get(&self, route: &str) -> Reply {
        Reply::of(self.request(Method::GET, route)).await
    }

    async fn post(&self, route: &str, body: Value) -> Reply {
        self.send(Method::POST, route, body).await
    }

    async fn act(&self, route: &str) -> Reply {
        Reply::of(self.request(Method::POST, route)).await
    }

    async fn delete(&self, route: &str) -> Reply {
        Reply::of(self.request(Method::DELETE, route)).await
    }

    /// One member of each item of a list.
    async fn column(&self, route: &str, member: &str) -> Vec<String> {
        column(&self.get(route).await.expect(200)["items"], member)
    }

    async fn audit(&self, query: &str) -> Vec<Value> {
        let reply = self.get(&format!("/audit?{query}")).await;
        reply.expect(200);
        reply
            .text
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// The newest event of a type.
    async fn event(&self, kind: &str) -> Value {
        self.audit("")
            .await
            .into_iter()
            .rfind(|event| event["type"] == kind)
            .unwrap()
    }
}

fn column(items: &Value, member: &str) -> Vec<String> {
    let items = items.as_array().unwrap().iter();
    items
        .map(|item| item[member].as_str().unwrap().to_owned())
        .collect()
}

/// What a command printed.
struct Ran {
    succeeded: bool,
    out: String,
    err: String,
}

impl Ran {
    #[track_caller]
    fn ok(self) -> String {
        assert!(self.succeeded, "{}", self.err);
        self.out
    }

    #[track_caller]
    fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    #[track_caller]
    fn assert_fails(&self, words: &str) {
        assert!(
            !self.succeeded && self.err.contains(words),
            "{}{}",
            self.out,
            self.err
        );
    }
}

/// `mandated`, as the operator `olga` runs it beside the configuration.
fn command(folder: &Path, args: &[&str]) -> tokio::process::Command {
    let mut command = tokio::process::Command::new(env!("CARGO_BIN_EXE_mandated"));
    command.args(args).current_dir(folder).kill_on_drop(true);
    command
        .env_remove("MANDATED_CONFIG")
        .env_remove("RUST_LOG")
        .env("SUDO_USER", "olga");
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

async fn run_in(folder: &Path, args: &[&str], input: &str) -> Ran {
    let mut child = command(folder, args).spawn().unwrap();
    child
        .stdin
        .take()
        .unwrap()
        .write_all(input.as_bytes())
        .await
        .unwrap();
    let output = child.wait_with_output().await.unwrap();
    Ran {
        succeeded: output.status.success(),
        out: String::from_utf8(output.stdout).unwrap(),
        err: String::from_utf8(output.stderr).unwrap(),
    }
}

async fn run(world: &World, line: &str) -> Ran {
    run_in(
        world.database.folder(),
        &Vec::from_iter(line.split(' ')),
        "",
    )
    .await
}

fn edit_config(world: &World, from: &str, to: &str) {
    let text = std::fs::read_to_string(world.config_file()).unwrap();
    assert!(text.contains(from), "{from}");
    std::fs::write(world.config_file(), text.replacen(from, to, 1)).unwrap();
}

async fn is_signed_in(browser: &Browser) -> bool {
    browser
        .open("/account")
        .await
        .find_form("input[name=username]")
        .is_none()
}

async fn signs_in(world: &World, name: &str, password: &str) -> bool {
    let browser = world.browser();
    let form = browser.open("/account").await.form("input[name=username]");
    browser
        .submit(form.set("username", name).set("password", password))
        .await;
    is_signed_in(&browser).await
}

/// A grant, and its booking whose outcome is unknown.
async fn unknown_booking(world: &World) -> (Held, String) {
    let (held, hotels) = (world.approve(hotel(json!({}))).await, world.hotels());
    let attempt = hotels
        .attempt(&held, &booking(json!({})))
        .await
        .string("attempt_id");
    hotels
        .report(&attempt, json!({"state": "unknown"}))
        .await
        .expect(200);
    (held, attempt)
}

/// Asks for a client-credentials token.
async fn authenticate(world: &World, id: &str, secret: &str) -> Reply {
    let proof = world
        .agent(id)
        .proof("POST", &format!("{}/token", world.issuer), None);
    let request = world
        .http
        .post(world.url("/token"))
        .basic_auth(id, Some(secret));
    Reply::of(
        request
            .header("dpop", proof)
            .form(&[("grant_type", "client_credentials")]),
    )
    .await
}

async fn signed_receipt(world: &World, held: &Held) -> String {
    let request = held.agent.on(world).api(
        Method::GET,
        &format!("/delegations/{}/receipt", held.delegation),
    );
    Reply::of(request.header("accept", "application/jwt"))
        .await
        .text
}

/// Checks a signed receipt against what `world` publishes now.
async fn verify(world: &World, receipt: &str) -> Ran {
    let folder = world.database.folder();
    std::fs::write(folder.join("jwks.json"), world.get("/jwks").await.text).unwrap();
    run_in(
        folder,
        &["receipt", "verify", "--jwks", "jwks.json"],
        receipt,
    )
    .await
}
