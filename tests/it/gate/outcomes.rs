//! What services, operators and people say about an attempt, and what silence means.

use mandated::authority::settle;
use reqwest::Method;
use serde_json::{Value, json};

use super::fixtures::*;
use super::person;
use crate::support::{Reply, Service, eur, hotel};

fn confirmed(total: Value) -> Value {
    json!({"state": "confirmed", "total": total})
}

async fn list(service: &Service, query: &str) -> Reply {
    Reply::of(service.api(Method::GET, &format!("/gate/attempts?{query}"))).await
}

#[tokio::test]
async fn states_only_move_forward() {
    let (_world, root, hotels) = granted(rooms(9, "9000")).await;
    let order = ["unknown", "failed", "confirmed"];
    for (i, first) in order.into_iter().enumerate() {
        for (j, second) in order.into_iter().enumerate() {
            let id = hotels.admit(&root, &stay(100)).await;
            assert_eq!(hotels.say(&id, first).await["state"], first);
            assert_eq!(hotels.say(&id, second).await["state"], order[i.max(j)]);
            hotels.say(&id, "failed").await;
        }
    }
    let left = root.left().await;
    assert_eq!(
        (&left["count"]["book"], &left["total"]),
        (&json!(4), &eur("7500.00"))
    );
}

#[tokio::test]
async fn a_confirmed_total_replaces_the_reserved_one() {
    let (_world, root, hotels) = granted(rooms(3, "1050")).await;
    let id = hotels.admit(&root, &stay(330)).await;
    let until = "2027-03-08T17:00:00Z";
    let outcome = json!({"state": "confirmed", "reference": "R-7", "total": eur("900"), "reversible_until": until});
    let attempt = hotels.report(&id, outcome.clone()).await.expect(200);
    assert_eq!(hotels.report(&id, outcome).await.expect(200), attempt);
    assert_eq!(
        (&attempt["reserved"], &attempt["total"]),
        (&eur("990.00"), &eur("900.00"))
    );
    assert_eq!(
        (&attempt["reference"], &attempt["reversible_until"]),
        (&json!("R-7"), &json!(until))
    );
    assert!(attempt.get("flags").is_none());

    // A late copy of an earlier report must not free money.
    hotels.report(&id, confirmed(eur("1"))).await.expect(200);
    assert_eq!(root.left().await["total"], eur("150.00"));
}

#[tokio::test]
async fn a_total_may_follow_a_confirmation_that_had_none() {
    let (_world, root, hotels) = granted(rooms(2, "1050")).await;
    let id = hotels.complete(&root, &stay(330)).await;
    let attempt = hotels.report(&id, confirmed(eur("900"))).await.expect(200);
    assert_eq!(
        (&attempt["total"], &attempt["reference"]),
        (&eur("900.00"), &json!("R-1"))
    );
    assert_eq!(root.left().await["total"], eur("150.00"));
}

#[tokio::test]
async fn a_higher_total_is_counted_past_the_limit_and_flagged() {
    let (_world, root, hotels) = granted(rooms(2, "1050")).await;
    let id = hotels.admit(&root, &stay(330)).await;
    let attempt = hotels.report(&id, confirmed(eur("1200"))).await.expect(200);
    assert_eq!(attempt["flags"], json!(["total_above_reserved"]));
    assert_eq!(root.left().await["total"], eur("0.00"));
    let amended = root.amended_to(json!([rooms(2, "1300")])).await;
    assert_eq!(amended.left().await["total"], eur("100.00"));
}

#[tokio::test]
async fn a_total_in_another_currency_is_flagged_and_never_converted() {
    let (_world, root, hotels) = granted(rooms(2, "1050")).await;
    let id = hotels.admit(&root, &stay(330)).await;
    let attempt = hotels.report(&id, confirmed(inr("1"))).await.expect(200);
    assert_eq!(attempt["flags"], json!(["other_currency"]));
    assert_eq!(root.left().await["total"], eur("60.00"));
}

