//! Calling a service under a mandate. A token goes only to the origin that it was issued for.

use axum::http;
use oauth2::AccessToken;
use reqwest::header::WWW_AUTHENTICATE;
use reqwest::{IntoUrl, Method, Request, RequestBuilder, Response, ResponseBuilderExt, StatusCode};
use url::Url;

use super::Mandate;
use crate::client::connection::Answer;
use crate::client::{Error, IDEMPOTENCY_KEY};

impl Mandate {
    /// Starts a `GET`, for [`send`](Self::send).
    pub fn get(&self, url: impl IntoUrl) -> RequestBuilder {
        self.request(Method::GET, url)
    }

    /// Starts a `POST` that has an effect, for [`send`](Self::send).
    ///
    /// Choose `idempotency_key` once for the thing that you mean to do, and store it. Sending the
    /// same key again never does the thing twice, and tells you what became of it.
    pub fn post(&self, url: impl IntoUrl, idempotency_key: &str) -> RequestBuilder {
        self.request(Method::POST, url)
            .header(IDEMPOTENCY_KEY, idempotency_key)
    }

    /// Starts any other request, for [`send`](Self::send).
    pub fn request(&self, method: Method, url: impl IntoUrl) -> RequestBuilder {
        self.connection().issuer.http.request(method, url)
    }

    /// Sends a request with the token for its service and a new proof.
    ///
    /// A stale token or a demand for a nonce is dealt with here, unless the body is a stream. The
    /// gate's answers become [`Error::Refused`] and [`Error::AlreadyAttempted`], and a 401 or 503 is
    /// an error too. Any other response is the service's own and is returned, whatever its status.
    ///
    /// ```no_run
    /// # use mandated::client::{Error, Mandate};
    /// # async fn run(mandate: Mandate) -> Result<(), Error> {
    /// let request = mandate.post("https://hotels.example/bookings", "berlin-trip-1");
    /// match mandate.send(request.json(&serde_json::json!({"room": "spree"}))).await {
    ///     Ok(response) => println!("{}", response.error_for_status()?.text().await?),
    ///     Err(Error::AlreadyAttempted(earlier)) => println!("{:?}", earlier.state),
    ///     Err(error) => println!("{error}; next: {:?}", error.advice()),
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn send(&self, request: RequestBuilder) -> Result<Response, Error> {
        let request = request.build()?;
        let mandate = self.serving(request.url())?;
        let token = match mandate.token(None).await {
            // The gate looks a key up first, so an ended token still learns what became of it.
            Err(ended @ Error::Ended(_)) if request.headers().contains_key(IDEMPOTENCY_KEY) => {
                let Some(token) = mandate.last_token().await else {
                    return Err(ended);
                };
                let response = mandate.send_with(request, &token).await?;
                return if challenges(&response, "invalid_token") {
                    Err(ended)
                } else {
                    interpret(response).await
                };
            }
            token => token?,
        };
        let spare = request.try_clone();
        let mut response = mandate.send_with(request, &token).await?;
        if challenges(&response, "invalid_token") {
            let token = mandate.token(Some(&token)).await?;
            if let Some(request) = spare {
                response = mandate.send_with(request, &token).await?;
            }
        }
        interpret(response).await
    }

    /// RFC 9449 §9: a service that wants a nonce gives one, and the request is made again.
    async fn send_with(&self, request: Request, token: &AccessToken) -> Result<Response, Error> {
        let connection = self.connection();
        let send = |request| {
            connection
                .issuer
                .send_proven(request, &connection.key, Some(token.secret()))
        };
        let spare = request.try_clone();
        let response = send(request).await?;
        match spare {
            Some(request) if challenges(&response, "use_dpop_nonce") => send(request).await,
            _ => Ok(response),
        }
    }

    /// This mandate, turned to the service at `url`. Of several on one origin, it is the one whose
    /// path covers most of the URL's, and then the current one.
    fn serving(&self, url: &Url) -> Result<Self, Error> {
        let fit = |resource: &String| {
            let service = Url::parse(resource)
                .ok()
                .filter(|service| service.origin() == url.origin())?;
            let path = service.path().trim_end_matches('/');
            let rest = url.path().strip_prefix(path);
            let covers = rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
            Some((covers.then_some(path.len()), resource == self.resource()))
        };
        let best = self
            .resources()
            .iter()
            .filter_map(|resource| Some((fit(resource)?, resource)))
            .max();
        best.map(|(_, resource)| self.at(resource)).ok_or_else(|| {
            let (origin, services) = (
                url.origin().ascii_serialization(),
                self.resources().join(", "),
            );
            Error::Setup(format!(
                "this mandate is not for {origin}; its services are {services}"
            ))
        })
    }
}

/// Whether `response` is a 401 with this error code.
fn challenges(response: &Response, code: &str) -> bool {
    let mut challenges = response
        .headers()
        .get_all(WWW_AUTHENTICATE)
        .iter()
        .filter_map(|value| value.to_str().ok());
    response.status() == StatusCode::UNAUTHORIZED
        && challenges.any(|challenge| challenge.contains(&format!("error=\"{code}\"")))
}

/// Turns what a service relays from the gate into errors, and leaves the rest as it came.
async fn interpret(response: Response) -> Result<Response, Error> {
    if !matches!(response.status().as_u16(), 401 | 403 | 409 | 503) {
        return Ok(response);
    }
    let url = response.url().clone();
    let answer = Answer::read(response).await?;
    if let Some(error) = answer.gate_error() {
        return Err(error);
    }
    if matches!(answer.status.as_u16(), 401 | 503) {
        return Err(answer.error());
    }
    let rebuilt = http::Response::builder()
        .status(answer.status)
        .url(url)
        .body(answer.body);
    let mut rebuilt = rebuilt.map_err(|error| Error::Protocol(error.to_string()))?;
    *rebuilt.headers_mut() = answer.headers;
    Ok(rebuilt.into())
}
