//! `/openapi.json`: the gate and status APIs, described from their handlers and wire types.

use axum::response::Response;
use serde_json::json;
use utoipa::openapi::Server;
use utoipa::openapi::security::{ApiKey, ApiKeyValue, Http, HttpAuthScheme, SecurityScheme};
use utoipa::{IntoResponses, OpenApi};

use super::{attempts, delegations};
use crate::app::State;
use crate::web;
use crate::wire::ErrorBody;

#[derive(OpenApi)]
#[openapi(
    info(
        title = "mandated: gate and status",
        description = "Services ask the gate before each operation. Agents follow and withdraw \
            their delegations. No member of a response is `null`: what is unset is left out."
    ),
    tags(
        (name = "gate", description = "Check an operation, reserve its allowance and report what became of it."),
        (name = "status", description = "For the holder of a delegation or of one of its ancestors."),
    ),
    paths(
        attempts::create,
        attempts::list,
        attempts::outcome,
        attempts::check,
        delegations::status,
        delegations::withdraw,
        delegations::receipt,
    ),
    components(schemas(ErrorBody))
)]
struct Api;

/// What any call may answer.
#[derive(IntoResponses)]
#[expect(dead_code, reason = "it only describes responses")]
pub(super) enum Failures {
    /// The request is malformed. `error_description` names the cause.
    #[response(status = 400)]
    Malformed(ErrorBody),
    /// The caller's credentials, token or proof are refused.
    #[response(status = 401)]
    Unauthenticated(ErrorBody),
    /// The database is unreachable. Nothing may be concluded; try again.
    #[response(status = 503)]
    Unavailable(ErrorBody),
}

/// What a call with a body may also answer.
#[derive(IntoResponses)]
#[expect(dead_code, reason = "it only describes responses")]
pub(super) enum BodyFailures {
    /// The body took too long to arrive.
    #[response(status = 408)]
    Slow(ErrorBody),
    /// The body is over the limit.
    #[response(status = 413)]
    Large(ErrorBody),
}

pub async fn document(app: State) -> Response {
    let header = |name, description| {
        SecurityScheme::ApiKey(ApiKey::Header(ApiKeyValue::with_description(
            name,
            description,
        )))
    };
    let mut api = Api::openapi();
    api.servers = Some(vec![Server::new(app.config.url(""))]);
    api.components.get_or_insert_default().add_security_schemes_from_iter([
        ("basic", SecurityScheme::Http(Http::new(HttpAuthScheme::Basic))),
        (
            "client_token",
            header("Authorization", "`DPoP`, a space and a client-credentials token."),
        ),
        (
            "proof",
            header(
                "DPoP",
                "An RFC 9449 proof by the token's key or, from a public agent, by the delegation's key.",
            ),
        ),
    ]);
    web::public(json!(api))
}
