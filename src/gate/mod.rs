//! The JSON APIs: the gate for services, and status, withdrawal and receipts for agents.

mod attempts;
mod delegations;
mod openapi;

use axum::routing::{get, post};

use crate::app::Router;
use crate::web::{ResourceError, any_origin};

type Result = std::result::Result<axum::response::Response, ResourceError>;

pub fn routes() -> Router {
    Router::new()
        .route("/gate/attempts", post(attempts::create).get(attempts::list))
        .route("/gate/attempts/{id}/outcome", post(attempts::outcome))
        .route("/gate/check", any_origin(post(attempts::check)))
        .route(
            "/delegations/{id}",
            any_origin(get(delegations::status).delete(delegations::withdraw)),
        )
        .route(
            "/delegations/{id}/receipt",
            any_origin(get(delegations::receipt)),
        )
        .route("/openapi.json", any_origin(get(openapi::document)))
}

/// The request as its proof must name it. Under an issuer with a path, that path is already removed.
fn target(head: &axum::http::request::Parts) -> crate::identity::proof::Target<'_> {
    crate::identity::proof::Target {
        method: head.method.as_str(),
        route: head.uri.path(),
    }
}
