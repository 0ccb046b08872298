//! An unreadable row fails the requests that need it, and no others.

use futures_util::future::join_all;
use reqwest::Method;
use serde_json::json;

use super::sql::Sql;
use crate::support::{Held, Reply, World, booking, hotel};

/// An introspection, a refresh and a search at the gate, sent together.
async fn statuses(node: &World, held: &Held) -> [u16; 3] {
    let (held, hotels) = (held.on(node), node.hotels());
    let introspection = hotels
        .api(Method::POST, "/introspect")
        .form(&[("token", &held.access)]);
    let search = booking(json!({"action": "search"}));
    let replies = tokio::join!(
        Reply::of(introspection),
        held.try_refresh(&[]),
        hotels.attempt(&held, &search)
    );
    <[Reply; 3]>::from(replies).map(|reply| reply.status)
}

#[tokio::test]
async fn requests_that_share_a_round_with_an_unreadable_row_succeed() {
    for damage in [
        "UPDATE delegations SET record = '{' WHERE id = '{delegation}'",
        "UPDATE ledgers SET record = '[1]' WHERE delegation_id = '{delegation}'",
        "UPDATE grants SET record = '' WHERE id = '{grant}'",
        "UPDATE tokens SET record = 'x' WHERE record LIKE '%{delegation}%'",
        "UPDATE clients SET record = '{}' WHERE id = 'booker'",
    ] {
        let world = World::new().await;
        let sound = world.approve(hotel(json!({}))).await;
        let damaged = world
            .approve(hotel(json!({})))
            .await
            .hand_off("booker", json!({}))
            .await;
        assert_eq!(statuses(&world, &damaged).await, [200, 200, 201]);
        let damage = damage
            .replace("{delegation}", &damaged.delegation)
            .replace("{grant}", &damaged.grant);
        Sql::connect(&world.database.url).await.run(&damage).await;

        let node = world.another_node().await;
        let calls =
            (0..20).map(|turn| statuses(&node, if turn % 2 == 0 { &sound } else { &damaged }));
        for pair in join_all(calls).await.chunks(2) {
            assert_eq!(pair, [[200, 200, 201], [503; 3]], "{damage}");
        }
        // Its person can still be rid of it.
        assert!(
            node.command(&["user", "disable", "alice"])
                .await
                .status
                .success(),
            "{damage}"
        );
    }
}

#[tokio::test]
async fn an_unreadable_attempt_keeps_no_other_from_turning_unknown() {
    let world = World::new().await;
    let mut attempts = Vec::new();
    for _ in 0..2 {
        let held = world.approve(hotel(json!({}))).await;
        attempts.push(
            world
                .hotels()
                .attempt(&held, &booking(json!({})))
                .await
                .string("attempt_id"),
        );
    }
    let mut sql = Sql::connect(&world.database.url).await;
    sql.run(&format!(
        "UPDATE attempts SET record = '' WHERE id = '{}'",
        attempts[0]
    ))
    .await;
    world.advance(200);
    let marked = mandated::authority::settle::mark_overdue(&world.app.authority).await;
    assert!(marked.is_err());
    assert_eq!(
        sql.texts("SELECT state FROM attempts ORDER BY id").await,
        ["pending", "unknown"]
    );
}

#[tokio::test]
async fn a_write_that_the_database_refuses_fails_no_other_in_its_batch() {
    let world = World::new().await;
    let store = &world.app.store;
    let person = |name: &str| mandated::grant::Person {
        id: mandated::grant::PersonId::generate(),
        name: name.to_owned(),
        created_at: world.now(),
        disabled: false,
    };
    // Each is in the writer's queue before the writer runs. The name `alice` is taken.
    let people = ["carol", "alice", "dave"].map(person);
    let results = join_all(
        people
            .iter()
            .map(|person| store.write(|tx| tx.insert_person(person, None))),
    )
    .await;
    assert_eq!(
        Vec::from_iter(results.iter().map(Result::is_ok)),
        [true, false, true]
    );
    assert_eq!(world.database.count("people").await, 4);
}
