//! Everything else, timed one call at a time on a small store and a large one.

use std::io::Write;
use std::process::{Command, Stdio};
use std::time::Instant;

use axum::routing::{get, post};
use mandated::client::{Agent, Caller, Credentials, Guard, Issuer, Mandate, Operation, Rejection};
use mandated::wire::{DEVICE_CODE, Outcome};
use serde_json::{Value, json};

use crate::browser::Browser;
use crate::load::{self, Calls, Connection};
use crate::process::{BINARY, Engine, Installation, Process};
use crate::seed::{self, Holders, Shape, USUAL};
use crate::stress::beside;
use crate::{HOTELS, PASSWORD, Reply, SECRET, calls};

/// In the large store, one grant has this many delegations and as many attempts, and a request has
/// the most entries allowed.
const LARGE: usize = 10_000;

pub fn http() -> reqwest::Client {
    reqwest::Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .build()
        .unwrap()
}

pub async fn run() {
    let (mut columns, mut head) = (Vec::new(), String::new());
    for engine in Engine::all() {
        for (size, is_large) in [("small", false), ("large", true)] {
            columns.push(time_all(engine, is_large).await);
            head += &format!(" {}, {size} |", engine.name());
        }
    }
    println!(
        "| Milliseconds |{head}\n|---|{}",
        "--:|".repeat(columns.len())
    );
    for (row, (name, _)) in columns[0].iter().enumerate() {
        let cells: Vec<_> = columns
            .iter()
            .map(|column| format!("{:.1}", column[row].1))
            .collect();
        println!("| {name} | {} |", cells.join(" | "));
    }
}

struct Run {
    installation: Installation,
    server: Process,
    holders: Holders,
    http: reqwest::Client,
    alice: Browser,
    entries: usize,
    times: Vec<(&'static str, f64)>,
}

/// The milliseconds that `work` takes: the median of so many tries.
async fn time<T>(tries: usize, mut work: impl AsyncFnMut() -> T) -> f64 {
    let mut times = Vec::new();
    for _ in 0..tries {
        let started = Instant::now();
        work().await;
        times.push(started.elapsed().as_secs_f64() * 1e3);
    }
    load::median(times)
}

async fn repeat(port: u16, calls: &Calls, times: usize) {
    let share = async |count| {
        let mut connection = Connection::open(port).await;
        for _ in 0..count {
            connection.send(calls()).await;
        }
    };
    futures_util::future::join_all((0..32).map(|lane| share((times + lane) / 32))).await;
}

async fn time_all(engine: Engine, is_large: bool) -> Vec<(&'static str, f64)> {
    let installation = Installation::new(engine).await;
    let holders = seed::fill(
        &installation,
        if is_large {
            Shape {
                grants: 10_000,
                ..USUAL
            }
        } else {
            Shape { grants: 2, ..USUAL }
        },
    )
    .await;
    let start_up = time(3, async || installation.serve("0").await).await;
    let (server, http) = (installation.serve("0").await, http());
    let (first, size) = (
        Holders::from(&holders[..1]),
        if is_large { LARGE } else { 3 },
    );
    repeat(server.port, &calls::hand_off(server.port, &first), size - 1).await;
    repeat(server.port, &calls::gate("/gate/attempts", &first), size).await;

    let alice = Browser::new(&http, &server.url(""), &server.url(""));
    let entries = if is_large { 16 } else { 1 };
    let mut run = Run {
        installation,
        server,
        holders,
        http,
        alice,
        entries,
        times: vec![("Start-up", start_up)],
    };
    run.consent().await;
    run.one_grant().await;
    run.library().await;
    run.commands().await;
    run.times
}

impl Run {
    async fn post(&self, route: &str, params: &[(&str, &str)]) -> Reply {
        Reply::of(
            self.http
                .post(self.server.url(route))
                .basic_auth("trip-agent", Some(SECRET))
                .form(params),
        )
        .await
    }

