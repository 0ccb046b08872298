//! `/gate`: attempts, their outcomes, the list to reconcile, and the dry run.

use axum::extract::{Path, Request};
use axum::http::StatusCode;

use super::openapi::{BodyFailures, Failures};
use super::{Result, target};
use crate::app::State;
use crate::authority::attempt::{self, Answer};
use crate::authority::{dry_run, settle};
use crate::error::{Code, Error};
use crate::identity::client::{self, Caller};
use crate::identity::holder;
use crate::store::Lookup;
use crate::store::attempts::{self, Owed};
use crate::web::{self, Form};
use crate::wire::{
    Admitted, Attempt, AttemptPage, AttemptState, ErrorBody, GateRequest, Outcome, Refusal,
    Repeated, Verdict,
};

const LONGEST_KEY: usize = 255;
const PAGE: u32 = 100;
const LARGEST_PAGE: u32 = 1000;

/// Check an operation and reserve its allowance.
///
/// Send the facts from your own records, with the agent's token, proof and `Idempotency-Key` as you
/// received them. An effect needs `idempotency_key` and `data.disclose`.
#[utoipa::path(
    post, path = "/gate/attempts", tag = "gate", operation_id = "create_attempt",
    request_body = GateRequest,
    responses(
        (status = 201, body = Admitted, description = "Go ahead. No other answer means that."),
        (status = 403, body = Refusal, description = "Refused, with every reason. Relay it to the agent."),
        (status = 409, body = Repeated, description = "The key was used before. Do not submit again."),
        Failures,
        BodyFailures,
    ),
    security(("basic" = []), ("client_token" = [], "proof" = [])),
)]
pub async fn create(app: State, request: Request) -> Result {
    let (head, body) = request.into_parts();
    let request = web::parse_json::<GateRequest>(&web::body(&app.config, body).await?);
    let lookup = |service: &str| {
        request
            .as_ref()
            .map_or(Lookup::Policy, |request| attempt::lookup(service, request))
    };
    let (service, transaction) =
        client::service(&app.identity, Caller::of(&head), target(&head), lookup).await?;
    let request = request?;
    let key = request.idempotency_key.as_ref();
    if key.is_some_and(|key| !(1..=LONGEST_KEY).contains(&key.len())) {
        return Err(invalid(format!("`idempotency_key` has 1 to {LONGEST_KEY} bytes")).into());
    }
    let answer = attempt::attempt(
        &app.authority,
        transaction,
        &service,
        token(&request)?,
        &request,
    );
    Ok(match answer.await? {
        Answer::Admitted(admitted) => web::json(StatusCode::CREATED, &admitted),
        Answer::Refused(refusal) => web::json(StatusCode::FORBIDDEN, &refusal),
        Answer::Repeated(repeated) => web::json(StatusCode::CONFLICT, &repeated),
    })
}

/// Ask what the gate would say, reserving nothing.
///
/// The proof stays unused, unless you send `spend_proof`.
/// A service sends `token`. An agent sends `delegation_id`, and `resource` if several are possible.
#[utoipa::path(
    post, path = "/gate/check", tag = "gate", operation_id = "check_operation",
    request_body = GateRequest,
    responses(
        (status = 200, body = Verdict, description = "The decision. It reserves nothing."),
        (status = 404, body = ErrorBody, description = "The caller holds no such delegation."),
        Failures,
        BodyFailures,
    ),
    security(("basic" = []), ("client_token" = [], "proof" = []), ("proof" = [])),
)]
pub async fn check(app: State, request: Request) -> Result {
    let (head, body) = request.into_parts();
    let request: GateRequest = web::json_body(&app.config, body).await?;
    let refusal = match (&request.delegation_id, &request.token) {
        (Some(id), None) => {
            let (policy, chain) =
                holder::held(&app.identity, Caller::of(&head), target(&head), id).await?;
            dry_run::by_holder(&app.authority, &policy, &chain, &request).await?
        }
        (_, sent) => {
            let lookup = |_: &str| sent.as_deref().map_or(Lookup::Policy, Lookup::token);
            let (service, read) =
                client::service(&app.identity, Caller::of(&head), target(&head), lookup).await?;
            dry_run::by_service(
                &app.authority,
                &service,
                token(&request)?,
                read.snapshot(),
                &request,
            )
            .await?
        }
    };
    let (would_allow, next) = (
        refusal.is_none(),
        refusal.as_ref().map(|refusal| refusal.next),
    );
    let (reasons, authorization_details) = refusal
        .map(|r| (r.reasons, r.authorization_details))
        .unwrap_or_default();
    Ok(web::json(
        StatusCode::OK,
        &Verdict {
            would_allow,
            reasons,
            next,
            authorization_details,
        },
    ))
}

