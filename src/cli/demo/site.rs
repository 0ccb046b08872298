//! The planner's own web site: it sends the person off to consent, and shows what came of it.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::{Context, Result};
use askama::Template;
use axum::Router;
use axum::extract::{Path, RawQuery, State};
use axum::http::StatusCode;
use axum::response::{self, Html, IntoResponse, Response};
use axum::routing::get;
use tokio::sync::Mutex;

use super::story::{Ending, Mark, Page, Story, say};
use super::trip::Trip;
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
    /// The page, and whether every step went as promised.
    told: Option<(String, Result<()>)>,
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
                get(async |State(site): State<Arc<Self>>| respond(site.ask().await)),
            )
            .route("/callback", get(callback))
            .route("/story/{state}", get(story))
            .with_state(self)
    }

    /// How the latest story ended.
    pub async fn verdict(&self) -> Result<()> {
        let told = self
            .visits
            .lock()
            .await
            .pop_back()
            .and_then(|visit| visit.told);
        told.context("the browser never came back to the planner")?
            .1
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
            told: None,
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
        if visit.told.is_none() {
            visit.told = Some(self.tell(&visit.redirect, query).await?);
        }
        Ok(response::Redirect::to(&format!(
            "/story/{}",
            visit.redirect.state()
        )))
    }

    async fn tell(&self, redirect: &Redirect, query: &str) -> Result<(String, Result<()>)> {
        let account_url = format!("{}/account", self.trip.issuer.url());
        let (mut story, mut receipt_url) = (Story::default(), None);
        story.chapter(
            "You decide",
            "The planner asks for one bounded job, and you can only make it smaller.",
        );
        let outcome = async {
            let mandate = self.planner.finish(redirect, query).await?;
            receipt_url = Some(format!(
                "{account_url}/grants/{}/receipt",
                mandate.grant_id()
            ));
            self.trip.run(&mandate, &mut story).await
        };
        let (ending, verdict) = match outcome.await {
            Ok(ending) => (ending, Ok(())),
            Err(error) => {
                let ending = early_ending(&error);
                let cause = match error.downcast_ref() {
                    Some(Error::InvalidDetails(_)) => {
                        "you did not allow a helper or its work".into()
                    }
                    _ => format!("{error:#}"),
                };
                story.line(
                    Mark::Stopped,
                    format!("The story ends here, because {cause}."),
                );
                (ending, Err(error))
            }
        };
        say(format_args!("\n{}. {}", ending.headline, ending.summary));
        Ok((
            Page {
                ending,
                story: &story,
                account_url,
                receipt_url,
            }
            .render()?,
            verdict,
        ))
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
    // In its own task, so that a reload does not cut the story short.
    let answer = tokio::spawn(async move { site.answer(&query.unwrap_or_default()).await });
    respond(answer.await.unwrap_or_else(|error| Err(error.into())))
}

async fn story(State(site): State<Arc<Site>>, Path(state): Path<String>) -> Response {
    let visits = site.visits.lock().await;
    let visit = visits.iter().find(|visit| visit.redirect.state() == state);
    match visit.and_then(|visit| visit.told.as_ref()) {
        Some((page, _)) => Html(page.clone()).into_response(),
        None => response::Redirect::to("/").into_response(),
    }
}

fn respond(result: Result<impl IntoResponse>) -> Response {
    result
        .map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}")))
        .into_response()
}
