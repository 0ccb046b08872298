//! Making a narrower mandate, for oneself or for a sub-agent.

use oauth2::AccessToken;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Agent, Mandate, parameter};
use crate::client::Error;
use crate::jose::Thumbprint;
use crate::wire::{self, Refused};

/// What a parent gives its sub-agent, by any channel, for [`Agent::accept`].
///
/// Only the agent and key that it was made for can use it, and only for five minutes.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Handoff {
    /// The sub-agent's delegation, for [`Mandate::withdraw_branch`].
    pub delegation_id: String,
    /// What the sub-agent gets.
    pub authorization_details: Vec<Value>,
    /// What was asked for it and cut, by the parent's entries or by its own ceiling.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub refused: Vec<Refused>,
    access_token: AccessToken,
    #[serde(default)]
    resource: String,
}

impl Mandate {
    /// A narrower mandate for this same agent, such as for one risky step. A member that an entry
    /// leaves out is copied. It lasts as long as one token.
    pub async fn narrow(&self, entries: impl IntoIterator<Item = Value>) -> Result<Mandate, Error> {
        let details = parameter(entries);
        let mut issued = match self.refresh_token() {
            // An exchanged token would get only what is left of its subject's life.
            Some(refresh_token) => self.refresh(refresh_token, Some(&details)).await?,
            None => {
                self.exchange(&[("authorization_details", &details)])
                    .await?
            }
        };
        issued.set_refresh_token(None);
        Mandate::new(
            self.agent(),
            &issued,
            self.resource(),
            &[self.resource().into()],
        )
    }

    /// Hands part of the job to the instance of `agent` that has `key`. With no key, the first
    /// instance of a confidential agent to accept it gets it.
    ///
    /// Each entry states `type`, `actions`, `task` and `deliverable`. Bounds that it leaves out are
    /// copied, but `data` and `delegation` are not.
    ///
    /// ```no_run
    /// # use mandated::client::{Agent, Error, Mandate};
    /// # async fn run(mandate: Mandate, searcher: Agent) -> Result<(), Error> {
    /// let entry = serde_json::json!({
    ///     "type": "hotel_booking", "actions": ["search"],
    ///     "task": "Find rooms near the venue", "deliverable": "The three cheapest",
    /// });
    /// let handoff = mandate.hand_off("searcher", searcher.thumbprint(), [entry]).await?;
    /// let searching = searcher.accept(&handoff).await?;
    /// # Ok(()) }
    /// ```
    pub async fn hand_off(
        &self,
        agent: &str,
        key: impl Into<Option<Thumbprint>>,
        entries: impl IntoIterator<Item = Value>,
    ) -> Result<Handoff, Error> {
        let (details, key) = (parameter(entries), key.into().map(|key| key.to_string()));
        let mut form = vec![
            ("requested_token_type", wire::HANDOFF),
            ("delegate_to", agent),
            ("authorization_details", &details),
        ];
        form.extend(key.as_deref().map(|key| ("delegate_jkt", key)));
        let handoff = self.exchange(&form).await?;
        Ok(Handoff {
            resource: self.resource().into(),
            ..handoff
        })
    }

    /// Exchanges this mandate's token (RFC 8693).
    async fn exchange<T: DeserializeOwned>(&self, form: &[(&str, &str)]) -> Result<T, Error> {
        let subject = self.token(None).await?;
        match self
            .agent()
            .exchange(&subject, wire::ACCESS_TOKEN, form)
            .await
        {
            // RFC 8693 §2.2.2 has one code for a bad request and a dead token. Renewing tells which.
            Err(error) if error.has_code("invalid_request") => {
                match self.token(Some(&subject)).await {
                    Ok(subject) => {
                        self.agent()
                            .exchange(&subject, wire::ACCESS_TOKEN, form)
                            .await
                    }
                    Err(ended) if self.refresh_token().is_some() => Err(ended),
                    Err(_) => Err(error),
                }
            }
            answer => answer,
        }
    }
}

impl Agent {
    /// Takes on the work in a handoff, with this agent's own key.
    pub async fn accept(&self, handoff: &Handoff) -> Result<Mandate, Error> {
        let Handoff {
            access_token,
            resource,
            ..
        } = handoff;
        let issued = self
            .exchange(access_token, wire::HANDOFF, &[("resource", resource)])
            .await?;
        Mandate::new(self, &issued, resource, std::slice::from_ref(resource))
    }

    async fn exchange<T: DeserializeOwned>(
        &self,
        subject: &AccessToken,
        subject_type: &str,
        more: &[(&str, &str)],
    ) -> Result<T, Error> {
        let form = [
            ("grant_type", wire::TOKEN_EXCHANGE),
            ("subject_token", subject.secret().as_str()),
            ("subject_token_type", subject_type),
        ];
        let endpoint = &self.connection.issuer.metadata.token_endpoint;
        self.connection
            .post(endpoint, &[&form, more].concat())
            .await?
            .json()
    }
}
