//! What the log holds, and what it never holds.

use base64::Engine;
use reqwest::Method;
use serde_json::{Value, json};

use super::process::Process;
use super::sql::Sql;
use crate::support::{PASSWORD, Reply, SECRET, VERIFIER, World, booking, hotel};

#[tokio::test]
async fn the_most_verbose_log_holds_no_token_secret_or_booking_detail() {
    let world = World::new().await;
    let closed = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let webhook = format!(
        "[webhook]\nurl = 'http://{}/hook-secret'\nsecret = 'whsec_{SECRET}'\n",
        closed.local_addr().unwrap()
    );
    tokio::spawn(async move { while closed.accept().await.is_ok() {} });
    let process = Process::with(&world, "export RUST_LOG=trace", |text| text + &webhook).await;
    let (node, hotels) = (&process.world, process.world.hotels());

    world.retire().await;
    let root = node.approve(hotel(json!({}))).await;
    let booker = root.hand_off("booker", json!({})).await;
    let refreshed = booker.refreshed(&[]).await;
    assert!(hotels.is_active(&refreshed).await);
    let elsewhere = booking(json!({"facts": {"city": "Potsdam"}}));
    hotels.attempt(&booker, &elsewhere).await.expect(403);
    let body = hotels.body(&booker, &booking(json!({})));
    let id = hotels
        .post("/gate/attempts", &body)
        .await
        .string("attempt_id");
    let outcome = json!({"state": "confirmed", "reference": "REF-7Q2"});
    hotels.report(&id, outcome).await.expect(200);
    root.receipt().await.expect(200);

    // Mistakes that put secrets where they do not belong.
    let malformed = json!({"token": [root.access], "operation": "Potsdam"});
    hotels.post("/gate/attempts", &malformed).await.expect(400);
    let route = format!("/{0}?access_token={0}", root.access);
    assert_eq!(node.get(&route).await.status, 404);
    let swapped = node
        .http
        .post(node.url("/token"))
        .basic_auth(SECRET, Some("hotels"));
    Reply::of(swapped).await.expect(401);
    root.withdraw().await.expect(200);
    process
        .logged(|line| line["message"] == "a webhook was not delivered")
        .await;

    let mut sql = Sql::connect(&world.database.url).await;
    sql.run("UPDATE attempts SET record = '\"Potsdam\"'").await;
    root.receipt().await.expect(503);

    process.terminate().await;
    let (_, log) = process.ended().await;
    assert!(log.contains(r#""route":"gate_attempts""#), "{log}");
    let basic = base64::engine::general_purpose::STANDARD.encode(format!("hotels:{SECRET}"));
    let held = [&root, &booker, &refreshed].into_iter();
    let tokens = held.flat_map(|held| [held.access.as_str(), &held.refresh]);
    let sent = [&body["dpop"]["proof"], &body["idempotency_key"]].map(|v| v.as_str().unwrap());
    let secrets = [SECRET, PASSWORD, VERIFIER, &basic, "hook-secret", "eyJ"];
    let details = ["Berlin", "Potsdam", "CityCube", "REF-7Q2", "EUR"];
    for private in tokens.chain(sent).chain(secrets).chain(details) {
        assert!(!log.contains(private), "{private} is in {log}");
    }
}

#[tokio::test]
async fn an_error_is_logged_with_the_id_of_its_request() {
    let world = World::new().await;
    let process = Process::start(&world).await;
    let mut sql = Sql::connect(&world.database.url).await;
    sql.run("ALTER TABLE state RENAME TO gone").await;

    let introspect = process.world.hotels().api(Method::POST, "/introspect");
    let reply = Reply::of(introspect.form(&[("token", "any")])).await;
    reply.expect(503);
    let is_its = |line: &Value| line["request_id"] == reply.header("x-request-id");
    let line = process.logged(is_its).await;
    assert_eq!(line["level"], "ERROR");
    assert!(line["cause"].as_str().unwrap().contains("state"), "{line}");
}
