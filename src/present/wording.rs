//! Plain sentences, made from the values that are enforced.

use std::fmt;

use super::{
    edit::Draft,
    kinds::form_of,
    rows::{Names, times_words},
};
use crate::terms::{
    Class, DataUse, Entry, Limits, Members, Money, Scalar, Setting, Term, ValueType, grouped,
    inert, listed,
};

/// A sentence about one value. The value is kept apart, so that a page can set it off and text
/// from an agent cannot pass for ours. All of it is inert.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Sentence {
    pub before: String,
    pub value: String,
    pub after: String,
    /// It says that something is left open.
    pub warning: bool,
    /// A latitude and longitude to show on a map.
    pub place: Option<(f64, f64)>,
}

impl Sentence {
    fn plain(text: impl Into<String>) -> Self {
        Self {
            before: text.into(),
            ..Self::default()
        }
    }

    /// `template` with `value` in place of `{value}`.
    fn about(template: &str, value: impl Into<String>) -> Self {
        match template.split_once("{value}") {
            Some((before, after)) => Self {
                value: value.into(),
                after: after.to_owned(),
                ..Self::plain(before)
            },
            None => Self::plain(template),
        }
    }

    fn of_term(term: &Term, setting: &Setting) -> Self {
        let Some(bound) = setting.bound() else {
            return Self {
                warning: true,
                ..Self::plain(warning(term))
            };
        };
        let if_zero = term
            .if_zero
            .as_ref()
            .filter(|_| bound.scalar().is_some_and(Scalar::is_zero));
        let template = (if_zero.or(term.says.as_ref()).cloned())
            .unwrap_or_else(|| format!("{}: {} {{value}}.", term.label, term.relation()));
        Self {
            place: form_of(term).place(bound),
            ..Self::about(&template, bound.words(term))
        }
    }
}

impl fmt::Display for Sentence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", self.before, self.value, self.after)
    }
}

/// An entry in a person's words. All of it is inert.
#[derive(Debug, Clone, PartialEq)]
pub struct Wording {
    /// The label of its type.
    pub title: String,
    /// The names of its services, as a phrase.
    pub services: String,
    /// The agent's own words, which nobody enforces. `None` if they only repeat the title, as a
    /// template's do by default.
    pub task: Option<String>,
    pub deliverable: Option<String>,
    /// Each action, with how often and how much.
    pub may: Vec<Sentence>,
    pub terms: Vec<Sentence>,
    pub data: Vec<Sentence>,
    /// Who may help, how much it may be used, and when it ends.
    pub bounds: Vec<Sentence>,
    /// Each continues "It may not".
    pub may_not: Vec<String>,
}

impl Wording {
    pub fn of(entry: &Entry, names: Names) -> Self {
        Self::of_members(entry.members(), names)
    }

    fn of_members(members: &Members, names: Names) -> Self {
        let services = members
            .locations
            .iter()
            .flatten()
            .map(|location| inert(&names(location)));
        let services = listed(services, "or");
        let terms = members.settings();
        Self {
            title: members.ty.label().to_owned(),
            task: members
                .task
                .as_deref()
                .filter(|task| *task != members.ty.label())
                .map(inert),
            deliverable: members.deliverable.as_deref().map(inert),
            may: may(members),
            terms: (terms.filter_map(|(term, setting)| Some(Sentence::of_term(term, setting?))))
                .chain(mixed_currencies(members))
                .collect(),
            data: DataUse::ALL
                .into_iter()
                .filter_map(|how| data(members, how, &services))
                .collect(),
            bounds: bounds(members, names),
            may_not: may_not(members),
            services,
        }
    }
}

fn may(members: &Members) -> Vec<Sentence> {
    let actions = members.ty.actions_in(&members.actions).map(|action| {
        let asks = action.confirm || members.confirms(&action.name);
        let end = if asks { ", asking you each time." } else { "." };
        match members.limits.count.get(&action.name) {
            Some(&count) => Sentence::about(
                &format!("{} {{value}}{end}", action.label),
                times_words(count),
            ),
            None => Sentence::plain(format!("{}{end}", action.label)),
        }
    });
    let total = members
        .limits
        .total
        .filter(|_| members.is_priced())
        .map(|total| {
            let template = if spends(members) {
                "Spend at most {value} in all, with taxes and fees."
            } else {
                "Reserve only what would cost at most {value}."
            };
            Sentence::about(template, total.to_string())
        });
    actions.chain(total).collect()
}

/// Whether it has a priced action that draws on the total, which a `prepare` does not.
fn spends(members: &Members) -> bool {
    let mut actions = members.ty.actions_in(&members.actions);
    actions.any(|action| action.priced && action.class.rank() > Class::Prepare.rank())
}

fn mixed_currencies(members: &Members) -> Option<Sentence> {
    let first = members.amounts().next()?.currency();
    members
        .amounts()
        .any(|money| money.currency() != first)
        .then(|| Sentence {
            warning: true,
            ..Sentence::plain("The amounts are in different currencies. None is ever converted.")
        })
}

