use serde_json::json;

use super::*;
use crate::support::booking;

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

    let lower = |form: Form| form.set("hotel_booking.max_nightly_price", "300 eur");
    save_ceiling(&world, "trip-agent", lower).await;
    let alice = world.alice().await;
    let page = alice.open("/account/agent?id=trip-agent").await;
    assert!(
        page.texts("#own li")
            .contains(&"Nightly price: at most EUR 300.00".to_owned())
    );
    assert_eq!(actions().await, json!(["search"]));
    assert_says(
        &grant_page(&world, &booker).await,
        &[
            "Your ceiling for Trip planner rules out “Hold a room” and “Book a room”",
            "Nightly price: at most EUR 300.00. In the grant: EUR 350.00.",
        ],
    );

    let form = follow(alice, &page, "Change your ceiling").await;
    let question = follow(alice, &form, "Remove my ceiling").await;
    assert_eq!(actions().await, json!(["search"]));
    confirm(alice, &question).await;
    assert_eq!(actions().await, json!(["search", "hold", "book"]));
}

#[tokio::test]
async fn the_consent_page_names_what_must_be_lowered() {
    let world = World::new().await;
    let lower = |form| {
        untick(form, "hotel_booking.actions.hold").set("hotel_booking.limits.total", "EUR 900")
    };
    save_ceiling(&world, "trip-agent", lower).await;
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
    save_ceiling(&world, "trip-agent", |form| {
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
        try_ceiling(&world, "booker", wrong).await.texts(".error"),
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

#[tokio::test]
async fn what_a_ceiling_would_take_is_shown_before_it_is_saved() {
    let world = World::new().await;
    let root = world.approve(hotel(json!({}))).await;
    let booker = root.hand_off("booker", json!({})).await;
    let no_name = |form| untick(form, "hotel_booking.data.disclose.person.name");
    let paris = |form: Form| form.set("hotel_booking.city", "Paris");
    let dollars = |form: Form| form.set("hotel_booking.limits.total", "USD 5000");
    for (page, loses, setting) in [
        (
            try_ceiling(&world, "trip-agent", no_name).await,
            "every action",
            "Data it may share",
        ),
        (
            try_ceiling(&world, "booker", paris).await,
            "every action",
            "Paris. In the grant: Berlin.",
        ),
        (
            try_ceiling(&world, "booker", dollars).await,
            "“Book a room”",
            "USD 5,000.00. In the grant: EUR 1,050.00.",
        ),
    ] {
        let effects = page.texts("#effects").concat();
        assert!(
            effects.contains(loses) && effects.contains(setting),
            "{effects}"
        );
    }

    // A further change is shown too, and is not saved by the press that was meant for the first.
    let (alice, shown) = (
        world.alice().await,
        try_ceiling(&world, "booker", paris).await,
    );
    let changed = shown.form("[name=step]").set("hotel_booking.city", "Rome");
    assert_says(
        &alice.submit(changed.set("step", "save")).await,
        &["Nothing is saved yet", "Rome"],
    );
    world
        .hotels()
        .attempt(&booker, &booking(json!({})))
        .await
        .expect(201);

    let harmless = |form: Form| form.set("hotel_booking.limits.total", "€5000");
    assert_says(
        &try_ceiling(&world, "booker", harmless).await,
        &["Total: at most EUR 5,000.00", "Change your ceiling"],
    );
}
