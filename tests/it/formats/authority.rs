//! Old tokens, requests, allowances and attempts go on from where they were.

use mandated::wire::{CIBA, DEVICE_CODE};
use reqwest::Method;
use serde_json::json;

use super::{Released, assert_keeps, text};
use crate::support::{Reply, booking, eur, merged};

#[tokio::test]
async fn every_token_and_delegation_stands_as_it_did() {
    let old = Released::open().await;
    for (name, saved) in old.saved["held"].as_object().unwrap() {
        let held = old.held(name);
        let introspection = old.service(name).introspect(&held.access).await;
        assert_keeps(&introspection, &saved["introspection"], name);
        if let Some(status) = saved.get("status") {
            assert_keeps(&held.status().await.expect(200), status, name);
        }
    }
}

#[tokio::test]
async fn only_the_refresh_tokens_of_live_delegations_work() {
    let old = Released::open().await;
    old.world.advance(3600);
    for name in [
        "active",
        "child",
        "grandchild",
        "amended",
        "jwt",
        "upstream person",
    ] {
        let held = old.held(name).refreshed(&[]).await;
        assert!(old.service(name).is_active(&held).await, "{name}");
    }
    for name in [
        "withdrawn",
        "withdrawn child",
        "revoked",
        "expired",
        "before amendment",
        "misfit",
        "disabled person",
        "offboarded person",
    ] {
        old.held(name)
            .try_refresh(&[])
            .await
            .assert_error(400, "invalid_grant");
    }
}

#[tokio::test]
async fn an_old_idempotency_key_is_a_retry() {
    let old = Released::open().await;
    for name in [
        "confirmed",
        "failed",
        "pending",
        "unknown",
        "written off",
        "reversal",
        "order",
    ] {
        let saved = &old.saved["attempts"][name];
        let (held, service) = (
            old.held(text(&saved["held"])),
            old.service(text(&saved["held"])),
        );
        let operation = &saved["request"]["operation"];
        let retry = service.attempt_with_key(&held, operation, name).await;
        retry.assert_error(409, "already_attempted");
        assert!(retry.text.contains(old.attempt_id(name)), "{}", retry.text);

        let other = merged(operation, &json!({"facts": {"note": "another"}}));
        let conflict = service.attempt_with_key(&held, &other, name).await;
        conflict.assert_error(409, "idempotency_conflict");
    }
}

#[tokio::test]
async fn a_proof_that_was_spent_stays_spent() {
    let old = Released::open().await;
    let was_replay = |reply: &Reply| assert!(reply.text.contains("used"), "{}", reply.text);
    let mut request = old.saved["attempts"]["pending"]["request"].clone();
    request["idempotency_key"] = "new".into();
    let replayed = old.world.hotels().post("/gate/attempts", &request).await;
    replayed.assert_refused("bad_proof");
    was_replay(&replayed);

    let held = old.held("active");
    let form = [
        ("grant_type", "refresh_token"),
        ("refresh_token", &held.refresh),
    ];
    let request = held.agent.unproved("/token", &form);
    let replayed = Reply::of(request.header("dpop", text(&old.saved["token_proof"]))).await;
    replayed.assert_error(400, "invalid_dpop_proof");
    was_replay(&replayed);
}

#[tokio::test]
async fn what_was_spent_still_counts_and_a_withdrawal_reaches_the_whole_tree() {
    let old = Released::open().await;
    let (root, child, hotels) = (old.held("active"), old.held("child"), old.world.hotels());
    // One of three bookings was made.
    for _ in 0..2 {
        hotels.complete(&child, &booking(json!({}))).await;
    }
    assert_eq!(hotels.attempt(&root, &booking(json!({}))).await.status, 403);
    let left = root.status().await.expect(200)["remaining"]["hotel_booking"].clone();
    assert_eq!(left["total"], eur("30.00"));

    let amended = old.held("amended");
    amended.withdraw().await.expect(200);
    assert!(!hotels.is_active(&amended).await);
    let jwt = old.held("jwt");
    let tree = jwt.hand_off("booker", json!({})).await;
    jwt.agent.revoke(&jwt.refresh).await.expect(200);
    assert!(!old.service("jwt").is_active(&tree).await);
    root.withdraw().await.expect(200);
    for name in ["child", "grandchild", "narrowed"] {
        let refusal = hotels.attempt(&old.held(name), &booking(json!({}))).await;
        refusal.assert_refused("inactive_token");
    }
}

#[tokio::test]
async fn unsettled_attempts_block_until_their_outcome_comes() {
    let old = Released::open().await;
    let hotels = old.world.hotels();
    old.world.advance(121);
    let owed = Reply::of(hotels.api(Method::GET, "/gate/attempts?state=unknown")).await;
    for name in ["unknown", "pending"] {
        assert!(owed.text.contains(old.attempt_id(name)), "{}", owed.text);
        let held = old.held(name);
        hotels
            .attempt(&held, &booking(json!({})))
            .await
            .assert_refused("attempt_unresolved");
        hotels
            .report(old.attempt_id(name), json!({"state": "failed"}))
            .await
            .expect(200);
        let left = held.status().await.expect(200)["remaining"]["hotel_booking"].clone();
        assert_eq!(left["total"], eur("3000.00"));
        hotels.attempt(&held, &booking(json!({}))).await.expect(201);
    }
}

