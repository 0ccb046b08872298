//! A node of a grant's tree: an agent, a key and entries.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{DelegationId, GrantId, Stamp, TokenKey};
use crate::clock::Seconds;
use crate::jose::Thumbprint;
use crate::terms::Entry;
use crate::wire::Withdrawn;

/// How long a handoff waits to be redeemed, in seconds.
pub const HANDOFF_LIFE: i64 = 300;

#[derive(Clone)]
pub struct Delegation {
    pub grant: GrantId,
    pub path: Path,
    /// The consented agent, then one more for each handoff. The last holds this delegation.
    pub actors: Vec<String>,
    pub origin: Origin,
    /// The access token that it was exchanged from. Revoking that withdraws it.
    pub source: Option<TokenKey>,
    /// Absent until it is first redeemed, unless the parent named it.
    pub key: Option<Thumbprint>,
    pub entries: Vec<Entry>,
    pub created_at: Timestamp,
    /// When a narrowing's only token ends, or an unredeemed handoff does.
    pub lapses_at: Option<Timestamp>,
    /// It has led to something that the receipt must show, so it outlasts its lapse.
    pub kept: bool,
    /// When its own ledger last came to complete each entry, by id. Format 1 did not note that.
    pub completions: BTreeMap<String, Stamp>,
    /// On a root: the helpers from which the person has withdrawn work. Nothing more can be handed
    /// to them anywhere in the grant.
    pub barred: Vec<String>,
    pub withdrawn: Option<Mark>,
}

/// What a withdrawal leaves on the top of its branch.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    #[serde(flatten)]
    pub how: Withdrawn,
    /// Whatever was completed before this stays so. Format 1 has none, and reads as withdrawn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stamp: Option<Stamp>,
    /// The branch was completed, and stays so even if an amendment reopens the grant above it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub completed: bool,
}

impl From<Withdrawn> for Mark {
    fn from(how: Withdrawn) -> Self {
        Self {
            how,
            stamp: Some(Stamp::generate()),
            completed: false,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Consent,
    /// The same agent, holding less.
    Narrowing,
    Handoff,
}

impl Delegation {
    pub fn root(grant: GrantId, agent: &str, entries: Vec<Entry>, now: Timestamp) -> Self {
        Self {
            grant,
            path: Path(vec![DelegationId::generate()]),
            actors: vec![agent.to_owned()],
            origin: Origin::Consent,
            source: None,
            key: None,
            entries,
            created_at: now,
            lapses_at: None,
            kept: true,
            completions: BTreeMap::new(),
            barred: Vec::new(),
            withdrawn: None,
        }
    }

    /// A child for the same agent, which ends with the one token that it is made for.
    pub fn narrowed(&self, entries: Vec<Entry>, ends: Timestamp, now: Timestamp) -> Self {
        Self {
            grant: self.grant,
            path: Path([&self.path.0[..], &[DelegationId::generate()]].concat()),
            actors: self.actors.clone(),
            origin: Origin::Narrowing,
            source: None,
            key: None,
            entries,
            created_at: now,
            lapses_at: Some(ends),
            kept: false,
            completions: BTreeMap::new(),
            barred: Vec::new(),
            withdrawn: None,
        }
    }

    /// A child for another agent, which lapses unless it is redeemed.
    pub fn handed_to(&self, agent: &str, entries: Vec<Entry>, now: Timestamp) -> Self {
        let mut child = self.narrowed(entries, now.plus(HANDOFF_LIFE), now);
        child.origin = Origin::Handoff;
        child.actors.push(agent.to_owned());
        child
    }

    /// Notes that one of its entries has just been completed.
    pub fn stamp_completion(&mut self, entry: &str) {
        self.completions.insert(entry.to_owned(), Stamp::generate());
    }

    pub fn id(&self) -> DelegationId {
        self.path.last()
    }

    pub fn agent(&self) -> &str {
        self.actors.last().map_or("", String::as_str)
    }

    pub fn entry(&self, id: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.id() == id)
    }

    /// When the last of its entries expires.
    pub fn expires_at(&self) -> Timestamp {
        self.entries
            .iter()
            .map(Entry::expires_at)
            .max()
            .unwrap_or(self.created_at)
    }

    /// When it ends, if nobody acts.
    pub fn live_until(&self) -> Timestamp {
        self.expires_at()
            .min(self.lapses_at.unwrap_or(Timestamp::MAX))
    }

    /// When its row may go. A lapsed handoff stays an hour, so that its parent can see what happened.
    pub fn forget_at(&self) -> Option<Timestamp> {
        let grace = match self.origin {
            Origin::Handoff => 3600,
            Origin::Consent | Origin::Narrowing => 0,
        };
        self.lapses_at
            .filter(|_| !self.kept)
            .map(|lapse| lapse.plus(grace))
    }

    /// Whether this is still no wider than `parent`, after an amendment has changed the parent.
    pub fn fits_under(&self, parent: &Self) -> bool {
        self.entries.iter().all(|entry| {
            parent
                .entry(entry.id())
                .is_some_and(|above| match self.origin {
                    Origin::Handoff => entry.within_hop_of(above, self.agent()),
                    Origin::Consent | Origin::Narrowing => entry.fits_inside(above),
                })
        })
    }
}

/// The ids from a grant's root down to one delegation; never empty.
///
/// As text they are joined by `/`, so a whole branch is one range of an index.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Path(Vec<DelegationId>);

impl Path {
    pub fn of_root(root: DelegationId) -> Self {
        Self(vec![root])
    }

    pub fn ids(&self) -> &[DelegationId] {
        &self.0
    }

    pub fn last(&self) -> DelegationId {
        self.0[self.0.len() - 1]
    }

    /// Whether this is `top` or lies below it.
    pub fn is_within(&self, top: &Self) -> bool {
        self.0.starts_with(&top.0)
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0[0].fmt(f)?;
        self.0[1..].iter().try_for_each(|id| write!(f, "/{id}"))
    }
}

impl FromStr for Path {
    type Err = uuid::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.split('/')
            .map(str::parse)
            .collect::<Result<_, _>>()
            .map(Self)
    }
}

impl From<Path> for String {
    fn from(path: Path) -> Self {
        path.to_string()
    }
}

impl TryFrom<String> for Path {
    type Error = uuid::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}
