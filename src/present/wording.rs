//! Plain sentences, made from the values that are enforced.

use std::fmt;

use super::{
    edit::Draft,
    kinds::form_of,
    rows::{Names, times_words},
};
use crate::terms::{
    Action, Bound, Charge, Class, DataUse, Entry, Group, Limits, Members, Scalar, Setting, Term,
    grouped, inert, listed,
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
        // A new member does not compile until it is put into words, or is said to need none.
        let Members {
            ty,
            locations,
            task,
            deliverable,
            actions: _,
            confirm: _,
            terms: _,
            data: _,
            limits: _,
            agents: _,
            max_depth: _,
            expires_at: _,
            // It only tells entries apart.
            id: _,
        } = members;
        let services = locations.iter().flatten();
        let services = listed(services.map(|location| inert(&names(location))), "or");
        // A task that the type supplied is not the agent's word.
        let supplied = task.as_ref().filter(|_| *task == ty.defaults.task);
        let own_task = task
            .as_deref()
            .filter(|task| *task != ty.label() && supplied.is_none());
        let mut terms =
            Vec::from_iter(supplied.map(|task| Sentence::about("The job: {value}", inert(task))));
        add_terms(members.group(), "", &members.actions, &mut terms);
        terms.extend(mixed_currencies(members));
        Self {
            title: ty.label().to_owned(),
            task: own_task.map(inert),
            deliverable: deliverable.as_deref().map(inert),
            may: may(members),
            terms,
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

/// A sentence for each term of a group, followed by those of the groups in it. `heading` starts each.
fn add_terms(group: Group, heading: &str, actions: &[String], all: &mut Vec<Sentence>) {
    for (term, setting) in group
        .iter()
        .filter(|(term, _)| term.applies_to_any(actions))
    {
        let mut sentence = match setting {
            Some(setting) => Sentence::of_term(term, setting),
            None if term.charge == Charge::Extra && term.optional => Sentence::plain(format!(
                "{}: nothing, unless you approve it when asked.",
                term.label
            )),
            None => continue,
        };
        sentence.before.insert_str(0, heading);
        all.push(sentence);
        let groups = setting
            .and_then(Setting::bound)
            .into_iter()
            .flat_map(Bound::groups);
        for (index, inner) in groups.enumerate() {
            add_terms(
                inner,
                &format!("{heading}{}: ", term.group_label(index)),
                actions,
                all,
            );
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
            let template = if members.ty.actions_in(&members.actions).any(Action::spends) {
                "Spend at most {value} in all, with taxes and fees."
            } else {
                "Reserve only what would cost at most {value}."
            };
            Sentence::about(template, total.to_string())
        });
    let opaque = members
        .ty
        .actions_in(&members.actions)
        .filter(|action| action.opaque);
    let opaque = opaque.map(|action| Sentence {
        warning: true,
        ..Sentence::plain(format!(
            "We cannot tell what “{}” does or costs.",
            action.label
        ))
    });
    actions.chain(total).chain(opaque).collect()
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
        // These go with the actions.
        count: _,
        total: _,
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
        completion(members),
    ];
    sentences.into_iter().flatten().collect()
}

/// That the entry ends with its last effect, and what ends with it.
fn completion(members: &Members) -> Option<Sentence> {
    let actions = || members.ty.actions_in(&members.actions);
    let highest = actions().map(|action| action.class.rank()).max()?;
    if !members.ty.completes() || highest == Class::Read.rank() {
        return None;
    }
    let labels = |is_last: bool, word| {
        let chosen = actions().filter(|action| (action.class.rank() == highest) == is_last);
        listed(chosen.map(|action| format!("“{}”", action.label)), word)
    };
    let also = match labels(false, "and") {
        others if others.is_empty() => others,
        others => format!(" That also ends {others}."),
    };
    let last = labels(true, "and");
    Some(Sentence::plain(format!(
        "It ends sooner, once it has used up {last}.{also}"
    )))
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
