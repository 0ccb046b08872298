//! One request from a browser, and what protects every page: the session, the check against forged
//! forms, and the response headers.
//!
//! A handler never sees a POST that failed the check.

use std::net::IpAddr;
use std::str::FromStr;
use std::sync::Arc;

use askama::Template;
use axum::extract::{FromRequestParts, RawPathParams, Request};
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, HOST, ORIGIN, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
    X_FRAME_OPTIONS,
};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{MethodRouter, get};

use super::cookies::{self, GenuineForm, SessionCookie};
use super::interruption::Interruption;
use super::message::Message;
use super::view::with_query;
use super::{ASSET_VERSION, once};
use crate::app::{App, State};
use crate::authority::not_found;
use crate::error::{Code, Error, Result};
use crate::grant::{Person, PersonId};
use crate::identity::session::{self, Session};
use crate::present::Posted;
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
    /// Who was signed in when the posted form was shown. Their session may have ended since.
    pub shown_to: Option<PersonId>,
    pub session: Option<Session>,
    /// Why the person's last press on this page did nothing.
    pub interruption: Option<Interruption>,
    pub source: IpAddr,
    pub cookie: SessionCookie,
    /// The host that the browser, or a proxy in between, asked for.
    pub host: Option<Authority>,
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
    /// What to say of [`Visit::interruption`].
    pub interruption: Option<&'static str>,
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
        let mut visit = match Visit::read(&app, request).await {
            Ok(visit) => visit,
            Err(error) => return super::error(&app, error),
        };
        let frame = visit.frame();
        if visit.posted.is_some() {
            let Some(form) = visit.genuine_form() else {
                return visit.stale_form();
            };
            visit.shown_to = form.shown_to;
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
    for_anyone(move |visit| as_person(visit, handler.clone()))
}

/// What [`for_person`] does with one visit. A form counts only for the person who was shown it.
pub async fn as_person<F: Future<Output = Result<Response>>>(
    visit: Visit,
    handler: impl FnOnce(Visit, Person) -> F,
) -> Result<Response> {
    let sign_in = |next: &str| visit.redirect(&with_query("/signin", "next", next));
    let person = visit.session.as_ref().map(|session| session.person.clone());
    match (person, visit.posted.is_some()) {
        (Some(person), true) if visit.shown_to != Some(person.id) => Ok(visit.stale_form()),
        (Some(person), _) => handler(visit, person).await,
        (None, false) => Ok(sign_in(&visit.with_interruption(&visit.route))),
        (None, true) => Ok(once::earlier_redirect(&visit)
            .await?
            .unwrap_or_else(|| sign_in(&Interruption::SessionEnded.added_to(&visit.route)))),
    }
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
        let cookie = SessionCookie::of(app, &head.headers);
        let session = match cookie.is_new {
            true => None,
            false => session::find(&app.identity, &cookie.secret).await?,
        };
        let route = head.uri.path_and_query().map_or("/", |all| all.as_str());
        let (route, interruption) = Interruption::split(route);
        let host = || head.headers.get(HOST)?.as_bytes().try_into().ok();
        Ok(Self {
            app: app.clone(),
            route: route.to_owned(),
            query: Form::parse(head.uri.query().unwrap_or_default().as_bytes())?,
            posted,
            shown_to: None,
            session,
            interruption,
            source,
            cookie,
            host: head.uri.authority().cloned().or_else(host),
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

    /// One of our cookies other than the session's. See [`cookies::set`].
    pub fn sent(&self, suffix: &str) -> Option<String> {
        let fits = |value: &str| (43..256).contains(&value.len());
        cookies::sent(&self.app, &self.headers, suffix, fits)
    }

    /// The token proves that the form was ours. The headers, which browsers add and scripts may
    /// not, also stop a neighbouring site that has managed to plant a cookie.
    fn genuine_form(&self) -> Option<GenuineForm> {
        // As a browser writes it, whatever case, port or final slash the issuer is written with.
        let issuer = url::Url::parse(&self.app.config.issuer).ok()?;
        let origin = issuer.origin().ascii_serialization();
        let is_ours = self.headers.get(ORIGIN).is_none_or(|sent| *sent == origin);
        let form = self.cookie.check(&self.app, self.field("csrf"));
        form.filter(|_| is_ours && !self.is_from_another_site())
    }

    pub fn stale_form(&self) -> Response {
        Message::of_stale_form(self.frame(), self.app.config.url(&self.route))
    }

    /// `route`, carrying on the news of any interruption.
    pub fn with_interruption(&self, route: &str) -> String {
        (self.interruption).map_or(route.to_owned(), |cause| cause.added_to(route))
    }

    fn interruption_words(&self) -> Option<&'static str> {
        let (app, session) = (&self.app, self.session.as_ref()?);
        let fresh = session
            .approver()
            .require_fresh(&app.authority, app.clock.now());
        Some(
            match (self.interruption?, self.route.starts_with("/account/")) {
                (Interruption::SessionEnded, _) => {
                    "Your session had ended, so your last press did nothing. Anything that you typed and do not see here is lost. Check this page, then press again."
                }
                (Interruption::NotFresh, true) => {
                    "Your change was not made, because it needed a fresh sign-in. Make it again."
                }
                (Interruption::NotFresh, false) if fresh.is_ok() => {
                    "You have signed in again. Nothing is approved yet: check this once more, then approve."
                }
                (Interruption::NotFresh, false) => {
                    "Nothing is approved yet. Approving this needs a fresh sign-in."
                }
            },
        )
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
    pub fn cursor<T: FromStr>(&self, name: &str) -> Option<T> {
        self.query.all(name).next()?.parse().ok()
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
        let person = self.session.as_ref().map(|session| &session.person);
        Frame {
            here: config.path(&self.route),
            csrf: self.cookie.form_token(&self.app, person.map(|p| p.id)),
            person: person.map(|person| person.name.clone()),
            interruption: self.interruption_words(),
            sign_out: config.path(&sign_out),
            ..Frame::bare(&self.app)
        }
    }

    pub fn redirect(&self, route: &str) -> Response {
        redirect_to(&self.app.config.url(route))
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
            interruption: None,
        }
    }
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

/// Lets a page run our own scripts, which pages otherwise may not.
pub fn allowing_script(mut response: Response) -> Response {
    if let Some(policy) = response.headers_mut().get_mut(CONTENT_SECURITY_POLICY) {
        let more = b"; script-src 'self'; connect-src 'self'";
        if let Ok(wider) = HeaderValue::from_bytes(&[policy.as_bytes(), more].concat()) {
            *policy = wider;
        }
    }
    response
}
