//! A delegation in an agent's hands: its tokens, its status and its end.

use std::collections::HashMap;
use std::sync::Arc;

use oauth2::{AccessToken, RefreshToken, TokenResponse};
use reqwest::Method;
use reqwest::header::ACCEPT;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::Mutex;

use super::{Agent, locations};
use crate::client::connection::{Connection, Issued, Token};
use crate::client::issuer::below;
use crate::client::{Advice, Error};
use crate::jose::Thumbprint;
use crate::wire::{GateRequest, Operation, Receipt, Status, Verdict, Withdrawal};

/// The authority that an agent holds: one delegation of one grant.
///
/// It keeps a token for each service and replaces it when due. Clones are cheap and share the
/// tokens, so give one to each worker.
#[derive(Debug, Clone)]
pub struct Mandate {
    held: Arc<Held>,
    resource: String,
}

#[derive(Debug)]
struct Held {
    agent: Agent,
    saved: SavedMandate,
    /// By resource. Locked across a refresh, so that workers share one.
    tokens: Mutex<HashMap<String, Token>>,
}

/// A [`Mandate`] to store, for [`Agent::resume`]. It holds a refresh token, but not the key.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SavedMandate {
    grant_id: String,
    delegation_id: String,
    key: Thumbprint,
    resource: String,
    resources: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    refresh_token: Option<RefreshToken>,
}

impl Agent {
    /// Takes up a stored mandate. This agent must have the key that it had then: see
    /// [`with_key`](Self::with_key).
    pub fn resume(&self, saved: SavedMandate) -> Result<Mandate, Error> {
        if saved.key != self.thumbprint() {
            let key = saved.key;
            return Err(Error::Setup(format!(
                "the mandate belongs to the key {key}; give that key to `Agent::with_key`"
            )));
        }
        Ok(Mandate::holding(self, saved, HashMap::new()))
    }
}

impl Mandate {
    /// From a first token, for `resource`. `asked` are services that the grant may also cover.
    pub(super) fn new(
        agent: &Agent,
        issued: &Issued,
        resource: &str,
        asked: &[String],
    ) -> Result<Self, Error> {
        let granted = issued.extra_fields();
        let (Some(grant_id), Some(delegation_id)) =
            (granted.grant_id.clone(), granted.delegation_id.clone())
        else {
            return Err(Error::Protocol(
                "the token has no `grant_id` or `delegation_id`".into(),
            ));
        };
        let mut resources = [asked, &locations(&granted.authorization_details)].concat();
        resources.sort();
        resources.dedup();
        let saved = SavedMandate {
            grant_id,
            delegation_id,
            key: agent.thumbprint(),
            resource: resource.into(),
            resources,
            refresh_token: issued.refresh_token().cloned(),
        };
        let token = Token::new(issued, agent.connection.issuer.now())?;
        Ok(Self::holding(
            agent,
            saved,
            [(resource.into(), token)].into(),
        ))
    }

    fn holding(agent: &Agent, saved: SavedMandate, tokens: HashMap<String, Token>) -> Self {
        let resource = saved.resource.clone();
        Self {
            held: Arc::new(Held {
                agent: agent.clone(),
                saved,
                tokens: tokens.into(),
            }),
            resource,
        }
    }

    pub fn grant_id(&self) -> &str {
        &self.held.saved.grant_id
    }

    pub fn delegation_id(&self) -> &str {
        &self.held.saved.delegation_id
    }

    pub fn agent(&self) -> &Agent {
        &self.held.agent
    }

    /// The service that [`narrow`](Self::narrow), [`hand_off`](Self::hand_off),
    /// [`check`](Self::check) and [`access_token`](Self::access_token) concern. At first, the first
    /// one granted.
    pub fn resource(&self) -> &str {
        &self.resource
    }

    /// The same mandate, turned to another of its services.
    pub fn at(&self, resource: impl Into<String>) -> Self {
        Self {
            held: self.held.clone(),
            resource: resource.into(),
        }
    }

    /// What to store, to carry on after a restart. A narrowed mandate has no refresh token, so
    /// once resumed it serves only for status and receipts.
    pub fn save(&self) -> SavedMandate {
        SavedMandate {
            resource: self.resource.clone(),
            ..self.held.saved.clone()
        }
    }

    /// A live access token, for a transport other than [`send`](Self::send). It needs a proof by
    /// the agent's key beside it: see [`jose::dpop::sign`](crate::jose::dpop::sign).
    pub async fn access_token(&self) -> Result<String, Error> {
        Ok(self.token(None).await?.into_secret())
    }

    /// The entries as they stand. The person may have tightened what was asked, so plan from these.
    pub async fn entries(&self) -> Result<Vec<Value>, Error> {
        Ok(self.status().await?.delegation.authorization_details)
    }

