//! Takes the estimate of a subplan's result out of the physical optimizer.
//!
//! It is known while joins are ordered, and cannot be made again from the finished plan, whose
//! filters have moved into scans. A rule returns only a plan, so it goes through the options.

use std::sync::{Arc, Mutex, PoisonError};

use datafusion::common::config::ConfigOptions;

use crate::carried::carried_in_options;
use crate::estimates::Estimate;

#[derive(Debug, Clone, Default)]
pub(super) struct RootEstimate(Arc<Mutex<Option<Estimate>>>);

impl RootEstimate {
    /// Asks for the estimate of the plan that is optimized last with `options`.
    pub(super) fn ask(options: &mut ConfigOptions) -> Self {
        let request = Self::default();
        options.extensions.insert(request.clone());
        request
    }

    pub(super) fn take(self) -> Option<Estimate> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}

/// Hands the `estimate` of a whole plan to whoever has asked for it.
pub(crate) fn report_estimate(estimate: Estimate, options: &ConfigOptions) {
    if let Some(RootEstimate(answer)) = options.extensions.get() {
        *answer.lock().unwrap_or_else(PoisonError::into_inner) = Some(estimate);
    }
}

carried_in_options!(RootEstimate, "root_estimate");
