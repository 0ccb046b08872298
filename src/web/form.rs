//! Form bodies and query strings. Repeats are kept, so that they can be refused (RFC 6749 §3.1).

use std::borrow::Cow;

use axum::body::Body;
use axum::extract::Request;
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;

use crate::config::Config;
use crate::error::{Code, Result};

#[derive(Clone, Default)]
pub struct Form(Vec<(String, String)>);

impl Form {
    pub async fn read(config: &Config, headers: &HeaderMap, body: Body) -> Result<Self> {
        let bytes = super::body(config, body).await?;
        let sent = headers
            .get(CONTENT_TYPE)
            .and_then(|value| value.to_str().ok()?.split(';').next());
        let is_form = sent.is_some_and(|ty| {
            ty.trim()
                .eq_ignore_ascii_case("application/x-www-form-urlencoded")
        });
        if !is_form && !bytes.is_empty() {
            return Err(
                Code::InvalidRequest.because("send the body as application/x-www-form-urlencoded")
            );
        }
        Self::parse(&bytes)
    }

    /// Takes a request apart into its head and its form.
    pub async fn of(config: &Config, request: Request) -> Result<(Parts, Self)> {
        let (head, body) = request.into_parts();
        let form = Self::read(config, &head.headers, body).await?;
        Ok((head, form))
    }

    pub fn parse(encoded: &[u8]) -> Result<Self> {
        let pair = |pair: &[u8]| {
            let mut halves = pair
                .splitn(2, |byte| *byte == b'=')
                .map(|half| Some(decode(half)?.into_owned()));
            Some((
                halves.next()??,
                halves.next().unwrap_or(Some(String::new()))?,
            ))
        };
        let pairs = encoded
            .split(|byte| *byte == b'&')
            .filter(|pair| !pair.is_empty())
            .map(pair);
        let pairs = pairs.collect::<Option<_>>();
        pairs
            .map(Self)
            .ok_or_else(|| Code::InvalidRequest.because("a parameter is not UTF-8"))
    }

    /// Every pair in order, empty values too.
    pub fn pairs(&self) -> &[(String, String)] {
        &self.0
    }

    /// Every value of a parameter that may repeat. An empty one counts as absent.
    pub fn all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        let named = self
            .0
            .iter()
            .filter(move |(key, value)| key == name && !value.is_empty());
        named.map(|(_, value)| value.as_str())
    }

    pub fn get(&self, name: &str) -> Result<Option<&str>> {
        let mut values = self.all(name);
        match (values.next(), values.next()) {
            (value, None) => Ok(value),
            (_, Some(_)) => Err(Code::InvalidRequest.because(format!("`{name}` is repeated"))),
        }
    }

    pub fn require(&self, name: &str) -> Result<&str> {
        self.get(name)?
            .ok_or_else(|| Code::InvalidRequest.because(format!("`{name}` is missing")))
    }

    /// Decodes one name or value, as in the halves of a Basic header (RFC 6749 §2.3.1).
    pub fn decode(encoded: &str) -> Option<Cow<'_, str>> {
        decode(encoded.as_bytes())
    }
}

/// Unlike a browser's parser, this refuses what is not UTF-8 and does not replace it.
fn decode(encoded: &[u8]) -> Option<Cow<'_, str>> {
    if !encoded.contains(&b'+') {
        return percent_encoding::percent_decode(encoded).decode_utf8().ok();
    }
    let spaced: Vec<_> = encoded
        .iter()
        .map(|&byte| if byte == b'+' { b' ' } else { byte })
        .collect();
    Some(
        percent_encoding::percent_decode(&spaced)
            .decode_utf8()
            .ok()?
            .into_owned()
            .into(),
    )
}
