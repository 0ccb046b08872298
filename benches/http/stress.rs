//! Whether the figures hold: with much data, deep chains, a second core, sign-ins, and over time.

use std::cell::Cell;
use std::rc::Rc;

use futures_util::future::join_all;

use crate::browser::Browser;
use crate::calls::{self, INTROSPECTION};
use crate::compare::{PEERS, peer_calls, start_peer};
use crate::load::{self, Calls, Figures, RUNS};
use crate::process::{Engine, Installation};
use crate::seed::{self, Shape, USUAL, pick};

const MILLION: Shape = Shape {
    grants: 100_000,
    depth: 1,
    tokens: 10,
};

pub async fn scale() {
    println!(
        "| Server | Data | Introspection, first 2 s | Introspection | Refresh | Narrowing | Handoff | Gate attempt | MiB |"
    );
    println!("|---|---|--:|--:|--:|--:|--:|--:|--:|");
    let shapes = [
        ("Usual", USUAL),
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
    let ((peer, command), (data, shape)) = (PEERS[0], shapes[1]);
    if crate::is_wanted("BENCH_SERVER", peer) && crate::is_wanted("BENCH_DATA", data) {
        let server = start_peer(command).await;
        let [(_, introspect), _] = peer_calls(server.port, shape.grants * shape.tokens).await;
        load::during(server.port, 64, &introspect, 4.0).await;
        let rate = load::measure(server.port, &introspect).await.per_second;
        println!(
            "| {peer} | {data} | | {rate:.0} | | | | | {:.0} |",
            server.memory()
        );
    }
}

async fn of_shape(engine: Engine, shape: Shape) {
    let installation = Installation::new(engine).await;
    let holders = seed::fill(&installation, shape).await;
    let server = installation.serve("0").await;
    for (call, calls) in calls::all(server.port, &holders) {
        if shape.depth > 1 && (call == "Handoff") != (shape.depth == 7) {
            print!("{}", if call == INTROSPECTION { " | |" } else { " |" });
            continue;
        }
        let cold = load::during(server.port, 64, &calls, 2.0).await;
        if call == INTROSPECTION {
            print!(" {:.0} |", cold.per_second);
            // Until nearly every grant has been asked about.
            load::prepared(server.port, 64, &calls, 6 * shape.grants).await;
        }
        print!(
            " {:.0} |",
            load::measure(server.port, &calls).await.per_second
        );
    }
    println!(" {:.0} |", server.memory());
    drop(server);
    installation.remove().await;
}

/// On a machine with two cores, the server's second is the load generator's too. So the requests
/// are signed beforehand.
pub async fn cores() {
    let has_third = std::path::Path::new("/sys/devices/system/cpu/cpu2").exists();
    let choices = [
        ("One core", "0"),
        ("Two cores", if has_third { "0,2" } else { "0,1" }),
    ];
    let mut runs = [Vec::new(), Vec::new()];
    for _ in 0..RUNS {
        for ((_, cores), runs) in choices.iter().zip(&mut runs) {
            runs.push(on_cores(cores).await);
        }
    }
    println!("| SQLite | Introspection | Refresh | Narrowing | Handoff | Gate attempt |");
    println!("|---|--:|--:|--:|--:|--:|");
    for ((name, _), runs) in choices.iter().zip(runs) {
        let rate = |call: usize| load::median(runs.iter().map(|run| run[call]).collect());
        let cells: Vec<_> = (0..runs[0].len())
            .map(|call| format!("{:.0}", rate(call)))
            .collect();
        println!("| {name} | {} |", cells.join(" | "));
    }
    sign_ins().await;
}

async fn on_cores(cores: &str) -> Vec<f64> {
    let installation = Installation::new(Engine::Sqlite).await;
    let holders = seed::fill(&installation, USUAL).await;
    let server = installation.serve(cores).await;
    let mut rates = Vec::new();
    for (call, calls) in calls::all(server.port, &holders) {
        let count = if call == INTROSPECTION {
            300_000
        } else {
            30_000
        };
        load::during(server.port, 64, &calls, 1.0).await;
        rates.push(
            load::prepared(server.port, 64, &calls, count)
                .await
                .per_second,
        );
    }
    rates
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
        for table in ["tokens", "delegations", "proofs"] {
            print!(" {} |", installation.rows(table).await);
        }
        println!();
    }
}
