//! What became of an attempt. Nothing blocks these: no limit, no expiry and no withdrawal.

use jiff::Timestamp;

use super::attempt::count;
use super::{Authority, Rejection, announce, not_found};
use crate::error::Result;
use crate::grant::attempt::Settlement;
use crate::grant::{Attempt, AttemptId, Event, EventKind, PersonId};
use crate::store::{Lookup, Transaction, Tx, attempts};
use crate::terms::{Class, Money};
use crate::wire::{self, AttemptState, Outcome, OutcomeState, Reporter};

const LONGEST_TEXT: usize = 500;

/// The report of the service that made the attempt, which `transaction` has looked up.
pub async fn report(
    authority: &Authority,
    transaction: Transaction<'_>,
    service: &str,
    outcome: Outcome,
) -> Result<wire::Attempt> {
    let said = settlement(Reporter::Service, outcome, None)?;
    change_in(authority, transaction, |attempt, now| {
        match attempt.record.state {
            _ if attempt.record.service != service => Err(not_found("attempt")),
            AttemptState::Recorded => Err(Rejection::OutcomeOfRead.into()),
            _ => Ok(attempt.settled(&said, now)),
        }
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
        return Err(Rejection::SettlementIncomplete.into());
    }
    let said = settlement(Reporter::Operator, outcome, Some(reason.trim().to_owned()))?;
    change(authority, id, |attempt, now| match attempt.state(now) {
        AttemptState::Unknown => Ok(attempt.settled(&said, now)),
        AttemptState::Pending => Err(Rejection::StillPending.into()),
        AttemptState::Recorded | AttemptState::Failed | AttemptState::Confirmed => {
            Err(Rejection::AlreadySettled.into())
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
    let (mut db, mut after, mut result) = (authority.store.read().await?, None, Ok(()));
    loop {
        let overdue = attempts::overdue(&mut db, after, authority.clock.now(), 256).await?;
        let Some(last) = overdue.last() else {
            return result;
        };
        after = Some(*last);
        let mark = |id| change(authority, id, |attempt, now| Ok(attempt.overdue(now)));
        // One that cannot be read must not keep the others from being marked.
        for marked in
            futures_util::future::join_all(overdue.into_iter().map(mark).collect::<Vec<_>>()).await
        {
            result = result.and(marked.map(drop));
        }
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
        return Err(Rejection::OutcomeTextTooLong(LONGEST_TEXT).into());
    }
    let total = total.as_ref().map(Money::try_from).transpose();
    let total = total.map_err(|error| Rejection::BadTotal(error.to_string()))?;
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

async fn change(
    authority: &Authority,
    id: AttemptId,
    next: impl Fn(&Attempt, Timestamp) -> Result<Option<Attempt>>,
) -> Result<wire::Attempt> {
    change_in(
        authority,
        authority.store.begin(Lookup::Attempt(id)).await?,
        next,
    )
    .await
}

/// Replaces the attempt that `transaction` has looked up with what `next` makes of it, if anything.
async fn change_in(
    authority: &Authority,
    transaction: Transaction<'_>,
    next: impl Fn(&Attempt, Timestamp) -> Result<Option<Attempt>>,
) -> Result<wire::Attempt> {
    let now = authority.clock.now();
    let changing = transaction.run(async |tx| {
        let found = tx.found();
        let (before, chain) = found
            .attempt
            .zip(found.chain)
            .ok_or_else(|| not_found("attempt"))?;
        let Some(after) = next(&before, now)? else {
            return Ok(before.shown(now));
        };
        let event = |kind| {
            let by = after
                .record
                .reports
                .last()
                .filter(|_| after.record.reports != before.record.reports);
            let event = Event::about(kind, &chain, now)
                .service(&after.record.service)
                .attempt(after.id);
            event.detail(by.map(|report| report.by))
        };
        match (after.record.state, after.class) {
            _ if after.record.written_off && !before.record.written_off => {
                tx.record(event(EventKind::AttemptWrittenOff));
            }
            (state, _) if state == before.record.state => {}
            (AttemptState::Unknown, _) => announce(authority, tx, event(EventKind::AttemptUnknown)),
            (AttemptState::Failed, _) => tx.record(event(EventKind::AttemptFailed)),
            (AttemptState::Confirmed, Class::Commit | Class::Reverse) => {
                mark_reversed(tx, &after).await?;
                announce(authority, tx, event(EventKind::AttemptConfirmed));
            }
            (AttemptState::Confirmed, Class::Read | Class::Prepare) => {
                tx.record(event(EventKind::AttemptConfirmed));
            }
            (AttemptState::Recorded | AttemptState::Pending, _) => {}
        }
        let shown = after.shown(now);
        count(tx, &chain, Some(&before), after);
        Ok(shown)
    });
    changing.await
}

/// A reversal refills nothing, so the original's ledger is left alone.
async fn mark_reversed(tx: &mut Tx, reversal: &Attempt) -> Result<()> {
    if let Some(Ok(id)) = reversal.record.reverses.as_deref().map(str::parse)
        && let Some(original) = tx.include(Lookup::Attempt(id)).await?.attempt
    {
        let mut original = Attempt::clone(&original);
        original
            .record
            .reversed_by
            .get_or_insert_with(|| reversal.id.to_string());
        tx.put_attempt(original);
    }
    Ok(())
}
