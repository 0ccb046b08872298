//! A refusal gives every reason, a next step, and what to ask for where asking can help.

use serde_json::{Value, json};

use super::fixtures::*;
use super::person;
use crate::support::{Reply, World, eur, hotel, merged};

fn remedy(refusal: &Reply) -> Value {
    refusal.expect(403)["authorization_details"].clone()
}

#[tokio::test]
async fn a_refusal_gives_every_reason_with_its_values() {
    let (_world, root, hotels) = granted(hotel(json!({}))).await;
    let patch = json!({"facts": {"rooms": 2, "refund_method": null}, "data": {"disclose": ["person.passport"]}});
    let refusal = hotels.attempt(&root, &merged(&stay(380), &patch)).await;
    let causes = [
        "term_violated max_rooms",
        "term_violated max_nightly_price",
        "missing_fact refund_methods",
        "data_not_granted data.disclose",
        "limit_reached limits.total",
    ];
    refusal.assert_only(&causes, "change_operation");
    let values = |at: usize| {
        json!([
            refusal.json["reasons"][at]["allowed"],
            refusal.json["reasons"][at]["actual"]
        ])
    };
    assert_eq!(values(0), json!([1, 2]));
    assert_eq!(values(4), json!([eur("1050.00"), eur("1140.00")]));
    assert_eq!(
        remedy(&refusal),
        Value::Null,
        "no grant makes up for a missing fact"
    );
}

#[tokio::test]
async fn an_agent_waits_for_a_pending_booking_and_does_not_ask_for_a_second() {
    let (_world, root, hotels) = granted(hotel(json!({"limits": {"concurrent": 2}}))).await;
    hotels.admit(&root, &stay(100)).await;
    let refusal = hotels.attempt(&root, &stay(100)).await;
    refusal.assert_only(&["limit_reached limits.count"], "wait");
    assert_eq!(remedy(&refusal), Value::Null);
}

#[tokio::test]
async fn approving_the_remedy_lets_the_operation_pass() {
    let world = World::new().await;
    let hotels = world.hotels();
    let plain = || hotel(json!({}));
    let with = |patch| merged(&stay(330), &patch);
    let holding = |limits| {
        hotel(
            json!({"actions": ["hold"], "limits": merged(&json!({"count": {"book": null}}), &limits)}),
        )
    };
    let far =
        json!({"position": {"lat": 52.6, "lon": 13.4}, "rooms": 2, "refund_method": "voucher"});
    let strict =
        json!({"cancellable_until": "2027-03-01T00:00:00Z", "cancellation_fee": eur("25")});
    let uneven = json!({"required_charges": eur("100"), "total": eur("1090")});
    // The entry, what has been done under it, and what is refused.
    let cases = [
        (plain(), vec![], stay(380)),
        (plain(), vec![], with(json!({"facts": far}))),
        (plain(), vec![], with(json!({"facts": strict}))),
        (plain(), vec![], with(json!({"facts": uneven}))),
        (
            plain(),
            vec![],
            with(
                json!({"facts": {"city": "Potsdam", "check_in": "2027-04-01", "check_out": "2027-04-04"}}),
            ),
        ),
        (
            plain(),
            vec![],
            with(json!({"data": {"disclose": ["person.passport"]}})),
        ),
        (plain(), vec![hold(330), hold(330)], hold(330)),
        (rooms(2, "1050"), vec![stay(330)], stay(330)),
        (
            hotel(json!({"limits": {"calls": 1, "attempts": 1}})),
            vec![hold(330)],
            stay(330),
        ),
        (holding(json!({})), vec![], stay(380)),
        (
            holding(json!({"calls": 1, "attempts": 1})),
            vec![hold(330)],
            stay(330),
        ),
        (holding(json!({})), vec![hold(330), hold(330)], stay(330)),
    ];
    for (at, (entry, done, refused)) in cases.into_iter().enumerate() {
        let root = world.approve(entry).await;
        for operation in &done {
            hotels.complete(&root, operation).await;
        }
        let refusal = hotels.attempt(&root, &refused).await;
        assert!(remedy(&refusal).is_array(), "case {at}: {}", refusal.text);
        let retry = hotels
            .attempt(&root.amended_to(remedy(&refusal)).await, &refused)
            .await;
        assert_eq!(retry.status, 201, "case {at}: {}", retry.text);
    }
}

