//! A retry learns the truth and never acts twice.

use mandated::server::jobs::clean_up;
use serde_json::json;

use super::fixtures::*;
use crate::support::{HOTELS, Held, INNS, hotel, merged};

#[tokio::test]
async fn a_repeated_key_gets_the_attempt_as_it_stands() {
    let (_world, root, hotels) = granted(rooms(3, "3000")).await;
    let id = hotels
        .attempt_with_key(&root, &stay(330), "k")
        .await
        .string("attempt_id");
    for state in ["pending", "unknown", "failed", "confirmed"] {
        if state != "pending" {
            hotels.say(&id, state).await;
        }
        let retry = hotels.attempt_with_key(&root, &stay(330), "k").await;
        retry.assert_error(409, "already_attempted");
        assert_eq!(retry.json["attempt"]["attempt_id"], id);
        assert_eq!(retry.json["attempt"]["state"], state);
    }
    let other = hotels.attempt_with_key(&root, &stay(300), "k").await;
    other.assert_error(409, "idempotency_conflict");
    assert_eq!(root.left().await["calls"], 49);
}

#[tokio::test]
async fn the_key_is_looked_up_before_the_proof_and_standing() {
    let (world, root, hotels) = granted(hotel(json!({}))).await;
    let body = hotels.body(&root, &stay(330));
    hotels.post("/gate/attempts", &body).await.expect(201);
    let retry = async || {
        let reply = hotels.post("/gate/attempts", &body).await;
        reply.assert_error(409, "already_attempted");
        reply.json["attempt"]["state"].clone()
    };
    assert_eq!(retry().await, "pending");
    root.withdraw().await.expect(200);
    assert_eq!(retry().await, "pending");
    world.advance(86_400);
    clean_up(&world.app).await.unwrap();
    assert_eq!(retry().await, "unknown");
}

#[tokio::test]
async fn a_key_belongs_to_one_service_in_one_grant() {
    let entry = merged(&rooms(3, "3000"), &json!({"locations": [HOTELS, INNS]}));
    let (world, root, hotels) = granted(entry.clone()).await;
    hotels
        .attempt_with_key(&root, &stay(330), "k")
        .await
        .expect(201);

    let amended = root.amended_to(json!([entry])).await;
    for same_grant in [amended.hand_off("booker", json!({})).await, amended.clone()] {
        hotels
            .attempt_with_key(&same_grant, &stay(330), "k")
            .await
            .assert_error(409, "already_attempted");
    }
    let at_inns = amended.refreshed(&[("resource", INNS)]).await;
    hotels
        .attempt_with_key(&at_inns, &stay(330), "k")
        .await
        .assert_only(&["inactive_token"], "stop");
    world
        .service("inns")
        .attempt_with_key(&at_inns, &stay(330), "k")
        .await
        .expect(201);
    hotels
        .attempt_with_key(&world.approve(entry).await, &stay(330), "k")
        .await
        .expect(201);
}

#[tokio::test]
async fn only_going_ahead_spends_a_key() {
    let (_world, root, hotels) = granted(hotel(json!({}))).await;
    hotels
        .attempt_with_key(&root, &stay(380), "k")
        .await
        .expect(403);
    let dry = merged(
        &hotels.body(&root, &stay(300)),
        &json!({"idempotency_key": "k"}),
    );
    hotels.post("/gate/check", &dry).await.expect(200);
    hotels
        .attempt_with_key(&root, &stay(330), "k")
        .await
        .expect(201);
}

#[tokio::test]
async fn a_retry_is_known_by_any_spelling_of_its_amounts_and_after_any_token_ends() {
    let (_world, root, hotels) = granted(hotel(json!({}))).await;
    hotels
        .attempt_with_key(&root, &stay(330), "k")
        .await
        .expect(201);
    let later = root.refreshed(&[]).await;
    later.agent.revoke(&later.access).await.expect(200);
    let respelt = merged(
        &stay(330),
        &json!({"facts": {"total": {"amount": "990.0"}}}),
    );
    hotels
        .attempt_with_key(&later, &respelt, "k")
        .await
        .assert_error(409, "already_attempted");
}

#[tokio::test]
async fn a_stolen_token_and_key_learn_the_state_and_nothing_of_the_booking() {
    let (world, root, hotels) = granted(hotel(json!({}))).await;
    let booker = root.hand_off("booker", json!({})).await;
    let id = hotels
        .attempt_with_key(&booker, &stay(330), "k")
        .await
        .string("attempt_id");
    hotels
        .report(&id, json!({"state": "confirmed", "reference": "R-77"}))
        .await
        .expect(200);
    let thief = Held {
        agent: world.agent("booker"),
        ..booker.clone()
    };
    for (asker, may_know) in [(&booker, true), (&root, true), (&thief, false)] {
        let reply = hotels.attempt_with_key(asker, &stay(330), "k").await;
        assert_eq!(reply.expect(409)["attempt"]["state"], "confirmed");
        for detail in ["R-77", "Berlin", "EUR"] {
            assert_eq!(reply.text.contains(detail), may_know, "{}", reply.text);
        }
    }
}
