//! Whatever is counted or single-use, raced across two nodes.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use futures_util::FutureExt;
use futures_util::future::join_all;
use mandated::app::App;
use mandated::config::Config;
use serde_json::{Value, json};

use super::fixtures::*;
use super::person;
use crate::support::{HOTELS, INNS, Reply, World, eur, hotel, merged};

async fn cluster() -> [World; 2] {
    let world = World::new().await;
    [world.another_node().await, world]
}

/// Sends bodies that were signed beforehand, all at once, in turn to each node.
async fn race(nodes: &[World; 2], bodies: Vec<(&str, Value)>) -> Vec<Reply> {
    let send = async |(n, (service, body)): (usize, (&str, Value))| {
        nodes[n % 2]
            .service(service)
            .post("/gate/attempts", &body)
            .await
    };
    join_all(bodies.into_iter().enumerate().map(send)).await
}

fn with_status(replies: &[Reply], status: u16) -> usize {
    replies
        .iter()
        .filter(|reply| reply.status == status)
        .count()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_hundred_bookers_at_two_services_make_one_booking() {
    let nodes = cluster().await;
    // Only the count stands in their way.
    let limits = json!({"concurrent": 100, "total": eur("100000")});
    let root = nodes[1]
        .approve(hotel(
            json!({"locations": [HOTELS, INNS], "limits": limits}),
        ))
        .await;
    let parents = [
        ("inns", root.refreshed(&[("resource", INNS)]).await),
        ("hotels", root.clone()),
    ];
    let prepare = async |n: usize| {
        let (service, parent) = &parents[n / 2 % 2];
        let booker = parent.hand_off("booker", json!({})).await;
        (
            *service,
            nodes[1].service(service).body(&booker, &stay(330)),
        )
    };
    let replies = race(&nodes, join_all((0..100).map(prepare)).await).await;

    assert_eq!(with_status(&replies, 201), 1);
    for loser in replies.iter().filter(|reply| reply.status != 201) {
        loser.assert_only(&["limit_reached limits.count"], "wait");
    }
    assert_eq!(
        each(&root.status().await.json["attempts"], "state"),
        json!(["pending"])
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn racing_agents_share_one_total_and_one_count_of_calls() {
    let nodes = cluster().await;
    let hotels = nodes[1].hotels();
    let few_calls = hotel(json!({"limits": {"calls": 7}}));
    for (entry, operation, racers, winners, left) in [
        (rooms(2, "1000"), stay(200), 2, 1, "400.00"),
        (rooms(40, "1000"), stay(30), 40, 11, "10.00"),
        (few_calls, search(), 20, 7, "1050.00"),
    ] {
        let root = nodes[1].approve(entry).await;
        let agents = [
            root.hand_off("booker", json!({})).await,
            root.hand_off("booker", json!({})).await,
            root,
        ];
        let bodies = (0..racers).map(|n| ("hotels", hotels.body(&agents[n % 3], &operation)));
        let replies = race(&nodes, bodies.collect()).await;
        assert_eq!(
            (with_status(&replies, 201), with_status(&replies, 403)),
            (winners, racers - winners)
        );
        assert_eq!(agents[2].left().await["total"], eur(left));
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn one_key_and_one_proof_each_pass_once() {
    let nodes = cluster().await;
    let (root, hotels) = (
        nodes[1].approve(rooms(20, "20000")).await,
        nodes[1].hotels(),
    );
    let body = |patch| ("hotels", merged(&hotels.body(&root, &stay(100)), &patch));

    let replies = race(
        &nodes,
        (0..20)
            .map(|_| body(json!({"idempotency_key": "k"})))
            .collect(),
    )
    .await;
    assert_eq!(
        (with_status(&replies, 201), with_status(&replies, 409)),
        (1, 19)
    );

    let dpop = hotels.body(&root, &stay(100))["dpop"].clone();
    let replies = race(
        &nodes,
        (0..20).map(|_| body(json!({"dpop": dpop}))).collect(),
    )
    .await;
    assert_eq!(
        (with_status(&replies, 201), with_status(&replies, 403)),
        (1, 19)
    );
    assert_eq!(root.left().await["count"]["book"], 18);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn racing_outcomes_are_counted_once_and_end_at_the_furthest() {
    let nodes = cluster().await;
    let root = nodes[1].approve(rooms(3, "1000")).await;
    let id = nodes[1].hotels().admit(&root, &stay(100)).await;
    let say = async |n: usize| {
        nodes[n % 2]
            .hotels()
            .say(&id, ["unknown", "failed", "confirmed"][n % 3])
            .await
    };
    join_all((0..30).map(say)).await;
    let left = root.left().await;
    assert_eq!(
        (&left["count"]["book"], &left["total"]),
        (&json!(2), &eur("700.00"))
    );
    assert_eq!(
        root.status().await.json["attempts"][0]["state"],
        "confirmed"
    );
    nodes[0].hotels().admit(&root, &stay(100)).await;
}

/// Keeps eight callers busy with `passes`, four on each node, while `change` is made. Whatever a caller
/// starts once the change is acknowledged must fail.
async fn nothing_passes_after<T>(
    passes: impl AsyncFn(usize) -> bool,
    change: impl Future<Output = T>,
) -> T {
    assert!(passes(0).await && passes(1).await);
    let acknowledged = AtomicBool::new(false);
    let caller = async |n: usize| {
        while !acknowledged.load(SeqCst) {
            passes(n).await;
        }
        assert!(!passes(n).await, "caller {n} passed after the change");
    };
    let changer = async {
        passes(1).await;
        let answer = change.await;
        acknowledged.store(true, SeqCst);
        // These arrive while questions from before the change are still being answered.
        assert_eq!(join_all([passes(0), passes(1)]).await, [false, false]);
        answer
    };
    tokio::join!(join_all((0..8).map(caller)), changer).1
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn no_attempt_or_handoff_slips_past_a_withdrawal() {
    let nodes = cluster().await;
    let work = json!([{"type": "hotel_booking", "task": "Look", "deliverable": "A list", "actions": ["search"]}]);
    for round in 0..4 {
        let root = nodes[1]
            .approve(merged(
                &rooms(9000, "90000"),
                &json!({"limits": {"calls": null}}),
            ))
            .await;
        let onward = json!({"delegation": {"agents": ["searcher"], "max_depth": 1}});
        let booker = root.hand_off("booker", onward).await;
        let passes = async |n: usize| match (&nodes[n % 2], n / 2) {
            (node, 0 | 1) => node.hotels().attempt(&booker, &stay(1)).await.status == 201,
            (node, 2) => {
                booker
                    .on(node)
                    .offer(&node.agent("searcher"), &work)
                    .await
                    .status
                    == 200
            }
            (node, _) => booker.on(node).try_refresh(&[]).await.status == 200,
        };
        let answer = nothing_passes_after(passes, root.on(&nodes[round % 2]).withdraw())
            .await
            .expect(200);

        // All that got through is in the withdrawal's answer.
        let status = root.status().await.expect(200);
        assert_eq!(status["attempts"], answer["in_flight"]);
        let below = status["children"][0]["children"].as_array().unwrap();
        assert_eq!(answer["stopped"].as_array().unwrap().len(), 2 + below.len());
        assert!(below.iter().all(|child| child["state"] == "withdrawn"));
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn no_introspection_is_stale_under_load() {
    let nodes = cluster().await;
    let services = [nodes[0].hotels(), nodes[1].hotels()];
    for round in 0..20 {
        let node = &nodes[round % 2];
        let root = nodes[1].approve(hotel(json!({}))).await.on(node);
        let booker = root.hand_off("booker", json!({})).await;
        let may_book = async |n: usize| {
            let answer = services[n % 2].introspect(&booker.access).await;
            answer["remaining"]["hotel_booking"]["count"]["book"] == 1
        };
        let change = async {
            match round % 5 {
                0 => drop(root.withdraw().await.expect(200)),
                1 => drop(root.agent.revoke(&root.access).await.expect(200)),
                2 => drop(node.hotels().admit(&root, &stay(330)).await),
                3 => drop(booker.agent.revoke(&booker.access).await.expect(200)),
                _ => person::set_ceiling(node, "alice", "booker", json!([])).await,
            }
        };
        nothing_passes_after(may_book, change).await;
        person::set_ceiling(node, "alice", "booker", Value::Null).await;
    }
}

/// Load rarely hits the moment that matters: a query has read the old standing, and a question comes
/// in before its result does. So this stalls one node at each point of a query, withdraws on the other,
/// and asks before the first goes on. A runtime runs only inside its `block_on`.
#[test]
fn a_query_that_began_before_a_withdrawal_answers_no_later_question() {
    let runtime = || {
        tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap()
    };
    let (running, stalling) = (runtime(), runtime());
    let world = running.block_on(World::new());
    let config = Config::load(&world.config_file()).unwrap();
    let other = stalling
        .block_on(App::open(config, world.app.clock.clone()))
        .unwrap();
    for turns in 0..12 {
        let root = running.block_on(world.approve(hotel(json!({}))));
        let stands = async || {
            let standing = other
                .store
                .look_up(mandated::store::Lookup::Delegation(
                    root.delegation.parse().unwrap(),
                ))
                .await;
            standing.is_ok_and(|standing| !standing.chain.unwrap().is_withdrawn())
        };
        let mut early = Box::pin(stands());
        stalling.block_on(async {
            assert!(stands().await);
            assert_eq!(early.as_mut().now_or_never(), None);
            for _ in 0..turns {
                tokio::task::yield_now().await;
            }
        });
        running.block_on(root.withdraw()).expect(200);
        assert!(!stalling.block_on(stands()), "stale after {turns} turns");
    }
    // Connections go back to their pools as they are dropped, which takes a runtime.
    stalling.block_on(other.store.close());
    running.block_on(world.retire());
}
