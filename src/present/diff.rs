//! What differs between two versions of a grant, and which way each difference goes.

use super::{
    rows::{Names, Row, action_pointer, rows},
    wording::warning,
};
use crate::terms::{Entry, Outer, excesses};

/// What became of one entry. Entries that are the same are not listed.
#[derive(Debug, Clone, PartialEq)]
pub enum Difference {
    Added(Entry),
    Removed(Entry),
    Changed { entry: Entry, changes: Vec<Change> },
}

/// One member that differs. Its text is inert.
#[derive(Debug, Clone, PartialEq)]
pub struct Change {
    pub label: String,
    pub before: String,
    pub after: String,
    pub direction: Direction,
    /// For a term that is now left open: what that means.
    pub warning: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    /// It allows something that was not allowed, whatever else it takes away.
    Wider,
    Narrower,
    /// It allows neither more nor less: other words, or a bound on an action that is new.
    Neither,
}

/// Entries are matched by id and type.
pub fn diff(old: &[Entry], new: &[Entry], names: Names) -> Vec<Difference> {
    let same = |a: &Entry, b: &Entry| a.id() == b.id() && a.ty().name() == b.ty().name();
    let kept = new
        .iter()
        .filter_map(|entry| match old.iter().find(|old| same(old, entry)) {
            None => Some(Difference::Added(entry.clone())),
            Some(old) => {
                let changes = changes(old, entry, names);
                (!changes.is_empty()).then(|| Difference::Changed {
                    entry: entry.clone(),
                    changes,
                })
            }
        });
    let removed = old
        .iter()
        .filter(|old| !new.iter().any(|entry| same(old, entry)));
    kept.chain(removed.cloned().map(Difference::Removed))
        .collect()
}

fn changes(old: &Entry, new: &Entry, names: Names) -> Vec<Change> {
    let actions = [old.actions(), new.actions()].concat();
    let beyond = |inner: &Entry, outer: &Entry| -> Vec<String> {
        let found = excesses(inner.members(), outer.members(), Outer::Parent, &actions);
        found.into_iter().map(|excess| excess.pointer).collect()
    };
    let (wider, narrower) = (beyond(new, old), beyond(old, new));
    let (old_rows, new_rows) = (rows(old.members(), names), rows(new.members(), names));

    let mut changes = Vec::new();
    for (before, after) in pairs(&old_rows, &new_rows) {
        let pointer = &after.pointer;
        let grants =
            pointer == "limits/total" || is_action(old, pointer) || is_action(new, pointer);
        let is_term = |entry: &Entry| {
            entry
                .members()
                .setting(pointer)
                .map(|(term, _)| term.applies_to_any(new.actions()))
        };
        let open = new
            .members()
            .setting(pointer)
            .filter(|(_, setting)| setting.bound().is_none());
        let direction = match (&before.value, &after.value) {
            (None, Some(_)) if grants => Direction::Wider,
            (Some(_), None) if grants => Direction::Narrower,
            // The term went with its action, which has a row of its own.
            (Some(_), None) if is_term(old) == Some(false) => continue,
            (None, Some(_)) if open.is_some() => Direction::Wider,
            (None, Some(_)) if is_term(new).is_some() => Direction::Neither,
            _ if wider.contains(pointer) => Direction::Wider,
            _ if narrower.contains(pointer) => Direction::Narrower,
            _ if before.shown() == after.shown() => continue,
            _ => Direction::Neither,
        };
        changes.push(Change {
            label: after.label.clone(),
            before: before.shown().to_owned(),
            after: after.shown().to_owned(),
            direction,
            warning: open.map(|(term, _)| warning(term)),
        });
    }
    if old.ty().digest() != new.ty().digest() {
        changes.push(Change {
            label: "The server's rules for this kind of job".to_owned(),
            before: "as when you approved it".to_owned(),
            after: "as they are today".to_owned(),
            direction: Direction::Neither,
            warning: None,
        });
    }
    changes
}

fn is_action(entry: &Entry, pointer: &str) -> bool {
    entry
        .ty()
        .actions()
        .iter()
        .any(|action| action_pointer(action) == pointer)
}

/// Rows side by side. One that only one version of the type has is absent from the other.
fn pairs(old: &[Row], new: &[Row]) -> Vec<(Row, Row)> {
    let twin = |row: &Row, among: &[Row]| {
        among
            .iter()
            .find(|other| other.pointer == row.pointer)
            .cloned()
    };
    let absent = |row: &Row| Row {
        value: None,
        ..row.clone()
    };
    let current = new
        .iter()
        .map(|row| (twin(row, old).unwrap_or_else(|| absent(row)), row.clone()));
    let gone = old.iter().filter(|row| twin(row, new).is_none());
    current
        .chain(gone.map(|row| (row.clone(), absent(row))))
        .collect()
}
