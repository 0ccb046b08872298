//! Reads a type from its TOML file. Built-in types and an operator's take the same path.
//!
//! Reading has two steps. `build` turns the tables into a [`Type`], and refuses only what it cannot
//! understand. `validate` holds every rule about what a file may say. A stored type skips the
//! second step, so that a rule added later never makes an old grant unreadable.

mod build;
mod validate;

use std::collections::BTreeMap;

use serde::{Deserialize, de::DeserializeOwned};

use super::{
    catalog::{Class, Requirement, Type},
    names::Match,
    scalar::ValueType,
    term::Charge,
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

impl Type {
    /// Reads a file that is new to the server.
    pub fn parse(source: &str) -> Result<Self, TypeError> {
        let file = TypeFile::read(source)?;
        let ty = build::build(&file, source)?;
        validate::validate(&file, &ty)?;
        Ok(ty)
    }

    /// Reads a file that was accepted before, by this release or an earlier one.
    pub fn restore(source: &str) -> Result<Self, TypeError> {
        let mut ty = build::build(&TypeFile::read(source)?, source)?;
        // Only the built-in type has this name, and its first version had no way to say `opaque`.
        if ty.name == "tool_call" {
            ty.actions
                .iter_mut()
                .for_each(|action| action.opaque = true);
        }
        Ok(ty)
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
    completes: Option<bool>,
    actions: toml::Table,
    #[serde(default)]
    terms: toml::Table,
    #[serde(default)]
    facts: toml::Table,
    #[serde(default)]
    data: toml::Table,
    #[serde(default)]
    defaults: DefaultsTable,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ActionTable {
    class: Class,
    label: String,
    #[serde(default)]
    priced: bool,
    price_fact: Option<String>,
    #[serde(default)]
    confirm: bool,
    #[serde(default)]
    opaque: bool,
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
    optional: Option<bool>,
    #[serde(rename = "match")]
    matching: Option<Match>,
    cost: Option<Charge>,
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
    #[serde(default)]
    terms: toml::Table,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FactTable {
    label: String,
    value: Option<ValueType>,
    actions: Option<Vec<String>>,
    #[serde(default)]
    optional: bool,
    #[serde(default)]
    unique: bool,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct DefaultsTable {
    actions: Option<Vec<String>>,
    task: Option<String>,
    expires_in: Option<i64>,
    #[serde(default)]
    limits: serde_json::Map<String, serde_json::Value>,
}

impl TypeFile {
    fn read(source: &str) -> Result<Self, TypeError> {
        toml::from_str(source).map_err(|error| TypeError::Syntax(error.to_string()))
    }
}

/// Where in the file a table is, such as `terms.city`. Empty at the top.
struct Place(String);

impl Place {
    fn of(&self, key: &str) -> Self {
        match (self.0.as_str(), key) {
            ("", only) | (only, "") => Self(only.to_owned()),
            (table, key) => Self(format!("{table}.{key}")),
        }
    }

    fn mistake(&self, key: &str, fix: impl Into<String>) -> TypeError {
        TypeError::at(self.of(key).0, fix)
    }

    fn ensure(&self, holds: bool, key: &str, fix: impl Into<String>) -> Result<(), TypeError> {
        holds.ok_or_else(|| self.mistake(key, fix))
    }

    /// Each member of the section at this place, with its name, in the order of the file.
    ///
    /// A dotted name may be written with or without quotes. Without, TOML makes a table that holds
    /// nothing but tables.
    fn members<T: DeserializeOwned>(
        &self,
        section: &toml::Table,
    ) -> Result<Vec<(String, T)>, TypeError> {
        let mut members = Vec::new();
        for (name, value) in section {
            let only_tables =
                |table: &&toml::Table| !table.is_empty() && table.values().all(|v| v.is_table());
            if let Some(inner) = value.as_table().filter(only_tables) {
                let inner = self.of(name).members(inner)?.into_iter();
                members.extend(inner.map(|(rest, table)| (format!("{name}.{rest}"), table)));
                continue;
            }
            let table = value.clone().try_into().map_err(|error: toml::de::Error| {
                self.mistake(name, error.to_string().trim().replace('\n', " "))
            })?;
            members.push((name.clone(), table));
        }
        Ok(members)
    }
}
