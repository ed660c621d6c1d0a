//! The memory pool for operators that share by the rules of [`super::memory::Memory`].

use std::fmt;

use datafusion::common::resources_err;
use datafusion::error::Result;
use datafusion::execution::memory_pool::{
    GreedyMemoryPool, MemoryLimit, MemoryPool, MemoryReservation,
};

/// What an operator that cannot spill may hold under any limit. A few batches take as much.
pub(super) const MIN_REQUIRED_BYTES: usize = 8 << 20;

/// A pool in which no operator can starve the others.
///
/// One that can spill gets half of what the others have left. One that cannot gets all of it, and a
/// few batches even if the pool is full: scans and small buffers are counted without being asked.
#[derive(Debug)]
pub struct HalvingPool {
    reserved: GreedyMemoryPool,
    limit: usize,
}

impl HalvingPool {
    /// Creates a pool of `limit` bytes.
    pub fn new(limit: usize) -> Self {
        Self { reserved: GreedyMemoryPool::new(limit), limit }
    }
}

impl fmt::Display for HalvingPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.reserved.fmt(f)
    }
}

impl MemoryPool for HalvingPool {
    fn name(&self) -> &str {
        "halving"
    }

    fn grow(&self, reservation: &MemoryReservation, additional: usize) {
        self.reserved.grow(reservation, additional);
    }

    fn shrink(&self, reservation: &MemoryReservation, shrink: usize) {
        self.reserved.shrink(reservation, shrink);
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        let wanted = reservation.size().saturating_add(additional);
        let consumer = reservation.consumer();
        if consumer.can_spill() {
            let others = self.reserved().saturating_sub(reservation.size());
            if wanted > (self.limit.saturating_sub(others) / 2).max(self.limit / 32) {
                return resources_err!("{} cannot have {wanted} bytes", consumer.name());
            }
        } else if wanted > MIN_REQUIRED_BYTES {
            return self.reserved.try_grow(reservation, additional);
        }
        self.grow(reservation, additional);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.reserved.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.limit)
    }
}
