//! Derives a child's entries from its parent's. Whatever a child allows, its parent allows.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    ceiling::Ceiling,
    entry::Entry,
    fit::{Excess, Outer, excesses},
    json::Object,
    members::{DataUse, Members},
    reader::Reader,
    requested::Requested,
    text::{choices, quoted},
    validate::require_future,
};
use crate::wire::{Problem, ProblemCode, Refused, RefusedBy};

const PARENT: &str = "the parent";

/// Narrows for oneself: an omitted member is copied, and anything wider is refused.
pub fn narrow(
    parent: &[Entry],
    requested: &Requested,
    now: Timestamp,
) -> Result<Vec<Entry>, Vec<Problem>> {
    let mut origins = Origins::of(parent);
    requested.read(Reader::default(), |reader, _, object| {
        let origin = origins.claim(reader, object)?;
        let parent = origin.members();
        let mut child = Members::read(&parent.ty, reader, object);
        child.require_whole_delegation(reader);
        if child.actions.is_empty() {
            child.actions.clone_from(&parent.actions);
        }
        child.deliverable = child.deliverable.or_else(|| parent.deliverable.clone());
        child.data = child.data.or_else(|| parent.data.clone());
        child.agents = child.agents.or_else(|| parent.agents.clone());
        child.max_depth = child.max_depth.or(parent.max_depth);
        inherit(&mut child, parent);

        if child
            .actions
            .iter()
            .any(|action| !parent.has_action(action))
        {
            wider("actions", json!(parent.actions)).report(reader, PARENT);
            child.actions.retain(|action| parent.has_action(action));
        }
        refuse_excesses(&child, parent, now, reader);
        Entry::complete(child, reader)
    })
}

/// Narrows for `delegate`, whose `ceilings` cut the actions and data that it gets.
///
/// `data` and `delegation` are not copied. What was cut is returned beside the entries.
pub fn hand_off(
    parent: &[Entry],
    requested: &Requested,
    delegate: &str,
    ceilings: &[&Ceiling],
    now: Timestamp,
) -> Result<(Vec<Entry>, Vec<Refused>), Vec<Problem>> {
    let mut origins = Origins::of(parent);
    let mut refused = Vec::new();
    let entries = requested.read(Reader::default(), |reader, index, object| {
        let origin = origins.claim(reader, object)?;
        let parent = origin.members();
        let problems_before = reader.count();
        let mut child = Members::read(&parent.ty, reader, object);
        for (present, member, why) in [
            (
                !child.actions.is_empty(),
                "actions",
                "list what the sub-agent needs to do",
            ),
            (
                child.task.is_some(),
                "task",
                "say what the sub-agent's job is",
            ),
            (
                child.deliverable.is_some(),
                "deliverable",
                "say what the sub-agent must bring back",
            ),
        ] {
            if !present {
                reader.missing(member, why);
            }
        }
        child.require_whole_delegation(reader);
        check_hop(&mut child, origin, delegate, reader);
        inherit(&mut child, parent);

        let asked = !child.actions.is_empty();
        let mut cuts = Cuts {
            index,
            refused: &mut refused,
        };
        cuts.by_parent(&mut child, origin);
        if asked && child.actions.is_empty() {
            wider("actions", json!(parent.actions)).report(reader, PARENT);
        }
        refuse_excesses(&child, parent, now, reader);
        if reader.count() > problems_before {
            return None;
        }

        let uncut = child.clone();
        cuts.by_ceilings(&mut child, ceilings);
        if child.actions.is_empty() {
            report_nothing_left(&uncut, delegate, ceilings, reader);
            return None;
        }
        Entry::complete(child, reader)
    })?;
    Ok((entries, refused))
}

fn wider(pointer: &str, allowed: Value) -> Excess {
    Excess {
        pointer: pointer.to_owned(),
        allowed,
    }
}

/// Copies the omitted members that both ways of narrowing copy.
fn inherit(child: &mut Members, parent: &Members) {
    fn fill<T: Clone>(own: &mut Option<T>, parents: &Option<T>) {
        if own.is_none() {
            own.clone_from(parents);
        }
    }
    let Members {
        id,
        locations,
        task,
        expires_at,
        limits,
        confirm,
        terms,
        ty: _,
        // A narrowing copies these, and a handoff does not.
        actions: _,
        deliverable: _,
        data: _,
        agents: _,
        max_depth: _,
    } = parent;
    fill(&mut child.id, id);
    fill(&mut child.locations, locations);
    fill(&mut child.task, task);
    fill(&mut child.expires_at, expires_at);
    fill(&mut child.confirm, confirm);
    child.limits.inherit(limits);
    for (own, parents) in child.terms.iter_mut().zip(terms) {
        fill(own, parents);
    }
}

/// A bound wider than the parent's is refused even if its action is being dropped.
fn refuse_excesses(child: &Members, parent: &Members, now: Timestamp, reader: &mut Reader) {
    for excess in excesses(child, parent, Outer::Parent, &parent.actions) {
        excess.report(reader, PARENT);
    }
    require_future(child, now, reader);
}

