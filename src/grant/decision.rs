//! The gate's decision: may this operation go ahead under this chain? The attempt and the dry run
//! both ask here.

use std::borrow::Cow;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json, value::to_raw_value};

use super::chain::at_service;
use super::ledger::Tally;
use super::{Chain, Policy, Service};
use crate::terms::{Action, Ceiling, Checked, Class, Entry, Money, UniqueFact};
use crate::wire::{Amount, CheckedFacts, Next, Operation, Reason, ReasonCode, Refusal};

/// An operation that fits an entry and what is left of it.
pub struct Fit<'a> {
    pub entry: &'a Entry,
    pub class: Class,
    /// Only those that were checked, or that the type shows.
    pub facts: CheckedFacts,
    pub price: Option<Money>,
    /// Values that no earlier effect may have had. Only the store can tell.
    pub unique: Vec<UniqueFact>,
    /// It still needs the person's approval.
    pub needs_confirmation: bool,
}

/// Everything that a decision depends on, apart from the operation.
pub struct Context<'a> {
    pub chain: &'a Chain,
    pub service: &'a Service,
    pub policy: &'a Policy,
    /// The most operations in one grant.
    pub max_attempts: u64,
    pub now: Timestamp,
}

impl<'a> Context<'a> {
    /// Gives every reason for a refusal.
    pub fn decide(&self, operation: &Operation) -> Result<Fit<'a>, Refusal> {
        let chain = self.chain;
        let (entry, checked) = self.choose(operation)?;
        let Checked {
            mut reasons,
            facts,
            total,
            has_unbounded_extra,
            unique,
        } = checked;
        let action = entry.ty().action(&operation.action);
        let action = action.filter(|_| entry.actions().contains(&operation.action));

