//! One request from a browser, and what protects every page: the session cookie, the check against
//! forged forms, and the response headers.
//!
//! A handler never sees a POST that failed the check.

use std::future::Future;
use std::net::IpAddr;
use std::str::FromStr;
use std::sync::Arc;

use askama::Template;
use axum::extract::{FromRequestParts, RawPathParams, Request};
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, COOKIE, ORIGIN, REFERRER_POLICY, SET_COOKIE,
    X_CONTENT_TYPE_OPTIONS, X_FRAME_OPTIONS,
};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{MethodRouter, get};
use cookie::{Cookie, SameSite};

use super::ASSET_VERSION;
use super::view::{Message, with_query};
use crate::app::{App, State};
use crate::authority::not_found;
use crate::error::{Code, Error, Result};
use crate::grant::Person;
use crate::identity::session::{self, Session};
use crate::present::Posted;
use crate::secret;
use crate::web::{self, Form, Source};

const POLICY: &str = "default-src 'none'; style-src 'self'; img-src 'self'; base-uri 'none'; \
    frame-ancestors 'none'";

#[derive(Clone)]
pub struct Visit {
    pub app: Arc<App>,
    /// The page's own path and query, without the issuer's path.
    pub route: String,
    pub query: Form,
    /// The form of a POST. It came from a page of ours, in this browser.
    pub posted: Option<Posted>,
    pub session: Option<Session>,
    /// The person is back from a fresh sign-in, and `posted` is the form that they left.
    pub resumed: bool,
    pub source: IpAddr,
    /// The secret of a session, or before signing in a random value that only ties forms to this
    /// browser. Signing in always replaces it.
    pub cookie: String,
    id: String,
    headers: HeaderMap,
}

/// What every page's template needs.
#[derive(Clone)]
pub struct Frame {
    /// The issuer's path, which starts every link.
    pub base: String,
    /// The address of this page, for its forms.
    pub here: String,
    pub assets: &'static str,
    pub csrf: String,
    /// The name of whoever is signed in.
    pub person: Option<String>,
    pub sign_out: String,
    /// See [`Visit::resumed`].
    pub resumed: bool,
}

/// Where a page's forms may lead.
#[derive(Clone, Copy)]
pub enum Leads {
    Here,
    /// To an agent. Browsers apply `form-action` to every redirect that follows, the agent's own
    /// too, so such a page cannot have that directive.
    Anywhere,
}

/// A page that needs no session.
pub fn for_anyone<H, F>(handler: H) -> MethodRouter<Arc<App>>
where
    H: Fn(Visit) -> F + Clone + Send + Sync + 'static,
    F: Future<Output = Result<Response>> + Send,
{
    let serve = move |app: State, request: Request| async move {
        let visit = match Visit::read(&app, request).await {
            Ok(visit) => visit,
            Err(error) => return super::error(&app, error),
        };
        let frame = visit.frame();
        if visit.posted.is_some() && !visit.is_genuine() {
            return Message::of_stale_form(frame, &visit.route);
        }
        handler(visit)
            .await
            .unwrap_or_else(|error| Message::of_error(frame, &error))
    };
    get(serve.clone()).post(serve)
}

/// A page of a person's. Anyone else is asked to sign in, and then comes back to it.
pub fn for_person<H, F>(handler: H) -> MethodRouter<Arc<App>>
where
    H: Fn(Visit, Person) -> F + Clone + Send + Sync + 'static,
    F: Future<Output = Result<Response>> + Send,
{
    for_anyone(move |visit: Visit| {
        let handler = handler.clone();
        async move {
            match visit.session.clone() {
                Some(session) => handler(visit, session.person).await,
                None => Ok(visit.redirect(&with_query("/signin", "next", &visit.route))),
            }
        }
    })
}

