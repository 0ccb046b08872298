//! Revocation (RFC 7009). A token names its own kind, so `token_type_hint` is not needed.

use axum::extract::Request;
use axum::http::StatusCode;

use crate::app::State;
use crate::authority::revoke;
use crate::error::Result;
use crate::grant::token::Presented;
use crate::identity::client::{self, Caller, Claim};
use crate::store::Lookup;
use crate::web::Form;

pub async fn handle(app: State, request: Request) -> Result<StatusCode> {
    let (head, form) = Form::of(&app.config, request).await?;
    let claim = Claim::from_request(&head.headers, &form)?;
    let found = app
        .store
        .look_up(
            form.all("token")
                .next()
                .map_or(Lookup::Policy, Lookup::token),
        )
        .await?;
    let (caller, now) = (Caller::unlimited(&head), app.clock.now());
    let client = client::of_form(&app.identity, &found.policy, &claim, caller, &form, now).await?;
    if let Some(token) = Presented::parse(form.require("token")?) {
        revoke::token(&app.authority, client.id(), &token, &found).await?;
    }
    Ok(StatusCode::OK)
}
