//! Judges one operation against one entry. Counting is the ledger's job.

use serde_json::{Value, json};

use super::{
    catalog::{Action, Requirement},
    entry::Entry,
    facts::{Facts, reason},
    json::Json,
    kinds::{Bound, Breach},
    members::{DataUse, Members},
    money::Money,
    reader::{MAX_LIST, Reader},
    term::{Setting, Term},
    text::{listed, quoted},
};
use crate::wire::{CheckedFacts, Operation, Reason, ReasonCode};

/// What an entry makes of an operation.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Checked {
    /// Every reason to refuse it. Empty if its action, terms and data all fit.
    pub reasons: Vec<Reason>,
    /// The facts that a term or the price used, normalised.
    pub facts: CheckedFacts,
    /// The price of a priced action.
    pub total: Option<Money>,
}

impl Entry {
    pub fn check(&self, op: &Operation) -> Checked {
        let Some(action) = self
            .action_of(op)
            .filter(|action| self.has_action(&action.name))
        else {
            let message = format!("The action {} is not granted.", quoted(&op.action));
            let reason = Reason {
                allowed: Some(self.actions().into()),
                actual: Some(op.action.as_str().into()).filter(|_| !op.action.is_empty()),
                ..Reason::new(ReasonCode::ActionNotGranted, message)
            };
            return Checked {
                reasons: vec![reason],
                ..Checked::default()
            };
        };

        let mut facts = Facts::new(&op.facts);
        for (term, bound) in self.bounds_on(action) {
            facts.term = &term.name;
            if let Some(breach) = bound.breach(term, &mut facts) {
                let actual = facts.as_used(&term.fact);
                facts.reasons.push(violation(term, bound, &breach, actual));
            }
        }
        let total = price(action, &mut facts);
        let (used, mut reasons) = (facts.used(), facts.reasons);
        if let Some((total, limit)) = total.zip(self.limits().total)
            && total.currency() != limit.currency()
        {
            let message = format!(
                "The price is {total}, and only {} may be spent.",
                limit.currency()
            );
            reasons.push(Reason {
                allowed: Some(limit.json()),
                actual: Some(total.json()),
                ..reason(ReasonCode::TermViolated, "limits.total", message)
            });
        }
        reasons.extend(self.undeclared_data(action, op));
        reasons.extend(
            DataUse::ALL
                .into_iter()
                .filter_map(|how| self.data_refusal(how, op)),
        );
        Checked {
            reasons,
            facts: used,
            total,
        }
    }

    /// What a refused agent should ask its person for: the nearest entry under which the action,
    /// terms and data of `op` would pass, with a total of at least its price.
    ///
    /// A term that only a new action needs is left out, for the agent to state. `None` if facts are
    /// missing or wrong, or if no valid entry would admit them.
    pub fn widened_for(&self, op: &Operation) -> Option<Value> {
        let action = self.action_of(op)?;
        let mut wider = self.members().clone();
        if !wider.has_action(&action.name) {
            wider.actions.push(action.name.clone());
            if action.class.is_effect() {
                wider.limits.count.insert(action.name.clone(), 1);
            }
        }

        let mut facts = Facts::new(&op.facts);
        for (term, bound) in self.bounds_on(action) {
            if let Some(breach) = bound.breach(term, &mut facts) {
                let exact = term.read(&mut Reader::default(), &Json::from(&breach.remedy?));
                let mut setting = exact.or(term.allow_any.then_some(Setting::Any))?;
                // A list comes back without the values that the type does not know.
                if setting
                    .bound()
                    .is_some_and(|b| b.breach(term, &mut facts).is_some())
                {
                    setting = term.allow_any.then_some(Setting::Any)?;
                }
                *wider.terms.get_mut(self.ty().term_index(&term.name)?)? = Some(setting);
            }
        }
        if let Some(price) = price(action, &mut facts) {
            let limit = wider.limits.total.get_or_insert(price);
            if price.partial_cmp(limit)?.is_gt() {
                *limit = price;
            }
        }
        if !facts.reasons.is_empty() || self.undeclared_data(action, op).next().is_some() {
            return None;
        }
        for how in DataUse::ALL {
            for category in self.ungranted_data(how, op) {
                wider
                    .data_mut(how)
                    .get_or_insert_default()
                    .push(category.to_owned());
            }
        }

        // Reading it back refuses what the type does not know, such as a category of data.
        let mut reader = Reader::default();
        let wider = Members::read(
            self.ty(),
            &mut reader,
            Json::from(&wider.json()).as_object()?,
        );
        wider.require_order(&mut reader);
        reader.finish(Some(wider.json())).ok()
    }

    fn action_of(&self, op: &Operation) -> Option<&Action> {
        self.ty()
            .action(&op.action)
            .filter(|_| op.type_name == self.ty().name())
    }

    fn bounds_on(&self, action: &Action) -> impl Iterator<Item = (&Term, &dyn Bound)> {
        let applying = self
            .members()
            .settings()
            .filter(|(term, _)| term.applies_to(&action.name));
        applying.filter_map(|(term, setting)| Some((term, setting?.bound()?)))
    }

    fn undeclared_data(&self, action: &Action, op: &Operation) -> impl Iterator<Item = Reason> {
        let disclose = (action.class.is_effect() && op.data.disclose.is_none()).then_some((
            "data.disclose",
            "An effect must state `data.disclose`, even if it is empty.",
        ));
        let reads_nothing = op.data.read.as_ref().is_none_or(Vec::is_empty);
        let read = (self.ty().requires(Requirement::DataRead) && reads_nothing).then_some((
            "data.read",
            "The operation must name what it reads in `data.read`.",
        ));
        let missing = read.into_iter().chain(disclose);
        missing.map(|(term, message)| reason(ReasonCode::MissingFact, term, message))
    }

    /// No entry lists more than [`MAX_LIST`], so any beyond that would add nothing to a refusal.
    fn ungranted_data<'a>(&self, how: DataUse, op: &'a Operation) -> Vec<&'a str> {
        let declared = how.declared(&op.data).unwrap_or_default().iter();
        let ungranted = declared.filter(|category| !self.data(how).contains(category));
        ungranted.map(String::as_str).take(MAX_LIST + 1).collect()
    }

    fn data_refusal(&self, how: DataUse, op: &Operation) -> Option<Reason> {
        let ungranted = Some(self.ungranted_data(how, op)).filter(|list| !list.is_empty())?;
        let term = format!("data.{}", how.name());
        let names = listed(ungranted.iter().take(5).map(|name| quoted(name)), "or");
        Some(Reason {
            allowed: Some(self.data(how).into()),
            actual: (!ungranted.contains(&"")).then(|| json!(ungranted)),
            ..reason(
                ReasonCode::DataNotGranted,
                &term,
                format!("`{term}` does not grant {names}."),
            )
        })
    }
}

fn price(action: &Action, facts: &mut Facts) -> Option<Money> {
    facts.term = "limits.total";
    action.priced.then(|| facts.money("total")).flatten()
}

fn violation(term: &Term, bound: &dyn Bound, breach: &Breach, actual: Option<Value>) -> Reason {
    let (label, relation) = (&term.label, term.relation());
    let message = format!(
        "{label}: the grant says {relation} {}, and this is {}.",
        bound.words(term),
        breach.words
    );
    Reason {
        allowed: Some(bound.json()),
        actual,
        ..reason(ReasonCode::TermViolated, &term.name, message)
    }
}
