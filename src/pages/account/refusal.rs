//! Why the gate said no, in a person's words. The gate's own messages are for the agent.

use crate::pages::activity::Narrator;
use crate::pages::view::{counted, names, sentence, when};
use crate::terms::{Type, inert, listed};
use crate::wire::{Reason, ReasonCode, RefusalRecord};

pub struct Refused {
    pub action: String,
    pub byline: String,
    pub reasons: Vec<String>,
}

/// Whether the gate only had the agent wait for the person, whose answers are listed apart.
pub fn is_question(record: &RefusalRecord) -> bool {
    (record.reasons.iter()).all(|reason| reason.code == ReasonCode::ApprovalRequired)
}

pub fn refused(record: &RefusalRecord, narrator: &Narrator) -> Refused {
    let (name, ty) = (
        names(narrator.policy),
        narrator.type_named(&record.type_name, None),
    );
    let action = ty.and_then(|ty| ty.action(&record.action));
    let mut reasons: Vec<_> = record
        .reasons
        .iter()
        .map(|reason| words(reason, ty))
        .collect();
    reasons.dedup();
    Refused {
        action: action
            .map_or("Something outside the grant", |action| &action.label)
            .to_owned(),
        byline: format!(
            "{} at {}, {}, last on {}",
            name(&record.actor),
            name(&record.service),
            counted(record.count, "time", "times"),
            when(record.last_at)
        ),
        reasons,
    }
}

fn words(reason: &Reason, ty: Option<&Type>) -> String {
    let plain = match (reason.code, reason.term.as_deref()) {
        (ReasonCode::TermViolated, _) | (ReasonCode::LimitReached, Some("limits.total")) => {
            return sentence(&reason.message);
        }
        (ReasonCode::DataNotGranted, _) => {
            let categories = reason
                .actual
                .iter()
                .filter_map(|all| all.as_array())
                .flatten();
            let labels = categories.filter_map(|name| name.as_str());
            let labels = labels.map(|name| inert(ty.map_or(name, |ty| ty.data_label(name))));
            return format!("You had not allowed this data: {}.", listed(labels, "and"));
        }
        (ReasonCode::InactiveToken, _) => "The agent's access had ended.",
        (ReasonCode::Completed, _) => "The job was already done.",
        (ReasonCode::BadProof, _) => "The caller could not prove that the access was its own.",
        (ReasonCode::ActionNotGranted, _) => "You had not granted this, or a ceiling ruled it out.",
        (ReasonCode::MissingFact, _) => "The service left out a detail that had to be checked.",
        (ReasonCode::InconsistentFacts, _) => "The details that the service gave did not add up.",
        (ReasonCode::LimitReached, Some("limits.concurrent" | "inbox")) => {
            "Too much else was under way."
        }
        (ReasonCode::LimitReached, _) => "It had been done or tried as often as was allowed.",
        (ReasonCode::AttemptUnresolved, _) => "An earlier try had no outcome yet.",
        (ReasonCode::Duplicate, _) => "The same thing had been done or tried before.",
        (ReasonCode::ApprovalRequired, _) => "It needed your approval.",
    };
    plain.to_owned()
}
