//! `/delegations`: what the holder of a delegation, or of an ancestor, may see and do.

use axum::extract::Path;
use axum::http::request::Parts;
use axum::response::IntoResponse;

use super::openapi::Failures;
use super::{Result, target};
use crate::app::State;
use crate::authority::{receipt as documents, withdraw};
use crate::identity::client::Caller;
use crate::identity::holder;
use crate::web;
use crate::wire::{Cause, ErrorBody, Receipt, Status, Withdrawal};

const SIGNED: &str = "application/jwt";

/// See a delegation and everything below it, also after it has ended.
#[utoipa::path(
    get, path = "/delegations/{id}", tag = "status", operation_id = "get_delegation",
    params(("id" = String, Path, format = Uuid, description = "The `delegation_id`.")),
    responses(
        (status = 200, body = Status, description = "Its state, entries, allowance, children, attempts and approvals."),
        (status = 404, body = ErrorBody, description = "The caller holds no such delegation."),
        Failures,
    ),
    security(("basic" = []), ("client_token" = [], "proof" = []), ("proof" = [])),
)]
pub async fn status(app: State, Path(id): Path<String>, head: Parts) -> Result {
    let (policy, chain) =
        holder::held(&app.identity, Caller::of(&head), target(&head), &id).await?;
    Ok(documents::status(&app.authority, &policy, chain.leaf())
        .await?
        .into_response())
}

/// Withdraw a delegation and everything below it.
///
/// It may be repeated. It undoes no booking.
#[utoipa::path(
    delete, path = "/delegations/{id}", tag = "status", operation_id = "withdraw_delegation",
    params(("id" = String, Path, format = Uuid, description = "The `delegation_id`.")),
    responses(
        (status = 200, body = Withdrawal, description = "What was stopped, what may still happen and what stands."),
        (status = 404, body = ErrorBody, description = "The caller holds no such delegation."),
        Failures,
    ),
    security(("basic" = []), ("client_token" = [], "proof" = []), ("proof" = [])),
)]
pub async fn withdraw(app: State, Path(id): Path<String>, head: Parts) -> Result {
    let (policy, chain) =
        holder::held(&app.identity, Caller::unlimited(&head), target(&head), &id).await?;
    withdraw::chain(&app.authority, &chain, Cause::Agent).await?;
    Ok(documents::withdrawal(&app.authority, &policy, chain.leaf())
        .await?
        .into_response())
}

/// Get the record of a delegation's branch.
#[utoipa::path(
    get, path = "/delegations/{id}/receipt", tag = "status", operation_id = "get_receipt",
    params(("id" = String, Path, format = Uuid, description = "The `delegation_id`.")),
    responses(
        (
            status = 200, description = "With `Accept: application/jwt`, the receipt is a signed JWT.",
            content((Receipt = "application/json"), (String = "application/jwt")),
        ),
        (status = 404, body = ErrorBody, description = "The caller holds no such delegation."),
        Failures,
    ),
    security(("basic" = []), ("client_token" = [], "proof" = []), ("proof" = [])),
)]
pub async fn receipt(app: State, Path(id): Path<String>, head: Parts) -> Result {
    let (policy, chain) =
        holder::held(&app.identity, Caller::of(&head), target(&head), &id).await?;
    let is_signed = web::accepts(&head.headers, SIGNED);
    Ok(
        documents::receipt(&app.authority, &policy, chain.leaf(), is_signed)
            .await?
            .into_response(),
    )
}
