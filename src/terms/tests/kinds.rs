//! Examples of names, and of the kinds that the hotel does not use.

use super::*;
use ReasonCode::*;

/// An entry whose one term `t` is declared with `keys` and has the value `bound`.
fn bounded(keys: &str, bound: Value) -> Result<Entry, Vec<Problem>> {
    job(
        &format!("terms.t = {{ label = 'T', {keys} }}"),
        json!({"t": bound}),
    )
}

fn verdict(entry: &Entry, fact: Value) -> Option<ReasonCode> {
    let found = reasons(entry, &operation_of(entry, "run", json!({"t": fact})));
    found.first().map(|(code, _)| *code)
}

#[test]
fn a_name_fits_in_any_case_spacing_or_form_and_under_any_of_its_names() {
    let fits = |granted: &str, stated: Value| {
        let op = booking(json!({"facts": {"city": stated}}));
        reasons(&hotel(json!({"city": granted})), &op).is_empty()
    };
    assert!(fits("Berlin", json!("BERLIN")) && fits("Berlin", json!(" berlin\u{a0}")));
    assert!(fits("München", json!("MU\u{308}NCHEN")) && fits("Gießen", json!("GIESSEN")));
    assert!(fits("Munich", json!({"names": ["München", "Munich"]})));
    assert!(!fits("Munich", json!("München")) && !fits("München", json!("Munchen")));
    assert!(!fits("Berlin", json!({"names": []})) && !fits("Berlin", json!(["Berlin", "Bonn"])));
    let shouted = hotel(json!({"city": "BERLIN"}));
    assert!(
        !shouted.fits_inside(&hotel(json!({}))),
        "entries are compared exactly"
    );
}

#[test]
fn exact_text_takes_no_names_and_says_why_a_look_alike_differs() {
    let entry = bounded("kind = 'exactly'", json!("München")).unwrap();
    assert_eq!(
        verdict(&entry, json!({"names": ["München"]})),
        Some(InconsistentFacts)
    );
    let checked = entry.check(&operation_of(&entry, "run", json!({"t": "Mu\u{308}nchen"})));
    assert!(
        checked.reasons[0]
            .message
            .ends_with("differs in case, spacing or Unicode form.")
    );
}

#[test]
fn a_forbidden_name_cannot_be_disguised() {
    let entry = bounded("kind = 'none_of'", json!(["Evil Corp", "DE02 1001 0010"])).unwrap();
    for disguise in [
        json!("EVIL  corp"),
        json!("de0210010010"),
        json!("Ev\u{200b}il\u{a0}Corp"),
        json!("Ｅvil Corp"),
        json!({"names": ["Nice Ltd", "evil corp"]}),
        json!(["Nice Ltd", "Evil Corp"]),
    ] {
        assert_eq!(
            verdict(&entry, disguise.clone()),
            Some(TermViolated),
            "{disguise}"
        );
    }
    assert_eq!(verdict(&entry, json!("Evil Corporation")), None);
    assert_eq!(verdict(&entry, Value::Null), Some(MissingFact));
    let fewer = bounded("kind = 'none_of'", json!(["Evil Corp"])).unwrap();
    assert!(entry.fits_inside(&fewer) && !fewer.fits_inside(&entry));
}

#[test]
fn any_day_that_week_includes_both_ends() {
    let week = |from, to| {
        bounded(
            "kind = 'between', value = 'date'",
            json!({"from": from, "to": to}),
        )
    };
    let entry = week("2027-03-08", "2027-03-14").unwrap();
    let verdicts =
        ["07", "08", "14", "15"].map(|day| verdict(&entry, json!(format!("2027-03-{day}"))));
    assert_eq!(
        verdicts,
        [Some(TermViolated), None, None, Some(TermViolated)]
    );
    assert_eq!(faults(week("2027-03-14", "2027-03-08")), ["invalid /0/t"]);
    assert!(
        !week("2027-03-07", "2027-03-09")
            .unwrap()
            .fits_inside(&entry)
    );
}

#[test]
fn a_decimal_is_compared_exactly() {
    let entry = bounded("kind = 'at_most', value = 'decimal'", json!("2.50")).unwrap();
    for (fact, expected) in [
        (json!("2.5"), None),
        (json!("0"), None),
        (json!("2.500000000000000001"), Some(TermViolated)),
        (json!("10"), Some(TermViolated)),
        (json!("-1"), Some(InconsistentFacts)),
        (json!("1e0"), Some(InconsistentFacts)),
        (json!("9".repeat(40)), Some(InconsistentFacts)),
        (json!(2.5), Some(InconsistentFacts)),
    ] {
        assert_eq!(verdict(&entry, fact.clone()), expected, "{fact}");
    }
}

#[test]
fn only_a_bare_address_at_the_domain_fits() {
    let at = |domains| bounded("kind = 'domain'", domains);
    let entry = at(json!(["@Example.com", "*.corp.test", "bücher.test"])).unwrap();
    assert_eq!(
        entry.to_value()["t"],
        json!(["example.com", "*.corp.test", "xn--bcher-kva.test"])
    );
    for address in [
        "ada@example.com",
        "A.B+c@EXAMPLE.COM",
        "example.com",
        "a@x.y.corp.test",
        "é@BÜCHER.test",
    ] {
        assert_eq!(verdict(&entry, json!(address)), None, "{address}");
    }
    for address in [
        "a@corp.test",
        "a@evilcorp.test",
        "a@mail.example.com",
        "a@example.com.evil.test",
        "a@ехample.com",
        "a@example.com.",
        "a@example。com",
        "@example.com",
        "a@evil.test@example.com",
        "Ada <a@example.com>",
        "\"a@evil.test\"@example.com",
        "a%evil.test@example.com",
        "evil.test!a@example.com",
        "b@evil.test,a@example.com",
        "a@example.com\nBcc: b",
        "evil.test/.corp.test",
        "*.corp.test",
        "=?utf-8?q?b=40evil.test?=@example.com",
    ] {
        assert_eq!(
            verdict(&entry, json!(address)),
            Some(TermViolated),
            "{address}"
        );
    }
    for bad in [
        "*",
        "ada@example.com",
        "https://example.com",
        "a.*.com",
        "example..com",
    ] {
        assert_eq!(faults(at(json!([bad]))), ["invalid /0/t/0"], "{bad}");
    }
    assert!(
        at(json!(["a.corp.test", "*.b.corp.test"]))
            .unwrap()
            .fits_inside(&entry)
    );
    assert!(!at(json!(["*.example.com"])).unwrap().fits_inside(&entry));
}

