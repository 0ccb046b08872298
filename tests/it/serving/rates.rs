//! Rate limits stop strangers, and never a rightful caller, a withdrawal or an outcome.

use mandated::wire::DEVICE_CODE;
use serde_json::json;

use crate::support::{Agent, Reply, World, booking, hotel};

/// A world in which `limit` allows `burst` requests, and next to nothing after them.
async fn limited(limit: &str, burst: u32) -> World {
    let rate = format!("{limit} = {{ per_minute = 1, burst = {burst} }}");
    let toml = format!("[http]\ntrusted_proxies = ['127.0.0.1']\n[rate_limits]\n{rate}");
    World::with(&toml).await
}

#[track_caller]
fn assert_limited(reply: &Reply, limit: &str) {
    reply.assert_error(429, "too_many_requests");
    assert!(reply.text.contains(limit), "{}", reply.text);
    assert_eq!(reply.header("retry-after"), "60");
}

#[tokio::test]
async fn failed_authentication_is_limited_by_source_and_the_right_secret_still_passes() {
    let world = limited("failed_authentication", 2).await;
    let root = world.approve(hotel(json!({}))).await;
    let guess = |source: &str| {
        let request = world.http.post(world.url("/introspect"));
        let request = request.basic_auth("hotels", Some("a guess"));
        Reply::of(
            request
                .header("x-forwarded-for", source)
                .form(&[("token", "any")]),
        )
    };
    for sources in [
        ["127.0.0.1"; 3],
        ["2001:db8::1", "2001:db8::2", "2001:db8::3"],
    ] {
        guess(sources[0]).await.assert_error(401, "invalid_client");
        guess(sources[1]).await.assert_error(401, "invalid_client");
        assert_limited(&guess(sources[2]).await, "failed_authentication");
    }
    guess("192.0.2.1").await.assert_error(401, "invalid_client");
    assert!(world.hotels().is_active(&root).await);

    let from_a_page = world.agent("nobody").post("/token", &[]).await;
    assert_limited(&from_a_page, "failed_authentication");
    assert_eq!(from_a_page.header("access-control-allow-origin"), "*");
}

#[tokio::test]
async fn anonymous_requests_past_the_limit_write_nothing() {
    let world = limited("anonymous", 2).await;
    let (pocket, details) = (world.agent("pocket"), json!([hotel(json!({}))]));
    let text = details.to_string();
    let ask = [("authorization_details", text.as_str())];
    let link = pocket.plain_link(&Agent::code_flow(&text));
    assert_eq!(Reply::of(world.http.get(&link)).await.status, 303);
    let device = pocket.post("/device_authorization", &ask).await;
    let proofs = world.database.count(world.database.table_of_proofs()).await;

    assert_eq!(Reply::of(world.http.get(&link)).await.status, 429);
    assert_limited(&pocket.push(&details, &[]).await, "anonymous");
    assert_limited(
        &pocket.post("/device_authorization", &ask).await,
        "anonymous",
    );
    assert_limited(&pocket.redeem_code("made-up", &[]).await, "anonymous");
    assert_limited(&pocket.redeem_handoff("made-up").await, "anonymous");
    let code = device.string("device_code");
    let poll = [("grant_type", DEVICE_CODE), ("device_code", &code)];
    pocket
        .post("/token", &poll)
        .await
        .assert_error(400, "slow_down");
    assert_eq!(world.database.count("requests").await, 2);
    assert_eq!(
        world.database.count(world.database.table_of_proofs()).await,
        proofs
    );

    let elsewhere = world.http.get(&link).header("x-forwarded-for", "192.0.2.1");
    assert_eq!(Reply::of(elsewhere).await.status, 303);
}

#[tokio::test]
async fn whoever_holds_a_secret_a_code_or_a_token_passes_the_anonymous_limit() {
    let world = limited("anonymous", 1).await;
    let (pocket, details) = (world.agent("pocket"), json!([hotel(json!({}))]));
    // Its push takes the one turn, so the code is redeemed past the limit.
    let root = pocket.consent(&details, &[]).await;
    assert_limited(&pocket.push(&details, &[]).await, "anonymous");

    let root = root.refreshed(&[]).await;
    root.hand_off("booker", json!({})).await;
    assert_eq!(pocket.revoke(&root.refresh).await.status, 200);
    world.approve(hotel(json!({}))).await;
}

#[tokio::test]
async fn a_limit_on_authenticated_callers_is_per_client_and_spares_withdrawals_and_outcomes() {
    let world = limited("authenticated", 2).await;
    let (root, hotels) = (world.approve(hotel(json!({}))).await, world.hotels());
    assert_limited(&root.try_refresh(&[]).await, "authenticated");

    // A stranger who gives the service's name uses none of its turns.
    for _ in 0..3 {
        let request = world.http.post(world.url("/gate/attempts"));
        let guess = request.basic_auth("hotels", Some("a guess"));
        Reply::of(guess.json(&json!({}))).await.expect(401);
    }
    assert!(hotels.is_active(&root).await);
    let booking = booking(json!({}));
    let id = hotels.attempt(&root, &booking).await.string("attempt_id");
    assert_limited(&hotels.attempt(&root, &booking).await, "authenticated");

    hotels
        .report(&id, json!({"state": "failed"}))
        .await
        .expect(200);
    assert_eq!(root.agent.revoke(&root.access).await.status, 200);
    root.withdraw().await.expect(200);
}
