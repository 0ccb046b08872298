//! What is spent, held, charged and left.

use serde_json::json;

use super::*;
use crate::support::booking;

/// Each line of the grant's page about what is used.
async fn meters(world: &World, held: &Held) -> Vec<String> {
    grant_page(world, held).await.texts("#used .meters > div")
}

/// Whether any of the pages about a grant calls money "left".
async fn says_money_is_left(world: &World, held: &Held) -> bool {
    let (alice, grant) = (
        world.alice().await,
        format!("/account/grants/{}", held.grant),
    );
    let mut found = Vec::new();
    for route in [&grant, &format!("{grant}/receipt"), "/account"] {
        found.push(alice.open(route).await.text().contains(".00 left"));
    }
    assert!(found.iter().all(|each| *each == found[0]), "{found:?}");
    found[0]
}

#[tokio::test]
async fn money_is_left_only_while_it_can_be_spent() {
    let hold_only = json!({"actions": ["search", "hold"], "limits": {"count": {"book": null}}});
    for ending in [
        "withdrawn",
        "expired",
        "completed",
        "in flight",
        "capped",
        "hold only",
    ] {
        let world = World::new().await;
        let patch = if ending == "hold only" {
            &hold_only
        } else {
            &json!({})
        };
        let held = world.approve(hotel(patch.clone())).await;
        assert_eq!(
            says_money_is_left(&world, &held).await,
            ending != "hold only"
        );
        match ending {
            "withdrawn" => drop(held.withdraw().await.expect(200)),
            "expired" => {
                world.advance(8 * 86_400);
                world.alice().await.open_as("/account", "alice").await;
            }
            "completed" => drop(world.hotels().complete(&held, &booking(json!({}))).await),
            "in flight" => drop(
                world
                    .hotels()
                    .attempt(&held, &booking(json!({})))
                    .await
                    .expect(201),
            ),
            "capped" => {
                save_ceiling(&world, "trip-agent", |f| {
                    f.set("hotel_booking.limits.total", "EUR 5")
                })
                .await
            }
            _ => {}
        }
        assert!(!says_money_is_left(&world, &held).await, "{ending}");
        let tree = grant_page(&world, &held).await.texts("#agents").concat();
        assert!(
            !(tree.contains("May:") && tree.contains("Book a room")),
            "{ending}: {tree}"
        );
    }
}

#[tokio::test]
async fn a_live_grant_offers_nothing_under_an_entry_that_has_ended() {
    for ending in ["completed", "expired"] {
        let world = World::new().await;
        let soon = hotel(json!({"expires_at": world.now().plus(120)}));
        let held = world
            .agent("trip-agent")
            .consent(&json!([soon, files()]), &[])
            .await;
        match ending {
            "completed" => drop(world.hotels().complete(&held, &booking(json!({}))).await),
            _ => world.advance(121),
        }
        assert!(!says_money_is_left(&world, &held).await);
        let page = grant_page(&world, &held).await;
        assert_eq!(page.texts(".twig .badge"), ["Live"]);
        assert!(!page.texts(".twig").concat().contains("a room"), "{ending}");
    }
}

#[tokio::test]
async fn a_cancellation_shows_its_fee_and_its_booking_is_no_longer_spent() {
    let world = World::new().await;
    let (booker, hotels) = (world.approve(hotel(json!({}))).await, world.hotels());
    let booked = hotels.complete(&booker, &booking(json!({}))).await;
    let canceller = world.approve(cancellation("200")).await;
    hotels.complete(&canceller, &cancel(&booked, "75")).await;

    assert_eq!(meters(&world, &canceller).await[0], "Fees EUR 75.00");
    let page = grant_page(&world, &canceller).await;
    assert_eq!(
        page.texts("#activity .row-title"),
        ["Cancel a booking, fee EUR 75.00 Completed"]
    );
    let spent = &meters(&world, &booker).await[0];
    assert!(
        spent.starts_with("Spent EUR 0.00 of EUR 1,050.00 Nothing more"),
        "{spent}"
    );
    assert!(spent.contains("EUR 990.00 more was spent and later undone, for a fee of EUR 75.00"));
    assert_says(
        &world.alice().await.open("/account").await,
        &["Fees EUR 75.00", "later undone"],
    );
}

