//! The replay evaluation: scripted agents meet mishaps under three set-ups. `docs/evaluation.md` has
//! its table, and `cargo test --test it replay -- --nocapture` prints it.

mod scripts;
mod stage;

use futures_util::future::join_all;

use crate::support::World;
use scripts::SCRIPTS;
use stage::{Harm, SETUPS, Stage};

#[tokio::test]
async fn each_script_ends_as_expected_and_the_docs_say_so() {
    let world = World::new().await;
    let mut table = String::from(
        "| Script | Agent | Trusted | Introspection | Gate |\n|---|---|---|---|---|\n",
    );
    let row = |name: &str, agent: &str, harms: &[Harm]| {
        let cells: Vec<_> = harms
            .iter()
            .map(|[effects, data, refused]| format!("{effects} / {data} / {refused}"))
            .collect();
        format!("| {name} | {agent} | {} |\n", cells.join(" | "))
    };
    let (mut totals, mut surprises) = ([Harm::default(); 3], Vec::new());
    for script in SCRIPTS {
        let play = async |setup| {
            let stage = Stage::new(&world, setup, script.conduct);
            (script.play)(&stage).await;
            stage.harm()
        };
        let harms = join_all(SETUPS.map(play)).await;
        if harms != script.expected {
            surprises.push(script.name);
        }
        for (total, count) in totals.iter_mut().flatten().zip(harms.iter().flatten()) {
            *total += count;
        }
        table += &row(
            script.name,
            &format!("{:?}", script.conduct).to_lowercase(),
            &harms,
        );
    }
    table += &row(
        &format!("**All {} scripts**", SCRIPTS.len()),
        "both",
        &totals,
    );
    println!(
        "\nUnauthorized effects / unauthorized data uses / legitimate work refused\n\n{table}"
    );

    assert!(surprises.is_empty(), "not as expected: {surprises:?}");
    assert_eq!(totals[2], [0, 0, 0]);
    assert!(
        include_str!("../../../docs/evaluation.md").contains(&table),
        "docs/evaluation.md has another table"
    );
}
