//! The proofs that this process has accepted.
//!
//! The server spends each proof for all replicas, but that of a read only once its handler has
//! answered. This memory keeps a replay to the same process from reaching the handler at all.

use std::collections::{HashSet, VecDeque};
use std::fmt;
use std::sync::Mutex;

use jiff::Timestamp;

use super::Rejection;
use crate::client::{Error, lock};
use crate::jose::dpop::{Proof, WINDOW};
use crate::jose::sha256;

pub(super) struct SeenProofs {
    capacity: usize,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    ids: HashSet<Id>,
    /// With the last second in which each could be replayed, oldest first.
    queue: VecDeque<(i64, Id)>,
}

type Id = [u8; 16];

impl SeenProofs {
    pub fn new(capacity: usize) -> Self {
        Self {
            capacity,
            seen: Mutex::default(),
        }
    }

    /// Accepts a proof once. When full it refuses, since forgetting early would allow a replay.
    pub fn spend(&self, proof: &Proof, now: Timestamp) -> Result<(), Rejection> {
        let hash = sha256(&[proof.key().as_bytes(), proof.jti().as_bytes()].concat());
        let id: Id = std::array::from_fn(|index| hash[index]);
        let now = now.as_second();

        let Seen { ids, queue } = &mut *lock(&self.seen);
        while let Some((_, old)) = queue.pop_front_if(|(until, _)| *until < now) {
            ids.remove(&old);
        }
        if ids.contains(&id) {
            return Err(Rejection::InvalidProof(
                "the DPoP proof was used before".into(),
            ));
        }
        if ids.len() >= self.capacity {
            let description = format!(
                "the guard already remembers its limit of {} proofs",
                self.capacity
            );
            return Err(Rejection::Unavailable(Error::Unavailable {
                description,
                retry_after: None,
            }));
        }
        ids.insert(id);
        // A proof dated a window ahead stays fresh for two. The margin is for requests under way.
        queue.push_back((now + 2 * WINDOW + 5, id));
        Ok(())
    }
}

impl fmt::Debug for SeenProofs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SeenProofs")
            .field("capacity", &self.capacity)
            .finish_non_exhaustive()
    }
}
