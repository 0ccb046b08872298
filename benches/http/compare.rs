//! Us beside the peers: each server alone on one core, at 64 connections and at 1.

use std::rc::Rc;

use mandated::jose::SigningKey;
use serde_json::{Value, json};

use crate::calls::{self, INTROSPECTION};
use crate::load::{self, Calls, Connection, Figures};
use crate::process::{Engine, Installation, Process, free_port};
use crate::seed::{self, USUAL, pick};
use crate::{HOTELS, SECRET, chart};

pub struct Line {
    pub server: &'static str,
    pub call: &'static str,
    pub busy: Figures,
}

pub async fn run() {
    println!(
        "| Server | Call | Per second | Against oidc-provider | p50 ms | p99 ms | p50 ms at 1 | p99 ms at 1 |"
    );
    println!("|---|---|--:|--:|--:|--:|--:|--:|");
    let (mut lines, mut memory) = (Vec::new(), Vec::new());
    let peers: [(_, &[&str]); 2] = [
        (
            "oidc-provider",
            &["node", "benches/peers/oidc-provider/server.js"],
        ),
        ("oauth-as", &["target/peers/release/oauth-as-peer"]),
    ];
    for (name, command) in peers
        .into_iter()
        .filter(|(name, _)| crate::is_wanted("BENCH_SERVER", name))
    {
        let port = free_port();
        let server =
            Process::start("0", &[command, &[&port.to_string(), SECRET]].concat(), port).await;
        let idle = server.memory();
        let calls = peer_calls(port).await;
        memory.push((name, idle, measure(name, &server, &calls, &mut lines).await));
    }
    for engine in Engine::all() {
        let installation = Installation::new(engine).await;
        let holders = seed::fill(&installation, USUAL).await;
        let server = installation.serve("0").await;
        let (name, idle) = (engine.name(), server.memory());
        memory.push((
            name,
            idle,
            measure(
                name,
                &server,
                &calls::all(server.port, &holders),
                &mut lines,
            )
            .await,
        ));
    }
    println!("\n| Server | MiB idle | MiB after load |\n|---|--:|--:|");
    for (name, idle, loaded) in memory {
        println!("| {name} | {idle:.0} | {loaded:.0} |");
    }
    let path = concat!(env!("CARGO_TARGET_TMPDIR"), "/performance.svg");
    std::fs::write(path, chart::draw(&lines)).unwrap();
    println!("\nThe chart is {path}");
}

/// Returns the most memory that the server held after any of the calls.
async fn measure(
    server: &'static str,
    process: &Process,
    calls: &[(&'static str, Calls)],
    lines: &mut Vec<Line>,
) -> f64 {
    let mut memory = 0_f64;
    for (call, calls) in calls {
        load::during(process.port, 64, calls, 4.0).await;
        let busy = load::measure(process.port, 64, calls).await;
        let alone = load::measure(process.port, 1, calls).await;
        memory = memory.max(process.memory());
        lines.push(Line { server, call, busy });
        let baseline = lines
            .iter()
            .find(|line| (line.call == INTROSPECTION) == (*call == INTROSPECTION))
            .unwrap();
        let (
            Figures {
                per_second,
                p50,
                p99,
                ..
            },
            times,
        ) = (busy, busy.per_second / baseline.busy.per_second);
        println!(
            "| {server} | {call} | {per_second:.0} | {times:.1}x | {p50:.1} | {p99:.1} | {:.2} | {:.2} |",
            alone.p50, alone.p99,
        );
    }
    memory
}

/// Neither peer can exchange a bound token. Their nearest job is a bound client-credentials token
/// with the same entry.
async fn peer_calls(port: u16) -> [(&'static str, Calls); 2] {
    let details = json!([seed::entry()]).to_string();
    let params = [
        ("grant_type", "client_credentials"),
        ("resource", HOTELS),
        ("authorization_details", &details),
    ];
    let (body, keys) = (
        calls::form(&params),
        Vec::from_iter((0..USUAL.grants).map(|_| SigningKey::generate())),
    );
    let issue: Calls = Rc::new(move || {
        calls::token_request(port, pick(&keys), body.clone()).expecting("200", "\"DPoP\"")
    });

    let (mut connection, mut tokens) = (Connection::open(port).await, Vec::new());
    for _ in 0..USUAL.grants * USUAL.tokens {
        let issued: Value = serde_json::from_str(connection.send(issue()).await.0).unwrap();
        tokens.push(issued["access_token"].as_str().unwrap().to_owned());
    }
    let introspect =
        Rc::new(move || calls::introspection(pick(&tokens).as_str()).expecting("200", "CityCube"));
    [(INTROSPECTION, introspect), ("DPoP token", issue)]
}
