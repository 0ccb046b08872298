//! What a configuration file would change, and whether it is one that has been replaced.
//!
//! A file is compared setting by setting, so last week's is recognised even after another edit.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use crate::authority::registry::Kind;
use crate::config::Config;
use crate::grant::policy::{Credential, Disabled, Source, StrangerTerms};
use crate::grant::{Client, Policy};
use crate::secret;

/// What applying a file does, in words for the operator. None of them is a secret or its digest.
#[derive(Debug, Default, Serialize)]
pub struct Plan {
    pub changes: Vec<String>,
    /// Why the file may be a slip. With any, it is applied only on purpose.
    pub objections: Vec<String>,
}

/// Digests of settings, each with what to call it.
pub(super) type Settings = BTreeMap<String, String>;

/// The settings of the file.
pub(super) fn settings_of(config: &Config) -> Settings {
    let mut settings = registered(
        config.clients.iter(),
        config.strangers.as_ref().map(|set| &set.terms),
    );
    // A node reads these from its own file, but a stale one would open the whole cluster.
    settings.insert(digest("sign_in", &config.sign_in_digest), SIGN_IN.into());
    for token in config.admin.iter().flat_map(|admin| &admin.tokens) {
        settings.insert(
            format!("{ADMIN_TOKEN}{}", digest("admin", &token.digest)),
            format!("the admin token {}", token.name),
        );
    }
    settings
}

/// Marks the digests of admin tokens.
const ADMIN_TOKEN: &str = "admin:";
const SIGN_IN: &str = "[sign_in]";

fn registered<'a>(
    clients: impl Iterator<Item = &'a Client>,
    strangers: Option<&StrangerTerms>,
) -> Settings {
    let (mut settings, mut ids) = (Settings::new(), BTreeSet::new());
    for client in clients {
        let id = client.id();
        ids.insert(id);
        settings.insert(digest("client", &members(client)), name(client));
        let credentials = match &client.registration().credential {
            Credential::None => vec![json!("public")],
            Credential::Secrets(secrets) => {
                secrets.iter().map(|secret| json!(secret.digest)).collect()
            }
            Credential::Keys(set) => set.keys.iter().map(|key| json!(key.thumbprint())).collect(),
        };
        for credential in credentials {
            settings.insert(
                digest("credential", &(id, credential)),
                format!("a secret of {id}"),
            );
        }
    }
    settings.insert(
        digest("ids", &ids),
        "the list of agents and services".into(),
    );
    settings.insert(digest("strangers", &strangers), "[strangers]".into());
    settings
}

fn digest(kind: &str, value: &impl Serialize) -> String {
    secret::digest(serde_json_canonicalizer::to_vec(&json!([kind, value])).unwrap_or_default())
}

/// A registration's members as the file can set them.
fn members(client: &Client) -> BTreeMap<String, Value> {
    let mut members: BTreeMap<String, Value> =
        serde_json::from_value(json!(client)).unwrap_or_default();
    if let Some(Value::Object(registration)) = members.remove("registration") {
        members.extend(registration);
    }
    members.remove("disabled");
    members
}

fn name(client: &Client) -> String {
    format!("the {} {}", Kind::of(client).name(), client.id())
}

/// How the settings in force differ from the file's.
pub(super) struct Turnover {
    /// Those of the file that the store does not list as in force.
    pub added: Vec<String>,
    pub replaced: Vec<String>,
    pub objections: Vec<String>,
}

