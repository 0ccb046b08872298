//! The parts of a request, refused with our own errors.

use std::sync::Arc;

use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::request::Parts;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::app::App;
use crate::authority::not_found;
use crate::error::{Code, Error, Result};
use crate::web;

/// The app, acting in the name of the administrator who sent the request.
pub type Admin = axum::Extension<Arc<App>>;

/// The one variable in a route.
pub struct Id(pub String);

/// A query string.
pub struct Filter<T>(pub T);

/// A JSON object.
pub struct Input<T>(pub T);

impl<S: Send + Sync> FromRequestParts<S> for Id {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let path = Path::from_request_parts(parts, state).await;
        path.map(|Path(id)| Self(id)).map_err(|_| not_found("id"))
    }
}

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Filter<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let query = Query::try_from_uri(&parts.uri);
        let query = query.map_err(|error| Code::InvalidRequest.because(error.body_text()))?;
        Ok(Self(query.0))
    }
}

impl<T: DeserializeOwned> FromRequest<Arc<App>> for Input<T> {
    type Rejection = Error;

    async fn from_request(request: Request, app: &Arc<App>) -> Result<Self> {
        // By way of a map, since serde would also fill a struct from a list.
        let object: Map<String, Value> = web::json_body(&app.config, request.into_body()).await?;
        let input = T::deserialize(Value::Object(object));
        input
            .map(Self)
            .map_err(|error| Code::InvalidRequest.because(error.to_string()))
    }
}
