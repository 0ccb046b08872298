//! An invoice is paid once, whatever the key, grant or node.

use futures_util::future::join_all;

use super::*;

async fn grant(world: &World) -> Held {
    let many = invoices(20, "5000", json!({"limits": {"concurrent": 20}}));
    consent(world, json!([many])).await.1
}

#[tokio::test]
async fn an_invoice_is_paid_once_in_any_grant_and_the_receipt_names_it() {
    let (world, office) = payables().await;
    let (first, second) = (grant(&world).await, grant(&world).await);
    let paying = office
        .attempt_with_key(&first, &pay("INV-7", "90"), "key")
        .await;
    for state in ["unknown", "confirmed"] {
        office.say(&paying.string("attempt_id"), state).await;
        let again = office.attempt(&second, &pay(" inv-7", "80")).await;
        again.assert_only(&["duplicate invoice"], "stop");
    }
    office
        .attempt(&first, &pay("INV-7", "90"))
        .await
        .assert_only(&["duplicate invoice"], "stop");
    assert_eq!(
        office.check(&second, &pay("INV-7", "90")).await.causes(),
        ["duplicate invoice"]
    );
    let retry = office
        .attempt_with_key(&first, &pay("INV-7", "90"), "key")
        .await;
    assert_eq!(retry.expect(409)["error"], "already_attempted");
    office.admit(&second, &pay("INV-8", "90")).await;

    assert_eq!(
        first.receipt().await.expect(200)["attempts"][0]["facts"]["invoice"],
        "INV-7"
    );
    let route = format!("/account/grants/{}/receipt", first.grant);
    assert_says(&world.alice().await.open(&route).await, &["INV-7"]);
}

#[tokio::test]
async fn a_failure_frees_the_invoice_and_another_person_has_their_own() {
    let (world, office) = payables().await;
    let held = grant(&world).await;
    office
        .say(&office.admit(&held, &pay("1", "90")).await, "failed")
        .await;
    office.complete(&held, &pay("1", "90")).await;
    office
        .attempt(&held, &pay("1", "90"))
        .await
        .assert_refused("duplicate");

    let clerk = world.agent("clerk");
    let link = clerk
        .link(&json!([invoices(1, "90", json!({}))]), &[])
        .await;
    let code = world.browser().approve(&link, "bob").await.returned("code");
    let bobs = clerk.held(&clerk.redeem_code(&code, &[]).await);
    office.admit(&bobs, &pay("1", "90")).await;
}

#[tokio::test]
async fn nobody_is_asked_to_approve_a_duplicate() {
    let (world, office) = payables().await;
    office.complete(&grant(&world).await, &pay("1", "90")).await;
    let (_, asking) = consent(
        &world,
        json!([invoices(1, "90", json!({"confirm": ["pay"]}))]),
    )
    .await;
    office
        .attempt(&asking, &pay("1", "90"))
        .await
        .assert_only(&["duplicate invoice"], "stop");
}

#[tokio::test]
async fn one_of_many_racing_payments_wins() {
    let (world, office) = payables().await;
    let offices = [office, world.another_node().await.service("office")];
    let grants = [
        grant(&world).await,
        grant(&world).await,
        grant(&world).await,
    ];
    for invoice in ["1", "2", "3", "4"] {
        let payment = pay(invoice, "90");
        let racing = (0..12).map(|n| offices[n % 2].attempt(&grants[n % 3], &payment));
        let (won, lost): (Vec<_>, Vec<_>) = join_all(racing)
            .await
            .into_iter()
            .partition(|reply| reply.status == 201);
        assert_eq!(won.len(), 1);
        lost.iter()
            .for_each(|reply| reply.assert_only(&["duplicate invoice"], "stop"));
    }
}

#[tokio::test]
async fn a_payment_outlives_its_receipt_and_a_failure_does_not() {
    let (world, office) = payables().await;
    let old = grant(&world).await;
    office.complete(&old, &pay("paid", "90")).await;
    office
        .say(&office.admit(&old, &pay("failed", "90")).await, "failed")
        .await;
    let next_year = world.now() + jiff::SignedDuration::from_hours(24 * 365);
    world
        .app
        .store
        .retain(Some(1), None, next_year)
        .await
        .unwrap();
    assert!(!office.is_active(&old).await);

    let new = grant(&world).await;
    office
        .attempt(&new, &pay("paid", "90"))
        .await
        .assert_refused("duplicate");
    office.admit(&new, &pay("failed", "90")).await;
}
