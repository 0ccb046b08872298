//! Rotating the signing key.

use serde_json::{Value, json};

use super::{Admin, column, run, signed_receipt, verify};
use crate::support::hotel;

fn kid(jwt: &str) -> String {
    use base64::Engine;
    let header =
        base64::engine::general_purpose::URL_SAFE_NO_PAD.decode(jwt.split('.').next().unwrap());
    serde_json::from_slice::<Value>(&header.unwrap()).unwrap()["kid"]
        .as_str()
        .unwrap()
        .to_owned()
}

#[tokio::test]
async fn a_key_is_published_before_it_signs_and_old_receipts_still_verify() {
    let admin = Admin::new().await;
    let (world, other) = (&admin.world, admin.world.another_node().await);
    let held = world.approve(hotel(json!({}))).await;
    let old = signed_receipt(world, &held).await;

    let new = run(world, "key rotate --json").await.json()["kid"]
        .as_str()
        .unwrap()
        .to_owned();
    assert_eq!(
        column(&other.get("/jwks").await.json["keys"], "kid"),
        [kid(&old), new.clone()]
    );
    world.advance(23 * 3600);
    assert_eq!(admin.column("/keys", "state").await, ["signing", "waiting"]);
    assert_eq!(kid(&signed_receipt(&other, &held).await), kid(&old));

    world.advance(2 * 3600);
    assert_eq!(admin.column("/keys", "state").await, ["retired", "signing"]);
    for node in [world, &other] {
        assert_eq!(kid(&signed_receipt(node, &held).await), new);
    }
    assert_eq!(verify(world, &old).await.json()["grant_id"], held.grant);
    verify(world, &signed_receipt(world, &held).await)
        .await
        .ok();
}

#[tokio::test]
async fn a_rotation_needs_notice_and_is_not_made_twice() {
    let admin = Admin::new().await;
    run(&admin.world, "key rotate --notice 1m")
        .await
        .assert_fails("5 minutes to 30 days");
    run(&admin.world, "key rotate --notice soon")
        .await
        .assert_fails("as in 30m");
    let (one, other) = tokio::join!(
        admin.post("/keys", json!({})),
        admin.post("/keys", json!({}))
    );
    assert_eq!(
        (one.status.min(other.status), one.status.max(other.status)),
        (201, 409)
    );
    admin
        .post("/keys", json!({"notice_seconds": 300}))
        .await
        .expect(201);
}

#[tokio::test]
async fn a_revoked_key_verifies_nothing_and_a_new_one_signs_at_once() {
    let admin = Admin::new().await;
    let (world, other) = (&admin.world, admin.world.another_node().await);
    let held = world.approve(hotel(json!({}))).await;
    let retired = signed_receipt(&other, &held).await;
    run(world, "key rotate --notice 5m").await.ok();
    world.advance(400);
    let stolen = signed_receipt(&other, &held).await;

    for _ in 0..2 {
        assert_eq!(
            admin
                .delete(&format!("/keys/{}", kid(&stolen)))
                .await
                .expect(200)["state"],
            "revoked"
        );
    }
    assert_eq!(
        admin.column("/keys", "state").await,
        ["retired", "revoked", "signing"]
    );
    let fresh = signed_receipt(&other, &held).await;
    assert_eq!(
        column(&other.get("/jwks").await.json["keys"], "kid"),
        [kid(&retired), kid(&fresh)]
    );
    verify(world, &stolen).await.assert_fails("no key fits");
    verify(world, &fresh).await.ok();

    run(world, &format!("key revoke {}", kid(&retired)))
        .await
        .ok();
    verify(world, &retired).await.assert_fails("no key fits");
    assert_eq!(kid(&signed_receipt(&other, &held).await), kid(&fresh));
    assert_eq!(admin.event("key.revoked").await["detail"], kid(&retired));
    admin
        .delete("/keys/unknown")
        .await
        .assert_error(404, "not_found");
}
