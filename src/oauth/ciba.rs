//! Backchannel requests (CIBA, poll mode). The request goes to the inbox of the person it names.

use axum::Extension;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::{CIBA, ask};
use crate::app::State;
use crate::authority::people::normal_name;
use crate::authority::request::REQUEST_LIFE;
use crate::clock::Seconds;
use crate::error::{Code, Result};
use crate::grant::request::{Flow, Poll};
use crate::identity::client;
use crate::identity::proof::{self, Target};
use crate::secret;
use crate::store::people;
use crate::web::{self, Form, Source};

const LONGEST_MESSAGE: usize = 100;

pub async fn handle(
    app: State,
    Extension(source): Extension<Source>,
    request: Request,
) -> Result<Response> {
    let (head, form) = Form::of(&app.config, request).await?;
    let now = app.clock.now();
    let (policy, agent) = client::asking_agent(&app.identity, &head, &form, now).await?;
    if agent.is_public() {
        let fix = "only an agent with credentials may write to an inbox; use the device flow";
        return Err(Code::UnauthorizedClient.because(fix));
    }
    let proof = proof::verified(&app.identity, &head.headers, Target::post(CIBA), None, now)?;

    if form
        .get("login_hint_token")?
        .or(form.get("id_token_hint")?)
        .is_some()
    {
        return Err(Code::InvalidRequest.because("name the person with `login_hint` alone"));
    }
    let name = normal_name(form.require("login_hint")?);
    let message = form.get("binding_message")?;
    if message.is_some_and(|text| {
        text.chars().count() > LONGEST_MESSAGE || text.contains(char::is_control)
    }) {
        let fix = format!("keep `binding_message` to {LONGEST_MESSAGE} characters on one line");
        return Err(Code::InvalidBindingMessage.because(fix));
    }
    let life = match form.get("requested_expiry")?.map(str::parse::<i64>) {
        None => REQUEST_LIFE,
        Some(Ok(seconds @ 1..)) => seconds.min(REQUEST_LIFE),
        Some(_) => {
            return Err(
                Code::InvalidRequest.because("`requested_expiry` is a positive number of seconds")
            );
        }
    };

    let poll = Poll::default();
    let blank = ask::blank(
        &agent,
        Flow::Ciba {
            binding_message: message.map(str::to_owned),
            poll,
        },
        now,
    );
    let mut request = ask::fill(&app, &policy, &agent, &form, proof.as_ref(), blank)?;
    let person = people::named(&mut app.store.read().await?, &name).await?;
    let person = person
        .map(|(person, _)| person)
        .filter(|person| !person.disabled);
    request.person = Some(
        person
            .ok_or_else(|| Code::UnknownUserId.because("`login_hint` is not a user name"))?
            .id,
    );
    request.expires_at = now.plus(life);

    let id = secret::text();
    match ask::open(&app, source, &agent, request, Some(&id), proof.as_ref()).await {
        Ok(_) => {
            let answer = json!({"auth_req_id": id, "expires_in": life, "interval": poll.interval});
            Ok(web::json(StatusCode::OK, &answer))
        }
        // CIBA §13 gives this code another status than the token endpoint does.
        Err(error) if error.code == Code::AccessDenied => {
            Ok((StatusCode::FORBIDDEN, error).into_response())
        }
        Err(error) => Err(error),
    }
}
