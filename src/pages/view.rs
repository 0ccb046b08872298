//! The pieces that several pages are made of.

use jiff::Timestamp;
use url::{Host, Url};

use super::visit::Frame;
use crate::grant::policy::Source;
use crate::grant::{Client, GrantId, Policy};
use crate::present::{Control, Field, Input};
use crate::terms::{Moment, capitalised, inert};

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

#[derive(Debug, Clone, PartialEq)]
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
#[derive(Debug, Clone, PartialEq)]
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
            name: match policy.find(id) {
                Some(client) => inert(&client.registration().name),
                None => "An agent that is no longer registered".to_owned(),
            },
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

/// What to call an agent or a service, given its id or its URL. A disabled one keeps its name.
pub fn names(policy: &Policy) -> impl Fn(&str) -> String {
    |id| {
        let disabled_service = || {
            policy.registered().find_map(|client| match client {
                Client::Service(service) if service.resource == id => Some(service),
                Client::Service(_) | Client::Agent(_) => None,
            })
        };
        match (policy.service_at(id), policy.find(id)) {
            (Some(service), _) => inert(&service.registration.name),
            (None, Some(_)) => Who::of(policy, id).called(),
            (None, None) => match (disabled_service(), Url::parse(id)) {
                (Some(service), _) => inert(&service.registration.name),
                (None, Ok(url)) if url.has_host() => url.authority().to_owned(),
                (None, _) => Who::of(policy, id).name,
            },
        }
    }
}

/// A link to the web site of the agent whose redirect URI is `uri`. An app on the person's own device
/// has none: it listens, on a port of its choice, only until it has its answer.
pub fn agents_site(policy: &Policy, agent: &str, uri: &str) -> Option<Link> {
    let url = Url::parse(uri).ok()?;
    let is_loopback = match url.host()? {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    };
    let is_native = policy.agent(agent)?.is_public() || url.port().is_none();
    let is_app = !url.scheme().starts_with("http") || is_loopback && is_native;
    (!is_app).then(|| Link {
        text: format!("Back to {}", Who::of(policy, agent).called()),
        href: format!("{}/", url.origin().ascii_serialization()),
    })
}

/// A message that was written for a program's maker, as a sentence for a page.
pub fn sentence(message: &str) -> String {
    let shortened: String = message.chars().take(1000).collect();
    let pieces = shortened.trim_end_matches('.').split('`').enumerate();
    let quoted = pieces.map(|(index, piece)| match index % 2 {
        0 => piece.to_owned(),
        _ => format!("“{piece}”"),
    });
    format!("{}.", capitalised(&inert(&quoted.collect::<String>())))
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
