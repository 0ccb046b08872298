//! `domain`: the fact is a mail address or a host at one of these domains.
//!
//! `example.com` is that domain alone, and `*.example.com` is every one below it. Names are kept
//! and shown in their ASCII form, in which a look-alike letter cannot hide.
//!
//! Only a bare address fits. One with a display name, quotes, a comment, a route or a second address
//! is refused, since a mailer might send it somewhere else than we read it to go.

use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};

use super::{Bound, Breach, KindRules, list_schema, same};
use crate::terms::{
    facts::Facts,
    json::Json,
    reader::Reader,
    scalar::{Scalar, ValueType},
    term::Term,
    text::{inert, listed},
};

pub struct MailDomain;

/// Each is a host in lower-case ASCII, with or without `*.` before it.
#[derive(Debug, Serialize)]
pub struct Patterns(pub Vec<String>);

/// A host name in lower-case ASCII. `None` unless `text` is that name in one of its two spellings.
fn host(text: &str) -> Option<String> {
    if text.len() > 253 * 4 {
        return None;
    }
    let ascii = idna::domain_to_ascii(text).ok()?;
    let is_label = |label: &str| {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        (1..=63).contains(&label.len()) && label.bytes().all(allowed)
    };
    // IDNA also maps such things as full-width dots and drops soft hyphens, which a mailer may not.
    let spelt_so = text.is_ascii() || idna::domain_to_unicode(&ascii).0 == text.to_lowercase();
    (spelt_so && ascii.len() <= 253 && ascii.split('.').all(is_label)).then_some(ascii)
}

/// The host of a bare mail address, or a host itself.
fn host_of(address: &str) -> Option<String> {
    let Some((mailbox, domain)) = address.split_once('@') else {
        return host(address);
    };
    // RFC 5322 §3.2.3, without `%` and `!`, which some mailers read as a route to another host.
    let is_atom = |c: char| c.is_alphanumeric() || ".#$&'*+-/=?^_`{|}~".contains(c);
    let is_bare = !mailbox.is_empty() && mailbox.chars().all(is_atom) && !mailbox.contains("=?");
    host(domain).filter(|_| is_bare)
}

/// People say "@example.com", which means the same as `example.com`.
fn pattern(text: &str) -> Option<String> {
    let text = text.strip_prefix('@').unwrap_or(text);
    match text.strip_prefix("*.") {
        Some(parent) => Some(format!("*.{}", host(parent)?)),
        None => host(text),
    }
}

impl Patterns {
    /// Whether they admit a host, or all that another pattern admits.
    fn admit(&self, name: &str) -> bool {
        self.0
            .iter()
            .any(|pattern| match pattern.strip_prefix('*') {
                Some(dot_and_parent) => name.ends_with(dot_and_parent),
                None => name == pattern,
            })
    }
}

impl KindRules for MailDomain {
    fn value_types(&self) -> &'static [ValueType] {
        &[ValueType::Text]
    }

    fn read(&self, term: &Term, reader: &mut Reader, value: &Json) -> Option<Arc<dyn Bound>> {
        let patterns = reader.filled_set(value, |reader, item| {
            match term.domain.read(reader, item)? {
                Scalar::Text(text) if reader.is_stored() => Some(text),
                Scalar::Text(text) if let Some(pattern) = pattern(&text) => Some(pattern),
                _ => reader.invalid(
                    "must be a domain, such as `example.com`, or `*.example.com` for those below it",
                ),
            }
        })?;
        let mut distinct = Vec::new();
        for pattern in patterns {
            if !distinct.contains(&pattern) {
                distinct.push(pattern);
            }
        }
        Some(Arc::new(Patterns(distinct)))
    }

    fn schema(&self, term: &Term) -> Value {
        let mut domain = term.domain.schema();
        domain["description"] =
            "`example.com`, or `*.example.com` for the domains below it.".into();
        list_schema(domain)
    }

    fn relation(&self, _: &Term) -> &'static str {
        "only at"
    }
}

impl Bound for Patterns {
    fn inside(&self, parent: &dyn Bound) -> bool {
        same::<Self>(parent).is_some_and(|parent| self.0.iter().all(|own| parent.admit(own)))
    }

    fn breach(&self, term: &Term, facts: &mut Facts) -> Option<Breach> {
        let addresses = facts.each(&term.fact, Reader::text)?.into_iter();
        let others: Vec<_> = (addresses.map(|address| (host_of(&address), address)))
            .filter(|(host, _)| !host.as_ref().is_some_and(|host| self.admit(host)))
            .collect();
        let words = match others.first()? {
            (Some(_), address) => inert(address),
            (None, address) => format!("{}, which is not a bare address", inert(address)),
        };
        let hosts: Option<Vec<_>> = others.into_iter().map(|(host, _)| host).collect();
        let remedy = hosts.map(|hosts| json!([self.0.clone(), hosts].concat()));
        Some(Breach::new(term, self, &words, remedy))
    }

    fn words(&self, _: &Term) -> String {
        let each = self
            .0
            .iter()
            .map(|pattern| match pattern.strip_prefix("*.") {
                Some(parent) => format!("any domain below {}", inert(parent)),
                None => inert(pattern),
            });
        listed(each, "or")
    }
}
