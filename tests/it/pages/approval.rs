use serde_json::json;

use super::*;
use crate::support::booking;

/// A helper's booking that waits for alice, and the link to its page.
async fn waiting(world: &World) -> (Held, String) {
    let root = world
        .approve(hotel(json!({"confirm": ["book"], "refund_methods": "any"})))
        .await;
    let booker = root.hand_off("booker", json!({})).await;
    let op = booking(json!({"facts": {"note": "Already approved"}}));
    let refusal = world.hotels().attempt(&booker, &op).await.expect(403);
    (
        booker,
        refusal["reasons"][0]["approval_uri"]
            .as_str()
            .unwrap()
            .to_owned(),
    )
}

#[tokio::test]
async fn an_approval_shows_the_services_facts_and_is_good_once() {
    let world = World::new().await;
    let ((booker, link), alice) = (waiting(&world).await, world.alice().await);
    assert_eq!(
        world.browser().open_as(&link, "bob").await.reply.status,
        404
    );
    let page = follow(
        alice,
        &alice.open("/account/inbox").await,
        "One-time approval: Book a room",
    )
    .await;
    assert_eq!(page.url.as_str(), link);
    assert_eq!(
        page.texts(".price-headline, .price-amount"),
        ["Book a room at Example Hotels", "EUR 990.00"]
    );
    assert_says(
        &page,
        &[
            "It is helping Trip planner",
            "Tue 9 Mar 2027",
            "Data shared: your name.",
            "A refund may come in any form",
            "money back",
        ],
    );
    assert!(!page.text().contains("Already approved"));

    assert_eq!(
        alice.decide(&page, "approve").await.texts("h1"),
        ["You approved this, for one use"]
    );
    let op = booking(json!({"facts": {"note": "Already approved"}}));
    world.hotels().attempt(&booker, &op).await.expect(201);
    assert_eq!(
        alice.decide(&page, "approve").await.texts("h1"),
        ["This approval has been used"]
    );
}

#[tokio::test]
async fn the_first_answer_stands() {
    let world = World::new().await;
    let ((_, link), alice) = (waiting(&world).await, world.alice().await);
    let page = alice.open(&link).await;
    alice.decide(&page, "deny").await;
    assert_eq!(
        alice.decide(&page, "approve").await.texts("h1"),
        ["You said no"]
    );
}

#[tokio::test]
async fn an_approval_ends_with_its_delegation_or_its_ten_minutes() {
    let world = World::new().await;
    let ((booker, link), alice) = (waiting(&world).await, world.alice().await);
    let page = alice.open(&link).await;
    booker.withdraw().await.expect(200);
    assert_eq!(alice.decide(&page, "approve").await.reply.status, 409);
    assert_eq!(
        alice.open(&link).await.texts("h1"),
        ["This no longer applies"]
    );
    assert_says(&alice.open("/account/inbox").await, &["Nothing is waiting"]);

    let page = alice.open(&waiting(&world).await.1).await;
    world.advance(601);
    assert_eq!(
        alice.decide(&page, "approve").await.texts("h1"),
        ["This approval has expired"]
    );
}
