//! Calls to the server as one registered agent or service: authentication, proofs and errors.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use jiff::{SignedDuration, Timestamp};
use oauth2::basic::{
    BasicErrorResponse, BasicRevocationErrorResponse, BasicTokenIntrospectionResponse,
    BasicTokenType,
};
use oauth2::{
    AccessToken, AsyncHttpClient, AuthUrl, ClientId, EndpointNotSet, EndpointSet, ExtraTokenFields,
    HttpRequest, HttpResponse, RequestTokenError, StandardRevocableToken, StandardTokenResponse,
    TokenResponse, TokenUrl,
};
use reqwest::header::{CONTENT_TYPE, HeaderMap, RETRY_AFTER};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use super::error::is_passing;
use super::issuer::TIMEOUT;
use super::{Error, Issuer};
use crate::jose::{SigningKey, assertion};
use crate::wire::{self, ErrorBody};

/// How an agent or service proves who it is to the server.
#[derive(Debug, Clone)]
pub enum Credentials {
    /// An agent registered with `public = true`. It is known by its DPoP key alone.
    Public,
    /// The `secret` of the registration.
    Secret(SecretString),
    /// A private key whose public half is in the registration's `jwks`.
    Key(SigningKey),
}

impl Credentials {
    /// A secret, without the line break that a file or a shell may have left on it.
    pub fn secret(secret: impl AsRef<str>) -> Self {
        Self::Secret(secret.as_ref().trim().into())
    }
}

#[derive(Debug, Clone)]
pub(super) struct Connection {
    pub issuer: Issuer,
    pub id: String,
    /// Signs DPoP proofs.
    pub key: SigningKey,
    credentials: Credentials,
    /// With `Credentials::Key`: the token for the server's JSON APIs.
    own_token: Arc<tokio::sync::Mutex<Option<Token>>>,
}

/// The members that our token responses add.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Granted {
    pub grant_id: Option<String>,
    pub delegation_id: Option<String>,
    #[serde(default)]
    pub authorization_details: Vec<Value>,
}

impl ExtraTokenFields for Granted {}

pub(super) type Issued = StandardTokenResponse<Granted, BasicTokenType>;

type OAuthClient = oauth2::Client<
    BasicErrorResponse,
    Issued,
    BasicTokenIntrospectionResponse,
    StandardRevocableToken,
    BasicRevocationErrorResponse,
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointSet,
>;

impl Connection {
    pub fn new(issuer: &Issuer, id: String, credentials: Credentials, key: SigningKey) -> Self {
        Self {
            issuer: issuer.clone(),
            id,
            key,
            credentials,
            own_token: Arc::default(),
        }
    }

    pub fn with_key(self, key: SigningKey) -> Self {
        Self::new(&self.issuer, self.id, self.credentials, key)
    }

    /// Builds the standard requests. Send them through `self`, which authenticates them.
    pub fn oauth(&self) -> OAuthClient {
        let metadata = &self.issuer.metadata;
        oauth2::Client::new(ClientId::new(self.id.clone()))
            .set_auth_uri(AuthUrl::from_url(metadata.authorization_endpoint.clone()))
            .set_token_uri(TokenUrl::from_url(metadata.token_endpoint.clone()))
    }

    /// Posts a form to an OAuth endpoint, with a proof.
    pub async fn post(&self, url: &Url, form: &[(&str, &str)]) -> Result<Answer, Error> {
        let form = form_urlencoded::Serializer::new(String::new())
            .append_pair("client_id", &self.id)
            .extend_pairs(form)
            .finish();
        self.post_encoded(url, &form).await
    }

    /// A request to introspection, the gate or the status API, for [`call`](Self::call).
    pub fn request(&self, method: Method, url: Url) -> RequestBuilder {
        self.issuer.http.request(method, url).timeout(TIMEOUT)
    }

    /// Sends it with credentials in its headers alone. It is built anew for each try.
    pub async fn call(&self, request: impl Fn() -> RequestBuilder) -> Result<Answer, Error> {
        match &self.credentials {
            Credentials::Public => self.send_proven(|| Ok(request()), None).await,
            Credentials::Secret(secret) => {
                Answer::read(self.basic(request(), secret).send().await?).await
            }
            Credentials::Key(_) => {
                let token = self.own_token(None).await?;
                let answer = self
                    .send_proven(|| Ok(request()), Some(token.secret()))
                    .await?;
                if answer.status != StatusCode::UNAUTHORIZED {
                    return Ok(answer);
                }
                let token = self.own_token(Some(&token)).await?;
                self.send_proven(|| Ok(request()), Some(token.secret()))
                    .await
            }
        }
    }

    async fn own_token(&self, refused: Option<&AccessToken>) -> Result<AccessToken, Error> {
        let mut held = self.own_token.lock().await;
        if let Some(token) = held
            .as_ref()
            .filter(|token| token.is_fresh(self.issuer.now(), refused))
        {
            return Ok(token.value.clone());
        }
        let oauth = self.oauth();
        let request = oauth
            .exchange_client_credentials()
            .add_extra_param("resource", self.issuer.url());
        let token = Token::new(&request.request_async(self).await?, self.issuer.now())?;
        Ok(held.insert(token).value.clone())
    }

    async fn post_encoded(&self, url: &Url, form: &str) -> Result<Answer, Error> {
        self.send_proven(|| self.form_request(url, form), None)
            .await
    }

