//! Asking a person: by redirect, by a code typed on another device, or by name.

use std::borrow::Cow;
use std::collections::HashMap;
use std::time::Duration;

use oauth2::{AuthorizationCode, CsrfToken, PkceCodeChallenge, PkceCodeVerifier};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use super::{Agent, Mandate, locations, parameter};
use crate::client::connection::Issued;
use crate::client::{Advice, Error};
use crate::jose::sha256;
use crate::wire::{self, ErrorBody};

/// RFC 8628 §3.5: the polling interval unless told otherwise, and what `slow_down` adds to it.
const POLL_STEP: Duration = Duration::from_secs(5);

/// A request that has not been sent yet. Choose how it reaches the person.
#[derive(Debug)]
#[must_use = "nothing is asked until you choose a way"]
pub struct Ask {
    agent: Agent,
    form: Vec<(&'static str, String)>,
    resources: Vec<String>,
}

impl Agent {
    /// Starts a request for `entries`, the objects of `authorization_details`.
    pub fn ask(&self, entries: impl IntoIterator<Item = Value>) -> Ask {
        let entries = Vec::from_iter(entries);
        Ask {
            agent: self.clone(),
            resources: locations(&entries),
            form: vec![("authorization_details", parameter(entries))],
        }
    }

    /// Completes a [`Redirect`]. `callback` is the URL that the browser came back to, or its query.
    pub async fn finish(&self, redirect: &Redirect, callback: &str) -> Result<Mandate, Error> {
        let code = redirect.code(callback, self.connection.issuer.url())?;
        let oauth = self.connection.oauth();
        self.redeem(&redirect.resources, |resource| {
            oauth
                .exchange_code(AuthorizationCode::new(code.clone()))
                .set_pkce_verifier(PkceCodeVerifier::new(redirect.verifier.secret().clone()))
                .add_extra_param("redirect_uri", &redirect.redirect_uri)
                .add_extra_param("resource", resource)
                .request_async(&*self.connection)
        })
        .await
    }

    /// A token is for one service, and the person may have declined some: take the first that is left.
    async fn redeem<F, E>(
        &self,
        resources: &[String],
        request: impl Fn(String) -> F,
    ) -> Result<Mandate, Error>
    where
        F: Future<Output = Result<Issued, E>>,
        Error: From<E>,
    {
        let mut failure = Error::Setup("no entry has `locations`".into());
        for resource in resources {
            match request(resource.clone()).await.map_err(Error::from) {
                Ok(issued) => return Mandate::new(self, &issued, resource, resources),
                Err(error) if error.has_code("invalid_target") => failure = error,
                Err(error) => return Err(error),
            }
        }
        Err(failure)
    }
}

impl Mandate {
    /// Starts a request to replace the grant's entries. Only the agent that was consented to can.
    ///
    /// List every entry that should remain, changed or not. Approval yields a new `Mandate` and
    /// ends this one's tokens. Denial changes nothing.
    pub fn amend(&self, entries: impl IntoIterator<Item = Value>) -> Ask {
        let mut ask = self.agent().ask(entries);
        ask.form.push(("grant_id", self.grant_id().into()));
        ask.form.push(("grant_management_action", "replace".into()));
        ask
    }
}

impl Ask {
    /// For a person at a browser. The request is pushed to the server (PAR), so its problems come
    /// back at once and its details stay out of the link.
    pub async fn by_redirect(self, redirect_uri: &str) -> Result<Redirect, Error> {
        #[derive(Deserialize)]
        struct Pushed {
            request_uri: String,
        }

        let connection = self.agent.connection.clone();
        let mut redirect = self.by_plain_redirect(redirect_uri);
        let endpoint = &connection
            .issuer
            .metadata
            .pushed_authorization_request_endpoint;
        let query: Vec<(Cow<str>, Cow<str>)> = redirect
            .url
            .query_pairs()
            .filter(|(name, _)| name != "client_id")
            .collect();
        let form: Vec<_> = query
            .iter()
            .map(|(name, value)| (&**name, &**value))
            .collect();
        let pushed: Pushed = connection.post(endpoint, &form).await?.json()?;

        redirect.url = connection.issuer.metadata.authorization_endpoint.clone();
        let link = [
            ("client_id", &connection.id),
            ("request_uri", &pushed.request_uri),
        ];
        redirect.url.query_pairs_mut().extend_pairs(link);
        Ok(redirect)
    }

