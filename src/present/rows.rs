//! An entry as labelled values, one for each member. Diffs and ceilings are worded from these.

use crate::terms::{Action, DataUse, Members, grouped, inert, listed};

/// What to call an agent, given its id, or a service, given its URL.
pub type Names<'a> = &'a dyn Fn(&str) -> String;

#[derive(Debug, Clone)]
pub(super) struct Row {
    /// The member, relative to the entry, such as `limits/total`.
    pub pointer: String,
    pub label: String,
    /// How the value bounds things: `at most`. It may be empty.
    pub relation: &'static str,
    /// Inert. `None` if the member is absent.
    pub value: Option<String>,
    /// What an entry means by leaving the member out.
    pub absent: &'static str,
}

impl Row {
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

pub(super) fn action_pointer(action: &Action) -> String {
    format!("limits/count/{}", action.name)
}

/// Every member that the type can have, apart from `type` and `id`.
pub(super) fn rows(members: &Members, names: Names) -> Vec<Row> {
    let Members { ty, limits, .. } = members;
    let mut rows = Vec::new();
    let mut row = |pointer: &str, label: &str, relation, value: Option<String>, absent| {
        let (pointer, label) = (pointer.to_owned(), label.to_owned());
        rows.push(Row {
            pointer,
            label,
            relation,
            value: value.as_deref().map(inert),
            absent,
        });
    };
    let set = |values: Option<&[String]>, name: &dyn Fn(&str) -> String, none: &str| {
        let mut words: Vec<_> = values?.iter().map(|value| name(value)).collect();
        words.sort();
        Some(if words.is_empty() {
            none.to_owned()
        } else {
            listed(words, "and")
        })
    };

    for action in ty.actions() {
        let count = limits.count.get(&action.name).copied();
        let value = members
            .has_action(&action.name)
            .then(|| count.map_or(ALLOWED.to_owned(), times_words));
        row(
            &action_pointer(action),
            &action.label,
            "",
            value,
            "not allowed",
        );
    }
    row(
        "limits/total",
        "Total",
        "at most",
        limits.total.map(|total| total.to_string()),
        "nothing",
    );
    for (term, setting) in members.settings() {
        let bound = setting.map(|setting| setting.bound().map(|bound| bound.words(term)));
        let relation = if matches!(bound, Some(Some(_))) {
            term.relation()
        } else {
            ""
        };
        let value = bound.map(|words| words.unwrap_or_else(|| "left open".to_owned()));
        row(&term.name, &term.label, relation, value, "not set");
    }
    row(
        "locations",
        "Where",
        "only",
        set(members.locations.as_deref(), names, "nowhere"),
        "nowhere",
    );
    for how in DataUse::ALL {
        let value = set(
            members.data(how),
            &|name| ty.data_label(name).to_owned(),
            "none",
        );
        row(
            &format!("data/{}", how.name()),
            data_label(how),
            "",
            value,
            "none",
        );
    }
    row(
        "delegation/agents",
        "Who may help",
        "",
        set(members.agents.as_deref(), names, "nobody"),
        "nobody",
    );
    let hops = members.max_depth.map(|depth| {
        if depth == 0 {
            "never".to_owned()
        } else {
            times_words(depth.into())
        }
    });
    row(
        "delegation/max_depth",
        "Work may be passed on",
        "",
        hops,
        "never",
    );
    let asks = set(
        members.confirm.as_deref(),
        &|name| format!("“{}”", ty.action_label(name)),
        "nothing",
    );
    row("confirm", "Asks you each time before", "", asks, "nothing");
    row(
        "limits/calls",
        "Requests in all",
        "at most",
        limits.calls.map(grouped),
        NO_LIMIT,
    );
    row(
        "limits/attempts",
        "Tries, failed ones included",
        "at most",
        limits.attempts.map(grouped),
        NO_LIMIT,
    );
    row(
        "limits/concurrent",
        "Under way at once",
        "at most",
        limits.concurrent.map(grouped),
        "1",
    );
    row(
        "expires_at",
        "Ends",
        "no later than",
        members.expires_at.as_ref().map(ToString::to_string),
        "never",
    );
    row(
        "task",
        "Task, in the agent's words",
        "",
        members.task.clone(),
        "none",
    );
    row(
        "deliverable",
        "Result, in the agent's words",
        "",
        members.deliverable.clone(),
        "none",
    );
    rows
}
