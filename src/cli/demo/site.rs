//! The planner's own web site: it sends the person off to consent, and shows what came of it.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::{Result, bail};
use askama::Template;
use axum::Router;
use axum::extract::{Path, RawQuery, State};
use axum::http::StatusCode;
use axum::http::header::CACHE_CONTROL;
use axum::response::{self, Html, IntoResponse, Response};
use axum::routing::get;
use tokio::sync::Mutex;

use super::story::{Ending, Mark, Page, Story, say};
use super::trip::{Progress, Trip, Unconfirmed};
use crate::client::{Agent, Error, Redirect};

/// How many requests are remembered, answered or not.
const KEPT: usize = 32;

pub struct Site {
    planner: Agent,
    trip: Trip,
    callback: String,
    /// Locked while a story runs, because stories change the hotel's prices.
    visits: Mutex<VecDeque<Visit>>,
}

struct Visit {
    redirect: Redirect,
    story: Story,
    grant: Option<String>,
    stage: Stage,
    /// The browser has been shown how the story ended.
    is_seen: bool,
}

enum Stage {
    /// The person has yet to come back from the consent page.
    Asked,
    Waiting(Box<Unconfirmed>),
    /// With whether every step went as promised.
    Ended(Ending, Result<()>),
}

impl Site {
    pub fn new(planner: Agent, trip: Trip, url: &str) -> Self {
        Self {
            planner,
            trip,
            callback: format!("{url}/callback"),
            visits: Mutex::default(),
        }
    }

    pub fn router(self: Arc<Self>) -> Router {
        Router::new()
            .route(
                "/",
                get(async |State(site): State<Arc<Self>>| respond(site.home().await)),
            )
            .route(
                "/again",
                get(async |State(site): State<Arc<Self>>| respond(site.ask().await)),
            )
            .route("/callback", get(callback))
            .route("/story/{state}", get(story))
            .with_state(self)
    }

    /// How the latest story ended.
    pub async fn verdict(&self) -> Result<()> {
        match self.visits.lock().await.pop_back().map(|visit| visit.stage) {
            Some(Stage::Ended(_, verdict)) => verdict,
            _ => bail!("the browser never came back to the planner"),
        }
    }

    /// The server's pages link here. Someone whose story is under way, or who pressed Approve twice
    /// and so missed its page, gets that story. Anyone else starts a new one.
    async fn home(&self) -> Result<response::Redirect> {
        let is_unseen = |visit: &&Visit| !visit.is_seen && !matches!(visit.stage, Stage::Asked);
        let unseen = self
            .visits
            .lock()
            .await
            .back()
            .filter(is_unseen)
            .map(Visit::page);
        match unseen {
            Some(page) => Ok(page),
            None => self.ask().await,
        }
    }

    async fn ask(&self) -> Result<response::Redirect> {
        let redirect = self
            .planner
            .ask([self.trip.entry()?])
            .by_redirect(&self.callback)
            .await?;
        let response = response::Redirect::to(redirect.url());
        let mut visits = self.visits.lock().await;
        if visits.len() == KEPT {
            visits.pop_front();
        }
        visits.push_back(Visit {
            redirect,
            story: Story::default(),
            grant: None,
            stage: Stage::Asked,
            is_seen: false,
        });
        Ok(response)
    }

    /// Runs the story for a callback, once: a code that is used twice withdraws its grant.
    async fn answer(&self, query: &str) -> Result<response::Redirect> {
        let mut visits = self.visits.lock().await;
        let Some(visit) = visits
            .iter_mut()
            .find(|visit| visit.redirect.is_answered_by(query))
        else {
            return Ok(response::Redirect::to("/"));
        };
        if matches!(visit.stage, Stage::Asked) {
            visit.story.chapter(
                "You decide",
                "The planner asks for one bounded job, and you can only make it smaller.",
            );
            let progress = async {
                let mandate = self.planner.finish(&visit.redirect, query).await?;
                visit.grant = Some(mandate.grant_id().to_owned());
                self.trip.run(&mandate, &mut visit.story).await
            };
            let progress = progress.await;
            visit.note(progress);
        }
        Ok(visit.page())
    }

