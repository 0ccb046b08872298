//! The pieces that several pages are made of.

use askama::Template;
use axum::http::StatusCode;
use axum::response::Response;
use jiff::Timestamp;

use super::visit::{Frame, Leads, render};
use crate::error::{Code, Error};
use crate::grant::policy::Source;
use crate::grant::{GrantId, Policy};
use crate::present::{Control, Field, Input};
use crate::terms::{Moment, capitalised, inert};
use crate::web;

/// How something should strike the reader. Words always say the same as the colour.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Good,
    Note,
    Warning,
    Bad,
}

impl Tone {
    /// Its class in the stylesheet.
    pub fn class(&self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Good => "good",
            Self::Note => "note",
            Self::Warning => "warning",
            Self::Bad => "bad",
        }
    }
}

/// A state, in a word or two.
#[derive(Debug, Clone, Copy)]
pub struct Badge {
    pub tone: Tone,
    pub text: &'static str,
}

impl Tone {
    pub fn badge(self, text: &'static str) -> Badge {
        Badge { tone: self, text }
    }

    pub fn notice(self, title: impl Into<String>) -> Notice {
        Notice {
            tone: self,
            title: title.into(),
            text: Vec::new(),
            items: Vec::new(),
            links: Vec::new(),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Link {
    pub text: String,
    pub href: String,
}

impl Frame {
    pub fn link(&self, text: impl Into<String>, route: &str) -> Link {
        Link {
            text: text.into(),
            href: format!("{}{route}", self.base),
        }
    }
}

/// Something that the reader should not miss.
#[derive(Debug, Clone)]
pub struct Notice {
    pub tone: Tone,
    pub title: String,
    pub text: Vec<String>,
    pub items: Vec<String>,
    pub links: Vec<Link>,
}

impl Notice {
    pub fn saying(mut self, paragraph: impl Into<String>) -> Self {
        self.text.push(paragraph.into());
        self
    }

    pub fn listing(self, items: Vec<String>) -> Self {
        Self { items, ..self }
    }

    pub fn linking(mut self, links: impl IntoIterator<Item = Link>) -> Self {
        self.links.extend(links);
        self
    }
}

/// An agent, as far as anyone knows who it is.
#[derive(Debug, Clone)]
pub struct Who {
    pub name: String,
    /// For one that registered itself: the domain, which is all that it has not made up.
    pub unverified: Option<String>,
    /// Its page under the account.
    pub route: String,
}

impl Who {
    pub fn of(policy: &Policy, id: &str) -> Self {
        let unverified = policy
            .find(id)
            .and_then(|client| match &client.registration().source {
                Source::Stranger { domain } => Some(inert(domain)),
                Source::File | Source::Administrator => None,
            });
        Self {
            name: inert(policy.name_of(id)),
            unverified,
            route: with_query("/account/agent", "id", id),
        }
    }

    /// Its name for running text, where there is no room for a mark beside it.
    pub fn called(&self) -> String {
        match &self.unverified {
            Some(domain) => format!("{} (unverified, from {domain})", self.name),
            None => self.name.clone(),
        }
    }

    pub fn warning(&self) -> Option<Notice> {
        let domain = self.unverified.as_ref()?;
        Some(Tone::Warning.notice(format!("Unverified agent from {domain}")).saying(format!(
            "It registered itself and chose its own name. Go on only if you know and trust {domain}."
        )))
    }
}

/// What to call an agent or a service, given its id or its URL.
pub fn names(policy: &Policy) -> impl Fn(&str) -> String {
    |id| match policy.service_at(id) {
        Some(service) => inert(&service.registration.name),
        None => Who::of(policy, id).called(),
    }
}

/// In UTC, since without a script the browser's zone is not known.
pub fn when(at: Timestamp) -> String {
    let minute = Timestamp::from_second(at.as_second() / 60 * 60);
    Moment::from(minute.unwrap_or(at)).to_string()
}

/// `1 minute` or `3 minutes`.
pub fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

/// The time left, rounded up.
pub fn minutes_left(until: Timestamp, now: Timestamp) -> String {
    let seconds = u64::try_from(until.as_second() - now.as_second()).unwrap_or(0);
    counted(seconds.div_ceil(60), "minute", "minutes")
}

pub fn with_query(route: &str, name: &str, value: &str) -> String {
    let separator = if route.contains('?') { '&' } else { '?' };
    let pair = form_urlencoded::Serializer::new(String::new())
        .append_pair(name, value)
        .finish();
    format!("{route}{separator}{pair}")
}

pub fn grant_route(grant: GrantId) -> String {
    format!("/account/grants/{grant}")
}

/// A link that the reader may follow. Pages themselves load nothing from elsewhere.
pub fn map_url(place: &(f64, f64)) -> String {
    let (lat, lon) = place;
    format!("https://www.openstreetmap.org/?mlat={lat}&mlon={lon}#map=14/{lat}/{lon}")
}

/// The `type` and `inputmode` of a box. Numbers are text, so that a decimal comma reaches us.
pub fn input_kind(input: &Input) -> (&'static str, &'static str) {
    match input {
        Input::Text => ("text", "text"),
        Input::Integer => ("text", "numeric"),
        Input::Decimal => ("text", "decimal"),
        Input::Date => ("date", "text"),
        Input::DateTime => ("datetime-local", "text"),
    }
}

/// The ids of what a screen reader should say after a field's label.
pub fn described_by(field: &Field) -> String {
    let has_unit = matches!(field.control, Control::Typed { unit: Some(_), .. });
    let parts = [
        ("unit", has_unit),
        ("error", field.error.is_some()),
        ("hint", field.hint.is_some()),
    ];
    let present = parts.iter().filter(|(_, present)| *present);
    present
        .map(|(part, _)| format!("{}-{part}", field.name))
        .collect::<Vec<_>>()
        .join(" ")
}

/// A list of a form's mistakes, each leading to its field.
pub fn mistakes<'a>(fields: impl Iterator<Item = &'a Field>) -> Option<Notice> {
    let links = fields.filter_map(|field| {
        let text = format!("{}: {}", field.label, field.error.as_ref()?);
        Some(Link {
            text,
            href: format!("#{}", field.name),
        })
    });
    let notice = Tone::Bad
        .notice("Nothing is saved yet. Check these:")
        .linking(links);
    (!notice.links.is_empty()).then_some(notice)
}

/// A page that says one thing, and may ask for one press of a button.
#[derive(Template)]
#[template(path = "message.html")]
pub struct Message {
    frame: Frame,
    title: String,
    text: Vec<String>,
    /// For whoever has to fix it.
    detail: Option<String>,
    /// Posts to the page itself.
    button: Option<&'static str>,
    links: Vec<Link>,
}

impl Message {
    pub fn new(frame: Frame, title: impl Into<String>) -> Self {
        Self {
            frame,
            title: title.into(),
            text: Vec::new(),
            detail: None,
            button: None,
            links: Vec::new(),
        }
    }

    pub fn saying(mut self, paragraph: impl Into<String>) -> Self {
        self.text.push(paragraph.into());
        self
    }

    pub fn confirming(self, button: &'static str) -> Self {
        Self {
            button: Some(button),
            ..self
        }
    }

    pub fn linking(mut self, text: impl Into<String>, route: &str) -> Self {
        self.links.push(self.frame.link(text, route));
        self
    }

    /// A way back to an agent, ahead of any other link.
    pub fn leading(mut self, link: Option<Link>) -> Self {
        self.links.splice(..0, link);
        self
    }

    pub fn of_error(frame: Frame, error: &Error) -> Response {
        let status = web::status(error.code);
        let (title, advice) = match error.code {
            Code::NotFound => (
                "There is nothing here",
                "The link may be too old, or meant for someone else's account.",
            ),
            Code::ExpiredToken | Code::InvalidRequestUri => (
                "This request has expired",
                "Go back to the agent and start again.",
            ),
            Code::Conflict => ("This has changed since you saw it", "Nothing was approved."),
            Code::TooManyRequests => ("Please wait a while", "Nothing was changed."),
            _ if status.is_server_error() => (
                "Something went wrong on our side",
                "Try again shortly. If you were withdrawing something, check that it shows as withdrawn.",
            ),
            _ => (
                "This request cannot go on",
                "Nothing was approved. If an agent sent you here, its maker can use the detail below.",
            ),
        };
        let detail = Some(capitalised(&error.printable()));
        let page = Self {
            detail,
            ..Self::new(frame, title).saying(advice)
        };
        render(
            status,
            Leads::Here,
            &page.linking("Go to your account", "/account"),
        )
    }

    pub fn of_stale_form(frame: Frame, route: &str) -> Response {
        let page = Self::new(frame, "This form was not accepted")
            .saying("It came from another site, or you have signed in or out since it was shown. Nothing was changed.")
            .saying("These pages need one cookie, so check that your browser allows it.")
            .linking("Open the page again", route);
        render(StatusCode::FORBIDDEN, Leads::Here, &page)
    }
}
