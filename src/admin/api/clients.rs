//! `/agents` and `/services`, which differ only in their settings.

use serde::Deserialize;
use utoipa::ToSchema;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SecretRotation {
    /// How long the older secrets go on working. With 0, they and their tokens end at once.
    #[schema(maximum = 7776000, default = 86400)]
    overlap_seconds: Option<u32>,
}

macro_rules! collection {
    ($module:ident, $settings:ident, $all:tt, $one:tt, $disable:tt, $enable:tt, $secret:tt) => {
        pub mod $module {
            use axum::response::Response;
            use axum::routing::{get, post};

            use super::SecretRotation;
            use crate::admin::Page;
            use crate::admin::api::extract::{Admin, Id, Input};
            use crate::admin::api::{created, ok};
            use crate::admin::clients::{self, Client, Kind, Settings, $settings};
            use crate::error::Result;
            use crate::app::{Router};

            const KIND: Kind = $settings::KIND;

            #[derive(utoipa::OpenApi)]
            #[openapi(paths(list, add, show, change, disable, enable, rotate_secret))]
            pub struct Api;

            pub fn routes() -> Router {
                Router::new()
                    .route($all, get(list))
                    .route($one, get(show).post(add).patch(change))
                    .route($disable, post(disable))
                    .route($enable, post(enable))
                    .route($secret, post(rotate_secret))
            }

            /// List all, in order of id
            #[utoipa::path(get, path = $all, responses((status = 200, body = Page<Client>)))]
            async fn list(app: Admin) -> Result<Response> {
                ok(clients::list(&app, KIND).await.map(Page::from))
            }

            /// Add one
            ///
            /// An agent needs `ceiling`, and a service `resource` and `types`. Unless it is public
            /// or has `jwks`, the answer holds its secret.
            #[utoipa::path(post, path = $one, request_body = $settings, responses((status = 201, body = Client)))]
            async fn add(app: Admin, id: Id, settings: Input<$settings>) -> Result<Response> {
                created(clients::add(&app, &id.0, &settings.0).await)
            }

            /// Show one
            #[utoipa::path(get, path = $one, responses((status = 200, body = Client)))]
            async fn show(app: Admin, id: Id) -> Result<Response> {
                ok(clients::show(&app, KIND, &id.0).await)
            }

            /// Change one that does not come from the configuration file
            #[utoipa::path(patch, path = $one, request_body = $settings, responses((status = 200, body = Client)))]
            async fn change(app: Admin, id: Id, settings: Input<$settings>) -> Result<Response> {
                ok(clients::change(&app, &id.0, &settings.0).await)
            }

            /// Stop one, and withdraw all that it holds
            #[utoipa::path(post, path = $disable, responses((status = 200, body = Client)))]
            async fn disable(app: Admin, id: Id) -> Result<Response> {
                ok(clients::disable(&app, KIND, &id.0).await)
            }

            /// Let one authenticate again
            #[utoipa::path(post, path = $enable, responses((status = 200, body = Client)))]
            async fn enable(app: Admin, id: Id) -> Result<Response> {
                ok(clients::enable(&app, KIND, &id.0).await)
            }

            /// Make a new secret, while the old one works a little longer
            #[utoipa::path(post, path = $secret, request_body = SecretRotation, responses((status = 200, body = Client)))]
            async fn rotate_secret(app: Admin, id: Id, how: Input<SecretRotation>) -> Result<Response> {
                ok(clients::rotate_secret(&app, KIND, &id.0, how.0.overlap_seconds).await)
            }
        }
    };
}

collection!(
    agents,
    AgentSettings,
    "/agents",
    "/agents/{id}",
    "/agents/{id}/disable",
    "/agents/{id}/enable",
    "/agents/{id}/secret"
);
collection!(
    services,
    ServiceSettings,
    "/services",
    "/services/{id}",
    "/services/{id}/disable",
    "/services/{id}/enable",
    "/services/{id}/secret"
);
