//! What people see: plain forms that work without JavaScript, passkeys aside.
//!
//! Each page has one handler, which shows it on GET and acts on POST. A handler builds a finished
//! view model, and its template in `templates/` only lays that out.

mod account;
mod activity;
mod approval;
mod consent;
mod cookies;
mod device;
mod interruption;
mod labels;
mod message;
mod once;
mod security;
mod signin;
mod view;
mod visit;

use std::sync::LazyLock;

use axum::http::HeaderMap;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};

use self::message::Message;
use self::visit::{Frame, for_anyone, for_person};
use crate::app::{App, Router, State};
use crate::error::{Code, Error};
use crate::{secret, web};

const STYLE: &str = include_str!("../../templates/style.css");
const PASSKEY_SCRIPT: &str = include_str!("../../templates/passkey.js");
const SECRETS_SCRIPT: &str = include_str!("../../templates/secrets.js");
const ICON: &str = include_str!("../../templates/icon.svg");
const JAVASCRIPT: &str = "text/javascript; charset=utf-8";

/// Goes in the address of each asset, so that browsers may keep them for good.
static ASSET_VERSION: LazyLock<String> = LazyLock::new(|| {
    secret::digest([STYLE, PASSKEY_SCRIPT, SECRETS_SCRIPT, ICON].concat())
        .chars()
        .take(12)
        .collect()
});

pub fn routes() -> Router {
    Router::new()
        .route(
            "/",
            for_anyone(async |visit| Ok(visit.redirect("/account"))),
        )
        .merge(signin::routes())
        .route("/consent/{id}", for_anyone(consent::page))
        .route("/approvals/{id}", for_person(approval::page))
        .route("/device", for_person(device::page))
        .route("/device/qr", for_anyone(device::qr))
        .merge(account::routes())
        .merge(security::routes())
        .route("/assets/passkey.js", asset(JAVASCRIPT, PASSKEY_SCRIPT))
        .route("/assets/secrets.js", asset(JAVASCRIPT, SECRETS_SCRIPT))
        .route("/assets/style.css", asset("text/css; charset=utf-8", STYLE))
        .route("/assets/icon.svg", asset("image/svg+xml", ICON))
}

/// The page for a request that cannot go on.
pub fn error(app: &App, error: Error) -> Response {
    Message::of_error(Frame::bare(app), &error)
}

/// For an address that no route has: a page for a browser, and JSON for a program.
pub async fn not_found(app: State, headers: HeaderMap) -> Response {
    let missing = Code::NotFound.because("there is nothing at this address");
    match web::accepts(&headers, "text/html") {
        true => error(&app, missing),
        false => missing.into_response(),
    }
}

fn asset<S: Clone + Send + Sync + 'static>(
    media_type: &'static str,
    body: &'static str,
) -> MethodRouter<S> {
    let headers = [
        (CONTENT_TYPE, media_type),
        (CACHE_CONTROL, "public, max-age=31536000, immutable"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    get((headers, body))
}
