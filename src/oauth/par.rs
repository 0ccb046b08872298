//! Pushed authorization requests (RFC 9126).

use axum::Extension;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::Response;
use serde_json::json;

use super::{PAR, ask, authorize};
use crate::app::State;
use crate::error::{Code, Result};
use crate::grant::request::Flow;
use crate::identity::proof::{self, Target};
use crate::identity::{client, stranger};
use crate::secret;
use crate::web::{self, Form, Source};

pub const REQUEST_URI: &str = "urn:ietf:params:oauth:request_uri:";
/// Seconds in which the link must first be opened; FAPI 2.0 §5.3.2.2 allows under 600. The page
/// that it leads to waits longer.
pub const PUSHED_LIFE: i64 = 590;

pub async fn handle(
    app: State,
    Extension(source): Extension<Source>,
    request: Request,
) -> Result<Response> {
    let (head, form) = Form::of(&app.config, request).await?;
    let now = app.clock.now();
    if let Some(id) = form.get("client_id")? {
        stranger::meet(&app.identity, id, source).await?;
    }
    let (policy, agent) = client::asking_agent(&app.identity, &head, &form, now).await?;
    form.require("client_id")?;
    if form.get("request_uri")?.is_some() {
        return Err(Code::InvalidRequest.because("a pushed request cannot hold a `request_uri`"));
    }
    let redirect = authorize::redirect(&agent, &form)?;
    authorize::check_code_flow(&form)?;
    let proof = proof::verified(&app.identity, &head.headers, Target::post(PAR), None, now)?;

    let blank = ask::blank(&agent, Flow::Code(redirect), now);
    let request = ask::fill(&app, &policy, &agent, &form, proof.as_ref(), blank)?;
    let handle = secret::text();
    ask::open(&app, source, &agent, request, Some(&handle), proof.as_ref()).await?;
    let pushed =
        json!({"request_uri": format!("{REQUEST_URI}{handle}"), "expires_in": PUSHED_LIFE});
    Ok(web::json(StatusCode::CREATED, &pushed))
}