        if chain.is_completed(entry.id()) {
            let message = format!(
                "`{}` is completed: all that it allows is confirmed.",
                entry.id()
            );
            reasons.insert(0, Reason::new(ReasonCode::Completed, message));
        }
        if let Some(action) = action {
            if !chain.ceilings_allow(entry.id(), &action.name, self.policy) {
                let message = format!("A ceiling no longer allows `{}`.", action.name);
                reasons.push(Reason::new(ReasonCode::ActionNotGranted, message));
            }
            self.check_limits(entry, action, total, &mut reasons);
        }
        match action {
            Some(action) if reasons.is_empty() => Ok(Fit {
                entry,
                class: action.class,
                facts: CheckedFacts(to_raw_value(&facts).expect("facts are JSON").into()),
                price: total,
                unique,
                needs_confirmation: has_unbounded_extra
                    || chain.needs_confirmation(entry, &action.name, self.policy)
                    || (self.newer_root(entry))
                        .is_some_and(|root| root.needs_confirmation(&action.name)),
            }),
            _ => {
                let next = self.next_step(entry, &operation.action, &reasons);
                let remedy = match next {
                    Next::ChangeOperation | Next::AskPerson => self.remedy(entry, operation),
                    Next::Wait | Next::Stop => None,
                };
                Err(Refusal {
                    reasons,
                    next,
                    authorization_details: remedy.into_iter().collect(),
                })
            }
        }
    }

    /// The usual next step, except where the ledger shows it to be bad advice.
    fn next_step(&self, entry: &Entry, action: &str, reasons: &[Reason]) -> Next {
        let mut accounts = self.chain.accounts(entry.id());
        let rank = |name: &str| entry.ty().action(name).map(|action| action.class.rank());
        let granted = self.chain.root().node.entry(entry.id()).unwrap_or(entry);
        let goes_further = granted.actions().iter().all(|own| rank(own) < rank(action));
        let count_may_return = |(entry, tally): (&Entry, &Tally)| {
            let count = entry.limits().count.get(action);
            tally.is_waiting_for(action) && count.is_some_and(|count| tally.held(action) >= *count)
        };
        match most_stubborn(reasons) {
            // A completed hold is how a purchase begins.
            Next::Stop if goes_further && self.chain.is_completed(entry.id()) => Next::AskPerson,
            // Asking now would be asking for a second booking while the first is under way.
            Next::AskPerson if accounts.any(count_may_return) => Next::Wait,
            next => next,
        }
    }

    /// The first entry whose action and terms fit and that is not used up, or else the one that comes
    /// nearest.
    fn choose(&self, operation: &Operation) -> Result<(&'a Entry, Checked), Refusal> {
        let chain = self.chain;
        let here = |entry: &&Entry| {
            self.now < entry.expires_at()
                && at_service(Cow::Borrowed(entry), self.service).is_some()
        };
        let meant = |entry: &&Entry| {
            entry.ty().name() == operation.type_name
                && operation.id.as_ref().is_none_or(|id| id == entry.id())
        };
        let usable = |entry: &Entry| chain.under_ceilings(entry, self.policy).is_some();
        let entries = || chain.leaf().entries.iter().filter(here);

        let mut candidates = entries().filter(meant).peekable();
        let mut used_up: Option<(&Entry, Checked)> = None;
        let mut nearest: Option<(usize, &Entry, Checked)> = None;
        while let Some(entry) = candidates.next() {
            let checked = self.check(entry, operation);
            let action = entry.ty().action(&operation.action);
            let action = action.filter(|action| {
                entry.has_action(&action.name)
                    && chain.ceilings_allow(entry.id(), &action.name, self.policy)
            });
            // An effect that discloses too much is meant for this entry all the same.
            let is_effect = action.is_some_and(|action| action.class.is_effect());
            let counts = |reason: &&Reason| !is_effect || reason.code != ReasonCode::DataNotGranted;
            let distance = checked.reasons.iter().filter(counts).count()
                + usize::from(action.is_none()) * 1000;
            let Some(action) = action.filter(|_| distance == 0) else {
                if nearest.as_ref().is_none_or(|(least, ..)| distance < *least) {
                    nearest = Some((distance, entry, checked));
                }
                continue;
            };
            let is_only_choice = used_up.is_none() && candidates.peek().is_none();
            if is_only_choice || !self.is_used_up(entry, action, checked.total) {
                return Ok((entry, checked));
            }
            // If all are used up, the refusal is best told from one that an amendment could raise.
            let is_completed = |entry: &Entry| chain.is_completed(entry.id());
            used_up.take_if(|(earlier, _)| is_completed(earlier) && !is_completed(entry));
            used_up.get_or_insert((entry, checked));
        }
        if let Some(used_up) = used_up {
            return Ok(used_up);
        }
        if !entries().any(usable) {
            return Err(inactive());
        }
        nearest
            .map(|(_, entry, checked)| (entry, checked))
            .ok_or_else(|| {
                let message =
                    "The token has no live entry of this `type` and `id` for this service.";
                refuse(vec![Reason::new(ReasonCode::ActionNotGranted, message)])
            })
    }

    /// Checks an operation against an entry, and against the root's too where an amendment has moved
    /// that to another version of the type.
    fn check(&self, entry: &Entry, operation: &Operation) -> Checked {
        let mut checked = entry.check(operation);
        if let Some(root) = self
            .newer_root(entry)
            .filter(|_| checked.reasons.is_empty())
        {
            let above = root.check(operation);
            checked.reasons = above.reasons;
            checked.facts.extend(above.facts);
            checked.has_unbounded_extra |= above.has_unbounded_extra;
            checked.unique.retain(|own| !above.unique.contains(own));
            checked.unique.extend(above.unique);
        }
        checked
    }

    /// The root's entry of the same id, if it is of another version of the type.
    fn newer_root(&self, entry: &Entry) -> Option<&'a Entry> {
        let root = self.chain.root().node.entry(entry.id());
        root.filter(|root| root.ty().digest() != entry.ty().digest())
    }

    /// Whether an entry has too little left for an operation, and will not get any back.
    ///
    /// An effect stays with an entry that waits for an outcome. Moving on to the next would turn the
    /// retry of a booking whose answer was lost into a second booking.
    fn is_used_up(&self, entry: &Entry, action: &Action, price: Option<Money>) -> bool {
        let is_waiting =
            action.class.is_effect() && self.chain.root().ledger.of(entry.id()).open > 0;
        let mut reached = Vec::new();
        self.check_limits(entry, action, price, &mut reached);
        !is_waiting && (self.chain.is_completed(entry.id()) || !reached.is_empty())
    }

    fn check_limits(
        &self,
        entry: &Entry,
        action: &Action,
        price: Option<Money>,
        reasons: &mut Vec<Reason>,
    ) {
        let chain = self.chain;
        let mut reached = |term: &str, allowed: Value, actual: Value, message: String| {
            reasons.push(Reason {
                term: Some(term.to_owned()),
                allowed: Some(allowed),
                actual: Some(actual),
                ..Reason::new(ReasonCode::LimitReached, message)
            });
        };
        let mut used_up = |term: &str, what: &str| {
            reached(term, json!(0), json!(1), format!("No {what} left."));
        };

        let left = chain.allowance(entry);
        let is_effect = action.class.is_effect();
        let crowded = is_effect
            && chain
                .accounts(entry.id())
                .any(|(entry, tally)| tally.open >= entry.concurrent());
        let blocked = is_effect && chain.root().ledger.of(entry.id()).is_blocked(self.now);
        if left.calls == Some(0) {
            used_up("limits.calls", "calls are");
        }
        if is_effect && left.attempts == Some(0) {
            used_up("limits.attempts", "attempts are");
        }
        if is_effect && left.count.get(&action.name).is_none_or(|left| *left == 0) {
            used_up("limits.count", &format!("`{}` is", action.name));
        }
        if crowded && !blocked {
            used_up("limits.concurrent", "room for another pending effect is");
        }
        if chain.root().ledger.calls() >= self.max_attempts {
            let what = format!(
                "room under the limit of {} attempts a grant is",
                self.max_attempts
            );
            used_up("attempts_per_grant", &what);
        }
        if let (Some(price), Some(left)) = (price, chain.money_left(entry))
            && price.currency() == left.currency()
            && price.minor() > left.minor()
        {
            let message = format!("It costs {price}, and {left} is left.");
            reached("limits.total", json!(left), json!(price), message);
        }
        if blocked || crowded {
            let message = if blocked {
                "The outcome of an earlier attempt is unknown; its service must settle it first."
            } else {
                "An earlier attempt is still pending; wait for its outcome."
            };
            reasons.push(Reason::new(ReasonCode::AttemptUnresolved, message));
        }
    }

    /// The entry that the agent should ask its person for, where asking can help.
    fn remedy(&self, entry: &Entry, operation: &Operation) -> Option<Value> {
        let (entry, chain) = (entry.at(&self.service.resource), self.chain);
        let action = entry.ty().action(&operation.action)?;
        let mut wanted = entry.widened_for(operation)?;

        // What the whole tree used stays used, so the new limits must cover that and this operation.
        let used = chain.root().ledger.of(entry.id());
        if let Some(limits) = wanted.get_mut("limits") {
            let mut cover = |pointer: &str, used: u64| {
                if let Some(limit) = limits.pointer_mut(pointer) {
                    *limit = json!(limit.as_u64().max(Some(used.saturating_add(1))));
                }
            };
            cover("/calls", used.calls);
            if action.class.is_effect() {
                cover("/attempts", used.attempts);
                cover(&format!("/count/{}", action.name), used.held(&action.name));
            }
            if action.priced {
                let price = action.price_in(&operation.facts)?;
                let limit = money(&limits["total"])?;
                let needed = price.minor().saturating_add(used.spent);
                limits["total"] = json!(Money::new(limit.currency(), needed.max(limit.minor())));
            }
        }

        // No amendment lifts a ceiling. A remedy that still lacks terms is judged by its action alone.
        let whole = Entry::restore(&wanted.to_string(), entry.ty().clone()).ok();
        let allows = |ceiling: &Ceiling| match &whole {
            Some(whole) => ceiling.allows(whole, &action.name),
            None => ceiling.offers(entry.ty().name(), &action.name),
        };
        let agents = chain.leaf().actors.iter();
        let grantable = agents
            .flat_map(|agent| chain.ceilings_of(agent, self.policy))
            .all(allows);
        (grantable && wanted != entry.to_value()).then_some(wanted)
    }
}

