//! The rules that a new type file must keep. Each mistake names its key and how to put it right.

use super::build::{self, VALUES_RULE};
use super::{ActionTable, Place, TermTable, TypeError, TypeFile};
use crate::terms::{
    catalog::{Requirement, ShownFact, Type},
    defaults::MAX_LIFE_SECONDS,
    kinds::{Kind, each::MAX_NESTING},
    members::{COMMON_MEMBERS, is_category},
    reader::{MAX_LIST, Reader},
    scalar::{Domain, ValueType},
    term::{Charge, Term},
    text::{MAX_TEXT, choices},
};

type Checked = Result<(), TypeError>;

const TYPE_NAME_RULE: &str =
    "use a token such as `supply_order`, or a URI, of up to 200 characters and with no spaces";
const NAME_RULE: &str = "use up to 64 letters, digits, `_` and `-`, starting with a letter";
const PATH_RULE: &str = "use up to 64 letters, digits, `_` and `-`, starting with a letter, \
    or up to 4 such names joined by `.`";

fn is_type_name(name: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_graphic() && !b"\"\\<>`".contains(&byte);
    name.len() <= 200
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.bytes().all(allowed)
}

fn is_name(name: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    name.len() <= 64
        && name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.bytes().all(allowed)
}

fn is_path(path: &str) -> bool {
    path.split('.').count() <= 4 && path.split('.').all(is_name)
}

pub(super) fn validate(file: &TypeFile, ty: &Type) -> Checked {
    let top = Place(String::new());
    top.ensure(is_type_name(&ty.name), "name", TYPE_NAME_RULE)?;
    labelled(&top, &ty.label)?;
    top.ensure(
        !ty.actions.is_empty(),
        "actions",
        "declare at least one action",
    )?;
    for (section, count) in [
        ("actions", ty.actions.len()),
        ("terms", count_terms(&ty.terms)),
        ("facts", ty.facts.len()),
        ("data", ty.data.len()),
    ] {
        top.ensure(
            count <= MAX_LIST,
            section,
            format!("declare at most {MAX_LIST}"),
        )?;
    }

    for (name, table) in top.of("actions").members(&file.actions)? {
        action(&top.of("actions").of(&name), &name, &table)?;
    }
    terms(&top.of("terms"), &file.terms, &ty.terms, ty, 0)?;
    for shown in &ty.facts {
        fact(&top.of("facts").of(&shown.name), shown, ty)?;
    }
    for (name, _) in &ty.data {
        let fix = "name it with letters, digits, `_`, `-` and `.`";
        top.of("data").ensure(is_category(name), name, fix)?;
    }
    let has_data = !ty.data.is_empty() || ty.other_data;
    top.ensure(
        has_data || !ty.requires(Requirement::DataRead),
        "data",
        "list the categories that `data.read` may name",
    )?;
    build::defaults(&file.defaults, &ty.actions, Reader::default())?;
    defaults(&top.of("defaults"), ty)
}

fn count_terms(terms: &[Term]) -> usize {
    terms.iter().map(|term| 1 + count_terms(&term.nested)).sum()
}

fn labelled(at: &Place, label: &str) -> Checked {
    let fix = "write the words that a person will see";
    at.ensure(!label.trim().is_empty(), "label", fix)
}

fn known_actions(at: &Place, actions: &[String], ty: &Type) -> Checked {
    let known = !actions.is_empty() && actions.iter().all(|name| ty.action(name).is_some());
    let all = choices(ty.actions.iter().map(|action| &action.name));
    at.ensure(
        known,
        "actions",
        format!("list some of {all}, or leave it out for all"),
    )
}

fn action(at: &Place, name: &str, table: &ActionTable) -> Checked {
    at.ensure(is_name(name), "", NAME_RULE)?;
    labelled(at, &table.label)?;
    at.ensure(
        table.class.is_effect() || !table.priced,
        "priced",
        "a read has no price; make it a `commit`",
    )?;
    let Some(fact) = &table.price_fact else {
        return Ok(());
    };
    at.ensure(
        table.priced,
        "price_fact",
        "add `priced = true`, or remove it",
    )?;
    at.ensure(is_path(fact), "price_fact", PATH_RULE)
}

