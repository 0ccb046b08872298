//! Which operations fit which entries, for every type.

use serde_json::{Value, json};

use super::fixtures::*;
use crate::support::{
    FILES, HOTELS, Held, Service, Setup, World, booking, cases, eur, hotel, merged,
};

#[tokio::test]
async fn the_hotel_cases_are_decided_as_labelled() {
    let world = World::new().await;
    let hotels = world.hotels();
    for case in cases()["gate"].as_array().unwrap() {
        let (name, expected) = (&case["name"], &case["expect"]);
        let root = world
            .approve(hotel(case.get("entry").cloned().unwrap_or(json!({}))))
            .await;
        let reply = hotels
            .attempt(&root, &booking(case["operation"].clone()))
            .await;
        if expected == "allow" {
            assert_eq!(reply.status, 201, "{name}: {}", reply.text);
            continue;
        }
        assert_eq!(reply.status, 403, "{name}: {}", reply.text);
        let meant = |reason: &Value| {
            expected
                .as_object()
                .unwrap()
                .iter()
                .all(|(k, v)| reason[k] == *v)
        };
        assert!(
            reply.json["reasons"].as_array().unwrap().iter().any(meant),
            "{name}: {}",
            reply.text
        );
    }
}

/// Each patch of `base` is refused for that one cause, or passes where the cause is empty. What
/// passes is reported as failed, which leaves the allowance for the next.
async fn decides(service: &Service, held: &Held, base: &Value, cases: &[(Value, &str)]) {
    for (patch, cause) in cases {
        let reply = service.attempt(held, &merged(base, patch)).await;
        let status = if cause.is_empty() { 201 } else { 403 };
        assert_eq!(
            (reply.status, reply.causes().join(", ")),
            (status, cause.to_string()),
            "{patch}"
        );
        if reply.json["state"] == "pending" {
            service.say(&reply.string("attempt_id"), "failed").await;
        }
    }
}

fn fact(name: &str, value: impl Into<Value>) -> Value {
    json!({"facts": {name: value.into()}})
}

#[tokio::test]
async fn a_flight_must_fit_each_term() {
    let world = World::new().await;
    let root = world
        .approve(flight(json!({"flights": ["XA204", "XA206"]})))
        .await;
    let cases = [
        (json!({}), ""),
        (fact("total", inr("18000")), ""),
        (fact("total", inr("18000.01")), "limit_reached limits.total"),
        (fact("total", eur("1")), "term_violated limits.total"),
        (fact("total", inr("-1")), "inconsistent_facts limits.total"),
        (fact("total", Value::Null), "missing_fact limits.total"),
        (fact("origin", "MAA"), "term_violated origins"),
        (fact("destination", "bom"), ""),
        (fact("destination", "PNQ"), "term_violated destinations"),
        (fact("departs_at", "2027-03-09T00:30:00Z"), ""),
        (
            fact("departs_at", "2027-03-09T05:59:59+05:30"),
            "term_violated depart_after",
        ),
        (
            fact("departs_at", "2027-03-09T07:10:00"),
            "inconsistent_facts depart_after",
        ),
        (
            fact("arrives_at", "2027-03-09T12:00:00Z"),
            "term_violated arrive_before",
        ),
        (fact("stops", 1), "term_violated max_stops"),
        (fact("stops", -1), "inconsistent_facts max_stops"),
        (fact("passengers", 2), "term_violated max_passengers"),
        (fact("cabin", "basic_economy"), "term_violated cabins"),
        (fact("refundable", false), "term_violated refundable"),
        (fact("refundable", "true"), "inconsistent_facts refundable"),
        (fact("refundable", Value::Null), "missing_fact refundable"),
        (
            fact("flights", json!(["XA204", "XA999"])),
            "term_violated flights",
        ),
        (fact("flights", json!([])), "missing_fact flights"),
        (json!({"action": "purchase"}), "action_not_granted"),
        (
            json!({"action": "search", "facts": {"cabin": "first", "total": null}}),
            "",
        ),
        (json!({"data": null}), "missing_fact data.disclose"),
        (json!({"data": {"disclose": []}}), ""),
        (
            json!({"data": {"disclose": ["payment.card"]}}),
            "data_not_granted data.disclose",
        ),
        (
            json!({"data": {"use": ["person.name"]}}),
            "data_not_granted data.use",
        ),
    ];
    decides(&world.service("airline"), &root, &fare(json!({})), &cases).await;
}

