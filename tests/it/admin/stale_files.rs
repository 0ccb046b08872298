//! A stale or mistyped file neither widens authority nor ends it.

use std::time::Duration;

use serde_json::json;

use super::{Admin, authenticate, command, edit_config, run};
use crate::support::{SECRET, World, hotel};

const TRIP_AGENT: &str = "id = \"trip-agent\"\nname = \"Trip planner\"\n";
const NEWCOMER: &str = "\n[[agents]]\nid = 'newcomer'\npublic = true\nceiling = []\n";

fn text(world: &World) -> String {
    std::fs::read_to_string(world.config_file()).unwrap()
}

fn write(world: &World, text: &str) {
    std::fs::write(world.config_file(), text).unwrap();
}

/// `mandated serve` exits, says `words`, and names the command that would go ahead.
async fn assert_refused(world: &World, words: &str) {
    let file = text(world);
    let listen = file
        .lines()
        .find(|line| line.starts_with("listen"))
        .unwrap();
    let free = file
        .replace(listen, "listen = '127.0.0.1:0'")
        .replace("[admin]", "[admin]\nlisten = '127.0.0.1:0'");
    std::fs::write(world.database.folder().join("node.toml"), free).unwrap();
    let serve = command(world.database.folder(), &["serve", "--config", "node.toml"]).output();
    let output = tokio::time::timeout(Duration::from_secs(60), serve)
        .await
        .expect("it started")
        .unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(!output.status.success() && said.contains(words), "{said}");
    assert!(said.contains("mandated config apply --yes"), "{said}");
}

#[tokio::test]
async fn last_weeks_file_raises_no_ceiling_even_with_other_edits() {
    let world = World::new().await;
    let (held, last_week) = (world.approve(hotel(json!({}))).await, text(&world));
    let actions = async || {
        world.hotels().introspect(&held.access).await["authorization_details"][0]["actions"].clone()
    };
    edit_config(&world, r#"["search", "hold", "book"]"#, r#"["search"]"#);
    // The nodes of a rolling restart all take the new file.
    let _nodes = tokio::join!(world.another_node(), world.another_node());

    for stale in [last_week.clone(), last_week + NEWCOMER] {
        write(&world, &stale);
        assert_refused(&world, "the agent trip-agent").await;
        assert_eq!(actions().await, json!(["search"]));
    }
    run(&world, "config apply").await.assert_fails("--yes");
    assert!(
        run(&world, "config apply --yes")
            .await
            .ok()
            .contains("trip-agent: ceiling")
    );
    assert_eq!(actions().await, json!(["search", "hold", "book"]));
    world.another_node().await;
}

#[tokio::test]
async fn a_replaced_secret_does_not_come_back() {
    let admin = Admin::new().await;
    let (world, new) = (&admin.world, "n".repeat(32));
    let first = text(world);
    let with = |name: &str, secret: &str| {
        first.replace(
            &format!("{TRIP_AGENT}secret = \"{SECRET}"),
            &format!("id = 'trip-agent'\nname = '{name}'\nsecret = \"{secret}"),
        )
    };
    // The usual rotation goes only forwards, so it needs no command.
    write(
        world,
        &with("Planner", &format!("{new}\"\nprevious_secret = \"{SECRET}")),
    );
    world.another_node().await;
    write(world, &with("Planner", &new));
    world.another_node().await;

    write(world, &with("Another name", SECRET));
    assert_refused(world, "a secret of trip-agent").await;
    authenticate(world, "trip-agent", SECRET)
        .await
        .assert_error(401, "invalid_client");

    write(world, &with("Planner", &new).replace(super::TOKEN, &new));
    world.another_node().await;
    write(world, &with("Planner", &new));
    assert_refused(world, "the admin token ops").await;
}

#[tokio::test]
async fn a_file_from_before_an_addition_or_a_stricter_sign_in_is_refused() {
    for (addition, words) in [
        (NEWCOMER, "the list of agents and services"),
        (
            "\n[sign_in]\npasswords = true\nfresh_above = {}",
            "[sign_in]",
        ),
    ] {
        let world = World::new().await;
        let last_week = text(&world);
        write(&world, &(last_week.clone() + addition));
        world.another_node().await;
        write(&world, &last_week);
        assert_refused(&world, words).await;
    }
}

#[tokio::test]
async fn a_typo_or_a_file_cut_short_ends_no_grant() {
    let world = World::new().await;
    let root = world.approve(hotel(json!({}))).await;
    let (child, whole) = (root.hand_off("booker", json!({})).await, text(&world));
    let cut_short = &whole[..whole.find("[[agents]]\nid = \"booker\"").unwrap()];
    for (file, words) in [
        (
            &*whole.replace("\"trip-agent\"", "\"trip-agnet\""),
            "trip-agent, which holds live grants",
        ),
        (cut_short, "booker, which holds live grants"),
    ] {
        write(&world, file);
        assert_refused(&world, words).await;
        run(&world, "config check --changes")
            .await
            .assert_fails(words);
        assert!(world.hotels().is_active(&child).await);
    }
    // A refused file leaves no trace, so the right one still starts.
    write(&world, &whole);
    world.another_node().await;

    // An agent that holds nothing can simply leave.
    child.withdraw().await.expect(200);
    write(&world, cut_short);
    assert!(world.another_node().await.hotels().is_active(&root).await);
}

#[tokio::test]
async fn changes_can_be_seen_beforehand_and_are_logged() {
    let admin = Admin::new().await;
    let world = &admin.world;
    assert_eq!(
        run(world, "config check --changes --json").await.json()["changes"],
        json!([])
    );
    edit_config(world, "Trip planner", "Travel desk");
    write(world, &(text(world) + NEWCOMER));
    let changes = json!([
        "change the agent trip-agent: name",
        "add the agent newcomer"
    ]);
    assert_eq!(
        run(world, "config check --changes --json").await.json()["changes"],
        changes
    );
    assert_eq!(
        admin.get("/agents/trip-agent").await.json["name"],
        "Trip planner"
    );

    assert_eq!(
        run(world, "config apply --json").await.json()["changes"],
        changes
    );
    let events = admin.audit("").await;
    let applied = events
        .iter()
        .filter(|event| event["type"] == "config.changed" && event["by"] == "command:olga");
    assert_eq!(
        json!(Vec::from_iter(applied.map(|event| &event["detail"]))),
        changes
    );
}