    /// The page of a story. One that waits for the person first looks whether they have answered.
    async fn tell(&self, state: &str) -> Result<Response> {
        let mut visits = self.visits.lock().await;
        let Some(visit) = visits
            .iter_mut()
            .find(|visit| visit.redirect.state() == state)
        else {
            return Ok(response::Redirect::to("/").into_response());
        };
        match std::mem::replace(&mut visit.stage, Stage::Asked) {
            Stage::Waiting(waiting) => {
                let progress = self.trip.resume(*waiting, &mut visit.story).await;
                visit.note(progress);
            }
            stage => visit.stage = stage,
        }
        let (ending, approval_url) = match &visit.stage {
            Stage::Asked => return Ok(response::Redirect::to("/").into_response()),
            Stage::Ended(ending, _) => (ending.clone(), None),
            Stage::Waiting(waiting) => {
                let ending = Ending {
                    headline: "The booking waits for you".into(),
                    summary: "The planner has chosen a room. It cannot book until you approve."
                        .into(),
                };
                (ending, Some(waiting.approval_url.as_str()))
            }
        };
        visit.is_seen = approval_url.is_none();
        let account_url = format!("{}/account", self.trip.issuer.url());
        let page = Page {
            ending,
            story: &visit.story,
            receipt_url: (visit.grant.as_ref())
                .map(|id| format!("{account_url}/grants/{id}/receipt")),
            account_url,
            approval_url,
        };
        // So that Back, from the approval's page, asks again.
        Ok(([(CACHE_CONTROL, "no-store")], Html(page.render()?)).into_response())
    }
}

impl Visit {
    fn page(&self) -> response::Redirect {
        response::Redirect::to(&format!("/story/{}", self.redirect.state()))
    }

    fn note(&mut self, progress: Result<Progress>) {
        self.stage = match progress {
            Ok(Progress::Waiting(waiting)) => Stage::Waiting(waiting),
            Ok(Progress::Ended(ending)) => Stage::Ended(ending, Ok(())),
            Err(error) => {
                let cause = match error.downcast_ref() {
                    Some(Error::InvalidDetails(_)) => {
                        "you did not allow a helper or its work".into()
                    }
                    _ => format!("{error:#}").replace('`', ""),
                };
                let line = format!(
                    "The story ends here, because {}.",
                    cause.trim_end_matches('.')
                );
                self.story.line(Mark::Stopped, line);
                Stage::Ended(early_ending(&error), Err(error))
            }
        };
        if let Stage::Ended(ending, _) = &self.stage {
            say(format_args!("\n{}. {}", ending.headline, ending.summary));
        }
    }
}

/// A person who denies, unticks or tightens can end the story early, and that is no fault.
fn early_ending(error: &anyhow::Error) -> Ending {
    let (headline, summary) = match error.downcast_ref() {
        Some(Error::Denied) => (
            "You said no",
            "The planner got no token, and nothing was done.",
        ),
        Some(Error::Refused(_) | Error::InvalidDetails(_) | Error::Ended(_)) => (
            "Your limits held",
            "The planner needed something that you did not allow, so it stopped.",
        ),
        _ => (
            "The demo went wrong",
            "A step did not end as it should. The last line below says why.",
        ),
    };
    Ending {
        headline: headline.into(),
        summary: summary.into(),
    }
}

async fn callback(State(site): State<Arc<Site>>, RawQuery(query): RawQuery) -> Response {
    to_the_end(async move { site.answer(&query.unwrap_or_default()).await }).await
}

async fn story(State(site): State<Arc<Site>>, Path(state): Path<String>) -> Response {
    to_the_end(async move { site.tell(&state).await }).await
}

/// Runs `work` in its own task, so that a reload does not cut a story short.
async fn to_the_end<R: IntoResponse + Send + 'static>(
    work: impl Future<Output = Result<R>> + Send + 'static,
) -> Response {
    respond(
        tokio::spawn(work)
            .await
            .unwrap_or_else(|error| Err(error.into())),
    )
}

fn respond(result: Result<impl IntoResponse>) -> Response {
    result
        .map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}")))
        .into_response()
}
