//! The gate's go-ahead for one effect, and the duty to say what became of it.

use std::time::Duration;

use reqwest::StatusCode;
use tokio::runtime::Handle;

use super::{Guard, Rejection};
use crate::client::{Advice, Error};
use crate::wire::{Admitted, AttemptState, GateRequest, Outcome, Remaining};

/// Seconds to wait before each try at delivering an outcome in the background.
const RETRY_DELAYS: [u64; 7] = [0, 1, 2, 4, 8, 15, 30];

/// Leave to submit one effect, whose allowance is reserved.
///
/// Store its [`attempt_id`](Self::attempt_id), then [`submit`](Self::submit). If it is dropped on
/// the way, by a panic, an early return or a closed connection, the attempt is reported as unknown.
///
/// ```no_run
/// # use mandated::client::{Caller, Operation, Outcome, Rejection};
/// # async fn reserve_room(_: &str) -> Result<String, std::io::Error> { Ok(String::new()) }
/// # async fn book(caller: Caller, operation: Operation) -> Result<Option<String>, Rejection> {
/// let permit = caller.attempt(operation).await?;
/// let attempt_id = permit.attempt_id().to_owned();
/// permit.submit(async {
///     match reserve_room(&attempt_id).await {
///         Ok(number) => (Outcome::confirmed(&number), Some(number)),
///         Err(_) => (Outcome::unknown(), None),
///     }
/// }).await
/// # }
/// ```
#[derive(Debug)]
#[must_use = "a permit that is dropped is reported as unknown, which blocks its entry"]
pub struct Permit {
    guard: Guard,
    admitted: Admitted,
    /// What the gate is told if the permit is dropped now. `None` once there is nothing to tell.
    owed: Option<Outcome>,
}

impl Permit {
    pub(super) async fn request(guard: &Guard, request: GateRequest) -> Result<Self, Rejection> {
        // In its own task, so that a 201 is heard even if the handler is cancelled meanwhile.
        // Nothing can have been submitted then, and the attempt is reported as failed.
        let guard = guard.clone();
        let asking = tokio::spawn(async move {
            let answer = guard.ask_gate("attempts", &request).await?;
            if answer.status != StatusCode::CREATED {
                return Err(answer.error());
            }
            let mut permit = Self {
                guard,
                admitted: answer.json()?,
                owed: None,
            };
            permit.owe(Outcome::failed());
            Ok(permit)
        });
        let mut permit = asking
            .await
            .map_err(|error| Error::Protocol(error.to_string()))??;
        permit.owe(Outcome::unknown());
        Ok(permit)
    }

    /// Keep this with your own record of the effect, so that you can settle an unknown later.
    pub fn attempt_id(&self) -> &str {
        &self.admitted.attempt_id
    }

    /// What the grant has left after this attempt.
    pub fn remaining(&self) -> &Remaining {
        &self.admitted.remaining
    }

    /// Runs `effect`, reports the outcome that it ends with, and returns its other value.
    ///
    /// After the gate's `submit_by`, `effect` is not run and the attempt fails. A report that does
    /// not get through is no error, since the effect stands: it is retried for a minute, after
    /// which [`Guard::unresolved`] will list the attempt.
    pub async fn submit<T>(
        mut self,
        effect: impl Future<Output = (Outcome, T)>,
    ) -> Result<T, Rejection> {
        if self.is_effect() && self.guard.issuer().now() > self.admitted.submit_by {
            self.abandon().await;
            return Err(Rejection::TooLate);
        }
        let (outcome, value) = effect.await;
        self.settle(outcome).await;
        Ok(value)
    }

    /// Reports that nothing was submitted, which frees the allowance.
    pub async fn abandon(mut self) {
        self.settle(Outcome::failed()).await;
    }

    pub(super) fn is_effect(&self) -> bool {
        self.admitted.state != AttemptState::Recorded
    }

    fn owe(&mut self, outcome: Outcome) {
        self.owed = self.is_effect().then_some(outcome);
    }

    async fn settle(&mut self, outcome: Outcome) {
        self.owe(outcome);
        if let Some(outcome) = &self.owed
            && self.guard.report(self.attempt_id(), outcome).await.is_ok()
        {
            self.owed = None;
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        // With no runtime left, the server itself reads the silence as unknown.
        if let (Some(outcome), Ok(runtime)) = (self.owed.take(), Handle::try_current()) {
            runtime.spawn(deliver(
                self.guard.clone(),
                self.attempt_id().to_owned(),
                outcome,
            ));
        }
    }
}

async fn deliver(guard: Guard, attempt_id: String, outcome: Outcome) {
    for delay in RETRY_DELAYS {
        tokio::time::sleep(Duration::from_secs(delay)).await;
        let Err(error) = guard.report(&attempt_id, &outcome).await else {
            return;
        };
        tracing::warn!(attempt_id, %error, "an outcome did not reach the gate");
        if error.advice() != Advice::Retry {
            return;
        }
    }
}
