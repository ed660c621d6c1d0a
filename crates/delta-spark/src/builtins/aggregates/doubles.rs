//! Numbers, times and intervals as doubles, in which Spark computes their percentiles.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, ListArray, StringArray, StructArray};
use arrow::compute::cast;
use arrow::datatypes::{
    DataType, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type, IntervalYearMonthType,
};
use datafusion::common::ScalarValue;
use delta_error::{Error, ErrorClass, Result};

use crate::expression::{Kernel, Typed};
use crate::registry::Call;
use crate::types::Type;

pub(super) const KERNELS: &[Kernel] = &[UNITS, FROM_DOUBLES];

/// Infinity minus infinity is a NaN with the sign bit set, which would sort before all numbers.
pub(super) fn plain_nan(value: f64) -> f64 {
    if value.is_nan() { f64::NAN } else { value }
}

/// Returns an integer that sorts as the double does, with NaN last and -0.0 before 0.0.
#[inline]
pub(super) fn ordered_bits(value: f64) -> i64 {
    flip(plain_nan(value).to_bits().cast_signed())
}

#[inline]
pub(super) fn from_ordered_bits(bits: i64) -> f64 {
    f64::from_bits(flip(bits).cast_unsigned())
}

/// Flips all bits but the sign of a negative double. The function is its own inverse.
fn flip(bits: i64) -> i64 {
    bits ^ ((bits >> 63) & i64::MAX)
}

/// Returns the number that stands for a date, a timestamp or an interval.
pub(super) const UNITS: Kernel = Kernel::new("time_units", |batch| units(&batch.array(0)?));

/// Converts doubles back to the result's type, also inside of arrays and structs.
const FROM_DOUBLES: Kernel = Kernel::new("from_doubles", |batch| {
    restored(&batch.array(0)?, &batch.result_type().to_arrow(batch.time_zone()))
});

pub(super) fn units(values: &ArrayRef) -> Result<ArrayRef> {
    Ok(match values.as_primitive_opt::<IntervalYearMonthType>() {
        Some(months) => Arc::new(months.unary::<_, Int64Type>(i64::from)),
        None => cast(values, &DataType::Int64)?,
    })
}

pub(super) fn to_double(call: &Call, value: Typed) -> Result<Typed> {
    if value.ty.is_numeric() {
        return call.cx.cast(value, &Type::Double);
    }
    Ok(call.cx.kernel(UNITS, [value], Type::Double))
}

pub(super) fn from_doubles(call: &Call, doubles: Typed, result: Type) -> Typed {
    if doubles.ty == result { doubles } else { call.cx.kernel(FROM_DOUBLES, [doubles], result) }
}

/// Fractions are cut off, except that a decimal is rounded.
fn restored(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let doubles = || values.as_primitive::<Float64Type>();
    Ok(match to {
        DataType::List(field) => {
            let (_, offsets, elements, nulls) = values.as_list::<i32>().clone().into_parts();
            let elements = restored(&elements, field.data_type())?;
            Arc::new(ListArray::try_new(Arc::clone(field), offsets, elements, nulls)?)
        }
        DataType::Struct(fields) => {
            let columns = values.as_struct().columns().iter().zip(fields);
            let columns = columns.map(|(column, field)| restored(column, field.data_type()));
            let columns = columns.collect::<Result<_>>()?;
            Arc::new(StructArray::try_new(fields.clone(), columns, values.nulls().cloned())?)
        }
        DataType::Float32 | DataType::Float64 => cast(values, to)?,
        // The shortest digits that give the double back are those of the decimal that it came from.
        DataType::Decimal128(..) => {
            let texts = doubles().iter().map(|value| value.map(|value| value.to_string()));
            cast(&texts.collect::<StringArray>(), to)?
        }
        DataType::Int8 => Arc::new(doubles().unary::<_, Int8Type>(|value| value as i8)),
        DataType::Int16 => Arc::new(doubles().unary::<_, Int16Type>(|value| value as i16)),
        DataType::Interval(_) => {
            Arc::new(doubles().unary::<_, IntervalYearMonthType>(|value| value as i32))
        }
        DataType::Int32 | DataType::Date32 => {
            cast(&doubles().unary::<_, Int32Type>(|value| value as i32), to)?
        }
        _ => {
            let integers = doubles().unary::<_, Int64Type>(|value| value as i64).into_data();
            arrow::array::make_array(integers.into_builder().data_type(to.clone()).build()?)
        }
    })
}

/// The percentiles that a call asks for.
pub(super) struct Fractions {
    pub values: Vec<f64>,
    is_array: bool,
}

impl Fractions {
    /// Reads a constant, which must be a number from 0 to 1 or an array of such.
    pub(super) fn new(constant: &ScalarValue) -> Result<Self> {
        let (values, is_array) = match constant {
            ScalarValue::List(list) if list.is_valid(0) => (list.value(0), true),
            single => (single.to_array()?, false),
        };
        let checked = |value: Option<f64>| value.filter(|value| (0.0..=1.0).contains(value));
        let values = values.as_primitive_opt::<Float64Type>();
        let values = values.and_then(|values| values.iter().map(checked).collect());
        values.map(|values| Self { values, is_array }).ok_or_else(|| {
            Error::new(ErrorClass::DatatypeMismatch, "a percentile must be a constant from 0 to 1")
        })
    }

    /// Returns the type of a call's result, if each percentile is of the type `ty`.
    pub(super) fn result(&self, ty: Type) -> Type {
        if self.is_array { Type::array(ty) } else { ty }
    }

    /// Computes the result of each group. `percentiles` appends one number for each fraction, or
    /// none if the group is empty.
    pub(super) fn results<S>(
        &self,
        groups: &mut [S],
        mut percentiles: impl FnMut(&mut S, &mut Vec<f64>),
    ) -> Result<ArrayRef> {
        let mut values = Vec::new();
        let lengths = groups.iter_mut().map(|group| {
            let start = values.len();
            percentiles(group, &mut values);
            Some(values.len() - start).filter(|length| *length > 0)
        });
        let lengths: Vec<_> = lengths.collect();
        let mut values = values.into_iter().map(plain_nan);
        if self.is_array {
            return super::rows::lists(Arc::new(Float64Array::from_iter_values(values)), &lengths);
        }
        let results = lengths.iter().map(|length| length.and_then(|_| values.next()));
        Ok(Arc::new(results.collect::<Float64Array>()))
    }
}