impl Visit {
    async fn read(app: &Arc<App>, request: Request) -> Result<Self> {
        let (mut head, body) = request.into_parts();
        let params = RawPathParams::from_request_parts(&mut head, &()).await;
        let id = params
            .ok()
            .and_then(|params| Some(params.iter().next()?.1.to_owned()));
        let source = head.extensions.get::<Source>();
        let source = source
            .ok_or_else(|| Error::internal("the request has no source"))?
            .0;
        let mut posted = None;
        if head.method == Method::POST {
            let form = Form::read(&app.config, &head.headers, body).await?;
            posted = Some(form.pairs().iter().cloned().collect());
        }
        let cookie = sent_cookie(&head.headers, cookie_name(app), |value| value.len() == 43);
        let session = match &cookie {
            Some(cookie) => session::find(&app.identity, cookie).await?,
            None => None,
        };
        Ok(Self {
            app: app.clone(),
            route: head
                .uri
                .path_and_query()
                .map_or("/", |route| route.as_str())
                .to_owned(),
            query: Form::parse(head.uri.query().unwrap_or_default().as_bytes())?,
            posted,
            session,
            resumed: false,
            source,
            cookie: cookie.unwrap_or_else(secret::text),
            // No id has any other character, and PostgreSQL refuses text with a NUL in it.
            id: id
                .filter(|id| id.bytes().all(|b| b.is_ascii_graphic()))
                .unwrap_or_default(),
            headers: head.headers,
        })
    }

    /// The session, on a page of a person's.
    pub fn signed_in(&self) -> Result<&Session> {
        let missing = || Code::LoginRequired.because("sign in first");
        self.session.as_ref().ok_or_else(missing)
    }

    /// A cookie that was set by [`Visit::keeping`].
    pub fn sent(&self, suffix: &str) -> Option<String> {
        let name = [cookie_name(&self.app), suffix].concat();
        sent_cookie(&self.headers, &name, |value| {
            (43..256).contains(&value.len())
        })
    }

    fn csrf(&self) -> String {
        self.app.vault.mac("form", &self.cookie)
    }

    /// The token proves that the form was ours. The headers, which browsers add and scripts may
    /// not, also stop a neighbouring site that has managed to plant a cookie.
    fn is_genuine(&self) -> bool {
        let (config, headers) = (&self.app.config, &self.headers);
        // As a browser writes it, whatever case, port or final slash the issuer is written with.
        let origin = url::Url::parse(&config.issuer).map(|url| url.origin().ascii_serialization());
        secret::same(self.field("csrf"), self.csrf())
            && headers
                .get(ORIGIN)
                .is_none_or(|sent| origin.is_ok_and(|origin| *sent == origin))
            && !self.is_from_another_site()
    }

    /// Browsers say so in a header that scripts may not set.
    pub fn is_from_another_site(&self) -> bool {
        let site = self.headers.get("sec-fetch-site");
        site.is_some_and(|site| site != "same-origin" && site != "none")
    }

    /// The `{id}` in its path. One that is malformed names nothing.
    pub fn id<T: FromStr>(&self, what: &str) -> Result<T> {
        self.id.parse().map_err(|_| not_found(what))
    }

    /// A value of the query that says where a list goes on from.
    pub fn cursor<T: FromStr>(&self) -> Option<T> {
        self.query.all("before").next()?.parse().ok()
    }

    /// A posted value, or nothing.
    pub fn field(&self, name: &str) -> &str {
        self.posted
            .as_ref()
            .and_then(|posted| posted.get(name))
            .map_or("", String::as_str)
    }

    pub fn frame(&self) -> Frame {
        let config = &self.app.config;
        // Whoever signs in next can answer the same request.
        let sign_out = match self.route.starts_with("/consent/") {
            true => with_query("/signout", "next", &self.route),
            false => "/signout".to_owned(),
        };
        Frame {
            here: config.path(&self.route),
            csrf: self.csrf(),
            person: self.session.as_ref().map(|s| s.person.name.clone()),
            resumed: self.resumed,
            sign_out: config.path(&sign_out),
            ..Frame::bare(&self.app)
        }
    }

