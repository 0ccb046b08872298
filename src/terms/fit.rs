//! The one definition of "no wider than". Narrowing, ceilings, edits and diffs all ask here.

use serde_json::{Value, json};

use super::{
    catalog::Type,
    group::Group,
    kinds::Bound,
    limits::Limits,
    members::{DataUse, Members},
    moment::Moment,
    reader::Reader,
    term::{Charge, Setting, Term},
};
use crate::wire::ProblemCode;

/// What the outer of two entries is, which decides what its silence means.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Outer {
    /// No `data` is no data, no `delegation` is nobody, and `concurrent` is 1.
    Parent,
    /// An omitted member is unbounded, and `confirm` bounds nothing.
    Ceiling,
}

/// One member in which an entry goes beyond another.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Excess {
    /// Relative to the entry, such as `limits/total`.
    pub pointer: String,
    /// `null` where the member must be left out.
    pub allowed: Value,
}

impl Excess {
    pub fn report(self, reader: &mut Reader, bound_by: &str) {
        let allowed = Some(self.allowed).filter(|allowed| !allowed.is_null());
        let predicate = match &allowed {
            Some(allowed) => format!("is wider than {bound_by} allows, which is {allowed}"),
            None => format!("is wider than {bound_by}, which leaves it out and asks the person"),
        };
        reader.under(&self.pointer, |r| {
            r.report(ProblemCode::Wider, predicate, allowed)
        });
    }
}

/// Where `inner` goes beyond `outer`, in the members that apply to any of `actions`.
///
/// The lists of actions themselves are for the caller to compare.
pub(crate) fn excesses(
    inner: &Members,
    outer: &Members,
    role: Outer,
    actions: &[impl AsRef<str>],
) -> Vec<Excess> {
    let mut comparison = Comparison {
        inner,
        role,
        found: Vec::new(),
    };
    let Members {
        ty,
        locations,
        expires_at,
        limits,
        data,
        agents,
        max_depth,
        confirm,
        terms,
        actions: _,
        // These bound nothing.
        id: _,
        task: _,
        deliverable: _,
    } = outer;
    comparison.reach(locations.as_deref(), expires_at.as_ref());
    comparison.limits(limits, ty, actions);
    comparison.data(data.as_ref().unwrap_or(&[None, None, None]));
    comparison.helpers(agents.as_deref(), *max_depth);
    comparison.confirmations(confirm.as_deref().unwrap_or_default(), actions);
    let terms = Group {
        terms: &ty.terms,
        settings: terms,
    };
    comparison.terms("", inner.group(), terms, actions);
    comparison.found
}

struct Comparison<'a> {
    inner: &'a Members,
    role: Outer,
    found: Vec<Excess>,
}

