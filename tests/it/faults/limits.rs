//! Each limit at its edge, just past it and far past it, in a process whose memory is capped.

use futures_util::future::join_all;
use mandated::clock::Seconds;
use mandated::config::Limits;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use super::process::Process;
use super::{rest, sent};
use crate::support::{Agent, Held, Reply, World, booking, hotel, merged};

/// In KiB. It counts what is mapped and not only what is used, thread stacks included.
const CAP: &str = "ulimit -d 262144";

/// A capped process, and a grant that may be handed on eight times.
async fn capped(toml: &str) -> (Process, Held) {
    let world = World::with(toml).await;
    let root = world
        .approve(hotel(json!({"delegation": {"max_depth": 8}})))
        .await;
    world.retire().await;
    let process = Process::with(&world, CAP, |config| config).await;
    let root = root.on(&process.world);
    (process, root)
}

#[track_caller]
fn assert_names(reply: &Reply, status: u16, limit: &str) {
    let is_named = reply.text.contains(&format!("limit of {limit}"));
    assert!(reply.status == status && is_named, "{reply:?}");
}

#[test]
fn the_limits_that_are_too_large_to_reach_here_have_their_stated_defaults() {
    let limits = Limits::default();
    assert_eq!(limits.delegations_per_grant, 10_000);
    assert_eq!(limits.attempts_per_grant, 100_000);
}

#[tokio::test]
async fn a_body_may_be_64_kib() {
    let (process, root) = capped("[http]\nwrite_seconds = 120").await;
    let hotels = process.world.hotels();
    let introspect = |size: usize| {
        let form = format!("token={}&padding=", root.access);
        let padding = "x".repeat(size - form.len());
        let request = hotels.api(Method::POST, "/introspect");
        let request = request.header("content-type", "application/x-www-form-urlencoded");
        Reply::of(request.body(form + &padding))
    };
    assert_eq!(introspect(65_536).await.expect(200)["active"], true);
    assert_names(&introspect(65_537).await, 413, "65536 bytes");

    // Together they send more than the cap, half without saying how much, and only then listen.
    let chunk = format!("10000\r\n{}\r\n", "x".repeat(1 << 16));
    let flood = async |turn: usize| {
        let framing = ["content-length: 1073741824", "transfer-encoding: chunked"][turn % 2];
        let head = format!("POST /introspect HTTP/1.1\r\nhost: a\r\n{framing}\r\n\r\n");
        let mut stream = sent(process.socket, &head).await;
        for _ in 0..512 {
            stream.write_all(chunk.as_bytes()).await.unwrap();
        }
        let answer = rest(stream).await;
        assert!(answer.contains("limit of 65536 bytes"), "{answer}");
    };
    join_all((0..10).map(flood)).await;

    let nested = hotels.api(Method::POST, "/gate/attempts");
    let nested = Reply::of(nested.body("[".repeat(65_536))).await;
    nested.assert_error(400, "invalid_request");
    process.stop_quietly().await;
}

#[tokio::test]
async fn details_may_be_16_kib_and_16_entries() {
    let (process, root) = capped("[limits]\nbody_bytes = 4194304").await;
    let push = async |text: String| {
        let params = Agent::code_flow(&text);
        root.agent.post("/par", &params).await
    };
    let padded = |size: usize| {
        let details = json!([hotel(json!({}))]).to_string();
        " ".repeat(size - details.len()) + &details
    };
    push(padded(16_384)).await.expect(201);
    for size in [16_385, 2 << 20] {
        assert_names(&push(padded(size)).await, 400, "16384 bytes");
    }

    let several = |entry: Value, count: usize| json!(vec![entry; count]).to_string();
    push(several(hotel(json!({})), 16)).await.expect(201);
    for details in [several(hotel(json!({})), 17), several(json!({}), 5000)] {
        assert_names(&push(details).await, 400, "16 entries");
    }
    push("[".repeat(16_384))
        .await
        .assert_error(400, "invalid_authorization_details");
    process.stop_quietly().await;
}

#[tokio::test]
async fn a_grant_may_last_90_days() {
    let (process, root) = capped("").await;
    let until = async |end: Value| {
        let details = json!([hotel(json!({"expires_at": end}))]);
        root.agent.push(&details, &[]).await
    };
    let edge = process.world.now().plus(90 * 86_400);
    until(json!(edge)).await.expect(201);
    for end in [json!(edge.plus(600)), json!("9000-01-01T00:00:00Z")] {
        assert_names(&until(end).await, 400, "90 days");
    }
    process.stop_quietly().await;
}

