//! A page that says one thing, and may ask for one press of a button.

use askama::Template;
use axum::http::StatusCode;
use axum::response::Response;

use super::view::{Link, sentence};
use super::visit::{Frame, Leads, render};
use crate::error::{Code, Error};
use crate::web;

#[derive(Template)]
#[template(path = "message.html")]
pub struct Message {
    frame: Frame,
    title: String,
    text: Vec<String>,
    /// For whoever has to fix it.
    detail: Option<String>,
    /// Posts to the page itself.
    button: Option<Button>,
    links: Vec<Link>,
}

struct Button {
    text: &'static str,
    /// The name and value of a field that goes with it.
    field: Option<(&'static str, String)>,
    /// Whether the page is there to ask for this press. Otherwise the links come first.
    is_asked: bool,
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

    /// Asks for a press of a button.
    pub fn confirming(self, text: &'static str) -> Self {
        self.with_button(text, None, true)
    }

    /// The same, and the press posts `value` as `name`.
    pub fn confirming_with(self, text: &'static str, name: &'static str, value: String) -> Self {
        self.with_button(text, Some((name, value)), true)
    }

    /// Offers a button, after the links, that posts `value` as `name`.
    pub fn offering(self, text: &'static str, name: &'static str, value: &str) -> Self {
        self.with_button(text, Some((name, value.to_owned())), false)
    }

    fn with_button(
        self,
        text: &'static str,
        field: Option<(&'static str, String)>,
        is_asked: bool,
    ) -> Self {
        let button = Some(Button {
            text,
            field,
            is_asked,
        });
        Self { button, ..self }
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

    fn asks(&self) -> bool {
        self.button.as_ref().is_some_and(|button| button.is_asked)
    }

    pub fn of_error(frame: Frame, error: &Error) -> Response {
        let (status, cause) = (web::status(error.code), sentence(&error.description));
        let titled = |title| Self::new(frame, title);
        let page = match error.code {
            Code::NotFound => titled("There is nothing here")
                .saying("The link may be too old, or meant for someone else's account."),
            Code::ExpiredToken | Code::InvalidRequestUri => titled("This request has expired")
                .saying("Go back to the agent and start again."),
            Code::Conflict => titled("This has changed since you saw it")
                .saying(cause)
                .saying("Nothing was approved."),
            Code::TooManyRequests => titled("Please wait a while")
                .saying(cause)
                .saying("Nothing was changed."),
            _ if status.is_server_error() => titled("Something went wrong on our side").saying(
                "Try again shortly. If you were withdrawing something, check that it shows as withdrawn.",
            ),
            _ => Self {
                detail: Some(cause),
                ..titled("This request cannot go on").saying(
                    "Nothing was approved. If an agent sent you here, its maker can use the detail below.",
                )
            },
        };
        let page = page.linking("Go to your account", "/account");
        render(status, Leads::Here, &page)
    }

    /// For a form that is not from this browser and this person. `url` is its page at the issuer.
    pub fn of_stale_form(frame: Frame, url: String) -> Response {
        let again = Link {
            text: "Open the page again".to_owned(),
            href: url,
        };
        let page = Self::new(frame, "This form was not accepted")
            .saying("It came from another site, or someone else has signed in since it was shown. Nothing was changed, and whatever you had typed or unticked is lost.")
            .saying("These pages need one cookie, so check that your browser allows it.")
            .leading(Some(again));
        render(StatusCode::FORBIDDEN, Leads::Here, &page)
    }
}
