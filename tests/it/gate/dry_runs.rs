//! `/gate/check` makes the gate's decision and spends nothing.

use reqwest::Method;
use serde_json::{Value, json};

use super::fixtures::*;
use crate::support::{Agent, HOTELS, Held, INNS, Reply, World, hotel, merged};

async fn ask(agent: &Agent, about: &Held, operation: &Value, resource: Option<&str>) -> Reply {
    let body = json!({"delegation_id": about.delegation, "operation": operation});
    let body = merged(&body, &json!({"resource": resource}));
    Reply::of(agent.api(Method::POST, "/gate/check").json(&body)).await
}

#[tokio::test]
async fn a_services_dry_run_spends_not_even_the_proof() {
    let (_world, root, hotels) = granted(hotel(json!({}))).await;
    let body = hotels.body(&root, &stay(330));
    for _ in 0..2 {
        assert_eq!(
            hotels.post("/gate/check", &body).await.expect(200),
            json!({"would_allow": true, "reasons": []})
        );
    }
    assert_eq!(
        hotels.check(&root, &stay(380)).await.expect(200)["would_allow"],
        false
    );
    let receipt = root.receipt().await.expect(200);
    assert_eq!(
        (&receipt["attempts"], &receipt["refusals"]),
        (&json!([]), &json!([]))
    );

    hotels.post("/gate/attempts", &body).await.expect(201);
    let spent = merged(&body, &json!({"idempotency_key": null}));
    assert_eq!(
        hotels.post("/gate/check", &spent).await.reasons(),
        ["bad_proof"]
    );
}

#[tokio::test]
async fn both_dry_runs_give_the_answer_that_the_gate_then_gives() {
    let (world, root, hotels) = granted(hotel(json!({}))).await;
    let agree = async |operation: Value| {
        let dry = [
            hotels.check(&root, &operation).await,
            ask(&root.agent, &root, &operation, Some(HOTELS)).await,
        ];
        let real = hotels.attempt(&root, &operation).await;
        let expected = match real.status {
            201 => json!({"would_allow": true, "reasons": []}),
            _ => merged(&real.expect(403), &json!({"would_allow": false})),
        };
        assert_eq!(
            dry.map(|reply| reply.expect(200)),
            [expected.clone(), expected]
        );
        real
    };
    agree(stay(380)).await.assert_refused("term_violated");
    let id = agree(stay(330)).await.string("attempt_id");
    agree(stay(330)).await.assert_refused("limit_reached");
    world.advance(120);
    agree(hold(10)).await.assert_refused("attempt_unresolved");
    hotels.say(&id, "confirmed").await;
    agree(search()).await.assert_refused("completed");
    root.withdraw().await.expect(200);
    agree(search()).await.assert_refused("inactive_token");
}

#[tokio::test]
async fn an_agent_rehearses_only_in_its_own_branch() {
    let world = World::new().await;
    let entries = json!([hotel(json!({"locations": [HOTELS, INNS]}))]);
    let root = world.agent("pocket").consent(&entries, &[]).await;
    let searcher = root.hand_off("searcher", json!({})).await;
    let would = |reply: Reply| reply.expect(200)["would_allow"] == true;

    assert!(would(ask(&root.agent, &root, &stay(330), Some(INNS)).await));
    assert!(would(
        ask(&searcher.agent, &searcher, &search(), None).await
    ));
    assert!(!would(
        ask(&searcher.agent, &searcher, &search(), Some(INNS)).await
    ));
    assert!(!would(ask(&root.agent, &searcher, &stay(330), None).await));
    ask(&root.agent, &root, &search(), None)
        .await
        .assert_error(400, "invalid_target");
    for stranger in [searcher.agent, world.agent("pocket"), world.agent("hotels")] {
        ask(&stranger, &root, &search(), Some(HOTELS))
            .await
            .expect(404);
    }
    assert_eq!(
        world
            .service("inns")
            .check(&root, &stay(380))
            .await
            .reasons(),
        ["inactive_token"]
    );
}

#[tokio::test]
async fn a_dry_run_spends_its_proof_on_every_node_only_when_asked() {
    let (world, root, hotels) = granted(rooms(1, "1000")).await;
    let other = world.another_node().await.hotels();
    let mut body = hotels.body(&root, &search());
    for service in [&hotels, &other] {
        assert_eq!(
            service.post("/gate/check", &body).await.expect(200)["would_allow"],
            true
        );
    }
    body["spend_proof"] = true.into();
    let racers = (0..20).map(|turn| [&hotels, &other][turn % 2].post("/gate/check", &body));
    let verdicts: Vec<_> = futures_util::future::join_all(racers)
        .await
        .iter()
        .map(|reply| reply.expect(200))
        .collect();
    let (allowed, refused): (Vec<_>, Vec<_>) = verdicts
        .iter()
        .partition(|verdict| verdict["would_allow"] == true);
    assert_eq!(allowed.len(), 1);
    assert!(
        refused
            .iter()
            .all(|verdict| verdict["reasons"][0]["code"] == "bad_proof")
    );

    body["spend_proof"] = false.into();
    assert_eq!(
        other.post("/gate/check", &body).await.expect(200)["reasons"][0]["code"],
        "bad_proof"
    );
    other
        .post("/gate/attempts", &body)
        .await
        .assert_refused("bad_proof");
}
