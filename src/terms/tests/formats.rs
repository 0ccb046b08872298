//! Formats that others published, and what models write.

use super::*;

/// RFC 9396, Figure 2, at a location that the tests know.
fn transfer() -> Value {
    json!({
        "type": "payment_initiation",
        "actions": ["initiate", "status", "cancel"],
        "locations": ["https://payments.example"],
        "instructedAmount": {"currency": "EUR", "amount": "123.50"},
        "creditorName": "Merchant A",
        "creditorAccount": {"iban": "DE02100100109307118603"},
        "remittanceInformationUnstructured": "Ref Number Merchant",
    })
}

#[test]
fn the_example_of_rfc_9396_is_taken_as_published() {
    assert!(jsonschema::is_valid(
        &CATALOG.get("payment_initiation").unwrap().schema(),
        &transfer()
    ));
    let granted = entry(transfer());
    let supplied = json!({
        "id": "payment_initiation", "task": "Make this one transfer", "expires_at": "2027-01-03T12:00:00Z",
        "limits": {"count": {"initiate": 1, "cancel": 1}, "total": eur("123.50")},
    });
    assert_eq!(granted.to_value(), patched(transfer(), &supplied));
    assert_eq!(
        json!(Cost::of_entries([&granted]).most()),
        json!([eur("123.50")])
    );

    let pay = |patch: Value| {
        granted.check(&operation_of(
            &granted,
            "initiate",
            patched(transfer(), &patch),
        ))
    };
    assert_eq!(
        (pay(json!({})).reasons, json!(pay(json!({})).total)),
        (vec![], eur("123.50"))
    );
    assert_eq!(
        pay(json!({})).facts["creditorAccount"],
        transfer()["creditorAccount"]
    );
    let elsewhere = pay(json!({"creditorAccount": {"iban": "DE40100100103307118608"}})).reasons;
    assert_eq!(elsewhere[0].term.as_deref(), Some("creditorAccount.iban"));
    let flat = json!({"creditorAccount.iban": "DE02100100109307118603"});
    assert_eq!(
        pay(flat.clone()).reasons[0].code,
        ReasonCode::InconsistentFacts
    );
    assert_eq!(
        pay(patched(json!({"creditorAccount": null}), &flat)).reasons,
        []
    );
}

#[test]
fn its_first_figure_has_a_bic_and_no_actions() {
    let first = patched(
        transfer(),
        &json!({"actions": null, "creditorAccount": {"bic": "ABCIDEFFXXX"}}),
    );
    assert_eq!(entry(first).actions(), ["initiate"]);
}

#[test]
fn a_nested_member_is_checked_like_any_other() {
    for (account, expected) in [
        (json!({"bban": "1"}), "unknown /0/creditorAccount/bban"),
        (
            json!({"iban": "nonsense"}),
            "invalid /0/creditorAccount/iban",
        ),
        (
            json!("DE02100100109307118603"),
            "invalid /0/creditorAccount",
        ),
        (Value::Null, "missing /0/creditorAccount/iban"),
    ] {
        let asked = patched(transfer(), &json!({"creditorAccount": account}));
        assert_eq!(faults(validate_in(&CATALOG, json!([asked]))), [expected]);
    }
}

#[test]
fn a_type_may_be_named_by_a_uri() {
    let name = "https://scheme.example.org/files";
    let source = job_type("terms.Owner.userId = { kind = 'exactly', label = 'Owner' }")
        .replace("'job'", &format!("'{name}'"));
    let catalog = Catalog::new(vec![Type::parse(&source).unwrap()]).unwrap();
    let asked = basic(
        json!({"type": name, "actions": ["run"], "limits": {"count": {"run": 1}}, "Owner": {"userId": "7"}}),
    );
    let granted = validate_in(&catalog, json!([asked, asked])).unwrap();
    assert_eq!(
        Vec::from_iter(granted.iter().map(Entry::id)),
        ["files", "files-2"]
    );
    assert!(narrow(&granted, &requested(json!([granted[1]])), now()).is_ok());
}

#[test]
fn null_leaves_out_only_what_may_be_left_out() {
    let with_null = |pointers: &[&str]| {
        let mut asked =
            hotel_json(json!({"id": "x", "max_due_at_property": "any", "limits": {"attempts": 1}}));
        for pointer in pointers {
            *asked.pointer_mut(pointer).unwrap() = Value::Null;
        }
        validate_in(&CATALOG, json!([asked]))
    };
    let optional = [
        "/id",
        "/max_due_at_property",
        "/limits/attempts",
        "/delegation",
        "/near/name",
    ];
    assert_eq!(
        with_null(&optional).unwrap(),
        [hotel(json!({"delegation": null, "near": {"name": null}}))]
    );
    for needed in [
        "/city",
        "/near/lat",
        "/limits/total",
        "/limits/count/book",
        "/task",
        "/type",
    ] {
        assert_eq!(
            faults(with_null(&[needed])),
            [format!("invalid /0{needed}")]
        );
    }
}

#[test]
fn any_is_never_taken_for_a_value() {
    let cabins = flight(json!({})).to_value();
    for (patch, path) in [
        (json!({"flights": ["any"]}), "/0/flights/0"),
        (json!({"flights": ["XA1", " Any"]}), "/0/flights/1"),
    ] {
        let problems = validate_in(&CATALOG, json!([patched(cabins.clone(), &patch)])).unwrap_err();
        assert_eq!(problems[0].path, path);
        assert!(
            problems[0]
                .message
                .contains("write \"any\" as the whole term")
        );
    }
    assert_eq!(
        faults(validate_in(
            &CATALOG,
            json!([hotel_json(json!({"city": "ANY"}))])
        )),
        ["invalid /0/city"]
    );
}
