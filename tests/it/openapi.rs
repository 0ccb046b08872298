//! What the server publishes for programs to check against: its OpenAPI document, its types'
//! schemas and its signed introspection answers. tests/openapi/run tries generated input.

use mandated::jose::{self, KeySet};
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Reply, Service, Setup, World, booking, eur, hotel};

const SIGNED: &str = "application/token-introspection+jwt";

#[track_caller]
fn assert_described(document: &Value, method: &str, path: &str, reply: &Reply) {
    let response = &document["paths"][path][method]["responses"][reply.status.to_string()];
    let mut schema = response["content"]["application/json"]["schema"].clone();
    assert!(
        schema.is_object(),
        "{method} {path} has no {}",
        reply.status
    );
    schema["components"] = document["components"].clone();
    if let Err(error) = jsonschema::validate(&schema, &reply.json) {
        panic!("{method} {path}: {error}");
    }
}

#[tokio::test]
async fn the_answers_of_a_whole_job_fit_the_document() {
    let world = World::new().await;
    let document = world.get("/openapi.json").await.expect(200);
    let fits = |method, path, status, reply: Reply| {
        reply.expect(status);
        assert_described(&document, method, path, &reply);
        reply
    };
    let (root, hotels) = (world.approve(hotel(json!({}))).await, world.hotels());
    let booker = root.hand_off("booker", json!({})).await;
    let (fitting, paris) = (
        booking(json!({})),
        booking(json!({"facts": {"city": "Paris"}})),
    );
    let book = || hotels.attempt_with_key(&booker, &fitting, "key");

    fits(
        "post",
        "/gate/check",
        200,
        hotels.check(&booker, &paris).await,
    );
    fits(
        "post",
        "/gate/attempts",
        400,
        hotels.post("/gate/attempts", &json!({})).await,
    );
    fits(
        "post",
        "/gate/attempts",
        403,
        hotels.attempt(&booker, &paris).await,
    );
    let id = fits("post", "/gate/attempts", 201, book().await).string("attempt_id");
    fits("post", "/gate/attempts", 409, book().await);
    let pending = hotels.api(Method::GET, "/gate/attempts?state=pending");
    fits("get", "/gate/attempts", 200, Reply::of(pending).await);
    fits(
        "get",
        "/gate/attempts",
        401,
        world.get("/gate/attempts").await,
    );
    let outcome = json!({"state": "confirmed", "reference": "R-1", "total": eur("999")});
    fits(
        "post",
        "/gate/attempts/{id}/outcome",
        200,
        hotels.report(&id, outcome).await,
    );
    fits("delete", "/delegations/{id}", 200, booker.withdraw().await);
    fits("get", "/delegations/{id}", 200, root.status().await);
    fits(
        "get",
        "/delegations/{id}/receipt",
        200,
        root.receipt().await,
    );
}

#[tokio::test]
async fn the_document_names_the_issuer_as_its_server() {
    let setup = Setup {
        path: "/auth",
        ..Setup::default()
    };
    let world = World::start(setup).await;
    let document = world.get("/openapi.json").await.expect(200);
    assert_eq!(document["servers"], json!([{"url": world.issuer}]));
}

/// The claims of a signed answer, verified with the published keys.
async fn signed_introspection(service: &Service, token: &str) -> Value {
    let request = service
        .api(Method::POST, "/introspect")
        .header("accept", SIGNED);
    let reply = Reply::of(request.form(&[("token", token)])).await;
    assert_eq!((reply.status, reply.header("content-type")), (200, SIGNED));
    assert_eq!(reply.header("cache-control"), "no-store");
    let keys: KeySet = serde_json::from_value(service.world.get("/jwks").await.json).unwrap();
    jose::verify(&reply.text, &keys, Some("token-introspection+jwt")).unwrap()
}

#[tokio::test]
async fn a_signed_introspection_wraps_the_plain_answer_and_is_no_token() {
    let world = World::new().await;
    let (held, hotels) = (world.approve(hotel(json!({}))).await, world.hotels());
    let before = world.now().as_second();
    let claims = signed_introspection(&hotels, &held.access).await;
    let (iat, plain) = (
        claims["iat"].as_i64().unwrap(),
        hotels.introspect(&held.access).await,
    );
    assert!((before..=world.now().as_second()).contains(&iat) && plain["active"] == true);
    // RFC 9701 §5: no `sub` and no `exp` at the top.
    let expected =
        json!({"iss": world.issuer, "aud": "hotels", "iat": iat, "token_introspection": plain});
    assert_eq!(claims, expected);
}

#[tokio::test]
async fn a_signed_introspection_tells_nothing_of_an_inactive_or_foreign_token() {
    let world = World::new().await;
    let held = world.approve(hotel(json!({}))).await;
    let foreign = signed_introspection(&world.service("airline"), &held.access).await;
    assert_eq!(foreign["aud"], "airline");
    held.withdraw().await.expect(200);
    let withdrawn = signed_introspection(&world.hotels(), &held.access).await;
    for claims in [foreign, withdrawn] {
        assert_eq!(claims["token_introspection"], json!({"active": false}));
    }
}

#[tokio::test]
async fn nothing_is_signed_for_a_caller_without_credentials_or_one_that_did_not_ask() {
    let world = World::new().await;
    let form = [("token", "any")];
    let anonymous = || {
        world
            .http
            .post(world.url("/introspect"))
            .header("accept", SIGNED)
            .form(&form)
    };
    Reply::of(anonymous())
        .await
        .assert_error(400, "invalid_request");
    let wrong = Reply::of(anonymous().basic_auth("hotels", Some("wrong"))).await;
    wrong.assert_error(401, "invalid_client");
    for accept in ["*/*".to_owned(), format!("application/json, {SIGNED};q=0")] {
        let request = world
            .hotels()
            .api(Method::POST, "/introspect")
            .header("accept", accept);
        assert_eq!(
            Reply::of(request.form(&form)).await.json,
            json!({"active": false})
        );
    }
}

#[tokio::test]
async fn the_types_endpoint_has_a_usable_schema_for_each_advertised_type() {
    let own =
        "name = 'printing'\nlabel = 'Printing'\n[actions.print]\nclass = 'commit'\nlabel = 'Print'";
    let setup = Setup {
        toml: "types = ['printing.toml']".to_owned(),
        files: vec![("printing.toml", own.to_owned())],
        ..Setup::default()
    };
    let world = World::start(setup).await;
    let metadata = world.get("/.well-known/oauth-authorization-server").await;
    let endpoint = metadata.string("authorization_details_types_metadata_endpoint");
    let types = Reply::of(world.http.get(endpoint)).await.expect(200);
    let names: Vec<_> = types.as_object().unwrap().keys().collect();
    assert_eq!(
        json!(names),
        metadata.json["authorization_details_types_supported"]
    );
    assert!(types["printing"].is_object() && types["tool_call"].is_object());

    for name in names {
        let schema = world.get(&format!("/types/{name}")).await.expect(200);
        assert_eq!(types[name], json!({"schema": schema}));
        let validator = jsonschema::validator_for(&schema).unwrap();
        assert_eq!(
            validator.is_valid(&hotel(json!({}))),
            name == "hotel_booking"
        );
    }
}
