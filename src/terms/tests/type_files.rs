use super::*;

const GUIDE: &str = include_str!("../../../docs/types.md");

fn blocks(language: &str) -> Vec<&'static str> {
    GUIDE
        .split("```")
        .filter_map(|block| block.strip_prefix(language))
        .collect()
}

#[test]
fn the_example_in_the_guide_works() {
    let catalog = Catalog::new(vec![Type::parse(blocks("toml")[0]).unwrap()]).unwrap();
    let [mut asked, op] = [0, 1].map(|i| serde_json::from_str::<Value>(blocks("json")[i]).unwrap());
    assert!(jsonschema::is_valid(
        &catalog.get("supply_order").unwrap().schema(),
        &asked
    ));
    asked["expires_at"] = END.into();
    let granted = validate_in(&catalog, json!([asked])).unwrap().remove(0);
    assert_eq!(reasons(&granted, &serde_json::from_value(op).unwrap()), []);
}

#[test]
fn the_guide_describes_each_built_in_type_and_its_example_works() {
    fn names(terms: &[Term]) -> Vec<&String> {
        let each = terms
            .iter()
            .map(|t| [vec![&t.name, &t.fact], names(&t.nested)].concat());
        each.flatten().collect()
    }
    for ty in CATALOG.iter() {
        let heading = format!("`{}`\n", ty.name());
        let section = GUIDE
            .split("\n### ")
            .find(|section| section.starts_with(&heading))
            .unwrap();
        let declared = ty.actions().iter().map(|action| &action.name);
        for name in declared
            .chain(ty.facts.iter().map(|fact| &fact.name))
            .chain(names(&ty.terms))
        {
            assert!(section.contains(&format!("`{name}`")), "{name}");
        }
        assert!(jsonschema::meta::is_valid(&ty.schema()));

        let mut examples = section
            .split("```")
            .filter_map(|block| block.strip_prefix("json"));
        let [asked, op] = [(); 2].map(|()| examples.next().unwrap().parse::<Value>().unwrap());
        let granted = entry(basic(asked));
        assert_eq!(
            reasons(&granted, &serde_json::from_value(op).unwrap()),
            [],
            "{heading}"
        );
    }
}

#[test]
fn an_operators_type_replaces_only_the_newer_built_in_ones() {
    let named =
        |name: &str| Type::parse(&job_type("").replace("'job'", &format!("'{name}'"))).unwrap();
    let catalog = Catalog::new(vec![named("email")]).unwrap();
    assert_eq!(catalog.get("email").unwrap().label(), "Job");
    assert_eq!(catalog.iter().count(), CATALOG.iter().count());
    assert!(Catalog::new(vec![named("email"), named("email")]).is_err());
    assert!(Catalog::new(vec![named("hotel_booking")]).is_err());
}

#[test]
fn a_mistake_in_the_newer_keys_names_its_place() {
    let each = "kind = 'each', label = 'E'";
    let deep = format!(
        "terms.a = {{ {each}, terms.b = {{ {each}, terms.c = {{ {each}, terms.d = {{ kind = 'exactly', label = 'D' }} }} }} }}"
    );
    for (declarations, expected) in [
        (
            deep.as_str(),
            "`terms.a.terms.b.terms.c.kind`: nest `each` at most 2 deep",
        ),
        (
            "terms.a = { kind = 'each', label = 'A' }",
            "`terms.a.terms`: declare the terms",
        ),
        (
            "terms.a = { kind = 'under', label = 'A', match = 'name' }",
            "`terms.a.match`: only for text",
        ),
        (
            "terms.a = { kind = 'exactly', label = 'A', cost = 'extra' }",
            "`terms.a.cost`: only for",
        ),
        (
            "terms.'limits.a' = { kind = 'exactly', label = 'A' }",
            "`terms.limits.a`: every entry has",
        ),
        (
            "terms.a = { kind = 'exactly', label = 'A' }\nterms.'a.b' = { kind = 'exactly', label = 'B' }",
            "`terms.a`: another term has this name, or lies inside it",
        ),
        (
            "facts.a = { label = 'A', actions = ['walk'] }",
            "`facts.a.actions`: list some of `run`",
        ),
        (
            "defaults.limits.total = 'price'",
            "`defaults.limits.total`: give an amount, or name",
        ),
        (
            "defaults.limits.count.run = 0",
            "`defaults.limits`: `count.run` must be at least 1",
        ),
        (
            "defaults.expires_in = 0",
            "`defaults.expires_in`: give seconds",
        ),
    ] {
        let error = Type::parse(&job_type(declarations))
            .unwrap_err()
            .to_string();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn a_mistake_names_its_key_and_the_fix() {
    for (from, to, expected) in [
        (
            "\"supply_order\"",
            "\"Supply Order\"",
            "`name`: use a token",
        ),
        (
            "\"supply_order\"",
            "\"tool_call\"",
            "`name`: there is already a type",
        ),
        (
            "class = \"commit\"",
            "class = \"read\"",
            "`actions.order.priced`: a read has no price",
        ),
        (
            "class = \"commit\"",
            "class = \"write\"",
            "`actions.order`: unknown variant `write`",
        ),
        (
            "\"at_most\"",
            "\"below\"",
            "`terms.max_item_price.kind`: use `exactly`, `one_of`",
        ),
        (
            "value = \"money\"",
            "",
            "`terms.max_item_price.value`: `at_most` takes `integer`",
        ),
        (
            "[\"order\"]",
            "[\"buy\"]",
            "`terms.max_item_price.actions`: list some of `browse` or `order`",
        ),
        (
            "allow_any",
            "allow_all",
            "`terms.max_item_price`: unknown field `allow_all`",
        ),
        (
            "terms.categories",
            "terms.limits",
            "`terms.limits`: every entry has a member",
        ),
        (
            "\"one_of\"",
            "\"one_of\"\npattern = 'a)|(b'",
            "`terms.categories.pattern`: not a regular",
        ),
        (
            "\"one_of\"",
            "\"one_of\"\nvalues = [1]",
            "`terms.categories.values`: list values",
        ),
        (
            "\"one_of\"",
            "\"one_of\"\nsays = 'Fine.'",
            "`terms.categories.says`: put `{value}`",
        ),
        (
            "\"at_most\"",
            "\"at_most\"\nafter = 'categories'",
            "`terms.max_item_price.after`: name another",
        ),
    ] {
        let source = blocks("toml")[0].replace(from, to);
        let error = Type::parse(&source)
            .and_then(|ty| Catalog::new(vec![ty]))
            .unwrap_err()
            .to_string();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn a_file_saved_on_windows_loads() {
    let source = format!("\u{feff}{}", blocks("toml")[0].replace('\n', "\r\n"));
    assert_eq!(Type::parse(&source).unwrap().name(), "supply_order");
}
