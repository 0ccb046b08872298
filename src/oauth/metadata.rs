//! What anyone may read: the server's metadata (RFC 8414), its keys and its types.

use axum::extract::{Path, RawQuery};
use axum::response::Response;
use serde_json::{Map, Value, json};

use super::token::GRANT_TYPES;
use super::{AUTHORIZE, CIBA, DEVICE, INTROSPECT, JWKS, PAR, REGISTER, REVOKE, TOKEN};
use crate::app::State;
use crate::authority::not_found;
use crate::error::{Code, Result};
use crate::jose::ALGORITHMS;
use crate::terms::{Dialect, Type};
use crate::web::{Form, public};

/// It goes between the issuer's host and its path (RFC 8414 §3.1).
pub const WELL_KNOWN: &str = "/.well-known/oauth-authorization-server";
/// It goes after the issuer's path. FAPI 2.0 §5.3.2.1 wants the document at both addresses.
pub const OPENID_WELL_KNOWN: &str = "/.well-known/openid-configuration";

const METHODS: [&str; 4] = [
    "client_secret_basic",
    "client_secret_post",
    "private_key_jwt",
    "none",
];

pub async fn document(app: State) -> Result<Response> {
    let (config, policy) = (&app.config, app.store.policy().await?);
    let mut document = json!({
        "issuer": config.issuer,
        "authorization_endpoint": config.url(AUTHORIZE),
        "token_endpoint": config.url(TOKEN),
        "pushed_authorization_request_endpoint": config.url(PAR),
        "device_authorization_endpoint": config.url(DEVICE),
        "backchannel_authentication_endpoint": config.url(CIBA),
        "introspection_endpoint": config.url(INTROSPECT),
        "revocation_endpoint": config.url(REVOKE),
        "jwks_uri": config.url(JWKS),
        "gate_endpoint": config.url("/gate"),
        "delegations_endpoint": config.url("/delegations"),
        "authorization_details_types_metadata_endpoint": config.url("/types"),
        "authorization_details_types_supported": Vec::from_iter(policy.catalog().iter().map(|ty| ty.name())),
        "response_types_supported": ["code"],
        "response_modes_supported": ["query"],
        "grant_types_supported": GRANT_TYPES,
        "code_challenge_methods_supported": ["S256"],
        "authorization_response_iss_parameter_supported": true,
        "require_pushed_authorization_requests": false,
        "backchannel_token_delivery_modes_supported": ["poll"],
        "grant_management_actions_supported": ["create", "replace"],
        "dpop_signing_alg_values_supported": ALGORITHMS,
        "token_endpoint_auth_methods_supported": METHODS,
        "token_endpoint_auth_signing_alg_values_supported": ALGORITHMS,
        "revocation_endpoint_auth_methods_supported": METHODS,
        "revocation_endpoint_auth_signing_alg_values_supported": ALGORITHMS,
        "introspection_endpoint_auth_methods_supported": METHODS[..3],
        "introspection_endpoint_auth_signing_alg_values_supported": ALGORITHMS,
        "introspection_signing_alg_values_supported": ["ES256"],
    });
    if !config.scopes.is_empty() {
        document["scopes_supported"] = config
            .scopes
            .iter()
            .map(|scope| scope.name.as_str())
            .collect();
    }
    if let Some(strangers) = &config.strangers {
        document["client_id_metadata_document_supported"] = true.into();
        if strangers.dynamic_registration {
            document["registration_endpoint"] = config.url(REGISTER).into();
        }
    }
    Ok(public(document))
}

pub async fn jwks(app: State) -> Result<Response> {
    Ok(public(json!(app.store.policy().await?.published_keys())))
}

/// Each type's schema by its name, as the RAR metadata draft has it.
pub async fn types(app: State, RawQuery(query): RawQuery) -> Result<Response> {
    let (dialect, policy) = (dialect(query)?, app.store.policy().await?);
    let each = policy.catalog().iter();
    let each = each.map(|ty| (ty.name().to_owned(), json!({"schema": schema(ty, dialect)})));
    Ok(public(each.collect::<Map<_, _>>().into()))
}

pub async fn type_schema(
    app: State,
    Path(name): Path<String>,
    RawQuery(query): RawQuery,
) -> Result<Response> {
    let (dialect, policy) = (dialect(query)?, app.store.policy().await?);
    let ty = policy
        .catalog()
        .get(&name)
        .ok_or_else(|| not_found("type"))?;
    Ok(public(schema(ty, dialect)))
}

fn dialect(query: Option<String>) -> Result<Option<Dialect>> {
    match Form::parse(query.unwrap_or_default().as_bytes())?.get("dialect")? {
        None => Ok(None),
        Some("openai") => Ok(Some(Dialect::OpenAi)),
        Some("gemini") => Ok(Some(Dialect::Gemini)),
        Some(_) => Err(Code::InvalidRequest.because("`dialect` is `openai` or `gemini`")),
    }
}

fn schema(ty: &Type, dialect: Option<Dialect>) -> Value {
    dialect.map_or_else(|| ty.schema(), |dialect| ty.schema_in(dialect))
}
