//! A request as the person's form leaves it, and what stands in the way of approving that.

use jiff::Timestamp;
use serde_json::json;

use super::version;
use crate::app::App;
use crate::authority::approver::NOT_A_DELEGATOR;
use crate::authority::consent::{self, View};
use crate::error::Result;
use crate::pages::view::{Notice, Tone, Who, names};
use crate::pages::visit::Visit;
use crate::present::{self, Draft, Edited, Field, Form};
use crate::terms::{self, Ceiling, Entry, Requested};
use crate::wire::Problem;

pub struct Proposal {
    pub parts: Vec<Part>,
    /// Those of the parts that are ready.
    pub entries: Vec<Entry>,
    /// Each says why these entries cannot be approved.
    pub obstacles: Vec<Notice>,
}

/// One entry of the request.
pub struct Part {
    pub asked: Draft,
    pub fields: Vec<Field>,
    pub result: Edited<Entry>,
    /// The name of the box that keeps this part, where the request has several.
    pub keep: Option<String>,
    pub kept: bool,
}

impl Proposal {
    pub fn of(visit: &Visit, view: &View) -> Result<Self> {
        let (app, request, now) = (&visit.app, &view.request, visit.app.clock.now());
        let mut asked: Vec<_> = request.entries.iter().map(Draft::from).collect();
        for draft in &request.drafts {
            asked.push(Draft::parse(draft, &app.config.catalog)?);
        }

        let (names, posted, several) =
            (names(&view.policy), visit.posted.as_ref(), asked.len() > 1);
        let parts = asked.into_iter().enumerate().map(|(index, asked)| {
            let keep = several.then(|| format!("{index}.keep"));
            let kept = keep
                .as_ref()
                .zip(posted)
                .is_none_or(|(name, posted)| posted.contains_key(name));
            let mut edit = asked.edit(&Form {
                prefix: &index.to_string(),
                posted,
                names: &names,
                now,
            });
            if !kept {
                edit.result = Edited::Declined;
                edit.fields.iter_mut().for_each(|field| field.error = None);
            }
            Part {
                asked,
                fields: edit.fields,
                result: edit.result,
                keep,
                kept,
            }
        });
        let parts: Vec<_> = parts.collect();
        let entries: Vec<_> = parts.iter().filter_map(Part::entry).cloned().collect();
        let mut proposal = Self {
            parts,
            entries,
            obstacles: Vec::new(),
        };
        proposal.obstacles = match visit.signed_in()?.roles.delegate {
            true => proposal.find_obstacles(app, view, now),
            false => vec![
                Tone::Bad
                    .notice("You cannot approve this")
                    .saying(NOT_A_DELEGATOR),
            ],
        };
        Ok(proposal)
    }

    pub fn is_finished(&self) -> bool {
        self.parts
            .iter()
            .all(|part| part.result != Edited::Unfinished)
    }

    pub fn declines_all(&self) -> bool {
        self.parts
            .iter()
            .all(|part| part.result == Edited::Declined)
    }

    /// Names what the page shows. While a part is unfinished the page shows no result to bind.
    pub fn fingerprint(&self) -> String {
        if self.is_finished() {
            terms::hash(&self.entries)
        } else {
            "unfinished".to_owned()
        }
    }

    /// The entries to approve, if the person pressed Approve on a page that showed exactly these.
    /// Approving nothing is a denial, and needs no second look.
    pub fn binding(&self, visit: &Visit, view: &View) -> Option<Vec<Entry>> {
        let as_shown = visit.field("shown") == self.fingerprint() && !is_outdated(visit, view);
        let sound = self.is_finished() && self.obstacles.is_empty();
        (visit.field("decision") == "approve" && (self.declines_all() || as_shown && sound))
            .then(|| self.entries.clone())
    }

    fn find_obstacles(&self, app: &App, view: &View, now: Timestamp) -> Vec<Notice> {
        let View {
            request, policy, ..
        } = view;
        let (agent, names) = (Who::of(policy, &request.agent).called(), names(policy));
        let Some(operators) = policy.ceiling(&request.agent) else {
            return vec![
                Tone::Bad
                    .notice(format!("{agent} has been disabled"))
                    .saying("You can only deny this."),
            ];
        };
        if view
            .current
            .as_ref()
            .is_some_and(|chain| chain.is_withdrawn() || chain.leaf().expires_at() <= now)
        {
            let notice = Tone::Bad.notice("The grant that this would change has ended");
            return vec![
                notice.saying("You can only deny this. The agent can ask for a new grant."),
            ];
        }

        let above = |ceiling: &Ceiling| {
            self.entries
                .iter()
                .flat_map(|entry| present::ceiling::obstacles(ceiling, entry, &names))
                .collect()
        };
        let lower = "To approve, tighten or untick until the request fits:";
        let mut notices = vec![
            (Tone::Bad
                .notice(format!(
                    "This is above the ceiling that you set for {agent}"
                ))
                .saying(lower))
            .listing(view.ceiling.as_ref().map(above).unwrap_or_default()),
            (Tone::Bad
                .notice(format!("This is above what this server lets {agent} have"))
                .saying(lower))
            .listing(above(operators)),
            Tone::Bad
                .notice("This cannot be approved as it is")
                .listing(self.faults(app, view, now)),
        ];
        notices.retain(|notice| !notice.items.is_empty());
        notices
    }

    fn faults(&self, app: &App, view: &View, now: Timestamp) -> Vec<String> {
        let mut problems: Vec<Problem> = Vec::new();
        // What a template became has not been through the checks of a request yet.
        let completed = self
            .parts
            .iter()
            .skip(view.request.entries.len())
            .filter_map(Part::entry);
        if let Ok(completed) =
            Requested::from_value(json!(completed.collect::<Vec<_>>()), usize::MAX)
        {
            problems.extend(
                consent::validate(&app.authority, &view.policy, &completed, now)
                    .err()
                    .unwrap_or_default(),
            );
        }
        if let Some(current) = view
            .current
            .as_ref()
            .filter(|_| self.is_finished() && !self.declines_all())
        {
            problems.extend(consent::used_entries_lost(current, &self.entries));
        }
        problems
            .iter()
            .map(|problem| problem.message.replace('`', ""))
            .collect()
    }
}

impl Part {
    pub fn entry(&self) -> Option<&Entry> {
        match &self.result {
            Edited::Ready(entry) => Some(entry),
            Edited::Declined | Edited::Unfinished => None,
        }
    }
}

/// Whether the form compared an amendment with a version that has since been replaced.
pub fn is_outdated(visit: &Visit, view: &View) -> bool {
    visit.posted.is_some() && visit.field("version").parse().ok() != version(view)
}
