//! A person's changes to an entry: tightening a request, completing a template, or setting a
//! ceiling of their own.
//!
//! An edit is a narrowing in which nothing is copied: a box that is not ticked is a no. Text that
//! comes back as it was shown keeps its exact value, seconds and all.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use super::{
    kinds::form_of,
    rows::{Names, data_label, rows},
    sheet::{Field, Posted, Sheet},
};
use crate::terms::{
    Catalog, Charge, Cost, DataUse, Domain, Entry, Limits, Members, Outer, Reader, Requirement,
    Scalar, Setting, Term, Type, ValueType, capitalised, excesses, read_partial,
};
use crate::wire::{Problem, ProblemCode};

/// What a person is asked to approve: an entry, or a template's draft with gaps to fill.
#[derive(Debug, Clone)]
pub struct Draft(pub(super) Members);

/// Where a form stands on a page, and what came back from it.
#[derive(Clone, Copy)]
pub struct Form<'a> {
    /// Starts the name of each control, to keep entries apart.
    pub prefix: &'a str,
    /// `None` when the form is first shown.
    pub posted: Option<&'a Posted>,
    pub names: Names<'a>,
    pub now: Timestamp,
}

/// The fields to show, and what they come to.
#[derive(Debug, Clone)]
pub struct Edit<T> {
    pub fields: Vec<Field>,
    pub result: Edited<T>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Edited<T> {
    /// No action is ticked.
    Declined,
    /// There are gaps or mistakes. Once the form is posted, fields say which.
    Unfinished,
    Ready(T),
}

impl From<&Entry> for Draft {
    fn from(entry: &Entry) -> Self {
        Self(entry.members().clone())
    }
}

impl Draft {
    /// Reads what [`Template::draft`](crate::terms::Template::draft) made.
    pub fn parse(value: &Value, catalog: &Catalog) -> Result<Self, Vec<Problem>> {
        let mut reader = Reader::of_stored();
        let mut members = read_partial(catalog, &mut reader, &value.into());
        members.iter_mut().for_each(Members::prune);
        reader.finish(members.map(Self))
    }

    pub fn ty(&self) -> &Arc<Type> {
        &self.0.ty
    }

    /// The most that some drafts can cost, as far as they say.
    pub fn cost<'a>(drafts: impl IntoIterator<Item = &'a Self>) -> Cost {
        Cost::of_members(drafts.into_iter().map(|draft| &draft.0))
    }

    /// A result that is ready is complete, and nowhere wider than the draft.
    pub fn edit(&self, form: &Form) -> Edit<Entry> {
        let most = &self.0;
        let mut sheet = Sheet::new(form.prefix, form.posted);
        sheet.currency = most.amounts().next().map(|money| money.currency());
        if let Some(end) = &most.expires_at {
            sheet.zone = end.zone();
        }
        let mut editor = Editor {
            sheet,
            was: most,
            now: most.clone(),
            names: form.names,
        };
        // A new member does not compile until it is given a field, or is said to need none.
        let Members {
            actions,
            limits: _,
            terms: _,
            confirm: _,
            locations: _,
            expires_at: _,
            data: _,
            agents: _,
            max_depth: _,
            // These stay as the agent gave them.
            ty: _,
            id: _,
            task: _,
            deliverable: _,
        } = most;
        editor.actions(actions);
        editor.limits(actions);
        editor.terms(actions);
        editor.confirmations(actions);
        editor.reach();
        for how in DataUse::ALL {
            editor.data(how, most.data(how));
        }
        editor.helpers();
        editor.finish(|edited, sheet| {
            refuse_wider(&edited, most, form.names, sheet);
            if edited
                .expires_at
                .as_ref()
                .is_none_or(|end| end.timestamp() <= form.now)
            {
                sheet.refuse_member("expires_at", "Choose a time that is still to come.");
            }
            if edited.lacks_data_to_read() {
                sheet.refuse_member(
                    "data/read",
                    "Choose at least one, or untick the action above.",
                );
            }
            let mut reader = Reader::default();
            let entry = Entry::complete(edited, &mut reader);
            let entry = entry.filter(|_| reader.count() == 0);
            for problem in reader.into_problems() {
                sheet.refuse_member(problem.path.trim_start_matches('/'), "Fill this in.");
            }
            entry.filter(|entry| {
                excesses(entry.members(), most, Outer::Ceiling, entry.actions()).is_empty()
            })
        })
    }
}

