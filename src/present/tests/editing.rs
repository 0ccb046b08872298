use super::*;

fn edited(draft: &Draft, changes: &[(&str, &str)]) -> Edit<Entry> {
    draft.edit(&form(Some(&submitted(
        &draft.edit(&form(None)).fields,
        changes,
    ))))
}

fn ready<T: std::fmt::Debug>(edit: Edit<T>) -> T {
    match edit.result {
        Edited::Ready(value) => value,
        _ => panic!("{edit:#?}"),
    }
}

fn errors<T>(edit: &Edit<T>) -> Vec<(&str, &str)> {
    assert!(matches!(edit.result, Edited::Unfinished));
    edit.fields
        .iter()
        .filter_map(|f| Some((f.name.as_str(), f.error.as_deref()?)))
        .collect()
}

#[test]
fn amounts_are_read_as_people_type_them() {
    let read =
        |text, code| typed_money(text, Currency::parse(code).ok()).map(|money| money.to_string());
    for text in [
        "1.050,00",
        "1,050.00",
        "1050",
        " 1050 ",
        "1 050,0",
        "1\u{202f}050",
        "1'050.00",
        "€1050",
        "1.050,-",
        "1050 eur",
        "\u{feff}1050\r\n",
    ] {
        assert_eq!(read(text, "EUR").as_deref(), Ok("EUR 1,050.00"), "{text}");
    }
    for (text, code, expected) in [
        ("12,5", "EUR", "EUR 12.50"),
        ("0.500", "EUR", "EUR 0.50"),
        ("1.000.000", "EUR", "EUR 1,000,000.00"),
        ("1,00,000", "INR", "INR 100,000.00"),
        ("1.050", "JPY", "JPY 1,050"),
        ("1.050", "KWD", "KWD 1.050"),
        ("USD 3", "", "USD 3.00"),
        ("€5000", "", "EUR 5,000.00"),
        ("300,-", "EUR", "EUR 300.00"),
    ] {
        assert_eq!(read(text, code).as_deref(), Ok(expected), "{text}");
    }
    for text in ["1.050", "1,050"] {
        assert_eq!(
            read(text, "EUR"),
            Err(TypedError::Ambiguous {
                large: "1050".into(),
                small: "1.05".into()
            })
        );
    }
    for text in [
        "",
        "-5",
        "1e3",
        "1,2,3",
        "3 00",
        "1.050.00",
        "10.123,456",
        "5k",
        "$5",
        "NaN",
        "1.",
        "١٢",
    ] {
        assert!(read(text, "EUR").is_err(), "{text}");
    }
}

#[test]
fn a_person_tightens_and_unticks() {
    let changes = [
        ("0.actions.hold", ""),
        ("0.limits.count.hold", "nonsense"),
        ("0.max_nightly_price", "300"),
        ("0.near", "1,500"),
        ("0.data.disclose.person.email", ""),
        ("0.delegation.agents.0", ""),
        ("0.confirm.book", ""),
        ("0.expires_at", "2027-01-05T09:30"),
    ];
    let expected = hotel(json!({
        "actions": ["search", "book"], "max_nightly_price": eur("300"), "near": {"max_meters": 1500},
        "data": {"disclose": ["person.name"]}, "delegation": {"agents": ["booker"]}, "confirm": ["book"],
        "expires_at": "2027-01-05T09:30:00+01:00[Europe/Berlin]",
    }));
    assert_eq!(
        ready(edited(&Draft::from(&hotel(json!({}))), &changes)),
        expected
    );
}

#[test]
fn no_box_widens_or_removes_a_bound() {
    let draft = Draft::from(&hotel(json!({})));
    let edit = edited(&draft, &[("0.max_nightly_price", "400")]);
    let message = "You can only tighten this. The request says at most EUR 350.00.";
    assert_eq!(errors(&edit), [("0.max_nightly_price", message)]);
    for change in [
        ("0.max_nightly_price", "USD 1"),
        ("0.max_nightly_price", ""),
        ("0.limits.total", ""),
        ("0.limits.calls", ""),
        ("0.limits.count.book", "2"),
        ("0.max_rooms", "0"),
        ("0.near", ""),
        ("0.cancellable_until", "2027-03-01T00:00"),
        ("0.expires_at", "2027-01-01T00:00"),
        ("0.expires_at", "2027-02-01T00:00"),
        ("0.expires_at", ""),
        ("0.delegation.max_depth", "99999999999"),
    ] {
        let edit = edited(&draft, &[change]);
        assert_eq!(
            errors(&edit)
                .iter()
                .map(|(name, _)| *name)
                .collect::<Vec<_>>(),
            [change.0],
            "{change:?}"
        );
    }
}

#[test]
fn nothing_ticked_is_a_no() {
    let edit = Draft::from(&hotel(json!({}))).edit(&form(Some(&Posted::new())));
    assert_eq!(edit.result, Edited::Declined);
}

