//! An HTTP response, read whole.

use reqwest::RequestBuilder;
use reqwest::header::HeaderMap;
use serde_json::Value;

#[derive(Debug, Clone)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    /// `Null` unless the body is JSON.
    pub json: Value,
}

impl Reply {
    /// Sends a request. Every JSON answer of every test is checked for `null` and empty strings.
    pub async fn of(request: RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let text = response.text().await.unwrap();
        let json = serde_json::from_str(&text).inspect(|json| assert!(is_filled(json), "{text}"));
        Self {
            status,
            headers,
            json: json.unwrap_or_default(),
            text,
        }
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers
            .get(name)
            .map_or("", |value| value.to_str().unwrap())
    }

    /// The body, which must have come with this status.
    #[track_caller]
    pub fn expect(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        self.json.clone()
    }

    #[track_caller]
    pub fn string(&self, member: &str) -> String {
        self.json[member]
            .as_str()
            .unwrap_or_else(|| panic!("no `{member}` in {}", self.text))
            .to_owned()
    }

    #[track_caller]
    pub fn assert_error(&self, status: u16, error: &str) {
        assert_eq!(
            (self.status, self.json["error"].as_str()),
            (status, Some(error)),
            "{}",
            self.text
        );
    }

    /// The codes of a refusal's or a dry run's reasons.
    pub fn reasons(&self) -> Vec<&str> {
        let reasons = self.json["reasons"].as_array().into_iter().flatten();
        reasons
            .map(|reason| reason["code"].as_str().unwrap())
            .collect()
    }

    #[track_caller]
    pub fn assert_refused(&self, code: &str) {
        assert!(
            self.status == 403 && self.reasons().contains(&code),
            "{} {}",
            self.status,
            self.text
        );
    }
}

fn is_filled(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => items.iter().all(is_filled),
        Value::Object(members) => members.values().all(is_filled),
        Value::Bool(_) | Value::Number(_) => true,
    }
}
