//! The token endpoint: what every grant type shares, and the way to each one's transaction.

use axum::Extension;
use axum::extract::Request;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use jiff::Timestamp;

use super::{TOKEN, ask, exchange};
use crate::app::{App, State};
use crate::authority::Rejection;
use crate::authority::issue::{self, Asked, Issued};
use crate::authority::redeem::{self, CodeGrant, Polled};
use crate::error::{Code, Result};
use crate::grant::Client;
use crate::identity::client::{self, Caller, Claim};
use crate::identity::proof::{self, Target};
use crate::identity::stranger;
use crate::jose::dpop::Proof;
use crate::store::{Lookup, Transaction, tokens};
use crate::web::{self, Form, Source};
use crate::wire;

pub const GRANT_TYPES: [&str; 6] = [
    "authorization_code",
    "refresh_token",
    "client_credentials",
    wire::TOKEN_EXCHANGE,
    wire::DEVICE_CODE,
    wire::CIBA,
];

pub async fn handle(
    app: State,
    Extension(source): Extension<Source>,
    request: Request,
) -> Result<Response> {
    let (head, form) = Form::of(&app.config, request).await?;
    let now = app.clock.now();
    if head
        .uri
        .query()
        .is_some_and(|query| query.contains("client_secret="))
    {
        return Err(Code::InvalidRequest.because("a secret must never be in the URL"));
    }
    let (app, headers, form) = (&*app, &head.headers, &form);
    let claim = &Claim::from_request(headers, form)?;
    if app.config.strangers.is_some()
        && let Claim::Assertion { id, .. } = claim
    {
        stranger::renew_keys(&app.identity, id, source).await?;
    }
    // One read gives the policy to authenticate under, and the token that the grant starts from.
    let transaction = app.store.begin(lookup(claim, form)).await?;
    let client = client::of_form(
        &app.identity,
        transaction.policy(),
        claim,
        Caller::of(&head),
        form,
        now,
    )
    .await?;
    let issued = grant(app, transaction, client, headers, form, now).await?;
    Ok(web::json(StatusCode::OK, &issued))
}

/// What the request's transaction begins with. A faulty form is refused later, with its cause.
fn lookup(claim: &Claim, form: &Form) -> Lookup {
    let first = |name| form.all(name).next();
    let lookup = match first("grant_type") {
        Some("refresh_token") => first("refresh_token").map(Lookup::token),
        Some(wire::TOKEN_EXCHANGE) => first("subject_token").map(Lookup::token),
        Some("client_credentials") => claim.id().map(|id| tokens::scope_of_client(id).into()),
        _ => None,
    };
    lookup.unwrap_or(Lookup::Policy)
}

async fn grant(
    app: &App,
    transaction: Transaction<'_>,
    client: Client,
    headers: &HeaderMap,
    form: &Form,
    now: Timestamp,
) -> Result<Issued> {
    let grant_type = form.require("grant_type")?;
    if !GRANT_TYPES.contains(&grant_type) {
        return Err(
            Code::UnsupportedGrantType.because(format!("use one of {}", GRANT_TYPES.join(", ")))
        );
    }
    let proof = proof::verified(&app.identity, headers, Target::post(TOKEN), None, now)?;
    let mut resources = form.all("resource");
    let resource = resources.next();
    if resources.any(|other| Some(other) != resource) {
        return Err(Code::InvalidTarget.because("a token is for one service; send one `resource`"));
    }
    if grant_type == "client_credentials" {
        return client_credentials(app, transaction, &client, form, resource, proof, now).await;
    }

    let agent = client::as_agent(client)?;
    let (scope, details) = (form.get("scope")?, ask::details(app, form)?);
    let asked = Asked {
        agent: &agent,
        proof: proof.as_ref(),
        resource,
        scope,
        details: details.as_ref(),
        now,
    };
    // Boxed, so that a request carries the state of its own grant type and not of all.
    match grant_type {
        "authorization_code" => {
            let (verifier, redirect_uri) = (form.get("code_verifier")?, form.get("redirect_uri")?);
            // RFC 6749 §4.1.3: required if the request had it, which under FAPI it always has.
            if agent.fapi {
                form.require("redirect_uri")?;
            }
            let sent = CodeGrant {
                code: form.require("code")?,
                verifier,
                redirect_uri,
            };
            Box::pin(redeem::code(&app.authority, asked, sent)).await
        }
        "refresh_token" => {
            form.require("refresh_token")?;
            Box::pin(redeem::refresh(&app.authority, transaction, asked)).await
        }
        wire::DEVICE_CODE => {
            Box::pin(redeem::poll(
                &app.authority,
                asked,
                Polled::Device,
                form.require("device_code")?,
            ))
            .await
        }
        wire::CIBA => {
            Box::pin(redeem::poll(
                &app.authority,
                asked,
                Polled::Ciba,
                form.require("auth_req_id")?,
            ))
            .await
        }
        _ => Box::pin(exchange::grant(app, transaction, asked, form)).await,
    }
}

/// A client's token for this server's own APIs. Authority over anything else comes only from a person.
async fn client_credentials(
    app: &App,
    transaction: Transaction<'_>,
    client: &Client,
    form: &Form,
    resource: Option<&str>,
    proof: Option<Proof>,
    now: Timestamp,
) -> Result<Issued> {
    if matches!(client, Client::Agent(agent) if agent.is_public()) {
        return Err(Code::UnauthorizedClient.because("a public agent has no credentials"));
    }
    if form.get("authorization_details")?.is_some() {
        return Err(Code::InvalidAuthorizationDetails
            .because("only a person can grant entries; ask for consent"));
    }
    if form
        .get("scope")?
        .is_some_and(|scope| crate::grant::scopes::names(scope).next().is_some())
    {
        return Err(Code::InvalidScope.because("a client-credentials token has no scope"));
    }
    if resource.is_some_and(|resource| resource.trim_end_matches('/') != app.config.url("")) {
        return Err(
            Code::InvalidTarget.because("a client-credentials token is for this server only")
        );
    }
    let proof = proof.ok_or(Rejection::ProofMissing)?;
    issue::client_token(&app.authority, transaction, client, &proof, now).await
}
