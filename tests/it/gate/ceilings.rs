//! A person's own ceiling holds from the very next check, on every node.

use serde_json::{Value, json};

use super::fixtures::*;
use super::person;
use crate::support::{eur, hotel, merged};

fn ceiling(patch: Value) -> Value {
    json!([merged(
        &json!({"type": "hotel_booking", "actions": ["search", "hold", "book"]}),
        &patch
    )])
}

#[tokio::test]
async fn lowering_a_ceiling_takes_actions_from_the_very_next_check() {
    let (world, root, _) = granted(hotel(json!({}))).await;
    let hotels = world.another_node().await.hotels();
    let booker = root
        .hand_off("booker", json!({"max_nightly_price": eur("250")}))
        .await;
    let cheaper = ceiling(json!({"max_nightly_price": eur("300")}));
    let actions =
        async |token| hotels.introspect(token).await["authorization_details"][0]["actions"].clone();

    person::set_ceiling(&world, "bob", "trip-agent", json!([])).await;
    assert_eq!(
        hotels.check(&booker, &stay(200)).await.json["would_allow"],
        true
    );

    // The root's entry no longer fits, and a child loses what its parent loses.
    person::set_ceiling(&world, "alice", "trip-agent", cheaper.clone()).await;
    for held in [&root, &booker] {
        hotels
            .attempt(held, &stay(200))
            .await
            .assert_only(&["action_not_granted"], "ask_person");
        assert_eq!(actions(&held.access).await, json!(["search"]));
        assert_eq!(
            held.refreshed(&[]).await.response["authorization_details"][0]["actions"],
            json!(["search"])
        );
        hotels.admit(held, &search()).await;
    }

    person::set_ceiling(&world, "alice", "trip-agent", json!([])).await;
    assert!(!hotels.is_active(&booker).await);
    hotels
        .attempt(&booker, &search())
        .await
        .assert_only(&["inactive_token"], "stop");

    person::set_ceiling(&world, "alice", "trip-agent", Value::Null).await;
    person::set_ceiling(&world, "alice", "booker", cheaper).await;
    assert_eq!(
        actions(&root.access).await,
        json!(["search", "hold", "book"])
    );
    hotels.admit(&booker, &stay(200)).await;
}

#[tokio::test]
async fn a_helpers_ceiling_binds_those_below_it_and_not_those_above() {
    let (world, root, hotels) = granted(hotel(
        json!({"delegation": {"agents": ["booker", "worker"]}}),
    ))
    .await;
    let booker = root
        .hand_off(
            "booker",
            json!({"delegation": {"agents": ["worker"], "max_depth": 1}}),
        )
        .await;
    let worker = booker.hand_off("worker", json!({})).await;
    person::set_ceiling(
        &world,
        "alice",
        "booker",
        ceiling(json!({"actions": ["search"]})),
    )
    .await;
    hotels
        .attempt(&worker, &stay(330))
        .await
        .assert_refused("action_not_granted");
    hotels.admit(&root, &stay(330)).await;
}

#[tokio::test]
async fn a_ceiling_can_add_a_confirmation_to_a_live_grant() {
    let (world, root, hotels) = granted(hotel(json!({"limits": {"calls": null}}))).await;
    let booker = root.hand_off("booker", json!({})).await;
    let gated = async || hotels.introspect(&booker.access).await["gate_required"].clone();
    assert_eq!(gated().await, json!(["book", "hold"]));
    person::set_ceiling(
        &world,
        "alice",
        "trip-agent",
        ceiling(json!({"confirm": ["search", "book"]})),
    )
    .await;
    assert_eq!(gated().await, json!(["book", "hold", "search"]));
    hotels
        .attempt(&booker, &stay(330))
        .await
        .assert_refused("approval_required");
    hotels.admit(&booker, &hold(330)).await;
}

#[tokio::test]
async fn the_operators_lower_ceiling_reaches_a_node_that_did_not_restart() {
    let (world, root, hotels) = granted(hotel(json!({}))).await;
    hotels.admit(&root, &search()).await;
    let file = std::fs::read_to_string(world.config_file()).unwrap();
    std::fs::write(
        world.config_file(),
        file.replace(r#""hold", "book"]"#, r#""hold"]"#),
    )
    .unwrap();
    world.another_node().await;
    hotels
        .attempt(&root, &stay(330))
        .await
        .assert_refused("action_not_granted");
    hotels.admit(&root, &hold(330)).await;
}

#[tokio::test]
async fn a_ceiling_saved_on_its_page_holds_at_the_next_check() {
    let (world, root, hotels) = granted(hotel(json!({}))).await;
    let booker = root.hand_off("booker", json!({})).await;
    let alice = world.alice().await;
    let page = alice.open("/account/agent/ceiling?id=booker").await;
    let nothing_ticked = page.form("[name=step]").without(|_, value| value == "on");
    let effects = alice.submit(nothing_ticked.set("step", "save")).await;
    let saved = alice.submit(effects.form("[name=step]").set("step", "save"));
    saved.await.reply.expect(200);
    hotels.attempt(&booker, &stay(330)).await.expect(403);

    let question = alice.open("/account/agent/ceiling/remove?id=booker").await;
    alice
        .submit(question.form("main button"))
        .await
        .reply
        .expect(200);
    hotels.attempt(&booker, &stay(330)).await.expect(201);
}
