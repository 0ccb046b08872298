//! A person's browser, as far as plain forms need one: cookies, redirects and form controls.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use reqwest::RequestBuilder;
use scraper::{ElementRef, Html, Selector};
use url::Url;

use super::{PASSWORD, Reply};

/// Clones share their cookies.
#[derive(Clone)]
pub struct Browser {
    http: reqwest::Client,
    issuer: String,
    /// The node that the issuer's name leads to.
    address: String,
    cookies: Arc<Mutex<BTreeMap<String, String>>>,
}

/// Where the browser came to rest: a page of ours, or a redirect to somewhere else.
#[derive(Debug, Clone)]
pub struct Page {
    pub url: Url,
    pub reply: Reply,
}

/// A form as it would be sent, before a button is pressed.
#[derive(Debug, Clone)]
pub struct Form {
    pub action: Url,
    pub is_post: bool,
    pub fields: Vec<(String, String)>,
}

impl Browser {
    pub fn new(http: &reqwest::Client, issuer: &str, address: &str) -> Self {
        Self {
            http: http.clone(),
            issuer: issuer.to_owned(),
            address: address.to_owned(),
            cookies: Arc::default(),
        }
    }

    /// The same cookies, with requests going to another node.
    pub fn via(&self, address: &str) -> Self {
        Self {
            address: address.to_owned(),
            ..self.clone()
        }
    }

    /// A browser with a copy of the cookies as they are now, as after an answer that was lost.
    pub fn snapshot(&self) -> Self {
        Self {
            cookies: Arc::new(Mutex::new(self.cookies.lock().unwrap().clone())),
            ..self.clone()
        }
    }

    /// Opens a whole URL, or a route such as `/account`.
    pub async fn open(&self, url: &str) -> Page {
        let url = Url::parse(url)
            .or_else(|_| Url::parse(&format!("{}{url}", self.issuer)))
            .unwrap();
        self.send(self.http.get(self.routed(&url)), url).await
    }

    /// Opens a page, signing in as `name` if it asks.
    pub async fn open_as(&self, url: &str, name: &str) -> Page {
        let page = self.open(url).await;
        match page.find_form("input[name=password]") {
            Some(form) => {
                self.submit(form.set("username", name).set("password", PASSWORD))
                    .await
            }
            None => page,
        }
    }

    pub async fn approve(&self, url: &str, name: &str) -> Page {
        self.decide(&self.open_as(url, name).await, "approve").await
    }

    pub async fn decide(&self, page: &Page, decision: &str) -> Page {
        self.submit(
            page.form(&format!("button[name=decision][value={decision}]"))
                .set("decision", decision),
        )
        .await
    }

    pub async fn submit(&self, form: Form) -> Page {
        let origin = Url::parse(&self.issuer)
            .unwrap()
            .origin()
            .ascii_serialization();
        self.submit_with(
            form,
            &[("origin", &origin), ("sec-fetch-site", "same-origin")],
        )
        .await
    }

    pub async fn submit_with(&self, form: Form, headers: &[(&str, &str)]) -> Page {
        let url = self.routed(&form.action);
        let request = if form.is_post {
            self.http.post(url).form(&form.fields)
        } else {
            self.http.get(url).query(&form.fields)
        };
        let request = headers.iter().fold(request, |request, (name, value)| {
            request.header(*name, *value)
        });
        self.send(request, form.action).await
    }

    fn routed(&self, url: &Url) -> String {
        url.as_str().replacen(&self.issuer, &self.address, 1)
    }

