//! Revocation (RFC 7009). A token names its own kind, so `token_type_hint` is not needed.

use axum::extract::Request;
use axum::http::StatusCode;

use crate::app::State;
use crate::authority::withdraw;
use crate::error::Result;
use crate::identity::client;
use crate::web::Form;

pub async fn handle(app: State, request: Request) -> Result<StatusCode> {
    let (head, form) = Form::of(&app.config, request).await?;
    let (_, client) = client::of_form(&app.identity, &head.headers, &form, app.clock.now()).await?;
    withdraw::revoke(&app.authority, client.id(), form.require("token")?).await?;
    Ok(StatusCode::OK)
}
