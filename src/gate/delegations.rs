//! `/delegations`: what the holder of a delegation, or of an ancestor, may see and do.

use axum::extract::Path;
use axum::http::StatusCode;
use axum::http::request::Parts;

use super::{Result, target};
use crate::authority::status::{self, RECEIPT_TYPE, off_thread};
use crate::authority::withdraw;
use crate::identity::holder;
use crate::web::{self, State};
use crate::wire::Cause;

const SIGNED: &str = "application/jwt";

pub async fn status(app: State, Path(id): Path<String>, head: Parts) -> Result {
    let (_, chain) = holder::held(&app, &head.headers, target(&head), &id).await?;
    let branch = status::branch(&app, chain.leaf().id()).await?;
    Ok(off_thread(move || Ok(web::json(StatusCode::OK, &branch.status()))).await?)
}

pub async fn withdraw(app: State, Path(id): Path<String>, head: Parts) -> Result {
    let (_, chain) = holder::held(&app, &head.headers, target(&head), &id).await?;
    let withdrawal = withdraw::branch(&app, chain.leaf().id(), None, Cause::Agent).await?;
    Ok(off_thread(move || Ok(web::json(StatusCode::OK, &withdrawal))).await?)
}

pub async fn receipt(app: State, Path(id): Path<String>, head: Parts) -> Result {
    let (policy, chain) = holder::held(&app, &head.headers, target(&head), &id).await?;
    let branch = status::branch(&app, chain.leaf().id()).await?;
    let is_signed = web::accepts(&head.headers, SIGNED);
    let render = move || {
        let receipt = branch.receipt(&app.config.issuer);
        Ok(if is_signed {
            web::uncached(
                StatusCode::OK,
                SIGNED,
                app.sign(&policy, RECEIPT_TYPE, &receipt, branch.now)?,
            )
        } else {
            web::json(StatusCode::OK, &receipt)
        })
    };
    Ok(off_thread(render).await?)
}