    async fn consent(&mut self) {
        let sign_in = time(1, async || {
            self.alice
                .open_as("/account", "alice")
                .await
                .reply
                .expect(200)
        })
        .await;
        let details = json!(vec![seed::entry(); self.entries]).to_string();
        let asked = [
            ("client_id", "trip-agent"),
            ("authorization_details", &*details),
        ];
        let pkce = [
            ("response_type", "code"),
            ("code_challenge_method", "S256"),
            ("code_challenge", &*mandated::secret::text()),
        ];
        let mut links = Vec::new();
        let push = async || {
            let uri = self
                .post("/par", &[&asked[..], &pkce].concat())
                .await
                .string("request_uri");
            links.push(format!("/authorize?client_id=trip-agent&request_uri={uri}"));
        };
        let par = time(5, push).await;
        let mut pages = Vec::new();
        let page = time(5, async || {
            pages.push(self.alice.open(&links.pop().unwrap()).await)
        })
        .await;
        let mut forms: Vec<_> = pages
            .iter()
            .map(|page| page.form("[name=decision]").set("decision", "approve"))
            .collect();
        let approve = time(5, async || {
            self.alice
                .submit(forms.pop().unwrap())
                .await
                .returned("code")
        })
        .await;

        let mut codes = Vec::new();
        let device = time(5, async || {
            codes.push(
                self.post("/device_authorization", &asked)
                    .await
                    .string("device_code"),
            )
        })
        .await;
        let (key, url) = (&self.holders[0].key, self.server.url("/token"));
        let poll = async || {
            let request = self.http.post(&url).basic_auth("trip-agent", Some(SECRET));
            let request = request.form(&[
                ("grant_type", DEVICE_CODE),
                ("device_code", &codes.pop().unwrap()),
            ]);
            Reply::of(request.header("dpop", calls::proof(key, &url, None)))
                .await
                .assert_error(400, "authorization_pending");
        };
        let poll = time(5, poll).await;
        self.times.extend([
            ("Signing in, with its pages", sign_in),
            ("PAR", par),
            ("Consent page, from the link", page),
            ("Approve", approve),
            ("Device authorization", device),
            ("Device poll", poll),
        ]);
    }

    async fn one_grant(&mut self) {
        let (port, holder) = (self.server.port, &self.holders[0]);
        let dry_run = load::during(
            port,
            1,
            &calls::gate("/gate/check", &self.holders[..1].into()),
            0.2,
        )
        .await
        .p50;
        self.times.push(("Dry run", dry_run));

        // The bodies are read and not parsed, so that the time is the server's.
        let api = async |method, route: &str, accept| {
            let request = self.http.request(
                method,
                self.server
                    .url(&format!("/delegations/{}{route}", holder.root)),
            );
            let response = request
                .basic_auth("trip-agent", Some(SECRET))
                .header("accept", accept)
                .send()
                .await;
            response
                .unwrap()
                .error_for_status()
                .unwrap()
                .bytes()
                .await
                .unwrap()
        };
        let (get, grant) = (
            reqwest::Method::GET,
            format!("/account/grants/{}", holder.grant),
        );
        let page = async |route: &str| self.alice.open(route).await.reply.expect(200);
        let mut times = vec![
            (
                "Account page",
                time(3, async || page("/account").await).await,
            ),
            ("Grant page", time(3, async || page(&grant).await).await),
            (
                "Receipt page",
                time(3, async || page(&format!("{grant}/receipt")).await).await,
            ),
            (
                "Status",
                time(3, async || api(get.clone(), "", "*/*").await).await,
            ),
            (
                "Receipt",
                time(3, async || api(get.clone(), "/receipt", "*/*").await).await,
            ),
            (
                "Signed receipt",
                time(3, async || {
                    api(get.clone(), "/receipt", "application/jwt").await
                })
                .await,
            ),
        ];
        let others = calls::refresh(port, &self.holders[1..].into());
        let (_, meanwhile) =
            beside(port, 1, &others, api(get, "/receipt", "application/jwt")).await;
        times.push((
            "Slowest refresh on another grant meanwhile",
            meanwhile.worst,
        ));
        let (seconds, meanwhile) =
            beside(port, 1, &others, api(reqwest::Method::DELETE, "", "*/*")).await;
        times.extend([
            ("Withdrawal", seconds * 1e3),
            (
                "Slowest refresh on another grant meanwhile",
                meanwhile.worst,
            ),
        ]);
        self.times.extend(times);
    }

