//! The differences that the consent page lists: the person's own edits, and what an amendment changes.

use crate::pages::labels::entry_title;
use crate::pages::view::{Badge, Tone};
use crate::present::{Change, Difference, Direction, Names, Wording, diff};
use crate::terms::Entry;

/// One entry's differences.
pub struct Changed {
    pub title: String,
    /// For an entry that comes or goes whole.
    pub badge: Option<Badge>,
    /// All that a new entry allows.
    pub added: Option<Wording>,
    pub rows: Vec<(Change, Option<Badge>)>,
}

/// What entries are compared with.
#[derive(Clone, Copy, PartialEq)]
pub enum Versus {
    Request,
    Grant,
}

pub fn changed(old: &[Entry], new: &[Entry], names: Names, versus: Versus) -> Vec<Changed> {
    let gone = old
        .iter()
        .filter(|old| new.iter().all(|new| new.id() != old.id()));
    let all: Vec<_> = new.iter().chain(gone).cloned().collect();
    let whole = |entry: &Entry, badge| Changed {
        title: entry_title(entry, &all, names),
        badge,
        added: None,
        rows: Vec::new(),
    };
    let each = diff(old, new, names).into_iter().filter_map(|difference| {
        Some(match (difference, versus) {
            // A completed template: its card below is the result.
            (Difference::Added(_), Versus::Request) => return None,
            (Difference::Added(entry), Versus::Grant) => Changed {
                added: Some(Wording::of(&entry, names)),
                ..whole(&entry, Some(Tone::Warning.badge("New")))
            },
            (Difference::Removed(entry), Versus::Request) => {
                whole(&entry, Some(Tone::Good.badge("Declined")))
            }
            (Difference::Removed(entry), Versus::Grant) => {
                whole(&entry, Some(Tone::Good.badge("Removed")))
            }
            (Difference::Changed { entry, mut changes }, _) => {
                changes.sort_by_key(|change| change.direction != Direction::Wider);
                Changed {
                    rows: changes.into_iter().map(marked).collect(),
                    ..whole(&entry, None)
                }
            }
        })
    });
    each.collect()
}

fn marked(change: Change) -> (Change, Option<Badge>) {
    let badge = match change.direction {
        Direction::Wider => Some(Tone::Warning.badge("Wider")),
        Direction::Narrower => Some(Tone::Good.badge("Narrower")),
        Direction::Neither => None,
    };
    (change, badge)
}
