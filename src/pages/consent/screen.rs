//! The view model of the consent page.

use askama::Template;
use axum::http::StatusCode;
use axum::response::Response;

use super::context::{Context, LISTED};
use super::proposal::{Part, Proposal, is_outdated};
use super::version;
use crate::authority::consent::View;
use crate::grant::Request;
use crate::grant::request::Flow;
use crate::grant::request::spaced_user_code;
use crate::pages::account::allowance::{Used, used};
use crate::pages::activity::{Activity, Narrator};
use crate::pages::device::{self, Handover};
use crate::pages::view::{Badge, Notice, Tone, Who, mistakes, names};
use crate::pages::visit::{Frame, Leads, Visit, render};
use crate::present::{
    Change, Difference, Direction, Draft, Edited, Field, Headline, Names, Subject, Wording, diff,
};
use crate::terms::{Entry, inert};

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
    amendment: Option<Amendment>,
    price: Price,
    notes: Vec<Notice>,
    cards: Vec<Card>,
    shown: String,
    version: Option<u32>,
    approve: &'static str,
    /// The host that the browser goes to afterwards.
    returns_to: Option<String>,
    handover: Option<Handover>,
}

/// Whether this can spend money, and how much.
struct Price {
    tone: Tone,
    headline: &'static str,
    amount: Option<String>,
    lines: Vec<String>,
}

struct Card {
    words: Wording,
    declined: bool,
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
    more: usize,
}

/// One entry's differences.
struct Changed {
    title: String,
    /// For an entry that comes or goes whole.
    badge: Option<Badge>,
    /// All that a new entry allows.
    added: Option<Wording>,
    rows: Vec<(Change, Option<Badge>)>,
}

pub fn draw(visit: &Visit, view: &View, context: &Context, proposal: Proposal) -> Response {
    let View {
        request, policy, ..
    } = view;
    let (frame, names, now) = (visit.frame(), names(policy), visit.app.clock.now());
    let who = Who::of(policy, &request.agent);

    let mut alerts: Vec<_> = mistakes(proposal.parts.iter().flat_map(|part| &part.fields))
        .into_iter()
        .collect();
    if is_outdated(visit, view) {
        let notice = Tone::Bad.notice("The grant changed while this page was open");
        alerts.push(notice.saying(
            "Nothing was approved. The differences below are from the grant as it is now.",
        ));
    }
    alerts.extend(proposal.obstacles.iter().cloned());
    let refused = visit.posted.is_some() && !(alerts.is_empty() && proposal.is_finished());

    // What would be granted, as far as the form says.
    let results = proposal
        .parts
        .iter()
        .filter(|part| part.result != Edited::Declined);
    let results: Vec<_> = results
        .map(|part| part.entry().map_or(part.asked.clone(), Draft::from))
        .collect();
    let asked: Vec<_> = proposal.parts.iter().map(|part| &part.asked).collect();
    let review = (visit.posted.is_some() && proposal.is_finished())
        .then(|| changed(&request.entries, &proposal.entries, &names, Versus::Request))
        .filter(|changes| !changes.is_empty() || !request.drafts.is_empty());

    let amendment = view.current.as_ref().map(|current| {
        let narrator = Narrator {
            frame: &frame,
            policy,
            catalog: &visit.app.config.catalog,
            versions: Some(&[]),
            now,
        };
        let proposed = if proposal.is_finished() {
            &proposal.entries
        } else {
            &request.entries
        };
        Amendment {
            changed: changed(&current.leaf().entries, proposed, &names, Versus::Grant),
            used: used(current),
            standing: narrator.all(context.standing.iter().rev().take(LISTED)),
            more: context.standing.len().saturating_sub(LISTED),
        }
    });
    let subject = match amendment {
        Some(_) => Subject::Amendment,
        None => Subject::Grant,
    };
    let screen = Screen {
        asks: if amendment.is_some() {
            "asks to change what you granted"
        } else {
            "asks to act for you"
        },
        cautions: who
            .warning()
            .into_iter()
            .chain(origin(request))
            .chain(bearer(request))
            .collect(),
        price: price(Headline::of(&Draft::cost(&results), subject)),
        notes: context
            .unknowns(&frame)
            .into_iter()
            .chain(context.overlaps(&frame, &asked, policy, now))
            .chain(confirmations(view, &proposal.entries))
            .collect(),
        shown: proposal.fingerprint(),
        version: version(view),
        approve: match (&review, proposal.is_finished()) {
            (_, false) => "Continue",
            (Some(_), true) => "Approve this",
            (None, true) => "Approve",
        },
        returns_to: request
            .redirect()
            .map(|redirect| destination(&redirect.uri)),
        handover: request
            .user_code()
            .map(|code| Handover::new(&frame, Some(code))),
        cards: (proposal.parts.into_iter())
            .map(|part| card(part, !proposal.obstacles.is_empty(), &names))
            .collect(),
        frame,
        who,
        alerts,
        review,
        amendment,
    };
    let status = if refused {
        StatusCode::UNPROCESSABLE_ENTITY
    } else {
        StatusCode::OK
    };
    render(status, Leads::Anywhere, &screen)
}

fn card(part: Part, obstructed: bool, names: Names) -> Card {
    let unfinished = part.result == Edited::Unfinished;
    Card {
        words: part.entry().map_or_else(
            || part.asked.wording(names),
            |entry| Wording::of(entry, names),
        ),
        declined: part.result == Edited::Declined,
        keep: part.keep,
        kept: part.kept,
        fields: part.fields,
        invitation: if unfinished {
            "Set the limits"
        } else {
            "Tighten or untick"
        },
        open: unfinished || obstructed,
    }
}

fn price(headline: Headline) -> Price {
    Price {
        tone: if headline.is_free {
            Tone::Good
        } else {
            Tone::Warning
        },
        headline: headline.title,
        amount: headline.amount,
        lines: headline.lines,
    }
}

/// What entries are compared with.
#[derive(Clone, Copy, PartialEq)]
enum Versus {
    Request,
    Grant,
}

fn changed(old: &[Entry], new: &[Entry], names: Names, versus: Versus) -> Vec<Changed> {
    let whole = |entry: &Entry, badge| Changed {
        title: format!(
            "{} at {}",
            entry.ty().label(),
            Wording::of(entry, names).services
        ),
        badge,
        added: None,
        rows: Vec::new(),
    };
    let each = diff(old, new, names).into_iter().filter_map(|difference| {
        Some(match (difference, versus) {
            // A completed template: its card below is the result.
            (Difference::Added(_), Versus::Request) => return None,
            (Difference::Added(entry), Versus::Grant) => Changed {
                added: Some(Wording::of(&entry, names)),
                ..whole(&entry, Some(Tone::Warning.badge("New")))
            },
            (Difference::Removed(entry), Versus::Request) => {
                whole(&entry, Some(Tone::Good.badge("Declined")))
            }
            (Difference::Removed(entry), Versus::Grant) => {
                whole(&entry, Some(Tone::Good.badge("Removed")))
            }
            (Difference::Changed { entry, mut changes }, _) => {
                changes.sort_by_key(|change| change.direction != Direction::Wider);
                Changed {
                    rows: changes.into_iter().map(marked).collect(),
                    ..whole(&entry, None)
                }
            }
        })
    });
    each.collect()
}

fn marked(change: Change) -> (Change, Option<Badge>) {
    let badge = match change.direction {
        Direction::Wider => Some(Tone::Warning.badge("Wider")),
        Direction::Narrower => Some(Tone::Good.badge("Narrower")),
        Direction::Neither => None,
    };
    (change, badge)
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
