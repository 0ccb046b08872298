//! `/gate`: attempts, their outcomes, the list to reconcile, and the dry run.

use axum::extract::{Path, Request};
use axum::http::StatusCode;

use super::{Result, target};
use crate::authority::attempt::{self, Answer};
use crate::authority::{not_found, settle};
use crate::error::{Code, Error};
use crate::identity::{client, holder};
use crate::store::attempts::{self, Owed};
use crate::web::{self, Form, State};
use crate::wire::{AttemptPage, AttemptState, GateRequest, Verdict};

const LONGEST_KEY: usize = 255;
const PAGE: u32 = 100;
const LARGEST_PAGE: u32 = 1000;

pub async fn create(app: State, request: Request) -> Result {
    let (head, body) = request.into_parts();
    let service = client::service(&app, &head.headers, target(&head)).await?;
    let request: GateRequest = web::json_body(&app, body).await?;
    if request
        .idempotency_key
        .as_ref()
        .is_some_and(|key| !(1..=LONGEST_KEY).contains(&key.len()))
    {
        return Err(invalid(format!("`idempotency_key` has 1 to {LONGEST_KEY} bytes")).into());
    }
    Ok(
        match attempt::attempt(&app, &service, token(&request)?, &request).await? {
            Answer::Admitted(admitted) => web::json(StatusCode::CREATED, &admitted),
            Answer::Refused(refusal) => web::json(StatusCode::FORBIDDEN, &refusal),
            Answer::Repeated(repeated) => web::json(StatusCode::CONFLICT, &repeated),
        },
    )
}

pub async fn check(app: State, request: Request) -> Result {
    let (head, body) = request.into_parts();
    let request: GateRequest = web::json_body(&app, body).await?;
    let refusal = match (&request.delegation_id, &request.token) {
        (Some(id), None) => {
            let (policy, chain) = holder::held(&app, &head.headers, target(&head), id).await?;
            attempt::check_as_holder(&app, policy, &chain, &request).await?
        }
        _ => {
            let service = client::service(&app, &head.headers, target(&head)).await?;
            attempt::check(&app, &service, token(&request)?, &request).await?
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

pub async fn outcome(app: State, Path(id): Path<String>, request: Request) -> Result {
    let (head, body) = request.into_parts();
    let service = client::service(&app, &head.headers, target(&head)).await?;
    let outcome = web::json_body(&app, body).await?;
    let id = id.parse().map_err(|_| not_found("attempt"))?;
    Ok(web::json(
        StatusCode::OK,
        &settle::report(&app, id, service.id(), outcome).await?,
    ))
}

pub async fn list(app: State, request: Request) -> Result {
    let (head, _) = request.into_parts();
    let service = client::service(&app, &head.headers, target(&head)).await?;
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
    let mut owed = attempts::owed(&mut app.store.read().await?, page, now).await?;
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