fn fact(at: &Place, fact: &ShownFact, ty: &Type) -> Checked {
    at.ensure(is_path(&fact.name), "", PATH_RULE)?;
    labelled(at, &fact.label)?;
    known_actions(at, &fact.actions, ty)?;
    let has_effect = (ty.actions_in(&fact.actions)).any(|action| action.class.is_effect());
    at.ensure(
        has_effect || !fact.unique,
        "unique",
        "only an effect can be a duplicate; list one in `actions`",
    )
}

/// `depth` is how many terms of kind `each` these lie inside.
fn terms(at: &Place, section: &toml::Table, terms: &[Term], ty: &Type, depth: usize) -> Checked {
    for ((name, table), term) in at.members::<TermTable>(section)?.into_iter().zip(terms) {
        let at = at.of(&name);
        term_name(&at, term, terms, depth)?;
        labelled(&at, &term.label)?;
        domain(&at, &table, term)?;
        known_actions(&at, &term.actions, ty)?;
        at.ensure(
            depth == 0 || table.actions.is_none(),
            "actions",
            "a nested term applies to the actions of the term around it; remove it",
        )?;
        at.ensure(
            term.kind.rules().may_be_any() || !term.allow_any,
            "allow_any",
            "this kind cannot be left open",
        )?;
        sentence(&at, term)?;
        facts(&at, &table, term)?;
        cost(&at, &table, term, depth)?;
        order(&at, term, terms)?;

        let (is_each, has_terms) = (term.kind == Kind::Each, !term.nested.is_empty());
        let fix = match is_each {
            true => "declare the terms of one group",
            false => "only the kind `each` has terms of its own",
        };
        at.ensure(is_each == has_terms, "terms", fix)?;
        let fix = format!("nest `each` at most {MAX_NESTING} deep");
        at.ensure(!is_each || depth < MAX_NESTING, "kind", fix)?;
        self::terms(&at.of("terms"), &table.terms, &term.nested, ty, depth + 1)?;
    }
    Ok(())
}

fn term_name(at: &Place, term: &Term, siblings: &[Term], depth: usize) -> Checked {
    at.ensure(is_path(&term.name), "", PATH_RULE)?;
    let member = term.name.split('.').next().unwrap_or_default();
    at.ensure(
        depth > 0 || !(COMMON_MEMBERS.contains(&member) || member == "expires_in"),
        "",
        "every entry has a member of this name; choose another",
    )?;
    let inner = format!("{}.", term.name);
    let at_or_inside = |other: &&Term| other.name == term.name || other.name.starts_with(&inner);
    at.ensure(
        siblings.iter().filter(at_or_inside).count() == 1,
        "",
        "another term has this name, or lies inside it; choose another",
    )
}

fn domain(at: &Place, table: &TermTable, term: &Term) -> Checked {
    let (domain, types) = (&term.domain, term.kind.rules().value_types());
    let names = types
        .iter()
        .map(|value| format!("{value:?}").to_lowercase());
    let fix = format!("`{}` takes {}", table.kind, choices(names));
    at.ensure(types.contains(&domain.value), "value", fix)?;

    let numbers = "only for `value = \"integer\"` or `\"decimal\"`; remove it";
    let is_number = matches!(domain.value, ValueType::Integer | ValueType::Decimal);
    at.ensure(is_number || table.min.is_none(), "min", numbers)?;
    at.ensure(is_number || table.max.is_none(), "max", numbers)?;
    let counts = is_number || term.kind == Kind::Each;
    at.ensure(counts || table.unit.is_none(), "unit", numbers)?;
    let fix = "make it at least `min`, which is 0 by default";
    at.ensure(domain.min <= domain.max, "max", fix)?;

    let is_text = domain.value == ValueType::Text;
    at.ensure(
        is_text || table.pattern.is_none(),
        "pattern",
        "only for text; remove it",
    )?;
    let takes_names = is_text && matches!(term.kind, Kind::Exactly | Kind::OneOf | Kind::NoneOf);
    at.ensure(
        takes_names || table.matching.is_none(),
        "match",
        "only for text of kind `exactly` or `one_of`; remove it",
    )?;
    let Some(values) = &table.values else {
        return Ok(());
    };
    let listed = build::listed_values(domain, values, Reader::default());
    let fits = |(value, _): &(_, String)| {
        let unlisted = Domain {
            values: Vec::new(),
            ..domain.clone()
        };
        unlisted.admit(value).is_ok()
    };
    let sound =
        listed.is_some_and(|all| (1..=MAX_LIST).contains(&all.len()) && all.iter().all(fits));
    at.ensure(sound, "values", VALUES_RULE)
}

