use serde_json::json;

use crate::support::{Browser, Reply, Setup, World, hotel};

const WELL_KNOWN: &str = "/.well-known/oauth-authorization-server";

#[tokio::test]
async fn metadata_names_live_endpoints_and_only_safe_choices() {
    let world = World::new().await;
    let metadata = world.get(WELL_KNOWN).await.expect(200);
    assert_eq!(metadata["issuer"], world.issuer);
    assert_eq!(metadata["response_types_supported"], json!(["code"]));
    assert_eq!(metadata["response_modes_supported"], json!(["query"]));
    assert_eq!(
        metadata["code_challenge_methods_supported"],
        json!(["S256"])
    );
    assert_eq!(
        metadata["authorization_response_iss_parameter_supported"],
        true
    );
    for name in [
        "token",
        "pushed_authorization_request",
        "device_authorization",
        "introspection",
        "revocation",
    ] {
        let url = metadata[format!("{name}_endpoint")].as_str().unwrap();
        Reply::of(world.http.post(url))
            .await
            .assert_error(401, "invalid_client");
        Reply::of(world.http.get(url))
            .await
            .assert_error(405, "method_not_allowed");
    }
    let keys = Reply::of(world.http.get(metadata["jwks_uri"].as_str().unwrap()))
        .await
        .expect(200);
    assert!(keys["keys"][0]["x"].is_string() && keys["keys"][0].get("d").is_none());
}

#[tokio::test]
async fn an_issuer_with_a_path_serves_everything_under_it() {
    let world = World::start(Setup {
        path: "/auth",
        ..Setup::default()
    })
    .await;
    let url = world.issuer.replace("/auth", &format!("{WELL_KNOWN}/auth"));
    assert_eq!(
        Reply::of(world.http.get(url)).await.string("issuer"),
        world.issuer
    );

    let held = world
        .agent("pocket")
        .consent(&super::one_hotel(), &[])
        .await;
    assert_eq!(
        world.hotels().introspect(&held.access).await["iss"],
        world.issuer
    );
    assert_eq!(held.status().await.string("state"), "active");
}

#[tokio::test]
async fn an_issuer_may_end_in_a_slash() {
    let world = World::start(Setup {
        path: "/",
        ..Setup::default()
    })
    .await;
    assert!(world.get(WELL_KNOWN).await.string("issuer").ends_with('/'));
    let link = world
        .agent("trip-agent")
        .link(&super::one_hotel(), &[])
        .await;
    let browser = Browser::new(&world.http, &world.address, &world.address);
    assert_eq!(
        browser.approve(&link, "alice").await.returned("iss"),
        world.issuer
    );
}

#[tokio::test]
async fn a_types_schema_accepts_its_entries_and_no_others() {
    let world = World::new().await;
    let schema = world.get("/types/hotel_booking").await.expect(200);
    assert!(jsonschema::is_valid(&schema, &hotel(json!({}))));
    assert!(!jsonschema::is_valid(
        &schema,
        &hotel(json!({"max_nightly_prise": 1}))
    ));
    world
        .get("/types/nothing")
        .await
        .assert_error(404, "not_found");
}
