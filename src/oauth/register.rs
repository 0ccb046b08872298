//! Dynamic client registration (RFC 7591), for MCP clients that have no metadata document.

use axum::Extension;
use axum::body::Body;
use axum::http::StatusCode;
use axum::response::Response;
use serde_json::{Value, json};

use crate::app::State;
use crate::authority::{Rejection, strangers};
use crate::error::{Code, Error, Result};
use crate::grant::policy::{ClientSecret, Credential};
use crate::identity::stranger::{Metadata, Method};
use crate::identity::throttle;
use crate::web::{self, Source};
use crate::{jose, secret};

/// No configured id has a `~`, so the two kinds can never meet.
const ID_PREFIX: &str = "stranger~";

pub async fn handle(app: State, source: Extension<Source>, body: Body) -> Result<Response> {
    let settings = app.config.strangers.as_ref();
    let settings = settings
        .filter(|settings| settings.dynamic_registration)
        .ok_or_else(|| Code::NotFound.because(Rejection::StrangersUnwelcome.to_string()))?;
    let unreadable = |error: Error| match error.code {
        Code::InvalidRequest => Code::InvalidClientMetadata.because(error.description),
        _ => error,
    };
    let sent: Value = web::json_body(&app.config, body)
        .await
        .map_err(unreadable)?;
    let metadata = Metadata::parse(&sent)?;
    let method = metadata.method.unwrap_or(Method::ClientSecretBasic);
    let client_secret = secret::text();
    let credential = match method {
        Method::None => Credential::None,
        Method::PrivateKeyJwt => metadata.own_keys()?,
        Method::ClientSecretBasic | Method::ClientSecretPost => {
            Credential::Secrets(vec![ClientSecret {
                digest: secret::digest(&client_secret),
                expires_at: None,
            }])
        }
    };
    let id = format!("{ID_PREFIX}{}", jose::encode(secret::bytes::<18>()));
    let domain = metadata.redirect_hosts();
    let agent = metadata.agent(id, domain, credential);

    strangers::take_turn(&app.authority, settings, throttle::network(source.0.0)).await?;
    strangers::admit(
        &app.authority,
        settings,
        agent.clone(),
        throttle::network(source.0.0),
        None,
    )
    .await?;
    let mut answer = json!({
        "client_id": agent.id(),
        "client_id_issued_at": app.clock.now().as_second(),
        "client_name": agent.registration.name,
        "redirect_uris": agent.redirect_uris,
        "token_endpoint_auth_method": method,
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "dpop_bound_access_tokens": agent.dpop_only || !settings.terms.allow_bearer,
    });
    match &agent.registration.credential {
        Credential::None => {}
        Credential::Keys(keys) => answer["jwks"] = json!(keys),
        Credential::Secrets(_) => {
            answer["client_secret"] = client_secret.into();
            answer["client_secret_expires_at"] = 0.into();
        }
    }
    Ok(web::json(StatusCode::CREATED, &answer))
}
