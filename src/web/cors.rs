//! CORS, for agents that run in a web page.
//!
//! It is only for endpoints that read no cookie, where a page can do nothing that a program could
//! not. So any origin may call, and credentials are never allowed.

use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::map_response;
use axum::response::Response;
use axum::routing::MethodRouter;

/// Opens a route to pages of any origin.
pub fn any_origin<S: Clone + Send + Sync + 'static>(route: MethodRouter<S>) -> MethodRouter<S> {
    let preflight = [
        (header::ACCESS_CONTROL_ALLOW_METHODS, "GET, POST, DELETE"),
        // The wildcard does not cover `Authorization`.
        (header::ACCESS_CONTROL_ALLOW_HEADERS, "authorization, *"),
        (header::ACCESS_CONTROL_MAX_AGE, "7200"),
    ];
    route
        .options((StatusCode::NO_CONTENT, preflight))
        .layer(map_response(readable))
}

async fn readable(mut response: Response) -> Response {
    let headers = response.headers_mut();
    for name in [
        header::ACCESS_CONTROL_ALLOW_ORIGIN,
        header::ACCESS_CONTROL_EXPOSE_HEADERS,
    ] {
        headers.insert(name, HeaderValue::from_static("*"));
    }
    response
}