    /// RFC 9449 §8: a server that wants a nonce gives one, and the request is made again.
    async fn send_proven(
        &self,
        request: impl Fn() -> Result<RequestBuilder, Error>,
        token: Option<&str>,
    ) -> Result<Answer, Error> {
        let send = || async {
            Answer::read(
                self.issuer
                    .send_proven(request()?.build()?, &self.key, token)
                    .await?,
            )
            .await
        };
        let answer = send().await?;
        if answer.status.is_client_error() && answer.error().has_code("use_dpop_nonce") {
            return send().await;
        }
        Ok(answer)
    }

    fn form_request(&self, url: &Url, form: &str) -> Result<RequestBuilder, Error> {
        let request = self
            .request(Method::POST, url.clone())
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        Ok(match &self.credentials {
            Credentials::Public => request.body(form.to_owned()),
            Credentials::Secret(secret) => self.basic(request, secret).body(form.to_owned()),
            Credentials::Key(key) => {
                let jwt = assertion::sign(key, &self.id, self.issuer.url(), self.issuer.now())?;
                let mut form = form_urlencoded::Serializer::for_suffix(form.to_owned(), 0);
                form.append_pair("client_assertion_type", wire::JWT_ASSERTION);
                request.body(form.append_pair("client_assertion", &jwt).finish())
            }
        })
    }

    /// RFC 6749 §2.3.1: each half is form-encoded first.
    fn basic(&self, request: RequestBuilder, secret: &SecretString) -> RequestBuilder {
        let escape =
            |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
        request.basic_auth(escape(&self.id), Some(escape(secret.expose_secret())))
    }
}

impl<'c> AsyncHttpClient<'c> for Connection {
    type Error = Error;
    type Future = Pin<Box<dyn Future<Output = Result<HttpResponse, Error>> + Send + 'c>>;

    /// Every request that oauth2 builds for us is a form for the token endpoint.
    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(async move {
            let form = String::from_utf8_lossy(request.body());
            let answer = self
                .post_encoded(&self.issuer.metadata.token_endpoint, &form)
                .await?;
            Ok(HttpResponse::new(answer.success()?.into()))
        })
    }
}

impl From<RequestTokenError<Error, BasicErrorResponse>> for Error {
    fn from(error: RequestTokenError<Error, BasicErrorResponse>) -> Self {
        match error {
            RequestTokenError::Request(error) => error,
            other => Self::Protocol(other.to_string()),
        }
    }
}

/// An access token, and when to replace it.
#[derive(Debug, Clone)]
pub(super) struct Token {
    pub value: AccessToken,
    pub expires_at: Timestamp,
    renew_at: Timestamp,
}

impl Token {
    /// How long before its end a token is replaced, so that it does not end on the way.
    const MARGIN: Duration = Duration::from_secs(30);

    pub fn new(issued: &Issued, now: Timestamp) -> Result<Self, Error> {
        // RFC 9449 §5: any other type means that the token is not bound to our key.
        if !issued.token_type().as_ref().eq_ignore_ascii_case("dpop") {
            return Err(Error::Protocol("the token is not DPoP-bound".into()));
        }
        let life = issued
            .expires_in()
            .ok_or_else(|| Error::Protocol("the token has no `expires_in`".into()))?;
        let after = |wait| {
            let wait = SignedDuration::try_from(wait).unwrap_or(SignedDuration::MAX);
            now.checked_add(wait).unwrap_or(Timestamp::MAX)
        };
        Ok(Self {
            value: issued.access_token().clone(),
            expires_at: after(life),
            renew_at: after(life - Self::MARGIN.min(life / 2)),
        })
    }

    /// Whether it is not yet due, and is not the one that was just `refused`.
    pub fn is_fresh(&self, now: Timestamp, refused: Option<&AccessToken>) -> bool {
        now < self.renew_at && refused.is_none_or(|refused| refused.secret() != self.value.secret())
    }
}

/// A response, read to its end.
pub(super) struct Answer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Answer {
    pub async fn read(mut response: Response) -> Result<Self, Error> {
        let (status, headers) = (response.status(), std::mem::take(response.headers_mut()));
        // reqwest calls a broken-off body a decoding error; here it is a lost answer.
        let body = response
            .bytes()
            .await
            .map_err(|error| Error::Transport(error.without_url()))?;
        Ok(Self {
            status,
            headers,
            body,
        })
    }

    /// The body of a success, or else the error.
    pub fn success(self) -> Result<Bytes, Error> {
        if self.status.is_success() {
            Ok(self.body)
        } else {
            Err(self.error())
        }
    }

    pub fn json<T: DeserializeOwned>(self) -> Result<T, Error> {
        serde_json::from_slice(&self.success()?).map_err(|error| Error::Protocol(error.to_string()))
    }

    /// The gate's 403 or 409, from the gate itself or as a service relayed it.
    pub fn gate_error(&self) -> Option<Error> {
        match self.status {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => self.parse().map(Error::Refused),
            StatusCode::CONFLICT => self.parse::<wire::Repeated>().map(Error::from),
            _ => None,
        }
    }

    pub fn error(&self) -> Error {
        let body = self.parse::<ErrorBody>();
        if is_passing(self.status) {
            let seconds = self
                .headers
                .get(RETRY_AFTER)
                .and_then(|value| value.to_str().ok()?.parse().ok());
            return Error::Unavailable {
                description: body.map_or(format!("HTTP {}", self.status), |body| {
                    body.error_description
                }),
                retry_after: seconds.map(Duration::from_secs),
            };
        }
        self.gate_error()
            .or(body.map(|body| Error::from_body(self.status.as_u16(), body)))
            .unwrap_or_else(|| Error::Protocol(format!("HTTP {} with no OAuth error", self.status)))
    }

    fn parse<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_slice(&self.body).ok()
    }
}
