//! What a receipt keeps, and that a signed one can be checked offline.

use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::*;
use reqwest::Method;
use serde_json::{Value, json};

use super::fixtures::*;
use crate::support::{Reply, World, eur, hotel, merged};

#[tokio::test]
async fn a_receipt_keeps_apart_what_was_approved_checked_reported_and_not_verified() {
    let (_world, first, hotels) = granted(hotel(json!({}))).await;
    let root = first
        .amended_to(json!([hotel(json!({"refund_methods": "any"}))]))
        .await;
    let booker = root.hand_off("booker", json!({})).await;
    hotels.attempt(&booker, &stay(380)).await.expect(403);
    let chatty = merged(
        &stay(330),
        &json!({"facts": {"guest_notes": "Allergic to nuts"}}),
    );
    hotels.complete(&booker, &chatty).await;

    let receipt = root.receipt().await.expect(200);
    assert_eq!(receipt["state"], "completed");
    for (version, held) in [&first, &root].into_iter().enumerate() {
        let (version, entries) = (
            &receipt["versions"][version],
            &held.response["authorization_details"],
        );
        let hash = digest(&SHA256, &serde_json_canonicalizer::to_vec(entries).unwrap());
        assert_eq!(version["authorization_details"], *entries);
        assert_eq!(
            version["hash"],
            hash.as_ref()
                .iter()
                .map(|byte| format!("{byte:02x}"))
                .collect::<String>()
        );
    }
    let helper = &receipt["delegation"]["children"][0];
    assert_eq!(
        helper["authorization_details"][0]["task"],
        "Help with the room"
    );

    let attempt = &receipt["attempts"][0];
    assert_eq!(
        json!([attempt["actor"], attempt["service"], attempt["reference"]]),
        json!(["booker", "hotels", "R-1"])
    );
    assert_eq!(attempt["facts"]["total"], eur("990.00"));
    for unused in ["guest_notes", "refund_method"] {
        assert!(attempt["facts"].get(unused).is_none(), "{unused}");
    }
    assert_eq!(
        receipt["refusals"][0]["reasons"][0]["term"],
        "max_nightly_price"
    );
    assert_eq!(
        receipt["data"],
        json!({"read": [], "use": [], "disclose": ["person.name"]})
    );
    assert_eq!(receipt["remaining"]["hotel_booking"]["total"], eur("60.00"));
    assert!(
        receipt["not_verified"]
            .to_string()
            .contains("as each service stated them")
    );
    assert!(!receipt.to_string().contains(&booker.access));
}

#[tokio::test]
async fn a_sub_agents_receipt_shows_nothing_that_it_was_not_given() {
    let world = World::new().await;
    let root = world
        .agent("trip-agent")
        .consent(&json!([hotel(json!({})), flight(json!({}))]), &[])
        .await;
    let searcher = root.hand_off("searcher", json!({})).await;
    world.hotels().admit(&root, &stay(330)).await;
    let receipt = searcher.receipt().await;
    assert_eq!(
        receipt.json["versions"][0]["hash"],
        root.receipt().await.json["versions"][0]["hash"]
    );
    for hidden in [
        "flight_booking",
        "max_nightly_price",
        "990.00",
        "Berlin conference",
    ] {
        assert!(
            !receipt.text.contains(hidden),
            "{hidden} is in {}",
            receipt.text
        );
    }
}

#[tokio::test]
async fn a_signed_receipt_verifies_offline_and_a_changed_one_does_not() {
    let (world, root, hotels) = granted(hotel(json!({}))).await;
    hotels.complete(&root, &stay(330)).await;
    let request = root.agent.api(
        Method::GET,
        &format!("/delegations/{}/receipt", root.delegation),
    );
    let signed = Reply::of(request.header("accept", "application/jwt")).await;
    assert_eq!(signed.header("content-type"), "application/jwt");

    let (keys, folder) = (world.get("/jwks").await.text, tempfile::tempdir().unwrap());
    let verify = async |receipt: &str, keys: &str| {
        std::fs::write(folder.path().join("receipt.jwt"), receipt).unwrap();
        std::fs::write(folder.path().join("jwks.json"), keys).unwrap();
        let mut command = tokio::process::Command::new(env!("CARGO_BIN_EXE_mandated"));
        command.current_dir(&folder).args([
            "receipt",
            "verify",
            "receipt.jwt",
            "--jwks",
            "jwks.json",
        ]);
        let output = command.output().await.unwrap();
        assert_eq!(output.status.success(), !output.stdout.is_empty());
        serde_json::from_slice::<Value>(&output.stdout).ok()
    };
    let undated = |receipt: Value| merged(&receipt, &json!({"iat": null}));
    let saved = format!("\u{feff}{}\r\n", signed.text);
    assert_eq!(
        verify(&saved, &keys).await.map(undated),
        Some(undated(root.receipt().await.json))
    );

    let claims = signed.text.split('.').nth(1).unwrap();
    let cheaper = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(claims).unwrap())
        .unwrap()
        .replace("990.00", "99.00");
    assert_eq!(
        verify(
            &signed
                .text
                .replace(claims, &BASE64_URL_SAFE_NO_PAD.encode(cheaper)),
            &keys
        )
        .await,
        None
    );
    let strangers = json!({"keys": [root.agent.key.public()]}).to_string();
    assert_eq!(verify(&signed.text, &strangers).await, None);

    // The same key signs access tokens.
    let at_inns = world
        .approve(hotel(json!({"locations": [crate::support::INNS]})))
        .await;
    assert_eq!(verify(&at_inns.access, &keys).await, None);
}
