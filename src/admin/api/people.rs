//! `/people`.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use utoipa::{OpenApi, ToSchema};

use super::extract::{Admin, Filter, Id, Input};
use super::{created, ok};
use crate::admin::Page;
use crate::admin::people::{self, Person, PersonDetails, Which};
use crate::error::{Code, Result};
use crate::wire::ErrorBody;

#[derive(OpenApi)]
#[openapi(paths(list, add, show, disable, enable, offboard, set_password))]
pub struct Api;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewPerson {
    /// Letters, digits and `- . _ @ +`. It is stored in lower case.
    #[schema(min_length = 1, max_length = 100, example = "alice")]
    name: String,
    #[schema(value_type = String, min_length = 8, max_length = 1024)]
    password: SecretString,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewPassword {
    #[schema(value_type = String, min_length = 8, max_length = 1024)]
    password: SecretString,
}

/// List people, in order of name
#[utoipa::path(get, path = "/people", params(Which), responses((status = 200, body = Page<Person>)))]
pub async fn list(app: Admin, which: Filter<Which>) -> Result<Response> {
    ok(people::list(&app, &which.0).await)
}

/// Add a person who signs in with a password
#[utoipa::path(post, path = "/people", request_body = NewPerson, responses((status = 201, body = Person)))]
pub async fn add(app: Admin, new: Input<NewPerson>) -> Result<Response> {
    created(people::add(&app, &new.0.name, new.0.password.expose_secret()).await)
}

/// Show a person, their own ceilings and their unknown attempts
#[utoipa::path(get, path = "/people/{person}", responses((status = 200, body = PersonDetails)))]
pub async fn show(app: Admin, who: Id) -> Result<Response> {
    ok(people::show(&app, &who.0).await)
}

/// Sign a person out, and withdraw all that they granted
#[utoipa::path(post, path = "/people/{person}/disable", responses((status = 200, body = Person)))]
pub async fn disable(app: Admin, who: Id) -> Result<Response> {
    ok(people::disable(&app, &who.0).await)
}

/// Let a person sign in again
#[utoipa::path(post, path = "/people/{person}/enable", responses((status = 200, body = Person)))]
pub async fn enable(app: Admin, who: Id) -> Result<Response> {
    ok(people::enable(&app, &who.0).await)
}

/// Disable a person for good, delete their credentials and free their name
#[utoipa::path(post, path = "/people/{person}/offboard", responses((status = 200, body = PersonDetails)))]
pub async fn offboard(app: Admin, who: Id) -> Result<Response> {
    ok(people::offboard(&app, &who.0).await)
}

/// Replace a person's password, and sign them out
#[utoipa::path(put, path = "/people/{person}/password", request_body = NewPassword, responses(
    (status = 200, body = Person),
    (status = 403, body = ErrorBody, description = "`admin.danger_allow_set_password` is off"),
))]
pub async fn set_password(app: Admin, who: Id, new: Input<NewPassword>) -> Result<Response> {
    if !app
        .config
        .admin
        .as_ref()
        .is_some_and(|admin| admin.allow_set_password)
    {
        let why = "whoever sets a password can consent with it; use `mandated user set-password`, \
                   or turn on `admin.danger_allow_set_password`";
        return Ok((StatusCode::FORBIDDEN, Code::AccessDenied.because(why)).into_response());
    }
    ok(people::set_password(&app, &who.0, new.0.password.expose_secret()).await)
}
