//! The view model of the consent page.

use askama::Template;
use axum::http::StatusCode;
use axum::response::Response;

use super::changes::{Changed, Versus, changed};
use super::context::{Context, LISTED};
use super::proposal::{Part, Proposal, is_outdated};
use super::version;
use crate::authority::consent::View;
use crate::grant::request::{Flow, spaced_user_code};
use crate::grant::{Chain, Request};
use crate::pages::account::allowance::{Used, used};
use crate::pages::account::barred_helpers;
use crate::pages::activity::{Activity, Narrator};
use crate::pages::device::{self, Handover};
use crate::pages::labels::{entry_title, which_entry};
use crate::pages::view::{Notice, Tone, Who, mistakes, names};
use crate::pages::visit::{Frame, Leads, Visit, render};
use crate::present::{Draft, Edited, Field, Headline, Names, Subject, Wording};
use crate::terms::{Entry, Money, inert};

#[derive(Template)]
#[template(path = "consent.html")]
struct Screen {
    frame: Frame,
    who: Who,
    /// Follows the agent's name in the heading.
    asks: &'static str,
    /// What went wrong with the last press, or must change before the next.
    alerts: Vec<Notice>,
    /// Reasons to doubt who is asking.
    cautions: Vec<Notice>,
    /// What the person's own edits come to.
    review: Option<Vec<Changed>>,
    /// The form was sent, and differs in nothing from the request.
    is_unchanged: bool,
    amendment: Option<Amendment>,
    cost: Headline,
    notes: Vec<Notice>,
    cards: Vec<Card>,
    shown: String,
    version: Option<u32>,
    choice: Choice,
    /// The fields hold parked edits. The browser must not put older typing back over them.
    is_parked: bool,
    /// The host that the browser goes to afterwards.
    returns_to: Option<String>,
    handover: Option<Handover>,
}