#[tokio::test]
async fn a_chain_may_have_8_hops_and_32_nodes() {
    let (process, root) = capped("").await;
    for depth in [9, 1000] {
        let details = json!([hotel(json!({"delegation": {"max_depth": depth}}))]);
        assert_names(&root.agent.push(&details, &[]).await, 400, "8 hops");
    }
    let mut last = root.clone();
    for left in (0..8).rev() {
        let onward = (left > 0).then(|| json!({"agents": ["booker"], "max_depth": left}));
        last = last.hand_off("booker", json!({"delegation": onward})).await;
    }
    let same = json!({"type": "hotel_booking"});
    let job = json!({"task": "More", "deliverable": "A room", "actions": ["search"]});
    let (ninth, job) = (process.world.agent("booker"), json!([merged(&same, &job)]));
    last.offer(&ninth, &job).await.expect(400);

    let same = json!([same]);
    for _ in 9..32 {
        last = last.agent.held(&last.try_narrow(&same).await);
    }
    for reply in join_all((0..50).map(|_| last.try_narrow(&same))).await {
        assert_names(&reply, 400, "32 nodes");
    }
    let hotels = process.world.hotels();
    hotels.attempt(&last, &booking(json!({}))).await.expect(201);
    let stopped = &root.withdraw().await.expect(200)["stopped"];
    assert_eq!(stopped.as_array().unwrap().len(), 32);
    process.stop_quietly().await;
}

#[tokio::test]
async fn a_grant_has_only_so_many_live_delegations() {
    let (process, root) = capped("[limits]\ndelegations_per_grant = 10").await;
    let same = json!([{"type": "hotel_booking"}]);
    let replies = join_all((0..100).map(|_| root.try_narrow(&same))).await;
    let (made, refused): (Vec<_>, Vec<_>) = replies.iter().partition(|reply| reply.status == 200);
    assert_eq!(made.len(), 10);
    for reply in refused {
        assert_names(reply, 400, "10 live delegations");
    }

    root.agent.held(made[0]).withdraw().await.expect(200);
    root.try_narrow(&same).await.expect(200);
    root.withdraw().await.expect(200);
    process.stop_quietly().await;
}

#[tokio::test]
async fn a_full_grant_has_room_again_once_a_delegation_expires() {
    let world = World::with("[limits]\ndelegations_per_grant = 1").await;
    let root = world.approve(hotel(json!({}))).await;
    let same = json!([{"type": "hotel_booking"}]);
    root.try_narrow(&same).await.expect(200);
    assert_names(&root.try_narrow(&same).await, 400, "1 live delegations");

    world.advance(301);
    let root = root.refreshed(&[]).await;
    root.try_narrow(&same).await.expect(200);
}

#[tokio::test]
async fn ended_delegations_cannot_grow_a_grant_without_bound() {
    let world = World::with("[limits]\ndelegations_per_grant = 3").await;
    let (root, other) = (
        world.approve(hotel(json!({}))).await,
        world.another_node().await,
    );
    for turn in 0..30 {
        let parent = root.on([&world, &other][turn % 4 / 3]);
        let child = parent.hand_off("booker", json!({})).await;
        child.withdraw().await.expect(200);
    }
    let refused = root.try_narrow(&json!([{"type": "hotel_booking"}])).await;
    assert_names(&refused, 400, "30 delegations in a grant");

    let withdrawal = root.withdraw().await.expect(200);
    assert_eq!(withdrawal["stopped"].as_array().unwrap().len(), 31);
}

#[tokio::test]
async fn a_grant_has_only_so_many_attempts_and_repeated_refusals_are_one_row() {
    let (process, root) = capped("[limits]\nattempts_per_grant = 10").await;
    let (hotels, search) = (process.world.hotels(), booking(json!({"action": "search"})));
    let booked = hotels.attempt(&root, &booking(json!({}))).await;
    let replies = join_all((0..109).map(|_| hotels.attempt(&root, &search))).await;
    let refused: Vec<_> = replies.iter().filter(|reply| reply.status != 201).collect();
    assert_eq!(refused.len(), 100);
    for reply in refused {
        assert_names(reply, 403, "10 attempts");
    }
    assert_eq!(process.world.database.count("refusals").await, 1);

    let (id, outcome) = (booked.string("attempt_id"), json!({"state": "failed"}));
    hotels.report(&id, outcome).await.expect(200);
    root.withdraw().await.expect(200);
    process.stop_quietly().await;
}