#[tokio::test]
async fn a_charge_that_departs_from_what_was_checked_is_marked_beside_the_sum() {
    let dollars = json!({"currency": "USD", "amount": "1500"});
    for (total, mark, note) in [
        (
            dollars,
            "Charged in another currency",
            "charged USD 1,500.00",
        ),
        (
            eur("1200"),
            "More than allowed",
            "EUR 150.00 above the limit",
        ),
    ] {
        let world = World::new().await;
        let (held, hotels) = (world.approve(hotel(json!({}))).await, world.hotels());
        let id = hotels
            .attempt(&held, &booking(json!({})))
            .await
            .string("attempt_id");
        hotels
            .report(&id, json!({"state": "confirmed", "total": total}))
            .await
            .expect(200);
        for page in [
            grant_page(&world, &held).await,
            world.alice().await.open("/account").await,
        ] {
            assert_eq!(page.texts(".meters .badge"), [mark]);
            assert_says(&page, &[note]);
        }
    }
}

#[tokio::test]
async fn a_hold_says_what_it_takes_and_what_it_does_not() {
    let world = World::new().await;
    let held = world
        .approve(hotel(json!({"max_cancellation_fee": eur("50")})))
        .await;
    let hold = booking(json!({"action": "hold", "facts": {"cancellation_fee": eur("40")}}));
    world.hotels().complete(&held, &hold).await;
    let meters = meters(&world, &held).await;
    assert_eq!(
        meters[0],
        "Spent EUR 0.00 of EUR 1,050.00 EUR 1,050.00 left"
    );
    for words in [
        "Held, not spent 1 hold, priced EUR 990.00",
        "takes nothing from the total",
        "up to EUR 40.00",
    ] {
        assert!(meters[1].contains(words), "{}", meters[1]);
    }
}

#[tokio::test]
async fn lowering_a_total_below_what_is_spent_is_warned_of() {
    let world = World::new().await;
    let held = world
        .approve(hotel(json!({"limits": {"count": {"book": 2}}})))
        .await;
    world.hotels().complete(&held, &booking(json!({}))).await;
    let warning = "the total would be EUR 500.00, and EUR 990.00 is already spent";

    let by_the_agent = amending(&world, &held, json!({"limits": {"total": eur("500")}})).await;
    assert_says(&by_the_agent.page, &[warning]);
    let asked = amending(&world, &held, json!({"max_rooms": 2})).await;
    assert!(!asked.page.text().contains("below what is already used"));
    assert_says(
        &asked
            .press(|form| form.set("0.limits.total", "500,-"))
            .await,
        &[warning],
    );
}

#[tokio::test]
async fn only_what_costs_nothing_gets_a_green_headline() {
    let world = World::new().await;
    let tools = json!({
        "type": "tool_call", "locations": [FILES], "actions": ["call"], "task": "Pay",
        "expires_at": files()["expires_at"], "limits": {"calls": 3}, "tools": ["send_payment"],
    });
    let hold = hotel(json!({
        "actions": ["hold"], "limits": {"count": {"hold": 1, "book": null}}, "max_cancellation_fee": eur("500"),
    }));
    let thrice = merged(
        &cancellation("200"),
        &json!({"limits": {"count": {"cancel": 3}}}),
    );
    for (entries, is_green, amount) in [
        (json!([files()]), true, None),
        (json!([tools]), false, None),
        (json!([hold]), false, Some("EUR 500.00")),
        (
            json!([hotel(json!({})), thrice]),
            false,
            Some("EUR 1,650.00"),
        ),
    ] {
        let page = Asked::new(&world, entries, &[]).await.page;
        assert_eq!(
            page.texts(".price.good").len(),
            usize::from(is_green),
            "{}",
            page.text()
        );
        assert_eq!(page.texts(".price-amount"), Vec::from_iter(amount));
    }
}
