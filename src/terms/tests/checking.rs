use super::*;
use ReasonCode::*;

fn operation(json: Value) -> Operation {
    serde_json::from_value(json).unwrap()
}

fn only(code: ReasonCode, term: &str) -> Vec<(ReasonCode, String)> {
    vec![(code, term.to_owned())]
}

#[test]
fn the_hotel_cases_are_judged_as_labelled() {
    for case in CASES["gate"].as_array().unwrap() {
        let entry = hotel(case.get("entry").cloned().unwrap_or(json!({})));
        let found = entry.check(&booking(case["operation"].clone())).reasons;
        let expect = &case["expect"];
        // Limits are counted by the ledger, so the terms alone let that case through.
        if expect == "allow" || expect["code"] == "limit_reached" {
            assert_eq!(found, [], "{}", case["name"]);
        } else {
            let matches = |r: &crate::wire::Reason| {
                json!(r.code) == expect["code"]
                    && expect.get("term").is_none_or(|term| *term == json!(r.term))
            };
            assert!(found.iter().any(matches), "{}: {found:?}", case["name"]);
        }
    }
}

#[test]
fn only_facts_that_were_used_are_kept() {
    let op = booking(json!({"facts": {"guest": "Ada", "position": {"street": "Messedamm"}}}));
    let checked = hotel(json!({"refund_methods": "any"})).check(&op);
    assert_eq!(
        json!(checked.facts),
        patched(
            CASES["operation"]["facts"].clone(),
            &json!({"refund_method": null})
        )
    );
    assert_eq!(checked.total.unwrap().to_string(), "EUR 990.00");
}

#[test]
fn a_fact_that_says_nothing_or_nonsense_refuses() {
    let refusal = |patch| reasons(&hotel(json!({})), &booking(patch));
    assert_eq!(
        refusal(json!({"facts": {"city": []}})),
        only(MissingFact, "city")
    );
    assert_eq!(
        refusal(json!({"facts": {"total": null}})),
        only(MissingFact, "max_nightly_price")
    );
    assert_eq!(
        refusal(json!({"facts": {"rooms": "one"}})),
        only(InconsistentFacts, "max_rooms")
    );
    assert_eq!(
        refusal(json!({"facts": {"rooms": -1}})),
        only(InconsistentFacts, "max_rooms")
    );
    assert_eq!(
        refusal(json!({"facts": {"city": ["Berlin", "Bonn"]}})),
        only(TermViolated, "city")
    );
    assert_eq!(
        refusal(json!({"data": {"disclose": null}})),
        only(MissingFact, "data.disclose")
    );
}

#[test]
fn charges_that_do_not_divide_evenly_are_not_rounded_away() {
    let op = booking(json!({"facts": {"required_charges": eur("60.01"), "total": eur("1050.01")}}));
    assert_eq!(
        reasons(&hotel(json!({})), &op),
        only(TermViolated, "max_nightly_price")
    );
}

#[test]
fn paths_match_by_whole_plain_segments() {
    let files = |paths| basic(json!({"type": "file_access", "actions": ["read"], "paths": paths}));
    let granted = entry(files(json!(["/Documents/"])));
    let admits = |path| {
        let op =
            operation(json!({"type": "file_access", "action": "read", "facts": {"path": path}}));
        reasons(&granted, &op).is_empty()
    };
    for path in ["/Documents", "/Documents/", "/Documents/a/..b.txt"] {
        assert!(admits(path), "{path}");
    }
    for path in ["/DocumentsOld", "/documents/a", "Documents/a", "/"] {
        assert!(!admits(path), "{path}");
    }
    for rest in ["../etc", "a/..", ".. /x", "./a", "/a", "a\\..\\..", "a\0"] {
        let path = format!("/Documents/{rest}");
        let op =
            operation(json!({"type": "file_access", "action": "read", "facts": {"path": path}}));
        assert_eq!(
            reasons(&granted, &op),
            only(TermViolated, "paths"),
            "{path}"
        );
        assert_eq!(
            faults(validate_in(&CATALOG, json!([files(json!([path]))]))),
            ["invalid /0/paths/0"]
        );
    }
}

#[test]
fn reading_data_must_be_declared_and_granted() {
    let granted = entry(basic(
        json!({"type": "data_access", "actions": ["read"], "data": {"read": ["calendar.availability"]}}),
    ));
    let read = |what| {
        reasons(
            &granted,
            &operation(json!({"type": "data_access", "action": "read", "data": {"read": what}})),
        )
    };
    assert_eq!(read(json!(["calendar.availability"])), []);
    assert_eq!(read(json!([])), only(MissingFact, "data.read"));
    assert_eq!(
        read(json!(["calendar.events"])),
        only(DataNotGranted, "data.read")
    );
    assert!(granted.gate_required("read"));
}

#[test]
fn only_a_plain_read_may_skip_the_gate() {
    let uncounted = json!({"limits": {"calls": null}});
    assert!(!hotel(uncounted.clone()).gate_required("search"));
    assert!(hotel(uncounted.clone()).gate_required("hold"));
    assert!(hotel(json!({})).gate_required("search"));
    assert!(hotel(patched(uncounted, &json!({"confirm": ["search"]}))).gate_required("search"));
}

#[test]
fn a_refused_agent_learns_the_least_to_ask_for() {
    let op = booking(json!({
        "facts": {"nightly_prices": [eur("380"), eur("370"), eur("380")], "total": eur("1130")},
        "data": {"disclose": ["person.phone"]},
    }));
    let expected = hotel_json(json!({
        "id": "hotel_booking", "max_nightly_price": eur("380.00"), "limits": {"total": eur("1130.00")},
        "data": {"disclose": ["person.name", "person.email", "person.phone"]},
    }));
    assert_eq!(hotel(json!({})).widened_for(&op), Some(expected));
    assert_eq!(
        hotel(json!({})).widened_for(&booking(json!({"facts": {"rooms": null}}))),
        None
    );
}

#[test]
fn a_non_refundable_purchase_needs_the_action_and_an_open_term() {
    let op = operation(json!({
        "type": "flight_booking", "action": "purchase", "data": {"disclose": []},
        "facts": {
            "origin": "BLR", "destination": "BOM", "departs_at": "2027-02-01T07:00:00+05:30",
            "arrives_at": "2027-02-01T09:00:00+05:30", "stops": 0, "passengers": 1, "cabin": "economy",
            "refundable": false, "total": {"currency": "INR", "amount": "17420"},
        },
    }));
    let held = flight(json!({}));
    assert_eq!(reasons(&held, &op), only(ActionNotGranted, ""));
    let wider = held.widened_for(&op).unwrap();
    assert_eq!(
        (&wider["refundable"], &wider["limits"]["count"]["purchase"]),
        (&json!("any"), &json!(1))
    );
    let wider = entry(wider);
    assert_eq!(reasons(&wider, &op), []);
    let mut dollars = op;
    dollars.facts["total"]["currency"] = "USD".into();
    assert_eq!(
        reasons(&wider, &dollars),
        only(TermViolated, "limits.total")
    );
}
