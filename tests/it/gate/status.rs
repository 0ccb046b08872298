//! Status and withdrawal: who may ask, and what they are told.

use reqwest::Method;
use serde_json::json;

use super::fixtures::*;
use crate::support::{Agent, Held, Reply, World, hotel};

/// Whether `agent` is shown a delegation. If not, it cannot withdraw it or tell that it exists.
async fn may_see(agent: &Agent, about: &Held) -> bool {
    let route = format!("/delegations/{}", about.delegation);
    let status = Reply::of(agent.api(Method::GET, &route)).await;
    let receipt = Reply::of(agent.api(Method::GET, &format!("{route}/receipt"))).await;
    assert_eq!(status.status, receipt.status);
    if status.status != 200 {
        let absent = Reply::of(agent.api(
            Method::GET,
            &format!("/delegations/{}", uuid::Uuid::now_v7()),
        ))
        .await;
        assert_eq!(status.expect(404), absent.expect(404));
        Reply::of(agent.api(Method::DELETE, &route))
            .await
            .expect(404);
    }
    status.status == 200
}

#[tokio::test]
async fn a_delegation_is_seen_by_its_holder_and_its_ancestors_even_after_it_ends() {
    let world = World::new().await;
    let helpers = |depth| json!({"delegation": {"agents": ["booker", "searcher", "worker"], "max_depth": depth}});
    let root = world
        .agent("pocket")
        .consent(&json!([hotel(helpers(2))]), &[])
        .await;
    let booker = root.hand_off("booker", helpers(1)).await;
    let (worker, cousin) = (
        booker.hand_off("worker", json!({})).await,
        root.hand_off("worker", json!({})).await,
    );
    let tree = [&root, &booker, &worker, &cousin];
    let sees = [
        (root.agent.clone(), [true, true, true, true]),
        (booker.agent.clone(), [false, true, true, false]),
        (worker.agent.clone(), [false, false, true, false]),
        (cousin.agent.clone(), [false, false, false, true]),
        (world.agent("pocket"), [false; 4]),
        (world.agent("trip-agent"), [false; 4]),
        (world.agent("hotels"), [false; 4]),
        // A confidential agent's key is not its credential.
        (
            Agent {
                is_public: true,
                ..booker.agent.clone()
            },
            [false; 4],
        ),
    ];
    for state in ["active", "withdrawn"] {
        for (agent, expected) in &sees {
            for (about, expected) in tree.iter().zip(expected) {
                assert_eq!(
                    may_see(agent, about).await,
                    *expected,
                    "{} of {}",
                    agent.id,
                    about.agent.id
                );
            }
        }
        assert_eq!(worker.status().await.json["state"], state);
        root.withdraw().await.expect(200);
        world.advance(30 * 86_400);
    }
    world
        .get(&format!("/delegations/{}", root.delegation))
        .await
        .expect(404);
}

#[tokio::test]
async fn a_public_agents_proof_works_once_and_may_come_with_an_ended_token() {
    let world = World::new().await;
    let root = world
        .agent("pocket")
        .consent(&json!([hotel(json!({}))]), &[])
        .await;
    world.advance(3600);
    let url = world.url(&format!("/delegations/{}", root.delegation));
    let proof = root.agent.proof("GET", &url, Some(&root.access));
    let call = |method| {
        let request = world.http.request(method, &url).header("dpop", &proof);
        Reply::of(request.header("authorization", format!("DPoP {}", root.access)))
    };
    call(Method::DELETE)
        .await
        .assert_error(401, "invalid_dpop_proof");
    assert_eq!(call(Method::GET).await.expect(200)["state"], "active");
    call(Method::GET)
        .await
        .assert_error(401, "invalid_dpop_proof");
}

