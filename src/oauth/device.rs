//! The device authorization endpoint (RFC 8628).

use axum::Extension;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::Response;
use serde_json::json;

use super::{DEVICE, ask};
use crate::app::State;
use crate::authority::request::{self, REQUEST_LIFE};
use crate::error::Result;
use crate::grant::request::{Flow, Poll, spaced_user_code};
use crate::identity::client;
use crate::identity::proof::{self, Target};
use crate::secret;
use crate::web::{self, Form, Source};

pub async fn handle(
    app: State,
    Extension(source): Extension<Source>,
    request: Request,
) -> Result<Response> {
    let (head, form) = Form::of(&app.config, request).await?;
    let now = app.clock.now();
    let (policy, agent) = client::asking_agent(&app.identity, &head, &form, now).await?;
    let proof = proof::verified(
        &app.identity,
        &head.headers,
        Target::post(DEVICE),
        None,
        now,
    )?;

    let poll = Poll::default();
    let blank = ask::blank(
        &agent,
        Flow::Device {
            user_code: request::new_user_code(),
            poll,
        },
        now,
    );
    let request = ask::fill(&app, &policy, &agent, &form, proof.as_ref(), blank)?;
    let device_code = secret::text();
    let request = ask::open(
        &app,
        source,
        &agent,
        request,
        Some(&device_code),
        proof.as_ref(),
    )
    .await?;

    let user_code = spaced_user_code(request.user_code().unwrap_or_default());
    let page = app.config.url("/device");
    let answer = json!({
        "device_code": device_code,
        "verification_uri_complete": format!("{page}?user_code={user_code}"),
        "verification_uri": page,
        "user_code": user_code,
        "expires_in": REQUEST_LIFE,
        "interval": poll.interval,
    });
    Ok(web::json(StatusCode::OK, &answer))
}
