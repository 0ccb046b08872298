//! What else a person should know before answering: what is already granted, used or unknown.

use jiff::Timestamp;

use crate::app::App;
use crate::authority::consent::View;
use crate::authority::status;
use crate::error::Result;
use crate::grant::{Attempt, Chain, PersonId, Policy};
use crate::pages::view::{Notice, Tone, counted, grant_route, names};
use crate::pages::visit::Frame;
use crate::present::Draft;
use crate::store::attempts;
use crate::store::grants::{self, Filter};
use crate::terms::inert;

/// How many of the newest live grants are searched for an overlap.
const SEARCHED: u32 = 100;
/// How many overlaps or attempts are listed.
pub const LISTED: usize = 5;

pub struct Context {
    /// The person's other live grants.
    live: Vec<Chain>,
    /// In any grant.
    pub unknown: Vec<Attempt>,
    /// For an amendment: the grant's effects that happened or still may, oldest first.
    pub standing: Vec<Attempt>,
}

impl Context {
    pub async fn load(app: &App, view: &View, person: PersonId) -> Result<Self> {
        let (mut db, now) = (app.store.read().await?, app.clock.now());
        let filter = Filter {
            person,
            open: Some(true),
            before: None,
            limit: SEARCHED,
        };
        let roots = grants::roots(&mut db, filter, now).await?;
        let mut live = db.chains(&roots).await?;
        live.retain(|chain| Some(chain.grant.id) != view.request.amends);
        let unknown = attempts::unknown_of(&mut db, person, now, SEARCHED).await?;
        let mut standing = Vec::new();
        if let Some(chain) = &view.current {
            standing = status::branch(&app.authority, chain.leaf().id())
                .await?
                .attempts;
            standing.retain(|attempt| attempt.is_unsettled() || attempt.stands());
        }
        Ok(Self {
            live,
            unknown,
            standing,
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
        let count = counted(
            self.unknown.len() as u64,
            "earlier attempt has",
            "earlier attempts have",
        );
        (!self.unknown.is_empty()).then(|| {
            (Tone::Warning.notice(format!("{count} an unknown outcome")))
                .saying("What an agent tried may have gone through. Check before you allow the same again.")
                .linking([frame.link("See what is unknown", "/account#unknown")])
        })
    }
}
