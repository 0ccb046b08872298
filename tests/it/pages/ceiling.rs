use serde_json::json;

use super::*;
use crate::support::{booking, eur};

/// Opens alice's ceiling for an agent, and presses a button after `change`.
async fn set(world: &World, agent: &str, step: &str, change: impl FnOnce(Form) -> Form) -> Page {
    let alice = world.alice().await;
    let page = alice
        .open(&format!("/account/agent/ceiling?id={agent}"))
        .await;
    alice
        .submit(change(page.form(&format!("button[value={step}]"))).set("step", step))
        .await
}

#[tokio::test]
async fn a_lower_ceiling_holds_on_the_very_next_check_and_can_be_lifted() {
    let world = World::new().await;
    let booker = world
        .approve(hotel(json!({})))
        .await
        .hand_off("booker", json!({}))
        .await;
    let actions = async || {
        world.hotels().introspect(&booker.access).await["authorization_details"][0]["actions"]
            .clone()
    };

    let page = set(&world, "trip-agent", "save", |form| {
        form.set("hotel_booking.max_nightly_price", "300 eur")
    })
    .await;
    assert!(
        page.texts("#own li")
            .contains(&"Nightly price: at most EUR 300.00".to_owned())
    );
    assert_eq!(actions().await, json!(["search"]));
    let grant = world
        .alice()
        .await
        .open(&format!("/account/grants/{}", booker.grant))
        .await;
    assert_eq!(
        grant.texts(".notice ul:not(.links) li"),
        ["Hold a room", "Book a room"]
    );

    set(&world, "trip-agent", "remove", |form| form).await;
    assert_eq!(actions().await, json!(["search", "hold", "book"]));
}

#[tokio::test]
async fn the_consent_page_names_what_must_be_lowered() {
    let world = World::new().await;
    let lower = |form| {
        untick(form, "hotel_booking.actions.hold").set("hotel_booking.limits.total", "EUR 900")
    };
    set(&world, "trip-agent", "save", lower).await;
    let asked = Asked::hotel(&world, json!({})).await;
    assert_eq!(
        asked.page.texts("[role=alert] li"),
        ["Hold a room: not allowed", "Total: at most EUR 900.00"]
    );
    assert_eq!(asked.press(|form| form).await.reply.status, 422);

    let review = asked
        .press(|form| untick(form, "0.actions.hold").set("0.limits.total", "900"))
        .await;
    assert_eq!(
        asked.bind(&review).await.response["authorization_details"][0]["limits"]["total"],
        eur("900.00")
    );
}

#[tokio::test]
async fn a_ceiling_can_add_a_confirmation() {
    let world = World::new().await;
    set(&world, "trip-agent", "save", |form| {
        untick(form, "hotel_booking.confirm.book")
    })
    .await;
    let asked = Asked::hotel(&world, json!({})).await;
    assert_says(
        &asked.page,
        &["A ceiling has it ask you each time before it may Book a room"],
    );
    let held = asked.bind(&asked.page).await;
    world
        .hotels()
        .attempt(&held, &booking(json!({})))
        .await
        .assert_refused("approval_required");
}

#[tokio::test]
async fn a_mistake_saves_nothing() {
    let world = World::new().await;
    let wrong =
        |form| untick(form, "hotel_booking.actions.hold").set("hotel_booking.limits.total", "900");
    assert_eq!(
        set(&world, "booker", "save", wrong).await.texts(".error"),
        ["Add the currency, as in EUR 300."]
    );
    let alice = world.alice().await;
    assert_says(
        &alice.open("/account/agent?id=booker").await,
        &["You have set none"],
    );
    assert_eq!(
        alice
            .open("/account/agent/ceiling?id=hotels")
            .await
            .reply
            .status,
        404
    );
}
