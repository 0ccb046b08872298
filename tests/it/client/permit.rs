//! Effects through the guard: each happens at most once, and its outcome is always told.

use mandated::client::{Advice, Amount, Error, Outcome};
use mandated::wire::{AttemptState, OutcomeState, ReasonCode, Reporter};
use serde_json::json;

use super::shop::{Shop, assert_refused, until_attempt_is};
use crate::support::{Reply, booking};

#[track_caller]
fn assert_repeated(answer: Result<u16, Error>, state: AttemptState) {
    let error = answer.unwrap_err();
    assert!(
        matches!(&error, Error::AlreadyAttempted(attempt) if attempt.state == state),
        "{error:?}"
    );
    assert_eq!(error.advice(), Advice::ReadAttempt);
}

#[tokio::test]
async fn a_dropped_permit_is_unknown_and_blocks_until_the_service_settles_it() {
    let shop = Shop::new().await;
    let mandate = shop.mandate(json!({})).await;
    shop.call(&mandate, "drop", "a", &booking(json!({})))
        .await
        .unwrap();
    until_attempt_is(&mandate, AttemptState::Unknown).await;

    assert_repeated(shop.book(&mandate, "a").await, AttemptState::Unknown);
    assert_eq!(
        assert_refused(
            shop.book(&mandate, "b").await,
            ReasonCode::AttemptUnresolved
        )
        .advice(),
        Advice::Wait
    );

    let [attempt] = &shop.guard.unresolved().await.unwrap()[..] else {
        panic!("expected one attempt")
    };
    assert_eq!(
        (attempt.reports[0].by, attempt.reports[0].state),
        (Reporter::Service, OutcomeState::Unknown)
    );
    let (paid, until) = (Amount::new("EUR", "980.00"), shop.world.now());
    let outcome = Outcome::confirmed("R-9")
        .charged(paid.clone())
        .reversible_until(until);
    let settled = shop
        .guard
        .report(&attempt.attempt_id, &outcome)
        .await
        .unwrap();
    assert_eq!(
        (settled.total, settled.reversible_until),
        (Some(paid), Some(until))
    );
    assert_eq!(shop.guard.unresolved().await.unwrap(), []);
}

#[tokio::test]
async fn an_agent_that_hangs_up_during_an_effect_leaves_it_unknown() {
    let shop = Shop::new().await;
    let (mandate, book) = (shop.mandate(json!({})).await, booking(json!({})));
    let started = async {
        while shop.done() == 0 {
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
    };
    tokio::select! {
        answer = shop.call(&mandate, "hang", "a", &book) => panic!("{answer:?}"),
        () = started => {}
    }
    until_attempt_is(&mandate, AttemptState::Unknown).await;
    assert_eq!(
        shop.guard.unresolved().await.unwrap()[0].reports[0].by,
        Reporter::Service
    );
}

#[tokio::test]
async fn a_permit_that_is_abandoned_or_too_old_frees_the_allowance() {
    let shop = Shop::new().await;
    let (mandate, book) = (shop.mandate(json!({})).await, booking(json!({})));
    let error = shop.call(&mandate, "dawdle", "a", &book).await.unwrap_err();
    assert!(
        error.to_string().contains("could not be submitted in time"),
        "{error}"
    );
    assert_eq!(shop.done(), 0);
    assert_repeated(shop.book(&mandate, "a").await, AttemptState::Failed);

    shop.call(&mandate, "abandon", "b", &book).await.unwrap();
    assert_eq!(shop.book(&mandate, "c").await.unwrap(), 200);
}

#[tokio::test]
async fn a_retry_learns_the_truth_after_its_token_has_ended_and_reaches_no_handler() {
    let shop = Shop::new().await;
    let mandate = shop.mandate(json!({})).await;
    assert_eq!(shop.book(&mandate, "a").await.unwrap(), 200);

    assert_repeated(shop.book(&mandate, "a").await, AttemptState::Confirmed);
    mandate.withdraw().await.unwrap();
    shop.world.advance(3600);
    assert_repeated(
        shop.call(&mandate, "unchecked", "a", &booking(json!({})))
            .await,
        AttemptState::Confirmed,
    );
    assert!(matches!(
        shop.book(&mandate, "b").await,
        Err(Error::Ended(_))
    ));
    assert_eq!(shop.done(), 1);
}

#[tokio::test]
async fn a_request_repeated_byte_for_byte_gets_its_409_and_another_operation_a_conflict() {
    let shop = Shop::new().await;
    let mandate = shop.mandate(json!({})).await;
    let request = shop
        .raw(&mandate, "confirm", &booking(json!({"action": "hold"})))
        .await
        .header("idempotency-key", "a");
    Reply::of(request.try_clone().unwrap()).await.expect(200);
    Reply::of(request)
        .await
        .assert_error(409, "already_attempted");
    assert!(matches!(
        shop.book(&mandate, "a").await,
        Err(Error::KeyConflict(_))
    ));
    assert_eq!(shop.done(), 1);
}

#[tokio::test]
async fn an_effect_without_an_idempotency_key_is_told_so() {
    let shop = Shop::new().await;
    let mandate = shop.mandate(json!({})).await;
    let reply = Reply::of(shop.raw(&mandate, "confirm", &booking(json!({}))).await).await;
    reply.assert_error(400, "invalid_request");
    assert!(reply.string("error_description").contains("idempotency"));
    assert_eq!(shop.done(), 0);
}

#[tokio::test]
async fn twenty_workers_book_once() {
    let shop = Shop::new().await;
    let mandate = shop.mandate(json!({})).await;
    let keys: Vec<_> = (0..20).map(|worker| format!("key-{worker}")).collect();
    let answers =
        futures_util::future::join_all(keys.iter().map(|key| shop.book(&mandate, key))).await;
    let lost = answers
        .iter()
        .filter(|answer| matches!(answer, Err(Error::Refused(_) | Error::Ended(_))));
    assert_eq!((shop.done(), lost.count()), (1, 19), "{answers:?}");
}
