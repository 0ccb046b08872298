//! The `[strangers]` table. Without it, no agent can register itself.

use std::path::{Path, PathBuf};
use std::time::Duration;

use reqwest::Certificate;
use serde::Deserialize;
use serde_json::Value;

use super::Mistake;
use crate::grant::policy::StrangerTerms;
use crate::terms::{Catalog, Ceiling};

/// How agents that nobody configured are let in, and what they may be given.
pub struct Strangers {
    pub terms: StrangerTerms,
    pub dynamic_registration: bool,
    pub max_agents: u32,
    /// Registrations and fetches that one network may cause in an hour.
    pub per_address_per_hour: u32,
    pub fetch_timeout: Duration,
    /// Trusted for metadata documents, beside the system's.
    pub roots: Vec<Certificate>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct StrangersSpec {
    ceiling: Value,
    #[serde(default)]
    danger_allow_bearer: bool,
    #[serde(default)]
    dynamic_registration: bool,
    max_agents: Option<u32>,
    per_address_per_hour: Option<u32>,
    fetch_seconds: Option<u32>,
    ca_file: Option<PathBuf>,
}

impl StrangersSpec {
    pub(super) fn check(self, catalog: &Catalog, folder: &Path) -> Result<Strangers, Mistake> {
        Ceiling::parse(&self.ceiling, catalog)
            .map_err(|problems| Mistake::from_problems("ceiling", problems))?;
        let up_to = |most: u32, key: &str, value: u32| {
            let fits = (1..=most).contains(&value).then_some(value);
            fits.ok_or_else(|| Mistake::new(key, format!("choose from 1 to {most}")))
        };
        let per_hour = self.per_address_per_hour.unwrap_or(60);
        let seconds = up_to(10, "fetch_seconds", self.fetch_seconds.unwrap_or(5))?;
        let roots = self.ca_file.map(|file| roots(&folder.join(file)));
        Ok(Strangers {
            terms: StrangerTerms {
                ceiling: self.ceiling,
                allow_bearer: self.danger_allow_bearer,
            },
            dynamic_registration: self.dynamic_registration,
            max_agents: up_to(20_000, "max_agents", self.max_agents.unwrap_or(1000))?,
            per_address_per_hour: up_to(100_000, "per_address_per_hour", per_hour)?,
            fetch_timeout: Duration::from_secs(seconds.into()),
            roots: roots.transpose()?.unwrap_or_default(),
        })
    }
}

fn roots(path: &Path) -> Result<Vec<Certificate>, Mistake> {
    let mistake = |fix: String| Mistake::new("ca_file", format!("{}: {fix}", path.display()));
    let pem = std::fs::read(path).map_err(|error| mistake(error.to_string()))?;
    let roots = Certificate::from_pem_bundle(&pem).ok();
    roots
        .filter(|roots| !roots.is_empty())
        .ok_or_else(|| mistake("it holds no certificate in PEM form".into()))
}
