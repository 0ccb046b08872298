//! An entry as labelled values, one for each member. Diffs and ceilings are worded from these.

use crate::terms::{
    Bound, Charge, DataUse, Group, Limits, Members, Setting, Term, grouped, inert, listed,
};

/// What to call an agent, given its id, or a service, given its URL.
pub type Names<'a> = &'a dyn Fn(&str) -> String;

#[derive(Debug, Clone)]
pub(super) struct Row<'a> {
    /// The member, relative to the entry, such as `limits/total`.
    pub pointer: String,
    pub label: String,
    /// How the value bounds things: `at most`. It may be empty.
    pub relation: &'static str,
    /// Inert. `None` if the member is absent.
    pub value: Option<String>,
    /// What an entry means by leaving the member out.
    pub absent: &'static str,
    pub role: Role<'a>,
}

/// What it means when a row appears or goes.
#[derive(Debug, Clone, Copy)]
pub(super) enum Role<'a> {
    /// An action or the total: without it, none of that is allowed.
    Allowance,
    Term {
        term: &'a Term,
        is_open: bool,
        is_nested: bool,
    },
    Other,
}

impl Row<'_> {
    fn new(pointer: &str, label: &str, value: Option<String>, absent: &'static str) -> Self {
        Self {
            pointer: pointer.to_owned(),
            label: label.to_owned(),
            relation: "",
            value: value.as_deref().map(inert),
            absent,
            role: Role::Other,
        }
    }

    fn bounding(self, relation: &'static str) -> Self {
        Self { relation, ..self }
    }

    pub fn shown(&self) -> &str {
        self.value.as_deref().unwrap_or(self.absent)
    }

    /// `Nightly price: at most EUR 350.00`, or just the label of an action that has no count.
    pub fn line(&self) -> String {
        match self.bound() {
            bound if bound == ALLOWED => self.label.clone(),
            bound => format!("{}: {bound}", self.label),
        }
    }

    /// `at most EUR 350.00`.
    pub fn bound(&self) -> String {
        format!("{} {}", self.relation, self.shown())
            .trim_start()
            .to_owned()
    }
}

const ALLOWED: &str = "allowed";
const NO_LIMIT: &str = "no limit";

pub(super) fn data_label(how: DataUse) -> &'static str {
    match how {
        DataUse::Read => "Data it may read",
        DataUse::Use => "Data it may use",
        DataUse::Disclose => "Data it may share",
    }
}

/// `once` or `up to 3 times`.
pub(super) fn times_words(count: u64) -> String {
    match count {
        1 => "once".to_owned(),
        _ => format!("up to {} times", grouped(count)),
    }
}

/// Every member that the type can have, apart from `type` and `id`.
pub(super) fn rows<'a>(members: &'a Members, names: Names) -> Vec<Row<'a>> {
    let Members {
        ty,
        id: _,
        locations,
        actions,
        task,
        deliverable,
        expires_at,
        limits,
        data,
        agents,
        max_depth,
        confirm,
        terms,
    } = members;
    let Limits {
        count,
        total,
        calls,
        attempts,
        concurrent,
    } = limits;
    let set = |values: &Option<Vec<String>>, name: &dyn Fn(&str) -> String, none: &str| {
        let mut words: Vec<_> = values.as_ref()?.iter().map(|value| name(value)).collect();
        words.sort();
        Some(if words.is_empty() {
            none.to_owned()
        } else {
            listed(words, "and")
        })
    };
    let allowance = |row: Row<'a>| Row {
        role: Role::Allowance,
        ..row
    };

    let mut rows = Vec::new();
    for action in ty.actions() {
        let times = count
            .get(&action.name)
            .copied()
            .map_or(ALLOWED.to_owned(), times_words);
        let value = actions.contains(&action.name).then_some(times);
        let pointer = format!("limits/count/{}", action.name);
        rows.push(allowance(Row::new(
            &pointer,
            &action.label,
            value,
            "not allowed",
        )));
    }
    let total = total.map(|total| total.to_string());
    rows.push(allowance(
        Row::new("limits/total", "Total", total, "nothing").bounding("at most"),
    ));
    let terms = Group {
        terms: &ty.terms,
        settings: terms,
    };
    add_terms(terms, "", "", &mut rows);
    let locations = set(locations, names, "nowhere");
    rows.push(Row::new("locations", "Where", locations, "nowhere").bounding("only"));
    for (how, categories) in DataUse::ALL
        .into_iter()
        .zip(data.as_ref().unwrap_or(&[None, None, None]))
    {
        let value = set(categories, &|name| ty.data_label(name).to_owned(), "none");
        rows.push(Row::new(
            &format!("data/{}", how.name()),
            data_label(how),
            value,
            "none",
        ));
    }

    let hops = max_depth.map(|depth| match depth {
        0 => "never".to_owned(),
        _ => times_words(depth.into()),
    });
    let asks = set(
        confirm,
        &|name| format!("“{}”", ty.action_label(name)),
        "nothing",
    );
    let at_most = |pointer, label, limit: &Option<u64>, absent| {
        Row::new(pointer, label, limit.map(grouped), absent).bounding("at most")
    };
    let end = expires_at.as_ref().map(ToString::to_string);
    rows.extend([
        Row::new(
            "delegation/agents",
            "Who may help",
            set(agents, names, "nobody"),
            "nobody",
        ),
        Row::new(
            "delegation/max_depth",
            "Work may be passed on",
            hops,
            "never",
        ),
        Row::new("confirm", "Asks you each time before", asks, "nothing"),
        at_most("limits/calls", "Requests in all", calls, NO_LIMIT),
        at_most(
            "limits/attempts",
            "Tries, failed ones included",
            attempts,
            NO_LIMIT,
        ),
        at_most("limits/concurrent", "Under way at once", concurrent, "1"),
        Row::new("expires_at", "Ends", end, "never").bounding("no later than"),
        Row::new("task", "Task, in the agent's words", task.clone(), "none"),
        Row::new(
            "deliverable",
            "Result, in the agent's words",
            deliverable.clone(),
            "none",
        ),
    ]);
    rows
}

/// A row for each term of a group, followed by those of the groups in it. `at` starts their
/// pointers, and `heading` their labels.
fn add_terms<'a>(group: Group<'a>, at: &str, heading: &str, rows: &mut Vec<Row<'a>>) {
    for (term, setting) in group.iter() {
        let (pointer, bound) = (
            format!("{at}{}", term.pointer),
            setting.and_then(Setting::bound),
        );
        let value =
            setting.map(|_| bound.map_or("left open".to_owned(), |bound| bound.words(term)));
        let absent = match (term.optional, term.charge) {
            (true, Charge::Extra) => "you are asked each time",
            _ => "not set",
        };
        rows.push(Row {
            relation: bound.map_or("", |_| term.relation()),
            role: Role::Term {
                term,
                is_open: setting.is_some() && bound.is_none(),
                is_nested: !at.is_empty(),
            },
            ..Row::new(&pointer, &format!("{heading}{}", term.label), value, absent)
        });
        for (index, inner) in bound.into_iter().flat_map(Bound::groups).enumerate() {
            let heading = format!("{heading}{}: ", term.group_label(index));
            add_terms(inner, &format!("{pointer}/{index}/"), &heading, rows);
        }
    }
}