#[tokio::test]
async fn a_sub_agents_remedy_covers_what_the_rest_of_the_tree_has_used() {
    let (_world, root, hotels) = granted(rooms(3, "3000")).await;
    let limits = json!({"count": {"book": 1}, "total": eur("1200")});
    let booker = root.hand_off("booker", json!({"limits": limits})).await;
    hotels.complete(&root, &stay(330)).await;
    let refusal = hotels.attempt(&booker, &stay(380)).await;
    hotels
        .admit(&root.amended_to(remedy(&refusal)).await, &stay(380))
        .await;
}

#[tokio::test]
async fn a_remedy_leaves_the_terms_of_a_first_effect_for_the_agent_to_state() {
    let world = World::new().await;
    let root = world
        .approve(hotel(json!({"actions": ["search"], "limits": null})))
        .await;
    let hotels = world.hotels();
    let refusal = hotels.attempt(&root, &stay(330)).await;
    refusal.assert_only(&["action_not_granted"], "ask_person");

    let mut wanted = remedy(&refusal);
    for problem in root
        .agent
        .push(&wanted, &replacing(&root))
        .await
        .expect(400)["problems"]
        .as_array()
        .unwrap()
    {
        assert_eq!(problem["code"], "missing");
        let term = problem["path"]
            .as_str()
            .unwrap()
            .strip_prefix("/0/")
            .unwrap();
        wanted[0][term] = hotel(json!({}))[term].clone();
    }
    hotels
        .admit(&root.amended_to(wanted).await, &stay(330))
        .await;
}

#[tokio::test]
async fn no_remedy_is_offered_that_a_ceiling_would_refuse() {
    let (world, root, hotels) = granted(hotel(json!({}))).await;
    let searcher = root.hand_off("searcher", json!({})).await;
    assert_eq!(
        remedy(&hotels.attempt(&searcher, &stay(330)).await),
        Value::Null
    );

    let actions = ["search", "hold", "book"];
    let ceiling =
        json!([{"type": "hotel_booking", "actions": actions, "max_nightly_price": eur("360")}]);
    person::set_ceiling(&world, "alice", "trip-agent", ceiling).await;
    assert_eq!(
        remedy(&hotels.attempt(&root, &stay(361)).await),
        Value::Null
    );
    assert_eq!(
        remedy(&hotels.attempt(&root, &stay(360)).await)[0]["max_nightly_price"],
        eur("360.00")
    );
}

#[tokio::test]
async fn repeated_refusals_are_one_record_with_a_count() {
    let (world, root, hotels) = granted(rooms(1, "5000")).await;
    let (booker, other) = (
        root.hand_off("booker", json!({})).await,
        world.another_node().await.hotels(),
    );
    for nightly in 351..356 {
        hotels.attempt(&booker, &stay(nightly)).await.expect(403);
        other.attempt(&booker, &stay(nightly)).await.expect(403);
        let made_up = json!({"type": "hotel_booking", "action": format!("action_{nightly}")});
        hotels.attempt(&root, &made_up).await.expect(403);
        world.advance(10);
    }
    let refusals = root.receipt().await.expect(200)["refusals"].clone();
    let of = |actor: &str| {
        refusals
            .as_array()
            .unwrap()
            .iter()
            .find(|record| record["actor"] == actor)
            .unwrap()
    };
    assert_eq!(
        (&of("booker")["count"], &of("trip-agent")["count"]),
        (&json!(10), &json!(5))
    );
    assert!(of("booker")["first_at"].as_str() < of("booker")["last_at"].as_str());
    assert_eq!(world.database.count("refusals").await, 2);
    assert_eq!(
        booker.receipt().await.json["refusals"],
        json!([of("booker")])
    );
}
