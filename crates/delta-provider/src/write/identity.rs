//! Generates the values of identity columns for new rows.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::Int64Type;
use delta_error::ErrorClass;
use delta_log::Identity;

use super::columns::rejected;
use crate::error::Result;

/// The value generator of one identity column, shared by all writers of a statement. The commit
/// records the last value, so it conflicts with any concurrent commit that also generated values.
#[derive(Debug)]
pub(super) struct Counter {
    pub column: usize,
    name: String,
    identity: Identity,
    taken: AtomicU64,
}

impl Counter {
    pub(super) fn new(column: usize, name: &str, identity: Identity) -> Self {
        Self { column, name: name.to_owned(), identity, taken: AtomicU64::new(0) }
    }

    /// Replaces NULL with a generated value in the rows that `is_new` marks as inserted.
    pub(super) fn fill(&self, given: &ArrayRef, is_new: &BooleanBuffer) -> Result<ArrayRef> {
        let lacks_value = given.nulls().map_or_else(
            || BooleanBuffer::new_unset(given.len()),
            |nulls| is_new & &!nulls.inner(),
        );
        if !self.identity.allows_values && lacks_value != *is_new {
            let problem = "is GENERATED ALWAYS AS IDENTITY, so it takes no value. Leave it out, or write DEFAULT";
            let class = ErrorClass::DeltaIdentityColumnsExplicitInsertNotSupported;
            return Err(rejected(class, &self.name, problem.to_owned()));
        }
        let mut position =
            self.taken.fetch_add(lacks_value.count_set_bits() as u64, Ordering::Relaxed);
        let values = given.as_primitive::<Int64Type>().iter().zip(&lacks_value).map(
            |(given, lacks_value)| {
                if !lacks_value {
                    return Ok(given);
                }
                position += 1;
                let exhausted = || {
                    rejected(
                        ErrorClass::ArithmeticOverflow,
                        &self.name,
                        "is an identity column that has run out of values".to_owned(),
                    )
                };
                self.identity.next(position - 1).map(Some).ok_or_else(exhausted)
            },
        );
        Ok(Arc::new(values.collect::<Result<Int64Array>>()?))
    }

    /// Returns the last generated value, or `None` if no value has been generated.
    pub(super) fn mark(&self) -> Option<i64> {
        self.identity.next(self.taken.load(Ordering::Relaxed).checked_sub(1)?)
    }
}
