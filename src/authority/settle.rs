//! What became of an attempt. Nothing blocks these: no limit, no expiry and no withdrawal.

use jiff::Timestamp;

use super::Authority;
use super::attempt::count;
use super::{announce, not_found};
use crate::error::{Code, Result};
use crate::grant::attempt::Settlement;
use crate::grant::{Attempt, AttemptId, Event, EventKind, PersonId};
use crate::store::{Tx, Wants, attempts};
use crate::terms::{Class, Money};
use crate::wire::{self, AttemptState, Outcome, OutcomeState, Reporter};

const LONGEST_TEXT: usize = 500;

/// The report of the service that made the attempt.
pub async fn report(
    authority: &Authority,
    id: AttemptId,
    service: &str,
    outcome: Outcome,
) -> Result<wire::Attempt> {
    let said = settlement(Reporter::Service, outcome, None)?;
    change(authority, id, |attempt, now| match attempt.record.state {
        _ if attempt.record.service != service => Err(not_found("attempt")),
        AttemptState::Recorded => {
            Err(Code::InvalidRequest.because("a read has no outcome to report"))
        }
        _ => Ok(attempt.settled(&said, now)),
    })
    .await
}

/// An operator's word on an attempt that its service has not settled.
pub async fn by_operator(
    authority: &Authority,
    id: AttemptId,
    outcome: Outcome,
    reason: &str,
) -> Result<wire::Attempt> {
    if outcome.state == OutcomeState::Unknown || reason.trim().is_empty() {
        return Err(Code::InvalidRequest.because("say `confirmed` or `failed`, and give a reason"));
    }
    let said = settlement(Reporter::Operator, outcome, Some(reason.trim().to_owned()))?;
    change(authority, id, |attempt, now| match attempt.state(now) {
        AttemptState::Unknown => Ok(attempt.settled(&said, now)),
        AttemptState::Pending => {
            Err(Code::Conflict
                .because("it is still pending; its service has two minutes to report"))
        }
        AttemptState::Recorded | AttemptState::Failed | AttemptState::Confirmed => {
            Err(Code::Conflict.because("its outcome is already known"))
        }
    })
    .await
}

/// The person stops waiting for an unknown. It stays unknown and counted, and no longer blocks.
/// An attempt in any other state comes back unchanged.
pub async fn write_off(
    authority: &Authority,
    id: AttemptId,
    person: PersonId,
) -> Result<wire::Attempt> {
    change(authority, id, |attempt, now| {
        if attempt.person == person {
            Ok(attempt.written_off(now))
        } else {
            Err(not_found("attempt"))
        }
    })
    .await
}

/// Records the silence of pending attempts, so that their people hear of it. They read as unknown,
/// and block, whether or not this has run.
pub async fn mark_overdue(authority: &Authority) -> Result<()> {
    loop {
        let overdue = attempts::overdue(
            &mut authority.store.read().await?,
            authority.clock.now(),
            256,
        )
        .await?;
        if overdue.is_empty() {
            return Ok(());
        }
        let each = overdue
            .into_iter()
            .map(|id| change(authority, id, |attempt, now| Ok(attempt.overdue(now))));
        futures_util::future::try_join_all(each).await?;
    }
}

fn settlement(by: Reporter, outcome: Outcome, reason: Option<String>) -> Result<Settlement> {
    let Outcome {
        state,
        reference,
        total,
        reversible_until,
    } = outcome;
    if [&reference, &reason]
        .into_iter()
        .flatten()
        .any(|text| text.chars().count() > LONGEST_TEXT)
    {
        let fix = format!("keep `reference` and `reason` to {LONGEST_TEXT} characters");
        return Err(Code::InvalidRequest.because(fix));
    }
    let total = total.as_ref().map(Money::try_from).transpose();
    let total = total.map_err(|error| Code::InvalidRequest.because(format!("`total`: {error}")))?;
    let reference = reference.filter(|reference| !reference.is_empty());
    Ok(Settlement {
        by,
        state,
        reference,
        total,
        reversible_until,
        reason,
    })
}

/// Replaces an attempt with what `next` makes of it, if anything.
async fn change(
    authority: &Authority,
    id: AttemptId,
    next: impl FnOnce(&Attempt, Timestamp) -> Result<Option<Attempt>>,
) -> Result<wire::Attempt> {
    let now = authority.clock.now();
    let mut tx = authority
        .store
        .write_wanting(Wants {
            attempt: Some(id),
            ..Wants::default()
        })
        .await?;
    let before = tx.attempt(id).await?.ok_or_else(|| not_found("attempt"))?;
    let after = next(&before, now)?;
    let shown = after.as_ref().unwrap_or(&before).shown(now);
    if let Some(after) = after {
        let chain = tx
            .chain(before.path.last())
            .await?
            .ok_or_else(|| not_found("attempt"))?;
        let event = |kind| {
            let by = after
                .record
                .reports
                .last()
                .filter(|_| after.record.reports != before.record.reports);
            let event = Event::about(kind, &chain, now)
                .service(&after.record.service)
                .attempt(id);
            event.detail(by.map(|report| report.by))
        };
        match (after.record.state, after.class) {
            _ if after.record.written_off && !before.record.written_off => {
                tx.record(event(EventKind::AttemptWrittenOff));
            }
            (state, _) if state == before.record.state => {}
            (AttemptState::Unknown, _) => {
                announce(authority, &mut tx, event(EventKind::AttemptUnknown))
            }
            (AttemptState::Failed, _) => tx.record(event(EventKind::AttemptFailed)),
            (AttemptState::Confirmed, Class::Commit | Class::Reverse) => {
                mark_reversed(&mut tx, &after).await?;
                announce(authority, &mut tx, event(EventKind::AttemptConfirmed));
            }
            (AttemptState::Confirmed, Class::Read | Class::Prepare) => {
                tx.record(event(EventKind::AttemptConfirmed));
            }
            (AttemptState::Recorded | AttemptState::Pending, _) => {}
        }
        count(&mut tx, &chain, Some(&before), after);
    }
    tx.commit().await?;
    Ok(shown)
}

/// A reversal refills nothing, so the original's ledger is left alone.
async fn mark_reversed(tx: &mut Tx, reversal: &Attempt) -> Result<()> {
    if let Some(Ok(id)) = reversal.record.reverses.as_deref().map(str::parse)
        && let Some(mut original) = tx.attempt(id).await?
    {
        original
            .record
            .reversed_by
            .get_or_insert_with(|| reversal.id.to_string());
        tx.update_attempt(original);
    }
    Ok(())
}
