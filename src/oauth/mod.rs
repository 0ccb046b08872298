//! The protocol endpoints. Each parses its request, calls `authority` and renders the answer.

mod ask;
mod authorize;
mod ciba;
mod device;
mod exchange;
mod introspect;
pub mod metadata;
mod par;
mod register;
mod revoke;
mod token;

use axum::routing::{get, post};

use crate::app::Router;
use crate::web::any_origin;

const AUTHORIZE: &str = "/authorize";
const CIBA: &str = "/backchannel";
const DEVICE: &str = "/device_authorization";
const INTROSPECT: &str = "/introspect";
const JWKS: &str = "/jwks";
const PAR: &str = "/par";
const REGISTER: &str = "/register";
const REVOKE: &str = "/revoke";
const TOKEN: &str = "/token";

pub fn routes() -> Router {
    Router::new()
        .route(AUTHORIZE, get(authorize::handle))
        .route(CIBA, post(ciba::handle))
        .route(DEVICE, any_origin(post(device::handle)))
        .route(INTROSPECT, post(introspect::handle))
        .route(JWKS, any_origin(get(metadata::jwks)))
        .route(PAR, any_origin(post(par::handle)))
        .route(REGISTER, any_origin(post(register::handle)))
        .route(REVOKE, any_origin(post(revoke::handle)))
        .route(TOKEN, any_origin(post(token::handle)))
        .route(
            metadata::OPENID_WELL_KNOWN,
            any_origin(get(metadata::document)),
        )
        .route("/types", any_origin(get(metadata::types)))
        .route("/types/{name}", any_origin(get(metadata::type_schema)))
}