fn refuse_wider(edited: &Members, most: &Members, names: Names, sheet: &mut Sheet) {
    let asked = rows(most, names);
    // A draft's gaps are open as a ceiling's are. Lists are only ever unticked.
    for excess in excesses(edited, most, Outer::Ceiling, &edited.actions) {
        if let Some(row) = asked.iter().find(|row| row.pointer == excess.pointer) {
            let error = format!(
                "You can only tighten this. The request says {}.",
                row.bound()
            );
            sheet.refuse_member(&excess.pointer, error);
        }
    }
    for (term, earlier) in edited.group().out_of_order() {
        let error = format!("“{}” must come after “{}”.", term.label, earlier.label);
        let _ = sheet.refuse_member(&term.pointer, &error)
            || sheet.refuse_member(&earlier.pointer, error);
    }
}

/// Lays out one member after another, and builds the edited entry as it goes.
pub(super) struct Editor<'a> {
    pub sheet: Sheet<'a>,
    pub was: &'a Members,
    pub now: Members,
    pub names: Names<'a>,
}

impl Editor<'_> {
    pub fn actions(&mut self, offered: &[String]) {
        let was = self.was;
        let options = offered.iter().map(|a| {
            (
                a.clone(),
                was.ty.action_label(a).to_owned(),
                was.has_action(a),
            )
        });
        self.now.actions = self
            .sheet
            .member("actions")
            .ticks("What it may do", options);
    }

    pub fn confirmations(&mut self, offered: &[String]) {
        let (was, free) = (self.was, self.sheet.free);
        let effects = was
            .ty
            .actions_in(offered)
            .filter(|action| action.class.is_effect());
        let open: Vec<_> = effects
            .filter(|a| !a.confirm && (free || !was.confirms(&a.name)))
            .collect();
        let options = open
            .iter()
            .map(|a| (&a.name, a.label.clone(), !was.confirms(&a.name)));
        let unasked = self
            .sheet
            .member("confirm")
            .ticks("Without asking you again", options);
        self.sheet
            .hint("Untick one to approve it yourself each time, with the real details.");
        if free {
            self.now.confirm = None;
        }
        for action in open
            .iter()
            .filter(|action| !unasked.contains(&&action.name))
        {
            self.now
                .confirm
                .get_or_insert_default()
                .push(action.name.clone());
        }
    }

    fn times(&mut self, pointer: &str, label: &str, was: Option<u64>) -> Option<u64> {
        let domain = Domain {
            min: 1,
            ..Domain::of(ValueType::Integer)
        };
        let was = was.and_then(|n| n.try_into().ok()).map(Scalar::Integer);
        match self
            .sheet
            .member(pointer)
            .scalar("", label, &domain, was.as_ref())?
        {
            Scalar::Integer(n) => n.try_into().ok(),
            _ => None,
        }
    }

    pub fn limits(&mut self, offered: &[String]) {
        let ty = &self.was.ty;
        let Limits {
            count,
            total,
            calls,
            attempts,
            concurrent,
        } = &self.was.limits;
        if ty.actions_in(offered).any(|action| action.priced) {
            let (domain, total) = (Domain::of(ValueType::Money), total.map(Scalar::Money));
            let total = self.sheet.member("limits/total").scalar(
                "",
                "Most in total",
                &domain,
                total.as_ref(),
            );
            self.now.limits.total = total.as_ref().and_then(Scalar::money);
            self.sheet
                .ignore_unless(self.now.is_priced(), "limits/total");
        }
        for action in ty
            .actions_in(offered)
            .filter(|action| action.class.is_effect())
        {
            let (pointer, label) = (
                format!("limits/count/{}", action.name),
                format!("{}: how many times", action.label),
            );
            match self.times(&pointer, &label, count.get(&action.name).copied()) {
                Some(count) => self.now.limits.count.insert(action.name.clone(), count),
                None => self.now.limits.count.remove(&action.name),
            };
            self.sheet
                .ignore_unless(self.now.has_action(&action.name), &pointer);
        }
        self.now.limits.calls = self.times("limits/calls", "Most requests in all", *calls);
        self.sheet
            .optional(calls.is_none() && !ty.requires(Requirement::Calls));
        if attempts.is_some() || ty.requires(Requirement::Attempts) {
            self.now.limits.attempts = self.times(
                "limits/attempts",
                "Most tries, failed ones included",
                *attempts,
            );
        }
        if concurrent.is_some_and(|most| most > 1) {
            self.now.limits.concurrent =
                self.times("limits/concurrent", "Most under way at once", *concurrent);
        }
    }

    pub fn terms(&mut self, offered: &[String]) {
        let terms = self.was.group().iter().zip(&mut self.now.terms);
        for ((term, was), setting) in terms.filter(|((term, _), _)| term.applies_to_any(offered)) {
            *setting = edit_term(&mut self.sheet, "", term, was);
            let matters = term.applies_to_any(&self.now.actions);
            self.sheet.ignore_unless(matters, &term.pointer);
        }
    }

    fn reach(&mut self) {
        if let Some(locations) = self.was.locations.as_ref().filter(|all| all.len() > 1) {
            let names = self.names;
            let kept = self
                .sheet
                .member("locations")
                .ticks_of("Where", locations, |l| (names(l), true));
            if kept.is_empty() {
                self.sheet.refuse::<()>("Tick at least one.");
            }
            self.now.locations = Some(kept);
        }
        let end = self.was.expires_at.clone().map(Scalar::Instant);
        let domain = Domain::of(ValueType::Instant);
        self.now.expires_at =
            match self
                .sheet
                .member("expires_at")
                .scalar("", "Ends", &domain, end.as_ref())
            {
                Some(Scalar::Instant(end)) => Some(end),
                _ => None,
            };
    }

    pub fn data(&mut self, how: DataUse, offered: Option<&[String]>) {
        let (was, free) = (self.was, self.sheet.free);
        // A template for reading data may leave it to the person to say which.
        let gap = offered.is_none() && how == DataUse::Read && was.lacks_data_to_read();
        let known: Vec<_> = was
            .ty
            .data
            .iter()
            .filter(|_| gap)
            .map(|(name, _)| name.clone())
            .collect();
        let offered = offered.unwrap_or(&known);
        let ticked = |name| was.data(how).map_or(free, |held| held.contains(name));
        let options = offered.iter().map(|name| {
            (
                name.clone(),
                capitalised(was.ty.data_label(name)),
                ticked(name),
            )
        });
        let kept = self
            .sheet
            .member(format!("data/{}", how.name()))
            .ticks(data_label(how), options);
        if free && kept.len() == offered.len() {
            *self.now.data_mut(how) = None;
        } else if !offered.is_empty() {
            *self.now.data_mut(how) = Some(kept).filter(|kept| free || !kept.is_empty());
        }
    }

    fn helpers(&mut self) {
        let (Some(agents), Some(depth)) = (&self.was.agents, self.was.max_depth) else {
            return;
        };
        let names = self.names;
        let kept = self
            .sheet
            .member("delegation/agents")
            .ticks_of("Who may help", agents, |a| (names(a), true));
        let mut hops = Some(depth.into());
        if depth > 1 {
            hops = self.times(
                "delegation/max_depth",
                "How many times work may be passed on",
                hops,
            );
            if hops.is_none() {
                self.sheet
                    .refuse_member("delegation/max_depth", "Fill this in.");
            }
            self.sheet
                .ignore_unless(!kept.is_empty(), "delegation/max_depth");
        }
        let nobody = kept.is_empty() && !agents.is_empty();
        let hops = hops.map(|hops| hops.try_into().unwrap_or(u32::MAX));
        self.now.max_depth = hops.filter(|_| !nobody);
        self.now.agents = (!nobody).then_some(kept);
    }

    pub fn any_helpers(&mut self) {
        let option = (
            "any",
            "May hand work to other agents".to_owned(),
            self.was.max_depth != Some(0),
        );
        let allowed = !self
            .sheet
            .member("delegation")
            .ticks("Helpers", [option])
            .is_empty();
        self.now.max_depth = (!allowed).then_some(0);
    }

    pub fn finish<T>(self, build: impl FnOnce(Members, &mut Sheet) -> Option<T>) -> Edit<T> {
        let Self {
            mut sheet, mut now, ..
        } = self;
        now.prune();
        let result = if now.actions.is_empty() {
            Edited::Declined
        } else {
            let built = build(now, &mut sheet);
            let sound = sheet.fields.iter().all(|field| field.error.is_none());
            built
                .filter(|_| sound)
                .map_or(Edited::Unfinished, Edited::Ready)
        };
        if !sheet.is_posted() || matches!(result, Edited::Declined) {
            sheet.fields.iter_mut().for_each(|field| field.error = None);
        }
        Edit {
            fields: sheet.fields,
            result,
        }
    }
}

