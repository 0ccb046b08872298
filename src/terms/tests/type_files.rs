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
fn the_guide_names_all_that_is_built_in() {
    for ty in CATALOG.iter() {
        let row = GUIDE
            .lines()
            .find(|line| line.starts_with(&format!("| `{}` |", ty.name())))
            .unwrap();
        let terms = ty.terms.iter().flat_map(|term| [&term.name, &term.fact]);
        for name in terms.chain(ty.actions().iter().map(|action| &action.name)) {
            assert!(row.contains(&format!("`{name}`")), "{name}");
        }
        assert!(jsonschema::meta::is_valid(&ty.schema()));
    }
}

#[test]
fn a_mistake_names_its_key_and_the_fix() {
    for (from, to, expected) in [
        (
            "\"supply_order\"",
            "\"Supply Order\"",
            "`name`: use up to 64",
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
