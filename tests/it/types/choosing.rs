//! Which of several entries of one type an operation is counted against.

use super::*;
use crate::gate::{fixtures::each, person};

async fn two_entries(first: Value) -> (World, Service, Held) {
    let (world, office) = payables().await;
    let second = invoices(1, "500", json!({"id": "second"}));
    let first = merged(&first, &json!({"id": "first"}));
    let (_, held) = consent(&world, json!([first, second])).await;
    (world, office, held)
}

async fn entries_used(held: &Held) -> Value {
    each(&held.status().await.expect(200)["attempts"], "entry_id")
}

#[tokio::test]
async fn an_entry_that_is_used_up_is_passed_over() {
    for first in [
        invoices(1, "500", json!({})),
        invoices(5, "150", json!({})),
        invoices(5, "500", json!({"limits": {"calls": 1}})),
    ] {
        let (_world, office, held) = two_entries(first).await;
        office.complete(&held, &pay("1", "100")).await;
        let named = merged(&pay("2", "100"), &json!({"id": "first"}));
        office.attempt(&held, &named).await.expect(403);
        office.complete(&held, &pay("2", "100")).await;
        assert_eq!(entries_used(&held).await, json!(["first", "second"]));
        office.attempt(&held, &pay("3", "100")).await.expect(403);
    }
}

#[tokio::test]
async fn an_entry_that_waits_for_an_outcome_is_not() {
    let (_world, office, held) = two_entries(invoices(1, "500", json!({}))).await;
    let first = office.admit(&held, &pay("1", "100")).await;
    office
        .attempt(&held, &pay("2", "100"))
        .await
        .assert_refused("attempt_unresolved");
    office.say(&first, "unknown").await;
    office
        .attempt(&held, &pay("2", "100"))
        .await
        .assert_refused("attempt_unresolved");
    office.say(&first, "confirmed").await;
    office.admit(&held, &pay("2", "100")).await;
    assert_eq!(entries_used(&held).await, json!(["first", "second"]));
}

#[tokio::test]
async fn nor_is_one_that_needs_an_approval() {
    let (world, office, held) = two_entries(invoices(1, "500", json!({"confirm": ["pay"]}))).await;
    let asking = office.attempt(&held, &pay("1", "100")).await;
    asking.assert_only(&["approval_required"], "ask_person");
    person::answer(&world, &asking, "deny").await;
    office
        .attempt(&held, &pay("1", "100"))
        .await
        .assert_only(&["approval_required"], "stop");
}
