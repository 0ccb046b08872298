use super::*;
use crate::wire::Refused;

fn child(parent: &Entry, members: Value) -> Result<Entry, Vec<Problem>> {
    let mut asked = members;
    asked["type"] = parent.ty().name().into();
    narrow(
        std::slice::from_ref(parent),
        &requested(json!([asked])),
        now(),
    )
    .map(|mut all| all.remove(0))
}

fn handed(
    parent: &Entry,
    members: Value,
    most: Value,
) -> Result<(Entry, Vec<Refused>), Vec<Problem>> {
    let asked = patched(
        json!({"type": parent.ty().name(), "task": "Help", "deliverable": "A list"}),
        &members,
    );
    let most = ceiling(json!([patched(json!({"type": parent.ty().name()}), &most)]));
    let (mut entries, refused) = hand_off(
        std::slice::from_ref(parent),
        &requested(json!([asked])),
        "booker",
        &[&most],
        now(),
    )?;
    assert!(entries[0].within_hop_of(parent, "booker"));
    Ok((entries.remove(0), refused))
}

fn everything() -> Value {
    json!({"actions": ["search", "hold", "book"]})
}

#[test]
fn the_hotel_cases_narrow_as_labelled() {
    for case in CASES["narrowing"].as_array().unwrap() {
        let result = child(&hotel(json!({})), case["child"].clone());
        match case["expect"].as_object() {
            None => assert!(result.is_ok(), "{case}: {result:?}"),
            Some(expect) => {
                let start = format!(
                    "{} {}",
                    expect["code"].as_str().unwrap(),
                    expect["path"].as_str().unwrap()
                );
                assert!(
                    faults(result).iter().any(|fault| fault.starts_with(&start)),
                    "{case}"
                );
            }
        }
    }
}

#[test]
fn omitted_limits_are_copied_one_by_one() {
    let got = child(
        &hotel(json!({})),
        json!({"limits": {"count": {"hold": 1}, "attempts": 3}}),
    )
    .unwrap();
    let limits = json!({"count": {"hold": 1, "book": 1}, "total": eur("1050.00"), "calls": 50, "attempts": 3});
    assert_eq!(got.to_value()["limits"], limits);
}

#[test]
fn a_child_that_states_nothing_inherits_every_member() {
    // No `..`: a new limit must be added here, and then has to survive all of the below.
    let limits = Limits {
        count: [("hold".to_owned(), 2), ("book".to_owned(), 1)].into(),
        total: serde_json::from_value(eur("1050")).ok(),
        calls: Some(50),
        attempts: Some(7),
        concurrent: Some(3),
    };
    let parent = hotel(json!({"limits": limits, "deliverable": "A room", "confirm": ["book"]}));
    assert_eq!(parent.limits(), &limits);
    assert_eq!(child(&parent, json!({})).unwrap(), parent);
    assert_eq!(
        Entry::restore(parent.json().get(), parent.ty().clone())
            .unwrap()
            .limits(),
        &limits
    );
    jsonschema::validate(&parent.ty().schema(), &parent.to_value()).unwrap();
}

#[test]
fn an_entry_fits_across_versions_of_its_type_while_its_bounds_mean_the_same() {
    let city = |keys: &str| {
        let declarations = format!("terms.city = {{ kind = 'exactly', {keys} }}");
        job(&declarations, json!({"city": "Berlin"})).unwrap()
    };
    let old = city("label = 'City'");
    let reworded = city("label = 'Town', says = 'In {value}.'");
    assert!(old.fits_inside(&reworded) && old.ty().has_the_rules_of(reworded.ty()));
    let by_name = city("label = 'City', match = 'name'");
    assert!(old.fits_inside(&by_name) && !by_name.fits_inside(&old));
    assert!(!old.ty().has_the_rules_of(by_name.ty()));
    assert!(!old.fits_inside(&city("label = 'City', fact = 'town'")));
}

#[test]
fn a_grandchild_is_bound_by_the_child() {
    let lower = child(&hotel(json!({})), json!({"max_nightly_price": eur("250")})).unwrap();
    let problems = child(&lower, json!({"max_nightly_price": eur("300")})).unwrap_err();
    assert_eq!(problems[0].allowed, Some(eur("250.00")));
}

