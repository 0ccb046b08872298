//! `mandated init`.

use std::io::ErrorKind;
use std::path::Path;

use anyhow::anyhow;

use crate::secret;

const TEMPLATE: &str = include_str!("init.toml");

pub fn run(path: &Path) -> anyhow::Result<()> {
    let mut parts = TEMPLATE.split("{secret}");
    let first = parts.next().unwrap_or_default().to_owned();
    let text = parts.fold(first, |text, part| text + &secret::text() + part);
    let name = path.display();
    secret::create_file(path, text.as_bytes()).map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => {
            anyhow!("{name} already exists; move it away, or name another with --config")
        }
        _ => anyhow!("cannot write {name}: {error}"),
    })?;
    let flag = if path == Path::new("mandated.toml") {
        String::new()
    } else {
        format!(" --config {name}")
    };
    println!("Wrote {name}, with fresh secrets. Next:\n");
    println!("  mandated user add NAME{flag}");
    println!("  mandated serve{flag}");
    Ok(())
}
