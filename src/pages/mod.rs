//! What people see.

use axum::response::{IntoResponse, Response};

use crate::app::App;
use crate::error::Error;
use crate::web::{self, Router};

pub fn routes() -> Router {
    Router::new()
}

/// The page for a request that cannot go on.
pub fn error(_app: &App, error: Error) -> Response {
    (web::status(error.code), error.printable()).into_response()
}
