//! Types, and the set of them that a server knows today.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{json::Object, reader::Reader, term::Term, type_file::TypeError};

const BUILT_IN: [&str; 6] = [
    include_str!("types/hotel_booking.toml"),
    include_str!("types/flight_booking.toml"),
    include_str!("types/booking_cancellation.toml"),
    include_str!("types/data_access.toml"),
    include_str!("types/file_access.toml"),
    include_str!("types/tool_call.toml"),
];

/// What a type file declares. [`Type::parse`] is the only way to get one.
#[derive(Debug)]
pub struct Type {
    pub(super) name: String,
    pub(super) label: String,
    pub(super) description: Option<String>,
    pub(super) source: String,
    pub(super) digest: String,
    pub(super) actions: Vec<Action>,
    pub(crate) terms: Vec<Term>,
    /// Categories of data, with their labels.
    pub(crate) data: Vec<(String, String)>,
    /// Whether categories that are not listed may be named too.
    pub(super) other_data: bool,
    pub(super) requires: Vec<Requirement>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Action {
    pub name: String,
    pub label: String,
    pub class: Class,
    /// Its operations state the fact `total`.
    pub priced: bool,
    /// The person approves each one, whatever the entry says.
    pub confirm: bool,
}

/// How much an action changes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    Read,
    Prepare,
    Commit,
    Reverse,
}

/// An optional member that a type can insist on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
pub(crate) enum Requirement {
    #[serde(rename = "limits.calls")]
    Calls,
    #[serde(rename = "limits.attempts")]
    Attempts,
    /// Operations must state `data.read` too.
    #[serde(rename = "data.read")]
    DataRead,
}

/// The built-in types and the operator's.
#[derive(Debug, Clone)]
pub struct Catalog(Vec<Arc<Type>>);

impl Class {
    pub fn is_effect(self) -> bool {
        self.rank() > 0
    }

    pub fn rank(self) -> u8 {
        match self {
            Self::Read => 0,
            Self::Prepare => 1,
            Self::Commit | Self::Reverse => 2,
        }
    }
}

impl Type {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn label(&self) -> &str {
        &self.label
    }

    /// The text of its file.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// SHA-256 of [`Self::source`], in lower-case hex.
    pub fn digest(&self) -> &str {
        &self.digest
    }

    pub fn action(&self, name: &str) -> Option<&Action> {
        self.actions.iter().find(|action| action.name == name)
    }

    /// In the order of the file.
    pub fn actions(&self) -> &[Action] {
        &self.actions
    }

    /// The label of an action, or its name if the type lacks it.
    pub fn action_label<'a>(&'a self, name: &'a str) -> &'a str {
        self.action(name).map_or(name, |action| &action.label)
    }

    /// The label of a category of data, or its name if it has none.
    pub fn data_label<'a>(&'a self, category: &'a str) -> &'a str {
        let found = self.data.iter().find(|(name, _)| name == category);
        found.map_or(category, |(_, label)| label)
    }

    /// Those of its actions that `names` lists.
    pub(crate) fn actions_in(&self, names: &[impl AsRef<str>]) -> impl Iterator<Item = &Action> {
        let named = |action: &&Action| names.iter().any(|name| name.as_ref() == action.name);
        self.actions.iter().filter(named)
    }

    pub(super) fn term_index(&self, name: &str) -> Option<usize> {
        self.terms.iter().position(|term| term.name == name)
    }

    pub(crate) fn requires(&self, requirement: Requirement) -> bool {
        self.requires.contains(&requirement)
    }
}

impl Catalog {
    pub fn new(extra: Vec<Type>) -> Result<Self, TypeError> {
        let mut catalog = Self(Vec::new());
        for ty in BUILT_IN
            .into_iter()
            .map(Type::parse)
            .chain(extra.into_iter().map(Ok))
        {
            let ty = ty?;
            if catalog.get(&ty.name).is_some() {
                let fix = format!("there is already a type `{}`; choose another name", ty.name);
                return Err(TypeError::at("name", fix));
            }
            catalog.0.push(Arc::new(ty));
        }
        Ok(catalog)
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Type>> {
        self.0.iter().find(|ty| ty.name == name)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Type>> {
        self.0.iter()
    }

    /// The type that an entry names.
    pub(super) fn type_of(&self, reader: &mut Reader, entry: &Object) -> Option<&Arc<Type>> {
        reader.required(entry, "type", |reader, value| {
            let name = reader.text(value)?;
            self.get(&name)
                .or_else(|| reader.unknown(self.iter().map(|ty| ty.name())))
        })
    }
}
