use super::*;

fn said(sentences: &[Sentence]) -> Vec<String> {
    sentences.iter().map(Sentence::to_string).collect()
}

fn changes(old: Entry, new: Entry) -> Vec<String> {
    let [Difference::Changed { changes, .. }] = &diff(&[old], &[new], &names)[..] else {
        panic!()
    };
    changes
        .iter()
        .map(|c| format!("{:?} {}: {} → {}", c.direction, c.label, c.before, c.after))
        .collect()
}

#[test]
fn the_hotel_grant_reads_as_plain_sentences() {
    let words = Wording::of(&hotel(json!({"confirm": ["book"]})), &names);
    let all = [
        said(&words.may),
        said(&words.terms),
        said(&words.data),
        said(&words.bounds),
        words.may_not,
    ]
    .concat();
    let expected = [
        "Search for rooms.",
        "Hold a room up to 2 times.",
        "Book a room once, asking you each time.",
        "Spend at most EUR 1,050.00 in all, with taxes and fees.",
        "In Berlin.",
        "Check in on Tue 9 Mar 2027.",
        "Check out on Fri 12 Mar 2027.",
        "At most 1 room.",
        "At most EUR 350.00 for any night, with taxes and fees.",
        "Within 2 km of 52.5003, 13.2706 (the agent calls it “CityCube”).",
        "Can be cancelled until Sun 7 Mar 2027, 18:00 UTC+01:00 or later.",
        "Cancelling is free: a fee of EUR 0.00.",
        "A refund comes as money back.",
        "Due at the property: nothing, unless you approve it when asked.",
        "It says it will use your travel preferences for this job. That is the agent's word, and nobody can check it.",
        "It may give your name and your email address to Example Hotels.",
        "It may hand work to searcher and booker, who may pass it on among themselves once. All share these limits.",
        "At most 50 requests in all.",
        "The permission ends on Fri 8 Jan 2027, 18:00 Berlin time.",
        "It ends sooner, once it has used up “Book a room”. That also ends “Search for rooms” and “Hold a room”.",
        "Share any other data of yours.",
        "Hand work to anyone else.",
    ];
    assert_eq!(all, expected);
}

#[test]
fn an_open_term_is_a_warning() {
    let mut terms = Wording::of(&hotel(json!({"cancellable_until": "any"})), &names).terms;
    terms.retain(|sentence| sentence.warning);
    assert_eq!(said(&terms), ["The booking may be non-refundable."]);
}

#[test]
fn an_agents_text_cannot_reorder_or_break_a_sentence() {
    let words = Wording::of(
        &hotel(json!({"task": "a\u{202e}b\nc\0", "city": "{value}\u{2066}"})),
        &names,
    );
    assert_eq!(words.task.as_deref(), Some("a\u{fffd}b c\u{fffd}"));
    assert_eq!(words.terms[0].value, "{value}\u{fffd}");
}

#[test]
fn the_headline_is_never_below_the_worst_case() {
    let headline = |entries: &[Entry]| {
        let Headline {
            is_free,
            title,
            amount,
            lines,
        } = Headline::of(&Cost::of_entries(entries), Subject::Grant);
        assert_eq!(is_free, title == "This allows no spending");
        [vec![title.to_owned()], amount.into_iter().collect(), lines].concat()
    };
    let cancel = entry(basic(json!({
        "type": "booking_cancellation", "actions": ["cancel"], "limits": {"count": {"cancel": 3}},
        "reference": "any", "max_fee": eur("200"),
    })));
    assert_eq!(
        headline(&[hotel(json!({})), cancel]),
        [
            "This can spend your money",
            "EUR 1,650.00",
            "at most, with taxes and fees",
            "What it buys: up to EUR 1,050.00.",
            "Cancellation fee on “Cancel a booking”: up to EUR 200.00 each time, 3 times.",
            "Due at the property: if there is such a charge on top, you are asked first.",
        ]
    );
    let hold = |fee| {
        hotel(
            json!({"actions": ["hold"], "limits": {"count": {"hold": 1}}, "max_cancellation_fee": fee}),
        )
    };
    assert_eq!(
        headline(&[hold(eur("500"))])[..2],
        ["This can cost you money", "EUR 500.00"]
    );
    assert_eq!(headline(&[hold(eur("0"))])[0], "This allows no spending");
    let tools = json!({"type": "tool_call", "actions": ["call"], "tools": ["send_payment"], "limits": {"calls": 1}});
    assert_eq!(
        headline(&[entry(basic(tools))])[0],
        "We cannot tell what this does or costs"
    );
    assert_eq!(
        headline(&[hotel(json!({"max_due_at_property": "any"}))])[..3],
        [
            "There is no limit to what this can cost",
            "What it buys: up to EUR 1,050.00.",
            "Due at the property on “Book a room”: any amount.",
        ]
    );
}

