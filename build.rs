//! Lists the migrations, for `store/connect.rs` to compile in.
//!
//! `sqlx::migrate!` does the same, but to run it Cargo builds sqlx, SQLite and aws-lc a second time.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=migrations");
    let out = env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?;
    for engine in ["sqlite", "postgres"] {
        let mut files = Vec::new();
        for file in fs::read_dir(Path::new("migrations").join(engine))? {
            let name = file?.file_name().to_string_lossy().into_owned();
            // Editors leave files of their own here.
            if let Some((version, description)) = name
                .strip_suffix(".sql")
                .and_then(|name| name.split_once('_'))
                && let Ok(version) = version.parse::<i64>()
            {
                let path = format!("/migrations/{engine}/{name}");
                let sql = format!(r#"include_str!(concat!(env!("CARGO_MANIFEST_DIR"), {path:?}))"#);
                files.push(format!(
                    "({version}, {:?}, {sql})",
                    description.replace('_', " ")
                ));
            }
        }
        files.sort();
        let list = format!("&[{}]", files.join(","));
        fs::write(Path::new(&out).join(format!("{engine}.rs")), list)?;
    }
    Ok(())
}