    /// An agent and a guarded service, both on the client library and both in this process.
    async fn library(&mut self) {
        let issuer = Issuer::discover(&self.server.url("")).await.unwrap();
        let agent = |id| Agent::new(&issuer, id, Credentials::secret(SECRET));
        let (planner, booker) = (agent("trip-agent"), agent("booker"));
        let listener = tokio::net::TcpListener::bind(("127.0.0.1", self.installation.shop_port))
            .await
            .unwrap();
        let shop = format!("http://{}", listener.local_addr().unwrap());
        let guard = Guard::new(&issuer, "shop", Credentials::secret(SECRET), &shop).unwrap();
        let routes = axum::Router::new()
            .route("/search", get(search))
            .route("/book", post(book));
        let serving = tokio::spawn(axum::serve(listener, routes.layer(guard)).into_future());

        let entry: Value =
            serde_json::from_str(&seed::entry().to_string().replace(HOTELS, &shop)).unwrap();
        let redirect = planner
            .ask(vec![entry; self.entries])
            .by_redirect("http://127.0.0.1:9/callback")
            .await
            .unwrap();
        let page = self.alice.approve(redirect.url(), "alice").await;
        let mandate = planner
            .finish(&redirect, page.reply.header("location"))
            .await
            .unwrap();
        let mut job = seed::handoff(0)[0].clone();
        job["id"] = "hotel_booking".into();
        let hand_off = async || {
            let handoff = mandate
                .hand_off("booker", booker.thumbprint(), [job.clone()])
                .await
                .unwrap();
            booker.accept(&handoff).await.unwrap()
        };
        let send = async |mandate: &Mandate, request| {
            mandate
                .send(request)
                .await
                .unwrap()
                .error_for_status()
                .unwrap()
        };
        let search = async || send(&mandate, mandate.get(format!("{shop}/search"))).await;
        let book = async || {
            send(
                &mandate,
                mandate.post(format!("{shop}/book"), &mandated::secret::text()),
            )
            .await
        };
        self.times.extend([
            (
                "Client library: handoff, both halves",
                time(101, hand_off).await,
            ),
            ("Client library: a guarded search", time(101, search).await),
            (
                "Client library: a booking, with gate and outcome",
                time(101, book).await,
            ),
        ]);
        serving.abort();
    }

    async fn commands(&mut self) {
        let folder = self.installation.file("");
        let command = async |line: &str| {
            let mut command = Command::new("taskset");
            command
                .args(["-c", "0", BINARY])
                .args(line.split(' '))
                .current_dir(&folder);
            let mut child = command
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::piped())
                .spawn()
                .unwrap();
            // Only `user add` reads it, and the others may have ended already.
            drop(writeln!(child.stdin.take().unwrap(), "{PASSWORD}"));
            let output = child.wait_with_output().unwrap();
            assert!(
                output.status.success(),
                "{line}: {}",
                String::from_utf8_lossy(&output.stderr)
            );
        };
        let url = self
            .server
            .url(&format!("/delegations/{}/receipt", self.holders[0].root));
        let receipt = Reply::of(
            self.http
                .get(url)
                .basic_auth("trip-agent", Some(SECRET))
                .header("accept", "application/jwt"),
        )
        .await;
        std::fs::write(folder.join("receipt.jwt"), receipt.text).unwrap();
        for line in [
            "init --config new.toml",
            "config check",
            "user add carol --password-stdin",
            "user list",
            "grant list --user alice",
            "receipt verify receipt.jwt",
            "audit",
            "key rotate",
            "user disable alice",
            "agent disable booker",
            "demo --auto",
        ] {
            self.times
                .push((line, time(1, async || command(line).await).await));
        }

        let app = self.installation.open().await;
        app.clock.advance(2 * 3600);
        let clean_up = time(1, async || {
            mandated::server::jobs::clean_up(&app).await.unwrap()
        })
        .await;
        assert_eq!(self.installation.rows("proofs").await, 0);
        self.times
            .push(("Clean-up, once every token has expired", clean_up));
        app.store.close().await;
    }
}

fn operation(action: &str) -> Operation {
    static BOOKING: std::sync::LazyLock<Operation> =
        std::sync::LazyLock::new(|| serde_json::from_value(seed::booking()).unwrap());
    Operation {
        action: action.to_owned(),
        ..BOOKING.clone()
    }
}

async fn search(caller: Caller) -> Result<(), Rejection> {
    caller.read(operation("search")).await
}

async fn book(caller: Caller) -> Result<(), Rejection> {
    caller
        .attempt(operation("book"))
        .await?
        .submit(async { (Outcome::confirmed("R-1"), ()) })
        .await
}
