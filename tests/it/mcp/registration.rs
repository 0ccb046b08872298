//! Dynamic registration (RFC 7591): off by default, capped, and never filled for good.

use futures_util::future::join_all;
use mandated::jose::{SigningKey, assertion};
use mandated::wire::JWT_ASSERTION;

use super::*;

const METADATA: &str = "/.well-known/oauth-authorization-server";
const DAY: i64 = 86_400;

#[tokio::test]
async fn registration_is_off_until_the_operator_turns_it_on() {
    for (toml, documents) in [
        (SETUP.to_owned(), None),
        (with_strangers(""), Some(&json!(true))),
    ] {
        let world = World::with(&toml).await;
        let advertised = world.get(METADATA).await.json;
        assert_eq!(advertised.get("registration_endpoint"), None);
        assert_eq!(
            advertised.get("client_id_metadata_document_supported"),
            documents
        );
        register(&world, json!({}))
            .await
            .assert_error(404, "not_found");
    }
    let world = open_world("").await;
    assert_eq!(
        world.get(METADATA).await.json["registration_endpoint"],
        world.url("/register")
    );
}

#[tokio::test]
async fn a_registered_agent_is_known_on_every_node_and_gets_a_grant() {
    let world = open_world("").await;
    let other = world.another_node().await;
    assert!(is_known(&other.agent("desk")).await);
    let reply = register(&world, json!({"logo_uri": 7, "scope": "anything"})).await;
    assert_eq!(reply.header("cache-control"), "no-store");
    let generated = json!({"client_id": null, "client_id_issued_at": null});
    let expected = metadata(json!({
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "dpop_bound_access_tokens": true,
    }));
    assert_eq!(merged(&reply.expect(201), &generated), expected);

    let agent = public(&world, &reply.string("client_id"));
    let held = with_dpop(&agent).await.on(&other);
    call(&held.refreshed(&[]).await, "read").await.expect(201);
    assert_eq!(held.status().await.expect(200)["agent"], agent.id);
}

#[tokio::test]
async fn a_grant_type_that_we_lack_is_refused_only_when_it_is_used() {
    let world = open_world("").await;
    let types = json!({"grant_types": ["password", "authorization_code", "urn:example:other"]});
    let agent = public(&world, &register(&world, types).await.string("client_id"));
    let used = agent
        .post("/token", &[("grant_type", "urn:example:other")])
        .await;
    used.assert_error(400, "unsupported_grant_type");
}

#[tokio::test]
async fn a_secret_is_the_default_and_keys_are_possible() {
    let world = open_world("").await;
    let reply = register(&world, json!({"token_endpoint_auth_method": null})).await;
    assert_eq!(
        reply.json["token_endpoint_auth_method"],
        "client_secret_basic"
    );
    assert_eq!(reply.json["client_secret_expires_at"], 0);
    let agent = public(&world, &reply.string("client_id"));
    let secret = reply.string("client_secret");
    agent
        .post("/par", &params(&[]))
        .await
        .assert_error(401, "invalid_client");
    agent
        .post("/par", &params(&[("client_secret", &secret)]))
        .await
        .expect(201);

    let key = SigningKey::generate();
    let keyed =
        json!({"token_endpoint_auth_method": "private_key_jwt", "jwks": {"keys": [key.public()]}});
    let reply = register(&world, keyed).await;
    assert_eq!(reply.expect(201).get("client_secret"), None);
    let agent = public(&world, &reply.string("client_id"));
    let jwt = assertion::sign(&key, &agent.id, &world.issuer, world.now()).unwrap();
    let credentials = [
        ("client_assertion_type", JWT_ASSERTION),
        ("client_assertion", &jwt),
    ];
    agent.post("/par", &params(&credentials)).await.expect(201);
}

