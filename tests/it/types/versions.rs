//! Helpers that hold an earlier version of a type, after an amendment has moved their grant on.

use super::*;
use crate::gate::fixtures::replacing;

const JOB: &str = "name = 'job'\nlabel = 'Job'\nactions.run = { class = 'commit', label = 'Run' }\n\
    terms.size = { kind = 'at_most', value = 'integer', label = 'Size' }\n";

/// A helper under `JOB`, once the file has become `edited` and the grant has been amended.
async fn helper_after(edited: &str) -> (Service, Held) {
    let (world, _) = office(&[("job", &["run"])], vec![("job.toml", JOB.to_owned())]).await;
    let members = json!({"size": 5, "limits": {"count": {"run": 3}}, "delegation": {"agents": ["temp"], "max_depth": 1}});
    let asked = entry("job", OFFICE, &["run"], members);
    let (_, root) = consent(&world, json!([asked])).await;
    let part = json!({"type": "job", "actions": ["run"], "data": null});
    let helper = root.hand_off("temp", part).await;

    std::fs::write(world.database.folder().join("job.toml"), edited).unwrap();
    let restarted = world.another_node().await;
    let clerk = root.agent.on(&restarted);
    let more = merged(&asked, &json!({"size": 9}));
    clerk.consent(&json!([more]), &replacing(&root)).await;
    (restarted.service("office"), helper.on(&restarted))
}

#[tokio::test]
async fn rewording_a_type_withdraws_no_helper() {
    let (office, helper) = helper_after(&JOB.replace("'Size'", "'How large'")).await;
    office
        .admit(&helper, &operation("job", "run", json!({"size": 5})))
        .await;
}

#[tokio::test]
async fn a_helper_that_stays_is_held_to_both_versions() {
    let (office, helper) =
        helper_after(&format!("{JOB}facts.ticket = {{ label = 'Ticket' }}")).await;
    let run = |facts| operation("job", "run", facts);
    let without = office.attempt(&helper, &run(json!({"size": 5}))).await;
    without.assert_only(&["missing_fact"], "change_operation");
    let large = office
        .attempt(&helper, &run(json!({"size": 6, "ticket": "T-1"})))
        .await;
    large.assert_only(&["term_violated size"], "change_operation");
    let attempt = office
        .admit(&helper, &run(json!({"size": 5, "ticket": "T-1"})))
        .await;
    assert_eq!(
        office.say(&attempt, "confirmed").await["facts"],
        json!({"size": 5, "ticket": "T-1"})
    );
}

#[tokio::test]
async fn a_helper_goes_when_its_bound_has_come_to_mean_something_else() {
    let (office, helper) =
        helper_after(&JOB.replace("label = 'Size'", "label = 'Size', fact = 'weight'")).await;
    assert!(!office.is_active(&helper).await);
}
