//! The members of an entry, any of which may be absent.
//!
//! Entries, narrowing requests, ceilings and templates are all read into this one shape. They
//! differ only in what an absent member means.
//!
//! Code that must consider every member takes [`Members`] apart without `..`, so that a new one
//! does not compile until it is handled.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    catalog::{Requirement, Type},
    group::{self, Group},
    json::{Json, Object},
    limits::Limits,
    moment::Moment,
    money::Money,
    reader::Reader,
    term::Setting,
};
pub(super) use crate::wire::COMMON_MEMBERS;
use crate::wire::DeclaredData;

/// More hops than any server would allow.
const MAX_DEPTH: i64 = 1000;

#[derive(Debug, Clone)]
pub(crate) struct Members {
    pub ty: Arc<Type>,
    pub id: Option<String>,
    pub locations: Option<Vec<String>>,
    /// Empty when absent.
    pub actions: Vec<String>,
    pub task: Option<String>,
    pub deliverable: Option<String>,
    pub expires_at: Option<Moment>,
    pub limits: Limits,
    /// By [`DataUse`].
    pub data: Option<[Option<Vec<String>>; 3]>,
    pub agents: Option<Vec<String>>,
    pub max_depth: Option<u32>,
    pub confirm: Option<Vec<String>>,
    /// In the order of the type's terms.
    pub terms: Vec<Option<Setting>>,
}

/// The three separate permissions over a category of data.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DataUse {
    Read,
    Use,
    Disclose,
}

impl DataUse {
    pub const ALL: [Self; 3] = [Self::Read, Self::Use, Self::Disclose];

    /// Its member of `data`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Use => "use",
            Self::Disclose => "disclose",
        }
    }

    /// What an operation declares under it.
    pub fn declared(self, data: &DeclaredData) -> Option<&[String]> {
        match self {
            Self::Read => data.read.as_deref(),
            Self::Use => data.used.as_deref(),
            Self::Disclose => data.disclose.as_deref(),
        }
    }
}

/// The form of an entry's id and of a category of data.
pub(super) const WORD_PATTERN: &str = "^[A-Za-z0-9_.:-]{1,80}$";

pub(super) fn is_category(name: &str) -> bool {
    (1..=80).contains(&name.len())
        && name
            .bytes()
            .all(|b| b.is_ascii_alphanumeric() || b"_.:-".contains(&b))
}

fn read_word(reader: &mut Reader, value: &Json) -> Option<String> {
    let predicate = "must be 1 to 80 letters, digits, `_`, `.`, `:` or `-`";
    let word = value.as_str().or_else(|| reader.invalid(predicate))?;
    reader.insist(is_category(word), predicate)?;
    Some(word.to_owned())
}

/// The name of a type where that can be an id with `-16` after it, or else its last word.
pub(super) fn default_id(type_name: &str) -> String {
    let fits = |id: &&str| is_category(id) && id.len() <= 72;
    let words = type_name.rsplit(|c: char| !c.is_ascii_alphanumeric() && !"_.-".contains(c));
    let id = std::iter::once(type_name).chain(words).find(fits);
    id.unwrap_or("entry").to_owned()
}

impl Members {
    /// Keeps what is valid and reports the rest. The caller has dealt with `type`.
    pub fn read(ty: &Arc<Type>, reader: &mut Reader, object: &Object) -> Self {
        group::refuse_unknown(&ty.terms, &COMMON_MEMBERS, reader, object);
        let action = |reader: &mut Reader, value: &Json| {
            let name = reader.text(value)?;
            match ty.action(&name) {
                Some(_) => Some(name),
                None => reader.unknown(ty.actions.iter().map(|action| &action.name)),
            }
        };
        let (agents, max_depth) = reader
            .optional(object, "delegation", read_delegation)
            .unwrap_or_default();
        Self {
            ty: Arc::clone(ty),
            id: reader.optional(object, "id", read_word),
            locations: reader.optional(object, "locations", |r, v| r.filled_set(v, Reader::text)),
            actions: reader
                .optional(object, "actions", |r, v| r.filled_set(v, action))
                .unwrap_or_default(),
            task: reader.optional(object, "task", Reader::text),
            deliverable: reader.optional(object, "deliverable", Reader::text),
            expires_at: reader.optional(object, "expires_at", Reader::moment),
            limits: reader
                .optional(object, "limits", |r, v| Limits::read(&ty.actions, r, v))
                .unwrap_or_default(),
            data: reader.optional(object, "data", |r, v| read_data(ty, r, v)),
            agents,
            max_depth,
            confirm: reader.optional(object, "confirm", |r, v| r.set(v, action)),
            terms: group::read(&ty.terms, reader, object),
        }
    }

    pub fn has_action(&self, action: &str) -> bool {
        self.actions.iter().any(|name| name == action)
    }

    pub fn confirms(&self, action: &str) -> bool {
        self.confirm.iter().flatten().any(|name| name == action)
    }

    pub fn has_effect(&self) -> bool {
        self.ty
            .actions_in(&self.actions)
            .any(|action| action.class.is_effect())
    }

    pub fn is_priced(&self) -> bool {
        self.ty
            .actions_in(&self.actions)
            .any(|action| action.priced)
    }

