//! What happens around every request: its source, its id, its metrics, and a 500 if it panics.
//!
//! This is one plain future and not a stack of layers, because introspection passes through it.

use std::convert::Infallible;
use std::future::poll_fn;
use std::net::{IpAddr, SocketAddr};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Instant;

use axum::http::header::{
    ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_EXPOSE_HEADERS, STRICT_TRANSPORT_SECURITY,
    WWW_AUTHENTICATE,
};
use axum::http::{HeaderMap, HeaderValue, Request, StatusCode};
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use tower::Service;
use tracing::Level;

use super::connections::{Peer, Role};
use super::metrics::{self, Route};
use crate::config::Http;
use crate::error::Error;
use crate::pages;
use crate::web::Source;
use crate::web::current::{CURRENT, REQUEST_ID, RequestId};

pub(super) async fn answer(
    peer: Arc<Peer>,
    mut request: Request<Incoming>,
) -> Result<Response, Infallible> {
    let (site, _working) = (&peer.site, peer.activity.work());
    let config = &site.app.config;
    let is_timed = config.metrics_listen.is_some() || tracing::enabled!(Level::DEBUG);
    let started = is_timed.then(Instant::now);
    let source = match peer.is_proxy {
        true => forwarded(&config.http, peer.address, request.headers()),
        false => peer.address,
    };
    let route = match site.role {
        Role::Public => {
            let path = request.uri().path();
            let path = path.strip_prefix(&site.prefix).unwrap_or(path);
            Route::of(request.method(), path)
        }
        Role::Admin => Route::Admin,
        Role::Metrics => Route::Metrics,
    };
    let id = RequestId::of(request.headers());
    request.extensions_mut().insert(Source(source));

    let handling = site.router.clone().call(request);
    let mut handling = pin!(CURRENT.scope(id.clone(), handling));
    let handled = poll_fn(|cx| {
        catch_unwind(AssertUnwindSafe(|| handling.as_mut().poll(cx).map(Some)))
            .unwrap_or(Poll::Ready(None))
    });
    let handled = handled.await;
    let instead = |replaced: Option<Response>, error: &dyn Fn() -> Error| {
        let error = CURRENT.sync_scope(id.clone(), error);
        let mut response = match route {
            Route::Page | Route::Authorize => pages::error(&site.app, error),
            _ => error.into_response(),
        };
        // These let a web page read the answer.
        for name in [ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_EXPOSE_HEADERS] {
            if let Some(value) = replaced.as_ref().and_then(|old| old.headers().get(&name)) {
                response.headers_mut().insert(name, value.clone());
            }
        }
        response
    };
    let mut response = match handled {
        Some(Ok(response)) => response,
        None => instead(None, &|| Error::internal("its handler panicked")),
    };
    if is_failed_authentication(&response) && !site.app.identity.rates.takes_failure(source) {
        response = instead(Some(response), &|| {
            site.app.identity.rates.too_many_failures()
        });
    }
    if response.status() == StatusCode::PAYLOAD_TOO_LARGE {
        peer.activity.expect_more();
    }
    // FAPI 2.0 §5.2.3: a browser that has been here once is never led back over plain HTTP.
    if site.role == Role::Public && config.issuer.starts_with("https:") {
        let a_year = HeaderValue::from_static("max-age=31536000");
        response
            .headers_mut()
            .insert(STRICT_TRANSPORT_SECURITY, a_year);
    }

    let id = id.into_header();
    if let Some(took) = started.map(|started| started.elapsed()) {
        let status = response.status().as_u16();
        metrics::request(route, status, took);
        // Never the path or the query: some hold codes, and some the terms of a booking.
        tracing::debug!(
            request_id = id.to_str().unwrap_or_default(),
            route = route.name(),
            status,
            %source,
            seconds = took.as_secs_f64(),
            "answered"
        );
    }
    response.headers_mut().insert(REQUEST_ID, id);
    Ok(response)
}

/// Being asked for a nonce is a step of the protocol, and no failure.
fn is_failed_authentication(response: &Response) -> bool {
    response.status() == StatusCode::UNAUTHORIZED
        && response.headers().contains_key(WWW_AUTHENTICATE)
        && !response.headers().contains_key("dpop-nonce")
}

/// The nearest hop in `X-Forwarded-For` that is not a trusted proxy. Whatever stands further left
/// was written by that hop, and proves nothing.
fn forwarded(http: &Http, proxy: IpAddr, headers: &HeaderMap) -> IpAddr {
    let lines = headers.get_all("x-forwarded-for").into_iter().rev();
    let hops = lines.flat_map(|line| line.as_bytes().rsplit(|byte| *byte == b','));
    let mut source = proxy;
    for hop in hops.map_while(address) {
        source = hop;
        if !http.trusts(hop) {
            break;
        }
    }
    source
}

/// Some proxies add the port.
fn address(hop: &[u8]) -> Option<IpAddr> {
    let hop = str::from_utf8(hop).ok()?.trim();
    let address = hop
        .parse()
        .or_else(|_| hop.parse().map(|socket: SocketAddr| socket.ip()));
    Some(address.ok()?.to_canonical())
}
