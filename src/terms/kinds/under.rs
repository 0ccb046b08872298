//! `under`: the fact is one of these paths, or lies below one.
//!
//! Paths are compared by whole segments. Nothing is expanded or resolved, so a path that a file
//! system might read as another is refused: one with `..`, `.`, `//`, a backslash or a control
//! character.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use super::{Bound, Breach, KindRules, list_schema, same};
use crate::terms::{
    facts::Facts,
    json::Json,
    reader::Reader,
    scalar::{Scalar, ValueType},
    term::Term,
    text::{inert, listed},
};

#[derive(Debug)]
pub struct Under;

#[derive(Debug, Serialize)]
pub struct Roots(pub Vec<String>);

fn without_last_slash(path: &str) -> &str {
    path.strip_suffix('/').unwrap_or(path)
}

fn is_plain(path: &str) -> bool {
    // Windows drops dots and spaces at the end of a name, so `.. ` would climb too.
    let named = |segment: &str| !segment.trim_matches(['.', ' ']).is_empty();
    let inner = without_last_slash(path.strip_prefix('/').unwrap_or(path));
    !path.contains(|c: char| c == '\\' || c.is_control())
        && (path == "/" || inner.split('/').all(named))
}

impl Roots {
    fn admit(&self, path: &str) -> bool {
        is_plain(path)
            && self.0.iter().any(|root| {
                let rest = path.strip_prefix(without_last_slash(root));
                rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
            })
    }
}

impl KindRules for Under {
    fn value_types(&self) -> &'static [ValueType] {
        &[ValueType::Text]
    }

    fn read(&self, term: &Term, reader: &mut Reader, value: &Json) -> Option<Arc<dyn Bound>> {
        let roots = reader.filled_set(value, |reader, item| {
            let Scalar::Text(path) = term.domain.read(reader, item)? else {
                return reader.invalid("must be a string");
            };
            let predicate =
                "must be a plain path, such as `/Documents`, with no `..`, `.`, `//` or backslash";
            reader.insist(is_plain(&path), predicate)?;
            Some(path)
        })?;
        Some(Arc::new(Roots(roots)))
    }

    fn schema(&self, term: &Term) -> Value {
        list_schema(term.domain.schema())
    }

    fn relation(&self, _: &Term) -> &'static str {
        "only under"
    }
}

impl Bound for Roots {
    fn inside(&self, parent: &dyn Bound) -> bool {
        same::<Self>(parent).is_some_and(|parent| self.0.iter().all(|root| parent.admit(root)))
    }

    fn breach(&self, term: &Term, facts: &mut Facts) -> Option<Breach> {
        let mut others = facts.each(&term.fact, Reader::text)?;
        others.retain(|path| !self.admit(path));
        let plain = others.iter().all(|path| is_plain(path));
        let remedy = plain.then(|| self.0.iter().chain(&others).map(String::as_str).collect());
        Some(Breach::new(term, self, &inert(others.first()?), remedy))
    }

    fn words(&self, _: &Term) -> String {
        listed(self.0.iter().map(|root| inert(root)), "or")
    }
}
