//! The JSON APIs: the gate for services, and status, withdrawal and receipts for agents.

mod attempts;
mod delegations;

use axum::routing::{get, post};

use crate::web::{ResourceError, Router};

type Result = std::result::Result<axum::response::Response, ResourceError>;

pub fn routes() -> Router {
    Router::new()
        .route("/gate/attempts", post(attempts::create).get(attempts::list))
        .route("/gate/attempts/{id}/outcome", post(attempts::outcome))
        .route("/gate/check", post(attempts::check))
        .route(
            "/delegations/{id}",
            get(delegations::status).delete(delegations::withdraw),
        )
        .route("/delegations/{id}/receipt", get(delegations::receipt))
}

/// The request as its proof must name it. Under an issuer with a path, that path is already removed.
fn target(head: &axum::http::request::Parts) -> crate::identity::proof::Target<'_> {
    crate::identity::proof::Target {
        method: head.method.as_str(),
        route: head.uri.path(),
    }
}