#[tokio::test]
async fn a_cancellation_is_for_one_booking_and_fee() {
    let (_world, root, hotels) = granted(cancellation(HOTELS, eur("20"))).await;
    let cases = [
        (fact("fee", eur("20.00")), ""),
        (fact("fee", eur("20.01")), "term_violated max_fee"),
        (fact("fee", inr("1")), "term_violated max_fee"),
        (fact("fee", Value::Null), "missing_fact max_fee"),
        (fact("reference", "r-1"), "term_violated reference"),
        (
            json!({"type": "hotel_booking", "action": "book"}),
            "action_not_granted",
        ),
    ];
    decides(&hotels, &root, &cancel(json!({})), &cases).await;
}

#[tokio::test]
async fn reading_using_and_disclosing_data_are_separate() {
    let world = World::new().await;
    let root = world.approve(availability(json!({}))).await;
    let free = ["calendar.availability"];
    let cases = [
        (json!({}), ""),
        (
            json!({"data": {"read": ["calendar.events"]}}),
            "data_not_granted data.read",
        ),
        (
            json!({"data": {"read": [free[0], "mail.messages"]}}),
            "data_not_granted data.read",
        ),
        (
            json!({"data": {"read": ["calendar"]}}),
            "data_not_granted data.read",
        ),
        (json!({"data": {"read": []}}), "missing_fact data.read"),
        (json!({"data": null}), "missing_fact data.read"),
        (json!({"data": {"use": free}}), "data_not_granted data.use"),
        (
            json!({"data": {"disclose": free}}),
            "data_not_granted data.disclose",
        ),
    ];
    decides(&world.service("calendar"), &root, &read(free[0]), &cases).await;
}

#[tokio::test]
async fn a_path_is_compared_by_whole_segments() {
    let world = World::new().await;
    let writing = json!({"limits": {"count": {"write": 1}}});
    let root = world.approve(documents(&["read", "write"], writing)).await;
    let cases = [
        (json!({}), ""),
        (fact("path", "/Documents"), ""),
        (fact("path", "/Documents/a..b"), ""),
        (fact("path", "/Documents2/notes.md"), "term_violated paths"),
        (fact("path", "/documents/notes.md"), "term_violated paths"),
        (fact("path", "/"), "term_violated paths"),
        (
            fact("path", json!(["/Documents/a", "/etc/b"])),
            "term_violated paths",
        ),
        (fact("path", Value::Null), "missing_fact paths"),
        (json!({"action": "read"}), ""),
        (json!({"action": "search"}), "action_not_granted"),
    ];
    let files = world.service("files");
    decides(&files, &root, &file("write", "/Documents/notes.md"), &cases).await;
    for path in [
        "/Documents/../SystemConfig",
        "/Documents/a/..",
        "Documents/a",
        "~/Documents",
        "",
    ] {
        let reply = files.attempt(&root, &file("read", path)).await;
        assert_eq!(reply.expect(403)["reasons"][0]["term"], "paths", "{path}");
    }
}

#[tokio::test]
async fn tools_are_named_and_counted() {
    let world = World::new().await;
    let terms = json!({"tools": ["grep", "list"], "limits": {"calls": 2}});
    let root = world
        .approve(entry("tool_call", FILES, &["call"], terms))
        .await;
    let cases = [
        (json!({}), ""),
        (fact("tool", "delete"), "term_violated tools"),
        (fact("tool", Value::Null), "missing_fact tools"),
        (fact("tool", "list"), ""),
        (json!({}), "limit_reached limits.calls"),
    ];
    let call = json!({"type": "tool_call", "action": "call", "facts": {"tool": "grep"}});
    decides(&world.service("files"), &root, &call, &cases).await;
}

