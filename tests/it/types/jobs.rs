//! The built-in types, each in the job that it is for.

use super::*;
use crate::gate::{fixtures::granted, person};
use crate::support::{booking, hotel};

#[tokio::test]
async fn a_round_trip_is_one_fare_and_no_other_flight_passes() {
    let (world, office) = office(&[("flight_itinerary", &["purchase"])], Vec::new()).await;
    let at = |day, hour| format!("2030-03-0{day}T{hour}:00:00+01:00");
    let window = |from, to, day| json!({"origins": [from], "destinations": [to], "depart_after": at(day, "06"), "arrive_before": at(day, "23"), "max_stops": 0});
    let terms = json!({
        "limits": {"count": {"purchase": 1}, "total": eur("400")},
        "legs": [window("BER", "MAD", 1), window("MAD", "BER", 5)],
        "max_passengers": 1, "cabins": ["economy"], "refundable": "any", "flights": "any",
    });
    let asked = entry("flight_itinerary", OFFICE, &["purchase"], terms);
    let (page, held) = consent(&world, json!([asked])).await;
    assert_says(
        &page,
        &["exactly 2 legs", "Leg 1: From BER", "Leg 2: To BER"],
    );

    let leg = |from, to, day| json!({"origin": from, "destination": to, "departs_at": at(day, "09"), "arrives_at": at(day, "12"), "stops": 0});
    let fare = |legs| {
        let facts = json!({"legs": legs, "passengers": 1, "cabin": "economy", "total": eur("380")});
        operation("flight_itinerary", "purchase", facts)
    };
    let one_way = office
        .attempt(&held, &fare(json!([leg("MAD", "BER", 3)])))
        .await;
    one_way.assert_only(&["term_violated legs"], "change_operation");
    let late = office
        .attempt(
            &held,
            &fare(json!([leg("BER", "MAD", 1), leg("MAD", "BER", 6)])),
        )
        .await;
    assert_eq!(
        late.json["authorization_details"][0]["legs"][1]["arrive_before"],
        at(6, "12")
    );
    office
        .complete(
            &held,
            &fare(json!([leg("BER", "MAD", 1), leg("MAD", "BER", 5)])),
        )
        .await;
    let receipt = world
        .alice()
        .await
        .open(&format!("/account/grants/{}/receipt", held.grant))
        .await;
    assert_says(&receipt, &["Leg 2: Departs"]);
}

#[tokio::test]
async fn a_charge_at_the_property_is_put_to_the_person_with_the_name_of_the_hotel() {
    let (world, held, hotels) = granted(hotel(json!({}))).await;
    let due = json!({"currency": "AED", "amount": "20.00"});
    let stay = booking(
        json!({"facts": {"city": "BERLIN", "hotel": "Creek View", "due_at_property": due}}),
    );
    let asking = hotels.attempt(&held, &stay).await;
    asking.assert_only(&["approval_required"], "ask_person");
    let link = asking.json["reasons"][0]["approval_uri"].as_str().unwrap();
    assert_says(
        &world.alice().await.open(link).await,
        &["Creek View", "AED 20.00"],
    );
    person::answer(&world, &asking, "approve").await;
    let attempt = hotels
        .say(&hotels.admit(&held, &stay).await, "confirmed")
        .await;
    assert_eq!(
        (
            &attempt["facts"]["hotel"],
            &attempt["facts"]["due_at_property"]
        ),
        (&json!("Creek View"), &due)
    );
}

#[tokio::test]
async fn mail_goes_only_to_the_domain_and_can_be_read_after_the_last_message() {
    let (world, office) = office(&[("email", &["read", "send"])], Vec::new()).await;
    let terms = json!({"limits": {"count": {"send": 1}}, "folders": ["Inbox"], "recipient_domains": ["example.com"]});
    let (page, held) = consent(
        &world,
        json!([entry("email", OFFICE, &["read", "send"], terms)]),
    )
    .await;
    assert_says(&page, &["Only to addresses at example.com"]);
    assert!(!page.text().contains("It ends sooner"));

    let send = |to| operation("email", "send", json!({"recipients": to}));
    let leak = office
        .attempt(
            &held,
            &send(["ada@example.com", "eve@example.com.evil.test"]),
        )
        .await;
    leak.assert_only(&["term_violated recipient_domains"], "change_operation");
    office
        .complete(&held, &send(["ada@example.com", "Bob@EXAMPLE.com"]))
        .await;
    office
        .admit(
            &held,
            &operation("email", "read", json!({"folder": "INBOX"})),
        )
        .await;
    let again = office
        .attempt(&held, &send(["ada@example.com", "bob@example.com"]))
        .await;
    again.assert_only(&["limit_reached limits.count"], "ask_person");
}

#[tokio::test]
async fn the_transfer_of_rfc_9396_is_made_once_and_can_then_be_followed() {
    let actions = ["initiate", "status", "cancel"];
    let (world, bank) = office(&[("payment_initiation", &actions)], Vec::new()).await;
    let payment = json!({
        "instructedAmount": {"currency": "EUR", "amount": "123.50"},
        "creditorName": "Merchant A",
        "creditorAccount": {"iban": "DE02100100109307118603"},
        "remittanceInformationUnstructured": "Ref Number Merchant",
    });
    let common = json!({"type": "payment_initiation", "actions": actions, "locations": [OFFICE]});
    let (page, held) = consent(&world, json!([merged(&common, &payment)])).await;
    assert_eq!(page.texts(".price-amount"), ["EUR 123.50"]);
    assert_says(
        &page,
        &[
            "Make this one transfer",
            "Make the transfer once",
            "DE02100100109307118603",
        ],
    );
    assert!(!page.text().contains("own words"));

    let act = |action| operation("payment_initiation", action, payment.clone());
    bank.complete(&held, &act("initiate")).await;
    bank.attempt(&held, &act("initiate"))
        .await
        .assert_refused("limit_reached");
    bank.admit(&held, &act("status")).await;
}
