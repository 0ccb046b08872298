use super::*;

fn refusal(patch: Value) -> Vec<String> {
    faults(validate_in(&CATALOG, json!([hotel_json(patch)])))
}

#[test]
fn an_entry_comes_back_as_sent_with_an_id_and_full_amounts() {
    let granted = hotel(json!({"max_nightly_price": {"amount": "350"}}));
    assert_eq!(
        granted.to_value(),
        hotel_json(json!({"id": "hotel_booking"}))
    );
    assert_eq!(
        Entry::restore(granted.json().get(), granted.ty().clone()).unwrap(),
        granted
    );
}

#[test]
fn every_problem_is_named_at_once() {
    let patch = json!({
        "near": null, "max_rooms": 0, "colour": "blue", "limits": {"count": {"book": null}, "total": null},
        "locations": ["https://elsewhere.test"], "delegation": {"agents": ["stranger"], "max_depth": 9},
    });
    let expected = [
        "unknown /0/colour",
        "invalid /0/max_rooms",
        "invalid /0/locations",
        "invalid /0/delegation/agents",
        "invalid /0/delegation/max_depth",
        "missing /0/limits/count/book",
        "missing /0/limits/total",
        "missing /0/near",
    ];
    assert_eq!(refusal(patch), expected);
}

#[test]
fn bad_values_are_refused_where_they_stand() {
    for (patch, expected) in [
        (json!({"type": "yacht"}), "unknown /0/type"),
        (
            json!({"actions": ["search", "steal"]}),
            "unknown /0/actions/1",
        ),
        (json!({"actions": []}), "invalid /0/actions"),
        (json!({"a/b~": 1}), "unknown /0/a~1b~0"),
        (json!({"task": "x".repeat(501)}), "invalid /0/task"),
        (json!({"task": " "}), "invalid /0/task"),
        (
            json!({"max_nightly_price": "any"}),
            "invalid /0/max_nightly_price",
        ),
        (
            json!({"max_nightly_price": {"amount": "-1"}}),
            "invalid /0/max_nightly_price",
        ),
        (
            json!({"max_nightly_price": {"amount": "1e3"}}),
            "invalid /0/max_nightly_price",
        ),
        (
            json!({"max_nightly_price": {"amount": "9".repeat(40)}}),
            "invalid /0/max_nightly_price",
        ),
        (
            json!({"max_nightly_price": {"currency": "XAU"}}),
            "invalid /0/max_nightly_price",
        ),
        (
            json!({"max_nightly_price": {"vat": true}}),
            "unknown /0/max_nightly_price/vat",
        ),
        (
            json!({"limits": {"total": {"currency": "JPY", "amount": "1.5"}}}),
            "invalid /0/limits/total",
        ),
        (
            json!({"limits": {"count": {"book": 0}}}),
            "invalid /0/limits/count/book",
        ),
        (
            json!({"limits": {"count": {"search": 1}}}),
            "invalid /0/limits/count/search",
        ),
        (
            json!({"limits": {"calls": 1e300}}),
            "invalid /0/limits/calls",
        ),
        (json!({"check_out": "2027-03-09"}), "invalid /0/check_out"),
        (json!({"check_in": "20270309"}), "invalid /0/check_in"),
        (json!({"near": {"lat": 91}}), "invalid /0/near/lat"),
        (
            json!({"refund_methods": ["cash"]}),
            "invalid /0/refund_methods/0",
        ),
        (json!({"data": {"use": ["diary"]}}), "unknown /0/data/use/0"),
        (
            json!({"delegation": {"max_depth": null}}),
            "missing /0/delegation/max_depth",
        ),
        (
            json!({"expires_at": "2027-01-08T18:00:00"}),
            "invalid /0/expires_at",
        ),
        (
            json!({"expires_at": "2027-01-08 18:00:00Z"}),
            "invalid /0/expires_at",
        ),
        (
            json!({"expires_at": "2027-01-08T18:00:00+02:00[Europe/Berlin]"}),
            "invalid /0/expires_at",
        ),
        (
            json!({"expires_at": "2027-01-08T18:00:00+01:00[Mars/Olympus]"}),
            "invalid /0/expires_at",
        ),
        (
            json!({"expires_at": "2027-01-02T12:00:00Z"}),
            "invalid /0/expires_at",
        ),
        (
            json!({"expires_at": "2027-06-01T12:00:00Z"}),
            "invalid /0/expires_at",
        ),
        (
            json!({"expires_at": "9999-12-31T23:59:59-23:59"}),
            "invalid /0/expires_at",
        ),
    ] {
        assert_eq!(refusal(patch.clone()), [expected], "{patch}");
    }
}

