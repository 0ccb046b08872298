//! Checks a consent request, and names every problem so that an agent asks its person once.

use std::collections::HashSet;

use jiff::{SignedDuration, Timestamp};

use super::{
    catalog::Catalog,
    entry::Entry,
    json::Object,
    members::Members,
    reader::Reader,
    requested::{Requested, too_large, too_many},
    text::quoted,
};
use crate::wire::{Problem, ProblemCode};

/// What a server accepts at this moment.
#[derive(Clone, Copy)]
pub struct Rules<'a> {
    pub catalog: &'a Catalog,
    /// Whether a location is a registered service that accepts a type.
    pub accepts: &'a dyn Fn(&str, &str) -> bool,
    pub is_agent: &'a dyn Fn(&str) -> bool,
    pub max_bytes: usize,
    pub max_entries: usize,
    pub max_hops: u32,
    pub max_life: SignedDuration,
    pub now: Timestamp,
}

/// The entries of a consent request, each with an id.
pub fn validate(requested: &Requested, rules: &Rules) -> Result<Vec<Entry>, Vec<Problem>> {
    let objects = requested.objects();
    if objects.len() > rules.max_entries {
        return Err(vec![too_many(rules.max_entries)]);
    }
    if serde_json::to_vec(objects).map_or(true, |json| json.len() > rules.max_bytes) {
        return Err(vec![too_large(rules.max_bytes)]);
    }
    let mut ids = Ids::of(objects);
    requested.read(Reader::of_consent_request(), |reader, _, object| {
        let ty = rules.catalog.type_of(reader, object)?;
        let mut members = Members::read(ty, reader, object);
        members.apply_defaults(rules.now, rules.max_life);
        ids.settle(&mut members, reader);
        rules.check(&members, reader);
        if members.lacks_data_to_read() {
            reader.missing("data/read", "list the categories of data to read");
        }
        Entry::complete(members, reader)
    })
}

impl Rules<'_> {
    fn check(&self, members: &Members, reader: &mut Reader) {
        let mut refuse = |pointer: &str, code, predicate: String| {
            reader.under(pointer, |reader| reader.report(code, predicate, None));
        };
        let name = members.ty.name();
        for location in members.locations.iter().flatten() {
            if !(self.accepts)(location, name) {
                let location = quoted(location);
                let predicate =
                    format!("has {location}, which is not a service that accepts `{name}`");
                refuse("locations", ProblemCode::Invalid, predicate);
            }
        }
        for agent in members
            .agents
            .iter()
            .flatten()
            .filter(|agent| !(self.is_agent)(agent))
        {
            let predicate = format!("has {}, which is not a registered agent", quoted(agent));
            refuse("delegation/agents", ProblemCode::Invalid, predicate);
        }
        if members.max_depth.is_some_and(|depth| depth > self.max_hops) {
            let predicate = format!("is above the limit of {} hops", self.max_hops);
            refuse("delegation/max_depth", ProblemCode::Invalid, predicate);
        }
        if let Some(end) = &members.expires_at
            && self.now.duration_until(end.timestamp()) > self.max_life
        {
            let predicate = format!(
                "is further off than the limit of {}",
                span_words(self.max_life)
            );
            refuse("expires_at", ProblemCode::Invalid, predicate);
        }
        require_future(members, self.now, reader);
    }
}

fn span_words(span: SignedDuration) -> String {
    match span.as_secs() {
        seconds if seconds > 86_400 && seconds % 86_400 == 0 => {
            format!("{} days", seconds / 86_400)
        }
        _ => format!("{span:#}"),
    }
}

pub(super) fn require_future(members: &Members, now: Timestamp, reader: &mut Reader) {
    if members
        .expires_at
        .as_ref()
        .is_some_and(|end| end.timestamp() <= now)
    {
        reader.under("expires_at", |reader| {
            reader.invalid::<()>("is in the past")
        });
    }
}

/// Gives out the ids of one request.
struct Ids<'a> {
    /// Those that any entry states, which no default may take.
    stated: HashSet<&'a str>,
    taken: HashSet<String>,
}

impl<'a> Ids<'a> {
    fn of(objects: &'a [Object]) -> Self {
        let stated = objects
            .iter()
            .filter_map(|object| object.get("id")?.as_str());
        Self {
            stated: stated.collect(),
            taken: HashSet::new(),
        }
    }

    fn settle(&mut self, members: &mut Members, reader: &mut Reader) {
        let name = members.ty.default_id();
        let id = members.id.get_or_insert_with(|| {
            let mut id = name.to_owned();
            let mut number = 1;
            while self.stated.contains(id.as_str()) || self.taken.contains(&id) {
                number += 1;
                id = format!("{name}-{number}");
            }
            id
        });
        if !self.taken.insert(id.clone()) {
            reader.under("id", |reader| {
                reader.invalid::<()>("is used by an earlier entry")
            });
        }
    }
}
