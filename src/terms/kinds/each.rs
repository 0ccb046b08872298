//! `each`: the fact is a list as long as this one, and fits it group by group.
//!
//! The legs of a journey are the example: each has its own route and times, and their order counts.

use std::sync::Arc;

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::{Bound, Breach, KindRules, same};
use crate::terms::{
    facts::Facts,
    group::{self, Group},
    json::Json,
    reader::Reader,
    scalar::ValueType,
    schema::object,
    term::{Setting, Term},
    text::capitalised,
};

/// The most groups in one list, in an entry or in a fact.
pub const MAX_GROUPS: usize = 16;
/// How deep a type may nest this kind. With 2, a group can hold a list of groups of plain terms.
pub const MAX_NESTING: usize = 2;

pub struct Each;

#[derive(Debug)]
pub struct Groups {
    pub terms: Arc<[Term]>,
    /// For each group, its values in the order of `terms`.
    pub settings: Vec<Vec<Option<Setting>>>,
}

impl Term {
    /// What to call one of its groups: `Leg 2`.
    pub fn group_label(&self, index: usize) -> String {
        let one = self
            .domain
            .unit
            .as_ref()
            .map_or(&self.label, |[one, _]| one);
        format!("{} {}", capitalised(one), index + 1)
    }

    /// `2 legs`.
    fn count_words(&self, count: usize) -> String {
        match (&self.domain.unit, count) {
            (Some([one, _]), 1) => format!("1 {one}"),
            (Some([_, many]), _) => format!("{count} {many}"),
            (None, _) => count.to_string(),
        }
    }
}

impl KindRules for Each {
    fn value_types(&self) -> &'static [ValueType] {
        &[ValueType::Text]
    }

    fn read(&self, term: &Term, reader: &mut Reader, value: &Json) -> Option<Arc<dyn Bound>> {
        let items = value.as_list().filter(|items| !items.is_empty());
        let items = items.or_else(|| reader.invalid("must be a list of one or more objects"))?;
        let predicate = format_args!("is too long: at most {MAX_GROUPS} groups");
        reader.insist(items.len() <= MAX_GROUPS, predicate)?;
        let problems_before = reader.count();
        let mut settings = Vec::new();
        for (index, item) in items.iter().enumerate() {
            if reader.is_full() {
                return None;
            }
            let read = |reader: &mut Reader| read_group(&term.nested, reader, item);
            settings.extend(reader.under(&index.to_string(), read));
        }
        let terms = Arc::clone(&term.nested);
        (reader.count() == problems_before).then(|| Arc::new(Groups { terms, settings }) as _)
    }

    fn schema(&self, term: &Term) -> Value {
        let (properties, required) =
            group::properties(&term.nested, "", &|_| (true, String::new()));
        let group = object(properties.into(), &required);
        json!({"type": "array", "items": group, "minItems": 1, "maxItems": MAX_GROUPS})
    }

    fn relation(&self, _: &Term) -> &'static str {
        "exactly"
    }
}

/// A group is always whole: a child that gives the term takes nothing from its parent's groups.
fn read_group(terms: &[Term], reader: &mut Reader, value: &Json) -> Option<Vec<Option<Setting>>> {
    let object = value.as_object();
    let object = object.or_else(|| reader.invalid("must be an object"))?;
    group::refuse_unknown(terms, &[], reader, object);
    let settings = group::read(terms, reader, object);
    let group = Group {
        terms,
        settings: &settings,
    };
    group.require(reader, |_| true);
    group.require_order(reader);
    Some(settings)
}

impl Bound for Groups {
    fn inside(&self, parent: &dyn Bound) -> bool {
        same::<Self>(parent).is_some_and(|parent| parent.settings.len() == self.settings.len())
    }

    fn breach(&self, term: &Term, facts: &mut Facts) -> Option<Breach> {
        let (groups, mut messages) = (self.groups(), Vec::new());
        // The groups that would admit the facts, for as long as there are any.
        let mut wider = Some(self.settings.clone());
        let stated = facts.groups(&term.fact, |index, facts| {
            let terms = groups.get(index).into_iter().flat_map(|group| group.iter());
            for (position, (inner, setting)) in terms.enumerate() {
                let bound = setting.and_then(Setting::bound);
                let Some(breach) = bound.and_then(|bound| bound.breach(inner, facts)) else {
                    continue;
                };
                messages.push(format!("{}: {}", term.group_label(index), breach.message));
                match (&mut wider, inner.remedied(&breach, facts)) {
                    (Some(wider), Some(setting)) => wider[index][position] = Some(setting),
                    _ => wider = None,
                }
            }
        })?;
        if stated.len() != groups.len() {
            return Some(Breach::new(
                term,
                self,
                &term.count_words(stated.len()),
                None,
            ));
        }
        let terms = Arc::clone(&self.terms);
        messages.truncate(MAX_GROUPS);
        (!messages.is_empty()).then(|| Breach {
            message: messages.join(" "),
            remedy: wider.map(|settings| json!(Self { terms, settings })),
        })
    }

    fn words(&self, term: &Term) -> String {
        term.count_words(self.settings.len())
    }

    fn groups(&self) -> Vec<Group<'_>> {
        let terms = &self.terms;
        let each = self.settings.iter();
        each.map(|settings| Group { terms, settings }).collect()
    }
}

impl Serialize for Groups {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.groups().serialize(serializer)
    }
}
