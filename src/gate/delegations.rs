//! `/delegations`: what the holder of a delegation, or of an ancestor, may see and do.

use axum::extract::Path;
use axum::http::StatusCode;
use axum::http::request::Parts;

use super::openapi::Failures;
use super::{Result, target};
use crate::app::State;
use crate::authority::status::{self, RECEIPT_TYPE, off_thread};
use crate::authority::withdraw;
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
    let (_, chain) = holder::held(&app.identity, &head.headers, target(&head), &id).await?;
    let branch = status::branch(&app.authority, chain.leaf().id()).await?;
    Ok(off_thread(move || Ok(web::json(StatusCode::OK, &branch.status()))).await?)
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
    let (_, chain) = holder::held(&app.identity, &head.headers, target(&head), &id).await?;
    let withdrawal =
        withdraw::branch(&app.authority, chain.leaf().id(), None, Cause::Agent).await?;
    Ok(off_thread(move || Ok(web::json(StatusCode::OK, &withdrawal))).await?)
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
    let (policy, chain) = holder::held(&app.identity, &head.headers, target(&head), &id).await?;
    let branch = status::branch(&app.authority, chain.leaf().id()).await?;
    let is_signed = web::accepts(&head.headers, SIGNED);
    let render = move || {
        let receipt = branch.receipt(&app.config.issuer);
        Ok(if is_signed {
            web::uncached(
                StatusCode::OK,
                SIGNED,
                app.authority
                    .sign(&policy, RECEIPT_TYPE, &receipt, branch.now)?,
            )
        } else {
            web::json(StatusCode::OK, &receipt)
        })
    };
    Ok(off_thread(render).await?)
}