#[tokio::test]
async fn a_confirmation_after_a_failure_is_the_truth() {
    let (_world, root, hotels) = granted(hotel(json!({}))).await;
    let first = hotels.admit(&root, &stay(330)).await;
    hotels.say(&first, "failed").await;
    hotels.complete(&root, &stay(330)).await;
    assert_eq!(
        hotels.say(&first, "confirmed").await["flags"],
        json!(["confirmed_after_failed"])
    );
    let left = root.left().await;
    assert_eq!(
        (&left["count"]["book"], &left["total"]),
        (&json!(0), &eur("0.00"))
    );
    assert_eq!(
        each(&root.receipt().await.json["attempts"], "state"),
        json!(["confirmed", "confirmed"])
    );
}

#[tokio::test]
async fn only_its_own_service_reports_and_may_do_so_after_the_end() {
    let (world, root, hotels) = granted(hotel(json!({}))).await;
    let (id, read) = (
        hotels.admit(&root, &stay(330)).await,
        hotels.admit(&root, &search()).await,
    );
    let failed = json!({"state": "failed"});
    world
        .service("inns")
        .report(&id, failed.clone())
        .await
        .expect(404);
    hotels.report("nonsense", failed.clone()).await.expect(404);
    hotels
        .report(&read, failed)
        .await
        .assert_error(400, "invalid_request");
    for bad in [
        json!({}),
        json!({"state": "pending"}),
        confirmed(eur("-1")),
        confirmed(eur("1.001")),
    ] {
        hotels
            .report(&id, bad)
            .await
            .assert_error(400, "invalid_request");
    }

    root.withdraw().await.expect(200);
    world.advance(30 * 86_400);
    assert_eq!(hotels.say(&id, "confirmed").await["state"], "confirmed");
    assert_eq!(root.status().await.json["state"], "withdrawn");
}

#[tokio::test]
async fn silence_keeps_its_reservation_and_blocks_the_whole_tree() {
    let (world, root, hotels) = granted(rooms(5, "5000")).await;
    let (booker, sibling) = (
        root.hand_off("booker", json!({})).await,
        root.hand_off("booker", json!({})).await,
    );
    let lost = hotels.admit(&booker, &stay(330)).await;
    world.advance(60);
    assert_eq!(root.status().await.json["attempts"][0]["state"], "pending");
    world.advance(60);
    assert_eq!(root.status().await.json["attempts"][0]["state"], "unknown");
    hotels
        .attempt(&sibling, &hold(330))
        .await
        .assert_only(&["attempt_unresolved"], "wait");
    hotels.admit(&sibling, &search()).await;

    // Neither time nor the end of the agent that made it settles anything.
    booker.withdraw().await.expect(200);
    world.advance(86_400);
    settle::mark_overdue(&world.app.authority).await.unwrap();
    let root = root.amended_to(json!([rooms(5, "5000")])).await;
    hotels
        .attempt(&root, &stay(330))
        .await
        .assert_only(&["attempt_unresolved"], "wait");
    assert_eq!(root.left().await["total"], eur("4010.00"));

    hotels.say(&lost, "failed").await;
    assert_eq!(root.left().await["total"], eur("5000.00"));
    hotels.admit(&root, &stay(330)).await;
}

