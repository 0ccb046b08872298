//! A second press, Back, a reload, and a session that ends or is replaced.

use serde_json::json;

use super::*;
use crate::support::PASSWORD;

async fn lowered(asked: &Asked, total: &str) -> Page {
    asked.press(|form| form.set("0.limits.total", total)).await
}

async fn granted_total(asked: &Asked, page: &Page) -> Value {
    asked.bind(page).await.response["authorization_details"][0]["limits"]["total"].clone()
}

#[tokio::test]
async fn the_latest_edits_are_on_the_page_whenever_it_is_opened_again() {
    let world = World::new().await;
    let asked = Asked::hotel(&world, json!({})).await;
    lowered(&asked, "900").await;
    lowered(&asked, "800").await;
    let again = asked.browser.open(asked.page.url.as_str()).await;
    assert_eq!(again.texts(".price-amount"), ["EUR 800.00"]);
    let others = world
        .browser()
        .open_as(asked.page.url.as_str(), "bob")
        .await;
    assert_eq!(others.texts(".price-amount"), ["EUR 1,050.00"]);
    assert_eq!(granted_total(&asked, &again).await, eur("800.00"));
}

#[tokio::test]
async fn edits_outlast_the_end_of_the_session() {
    let world = World::new().await;
    world.alice().await;
    world.advance(12 * 3600 - 60);
    let asked = Asked::hotel(&world, json!({})).await;
    world.advance(120);
    let sign_in = lowered(&asked, "900").await;
    assert_says(&sign_in, &["Your session has ended"]);
    let back = asked.browser.open_as(sign_in.url.as_str(), "alice").await;
    assert_says(&back, &["your last press did nothing"]);
    assert_eq!(granted_total(&asked, &back).await, eur("900.00"));
}

#[tokio::test]
async fn a_form_works_after_its_person_signs_in_again_and_never_for_another() {
    let world = World::new().await;
    let asked = Asked::hotel(&world, json!({})).await;
    let browser = &asked.browser;
    let again = browser
        .open("/signin?again=yes")
        .await
        .form("[name=password]");
    browser.submit(again.set("password", PASSWORD)).await;
    assert_eq!(
        lowered(&asked, "900").await.texts(".price-amount"),
        ["EUR 900.00"]
    );

    let signed_out = browser.submit(asked.page.form("footer button")).await;
    let anonymous = signed_out.form("[name=password]").fields;
    browser.open_as("/account", "bob").await;
    let refused = asked.press(|form| form).await;
    assert_eq!(refused.reply.status, 403);
    assert_says(&refused, &["whatever you had typed or unticked is lost"]);
    // Nor does the token of a page that was shown to nobody.
    let (_, token) = anonymous.iter().find(|(name, _)| name == "csrf").unwrap();
    assert_eq!(
        asked
            .press(|form| form.set("csrf", token))
            .await
            .reply
            .status,
        403
    );
    assert_eq!(world.database.count("grants").await, 0);
}

#[tokio::test]
async fn undoing_an_edit_says_so_before_the_whole_request_is_approved() {
    let world = World::new().await;
    let asked = Asked::hotel(&world, json!({})).await;
    let review = lowered(&asked, "900").await.form(APPROVE);
    let undone = review
        .set("0.limits.total", "1050")
        .set("decision", "approve");
    let page = asked.browser.submit(undone).await;
    assert_says(
        &page,
        &["no changes of your own", "Nothing is approved yet"],
    );
    assert_eq!(granted_total(&asked, &page).await, eur("1050.00"));
}

#[tokio::test]
async fn repeating_withdraw_everything_spares_a_newer_grant() {
    let world = World::new().await;
    let alice = world.alice().await;
    world.approve(hotel(json!({}))).await;
    let question = alice.open("/account/withdraw").await;
    let done = confirm(alice, &question).await;
    let newer = world.approve(hotel(json!({}))).await;
    for page in [
        alice.open(done.url.as_str()).await,
        confirm(alice, &question).await,
    ] {
        assert_eq!(page.texts("h1"), ["You have granted more since"]);
        assert!(world.hotels().is_active(&newer).await);
    }
    confirm(alice, &alice.open("/account/withdraw").await).await;
    assert!(!world.hotels().is_active(&newer).await);
}

#[tokio::test]
async fn signing_out_twice_ends_at_the_sign_in_page() {
    let world = World::new().await;
    let alice = world.alice().await;
    let form = alice.open("/account").await.form("footer button");
    for _ in 0..2 {
        assert_eq!(alice.submit(form.clone()).await.texts("h1"), ["Sign in"]);
    }
}

#[tokio::test]
async fn a_browser_that_came_by_another_name_is_sent_to_the_issuer_once() {
    let world = World::new().await;
    let by_name =
        async |url: &str| Reply::of(world.http.get(url).header("host", "localhost:1")).await;
    let first = by_name(&world.url("/signin?next=/device")).await;
    assert_eq!(first.status, 303);
    assert!(
        first
            .header("location")
            .starts_with(&world.url("/signin?next=/device"))
    );
    // A proxy may put its own name for this server on every request.
    assert_eq!(by_name(first.header("location")).await.status, 200);
}
