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
    assert!(
        page.texts(".facts > div")
            .contains(&"noteAlready approved".to_owned())
    );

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

/// The link to the approval that `operation` needs.
async fn asked_for(world: &World, held: &Held, operation: &Value) -> String {
    let refusal = world.hotels().attempt(held, operation).await.expect(403);
    refusal["reasons"][0]["approval_uri"]
        .as_str()
        .unwrap()
        .to_owned()
}

#[tokio::test]
async fn operations_that_differ_in_any_fact_look_different() {
    let world = World::new().await;
    let (held, alice) = (
        world.approve(hotel(json!({"confirm": ["book"]}))).await,
        world.alice().await,
    );
    let hotels = ["Adlon", "Motel One"];
    for name in hotels {
        let link = asked_for(&world, &held, &booking(json!({"facts": {"which": name}}))).await;
        assert_says(&alice.open(&link).await, &[name]);
    }
    let rows = alice.open("/account/inbox").await.texts(".rows > li");
    assert!(
        rows.iter()
            .zip(hotels)
            .all(|(row, name)| row.contains(name)),
        "{rows:?}"
    );
    assert_eq!(rows.len(), 2);
}

#[tokio::test]
async fn an_approval_that_was_overtaken_no_longer_asks() {
    for (cause, words) in [
        ("completion", "job was completed"),
        ("expiry", "ran out"),
        ("ceiling", "a ceiling ruled"),
    ] {
        let world = World::new().await;
        let entry = hotel(json!({"confirm": ["book"], "expires_at": world.now().plus(200)}));
        let held = world
            .agent("trip-agent")
            .consent(&json!([entry, files()]), &[])
            .await;
        let (alice, link) = (
            world.alice().await,
            asked_for(&world, &held, &booking(json!({}))).await,
        );
        let page = alice.open(&link).await;
        assert_says(&page, &["in the next 4 minutes"]);
        match cause {
            "completion" => {
                let other = booking(json!({"facts": {"which": "Adlon"}}));
                alice
                    .approve(&asked_for(&world, &held, &other).await, "alice")
                    .await;
                world.hotels().complete(&held, &other).await;
            }
            "expiry" => world.advance(201),
            _ => {
                save_ceiling(&world, "trip-agent", |form| {
                    untick(form, "hotel_booking.actions.book")
                })
                .await
            }
        }
        for page in [
            alice.open(&link).await,
            alice.decide(&page, "approve").await,
        ] {
            assert_says(&page, &["This no longer applies", words]);
            assert!(page.texts("main button").is_empty());
        }
        assert_says(&alice.open("/account/inbox").await, &["Nothing is waiting"]);
    }
}

#[tokio::test]
async fn an_unused_approval_is_taken_back_by_its_button_or_by_deny_in_another_tab() {
    let world = World::new().await;
    let operation = booking(json!({"facts": {"note": "Already approved"}}));
    for in_another_tab in [false, true] {
        let ((booker, link), alice) = (waiting(&world).await, world.alice().await);
        let question = alice.open(&link).await;
        let approved = alice.decide(&question, "approve").await;
        let page = match in_another_tab {
            true => alice.decide(&question, "deny").await,
            false => confirm(alice, &approved).await,
        };
        assert_eq!(page.texts("h1"), ["You said no"]);
        assert_eq!(
            world
                .hotels()
                .attempt(&booker, &operation)
                .await
                .expect(403)["next"],
            "stop"
        );
    }
}

#[tokio::test]
async fn of_taking_an_approval_back_and_using_it_one_wins_and_the_page_says_which() {
    let world = World::new().await;
    let (other, operation) = (
        world.another_node().await,
        booking(json!({"facts": {"note": "Already approved"}})),
    );
    for _ in 0..5 {
        let ((booker, link), alice) = (waiting(&world).await, world.alice().await);
        let (approved, hotels) = (alice.approve(&link, "alice").await, other.hotels());
        let (page, attempt) = tokio::join!(
            confirm(alice, &approved),
            hotels.attempt(&booker, &operation)
        );
        let title = if attempt.status == 201 {
            "This approval has been used"
        } else {
            "You said no"
        };
        assert_eq!(page.texts("h1"), [title]);
    }
}

#[tokio::test]
async fn muting_an_agent_hides_none_of_its_grants_approvals() {
    let world = World::new().await;
    let alice = world.alice().await;
    let form = alice
        .open("/account/agent?id=trip-agent")
        .await
        .form("[name=mute]");
    alice.submit(form.set("mute", "yes")).await;
    waiting(&world).await;
    assert_says(
        &alice.open("/account/inbox").await,
        &["One-time approval: Book a room"],
    );
}

#[tokio::test]
async fn the_receipt_lists_an_approved_booking_as_approved_and_not_as_refused() {
    let world = World::new().await;
    let ((booker, link), alice) = (waiting(&world).await, world.alice().await);
    alice.approve(&link, "alice").await;
    world
        .hotels()
        .complete(
            &booker,
            &booking(json!({"facts": {"note": "Already approved"}})),
        )
        .await;
    let page = alice
        .open(&format!("/account/grants/{}/receipt", booker.grant))
        .await;
    assert_eq!(page.texts("#refusals .card"), ["Nothing."]);
    assert_eq!(
        page.texts("#approvals .row-title"),
        ["Book a room, EUR 990.00 You approved it"]
    );
    assert_says(&page, &["You approved this one yourself."]);
}
