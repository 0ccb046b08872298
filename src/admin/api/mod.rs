//! The admin API. It has a listener of its own, and shares no route with the public one.

mod auth;
mod clients;
mod extract;
mod openapi;
mod people;
mod records;

use std::sync::Arc;

use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::response::Response;
use axum::routing::{delete, get, post, put};
use serde::Serialize;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::app::{App, Router};
use crate::config::Config;
use crate::error::{Code, Result};
use crate::server::{self, Role};
use crate::web;

/// The listener that `[admin]` asks for, if any.
pub fn bind(config: &Config) -> anyhow::Result<Option<TcpListener>> {
    let Some(admin) = &config.admin else {
        return Ok(None);
    };
    let listener = server::bind("admin.listen", admin.listen)?;
    tracing::info!(listen = %listener.local_addr()?, "serving the admin API");
    if config.tls.is_none() && !admin.listen.ip().is_loopback() {
        tracing::warn!(
            "without [tls], admin tokens cross the network in the clear; keep `admin.listen` private"
        );
    }
    Ok(Some(listener))
}

/// Serves until `stop` is cancelled.
pub async fn serve(
    app: &Arc<App>,
    listener: TcpListener,
    stop: &CancellationToken,
) -> anyhow::Result<()> {
    let router = routes()
        .route_layer(from_fn_with_state(app.clone(), auth::require))
        .route("/openapi.json", get(openapi::document))
        .method_not_allowed_fallback(async || {
            Code::MethodNotAllowed.because("see the `Allow` header")
        })
        .fallback(async || {
            Code::NotFound.because("there is nothing at this address; see /openapi.json")
        })
        .with_state(app.clone());
    server::accept(app, Role::Admin, listener, router, stop).await
}

fn routes() -> Router {
    use clients::{agents, services};

    Router::new()
        .route("/people", get(people::list).post(people::add))
        .route("/people/{person}", get(people::show))
        .route("/people/{person}/disable", post(people::disable))
        .route("/people/{person}/enable", post(people::enable))
        .route("/people/{person}/offboard", post(people::offboard))
        .route("/people/{person}/password", put(people::set_password))
        .route(
            "/people/{person}/grants",
            delete(records::withdraw_of_person),
        )
        .merge(agents::routes())
        .route("/agents/{id}/grants", delete(records::withdraw_of_agent))
        .merge(services::routes())
        .route("/grants", get(records::grants))
        .route("/grants/{id}", delete(records::withdraw))
        .route("/grants/{id}/receipt", get(records::receipt))
        .route("/attempts", get(records::attempts))
        .route("/attempts/{id}", get(records::attempt))
        .route("/attempts/{id}/settle", post(records::settle))
        .route("/keys", get(records::keys).post(records::rotate_key))
        .route("/keys/{kid}", delete(records::revoke_key))
        .route("/audit", get(records::audit))
}

fn ok(result: Result<impl Serialize>) -> Result<Response> {
    Ok(web::json(StatusCode::OK, &result?))
}

fn created(result: Result<impl Serialize>) -> Result<Response> {
    Ok(web::json(StatusCode::CREATED, &result?))
}
