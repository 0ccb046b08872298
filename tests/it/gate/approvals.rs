//! The person's say on one exact operation, good for one use.

use futures_util::future::join_all;
use jiff::Timestamp;
use mandated::authority::approval;
use mandated::authority::approver::Approver;
use serde_json::{Value, json};

use super::fixtures::*;
use super::person;
use crate::support::{HOTELS, Held, INNS, Reply, World, merged};

fn confirming() -> Value {
    merged(
        &rooms(30, "30000"),
        &json!({"confirm": ["book"], "locations": [HOTELS, INNS]}),
    )
}

async fn approver(world: &World, name: &str) -> Approver {
    Approver {
        person: person::id(world, name).await,
        signed_in_at: world.now(),
    }
}

/// The id of the approval that a refusal asks for.
#[track_caller]
fn asked(refusal: &Reply) -> String {
    refusal.assert_only(&["approval_required"], "ask_person");
    refusal.json["reasons"][0]["approval_id"]
        .as_str()
        .unwrap()
        .to_owned()
}

async fn states(held: &Held) -> Value {
    each(&held.status().await.expect(200)["approvals"], "state")
}

#[tokio::test]
async fn an_approved_operation_passes_once() {
    let (world, root, hotels) = granted(confirming()).await;
    let book = async |key| hotels.attempt_with_key(&root, &stay(330), key).await;
    let would = async || hotels.check(&root, &stay(330)).await.json["would_allow"] == true;
    hotels.complete(&root, &hold(330)).await;
    hotels
        .attempt(&root, &stay(380))
        .await
        .assert_only(&["term_violated max_nightly_price"], "change_operation");
    assert!(!would().await);
    assert_eq!(
        states(&root).await,
        json!([]),
        "a refusal or a dry run asks nobody"
    );

    let refusal = book("k").await;
    let (id, reason) = (asked(&refusal), &refusal.json["reasons"][0]);
    assert!(
        reason["approval_uri"]
            .as_str()
            .unwrap()
            .starts_with(&world.issuer)
    );
    let expires_at: Timestamp = reason["expires_at"].as_str().unwrap().parse().unwrap();
    assert!((540..=600).contains(&(expires_at.as_second() - world.now().as_second())));
    assert_eq!(asked(&book("k").await), id);
    assert_eq!(states(&root).await, json!(["pending"]));
    assert_eq!(root.left().await["count"]["book"], 30);

    let bob = approver(&world, "bob").await;
    assert!(
        approval::answer(&world.app.authority, id.parse().unwrap(), bob, true)
            .await
            .is_err()
    );
    person::answer(&world, &refusal, "approve").await;
    assert!(would().await && would().await);
    assert_eq!(states(&root).await, json!(["approved"]));

    let attempt = book("k").await.string("attempt_id");
    book("k").await.assert_error(409, "already_attempted");
    assert_eq!(hotels.say(&attempt, "failed").await["approval_id"], id);
    assert_ne!(asked(&book("another").await), id);
    assert_eq!(states(&root).await, json!(["used", "pending"]));
}

