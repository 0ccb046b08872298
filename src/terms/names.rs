//! When a fact and a term name the same thing.
//!
//! This applies only to facts. Entries are compared with entries exactly (RFC 9396 §12).

use foldhash::HashSet;
use icu_normalizer::ComposingNormalizerBorrowed;
use icu_properties::{CodePointSetData, props::DefaultIgnorableCodePoint};
use serde::{Deserialize, Serialize};

use super::{
    facts::Facts,
    json::Json,
    reader::Reader,
    scalar::{Domain, Scalar, ValueType},
    term::Term,
    text::listed,
};

/// The most names that a fact may give one thing.
const MAX_NAMES: usize = 32;

/// What a type file may put after `match =`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Match {
    #[default]
    Exact,
    /// Case, outer spaces and Unicode form do not count, and a thing may have several names.
    Name,
}

/// One value of a fact.
#[derive(Debug, Serialize)]
#[serde(untagged)]
pub(crate) enum Thing {
    Plain(Scalar),
    /// Never empty.
    Named {
        names: Vec<Scalar>,
    },
}

impl Thing {
    /// The values of a term's fact, each of which may have several names if `matching` allows.
    pub fn stated(term: &Term, matching: Match, facts: &mut Facts) -> Option<Vec<Self>> {
        let domain = &term.domain;
        facts.each(&term.fact, |reader, value| match value {
            Json::Object(_) if matching == Match::Name && domain.value == ValueType::Text => {
                let object = reader.object(value, &["names"])?;
                let names = reader.required(object, "names", read_names)?;
                Some(Self::Named { names })
            }
            _ => domain.read_fact(reader, value).map(Self::Plain),
        })
    }

    pub fn names(&self) -> &[Scalar] {
        match self {
            Self::Plain(only) => std::slice::from_ref(only),
            Self::Named { names } => names,
        }
    }

    /// The name to ask for it by: the first that an entry may give.
    pub(super) fn name_in(&self, domain: &Domain) -> &Scalar {
        let names = self.names();
        let allowed = names.iter().find(|name| domain.admit(name).is_ok());
        allowed.unwrap_or(&names[0])
    }

    /// `München (also Munich)`. The result is inert.
    pub fn words(&self, domain: &Domain) -> String {
        let mut names = self.names().iter().map(|name| domain.words(name));
        let first = names.next().unwrap_or_default();
        match listed(names, "or") {
            others if others.is_empty() => first,
            others => format!("{first} (also {others})"),
        }
    }

    /// Its words for a refusal, with a remark if it would look like one of the `allowed` values.
    pub(super) fn words_beside(&self, allowed: &[Scalar], domain: &Domain) -> String {
        let words = self.words(domain);
        match Lookup::new(allowed, squeezed).has(self) {
            true => format!("{words}, which differs in case, spacing or Unicode form"),
            false => words,
        }
    }
}

fn read_names(reader: &mut Reader, value: &Json) -> Option<Vec<Scalar>> {
    match value.as_list() {
        Some(names) if (1..=MAX_NAMES).contains(&names.len()) => (names.iter())
            .map(|name| reader.text(name).map(Scalar::Text))
            .collect(),
        _ => reader.invalid(format!("must be a list of 1 to {MAX_NAMES} names")),
    }
}

/// The values of a term, ready to have many things looked up in them.
pub(super) struct Lookup<'a> {
    values: &'a [Scalar],
    /// The key of each value that is text.
    keys: HashSet<String>,
    key: fn(&str) -> String,
}

impl<'a> Lookup<'a> {
    /// Two texts are the same value if `key` makes the same of them.
    pub fn new(values: &'a [Scalar], key: fn(&str) -> String) -> Self {
        let keys = values.iter().filter_map(Scalar::text).map(key).collect();
        Self { values, keys, key }
    }

    pub fn matching(values: &'a [Scalar], matching: Match) -> Self {
        match matching {
            Match::Exact => Self::new(values, str::to_owned),
            Match::Name => Self::new(values, folded),
        }
    }

    /// Whether any of the thing's names is among the values.
    pub fn has(&self, thing: &Thing) -> bool {
        thing.names().iter().any(|name| match name.text() {
            Some(text) => self.keys.contains(&(self.key)(text)),
            None => self.values.contains(name),
        })
    }
}

/// `text` without its case, outer spaces or Unicode form.
///
/// The keys of unique facts are made from this and stored, so its results must never change.
pub(super) fn folded(text: &str) -> String {
    if text.is_ascii() {
        return text.trim().to_ascii_lowercase();
    }
    let nfkc = ComposingNormalizerBorrowed::new_nfkc();
    // Passing through upper case joins letters that have no single partner, such as `ß` and `ss`.
    let uncased = nfkc
        .normalize(text)
        .to_lowercase()
        .to_uppercase()
        .to_lowercase();
    nfkc.normalize(uncased.trim()).into_owned()
}

/// The same without any space or invisible character, so that neither hides a name from a list of
/// forbidden ones.
pub(super) fn squeezed(text: &str) -> String {
    let invisible = CodePointSetData::new::<DefaultIgnorableCodePoint>();
    let hidden = |c: char| c.is_whitespace() || c.is_control() || invisible.contains(c);
    folded(&text.replace(hidden, "")).replace(hidden, "")
}