/// The buttons that can work.
enum Choice {
    /// With the text of the button that approves.
    DenyOrApprove(&'static str),
    /// Nothing is ticked in a new request.
    DenyOrRevise,
    /// Nothing is ticked in an amendment.
    KeepOrWithdraw,
    OnlyDeny,
}

struct Card {
    words: Wording,
    /// Tells it from another of the same kind.
    which: Option<String>,
    /// Why none of it would be granted.
    left_out: Option<&'static str>,
    keep: Option<String>,
    kept: bool,
    fields: Vec<Field>,
    /// The heading of its form.
    invitation: &'static str,
    /// Whether its form starts open.
    open: bool,
}

struct Amendment {
    changed: Vec<Changed>,
    used: Vec<Used>,
    standing: Vec<Activity>,
    /// How many more effects stand than are listed.
    more: u64,
}

pub fn draw(visit: &Visit, view: &View, context: &Context, proposal: Proposal) -> Response {
    let View {
        request, policy, ..
    } = view;
    let (frame, names, now) = (visit.frame(), names(policy), visit.app.clock.now());
    let (who, is_parked) = (Who::of(policy, &request.agent), visit.posted.is_some());
    let alerts = alerts(visit, view, &proposal);
    let refused = is_parked && !(alerts.is_empty() && proposal.is_finished());

    // What would be granted, as far as the form says.
    let results = proposal
        .parts
        .iter()
        .filter(|part| part.result != Edited::Declined);
    let results: Vec<_> = results
        .map(|part| part.entry().map_or(part.asked.clone(), Draft::from))
        .collect();
    let asked: Vec<_> = proposal.parts.iter().map(|part| &part.asked).collect();
    let edits = (is_parked && proposal.is_finished() && proposal.dead_end.is_none())
        .then(|| changed(&request.entries, &proposal.entries, &names, Versus::Request));
    let is_unchanged = edits.as_ref().is_some_and(Vec::is_empty) && request.drafts.is_empty();
    let review = edits.filter(|_| !is_unchanged);

    let choice = match (&review, proposal.is_finished()) {
        _ if proposal.dead_end.is_some() => Choice::OnlyDeny,
        _ if proposal.declines_all() && view.current.is_some() => Choice::KeepOrWithdraw,
        _ if proposal.declines_all() => Choice::DenyOrRevise,
        (_, false) => Choice::DenyOrApprove("Continue"),
        (Some(_), true) => Choice::DenyOrApprove("Approve this"),
        (None, true) => Choice::DenyOrApprove("Approve"),
    };
    let (asks, subject) = match view.current {
        Some(_) => ("asks to change what you granted", Subject::Amendment),
        None => ("asks to act for you", Subject::Grant),
    };
    let current = view.current.as_ref();
    let screen = Screen {
        asks,
        cautions: [who.warning(), origin(request), bearer(request)]
            .into_iter()
            .flatten()
            .collect(),
        cost: Headline::of(&Draft::cost(&results), subject),
        notes: [
            current.and_then(|root| below_what_is_used(root, &proposal.entries, &names)),
            current.and_then(|root| barred_helpers(root, policy)),
            context.unknowns(&frame),
            context.overlaps(&frame, &asked, policy, now),
            confirmations(view, &proposal.entries),
        ]
        .into_iter()
        .flatten()
        .collect(),
        amendment: current.map(|root| amendment(visit, view, root, context, &proposal)),
        is_unchanged: is_unchanged && alerts.is_empty() && visit.interruption.is_none(),
        shown: proposal.fingerprint(),
        version: version(view),
        returns_to: request
            .redirect()
            .map(|redirect| destination(&redirect.uri)),
        handover: request
            .user_code()
            .map(|code| Handover::new(&frame, Some(code))),
        cards: (proposal.parts.into_iter().enumerate())
            .map(|(index, part)| {
                let asked = request.entries.get(index);
                let which = asked.and_then(|entry| which_entry(entry, &request.entries, &names));
                card(part, which, !proposal.obstacles.is_empty(), &names)
            })
            .collect(),
        frame,
        who,
        alerts,
        review,
        choice,
        is_parked,
    };
    let status = if refused {
        StatusCode::UNPROCESSABLE_ENTITY
    } else {
        StatusCode::OK
    };
    render(status, Leads::Anywhere, &screen)
}

fn alerts(visit: &Visit, view: &View, proposal: &Proposal) -> Vec<Notice> {
    if let Some(dead_end) = &proposal.dead_end {
        return vec![dead_end.clone()];
    }
    let outdated = is_outdated(visit, view).then(|| {
        (Tone::Bad.notice("The grant changed while this page was open"))
            .saying("Nothing was approved. The differences below are from the grant as it is now.")
    });
    let mistakes = mistakes(proposal.parts.iter().flat_map(|part| &part.fields));
    let obstacles = proposal.obstacles.iter().cloned();
    mistakes
        .into_iter()
        .chain(outdated)
        .chain(obstacles)
        .collect()
}

fn amendment(
    visit: &Visit,
    view: &View,
    root: &Chain,
    context: &Context,
    proposal: &Proposal,
) -> Amendment {
    let (policy, effects, now) = (&view.policy, &context.effects, visit.app.clock.now());
    let narrator = Narrator {
        frame: &visit.frame(),
        policy,
        catalog: policy.catalog(),
        versions: Some(&[]),
        now,
    };
    let proposed = match proposal.is_finished() {
        true => &proposal.entries,
        false => &view.request.entries,
    };
    Amendment {
        changed: changed(
            &root.leaf().entries,
            proposed,
            &names(policy),
            Versus::Grant,
        ),
        used: used(root, effects, policy, now),
        standing: narrator.all(effects.standing.iter().take(LISTED)),
        more: effects.count.saturating_sub(LISTED as u64),
    }
}

fn card(part: Part, which: Option<String>, obstructed: bool, names: Names) -> Card {
    let unfinished = part.result == Edited::Unfinished;
    Card {
        words: match part.entry() {
            Some(entry) => Wording::of(entry, names),
            None => part.asked.wording(names),
        },
        which,
        left_out: match part.result {
            _ if part.has_ended => {
                Some("The time that this part asks for has passed, so it is left out.")
            }
            Edited::Declined => Some("You have unticked this part."),
            Edited::Unfinished | Edited::Ready(_) => None,
        },
        keep: part.keep,
        kept: part.kept,
        open: unfinished || obstructed || part.kept && part.result == Edited::Declined,
        fields: part.fields,
        invitation: if unfinished {
            "Set the limits"
        } else {
            "Tighten or untick"
        },
    }
}

/// A limit that is lowered below what has been used takes nothing back.
fn below_what_is_used(root: &Chain, entries: &[Entry], names: Names) -> Option<Notice> {
    let mut lines = Vec::new();
    for entry in entries {
        let (tally, limits) = (root.root().ledger.of(entry.id()), entry.limits());
        let title = || entry_title(entry, entries, names);
        if let Some(total) = limits.total.filter(|total| total.minor() < tally.spent) {
            let spent = Money::new(total.currency(), tally.spent);
            lines.push(format!(
                "{}: the total would be {total}, and {spent} is already spent.",
                title()
            ));
        }
        for (action, most) in limits
            .count
            .iter()
            .filter(|(a, most)| **most < tally.held(a))
        {
            let (label, used) = (entry.ty().action_label(action), tally.held(action));
            lines.push(format!(
                "{}: “{label}” would be limited to {most}, and {used} are already used.",
                title()
            ));
        }
    }
    (!lines.is_empty()).then(|| {
        (Tone::Warning.notice("This is below what is already used"))
            .saying("Approving gives nothing back and undoes nothing. It only stops the agent from using more.")
            .listing(lines)
    })
}

/// What a ceiling adds to the confirmations that the entries state themselves.
fn confirmations(view: &View, entries: &[Entry]) -> Option<Notice> {
    let ceilings = || {
        view.policy
            .ceiling(&view.request.agent)
            .into_iter()
            .chain(&view.ceiling)
    };
    let added = entries.iter().flat_map(|entry| {
        let unasked = entry
            .actions()
            .iter()
            .filter(|action| !entry.needs_confirmation(action));
        let added =
            unasked.filter(move |action| ceilings().any(|ceiling| ceiling.confirms(entry, action)));
        added.map(|action| entry.ty().action_label(action).to_owned())
    });
    let notice = Tone::Note
        .notice("A ceiling has it ask you each time before it may")
        .listing(added.collect());
    (!notice.items.is_empty()).then_some(notice)
}

/// For a request that this browser did not start.
fn origin(request: &Request) -> Option<Notice> {
    match &request.flow {
        Flow::Code(_) => None,
        Flow::Device { user_code, .. } => Some(device::warning().saying(format!(
            "Your device should show {}.",
            spaced_user_code(user_code)
        ))),
        Flow::Ciba {
            binding_message, ..
        } => {
            let notice = Tone::Note
                .notice("The agent sent this to your inbox")
                .saying("Approve it only if you were expecting it.");
            Some(binding_message.iter().fold(notice, |notice, message| {
                notice.saying(format!(
                    "It says that you will recognise this: “{}”",
                    inert(message)
                ))
            }))
        }
    }
}

fn bearer(request: &Request) -> Option<Notice> {
    request.bearer.then(|| {
        Tone::Warning.notice("This agent's access can be copied").saying(
            "It may use Bearer tokens, which are not tied to a key. Anyone who steals one can use it, \
             within these limits, until it expires or you withdraw. Such access cannot be handed to helpers.",
        )
    })
}

/// The host of a web address, or the scheme of an app's.
fn destination(uri: &str) -> String {
    match url::Url::parse(uri) {
        Ok(url) if url.scheme().starts_with("http") => {
            url.host_str().unwrap_or_default().to_owned()
        }
        Ok(url) => format!("the app that opens {}: links", url.scheme()),
        Err(_) => inert(uri),
    }
}
