//! Who may call the admin API, and its description of itself.

use reqwest::Method;
use serde_json::{Value, json};

use super::{Admin, TOKEN, unknown_booking};
use crate::support::{Reply, SECRET};

async fn document(admin: &Admin) -> Value {
    let response = admin.anonymous(Method::GET, "/openapi.json").send().await;
    response.unwrap().json().await.unwrap()
}

#[tokio::test]
async fn every_operation_needs_a_token_and_none_is_on_the_public_listener() {
    let admin = Admin::new().await;
    let document = document(&admin).await;
    let mut names = std::collections::HashSet::new();
    for (path, item) in document["paths"].as_object().unwrap() {
        let route = path.replace("{id}", "booker").replace("{person}", "bob");
        for (method, operation) in item.as_object().unwrap() {
            assert!(names.insert(operation["operationId"].to_string()));
            let method: Method = method.to_uppercase().parse().unwrap();
            let refused = Reply::of(admin.anonymous(method.clone(), &route)).await;
            refused.assert_error(401, "invalid_token");
            assert!(refused.header("www-authenticate").starts_with("Bearer"));
            let public = admin.world.http.request(method, admin.world.url(&route));
            assert_eq!(Reply::of(public.bearer_auth(TOKEN)).await.status, 404);
        }
    }
    assert_eq!(names.len(), 33);
}

#[tokio::test]
async fn only_a_configured_token_admits() {
    let admin = Admin::new().await;
    let held = admin.world.approve(crate::support::hotel(json!({}))).await;
    for header in [
        format!("Bearer {SECRET}"),
        format!("Bearer {}", held.access),
        format!("Bearer {TOKEN}x"),
        format!("Basic {TOKEN}"),
        "Bearer ".to_owned(),
    ] {
        let request = admin
            .anonymous(Method::GET, "/people")
            .header("authorization", header);
        Reply::of(request).await.assert_error(401, "invalid_token");
    }
    let request = admin.anonymous(Method::GET, "/people");
    Reply::of(request.header("authorization", format!("bearer {TOKEN}")))
        .await
        .expect(200);
}

#[tokio::test]
async fn bad_input_is_refused_by_name() {
    let admin = Admin::new().await;
    for (route, words) in [
        ("/people?limit=0", "`limit` is from 1 to 1000"),
        ("/people?limit=many", "limit"),
        ("/grants?user=alice", "unknown field `user`"),
        ("/grants?after=x", "`after`"),
        ("/audit?since=yesterday", "since"),
    ] {
        let reply = admin.get(route).await;
        reply.assert_error(400, "invalid_request");
        assert!(reply.text.contains(words), "{}", reply.text);
    }
    for route in [
        "/people/%FF",
        "/people/a%00",
        "/grants/x/receipt",
        "/attempts/x",
        "/agents/hotels",
        "/nothing",
    ] {
        admin.get(route).await.assert_error(404, "not_found");
    }
    admin
        .post("/keys", json!([600]))
        .await
        .assert_error(400, "invalid_request");
    admin
        .delete("/keys")
        .await
        .assert_error(405, "method_not_allowed");
}

#[tokio::test]
async fn answers_fit_the_document() {
    let admin = Admin::new().await;
    let document = document(&admin).await;
    let (held, attempt) = unknown_booking(&admin.world).await;
    let agent = json!({"ceiling": [{"type": "hotel_booking", "actions": ["search"]}]});
    let settlement = json!({"state": "failed", "reason": "Phoned them"});
    for (method, path, id, body) in [
        ("get", "/people", "", json!({})),
        ("get", "/people/{person}", "alice", json!({})),
        ("post", "/agents/{id}", "scout", agent),
        ("post", "/agents/{id}/secret", "scout", json!({})),
        ("get", "/agents", "", json!({})),
        ("get", "/services", "", json!({})),
        ("get", "/grants", "", json!({})),
        ("get", "/attempts", "", json!({})),
        ("delete", "/grants/{id}", &held.grant, json!({})),
        ("post", "/attempts/{id}/settle", &attempt, settlement),
        ("get", "/grants/{id}/receipt", &held.grant, json!({})),
        ("post", "/keys", "", json!({})),
        ("get", "/keys", "", json!({})),
        ("post", "/people/{person}/offboard", "alice", json!({})),
    ] {
        let route = path.replace("{id}", id).replace("{person}", id);
        let reply = admin
            .send(method.to_uppercase().parse().unwrap(), &route, body)
            .await;
        assert!(reply.status < 300, "{route}: {}", reply.text);
        let response = &document["paths"][path][method]["responses"][reply.status.to_string()];
        let schema = &response["content"]["application/json"]["schema"];
        let schema = json!({"allOf": [schema], "components": document["components"]});
        let validator = jsonschema::validator_for(&schema).unwrap();
        assert_eq!(
            validator
                .validate(&reply.json)
                .map_err(|error| error.to_string()),
            Ok(()),
            "{route}"
        );
        assert!(!validator.is_valid(&json!({})), "{route}");
    }
}
