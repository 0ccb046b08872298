//! An attempt in a person's words, wherever it is shown.
//!
//! Its states never blur. Unknown never reads as failed, and only a confirmed reversal reads as undone.

use jiff::Timestamp;

use super::view::{Badge, Link, Tone, names, when};
use super::visit::Frame;
use crate::grant::{Attempt, Policy, Version};
use crate::present::{self, FactWords, amounts};
use crate::terms::{Catalog, Class, Cost, DataUse, Money, Type, inert, listed};
use crate::wire::{self, Amount, AttemptState, DeclaredData, Flag, OutcomeState, Reporter};

pub struct Activity {
    pub action: String,
    pub price: Option<String>,
    pub state: Badge,
    /// Who acted, where and when.
    pub byline: String,
    /// What its state means for the person.
    pub meaning: Vec<String>,
    pub facts: Vec<FactWords>,
    /// The data declared, and who reported what.
    pub record: Vec<String>,
    pub links: Vec<Link>,
}

/// What it takes to word attempts.
#[derive(Clone, Copy)]
pub struct Narrator<'a> {
    pub frame: &'a Frame,
    pub policy: &'a Policy,
    pub catalog: &'a Catalog,
    /// On a page about one grant, its versions. Other pages link each attempt to its grant.
    pub versions: Option<&'a [Version]>,
    pub now: Timestamp,
}

impl<'a> Narrator<'a> {
    pub fn all<'b>(&self, attempts: impl IntoIterator<Item = &'b Attempt>) -> Vec<Activity> {
        attempts
            .into_iter()
            .map(|attempt| self.tell(&attempt.shown(self.now)))
            .collect()
    }

    /// The type as the person approved it, or failing that as it is today.
    pub fn type_named(&self, name: &str, version: Option<u32>) -> Option<&'a Type> {
        let versions = self.versions.unwrap_or_default().iter().rev();
        let mut entries = versions
            .filter(|v| version.is_none_or(|n| n == v.number))
            .flat_map(|v| &v.entries);
        let approved = entries
            .find(|entry| entry.ty().name() == name)
            .map(|entry| entry.ty());
        approved.or_else(|| self.catalog.get(name)).map(|ty| &**ty)
    }

    fn tell(&self, attempt: &wire::Attempt) -> Activity {
        let name = names(self.policy);
        let ty = self.type_named(&attempt.type_name, Some(attempt.version));
        let (service, blocking) = (name(&attempt.service), is_blocking(attempt));
        let links = [
            blocking.then(|| {
                (
                    "Stop waiting for it",
                    format!("/account/attempts/{}/write-off", attempt.attempt_id),
                )
            }),
            self.versions.is_none().then(|| {
                (
                    "See its grant",
                    format!("/account/grants/{}", attempt.grant_id),
                )
            }),
        ];
        let (state, meaning) = state(attempt, &service);
        let action = ty.and_then(|ty| ty.action(&attempt.action));
        let is_hold = action.is_some_and(|action| action.priced && !action.spends());
        Activity {
            action: ty
                .map_or(attempt.action.as_str(), |ty| {
                    ty.action_label(&attempt.action)
                })
                .to_owned(),
            price: price(attempt, ty),
            state,
            byline: format!(
                "{} at {service}, {}",
                name(&attempt.actor),
                when(attempt.created_at)
            ),
            meaning: meaning
                .into_iter()
                .chain(is_hold.then(|| "This is a hold, so its price is not spent.".to_owned()))
                .chain(
                    attempt
                        .approval_id
                        .as_ref()
                        .map(|_| "You approved this one yourself.".to_owned()),
                )
                .chain(self.aftermath(attempt, &service))
                .collect(),
            facts: ty
                .map(|ty| present::fact_words(ty, &attempt.action, &attempt.facts.to_map()))
                .unwrap_or_default(),
            record: (data_lines(&attempt.data, ty).into_iter())
                .chain(attempt.reports.iter().map(|said| report(said, &service)))
                .collect(),
            links: links
                .into_iter()
                .flatten()
                .map(|(text, route)| self.frame.link(text, &route))
                .collect(),
        }
    }

    fn aftermath(&self, attempt: &wire::Attempt, service: &str) -> Vec<String> {
        let reference = attempt
            .reference
            .as_deref()
            .map(|text| format!("Reference: {}.", inert(text)));
        let stands = attempt.state == AttemptState::Confirmed && attempt.reversed_by.is_none();
        let undo =
            attempt
                .reversible_until
                .filter(|_| stands)
                .map(|until| match self.now <= until {
                    true => format!("{service} says it can be undone until {}.", when(until)),
                    false => format!("The time to undo it ended on {}.", when(until)),
                });
        let flags = attempt.flags.iter().map(|flag| match flag {
            Flag::TotalAboveReserved => {
                let allowed = attempt.reserved.as_ref().map(money).unwrap_or_default();
                format!("{service} charged more than the {allowed} that was checked and allowed.")
            }
            Flag::ConfirmedAfterFailed => {
                "It was first reported as failed, and later as done.".to_owned()
            }
            Flag::OtherCurrency => {
                let allowed = attempt.reserved.as_ref().map(money).unwrap_or_default();
                format!("{service} reported the charge in another currency. The limits count the {allowed} that was checked.")
            }
        });
        reference.into_iter().chain(undo).chain(flags).collect()
    }
}

