//! Grants, receipts, unknown attempts and the audit trail.

use mandated::clock::Seconds;
use mandated::grant::{Event, EventKind};
use reqwest::Method;
use serde_json::{Value, json};

use super::{Admin, column, run, run_in, unknown_booking, verify};
use crate::support::{Reply, World, booking, eur, hotel};

#[tokio::test]
async fn grants_are_found_and_withdrawn_by_id_agent_and_person() {
    let admin = Admin::new().await;
    let (world, hotels) = (&admin.world, admin.world.hotels());
    let first = world.approve(hotel(json!({}))).await;
    let second = world.approve(hotel(json!({}))).await;
    let booker = second.hand_off("booker", json!({})).await;
    let third = world
        .agent("pocket")
        .consent(&json!([hotel(json!({}))]), &[])
        .await;
    let ids = async |query: &str| admin.column(&format!("/grants?{query}"), "id").await;

    assert_eq!(
        ids("person=alice").await,
        [&*third.grant, &second.grant, &first.grant]
    );
    assert!(ids("person=bob").await.is_empty());
    assert_eq!(ids("agent=booker&person=alice").await, [&*second.grant]);
    let next = admin.get("/grants?limit=2").await.string("next");
    assert_eq!(ids(&format!("after={next}")).await, [&*first.grant]);
    admin
        .get("/grants?agent=boker")
        .await
        .assert_error(404, "not_found");

    let withdrawal = admin
        .delete(&format!("/grants/{}", first.grant))
        .await
        .expect(200);
    assert_eq!(withdrawal["stopped"], json!([first.delegation]));
    assert!(!hotels.is_active(&first).await);
    assert_eq!(first.status().await.json["withdrawn"]["cause"], "operator");
    assert_eq!(admin.event("delegation.withdrawn").await["by"], "token:ops");

    run(world, "grant withdraw --agent booker").await.ok();
    assert!(!hotels.is_active(&booker).await && hotels.is_active(&second).await);
    admin.delete("/people/alice/grants").await.expect(204);
    assert!(!hotels.is_active(&second).await && !hotels.is_active(&third).await);
    assert!(ids("").await.is_empty());
    let ended = run(world, "grant list --ended --json").await.json();
    assert_eq!(column(&ended, "state"), ["withdrawn"; 3]);
}

#[tokio::test]
async fn an_unknown_attempt_is_settled_once_and_the_receipt_says_so() {
    let admin = Admin::new().await;
    let world = &admin.world;
    let (held, attempt) = unknown_booking(world).await;
    assert_eq!(
        admin.column("/attempts?service=hotels", "attempt_id").await,
        [&*attempt]
    );
    assert!(
        admin
            .column("/attempts?service=inns", "attempt_id")
            .await
            .is_empty()
    );
    assert!(run(world, "attempt list").await.ok().contains("EUR 990.00"));

    let route = format!("/attempts/{attempt}/settle");
    let settle = |reason| admin.post(&route, json!({"state": "failed", "reason": reason}));
    settle(" ").await.assert_error(400, "invalid_request");
    let (one, other) = tokio::join!(settle("Phoned them"), settle("Phoned them"));
    assert_eq!(
        (one.status.min(other.status), one.status.max(other.status)),
        (200, 409)
    );
    assert_eq!(admin.event("attempt.failed").await["by"], "token:ops");
    assert!(admin.column("/attempts", "attempt_id").await.is_empty());

    let route = format!("/grants/{}/receipt", held.grant);
    let signed = Reply::of(
        admin
            .request(Method::GET, &route)
            .header("accept", "application/jwt"),
    )
    .await;
    let report = &verify(world, &signed.text).await.json()["attempts"][0]["reports"][1];
    assert_eq!(
        (&report["by"], &report["reason"]),
        (&json!("operator"), &json!("Phoned them"))
    );
    world
        .hotels()
        .attempt(&held, &booking(json!({})))
        .await
        .expect(201);
}

#[tokio::test]
async fn a_total_is_typed_as_people_write_it() {
    let world = World::new().await;
    let (_, id) = unknown_booking(&world).await;
    let args = [
        "attempt",
        "settle",
        &id,
        "--state",
        "confirmed",
        "--reason",
        "Invoice",
        "--total",
        "1.000,50 EUR",
        "--json",
    ];
    assert_eq!(
        run_in(world.database.folder(), &args, "").await.json()["total"],
        eur("1000.50")
    );
}

#[tokio::test]
async fn outside_text_does_not_reach_the_terminal_raw() {
    const ODD: &str = "Zoë\u{1b}[2J\u{9b}1m\u{202e}\u{7f}\u{e0041}\nsecond line";
    let world = World::new().await;
    let (held, attempt) = unknown_booking(&world).await;
    let outcome = json!({"state": "confirmed", "reference": ODD});
    world.hotels().report(&attempt, outcome).await.expect(200);

    let show = format!("attempt show {attempt}");
    for line in [
        &show,
        &format!("{show} --json"),
        &format!("receipt show {}", held.grant),
    ] {
        let printed = run(&world, line).await.ok();
        let is_plain = |c: char| matches!(c, '\n' | ' '..='~' | 'ë' | '\u{fffd}');
        assert!(
            printed.contains("Zoë") && printed.chars().all(is_plain),
            "{printed:?}"
        );
        assert!(!printed.contains("\nsecond line"));
    }
    assert_eq!(
        run(&world, &format!("{show} --json")).await.json()["reference"],
        ODD
    );
}

#[tokio::test]
async fn the_audit_trail_streams_whole_and_filters() {
    let admin = Admin::new().await;
    let world = &admin.world;
    let held = world.approve(hotel(json!({}))).await;
    let before = admin.audit("").await;
    let event = || Event::new(EventKind::TokenRevoked, world.now()).agent("worker");
    let recording = world
        .app
        .store
        .write(|tx| (0..1200).for_each(|_| tx.record(event())));
    recording.await.unwrap();
    admin.act("/people/bob/disable").await.expect(200);

    let all = admin.get("/audit").await;
    assert_eq!(all.header("content-type"), "application/jsonl");
    assert_eq!(all.text.lines().count(), before.len() + 1201);
    assert_eq!(run(world, "audit").await.ok(), all.text);

    let kinds = async |query: &str| column(&Value::Array(admin.audit(query).await), "type");
    assert_eq!(
        kinds("person=bob").await,
        ["person.added", "person.disabled"]
    );
    assert_eq!(
        kinds(&format!("grant={}", held.grant)).await,
        ["grant.approved"]
    );
    assert_eq!(kinds("agent=worker&limit=700").await.len(), 700);
    let last = before.last().unwrap()["id"].as_str().unwrap();
    assert_eq!(kinds(&format!("after={last}")).await.len(), 1201);
    let start = before[0]["at"].as_str().unwrap();
    assert_eq!(
        kinds(&format!("since={start}")).await.len(),
        before.len() + 1201
    );
    assert!(
        kinds(&format!("since={}", world.now().plus(60)))
            .await
            .is_empty()
    );
    assert_eq!(admin.event("client.saved").await["by"], "file");
}
