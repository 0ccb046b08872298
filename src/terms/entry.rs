//! One complete, frozen `authorization_details` object.

use std::sync::{Arc, OnceLock};

use jiff::Timestamp;
use serde::{Serialize, Serializer};
use serde_json::{Value, value::RawValue};

use super::{
    catalog::Type,
    fit::{Outer, excesses},
    json::Json,
    limits::Limits,
    members::{DataUse, Members},
    moment::Moment,
    money::Currency,
    reader::Reader,
    written::Written,
};
use crate::wire::Problem;

/// An entry that has every member its actions need. Cloning it is cheap.
///
/// The page, the hash and the gate all read this one value.
#[derive(Debug, Clone)]
pub struct Entry(Arc<Frozen>);

#[derive(Debug)]
struct Frozen {
    members: Members,
    ends: Moment,
    delegation: Option<Delegable>,
    json: OnceLock<Box<RawValue>>,
}

/// Who may be handed work, and how many hops further.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Delegable {
    pub agents: Vec<String>,
    pub max_depth: u32,
}

impl Entry {
    /// Freezes `members`, or reports what they lack.
    pub(crate) fn complete(mut members: Members, reader: &mut Reader) -> Option<Self> {
        members.prune();
        members.require_bounds(reader);
        if members.task.is_none() {
            reader.missing("task", "tell the person what the job is");
        }
        members.group().require_order(reader);
        let ends = members.expires_at.clone()?;
        Some(Self::freeze(members, ends))
    }

    fn freeze(members: Members, ends: Moment) -> Self {
        let delegation = members.agents.clone().zip(members.max_depth);
        Self(Arc::new(Frozen {
            members,
            ends,
            delegation: delegation.map(|(agents, max_depth)| Delegable { agents, max_depth }),
            json: OnceLock::new(),
        }))
    }

    /// Reads a stored entry. It is held to none of the validator's rules, which may have become
    /// stricter, and neither to the time nor to today's registrations.
    pub fn restore(json: &str, ty: Arc<Type>) -> Result<Self, Vec<Problem>> {
        let mut reader = Reader::of_stored();
        let entry = match serde_json::from_str(json) {
            Ok(Json::Object(object))
                if object.get("type").and_then(Json::as_str) == Some(ty.name()) =>
            {
                let members = Members::read(&ty, &mut reader, &object);
                members.require_bounds(&mut reader);
                let ends = members.expires_at.clone();
                ends.map(|ends| Self::freeze(members, ends))
            }
            _ => reader.invalid(format!("is not a stored `{}` entry", ty.name())),
        };
        reader.finish(entry)
    }

    /// The same for text that came from [`Entry::json`], which then need not be rendered again.
    pub fn restore_rendered(json: &RawValue, ty: Arc<Type>) -> Result<Self, Vec<Problem>> {
        let entry = Self::restore(json.get(), ty)?;
        entry.0.json.get_or_init(|| json.to_owned());
        Ok(entry)
    }

    pub(crate) fn members(&self) -> &Members {
        &self.0.members
    }

    pub fn id(&self) -> &str {
        self.members()
            .id
            .as_deref()
            .unwrap_or(self.ty().default_id())
    }

    pub fn ty(&self) -> &Arc<Type> {
        &self.members().ty
    }

    pub fn locations(&self) -> &[String] {
        self.members().locations.as_deref().unwrap_or_default()
    }

    pub fn actions(&self) -> &[String] {
        &self.members().actions
    }

    pub fn has_action(&self, action: &str) -> bool {
        self.members().has_action(action)
    }

    /// The agent's words, as sent. Pass them through [`inert`](super::inert) to show them.
    pub fn task(&self) -> &str {
        self.members().task.as_deref().unwrap_or_default()
    }

    pub fn deliverable(&self) -> Option<&str> {
        self.members().deliverable.as_deref()
    }

    pub fn expires_at(&self) -> Timestamp {
        self.0.ends.timestamp()
    }

    /// When it expires, in the local time that it was stated in.
    pub fn ends(&self) -> &Moment {
        &self.0.ends
    }

