//! What a provider's claims say about a person's groups and name.

use serde_json::Value;

use crate::authority::people::{is_name, normal_name};
use crate::config::Upstream;
use crate::error::{Code, Result};

/// Those of a verified ID token, and then those from UserInfo.
pub(super) struct Claims(pub Vec<Value>);

impl Claims {
    /// A name that starts with a slash is a JSON Pointer.
    fn get(&self, name: &str) -> Option<&Value> {
        self.0.iter().find_map(|claims| {
            let found = claims.get(name).or_else(|| claims.pointer(name));
            found.filter(|value| !value.is_null())
        })
    }

    /// Whether UserInfo could add anything that is needed.
    pub fn are_enough(&self, upstream: &Upstream) -> bool {
        self.get(&upstream.name_claim).is_some()
            && (upstream.groups().next().is_none() || self.get(&upstream.groups_claim).is_some())
    }

    /// The person's groups, of those that decide anything. Providers leave an empty claim out.
    pub fn groups(&self, upstream: &Upstream) -> Result<Vec<String>> {
        let (provider, claim) = (&upstream.name, &upstream.groups_claim);
        if upstream.groups().next().is_none() {
            return Ok(Vec::new());
        }
        let listed = match self.get(claim) {
            Some(Value::Array(groups)) => groups.as_slice(),
            Some(group @ Value::String(_)) => std::slice::from_ref(group),
            Some(_) => {
                let why = format!("The `{claim}` claim from {provider} is not a list of groups.");
                return Err(Code::AccessDenied.because(why));
            }
            None if self.point_elsewhere_for(claim) => {
                return Err(Code::AccessDenied.because(format!(
                    "{provider} left your groups out and pointed elsewhere for them, as happens \
                     when someone is in very many. Ask its administrator to send the `{claim}` \
                     claim with only the groups that this server uses."
                )));
            }
            None => &[],
        };
        let is_listed = |group: &&String| listed.iter().any(|listed| listed == *group);
        Ok(upstream.groups().filter(is_listed).cloned().collect())
    }

    /// OpenID Connect Core §5.6.2, or Microsoft Entra's `hasgroups`.
    fn point_elsewhere_for(&self, claim: &str) -> bool {
        let claim = claim.trim_start_matches('/');
        self.0.iter().any(|claims| {
            claims["_claim_names"].get(claim).is_some() || claims["hasgroups"] == true
        })
    }

    /// The user name that they would like. It is only a wish, and identifies nobody.
    pub fn name(&self, upstream: &Upstream) -> Option<String> {
        let unverified = self.get("email_verified").is_some_and(|v| v != true);
        if upstream.name_claim == "email" && unverified {
            return None;
        }
        let name = normal_name(self.get(&upstream.name_claim)?.as_str()?);
        Some(name.split_whitespace().collect::<Vec<_>>().join(".")).filter(|name| is_name(name))
    }
}
