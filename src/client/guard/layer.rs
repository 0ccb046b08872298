//! What the guard does around each handler.

use std::pin::Pin;
use std::task::{Context, Poll};

use axum::extract::OriginalUri;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, Request, StatusCode};
use axum::response::{IntoResponse, Response};
use oauth2::AccessToken;
use serde::Deserialize;
use serde_json::Value;
use tower::{Layer, Service};

use super::caller::Presented;
use super::{Caller, Guard, Rejection, Standing};
use crate::client::{DPOP, Error, IDEMPOTENCY_KEY};
use crate::jose::dpop;
use crate::wire::{GateRequest, Operation, ReasonCode, RelayedProof, Verdict};

const ENDED: &str = "the token has ended, or is not for this service";

/// A service behind a [`Guard`].
#[derive(Debug, Clone)]
pub struct Guarded<S> {
    guard: Guard,
    inner: S,
}

impl<S> Layer<S> for Guard {
    type Service = Guarded<S>;

    fn layer(&self, inner: S) -> Guarded<S> {
        Guarded {
            guard: self.clone(),
            inner,
        }
    }
}

impl<S, B> Service<Request<B>> for Guarded<S>
where
    S: Service<Request<B>, Response: IntoResponse, Future: Send> + Clone + Send + 'static,
    B: Send + 'static,
{
    type Response = Response;
    type Error = S::Error;
    type Future = Pin<Box<dyn Future<Output = Result<Response, S::Error>> + Send>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        // The service that was polled is the one that is ready, so the clone stays behind.
        let Self { guard, mut inner } = std::mem::replace(self, self.clone());
        Box::pin(async move {
            let (mut parts, body) = request.into_parts();
            if parts.method == Method::GET && path(&parts) == guard.0.metadata_url.path() {
                return Ok(guard.metadata());
            }
            let mut response = match guard.admit(&parts).await {
                Ok(caller) => {
                    parts.extensions.insert(caller.clone());
                    let response = inner
                        .call(Request::from_parts(parts, body))
                        .await?
                        .into_response();
                    match guard.release(&caller, response.status()).await {
                        Ok(()) => response,
                        Err(rejection) => rejection.into_response(),
                    }
                }
                Err(rejection) => rejection.into_response(),
            };
            guard.add_challenges(&mut response);
            Ok(response)
        })
    }
}

impl Guard {
    /// RFC 9449 §7: the token is live, and this request was signed by the key that it is bound to.
    async fn admit(&self, request: &Parts) -> Result<Caller, Rejection> {
        let presented = self.presented(request)?;
        let now = self.issuer().now();
        let proof = presented
            .dpop
            .as_ref()
            .map(|RelayedProof { proof, method, url }| {
                dpop::verify(
                    proof,
                    &dpop::Request {
                        method,
                        url,
                        access_token: Some(presented.token.secret()),
                    },
                    now,
                )
            });
        let proof = proof
            .transpose()
            .map_err(|error| Rejection::InvalidProof(error.to_string()))?;

        let Some(standing) = self.introspect(&presented.token).await? else {
            let ended = Rejection::InvalidToken(ENDED);
            return Err(self.recall(&presented).await?.unwrap_or(ended));
        };
        match (standing.key(), proof) {
            (Some(key), Some(proof)) if key == proof.key() => {
                if let Err(rejection) = self.0.seen.spend(&proof, now) {
                    return Err(self.recall(&presented).await?.unwrap_or(rejection));
                }
            }
            (None, None) => {}
            (Some(_), None) => {
                return Err(Rejection::InvalidToken(
                    "the token is bound to a key; send it with DPoP",
                ));
            }
            (_, Some(_)) => {
                return Err(Rejection::InvalidToken(
                    "the token is not bound to the key of the proof",
                ));
            }
        }
        Ok(Caller::new(self.clone(), presented, standing))
    }

