//! Types, and the set of them that a server knows today.

use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};

use super::{
    defaults::Defaults, json::Object, reader::Reader, scalar::ValueType, term::Term,
    type_file::TypeError,
};

/// The built-in types that no type file may replace.
const RESERVED: [&str; 6] = [
    include_str!("types/hotel_booking.toml"),
    include_str!("types/flight_booking.toml"),
    include_str!("types/booking_cancellation.toml"),
    include_str!("types/data_access.toml"),
    include_str!("types/file_access.toml"),
    include_str!("types/tool_call.toml"),
];

/// The built-in types whose names an operator may have been using before we did.
const REPLACEABLE: [&str; 4] = [
    include_str!("types/flight_itinerary.toml"),
    include_str!("types/invoice_payment.toml"),
    include_str!("types/payment_initiation.toml"),
    include_str!("types/email.toml"),
];

static BUILT_IN: LazyLock<Catalog> = LazyLock::new(|| {
    let parse = |source| Type::parse(source).expect("the tests parse every built-in type");
    let sources = RESERVED.into_iter().chain(REPLACEABLE);
    Catalog(sources.map(parse).map(Arc::new).collect())
});

/// What a type file declares. It comes only from [`Type::parse`] or [`Type::restore`].
#[derive(Debug)]
pub struct Type {
    pub(super) name: String,
    pub(super) default_id: String,
    pub(super) label: String,
    pub(super) description: Option<String>,
    pub(super) source: String,
    pub(super) digest: String,
    pub(super) actions: Vec<Action>,
    pub(crate) terms: Vec<Term>,
    pub(crate) facts: Vec<ShownFact>,
    /// Categories of data, with their labels.
    pub(crate) data: Vec<(String, String)>,
    /// Whether categories that are not listed may be named too.
    pub(super) other_data: bool,
    pub(super) requires: Vec<Requirement>,
    pub(super) completes: bool,
    pub(crate) defaults: Defaults,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Action {
    pub name: String,
    pub label: String,
    pub class: Class,
    /// Its operations state a price.
    pub priced: bool,
    /// The fact that states it.
    pub price_fact: String,
    /// The person approves each one, whatever the entry says.
    pub confirm: bool,
    /// We cannot tell what it does or costs.
    pub opaque: bool,
}

/// A fact that is stored and shown, whether or not a term bounds it.
#[derive(Debug)]
pub(crate) struct ShownFact {
    pub name: String,
    pub label: String,
    pub value: ValueType,
    /// The actions that state it.
    pub actions: Vec<String>,
    pub optional: bool,
    /// No two effects of one person, service and action may have the same value.
    pub unique: bool,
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

impl Action {
    /// Whether the ledger treats it as it does `other`, which is from another version of the type.
    pub(super) fn counts_like(&self, other: &Self) -> bool {
        (self.class, self.priced, &self.price_fact)
            == (other.class, other.priced, &other.price_fact)
    }
}

impl Type {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn label(&self) -> &str {
        &self.label
    }

    /// The id of an entry that states none.
    pub fn default_id(&self) -> &str {
        &self.default_id
    }

    /// Whether an entry ends once the counts of its highest class of effect are used up.
    pub fn completes(&self) -> bool {
        self.completes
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

    pub(crate) fn requires(&self, requirement: Requirement) -> bool {
        self.requires.contains(&requirement)
    }

    /// Whether an action goes through the gate whatever its entry says.
    pub(super) fn always_gates(&self, action: &Action) -> bool {
        action.class.is_effect()
            || action.confirm
            || action.opaque
            || self.requires(Requirement::DataRead)
    }

    /// Whether another version of the type differs from this one in nothing that the gate goes by.
    pub fn has_the_rules_of(&self, other: &Self) -> bool {
        fn pairwise<T>(a: &[T], b: &[T], same: impl Fn(&T, &T) -> bool) -> bool {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b))
        }
        fn same_term(a: &Term, b: &Term) -> bool {
            (&a.name, &a.actions, a.charge) == (&b.name, &b.actions, b.charge)
                && a.is_as_strict_as(b)
                && b.is_as_strict_as(a)
                && pairwise(&a.nested, &b.nested, same_term)
        }
        let same_action = |a: &Action, b: &Action| {
            a.counts_like(b) && (&a.name, a.confirm, a.opaque) == (&b.name, b.confirm, b.opaque)
        };
        let same_fact = |a: &ShownFact, b: &ShownFact| {
            (&a.name, a.value, &a.actions, a.optional, a.unique)
                == (&b.name, b.value, &b.actions, b.optional, b.unique)
        };
        (&self.requires, self.completes) == (&other.requires, other.completes)
            && pairwise(&self.actions, &other.actions, same_action)
            && pairwise(&self.terms, &other.terms, same_term)
            && pairwise(&self.facts, &other.facts, same_fact)
    }
}

impl Catalog {
    /// The built-in types and an operator's.
    pub fn new(extra: Vec<Type>) -> Result<Self, TypeError> {
        let mut catalog = BUILT_IN.clone();
        for ty in extra {
            if !catalog.has_room_for(&ty.name) {
                let fix = format!("there is already a type `{}`; choose another name", ty.name);
                return Err(TypeError::at("name", fix));
            }
            catalog.put(Arc::new(ty));
        }
        Ok(catalog)
    }

    /// Whether no type has this name, or only a built-in one that an operator's replaces.
    pub fn has_room_for(&self, name: &str) -> bool {
        let replaceable = &BUILT_IN.0[RESERVED.len()..];
        self.get(name)
            .is_none_or(|ty| replaceable.iter().any(|own| Arc::ptr_eq(own, ty)))
    }

    /// Adds a type, in place of any that has its name.
    pub fn put(&mut self, ty: Arc<Type>) {
        match self.0.iter_mut().find(|own| own.name == ty.name) {
            Some(own) => *own = ty,
            None => self.0.push(ty),
        }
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