#[tokio::test]
async fn unusable_metadata_is_refused_with_its_cause() {
    let world = open_world("").await;
    for uris in [
        json!(null),
        json!([]),
        json!(["http://app.example/callback"]),
        json!(["http://127.0.0.1.app.example/callback"]),
        json!(["https://app.example/callback#part"]),
        json!(["https://known.example@app.example/"]),
        json!(["javascript:alert(1)"]),
        json!([format!("https://app.example/{}", "a".repeat(500))]),
        json!(vec![CALLBACK; 11]),
    ] {
        let reply = register(&world, json!({"redirect_uris": uris})).await;
        reply.assert_error(400, "invalid_redirect_uri");
    }
    let method = "token_endpoint_auth_method";
    for (patch, cause) in [
        (json!([]), "object"),
        (json!({"client_name": 7}), "client_name"),
        (json!({"client_name": "a".repeat(5000)}), "100 characters"),
        (json!({"grant_types": ["implicit"]}), "authorization_code"),
        (json!({"response_types": ["token"]}), "response_types"),
        (json!({method: "tls_client_auth"}), method),
        (json!({method: "private_key_jwt"}), "jwks"),
        (
            json!({method: "private_key_jwt", "jwks": {"keys": []}}),
            "1 to 8",
        ),
        (
            json!({"jwks": {}, "jwks_uri": "https://app.example/keys"}),
            "not both",
        ),
    ] {
        let reply = register(&world, patch).await;
        reply.assert_error(400, "invalid_client_metadata");
        assert!(reply.text.contains(cause), "{}", reply.text);
    }
    let broken = Reply::of(world.http.post(world.url("/register")).body("{")).await;
    broken.assert_error(400, "invalid_client_metadata");
}

#[tokio::test]
async fn the_cap_holds_under_a_race_on_two_nodes() {
    let world = open_world("max_agents = 3").await;
    let nodes = [world.clone(), world.another_node().await];
    let replies = join_all((0..16).map(|n| register(&nodes[n % 2], json!({})))).await;
    let (admitted, refused): (Vec<_>, Vec<_>) = replies.iter().partition(|r| r.status == 201);
    assert_eq!(admitted.len(), 3);
    for reply in refused {
        reply.assert_error(429, "too_many_requests");
        assert!(reply.text.contains("limit of 3"));
    }
}

#[tokio::test]
async fn one_address_registers_only_so_many_in_an_hour() {
    let world = open_world("per_address_per_hour = 4").await;
    let replies = join_all((0..12).map(|_| register(&world, json!({})))).await;
    let count = |status| replies.iter().filter(|r| r.status == status).count();
    assert_eq!((count(201), count(429)), (4, 8));
    world.advance(3601);
    register(&world, json!({})).await.expect(201);
}

#[tokio::test]
async fn after_an_hour_only_a_persons_approval_holds_a_place() {
    let world = open_world("max_agents = 2").await;
    let (used, unused) = (stranger(&world).await, stranger(&world).await);
    let held = with_dpop(&used).await;
    world.advance(3000);
    assert_eq!(ask(&unused).await.status, 303);
    register(&world, json!({}))
        .await
        .assert_error(429, "too_many_requests");

    world.advance(601);
    let newcomer = stranger(&world).await;
    assert!(is_known(&newcomer).await && !is_known(&unused).await);
    register(&world, json!({}))
        .await
        .assert_error(429, "too_many_requests");
    call(&held.refreshed(&[]).await, "read").await.expect(201);
}

#[tokio::test]
async fn an_agent_is_forgotten_a_day_after_it_came_or_a_month_after_its_last_grant() {
    let world = open_world("").await;
    let (used, unused) = (stranger(&world).await, stranger(&world).await);
    with_dpop(&used).await;
    for (days, known) in [
        (0, [true, true]),
        (1, [true, false]),
        (35, [true, false]),
        (2, [false, false]),
    ] {
        world.advance(days * DAY);
        clean_up(&world).await;
        assert_eq!([is_known(&used).await, is_known(&unused).await], known);
    }
}

#[tokio::test]
async fn a_few_addresses_cannot_keep_a_newcomer_out_or_push_it_out() {
    let world = open_world("max_agents = 6\n[http]\ntrusted_proxies = ['127.0.0.1']").await;
    let from = async |source: &str| {
        let request = world
            .http
            .post(world.url("/register"))
            .header("x-forwarded-for", source);
        Reply::of(request.json(&metadata(json!({})))).await
    };
    let approved = public(&world, &from("192.0.2.1").await.string("client_id"));
    with_dpop(&approved).await;
    let flood = async || {
        for source in ["192.0.2.1", "192.0.2.2"].repeat(8) {
            from(source).await;
        }
    };
    flood().await;
    let newcomer = public(&world, &from("198.51.100.7").await.string("client_id"));
    flood().await;
    assert!(is_known(&newcomer).await && is_known(&approved).await);
    assert_eq!(world.database.count("strangers").await, 6);
}
