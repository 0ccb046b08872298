use futures_util::future::join_all;
use mandated::wire::HANDOFF;
use serde_json::{Value, json};

use super::problems;
use crate::support::{Agent, Held, World, hotel, merged};

fn job(patch: Value) -> Value {
    let entry = json!({"type": "hotel_booking", "task": "Look", "deliverable": "A list", "actions": ["search"]});
    json!([merged(&entry, &patch)])
}

async fn unpinned_offer(parent: &Held, to: &str) -> crate::support::Reply {
    let details = job(json!({})).to_string();
    parent
        .exchange(&[
            ("requested_token_type", HANDOFF),
            ("delegate_to", to),
            ("authorization_details", &details),
        ])
        .await
}

#[tokio::test]
async fn a_sub_agent_gets_its_own_key_and_only_the_data_and_helpers_named() {
    let world = World::new().await;
    let (root, searcher) = (
        world.approve(hotel(json!({}))).await,
        world.agent("searcher"),
    );
    let offer = root.offer(&searcher, &job(json!({}))).await;
    assert_eq!(
        [
            offer.string("token_type"),
            offer.string("issued_token_type")
        ],
        ["N_A", HANDOFF]
    );
    assert_eq!(offer.json["refused"], json!([]));
    assert_eq!(
        world
            .hotels()
            .introspect(&offer.string("access_token"))
            .await,
        json!({"active": false})
    );

    let child = searcher.held(&searcher.redeem_handoff(&offer.string("access_token")).await);
    let (above, seen) = (
        world.hotels().introspect(&root.access).await,
        world.hotels().introspect(&child.access).await,
    );
    assert_eq!(child.delegation, offer.string("delegation_id"));
    assert_eq!(
        (&seen["sub"], &seen["cnf"]["jkt"]),
        (&above["sub"], &json!(searcher.jkt()))
    );
    let entry = seen["authorization_details"][0].as_object().unwrap();
    assert!(
        !entry.contains_key("data")
            && !entry.contains_key("delegation")
            && !entry.contains_key("near")
    );
    child
        .offer(&world.agent("booker"), &job(json!({})))
        .await
        .assert_error(400, "invalid_authorization_details");
}

#[tokio::test]
async fn actions_and_data_are_cut_to_the_parent_and_the_ceiling_and_reported() {
    let world = World::new().await;
    let root = world
        .approve(hotel(
            json!({"actions": ["search", "hold"], "limits": {"count": {"book": null}}}),
        ))
        .await;
    let asked = job(
        json!({"actions": ["search", "hold", "book"], "data": {"disclose": ["person.passport", "person.name"]}}),
    );
    let offer = root
        .offer(&world.agent("searcher"), &asked)
        .await
        .expect(200);
    assert_eq!(
        offer["authorization_details"][0]["actions"],
        json!(["search"])
    );
    for cut in [
        json!({"path": "/0/actions", "values": ["book"], "by": "parent"}),
        json!({"path": "/0/actions", "values": ["hold"], "by": "ceiling"}),
        json!({"path": "/0/data/disclose", "values": ["person.passport"], "by": "parent"}),
    ] {
        assert!(
            offer["refused"].as_array().unwrap().contains(&cut),
            "{offer}"
        );
    }
    let nothing_left = root
        .offer(&world.agent("searcher"), &job(json!({"actions": ["hold"]})))
        .await;
    nothing_left.assert_error(400, "invalid_authorization_details");
}

#[tokio::test]
async fn a_handoff_states_its_job_and_goes_only_where_and_as_far_as_the_person_said() {
    let world = World::new().await;
    let (root, booker) = (world.approve(hotel(json!({}))).await, world.agent("booker"));
    let vague = root
        .offer(&booker, &job(json!({"task": null, "deliverable": null})))
        .await;
    assert_eq!(
        problems(&vague)
            .iter()
            .filter(|(_, code)| *code == "missing")
            .count(),
        2
    );
    root.offer(&world.agent("worker"), &job(json!({})))
        .await
        .assert_error(400, "invalid_authorization_details");
    root.offer(&world.agent("nobody"), &job(json!({})))
        .await
        .assert_error(400, "invalid_request");

    let further = |depth| json!({"delegation": {"agents": ["booker"], "max_depth": depth}});
    assert_eq!(
        problems(&root.offer(&booker, &job(further(2))).await)[0].1,
        "wider"
    );
    let second = root
        .hand_off("booker", further(1))
        .await
        .hand_off("booker", json!({}))
        .await;
    let act = json!({"sub": "booker", "act": {"sub": "booker", "act": {"sub": "trip-agent"}}});
    assert_eq!(world.hotels().introspect(&second.access).await["act"], act);
    second
        .offer(&booker, &job(json!({})))
        .await
        .assert_error(400, "invalid_authorization_details");
}

#[tokio::test]
async fn only_the_named_agent_and_key_redeem_a_handoff_and_only_for_five_minutes() {
    let world = World::new().await;
    let (root, booker) = (world.approve(hotel(json!({}))).await, world.agent("booker"));
    let handoff = root
        .offer(&booker, &job(json!({})))
        .await
        .string("access_token");
    let other_agent = Agent {
        key: booker.key.clone(),
        ..world.agent("searcher")
    };
    for thief in [world.agent("booker"), other_agent, root.agent.clone()] {
        thief
            .redeem_handoff(&handoff)
            .await
            .assert_error(400, "invalid_request");
    }
    booker
        .redeem_handoff(&root.access)
        .await
        .assert_error(400, "invalid_request");
    world.advance(300);
    booker
        .redeem_handoff(&handoff)
        .await
        .assert_error(400, "invalid_request");
    assert_eq!(root.status().await.json["children"][0]["state"], "expired");
}

#[tokio::test]
async fn of_racing_redemptions_the_first_pins_its_key_and_may_repeat() {
    let world = World::new().await;
    let (root, second) = (
        world.approve(hotel(json!({}))).await,
        world.another_node().await,
    );
    let handoff = unpinned_offer(&root, "booker").await.string("access_token");
    let racers: Vec<_> = [&world, &second]
        .repeat(5)
        .into_iter()
        .map(|node| node.agent("booker"))
        .collect();
    let replies = join_all(racers.iter().map(|racer| racer.redeem_handoff(&handoff))).await;
    let winners: Vec<_> = racers
        .iter()
        .zip(&replies)
        .filter(|(_, reply)| reply.status == 200)
        .collect();
    let [(winner, reply)] = winners[..] else {
        panic!("{} winners", winners.len())
    };
    assert_eq!(
        winner
            .redeem_handoff(&handoff)
            .await
            .string("delegation_id"),
        reply.string("delegation_id")
    );
}

#[tokio::test]
async fn a_public_sub_agent_must_be_named_by_its_key() {
    let root = World::new()
        .await
        .approve(hotel(json!({"delegation": {"agents": ["worker"]}})))
        .await;
    unpinned_offer(&root, "worker")
        .await
        .assert_error(400, "invalid_request");
    root.hand_off("worker", json!({}))
        .await
        .try_refresh(&[])
        .await
        .expect(200);
}
