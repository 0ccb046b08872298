//! What happened, in words, for the terminal and for the page.

use std::fmt::Display;
use std::io::Write;

use askama::Template;

use crate::wire::{Attempt, AttemptState};

/// The story of one grant. Each part is printed as it is added.
#[derive(Default)]
pub struct Story {
    chapters: Vec<Chapter>,
}

struct Chapter {
    title: &'static str,
    lead: String,
    lines: Vec<(Mark, String)>,
}

/// How a step ended. A refusal is the server doing its job.
#[derive(Clone, Copy)]
pub enum Mark {
    Done,
    Refused,
    Unknown,
    Stopped,
}

impl Mark {
    fn word(self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Refused => "refused",
            Self::Unknown => "unknown",
            Self::Stopped => "stopped",
        }
    }
}

/// The top of the page.
#[derive(Clone)]
pub struct Ending {
    pub headline: String,
    pub summary: String,
}

#[derive(Template)]
#[template(path = "demo.html")]
pub struct Page<'a> {
    pub ending: Ending,
    pub story: &'a Story,
    pub account_url: String,
    pub receipt_url: Option<String>,
    /// Where the person approves the booking that the story waits for.
    pub approval_url: Option<&'a str>,
}

impl Story {
    pub fn chapter(&mut self, title: &'static str, lead: impl Into<String>) {
        let lead = lead.into();
        say(format_args!(
            "\n{}. {title}\n   {lead}",
            self.chapters.len() + 1
        ));
        self.chapters.push(Chapter {
            title,
            lead,
            lines: Vec::new(),
        });
    }

    pub fn line(&mut self, mark: Mark, text: impl Into<String>) {
        let text = text.into();
        say(format_args!("   {:>8}  {text}", mark.word()));
        if let Some(chapter) = self.chapters.last_mut() {
            chapter.lines.push((mark, text));
        }
    }

    /// A line for one attempt on a receipt.
    pub fn attempt(&mut self, attempt: &Attempt) {
        let (mark, state) = match attempt.state {
            AttemptState::Recorded => (Mark::Done, "recorded"),
            AttemptState::Confirmed => (Mark::Done, "confirmed"),
            AttemptState::Pending => (Mark::Unknown, "pending"),
            AttemptState::Unknown => (Mark::Unknown, "unknown"),
            AttemptState::Failed => (Mark::Stopped, "failed"),
        };
        let Attempt { action, actor, .. } = attempt;
        let what = if action == "book" { "booking" } else { action };
        let reference = attempt
            .reference
            .iter()
            .map(|reference| format!(" as {reference}"));
        let charged = attempt.total.iter().filter(|_| action == "book");
        let charged = charged.map(|total| format!(", for {} {}", total.currency, total.amount));
        let details: String = reference.chain(charged).collect();
        self.line(mark, format!("A {what} by a {actor}: {state}{details}."));
    }
}

/// Prints a line. A reader that has gone, such as `head`, does not stop the demo from cleaning up.
pub fn say(text: impl Display) {
    writeln!(std::io::stdout(), "{text}").ok();
}