const SUPPLY_ORDER: &str = r#"
name = "supply_order"
label = "Order office supplies"
actions.browse = { class = "read", label = "Look through the catalogue" }
actions.order = { class = "commit", label = "Place orders", priced = true }
terms.categories = { kind = "one_of", fact = "categories", label = "Kinds of goods" }
terms.max_item_price = { kind = "at_most", value = "money", fact = "item_prices", label = "Most for one item", actions = ["order"], allow_any = false }
data = { "office.address" = "Your office address" }
"#;

const SUPPLIES: &str = r#"
types = ["supply_order.toml"]
[[services]]
id = "supplies"
name = "Supplies"
resource = "https://supplies.example"
types = ["supply_order"]
secret = "{secret}"
[[agents]]
id = "buyer"
name = "Buyer"
secret = "{secret}"
redirect_uris = ["http://127.0.0.1/callback"]
ceiling = [{ type = "supply_order", actions = ["browse", "order"] }]
"#;

#[tokio::test]
async fn an_operators_type_is_enforced_as_it_was_when_approved() {
    let files = vec![("supply_order.toml", SUPPLY_ORDER.to_owned())];
    let world = World::start(Setup {
        toml: SUPPLIES.to_owned(),
        files,
        ..Setup::default()
    })
    .await;
    let terms = json!({
        "limits": {"count": {"order": 2}, "total": eur("200")}, "data": {"disclose": ["office.address"]},
        "categories": ["paper", "toner"], "max_item_price": eur("80"),
    });
    let asked = entry(
        "supply_order",
        "https://supplies.example",
        &["browse", "order"],
        terms,
    );
    let root = world.agent("buyer").consent(&json!([asked]), &[]).await;
    let facts =
        json!({"categories": ["toner"], "item_prices": [eur("64.90")], "total": eur("69.85")});
    let order = json!({"type": "supply_order", "action": "order", "facts": facts, "data": {"disclose": ["office.address"]}});
    let cases = [
        (json!({}), ""),
        (
            fact("categories", json!(["paper", "chairs"])),
            "term_violated categories",
        ),
        (
            fact("item_prices", json!([eur("80"), eur("80.01")])),
            "term_violated max_item_price",
        ),
        (
            fact("item_prices", json!([])),
            "missing_fact max_item_price",
        ),
        (fact("total", eur("200.01")), "limit_reached limits.total"),
        (
            json!({"action": "browse", "facts": {"item_prices": null}}),
            "",
        ),
    ];
    decides(&world.service("supplies"), &root, &order, &cases).await;

    let edited = SUPPLY_ORDER.replace("at_most", "at_least");
    std::fs::write(world.database.folder().join("supply_order.toml"), edited).unwrap();
    decides(
        &world.another_node().await.service("supplies"),
        &root,
        &order,
        &cases,
    )
    .await;
}

#[tokio::test]
async fn the_first_entry_that_fits_is_used_until_it_is_used_up() {
    let world = World::new().await;
    let entries = json!([
        hotel(json!({"id": "cheap", "max_nightly_price": eur("200")})),
        hotel(json!({"id": "dear", "limits": {"count": {"book": 2}, "total": eur("2000")}})),
    ]);
    let (root, hotels) = (
        world.agent("trip-agent").consent(&entries, &[]).await,
        world.hotels(),
    );
    let under = |id: &str, nightly| merged(&stay(nightly), &json!({"id": id}));

    hotels
        .attempt(&root, &under("cheap", 300))
        .await
        .assert_refused("term_violated");
    hotels
        .attempt(&root, &under("other", 100))
        .await
        .assert_refused("action_not_granted");
    hotels.complete(&root, &stay(300)).await;
    let first = hotels.admit(&root, &stay(100)).await;
    hotels
        .attempt(&root, &stay(100))
        .await
        .assert_refused("attempt_unresolved");
    hotels.say(&first, "confirmed").await;
    hotels
        .attempt(&root, &under("cheap", 100))
        .await
        .assert_refused("completed");
    hotels.admit(&root, &stay(100)).await;

    let attempts = &root.status().await.expect(200)["attempts"];
    assert_eq!(each(attempts, "entry_id"), json!(["dear", "cheap", "dear"]));
}