    /// Asks whether the gate would allow `operation` now. It spends and promises nothing.
    pub async fn check(&self, operation: Operation) -> Result<Verdict, Error> {
        let connection = self.connection();
        let url = below(&connection.issuer.metadata.gate_endpoint, &["check"]);
        let body = GateRequest {
            spend_proof: false,
            token: None,
            dpop: None,
            idempotency_key: None,
            delegation_id: Some(self.delegation_id().into()),
            resource: Some(self.resource.clone()),
            operation,
        };
        connection
            .call(|| connection.request(Method::POST, url.clone()).json(&body))
            .await?
            .json()
    }

    /// Its state, what is left, its sub-agents, attempts and approvals. Works after it has ended.
    pub async fn status(&self) -> Result<Status, Error> {
        self.ask_about(Method::GET, &[self.delegation_id()]).await
    }

    /// The record of this branch. Works after it has ended.
    pub async fn receipt(&self) -> Result<Receipt, Error> {
        self.ask_about(Method::GET, &[self.delegation_id(), "receipt"])
            .await
    }

    /// The receipt as a JWT, which `mandated receipt verify` checks offline.
    pub async fn signed_receipt(&self) -> Result<String, Error> {
        let connection = self.connection();
        let url = below(
            &connection.issuer.metadata.delegations_endpoint,
            &[self.delegation_id(), "receipt"],
        );
        let request = || {
            connection
                .request(Method::GET, url.clone())
                .header(ACCEPT, "application/jwt")
        };
        Ok(String::from_utf8_lossy(&connection.call(request).await?.success()?).into_owned())
    }

    /// Gives up this mandate and stops everything below it. No booking is undone.
    pub async fn withdraw(&self) -> Result<Withdrawal, Error> {
        self.withdraw_branch(self.delegation_id()).await
    }

    /// Stops one delegation below this one, such as a [`Handoff`](super::Handoff)'s, and all below that.
    pub async fn withdraw_branch(&self, delegation_id: &str) -> Result<Withdrawal, Error> {
        self.ask_about(Method::DELETE, &[delegation_id]).await
    }

    /// Revokes an access token that may have leaked (RFC 7009), with whatever was exchanged from
    /// it. The mandate itself goes on.
    pub async fn revoke(&self, access_token: &str) -> Result<(), Error> {
        let connection = self.connection();
        let endpoint = &connection.issuer.metadata.revocation_endpoint;
        connection
            .post(endpoint, &[("token", access_token)])
            .await?
            .success()?;
        self.held
            .tokens
            .lock()
            .await
            .retain(|_, token| token.value.secret() != access_token);
        Ok(())
    }

    async fn ask_about<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &[&str],
    ) -> Result<T, Error> {
        let connection = self.connection();
        let url = below(&connection.issuer.metadata.delegations_endpoint, path);
        connection
            .call(|| connection.request(method.clone(), url.clone()))
            .await?
            .json()
    }

    pub(super) fn connection(&self) -> &Connection {
        &self.held.agent.connection
    }

    pub(super) fn resources(&self) -> &[String] {
        &self.held.saved.resources
    }

    pub(super) fn refresh_token(&self) -> Option<&RefreshToken> {
        self.held.saved.refresh_token.as_ref()
    }

    /// The latest token for this service, live or not.
    pub(super) async fn last_token(&self) -> Option<AccessToken> {
        self.held
            .tokens
            .lock()
            .await
            .get(&self.resource)
            .map(|token| token.value.clone())
    }

    /// A token for this service, other than one that was just `refused`.
    pub(super) async fn token(&self, refused: Option<&AccessToken>) -> Result<AccessToken, Error> {
        let issuer = &self.connection().issuer;
        let mut tokens = self.held.tokens.lock().await;
        let held = tokens.get(&self.resource);
        if let Some(token) = held.filter(|token| token.is_fresh(issuer.now(), refused)) {
            return Ok(token.value.clone());
        }
        let renewed = match self.refresh_token() {
            Some(refresh_token) => self.refresh(refresh_token, None).await,
            None => Err(Error::Ended(
                "a narrowed mandate ends with its one token".into(),
            )),
        };
        match renewed {
            Ok(issued) => {
                let token = Token::new(&issued, issuer.now())?;
                tokens.insert(self.resource.clone(), token);
                Ok(issued.access_token().clone())
            }
            // A token that is due but cannot be replaced is used to its end.
            Err(error) if self.refresh_token().is_none() || error.advice() == Advice::Retry => held
                .filter(|token| refused.is_none() && issuer.now() < token.expires_at)
                .map(|token| token.value.clone())
                .ok_or(error),
            Err(error) => Err(error),
        }
    }

    pub(super) async fn refresh(
        &self,
        refresh_token: &RefreshToken,
        details: Option<&str>,
    ) -> Result<Issued, Error> {
        let oauth = self.connection().oauth();
        let mut request = oauth
            .exchange_refresh_token(refresh_token)
            .add_extra_param("resource", &self.resource);
        if let Some(details) = details {
            request = request.add_extra_param("authorization_details", details);
        }
        Ok(request.request_async(self.connection()).await?)
    }
}