fn data(members: &Members, how: DataUse, services: &str) -> Option<Sentence> {
    let categories = members
        .data(how)
        .filter(|categories| !categories.is_empty())?;
    let (before, after) = match how {
        DataUse::Read => ("It may read ", format!(" from {services}.")),
        DataUse::Use => (
            "It says it will use ",
            " for this job. That is the agent's word, and nobody can check it.".to_owned(),
        ),
        DataUse::Disclose => ("It may give ", format!(" to {services}.")),
    };
    let value = listed(
        categories.iter().map(|name| members.ty.data_label(name)),
        "and",
    );
    Some(Sentence {
        value,
        after,
        ..Sentence::plain(before)
    })
}

fn helpers(members: &Members) -> Option<&[String]> {
    let agents = members
        .agents
        .as_deref()
        .filter(|agents| !agents.is_empty());
    agents.filter(|_| members.max_depth != Some(0))
}

fn bounds(members: &Members, names: Names) -> Vec<Sentence> {
    let helpers = helpers(members).map(|agents| {
        let further = match members.max_depth.unwrap_or(1).saturating_sub(1) {
            0 => String::new(),
            hops => format!(
                ", who may pass it on among themselves {}",
                times_words(hops.into())
            ),
        };
        let template = format!("It may hand work to {{value}}{further}. All share these limits.");
        Sentence::about(
            &template,
            listed(agents.iter().map(|agent| inert(&names(agent))), "and"),
        )
    });
    let counted = |limit: Option<u64>, template, [one, many]: [&str; 2]| {
        let words = limit.map(|n| format!("{} {}", grouped(n), if n == 1 { one } else { many }));
        words.map(|words| Sentence::about(template, words))
    };
    let Limits {
        calls,
        attempts,
        concurrent,
        ..
    } = members.limits;
    let with_effects = |limit: Option<u64>| limit.filter(|_| members.has_effect());
    let end = members.expires_at.as_ref();
    let sentences = [
        helpers,
        counted(calls, "At most {value} in all.", ["request", "requests"]),
        counted(
            with_effects(attempts),
            "At most {value}, failed ones included.",
            ["try", "tries"],
        ),
        counted(
            with_effects(concurrent),
            "At most {value} under way at once.",
            ["try", "tries"],
        ),
        end.map(|end| Sentence::about("The permission ends on {value}.", end.to_string())),
    ];
    sentences.into_iter().flatten().collect()
}

fn may_not(members: &Members) -> Vec<String> {
    let lacking = members
        .ty
        .actions()
        .iter()
        .filter(|action| !members.has_action(&action.name));
    let mut denied: Vec<_> = lacking.map(|action| format!("{}.", action.label)).collect();
    let shares = members
        .data(DataUse::Disclose)
        .is_some_and(|categories| !categories.is_empty());
    denied.push(
        if shares {
            "Share any other data of yours."
        } else {
            "Share any data of yours."
        }
        .to_owned(),
    );
    denied.push(
        if helpers(members).is_some() {
            "Hand work to anyone else."
        } else {
            "Hand work to other agents."
        }
        .to_owned(),
    );
    denied
}

/// What leaving a term open means for the person.
pub(super) fn warning(term: &Term) -> String {
    (term.if_any.clone()).unwrap_or_else(|| format!("{}: no limit.", term.label))
}

impl Draft {
    /// What it says so far. Its gaps go unmentioned.
    pub fn wording(&self, names: Names) -> Wording {
        Wording::of_members(&self.0, names)
    }
}

/// What some entries can cost.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Cost {
    /// The most that can be spent, in each currency.
    pub most: Vec<Money>,
    /// Money can be spent, and the person has yet to say how much.
    pub unset: bool,
    /// Something with a price can be reserved.
    pub reserves: bool,
    /// Amounts that bound effects which have no price, such as a cancellation fee.
    pub fees: Vec<Sentence>,
    /// Some action changes something.
    pub effects: bool,
}

impl Cost {
    pub fn of<'a>(drafts: impl IntoIterator<Item = &'a Draft>) -> Self {
        let mut cost = Self::default();
        for Draft(members) in drafts {
            cost.effects |= members.has_effect();
            match (spends(members), members.limits.total) {
                (true, Some(total)) => cost.add(total),
                (true, None) => cost.unset = true,
                (false, _) => cost.reserves |= members.is_priced(),
            }
            let effects = members
                .ty
                .actions_in(&members.actions)
                .filter(|a| a.class.is_effect());
            let unpriced: Vec<_> = effects
                .filter(|a| !a.priced)
                .map(|action| &action.name)
                .collect();
            let fees = members.settings().filter_map(|(term, setting)| {
                let is_fee =
                    term.domain.value == ValueType::Money && term.applies_to_any(&unpriced);
                let setting =
                    setting.filter(|s| is_fee && !s.scalar().is_some_and(Scalar::is_zero))?;
                Some(Sentence::of_term(term, setting))
            });
            cost.fees.extend(fees);
        }
        cost
    }

    fn add(&mut self, total: Money) {
        match self
            .most
            .iter_mut()
            .find(|sum| sum.currency() == total.currency())
        {
            Some(sum) => {
                *sum = Money::new(sum.currency(), sum.minor().saturating_add(total.minor()))
            }
            None => self.most.push(total),
        }
    }
}
