//! What was stored stays readable, whatever rules the validator has gained since.

use std::sync::Arc;

use super::*;

fn restored(stored: &Value, ty: &Arc<Type>) -> Result<Entry, Vec<Problem>> {
    Entry::restore(&stored.to_string(), ty.clone())
}

#[test]
fn an_entry_that_the_validator_now_refuses_is_restored_whole() {
    let granted = hotel(json!({}));
    for patch in [
        json!({"city": "Any"}),
        json!({"task": "x".repeat(501)}),
        json!({"task": null}),
        json!({"id": "two words"}),
        json!({"check_out": "2027-03-01"}),
        json!({"max_rooms": 0}),
        json!({"max_nightly_price": "any"}),
        json!({"refund_methods": ["cash"]}),
        json!({"data": {"use": ["diary"]}}),
        json!({"locations": Vec::from_iter((0..200).map(|n| format!("https://{n}.example")))}),
        json!({"limits": {"calls": 0}}),
    ] {
        let stored = patched(granted.to_value(), &patch);
        assert!(validate_in(&CATALOG, json!([stored])).is_err(), "{patch}");
        assert_eq!(restored(&stored, granted.ty()).unwrap().to_value(), stored);
    }
}

#[test]
fn a_stored_list_with_any_in_it_still_bounds_the_term() {
    let granted = flight(json!({}));
    let stored = patched(granted.to_value(), &json!({"flights": ["any"]}));
    assert_eq!(
        faults(validate_in(&CATALOG, json!([stored]))),
        ["invalid /0/flights/0"]
    );
    assert!(!granted.fits_inside(&restored(&stored, granted.ty()).unwrap()));
}

#[test]
fn a_damaged_entry_is_refused_and_never_allows_more() {
    let granted = hotel(json!({}));
    for (patch, expected) in [
        (json!({"max_rooms": null}), "missing /max_rooms"),
        (json!({"limits": {"total": null}}), "missing /limits/total"),
        (json!({"limits": {"calls": -1}}), "invalid /limits/calls"),
        (json!({"limits": {"per": 1}}), "unknown /limits/per"),
        (json!({"max_stars": 3}), "unknown /max_stars"),
    ] {
        let stored = patched(granted.to_value(), &patch);
        assert_eq!(faults(restored(&stored, granted.ty())), [expected]);
    }
}

#[test]
fn a_ceiling_that_the_validator_now_refuses_is_restored_whole() {
    let stored = json!([{
        "type": "flight_booking", "actions": ["hold"], "flights": ["any"], "origins": ["Berlin"],
        "data": {"disclose": ["diary"]},
    }]);
    assert_eq!(faults(Ceiling::parse(&stored, &CATALOG)).len(), 3);
    assert_eq!(json!(Ceiling::restore(&stored, &CATALOG)), stored);
}

#[test]
fn a_type_file_that_the_validator_now_refuses_is_restored() {
    for declarations in [
        "terms.colour = { kind = 'one_of', label = '', says = 'Fine.', min = 3 }",
        "terms.'a colour' = { kind = 'one_of', label = 'Colour', pattern = '[0-9]', values = ['red'] }",
    ] {
        let source = job_type(declarations);
        assert!(Type::parse(&source).is_err());
        assert_eq!(Type::restore(&source).unwrap().terms.len(), 1);
    }
    assert!(Type::restore(&job_type("terms.a = { kind = 'newer', label = 'A' }")).is_err());
}

#[test]
fn the_first_tool_call_is_opaque_too() {
    let first = CATALOG
        .get("tool_call")
        .unwrap()
        .source()
        .replace("opaque = true", "");
    assert!(Type::restore(&first).unwrap().actions()[0].opaque);
}
