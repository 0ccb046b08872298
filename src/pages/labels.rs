//! Labels that tell similar things apart, wherever several are listed together.

use std::collections::HashSet;

use crate::present::{Names, Wording};
use crate::terms::Entry;

/// The fewest of the lines that describe one item which tell it from each of `others`.
pub fn telling_lines<'a>(
    own: &[String],
    others: impl IntoIterator<Item = &'a [String]>,
) -> Vec<String> {
    let mut chosen: Vec<&String> = Vec::new();
    for other in others {
        let other: HashSet<_> = other.iter().collect();
        if chosen.iter().all(|line| other.contains(line)) {
            chosen.extend(own.iter().find(|line| !other.contains(line)));
        }
    }
    chosen.into_iter().cloned().collect()
}

/// Each sentence about an entry, those that best say which one it is first.
pub fn entry_lines(words: &Wording) -> Vec<String> {
    let sentences = [&words.terms, &words.may, &words.data, &words.bounds];
    let task = words.task.iter().map(|task| format!("“{task}”"));
    let sentences = sentences.into_iter().flatten().map(ToString::to_string);
    sentences.chain(task).collect()
}

/// What tells `entry` from the others of its type and services in `all`, such as `To BER`. `None`
/// if there are no such others.
pub fn which_entry(entry: &Entry, all: &[Entry], names: Names) -> Option<String> {
    let is_twin = |other: &&Entry| {
        other.id() != entry.id()
            && other.ty().name() == entry.ty().name()
            && other.locations() == entry.locations()
    };
    let lines = |entry| entry_lines(&Wording::of(entry, names));
    let twins: Vec<_> = all.iter().filter(is_twin).map(lines).collect();
    if twins.is_empty() {
        return None;
    }
    let telling = telling_lines(&lines(entry), twins.iter().map(Vec::as_slice));
    Some(match telling.as_slice() {
        [] => {
            let earlier = all.iter().take_while(|other| other.id() != entry.id());
            format!("part {}", earlier.count() + 1)
        }
        telling => telling.join(" ").trim_end_matches('.').to_owned(),
    })
}

/// `Flight booking at Example Air`, followed by [`which_entry`] in brackets.
pub fn entry_title(entry: &Entry, all: &[Entry], names: Names) -> String {
    let Wording {
        title, services, ..
    } = Wording::of(entry, names);
    match which_entry(entry, all, names) {
        Some(which) => format!("{title} at {services} ({which})"),
        None => format!("{title} at {services}"),
    }
}