/// Report what became of an effect.
///
/// It may be repeated, and is accepted after expiry or withdrawal. A state only moves forward.
#[utoipa::path(
    post, path = "/gate/attempts/{id}/outcome", tag = "gate", operation_id = "report_outcome",
    params(("id" = String, Path, format = Uuid, description = "The `attempt_id`.")),
    request_body = Outcome,
    responses(
        (status = 200, body = Attempt, description = "The attempt as it now stands."),
        (status = 404, body = ErrorBody, description = "This service made no such attempt."),
        Failures,
        BodyFailures,
    ),
    security(("basic" = []), ("client_token" = [], "proof" = [])),
)]
pub async fn outcome(app: State, Path(id): Path<String>, request: Request) -> Result {
    let (head, body) = request.into_parts();
    let body = web::body(&app.config, body).await?;
    let lookup = |_: &str| id.parse().map_or(Lookup::Policy, Lookup::Attempt);
    let (service, transaction) = client::service(
        &app.identity,
        Caller::unlimited(&head),
        target(&head),
        lookup,
    )
    .await?;
    let settled = settle::report(
        &app.authority,
        transaction,
        service.id(),
        web::parse_json(&body)?,
    );
    Ok(web::json(StatusCode::OK, &settled.await?))
}

/// List the attempts that this service has yet to settle.
#[utoipa::path(
    get, path = "/gate/attempts", tag = "gate", operation_id = "list_attempts",
    params(
        ("state" = Option<String>, Query, pattern = "^(unknown|pending)?$", description = "`unknown`, the default, or `pending`."),
        ("after" = Option<String>, Query, description = "The `next` of the page before."),
        ("limit" = Option<u32>, Query, minimum = 1, maximum = 1000, description = "100 by default."),
    ),
    responses(
        (status = 200, body = AttemptPage, description = "One page, oldest first."),
        Failures,
    ),
    security(("basic" = []), ("client_token" = [], "proof" = [])),
)]
pub async fn list(app: State, request: Request) -> Result {
    let (head, _) = request.into_parts();
    let (service, read) = client::service(&app.identity, Caller::of(&head), target(&head), |_| {
        Lookup::Policy
    })
    .await?;
    let query = Form::parse(head.uri.query().unwrap_or_default().as_bytes())?;
    let state = match query.get("state")? {
        None | Some("unknown") => AttemptState::Unknown,
        Some("pending") => AttemptState::Pending,
        Some(_) => return Err(invalid("`state` is `unknown` or `pending`").into()),
    };
    let after = query.get("after")?.map(str::parse).transpose();
    let after = after.map_err(|_| invalid("`after` is the `next` of the page before"))?;
    let limit = query
        .get("limit")?
        .map_or(Some(PAGE), |limit| limit.parse().ok());
    let limit = limit.filter(|limit| (1..=LARGEST_PAGE).contains(limit));
    let limit = limit.ok_or_else(|| invalid(format!("`limit` is from 1 to {LARGEST_PAGE}")))?;

    let now = app.clock.now();
    let page = Owed {
        service: Some(service.id()),
        state,
        after,
        limit: limit + 1,
    };
    let mut owed =
        attempts::owed(&mut app.store.read_under(read.policy().clone()), page, now).await?;
    let has_more = owed.len() > limit as usize;
    owed.truncate(limit as usize);
    let next = owed
        .last()
        .filter(|_| has_more)
        .map(|last| last.id.to_string());
    let attempts = owed.iter().map(|attempt| attempt.shown(now)).collect();
    Ok(web::json(StatusCode::OK, &AttemptPage { attempts, next }))
}

/// A service says whose operation it is by the agent's token, and by nothing else.
fn token(request: &GateRequest) -> std::result::Result<&str, Error> {
    match (&request.token, &request.delegation_id) {
        (Some(token), None) => Ok(token),
        _ => Err(invalid(
            "send the agent's `token`; `delegation_id` is for an agent's own dry run",
        )),
    }
}

fn invalid(why: impl Into<std::borrow::Cow<'static, str>>) -> Error {
    Code::InvalidRequest.because(why)
}
