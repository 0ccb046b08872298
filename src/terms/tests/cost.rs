use super::*;

fn most(entries: &[Entry]) -> Option<Vec<String>> {
    let most = Cost::of_entries(entries).most()?;
    Some(most.iter().map(Money::to_string).collect())
}

fn cancellations(count: u64, max_fee: &str) -> Entry {
    entry(basic(json!({
        "type": "booking_cancellation", "actions": ["cancel"], "limits": {"count": {"cancel": count}},
        "reference": "any", "max_fee": eur(max_fee),
    })))
}

fn aed(amount: &str) -> Value {
    json!({"currency": "AED", "amount": amount})
}

const FEE: &str = "terms.fee = { kind = 'at_most', value = 'money', label = 'Fee' }";

#[test]
fn totals_and_fees_times_counts_add_up() {
    let all = [hotel(json!({})), flight(json!({})), cancellations(3, "200")];
    assert_eq!(most(&all).unwrap(), ["EUR 1,650.00"]);
    assert_eq!(
        Cost::of_entries(&[hotel(json!({"actions": ["search"]}))]),
        Cost::default()
    );
}

#[test]
fn a_hold_costs_its_fee_and_a_booking_only_its_total() {
    let cost = |actions: Value, fee: Value| {
        most(&[hotel(
            json!({"actions": actions, "max_cancellation_fee": fee}),
        )])
        .unwrap()
    };
    assert_eq!(cost(json!(["hold"]), eur("0")), [""; 0]);
    assert_eq!(cost(json!(["hold"]), eur("500")), ["EUR 1,000.00"]);
    assert_eq!(cost(json!(["hold"]), json!("any")), ["EUR 2,100.00"]);
    assert_eq!(cost(json!(["book"]), eur("500")), ["EUR 1,050.00"]);
    assert_eq!(cost(json!(["book"]), json!("any")), ["EUR 1,050.00"]);
}

#[test]
fn what_has_no_limit_or_cannot_be_told_is_above_every_threshold() {
    let threshold = [serde_json::from_value(eur("100000000000")).unwrap()];
    let tools =
        json!({"type": "tool_call", "actions": ["call"], "tools": ["pay"], "limits": {"calls": 1}});
    let nightly = "terms.night = { kind = 'per_day_price', label = 'Night' }";
    for unlimited in [
        job(FEE, json!({"fee": "any"})).unwrap(),
        job(nightly, json!({"night": eur("1")})).unwrap(),
        cancellations(1_000_000_000_000, "100000000000"),
        hotel(json!({"max_due_at_property": "any"})),
    ] {
        let cost = Cost::of_entries([&unlimited]);
        assert!(
            cost.most().is_none() && cost.is_above(&threshold),
            "{unlimited:?}"
        );
    }
    assert!(Cost::of_entries([&entry(basic(tools))]).is_above(&threshold));
    assert!(!Cost::of_entries([&hotel(json!({}))]).is_above(&threshold));
    assert!(
        Cost::of_entries([&hotel(json!({"max_due_at_property": aed("1")}))]).is_above(&threshold)
    );
}

#[test]
fn a_list_of_fees_is_held_to_the_cap_as_a_whole() {
    let granted = job(FEE, json!({"fee": eur("200")})).unwrap();
    let run = |fees| {
        reasons(
            &granted,
            &operation_of(&granted, "run", json!({"fee": fees})),
        )
    };
    assert_eq!(run(json!([eur("150"), eur("50")])), []);
    assert_eq!(
        run(json!([eur("150"), eur("51")])),
        [(ReasonCode::TermViolated, "fee".into())]
    );
}

#[test]
fn a_charge_in_another_currency_is_bounded_or_asked_about() {
    let book = |entry: &Entry, due: Value| {
        let checked = entry.check(&booking(json!({"facts": {"due_at_property": due}})));
        (
            Vec::from_iter(checked.reasons.iter().map(|r| r.code)),
            checked.has_unbounded_extra,
        )
    };
    let (silent, bounded) = (
        hotel(json!({})),
        hotel(json!({"max_due_at_property": aed("20")})),
    );
    assert_eq!(book(&silent, Value::Null), (vec![], false));
    assert_eq!(book(&silent, aed("0")), (vec![], false));
    assert_eq!(book(&silent, aed("20")), (vec![], true));
    assert_eq!(
        book(&silent, json!("20 dirhams")).0,
        [ReasonCode::InconsistentFacts]
    );
    assert_eq!(book(&bounded, aed("20")), (vec![], false));
    assert_eq!(book(&bounded, eur("0")), (vec![], false));
    assert_eq!(book(&bounded, aed("20.01")).0, [ReasonCode::TermViolated]);
    assert_eq!(book(&bounded, eur("1")).0, [ReasonCode::TermViolated]);
    assert_eq!(book(&bounded, Value::Null).0, [ReasonCode::MissingFact]);
    assert_eq!(
        most(std::slice::from_ref(&bounded)).unwrap(),
        ["EUR 1,050.00", "AED 20.00"]
    );

    let asked = requested(json!([{"type": "hotel_booking", "max_due_at_property": aed("20")}]));
    let problems = narrow(&[silent], &asked, now()).unwrap_err();
    assert_eq!(
        (problems[0].code, &problems[0].allowed),
        (ProblemCode::Wider, &None)
    );
}

#[test]
fn an_operation_costs_its_price_and_its_fees() {
    let ty = CATALOG.get("hotel_booking").unwrap();
    let cost = |action, facts: Value| {
        let facts = booking(json!({"facts": facts})).facts;
        json!(Cost::of_operation(ty, action, &facts).most())
    };
    let extras = json!({"due_at_property": aed("20"), "cancellation_fee": eur("75")});
    assert_eq!(
        cost("book", extras.clone()),
        json!([eur("990.00"), aed("20.00")])
    );
    assert_eq!(cost("hold", extras), json!([eur("75.00")]));
    assert_eq!(
        cost("hold", json!({"cancellation_fee": null})),
        json!([eur("990.00")])
    );
    assert_eq!(cost("search", json!({})), json!([]));
    assert_eq!(cost("book", json!({"total": null})), Value::Null);
}