/// Its price and its fees, as far as it has them.
fn price(attempt: &wire::Attempt, ty: Option<&Type>) -> Option<String> {
    let fees = ty.map(|ty| fees_of(attempt, ty)).unwrap_or_default();
    let total = attempt.total.as_ref().map(money);
    match (
        fees.is_empty(),
        total.clone().filter(|_| attempt.reserved.is_some()),
    ) {
        (true, _) => total,
        (false, Some(price)) => Some(format!("{price} and a fee of {}", amounts(&fees))),
        (false, None) => Some(format!("fee {}", amounts(&fees))),
    }
}

/// What an effect is charged beside any total, in each currency. A hold's fee is due only if the hold
/// is cancelled, so it is not counted here.
pub fn fees_of(attempt: &wire::Attempt, ty: &Type) -> Vec<Money> {
    let action = ty.action(&attempt.action);
    let Some(action) =
        action.filter(|action| matches!(action.class, Class::Commit | Class::Reverse))
    else {
        return Vec::new();
    };
    // For an action with no price, a total in the service's report is what it really charged.
    let reported = attempt.total.as_ref().filter(|_| !action.priced);
    let cost = match reported.and_then(|total| Money::try_from(total).ok()) {
        Some(total) => Cost {
            prices: vec![total],
            ..Cost::default()
        },
        None => Cost {
            prices: Vec::new(),
            ..Cost::of_operation(ty, &attempt.action, &attempt.facts.to_map())
        },
    };
    cost.most().unwrap_or_default()
}

pub fn is_blocking(attempt: &wire::Attempt) -> bool {
    attempt.state == AttemptState::Unknown && !attempt.written_off
}

fn state(attempt: &wire::Attempt, service: &str) -> (Badge, Option<String>) {
    let (badge, meaning) = match attempt.state {
        AttemptState::Recorded => return (Tone::Plain.badge("Allowed"), None),
        AttemptState::Pending => (
            Tone::Note.badge("In flight"),
            format!("{service} is working on it. It may still go through."),
        ),
        AttemptState::Unknown => (
            Tone::Warning.badge("Outcome unknown"),
            format!(
                "It may or may not have happened: {service} has not said. It counts against the limits{}",
                match attempt.written_off {
                    true => ", and you have stopped waiting for it.",
                    false => ", and holds up any new try until it is settled.",
                }
            ),
        ),
        AttemptState::Failed => (
            Tone::Bad.badge("Failed"),
            "It was reported as not having happened.".to_owned(),
        ),
        AttemptState::Confirmed if attempt.reversed_by.is_some() => (
            Tone::Plain.badge("Reversed"),
            "It happened, and was later undone.".to_owned(),
        ),
        AttemptState::Confirmed => return (Tone::Good.badge("Completed"), None),
    };
    (badge, Some(meaning))
}

fn report(said: &wire::Report, service: &str) -> String {
    let outcome = match said.state {
        OutcomeState::Unknown => "unknown",
        OutcomeState::Failed => "failed",
        OutcomeState::Confirmed => "done",
    };
    let what = match said.by {
        Reporter::Service => format!("{service} reported it as {outcome}"),
        Reporter::Operator => format!("An operator of this server settled it as {outcome}"),
        Reporter::Person => "You stopped waiting for it".to_owned(),
    };
    let reason = said
        .reason
        .as_deref()
        .map(|reason| format!(": “{}”", inert(reason)));
    format!("{what} on {}{}.", when(said.at), reason.unwrap_or_default())
}

/// One line for each way in which data is touched.
pub fn data_lines(data: &DeclaredData, ty: Option<&Type>) -> Vec<String> {
    let lines = DataUse::ALL.into_iter().filter_map(|how| {
        let categories = how
            .declared(data)
            .filter(|categories| !categories.is_empty())?;
        let labels = categories
            .iter()
            .map(|name| inert(ty.map_or(name, |ty| ty.data_label(name))));
        let verb = match how {
            DataUse::Read => "read",
            DataUse::Use => "used",
            DataUse::Disclose => "shared",
        };
        Some(format!("Data {verb}: {}.", listed(labels, "and")))
    });
    lines.collect()
}

pub fn money(amount: &Amount) -> String {
    let as_stated = |_| inert(&format!("{} {}", amount.currency, amount.amount));
    Money::try_from(amount).map_or_else(as_stated, |money| money.to_string())
}