fn leg(from: &str, to: &str, day: u8) -> Value {
    json!({
        "origin": from, "destination": to, "stops": 0,
        "departs_at": format!("2027-03-0{day}T09:00:00+01:00"), "arrives_at": format!("2027-03-0{day}T12:00:00+01:00"),
    })
}

fn fare(granted: &Entry, legs: Value) -> Operation {
    let facts = json!({"legs": legs, "passengers": 1, "cabin": "economy", "total": eur("380")});
    operation_of(granted, "purchase", facts)
}

#[test]
fn a_round_trip_fits_leg_by_leg() {
    let granted = entry(round_trip_json());
    let said = |legs| {
        let reasons = granted.check(&fare(&granted, legs)).reasons.into_iter();
        Vec::from_iter(
            reasons.map(|reason| format!("{}: {}", reason.term.unwrap(), reason.message)),
        )
    };
    let (out, back) = (leg("BER", "MAD", 1), leg("mad", "BER", 5));
    assert_eq!(said(json!([out, back])), [""; 0]);
    assert_eq!(
        said(json!([leg("MAD", "BER", 3)])),
        ["legs: Legs: the grant says exactly 2 legs, and this is 1 leg."]
    );
    assert_eq!(
        said(json!([out, leg("BCN", "BER", 5)])),
        ["legs: Leg 2: From: the grant says only MAD, and this is BCN."]
    );
    assert_eq!(said(json!([back, out])).len(), 1);
    assert_eq!(said(json!([out, back, out])).len(), 1);
    assert_eq!(
        said(json!([out, patched(back, &json!({"stops": null}))])),
        ["legs: The operation must state the fact `legs.1.stops`."]
    );
    assert_eq!(
        said(json!(vec![out; 17])),
        ["legs: The fact `legs` must be a list of at most 16 objects."]
    );
}

#[test]
fn a_child_has_as_many_legs_and_each_is_narrower() {
    let parent = entry(round_trip_json());
    let child = |change: fn(&mut Value)| {
        let mut legs = parent.to_value()["legs"].clone();
        change(&mut legs);
        let asked = requested(json!([{"type": "flight_itinerary", "legs": legs}]));
        narrow(std::slice::from_ref(&parent), &asked, now())
    };
    assert!(child(|legs| legs[1]["depart_after"] = "2027-03-05T12:00:00+01:00".into()).is_ok());
    assert_eq!(
        faults(child(|legs| legs[1]["max_stops"] = 1.into())),
        ["wider /0/legs/1/max_stops"]
    );
    assert_eq!(
        faults(child(|legs| *legs = json!([legs[0]]))),
        ["wider /0/legs"]
    );
    assert_eq!(
        faults(child(|legs| legs[0]["seat"] = 1.into())),
        ["unknown /0/legs/0/seat"]
    );
}

#[test]
fn nested_terms_past_their_limits_are_refused_with_little_work() {
    let with_legs = |legs: Value| patched(round_trip_json(), &json!({"legs": legs}));
    let too_long =
        validate_in(&CATALOG, json!([with_legs(json!(vec![json!({}); 17]))])).unwrap_err();
    assert_eq!(
        too_long[0].message,
        "`legs` is too long: at most 16 groups."
    );
    let empty_groups = vec![with_legs(json!(vec![json!({}); 16])); 16];
    assert_eq!(
        validate_in(&CATALOG, json!(empty_groups))
            .unwrap_err()
            .len(),
        256
    );
}

#[test]
fn a_declared_fact_is_required_and_kept_and_its_unique_key_ignores_spelling() {
    let granted = entry(basic(json!({
        "type": "invoice_payment", "actions": ["pay"], "payees": "any",
        "limits": {"count": {"pay": 2}, "total": eur("900")},
    })));
    let pay = |invoice: Value| {
        let facts = json!({"invoice": invoice, "total": eur("90"), "memo": "Thanks"});
        granted.check(&operation_of(&granted, "pay", facts))
    };
    assert_eq!(
        json!(pay(json!("INV-7")).facts),
        json!({"invoice": "INV-7", "total": eur("90.00")})
    );
    // Digests are stored. With another form, an invoice could be paid again after an upgrade.
    // From `printf '["p","office","pay","invoice","inv-7"]' | sha256sum`.
    assert_eq!(
        pay(json!(" Inv-7")).unique[0].digest("p", "office", "pay"),
        "3c6b91cd6580a5ab97d69142fa49ec1d6a4a180e3404c52ef9bff37d1164a83c"
    );
    assert_eq!(pay(Value::Null).reasons[0].code, MissingFact);
    assert_eq!(
        pay(json!(["INV-7", "inv-7"])).reasons[0].code,
        InconsistentFacts
    );
}
