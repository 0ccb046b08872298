use futures_util::future::join_all;
use mandated::clock::Seconds;
use serde_json::json;

use super::{flight, one_hotel};
use crate::support::{AIRLINE, Agent, HOTELS, Held, Reply, World, booking, eur, hotel};

fn with_new_key(held: &Held) -> Held {
    Held {
        agent: held.agent.world.agent(&held.agent.id),
        ..held.clone()
    }
}

#[tokio::test]
async fn workers_that_refresh_together_all_get_usable_tokens() {
    let world = World::new().await;
    let held = world.agent("pocket").consent(&one_hotel(), &[]).await;
    for fresh in join_all((0..5).map(|_| held.refreshed(&[])))
        .await
        .iter()
        .chain([&held])
    {
        assert!(world.hotels().is_active(fresh).await);
        assert_eq!(fresh.delegation, held.delegation);
    }
}

#[tokio::test]
async fn only_a_confidential_root_may_refresh_with_a_new_key() {
    let world = World::new().await;
    let root = world.approve(hotel(json!({}))).await;
    let moved = with_new_key(&root).refreshed(&[]).await;
    assert_eq!(
        world.hotels().introspect(&moved.access).await["cnf"]["jkt"],
        moved.agent.jkt()
    );

    let public = world.agent("pocket").consent(&one_hotel(), &[]).await;
    for held in [&public, &root.hand_off("booker", json!({})).await] {
        with_new_key(held)
            .try_refresh(&[])
            .await
            .assert_error(400, "invalid_grant");
    }
    for held in [&public, &root] {
        let params = [
            ("grant_type", "refresh_token"),
            ("refresh_token", &*held.refresh),
        ];
        Reply::of(held.agent.unproved("/token", &params))
            .await
            .assert_error(400, "invalid_dpop_proof");
    }
}

#[tokio::test]
async fn a_refresh_token_is_its_agents_own_and_no_other_token_serves() {
    let world = World::new().await;
    let held = world.approve(hotel(json!({}))).await;
    let thief = Agent {
        key: held.agent.key.clone(),
        ..world.agent("booker")
    };
    Held {
        agent: thief,
        ..held.clone()
    }
    .try_refresh(&[])
    .await
    .assert_error(400, "invalid_grant");
    Held {
        refresh: held.access.clone(),
        ..held.clone()
    }
    .try_refresh(&[])
    .await
    .assert_error(400, "invalid_grant");
    held.try_refresh(&[("scope", "more")])
        .await
        .assert_error(400, "invalid_scope");
    assert_eq!(
        world.hotels().introspect(&held.refresh).await,
        json!({"active": false})
    );
}

#[tokio::test]
async fn each_service_sees_only_its_own_entries() {
    let world = World::new().await;
    let held = world
        .agent("trip-agent")
        .consent(&json!([hotel(json!({})), flight()]), &[])
        .await;
    let seen = world.hotels().introspect(&held.access).await["authorization_details"].clone();
    assert_eq!(seen.as_array().unwrap().len(), 1);
    assert_eq!(seen[0]["max_nightly_price"], eur("350.00"));

    held.try_refresh(&[])
        .await
        .assert_error(400, "invalid_target");
    let for_airline = held.refreshed(&[("resource", AIRLINE)]).await;
    let seen = world
        .service("airline")
        .introspect(&for_airline.access)
        .await;
    assert_eq!(seen["authorization_details"][0]["type"], "flight_booking");
    assert!(!world.hotels().is_active(&for_airline).await);
}

#[tokio::test]
async fn no_token_outlives_its_entry() {
    let world = World::new().await;
    let held = world
        .approve(hotel(json!({"expires_at": world.now().plus(100)})))
        .await;
    assert!(held.response["expires_in"].as_i64().unwrap() <= 100);
    world.advance(100);
    assert!(!world.hotels().is_active(&held).await);
    held.try_refresh(&[])
        .await
        .assert_error(400, "invalid_grant");
}

#[tokio::test]
async fn the_resource_of_the_request_is_the_default_while_something_is_left_there() {
    let world = World::new().await;
    let details = json!([hotel(json!({})), flight()]);
    let held = world
        .agent("trip-agent")
        .consent(&details, &[("resource", HOTELS)])
        .await;
    world
        .hotels()
        .complete(&held.refreshed(&[]).await, &booking(json!({})))
        .await;
    assert!(
        world
            .service("airline")
            .is_active(&held.refreshed(&[]).await)
            .await
    );
}