#[tokio::test]
async fn status_covers_one_branch() {
    let (world, root, hotels) = granted(rooms(3, "3000")).await;
    let booker = root.hand_off("booker", json!({})).await;
    let work = json!([{"type": "hotel_booking", "task": "Look", "deliverable": "A list", "actions": ["search"]}]);
    root.offer(&world.agent("searcher"), &work)
        .await
        .expect(200);
    let (own, helpers) = (
        hotels.admit(&root, &stay(330)).await,
        hotels.admit(&booker, &stay(330)).await,
    );

    let whole = root.status().await.expect(200);
    assert_eq!(
        each(&whole["children"], "state"),
        json!(["active", "offered"])
    );
    assert_eq!(
        each(&whole["attempts"], "attempt_id"),
        json!([own, helpers])
    );
    assert_eq!(
        whole["authorization_details"],
        root.response["authorization_details"]
    );
    let branch = booker.status().await;
    assert_eq!(
        each(&branch.json["attempts"], "attempt_id"),
        json!([helpers])
    );
    assert!(!branch.text.contains(&root.delegation));

    world.advance(300);
    assert_eq!(
        each(&root.status().await.json["children"], "state"),
        json!(["active", "expired"])
    );
    world.advance(7 * 86_400);
    assert_eq!(root.status().await.json["state"], "expired");
}

#[tokio::test]
async fn a_withdrawal_tells_what_it_stopped_and_what_it_could_not() {
    let (_world, root, hotels) = granted(rooms(9, "9000")).await;
    let onward = json!({"delegation": {"agents": ["booker"], "max_depth": 1}});
    let (middle, sibling) = (
        root.hand_off("booker", onward).await,
        root.hand_off("booker", json!({})).await,
    );
    let leaf = middle.hand_off("booker", json!({})).await;
    hotels.admit(&leaf, &search()).await;
    hotels
        .say(&hotels.admit(&leaf, &stay(100)).await, "failed")
        .await;
    hotels.complete(&sibling, &stay(100)).await;
    let booked = hotels.complete(&leaf, &stay(100)).await;
    let (pending, unknown) = (
        hotels.admit(&middle, &stay(100)).await,
        hotels.admit(&leaf, &stay(100)).await,
    );
    hotels.say(&unknown, "unknown").await;
    let left = root.left().await;

    let answer = middle.withdraw().await.expect(200);
    assert_eq!(
        answer["stopped"],
        json!([middle.delegation, leaf.delegation])
    );
    assert_eq!(
        each(&answer["in_flight"], "attempt_id"),
        json!([pending, unknown])
    );
    assert_eq!(
        each(&answer["in_flight"], "state"),
        json!(["pending", "unknown"])
    );
    assert_eq!(each(&answer["completed"], "attempt_id"), json!([booked]));
    assert_eq!(middle.withdraw().await.expect(200), answer);
    assert_eq!(root.left().await, left, "a withdrawal frees nothing");

    for held in [&middle, &leaf] {
        hotels
            .attempt(held, &search())
            .await
            .assert_only(&["inactive_token"], "stop");
        assert_eq!(held.status().await.json["withdrawn"]["cause"], "agent");
    }
    assert!(hotels.is_active(&root).await && hotels.is_active(&sibling).await);
}

#[tokio::test]
async fn disabling_an_agent_or_a_person_closes_the_gate_at_once() {
    let (world, root, hotels) = granted(rooms(3, "3000")).await;
    let booker = root.hand_off("booker", json!({})).await;
    for (command, held) in [
        (["agent", "disable", "booker"], &booker),
        (["user", "disable", "alice"], &root),
    ] {
        let pending = hotels.admit(held, &stay(100)).await;
        assert!(world.command(&command).await.status.success());
        hotels
            .attempt(held, &search())
            .await
            .assert_only(&["inactive_token"], "stop");
        hotels.say(&pending, "confirmed").await;
    }
    assert_eq!(
        root.receipt().await.expect(200)["delegation"]["withdrawn"]["cause"],
        "operator"
    );
}
