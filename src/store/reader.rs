//! Answers questions of standing in rounds. A round takes the questions that are waiting and only
//! then asks the database what has changed, so no answer is older than its question.

use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::{mpsc, oneshot};
use tokio::task::AbortHandle;

use super::cache::{Cache, Loaded};
use super::db::{Conn, PATIENCE, Pool, within};
use super::views::{Place, Views};
use super::{Result, StoreError, gather};
use crate::clock::Clock;
use crate::grant::{Chain, DelegationId, Policy, Token, TokenKey, View};

const MOST_IN_ROUND: usize = 1024;

/// How things stood at a moment after the question was asked.
pub struct Standing {
    pub policy: Arc<Policy>,
    pub token: Option<Arc<Token>>,
    pub chain: Option<Chain>,
}

/// The same, as the token's audience sees it.
pub struct Viewed {
    pub policy: Arc<Policy>,
    pub token: Option<Arc<Token>>,
    pub view: Option<Arc<View>>,
}

type Answer<T> = oneshot::Sender<Result<T>>;

pub enum Question {
    Token(Option<TokenKey>, Answer<Standing>),
    Delegation(DelegationId, Answer<Standing>),
    View(Option<TokenKey>, Answer<Viewed>),
}

impl Question {
    fn token(&self) -> Option<TokenKey> {
        match self {
            Self::Token(key, _) | Self::View(key, _) => *key,
            Self::Delegation(..) => None,
        }
    }

    fn fail(self, error: StoreError) {
        match self {
            Self::Token(_, answer) | Self::Delegation(_, answer) => drop(answer.send(Err(error))),
            Self::View(_, answer) => drop(answer.send(Err(error))),
        }
    }
}

pub struct Reader {
    questions: mpsc::UnboundedSender<Question>,
    task: AbortHandle,
}

impl Reader {
    pub fn spawn(pool: Pool, cache: Cache, views: Views, clock: Clock) -> Self {
        let (questions, waiting) = mpsc::unbounded_channel();
        let rounds = Rounds {
            pool,
            conn: None,
            cache,
            views,
            clock,
        };
        Self {
            questions,
            task: tokio::spawn(rounds.run(waiting)).abort_handle(),
        }
    }

    pub async fn ask<T>(&self, question: impl FnOnce(Answer<T>) -> Question) -> Result<T> {
        let (answer, answered) = oneshot::channel();
        self.questions
            .send(question(answer))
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
    views: Views,
    clock: Clock,
}

/// What a round has found for one question.
struct Found {
    token: Option<Arc<Token>>,
    view: Option<Arc<View>>,
    /// The delegation whose chain is needed.
    leaf: Option<DelegationId>,
}

impl Rounds {
    async fn run(mut self, mut waiting: mpsc::UnboundedReceiver<Question>) {
        let mut round = Vec::new();
        while waiting.recv_many(&mut round, MOST_IN_ROUND).await > 0 {
            gather(&mut waiting, &mut round, MOST_IN_ROUND).await;
            let was_connected = self.conn.is_some();
            let mut read = self.read(&round).await;
            if was_connected && matches!(read, Err(StoreError::Database(_))) {
                // The database may have restarted since the last round.
                read = self.read(&round).await;
            }
            match read {
                Ok((found, loaded, now)) => {
                    for (question, found) in round.drain(..).zip(found) {
                        self.answer(question, found, &loaded, now);
                    }
                    self.cache.keep_some(loaded);
                }
                Err(error) => {
                    round.extend(std::iter::from_fn(|| waiting.try_recv().ok()));
                    round
                        .drain(..)
                        .for_each(|question| question.fail(error.clone()));
                }
            }
        }
    }

    /// Keeps the connection only if all went well.
    async fn read(&mut self, round: &[Question]) -> Result<(Vec<Found>, Loaded, Timestamp)> {
        let mut conn = match self.conn.take() {
            Some(conn) => conn,
            None => {
                // After a failover, the same revision number may stand for other changes.
                self.cache.revision = None;
                within(PATIENCE, self.pool.dedicate()).await?
            }
        };
        let sql = "SELECT revision, horizon FROM state WHERE id = 1";
        let state = within(PATIENCE, conn.fetch(sql, Vec::new())).await?;
        self.cache.catch_up(&mut conn, &state).await?;
        let now = self.clock.now();
        self.views.catch_up(&self.cache, now);

        let mut loaded = Loaded::default();
        let keys = round.iter().filter_map(Question::token);
        self.cache.load_tokens(&mut conn, &mut loaded, keys).await?;
        let found: Vec<_> = round
            .iter()
            .map(|question| self.find(question, &loaded, now))
            .collect();
        let leaves: Vec<_> = found.iter().filter_map(|found| found.leaf).collect();
        self.cache
            .load_chains(&mut conn, &mut loaded, &leaves)
            .await?;
        self.conn = Some(conn);
        Ok((found, loaded, now))
    }

    fn find(&self, question: &Question, loaded: &Loaded, now: Timestamp) -> Found {
        let token = question
            .token()
            .and_then(|key| self.cache.token(loaded, &key));
        let (view, leaf) = match question {
            Question::Token(..) => (None, token.and_then(|token| token.delegation)),
            Question::Delegation(id, _) => (None, Some(*id)),
            Question::View(..) => {
                let place = token.and_then(|token| Place::of(token, &self.cache.policy));
                let view = place
                    .as_ref()
                    .and_then(|place| self.views.get(place, &self.cache, now));
                let leaf = place
                    .filter(|_| view.is_none())
                    .map(|place| place.delegation);
                (view, leaf)
            }
        };
        Found {
            token: token.cloned(),
            view,
            leaf,
        }
    }

    /// A request may have been abandoned, so an answer may go unheard.
    fn answer(&mut self, question: Question, found: Found, loaded: &Loaded, now: Timestamp) {
        let Found { token, view, leaf } = found;
        let policy = self.cache.policy.clone();
        let chain = leaf.and_then(|id| self.cache.chain(loaded, &id));
        match question {
            Question::Token(_, answer) | Question::Delegation(_, answer) => {
                drop(answer.send(Ok(Standing {
                    policy,
                    token,
                    chain,
                })));
            }
            Question::View(_, answer) => {
                let view = view.or_else(|| {
                    let place = Place::of(token.as_ref()?, &policy)?;
                    Some(self.views.make(&place, &chain?, &self.cache, now))
                });
                drop(answer.send(Ok(Viewed {
                    policy,
                    token,
                    view,
                })));
            }
        }
    }
}
