//! What strings and binary values have in common: they are sequences of characters or bytes.

use std::ops::{Index, Range};

use delta_error::Result;

use crate::registry::Call;
use crate::types::Type;

pub(crate) trait Sequence: Index<Range<usize>, Output = Self> + AsRef<[u8]> {
    /// Returns the number of elements.
    fn count(&self) -> usize;

    /// Returns the number of bytes in the first `count` elements, or in all if there are fewer.
    fn offset(&self, count: usize) -> usize;

    /// Returns `length` elements from the position `start`, which counts from 1, or from the end if
    /// it is negative. Positions before the first element use up the length.
    #[inline]
    fn substring(&self, start: i32, length: i32) -> &Self {
        let first = match i64::from(start) {
            0 => 0,
            start @ 1.. => start - 1,
            start => self.count() as i64 + start,
        };
        let skipped = first.max(0);
        let taken = (first + i64::from(length) - skipped).max(0);
        let rest = &self[self.offset(skipped as usize)..self.as_ref().len()];
        &rest[0..rest.offset(taken as usize)]
    }
}

impl Sequence for str {
    #[inline]
    fn count(&self) -> usize {
        if self.is_ascii() { self.len() } else { self.chars().count() }
    }

    #[inline]
    fn offset(&self, count: usize) -> usize {
        if count >= self.len() {
            self.len()
        } else if self.as_bytes()[..count].is_ascii() {
            count
        } else {
            self.char_indices().nth(count).map_or(self.len(), |(at, _)| at)
        }
    }
}

impl Sequence for [u8] {
    fn count(&self) -> usize {
        self.len()
    }

    fn offset(&self, count: usize) -> usize {
        count.min(self.len())
    }
}

/// Keeps the arguments at `indices` binary if all of them are, and otherwise casts them to strings.
/// Returns their type.
pub(super) fn binary_or_string(call: &mut Call, indices: &[usize]) -> Result<Type> {
    if !indices.is_empty() && indices.iter().all(|index| call.args[*index].ty == Type::Binary) {
        return Ok(Type::Binary);
    }
    for index in indices {
        call.cast(*index, &Type::String)?;
    }
    Ok(Type::String)
}

/// Converts a count to a `usize`, with 0 for a negative one.
pub(crate) fn at_least_zero(count: i32) -> usize {
    usize::try_from(count).unwrap_or(0)
}
