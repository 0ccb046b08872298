//! The authorization endpoint. It turns a link into a stored request and sends the browser to that
//! request's page. It never redirects to the agent: the page does, once a person has signed in.

use axum::Extension;
use axum::extract::RawQuery;
use axum::response::{IntoResponse, Response};

use super::ask;
use super::par::{PUSHED_LIFE, REQUEST_URI};
use crate::app::{App, State};
use crate::clock::Seconds;
use crate::error::{Code, Result};
use crate::grant::request::{Flow, Redirect, Stage};
use crate::grant::{Agent, Request};
use crate::identity::stranger;
use crate::store::requests::{self, By};
use crate::web::{self, Form, Source};
use crate::{jose, pages};

const LONGEST_STATE: usize = 2048;

pub async fn handle(
    app: State,
    Extension(source): Extension<Source>,
    RawQuery(query): RawQuery,
) -> Response {
    match request(&app, query.as_deref().unwrap_or_default(), source).await {
        Ok(request) => {
            let page = app.config.url(&format!("/consent/{}", request.id));
            (
                [("cache-control", "no-store")],
                axum::response::Redirect::to(&page),
            )
                .into_response()
        }
        Err(error) => pages::error(&app, error),
    }
}

async fn request(app: &App, query: &str, source: Source) -> Result<Request> {
    let (form, now) = (Form::parse(query.as_bytes())?, app.clock.now());
    stranger::meet(&app.identity, form.require("client_id")?, source).await?;
    let policy = app.store.policy().await?;
    let unknown = || Code::InvalidRequest.because("`client_id` is not a registered agent");
    let agent = policy
        .agent(form.require("client_id")?)
        .ok_or_else(unknown)?;

    // RFC 9101 §6.3: with a pushed request, nothing else in the link counts.
    if let Some(uri) = form.get("request_uri")? {
        let handle = uri.strip_prefix(REQUEST_URI).unwrap_or_default();
        let pushed = requests::find(&mut app.store.read().await?, By::Handle(handle)).await?;
        let usable = |request: &Request| {
            request.agent == agent.id()
                && request.redirect().is_some()
                && now < request.created_at.plus(PUSHED_LIFE)
                // FAPI 2.0 §5.3.2.2, note 3: the answer spends it, and loading the page does not.
                && (!agent.fapi || request.stage == Stage::Waiting)
        };
        let unusable = || {
            Code::InvalidRequestUri
                .because("`request_uri` is unknown, expired, used or another agent's")
        };
        return pushed.filter(usable).ok_or_else(unusable);
    }

    let redirect = redirect(agent, &form)?;
    app.identity.rates.anonymous(source.0)?;
    let blank = ask::blank(agent, Flow::Code(redirect), now);
    let opened = async {
        if agent.fapi {
            return Err(
                Code::InvalidRequest.because("this agent must push its requests (RFC 9126)")
            );
        }
        check_code_flow(&form)?;
        let request = ask::fill(app, &policy, agent, &form, None, blank.clone())?;
        ask::open(app, source, agent, request, None, None).await
    };
    match opened.await {
        Err(error) if web::status(error.code).is_client_error() => {
            let stage = Stage::Faulty {
                error: error.code.name(),
                description: error.printable(),
            };
            ask::open(app, source, agent, Request { stage, ..blank }, None, None).await
        }
        result => result,
    }
}

/// Where the answer may go. A fault here must never lead to a redirect (RFC 6749 §4.1.2.1).
pub fn redirect(agent: &Agent, form: &Form) -> Result<Redirect> {
    let uri = match (form.get("redirect_uri")?, &agent.redirect_uris[..]) {
        (Some(uri), registered) if registered.iter().any(|known| is_same_uri(known, uri)) => uri,
        (Some(_), _) => {
            return Err(
                Code::InvalidRequest.because("`redirect_uri` is not registered for this agent")
            );
        }
        (None, [only]) if !agent.fapi => only,
        (None, _) => return Err(Code::InvalidRequest.because("`redirect_uri` is missing")),
    };
    let state = form.all("state").next();
    if state.is_some_and(|state| state.len() > LONGEST_STATE) {
        return Err(Code::InvalidRequest.because(format!(
            "`state` is over the limit of {LONGEST_STATE} bytes"
        )));
    }
    Ok(Redirect {
        uri: uri.to_owned(),
        state: state.map(str::to_owned),
        challenge: form
            .all("code_challenge")
            .next()
            .filter(|c| c.len() == 43)
            .unwrap_or_default()
            .to_owned(),
    })
}

/// Only the code flow, answered in the query, with S256 PKCE.
pub fn check_code_flow(form: &Form) -> Result<()> {
    form.get("state")?;
    if form.require("response_type")? != "code" {
        return Err(Code::UnsupportedResponseType.because("`response_type` must be `code`"));
    }
    if form
        .get("response_mode")?
        .is_some_and(|mode| mode != "query")
    {
        return Err(Code::InvalidRequest.because("`response_mode` must be `query`"));
    }
    let is_digest =
        jose::decode(form.require("code_challenge")?).is_some_and(|bytes| bytes.len() == 32);
    // RFC 7636 §4.3: an absent method means `plain`.
    if form.get("code_challenge_method")? != Some("S256") || !is_digest {
        let fix = "send `code_challenge_method=S256`, and the base64url of the verifier's SHA-256";
        return Err(Code::InvalidRequest.because(fix));
    }
    Ok(())
}

/// Exact strings, except that a loopback URI may have any port (RFC 8252 §7.3). No URL parser is
/// used, since one would accept spellings that were never registered.
fn is_same_uri(registered: &str, sent: &str) -> bool {
    fn without_port<'a>(uri: &'a str, origin: &str) -> Option<&'a str> {
        let rest = uri.strip_prefix(origin)?;
        let (port, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let is_port = |digits: &str| !digits.starts_with('+') && digits.parse::<u16>().is_ok();
        (port.is_empty() || port.strip_prefix(':').is_some_and(is_port)).then_some(path)
    }
    registered == sent
        || ["http://127.0.0.1", "http://[::1]", "http://localhost"]
            .into_iter()
            .any(|origin| {
                without_port(registered, origin)
                    .is_some_and(|path| without_port(sent, origin) == Some(path))
            })
}