    pub fn limits(&self) -> &Limits {
        &self.members().limits
    }

    /// How many effects may be pending at once.
    pub fn concurrent(&self) -> u64 {
        self.limits().concurrent.unwrap_or(1)
    }

    pub fn data(&self, how: DataUse) -> &[String] {
        self.members().data(how).unwrap_or_default()
    }

    pub fn delegation(&self) -> Option<&Delegable> {
        self.0.delegation.as_ref()
    }

    /// Its wire form, rendered once.
    pub fn json(&self) -> &RawValue {
        self.0.json.get_or_init(|| self.members().text())
    }

    /// Its wire form, as a value.
    pub fn to_value(&self) -> Value {
        self.members().json()
    }

    /// The currency of `limits.total`, or else of its first term that is an amount.
    pub fn currency(&self) -> Option<Currency> {
        self.members()
            .amounts()
            .next()
            .map(|money| money.currency())
    }

    /// The same without its other actions and their counts and terms. `None` if no action is left.
    pub fn keeping(&self, actions: &[impl AsRef<str>]) -> Option<Self> {
        let kept = |action: &String| actions.iter().any(|name| name.as_ref() == action);
        if self.actions().iter().all(kept) {
            return Some(self.clone());
        }
        let mut members = self.members().clone();
        members.actions.retain(kept);
        members.prune();
        (!members.actions.is_empty()).then(|| Self::freeze(members, self.0.ends.clone()))
    }

    /// The same with no location but `location`, and with none if it lacks that one.
    pub fn at(&self, location: &str) -> Self {
        if self.locations() == [location] {
            return self.clone();
        }
        let mut members = self.members().clone();
        members
            .locations
            .get_or_insert_default()
            .retain(|own| own == location);
        Self::freeze(members, self.0.ends.clone())
    }

    /// Whether the entry or its type has the person approve each such action.
    pub fn needs_confirmation(&self, action: &str) -> bool {
        self.members().confirms(action) || self.ty().action(action).is_some_and(|a| a.confirm)
    }

    /// Whether introspection alone does not authorize the action.
    pub fn gate_required(&self, action: &str) -> bool {
        let ty = self.ty();
        ty.action(action)
            .is_none_or(|action| ty.always_gates(action))
            || self.limits().calls.is_some()
            || self.needs_confirmation(action)
            || !self.data(DataUse::Read).is_empty()
    }

    /// Whether `parent` allows all that this allows.
    ///
    /// The two may be of different versions of the type, as after an amendment. The later version
    /// may ask for more facts or approvals, so the gate then checks an operation against both.
    pub fn fits_inside(&self, parent: &Self) -> bool {
        let is_granted = |name: &String| {
            let both = self.ty().action(name).zip(parent.ty().action(name));
            parent.has_action(name)
                && both.is_some_and(|(own, above)| {
                    own.counts_like(above)
                        && (self.gate_required(name) || !parent.ty().always_gates(above))
                })
        };
        self.ty().name() == parent.ty().name()
            && self.actions().iter().all(is_granted)
            && excesses(
                self.members(),
                parent.members(),
                Outer::Parent,
                self.actions(),
            )
            .is_empty()
    }

    /// Whether it fits inside `parent`, and `parent` may hand it to `agent`.
    pub fn within_hop_of(&self, parent: &Self, agent: &str) -> bool {
        let depth = self.members().max_depth.unwrap_or(0);
        self.fits_inside(parent)
            && parent
                .hops_left_for(agent)
                .is_some_and(|left| depth <= left)
    }

    /// How many hops may follow a handoff to `agent`. `None` if that handoff is not allowed.
    pub(super) fn hops_left_for(&self, agent: &str) -> Option<u32> {
        let delegation = self
            .delegation()
            .filter(|d| d.agents.iter().any(|a| a == agent))?;
        delegation.max_depth.checked_sub(1)
    }
}

impl Serialize for Entry {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.json().serialize(serializer)
    }
}

/// Equal in every member, and of the same version of the type.
impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        self.ty().digest() == other.ty().digest() && self.json().get() == other.json().get()
    }
}
