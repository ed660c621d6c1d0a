//! Evaluates and compares join keys.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, make_comparator};
use arrow::buffer::ScalarBuffer;
use arrow::compute::SortOptions;
use arrow::datatypes::{ArrowNativeType, DataType, Decimal128Type, Int8Type, Int16Type};
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExprRef;

use crate::functions::normalize_floats;

/// An equality between a value of each side.
#[derive(Debug, Clone)]
pub(super) struct Key {
    pub build: PhysicalExprRef,
    pub probe: PhysicalExprRef,
    pub matches_null: bool,
}

impl Key {
    pub(super) fn swapped(&self) -> Self {
        Self { build: self.probe.clone(), probe: self.build.clone(), ..*self }
    }
}

pub(super) fn evaluate(expr: &PhysicalExprRef, rows: &RecordBatch) -> Result<ArrayRef> {
    expr.evaluate(rows)?.into_array(rows.num_rows())
}

pub(super) fn of_build(keys: &[Key], rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
    keys.iter().map(|key| normalize_floats(&evaluate(&key.build, rows)?)).collect()
}

pub(super) fn of_probe(keys: &[Key], rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
    keys.iter().map(|key| normalize_floats(&evaluate(&key.probe, rows)?)).collect()
}

/// Returns the values as integers in the same order, if their type is stored as integers. A decimal
/// that is too large becomes `i64::MIN` or `i64::MAX`. The integer for a NULL is arbitrary.
pub(super) fn integers(values: &dyn Array) -> Option<ScalarBuffer<i64>> {
    fn widen<T: Copy + Into<i64>>(values: &[T]) -> ScalarBuffer<i64> {
        values.iter().map(|&value| value.into()).collect()
    }
    Some(match values.data_type() {
        DataType::Int64 | DataType::Timestamp(..) | DataType::Duration(_) => native(values),
        DataType::Int32 | DataType::Date32 => widen(&native::<i32>(values)),
        DataType::Int16 => widen(values.as_primitive::<Int16Type>().values()),
        DataType::Int8 => widen(values.as_primitive::<Int8Type>().values()),
        DataType::Decimal128(..) => {
            let values = values.as_primitive::<Decimal128Type>().values().iter();
            values.map(|&value| value.clamp(i64::MIN.into(), i64::MAX.into()) as i64).collect()
        }
        _ => return None,
    })
}

/// Returns the least and the greatest of the `integers` of `values`, if those keep all values apart.
pub(super) fn extent(values: &dyn Array, integers: &[i64]) -> Option<(i64, i64)> {
    let widen = |(min, max): (i64, i64), value: i64| (min.min(value), max.max(value));
    let none = (i64::MAX, i64::MIN);
    let (min, max) = match values.nulls().filter(|nulls| nulls.null_count() > 0) {
        Some(nulls) => nulls.valid_indices().map(|row| integers[row]).fold(none, widen),
        None => integers.iter().copied().fold(none, widen),
    };
    (i64::MIN < min && min <= max && max < i64::MAX).then_some((min, max))
}

/// Returns the values of a primitive array whose elements are as wide as `T`.
pub(super) fn native<T: ArrowNativeType>(values: &dyn Array) -> ScalarBuffer<T> {
    let data = values.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

/// Pairs of a build row and a probe row, in the order of the probe rows.
#[derive(Debug, Default)]
pub(super) struct Pairs {
    pub build: Vec<u32>,
    pub probe: Vec<u32>,
}

impl Pairs {
    pub(super) fn len(&self) -> usize {
        self.build.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.build.is_empty()
    }

    /// Keeps the pairs for which `keep` holds. It is given the build row and the probe row.
    pub(super) fn retain(&mut self, mut keep: impl FnMut(usize, usize) -> bool) {
        let mut kept = 0;
        // There is no branch, since it would often be mispredicted.
        for at in 0..self.len() {
            let build = self.build[at];
            let probe = self.probe[at];
            self.build[kept] = build;
            self.probe[kept] = probe;
            kept += usize::from(keep(build as usize, probe as usize));
        }
        self.build.truncate(kept);
        self.probe.truncate(kept);
    }

    /// Keeps the pairs with equal values. NULL equals NULL here, so the caller must have left out
    /// the rows with a NULL in a key that does not match it.
    pub(super) fn retain_equal(
        &mut self,
        build: &ArrayRef,
        probe: &ArrayRef,
        key: &Key,
    ) -> Result<()> {
        let has_nulls = key.matches_null && build.null_count() + probe.null_count() > 0;
        let is_plain = !has_nulls && build.data_type() == probe.data_type();
        match build.data_type().primitive_width() {
            Some(4) if is_plain => self.retain_same::<i32>(build, probe),
            Some(8) if is_plain => self.retain_same::<i64>(build, probe),
            _ if is_plain && *build.data_type() == DataType::Utf8View => {
                let build = build.as_string_view();
                let probe = probe.as_string_view();
                self.retain(|left, right| match build.views()[left] {
                    // A short string lies in its view.
                    view if view as u32 <= 12 => view == probe.views()[right],
                    _ => build.value(left) == probe.value(right),
                });
            }
            _ => {
                let compare = make_comparator(build, probe, SortOptions::default())?;
                self.retain(|left, right| compare(left, right).is_eq());
            }
        }
        Ok(())
    }

    fn retain_same<T: ArrowNativeType>(&mut self, build: &ArrayRef, probe: &ArrayRef) {
        let build = &*native::<T>(build);
        let probe = &*native::<T>(probe);
        self.retain(|left, right| build[left] == probe[right]);
    }
}
