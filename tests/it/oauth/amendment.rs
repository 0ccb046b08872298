use serde_json::{Value, json};

use super::polling::{enter_code, poll};
use super::{flight, problems};
use crate::support::{Agent, Held, World, booking, eur, hotel};

fn replacing(held: &Held) -> [(&str, &str); 2] {
    [
        ("grant_id", &held.grant),
        ("grant_management_action", "replace"),
    ]
}

fn capped(amount: &str) -> Value {
    json!([hotel(json!({"max_nightly_price": eur(amount)}))])
}

#[tokio::test]
async fn approval_makes_a_version_ends_the_roots_tokens_and_withdraws_only_misfits() {
    let world = World::new().await;
    let (old, hotels) = (world.approve(hotel(json!({}))).await, world.hotels());
    let shorter = json!({"expires_at": old.response["authorization_details"][0]["expires_at"]});
    let onward = json!({"agents": ["searcher"], "max_depth": 1});
    let fits = old
        .hand_off("booker", json!({"max_nightly_price": eur("300")}))
        .await;
    let misfit = old.hand_off("booker", json!({"delegation": onward})).await;
    let below_misfit = misfit.hand_off("searcher", shorter).await;

    let new = old.agent.consent(&capped("320"), &replacing(&old)).await;
    // Tidying up a token that has been replaced must not end its successor.
    old.agent.revoke(&old.refresh).await.expect(200);
    assert_eq!((&new.grant, &new.delegation), (&old.grant, &old.delegation));
    for (held, is_active) in [
        (&new, true),
        (&fits, true),
        (&old, false),
        (&misfit, false),
        (&below_misfit, false),
    ] {
        assert_eq!(hotels.is_active(held).await, is_active);
        assert_eq!(held.try_refresh(&[]).await.status == 200, is_active);
    }
    let versions = new.receipt().await.expect(200)["versions"].clone();
    let cap =
        |version: usize| versions[version]["authorization_details"][0]["max_nightly_price"].clone();
    assert_eq!([cap(0), cap(1)], [eur("350.00"), eur("320.00")]);
}

#[tokio::test]
async fn asking_and_denial_change_nothing() {
    let world = World::new().await;
    let (held, alice) = (world.approve(hotel(json!({}))).await, world.alice().await);
    let page = alice
        .open(&held.agent.link(&capped("400"), &replacing(&held)).await)
        .await;
    assert_eq!(
        alice.decide(&page, "deny").await.returned("error"),
        "access_denied"
    );
    assert!(world.hotels().is_active(&held).await);
    assert_eq!(held.status().await.json["version"], 1);
}

#[tokio::test]
async fn what_was_used_stays_used_and_a_completed_grant_can_go_on() {
    let world = World::new().await;
    let (held, hotels) = (world.approve(hotel(json!({}))).await, world.hotels());
    hotels.complete(&held, &booking(json!({}))).await;
    let dollars =
        serde_json::from_str::<Value>(&capped("350").to_string().replace("EUR", "USD")).unwrap();
    let mut other_type = flight();
    other_type["id"] = "hotel_booking".into();
    for details in [
        json!([flight()]),
        json!([hotel(json!({"id": "fresh"}))]),
        json!([other_type]),
        dollars,
    ] {
        assert_eq!(
            problems(&held.agent.push(&details, &replacing(&held)).await).len(),
            1
        );
    }

    let two = json!([hotel(
        json!({"limits": {"count": {"book": 2}, "total": eur("2000")}})
    )]);
    let held = held.agent.consent(&two, &replacing(&held)).await;
    let left = hotels.introspect(&held.access).await["remaining"]["hotel_booking"].clone();
    assert_eq!(
        (&left["count"]["book"], &left["total"]),
        (&json!(1), &eur("1010.00"))
    );
}

#[tokio::test]
async fn only_the_root_agent_asks_and_only_the_grants_person_answers() {
    let world = World::new().await;
    let held = world.agent("pocket").consent(&capped("350"), &[]).await;
    let with_key = Agent {
        key: held.agent.key.clone(),
        ..world.agent("trip-agent")
    };
    for other in [world.agent("pocket"), with_key] {
        other
            .push(&capped("400"), &replacing(&held))
            .await
            .assert_error(400, "invalid_grant_id");
    }
    for half in replacing(&held) {
        held.agent
            .push(&capped("400"), &[half])
            .await
            .assert_error(400, "invalid_request");
    }
    let link = held.agent.link(&capped("400"), &replacing(&held)).await;
    assert_eq!(
        world.browser().open_as(&link, "bob").await.reply.status,
        404
    );
}

#[tokio::test]
async fn a_withdrawn_or_expired_grant_cannot_be_revived() {
    let world = World::new().await;
    let (held, alice) = (world.approve(hotel(json!({}))).await, world.alice().await);
    let page = alice
        .open(&held.agent.link(&capped("400"), &replacing(&held)).await)
        .await;
    held.withdraw().await.expect(200);
    assert!(
        !alice
            .decide(&page, "approve")
            .await
            .reply
            .header("location")
            .contains("code=")
    );
    assert_eq!(held.status().await.json["version"], 1);
    held.agent
        .push(&capped("400"), &replacing(&held))
        .await
        .assert_error(400, "invalid_grant_id");

    let held = world.approve(hotel(json!({}))).await;
    world.advance(8 * 86_400);
    let later = json!([hotel(
        json!({"expires_at": mandated::clock::Seconds::plus(world.now(), 600)})
    )]);
    held.agent
        .push(&later, &replacing(&held))
        .await
        .assert_error(400, "invalid_grant_id");
}

#[tokio::test]
async fn of_two_amendments_approved_together_one_binds() {
    let world = World::new().await;
    let (held, alice) = (world.approve(hotel(json!({}))).await, world.alice().await);
    let open = async |cap| {
        alice
            .open(&held.agent.link(&capped(cap), &replacing(&held)).await)
            .await
    };
    let (lower, higher) = (open("300").await, open("400").await);
    let answers = <[_; 2]>::from(tokio::join!(
        alice.decide(&lower, "approve"),
        alice.decide(&higher, "approve")
    ));
    assert_eq!(
        answers
            .iter()
            .filter(|page| page.reply.header("location").contains("code="))
            .count(),
        1
    );
    assert_eq!(held.status().await.json["version"], 2);
}

#[tokio::test]
async fn a_public_agent_amends_by_the_device_flow() {
    let world = World::new().await;
    let (held, alice) = (
        world.agent("pocket").consent(&capped("350"), &[]).await,
        world.alice().await,
    );
    let details = capped("380").to_string();
    let params = [
        &replacing(&held)[..],
        &[("authorization_details", &details)],
    ]
    .concat();
    let asked = held.agent.post("/device_authorization", &params).await;
    alice
        .decide(&enter_code(alice, &asked).await, "approve")
        .await;
    let amended = held.agent.held(&poll(&held.agent, &asked).await);
    assert_eq!(amended.grant, held.grant);
    assert_eq!(
        amended.response["authorization_details"][0]["max_nightly_price"],
        eur("380.00")
    );
}