fn sentence(at: &Place, term: &Term) -> Checked {
    let fixed = term.domain.values.len() == 1;
    let shows_bound = |says: &String| match says.matches("{value}").count() {
        0 => fixed,
        times => times == 1,
    };
    at.ensure(
        term.says.as_ref().is_none_or(shows_bound),
        "says",
        "put `{value}` in it once, so that the bound is shown",
    )
}

fn facts(at: &Place, table: &TermTable, term: &Term) -> Checked {
    let keys = || {
        term.kind
            .rules()
            .further_facts()
            .iter()
            .map(|(key, _)| *key)
    };
    let fix = match choices(keys()) {
        keys if keys.is_empty() => "this kind reads only `fact`; remove it".to_owned(),
        keys => format!("its keys are {keys}"),
    };
    let known = |key: &String| keys().any(|own| own == key);
    at.ensure(table.facts.keys().all(known), "facts", fix)?;
    at.ensure(is_path(&term.fact), "fact", PATH_RULE)?;
    at.ensure(
        table.facts.values().all(|fact| is_path(fact)),
        "facts",
        PATH_RULE,
    )
}

fn cost(at: &Place, table: &TermTable, term: &Term, depth: usize) -> Checked {
    let can_be_paid = term.domain.value == ValueType::Money && term.kind != Kind::AtLeast;
    at.ensure(
        can_be_paid || table.cost.is_none(),
        "cost",
        "only for a term that puts an upper bound on money; remove it",
    )?;
    at.ensure(
        term.charge != Charge::Extra || (term.kind == Kind::AtMost && depth == 0),
        "cost",
        "an extra is of kind `at_most`, and is not nested",
    )
}

/// `after` must name another term whose values can be compared with this one's.
fn order(at: &Place, term: &Term, siblings: &[Term]) -> Checked {
    let Some(after) = &term.after else {
        return Ok(());
    };
    let ordered = !matches!(term.domain.value, ValueType::Text | ValueType::Boolean);
    let comparable = |other: &Term| {
        other.name == *after && other.name != term.name && other.domain.value == term.domain.value
    };
    at.ensure(
        ordered && siblings.iter().any(comparable),
        "after",
        "name another term with the same `value`: integer, decimal, date, instant or money",
    )
}

fn defaults(at: &Place, ty: &Type) -> Checked {
    let defaults = &ty.defaults;
    let all = choices(ty.actions.iter().map(|action| &action.name));
    let known = ty.actions_in(&defaults.actions).count() == defaults.actions.len();
    at.ensure(known, "actions", format!("list some of {all}, each once"))?;
    let fits = |task: &String| !task.trim().is_empty() && task.chars().count() <= MAX_TEXT;
    at.ensure(
        defaults.task.as_ref().is_none_or(fits),
        "task",
        format!("describe the job, in up to {MAX_TEXT} characters"),
    )?;
    at.ensure(
        (defaults.expires_in).is_none_or(|seconds| (1..=MAX_LIFE_SECONDS).contains(&seconds)),
        "expires_in",
        format!("give seconds, from 1 to {MAX_LIFE_SECONDS}"),
    )?;
    let is_amount = |name: &String| {
        ty.terms.iter().any(|term| {
            term.name == *name
                && term.domain.value == ValueType::Money
                && matches!(term.kind, Kind::Exactly | Kind::AtMost)
        })
    };
    at.ensure(
        defaults.total_from.as_ref().is_none_or(is_amount),
        "limits.total",
        "give an amount, or name a money term of kind `exactly` or `at_most`",
    )
}