#[tokio::test]
async fn approvals_keep_their_answers_and_can_still_be_given() {
    let old = Released::open().await;
    let (hotels, operation) = (old.world.hotels(), booking(json!({})));
    let retry = async |name| {
        hotels
            .attempt_with_key(&old.held(name), &operation, name)
            .await
    };
    retry("approved").await.expect(201);
    assert_eq!(retry("denied").await.expect(403)["next"], "stop");

    let uri = &old.saved["attempts"]["asking"]["answer"]["reasons"][0]["approval_uri"];
    assert_eq!(
        &retry("asking").await.expect(403)["reasons"][0]["approval_uri"],
        uri
    );
    old.alice()
        .await
        .approve(text(uri), "alice")
        .await
        .reply
        .expect(200);
    retry("asking").await.expect(201);
}

#[tokio::test]
async fn requests_codes_and_handoffs_that_were_waiting_can_be_finished() {
    let old = Released::open().await;
    let (waiting, alice) = (&old.saved["waiting"], old.alice().await);
    let agent = old.agent("trip-agent", &waiting["key"]);
    let mut answers = vec![agent.redeem_code(text(&waiting["code"]), &[]).await];

    let code = alice
        .approve(text(&waiting["link"]), "alice")
        .await
        .returned("code");
    answers.push(agent.redeem_code(&code, &[]).await);

    let inbox = alice.open("/account/inbox").await;
    let link = inbox
        .url
        .join(&inbox.attributes("main a[href*='/consent/']", "href")[0]);
    alice.approve(link.unwrap().as_str(), "alice").await;
    let form = [
        ("grant_type", CIBA),
        ("auth_req_id", text(&waiting["ciba"]["auth_req_id"])),
    ];
    answers.push(agent.post("/token", &form).await);

    let device = &waiting["device"];
    let form = alice.open("/device").await.form("input[name=user_code]");
    let page = alice
        .submit(form.set("user_code", text(&device["user_code"])))
        .await;
    alice.decide(&page, "approve").await;
    let form = [
        ("grant_type", DEVICE_CODE),
        ("device_code", text(&device["device_code"])),
    ];
    answers.push(agent.post("/token", &form).await);

    let booker = old.agent("booker", &waiting["handoff_key"]);
    answers.push(booker.redeem_handoff(text(&waiting["handoff"])).await);
    for answer in answers {
        assert!(old.world.hotels().is_active(&agent.held(&answer)).await);
    }
}

#[tokio::test]
async fn ceilings_a_mute_and_an_operators_type_still_bind() {
    let old = Released::open().await;
    let (capped, hotels) = (old.held("above ceiling"), old.world.hotels());
    hotels
        .attempt(&capped, &booking(json!({})))
        .await
        .assert_refused("action_not_granted");
    let inbox = old.alice().await.open("/account/inbox").await;
    assert!(inbox.texts("#muted")[0].contains("Pocket assistant"));

    let (buyer, supplies) = (old.held("operator's type"), old.service("operator's type"));
    let order = &old.saved["attempts"]["order"]["request"]["operation"];
    let dear = merged(
        order,
        &json!({"facts": {"item_prices": [eur("10")], "total": eur("10")}}),
    );
    supplies
        .attempt(&buyer, &dear)
        .await
        .assert_refused("term_violated");
    supplies.complete(&buyer, order).await;
    assert_eq!(buyer.status().await.json["state"], "completed");
}

#[tokio::test]
async fn a_strangers_refresh_token_rotates_and_an_earlier_one_is_still_a_replay() {
    let old = Released::open().await;
    let (held, tools) = (old.held("stranger"), old.service("stranger"));
    let refresh = async |token| {
        let form = [("grant_type", "refresh_token"), ("refresh_token", token)];
        Reply::of(held.agent.unproved("/token", &form)).await
    };
    let next = held.agent.held(&refresh(&held.refresh).await);
    assert_eq!(next.response["scope"], "notes");
    assert!(tools.is_active(&next).await);
    let replayed = refresh(text(&old.saved["rotated_refresh_token"])).await;
    replayed.assert_error(400, "invalid_grant");
    assert!(!tools.is_active(&next).await);
}

#[tokio::test]
async fn clients_keep_their_secrets_and_tokens() {
    let old = Released::open().await;
    let world = &old.world;
    for secret in old.saved["scout_secrets"].as_array().unwrap() {
        let request = world
            .http
            .post(world.url("/revoke"))
            .form(&[("token", "unknown")]);
        Reply::of(request.basic_auth("scout", secret.as_str()))
            .await
            .expect(200);
    }
    let credentials = &old.saved["client_credentials"];
    let (token, url) = (
        text(&credentials["token"]),
        world.app.config.url("/introspect"),
    );
    let proof = old
        .agent("hotels", &credentials["key"])
        .proof("POST", &url, Some(token));
    let request = world
        .http
        .post(world.url("/introspect"))
        .header("authorization", format!("DPoP {token}"))
        .header("dpop", proof)
        .form(&[("token", old.held("active").access)]);
    assert_eq!(Reply::of(request).await.expect(200)["active"], true);
}
