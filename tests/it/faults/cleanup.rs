//! Clean-up removes what has expired, keeps what a receipt shows, and gets in nobody's way.

use futures_util::future::join_all;
use mandated::server::jobs;
use serde_json::json;

use super::sql::Sql;
use crate::support::{World, booking, hotel};

#[tokio::test]
async fn expired_rows_go_while_fifty_writes_succeed_and_receipts_stay() {
    let world = World::new().await;
    let (hotels, booking) = (world.hotels(), booking(json!({})));
    let unresolved = world.approve(hotel(json!({}))).await;
    let attempt = hotels.attempt(&unresolved, &booking).await.expect(201);
    let withdrawn = world.approve(hotel(json!({}))).await;
    withdrawn.withdraw().await.expect(200);
    let (busy, details) = (
        world.approve(hotel(json!({}))).await,
        json!([hotel(json!({}))]),
    );
    let mut sql = Sql::connect(&world.database.url).await;
    sql.add_expired(10_000).await;

    let search = crate::support::booking(json!({"action": "search"}));
    let write = async |turn: usize| match turn % 4 {
        0 => busy.try_refresh(&[]).await.expect(200),
        1 => hotels.attempt(&busy, &search).await.expect(201),
        2 => busy.agent.push(&details, &[]).await.expect(201),
        _ => (busy.try_narrow(&json!([{"type": "hotel_booking"}])).await).expect(200),
    };
    let (cleaned, _) = tokio::join!(jobs::clean_up(&world.app), join_all((0..50).map(write)));
    cleaned.unwrap();
    assert!(!sql.has_expired().await);
    assert!(hotels.is_active(&busy).await);

    // Past the end of every grant, and so of every refresh token.
    world.advance(8 * 86_400);
    jobs::clean_up(&world.app).await.unwrap();
    for table in ["tokens", "proofs", "proof_log", "requests"] {
        assert_eq!(world.database.count(table).await, 0, "{table}");
    }
    let receipt = unresolved.receipt().await.expect(200);
    assert_eq!(receipt["attempts"][0]["attempt_id"], attempt["attempt_id"]);
    assert_eq!(receipt["attempts"][0]["state"], "unknown");
    assert_eq!(withdrawn.receipt().await.expect(200)["state"], "withdrawn");
}
