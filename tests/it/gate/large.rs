//! Lists that are longer than one query or one piece of a response come whole, and in order.

use futures_util::future::join_all;
use mandated::jose::{self, KeySet};
use mandated::wire::{Receipt, Status, Withdrawal};
use reqwest::Method;
use serde_json::{Value, json};

use super::fixtures::*;
use crate::support::{Reply, merged};

const COUNT: usize = 150;

/// Whether `document` has exactly the members of its wire type.
fn assert_is<T: serde::Serialize + serde::de::DeserializeOwned>(document: &Value) {
    assert_eq!(
        &json!(serde_json::from_value::<T>(document.clone()).unwrap()),
        document
    );
}

#[tokio::test]
async fn a_large_branch_is_listed_whole_in_its_status_receipts_and_withdrawal() {
    let (world, root, hotels) = granted(merged(
        &rooms(COUNT as u64, "100000"),
        &json!({"limits": {"calls": null, "attempts": null}}),
    ))
    .await;
    let narrowing = json!([{"type": "hotel_booking"}]);
    let book = async |_| {
        let child = root.agent.held(&root.try_narrow(&narrowing).await);
        let grandchild = root.agent.held(&child.try_narrow(&narrowing).await);
        (
            grandchild.delegation.clone(),
            hotels.admit(&grandchild, &stay(10)).await,
        )
    };
    let (mut leaves, mut attempts): (Vec<_>, Vec<_>) =
        join_all((0..COUNT).map(book)).await.into_iter().unzip();
    attempts.sort();
    leaves.sort();

    let (status, receipt) = (
        root.status().await.expect(200),
        root.receipt().await.expect(200),
    );
    assert_is::<Status>(&status);
    assert_is::<Receipt>(&receipt);
    assert_eq!(each(&status["attempts"], "attempt_id"), json!(attempts));
    assert_eq!(
        (&receipt["attempts"], &receipt["delegation"]["children"]),
        (&status["attempts"], &status["children"])
    );
    let children = status["children"].as_array().unwrap().iter();
    let mut listed: Vec<_> = children
        .map(|child| child["children"][0]["delegation_id"].as_str().unwrap())
        .collect();
    listed.sort_unstable();
    assert_eq!(listed, leaves);

    let route = format!("/delegations/{}/receipt", root.delegation);
    let signed = Reply::of(
        root.agent
            .api(Method::GET, &route)
            .header("accept", "application/jwt"),
    )
    .await;
    let keys: KeySet = serde_json::from_value(world.get("/jwks").await.expect(200)).unwrap();
    let claims: Value = jose::verify(&signed.text, &keys, Some("receipt+jwt")).unwrap();
    assert_eq!(claims["attempts"], receipt["attempts"]);

    let withdrawal = root.withdraw().await.expect(200);
    assert_is::<Withdrawal>(&withdrawal);
    assert_eq!(
        withdrawal["stopped"].as_array().unwrap().len(),
        2 * COUNT + 1
    );
    assert_eq!(withdrawal["in_flight"], status["attempts"]);
    let after = root.status().await.expect(200);
    assert_eq!(
        after["children"][COUNT - 1]["children"][0]["withdrawn"],
        after["withdrawn"]
    );
}
