//! A grant's agents as a picture: who handed what to whom.

use jiff::Timestamp;

use crate::grant::branch::Node;
use crate::grant::{Delegation, Origin, Policy};
use crate::pages::activity::money;
use crate::pages::view::{Badge, Tone, Who, names, when};
use crate::present::Wording;
use crate::terms::listed;
use crate::wire::{Cause, DelegationState, Withdrawn};

/// The most agents in one picture. Those that can still act come first.
const DRAWN: usize = 200;

/// The nodes in the order of the page. A template cannot recurse, so each says how it nests.
pub struct Tree {
    pub twigs: Vec<Twig>,
    /// How many did not fit.
    pub omitted: usize,
}

pub struct Twig {
    pub who: Who,
    pub role: &'static str,
    pub state: Badge,
    pub ending: String,
    /// Its actions, and the money that it has left.
    pub may: String,
    pub entries: Vec<Wording>,
    pub withdraw: Option<String>,
    pub withdrawn: Option<Withdrawn>,
    /// The next twig is its child.
    pub opens: bool,
    /// How many lists of children end after it.
    pub closes: usize,
}

impl Tree {
    pub fn of(top: &Node, policy: &Policy, now: Timestamp) -> Self {
        let mut tree = Self {
            twigs: Vec::new(),
            omitted: 0,
        };
        tree.add(top, None, policy, now);
        tree
    }

    fn add(&mut self, node: &Node, parent: Option<&Node>, policy: &Policy, now: Timestamp) {
        if self.twigs.len() >= DRAWN {
            self.omitted += size(node);
            return;
        }
        let opens = !node.children.is_empty() && self.twigs.len() + 1 < DRAWN;
        self.twigs.push(Twig {
            opens,
            ..twig(node, parent, policy, now)
        });
        let mut children: Vec<_> = node.children.iter().collect();
        children.sort_by_key(|child| !is_live(child.state));
        for child in children {
            self.add(child, Some(node), policy, now);
        }
        if let Some(last) = self.twigs.last_mut().filter(|_| opens) {
            last.closes += 1;
        }
    }
}

fn size(node: &Node) -> usize {
    1 + node.children.iter().map(size).sum::<usize>()
}

pub fn is_live(state: DelegationState) -> bool {
    matches!(state, DelegationState::Offered | DelegationState::Active)
}

fn twig(node: &Node, parent: Option<&Node>, policy: &Policy, now: Timestamp) -> Twig {
    let Node {
        delegation,
        state,
        entries,
        ..
    } = node;
    let stopped = parent.is_some_and(|parent| parent.delegation.withdrawn == delegation.withdrawn);
    let actions = entries
        .iter()
        .flat_map(|entry| entry.actions().iter().map(|a| entry.ty().action_label(a)));
    let priced = entries.iter().filter(|e| {
        e.ty()
            .actions()
            .iter()
            .any(|a| a.priced && e.has_action(&a.name))
    });
    let left = listed(
        priced.filter_map(|e| node.remaining.get(e.id())?.total.as_ref().map(money)),
        "and",
    );
    let actions = actions.collect::<Vec<_>>().join(" · ");
    Twig {
        who: Who::of(policy, delegation.agent()),
        role: match delegation.origin {
            Origin::Consent => "You granted this",
            Origin::Narrowing => "The same agent, holding less",
            Origin::Handoff => "Helper",
        },
        state: badge(*state, stopped),
        ending: ending(delegation, *state, stopped),
        may: match (is_live(*state), actions.as_str(), left.as_str()) {
            (true, "", _) => "A ceiling now leaves it nothing that it may do.".to_owned(),
            (true, _, "") => format!("May: {actions}"),
            (true, ..) => format!("May: {actions}. {left} left."),
            (false, ..) => format!("Was allowed: {actions}"),
        },
        entries: entries
            .iter()
            .map(|entry| Wording::of(entry, &names(policy)))
            .collect(),
        withdraw: withdraw_route(delegation, *state, now),
        withdrawn: delegation.withdrawn,
        opens: false,
        closes: 0,
    }
}

/// `stopped` is for one that ended because something above it was withdrawn.
pub fn badge(state: DelegationState, stopped: bool) -> Badge {
    match state {
        DelegationState::Offered => Tone::Note.badge("Offered"),
        DelegationState::Active => Tone::Note.badge("Live"),
        DelegationState::Completed => Tone::Good.badge("Completed"),
        DelegationState::Expired => Tone::Plain.badge("Expired"),
        DelegationState::Withdrawn if stopped => Tone::Plain.badge("Stopped"),
        DelegationState::Withdrawn => Tone::Plain.badge("Withdrawn"),
    }
}

/// How it ended, or when it will.
pub fn ending(delegation: &Delegation, state: DelegationState, stopped: bool) -> String {
    let Some(withdrawn) = delegation.withdrawn else {
        let end = when(delegation.live_until());
        return match state {
            DelegationState::Offered => format!("Not taken up yet; the offer lapses on {end}."),
            DelegationState::Active => format!("Ends on {end}."),
            DelegationState::Completed => "The job is done.".to_owned(),
            DelegationState::Expired | DelegationState::Withdrawn => "Its time ran out.".to_owned(),
        };
    };
    let how = match withdrawn.cause {
        _ if stopped => "Stopped with the agent above it",
        Cause::Person => "You withdrew it",
        Cause::Agent => "An agent withdrew it",
        Cause::Operator => "An operator of this server withdrew it",
        Cause::Amendment => "Withdrawn, as it did not fit a change that you approved,",
        Cause::Replay => "Withdrawn for safety, as a one-time secret was used twice,",
        Cause::Restore => "Withdrawn for safety, as the server was restored from a backup,",
    };
    format!("{how} on {}.", when(withdrawn.at))
}

/// A completed grant can still be amended, so it can still be withdrawn.
pub fn withdraw_route(
    delegation: &Delegation,
    state: DelegationState,
    now: Timestamp,
) -> Option<String> {
    let amendable = delegation.origin == Origin::Consent && state == DelegationState::Completed;
    (is_live(state) || amendable && now < delegation.expires_at())
        .then(|| format!("/account/withdraw/{}", delegation.id()))
}
