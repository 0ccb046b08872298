use mandated::server::jobs::clean_up;
use serde_json::{Value, json};

use super::{flight, problems};
use crate::support::{
    AIRLINE, Agent, HOTELS, Held, INNS, Reply, World, booking, cases, eur, hotel,
};

fn capped(amount: &str) -> Value {
    json!([{"type": "hotel_booking", "max_nightly_price": eur(amount)}])
}

async fn narrowed(held: &Held, details: &Value) -> Held {
    held.agent.held(&held.try_narrow(details).await)
}

#[tokio::test]
async fn the_narrowing_cases_hold() {
    let root = World::new().await.approve(hotel(json!({}))).await;
    for case in cases()["narrowing"].as_array().unwrap() {
        let mut child = case["child"].clone();
        child["type"] = "hotel_booking".into();
        let (reply, expect) = (root.try_narrow(&json!([child])).await, &case["expect"]);
        let holds = match expect["path"].as_str() {
            None => reply.status == 200,
            Some(at) => problems(&reply)
                .iter()
                .any(|(path, code)| path.starts_with(at) && expect["code"] == *code),
        };
        assert!(holds, "{}: {}", case["name"], reply.text);
    }
}

#[tokio::test]
async fn an_omitted_cap_is_copied_and_a_lowered_one_cannot_be_raised_again() {
    let root = World::new()
        .await
        .approve(hotel(json!({"max_nightly_price": eur("300")})))
        .await;
    let copy = narrowed(&root, &json!([{"type": "hotel_booking"}])).await;
    assert_eq!(
        copy.response["authorization_details"],
        root.response["authorization_details"]
    );

    let refusal = narrowed(&root, &capped("250"))
        .await
        .try_narrow(&capped("300"))
        .await;
    assert_eq!(problems(&refusal), [("/0/max_nightly_price", "wider")]);
    assert_eq!(refusal.json["problems"][0]["allowed"], eur("250.00"));
}

#[tokio::test]
async fn a_narrowing_has_the_same_actor_no_refresh_token_and_no_longer_life() {
    let world = World::new().await;
    let root = world.approve(hotel(json!({}))).await;
    world.advance(200);
    let child = narrowed(&root, &capped("250")).await;
    let (above, below) = (
        world.hotels().introspect(&root.access).await,
        world.hotels().introspect(&child.access).await,
    );
    assert_eq!(
        (&below["act"], &below["exp"]),
        (&json!({"sub": "trip-agent"}), &above["exp"])
    );
    assert_eq!(
        child.response["issued_token_type"],
        mandated::wire::ACCESS_TOKEN
    );
    assert!(child.refresh.is_empty() && child.delegation != root.delegation);
}

#[tokio::test]
async fn details_on_a_refresh_narrow_that_token_and_leave_the_grant() {
    let root = World::new().await.approve(hotel(json!({}))).await;
    let cap = |held: Held| held.response["authorization_details"][0]["max_nightly_price"].clone();
    assert_eq!(
        cap(root
            .refreshed(&[("authorization_details", &capped("250").to_string())])
            .await),
        eur("250.00")
    );
    assert_eq!(
        cap(root.refreshed(&[("authorization_details", "")]).await),
        eur("350.00")
    );
}

#[tokio::test]
async fn an_exchange_needs_the_subjects_client_and_key() {
    let world = World::new().await;
    let root = world.approve(hotel(json!({}))).await;
    let other_client = Agent {
        key: root.agent.key.clone(),
        ..world.agent("booker")
    };
    for thief in [
        Held {
            agent: world.agent("trip-agent"),
            ..root.clone()
        },
        Held {
            agent: other_client,
            ..root.clone()
        },
        Held {
            access: root.refresh.clone(),
            ..root.clone()
        },
    ] {
        thief
            .exchange(&[])
            .await
            .assert_error(400, "invalid_request");
    }
    let params = [
        ("grant_type", mandated::wire::TOKEN_EXCHANGE),
        ("subject_token", &root.access),
        ("subject_token_type", mandated::wire::ACCESS_TOKEN),
    ];
    Reply::of(root.agent.unproved("/token", &params))
        .await
        .assert_error(400, "invalid_dpop_proof");
    world.advance(300);
    root.exchange(&[])
        .await
        .assert_error(400, "invalid_request");
}

#[tokio::test]
async fn an_exchange_starts_from_what_the_subject_token_shows() {
    let world = World::new().await;
    let details = json!([hotel(json!({"locations": [HOTELS, INNS]})), flight()]);
    let root = world.agent("trip-agent").consent(&details, &[]).await;
    for elsewhere in [AIRLINE, INNS] {
        root.exchange(&[("resource", elsewhere)])
            .await
            .assert_error(400, "invalid_target");
    }
    root.try_narrow(&json!([{"type": "flight_booking"}]))
        .await
        .assert_error(400, "invalid_authorization_details");
    let child = root.hand_off("booker", json!({})).await;
    child
        .try_refresh(&[("resource", INNS)])
        .await
        .assert_error(400, "invalid_target");
}

#[tokio::test]
async fn a_narrowing_is_forgotten_unless_it_led_to_a_child_or_an_attempt() {
    let world = World::new().await;
    let root = world.approve(hotel(json!({}))).await;
    let (parent, buyer) = (
        narrowed(&root, &capped("340")).await,
        narrowed(&root, &capped("340")).await,
    );
    narrowed(&narrowed(&root, &capped("340")).await, &capped("335")).await;
    let child = parent.hand_off("booker", json!({})).await;
    world
        .hotels()
        .attempt(&buyer, &booking(json!({"action": "hold"})))
        .await
        .expect(201);

    world.advance(1000);
    clean_up(&world.app).await.unwrap();
    let status = root.status().await.expect(200);
    let kept: Vec<_> = status["children"]
        .as_array()
        .unwrap()
        .iter()
        .map(|node| &node["delegation_id"])
        .collect();
    assert_eq!(kept, [&parent.delegation, &buyer.delegation]);
    assert!(world.hotels().is_active(&child.refreshed(&[]).await).await);
}