#[test]
fn a_search_needs_no_terms_of_booking_and_keeps_none() {
    let granted =
        hotel(json!({"actions": ["search"], "near": null, "confirm": ["book"]})).to_value();
    for dropped in ["/max_rooms", "/limits/count", "/confirm"] {
        assert_eq!(granted.pointer(dropped), None);
    }
}

#[test]
fn a_type_can_insist_on_optional_members() {
    let tools = basic(json!({"type": "tool_call", "actions": ["call"], "tools": ["add"]}));
    let data = basic(json!({"type": "data_access", "actions": ["read"]}));
    let expected = ["missing /0/limits/calls", "missing /1/data/read"];
    assert_eq!(
        faults(validate_in(&CATALOG, json!([tools, data]))),
        expected
    );
}

#[test]
fn default_ids_avoid_stated_ones() {
    let [plain, named] = [json!({}), json!({"id": "hotel_booking-2"})].map(hotel_json);
    let entries = validate_in(&CATALOG, json!([plain, plain, named])).unwrap();
    let ids: Vec<_> = entries.iter().map(Entry::id).collect();
    assert_eq!(ids, ["hotel_booking", "hotel_booking-3", "hotel_booking-2"]);
    assert_eq!(
        faults(validate_in(&CATALOG, json!([named, named]))),
        ["invalid /1/id"]
    );
}

#[test]
fn malformed_lists_are_refused_whole() {
    let (deep, long) = ("[".repeat(500), format!("[{}]", " ".repeat(1000)));
    for (text, says) in [
        ("[]", "one or more"),
        ("{}", "one or more"),
        ("[1]", "must be an object"),
        ("[{},{},{}]", "limit of 2 entries"),
        (r#"[{"a":{"b":1,"\u0062":2}}]"#, "duplicate key `b`"),
        (
            r#"[{"$serde_json::private::RawValue":"1"}]"#,
            "reserved key",
        ),
        (&deep, "recursion limit"),
        (&long, "limit of 1000 bytes"),
    ] {
        let problems = Requested::parse(text, 1000, 2).unwrap_err();
        assert!(problems[0].message.contains(says), "{problems:?}");
    }
}

#[test]
fn the_hash_is_of_the_canonical_form() {
    // From `printf '{"a":[1,"é"],"b":2}' | sha256sum`.
    assert_eq!(
        canonical_digest(&json!({"b": 2.0, "a": [1, "é"]})),
        "df9a461ade0c8810b77c66e46319e53600e5ff54762a78d8b3ec0c69d5c1ea64"
    );
    assert_eq!(
        canonical_digest(&json!([u64::MAX, i64::MIN, 1e308])).len(),
        64
    );
    let granted = hotel(json!({}));
    assert_eq!(
        hash(std::slice::from_ref(&granted)),
        canonical_digest(&json!([granted.to_value()]))
    );
    assert_ne!(hash(&[granted]), hash(&[hotel(json!({"max_rooms": 2}))]));
}

#[test]
fn money_is_exact_to_each_currency() {
    for (code, amount, shown) in [
        ("EUR", "1050", "EUR 1,050.00"),
        ("JPY", "1200000", "JPY 1,200,000"),
        ("KWD", "0.05", "KWD 0.050"),
    ] {
        let money: Money =
            serde_json::from_value(json!({"currency": code, "amount": amount})).unwrap();
        assert_eq!(money.to_string(), shown);
    }
}
