//! Who may ask the gate, and with what.

use reqwest::Method;
use serde_json::json;

use super::fixtures::*;
use crate::support::{AIRLINE, HOTELS, Held, INNS, Reply, SECRET, World, hotel, merged};

#[tokio::test]
async fn a_stolen_token_or_proof_is_useless_and_tells_nothing_of_the_terms() {
    let (world, root, hotels) = granted(hotel(json!({}))).await;
    let url = format!("{HOTELS}/bookings");
    let proof = |method, url: &str, token| root.agent.proof(method, url, token);
    let (token, elsewhere) = (Some(root.access.as_str()), format!("{INNS}/bookings"));
    let faults = [
        json!(null),
        json!({"proof": "junk"}),
        json!({"proof": world.agent("trip-agent").proof("POST", &url, token)}),
        json!({"proof": proof("POST", &url, None)}),
        json!({"proof": proof("POST", &url, Some("another token"))}),
        json!({"proof": proof("GET", &url, token)}),
        json!({"proof": proof("POST", &format!("{HOTELS}/holds"), token)}),
        json!({"proof": proof("POST", &elsewhere, token), "url": elsewhere}),
        json!({"url": "not a URL"}),
    ];
    for dpop in faults {
        let body = merged(&hotels.body(&root, &stay(380)), &json!({"dpop": dpop}));
        let reply = hotels.post("/gate/attempts", &body).await;
        assert_eq!(
            (reply.status, reply.reasons()),
            (403, vec!["bad_proof"]),
            "{dpop}"
        );
        assert!(reply.json.get("authorization_details").is_none());
    }
    assert_eq!(root.left().await["calls"], 50);
}

#[tokio::test]
async fn a_proof_works_once_on_any_node_and_for_a_minute() {
    let (world, root, hotels) = granted(hotel(json!({}))).await;
    let other = world.another_node().await.hotels();
    let body = || {
        merged(
            &hotels.body(&root, &search()),
            &json!({"idempotency_key": null}),
        )
    };
    let (first, second) = (body(), body());
    world.advance(20);
    hotels.post("/gate/attempts", &first).await.expect(201);
    other
        .post("/gate/attempts", &first)
        .await
        .assert_refused("bad_proof");
    world.advance(100);
    let late = other.post("/gate/attempts", &second).await;
    late.assert_refused("bad_proof");
    assert!(late.text.contains("clock"), "{}", late.text);
}

#[tokio::test]
async fn only_the_audience_of_a_live_access_token_learns_anything() {
    let (world, root, hotels) = granted(hotel(json!({"locations": [HOTELS, INNS]}))).await;
    let inactive = |reply: Reply| reply.assert_only(&["inactive_token"], "stop");
    inactive(world.service("inns").attempt(&root, &stay(380)).await);
    let booker = world.agent("booker");
    let work = json!([{"type": "hotel_booking", "task": "Look", "deliverable": "A list", "actions": ["search"]}]);
    let handoff = root.offer(&booker, &work).await.string("access_token");
    for (agent, access) in [
        (&root.agent, "junk"),
        (&root.agent, &root.refresh),
        (&booker, &handoff),
    ] {
        let held = Held {
            agent: agent.clone(),
            access: access.to_owned(),
            ..root.clone()
        };
        inactive(hotels.attempt(&held, &search()).await);
    }
    world.advance(300);
    inactive(hotels.attempt(&root, &stay(380)).await);
}

#[tokio::test]
async fn a_service_acts_and_sees_only_under_its_own_entries() {
    let world = World::new().await;
    let entries = json!([hotel(json!({})), flight(json!({}))]);
    let root = world.agent("trip-agent").consent(&entries, &[]).await;
    let (hotels, airline) = (world.hotels(), world.service("airline"));
    hotels
        .attempt(&root, &fare(json!({})))
        .await
        .assert_refused("action_not_granted");
    let remaining = hotels.attempt(&root, &search()).await.expect(201)["remaining"].clone();
    assert_eq!(
        Vec::from_iter(remaining.as_object().unwrap().keys()),
        ["hotel_booking"]
    );
    airline
        .admit(
            &root.refreshed(&[("resource", AIRLINE)]).await,
            &fare(json!({})),
        )
        .await;
}

