//! The person, for `--auto`: follows links, keeps cookies and submits the server's own forms.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use cookie::Cookie;
use html5gum::{Token, Tokenizer};
use reqwest::header::{COOKIE, LOCATION, ORIGIN, SET_COOKIE};
use reqwest::{ClientBuilder, RequestBuilder, redirect};
use url::Url;

use super::story::say;

const MAX_REDIRECTS: usize = 10;

pub struct Browser {
    http: reqwest::Client,
    /// Browsers share cookies between the ports of a host, and the demo has one host.
    cookies: BTreeMap<String, String>,
}

struct Page {
    url: Url,
    forms: Vec<Form>,
}

#[derive(Default)]
struct Form {
    action: String,
    /// What is sent if nothing is touched.
    fields: Vec<(String, String)>,
    buttons: Vec<(String, String)>,
}

impl Browser {
    pub fn new(http: ClientBuilder) -> Result<Self> {
        Ok(Self {
            http: http.redirect(redirect::Policy::none()).build()?,
            cookies: BTreeMap::new(),
        })
    }

    /// Opens `link`, signs in and approves the request as it stands.
    pub async fn approve(mut self, link: &str, username: &str, password: &str) -> Result<()> {
        let page = self.load(self.http.get(link)).await?;
        say(format_args!(
            "A script signs in as {username} and presses Approve, on the pages that you would see."
        ));
        let page = self
            .submit(&page, &[("username", username), ("password", password)])
            .await?;
        self.submit(&page, &[("decision", "approve")]).await?;
        Ok(())
    }

    /// Submits the form that has a control for each of `inputs`.
    async fn submit(&mut self, page: &Page, inputs: &[(&str, &str)]) -> Result<Page> {
        let has = |form: &Form, input: &str| {
            form.fields
                .iter()
                .chain(&form.buttons)
                .any(|(name, _)| name == input)
        };
        let form = page
            .forms
            .iter()
            .find(|form| inputs.iter().all(|(name, _)| has(form, name)));
        let form = form.with_context(|| {
            format!(
                "{} does not have the form that was expected",
                page.url.path()
            )
        })?;
        let untouched = form
            .fields
            .iter()
            .filter(|(name, _)| inputs.iter().all(|(input, _)| input != name));
        let fields: Vec<_> = untouched
            .map(|(name, value)| (&**name, &**value))
            .chain(inputs.iter().copied())
            .collect();
        let request = self.http.post(page.url.join(&form.action)?).form(&fields);
        self.load(request.header(ORIGIN, page.url.origin().ascii_serialization()))
            .await
    }

    async fn load(&mut self, mut request: RequestBuilder) -> Result<Page> {
        for _ in 0..MAX_REDIRECTS {
            let cookies: Vec<_> = self
                .cookies
                .iter()
                .map(|(name, value)| format!("{name}={value}"))
                .collect();
            let response = request.header(COOKIE, cookies.join("; ")).send().await?;
            for header in response.headers().get_all(SET_COOKIE) {
                let cookie = Cookie::parse(header.to_str()?)?;
                self.cookies
                    .insert(cookie.name().into(), cookie.value().into());
            }
            let (url, status) = (response.url().clone(), response.status());
            if let Some(location) = response.headers().get(LOCATION) {
                request = self.http.get(url.join(location.to_str()?)?);
                continue;
            }
            ensure!(status.is_success(), "{} answered {status}", url.path());
            return Ok(Page {
                url,
                forms: forms(&response.text().await?),
            });
        }
        bail!("a page redirected more than {MAX_REDIRECTS} times")
    }
}

fn forms(html: &str) -> Vec<Form> {
    let (mut forms, mut select) = (Vec::<Form>::new(), None);
    for Ok(token) in Tokenizer::new(html) {
        let Token::StartTag(tag) = token else {
            continue;
        };
        let attribute = |name: &str| {
            Some(String::from_utf8_lossy(tag.attributes.get(name.as_bytes())?).into_owned())
        };
        let control = attribute("name").filter(|_| attribute("disabled").is_none());
        let value = attribute("value").unwrap_or_default();
        let unticked = matches!(attribute("type").as_deref(), Some("checkbox" | "radio"))
            && attribute("checked").is_none();
        match (tag.name.as_slice(), forms.last_mut()) {
            (b"form", _) => forms.push(Form {
                action: attribute("action").unwrap_or_default(),
                ..Form::default()
            }),
            (b"input", Some(form)) if !unticked => {
                form.fields.extend(control.map(|name| (name, value)))
            }
            (b"button", Some(form)) => form.buttons.extend(control.map(|name| (name, value))),
            (b"select", _) => select = control,
            (b"option", Some(form)) if attribute("selected").is_some() => {
                form.fields.extend(select.clone().map(|name| (name, value)));
            }
            _ => {}
        }
    }
    forms
}