#[tokio::test]
async fn a_written_off_attempt_stays_unknown_and_counted_but_no_longer_blocks() {
    let (world, root, hotels) = granted(hotel(json!({"limits": {"count": {"book": 2}}}))).await;
    let lost = hotels.admit(&root, &stay(200)).await;
    let write_off_as = async |name| {
        settle::write_off(
            &world.app.authority,
            lost.parse().unwrap(),
            person::id(&world, name).await,
        )
        .await
    };
    assert!(
        !write_off_as("alice").await.unwrap().written_off,
        "it is still pending"
    );
    world.advance(120);
    assert!(write_off_as("bob").await.is_err());
    person::write_off(&world, &lost).await;

    let attempt = hotels.say(&lost, "unknown").await;
    assert_eq!(
        (&attempt["state"], &attempt["written_off"]),
        (&json!("unknown"), &json!(true))
    );
    assert_eq!(
        each(&root.receipt().await.json["attempts"][0]["reports"], "by"),
        json!(["person"])
    );
    assert_eq!(
        each(
            &list(&hotels, "state=unknown").await.json["attempts"],
            "attempt_id"
        ),
        json!([lost])
    );
    hotels
        .attempt(&root, &stay(151))
        .await
        .assert_only(&["limit_reached limits.total"], "change_operation");
    hotels.complete(&root, &stay(150)).await;

    assert_eq!(root.status().await.json["state"], "active");
    assert!(
        hotels
            .say(&lost, "confirmed")
            .await
            .get("written_off")
            .is_none()
    );
    assert_eq!(root.status().await.json["state"], "completed");
}

#[tokio::test]
async fn an_operator_settles_an_unknown_with_a_reason() {
    let (world, root, hotels) = granted(hotel(json!({}))).await;
    let id = hotels.admit(&root, &stay(330)).await;
    let settle = async |reason| {
        let output = world
            .command(&[
                "attempt", "settle", &id, "--state", "failed", "--reason", reason,
            ])
            .await;
        (
            output.status.success(),
            String::from_utf8(output.stderr).unwrap(),
        )
    };
    assert!(matches!(settle("Too soon").await, (false, why) if why.contains("pending")));
    hotels.say(&id, "unknown").await;
    assert!(matches!(settle(" ").await, (false, why) if why.contains("reason")));
    assert!(settle("The hotel has no such booking").await.0);

    let reports = &root.receipt().await.json["attempts"][0]["reports"];
    assert_eq!(each(reports, "by"), json!(["service", "operator"]));
    assert_eq!(reports[1]["reason"], "The hotel has no such booking");
    hotels.admit(&root, &stay(330)).await;
}

#[tokio::test]
async fn a_service_pages_through_what_it_has_to_reconcile() {
    let (world, root, hotels) = granted(rooms(9, "9000")).await;
    let mut ids = Vec::new();
    for _ in 0..7 {
        ids.push(hotels.admit(&root, &stay(100)).await);
    }
    hotels.say(&ids.remove(1), "confirmed").await;
    hotels.say(&ids.remove(1), "failed").await;
    hotels.say(&ids[2], "unknown").await;
    assert_eq!(
        each(
            &list(&hotels, "state=unknown").await.json["attempts"],
            "attempt_id"
        ),
        json!([ids[2]])
    );

    world.advance(120);
    let (mut seen, mut after) = (Vec::new(), String::new());
    for size in [2, 2, 1] {
        let page = list(&hotels, &format!("state=unknown&limit=2{after}"))
            .await
            .expect(200);
        assert_eq!(
            each(&page["attempts"], "state"),
            json!(vec!["unknown"; size])
        );
        assert_eq!(page.get("next").is_some(), size == 2);
        // Settling as it goes does not disturb the pages.
        for attempt in page["attempts"].as_array().unwrap() {
            seen.push(
                hotels
                    .say(attempt["attempt_id"].as_str().unwrap(), "failed")
                    .await["attempt_id"]
                    .clone(),
            );
        }
        after = format!("&after={}", page["next"].as_str().unwrap_or_default());
        assert_eq!(
            list(&world.service("inns"), "state=unknown").await.json,
            json!({"attempts": []})
        );
    }
    assert_eq!(seen, ids);
    assert_eq!(
        list(&hotels, "state=unknown").await.json,
        json!({"attempts": []})
    );
    for bad in ["state=lost", "limit=0", "limit=1001", "after=x"] {
        list(&hotels, bad)
            .await
            .assert_error(400, "invalid_request");
    }
}
