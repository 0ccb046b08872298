//! Why a file cannot be read at all. The parser's own report quotes the line, which may hold a
//! secret, so these name the line and its key.

use std::io::{Error, ErrorKind};

use super::Mistake;

pub fn text(error: &Error) -> String {
    match error.kind() {
        ErrorKind::InvalidData => "it is not in UTF-8; save it as UTF-8".to_owned(),
        _ => error.to_string(),
    }
}

pub fn toml(text: &str, error: &toml::de::Error) -> Mistake {
    let message = without_value(error.message());
    let Some(before) = error.span().and_then(|span| text.get(..span.start)) else {
        return Mistake::new("", message);
    };
    let number = before.matches('\n').count();
    let line = text.lines().nth(number).unwrap_or_default();
    let key = line
        .split_once('=')
        .map(|(key, _)| key.trim_start_matches('\u{feff}').trim());
    // A secret that was pasted on a line of its own may end in `=`.
    let is_key = |key: &&str| {
        key.len() < 32
            && key
                .bytes()
                .all(|b| b.is_ascii_alphanumeric() || b"_-.".contains(&b))
    };
    let key = key
        .filter(is_key)
        .filter(|_| !message.starts_with("missing field"));
    let hint = match text.parse::<toml::Table>() {
        Err(_) if line.contains('\u{a0}') => "; type a plain space in place of the no-break space",
        Err(_) if line.contains(['‘', '’', '“', '”']) => {
            "; type a straight quote in place of each curly quote"
        }
        _ => "",
    };
    Mistake::new(
        key.unwrap_or_default(),
        format!("line {}: {message}{hint}", number + 1),
    )
}

fn without_value(message: &str) -> String {
    let misplaced = message.strip_prefix("invalid type: string \"");
    match misplaced.and_then(|rest| rest.rsplit_once("\", expected ")) {
        Some((_, wanted)) if wanted.starts_with("struct ") => {
            "invalid type: string, expected a table".to_owned()
        }
        Some((_, wanted)) => format!("invalid type: string, expected {wanted}"),
        None => message.to_owned(),
    }
}