    async fn send(&self, mut request: RequestBuilder, mut url: Url) -> Page {
        for _ in 0..10 {
            let cookies: Vec<_> = self
                .cookies
                .lock()
                .unwrap()
                .iter()
                .map(|(k, v)| format!("{k}={v}"))
                .collect();
            let reply = Reply::of(request.header("cookie", cookies.join("; "))).await;
            for header in reply.headers.get_all("set-cookie") {
                let cookie = cookie::Cookie::parse(header.to_str().unwrap()).unwrap();
                let mut cookies = self.cookies.lock().unwrap();
                cookies.insert(cookie.name().to_owned(), cookie.value().to_owned());
                cookies.retain(|_, value| !value.is_empty());
            }
            let is_ours = |next: &Url| {
                next.as_str().starts_with(&self.issuer) || next.origin() == url.origin()
            };
            match url
                .join(reply.header("location"))
                .ok()
                .filter(|next| reply.status / 100 == 3 && is_ours(next))
            {
                Some(next) => (request, url) = (self.http.get(self.routed(&next)), next),
                None => return Page { url, reply },
            }
        }
        panic!("too many redirects, ending at {url}");
    }
}

impl Page {
    /// A parameter of the redirect to the agent.
    #[track_caller]
    pub fn returned(&self, name: &str) -> String {
        assert_eq!(self.reply.status, 303, "{}", self.text());
        let url = Url::parse(self.reply.header("location")).unwrap();
        let value = url.query_pairs().find(|(key, _)| key == name);
        value
            .unwrap_or_else(|| panic!("no `{name}` in {url}"))
            .1
            .into_owned()
    }

    /// What a person reads, with each run of white space as one space.
    pub fn text(&self) -> String {
        self.texts("body").concat()
    }

    /// The text of each element that `css` matches.
    pub fn texts(&self, css: &str) -> Vec<String> {
        let words = |element: ElementRef| {
            element
                .text()
                .collect::<String>()
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" ")
        };
        Html::parse_document(&self.reply.text)
            .select(&selector(css))
            .map(words)
            .collect()
    }

    /// An attribute of each element that `css` matches.
    pub fn attributes(&self, css: &str, name: &str) -> Vec<String> {
        let html = Html::parse_document(&self.reply.text);
        html.select(&selector(css))
            .filter_map(|element| element.attr(name))
            .map(str::to_owned)
            .collect()
    }

    /// The first form that holds an element matching `css`.
    #[track_caller]
    pub fn form(&self, css: &str) -> Form {
        self.find_form(css)
            .unwrap_or_else(|| panic!("no form with {css} at {}: {}", self.url, self.text()))
    }

    pub fn find_form(&self, css: &str) -> Option<Form> {
        let html = Html::parse_document(&self.reply.text);
        let form = html
            .select(&selector("form"))
            .find(|form| form.select(&selector(css)).next().is_some())?;
        Some(Form {
            action: self
                .url
                .join(form.attr("action").unwrap_or_default())
                .unwrap(),
            is_post: form
                .attr("method")
                .is_some_and(|method| method.eq_ignore_ascii_case("post")),
            fields: form
                .select(&selector("[name]:not([disabled])"))
                .filter_map(field)
                .collect(),
        })
    }
}

impl Form {
    pub fn set(self, name: &str, value: &str) -> Self {
        let mut form = self.without(|key, _| key == name);
        form.fields.push((name.to_owned(), value.to_owned()));
        form
    }

    /// Unticks or drops the fields that `unwanted` picks by name and value.
    pub fn without(mut self, unwanted: impl Fn(&str, &str) -> bool) -> Self {
        self.fields.retain(|(name, value)| !unwanted(name, value));
        self
    }
}

fn field(control: ElementRef) -> Option<(String, String)> {
    let value = match (control.value().name(), control.attr("type")) {
        ("input", Some("checkbox" | "radio")) => control
            .attr("checked")
            .map(|_| control.attr("value").unwrap_or("on"))?
            .to_owned(),
        ("input", Some("submit")) => return None,
        ("input", _) => control.attr("value").unwrap_or_default().to_owned(),
        ("textarea", _) => control.text().collect(),
        ("select", _) => {
            let first = |css| control.select(&selector(css)).next();
            let option = first("option[selected]").or_else(|| first("option"))?;
            option
                .attr("value")
                .map_or_else(|| option.text().collect(), str::to_owned)
        }
        _ => return None,
    };
    Some((control.attr("name")?.to_owned(), value))
}

fn selector(css: &str) -> Selector {
    Selector::parse(css).unwrap()
}
