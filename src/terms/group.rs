//! Some terms with their values: those of an entry, or of one group in a term of kind `each`.
//!
//! A term's name may be a dotted path. In JSON it then lies in nested objects, and this module is
//! the only one that knows it.

use serde::{Serialize, Serializer, ser::SerializeMap};
use serde_json::{Map, Value};

use super::{
    json::Object,
    reader::Reader,
    schema,
    term::{Setting, Term},
};

#[derive(Clone, Copy)]
pub(crate) struct Group<'a> {
    pub terms: &'a [Term],
    /// In the order of `terms`.
    pub settings: &'a [Option<Setting>],
}

impl<'a> Group<'a> {
    pub fn iter(self) -> impl Iterator<Item = (&'a Term, Option<&'a Setting>)> {
        let settings = self.settings.iter().map(Option::as_ref);
        self.terms.iter().zip(settings)
    }

    pub fn get(self, name: &str) -> Option<(&'a Term, Option<&'a Setting>)> {
        self.iter().find(|(term, _)| term.name == name)
    }

    /// Reports each term that is `needed`, is not optional and has no value.
    pub(super) fn require(self, reader: &mut Reader, needed: impl Fn(&Term) -> bool) {
        for (term, setting) in self.iter() {
            if setting.is_none() && !term.optional && needed(term) {
                reader.missing(&term.pointer, term.explanation());
            }
        }
    }

    /// Each term whose value is not after the one that its type says it must follow.
    pub fn out_of_order(self) -> impl Iterator<Item = (&'a Term, &'a Term)> {
        self.iter().filter_map(move |(term, setting)| {
            let (earlier, its_setting) = self.get(term.after.as_ref()?)?;
            (setting?.scalar()? <= its_setting?.scalar()?).then_some((term, earlier))
        })
    }

    pub(super) fn require_order(self, reader: &mut Reader) {
        for (term, earlier) in self.out_of_order() {
            reader.under(&term.pointer, |reader| {
                reader.insist(false, format_args!("must be after `{}`", earlier.name))
            });
        }
    }

    /// Adds the values that are present to an object that is being written.
    pub(super) fn write<M: SerializeMap>(self, object: &mut M) -> Result<(), M::Error> {
        self.write_under("", object)
    }

    fn write_under<M: SerializeMap>(self, prefix: &str, object: &mut M) -> Result<(), M::Error> {
        for (key, member) in members(self.terms, prefix) {
            match member {
                Member::Term(index) => {
                    if let Some(Some(setting)) = self.settings.get(index) {
                        object.serialize_entry(key, setting)?;
                    }
                }
                Member::Object(prefix) => {
                    let mut inside = self.iter().filter(|(t, _)| t.name.starts_with(prefix));
                    if inside.any(|(_, setting)| setting.is_some()) {
                        object.serialize_entry(key, &Under(self, prefix))?;
                    }
                }
            }
        }
        Ok(())
    }
}

impl Serialize for Group<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Under(*self, "").serialize(serializer)
    }
}

/// The object that holds the terms whose names start with a prefix.
struct Under<'a>(Group<'a>, &'a str);

impl Serialize for Under<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut object = serializer.serialize_map(None)?;
        self.0.write_under(self.1, &mut object)?;
        object.end()
    }
}

/// What one key of a JSON object stands for.
enum Member<'a> {
    /// The term with this index.
    Term(usize),
    /// An object of the terms whose names start with this prefix, such as `creditorAccount.`.
    Object(&'a str),
}

/// The keys of the object that holds the terms whose names start with `prefix`, each once.
fn members<'a>(terms: &'a [Term], prefix: &str) -> Vec<(&'a str, Member<'a>)> {
    let mut members = Vec::with_capacity(terms.len());
    for (index, term) in terms.iter().enumerate() {
        let Some(rest) = term.name.strip_prefix(prefix) else {
            continue;
        };
        match rest.split_once('.') {
            None => members.push((rest, Member::Term(index))),
            Some((key, _)) if members.iter().any(|(known, _)| *known == key) => {}
            Some((key, inner)) => {
                let prefix = &term.name[..term.name.len() - inner.len()];
                members.push((key, Member::Object(prefix)));
            }
        }
    }
    members
}

/// Reports each member of `object` that is neither one of `terms` nor one of `others`.
pub(super) fn refuse_unknown(
    terms: &[Term],
    others: &[&str],
    reader: &mut Reader,
    object: &Object,
) {
    refuse_unknown_under(terms, "", others, reader, object);
}

fn refuse_unknown_under(
    terms: &[Term],
    prefix: &str,
    others: &[&str],
    reader: &mut Reader,
    object: &Object,
) {
    let members = members(terms, prefix);
    for key in object.keys().filter(|key| !others.contains(key)) {
        match members.iter().find(|(known, _)| *known == key) {
            Some((_, Member::Term(_))) => {}
            Some((_, Member::Object(prefix))) => {
                reader.optional(object, key, |reader, value| {
                    let inner = value.as_object();
                    let inner = inner.or_else(|| reader.invalid("must be an object"))?;
                    refuse_unknown_under(terms, prefix, &[], reader, inner);
                    Some(())
                });
            }
            None => {
                let known = members.iter().map(|(key, _)| key).chain(others);
                reader.at(key, |reader| reader.unknown::<()>(known));
            }
        }
    }
}

/// The value that `object` gives each of `terms`.
pub(super) fn read(terms: &[Term], reader: &mut Reader, object: &Object) -> Vec<Option<Setting>> {
    fn find(term: &Term, path: &str, reader: &mut Reader, object: &Object) -> Option<Setting> {
        match path.split_once('.') {
            None => reader.optional(object, path, |reader, value| term.read(reader, value)),
            Some((key, rest)) => reader.optional(object, key, |reader, value| {
                find(term, rest, reader, value.as_object()?)
            }),
        }
    }
    let each = terms.iter();
    each.map(|term| find(term, &term.name, reader, object))
        .collect()
}

/// The JSON Schema of each member, and the names of those that are required. `need` says of a term
/// whether it is always required, and what else its description should tell.
pub(super) fn properties<'a>(
    terms: &'a [Term],
    prefix: &str,
    need: &dyn Fn(&Term) -> (bool, String),
) -> (Map<String, Value>, Vec<&'a str>) {
    let (mut all, mut required) = (Map::new(), Vec::new());
    for (key, member) in members(terms, prefix) {
        let (schema, is_required) = match member {
            Member::Term(index) => {
                let term = &terms[index];
                let (always, remark) = match term.optional {
                    true => (false, " Optional.".to_owned()),
                    false => need(term),
                };
                let description = format!("{}.{remark}", term.explanation());
                (schema::described(term.schema(), &description), always)
            }
            Member::Object(prefix) => {
                let (inner, required) = properties(terms, prefix, need);
                (
                    schema::object(inner.into(), &required),
                    !required.is_empty(),
                )
            }
        };
        all.insert(key.to_owned(), schema);
        required.extend(is_required.then_some(key));
    }
    (all, required)
}
