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
        "It says it will use your travel preferences for this job. That is the agent's word, and nobody can check it.",
        "It may give your name and your email address to Example Hotels.",
        "It may hand work to searcher and booker, who may pass it on among themselves once. All share these limits.",
        "At most 50 requests in all.",
        "The permission ends on Fri 8 Jan 2027, 18:00 Berlin time.",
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
fn only_what_can_be_bought_counts_as_cost() {
    let cost = |entries: &[Entry]| Cost::of(&entries.iter().map(Draft::from).collect::<Vec<_>>());
    let both = cost(&[hotel(json!({})), hotel(json!({})), flight(json!({}))]);
    assert_eq!(
        (json!(both.most), both.reserves),
        (json!([eur("2100.00")]), true)
    );
    assert_eq!(
        cost(&[hotel(json!({"actions": ["search"]}))]),
        Cost::default()
    );
    let cancel = basic(json!({
        "type": "booking_cancellation", "actions": ["cancel"], "limits": {"count": {"cancel": 1}},
        "reference": "R1", "max_fee": eur("25"),
    }));
    assert_eq!(
        said(&cost(&[entry(cancel)]).fees),
        ["Cancelling costs at most EUR 25.00."]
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
    let facts = booking(json!({"facts": {"note": "Approved!"}})).facts;
    let words = fact_words(CATALOG.get("hotel_booking").unwrap(), "book", &facts);
    let lines: Vec<_> = words
        .iter()
        .map(|fact| format!("{}: {}", fact.label, fact.value))
        .collect();
    assert_eq!(lines.len(), 10);
    assert_eq!(
        lines[3..6],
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