#[test]
fn a_person_closes_what_the_agent_left_open() {
    let open = hotel(
        json!({"city": "any", "near": "any", "refund_methods": "any", "max_cancellation_fee": "any"}),
    );
    let changes = [
        ("0.city", " Berlin "),
        ("0.near", "2000"),
        ("0.near.centre", "52.5003, 13.2706"),
        ("0.refund_methods.1", ""),
        ("0.max_cancellation_fee", "0"),
    ];
    assert_eq!(
        ready(edited(&Draft::from(&open), &changes)),
        hotel(json!({"near": {"name": null}}))
    );
}

#[test]
fn a_template_is_completed_by_the_person_and_nothing_is_assumed() {
    let template = Template::parse(
        &json!({"type": "tool_call", "actions": ["call"], "expires_in": 3600}),
        &CATALOG,
    );
    let draft = Draft::parse(
        &template.unwrap().draft("https://a.example", now()),
        &CATALOG,
    )
    .unwrap();
    assert_eq!(
        errors(&edited(&draft, &[])),
        [
            ("0.limits.calls", "Fill this in."),
            ("0.tools", "Fill this in.")
        ]
    );

    let filled = ready(edited(
        &draft,
        &[("0.limits.calls", "20"), ("0.tools", "add, echo")],
    ));
    assert_eq!(filled.to_value()["tools"], json!(["add", "echo"]));
    assert_eq!(filled.expires_at().as_second() - now().as_second(), 3600);
    let open = ready(edited(
        &draft,
        &[("0.limits.calls", "20"), ("0.tools.any", "on")],
    ));
    assert_eq!(open.to_value()["tools"], "any");
}

#[test]
fn a_person_sets_a_ceiling_of_their_own_and_finds_it_again() {
    let operators =
        ceiling(json!([{"type": "hotel_booking", "actions": ["search", "hold", "book"]}]));
    let ty = operators.types()[0];
    let edit = |own: Option<&Ceiling>, changes: &[(&str, &str)]| {
        let posted = submitted(
            &ceiling::edit(&operators, ty, own, &form(None)).fields,
            changes,
        );
        ready(ceiling::edit(&operators, ty, own, &form(Some(&posted))))
    };
    assert_eq!(json!(edit(None, &[])), json!(operators));

    let changes = [
        ("0.actions.hold", ""),
        ("0.max_nightly_price", "EUR 200"),
        ("0.confirm.book", ""),
        ("0.delegation.any", ""),
    ];
    let own = edit(None, &changes);
    let expected = json!([{
        "type": "hotel_booking", "actions": ["search", "book"], "max_nightly_price": eur("200.00"),
        "confirm": ["book"], "delegation": {"max_depth": 0},
    }]);
    assert_eq!(json!(own), expected);
    assert_eq!(json!(edit(Some(&own), &[])), expected);
    let undone = [
        ("0.actions.hold", "on"),
        ("0.max_nightly_price", ""),
        ("0.confirm.book", "on"),
        ("0.delegation.any", "on"),
    ];
    assert_eq!(json!(edit(Some(&own), &undone)), json!(operators));
}

#[test]
fn a_person_tightens_one_leg() {
    let draft = Draft::from(&entry(round_trip_json()));
    let mut expected = round_trip_json();
    expected["legs"][1]["depart_after"] = "2027-03-05T15:00:00+01:00".into();
    assert_eq!(
        ready(edited(
            &draft,
            &[("0.legs.1.depart_after", "2027-03-05T15:00")]
        )),
        entry(expected)
    );
    for (name, typed, error) in [
        (
            "0.legs.1.max_stops",
            "1",
            "You can only tighten this. The request says at most 0 stops.",
        ),
        ("0.legs.0.max_stops", "", "Fill this in."),
    ] {
        assert_eq!(errors(&edited(&draft, &[(name, typed)])), [(name, error)]);
    }
}

#[test]
fn a_person_adds_optional_bounds_and_forbids_more() {
    let asked = basic(json!({
        "type": "invoice_payment", "actions": ["pay"], "payees": "any", "blocked_payees": ["Evil, Inc."],
        "limits": {"count": {"pay": 2}, "total": eur("900")},
    }));
    let draft = Draft::from(&entry(asked.clone()));
    let changes = [
        ("0.blocked_payees", "Acme, Bad Ltd"),
        ("0.max_invoice", "300"),
        ("0.due.from", "2027-03-08"),
        ("0.due.to", "2027-03-14"),
    ];
    let added = json!({
        "blocked_payees": ["Evil, Inc.", "Acme", "Bad Ltd"], "max_invoice": eur("300"),
        "due": {"from": "2027-03-08", "to": "2027-03-14"},
    });
    assert_eq!(
        ready(edited(&draft, &changes)),
        entry(patched(asked, &added))
    );
    assert_eq!(
        errors(&edited(&draft, &changes[..3])),
        [("0.due.from", "Give both ends.")]
    );
}
