//! Answers questions of standing in rounds. A round takes the questions that are waiting and only
//! then asks the database what has changed, so no answer is older than its question.

use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};
use tokio::task::AbortHandle;

use super::cache::{Cache, Loaded};
use super::db::{Conn, PATIENCE, Pool, within};
use super::{Result, StoreError, gather};
use crate::grant::{Chain, DelegationId, Policy, Token, TokenKey};

const MOST_IN_ROUND: usize = 1024;

/// How things stood at a moment after the question was asked.
pub struct Standing {
    pub policy: Arc<Policy>,
    pub token: Option<Arc<Token>>,
    pub chain: Option<Chain>,
}

struct Question {
    token: Option<TokenKey>,
    delegation: Option<DelegationId>,
    answer: oneshot::Sender<Result<Standing>>,
}

pub struct Reader {
    questions: mpsc::UnboundedSender<Question>,
    task: AbortHandle,
}

impl Reader {
    pub fn spawn(pool: Pool, cache: Cache) -> Self {
        let (questions, waiting) = mpsc::unbounded_channel();
        let rounds = Rounds {
            pool,
            conn: None,
            cache,
        };
        Self {
            questions,
            task: tokio::spawn(rounds.run(waiting)).abort_handle(),
        }
    }

    pub async fn ask(
        &self,
        token: Option<TokenKey>,
        delegation: Option<DelegationId>,
    ) -> Result<Standing> {
        let (answer, answered) = oneshot::channel();
        self.questions
            .send(Question {
                token,
                delegation,
                answer,
            })
            .map_err(|_| StoreError::Stopped)?;
        answered.await.map_err(|_| StoreError::Stopped)?
    }

    pub fn stop(&self) {
        self.task.abort();
    }
}

struct Rounds {
    pool: Pool,
    conn: Option<Conn>,
    cache: Cache,
}

impl Rounds {
    async fn run(mut self, mut waiting: mpsc::UnboundedReceiver<Question>) {
        let mut round = Vec::new();
        while waiting.recv_many(&mut round, MOST_IN_ROUND).await > 0 {
            gather(&mut waiting, &mut round, MOST_IN_ROUND).await;
            let was_connected = self.conn.is_some();
            let mut loaded = self.refresh(&round).await;
            if was_connected && matches!(loaded, Err(StoreError::Database(_))) {
                // The database may have restarted since the last round.
                loaded = self.refresh(&round).await;
            }
            if loaded.is_err() {
                round.extend(std::iter::from_fn(|| waiting.try_recv().ok()));
            }
            for question in round.drain(..) {
                let standing = loaded.as_ref().map(|loaded| self.answer(&question, loaded));
                // Its request may have been abandoned.
                drop(question.answer.send(standing.map_err(StoreError::clone)));
            }
            // A full cache takes in one round of eight. What is asked for often still gets in soon,
            // and what is asked for once does not pay to push something else out.
            if !self.cache.is_full() || rand::random_ratio(1, 8) {
                self.cache.keep(loaded.unwrap_or_default());
            }
        }
    }

    /// Keeps the connection only if all went well.
    async fn refresh(&mut self, round: &[Question]) -> Result<Loaded> {
        let mut conn = match self.conn.take() {
            Some(conn) => conn,
            None => {
                // After a failover, the same revision number may stand for other changes.
                self.cache.revision = None;
                within(PATIENCE, self.pool.dedicate()).await?
            }
        };
        let state = conn.fetch(
            "SELECT revision, horizon FROM state WHERE id = 1",
            Vec::new(),
        );
        let state = within(PATIENCE, state).await?;
        self.cache.catch_up(&mut conn, &state).await?;
        let tokens: Vec<_> = round.iter().filter_map(|question| question.token).collect();
        let delegations = round
            .iter()
            .filter_map(|question| question.delegation)
            .collect();
        let loaded = self.cache.load(&mut conn, &tokens, delegations).await?;
        self.conn = Some(conn);
        Ok(loaded)
    }

    fn answer(&self, question: &Question, loaded: &Loaded) -> Standing {
        let token = question
            .token
            .and_then(|key| self.cache.token(loaded, &key))
            .cloned();
        let delegation = question.delegation.or_else(|| token.as_ref()?.delegation);
        let chain = delegation.and_then(|id| self.cache.chain(loaded, &id));
        Standing {
            policy: self.cache.policy.clone(),
            token,
            chain,
        }
    }
}