#[test]
fn the_page_says_whether_reading_ends_with_the_last_write() {
    let ending = |asked| {
        said(&Wording::of(&entry(basic(asked)), &names).bounds)
            .pop()
            .unwrap()
    };
    let files = json!({"type": "file_access", "actions": ["read", "write"], "paths": ["/a"], "limits": {"count": {"write": 2}}});
    assert_eq!(
        ending(files),
        "It ends sooner, once it has used up “Write a file”. That also ends “Read files”."
    );
    let mail = json!({
        "type": "email", "actions": ["read", "send"], "limits": {"count": {"send": 1}},
        "folders": ["Inbox"], "recipient_domains": ["example.com"],
    });
    assert!(ending(mail).starts_with("The permission ends on"));
}

#[test]
fn each_leg_has_its_own_sentences_and_its_own_rows_in_a_diff() {
    let trip = entry(round_trip_json());
    let terms = said(&Wording::of(&trip, &names).terms);
    assert_eq!(
        terms[..3],
        [
            "One fare with exactly 2 legs.",
            "Leg 1: From BER.",
            "Leg 1: To MAD."
        ]
    );
    assert_eq!(terms[6], "Leg 2: From MAD.");
    let mut other = round_trip_json();
    other["legs"][1]["origins"] = json!(["MAD", "BCN"]);
    assert_eq!(
        changes(trip, entry(other)),
        ["Wider Leg 2: From: MAD → MAD or BCN"]
    );
}

#[test]
fn bounding_an_extra_is_wider_than_being_asked() {
    assert_eq!(
        changes(
            hotel(json!({})),
            hotel(json!({"max_due_at_property": eur("20")}))
        ),
        ["Wider Due at the property: you are asked each time → EUR 20.00"]
    );
}

#[test]
fn rewording_a_type_changes_no_rule() {
    let with_label = |label| {
        job(
            &format!("terms.t = {{ kind = 'exactly', label = '{label}' }}"),
            json!({"t": "x"}),
        )
    };
    assert_eq!(
        diff(
            &[with_label("Old").unwrap()],
            &[with_label("New").unwrap()],
            &names
        ),
        []
    );
}

#[test]
fn a_diff_shows_what_changed_and_nothing_else() {
    let purchase = flight(json!({
        "actions": ["search", "hold", "purchase"], "refundable": "any", "flights": ["6E 5296"],
        "limits": {"count": {"purchase": 1}, "total": {"amount": "17420"}},
    }));
    let expected = [
        "Wider Buy a ticket: not allowed → once",
        "Narrower Total: INR 18,000.00 → INR 17,420.00",
        "Wider Refundable: yes → left open",
        "Narrower Flights: left open → 6E 5296",
    ];
    assert_eq!(changes(flight(json!({})), purchase), expected);
    let moved = changes(
        hotel(json!({})),
        hotel(json!({"city": "Bonn", "task": "Other", "limits": {"calls": null}})),
    );
    let expected = [
        "Wider City: Berlin → Bonn",
        "Wider Requests in all: 50 → no limit",
        "Neither Task, in the agent's words: A room for the Berlin conference → Other",
    ];
    assert_eq!(moved, expected);
}

#[test]
fn facts_are_worded_from_the_type() {
    let facts = booking(json!({"facts": {"note": "Approved!", "position": {"street": "Messedamm"}, "hotel": "Adlon"}})).facts;
    let words = fact_words(CATALOG.get("hotel_booking").unwrap(), "book", &facts);
    let lines: Vec<_> = words
        .iter()
        .map(|fact| format!("{}: {}", fact.label, fact.value))
        .collect();
    assert_eq!(lines.len(), 13);
    assert_eq!(lines[0], "Hotel: Adlon");
    assert_eq!(
        lines[11..],
        ["note: Approved!", "position.street: Messedamm"]
    );
    assert_eq!(
        lines[4..7],
        [
            "Rooms: 1 room",
            "Price of each night: EUR 330.00, EUR 330.00 and EUR 330.00",
            "Taxes and required fees: EUR 0.00",
        ]
    );
}

#[test]
fn a_ceiling_names_what_to_lower() {
    let most = ceiling(json!([
        {"type": "hotel_booking", "actions": ["search"], "max_nightly_price": eur("900")},
        {"type": "hotel_booking", "actions": ["book"], "max_nightly_price": eur("100")},
    ]));
    assert_eq!(
        ceiling::obstacles(&most, &hotel(json!({})), &names),
        [
            "Hold a room: not allowed",
            "Nightly price: at most EUR 100.00"
        ]
    );
}

#[test]
fn a_term_without_a_sentence_gets_one_from_its_label() {
    let source = "name = 'supplies'\nlabel = 'Supplies'\nactions.browse = { class = 'read', label = 'Browse' }\n\
        terms.most = { kind = 'at_most', value = 'money', label = 'Most for one item' }";
    let catalog = Catalog::new(vec![Type::parse(source).unwrap()]).unwrap();
    let asked = basic(json!({"type": "supplies", "actions": ["browse"], "most": eur("80")}));
    let granted = validate_in(&catalog, json!([asked])).unwrap();
    assert_eq!(
        said(&Wording::of(&granted[0], &names).terms),
        ["Most for one item: at most EUR 80.00."]
    );
}