#[tokio::test]
async fn an_approval_is_for_one_operation_delegation_service_and_version() {
    let world = World::with("[limits]\nwaiting_per_agent = 10").await;
    let (root, hotels) = (world.approve(confirming()).await, world.hotels());
    let booker = root.hand_off("booker", json!({})).await;
    let at_inns = root.refreshed(&[("resource", INNS)]).await;
    for held in [&root, &booker] {
        person::answer(&world, &hotels.attempt(held, &stay(330)).await, "approve").await;
    }

    asked(&hotels.attempt(&root, &stay(329)).await);
    for patch in [
        json!({"data": {"disclose": ["person.email"]}}),
        json!({"facts": {"room": "Another"}}),
    ] {
        asked(&hotels.attempt(&root, &merged(&stay(330), &patch)).await);
    }
    asked(
        &hotels
            .attempt(&root.hand_off("booker", json!({})).await, &stay(330))
            .await,
    );
    asked(&world.service("inns").attempt(&at_inns, &stay(330)).await);
    hotels
        .admit(&root.refreshed(&[("resource", HOTELS)]).await, &stay(330))
        .await;

    let mut entries = root.status().await.json["authorization_details"].clone();
    entries[0]["task"] = "The same, in other words".into();
    root.amended_to(entries).await;
    assert_eq!(states(&booker).await, json!(["expired"]));
    asked(&hotels.attempt(&booker, &stay(330)).await);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn racing_retries_ask_once_and_pass_once() {
    let (world, root, hotels) = granted(confirming()).await;
    let (nodes, operation) = ([hotels, world.another_node().await.hotels()], stay(330));
    let race = async || join_all((0..20).map(|n| nodes[n % 2].attempt(&root, &operation))).await;
    let refusals = race().await;
    assert!(
        refusals
            .iter()
            .all(|refusal| asked(refusal) == asked(&refusals[0]))
    );
    person::answer(&world, &refusals[0], "approve").await;
    assert_eq!(
        race()
            .await
            .iter()
            .filter(|reply| reply.status == 201)
            .count(),
        1
    );
    assert_eq!(states(&root).await, json!(["used", "pending"]));
}

#[tokio::test]
async fn an_approval_lapses_after_ten_minutes_answered_or_not() {
    let (world, root, hotels) = granted(confirming()).await;
    let (given, ignored) = (
        hotels.attempt(&root, &stay(330)).await,
        hotels.attempt(&root, &stay(300)).await,
    );
    person::answer(&world, &given, "approve").await;
    world.advance(600);
    let alice = approver(&world, "alice").await;
    approval::answer(
        &world.app.authority,
        asked(&ignored).parse().unwrap(),
        alice,
        true,
    )
    .await
    .unwrap();
    assert_eq!(states(&root).await, json!(["expired", "expired"]));

    let root = root.refreshed(&[("resource", HOTELS)]).await;
    assert_ne!(
        asked(&hotels.attempt(&root, &stay(330)).await),
        asked(&given)
    );
    assert_ne!(
        asked(&hotels.attempt(&root, &stay(300)).await),
        asked(&ignored)
    );
}

#[tokio::test]
async fn a_denial_stands_and_a_retry_does_not_ask_again() {
    let (world, root, hotels) = granted(confirming()).await;
    let refusal = hotels.attempt(&root, &stay(330)).await;
    person::answer(&world, &refusal, "deny").await;
    let alice = approver(&world, "alice").await;
    approval::answer(
        &world.app.authority,
        asked(&refusal).parse().unwrap(),
        alice,
        true,
    )
    .await
    .unwrap();
    hotels
        .attempt(&root, &stay(330))
        .await
        .assert_only(&["approval_required"], "stop");
    assert_eq!(states(&root).await, json!(["denied"]));
}

#[tokio::test]
async fn an_approval_overrides_no_other_refusal_and_is_not_spent_by_one() {
    let (world, root, hotels) = granted(confirming()).await;
    let booker = root.hand_off("booker", json!({})).await;
    for held in [&root, &booker] {
        person::answer(&world, &hotels.attempt(held, &stay(330)).await, "approve").await;
    }
    let lost = hotels.admit(&root, &hold(330)).await;
    hotels.say(&lost, "unknown").await;
    hotels
        .attempt(&root, &stay(330))
        .await
        .assert_only(&["attempt_unresolved"], "wait");
    hotels.say(&lost, "failed").await;
    hotels.admit(&root, &stay(330)).await;

    booker.withdraw().await.expect(200);
    hotels
        .attempt(&booker, &stay(330))
        .await
        .assert_only(&["inactive_token"], "stop");
    assert_eq!(states(&root).await, json!(["used", "expired"]));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_agent_cannot_flood_the_inbox_through_helpers_or_other_grants() {
    let (world, root, hotels) = granted(confirming()).await;
    let nodes = [hotels.clone(), world.another_node().await.hotels()];
    let askers = [
        root.hand_off("booker", json!({})).await,
        world.approve(confirming()).await,
        root,
    ];
    let ask = async |n: usize| {
        nodes[n % 2]
            .attempt(&askers[n % 3], &stay(100 + n as u64))
            .await
    };
    let (waiting, refused): (Vec<_>, Vec<_>) = join_all((0..20).map(ask))
        .await
        .into_iter()
        .partition(|reply| reply.reasons() == ["approval_required"]);
    assert_eq!(waiting.len(), 5);
    refused
        .iter()
        .for_each(|reply| reply.assert_only(&["limit_reached inbox"], "wait"));

    let another = world
        .agent("pocket")
        .consent(&json!([confirming()]), &[])
        .await;
    asked(&hotels.attempt(&another, &stay(330)).await);
    person::answer(&world, &waiting[0], "deny").await;
    asked(&ask(20).await);
}

#[tokio::test]
async fn the_approvals_of_a_withdrawn_grant_leave_room_for_new_ones() {
    let (world, _, hotels) = granted(confirming()).await;
    for _ in 0..6 {
        let root = world.approve(confirming()).await;
        hotels
            .attempt(&root, &stay(330))
            .await
            .assert_refused("approval_required");
        root.withdraw().await.expect(200);
    }
}
