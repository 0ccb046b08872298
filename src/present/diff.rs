//! What differs between two versions of a grant, and which way each difference goes.

use super::{
    rows::{Names, Role, Row, rows},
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
        let (appears, goes) = (
            before.value.is_none() && after.value.is_some(),
            before.value.is_some() && after.value.is_none(),
        );
        let direction = match after.role {
            Role::Allowance if appears => Direction::Wider,
            Role::Allowance if goes => Direction::Narrower,
            // The term went with its action, which has a row of its own.
            Role::Term { term, .. } if goes && !term.applies_to_any(new.actions()) => continue,
            // The term came with its action or its group.
            Role::Term {
                term,
                is_open,
                is_nested,
            } if appears && !(term.optional && term.applies_to_any(old.actions())) => {
                match is_open && !is_nested {
                    true => Direction::Wider,
                    false => Direction::Neither,
                }
            }
            _ if wider.contains(pointer) => Direction::Wider,
            _ if narrower.contains(pointer) => Direction::Narrower,
            _ if before.shown() == after.shown() => continue,
            _ => Direction::Neither,
        };
        let warning = match after.role {
            Role::Term {
                term,
                is_open: true,
                ..
            } if !goes => Some(warning(term)),
            _ => None,
        };
        changes.push(Change {
            label: after.label.clone(),
            before: before.shown().to_owned(),
            after: after.shown().to_owned(),
            direction,
            warning,
        });
    }
    if !old.ty().has_the_rules_of(new.ty()) {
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

/// Rows side by side. One that only one side has, by its type or its groups, is absent from the other.
fn pairs<'a>(old: &[Row<'a>], new: &[Row<'a>]) -> Vec<(Row<'a>, Row<'a>)> {
    let twin = |row: &Row, among: &[Row<'a>]| {
        among
            .iter()
            .find(|other| other.pointer == row.pointer)
            .cloned()
    };
    let absent = |row: &Row<'a>| Row {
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
