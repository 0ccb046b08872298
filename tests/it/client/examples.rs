//! The Rust examples, with the configuration that the manual gives them.

#[allow(dead_code, reason = "its `main` needs fixed ports")]
#[path = "../../../examples/booking_service.rs"]
mod booking_service;
#[allow(dead_code, reason = "its `main` needs fixed ports")]
#[path = "../../../examples/orchestrator.rs"]
mod orchestrator;

use mandated::client::{Agent, Credentials, Device, Guard};
use mandated::wire::DelegationState;

use super::shop::{approve_device, issuer, listen};
use crate::support::{SECRET, Setup, World};

#[tokio::test]
async fn the_orchestrator_books_at_the_booking_service() {
    let (listener, hotel) = listen().await;
    let world = World::start(Setup {
        files: vec![("hotels.secret", SECRET.into())],
        ..Setup::default()
    })
    .await;
    let config = include_str!("../../../examples/rust.toml")
        .replace("http://127.0.0.1:8081", &hotel)
        .replace(
            "issuer = \"http://127.0.0.1:8080\"",
            &format!(
                "issuer = '{}'\ndatabase = '{}'",
                world.issuer, world.database.url
            ),
        );
    // A node that starts with this file registers its agents and service for the whole cluster.
    std::fs::write(world.config_file(), config).unwrap();
    world.another_node().await;

    let issuer = issuer(&world).await;
    let guard = Guard::new(&issuer, "hotels", Credentials::secret(SECRET), &hotel).unwrap();
    tokio::spawn(axum::serve(listener, booking_service::app(guard)).into_future());
    let planner = Agent::new(&issuer, "planner", Credentials::Public);
    let approve = async |device: &Device| approve_device(&world, device).await;
    let receipt = orchestrator::plan(&issuer, &planner, &hotel, approve)
        .await
        .unwrap();

    assert_eq!(
        (receipt.state, receipt.delegation.children.len()),
        (DelegationState::Completed, 2)
    );
    assert_eq!(receipt.attempts[0].total.as_ref().unwrap().amount, "240.00");
}
