//! Whether the figures hold: with much data, deep chains, a second core, sign-ins, and over time.

use std::cell::Cell;
use std::rc::Rc;

use futures_util::future::join_all;

use crate::browser::Browser;
use crate::calls::{self, INTROSPECTION};
use crate::compare::{YARDSTICK, peer_calls, start_peer};
use crate::load::{self, Calls, Figures, TURNS};
use crate::process::{Engine, Installation, Process};
use crate::seed::{self, Shape, USUAL, pick};

const MILLION: Shape = Shape {
    grants: 100_000,
    depth: 1,
    tokens: 10,
};

/// A server of ours with data of some shape, and the five calls to it.
struct Filled {
    server: Process,
    calls: Vec<(&'static str, Calls)>,
    installation: Installation,
}

impl Filled {
    async fn start(engine: Engine, shape: Shape, cores: &str) -> Self {
        let installation = Installation::new(engine).await;
        let holders = seed::fill(&installation, shape).await;
        let server = installation.serve(cores).await;
        Self {
            calls: calls::all(server.port, &holders),
            server,
            installation,
        }
    }

    async fn stop(self) {
        drop(self.server);
        self.installation.remove().await;
    }
}

pub async fn scale() {
    println!(
        "| Server | Data | Introspection, first 2 s | Introspection | Refresh | Narrowing | Handoff | Gate attempt | MiB |"
    );
    println!("|---|---|--:|--:|--:|--:|--:|--:|--:|");
    let shapes = [
        ("A million tokens", MILLION),
        // The measured handoff is then the eighth.
        ("Depth 7", Shape { depth: 7, ..USUAL }),
        ("Depth 8", Shape { depth: 8, ..USUAL }),
    ];
    for engine in Engine::all() {
        for (name, shape) in shapes {
            if crate::is_wanted("BENCH_DATA", name) {
                print!("| {} | {name} |", engine.name());
                of_shape(engine, shape).await;
            }
        }
    }
    let ((peer, command), (data, shape)) = (YARDSTICK, shapes[0]);
    if crate::is_wanted("BENCH_SERVER", peer) && crate::is_wanted("BENCH_DATA", data) {
        let server = start_peer(command).await;
        let [(_, introspect), _] = peer_calls(server.port, shape.grants * shape.tokens).await;
        load::during(server.port, 64, &introspect, 4.0).await;
        let [figures] = load::in_turns([(server.port, &introspect)], 64, 5.0).await;
        let (rate, memory) = (figures.per_second, server.memory());
        println!("| {peer} | {data} | | {rate:.0} | | | | | {memory:.0} |");
    }
}

/// Each rate, and its share of that of a server with the usual data, which it takes turns with.
async fn of_shape(engine: Engine, shape: Shape) {
    let shaped = Filled::start(engine, shape, "0").await;
    let usual = Filled::start(engine, USUAL, "0").await;
    for ((call, calls), (_, usual_calls)) in shaped.calls.iter().zip(&usual.calls) {
        if shape.depth > 1 && (*call == "Handoff") != (shape.depth == 7) {
            print!("{}", if *call == INTROSPECTION { " | |" } else { " |" });
            continue;
        }
        let cold = load::during(shaped.server.port, 64, calls, 2.0).await;
        if *call == INTROSPECTION {
            print!(" {:.0} |", cold.per_second);
            // Until nearly every grant has been asked about.
            load::prepared(shaped.server.port, 64, calls, 6 * shape.grants).await;
        }
        load::during(usual.server.port, 64, usual_calls, 1.0).await;
        let targets = [
            (shaped.server.port, calls),
            (usual.server.port, usual_calls),
        ];
        let [own, other] = (load::in_turns(targets, 64, 5.0).await).map(|f| f.per_second);
        print!(" {own:.0} ({:.0}%) |", 100.0 * own / other);
    }
    println!(" {:.0} |", shaped.server.memory());
    join_all([shaped.stop(), usual.stop()]).await;
}

/// On a machine with two cores, the server's second is the load generator's too. So the requests
/// are signed beforehand.
pub async fn cores() {
    let has_third = std::path::Path::new("/sys/devices/system/cpu/cpu2").exists();
    let servers = [
        Filled::start(Engine::Sqlite, USUAL, "0").await,
        Filled::start(Engine::Sqlite, USUAL, if has_third { "0,2" } else { "0,1" }).await,
    ];
    println!("| SQLite | One core | Two cores | Gain |\n|---|--:|--:|--:|");
    for (index, (call, _)) in servers[0].calls.iter().enumerate() {
        let count = if *call == INTROSPECTION {
            50_000
        } else {
            5_000
        };
        let mut turns = [Vec::new(), Vec::new()];
        for _ in 0..=2 * TURNS {
            for (Filled { server, calls, .. }, turns) in servers.iter().zip(&mut turns) {
                turns.push(load::prepared(server.port, 64, &calls[index].1, count).await);
            }
        }
        // The first turn warms up.
        let [one, two] = turns.map(|turns| load::together(turns[1..].into()).per_second);
        let gain = 100.0 * (two / one - 1.0);
        println!("| {call} | {one:.0} | {two:.0} | {gain:+.0}% |");
    }
    drop(servers);
    sign_ins().await;
}

async fn sign_ins() {
    let installation = Installation::new(Engine::Sqlite).await;
    let holders = seed::fill(&installation, USUAL).await;
    let server = installation.serve("0").await;
    let sign_in =
        async |browser: Browser| browser.open_as("/account", "alice").await.reply.expect(200);
    let (http, issuer) = (crate::rest::http(), server.url(""));
    let sign_ins = join_all((0..50).map(|_| sign_in(Browser::new(&http, &issuer, &issuer))));
    let (seconds, figures) = beside(server.port, 64, &calls::introspect(&holders), sign_ins).await;
    let Figures {
        per_second, p99, ..
    } = figures;
    println!(
        "\nFifty sign-ins at once, on one core, took {seconds:.1} s. Meanwhile: {per_second:.0} introspections a second, p99 {p99:.1} ms."
    );
    println!("Memory afterwards: {:.0} MiB.", server.memory());
}

/// Runs `work` under load. Returns the seconds that it took, and the load's figures meanwhile.
pub async fn beside(
    port: u16,
    connections: usize,
    calls: &Calls,
    work: impl Future,
) -> (f64, Figures) {
    let is_done = Rc::new(Cell::new(false));
    let is_over = is_done.clone();
    let timed = async {
        tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        let started = std::time::Instant::now();
        work.await;
        is_done.set(true);
        started.elapsed().as_secs_f64()
    };
    tokio::join!(
        timed,
        load::until(port, connections, calls, Rc::new(move || is_over.get()))
    )
}

/// Ten minutes at full speed: eight introspections to each refresh and narrowing.
pub async fn soak() {
    let installation = Installation::new(Engine::Sqlite).await;
    let holders = seed::fill(&installation, USUAL).await;
    let server = installation.serve("0").await;
    let mut mix = vec![calls::introspect(&holders); 8];
    mix.extend([
        calls::refresh(server.port, &holders),
        calls::narrow(server.port, &holders),
    ]);
    let mix: Calls = Rc::new(move || pick(&mix)());
    println!(
        "| Minute | Per second | p99 ms | MiB | Tokens | Delegations | Proofs |\n|--:|--:|--:|--:|--:|--:|--:|"
    );
    for minute in 1..=10 {
        let Figures {
            per_second, p99, ..
        } = load::during(server.port, 64, &mix, 60.0).await;
        print!(
            "| {minute} | {per_second:.0} | {p99:.1} | {:.0} |",
            server.memory()
        );
        for table in ["tokens", "delegations", "proof_log"] {
            print!(" {} |", installation.rows(table).await);
        }
        println!();
    }
}
