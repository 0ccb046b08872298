//! Introspection is answered from what was written out for an earlier question. Whatever happens in
//! between, a node that has been asked before says what a new node says.

use mandated::clock::Seconds;
use serde_json::{Value, json};

use super::fixtures::*;
use super::person;
use crate::support::{HOTELS, Held, INNS, World, eur, hotel};

/// What `service` is told about `held` by `world`, which must agree with a new node.
async fn told(world: &World, service: &str, held: &Held) -> Value {
    let answer = world.service(service).introspect(&held.access).await;
    let new = world.another_node().await.service(service);
    assert_eq!(answer, new.introspect(&held.access).await);
    answer
}

#[tokio::test]
async fn a_siblings_booking_and_its_outcome_show_at_once() {
    let (world, root, _) = granted(rooms(2, "2000")).await;
    let elsewhere = world.another_node().await.hotels();
    let (one, other) = (
        root.hand_off("booker", json!({})).await,
        root.hand_off("booker", json!({})).await,
    );
    let left =
        async || told(&world, "hotels", &one).await["remaining"]["hotel_booking"]["total"].clone();

    assert_eq!(left().await, eur("2000.00"));
    let attempt = elsewhere.admit(&other, &stay(300)).await;
    assert_eq!(left().await, eur("1100.00"));
    elsewhere.say(&attempt, "failed").await;
    assert_eq!(left().await, eur("2000.00"));

    elsewhere.complete(&other, &stay(100)).await;
    elsewhere.complete(&other, &stay(100)).await;
    assert_eq!(told(&world, "hotels", &one).await["active"], false);
}

#[tokio::test]
async fn each_service_sees_its_own_part_of_one_delegation() {
    let world = World::new().await;
    let entries = json!([hotel(json!({"locations": [HOTELS, INNS]}))]);
    let agent = world.agent("trip-agent");
    let at_hotels = agent.consent(&entries, &[("resource", HOTELS)]).await;
    let at_inns = at_hotels.refreshed(&[("resource", INNS)]).await;

    for _ in 0..2 {
        for (service, resource, own, others) in [
            ("hotels", HOTELS, &at_hotels, &at_inns),
            ("inns", INNS, &at_inns, &at_hotels),
        ] {
            let seen = told(&world, service, own).await;
            assert_eq!(
                seen["authorization_details"][0]["locations"],
                json!([resource])
            );
            assert_eq!(told(&world, service, others).await["active"], false);
        }
    }
}

#[tokio::test]
async fn tokens_of_one_delegation_end_each_in_its_own_time() {
    let (world, first, _) = granted(hotel(json!({}))).await;
    world.advance(40);
    let (second, third) = (first.refreshed(&[]).await, first.refreshed(&[]).await);
    let is_active = async |held| told(&world, "hotels", held).await["active"] == true;
    assert!(is_active(&first).await && is_active(&second).await && is_active(&third).await);

    first.agent.revoke(&second.access).await.expect(200);
    assert!(is_active(&first).await && !is_active(&second).await);
    world.advance(270);
    assert!(!is_active(&first).await && is_active(&third).await);
}

#[tokio::test]
async fn an_entry_that_expires_leaves_the_answer_with_no_write() {
    let world = World::new().await;
    let entries = json!([
        hotel(json!({"id": "brief", "expires_at": world.now().plus(200)})),
        hotel(json!({"id": "long"})),
    ]);
    let first = world.agent("trip-agent").consent(&entries, &[]).await;
    let shown = async |held| {
        let seen = told(&world, "hotels", held).await;
        each(&seen["authorization_details"], "id")
    };
    assert_eq!(shown(&first).await, json!(["brief", "long"]));

    world.advance(201);
    assert_eq!(shown(&first.refreshed(&[]).await).await, json!(["long"]));
}

#[tokio::test]
async fn ceilings_and_amendments_show_at_once() {
    let (world, root, _) = granted(hotel(json!({}))).await;
    let booker = root.hand_off("booker", json!({})).await;
    let actions = async || {
        told(&world, "hotels", &booker).await["authorization_details"][0]["actions"].clone()
    };
    assert_eq!(actions().await, json!(["search", "hold", "book"]));

    let file = std::fs::read_to_string(world.config_file()).unwrap();
    let lowered = file.replace(r#""hold", "book"]"#, r#""hold"]"#);
    std::fs::write(world.config_file(), lowered).unwrap();
    let other = world.another_node().await;
    assert_eq!(actions().await, json!(["search", "hold"]));

    let own = json!([{"type": "hotel_booking", "actions": ["search"]}]);
    person::set_ceiling(&other, "alice", "booker", own).await;
    assert_eq!(actions().await, json!(["search"]));

    assert_eq!(told(&world, "hotels", &root).await["active"], true);
    let amended = root.amended_to(json!([availability(json!({}))])).await;
    assert_eq!(told(&world, "calendar", &amended).await["active"], true);
    for held in [&root, &booker] {
        assert_eq!(told(&world, "hotels", held).await["active"], false);
    }
}

#[tokio::test]
async fn with_no_room_to_cache_the_answers_are_the_same() {
    let world = World::with("cache_mib = 0").await;
    let root = world.approve(rooms(2, "2000")).await;
    let booker = root.hand_off("booker", json!({})).await;
    world.hotels().admit(&booker, &stay(300)).await;
    let seen = told(&world, "hotels", &booker).await;
    assert_eq!(seen["remaining"]["hotel_booking"]["total"], eur("1100.00"));

    root.withdraw().await.expect(200);
    assert!(!world.hotels().is_active(&booker).await);
}
