//! What else a person should know before answering: what is already granted, used or unknown.

use jiff::Timestamp;

use crate::app::App;
use crate::authority::consent::View;
use crate::error::Result;
use crate::grant::{Chain, PersonId, Policy};
use crate::pages::account::GrantList;
use crate::pages::account::allowance::Effects;
use crate::pages::view::{Notice, Tone, counted, grant_route, names};
use crate::pages::visit::Frame;
use crate::present::Draft;
use crate::store::listings::{self, Unsettled};
use crate::terms::inert;

/// The most unknown attempts that are counted.
const COUNTED: u32 = 100;
/// How many pages of live grants are searched for an overlap.
const SEARCHED: usize = 4;
/// How many overlaps or attempts are listed.
pub const LISTED: usize = 5;

pub struct Context {
    /// The person's other live grants.
    live: Vec<Chain>,
    /// How many attempts have an unknown outcome, in any grant.
    unknown: usize,
    /// For an amendment, those of its grant.
    pub effects: Effects,
}

impl Context {
    pub async fn load(app: &App, view: &View, person: PersonId) -> Result<Self> {
        let (mut live, mut before) = (Vec::new(), None);
        for _ in 0..SEARCHED {
            let GrantList { roots, next } = GrantList::load(app, person, true, before).await?;
            live.extend(roots);
            before = next;
            if before.is_none() {
                break;
            }
        }
        live.retain(|chain| Some(chain.grant.id) != view.request.amends);
        let effects = match &view.current {
            Some(chain) => Effects::load(app, chain).await?,
            None => Effects::default(),
        };
        let (mut db, now) = (app.store.read().await?, app.clock.now());
        let unknown = listings::unsettled(&mut db, person, Unsettled::Unknown, None, COUNTED, now);
        Ok(Self {
            live,
            unknown: unknown.await?.len(),
            effects,
        })
    }

    /// Grants never merge, so two for the same job can both be used.
    pub fn overlaps(
        &self,
        frame: &Frame,
        asked: &[&Draft],
        policy: &Policy,
        now: Timestamp,
    ) -> Option<Notice> {
        let name = names(policy);
        let overlapping = self.live.iter().filter_map(|chain| {
            let held = chain.held(policy, now);
            let same = held.iter().find(|entry| {
                asked
                    .iter()
                    .any(|draft| draft.ty().name() == entry.ty().name())
            })?;
            let text = format!(
                "{}, by {}: “{}”",
                same.ty().label(),
                name(&chain.grant.agent),
                inert(same.task())
            );
            Some(frame.link(text, &grant_route(chain.grant.id)))
        });
        let links: Vec<_> = overlapping.collect();
        let count = counted(links.len() as u64, "live grant", "live grants");
        (!links.is_empty()).then(|| {
            (Tone::Note.notice(format!("You already have {count} of this kind")))
                .saying("Each has its own limits, so the same thing could be done, and paid for, twice.")
                .linking(links.into_iter().take(LISTED))
        })
    }

    pub fn unknowns(&self, frame: &Frame) -> Option<Notice> {
        let count = match self.unknown as u64 {
            many if many >= COUNTED.into() => "Many earlier attempts have".to_owned(),
            few => counted(few, "earlier attempt has", "earlier attempts have"),
        };
        (self.unknown > 0).then(|| {
            (Tone::Warning.notice(format!("{count} an unknown outcome")))
                .saying("What an agent tried may have gone through. Check before you allow the same again.")
                .linking([frame.link("See what is unknown", "/account#unknown")])
        })
    }
}
