//! Introspection (RFC 7662), plain or signed (RFC 9701). Only a token's audience learns anything.

use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::Response;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::value::RawValue;

use super::INTROSPECT;
use crate::app::{App, State};
use crate::error::{Code, Error, Result};
use crate::grant::token::Presented;
use crate::grant::{Client, Policy};
use crate::identity::client::{self, Claim};
use crate::identity::proof::Target;
use crate::store::Viewed;
use crate::web::{self, Form, ResourceError};

const SIGNED: &str = "application/token-introspection+jwt";
const INACTIVE: &[u8] = br#"{"active":false}"#;

pub async fn handle(app: State, request: Request) -> Result<Response, ResourceError> {
    let (head, body) = request.into_parts();
    let (headers, form) = (
        &head.headers,
        Form::read(&app.config, &head.headers, body).await?,
    );
    let is_signed = web::accepts(headers, SIGNED);
    let claim = match Claim::from_request(headers, &form)? {
        // RFC 9701 §5.
        Claim::Nobody if is_signed => {
            Err(Code::InvalidRequest.because("send the client's credentials"))
        }
        Claim::Id(_) => Err(Code::InvalidClient.because("introspection needs credentials")),
        claim => Ok(claim),
    }?;
    let key = form
        .get("token")?
        .and_then(Presented::parse)
        .map(|token| token.key);
    let Viewed {
        policy,
        token,
        view,
    } = app.store.view(key).await?;
    let now = app.clock.now();
    let caller = client::authenticate(
        &app.identity,
        &policy,
        &claim,
        headers,
        Target::post(INTROSPECT),
        now,
    )
    .await?;
    form.require("token")?;

    let active = match (&caller, token, view) {
        (Client::Service(service), Some(token), Some(view)) => {
            view.introspection(&app.config.issuer, &token, service, now)
        }
        _ => None,
    };
    let answer = active.unwrap_or_else(|| INACTIVE.into());
    Ok(if is_signed {
        signed(&app, &policy, &caller, &answer, now)?
    } else {
        web::uncached(StatusCode::OK, "application/json", answer)
    })
}

fn signed(
    app: &App,
    policy: &Policy,
    caller: &Client,
    answer: &[u8],
    now: Timestamp,
) -> Result<Response> {
    #[derive(Serialize)]
    struct Signed<'a> {
        iss: &'a str,
        aud: &'a str,
        iat: i64,
        token_introspection: &'a RawValue,
    }
    let claims = Signed {
        iss: &app.config.issuer,
        aud: caller.id(),
        iat: now.as_second(),
        token_introspection: serde_json::from_slice(answer).map_err(Error::internal)?,
    };
    Ok(web::uncached(
        StatusCode::OK,
        SIGNED,
        app.authority
            .sign(policy, "token-introspection+jwt", &claims, now)?,
    ))
}
