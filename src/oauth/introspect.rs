//! Introspection (RFC 7662), plain or signed (RFC 9701). Only a token's audience learns anything.

use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::Response;
use jiff::Timestamp;
use serde::Serialize;

use super::INTROSPECT;
use crate::app::App;
use crate::authority::issue::{Claims, token_type};
use crate::error::{Code, Result};
use crate::grant::token::Presented;
use crate::grant::{Client, Policy};
use crate::identity::client::{self, Claim};
use crate::identity::proof::Target;
use crate::store::Standing;
use crate::web::{self, Form, ResourceError, State};
use crate::wire::Remaining;

const SIGNED: &str = "application/token-introspection+jwt";

#[derive(Serialize)]
struct Answer<'a> {
    active: bool,
    #[serde(flatten)]
    token: Option<Active<'a>>,
}

#[derive(Serialize)]
struct Active<'a> {
    token_type: &'static str,
    #[serde(flatten)]
    claims: Claims<'a>,
    remaining: Remaining,
    gate_required: Vec<&'a str>,
}

pub async fn handle(app: State, request: Request) -> Result<Response, ResourceError> {
    let (head, body) = request.into_parts();
    let (headers, form) = (&head.headers, Form::read(&app, &head.headers, body).await?);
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
    let Standing {
        policy,
        token,
        chain,
    } = app.store.standing(key).await?;
    let now = app.clock.now();
    let caller = client::authenticate(
        &app,
        &policy,
        &claim,
        headers,
        Target::post(INTROSPECT),
        now,
    )
    .await?;
    form.require("token")?;

    let entries = match (&caller, &token, &chain) {
        (Client::Service(service), Some(token), Some(chain))
            if chain.admits(token, service, &policy, now) =>
        {
            chain.shown_to(service, &policy, now)
        }
        _ => Vec::new(),
    };
    let live = token
        .as_ref()
        .zip(chain.as_ref())
        .filter(|_| !entries.is_empty());
    let active = live.map(|(token, chain)| Active {
        token_type: token_type(token),
        claims: Claims::new(&app.config.issuer, token, chain, &entries),
        remaining: chain.remaining(entries.iter().map(|entry| &**entry)),
        gate_required: chain.gate_required(&entries, &policy),
    });
    let answer = Answer {
        active: active.is_some(),
        token: active,
    };
    Ok(if is_signed {
        signed(&app, &policy, &caller, answer, now)?
    } else {
        web::json(StatusCode::OK, &answer)
    })
}

fn signed(
    app: &App,
    policy: &Policy,
    caller: &Client,
    answer: Answer,
    now: Timestamp,
) -> Result<Response> {
    #[derive(Serialize)]
    struct Signed<'a> {
        iss: &'a str,
        aud: &'a str,
        iat: i64,
        token_introspection: Answer<'a>,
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
        app.sign(policy, "token-introspection+jwt", &claims, now)?,
    ))
}
