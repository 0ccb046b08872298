//! `/grants`, `/attempts`, `/keys` and `/audit`.

use axum::body::Body;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use serde::Deserialize;
use utoipa::{OpenApi, ToSchema};

use super::extract::{Admin, Filter, Id, Input};
use super::{created, ok};
use crate::admin::Page;
use crate::admin::audit::{self as trail, Trail};
use crate::admin::grants::{self as granted, Grant, Settlement, WhichAttempts};
use crate::admin::keys::{self as signing, Key};
use crate::authority::document::Document;
use crate::error::{Error, Result};
use crate::web;
use crate::wire::{Attempt, Receipt, Withdrawal};

#[derive(OpenApi)]
#[openapi(paths(
    grants,
    withdraw,
    withdraw_of_person,
    withdraw_of_agent,
    receipt,
    attempts,
    attempt,
    settle,
    keys,
    rotate_key,
    revoke_key,
    audit
))]
pub struct Api;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct KeyRotation {
    /// How long the key is published before it signs.
    #[schema(minimum = 300, maximum = 2592000, default = 86400)]
    notice_seconds: Option<u32>,
}

/// List grants, newest first
#[utoipa::path(get, path = "/grants", params(granted::Which), responses((status = 200, body = Page<Grant>)))]
pub async fn grants(app: Admin, which: Filter<granted::Which>) -> Result<Response> {
    ok(granted::list(&app, &which.0).await)
}

/// Withdraw a grant. It undoes no booking
#[utoipa::path(delete, path = "/grants/{id}", responses((status = 200, body = Withdrawal)))]
pub async fn withdraw(app: Admin, id: Id) -> Result<Document> {
    granted::withdraw(&app, &id.0).await
}

/// Withdraw every grant of a person, who stays enabled
#[utoipa::path(delete, path = "/people/{person}/grants", responses((status = 204)))]
pub async fn withdraw_of_person(app: Admin, who: Id) -> Result<StatusCode> {
    granted::withdraw_of_person(&app, &who.0).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Withdraw all that an agent holds. It stays enabled
#[utoipa::path(delete, path = "/agents/{id}/grants", responses((status = 204)))]
pub async fn withdraw_of_agent(app: Admin, id: Id) -> Result<StatusCode> {
    granted::withdraw_of_agent(&app, &id.0).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Get a grant's receipt, signed if you accept `application/jwt`
#[utoipa::path(get, path = "/grants/{id}/receipt", responses(
    (status = 200, content((Receipt = "application/json"), (String = "application/jwt"))),
))]
pub async fn receipt(app: Admin, id: Id, headers: HeaderMap) -> Result<Document> {
    granted::receipt(&app, &id.0, web::accepts(&headers, "application/jwt")).await
}

/// List attempts whose outcome is unknown, oldest first
#[utoipa::path(get, path = "/attempts", params(WhichAttempts), responses((status = 200, body = Page<Attempt>)))]
pub async fn attempts(app: Admin, which: Filter<WhichAttempts>) -> Result<Response> {
    ok(granted::unknown_attempts(&app, &which.0).await)
}

/// Show an attempt
#[utoipa::path(get, path = "/attempts/{id}", responses((status = 200, body = Attempt)))]
pub async fn attempt(app: Admin, id: Id) -> Result<Response> {
    ok(granted::attempt(&app, &id.0).await)
}

/// Say what became of an attempt that its service never settled
#[utoipa::path(post, path = "/attempts/{id}/settle", request_body = Settlement, responses((status = 200, body = Attempt)))]
pub async fn settle(app: Admin, id: Id, said: Input<Settlement>) -> Result<Response> {
    ok(granted::settle(&app, &id.0, said.0).await)
}

/// List the signing keys
#[utoipa::path(get, path = "/keys", responses((status = 200, body = Page<Key>)))]
pub async fn keys(app: Admin) -> Result<Response> {
    ok(signing::list(&app).await.map(Page::from))
}

/// Revoke a stolen signing key
#[utoipa::path(delete, path = "/keys/{kid}", params(("kid" = String, Path)), responses((status = 200, body = Key)))]
pub async fn revoke_key(app: Admin, kid: Id) -> Result<Response> {
    ok(signing::revoke(&app, &kid.0).await)
}

/// Publish a new signing key
#[utoipa::path(post, path = "/keys", request_body = KeyRotation, responses((status = 201, body = Key)))]
pub async fn rotate_key(app: Admin, how: Input<KeyRotation>) -> Result<Response> {
    created(signing::rotate(&app, how.0.notice_seconds).await)
}

/// Stream the audit trail as JSON Lines, oldest first
///
/// If the database fails on the way, the connection is cut, so a whole response is a whole trail.
#[utoipa::path(get, path = "/audit", params(trail::Which), responses(
    (status = 200, body = String, content_type = "application/jsonl"),
))]
pub async fn audit(app: Admin, which: Filter<trail::Which>) -> Result<Response> {
    let trail = Trail::open(&app, which.0).await?;
    let pieces = futures_util::stream::try_unfold((app, trail), |(app, mut trail)| async move {
        let Some(events) = trail.next(&app).await? else {
            return Ok::<_, Error>(None);
        };
        let mut lines = Vec::new();
        for event in &events {
            serde_json::to_writer(&mut lines, event).map_err(Error::internal)?;
            lines.push(b'\n');
        }
        Ok(Some((lines, (app, trail))))
    });
    Ok(web::uncached(
        StatusCode::OK,
        "application/jsonl",
        Body::from_stream(pieces),
    ))
}
