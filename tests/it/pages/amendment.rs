use serde_json::json;

use super::*;
use crate::support::booking;

#[tokio::test]
async fn the_page_leads_with_the_difference_and_what_stands() {
    let world = World::new().await;
    let held = world.approve(hotel(json!({}))).await;
    world.hotels().complete(&held, &booking(json!({}))).await;
    let patch = json!({"max_nightly_price": eur("380"), "cancellable_until": "any", "limits": {"calls": 10}});
    let asked = amending(&world, &held, patch).await;

    assert_eq!(asked.page.texts("main h2")[0], "What changes");
    let expected = [
        "Nightly price: from EUR 350.00 → to EUR 380.00 Wider",
        "Can be cancelled until: from Sun 7 Mar 2027, 18:00 UTC+01:00 → to left open Wider The booking may be non-refundable.",
        "Requests in all: from 50 → to 10 Narrower",
    ];
    assert_eq!(asked.page.texts("#difference li"), expected);
    assert_says(
        &asked.page,
        &[
            "Nothing else changes.",
            "EUR 990.00 of EUR 1,050.00",
            "Book a room, EUR 990.00 Completed",
        ],
    );
}

#[tokio::test]
async fn two_open_amendments_cannot_undo_one_another_unseen() {
    let world = World::new().await;
    let held = world.approve(hotel(json!({}))).await;
    let cheaper = amending(&world, &held, json!({"max_nightly_price": eur("300")})).await;
    let larger = amending(&world, &held, json!({"max_rooms": 2})).await;
    cheaper.bind(&cheaper.page).await;

    let again = larger.press(|form| form).await;
    assert_says(
        &again,
        &[
            "The grant changed while this page was open",
            "from EUR 300.00 → to EUR 350.00 Wider",
        ],
    );
    assert_eq!(world.database.count("versions").await, 2);
    assert_eq!(larger.bind(&again).await.grant, held.grant);
}

#[tokio::test]
async fn of_two_amendments_approved_at_once_one_binds() {
    let world = World::new().await;
    let held = world.approve(hotel(json!({}))).await;
    let one = amending(&world, &held, json!({"max_rooms": 2})).await;
    let other = amending(&world, &held, json!({"max_rooms": 3})).await;
    let pages = tokio::join!(one.press(|form| form), other.press(|form| form));
    let mut statuses = [pages.0.reply.status, pages.1.reply.status];
    statuses.sort_unstable();
    assert_eq!(statuses, [303, 422]);
}

#[tokio::test]
async fn a_part_that_was_used_cannot_be_declined() {
    let world = World::new().await;
    let held = world.approve(hotel(json!({}))).await;
    world
        .hotels()
        .complete(&held, &booking(json!({"action": "hold"})))
        .await;
    let amend = [
        ("grant_id", held.grant.as_str()),
        ("grant_management_action", "replace"),
    ];
    let asked = Asked::new(
        &world,
        json!([held.response["authorization_details"][0], files()]),
        &amend,
    )
    .await;
    assert_says(
        &asked.page,
        &["Your files at Files New", "Only under /Documents."],
    );

    let page = asked.press(|form| untick(form, "0.keep")).await;
    assert_says(
        &asked.browser.decide(&page, "approve").await,
        &["has been used, so it cannot be dropped"],
    );
}

#[tokio::test]
async fn an_amendment_is_only_for_its_person_and_cannot_revive_a_grant() {
    let world = World::new().await;
    let held = world.approve(hotel(json!({}))).await;
    let asked = amending(&world, &held, json!({"max_rooms": 2})).await;
    assert_eq!(
        world
            .browser()
            .open_as(asked.page.url.as_str(), "bob")
            .await
            .reply
            .status,
        404
    );
    held.withdraw().await.expect(200);
    assert_says(
        &asked.press(|form| form).await,
        &["The grant that this would change has ended"],
    );
}
