//! One allowance for the whole tree, and when an entry is done.

use jiff::Timestamp;
use serde_json::json;

use super::fixtures::*;
use crate::support::{World, eur, hotel};

#[tokio::test]
async fn a_read_is_recorded_a_hold_must_fit_and_a_booking_reserves() {
    let (world, root, hotels) = granted(rooms(2, "1050")).await;
    let left = |holds, books, total, calls| json!({"hotel_booking": {"count": {"hold": holds, "book": books}, "total": eur(total), "calls": calls}});
    let searched = hotels.attempt(&root, &search()).await.expect(201);
    assert_eq!(searched["state"], "recorded");
    assert_eq!(searched["remaining"], left(2, 2, "1050.00", 49));

    hotels.complete(&root, &hold(330)).await;
    let before = world.now().as_second();
    let booked = hotels.attempt(&root, &stay(300)).await.expect(201);
    let submit_by: Timestamp = booked["submit_by"].as_str().unwrap().parse().unwrap();
    assert!((before..=world.now().as_second()).contains(&(submit_by.as_second() - 30)));
    assert_eq!(booked["state"], "pending");
    assert_eq!(booked["remaining"], left(1, 1, "150.00", 47));
    assert_eq!(
        hotels.introspect(&root.access).await["remaining"],
        booked["remaining"]
    );

    hotels
        .attempt(&root, &hold(51))
        .await
        .assert_only(&["limit_reached limits.total"], "change_operation");
    hotels.admit(&root, &stay(50)).await;
}

#[tokio::test]
async fn an_attempt_counts_from_its_actor_up_to_the_root() {
    let (_world, root, hotels) = granted(rooms(4, "2000")).await;
    let onward = json!({"agents": ["booker"], "max_depth": 1});
    let limits = json!({"count": {"book": 2}, "total": eur("700")});
    let middle = root
        .hand_off("booker", json!({"limits": limits, "delegation": onward}))
        .await;
    let (leaf, cousin) = (
        middle.hand_off("booker", json!({})).await,
        root.hand_off("booker", json!({})).await,
    );

    hotels.complete(&leaf, &stay(200)).await;
    for (held, books, total) in [
        (&leaf, 1, "100.00"),
        (&middle, 1, "100.00"),
        (&root, 3, "1400.00"),
        (&cousin, 3, "1400.00"),
    ] {
        let left = held.left().await;
        assert_eq!(
            (&left["count"]["book"], &left["total"]),
            (&json!(books), &eur(total))
        );
    }

    let narrowed = middle
        .agent
        .held(&middle.try_narrow(&json!([{"type": "hotel_booking"}])).await);
    for fresh in [
        narrowed,
        middle.refreshed(&[]).await,
        middle.hand_off("booker", json!({})).await,
    ] {
        hotels
            .attempt(&fresh, &stay(34))
            .await
            .assert_refused("limit_reached");
    }
    hotels.complete(&cousin, &stay(330)).await;
}

#[tokio::test]
async fn failures_use_up_attempts_and_everything_uses_up_calls() {
    let (_world, root, hotels) =
        granted(hotel(json!({"limits": {"attempts": 2, "calls": 3}}))).await;
    for _ in 0..2 {
        hotels
            .say(&hotels.admit(&root, &stay(330)).await, "failed")
            .await;
    }
    hotels
        .attempt(&root, &stay(330))
        .await
        .assert_only(&["limit_reached limits.attempts"], "ask_person");
    hotels.admit(&root, &search()).await;
    hotels
        .attempt(&root, &search())
        .await
        .assert_only(&["limit_reached limits.calls"], "ask_person");
}

#[tokio::test]
async fn one_effect_is_pending_at_a_time_unless_more_are_granted() {
    let (_world, root, hotels) = granted(hotel(json!({}))).await;
    let booker = root.hand_off("booker", json!({})).await;
    let held = hotels.admit(&root, &hold(330)).await;
    let crowded = ["limit_reached limits.concurrent", "attempt_unresolved"];
    hotels
        .attempt(&booker, &stay(330))
        .await
        .assert_only(&crowded, "wait");
    hotels.admit(&booker, &search()).await;
    hotels.say(&held, "confirmed").await;
    hotels.admit(&booker, &stay(330)).await;
}

#[tokio::test]
async fn an_entry_completes_with_its_descendants_once_its_highest_effects_are_confirmed() {
    let (_world, root, hotels) = granted(hotel(json!({}))).await;
    let searcher = root.hand_off("searcher", json!({})).await;
    let holder = root.hand_off("booker", json!({"actions": ["hold"]})).await;
    for _ in 0..2 {
        hotels.complete(&holder, &hold(330)).await;
    }
    assert_eq!(holder.status().await.json["state"], "completed");

    let booking = hotels.admit(&root, &stay(330)).await;
    hotels.say(&booking, "unknown").await;
    assert!(hotels.is_active(&root).await && hotels.is_active(&searcher).await);
    hotels.say(&booking, "confirmed").await;
    for held in [&root, &searcher] {
        assert!(!hotels.is_active(held).await);
        assert_eq!(held.status().await.json["state"], "completed");
        hotels
            .attempt(held, &search())
            .await
            .assert_only(&["completed"], "stop");
        held.try_refresh(&[])
            .await
            .assert_error(400, "invalid_grant");
    }
    // That it was never allowed to book is no reason to ask for a second booking.
    assert_eq!(
        hotels.attempt(&searcher, &stay(10)).await.json["next"],
        "stop"
    );
}

#[tokio::test]
async fn a_token_lives_on_for_its_other_entries() {
    let world = World::new().await;
    let looking = hotel(json!({"id": "look", "actions": ["search"], "limits": null}));
    let root = world
        .agent("trip-agent")
        .consent(&json!([hotel(json!({})), looking]), &[])
        .await;
    let hotels = world.hotels();
    hotels.complete(&root, &stay(330)).await;
    let shown = hotels.introspect(&root.access).await;
    assert_eq!(each(&shown["authorization_details"], "id"), json!(["look"]));
    assert_eq!(shown["gate_required"], json!([]));
    hotels.admit(&root, &search()).await;
    assert_eq!(root.status().await.json["state"], "active");
}

#[tokio::test]
async fn what_was_used_stays_used_after_an_amendment() {
    let (_world, root, hotels) = granted(hotel(json!({}))).await;
    hotels.complete(&root, &stay(330)).await;
    let amended = root.amended_to(json!([rooms(2, "1200")])).await;
    hotels
        .attempt(&root, &stay(70))
        .await
        .assert_only(&["inactive_token"], "stop");
    hotels
        .attempt(&amended, &stay(71))
        .await
        .assert_refused("limit_reached");
    hotels.complete(&amended, &stay(70)).await;
    assert_eq!(
        each(&amended.status().await.json["attempts"], "version"),
        json!([1, 2])
    );
}

#[tokio::test]
async fn the_servers_own_limit_stops_attempts_but_no_outcome_or_withdrawal() {
    let world = World::with("[limits]\nattempts_per_grant = 2").await;
    let root = world.approve(rooms(3, "3000")).await;
    let hotels = world.hotels();
    let booking = hotels.admit(&root, &stay(330)).await;
    hotels.admit(&root, &search()).await;
    hotels
        .attempt(&root, &search())
        .await
        .assert_only(&["limit_reached attempts_per_grant"], "stop");
    hotels.say(&booking, "confirmed").await;
    root.withdraw().await.expect(200);
}
