//! Whether the figures hold: with much data, deep chains, a second core, sign-ins, and over time.

use std::cell::Cell;
use std::rc::Rc;

use futures_util::future::join_all;

use crate::browser::Browser;
use crate::calls;
use crate::load::{self, Calls, Figures};
use crate::process::{Engine, Installation};
use crate::seed::{self, Shape, USUAL, pick};

pub async fn scale() {
    println!(
        "| Engine | Data | Introspection | Refresh | Narrowing | Handoff | Gate attempt | MiB |"
    );
    println!("|---|---|--:|--:|--:|--:|--:|--:|");
    let shapes = [
        (
            "1,000,000 tokens over 100,000 grants",
            Shape {
                grants: 100_000,
                depth: 1,
                tokens: 10,
            },
        ),
        // The measured handoff is then the eighth.
        ("Depth 7", Shape { depth: 7, ..USUAL }),
        ("Depth 8", Shape { depth: 8, ..USUAL }),
    ];
    for engine in Engine::all() {
        for (name, shape) in shapes
            .into_iter()
            .filter(|(name, _)| crate::is_wanted("BENCH_DATA", name))
        {
            let installation = Installation::new(engine).await;
            let holders = seed::fill(&installation, shape).await;
            let server = installation.serve("0").await;
            print!("| {} | {name} |", engine.name());
            for (call, calls) in calls::all(server.port, &holders) {
                if shape.depth > 1 && (call == "Handoff") != (shape.depth == 7) {
                    print!(" |");
                    continue;
                }
                load::during(server.port, 64, &calls, 2.0).await;
                print!(
                    " {:.0} |",
                    load::measure(server.port, 64, &calls).await.per_second
                );
            }
            println!(" {:.0} |", server.memory());
        }
    }
}

/// On a machine with two cores, the server's second is the load generator's too.
pub async fn cores() {
    println!("| SQLite | Introspection | Narrowing | Gate attempt |\n|---|--:|--:|--:|");
    let second = if std::path::Path::new("/sys/devices/system/cpu/cpu2").exists() {
        "0,2"
    } else {
        "0,1"
    };
    for (name, cores) in [("One core", "0"), ("Two cores", second)] {
        let installation = Installation::new(Engine::Sqlite).await;
        let holders = seed::fill(&installation, USUAL).await;
        let server = installation.serve(cores).await;
        print!("| {name} |");
        for calls in [
            calls::introspect(&holders),
            calls::narrow(server.port, &holders),
            calls::gate("/gate/attempts", &holders),
        ] {
            load::during(server.port, 64, &calls, 1.0).await;
            print!(
                " {:.0} |",
                load::measure(server.port, 64, &calls).await.per_second
            );
        }
        println!();
    }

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
