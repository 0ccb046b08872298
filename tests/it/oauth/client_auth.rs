use futures_util::future::join_all;
use mandated::jose::{KeySet, SigningKey, assertion};
use mandated::wire::JWT_ASSERTION;
use reqwest::{Method, RequestBuilder};
use serde_json::json;

use crate::support::{HOTELS, Reply, SECRET, World, hotel};

/// Revoking an unknown token succeeds for any client that authenticates.
fn probe(world: &World, params: &[(&str, &str)]) -> RequestBuilder {
    world
        .http
        .post(world.url("/revoke"))
        .form(&[&[("token", "x")], params].concat())
}

#[tokio::test]
async fn a_secret_works_by_basic_or_in_the_body_and_not_both() {
    let world = World::new().await;
    let posted = [("client_id", "booker"), ("client_secret", SECRET)];
    Reply::of(probe(&world, &posted)).await.expect(200);
    Reply::of(probe(&world, &[]).basic_auth("booker", Some(SECRET)))
        .await
        .expect(200);
    Reply::of(probe(&world, &posted).basic_auth("booker", Some(SECRET)))
        .await
        .assert_error(400, "invalid_request");
}

#[tokio::test]
async fn wrong_or_missing_credentials_are_401_with_a_challenge() {
    let world = World::new().await;
    for request in [
        probe(&world, &[]),
        probe(&world, &[("client_id", "booker")]),
        probe(
            &world,
            &[("client_id", "booker"), ("client_secret", "wrong")],
        ),
        probe(
            &world,
            &[("client_id", "pocket"), ("client_secret", SECRET)],
        ),
        probe(&world, &[("client_id", "searcher")]).basic_auth("booker", Some(SECRET)),
        probe(&world, &[]).basic_auth("booker", Some("")),
        probe(&world, &[]).basic_auth("nobody\0", Some(SECRET)),
        probe(&world, &[]).header("authorization", "Basic !!!"),
    ] {
        let reply = Reply::of(request).await;
        reply.assert_error(401, "invalid_client");
        assert!(reply.header("www-authenticate").starts_with("Basic"));
    }
}

#[tokio::test]
async fn basic_works_whether_or_not_the_client_escapes() {
    let secret = format!("{SECRET} %&+£€:");
    let world = World::with(&format!(
        "[[agents]]\nid = 'a-b'\nsecret = '{secret}'\nceiling = []"
    ))
    .await;
    // RFC 6749, appendix B.
    let escaped = format!("{SECRET}+%25%26%2B%C2%A3%E2%82%AC%3A");
    Reply::of(probe(&world, &[]).basic_auth("a%2Db", Some(escaped)))
        .await
        .expect(200);
    Reply::of(probe(&world, &[]).basic_auth("a-b", Some(secret)))
        .await
        .expect(200);
}

#[tokio::test]
async fn an_assertion_is_for_the_issuer_by_a_registered_key_and_good_once() {
    let key = SigningKey::generate();
    let jwks = json!(KeySet {
        keys: vec![key.public().clone()]
    });
    let world = World::with(&format!(
        "[[agents]]\nid = 'signer'\njwks = '{jwks}'\nceiling = []"
    ))
    .await;
    let second = world.another_node().await;
    let sign = |key, audience: &str| assertion::sign(key, "signer", audience, world.now()).unwrap();
    let send = |world: &World, jwt: &str| {
        Reply::of(probe(
            world,
            &[
                ("client_assertion_type", JWT_ASSERTION),
                ("client_assertion", jwt),
            ],
        ))
    };

    let jwt = sign(&key, &world.issuer);
    let replies = join_all(
        [&world, &second]
            .repeat(5)
            .into_iter()
            .map(|node| send(node, &jwt)),
    )
    .await;
    assert_eq!(
        replies.iter().filter(|reply| reply.status == 200).count(),
        1
    );

    let (stranger, stale) = (SigningKey::generate(), sign(&key, &world.issuer));
    for jwt in [
        sign(&key, &world.url("/revoke")),
        sign(&stranger, &world.issuer),
        "a.b.c".to_owned(),
    ] {
        send(&world, &jwt).await.assert_error(401, "invalid_client");
    }
    world.advance(3600);
    send(&world, &stale)
        .await
        .assert_error(401, "invalid_client");
}