#[test]
fn silence_in_the_parent_is_its_default_not_freedom() {
    let parent = hotel(json!({"data": null, "delegation": null}));
    let asked = json!({
        "limits": {"concurrent": 2}, "data": {"use": ["person.name"]},
        "delegation": {"agents": ["booker"], "max_depth": 1},
    });
    let pointers = [
        "limits/concurrent",
        "data/use",
        "delegation/agents",
        "delegation/max_depth",
    ];
    assert_eq!(
        faults(child(&parent, asked)),
        pointers.map(|p| format!("wider /0/{p}"))
    );
}

#[test]
fn a_confirmation_goes_only_with_its_action() {
    let parent = hotel(json!({"confirm": ["book"]}));
    assert_eq!(
        faults(child(&parent, json!({"confirm": []}))),
        ["wider /0/confirm"]
    );
    assert!(
        child(&parent, json!({"confirm": [], "actions": ["hold"]}))
            .unwrap()
            .fits_inside(&parent)
    );
    assert!(
        child(&parent, json!({}))
            .unwrap()
            .needs_confirmation("book")
    );
}

#[test]
fn a_child_says_which_entry_it_comes_from() {
    let parents = validate_in(
        &CATALOG,
        json!([hotel_json(json!({})), hotel_json(json!({}))]),
    )
    .unwrap();
    let named = json!({"type": "hotel_booking", "id": "hotel_booking-2"});
    let asked = json!([{"type": "hotel_booking"}, named, named, {"type": "tool_call"}, {"type": "hotel_booking", "id": "x"}]);
    let expected = [
        "missing /0/id",
        "invalid /2/id",
        "wider /3/type",
        "unknown /4/id",
    ];
    assert_eq!(faults(narrow(&parents, &requested(asked), now())), expected);
}

#[test]
fn a_handoff_copies_neither_data_nor_delegation() {
    let (got, refused) = handed(
        &hotel(json!({})),
        json!({"actions": ["book"]}),
        everything(),
    )
    .unwrap();
    assert_eq!(
        (got.data(DataUse::Disclose), got.delegation(), refused),
        (&[][..], None, vec![])
    );
}

#[test]
fn a_handoff_reports_what_was_cut_and_by_whom() {
    let parent = hotel(json!({"actions": ["search", "hold"]}));
    let asked = json!({
        "actions": ["search", "hold", "book"],
        "data": {"disclose": ["person.phone", "person.name", "person.email", "payment.card"]},
    });
    let most = json!({"actions": ["search", "book"], "data": {"disclose": ["person.name"]}});
    let (got, refused) = handed(&parent, asked, most).unwrap();
    assert_eq!(got.actions(), ["search"]);
    assert_eq!(got.data(DataUse::Disclose), ["person.name"]);
    let expected = json!([
        {"path": "/0/actions", "values": ["book"], "by": "parent"},
        {"path": "/0/data/disclose", "values": ["payment.card", "person.phone"], "by": "parent"},
        {"path": "/0/data/disclose", "values": ["person.email"], "by": "ceiling"},
        {"path": "/0/actions", "values": ["hold"], "by": "ceiling"},
    ]);
    assert_eq!(json!(refused), expected);
}

#[test]
fn a_handoff_is_refused_for_each_broken_rule() {
    let (parent, search) = (hotel(json!({})), json!({"actions": ["search"]}));
    let refusal = |parent: &Entry, asked: Value, most: Value| faults(handed(parent, asked, most));
    let unstated = refusal(
        &parent,
        json!({"task": null, "deliverable": null}),
        everything(),
    );
    assert_eq!(
        unstated,
        [
            "missing /0/actions",
            "missing /0/task",
            "missing /0/deliverable"
        ]
    );
    let same_depth =
        json!({"actions": ["search"], "delegation": {"agents": ["booker"], "max_depth": 2}});
    assert_eq!(
        refusal(&parent, same_depth, everything()),
        ["wider /0/delegation/max_depth"]
    );
    for delegation in [
        json!(null),
        json!({"agents": ["searcher"]}),
        json!({"max_depth": 0}),
    ] {
        let parent = hotel(json!({"delegation": delegation}));
        assert_eq!(
            refusal(&parent, search.clone(), everything()),
            ["wider /0/delegation"]
        );
    }
    assert_eq!(
        refusal(
            &hotel(search.clone()),
            json!({"actions": ["book"]}),
            everything()
        ),
        ["wider /0/actions"]
    );
    let cheap = json!({"actions": ["book"], "max_nightly_price": eur("300")});
    let too_dear = refusal(&parent, json!({"actions": ["book"]}), cheap);
    assert_eq!(too_dear, ["wider /0/actions", "wider /0/max_nightly_price"]);
}