    pub fn data(&self, how: DataUse) -> Option<&[String]> {
        self.data.as_ref()?[how as usize].as_deref()
    }

    pub fn data_mut(&mut self, how: DataUse) -> &mut Option<Vec<String>> {
        &mut self.data.get_or_insert_default()[how as usize]
    }

    /// Each term of the type, with its value here.
    pub fn group(&self) -> Group<'_> {
        Group {
            terms: &self.ty.terms,
            settings: &self.terms,
        }
    }

    /// Every amount that it states, the total first.
    pub fn amounts(&self) -> impl Iterator<Item = Money> {
        let in_terms = self
            .terms
            .iter()
            .flatten()
            .filter_map(|s| s.scalar()?.money());
        self.limits.total.into_iter().chain(in_terms)
    }

    /// Drops the counts, terms and confirmations of actions that it does not have.
    pub fn prune(&mut self) {
        let actions = &self.actions;
        if actions.is_empty() {
            // They are missing or were refused. Dropping terms would report those as missing too.
            return;
        }
        self.limits
            .count
            .retain(|action, _| actions.contains(action));
        if let Some(confirm) = self.confirm.as_mut().filter(|confirm| !confirm.is_empty()) {
            confirm.retain(|action| actions.contains(action));
            self.confirm.take_if(|confirm| confirm.is_empty());
        }
        for (term, setting) in self.ty.terms.iter().zip(&mut self.terms) {
            setting.take_if(|_| !term.applies_to_any(actions));
        }
    }

    /// Reports each bound that an entry with these actions must have, and lacks.
    ///
    /// Stored entries are held to this too, so that a damaged one is refused and does not allow
    /// more. It must ask only for what the entry's own version of the type does.
    pub fn require_bounds(&self, reader: &mut Reader) {
        let mut need = |present: bool, pointer: &str, why: &str| {
            if !present {
                reader.missing(pointer, why);
            }
        };
        let Self { ty, limits, .. } = self;
        need(
            self.locations.is_some(),
            "locations",
            "list the services where it may be used",
        );
        need(
            !self.actions.is_empty(),
            "actions",
            "list what the agent needs to do",
        );
        need(
            self.expires_at.is_some(),
            "expires_at",
            "say when the permission ends",
        );
        for effect in ty
            .actions_in(&self.actions)
            .filter(|action| action.class.is_effect())
        {
            if !limits.count.contains_key(&effect.name) {
                need(
                    false,
                    &format!("limits/count/{}", effect.name),
                    "say how many may succeed",
                );
            }
        }
        let total = limits.total.is_some() || !self.is_priced();
        need(
            total,
            "limits/total",
            "say the most that it may cost, taxes included",
        );
        let calls = limits.calls.is_some() || !ty.requires(Requirement::Calls);
        need(calls, "limits/calls", "say how many calls may be made");
        let attempts =
            limits.attempts.is_some() || !ty.requires(Requirement::Attempts) || !self.has_effect();
        need(
            attempts,
            "limits/attempts",
            "say how many effects may be tried",
        );
        self.require_whole_delegation(reader);

        self.group().require(reader, |term| {
            let always = ty
                .actions
                .iter()
                .all(|action| term.applies_to(&action.name));
            always || term.applies_to_any(&self.actions)
        });
    }

    pub fn require_whole_delegation(&self, reader: &mut Reader) {
        match (&self.agents, self.max_depth) {
            (Some(_), None) => reader.missing("delegation/max_depth", "say how many hops further"),
            (None, Some(_)) => reader.missing("delegation/agents", "list who may be handed work"),
            (Some(_), Some(_)) | (None, None) => {}
        }
    }

    /// Whether its type is for reading data, and it names none to read.
    pub fn lacks_data_to_read(&self) -> bool {
        self.ty.requires(Requirement::DataRead)
            && self.data(DataUse::Read).is_none_or(<[_]>::is_empty)
    }

    pub fn json(&self) -> Value {
        json!(self)
    }
}

fn read_data(ty: &Type, reader: &mut Reader, value: &Json) -> Option<[Option<Vec<String>>; 3]> {
    let object = reader.object(value, &DataUse::ALL.map(DataUse::name))?;
    let category = |reader: &mut Reader, value: &Json| {
        let name = read_word(reader, value)?;
        let known = || ty.data.iter().map(|(name, _)| name);
        if reader.is_stored() || ty.other_data || known().any(|known| *known == name) {
            Some(name)
        } else {
            reader.unknown(known())
        }
    };
    Some(DataUse::ALL.map(|how| reader.optional(object, how.name(), |r, v| r.set(v, category))))
}

fn read_delegation(
    reader: &mut Reader,
    value: &Json,
) -> Option<(Option<Vec<String>>, Option<u32>)> {
    let object = reader.object(value, &["agents", "max_depth"])?;
    if object.is_empty() {
        return reader.invalid("must have `agents` and `max_depth`, or be left out");
    }
    let agents = reader.optional(object, "agents", |r, v| r.set(v, Reader::text));
    let depth = reader.optional(object, "max_depth", |r, v| r.integer(v, 0, MAX_DEPTH));
    Some((agents, depth.and_then(|depth| depth.try_into().ok())))
}
