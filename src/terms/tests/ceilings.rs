use super::*;

fn kept(most: Value, entry: &Entry) -> Vec<&str> {
    let most = ceiling(json!([patched(
        json!({"type": "hotel_booking", "actions": ["search", "hold", "book"]}),
        &most
    )]));
    let kept: Vec<_> = entry
        .actions()
        .iter()
        .map(String::as_str)
        .filter(|a| most.allows(entry, a))
        .collect();
    assert_eq!(
        most.problems(std::slice::from_ref(entry)).is_empty(),
        kept.len() == 3
    );
    kept
}

#[test]
fn a_member_of_a_ceiling_removes_only_the_actions_that_it_applies_to() {
    let entry = hotel(json!({}));
    for (most, left) in [
        (json!({}), &["search", "hold", "book"][..]),
        (
            json!({"confirm": ["book"], "near": "any"}),
            &["search", "hold", "book"],
        ),
        (
            json!({"data": {"read": []}, "delegation": {"max_depth": 2}}),
            &["search", "hold", "book"],
        ),
        (
            json!({"limits": {"count": {"hold": 1}}}),
            &["search", "book"],
        ),
        (json!({"limits": {"total": eur("1000")}}), &["search"]),
        (json!({"limits": {"attempts": 5}}), &["search"]),
        (json!({"max_nightly_price": eur("300")}), &["search"]),
        (json!({"limits": {"calls": 10}}), &[]),
        (json!({"city": "Paris"}), &[]),
        (json!({"data": {"disclose": ["person.name"]}}), &[]),
        (json!({"locations": ["https://other.example"]}), &[]),
    ] {
        assert_eq!(kept(most.clone(), &entry), left, "{most}");
    }
    assert!(!Ceiling::default().allows(&entry, "search"));
}

#[test]
fn entries_of_a_ceiling_never_merge() {
    let most = ceiling(json!([
        {"type": "hotel_booking", "actions": ["search"], "max_nightly_price": eur("900")},
        {"type": "hotel_booking", "actions": ["book"], "max_nightly_price": eur("100")},
    ]));
    let entry = hotel(json!({}));
    assert_eq!(
        faults::<()>(Err(most.problems(std::slice::from_ref(&entry)))),
        ["wider /0/actions", "wider /0/max_nightly_price"]
    );
}

#[test]
fn a_ceiling_adds_a_confirmation() {
    let most = ceiling(json!([
        {"type": "hotel_booking", "actions": ["hold", "book"]},
        {"type": "hotel_booking", "actions": ["book"], "confirm": ["book"]},
    ]));
    let entry = hotel(json!({}));
    assert!(most.confirms(&entry, "book") && !most.confirms(&entry, "hold"));
}

#[test]
fn a_stored_ceiling_that_no_longer_parses_allows_less() {
    let stored = json!([
        {"type": "hotel_booking", "actions": ["book"], "max_stars": 3},
        {"type": "hotel_booking", "actions": ["search"]},
    ]);
    assert_eq!(
        faults(Ceiling::parse(&stored, &CATALOG)),
        ["unknown /0/max_stars"]
    );
    assert_eq!(
        json!(Ceiling::restore(&stored, &CATALOG)),
        json!([stored[1]])
    );
}

#[test]
fn a_term_that_changed_its_meaning_no_longer_fits() {
    let catalog = |fact: &str, label: &str| {
        let source = format!(
            "name = 'print'\nlabel = '{label}'\nactions.print = {{ class = 'read', label = 'Print' }}\n\
             terms.most = {{ kind = 'at_most', value = 'integer', fact = '{fact}', label = 'Most' }}"
        );
        Catalog::new(vec![Type::parse(&source).unwrap()]).unwrap()
    };
    let bounded = json!({"type": "print", "actions": ["print"], "most": 5});
    let old = validate_in(&catalog("pages", "Old"), json!([basic(bounded.clone())])).unwrap();
    let allows = |catalog| {
        Ceiling::parse(&json!([bounded]), &catalog)
            .unwrap()
            .allows(&old[0], "print")
    };
    assert!(allows(catalog("pages", "New")));
    assert!(!allows(catalog("copies", "Old")));
}
