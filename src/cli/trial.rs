//! `mandated type try`: the consent sentences and the gate's decision, from a grant made up in memory.
//!
//! The words and the decision come from the code that the server runs. The grant is new, so nothing
//! is used up and nothing is a duplicate, and its agent's ceiling allows everything.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, anyhow};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::output::{self, Output};
use super::{input, types};
use crate::clock::Clock;
use crate::grant::decision::{Context, refuse};
use crate::grant::policy::{Credential, Parts, Registration, Source, TokenFormat};
use crate::grant::{
    Agent, Chain, Client, Delegation, Grant, GrantId, Link, PersonId, Policy, Service,
};
use crate::present::{self, Headline, Sentence, Subject, Wording};
use crate::terms::{self, Catalog, Cost, Entry, Requested, Rules};
use crate::wire::{Operation, Problem, Reason, ReasonCode, Refusal, Verdict};

const AGENT: &str = "agent";

#[derive(clap::Args)]
pub struct Trial {
    /// A type file, or the name of a built-in type
    file: PathBuf,
    /// The entry that an agent would ask for: JSON, a file of it, or - for standard input
    #[arg(long)]
    entry: String,
    /// The operation that a service would send to the gate, in the same way
    #[arg(long)]
    operation: Option<String>,
}

impl Trial {
    /// A refusal is an answer like any other. Only input that cannot be tried is an error.
    pub fn run(self, out: Output) -> anyhow::Result<()> {
        let now = Clock::default().now();
        let mut catalog = Catalog::new(Vec::new())?;
        let is_built_in = self
            .file
            .to_str()
            .is_some_and(|name| catalog.get(name).is_some());
        if self.file.exists() || !is_built_in {
            catalog.put(Arc::new(types::load(&self.file)?));
        }
        let entries = entries(&json_text(&self.entry)?, &catalog, now)?;
        let operation = self.operation.as_deref().map(operation).transpose()?;

        let consent = consent_lines(&entries);
        let verdict = operation
            .as_ref()
            .map(|op| verdict(&entries, op, catalog, now));
        if out.json {
            let mut result = json!({"authorization_details": entries, "consent": consent});
            if let Some(verdict) = verdict {
                result["verdict"] = json!(verdict);
            }
            return Ok(output::pretty(&result)?);
        }
        let decision =
            (operation.iter().zip(&verdict)).flat_map(|(op, v)| decision_lines(&entries, op, v));
        Ok(consent
            .into_iter()
            .chain(decision)
            .try_for_each(output::say)?)
    }
}

/// JSON that was given in place, or that of the file which was named.
fn json_text(given: &str) -> anyhow::Result<String> {
    match given.trim_start().starts_with(['{', '[']) {
        true => Ok(given.trim().to_owned()),
        false => input::text(Path::new(given)),
    }
}

fn operation(given: &str) -> anyhow::Result<Operation> {
    terms::unambiguous(json_text(given)?.as_bytes()).context("--operation is not an operation")
}

/// One entry or a list of them. Any service, helper and lifetime will do.
fn entries(text: &str, catalog: &Catalog, now: Timestamp) -> anyhow::Result<Vec<Entry>> {
    let list = if text.starts_with('[') {
        text.to_owned()
    } else {
        format!("[{text}]")
    };
    let rules = Rules {
        catalog,
        accepts: &|_, _| true,
        is_agent: &|_| true,
        max_bytes: usize::MAX,
        max_entries: usize::MAX,
        max_hops: u32::MAX,
        max_life: SignedDuration::MAX,
        now,
    };
    let refused = |problems: Vec<Problem>| {
        let messages: Vec<_> = problems
            .into_iter()
            .map(|problem| problem.message)
            .collect();
        anyhow!("the entry would be refused: {}", messages.join(" "))
    };
    let requested = Requested::parse(&list, rules.max_bytes, rules.max_entries).map_err(refused)?;
    terms::validate(&requested, &rules).map_err(refused)
}

fn headline_lines(cost: &Cost, subject: Subject) -> Vec<String> {
    let headline = Headline::of(cost, subject);
    let mut lines = headline.lines.into_iter();
    let figure = headline
        .amount
        .map(|amount| format!("{amount} {}", lines.next().unwrap_or_default()));
    let below = figure
        .into_iter()
        .chain(lines)
        .map(|line| format!("  {line}"));
    std::iter::once(headline.title.to_owned())
        .chain(below)
        .collect()
}

fn consent_lines(entries: &[Entry]) -> Vec<String> {
    let mut lines = headline_lines(&Cost::of_entries(entries), Subject::Grant);
    let said = |sentences: &[Sentence]| {
        let mark = |sentence: &Sentence| if sentence.warning { "Warning: " } else { "" };
        Vec::from_iter(
            sentences
                .iter()
                .map(|sentence| format!("{}{sentence}", mark(sentence))),
        )
    };
    for entry in entries {
        let words = Wording::of(entry, &str::to_owned);
        lines.extend([
            String::new(),
            format!("{} at {}", words.title, words.services),
        ]);
        for (heading, items) in [
            (
                "In the agent's own words",
                words.task.into_iter().chain(words.deliverable).collect(),
            ),
            ("It may", said(&words.may)),
            ("On these terms", said(&words.terms)),
            ("Your data", said(&words.data)),
            ("Limits", said(&words.bounds)),
            ("It may not", words.may_not),
        ] {
            lines.extend((!items.is_empty()).then(|| format!("  {heading}")));
            lines.extend(items.iter().map(|item| format!("    {item}")));
        }
    }
    lines
}

