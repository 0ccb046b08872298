//! The time, read once per request and passed down.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use jiff::Timestamp;

/// The system's time in whole seconds. Clones share an offset, which tests move instead of sleeping.
#[derive(Debug, Clone, Default)]
pub struct Clock(Arc<AtomicI64>);

impl Clock {
    pub fn now(&self) -> Timestamp {
        at(Timestamp::now().as_second()).plus(self.0.load(Ordering::Relaxed))
    }

    pub fn advance(&self, seconds: i64) {
        self.0.fetch_add(seconds, Ordering::Relaxed);
    }
}

/// The instant `second` seconds after 1970, or the nearest one that exists.
pub fn at(second: i64) -> Timestamp {
    let nearest = if second < 0 {
        Timestamp::MIN
    } else {
        Timestamp::MAX
    };
    Timestamp::from_second(second).unwrap_or(nearest)
}

/// Arithmetic in whole seconds that cannot overflow.
pub trait Seconds {
    fn plus(self, seconds: i64) -> Timestamp;
}

impl Seconds for Timestamp {
    fn plus(self, seconds: i64) -> Timestamp {
        at(self.as_second().saturating_add(seconds))
    }
}