#[tokio::test]
async fn a_service_may_call_with_a_bound_client_credentials_token() {
    let world = World::new().await;
    let (held, hotels) = (world.approve(hotel(json!({}))).await, world.agent("hotels"));
    let issued = hotels
        .post("/token", &[("grant_type", "client_credentials")])
        .await;
    let token = issued.string("access_token");
    assert_eq!(issued.string("token_type"), "DPoP");

    let url = world.url("/introspect");
    let call = |scheme: &str, proof: &str| {
        let request = world
            .http
            .request(Method::POST, &url)
            .form(&[("token", &held.access)]);
        Reply::of(
            request
                .header("authorization", format!("{scheme} {token}"))
                .header("dpop", proof),
        )
    };
    let proof = hotels.proof("POST", &url, Some(&token));
    assert_eq!(call("DPoP", &proof).await.expect(200)["active"], true);
    let replay = call("DPoP", &proof).await;
    replay.assert_error(401, "invalid_dpop_proof");
    assert!(
        replay
            .header("www-authenticate")
            .starts_with("DPoP error=\"invalid_dpop_proof\"")
    );
    call("DPoP", &hotels.proof("POST", &url, None))
        .await
        .assert_error(401, "invalid_dpop_proof");
    call("Bearer", &hotels.proof("POST", &url, Some(&token)))
        .await
        .assert_error(401, "invalid_token");
    call(
        "DPoP",
        &world.agent("hotels").proof("POST", &url, Some(&token)),
    )
    .await
    .assert_error(401, "invalid_token");

    assert_eq!(
        world.hotels().introspect(&token).await,
        json!({"active": false})
    );
    hotels.revoke(&token).await.expect(200);
    call("DPoP", &hotels.proof("POST", &url, Some(&token)))
        .await
        .assert_error(401, "invalid_token");
}

#[tokio::test]
async fn client_credentials_give_no_authority_over_a_service() {
    let world = World::new().await;
    let (grant, details) = (
        ("grant_type", "client_credentials"),
        super::one_hotel().to_string(),
    );
    let agent = world.agent("booker");
    agent
        .post("/token", &[grant, ("resource", HOTELS)])
        .await
        .assert_error(400, "invalid_target");
    let with_entries = agent
        .post("/token", &[grant, ("authorization_details", &details)])
        .await;
    with_entries.assert_error(400, "invalid_authorization_details");
    world
        .agent("pocket")
        .post("/token", &[grant])
        .await
        .assert_error(400, "unauthorized_client");
}

#[tokio::test]
async fn the_token_endpoint_refuses_what_the_rfc_forbids() {
    let world = World::new().await;
    let (agent, grant) = (world.agent("booker"), ("grant_type", "client_credentials"));
    agent
        .post("/token", &[])
        .await
        .assert_error(400, "invalid_request");
    agent
        .post("/token", &[grant, grant])
        .await
        .assert_error(400, "invalid_request");
    agent
        .post("/token", &[("grant_type", "password")])
        .await
        .assert_error(400, "unsupported_grant_type");
    let ignored = agent
        .post("/token", &[grant, ("scope", ""), ("colour", "red")])
        .await;
    assert_eq!(
        (ignored.status, ignored.header("cache-control")),
        (200, "no-store")
    );

    let post = || {
        world
            .http
            .post(world.url("/token"))
            .basic_auth("booker", Some(SECRET))
    };
    Reply::of(post().json(&json!({"grant_type": "x"})))
        .await
        .assert_error(400, "invalid_request");
    let not_utf8 = post()
        .header("content-type", "application/x-www-form-urlencoded")
        .body("grant_type=%FF");
    Reply::of(not_utf8)
        .await
        .assert_error(400, "invalid_request");
}
