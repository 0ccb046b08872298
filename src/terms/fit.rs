//! The one definition of "no wider than". Narrowing, ceilings, edits and diffs all ask here.

use serde_json::{Value, json};

use super::{
    catalog::Action,
    members::{DataUse, Members},
    reader::Reader,
    term::Setting,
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
    pub allowed: Value,
}

impl Excess {
    pub fn report(self, reader: &mut Reader, bound_by: &str) {
        let predicate = format!("is wider than {bound_by} allows, which is {}", self.allowed);
        reader.under(&self.pointer, |r| {
            r.report(ProblemCode::Wider, predicate, Some(self.allowed))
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
        outer,
        role,
        found: Vec::new(),
    };
    comparison.reach();
    comparison.limits(inner.ty.actions_in(actions));
    comparison.sharing();
    comparison.confirmations(actions);
    comparison.terms(actions);
    comparison.found
}

struct Comparison<'a> {
    inner: &'a Members,
    outer: &'a Members,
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

    fn reach(&mut self) {
        let Self { inner, outer, .. } = *self;
        self.subset(
            &["locations"],
            inner.locations.as_deref(),
            outer.locations.as_deref(),
        );
        if let Some(end) = &outer.expires_at
            && !inner.expires_at.as_ref().is_some_and(|at| at <= end)
        {
            self.exceed("expires_at", end.as_str().into());
        }
    }

    fn limits<'t>(&mut self, actions: impl Iterator<Item = &'t Action>) {
        let (inner, outer) = (&self.inner.limits, &self.outer.limits);
        let (mut effects, mut priced) = (false, false);
        for action in actions {
            // The outer may be of a later version of the type, with stricter ideas of the action.
            let later = self.outer.ty.action(&action.name).unwrap_or(action);
            effects |= action.class.is_effect() || later.class.is_effect();
            priced |= action.priced || later.priced;
            let name = action.name.as_str();
            self.at_most(
                &["limits", "count", name],
                inner.count.get(name),
                outer.count.get(name),
            );
        }
        if priced {
            self.at_most(&["limits", "total"], inner.total, outer.total);
        }
        self.at_most(&["limits", "calls"], inner.calls, outer.calls);
        if effects {
            self.at_most(&["limits", "attempts"], inner.attempts, outer.attempts);
            let most = self.or_implied(outer.concurrent, 1);
            self.at_most(
                &["limits", "concurrent"],
                inner.concurrent.or(Some(1)),
                most,
            );
        }
    }

    fn sharing(&mut self) {
        let Self { inner, outer, .. } = *self;
        for how in DataUse::ALL {
            self.subset(&["data", how.name()], inner.data(how), outer.data(how));
        }
        self.subset(
            &["delegation", "agents"],
            inner.agents.as_deref(),
            outer.agents.as_deref(),
        );
        let most = self.or_implied(outer.max_depth, 0);
        self.at_most(
            &["delegation", "max_depth"],
            inner.max_depth.or(Some(0)),
            most,
        );
    }

    fn confirmations(&mut self, actions: &[impl AsRef<str>]) {
        let Self {
            inner, outer, role, ..
        } = *self;
        let mut actions = actions.iter().map(AsRef::as_ref);
        let dropped =
            |action| inner.has_action(action) && outer.confirms(action) && !inner.confirms(action);
        if role == Outer::Parent && actions.any(dropped) {
            self.exceed("confirm", json!(outer.confirm));
        }
    }

    fn terms(&mut self, actions: &[impl AsRef<str>]) {
        let Self { inner, outer, .. } = *self;
        for (term, setting) in outer.settings() {
            let Some(setting @ Setting::Bound(_)) = setting else {
                continue;
            };
            let mut bounded = actions
                .iter()
                .map(AsRef::as_ref)
                .filter(|a| term.applies_to(a))
                .peekable();
            if bounded.peek().is_none() {
                continue;
            }
            // Across versions of a type, a term that cannot be compared does not fit.
            let fits = inner.setting(&term.name).is_some_and(|(own, own_setting)| {
                (std::ptr::eq(own, term)
                    || own.means_the_same_as(term) && bounded.all(|a| own.applies_to(a)))
                    && own_setting.inside(setting)
            });
            if !fits {
                self.exceed(&term.name, setting.json());
            }
        }
    }
}
