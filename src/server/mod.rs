//! The running server: its routes, its listeners and its background work.

mod connections;
pub mod jobs;
pub mod log;
mod metrics;
mod request;
mod tls;
mod watchdog;
mod webhook;

use std::sync::Arc;

use axum::routing::get;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

pub use connections::{Role, accept, bind};

use crate::app::{App, Router, State};
use crate::error::{Code, Result};
use crate::oauth::metadata::{self, WELL_KNOWN};
use crate::{gate, oauth, pages};

/// Serves until `stop` is cancelled, then finishes the requests that are under way.
pub async fn serve(
    app: Arc<App>,
    listener: TcpListener,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    let metrics = async {
        let Some(address) = app.config.metrics_listen else {
            return Ok(());
        };
        let listener = bind("metrics_listen", address)?;
        tracing::info!(listen = %listener.local_addr()?, "serving metrics");
        metrics::serve(&app, listener, &stop).await
    };
    let jobs = async {
        jobs::run(app.clone(), stop.clone()).await;
        Ok(())
    };
    let public = accept(&app, Role::Public, listener, router(app.clone()), &stop);
    tokio::try_join!(metrics, public, jobs).map(drop)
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
        .route(
            &format!("{WELL_KNOWN}{prefix}"),
            crate::web::any_origin(get(metadata::document)),
        )
        .method_not_allowed_fallback(async || {
            Code::MethodNotAllowed.because("see the `Allow` header")
        })
        .fallback(pages::not_found)
        .with_state(app)
}

async fn ready(app: State) -> Result<&'static str> {
    app.store.check_health().await?;
    Ok("ok\n")
}
