//! The main job, from consent to receipt.

use serde_json::json;

use crate::support::{World, booking, eur, hotel};

#[tokio::test]
async fn a_person_approves_and_a_sub_agent_books() {
    let world = World::new().await;
    let (root, hotels) = (world.approve(hotel(json!({}))).await, world.hotels());
    let booker = root
        .hand_off("booker", json!({"max_nightly_price": eur("340")}))
        .await;

    let seen = hotels.introspect(&booker.access).await;
    assert_eq!(
        seen["act"],
        json!({"sub": "booker", "act": {"sub": "trip-agent"}})
    );
    assert_eq!(seen["cnf"]["jkt"], booker.agent.jkt());
    assert_eq!(
        seen["authorization_details"][0]["max_nightly_price"],
        eur("340.00")
    );

    let attempt = hotels.complete(&booker, &booking(json!({}))).await;
    hotels
        .attempt(&root, &booking(json!({})))
        .await
        .assert_refused("completed");

    let withdrawal = root.withdraw().await.expect(200);
    assert_eq!(
        withdrawal["stopped"],
        json!([root.delegation, booker.delegation])
    );
    assert_eq!(withdrawal["completed"][0]["attempt_id"], attempt);
    assert!(!hotels.is_active(&booker).await);

    let receipt = root.receipt().await.expect(200);
    assert_eq!(receipt["attempts"][0]["actor"], "booker");
    assert_eq!(receipt["remaining"]["hotel_booking"]["total"], eur("60.00"));
}