impl Comparison<'_> {
    fn exceed(&mut self, pointer: impl Into<String>, allowed: Value) {
        self.found.push(Excess {
            pointer: pointer.into(),
            allowed,
        });
    }

    /// An inner value that is absent has no limit, so it exceeds any.
    fn at_most<T: PartialOrd + serde::Serialize>(
        &mut self,
        pointer: &[&str],
        inner: Option<T>,
        outer: Option<T>,
    ) {
        if let Some(outer) = outer.filter(|outer| !inner.is_some_and(|inner| inner <= *outer)) {
            self.exceed(pointer.join("/"), json!(outer));
        }
    }

    fn subset(&mut self, pointer: &[&str], inner: Option<&[String]>, outer: Option<&[String]>) {
        let Some(outer) = self.or_implied(outer, &[]) else {
            return;
        };
        if !inner
            .unwrap_or_default()
            .iter()
            .all(|value| outer.contains(value))
        {
            self.exceed(pointer.join("/"), outer.into());
        }
    }

    fn or_implied<T>(&self, outer: Option<T>, implied: T) -> Option<T> {
        match self.role {
            Outer::Parent => outer.or(Some(implied)),
            Outer::Ceiling => outer,
        }
    }

    fn reach(&mut self, locations: Option<&[String]>, end: Option<&Moment>) {
        let inner = self.inner;
        self.subset(&["locations"], inner.locations.as_deref(), locations);
        self.at_most(&["expires_at"], inner.expires_at.as_ref(), end);
    }

    fn limits(&mut self, outer: &Limits, outer_type: &Type, actions: &[impl AsRef<str>]) {
        let Limits {
            count,
            total,
            calls,
            attempts,
            concurrent,
        } = outer;
        let Members {
            ty, limits: own, ..
        } = self.inner;
        let (mut effects, mut priced) = (false, false);
        for action in ty.actions_in(actions) {
            // The outer may be of a later version of the type, with stricter ideas of the action.
            let later = outer_type.action(&action.name).unwrap_or(action);
            effects |= action.class.is_effect() || later.class.is_effect();
            priced |= action.priced || later.priced;
            let name = action.name.as_str();
            self.at_most(
                &["limits", "count", name],
                own.count.get(name),
                count.get(name),
            );
        }
        if priced {
            self.at_most(&["limits", "total"], own.total, *total);
        }
        self.at_most(&["limits", "calls"], own.calls, *calls);
        if effects {
            self.at_most(&["limits", "attempts"], own.attempts, *attempts);
            let most = self.or_implied(*concurrent, 1);
            self.at_most(&["limits", "concurrent"], own.concurrent.or(Some(1)), most);
        }
    }

    fn data(&mut self, outer: &[Option<Vec<String>>; 3]) {
        for (how, outer) in DataUse::ALL.into_iter().zip(outer) {
            self.subset(
                &["data", how.name()],
                self.inner.data(how),
                outer.as_deref(),
            );
        }
    }

    fn helpers(&mut self, agents: Option<&[String]>, max_depth: Option<u32>) {
        let inner = self.inner;
        self.subset(&["delegation", "agents"], inner.agents.as_deref(), agents);
        let most = self.or_implied(max_depth, 0);
        self.at_most(
            &["delegation", "max_depth"],
            inner.max_depth.or(Some(0)),
            most,
        );
    }

    fn confirmations(&mut self, confirmed: &[String], actions: &[impl AsRef<str>]) {
        let inner = self.inner;
        let dropped = |action: &String| {
            actions.iter().any(|name| name.as_ref() == action)
                && inner.has_action(action)
                && !inner.confirms(action)
        };
        if self.role == Outer::Parent && confirmed.iter().any(dropped) {
            self.exceed("confirm", confirmed.into());
        }
    }

    /// `at` is the pointer of the group, with a `/` after it. It is empty for an entry's own terms.
    fn terms(&mut self, at: &str, inner: Group, outer: Group, actions: &[impl AsRef<str>]) {
        for (term, setting) in outer
            .iter()
            .filter(|(term, _)| term.applies_to_any(actions))
        {
            let pointer = || format!("{at}{}", term.pointer);
            let own = || inner.get(&term.name);
            let bound = match setting {
                Some(Setting::Bound(bound)) => bound.as_ref(),
                // Without the term the person is asked about each extra, and with it they are not.
                None if term.charge == Charge::Extra
                    && self.role == Outer::Parent
                    && own().is_some_and(|(_, setting)| setting.is_some()) =>
                {
                    self.exceed(pointer(), Value::Null);
                    continue;
                }
                None | Some(Setting::Any) => continue,
            };
            // Across versions of a type, a term that cannot be compared does not fit.
            let comparable = |(own, _): &(&Term, _)| {
                let mut bounded = actions
                    .iter()
                    .map(AsRef::as_ref)
                    .filter(|a| term.applies_to(a));
                std::ptr::eq(*own, term)
                    || own.is_as_strict_as(term) && bounded.all(|action| own.applies_to(action))
            };
            let own = own().filter(comparable).and_then(|(_, own)| own?.bound());
            if !own.is_some_and(|own| own.inside(bound)) {
                self.exceed(pointer(), bound.json());
            }
            let groups = own.into_iter().flat_map(Bound::groups).zip(bound.groups());
            for (index, (inner, outer)) in groups.enumerate() {
                self.terms(&format!("{}/{index}/", pointer()), inner, outer, actions);
            }
        }
    }
}
