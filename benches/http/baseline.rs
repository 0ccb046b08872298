//! This build beside another, such as the last release: `BENCH_BASELINE` names its binary.
//!
//! Both stores are filled over HTTP, since another version may have another format.

use std::io::Write;
use std::process::{Command, Stdio};

use mandated::jose::SigningKey;
use mandated::wire::{ACCESS_TOKEN, HANDOFF, TOKEN_EXCHANGE};
use serde_json::{Value, json};

use crate::PASSWORD;
use crate::browser::Browser;
use crate::calls::{self, form};
use crate::load::{self, Calls, Connection, Post};
use crate::process::{BINARY, Engine, Installation, Process};
use crate::seed::{self, Holder, USUAL};

pub async fn run() {
    let Ok(baseline) = std::env::var("BENCH_BASELINE") else {
        return println!("Set BENCH_BASELINE to the binary to compare with.");
    };
    println!(
        "| Server | Call | Per second | Baseline | Share | p50 ms at 1 | Baseline |\n|---|---|--:|--:|--:|--:|--:|"
    );
    for engine in Engine::all() {
        let (own, other) = (
            Filled::start(BINARY, engine).await,
            Filled::start(&baseline, engine).await,
        );
        for ((call, calls), (_, other_calls)) in own.calls.iter().zip(&other.calls) {
            let targets = [(own.server.port, calls), (other.server.port, other_calls)];
            load::in_turns(targets, 64, 1.0).await;
            let [rate, base] = load::in_turns(targets, 64, 4.0)
                .await
                .map(|figures| figures.per_second);
            let [wait, base_wait] = load::in_turns(targets, 1, 0.5)
                .await
                .map(|figures| figures.p50);
            let (name, share) = (engine.name(), 100.0 * rate / base);
            println!(
                "| {name} | {call} | {rate:.0} | {base:.0} | {share:.0}% | {wait:.2} | {base_wait:.2} |"
            );
        }
        for Filled {
            server,
            installation,
            ..
        } in [own, other]
        {
            drop(server);
            installation.remove().await;
        }
    }
}

struct Filled {
    server: Process,
    calls: Vec<(&'static str, Calls)>,
    installation: Installation,
}

impl Filled {
    /// The usual data: five people with a hundred grants each, every one handed to a sub-agent.
    async fn start(binary: &str, engine: Engine) -> Self {
        let installation = Installation::of(binary, engine).await;
        let server = installation.serve("0").await;
        let (mut holders, http, issuer) = (Vec::new(), crate::rest::http(), server.url(""));
        for person in 0..USUAL.grants / 100 {
            let (name, browser) = (
                format!("person{person}"),
                Browser::new(&http, &issuer, &issuer),
            );
            let mut add = Command::new(binary);
            add.args(["user", "add", &name, "--password-stdin", "--config"])
                .arg(installation.file("mandated.toml"));
            let mut add = add
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .spawn()
                .unwrap();
            add.stdin
                .take()
                .unwrap()
                .write_all(PASSWORD.as_bytes())
                .unwrap();
            assert!(add.wait().unwrap().success());
            for _ in 0..100 {
                holders.push(grant(&server, &browser, &name).await);
            }
        }
        let holders = holders.into();
        let mut calls = calls::all(server.port, &holders);
        if crate::is_wanted("BENCH_CALL", "Dry run") {
            calls.insert(0, ("Dry run", calls::gate("/gate/check", &holders)));
        }
        Self {
            server,
            calls,
            installation,
        }
    }
}

async fn grant(server: &Process, browser: &Browser, person: &str) -> Holder {
    // RFC 7636, appendix B.
    const VERIFIER: &str = "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk";
    const CHALLENGE: &str = "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM";
    let (key, mut connection) = (SigningKey::generate(), Connection::open(server.port).await);
    let mut post = async |client, route, status, params: &[(&str, &str)]| -> Value {
        let proof = Some(calls::proof(&key, &server.url(route), None));
        let call = Post {
            route,
            client,
            proof,
            body: form(params),
        }
        .expecting(status, "");
        serde_json::from_str(connection.send(call).await.0).unwrap()
    };
    let text = |answer: &Value, member: &str| answer[member].as_str().unwrap().to_owned();

    let details = json!([seed::entry()]).to_string();
    let params = [
        ("client_id", "trip-agent"),
        ("response_type", "code"),
        ("code_challenge", CHALLENGE),
        ("code_challenge_method", "S256"),
        ("authorization_details", &details),
    ];
    let pushed = text(
        &post("trip-agent", "/par", "201", &params).await,
        "request_uri",
    );
    let link = server.url(&format!(
        "/authorize?{}",
        form(&[("client_id", "trip-agent"), ("request_uri", &pushed)])
    ));
    let code = browser.approve(&link, person).await.returned("code");
    let params = [
        ("grant_type", "authorization_code"),
        ("code", &code),
        ("code_verifier", VERIFIER),
    ];
    let root = post("trip-agent", "/token", "200", &params).await;

    let (access, details) = (text(&root, "access_token"), seed::handoff(7).to_string());
    let params = [
        ("grant_type", TOKEN_EXCHANGE),
        ("subject_token_type", ACCESS_TOKEN),
        ("subject_token", &access),
        ("requested_token_type", HANDOFF),
        ("delegate_to", "booker"),
        ("authorization_details", &details),
    ];
    let handoff = text(
        &post("trip-agent", "/token", "200", &params).await,
        "access_token",
    );
    let params = [
        ("grant_type", TOKEN_EXCHANGE),
        ("subject_token_type", HANDOFF),
        ("subject_token", &handoff),
    ];
    let held = post("booker", "/token", "200", &params).await;
    let (refresh, mut access) = (text(&held, "refresh_token"), Vec::new());
    for _ in 0..USUAL.tokens {
        let params = [("grant_type", "refresh_token"), ("refresh_token", &refresh)];
        access.push(text(
            &post("booker", "/token", "200", &params).await,
            "access_token",
        ));
    }
    Holder {
        grant: text(&root, "grant_id").parse().unwrap(),
        root: text(&root, "delegation_id").parse().unwrap(),
        delegation: text(&held, "delegation_id"),
        key,
        access,
        refresh,
    }
}
