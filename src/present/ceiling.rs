//! A ceiling in a person's words, and the form for setting their own.

use std::sync::Arc;

use super::{
    edit::{Edit, Editor, Form},
    rows::{Names, Row, rows},
    sheet::Sheet,
};
use crate::terms::{Ceiling, DataUse, Entry, Members, Reader, Requirement, Type};

/// Each entry's type, with a line for each action and bound that it has.
pub fn lines(ceiling: &Ceiling, names: Names) -> Vec<(String, Vec<String>)> {
    let entries = ceiling.entries().iter().map(|entry| {
        let stated = rows(entry, names)
            .into_iter()
            .filter(|row| row.value.is_some());
        let lines = stated.map(|row| row.line());
        (entry.ty.label().to_owned(), lines.collect())
    });
    entries.collect()
}

/// What a person must lower or untick for `entry` to keep all its actions.
pub fn obstacles(ceiling: &Ceiling, entry: &Entry, names: Names) -> Vec<String> {
    let mut lines = Vec::new();
    for action in entry.actions() {
        let Some((outer, excesses)) = ceiling.nearest(entry.members(), action) else {
            lines.push(format!("{}: not allowed", entry.ty().action_label(action)));
            continue;
        };
        let exceeded = |row: &Row| excesses.iter().any(|excess| excess.pointer == row.pointer);
        for row in rows(outer, names).into_iter().filter(exceeded) {
            let line = row.line();
            if !lines.contains(&line) {
                lines.push(line);
            }
        }
    }
    lines
}

/// What a ceiling takes from an entry, and why.
pub struct Loss {
    /// The labels of the actions that go.
    pub actions: Vec<String>,
    /// Each setting of the ceiling that the entry exceeds, beside what the entry has.
    pub settings: Vec<String>,
}

impl Loss {
    /// `None` if `entry` keeps all of `actions`.
    pub fn of(ceiling: &Ceiling, entry: &Entry, actions: &[String], names: Names) -> Option<Self> {
        let (own, mut settings) = (rows(entry.members(), names), Vec::new());
        let lost: Vec<_> = actions
            .iter()
            .filter(|action| !ceiling.allows(entry, action))
            .collect();
        for action in &lost {
            let Some((outer, excesses)) = ceiling.nearest(entry.members(), action) else {
                settings.push(format!("{}: not allowed.", entry.ty().action_label(action)));
                continue;
            };
            let exceeded = |row: &Row| excesses.iter().any(|excess| excess.pointer == row.pointer);
            for row in rows(outer, names).into_iter().filter(exceeded) {
                let own = own.iter().find(|own| own.pointer == row.pointer);
                let own = own.map(|own| format!(" In the grant: {}.", own.shown()));
                let line = format!("{}.{}", row.line(), own.unwrap_or_default());
                if !settings.contains(&line) {
                    settings.push(line);
                }
            }
        }
        let actions = lost
            .iter()
            .map(|action| entry.ty().action_label(action).to_owned());
        (!lost.is_empty()).then(|| Self {
            actions: actions.collect(),
            settings,
        })
    }
}

/// The form for one type of a person's `own` ceiling, under the operator's.
///
/// Both ceilings always apply, so a blank box or a higher value leaves the operator's in force.
/// A result that is ready is a ceiling of one entry.
pub fn edit(
    operators: &Ceiling,
    ty: &Arc<Type>,
    own: Option<&Ceiling>,
    form: &Form,
) -> Edit<Ceiling> {
    let of_type = |entry: &&Members| entry.ty.name() == ty.name();
    let offered = || operators.entries().iter().filter(of_type);
    let names = ty.actions().iter().map(|action| action.name.clone());
    let actions: Vec<_> = names
        .filter(|name| offered().any(|e| e.has_action(name)))
        .collect();
    let mut was = Members::read(ty, &mut Reader::default(), &Default::default());
    match own.map(|own| own.entries().iter().find(of_type)) {
        None => was.actions.clone_from(&actions),
        Some(None) => {}
        Some(Some(entry)) => was = entry.clone(),
    }

    let mut sheet = Sheet::new(form.prefix, form.posted);
    sheet.free = true;
    sheet.currency = offered()
        .chain([&was])
        .flat_map(Members::amounts)
        .next()
        .map(|m| m.currency());
    let mut editor = Editor {
        sheet,
        was: &was,
        now: was.clone(),
        names: form.names,
    };
    editor.actions(&actions);
    editor.confirmations(&actions);
    editor.limits(&actions);
    editor.terms(&actions);
    let how = if ty.requires(Requirement::DataRead) {
        DataUse::Read
    } else {
        DataUse::Disclose
    };
    let known = ty.data.iter().map(|(name, _)| name.clone());
    let offers =
        |name: &String| offered().any(|e| e.data(how).is_none_or(|all| all.contains(name)));
    editor.data(how, Some(&known.filter(offers).collect::<Vec<_>>()));
    editor.any_helpers();
    editor.finish(|edited, _| Some(edited.into()))
}