    pub fn redirect(&self, route: &str) -> Response {
        redirect_to(&self.app.config.url(route))
    }

    /// `response`, setting the cookie. An empty `value` removes it.
    pub fn with_cookie(&self, value: &str, response: Response) -> Result<Response> {
        self.keeping("", value, None, response)
    }

    /// `response`, setting a cookie whose name is the session's and then `suffix`. Without `seconds`
    /// it lasts until the browser closes.
    pub fn keeping(
        &self,
        suffix: &str,
        value: &str,
        seconds: Option<i64>,
        mut response: Response,
    ) -> Result<Response> {
        let mut cookie = Cookie::build(([cookie_name(&self.app), suffix].concat(), value))
            .path("/")
            .http_only(true)
            // A link from an agent must arrive signed in, which `Strict` would prevent.
            .same_site(SameSite::Lax)
            .secure(is_https(&self.app))
            .build();
        cookie.set_max_age(seconds.map(cookie::time::Duration::seconds));
        if value.is_empty() {
            cookie.make_removal();
        }
        let header = HeaderValue::try_from(cookie.to_string()).map_err(Error::internal)?;
        response.headers_mut().append(SET_COOKIE, header);
        Ok(response)
    }
}

impl Frame {
    /// For a page that knows nothing of its visitor.
    pub fn bare(app: &App) -> Self {
        Self {
            base: app.config.path(""),
            here: String::new(),
            assets: &ASSET_VERSION,
            csrf: String::new(),
            person: None,
            sign_out: String::new(),
            resumed: false,
        }
    }
}

fn is_https(app: &App) -> bool {
    app.config.issuer.starts_with("https:")
}

/// Browsers let only this very host set a cookie with the `__Host-` prefix.
fn cookie_name(app: &App) -> &'static str {
    if is_https(app) {
        "__Host-mandated"
    } else {
        "mandated"
    }
}

/// Other applications' cookies on the same host need not be ASCII, or even well formed.
fn sent_cookie(headers: &HeaderMap, name: &str, fits: fn(&str) -> bool) -> Option<String> {
    let lines = headers.get_all(COOKIE).into_iter();
    let mut cookies =
        lines.flat_map(|line| Cookie::split_parse(String::from_utf8_lossy(line.as_bytes())));
    let is_ours = |value: &&str| fits(value) && value.bytes().all(|b| b.is_ascii_graphic());
    cookies.find_map(|cookie| {
        let cookie = cookie.ok().filter(|cookie| cookie.name() == name)?;
        Some(cookie.value()).filter(is_ours).map(str::to_owned)
    })
}

/// A 303, so that a browser never repeats a form to where it leads (RFC 9700 §4.12).
pub fn redirect_to(url: &str) -> Response {
    let headers = [
        (CACHE_CONTROL, "no-store"),
        (REFERRER_POLICY, "same-origin"),
    ];
    (headers, Redirect::to(url)).into_response()
}

pub fn show(page: &impl Template) -> Result<Response> {
    Ok(render(StatusCode::OK, Leads::Here, page))
}

pub fn render(status: StatusCode, leads: Leads, page: &impl Template) -> Response {
    let html = match page.render() {
        Ok(html) => html,
        Err(error) => return Error::internal(error).into_response(),
    };
    let policy = match leads {
        Leads::Here => format!("{POLICY}; form-action 'self'"),
        Leads::Anywhere => POLICY.to_owned(),
    };
    let headers = [
        (CONTENT_SECURITY_POLICY, policy.as_str()),
        (X_FRAME_OPTIONS, "DENY"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        // `no-referrer` would make browsers send `Origin: null` with our own forms.
        (REFERRER_POLICY, "same-origin"),
    ];
    (
        headers,
        web::uncached(status, "text/html; charset=utf-8", html),
    )
        .into_response()
}
