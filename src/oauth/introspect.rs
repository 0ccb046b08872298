//! Introspection (RFC 7662), plain or signed (RFC 9701). Only a token's audience learns anything.

use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::Response;
use jiff::Timestamp;
use serde::Serialize;

use super::INTROSPECT;
use crate::app::{App, State};
use crate::error::{Code, Result};
use crate::grant::claims::Introspection;
use crate::grant::token::Presented;
use crate::grant::{Client, Policy};
use crate::identity::client::{self, Caller, Claim};
use crate::identity::proof::Target;
use crate::store::{Lookup, Snapshot};
use crate::web::{self, Form, ResourceError};

const SIGNED: &str = "application/token-introspection+jwt";

#[derive(Serialize)]
#[serde(untagged)]
enum Answer<'a> {
    Active(&'a Introspection<'a>),
    Inactive { active: bool },
}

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
    let token = form.get("token")?.and_then(Presented::parse);
    let lookup = token.map_or(Lookup::Policy, |token| Lookup::Claims((&token).into()));
    let Snapshot {
        policy,
        token,
        claims,
        ..
    } = app.store.look_up(lookup).await?;
    let now = app.clock.now();
    let caller = client::authenticate(
        &app.identity,
        &policy,
        &claim,
        Caller::of(&head),
        Target::post(INTROSPECT),
        now,
    )
    .await?;
    form.require("token")?;

    let active = match (&caller, &token, &claims) {
        (Client::Service(service), Some(token), Some(claims)) => {
            claims.introspection(&app.config.issuer, token, service, now)
        }
        _ => None,
    };
    let answer = active
        .as_ref()
        .map_or(Answer::Inactive { active: false }, Answer::Active);
    Ok(if is_signed {
        signed(&app, &policy, &caller, &answer, now)?
    } else {
        web::json(StatusCode::OK, &answer)
    })
}

fn signed(
    app: &App,
    policy: &Policy,
    caller: &Client,
    answer: &Answer,
    now: Timestamp,
) -> Result<Response> {
    #[derive(Serialize)]
    struct Signed<'a> {
        iss: &'a str,
        aud: &'a str,
        iat: i64,
        token_introspection: &'a Answer<'a>,
    }
    let claims = Signed {
        iss: &app.config.issuer,
        aud: caller.id(),
        iat: now.as_second(),
        token_introspection: answer,
    };
    Ok(web::uncached(
        StatusCode::OK,
        SIGNED,
        app.authority
            .sign(policy, "token-introspection+jwt", &claims, now)?,
    ))
}
