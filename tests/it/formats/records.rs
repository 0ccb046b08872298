//! Receipts, the audit trail, keys and lists read as they did.

use std::time::Duration;

use mandated::jose::{self, KeySet};
use reqwest::Method;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::{Released, assert_keeps, text};
use crate::support::Reply;

/// A receipt says when it was asked for.
fn undated(mut answer: Value) -> Value {
    answer.as_object_mut().unwrap().remove("iat");
    answer
}

async fn printed(old: &Released, args: &[&str]) -> String {
    let output = old.world.command(args).await;
    assert!(output.status.success(), "{args:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[tokio::test]
async fn the_admin_api_gives_the_same_lists_and_receipts() {
    let old = Released::open().await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (app, address) = (old.world.app.clone(), listener.local_addr().unwrap());
    tokio::spawn(async move {
        mandated::admin::api::serve(&app, listener, &CancellationToken::new()).await
    });
    for (route, released) in old.saved["admin"].as_object().unwrap() {
        let request = old.world.http.get(format!("http://{address}{route}"));
        let today = Reply::of(request.bearer_auth("an-admin-token-of-32-characters-or-more")).await;
        assert_keeps(&today.expect(200), &undated(released.clone()), route);
    }
}

/// Commands run on the system's clock, so only what time does not change is compared.
#[tokio::test]
async fn commands_read_the_audit_trail_people_and_receipts() {
    let old = Released::open().await;
    let trail = printed(&old, &["audit"]).await;
    let trail: Vec<Value> = trail
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    for event in old.saved["audit"].as_array().unwrap() {
        let today = trail.iter().find(|today| today["id"] == event["id"]);
        assert_keeps(today.unwrap_or(&Value::Null), event, "audit");
    }
    let people = serde_json::from_str(&printed(&old, &["user", "list", "--json"]).await).unwrap();
    assert_keeps(&people, &old.saved["admin"]["/people"]["items"], "people");

    let grant = old.held("amended").grant;
    let receipt: Value =
        serde_json::from_str(&printed(&old, &["receipt", "show", &grant]).await).unwrap();
    let released = &old.saved["admin"][format!("/grants/{grant}/receipt")];
    for member in ["versions", "attempts"] {
        assert_keeps(&receipt[member], &released[member], member);
    }
}

#[tokio::test]
async fn an_old_signed_receipt_verifies_and_the_rotated_key_takes_over() {
    let old = Released::open().await;
    let jwks = old.world.get("/jwks").await.expect(200);
    assert_keeps(&jwks, &old.saved["jwks"], "jwks");
    let keys: KeySet = serde_json::from_value(jwks).unwrap();
    let signer = |jwt: &str| {
        let alone = |key: &jose::PublicKey| KeySet {
            keys: vec![key.clone()],
        };
        keys.keys
            .iter()
            .position(|key| jose::verify::<Value>(jwt, &alone(key), None).is_ok())
            .unwrap()
    };
    let held = old.held("active");
    let signed_now = async || {
        let route = format!("/delegations/{}/receipt", held.delegation);
        Reply::of(
            held.agent
                .api(Method::GET, &route)
                .header("accept", "application/jwt"),
        )
        .await
        .text
    };
    let released = text(&old.saved["signed_receipt"]);
    assert_eq!(signer(&signed_now().await), signer(released));
    old.world.advance(600);
    assert_ne!(signer(&signed_now().await), signer(released));

    let file = old.world.database.folder().join("receipt.jwt");
    std::fs::write(&file, released).unwrap();
    let verified = printed(&old, &["receipt", "verify", file.to_str().unwrap()]).await;
    assert!(verified.contains(&held.grant), "{verified}");
}

#[tokio::test]
async fn webhooks_that_were_not_delivered_are_sent() {
    let mut old = Released::open().await;
    old.world.advance(60);
    let attempt = old.attempt_id("confirmed").to_owned();
    let heard =
        async { while old.webhooks.recv().await.unwrap()["data"]["attempt_id"] != attempt {} };
    tokio::time::timeout(Duration::from_secs(60), heard)
        .await
        .unwrap();
}
