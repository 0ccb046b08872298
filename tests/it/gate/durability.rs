//! What the gate has said stays true through crashes, clean-up and a lost store.

use std::process::Stdio;

use futures_util::future::join_all;
use mandated::server::jobs::clean_up;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::fixtures::*;
use crate::support::{eur, hotel, merged};

#[tokio::test]
async fn killing_the_process_undoes_no_withdrawal_reservation_or_spent_proof() {
    let (world, root, _) = granted(hotel(json!({}))).await;
    let booker = root.hand_off("booker", json!({})).await;
    let file = std::fs::read_to_string(world.config_file()).unwrap();
    let listen = format!("listen = '{}'", world.app.config.listen);
    let copy = world.database.folder().join("doomed.toml");
    std::fs::write(&copy, file.replace(&listen, "listen = '127.0.0.1:0'")).unwrap();
    let mut command = tokio::process::Command::new(env!("CARGO_BIN_EXE_mandated"));
    command
        .args(["serve", "--config"])
        .arg(copy)
        .env_remove("RUST_LOG");
    let mut process = command
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let mut log = BufReader::new(process.stderr.take().unwrap()).lines();
    let mut doomed = world.clone();
    doomed.address = loop {
        let line: Value = serde_json::from_str(&log.next_line().await.unwrap().unwrap()).unwrap();
        if let Some(listen) = line["listen"].as_str() {
            break format!("http://{listen}");
        }
    };

    let searched = merged(
        &doomed.hotels().body(&root, &search()),
        &json!({"idempotency_key": null}),
    );
    doomed
        .hotels()
        .post("/gate/attempts", &searched)
        .await
        .expect(201);
    doomed.hotels().admit(&booker, &stay(330)).await;
    booker.on(&doomed).withdraw().await.expect(200);
    process.kill().await.unwrap();

    let hotels = world.another_node().await.hotels();
    assert!(!hotels.is_active(&booker).await);
    hotels
        .post("/gate/attempts", &searched)
        .await
        .assert_refused("bad_proof");
    hotels
        .attempt(&root, &stay(330))
        .await
        .assert_refused("limit_reached");
}

#[tokio::test]
async fn clean_up_leaves_receipts_unresolved_attempts_and_withdrawals() {
    let (world, root, hotels) = granted(hotel(json!({}))).await;
    let narrow = async || {
        root.agent
            .held(&root.try_narrow(&json!([{"type": "hotel_booking"}])).await)
    };
    let (_idle, busy) = (narrow().await, narrow().await);
    let lost = hotels.admit(&busy, &stay(330)).await;
    root.hand_off("booker", json!({}))
        .await
        .withdraw()
        .await
        .expect(200);

    world.advance(365 * 86_400);
    clean_up(&world.app).await.unwrap();
    for table in ["tokens", "proofs", "proof_log", "requests"] {
        assert_eq!(world.database.count(table).await, 0, "{table}");
    }
    let receipt = root.receipt().await.expect(200);
    assert_eq!(
        each(&receipt["delegation"]["children"], "state"),
        json!(["expired", "withdrawn"])
    );
    assert_eq!(receipt["attempts"][0]["state"], "unknown");
    assert_eq!(receipt["remaining"]["hotel_booking"]["total"], eur("60.00"));
    assert_eq!(
        hotels.say(&lost, "confirmed").await["delegation_id"],
        busy.delegation
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn writes_during_clean_up_all_succeed() {
    let (world, root, hotels) = granted(rooms(50, "5000")).await;
    let other = world.another_node().await;
    join_all((0..20).map(|_| root.refreshed(&[]))).await;
    world.advance(1000);
    let root = root.refreshed(&[]).await;
    let write = async |n: usize| match n % 5 {
        0 => clean_up(&other.app).await.unwrap(),
        1 => drop(root.refreshed(&[]).await),
        2 => drop(
            root.hand_off("booker", json!({}))
                .await
                .withdraw()
                .await
                .expect(200),
        ),
        _ => drop(hotels.complete(&root, &stay(10)).await),
    };
    join_all((0..50).map(write)).await;
    assert_eq!(root.left().await["total"], eur("4400.00"));
}

#[tokio::test]
async fn without_its_store_the_gate_says_neither_yes_nor_no() {
    let (world, root, hotels) = granted(rooms(2, "2000")).await;
    let id = hotels.admit(&root, &stay(330)).await;
    world.app.store.close().await;
    hotels.attempt(&root, &stay(330)).await.expect(503);
    hotels.check(&root, &stay(330)).await.expect(503);
    hotels
        .report(&id, json!({"state": "failed"}))
        .await
        .expect(503);
    root.withdraw().await.expect(503);
    root.status().await.expect(503);
}
