//! What operators type and pipe in.

use std::io::IsTerminal;
use std::path::Path;

use anyhow::{Context, bail};
use jiff::{Span, SpanRelativeTo};
use serde::de::DeserializeOwned;

#[derive(clap::Args)]
pub struct Password {
    /// Read the password from the first line of standard input
    #[arg(long)]
    password_stdin: bool,
}

impl Password {
    pub fn read(&self) -> anyhow::Result<String> {
        if self.password_stdin {
            let line = std::io::stdin().lines().next();
            let line = line.context("standard input has no password")??;
            return Ok(line.trim_start_matches('\u{feff}').to_owned());
        }
        if !std::io::stdin().is_terminal() {
            bail!("there is no terminal to ask at; pipe the password in, with --password-stdin");
        }
        let password = rpassword::prompt_password("Password: ")?;
        if password != rpassword::prompt_password("Again: ")? {
            bail!("the two passwords differ");
        }
        Ok(password)
    }
}

/// The text of a file, or of standard input for `-`.
pub fn text(path: &Path) -> anyhow::Result<String> {
    let text = if path == Path::new("-") {
        std::io::read_to_string(std::io::stdin())
    } else {
        std::fs::read_to_string(path)
    };
    let text = text.with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').trim().to_owned())
}

/// A JSON file that holds `what`.
pub fn json<T: DeserializeOwned>(path: &Path, what: &str) -> anyhow::Result<T> {
    serde_json::from_str(&text(path)?)
        .with_context(|| format!("{} is not {what} in JSON", path.display()))
}

/// A length of time, such as `90m` or `7d`, in seconds.
pub fn seconds(typed: &str) -> Result<u32, &'static str> {
    let read = || {
        let span: Span = typed.trim().parse().ok()?;
        let duration = span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
        duration.as_secs().try_into().ok()
    };
    let zero = (typed.trim() == "0").then_some(0);
    zero.or_else(read)
        .ok_or("write a length of time, as in 30m, 24h or 7d")
}