fn decision_lines(entries: &[Entry], operation: &Operation, verdict: &Verdict) -> Vec<String> {
    let word = |value: Value| value.as_str().unwrap_or_default().to_owned();
    let is_asking = |reason: &Reason| reason.code == ReasonCode::ApprovalRequired;
    let mut lines = vec![String::new()];
    lines.push(match verdict.next {
        None => "The gate would allow this operation.".to_owned(),
        Some(_) if verdict.reasons.iter().all(is_asking) => {
            "The gate would ask the person first.".to_owned()
        }
        Some(next) => format!(
            "The gate would refuse this operation. Next: {}.",
            word(json!(next))
        ),
    });
    let reasons = verdict.reasons.iter();
    lines.extend(
        reasons.map(|reason| format!("  {}: {}", word(json!(reason.code)), reason.message)),
    );
    let ty = entries
        .iter()
        .map(Entry::ty)
        .find(|ty| ty.name() == operation.type_name);
    if let Some(ty) = ty.filter(|_| verdict.reasons.iter().all(is_asking)) {
        let (action, facts) = (&operation.action, &operation.facts);
        lines.extend([String::new(), "An approval of it would show:".to_owned()]);
        let cost = headline_lines(&Cost::of_operation(ty, action, facts), Subject::Operation);
        let facts = present::fact_words(ty, action, facts).into_iter();
        let shown = cost
            .into_iter()
            .chain(facts.map(|fact| format!("{}: {}", fact.label, fact.value)));
        lines.extend(shown.map(|line| format!("  {line}")));
    }
    lines
}

/// The answer to a dry run, at the first service that an entry of the operation's type names.
fn verdict(entries: &[Entry], operation: &Operation, catalog: Catalog, now: Timestamp) -> Verdict {
    let meant = entries
        .iter()
        .filter(|entry| entry.ty().name() == operation.type_name);
    let resource = meant.chain(entries).flat_map(Entry::locations).next();
    let service = Service {
        registration: registration("service"),
        resource: resource.cloned().unwrap_or_default(),
        types: entries
            .iter()
            .map(|entry| entry.ty().name().to_owned())
            .collect(),
        token_format: TokenFormat::Opaque,
    };
    let gate = Context {
        chain: &new_grant(entries, now),
        service: &service,
        policy: &policy_allowing(entries, catalog),
        max_attempts: u64::MAX,
        now,
    };
    let refusal = match gate.decide(operation) {
        Ok(fit) if fit.needs_confirmation => {
            let message = "The person must approve this exact operation.";
            Some(refuse(vec![Reason::new(
                ReasonCode::ApprovalRequired,
                message,
            )]))
        }
        decision => decision.err(),
    };
    match refusal {
        Some(Refusal {
            reasons,
            next,
            authorization_details,
        }) => Verdict {
            would_allow: false,
            reasons,
            next: Some(next),
            authorization_details,
        },
        None => Verdict {
            would_allow: true,
            reasons: Vec::new(),
            next: None,
            authorization_details: Vec::new(),
        },
    }
}

fn registration(id: &str) -> Registration {
    Registration {
        id: id.to_owned(),
        name: id.to_owned(),
        credential: Credential::None,
        source: Source::File,
        allow_bearer: false,
        disabled: None,
    }
}

/// A policy whose one agent may be given every action of these entries' types.
fn policy_allowing(entries: &[Entry], catalog: Catalog) -> Policy {
    let everything = entries.iter().map(Entry::ty).map(|ty| {
        let actions: Vec<_> = ty.actions().iter().map(|action| &action.name).collect();
        json!({"type": ty.name(), "actions": actions})
    });
    let agent = Agent {
        registration: registration(AGENT),
        redirect_uris: Vec::new(),
        ceiling: everything.collect(),
        fapi: false,
        dpop_only: false,
    };
    Policy::new(Parts {
        clients: vec![Client::Agent(Arc::new(agent))],
        ..Parts::empty(Arc::new(catalog))
    })
}

fn new_grant(entries: &[Entry], now: Timestamp) -> Chain {
    let root = Delegation::root(GrantId::generate(), AGENT, entries.to_vec(), now);
    let grant = Grant {
        id: root.grant,
        person: PersonId::generate(),
        agent: AGENT.to_owned(),
        root: root.id(),
        version: 1,
        created_at: now,
        scope: None,
        scopes: None,
        bearer: false,
    };
    Chain {
        grant: Arc::new(grant),
        ceilings: Arc::default(),
        links: vec![Link {
            node: Arc::new(root),
            ledger: Arc::default(),
        }],
    }
}
