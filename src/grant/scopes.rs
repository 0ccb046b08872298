//! OAuth scopes. Each stands for one entry of its grant, and a token has those whose entries it
//! holds whole. Entries, and never scopes, say what a token allows.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Chain, Request};
use crate::terms::Entry;
use crate::wire::COMMON_MEMBERS;

/// A scope whose entry the person approved.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct GrantedScope {
    name: String,
    /// The id of its entry.
    entry: String,
    /// The actions, data and terms that the scope stood for. A service that goes by `scope` would
    /// take all of them as allowed, so an entry that has lost any no longer has the scope.
    meaning: Map<String, Value>,
}

impl GrantedScope {
    fn new(name: &str, entry: &Value) -> Self {
        let mut meaning = entry.as_object().cloned().unwrap_or_default();
        meaning.retain(|member, _| {
            matches!(member.as_str(), "actions" | "data")
                || !COMMON_MEMBERS.contains(&member.as_str())
        });
        let entry = entry["id"].as_str().unwrap_or_default().to_owned();
        Self {
            name: name.to_owned(),
            entry,
            meaning,
        }
    }

    /// Those of a request's scopes whose entries the person did not decline.
    pub fn approved(request: &Request, entries: &[Entry]) -> Option<Vec<Self>> {
        let asked = names(request.scope.as_ref()?).zip(&request.drafts);
        let approved = asked
            .map(|(name, draft)| Self::new(name, draft))
            .filter(|scope| entries.iter().any(|entry| entry.id() == scope.entry));
        Some(approved.collect())
    }

    fn is_whole_in(&self, entry: &Entry) -> bool {
        entry.id() == self.entry && {
            let entry = entry.to_value();
            self.meaning
                .iter()
                .all(|(member, meant)| keeps(&entry[member], meant))
        }
    }
}

/// The names in a `scope`, less two that stock clients send by habit and that mean nothing here.
pub fn names(scope: &str) -> impl Iterator<Item = &str> {
    scope
        .split(' ')
        .filter(|name| !matches!(*name, "" | "openid" | "offline_access"))
}

impl Chain {
    /// The `scope` of a token that shows `entries`.
    pub fn scope_of<'a>(&self, entries: impl Iterator<Item = &'a Entry> + Clone) -> Option<String> {
        let granted = self.granted_scopes();
        let held = granted
            .iter()
            .filter(|scope| entries.clone().any(|entry| scope.is_whole_in(entry)));
        let held: Vec<_> = held.map(|scope| scope.name.as_str()).collect();
        (!held.is_empty()).then(|| held.join(" "))
    }

    /// Whether the leaf was given the entry of the scope `name`.
    pub fn has_scope(&self, name: &str) -> bool {
        let is_given = |id| self.leaf().entries.iter().any(|entry| entry.id() == id);
        self.granted_scopes()
            .iter()
            .any(|scope| scope.name == name && is_given(scope.entry.clone()))
    }

    /// Whether `entry` stands for a scope that is not among `wanted`.
    pub fn is_of_another_scope(&self, entry: &Entry, wanted: &[&str]) -> bool {
        let is_unwanted = |scope: &GrantedScope| !wanted.contains(&scope.name.as_str());
        self.granted_scopes()
            .iter()
            .any(|scope| scope.entry == entry.id() && is_unwanted(scope))
    }

    fn granted_scopes(&self) -> Cow<'_, [GrantedScope]> {
        match (&self.grant.scopes, &self.grant.scope) {
            (Some(scopes), _) => Cow::Borrowed(scopes),
            (None, None) => Cow::Borrowed(&[]),
            // Format 1 stored only the names that were asked for. Their entries came last, in that
            // order. With fewer entries than names some were declined, and we cannot tell which.
            (None, Some(asked)) => {
                let entries = &self.links[0].node.entries;
                let first = entries.len().checked_sub(names(asked).count());
                let drafted = first.map_or(&[][..], |first| &entries[first..]);
                names(asked)
                    .zip(drafted)
                    .map(|(name, entry)| GrantedScope::new(name, &entry.to_value()))
                    .collect()
            }
        }
    }
}

/// Whether `held` is all that was `meant`. It may have more members, as where the person filled a gap.
fn keeps(held: &Value, meant: &Value) -> bool {
    match (held, meant) {
        (_, Value::Object(members)) => members
            .iter()
            .all(|(name, meant)| keeps(&held[name], meant)),
        (Value::Array(held), Value::Array(meant)) => {
            held.len() == meant.len() && meant.iter().all(|item| held.contains(item))
        }
        _ => held == meant,
    }
}
