//! The amount above which approving needs a fresh sign-in.

use serde_json::{Value, json};

use super::{approval_link, assert_says, link_to};
use crate::support::{Browser, HOTELS, PASSWORD, Page, World, eur, hotel};

/// Alice signed in a little too long ago.
async fn stale() -> (World, Browser) {
    let world =
        World::with("[sign_in]\nfresh_above = { EUR = '500,00' }\nfresh_seconds = 60").await;
    let browser = world.browser();
    browser.open_as("/account", "alice").await;
    world.advance(61);
    (world, browser)
}

fn up_to(amount: &str) -> Value {
    hotel(json!({"limits": {"total": eur(amount)}}))
}

fn asks_again(page: &Page) -> bool {
    page.texts("h1") == ["Sign in again"]
}

async fn sign_in_again(browser: &Browser, page: &Page) -> Page {
    assert!(asks_again(page), "{}", page.text());
    browser
        .submit(page.form("[name=password]").set("password", PASSWORD))
        .await
}

#[tokio::test]
async fn only_more_than_the_amount_needs_it_and_an_unlisted_currency_always_does() {
    let (world, browser) = stale().await;
    let usd = |amount| json!({"currency": "USD", "amount": amount});
    let dollars = hotel(json!({
        "limits": {"total": usd("1")}, "max_nightly_price": usd("1"), "max_cancellation_fee": usd("0"),
    }));
    let cancel = |fee, times| {
        json!({
            "type": "booking_cancellation", "locations": [HOTELS], "actions": ["cancel"],
            "task": "Cancel", "expires_at": dollars["expires_at"],
            "limits": {"count": {"cancel": times}}, "reference": "R1", "max_fee": eur(fee),
        })
    };
    for (entries, needs_it) in [
        (json!([up_to("500.00")]), false),
        (json!([up_to("500.01")]), true),
        (json!([up_to("300"), up_to("300")]), true),
        (json!([dollars]), true),
        (json!([cancel("300", 1)]), false),
        (json!([cancel("300", 2)]), true),
        (
            json!([crate::support::merged(
                &cancel("5000", 1),
                &json!({"limits": {"total": eur("1")}})
            )]),
            true,
        ),
    ] {
        let page = browser
            .approve(&link_to(&world, entries.clone()).await, "alice")
            .await;
        let outcome = (asks_again(&page), page.reply.status);
        assert_eq!(
            outcome,
            (needs_it, if needs_it { 200 } else { 303 }),
            "{entries}"
        );
    }
}

#[tokio::test]
async fn edits_outlast_the_sign_in_which_approves_nothing_by_itself() {
    let (world, browser) = stale().await;
    let agent = world.agent("trip-agent");
    let page = browser
        .open(&agent.link(&json!([up_to("1050")]), &[]).await)
        .await;
    let total = &page.attributes("input[name$=total]", "name")[0];
    let edited = browser
        .submit(page.form("[name=decision]").set(total, "900"))
        .await;
    let asked = browser.decide(&edited, "approve").await;

    let stranger = world.browser().open_as(page.url.as_str(), "bob").await;
    assert!(!stranger.text().contains("900"));

    let back = sign_in_again(&browser, &asked).await;
    assert_says(
        &back,
        200,
        "You have signed in again. Nothing is approved yet",
    );
    let reloaded = browser.open(back.url.as_str()).await;
    let code = browser.decide(&reloaded, "approve").await.returned("code");
    let granted = agent.redeem_code(&code, &[]).await.expect(200);
    assert_eq!(
        granted["authorization_details"][0]["limits"]["total"],
        eur("900.00")
    );
}

#[tokio::test]
async fn an_amendment_needs_it_and_a_denial_does_not() {
    let (world, browser) = stale().await;
    let held = world.approve(up_to("400")).await;
    let amend = [
        ("grant_id", &*held.grant),
        ("grant_management_action", "replace"),
    ];
    let link = async || held.agent.link(&json!([up_to("600")]), &amend).await;

    let page = browser.open(&link().await).await;
    assert_eq!(
        browser.decide(&page, "deny").await.returned("error"),
        "access_denied"
    );

    let asked = browser.approve(&link().await, "alice").await;
    assert!(world.hotels().is_active(&held).await);
    let back = sign_in_again(&browser, &asked).await;
    browser.decide(&back, "approve").await.returned("code");
    assert!(!world.hotels().is_active(&held).await);
}

#[tokio::test]
async fn a_one_use_approval_needs_it() {
    let (world, _) = stale().await;
    let browser = world.browser();
    let link = approval_link(&world, &browser).await;
    world.advance(61);
    let back = sign_in_again(&browser, &browser.approve(&link, "alice").await).await;
    assert_says(&back, 200, "Nothing is approved yet");
    assert_says(
        &browser.decide(&back, "approve").await,
        200,
        "You approved this, for one use",
    );
}