    /// Whether a handler's response may leave. A proof works once on all replicas, so one that the
    /// handler did not take to the gate is spent here. That cannot be done on arrival, because the
    /// gate would then refuse the handler's own attempt as a replay.
    async fn release(&self, caller: &Caller, status: StatusCode) -> Result<(), Rejection> {
        if (status.is_success() || status.is_redirection()) && !caller.was_allowed() {
            let rule =
                "a handler succeeded without leave from `Caller::read`, `attempt` or `no_action`";
            return Err(Rejection::Misused(rule));
        }
        let Some(presented) = caller.unspent().filter(|_| !status.is_server_error()) else {
            return Ok(());
        };
        // Only the proof matters, so the operation is one that nothing grants.
        let request = GateRequest {
            spend_proof: true,
            ..presented.for_gate(Operation::new("none", "none"))
        };
        let verdict: Verdict = self.ask_gate("check", &request).await?.json()?;
        for reason in verdict.reasons {
            match reason.code {
                ReasonCode::BadProof => return Err(Rejection::InvalidProof(reason.message)),
                ReasonCode::InactiveToken => return Err(Rejection::InvalidToken(ENDED)),
                _ => {}
            }
        }
        Ok(())
    }

    fn presented(&self, request: &Parts) -> Result<Presented, Rejection> {
        let authorization =
            single(&request.headers, AUTHORIZATION.as_str()).map_err(Rejection::InvalidRequest)?;
        let (scheme, token) = authorization
            .and_then(|value| value.split_once(' '))
            .ok_or(Rejection::NoToken)?;
        let dpop = match scheme.to_ascii_lowercase().as_str() {
            "dpop" => {
                let proof = single(&request.headers, DPOP).map_err(Rejection::InvalidProof)?;
                Some(RelayedProof {
                    proof: proof
                        .ok_or_else(|| {
                            Rejection::InvalidProof("the request has no DPoP header".into())
                        })?
                        .into(),
                    method: request.method.to_string(),
                    // From configuration: `Host` and forwarding headers are the sender's to choose.
                    url: format!("{}{}", self.0.base, path(request)),
                })
            }
            "bearer" if self.0.bearer => None,
            "bearer" => {
                return Err(Rejection::InvalidToken(
                    "this service takes tokens only with DPoP",
                ));
            }
            _ => return Err(Rejection::NoToken),
        };
        let key = single(&request.headers, IDEMPOTENCY_KEY).map_err(Rejection::InvalidRequest)?;
        Ok(Presented {
            token: AccessToken::new(token.trim().into()),
            dpop,
            idempotency_key: key.filter(|key| !key.is_empty()).map(String::from),
        })
    }

    async fn introspect(&self, token: &AccessToken) -> Result<Option<Standing>, Error> {
        let (connection, endpoint) = (
            &self.0.connection,
            &self.issuer().metadata.introspection_endpoint,
        );
        let request = || {
            connection
                .request(Method::POST, endpoint.clone())
                .form(&[("token", token.secret())])
        };
        let answer: Value = connection.call(request).await?.json()?;
        if answer["active"] != true {
            return Ok(None);
        }
        if answer["aud"] != self.0.resource {
            let (theirs, ours) = (&answer["aud"], &self.0.resource);
            return Err(Error::Setup(format!(
                "the service is registered as {theirs}, but its guard was given {ours:?}"
            )));
        }
        Standing::deserialize(answer)
            .map(Some)
            .map_err(|error| Error::Protocol(error.to_string()))
    }

    /// What became of the request's idempotency key, if it was used. A retry must learn that even
    /// when its token has ended, but no handler may run for such a token. So the guard asks the gate
    /// itself, with no proof and an operation that nothing grants.
    async fn recall(&self, presented: &Presented) -> Result<Option<Rejection>, Error> {
        if presented.idempotency_key.is_none() {
            return Ok(None);
        }
        let mut request = presented.for_gate(Operation::new("recall", "recall"));
        request.dpop = None;
        match self.ask_gate("attempts", &request).await?.error() {
            Error::AlreadyAttempted(attempt) | Error::KeyConflict(attempt) => {
                Ok(Some(Rejection::AlreadyAttempted(attempt)))
            }
            error @ Error::Unavailable { .. } => Err(error),
            _ => Ok(None),
        }
    }
}

/// The path that the agent called, before any nested router shortened it.
fn path(request: &Parts) -> &str {
    request
        .extensions
        .get::<OriginalUri>()
        .map_or(&request.uri, |original| &original.0)
        .path()
}

/// The value of a header that must not repeat.
fn single<'a>(headers: &'a HeaderMap, name: &str) -> Result<Option<&'a str>, String> {
    let mut values = headers.get_all(name).iter();
    match (values.next().map(|value| value.to_str()), values.next()) {
        (None, _) => Ok(None),
        (Some(Ok(value)), None) => Ok(Some(value)),
        _ => Err(format!("the {name} header must come once, in ASCII")),
    }
}
