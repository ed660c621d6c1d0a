//! Describes a KLL sketch in the text that DataSketches' Java library gives.

use std::sync::Arc;

use arrow::array::{ArrayRef, PrimitiveArray};
use delta_error::Result;

use super::kll::{Sketched, parse};
use crate::builtins::strings::rows::{Bytes, read};
use crate::convert::text::format_as;
use crate::expression::Batch;
use crate::types::Type;

/// The bytes before the offsets of the levels, in a sketch of several values.
const HEADER_SIZE: usize = 20;
const LEVEL_COUNT_AT: usize = 18;
const FLAGS_AT: usize = 3;
const SORTED_FLAG: u8 = 2;

pub(super) fn summaries<T: Sketched>(batch: &Batch, ty: &Type) -> Result<ArrayRef> {
    read::<Bytes>(batch)?.try_map(|bytes| summary::<T>(bytes, ty))
}

fn summary<T: Sketched>(bytes: &[u8], ty: &Type) -> Result<String> {
    let sketch = parse::<T>(bytes)?;
    let retained = sketch.num_retained();
    // The crate tells of its levels only in the bytes that it writes.
    let compact = sketch.serialize();
    let (levels, capacity) = match compact.get(HEADER_SIZE..).and_then(<[u8]>::first_chunk) {
        Some(free) => (compact[LEVEL_COUNT_AT], u32::from_le_bytes(*free) as usize + retained),
        None => (1, sketch.k().into()),
    };
    let updatable_size =
        HEADER_SIZE + 4 * (usize::from(levels) + 1) + size_of::<T::Native>() * (capacity + 2);
    let ends = [sketch.min_item(), sketch.max_item()].map(|end| end.cloned().map(T::value));
    let ends: ArrayRef = Arc::new(ends.into_iter().collect::<PrimitiveArray<T>>());
    let ends = format_as(&ends, ty)?;
    let end = |index| if sketch.is_empty() { "NaN" } else { ends.value(index) }.to_owned();
    let percent = |share: f64| format!("{:.3}%", share * 100.0);
    let facts = [
        ("K", sketch.k().to_string()),
        ("Dynamic min K", sketch.min_k().to_string()),
        ("M", "8".to_owned()),
        ("N", sketch.total_weight().to_string()),
        ("Epsilon", percent(sketch.normalized_rank_error())),
        ("Epsilon PMF", percent(sketch.normalized_pmf_error())),
        ("Empty", sketch.is_empty().to_string()),
        ("Estimation Mode", sketch.is_estimation_mode().to_string()),
        ("Levels", levels.to_string()),
        ("Level 0 Sorted", (compact[FLAGS_AT] & SORTED_FLAG != 0).to_string()),
        ("Capacity Items", capacity.to_string()),
        ("Retained Items", retained.to_string()),
        ("Free Space", (capacity - retained).to_string()),
        ("ReadOnly", "false".to_owned()),
        ("Updatable Storage Bytes", updatable_size.to_string()),
        ("Compact Storage Bytes", compact.len().to_string()),
        ("Min Item", end(0)),
        ("Max Item", end(1)),
    ];
    let lines = facts.map(|(name, value)| format!("   {name:<23}: {value}\n")).concat();
    let kind = match ty {
        Type::Float => "Floats",
        Type::Double => "Doubles",
        _ => "Longs",
    };
    Ok(format!("\n### KllKll{kind}Sketch Summary:\n{lines}### End sketch summary\n"))
}
