//! Turns the tables of a type file into a [`Type`].
//!
//! Stored types come through here too, so nothing here may become stricter. A new rule belongs in
//! `validate`.

use regex_lite::Regex;
use serde_json::Value;

use super::{ActionTable, DefaultsTable, FactTable, Place, TermTable, TypeError, TypeFile};
use crate::terms::{
    catalog::{Action, ShownFact, Type},
    defaults::Defaults,
    digest::sha256_hex,
    kinds::Kind,
    limits::Limits,
    members::default_id,
    reader::{MAX_INTEGER, Reader},
    scalar::{Domain, Scalar, ValueType},
    term::{Charge, Term},
    text::choices,
};

pub(super) fn build(file: &TypeFile, source: &str) -> Result<Type, TypeError> {
    let section = |name: &str| Place(name.to_owned());
    let actions = section("actions").members(&file.actions)?;
    let actions: Vec<Action> = actions.into_iter().map(action).collect();
    let all: Vec<String> = actions.iter().map(|action| action.name.clone()).collect();
    let facts = section("facts").members(&file.facts)?.into_iter();
    Ok(Type {
        name: file.name.clone(),
        default_id: default_id(&file.name),
        label: file.label.clone(),
        description: file.description.clone(),
        source: source.to_owned(),
        digest: sha256_hex(source.as_bytes()),
        terms: terms(&section("terms"), &file.terms, &all)?,
        facts: facts.map(|(name, table)| fact(name, table, &all)).collect(),
        data: section("data").members(&file.data)?,
        other_data: file.other_data,
        requires: file.requires.clone(),
        completes: file.completes.unwrap_or(true),
        defaults: defaults(&file.defaults, &actions, Reader::of_stored())?,
        actions,
    })
}

fn action((name, table): (String, ActionTable)) -> Action {
    let ActionTable {
        class,
        label,
        priced,
        price_fact,
        confirm,
        opaque,
    } = table;
    Action {
        name,
        label,
        class,
        priced,
        price_fact: price_fact.unwrap_or_else(|| "total".to_owned()),
        confirm,
        opaque,
    }
}

fn fact(name: String, table: FactTable, all_actions: &[String]) -> ShownFact {
    let FactTable {
        label,
        value,
        actions,
        optional,
        unique,
    } = table;
    ShownFact {
        name,
        label,
        value: value.unwrap_or(ValueType::Text),
        actions: actions.unwrap_or_else(|| all_actions.to_vec()),
        optional,
        unique,
    }
}

/// `actions` are those that a term applies to unless it lists its own.
fn terms(at: &Place, section: &toml::Table, actions: &[String]) -> Result<Vec<Term>, TypeError> {
    let tables = at.members(section)?.into_iter();
    tables
        .map(|(name, table)| term(&at.of(&name), name, table, actions))
        .collect()
}

fn term(at: &Place, name: String, table: TermTable, actions: &[String]) -> Result<Term, TypeError> {
    let named = Kind::ALL.into_iter().find(|(name, _)| *name == table.kind);
    let (_, kind) = named.ok_or_else(|| {
        let names = Kind::ALL.map(|(name, _)| name);
        at.mistake("kind", format!("use {}", choices(names)))
    })?;
    let rules = kind.rules();
    let domain = domain(at, kind, &table)?;
    let actions = table.actions.unwrap_or_else(|| actions.to_vec());
    let charge = match domain.value {
        ValueType::Money => table.cost.unwrap_or(rules.charge()),
        _ => Charge::None,
    };
    let further_facts = rules.further_facts().iter();
    let further_facts = further_facts.map(|&(key, fact)| (key.to_owned(), fact.to_owned()));
    Ok(Term {
        pointer: name.replace('.', "/"),
        kind,
        domain,
        fact: table.fact.unwrap_or_else(|| name.clone()),
        fact_label: table.fact_label.unwrap_or_else(|| table.label.clone()),
        label: table.label,
        further_facts: further_facts.chain(table.facts).collect(),
        nested: terms(&at.of("terms"), &table.terms, &actions)?.into(),
        actions,
        allow_any: table.allow_any.unwrap_or(rules.may_be_any()),
        optional: table.optional.unwrap_or(charge == Charge::Extra),
        matching: table.matching.unwrap_or_default(),
        charge,
        after: table.after,
        description: table.description,
        says: table.says,
        if_zero: table.if_zero,
        if_any: table.if_any,
        name,
    })
}

fn domain(at: &Place, kind: Kind, table: &TermTable) -> Result<Domain, TypeError> {
    let value = table.value.unwrap_or(match kind.rules().value_types() {
        [only] => *only,
        _ => ValueType::Text,
    });
    // Compiling it alone first refuses a pattern such as `a)|(b`, which would escape the anchors.
    let whole = |pattern: &String| {
        Regex::new(pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$")))
    };
    let pattern = table.pattern.as_ref().map(whole).transpose();
    let mut domain = Domain {
        pattern: pattern
            .map_err(|error| at.mistake("pattern", format!("not a regular expression: {error}")))?,
        example: table.example.clone(),
        min: table.min.unwrap_or(0),
        max: table.max.unwrap_or(MAX_INTEGER),
        unit: table.unit.clone(),
        ..Domain::of(value)
    };
    if let Some(values) = &table.values {
        domain.values = listed_values(&domain, values, Reader::of_stored())
            .ok_or_else(|| at.mistake("values", VALUES_RULE))?;
    }
    Ok(domain)
}

pub(super) const VALUES_RULE: &str =
    "list values that the term can take, or give a table of text values and their labels";

/// Each of a term's `values`, with its label.
pub(super) fn listed_values(
    domain: &Domain,
    values: &toml::Value,
    mut reader: Reader,
) -> Option<Vec<(Scalar, String)>> {
    let mut read = |value: &Value| domain.read(&mut reader, &value.into());
    match serde_json::to_value(values).ok()? {
        Value::Array(values) => (values.iter())
            .map(|value| read(value).map(|scalar| (scalar.clone(), domain.words(&scalar))))
            .collect(),
        Value::Object(labels) => (labels.into_iter())
            .map(|(value, label)| Some((read(&value.into())?, label.as_str()?.to_owned())))
            .collect(),
        _ => None,
    }
}

pub(super) fn defaults(
    table: &DefaultsTable,
    actions: &[Action],
    mut reader: Reader,
) -> Result<Defaults, TypeError> {
    let mut limits = table.limits.clone();
    let total_from = limits
        .get("total")
        .and_then(Value::as_str)
        .map(str::to_owned);
    if total_from.is_some() {
        limits.remove("total");
    }
    let limits = Limits::read(actions, &mut reader, &(&Value::Object(limits)).into());
    let limits = reader.finish(limits).map_err(|problems| {
        let messages: Vec<_> = problems.into_iter().map(|p| p.message).collect();
        TypeError::at("defaults.limits", messages.join(" "))
    })?;
    Ok(Defaults {
        actions: table.actions.clone().unwrap_or_default(),
        task: table.task.clone(),
        expires_in: table.expires_in,
        limits,
        total_from,
    })
}
