//! Reading the audit trail, a piece at a time.

use jiff::Timestamp;
use serde::Deserialize;
use utoipa::IntoParams;

use super::within;
use crate::app::App;
use crate::authority::people;
use crate::error::Result;
use crate::grant::{Event, EventId, GrantId, PersonId};
use crate::store::admin;

const PIECE: u32 = 500;

#[derive(Default, Deserialize, IntoParams, clap::Args)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Which {
    /// Only events that follow the one with this id
    #[arg(long, value_name = "ID")]
    #[param(value_type = Option<String>, format = Uuid)]
    pub after: Option<EventId>,
    /// Only events from this time on, as in 2027-01-08T00:00:00Z
    #[arg(long, value_name = "TIME")]
    #[param(value_type = Option<String>, format = DateTime)]
    pub since: Option<Timestamp>,
    /// Only events about this person, by name or id
    #[arg(long = "user", value_name = "NAME")]
    pub person: Option<String>,
    /// Only events about this agent
    #[arg(long, value_name = "ID")]
    pub agent: Option<String>,
    /// Only events about this grant
    #[arg(long, value_name = "ID")]
    #[param(value_type = Option<String>, format = Uuid)]
    pub grant: Option<GrantId>,
    /// Stop after this many events
    #[arg(long, value_name = "N")]
    #[param(minimum = 1, maximum = 1000000000)]
    pub limit: Option<u32>,
}

/// A place in the trail. It holds no connection between pieces, so a slow reader blocks nobody.
pub struct Trail {
    which: Which,
    person: Option<PersonId>,
    after: String,
    left: usize,
}

impl Trail {
    pub async fn open(app: &App, which: Which) -> Result<Self> {
        let limit = which
            .limit
            .map(|limit| within("`limit`", limit, 1..=1_000_000_000, ""));
        let left = limit
            .transpose()?
            .map_or(usize::MAX, |limit| limit as usize);
        let mut db = app.store.read().await?;
        let person = match &which.person {
            Some(who) => Some(people::find(&mut db, who).await?.id),
            None => None,
        };
        // An id begins with the millisecond in which it was made.
        let since = which.since.map(|time| {
            let millisecond = time.as_millisecond().max(0);
            format!("{:08x}-{:04x}", millisecond >> 16, millisecond & 0xffff)
        });
        Ok(Self {
            person,
            after: since
                .max(which.after.map(|id| id.to_string()))
                .unwrap_or_default(),
            left,
            which,
        })
    }

    /// The next events, oldest first, or `None` at the end. With a filter, a piece may be empty.
    pub async fn next(&mut self, app: &App) -> Result<Option<Vec<Event>>> {
        if self.left == 0 {
            return Ok(None);
        }
        let mut events = admin::events(&mut app.store.read().await?, &self.after, PIECE).await?;
        let Some(last) = events.last() else {
            return Ok(None);
        };
        self.after = last.id.to_string();
        events.retain(|event| self.wants(event));
        events.truncate(self.left);
        self.left -= events.len();
        Ok(Some(events))
    }

    fn wants(&self, event: &Event) -> bool {
        let Which {
            since,
            agent,
            grant,
            ..
        } = &self.which;
        since.is_none_or(|since| since <= event.at)
            && (self.person.is_none() || event.person == self.person)
            && (agent.is_none() || event.agent == *agent)
            && (grant.is_none() || event.grant_id == *grant)
    }
}