    /// As [`by_redirect`](Self::by_redirect), with the whole request in the link and no call to the
    /// server. A public agent cannot amend this way.
    pub fn by_plain_redirect(self, redirect_uri: &str) -> Redirect {
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let oauth = self.agent.connection.oauth();
        let mut request = oauth
            .authorize_url(CsrfToken::new_random)
            .set_pkce_challenge(challenge)
            .add_extra_param("redirect_uri", redirect_uri)
            .add_extra_param("dpop_jkt", self.agent.thumbprint().to_string());
        for (name, value) in self.form {
            request = request.add_extra_param(name, value);
        }
        let (url, state) = request.url();
        Redirect {
            url,
            state,
            verifier,
            redirect_uri: redirect_uri.into(),
            resources: self.resources,
        }
    }

    /// For an agent with no browser (RFC 8628): show the person a link and a code.
    pub async fn by_device(self) -> Result<Device, Error> {
        #[derive(Deserialize)]
        struct Started {
            device_code: SecretString,
            user_code: String,
            verification_uri: String,
            verification_uri_complete: Option<String>,
            #[serde(flatten)]
            timing: Timing,
        }

        let endpoint = &self
            .agent
            .connection
            .issuer
            .metadata
            .device_authorization_endpoint;
        let started: Started = self.post(endpoint).await?;
        Ok(Device {
            user_code: started.user_code,
            verification_uri: started.verification_uri,
            verification_uri_complete: started.verification_uri_complete,
            pending: self.pending(
                wire::DEVICE_CODE,
                ("device_code", started.device_code),
                started.timing,
            ),
        })
    }

    /// For a person who is not there (CIBA): the request waits in the account of `username`.
    /// `message` is a few words that you also show them, so that they can tell it is yours.
    pub async fn by_name(
        mut self,
        username: &str,
        message: Option<&str>,
    ) -> Result<Pending, Error> {
        #[derive(Deserialize)]
        struct Started {
            auth_req_id: SecretString,
            #[serde(flatten)]
            timing: Timing,
        }

        self.form.push(("login_hint", username.into()));
        self.form
            .extend(message.map(|message| ("binding_message", message.into())));
        let endpoint = &self
            .agent
            .connection
            .issuer
            .metadata
            .backchannel_authentication_endpoint;
        let started: Started = self.post(endpoint).await?;
        Ok(self.pending(
            wire::CIBA,
            ("auth_req_id", started.auth_req_id),
            started.timing,
        ))
    }

    async fn post<T: DeserializeOwned>(&self, endpoint: &Url) -> Result<T, Error> {
        let form: Vec<_> = self
            .form
            .iter()
            .map(|(name, value)| (*name, value.as_str()))
            .collect();
        self.agent.connection.post(endpoint, &form).await?.json()
    }

    fn pending(
        self,
        grant_type: &'static str,
        handle: (&'static str, SecretString),
        timing: Timing,
    ) -> Pending {
        Pending {
            agent: self.agent,
            resources: self.resources,
            grant_type,
            handle,
            interval: timing.interval.map_or(POLL_STEP, |seconds| {
                Duration::from_secs(seconds.max(1).into())
            }),
            life: Duration::from_secs(timing.expires_in.into()),
        }
    }
}

/// A request that waits for the person's browser. Send them to [`url`](Self::url), then call
/// [`Agent::finish`].
///
/// It can be serialized, to keep in the person's session on your server. It holds secrets.
#[derive(Debug, Serialize, Deserialize)]
pub struct Redirect {
    url: Url,
    state: CsrfToken,
    verifier: PkceCodeVerifier,
    redirect_uri: String,
    resources: Vec<String>,
}

impl Redirect {
    /// Where the person decides.
    pub fn url(&self) -> &str {
        self.url.as_str()
    }

