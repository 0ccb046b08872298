//! How requests arrive: connections, TLS, proxies, rate limits and metrics.

mod connections;
mod fuzzed;
mod listeners;
mod rates;
mod requests;
mod storage;
mod tls;

use std::path::Path;

use mandated::config::Config;

/// What is said of a configuration that is wrong.
fn mistake(toml: &str, folder: &Path) -> String {
    Config::parse(toml, folder).err().unwrap().to_string()
}