fn money(value: &Value) -> Option<Money> {
    Money::try_from(&Amount::deserialize(value).ok()?).ok()
}

/// The refusal of a token that does not count here. It tells nothing else.
pub fn inactive() -> Refusal {
    refuse(vec![Reason::new(
        ReasonCode::InactiveToken,
        "The token is not active at this service.",
    )])
}

/// A refusal with no remedy.
pub fn refuse(reasons: Vec<Reason>) -> Refusal {
    Refusal {
        next: most_stubborn(&reasons),
        reasons,
        authorization_details: Vec::new(),
    }
}

/// The next step that the most stubborn of some reasons calls for.
fn most_stubborn(reasons: &[Reason]) -> Next {
    let step = |reason: &Reason| match (reason.code, reason.term.as_deref()) {
        (ReasonCode::InactiveToken | ReasonCode::Completed | ReasonCode::Duplicate, _) => {
            (0, Next::Stop)
        }
        (ReasonCode::LimitReached, Some("attempts_per_grant")) => (0, Next::Stop),
        (ReasonCode::ActionNotGranted, _) => (1, Next::AskPerson),
        (ReasonCode::AttemptUnresolved, _) => (2, Next::Wait),
        (ReasonCode::LimitReached, Some("limits.concurrent" | "inbox")) => (2, Next::Wait),
        (ReasonCode::LimitReached, Some("limits.total")) => (4, Next::ChangeOperation),
        (ReasonCode::LimitReached, _) => (3, Next::AskPerson),
        (
            ReasonCode::BadProof
            | ReasonCode::TermViolated
            | ReasonCode::MissingFact
            | ReasonCode::InconsistentFacts
            | ReasonCode::DataNotGranted,
            _,
        ) => (4, Next::ChangeOperation),
        (ReasonCode::ApprovalRequired, _) => (5, Next::AskPerson),
    };
    let next = reasons.iter().map(step).min_by_key(|(rank, _)| *rank);
    next.map_or(Next::Stop, |(_, next)| next)
}
