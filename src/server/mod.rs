//! The running server: its routes, its listener and its background work.

mod connections;
pub mod jobs;
mod webhook;

use std::sync::Arc;

use axum::routing::get;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::app::App;
use crate::error::{Code, Result};
use crate::oauth::metadata::{self, WELL_KNOWN};
use crate::web::{Router, State};
use crate::{gate, oauth, pages};

/// Serves until `stop` is cancelled, then finishes the requests that are under way.
pub async fn serve(
    app: Arc<App>,
    listener: TcpListener,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    let jobs = jobs::run(app.clone(), stop.clone());
    tokio::join!(connections::accept(listener, router(app), stop), jobs);
    Ok(())
}

fn router(app: Arc<App>) -> axum::Router {
    let health = || {
        Router::new()
            .route("/healthz", get("ok\n"))
            .route("/readyz", get(ready))
    };
    let routes = health()
        .merge(oauth::routes())
        .merge(gate::routes())
        .merge(pages::routes());
    let prefix = app.config.path("");
    let routes = if prefix.is_empty() {
        routes
    } else {
        health().nest(&prefix, routes)
    };
    routes
        .route(&format!("{WELL_KNOWN}{prefix}"), get(metadata::document))
        .method_not_allowed_fallback(async || {
            Code::MethodNotAllowed.because("see the `Allow` header")
        })
        .fallback(async || Code::NotFound.because("there is nothing at this address"))
        .with_state(app)
}

async fn ready(app: State) -> Result<&'static str> {
    app.store.policy().await?;
    Ok("ok\n")
}
