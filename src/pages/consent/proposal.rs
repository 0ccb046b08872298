//! A request as the person's form leaves it, and what stands in the way of approving that.

use jiff::Timestamp;
use serde_json::json;

use super::version;
use crate::app::App;
use crate::authority::amend;
use crate::authority::approver::NOT_A_DELEGATOR;
use crate::authority::consent::{self, View};
use crate::error::Result;
use crate::grant::Chain;
use crate::pages::labels::entry_title;
use crate::pages::view::{Notice, Tone, Who, names, sentence};
use crate::pages::visit::Visit;
use crate::present::{self, Draft, Edited, Field, Form};
use crate::terms::{self, Ceiling, Entry, Requested};

pub struct Proposal {
    pub parts: Vec<Part>,
    /// Those of the parts that are ready.
    pub entries: Vec<Entry>,
    /// Each says what must change before these entries can be approved.
    pub obstacles: Vec<Notice>,
    /// Why nothing that the person could change would let them approve.
    pub dead_end: Option<Notice>,
}

/// One entry of the request.
pub struct Part {
    pub asked: Draft,
    pub fields: Vec<Field>,
    pub result: Edited<Entry>,
    /// The name of the box that keeps this part, where the request has several.
    pub keep: Option<String>,
    pub kept: bool,
    /// Its end has passed while the request waited, so it is left out.
    pub has_ended: bool,
}

impl Proposal {
    pub fn of(visit: &Visit, view: &View) -> Result<Self> {
        let (app, request, now) = (&visit.app, &view.request, visit.app.clock.now());
        let mut asked: Vec<_> = request.entries.iter().map(Draft::from).collect();
        for draft in &request.drafts {
            asked.push(Draft::parse(draft, view.policy.catalog())?);
        }

        let (names, posted, several) =
            (names(&view.policy), visit.posted.as_ref(), asked.len() > 1);
        let parts = asked.into_iter().enumerate().map(|(index, asked)| {
            if (request.entries.get(index)).is_some_and(|entry| entry.expires_at() <= now) {
                return Part::ended(asked);
            }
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
                has_ended: false,
            }
        });
        let parts: Vec<_> = parts.collect();
        let entries: Vec<_> = parts.iter().filter_map(Part::entry).cloned().collect();
        let mut proposal = Self {
            parts,
            entries,
            obstacles: Vec::new(),
            dead_end: dead_end(visit, view, now)?,
        };
        if proposal.dead_end.is_none() {
            proposal.obstacles = proposal.find_obstacles(app, view, now);
        }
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
    /// Approving none of a new request is a denial, and needs no second look. Denying an amendment
    /// leaves the grant live, which someone who has unticked everything may not want.
    pub fn binding(&self, visit: &Visit, view: &View) -> Option<Vec<Entry>> {
        let as_shown = visit.field("shown") == self.fingerprint() && !is_outdated(visit, view);
        let sound = self.is_finished() && self.obstacles.is_empty();
        let binds = match self.declines_all() {
            true => view.current.is_none(),
            false => as_shown && sound,
        };
        (visit.field("decision") == "approve" && self.dead_end.is_none() && binds)
            .then(|| self.entries.clone())
    }

    fn find_obstacles(&self, app: &App, view: &View, now: Timestamp) -> Vec<Notice> {
        let View {
            request, policy, ..
        } = view;
        let (agent, names) = (Who::of(policy, &request.agent).called(), names(policy));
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
            .listing(
                policy
                    .ceiling(&request.agent)
                    .map(above)
                    .unwrap_or_default(),
            ),
            Tone::Bad
                .notice("This cannot be approved as it is")
                .listing(self.faults(app, view, now)),
        ];
        notices.retain(|notice| !notice.items.is_empty());
        notices
    }

    fn faults(&self, app: &App, view: &View, now: Timestamp) -> Vec<String> {
        let mut faults = Vec::new();
        // What a template became has not been through the checks of a request yet.
        let completed = self.parts.iter().skip(view.request.entries.len());
        let completed: Vec<_> = completed.filter_map(Part::entry).collect();
        if let Ok(completed) = Requested::from_value(json!(completed), usize::MAX)
            && let Err(problems) = consent::validate(&app.authority, &view.policy, &completed, now)
        {
            faults.extend(problems.iter().map(|problem| sentence(&problem.message)));
        }
        if let Some(current) = &view.current
            && self.is_finished()
            && !self.declines_all()
        {
            let (old, names) = (&current.leaf().entries, names(&view.policy));
            let lost = old.iter().filter_map(|entry| {
                amend::used_entry_lost(current, entry, &self.entries)?;
                let rule = match self.entries.iter().any(|new| new.id() == entry.id()) {
                    true => "it keeps its kind and its currency",
                    false => "it cannot be dropped",
                };
                Some(format!(
                    "{} has been used, so {rule}.",
                    entry_title(entry, old, &names)
                ))
            });
            faults.extend(lost);
        }
        faults
    }
}

/// Why a request can only be denied, if that is so.
fn dead_end(visit: &Visit, view: &View, now: Timestamp) -> Result<Option<Notice>> {
    let (request, agent) = (
        &view.request,
        Who::of(&view.policy, &view.request.agent).called(),
    );
    let only_deny = |title: String| {
        Ok(Some(
            Tone::Bad.notice(title).saying("You can only deny this."),
        ))
    };
    if !visit.signed_in()?.roles.delegate {
        return Ok(Some(
            Tone::Bad
                .notice("You cannot approve this")
                .saying(NOT_A_DELEGATOR),
        ));
    }
    let Some(operators) = view.policy.ceiling(&request.agent) else {
        return only_deny(format!("{agent} has been disabled"));
    };
    let has_ended = |root: &Chain| root.is_withdrawn() || root.leaf().expires_at() <= now;
    if view.current.as_ref().is_some_and(has_ended) {
        return only_deny("The grant that this would change has ended".to_owned());
    }
    let (live, ended): (Vec<_>, Vec<_>) =
        request.entries.iter().partition(|e| now < e.expires_at());
    // An amendment cannot leave out an entry that has been used.
    let is_used = |entry: &&Entry| {
        (view.current.as_ref()).is_some_and(|root| root.root().ledger.of(entry.id()).calls > 0)
    };
    if live.is_empty() && request.drafts.is_empty() || ended.iter().any(is_used) {
        return only_deny("The time that this asks for has passed".to_owned());
    }
    let is_offered = |entry: &&Entry| {
        let ceilings = || view.ceiling.iter().chain([operators]);
        (entry.actions().iter()).any(|a| ceilings().all(|c| c.offers(entry.ty().name(), a)))
    };
    if request.drafts.is_empty() && !live.iter().any(is_offered) {
        let notice = Tone::Bad.notice(format!("A ceiling allows {agent} none of this"));
        let link = visit.frame().link(
            "See its ceilings",
            &Who::of(&view.policy, &request.agent).route,
        );
        return Ok(Some(
            notice
                .saying("While it does, you can only deny this.")
                .linking([link]),
        ));
    }
    Ok(None)
}

impl Part {
    fn ended(asked: Draft) -> Self {
        Self {
            asked,
            fields: Vec::new(),
            result: Edited::Declined,
            keep: None,
            kept: false,
            has_ended: true,
        }
    }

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