fn check_hop(child: &mut Members, origin: &Entry, delegate: &str, reader: &mut Reader) {
    match origin.hops_left_for(delegate) {
        Some(left) if child.max_depth.is_some_and(|depth| depth > left) => {
            wider("delegation/max_depth", left.into()).report(reader, "a handoff from the parent");
            // So that it is not reported again, against the parent's own depth.
            child.max_depth = Some(left);
        }
        Some(_) => {}
        None => {
            let helpers = origin
                .delegation()
                .filter(|delegation| delegation.max_depth > 0);
            let helpers = helpers.map_or(&[][..], |delegation| &delegation.agents);
            let predicate = match helpers {
                [] => "of the parent lets it hand work to nobody".to_owned(),
                _ => format!(
                    "of the parent names {}, not {}",
                    choices(helpers),
                    quoted(delegate)
                ),
            };
            reader.under("delegation", |r| {
                r.report(ProblemCode::Wider, predicate, Some(helpers.into()))
            });
        }
    }
}

fn report_nothing_left(
    child: &Members,
    delegate: &str,
    ceilings: &[&Ceiling],
    reader: &mut Reader,
) {
    let actions = child.ty.actions().iter().map(|action| action.name.as_str());
    let allowed: Vec<_> = actions
        .filter(|a| ceilings.iter().all(|c| c.admits(child, a)))
        .collect();
    let predicate = format!("has none left within the ceiling of {}", quoted(delegate));
    reader.under("actions", |r| {
        r.report(ProblemCode::Wider, predicate, Some(allowed.into()))
    });
    for ceiling in ceilings {
        let excesses = ceiling.excesses(child).into_iter();
        for excess in excesses.filter(|excess| excess.pointer != "actions") {
            excess.report(reader, "the sub-agent's ceiling");
        }
    }
}

/// Takes out of one entry of a handoff what it cannot have, and notes by whom.
struct Cuts<'a> {
    index: usize,
    refused: &'a mut Vec<Refused>,
}

impl Cuts<'_> {
    fn by_parent(&mut self, child: &mut Members, parent: &Entry) {
        self.actions(child, RefusedBy::Parent, |_, action| {
            parent.has_action(action)
        });
        self.data(child, RefusedBy::Parent, |_, how, category| {
            parent.data(how).contains(category)
        });
    }

    fn by_ceilings(&mut self, child: &mut Members, ceilings: &[&Ceiling]) {
        self.data(child, RefusedBy::Ceiling, |child, how, category| {
            ceilings
                .iter()
                .all(|ceiling| ceiling.admits_data(child, how, category))
        });
        self.actions(child, RefusedBy::Ceiling, |child, action| {
            ceilings.iter().all(|ceiling| ceiling.admits(child, action))
        });
    }

    fn actions(
        &mut self,
        child: &mut Members,
        by: RefusedBy,
        keep: impl Fn(&Members, &str) -> bool,
    ) {
        let (kept, cut) = child
            .actions
            .iter()
            .cloned()
            .partition(|action| keep(child, action));
        child.actions = kept;
        self.note("actions", cut, by);
    }

    fn data(
        &mut self,
        child: &mut Members,
        by: RefusedBy,
        keep: impl Fn(&Members, DataUse, &String) -> bool,
    ) {
        for how in DataUse::ALL {
            let asked = child.data(how).unwrap_or_default().iter().cloned();
            let (kept, cut): (Vec<_>, Vec<_>) =
                asked.partition(|category| keep(child, how, category));
            if !cut.is_empty() {
                *child.data_mut(how) = Some(kept).filter(|kept| !kept.is_empty());
                self.note(&format!("data/{}", how.name()), cut, by);
            }
        }
    }

    fn note(&mut self, pointer: &str, mut values: Vec<String>, by: RefusedBy) {
        if !values.is_empty() {
            values.sort();
            let path = format!("/{}/{pointer}", self.index);
            self.refused.push(Refused { path, values, by });
        }
    }
}

/// The parent's entries. Each can be the origin of one entry of the child.
struct Origins<'a> {
    entries: &'a [Entry],
    claimed: Vec<&'a str>,
}

impl<'a> Origins<'a> {
    fn of(entries: &'a [Entry]) -> Self {
        Self {
            entries,
            claimed: Vec::new(),
        }
    }

    fn claim(&mut self, reader: &mut Reader, object: &Object) -> Option<&'a Entry> {
        let name = reader.required(object, "type", Reader::text)?;
        let of_type: Vec<_> = self
            .entries
            .iter()
            .filter(|entry| entry.ty().name() == name)
            .collect();
        let ids = || of_type.iter().map(|entry| entry.id());
        let origin = match (of_type.as_slice(), object.get("id")) {
            ([], _) => {
                let mut types: Vec<_> =
                    self.entries.iter().map(|entry| entry.ty().name()).collect();
                types.sort_unstable();
                types.dedup();
                wider("type", types.into()).report(reader, PARENT);
                return None;
            }
            (_, Some(id)) => (of_type
                .iter()
                .copied()
                .find(|entry| id.as_str() == Some(entry.id())))
            .or_else(|| reader.under("id", |reader| reader.unknown(ids())))?,
            ([only], None) => *only,
            (_, None) => {
                reader.missing(
                    "id",
                    format!("say which of the parent's it is, {}", choices(ids())),
                );
                return None;
            }
        };
        if self.claimed.contains(&origin.id()) {
            return reader.under("id", |r| {
                r.invalid("is that of an earlier entry: list each once")
            });
        }
        self.claimed.push(origin.id());
        Some(origin)
    }
}