    /// The `state` that its callback will carry: a key to store it under.
    pub fn state(&self) -> &str {
        self.state.secret()
    }

    /// Whether `callback`, a URL or its query, carries this request's `state`.
    pub fn is_answered_by(&self, callback: &str) -> bool {
        let digest = |state: &str| sha256(state.as_bytes());
        parameters(callback)
            .get("state")
            .is_some_and(|state| digest(state) == digest(self.state()))
    }

    /// The code in a callback that answers this request and comes from `issuer`.
    fn code(&self, callback: &str, issuer: &str) -> Result<String, Error> {
        if !self.is_answered_by(callback) {
            return Err(Error::Protocol(
                "the callback's `state` is not this request's".into(),
            ));
        }
        let mut given = parameters(callback);
        let mut take = |name| given.remove(name).map(Cow::into_owned);
        // RFC 9207 §2.4: an answer from another server, error or not, is not believed.
        if take("iss").as_deref() != Some(issuer) {
            return Err(Error::Protocol(
                "the callback's `iss` is not this server".into(),
            ));
        }
        if let Some(error) = take("error") {
            let error_description = take("error_description").unwrap_or_default();
            return Err(Error::from_body(
                303,
                ErrorBody {
                    error,
                    error_description,
                    problems: Vec::new(),
                },
            ));
        }
        take("code").ok_or_else(|| Error::Protocol("the callback has no `code`".into()))
    }
}

fn parameters(callback: &str) -> HashMap<Cow<'_, str>, Cow<'_, str>> {
    let query = callback
        .split_once('?')
        .map_or(callback, |(_, query)| query);
    let query = query.split_once('#').map_or(query, |(query, _)| query);
    form_urlencoded::parse(query.trim().as_bytes()).collect()
}

/// What to show the person in the device flow.
#[derive(Debug)]
pub struct Device {
    /// What they type.
    pub user_code: String,
    /// Where they type it.
    pub verification_uri: String,
    /// The same page with the code filled in, for a link or a QR code.
    pub verification_uri_complete: Option<String>,
    pub pending: Pending,
}

#[derive(Deserialize)]
struct Timing {
    expires_in: u32,
    interval: Option<u32>,
}

/// A request that the person decides somewhere else.
#[derive(Debug)]
#[must_use = "the mandate comes from `wait` or `poll`"]
pub struct Pending {
    agent: Agent,
    resources: Vec<String>,
    grant_type: &'static str,
    handle: (&'static str, SecretString),
    interval: Duration,
    life: Duration,
}

impl Pending {
    /// Polls at the server's pace until the person decides or the request lapses. An outage on the
    /// way only slows it down.
    pub async fn wait(mut self) -> Result<Mandate, Error> {
        let started = tokio::time::Instant::now();
        loop {
            match self.poll().await {
                Ok(Some(mandate)) => return Ok(mandate),
                Ok(None) => {}
                Err(error) if error.advice() == Advice::Retry && started.elapsed() < self.life => {
                    self.interval += POLL_STEP;
                }
                Err(error) => return Err(error),
            }
            tokio::time::sleep(self.interval).await;
        }
    }

    /// Asks once. `None` means not yet: ask again after [`interval`](Self::interval).
    pub async fn poll(&mut self) -> Result<Option<Mandate>, Error> {
        let (connection, (name, handle)) = (&self.agent.connection, &self.handle);
        let grant_type = self.grant_type;
        let answer = self.agent.redeem(&self.resources, |resource| async move {
            let form = [
                ("grant_type", grant_type),
                (*name, handle.expose_secret()),
                ("resource", &resource),
            ];
            connection
                .post(&connection.issuer.metadata.token_endpoint, &form)
                .await?
                .json()
        });
        match answer.await {
            Err(error) if error.has_code("authorization_pending") => Ok(None),
            Err(error) if error.has_code("slow_down") => {
                self.interval += POLL_STEP;
                Ok(None)
            }
            decided => decided.map(Some),
        }
    }

    /// The least time between polls.
    pub fn interval(&self) -> Duration {
        self.interval
    }
}
