//! Printing for people and for scripts. Names and tasks come from outside, so no character that a
//! terminal would act on, or that would hide or reorder others, is written as it is.

use std::fmt::Display;
use std::io::{self, Write};

use serde::Serialize;
use serde_json::Value;

use crate::admin::Page;
use crate::terms::inert;

#[derive(Clone, Copy, clap::Args)]
pub struct Output {
    /// Print JSON, for scripts
    #[arg(long, global = true, help_heading = "Common options")]
    pub json: bool,
}

/// A table's columns: a heading, and the member of each item's JSON that goes under it.
pub type Columns = [(&'static str, &'static str)];

impl Output {
    /// The result of a change: a sentence, or `result` as JSON.
    pub fn done(self, result: &impl Serialize, sentence: impl Display) -> io::Result<()> {
        if self.json {
            pretty(result)
        } else {
            say(sentence)
        }
    }

    /// One thing, with a line for each of its members.
    pub fn record(self, record: &impl Serialize) -> io::Result<()> {
        if self.json {
            return pretty(record);
        }
        let record = serde_json::to_value(record)?;
        let mut rows = Vec::new();
        for (name, value) in record.as_object().into_iter().flatten() {
            let lines = match value {
                Value::Array(items) if !items.is_empty() => items.iter().map(cell).collect(),
                _ => vec![cell(value)],
            };
            let names = std::iter::once(name.clone()).chain(std::iter::repeat(String::new()));
            rows.extend(names.zip(lines).map(|(name, line)| vec![name, line]));
        }
        Table::default().print(&rows)
    }

    pub async fn list(self, columns: &Columns, items: &[impl Serialize]) -> anyhow::Result<()> {
        self.pages(columns, async |_| Ok(Vec::from_iter(items).into()))
            .await
    }

    /// A table or a JSON array of any length, with one page in memory at a time.
    pub async fn pages<T: Serialize>(
        self,
        columns: &Columns,
        mut fetch: impl AsyncFnMut(Option<String>) -> crate::error::Result<Page<T>>,
    ) -> anyhow::Result<()> {
        let (mut after, mut table, mut is_empty) = (None, Table::default(), true);
        loop {
            let page = fetch(after).await?;
            let mut rows = Vec::new();
            for item in &page.items {
                let is_first = std::mem::take(&mut is_empty);
                if self.json {
                    let before = if is_first { "[" } else { "," };
                    write!(
                        io::stdout(),
                        "{before}\n{}",
                        escaped(&serde_json::to_string(item)?)
                    )?;
                    continue;
                }
                if is_first {
                    rows.push(
                        columns
                            .iter()
                            .map(|(heading, _)| heading.to_string())
                            .collect(),
                    );
                }
                let item = serde_json::to_value(item)?;
                rows.push(
                    columns
                        .iter()
                        .map(|(_, member)| cell(&item[member]))
                        .collect(),
                );
            }
            table.print(&rows)?;
            after = page.next;
            if after.is_none() {
                break;
            }
        }
        Ok(match (self.json, is_empty) {
            (true, true) => say("[]"),
            (true, false) => writeln!(io::stdout(), "\n]"),
            (false, true) => say("There are none."),
            (false, false) => Ok(()),
        }?)
    }
}

/// One line on standard output.
pub fn say(line: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{}", inert(&line.to_string()))
}

/// Text on standard error.
pub fn note(text: impl Display) {
    text.to_string()
        .lines()
        .for_each(|line| eprintln!("{}", inert(line)));
}

pub fn pretty(value: &impl Serialize) -> io::Result<()> {
    writeln!(
        io::stdout(),
        "{}",
        escaped(&serde_json::to_string_pretty(value)?)
    )
}

/// JSON Lines.
pub fn lines(values: &[impl Serialize]) -> io::Result<()> {
    let mut text = String::new();
    for value in values {
        text += &escaped(&serde_json::to_string(value)?);
        text.push('\n');
    }
    io::stdout().write_all(text.as_bytes())
}

/// The same JSON, with `\u` escapes for the characters that its writer leaves in and a terminal heeds.
fn escaped(json: &str) -> String {
    let mut text = String::with_capacity(json.len());
    for c in json.chars() {
        if c <= '~' || inert(c.encode_utf8(&mut [0; 4])).starts_with(c) {
            text.push(c);
        } else {
            text.extend(
                c.encode_utf16(&mut [0; 2])
                    .iter()
                    .map(|unit| format!("\\u{unit:04x}")),
            );
        }
    }
    text
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => "-".to_owned(),
        Value::Bool(yes) => if *yes { "yes" } else { "no" }.to_owned(),
        Value::String(text) => inert(text),
        Value::Array(items) if items.is_empty() => "-".to_owned(),
        Value::Array(items) => Vec::from_iter(items.iter().map(cell)).join(", "),
        Value::Object(members) => match (members.get("currency"), members.get("amount")) {
            _ if members.is_empty() => "-".to_owned(),
            (Some(currency), Some(amount)) => format!("{} {}", cell(currency), cell(amount)),
            _ => inert(&value.to_string()),
        },
        Value::Number(number) => number.to_string(),
    }
}

/// The widths of the columns so far.
#[derive(Default)]
struct Table(Vec<usize>);

impl Table {
    fn print(&mut self, rows: &[Vec<String>]) -> io::Result<()> {
        for row in rows {
            self.0.resize(row.len(), 0);
            for (width, cell) in self.0.iter_mut().zip(row) {
                *width = cell.chars().count().max(*width);
            }
        }
        let mut text = String::new();
        for row in rows {
            let padded = |(cell, width): (&String, &usize)| {
                cell.clone() + &" ".repeat(width + 2 - cell.chars().count())
            };
            text += String::from_iter(row.iter().zip(&self.0).map(padded)).trim_end();
            text.push('\n');
        }
        io::stdout().write_all(text.as_bytes())
    }
}
