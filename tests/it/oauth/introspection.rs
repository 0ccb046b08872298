use mandated::jose::{self, KeySet};
use serde_json::{Value, json};

use crate::support::{HOTELS, INNS, Reply, World, eur, hotel};

#[tokio::test]
async fn an_active_answer_has_exactly_these_members() {
    let world = World::new().await;
    let held = world.approve(hotel(json!({}))).await;
    let seen = world.hotels().introspect(&held.access).await;
    let expected = json!({
        "active": true,
        "token_type": "DPoP",
        "iss": world.issuer,
        "sub": held.receipt().await.string("sub"),
        "aud": HOTELS,
        "client_id": "trip-agent",
        "iat": seen["iat"],
        "exp": seen["iat"].as_i64().unwrap() + 300,
        "cnf": {"jkt": held.agent.jkt()},
        "act": {"sub": "trip-agent"},
        "grant_id": held.grant,
        "delegation_id": held.delegation,
        "authorization_details": held.response["authorization_details"],
        "remaining": {"hotel_booking": {"count": {"book": 1, "hold": 2}, "total": eur("1050.00"), "calls": 50}},
        "gate_required": ["book", "hold", "search"],
    });
    assert_eq!(seen, expected);
}

#[tokio::test]
async fn only_an_uncounted_read_does_without_the_gate() {
    let world = World::new().await;
    let held = world
        .approve(hotel(json!({"limits": {"calls": null}})))
        .await;
    assert_eq!(
        world.hotels().introspect(&held.access).await["gate_required"],
        json!(["book", "hold"])
    );
    let held = world
        .approve(hotel(
            json!({"limits": {"calls": null}, "confirm": ["search"]}),
        ))
        .await;
    assert_eq!(
        world.hotels().introspect(&held.access).await["gate_required"],
        json!(["book", "hold", "search"])
    );
}

#[tokio::test]
async fn anyone_but_the_audience_learns_nothing() {
    let world = World::new().await;
    let (held, inactive) = (world.approve(hotel(json!({}))).await, r#"{"active":false}"#);
    let ask = async |client, token: &str| {
        Reply::of(
            world
                .agent(client)
                .unproved("/introspect", &[("token", token)]),
        )
        .await
    };
    assert_eq!(ask("airline", &held.access).await.text, inactive);
    assert_eq!(ask("trip-agent", &held.access).await.text, inactive);
    ask("pocket", &held.access)
        .await
        .assert_error(401, "invalid_client");
    ask("hotels", "").await.assert_error(400, "invalid_request");

    let flipped = |at: usize| {
        let other = if held.access.as_bytes()[at] == b'A' {
            "B"
        } else {
            "A"
        };
        format!("{}{other}{}", &held.access[..at], &held.access[at + 1..])
    };
    for token in [
        flipped(8),
        flipped(28),
        flipped(60),
        format!("{}A", held.access),
        "é.é".into(),
        "mat_".into(),
    ] {
        assert_eq!(ask("hotels", &token).await.text, inactive);
    }
}

#[tokio::test]
async fn a_jwt_verifies_offline_and_introspects_like_any_token() {
    let world = World::new().await;
    let (held, inns) = (
        world.approve(hotel(json!({"locations": [INNS]}))).await,
        world.service("inns"),
    );
    let keys: KeySet = serde_json::from_value(world.get("/jwks").await.json).unwrap();
    let claims: Value = jose::verify(&held.access, &keys, Some("at+jwt")).unwrap();
    let seen = inns.introspect(&held.access).await;
    for name in [
        "iss",
        "sub",
        "aud",
        "client_id",
        "iat",
        "exp",
        "cnf",
        "act",
        "authorization_details",
    ] {
        assert!(
            !claims[name].is_null() && claims[name] == seen[name],
            "{name}"
        );
    }
    assert_eq!(
        inns.introspect(claims["jti"].as_str().unwrap()).await,
        json!({"active": false})
    );

    let child = held.hand_off("booker", json!({})).await;
    held.agent.revoke(&held.access).await.expect(200);
    assert!(!inns.is_active(&held).await && !inns.is_active(&child).await);
}
