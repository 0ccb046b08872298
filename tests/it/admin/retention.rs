//! How long receipts and the audit trail are kept.

use mandated::server::jobs::clean_up;
use mandated::store::attempts;
use serde_json::json;

use super::{Admin, unknown_booking};
use crate::support::{World, booking, hotel};

const DAY: i64 = 86_400;

#[tokio::test]
async fn nothing_is_deleted_unless_the_file_says_so() {
    let world = World::new().await;
    let held = world.approve(hotel(json!({}))).await;
    let events = world.database.count("events").await;
    world.advance(3650 * DAY);
    clean_up(&world.app).await.unwrap();
    held.receipt().await.expect(200);
    assert_eq!(world.database.count("events").await, events);
}

#[tokio::test]
async fn an_old_receipt_goes_whole_but_not_while_it_is_live_or_unresolved() {
    use mandated::clock::Seconds;

    let world = World::with("[retention]\nreceipt_days = 30").await;
    let hotels = world.hotels();
    let done = world.approve(hotel(json!({}))).await;
    let booker = done.hand_off("booker", json!({})).await;
    let elsewhere = booking(json!({"facts": {"city": "Bonn"}}));
    hotels
        .attempt(&booker, &elsewhere)
        .await
        .assert_refused("term_violated");
    let booked = hotels.complete(&booker, &booking(json!({}))).await;
    // More attempts than one transaction deletes.
    let mut db = world.app.store.read().await.unwrap();
    let mut copy = attempts::get(&mut db, booked.parse().unwrap())
        .await
        .unwrap()
        .unwrap();
    let copying = world.app.store.write(|tx| {
        for _ in 0..1100 {
            (copy.id, copy.idempotency_digest) = (mandated::grant::AttemptId::generate(), None);
            tx.put_attempt(copy.clone());
        }
    });
    copying.await.unwrap();
    let (unresolved, attempt) = unknown_booking(&world).await;
    let live = world
        .approve(hotel(json!({"expires_at": world.now().plus(60 * DAY)})))
        .await;

    world.advance(36 * DAY);
    clean_up(&world.app).await.unwrap();
    done.status().await.expect(200);

    world.advance(2 * DAY);
    clean_up(&world.app).await.unwrap();
    done.receipt().await.assert_error(404, "not_found");
    assert_eq!(
        unresolved.receipt().await.expect(200)["attempts"][0]["state"],
        "unknown"
    );
    assert!(hotels.is_active(&live.refreshed(&[]).await).await);

    hotels
        .report(&attempt, json!({"state": "failed"}))
        .await
        .expect(200);
    world.advance(60 * DAY);
    let (one, other) = tokio::join!(clean_up(&world.app), clean_up(&world.app));
    one.and(other).unwrap();
    for table in [
        "grants",
        "versions",
        "delegations",
        "ledgers",
        "attempts",
        "refusals",
    ] {
        assert_eq!(world.database.count(table).await, 0, "{table}");
    }
}

#[tokio::test]
async fn old_events_go_and_newer_ones_stay() {
    let admin = Admin::with("[retention]\naudit_days = 10").await;
    let held = admin.world.approve(hotel(json!({}))).await;
    admin.world.advance(5 * DAY);
    admin.act("/people/bob/disable").await.expect(200);
    admin.world.advance(6 * DAY);
    clean_up(&admin.world.app).await.unwrap();
    assert_eq!(
        super::column(&admin.audit("").await.into(), "type"),
        ["person.disabled"]
    );
    held.receipt().await.expect(200);
}
