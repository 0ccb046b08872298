//! Undoing a booking takes a grant of its own, and refills nothing.

use serde_json::json;

use super::fixtures::*;
use crate::support::{HOTELS, INNS, eur};

#[tokio::test]
async fn a_confirmed_reversal_marks_the_booking_and_refills_nothing() {
    let (world, root, hotels) = granted(rooms(2, "1050")).await;
    let booking = hotels.complete(&root, &stay(330)).await;
    let (left, undo) = (root.left().await, cancel(json!({"reverses": booking})));
    let shown = async || root.receipt().await.expect(200)["attempts"][0].clone();
    let canceller = world.approve(cancellation(HOTELS, eur("0"))).await;

    let failed = hotels.admit(&canceller, &undo).await;
    for state in ["unknown", "failed"] {
        hotels.say(&failed, state).await;
        assert!(shown().await.get("reversed_by").is_none());
    }
    let reversal = hotels.complete(&canceller, &undo).await;
    hotels.say(&booking, "confirmed").await;
    assert_eq!(
        (&shown().await["reversed_by"], &shown().await["state"]),
        (&json!(reversal), &json!("confirmed"))
    );
    assert_eq!(root.left().await, left);
    assert_eq!(canceller.status().await.json["state"], "completed");

    let again = world.approve(cancellation(HOTELS, eur("0"))).await;
    hotels
        .attempt(&again, &undo)
        .await
        .assert_refused("inconsistent_facts");
}

#[tokio::test]
async fn a_reversal_names_a_confirmed_attempt_of_the_same_person_service_and_reference() {
    let (world, root, hotels) = granted(rooms(5, "5000")).await;
    let inns = world.service("inns");
    let mut elsewhere = rooms(1, "1000");
    elsewhere["locations"] = json!([INNS]);
    let at_inns = inns
        .complete(&world.approve(elsewhere).await, &stay(330))
        .await;

    let agent = world.agent("trip-agent");
    let link = agent.link(&json!([rooms(1, "1000")]), &[]).await;
    let code = world.browser().approve(&link, "bob").await.returned("code");
    let bobs = hotels
        .complete(
            &agent.held(&agent.redeem_code(&code, &[]).await),
            &stay(330),
        )
        .await;

    let (other, failed) = (
        hotels.admit(&root, &stay(330)).await,
        hotels.admit(&root, &stay(330)).await,
    );
    hotels
        .report(&other, json!({"state": "confirmed", "reference": "R-2"}))
        .await
        .expect(200);
    hotels
        .report(&failed, json!({"state": "failed", "reference": "R-1"}))
        .await
        .expect(200);
    let pending = hotels.admit(&root, &stay(330)).await;

    let canceller = world.approve(cancellation(HOTELS, eur("0"))).await;
    for id in [at_inns, bobs, other, failed, pending, "nonsense".to_owned()] {
        let refusal = hotels
            .attempt(&canceller, &cancel(json!({"reverses": id})))
            .await;
        refusal.assert_only(&["inconsistent_facts reverses"], "change_operation");
    }

    let mut not_a_reversal = stay(330);
    not_a_reversal["reverses"] = hotels.complete(&root, &stay(330)).await.into();
    not_a_reversal["facts"]["reference"] = "R-1".into();
    hotels
        .attempt(&root, &not_a_reversal)
        .await
        .assert_refused("inconsistent_facts");
}
