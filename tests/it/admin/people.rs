//! Adding, disabling and offboarding people, and their passwords.

use reqwest::Method;
use serde_json::json;

use super::{Admin, column, is_signed_in, run, run_in, signs_in, unknown_booking};
use crate::support::{PASSWORD, hotel};

const NEW_PASSWORD: &str = "purple monkey dishwasher";

#[tokio::test]
async fn people_are_added_and_listed_both_ways() {
    let admin = Admin::new().await;
    let world = &admin.world;
    let args = ["user", "add", " Zoë ", "--password-stdin"];
    run_in(
        world.database.folder(),
        &args,
        &format!("\u{feff}{NEW_PASSWORD}\r\n"),
    )
    .await
    .ok();
    assert!(signs_in(world, "zoë", NEW_PASSWORD).await);
    assert_eq!(admin.event("person.added").await["by"], "command:olga");

    let carol = json!({"name": "carol", "password": NEW_PASSWORD});
    let (first, second) = tokio::join!(
        admin.post("/people", carol.clone()),
        admin.post("/people", carol)
    );
    assert_eq!(
        (
            first.status.min(second.status),
            first.status.max(second.status)
        ),
        (201, 409)
    );
    assert_eq!(admin.event("person.added").await["by"], "token:ops");
    let short = admin
        .post("/people", json!({"name": "dave", "password": "short"}))
        .await;
    short.assert_error(400, "invalid_request");

    let page = admin.get("/people?limit=3").await;
    assert_eq!(
        column(&page.json["items"], "name"),
        ["alice", "bob", "carol"]
    );
    let last = admin
        .get(&format!("/people?limit=3&after={}", page.string("next")))
        .await
        .json;
    assert_eq!(
        (column(&last["items"], "name"), last.get("next")),
        (vec!["zoë".into()], None)
    );
    assert_eq!(
        run(world, "user list --json").await.json(),
        admin.get("/people").await.json["items"]
    );
    let table = run(world, "user list").await.ok();
    assert!(
        table.starts_with("NAME   STATE    PASSWORD") && table.contains("\nzoë    enabled  yes"),
        "{table}"
    );
}

#[tokio::test]
async fn enabling_a_person_revives_nothing() {
    let admin = Admin::new().await;
    let world = &admin.world;
    let (held, browser) = (world.approve(hotel(json!({}))).await, world.browser());
    browser.open_as("/account", "alice").await;
    assert!(is_signed_in(&browser).await);

    run(world, "user disable Alice").await.ok();
    assert!(!world.hotels().is_active(&held).await);
    assert!(!signs_in(world, "alice", PASSWORD).await);

    assert_eq!(
        admin.act("/people/alice/enable").await.expect(200)["state"],
        "enabled"
    );
    assert!(!is_signed_in(&browser).await);
    held.try_refresh(&[])
        .await
        .assert_error(400, "invalid_grant");
    assert!(signs_in(world, "alice", PASSWORD).await);
    run(world, "user disable nobody")
        .await
        .assert_fails("no such user");
}

#[tokio::test]
async fn offboarding_is_final_and_a_namesake_inherits_nothing() {
    let admin = Admin::new().await;
    let (held, attempt) = unknown_booking(&admin.world).await;
    let left = admin.act("/people/alice/offboard").await;
    let id = left.string("id");
    assert_eq!(
        (&left.json["state"], &left.json["has_password"]),
        (&json!("offboarded"), &json!(false))
    );
    assert_eq!(
        column(&left.json["unknown_attempts"], "attempt_id"),
        [attempt]
    );
    assert!(!admin.world.hotels().is_active(&held).await);

    admin
        .act(&format!("/people/{id}/enable"))
        .await
        .assert_error(409, "conflict");
    assert_eq!(
        admin
            .act(&format!("/people/{id}/offboard"))
            .await
            .expect(200),
        left.json
    );
    let namesake = admin
        .post(
            "/people",
            json!({"name": "alice", "password": NEW_PASSWORD}),
        )
        .await;
    assert_ne!(namesake.string("id"), id);
    assert!(
        admin
            .column("/grants?person=alice&ended=true", "id")
            .await
            .is_empty()
    );
    assert_eq!(
        admin
            .column(&format!("/grants?person={id}&ended=true"), "id")
            .await,
        [held.grant]
    );
    assert_eq!(
        admin.column("/people", "state").await,
        ["enabled", "offboarded", "enabled"]
    );
}

#[tokio::test]
async fn a_token_cannot_set_a_password_unless_the_file_says_so() {
    let body = json!({"password": NEW_PASSWORD});
    let admin = Admin::new().await;
    let refused = admin
        .send(Method::PUT, "/people/alice/password", body.clone())
        .await;
    refused.assert_error(403, "access_denied");
    assert!(signs_in(&admin.world, "alice", PASSWORD).await);

    let admin = Admin::with("danger_allow_set_password = true").await;
    admin
        .send(Method::PUT, "/people/alice/password", body.clone())
        .await
        .expect(200);
    assert!(signs_in(&admin.world, "alice", NEW_PASSWORD).await);

    let id = admin.act("/people/bob/offboard").await.string("id");
    let refused = admin
        .send(Method::PUT, &format!("/people/{id}/password"), body)
        .await;
    refused.assert_error(409, "conflict");
}

#[tokio::test]
async fn setting_a_password_signs_the_person_out_and_is_on_record() {
    let admin = Admin::new().await;
    let (world, browser) = (&admin.world, admin.world.browser());
    browser.open_as("/account", "alice").await;
    let args = ["user", "set-password", "alice", "--password-stdin"];
    run_in(world.database.folder(), &args, NEW_PASSWORD)
        .await
        .ok();

    assert!(!is_signed_in(&browser).await);
    assert!(!signs_in(world, "alice", PASSWORD).await);
    assert!(signs_in(world, "alice", NEW_PASSWORD).await);
    assert_eq!(
        admin.event("person.password_reset").await["by"],
        "command:olga"
    );
    assert_eq!(admin.event("person.signed_in").await.get("by"), None);
}