#[tokio::test]
async fn the_gate_answers_only_services() {
    let (world, root, hotels) = granted(hotel(json!({}))).await;
    let attempt = hotels.admit(&root, &stay(330)).await;
    let (body, failed) = (hotels.body(&root, &search()), json!({"state": "failed"}));
    let outcome = format!("/gate/attempts/{attempt}/outcome");
    for (method, route, body) in [
        (Method::POST, "/gate/attempts", &body),
        (Method::POST, "/gate/check", &body),
        (Method::POST, &outcome, &failed),
        (Method::GET, "/gate/attempts?state=unknown", &body),
    ] {
        let call = || {
            world
                .http
                .request(method.clone(), world.url(route))
                .json(body)
        };
        Reply::of(call()).await.expect(401);
        Reply::of(call().basic_auth("hotels", Some("wrong")))
            .await
            .expect(401);
        let as_agent = Reply::of(call().basic_auth("trip-agent", Some(SECRET))).await;
        assert!(
            [401, 403].contains(&as_agent.status),
            "{route}: {}",
            as_agent.text
        );
    }
    assert_eq!(
        each(&root.status().await.json["attempts"], "state"),
        json!(["pending"])
    );
}

#[tokio::test]
async fn a_service_may_use_a_key_bound_token_of_its_own() {
    let (world, root, hotels) = granted(hotel(json!({}))).await;
    let (instance, url) = (world.agent("hotels"), world.url("/gate/attempts"));
    let token = instance
        .post("/token", &[("grant_type", "client_credentials")])
        .await
        .string("access_token");
    let call = |proof: String| {
        let request = world.http.post(&url).json(&hotels.body(&root, &search()));
        Reply::of(
            request
                .header("authorization", format!("DPoP {token}"))
                .header("dpop", proof),
        )
    };
    call(instance.proof("POST", &url, Some(&token)))
        .await
        .expect(201);
    call(world.agent("hotels").proof("POST", &url, Some(&token)))
        .await
        .expect(401);
}

#[tokio::test]
async fn a_malformed_request_names_its_fault_and_spends_nothing() {
    let (_world, root, hotels) = granted(hotel(json!({}))).await;
    for (patch, named) in [
        (json!({"idempotency_key": null}), "idempotency_key"),
        (json!({"idempotency_key": ""}), "idempotency_key"),
        (
            json!({"idempotency_key": "k".repeat(256)}),
            "idempotency_key",
        ),
        (json!({"token": null}), "token"),
        (json!({"operation": null}), "operation"),
        (json!({"operation": {"action": null}}), "action"),
        (json!({"operation": {"data": {"share": []}}}), "share"),
    ] {
        let reply = hotels
            .post(
                "/gate/attempts",
                &merged(&hotels.body(&root, &stay(330)), &patch),
            )
            .await;
        reply.assert_error(400, "invalid_request");
        assert!(
            reply.string("error_description").contains(named),
            "{}",
            reply.text
        );
    }
    assert_eq!(root.left().await["calls"], 50);
}

#[tokio::test]
async fn odd_values_are_refused_in_well_formed_answers() {
    let (_world, root, hotels) = granted(hotel(json!({}))).await;
    for patch in [
        json!({"type": ""}),
        json!({"action": ""}),
        json!({"id": ""}),
        json!({"reverses": ""}),
        json!({"action": "book\u{0}"}),
        json!({"facts": {"city": ""}}),
        json!({"facts": {"city": "Berlin\u{0}"}}),
        json!({"facts": {"rooms": u64::MAX}}),
        json!({"facts": {"rooms": 1e308}}),
        json!({"facts": {"position": {"lat": 1e308}}}),
        json!({"facts": {"total": {"amount": "9".repeat(40)}}}),
        json!({"facts": {"check_out": "9999-12-31"}}),
        json!({"facts": {"nightly_prices": [null, null, null]}}),
        json!({"data": {"disclose": [""]}}),
    ] {
        let reply = hotels.attempt(&root, &merged(&stay(330), &patch)).await;
        assert_eq!(reply.status, 403, "{patch}: {}", reply.text);
    }
    assert_eq!(root.receipt().await.expect(200)["attempts"], json!([]));
}
