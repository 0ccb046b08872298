//! The benchmark, over HTTP and against real processes. `benches/run` prepares and starts it, and
//! docs/performance.md gives the method.

#![allow(clippy::unwrap_used, reason = "a wrong answer must stop the run")]

mod abuse;
mod baseline;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/it/support/browser.rs"]
mod browser;
mod calls;
mod chart;
mod cluster;
mod compare;
mod load;
mod process;
mod relay;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/it/support/reply.rs"]
mod reply;
mod rest;
mod seed;
mod stress;

use reply::Reply;

const PASSWORD: &str = "correct horse battery";
const SECRET: &str = "0123456789abcdef0123456789abcdef";
const HOTELS: &str = "https://hotels.example";

const SCENARIOS: [&str; 8] = [
    "compare", "scale", "cores", "rest", "soak", "cluster", "abuse", "baseline",
];

/// While profiling, `BENCH_SERVER`, `BENCH_CALL` and `BENCH_DATA` keep a run to names that contain them.
fn is_wanted(variable: &str, name: &str) -> bool {
    std::env::var(variable)
        .ok()
        .is_none_or(|part| name.contains(&part))
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let named: Vec<_> = std::env::args()
        .skip(1)
        .filter(|arg| !arg.starts_with('-'))
        .collect();
    assert!(
        named.iter().all(|name| SCENARIOS.contains(&name.as_str())),
        "choose from {SCENARIOS:?}"
    );
    let wanted = |name: &&str| named.is_empty() || named.iter().any(|wanted| wanted == name);
    let run = async {
        for name in SCENARIOS.into_iter().filter(wanted) {
            println!("\n## {name}\n");
            match name {
                "compare" => compare::run().await,
                "scale" => stress::scale().await,
                "cores" => stress::cores().await,
                "rest" => rest::run().await,
                "cluster" => cluster::run().await,
                "abuse" => abuse::run().await,
                "baseline" => baseline::run().await,
                _ => stress::soak().await,
            }
        }
    };
    tokio::task::LocalSet::new().run_until(run).await;
}
