//! A grant's agents as a picture: who handed what to whom.

use jiff::Timestamp;

use super::allowance::{spendable, usable};
use super::ceiling::taken_by_ceilings;
use crate::grant::branch::Node;
use crate::grant::{Branch, Chain, Link, Origin, Policy};
use crate::pages::view::{Badge, Notice, Tone, Who, names, when};
use crate::pages::visit::Frame;
use crate::present::{Wording, amounts};
use crate::wire::{Cause, DelegationState, Withdrawn};

/// The most agents in one picture. Those that can still act come first.
const DRAWN: usize = 200;

/// The nodes in the order of the page. A template cannot recurse, so each says how it nests.
pub struct Tree {
    pub twigs: Vec<Twig>,
    /// How many did not fit.
    pub omitted: usize,
    /// What ceilings take from these agents, and by which settings.
    pub ceilings: Vec<Notice>,
}

pub struct Twig {
    pub who: Who,
    pub role: String,
    pub state: Badge,
    pub is_live: bool,
    /// It ended because something above it was withdrawn.
    pub is_stopped: bool,
    pub ending: String,
    /// What it can still do, and the money that it can still spend.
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
    pub fn of(branch: &Branch, frame: &Frame, policy: &Policy) -> Self {
        let mut tree = Self {
            twigs: Vec::new(),
            omitted: branch.omitted_delegations,
            ceilings: Vec::new(),
        };
        tree.add(
            &branch.top,
            &mut branch.chain.clone(),
            frame,
            policy,
            branch.now,
        );
        tree
    }

    /// `chain` leads to `node`.
    fn add(
        &mut self,
        node: &Node,
        chain: &mut Chain,
        frame: &Frame,
        policy: &Policy,
        now: Timestamp,
    ) {
        if self.twigs.len() >= DRAWN {
            self.omitted += size(node);
            return;
        }
        let opens = !node.children.is_empty() && self.twigs.len() + 1 < DRAWN;
        self.twigs.push(Twig {
            opens,
            ..Twig::of(chain, policy, now)
        });
        for notice in taken_by_ceilings(chain, frame, policy, now) {
            if !self.ceilings.contains(&notice) {
                self.ceilings.push(notice);
            }
        }
        let mut children: Vec<_> = node.children.iter().collect();
        children.sort_by_key(|child| !is_live(child.state));
        for child in children {
            chain.links.push(Link {
                node: child.delegation.clone(),
                ledger: child.ledger.clone(),
            });
            self.add(child, chain, frame, policy, now);
            chain.links.pop();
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

impl Twig {
    /// For the leaf of `chain`.
    pub fn of(chain: &Chain, policy: &Policy, now: Timestamp) -> Self {
        let (delegation, state, names) = (chain.leaf(), chain.state(now), names(policy));
        let since = when(delegation.created_at);
        Self {
            who: Who::of(policy, delegation.agent()),
            role: match delegation.origin {
                Origin::Consent => "You granted this".to_owned(),
                Origin::Narrowing => "The same agent, holding less".to_owned(),
                Origin::Handoff => format!("Helper since {since}"),
            },
            state: badge(chain, now),
            is_live: is_live(state),
            is_stopped: state == DelegationState::Withdrawn && is_stopped(chain),
            ending: ending(chain, now),
            may: may(chain, policy, now),
            entries: (delegation.entries.iter())
                .map(|entry| Wording::of(entry, &names))
                .collect(),
            withdraw: withdraw_route(chain, now),
            withdrawn: chain.withdrawn(now),
            opens: false,
            closes: 0,
        }
    }

    /// The agent's own words for its first task.
    pub fn task(&self) -> Option<&str> {
        self.entries.iter().find_map(|words| words.task.as_deref())
    }
}

fn may(chain: &Chain, policy: &Policy, now: Timestamp) -> String {
    let (entries, mut labels, mut left) = (&chain.leaf().entries, Vec::new(), Vec::new());
    if !is_live(chain.state(now)) {
        for entry in entries {
            labels.extend(entry.actions().iter().map(|a| entry.ty().action_label(a)));
        }
        return format!("Was allowed: {}", labels.join(" · "));
    }
    for entry in entries {
        let usable = usable(chain, entry, policy, now);
        left.extend(spendable(chain, entry, &usable));
        labels.extend(usable.iter().map(|action| action.label.as_str()));
    }
    match (labels.join(" · "), left.is_empty()) {
        (actions, _) if actions.is_empty() => {
            "Its limits and ceilings now leave it nothing that it may do.".to_owned()
        }
        (actions, true) => format!("May: {actions}"),
        (actions, false) => format!("May: {actions}. {} left.", amounts(&left)),
    }
}

/// Whether the leaf of `chain` ended because something above it was withdrawn.
fn is_stopped(chain: &Chain) -> bool {
    let (own, parent) = (chain.leaf().withdrawn, chain.links.iter().rev().nth(1));
    // Format 1 gave every delegation of a branch a copy of the mark.
    own.is_none() || parent.is_some_and(|parent| parent.node.withdrawn == own)
}

pub fn badge(chain: &Chain, now: Timestamp) -> Badge {
    match chain.state(now) {
        DelegationState::Offered => Tone::Note.badge("Offered"),
        DelegationState::Active => Tone::Note.badge("Live"),
        DelegationState::Completed => Tone::Good.badge("Completed"),
        DelegationState::Expired => Tone::Plain.badge("Expired"),
        DelegationState::Withdrawn if is_stopped(chain) => Tone::Plain.badge("Stopped"),
        DelegationState::Withdrawn => Tone::Plain.badge("Withdrawn"),
    }
}

/// How the leaf of `chain` ended, or when it will.
pub fn ending(chain: &Chain, now: Timestamp) -> String {
    let end = when(chain.leaf().live_until());
    let withdrawn = match (chain.state(now), chain.withdrawn(now)) {
        (DelegationState::Withdrawn, Some(withdrawn)) => withdrawn,
        (DelegationState::Offered, _) => {
            return format!("Not taken up yet; the offer lapses on {end}.");
        }
        (DelegationState::Active, _) => return format!("Ends on {end}."),
        (DelegationState::Completed, _) => return "The job is done.".to_owned(),
        (DelegationState::Expired | DelegationState::Withdrawn, _) => {
            return "Its time ran out.".to_owned();
        }
    };
    let how = match withdrawn.cause {
        _ if is_stopped(chain) => "Stopped with the agent above it",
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
pub fn withdraw_route(chain: &Chain, now: Timestamp) -> Option<String> {
    let (leaf, state) = (chain.leaf(), chain.state(now));
    let amendable =
        leaf.origin == Origin::Consent && !chain.is_withdrawn() && now < leaf.expires_at();
    (is_live(state) || amendable).then(|| format!("/account/withdraw/{}", leaf.id()))
}
