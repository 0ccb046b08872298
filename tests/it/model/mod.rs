//! Seeded random histories, spread over two nodes, compared step by step with [`promises`].
//!
//! `MANDATED_TEST_SEEDS=100` runs that many histories.

mod promises;
mod steps;

use std::collections::BTreeSet;

use steps::Run;

const STEPS: usize = 250;

#[tokio::test]
async fn the_server_agrees_with_a_model_of_its_promises() {
    let seeds = std::env::var("MANDATED_TEST_SEEDS").map_or(3, |seeds| seeds.parse().unwrap());
    let mut met = BTreeSet::new();
    for seed in 0..seeds {
        let mut run = Run::new(seed).await;
        for step in 0..STEPS {
            println!("seed {seed}, step {step}");
            run.step().await;
        }
        run.compare_records().await;
        met.extend(run.met);
    }

    // A generator that drifts into testing little fails here.
    let wanted = [
        "admitted",
        "inactive_token",
        "completed",
        "action_not_granted",
        "term_violated",
        "limit_reached",
        "attempt_unresolved",
        "handoff",
        "refused handoff",
        "refresh",
        "refused refresh",
        "amendment",
        "misfit",
        "write-off",
        "restart",
    ];
    let missed: Vec<_> = wanted
        .into_iter()
        .filter(|event| !met.contains(event))
        .collect();
    assert!(missed.is_empty(), "no history met {missed:?}");
}
