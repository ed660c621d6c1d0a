//! The clock and the source of randomness, which a simulation replaces to repeat a run exactly.

use std::time::Duration;

use futures::future::BoxFuture;

/// The source of times, ids and pauses. See [`crate::TableStore::with_environment`].
pub trait Environment: Send + Sync {
    /// Returns the current time in milliseconds since 1970.
    fn now(&self) -> i64;

    /// Returns random bits, from which unique names are made.
    fn random(&self) -> u128;

    /// Waits before a retry.
    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()>;
}

/// The real clock and random numbers of the operating system.
pub(crate) struct System;

impl Environment for System {
    fn now(&self) -> i64 {
        chrono::Utc::now().timestamp_millis()
    }

    fn random(&self) -> u128 {
        uuid::Uuid::new_v4().as_u128()
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        Box::pin(tokio::time::sleep(duration))
    }
}

impl dyn Environment {
    /// Returns a random UUID.
    pub fn new_id(&self) -> uuid::Uuid {
        uuid::Builder::from_random_bytes(self.random().to_be_bytes()).into_uuid()
    }

    /// Sleeps for a random time, so that competing writers do not retry together. The upper limit
    /// doubles with each attempt, up to a second.
    pub async fn back_off(&self, attempt: u32) {
        let limit = 4_u128 << attempt.min(8);
        self.sleep(Duration::from_millis((self.random() % limit) as u64)).await;
    }
}
