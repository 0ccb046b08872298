//! What an agent says of itself (RFC 7591 §2), in a registration request or a metadata document.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

use crate::config::check_redirect_uri;
use crate::error::{Code, Error, Result};
use crate::grant::Agent;
use crate::grant::policy::{Credential, Registration, Source};
use crate::jose::KeySet;
use crate::terms::inert;

const LONGEST_NAME: usize = 100;
const LONGEST_URI: usize = 500;
const MOST_URIS: usize = 10;
const MOST_KEYS: usize = 8;

/// The members that mean something here, checked. All others are ignored.
pub struct Metadata {
    pub name: Option<String>,
    pub method: Option<Method>,
    pub jwks_uri: Option<String>,
    redirect_uris: Vec<String>,
    jwks: Option<Value>,
    dpop_only: bool,
}

/// A `token_endpoint_auth_method`.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    None,
    ClientSecretBasic,
    ClientSecretPost,
    PrivateKeyJwt,
}

impl Metadata {
    pub fn parse(json: &Value) -> Result<Self> {
        if !json.is_object() {
            return Err(invalid("the metadata must be a JSON object"));
        }
        // A client may list more than we have. The rest is refused only if it is used.
        for (name, needed) in [
            ("grant_types", "authorization_code"),
            ("response_types", "code"),
        ] {
            let listed: Option<Vec<String>> = member(json, name)?;
            if listed.is_some_and(|listed| !listed.iter().any(|each| each == needed)) {
                return Err(invalid(format!("`{name}` must include `{needed}`")));
            }
        }
        let name: Option<String> = member(json, "client_name")?;
        let name = name.map(|name| inert(&name).trim().to_owned());
        if name
            .as_ref()
            .is_some_and(|name| name.chars().count() > LONGEST_NAME)
        {
            return Err(invalid(format!(
                "`client_name` is over the limit of {LONGEST_NAME} characters"
            )));
        }
        let metadata = Self {
            name: name.filter(|name| !name.is_empty()),
            method: member(json, "token_endpoint_auth_method")?,
            jwks_uri: member(json, "jwks_uri")?,
            redirect_uris: redirect_uris(json)?,
            jwks: member(json, "jwks")?,
            dpop_only: member(json, "dpop_bound_access_tokens")?.unwrap_or(false),
        };
        if metadata.jwks.is_some() && metadata.jwks_uri.is_some() {
            return Err(invalid("set `jwks` or `jwks_uri`, not both"));
        }
        Ok(metadata)
    }

    /// The keys in `jwks`.
    pub fn own_keys(&self) -> Result<Credential> {
        let missing = || invalid("`private_key_jwt` needs the public keys in `jwks`");
        keys(self.jwks.as_ref().ok_or_else(missing)?)
    }

    /// Every host that an answer may go to. Naming only one would let an agent pose as a site by
    /// listing it beside its own.
    pub fn redirect_hosts(&self) -> String {
        let host = |url: Url| match url.scheme() {
            "http" | "https" => url.host_str().unwrap_or_default().to_owned(),
            scheme => format!("{scheme}:"),
        };
        let urls = self.redirect_uris.iter().flat_map(|uri| Url::parse(uri));
        Vec::from_iter(urls.map(host).collect::<BTreeSet<_>>()).join(", ")
    }

    /// Stored with no ceiling and no Bearer. The policy gives it the operator's terms of the day.
    pub fn agent(self, id: String, domain: String, credential: Credential) -> Arc<Agent> {
        Arc::new(Agent {
            registration: Registration {
                id,
                name: self.name.unwrap_or_else(|| "Unnamed agent".to_owned()),
                credential,
                source: Source::Stranger { domain },
                allow_bearer: false,
                disabled: None,
            },
            redirect_uris: self.redirect_uris,
            ceiling: json!([]),
            fapi: false,
            dpop_only: self.dpop_only,
        })
    }
}

pub(super) fn keys(jwks: &Value) -> Result<Credential> {
    let count = jwks["keys"].as_array().map_or(0, Vec::len);
    if !(1..=MOST_KEYS).contains(&count) {
        return Err(invalid(format!("a key set has 1 to {MOST_KEYS} `keys`")));
    }
    let keys = KeySet::deserialize(jwks).map_err(|error| invalid(error.to_string()))?;
    Ok(Credential::Keys(keys))
}

fn redirect_uris(json: &Value) -> Result<Vec<String>> {
    let refuse = |why: String| Code::InvalidRedirectUri.because(why);
    let uris: Option<Vec<String>> = member(json, "redirect_uris")?;
    let uris = uris.filter(|uris| (1..=MOST_URIS).contains(&uris.len()));
    let uris = uris.ok_or_else(|| refuse(format!("list 1 to {MOST_URIS} `redirect_uris`")))?;
    for (index, uri) in uris.iter().enumerate() {
        let checked = match uri.len() {
            ..=LONGEST_URI => check_redirect_uri(uri),
            _ => Err(format!("keep it to {LONGEST_URI} bytes")),
        };
        checked.map_err(|fix| refuse(format!("`redirect_uris[{index}]`: {fix}")))?;
    }
    Ok(uris)
}

/// Clients write `null` or an empty string for what they have not set.
fn member<T: DeserializeOwned>(json: &Value, name: &str) -> Result<Option<T>> {
    let value = json.get(name).filter(|v| !v.is_null() && *v != "");
    let parsed = value.map(T::deserialize).transpose();
    parsed.map_err(|error| invalid(format!("`{name}`: {error}")))
}

fn invalid(why: impl Into<std::borrow::Cow<'static, str>>) -> Error {
    Code::InvalidClientMetadata.because(why)
}
