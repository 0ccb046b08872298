//! Judges one operation against one entry. Counting is the ledger's job.

use serde_json::{Map, Value, json};

use super::{
    catalog::{Action, Requirement, Type},
    cost::exceeds,
    digest::canonical_digest,
    entry::Entry,
    facts::Facts,
    json::Json,
    members::{DataUse, Members},
    money::Money,
    names::folded,
    reader::{MAX_LIST, Reader},
    scalar::Scalar,
    term::{Charge, Setting, Term},
    text::{listed, quoted},
};
use crate::wire::{Operation, Reason, ReasonCode};

/// The most values of unique facts in one operation. Each is a row in the store.
const MAX_UNIQUE: usize = 100;

/// What an entry makes of an operation.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Checked {
    /// Every reason to refuse it. Empty if its action, terms and data all fit.
    pub reasons: Vec<Reason>,
    /// The facts that a term or the price used, and those that the type shows, normalised.
    pub facts: Map<String, Value>,
    /// The price of a priced action.
    pub total: Option<Money>,
    /// It has an extra that no term bounds, so the person must approve it.
    pub has_unbounded_extra: bool,
    /// The values that no earlier effect of the same person, service and action may have had.
    pub unique: Vec<UniqueFact>,
}

/// One value of a fact that is declared `unique`.
#[derive(Debug, Clone)]
pub struct UniqueFact {
    pub name: String,
    pub value: Value,
    /// The same for every way of writing the value.
    key: String,
}

impl UniqueFact {
    /// Equal for two effects exactly when one would be a duplicate of the other. It is stored, so its
    /// form must never change.
    pub fn digest(&self, person: &str, service: &str, action: &str) -> String {
        canonical_digest(&[person, service, action, &self.name, &self.key])
    }
}

impl PartialEq for UniqueFact {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, &self.key) == (&other.name, &other.key)
    }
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
                actual: (!op.action.is_empty()).then(|| op.action.as_str().into()),
                ..Reason::new(ReasonCode::ActionNotGranted, message)
            };
            return Checked {
                reasons: vec![reason],
                ..Checked::default()
            };
        };

        let mut facts = Facts::new(&op.facts);
        let mut has_unbounded_extra = false;
        for (term, setting) in self.terms_of(action) {
            facts.term = Some(&term.name);
            match setting {
                Some(setting @ Setting::Bound(bound)) => match bound.breach(term, &mut facts) {
                    Some(breach) => refuse_term(term, setting, breach.message, &mut facts),
                    None => check_fee(term, setting, action, &mut facts),
                },
                None if term.charge == Charge::Extra && facts.is_stated(&term.fact) => {
                    let extra = term.stated_fee(action, &mut facts);
                    has_unbounded_extra |= term.is_fee_for(action) && extra != Some(Vec::new());
                }
                // A fee that is left open need not be stated. If it is, the receipt shows it.
                None | Some(Setting::Any) if term.is_fee_for(action) => {
                    facts.if_possible(|facts| term.stated_fee(action, facts));
                }
                None | Some(Setting::Any) => {}
            }
        }
        let total = price(action, &mut facts);
        let unique = self.ty().read_shown_facts(action, &mut facts);
        let (used, mut reasons) = (facts.used, facts.reasons);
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
            has_unbounded_extra,
            unique,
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
        for (term, setting) in wider.ty.terms.iter().zip(&mut wider.terms) {
            let Some(setting) = setting.as_mut().filter(|_| term.applies_to(&action.name)) else {
                continue;
            };
            if let Some(breach) = setting.bound().and_then(|b| b.breach(term, &mut facts)) {
                *setting = term.remedied(&breach, &mut facts)?;
            }
            check_fee(term, setting, action, &mut facts);
        }
        self.ty().read_shown_facts(action, &mut facts);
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
        wider.group().require_order(&mut reader);
        reader.finish(Some(wider.json())).ok()
    }

    fn action_of(&self, op: &Operation) -> Option<&Action> {
        self.ty()
            .action(&op.action)
            .filter(|_| op.type_name == self.ty().name())
    }

    fn terms_of(&self, action: &Action) -> impl Iterator<Item = (&Term, Option<&Setting>)> {
        let terms = self.members().group().iter();
        terms.filter(|(term, _)| term.applies_to(&action.name))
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

impl Type {
    /// Reads the facts that it declares for an action, and returns the values that must be unique.
    fn read_shown_facts(&self, action: &Action, facts: &mut Facts) -> Vec<UniqueFact> {
        facts.term = None;
        let mut unique = Vec::new();
        for fact in self
            .facts
            .iter()
            .filter(|fact| fact.actions.contains(&action.name))
        {
            if fact.optional && !facts.is_stated(&fact.name) {
                continue;
            }
            let values = facts.each(&fact.name, |reader, value| fact.value.read(reader, value));
            for value in values
                .iter()
                .flatten()
                .filter(|_| fact.unique && action.class.is_effect())
            {
                let value = UniqueFact {
                    name: fact.name.clone(),
                    value: value.json(),
                    key: unique_key(value),
                };
                if unique.contains(&value) {
                    facts.inconsistent(format!("The fact `{}` repeats a value.", fact.name));
                } else if unique.len() == MAX_UNIQUE {
                    facts.inconsistent(format!("At most {MAX_UNIQUE} values can be unique."));
                } else {
                    unique.push(value);
                }
            }
        }
        unique
    }
}

fn unique_key(value: &Scalar) -> String {
    match value {
        Scalar::Text(text) => folded(text),
        Scalar::Decimal(number) => number.canonical(),
        Scalar::Instant(moment) => moment.timestamp().to_string(),
        Scalar::Boolean(_) | Scalar::Integer(_) | Scalar::Date(_) | Scalar::Money(_) => {
            value.json().to_string()
        }
    }
}

fn price(action: &Action, facts: &mut Facts) -> Option<Money> {
    facts.term = Some("limits.total");
    action.priced.then(|| facts.money(&action.price_fact))?
}

/// Each amount of a list may fit a term while their sum does not. The worst case counts a fee's
/// bound once for each operation, so the sum is held to it.
fn check_fee(term: &Term, setting: &Setting, action: &Action, facts: &mut Facts) {
    if term.is_fee_for(action)
        && let Some(cap) = term.fee_cap(Some(setting), action)
        && let Some(stated) = term.stated_fee(action, facts)
        && exceeds(&stated, &cap)
    {
        let sum = listed(stated.iter().map(Money::to_string), "and");
        let message = format!(
            "{}: the amounts add up to {sum}, which is too much.",
            term.label
        );
        refuse_term(term, setting, message, facts);
    }
}

fn refuse_term(term: &Term, setting: &Setting, message: String, facts: &mut Facts) {
    facts.refuse(Reason {
        allowed: Some(setting.json()),
        actual: facts.as_used(&term.fact),
        ..Reason::new(ReasonCode::TermViolated, message)
    });
}

fn reason(code: ReasonCode, term: &str, message: impl Into<String>) -> Reason {
    Reason {
        term: Some(term.to_owned()),
        ..Reason::new(code, message)
    }
}
