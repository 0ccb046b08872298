//! No caller can make the store grow faster than a stated limit.

use futures_util::future::join_all;
use serde_json::json;

use crate::support::{Agent, Reply, World, hotel};

const PROXY: &str = "[http]\ntrusted_proxies = ['127.0.0.1']\n";

#[tokio::test]
async fn repeating_a_handoffs_redemption_gives_the_same_refresh_token() {
    let world = World::new().await;
    let (root, booker) = (world.approve(hotel(json!({}))).await, world.agent("booker"));
    let entry = json!({"type": "hotel_booking", "task": "Look", "deliverable": "A list", "actions": ["search"]});
    let handoff = root
        .offer(&booker, &json!([entry]))
        .await
        .string("access_token");
    let (nodes, tokens) = (
        [booker.clone(), booker.on(&world.another_node().await)],
        world.database.count("tokens").await,
    );

    let replies = join_all((0..10).map(|n| nodes[n % 2].redeem_handoff(&handoff))).await;
    let first = booker.held(&replies[0]);
    assert!(
        replies
            .iter()
            .all(|reply| booker.held(reply).refresh == first.refresh)
    );
    assert_eq!(world.database.count("tokens").await, tokens + 10 + 1);
    assert!(world.hotels().is_active(&first.refreshed(&[]).await).await);
}

#[tokio::test]
async fn by_default_one_caller_stores_only_a_few_megabytes_of_requests_at_once() {
    let world = World::with(PROXY).await;
    let (details, padding) = (json!([hotel(json!({}))]).to_string(), "x".repeat(2040));
    let mut params = Agent::code_flow(&details);
    params.retain(|(name, _)| *name != "state");
    params.push(("state", &padding));
    for (id, another) in [("pocket", "trip-agent"), ("trip-agent", "pocket")] {
        let push = |id, source: &str| {
            Reply::of(
                world
                    .agent(id)
                    .unproved("/par", &params)
                    .header("x-forwarded-for", source),
            )
        };
        let mut stored = 0;
        let refusal = loop {
            let replies = join_all((0..100).map(|_| push(id, "192.0.2.1"))).await;
            stored += replies.iter().filter(|reply| reply.status == 201).count();
            assert!(stored < 3000, "{id} has no cap");
            if let Some(refusal) = replies.into_iter().find(|reply| reply.status != 201) {
                break refusal;
            }
        };
        refusal.assert_error(429, "too_many_requests");
        assert!(
            refusal.text.contains("consent_requests"),
            "{}",
            refusal.text
        );
        push(another, "192.0.2.2").await.expect(201);
    }
}

#[tokio::test]
async fn requests_count_by_source_unless_an_agent_proves_that_they_are_its_own() {
    let world = World::with(&format!(
        "{PROXY}[rate_limits]\nconsent_requests = {{ per_minute = 1, burst = 2 }}"
    ))
    .await;
    let (agent, details) = (world.agent("trip-agent"), json!([hotel(json!({}))]));
    let link = agent.plain_link(&Agent::code_flow(&details.to_string()));
    let open = async |source| {
        Reply::of(world.http.get(&link).header("x-forwarded-for", source))
            .await
            .status
    };
    for (source, status) in [
        ("192.0.2.1", 303),
        ("192.0.2.1", 303),
        ("192.0.2.1", 429),
        ("192.0.2.2", 303),
    ] {
        assert_eq!(open(source).await, status);
    }
    for status in [201, 201, 429] {
        agent.push(&details, &[]).await.expect(status);
    }
    let ask = [
        ("authorization_details", &*details.to_string()),
        ("login_hint", "alice"),
    ];
    for route in ["/device_authorization", "/backchannel"] {
        agent
            .post(route, &ask)
            .await
            .assert_error(429, "too_many_requests");
    }
    assert_eq!(world.database.count("requests").await, 5);
}
