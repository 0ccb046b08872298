//! Reads a type from its TOML file. Built-in types and an operator's take the same path.

use std::collections::BTreeMap;

use regex_lite::Regex;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::{
    catalog::{Action, Class, Requirement, Type},
    digest::sha256_hex,
    kinds::{Kind, KindRules},
    members::{COMMON_MEMBERS, is_category},
    reader::{MAX_INTEGER, MAX_LIST, Reader},
    scalar::{Domain, Scalar, ValueType},
    term::Term,
    text::choices,
};

/// A mistake in a type file.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum TypeError {
    #[error("{0}")]
    Syntax(String),
    #[error("`{key}`: {fix}")]
    Key { key: String, fix: String },
}

impl TypeError {
    pub(super) fn at(key: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::Key {
            key: key.into(),
            fix: fix.into(),
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TypeFile {
    name: String,
    label: String,
    description: Option<String>,
    #[serde(default)]
    requires: Vec<Requirement>,
    #[serde(default)]
    other_data: bool,
    actions: toml::Table,
    #[serde(default)]
    terms: toml::Table,
    #[serde(default)]
    data: toml::Table,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ActionTable {
    class: Class,
    label: String,
    #[serde(default)]
    priced: bool,
    #[serde(default)]
    confirm: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TermTable {
    kind: String,
    label: String,
    value: Option<ValueType>,
    fact: Option<String>,
    fact_label: Option<String>,
    #[serde(default)]
    facts: BTreeMap<String, String>,
    actions: Option<Vec<String>>,
    allow_any: Option<bool>,
    values: Option<toml::Value>,
    pattern: Option<String>,
    example: Option<String>,
    min: Option<i64>,
    max: Option<i64>,
    unit: Option<[String; 2]>,
    after: Option<String>,
    description: Option<String>,
    says: Option<String>,
    if_zero: Option<String>,
    if_any: Option<String>,
}

/// A key within one table, and how to put it right.
type Mistake = (&'static str, String);

fn ensure(holds: bool, key: &'static str, fix: impl Into<String>) -> Result<(), Mistake> {
    if holds {
        Ok(())
    } else {
        Err((key, fix.into()))
    }
}

const NAME_RULE: &str = "use up to 64 lower-case letters, digits and `_`, starting with a letter";

fn is_name(name: &str) -> bool {
    name.len() <= 64
        && name.starts_with(|c: char| c.is_ascii_lowercase())
        && name
            .bytes()
            .all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'_'))
}

fn labelled(label: &str) -> Result<(), Mistake> {
    ensure(
        !label.trim().is_empty(),
        "label",
        "write the words that a person will see",
    )
}

impl Type {
    pub fn parse(source: &str) -> Result<Self, TypeError> {
        let file: TypeFile =
            toml::from_str(source).map_err(|e| TypeError::Syntax(e.to_string()))?;
        ensure(is_name(&file.name), "name", NAME_RULE)
            .and(labelled(&file.label))
            .and(ensure(
                !file.actions.is_empty(),
                "actions",
                "declare at least one action",
            ))
            .map_err(|(key, fix)| TypeError::at(key, fix))?;

        let actions = tables("actions", file.actions, action)?;
        let terms = tables("terms", file.terms, |name, table| {
            term(name, table, &actions)
        })?;
        check_order(&terms)?;
        let data = tables("data", file.data, |name, label: String| {
            ensure(
                is_category(&name),
                "",
                "name it with letters, digits, `_`, `-` and `.`",
            )?;
            Ok((name, label))
        })?;
        if file.requires.contains(&Requirement::DataRead) && data.is_empty() && !file.other_data {
            return Err(TypeError::at(
                "data",
                "list the categories that `data.read` may name",
            ));
        }
        Ok(Self {
            name: file.name,
            label: file.label,
            description: file.description,
            source: source.to_owned(),
            digest: sha256_hex(source.as_bytes()),
            actions,
            terms,
            data,
            other_data: file.other_data,
            requires: file.requires,
        })
    }
}

/// Builds each member of a section, in the order of the file.
fn tables<Table: DeserializeOwned, T>(
    section: &str,
    members: toml::Table,
    build: impl Fn(String, Table) -> Result<T, Mistake>,
) -> Result<Vec<T>, TypeError> {
    if members.len() > MAX_LIST {
        return Err(TypeError::at(
            section,
            format!("declare at most {MAX_LIST}"),
        ));
    }
    let built = members.into_iter().map(|(name, value)| {
        let path = format!("{section}.{name}");
        let table = value.try_into().map_err(|error: toml::de::Error| {
            TypeError::at(&path, error.to_string().trim().replace('\n', " "))
        })?;
        build(name, table).map_err(|(key, fix)| match key {
            "" => TypeError::at(path, fix),
            key => TypeError::at(format!("{path}.{key}"), fix),
        })
    });
    built.collect()
}

fn action(name: String, table: ActionTable) -> Result<Action, Mistake> {
    let ActionTable {
        class,
        label,
        priced,
        confirm,
    } = table;
    ensure(is_name(&name), "", NAME_RULE)?;
    labelled(&label)?;
    ensure(
        class.is_effect() || !priced,
        "priced",
        "a read has no price; make it a `commit`",
    )?;
    Ok(Action {
        name,
        label,
        class,
        priced,
        confirm,
    })
}

fn term(name: String, table: TermTable, actions: &[Action]) -> Result<Term, Mistake> {
    ensure(is_name(&name), "", NAME_RULE)?;
    let reserved = COMMON_MEMBERS.contains(&name.as_str()) || name == "expires_in";
    ensure(
        !reserved,
        "",
        "every entry has a member of this name; choose another",
    )?;
    labelled(&table.label)?;
    let named = Kind::ALL.into_iter().find(|(name, _)| *name == table.kind);
    let (_, kind) = named.ok_or_else(|| {
        let names = Kind::ALL.map(|(name, _)| name);
        ("kind", format!("use {}", choices(names)))
    })?;
    let rules = kind.rules();
    let domain = domain(rules, &table)?;

    let all: Vec<String> = actions.iter().map(|action| action.name.clone()).collect();
    let applies = table.actions.unwrap_or_else(|| all.clone());
    let known = !applies.is_empty() && applies.iter().all(|name| all.contains(name));
    ensure(
        known,
        "actions",
        format!("list some of {}, or leave it out for all", choices(&all)),
    )?;

    let allow_any = table.allow_any.unwrap_or(rules.may_be_any());
    ensure(
        rules.may_be_any() || !allow_any,
        "allow_any",
        "this kind cannot be left open",
    )?;
    let says_value = table
        .says
        .as_ref()
        .is_none_or(|says| says.matches("{value}").count() <= 1);
    let fixed = domain.values.len() == 1;
    let says_enough = fixed
        || table
            .says
            .as_ref()
            .is_none_or(|says| says.contains("{value}"));
    ensure(
        says_value && says_enough,
        "says",
        "put `{value}` in it once, so that the bound is shown",
    )?;

    let defaults = rules.further_facts().iter();
    let mut further_facts: BTreeMap<_, _> = defaults
        .map(|&(k, v)| (k.to_owned(), v.to_owned()))
        .collect();
    let keys_known = table
        .facts
        .keys()
        .all(|key| further_facts.contains_key(key));
    ensure(
        keys_known,
        "facts",
        match choices(further_facts.keys()) {
            keys if keys.is_empty() => "this kind reads only `fact`; remove it".to_owned(),
            keys => format!("its keys are {keys}"),
        },
    )?;
    further_facts.extend(table.facts);
    let fact = table.fact.unwrap_or_else(|| name.clone());
    ensure(is_name(&fact), "fact", NAME_RULE)?;
    ensure(
        further_facts.values().all(|fact| is_name(fact)),
        "facts",
        NAME_RULE,
    )?;

    Ok(Term {
        name,
        kind,
        domain,
        fact,
        fact_label: table.fact_label.unwrap_or_else(|| table.label.clone()),
        label: table.label,
        further_facts,
        actions: applies,
        allow_any,
        after: table.after,
        description: table.description,
        says: table.says,
        if_zero: table.if_zero,
        if_any: table.if_any,
    })
}

fn domain(rules: &dyn KindRules, table: &TermTable) -> Result<Domain, Mistake> {
    let types = rules.value_types();
    let value = table.value.unwrap_or(match types {
        [only] => *only,
        _ => ValueType::Text,
    });
    let names = types
        .iter()
        .map(|value| format!("{value:?}").to_lowercase());
    ensure(
        types.contains(&value),
        "value",
        format!("`{}` takes {}", table.kind, choices(names)),
    )?;

    let integers = "only for `value = \"integer\"`; remove it";
    let is_integer = value == ValueType::Integer;
    ensure(is_integer || table.min.is_none(), "min", integers)?;
    ensure(is_integer || table.max.is_none(), "max", integers)?;
    ensure(is_integer || table.unit.is_none(), "unit", integers)?;
    let is_text = value == ValueType::Text;
    ensure(
        is_text || table.pattern.is_none(),
        "pattern",
        "only for text; remove it",
    )?;
    let (min, max) = (table.min.unwrap_or(0), table.max.unwrap_or(MAX_INTEGER));
    ensure(
        min <= max,
        "max",
        "make it at least `min`, which is 0 by default",
    )?;

    let whole = |pattern: &String| {
        Regex::new(pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$")))
    };
    let pattern = table.pattern.as_ref().map(whole).transpose();
    let mut domain = Domain {
        pattern: pattern
            .map_err(|error| ("pattern", format!("not a regular expression: {error}")))?,
        example: table.example.clone(),
        min,
        max,
        unit: table.unit.clone(),
        ..Domain::of(value)
    };
    if let Some(values) = &table.values {
        domain.values = listed_values(&domain, values).ok_or_else(|| {
            let fix = "list values that the term can take, or give a table of text values and their labels";
            ("values", fix.to_owned())
        })?;
    }
    Ok(domain)
}

fn listed_values(domain: &Domain, values: &toml::Value) -> Option<Vec<(Scalar, String)>> {
    let read = |value: &Value| domain.read(&mut Reader::default(), &value.into());
    let listed: Option<Vec<_>> = match serde_json::to_value(values).ok()? {
        Value::Array(values) => (values.iter())
            .map(|value| read(value).map(|scalar| (scalar.clone(), domain.words(&scalar))))
            .collect(),
        Value::Object(labels) => (labels.into_iter())
            .map(|(value, label)| Some((read(&value.into())?, label.as_str()?.to_owned())))
            .collect(),
        _ => None,
    };
    listed.filter(|listed| (1..=MAX_LIST).contains(&listed.len()))
}

/// `after` must name another term whose values can be compared with this one's.
fn check_order(terms: &[Term]) -> Result<(), TypeError> {
    for term in terms {
        let Some(after) = &term.after else { continue };
        let ordered = !matches!(term.domain.value, ValueType::Text | ValueType::Boolean);
        let comparable = |other: &Term| {
            other.name == *after
                && other.name != term.name
                && other.domain.value == term.domain.value
        };
        if !ordered || !terms.iter().any(comparable) {
            let fix = "name another term with the same `value`: integer, date, instant or money";
            return Err(TypeError::at(format!("terms.{}.after", term.name), fix));
        }
    }
    Ok(())
}
