//! Us beside the peers, on one core, at 64 connections and at 1. Each server takes turns with an
//! `oidc-provider` of its own, which is the yardstick of every target.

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

pub const YARDSTICK: Peer = (
    "oidc-provider",
    &["node", "benches/peers/oidc-provider/server.js"],
);
const OAUTH_AS: Peer = ("oauth-as", &["target/peers/release/oauth-as-peer"]);

/// A name and a command.
type Peer = (&'static str, &'static [&'static str]);

const TOKEN: &str = "DPoP token";
const WARM_UP: f64 = 4.0;

/// One call of one server.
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

/// A line, and the yardstick's for the same seconds.
type Pair = [Line; 2];

pub async fn run() {
    let mut runs = Vec::new();
    for _ in 0..RUNS {
        runs.push(each_server_once().await);
    }
    let rows = (0..runs[0].len()).map(|row| Vec::from_iter(runs.iter().map(|run| run[row])));
    let rows: Vec<_> = rows.collect();
    let mut lines = Vec::new();

    println!(
        "| Server | Call | Per second | Against oidc-provider | Worst and best run | p50 ms | p99 ms | p50 ms at 1 | Against oidc-provider | p99 ms at 1 |"
    );
    println!("|---|---|--:|--:|--:|--:|--:|--:|--:|--:|");
    for call in [INTROSPECTION, TOKEN] {
        let all = runs.iter().flatten().map(|[_, yardstick]| *yardstick);
        let own: Vec<_> = all.filter(|line| line.call == call).collect();
        if !own.is_empty() {
            lines.push(print(&Vec::from_iter(own.iter().map(|line| [*line; 2]))));
        }
    }
    lines.extend(rows.iter().map(|pairs| print(pairs)));

    println!("\n| Server | MiB idle | MiB after load |\n|---|--:|--:|");
    for own in lines.chunk_by(|a, b| a.server == b.server) {
        let most = own.iter().map(|line| line.loaded).fold(0.0, f64::max);
        println!("| {} | {:.0} | {most:.0} |", own[0].server, own[0].idle);
    }
    let path = concat!(env!("CARGO_TARGET_TMPDIR"), "/performance.svg");
    std::fs::write(path, chart::draw(&lines)).unwrap();
    println!("\nThe chart is {path}");
}

/// Prints the medians of one row's runs, and returns them.
fn print(pairs: &[Pair]) -> Line {
    let each = |figure: fn(&Pair) -> f64| Vec::from_iter(pairs.iter().map(figure));
    let line = Line {
        busy: load::medians(pairs.iter().map(|[own, _]| own.busy).collect()),
        alone: load::medians(pairs.iter().map(|[own, _]| own.alone).collect()),
        idle: load::median(each(|[own, _]| own.idle)),
        loaded: load::median(each(|[own, _]| own.loaded)),
        ..pairs[0][0]
    };
    let rates = each(|[own, other]| own.busy.per_second / other.busy.per_second);
    let waits = each(|[own, other]| own.alone.p50 / other.alone.p50);
    println!(
        "| {} | {} | {:.0} | {:.1}x | {:.1}-{:.1}x | {:.1} | {:.1} | {:.2} | {:.2}x | {:.2} |",
        line.server,
        line.call,
        line.busy.per_second,
        load::median(rates.clone()),
        rates.iter().copied().fold(f64::MAX, f64::min),
        rates.iter().copied().fold(0.0, f64::max),
        line.busy.p50,
        line.busy.p99,
        line.alone.p50,
        load::median(waits),
        line.alone.p99,
    );
    line
}

async fn each_server_once() -> Vec<Pair> {
    let mut pairs = Vec::new();
    if crate::is_wanted("BENCH_SERVER", OAUTH_AS.0) {
        pairs.extend(beside_yardstick(&Running::peer(OAUTH_AS).await).await);
    }
    for engine in Engine::all() {
        let installation = Installation::new(engine).await;
        let holders = seed::fill(&installation, USUAL).await;
        let process = installation.serve("0").await;
        let ours = Running {
            name: engine.name(),
            idle: process.memory(),
            calls: calls::all(process.port, &holders),
            process,
        };
        pairs.extend(beside_yardstick(&ours).await);
        drop(ours);
        installation.remove().await;
    }
    pairs
}

struct Running {
    name: &'static str,
    process: Process,
    idle: f64,
    calls: Vec<(&'static str, Calls)>,
}

impl Running {
    async fn peer((name, command): Peer) -> Self {
        let process = start_peer(command).await;
        Self {
            name,
            idle: process.memory(),
            calls: (peer_calls(process.port, USUAL.grants * USUAL.tokens).await).into(),
            process,
        }
    }
}

async fn beside_yardstick(server: &Running) -> Vec<Pair> {
    let (yardstick, mut pairs) = (Running::peer(YARDSTICK).await, Vec::new());
    let mut warm = None;
    for own in &server.calls {
        let other = &yardstick.calls[usize::from(own.0 != INTROSPECTION)];
        let sides = [(server, own), (&yardstick, other)];
        let targets = sides.map(|(server, (_, calls))| (server.process.port, calls));
        let cold = if warm.replace(other.0) == Some(other.0) {
            1
        } else {
            2
        };
        for (port, calls) in &targets[..cold] {
            load::during(*port, 64, calls, WARM_UP).await;
        }
        let busy = load::in_turns(targets, 64, 4.0).await;
        let alone = load::in_turns(targets, 1, 1.0).await;
        pairs.push([0, 1].map(|side| {
            let (server, (call, _)) = sides[side];
            Line {
                server: server.name,
                call,
                busy: busy[side],
                alone: alone[side],
                idle: server.idle,
                loaded: server.process.memory(),
            }
        }));
    }
    pairs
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
    [(INTROSPECTION, introspect), (TOKEN, issue)]
}
