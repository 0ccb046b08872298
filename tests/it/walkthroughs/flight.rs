//! A hold becomes a purchase, and the purchase is later cancelled.

use serde_json::json;

use super::tell;
use crate::gate::fixtures::{cancel, cancellation, each, fare, flight, inr, replacing};
use crate::support::{AIRLINE, World, merged};

#[tokio::test]
async fn a_hold_becomes_one_purchase_which_is_later_reversed() {
    let world = World::new().await;
    let airline = world.service("airline");

    // Alice allows one hold: refundable, non-stop, BLR to BOM, INR 18,000 at most.
    let asked = flight(json!({}));
    let holder = world.approve(asked.clone()).await;
    airline.complete(&holder, &fare(json!({}))).await;
    println!("The agent holds a refundable fare.");

    // The agent finds a cheaper fare that cannot be refunded. It has no permission to buy.
    let purchase = fare(
        json!({"action": "purchase", "facts": {"total": inr("17420.00"), "refundable": false}}),
    );
    let refusal = airline.attempt(&holder, &purchase).await;
    tell("It tries to buy", &refusal);
    refusal.assert_only(&["completed", "action_not_granted"], "ask_person");

    // It asks for that one flight at that price.
    let changes = json!({
        "actions": ["search", "hold", "purchase"],
        "limits": {"count": {"purchase": 1}, "total": inr("17420.00")},
        "flights": ["XA204"],
        "refundable": "any",
    });
    let link = holder
        .agent
        .link(&json!([merged(&asked, &changes)]), &replacing(&holder))
        .await;
    let page = world.alice().await.open_as(&link, "alice").await;
    let changes = page.texts("#difference li");
    println!("Alice's page lists what changes: {changes:#?}");
    let expected = [
        "Buy a ticket: from not allowed → to once Wider",
        "Refundable: from yes → to left open Wider The ticket may be non-refundable.",
        "Total: from INR 18,000.00 → to INR 17,420.00 Narrower",
        "Flights: from left open → to XA204 Narrower",
    ];
    assert_eq!(changes, expected);
    assert!(page.text().contains("Nothing else changes."));
    let code = world
        .alice()
        .await
        .decide(&page, "approve")
        .await
        .returned("code");
    let buyer = holder
        .agent
        .held(&holder.agent.redeem_code(&code, &[]).await);

    // The purchase passes once.
    let ticket = airline.complete(&buyer, &purchase).await;
    println!("Alice approves, and the agent buys the ticket.");
    let again = airline.attempt(&buyer, &purchase).await;
    tell("It tries to buy another", &again);
    again.assert_refused("completed");

    let receipt = buyer.receipt().await.expect(200);
    assert_eq!(each(&receipt["versions"], "version"), json!([1, 2]));
    assert_eq!(
        each(&receipt["attempts"], "action"),
        json!(["hold", "purchase"])
    );
    assert_eq!(each(&receipt["attempts"], "version"), json!([1, 2]));

    // Cancelling takes a grant of its own, and gives no allowance back.
    let canceller = world.approve(cancellation(AIRLINE, inr("3000.00"))).await;
    let undo = cancel(json!({"reverses": ticket, "facts": {"fee": inr("3000.00")}}));
    let reversal = airline.complete(&canceller, &undo).await;
    let receipt = buyer.receipt().await.expect(200);
    assert_eq!(receipt["attempts"][1]["reversed_by"], reversal);
    assert_eq!(
        receipt["remaining"]["flight_booking"]["count"]["purchase"],
        0
    );
    let route = format!("/account/grants/{}/receipt", buyer.grant);
    let rows = world
        .alice()
        .await
        .open(&route)
        .await
        .texts(".rows .row-title");
    assert!(
        rows.contains(&"Buy a ticket, INR 17,420.00 Reversed".to_owned()),
        "{rows:?}"
    );
    println!("A second grant cancels the ticket. The first one's receipt shows it as reversed.");
}