/// `known` is what the store lists, with the time of each that has been replaced.
pub(super) fn turnover(
    config: &Config,
    file: &Settings,
    policy: &Policy,
    known: &HashMap<String, Option<Timestamp>>,
) -> Turnover {
    // Digested here and now, since another version may write the same registration differently.
    let from_file = policy.registered().filter(|client| {
        let registration = client.registration();
        registration.source == Source::File && registration.disabled != Some(Disabled::LeftFile)
    });
    let stored = registered(from_file, policy.stranger_terms());
    let is_new_store = policy.registered().next().is_none() && known.is_empty();
    let listed = known
        .iter()
        .filter(|(_, replaced_at)| replaced_at.is_none())
        .map(|(digest, _)| digest);
    let in_force: BTreeSet<_> = stored
        .keys()
        .filter(|_| !is_new_store)
        .chain(listed)
        .collect();
    // A node that has no admin API says nothing about the others' tokens.
    let is_silent_on = |digest: &str| config.admin.is_none() && digest.starts_with(ADMIN_TOKEN);

    let objection = |(digest, name): (&String, &String)| {
        let at = known
            .get(digest)
            .copied()
            .flatten()
            .filter(|_| !stored.contains_key(digest))?;
        Some(format!("it has {name} as before a change on {at}"))
    };
    Turnover {
        added: file
            .keys()
            .filter(|digest| known.get(*digest) != Some(&None))
            .cloned()
            .collect(),
        replaced: in_force
            .into_iter()
            .filter(|digest| !file.contains_key(*digest) && !is_silent_on(digest))
            .cloned()
            .collect(),
        objections: BTreeSet::from_iter(file.iter().filter_map(objection))
            .into_iter()
            .collect(),
    }
}

/// The enabled registrations that the file no longer has.
pub(super) fn leaving<'a>(
    config: &'a Config,
    policy: &'a Policy,
) -> impl Iterator<Item = &'a Client> {
    policy.registered().filter(|stored| {
        let has_left = match config
            .clients
            .iter()
            .find(|client| client.id() == stored.id())
        {
            Some(client) => Kind::of(client) != Kind::of(stored),
            None => stored.registration().source == Source::File,
        };
        has_left && stored.registration().disabled.is_none()
    })
}

pub(super) fn changes(config: &Config, policy: &Policy) -> Vec<String> {
    let mut changes: Vec<_> = leaving(config, policy)
        .map(|client| format!("disable {}", name(client)))
        .collect();
    for client in config
        .clients
        .iter()
        .filter(|client| !policy.is_unreadable(client.id()))
    {
        let stored = policy.find(client.id()).filter(|stored| {
            Kind::of(stored) == Kind::of(client)
                && stored.registration().disabled != Some(Disabled::LeftFile)
        });
        let Some(stored) = stored else {
            changes.push(format!("add {}", name(client)));
            continue;
        };
        let (old, new) = (members(stored), members(client));
        let differing = old
            .keys()
            .chain(new.keys())
            .filter(|member| old.get(*member) != new.get(*member));
        let differing = Vec::from_iter(BTreeSet::from_iter(differing.map(String::as_str)));
        if !differing.is_empty() {
            changes.push(format!("change {}: {}", name(client), differing.join(", ")));
        }
    }
    match (
        policy.stranger_terms(),
        config.strangers.as_ref().map(|set| &set.terms),
    ) {
        (old, new) if old == new => {}
        (None, _) => changes.push("let strangers in".into()),
        (_, None) => changes.push("dismiss all strangers".into()),
        (Some(_), Some(_)) => changes.push("change the terms for strangers".into()),
    }
    changes
}

/// The changes to settings that are no part of the policy. The store has only their digests.
pub(super) fn node_changes(
    file: &Settings,
    known: &HashMap<String, Option<Timestamp>>,
    turnover: &Turnover,
) -> Vec<String> {
    if known.is_empty() {
        return Vec::new();
    }
    let added = turnover
        .added
        .iter()
        .filter_map(|digest| match file[digest].as_str() {
            SIGN_IN => Some(format!("change {SIGN_IN}")),
            name => digest
                .starts_with(ADMIN_TOKEN)
                .then(|| format!("add {name}")),
        });
    let removed = turnover
        .replaced
        .iter()
        .filter(|digest| digest.starts_with(ADMIN_TOKEN));
    added
        .chain(removed.map(|_| "remove an admin token".to_owned()))
        .collect()
}
