//! The most that an agent may ever be given, whoever asks it.
//!
//! One rule: an entry keeps an action only while some entry of the ceiling has that action and
//! the entry fits inside it, in the members that apply to that action.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use super::{
    catalog::{Catalog, Type},
    entry::Entry,
    fit::{Excess, Outer, excesses},
    json::Json,
    members::{DataUse, Members},
    reader::Reader,
};
use crate::wire::Problem;

/// A list of partial entries, in which an omitted member is unbounded. An empty one allows nothing.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Ceiling(Vec<Members>);

impl Ceiling {
    pub fn parse(value: &Value, catalog: &Catalog) -> Result<Self, Vec<Problem>> {
        let mut reader = Reader::default();
        let entries = reader.set(&value.into(), |reader, item| {
            read_entry(catalog, reader, item)
        });
        reader.finish(entries.map(Self))
    }

    /// Reads a stored ceiling. It is held to none of the validator's rules, but an entry with a
    /// type, action or term that no longer exists is dropped, so it allows nothing.
    pub fn restore(value: &Value, catalog: &Catalog) -> Self {
        let entries = value.as_array().into_iter().flatten().filter_map(|item| {
            let mut reader = Reader::of_stored();
            let entry = read_entry(catalog, &mut reader, &item.into());
            reader.finish(entry).ok()
        });
        Self(entries.collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn entries(&self) -> &[Members] {
        &self.0
    }

    /// The types that it has entries of, each once.
    pub fn types(&self) -> Vec<&Arc<Type>> {
        let mut types: Vec<&Arc<Type>> = Vec::new();
        for entry in &self.0 {
            if types.iter().all(|ty| ty.name() != entry.ty.name()) {
                types.push(&entry.ty);
            }
        }
        types
    }

    /// Whether `entry` keeps `action`.
    pub fn allows(&self, entry: &Entry, action: &str) -> bool {
        self.admits(entry.members(), action)
    }

    /// Whether any entry of this type could keep `action`.
    pub fn offers(&self, type_name: &str, action: &str) -> bool {
        (self.0.iter()).any(|outer| outer.ty.name() == type_name && outer.has_action(action))
    }

    /// Whether an entry of the ceiling that allows `action` has the person approve each one.
    pub fn confirms(&self, entry: &Entry, action: &str) -> bool {
        let inner = entry.members();
        let mut confirming = self
            .offering(inner, action)
            .filter(|outer| outer.confirms(action));
        confirming.any(|outer| excesses(inner, outer, Outer::Ceiling, &[action]).is_empty())
    }

    /// What would have to be lowered for `entries` to keep all their actions.
    pub fn problems(&self, entries: &[Entry]) -> Vec<Problem> {
        let mut reader = Reader::default();
        for (index, entry) in entries.iter().enumerate() {
            for excess in self.excesses(entry.members()) {
                reader.under(&index.to_string(), |r| {
                    excess.report(r, "the agent's ceiling")
                });
            }
        }
        reader.into_problems()
    }

    pub(super) fn admits(&self, inner: &Members, action: &str) -> bool {
        (self.offering(inner, action))
            .any(|outer| excesses(inner, outer, Outer::Ceiling, &[action]).is_empty())
    }

    /// Whether a category can stay in `inner` without costing it every action that it could keep.
    pub(super) fn admits_data(&self, inner: &Members, how: DataUse, category: &String) -> bool {
        let mut usable = (inner.actions.iter())
            .flat_map(|action| {
                self.offering(inner, action)
                    .map(move |outer| (action, outer))
            })
            .filter(|(action, outer)| {
                let found = excesses(inner, outer, Outer::Ceiling, &[action]);
                found
                    .iter()
                    .all(|excess| excess.pointer.starts_with("data/"))
            });
        usable.any(|(_, outer)| {
            outer
                .data(how)
                .is_none_or(|allowed| allowed.contains(category))
        })
    }

    /// For each action that would be lost, how `inner` exceeds the nearest entry that has it.
    pub(super) fn excesses(&self, inner: &Members) -> Vec<Excess> {
        let mut found = Vec::new();
        for action in &inner.actions {
            let nearest = self.nearest(inner, action).map(|(_, excesses)| excesses);
            for excess in nearest.unwrap_or_else(|| vec![self.actions_for(inner)]) {
                if !found.contains(&excess) {
                    found.push(excess);
                }
            }
        }
        found
    }

    /// The entry with `action` that `inner` exceeds in the fewest members, and those members.
    pub(crate) fn nearest<'a>(
        &'a self,
        inner: &'a Members,
        action: &'a str,
    ) -> Option<(&'a Members, Vec<Excess>)> {
        let each = self
            .offering(inner, action)
            .map(|outer| (outer, excesses(inner, outer, Outer::Ceiling, &[action])));
        each.min_by_key(|(_, found)| found.len())
    }

    fn actions_for(&self, inner: &Members) -> Excess {
        let names = inner.ty.actions().iter().map(|action| action.name.as_str());
        let offered = names.filter(|action| self.offering(inner, action).next().is_some());
        Excess {
            pointer: "actions".to_owned(),
            allowed: offered.collect(),
        }
    }

    fn offering<'a>(
        &'a self,
        inner: &'a Members,
        action: &'a str,
    ) -> impl Iterator<Item = &'a Members> {
        (self.0.iter())
            .filter(move |outer| outer.ty.name() == inner.ty.name() && outer.has_action(action))
    }
}

impl FromIterator<Ceiling> for Ceiling {
    fn from_iter<I: IntoIterator<Item = Self>>(parts: I) -> Self {
        Self(parts.into_iter().flat_map(|part| part.0).collect())
    }
}

impl From<Members> for Ceiling {
    fn from(entry: Members) -> Self {
        Self(vec![entry])
    }
}

fn read_entry(catalog: &Catalog, reader: &mut Reader, value: &Json) -> Option<Members> {
    let members = read_partial(catalog, reader, value)?;
    for member in ["id", "task", "deliverable"].into_iter().filter(|m| {
        value
            .as_object()
            .is_some_and(|object| object.get(m).is_some())
    }) {
        reader.under(member, |r| {
            r.invalid::<()>("bounds nothing, so a ceiling cannot have it")
        });
    }
    Some(members)
}

/// An entry that needs only `type` and `actions`.
pub(crate) fn read_partial(
    catalog: &Catalog,
    reader: &mut Reader,
    value: &Json,
) -> Option<Members> {
    let object = value
        .as_object()
        .or_else(|| reader.invalid("must be an object"))?;
    let members = Members::read(catalog.type_of(reader, object)?, reader, object);
    if members.actions.is_empty() {
        reader.missing("actions", "list the actions that it covers");
    }
    Some(members)
}