/// Lays out one term, and gives the value that its fields hold. `at` is the pointer of its group.
pub(super) fn edit_term(
    sheet: &mut Sheet,
    at: &str,
    term: &Term,
    was: Option<&Setting>,
) -> Option<Setting> {
    let has_no_field = match sheet.free {
        // A standing limit on a date would be stale by the next trip.
        true => matches!(term.domain.value, ValueType::Date | ValueType::Instant),
        // Bounding an extra that was left out would stop the person being asked, which is wider.
        false => term.charge == Charge::Extra && term.optional && was.is_none(),
    };
    if has_no_field {
        return was.cloned();
    }
    let pointer = format!("{at}{}", term.pointer);
    sheet.member(&pointer).gap = was.is_none() && !sheet.free && !term.optional;
    let bound = was.and_then(Setting::bound);
    let value = form_of(term).edit(term, bound, sheet);
    let is_left_open = left_open(sheet, term);
    let Some(value) = value else {
        return (is_left_open || matches!(was, Some(Setting::Any))).then_some(Setting::Any);
    };
    if bound.is_some_and(|bound| bound.json() == value) {
        return was.cloned();
    }
    if is_left_open {
        sheet.refuse_this_member("Either give a value or tick “No limit”, not both.");
    }
    let mut reader = Reader::default();
    let setting = term.read(&mut reader, &(&value).into());
    let is_sound = reader.count() == 0;
    for problem in reader.into_problems() {
        sheet.refuse_member(&format!("{pointer}{}", problem.path), field_error(&problem));
    }
    setting.filter(|_| is_sound)
}

/// A gap is left open only by saying so.
fn left_open(sheet: &mut Sheet, term: &Term) -> bool {
    let label = format!("No limit on {}", term.label.to_lowercase());
    sheet.gap && term.allow_any && !sheet.ticks("", [("any", label, false)]).is_empty()
}

/// A problem as it reads under its own field, with no name of a member in it.
fn field_error(problem: &Problem) -> String {
    let named = problem
        .message
        .strip_prefix('`')
        .and_then(|rest| rest.split_once("` "));
    match (problem.code, named) {
        (ProblemCode::Missing, _) => "Fill this in.".to_owned(),
        (_, Some((_, predicate))) => format!("This {}", predicate.replace('`', "")),
        (_, None) => problem.message.replace('`', ""),
    }
}
