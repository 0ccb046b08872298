//! The protocol endpoints. Each parses its request, calls `authority` and renders the answer.

mod ask;
mod authorize;
mod ciba;
mod device;
mod exchange;
mod introspect;
pub mod metadata;
mod par;
mod revoke;
mod token;

use axum::routing::{get, post};

pub use device::spaced_user_code;

use crate::web::Router;

const AUTHORIZE: &str = "/authorize";
const CIBA: &str = "/backchannel";
const DEVICE: &str = "/device_authorization";
const INTROSPECT: &str = "/introspect";
const JWKS: &str = "/jwks";
const PAR: &str = "/par";
const REVOKE: &str = "/revoke";
const TOKEN: &str = "/token";

pub fn routes() -> Router {
    Router::new()
        .route(AUTHORIZE, get(authorize::handle))
        .route(CIBA, post(ciba::handle))
        .route(DEVICE, post(device::handle))
        .route(INTROSPECT, post(introspect::handle))
        .route(JWKS, get(metadata::jwks))
        .route(PAR, post(par::handle))
        .route(REVOKE, post(revoke::handle))
        .route(TOKEN, post(token::handle))
        .route("/types", get(metadata::types))
        .route("/types/{name}", get(metadata::type_schema))
}
