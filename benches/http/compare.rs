//! Us beside the peers: each server alone on one core, at 64 connections and at 1.

use std::cell::RefCell;
use std::rc::Rc;

use futures_util::future::join_all;
use mandated::jose::SigningKey;
use serde_json::{Value, json};

use crate::calls::{self, INTROSPECTION};
use crate::load::{self, Calls, Connection, Figures, RUNS};
use crate::process::{Engine, Installation, Process, free_port};
use crate::seed::{self, USUAL, pick};
use crate::{HOTELS, SECRET, chart};

pub const PEERS: [(&str, &[&str]); 2] = [
    (
        "oidc-provider",
        &["node", "benches/peers/oidc-provider/server.js"],
    ),
    ("oauth-as", &["target/peers/release/oauth-as-peer"]),
];

#[derive(Clone, Copy)]
pub struct Line {
    pub server: &'static str,
    pub call: &'static str,
    pub busy: Figures,
    alone: Figures,
    /// In MiB, before the server's first call and after this one.
    idle: f64,
    loaded: f64,
}

/// The servers take turns, each started afresh, so that a machine's drift falls on all alike.
pub async fn run() {
    let mut runs = Vec::new();
    for _ in 0..RUNS {
        runs.push(each_server_once().await);
    }
    let middle = |index: usize| {
        let lines = || runs.iter().map(|run| run[index]);
        Line {
            busy: load::medians(lines().map(|line| line.busy).collect()),
            alone: load::medians(lines().map(|line| line.alone).collect()),
            idle: load::median(lines().map(|line| line.idle).collect()),
            loaded: load::median(lines().map(|line| line.loaded).collect()),
            ..runs[0][index]
        }
    };
    let lines: Vec<_> = (0..runs[0].len()).map(middle).collect();

    println!(
        "| Server | Call | Per second | Against oidc-provider | Worst and best run | p50 ms | p99 ms | p50 ms at 1 | p99 ms at 1 |"
    );
    println!("|---|---|--:|--:|--:|--:|--:|--:|--:|");
    for (index, line) in lines.iter().enumerate() {
        let Line {
            server,
            call,
            busy,
            alone,
            ..
        } = line;
        let each = || runs.iter().map(|run| multiple(run, index));
        println!(
            "| {server} | {call} | {:.0} | {:.1}x | {:.1}-{:.1}x | {:.1} | {:.1} | {:.2} | {:.2} |",
            busy.per_second,
            multiple(&lines, index),
            each().fold(f64::MAX, f64::min),
            each().fold(0.0, f64::max),
            busy.p50,
            busy.p99,
            alone.p50,
            alone.p99,
        );
    }
    println!("\n| Server | MiB idle | MiB after load |\n|---|--:|--:|");
    for own in lines.chunk_by(|a, b| a.server == b.server) {
        let most = own.iter().map(|line| line.loaded).fold(0.0, f64::max);
        println!("| {} | {:.0} | {most:.0} |", own[0].server, own[0].idle);
    }
    let path = concat!(env!("CARGO_TARGET_TMPDIR"), "/performance.svg");
    std::fs::write(path, chart::draw(&lines)).unwrap();
    println!("\nThe chart is {path}");
}

/// A line's rate over that of the first server's call of the same sort.
fn multiple(lines: &[Line], index: usize) -> f64 {
    let reads = |line: &Line| line.call == INTROSPECTION;
    let first = lines
        .iter()
        .find(|line| reads(line) == reads(&lines[index]));
    lines[index].busy.per_second / first.unwrap().busy.per_second
}

async fn each_server_once() -> Vec<Line> {
    let mut lines = Vec::new();
    for (name, command) in PEERS {
        if crate::is_wanted("BENCH_SERVER", name) {
            let server = start_peer(command).await;
            let idle = server.memory();
            let calls = peer_calls(server.port, USUAL.grants * USUAL.tokens).await;
            lines.extend(measure(name, &server, idle, &calls).await);
        }
    }
    for engine in Engine::all() {
        let installation = Installation::new(engine).await;
        let holders = seed::fill(&installation, USUAL).await;
        let server = installation.serve("0").await;
        let calls = calls::all(server.port, &holders);
        lines.extend(measure(engine.name(), &server, server.memory(), &calls).await);
        drop(server);
        installation.remove().await;
    }
    lines
}

async fn measure(
    server: &'static str,
    process: &Process,
    idle: f64,
    calls: &[(&'static str, Calls)],
) -> Vec<Line> {
    let mut lines = Vec::new();
    for (call, calls) in calls {
        load::during(process.port, 64, calls, 4.0).await;
        lines.push(Line {
            server,
            call,
            busy: load::during(process.port, 64, calls, 4.0).await,
            alone: load::during(process.port, 1, calls, 1.0).await,
            idle,
            loaded: process.memory(),
        });
    }
    lines
}

pub async fn start_peer(command: &[&str]) -> Process {
    let port = free_port();
    Process::start("0", &[command, &[&port.to_string(), SECRET]].concat(), port).await
}

/// Neither peer can exchange a bound token. Their nearest job is a bound client-credentials token
/// with the same entry.
pub async fn peer_calls(port: u16, live_tokens: usize) -> [(&'static str, Calls); 2] {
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

    let tokens = RefCell::new(Vec::new());
    let fill = async || {
        let mut connection = Connection::open(port).await;
        while tokens.borrow().len() < live_tokens {
            let issued: Value = serde_json::from_str(connection.send(issue()).await.0).unwrap();
            tokens
                .borrow_mut()
                .push(issued["access_token"].as_str().unwrap().to_owned());
        }
    };
    join_all((0..8).map(|_| fill())).await;
    let tokens = tokens.into_inner();
    let introspect =
        Rc::new(move || calls::introspection(pick(&tokens).as_str()).expecting("200", "CityCube"));
    [(INTROSPECTION, introspect), ("DPoP token", issue)]
}
