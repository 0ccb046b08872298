//! Nothing is hidden by the end of a list, and things that differ look different.

use std::collections::HashSet;

use serde_json::json;

use super::*;
use crate::gate::fixtures::flight;
use crate::support::booking;

#[track_caller]
fn assert_distinct(texts: &[String], count: usize) {
    assert_eq!(
        texts.iter().collect::<HashSet<_>>().len(),
        count,
        "{texts:?}"
    );
    assert_eq!(texts.len(), count, "{texts:?}");
}

#[tokio::test]
async fn a_live_grant_shows_behind_many_completed_ones() {
    let world = World::new().await;
    world.approve(files()).await;
    for _ in 0..62 {
        let held = world.approve(hotel(json!({}))).await;
        world.hotels().complete(&held, &booking(json!({}))).await;
    }
    let page = world.alice().await.open("/account").await;
    assert_eq!(page.texts("#live .row-title"), ["Your files at Files Live"]);
}

#[tokio::test]
async fn each_live_grant_is_listed_once() {
    let world = World::new().await;
    for _ in 0..35 {
        world.approve(files()).await;
    }
    let alice = world.alice().await;
    let first = alice.open("/account").await;
    let second = follow(alice, &first, "Older live grants").await;
    let links = [first, second].map(|page| page.attributes("#live .row-title a", "href"));
    assert_distinct(&links.concat(), 35);
}

#[tokio::test]
async fn an_unknown_that_blocks_shows_ahead_of_those_written_off() {
    let world = World::new().await;
    let limits = json!({"limits": {"count": {"hold": 40}}});
    let (held, alice, hotels) = (
        world.approve(hotel(limits)).await,
        world.alice().await,
        world.hotels(),
    );
    for written_off in [true; 31].into_iter().chain([false]) {
        let id = hotels
            .attempt(&held, &booking(json!({"action": "hold"})))
            .await
            .string("attempt_id");
        hotels
            .report(&id, json!({"state": "unknown"}))
            .await
            .expect(200);
        if written_off {
            confirm(
                alice,
                &alice
                    .open(&format!("/account/attempts/{id}/write-off"))
                    .await,
            )
            .await;
        }
    }
    let page = alice.open("/account").await;
    let rows = page.texts("#unknown .rows > li");
    assert!(
        rows[0].contains("Stop waiting for it") && rows.len() == 31,
        "{rows:?}"
    );
    let rest = follow(alice, &page, "Older ones").await;
    assert_eq!(rest.texts("#unknown .rows > li").len(), 2);
}

#[tokio::test]
async fn the_withdrawal_page_lists_a_booking_ahead_of_many_holds() {
    let world = World::new().await;
    let limits = json!({"limits": {"count": {"hold": 40, "book": 2}}});
    let (held, hotels) = (world.approve(hotel(limits)).await, world.hotels());
    hotels.complete(&held, &booking(json!({}))).await;
    let cheap = json!({"action": "hold", "facts": {"nightly_prices": [eur("10"), eur("10"), eur("10")], "total": eur("30")}});
    for _ in 0..31 {
        hotels.complete(&held, &booking(cheap.clone())).await;
    }
    let page = withdrawal_page(&world, &held).await;
    assert_eq!(
        page.texts("#completed .row-title")[0],
        "Book a room, EUR 990.00 Completed"
    );
    assert_says(&page, &["And 2 more."]);
}

#[tokio::test]
async fn withdrawing_everything_names_the_grants_and_what_is_in_flight() {
    let world = World::new().await;
    let (held, alice) = (world.approve(hotel(json!({}))).await, world.alice().await);
    world.approve(files()).await;
    world
        .hotels()
        .attempt(&held, &booking(json!({})))
        .await
        .expect(201);

    let question = alice.open("/account/withdraw").await;
    assert_eq!(
        question.texts("#live .row-title"),
        ["Your files at Files", "Hotel booking at Example Hotels"]
    );
    let done = confirm(alice, &question).await;
    assert_eq!(done.texts("h1"), ["Everything is withdrawn"]);
    for page in [question, done] {
        assert_eq!(
            page.texts("#in-flight .row-title"),
            ["Book a room, EUR 990.00 In flight"]
        );
    }
}

#[tokio::test]
async fn two_flights_in_an_amendment_are_told_apart() {
    let world = World::new().await;
    let both = |stops: u8| {
        let back =
            json!({"id": "back", "origins": ["BOM"], "destinations": ["BLR"], "max_stops": stops});
        json!([
            flight(json!({"id": "out", "max_stops": stops})),
            flight(back)
        ])
    };
    let held = world.agent("trip-agent").consent(&both(0), &[]).await;
    let page = Asked::new(&world, both(1), &replacing(&held)).await.page;
    for list in ["#difference h3", ".entry h2", ".entry > .tick"] {
        assert_distinct(&page.texts(list), 2);
    }
    let labels = page.texts("#used dt");
    assert_distinct(&labels, labels.len());
}

#[tokio::test]
async fn requests_in_the_inbox_are_told_apart() {
    let world = World::new().await;
    for patch in [json!({}), json!({"city": "Paris"}), json!({"max_rooms": 2})] {
        let details = json!([hotel(patch)]).to_string();
        let params = [
            ("authorization_details", &*details),
            ("login_hint", "alice"),
        ];
        world
            .agent("trip-agent")
            .post("/backchannel", &params)
            .await
            .expect(200);
    }
    let rows = world
        .alice()
        .await
        .open("/account/inbox")
        .await
        .texts(".rows > li");
    assert_distinct(&rows, 3);
    assert!(
        rows.iter().all(|row| row.contains("up to EUR 1,050.00")),
        "{rows:?}"
    );
    assert_eq!(
        rows.iter().filter(|row| row.contains("In Paris")).count(),
        1
    );
}

#[tokio::test]
async fn two_helpers_on_the_withdrawal_page_are_told_apart() {
    let world = World::new().await;
    let root = world.approve(hotel(json!({}))).await;
    for task in ["Book in Mitte", "Book in Kreuzberg"] {
        root.hand_off("booker", json!({"task": task})).await;
    }
    assert_distinct(
        &withdrawal_page(&world, &root).await.texts("#stopped li"),
        2,
    );
}
