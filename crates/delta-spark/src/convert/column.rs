//! Builds an array of any type value by value. Unlike Arrow's builders, it can take values back,
//! which a parser must when it finds a fault in the middle of a record.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, Date32Array, Decimal128Array, DurationMicrosecondArray,
    Float32Array, Float64Array, Int8Array, Int16Array, Int32Array, Int64Array,
    IntervalMonthDayNanoArray, IntervalYearMonthArray, ListArray, MapArray, StringArray,
    StructArray, TimestampMicrosecondArray, new_null_array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow::datatypes::{ArrowNativeType, DataType, IntervalMonthDayNano};
use delta_error::{Error, Result};
use parquet_variant::VariantBuilder;

use crate::types::Type;

/// A value that is not nested, as its column's type stores it.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Scalar<'a> {
    Null,
    /// Also a boolean, days, months or microseconds. It must be in the range of the type.
    Integer(i64),
    Float(f64),
    /// A decimal's digits, at the scale of the type.
    Decimal(i128),
    Interval(IntervalMonthDayNano),
    /// A string or a binary value.
    Bytes(&'a [u8]),
}

/// The values so far. Only the buffers that the type needs are filled.
#[derive(Debug)]
pub(crate) struct Column<'t> {
    ty: &'t Type,
    validity: Vec<bool>,
    integers: Vec<i64>,
    floats: Vec<f64>,
    decimals: Vec<i128>,
    intervals: Vec<IntervalMonthDayNano>,
    bytes: Vec<u8>,
    /// Where each value ends in `bytes`, or among an array's or a map's children.
    ends: Vec<usize>,
    /// An array's elements, a map's keys and values, a struct's fields, or a variant's two parts.
    pub children: Vec<Column<'t>>,
}

impl<'t> Column<'t> {
    pub(crate) fn new(ty: &'t Type) -> Self {
        let children = match ty {
            Type::Array(element) => vec![Self::new(element)],
            Type::Map(key, value) => vec![Self::new(key), Self::new(value)],
            Type::Struct(fields) => fields.iter().map(|field| Self::new(&field.ty)).collect(),
            Type::Variant => vec![Self::new(&Type::Binary), Self::new(&Type::Binary)],
            _ => Vec::new(),
        };
        Self {
            ty,
            validity: Vec::new(),
            integers: Vec::new(),
            floats: Vec::new(),
            decimals: Vec::new(),
            intervals: Vec::new(),
            bytes: Vec::new(),
            ends: Vec::new(),
            children,
        }
    }

    pub(crate) fn ty(&self) -> &'t Type {
        self.ty
    }

    pub(crate) fn len(&self) -> usize {
        self.validity.len()
    }

    pub(crate) fn push(&mut self, value: Scalar) {
        match value {
            Scalar::Null => return self.push_null(),
            Scalar::Integer(value) => self.integers.push(value),
            Scalar::Float(value) => self.floats.push(value),
            Scalar::Decimal(value) => self.decimals.push(value),
            Scalar::Interval(value) => self.intervals.push(value),
            Scalar::Bytes(value) => {
                self.bytes.extend_from_slice(value);
                self.ends.push(self.bytes.len());
            }
        }
        self.validity.push(true);
    }

    pub(crate) fn push_text(&mut self, text: &str) {
        self.push(Scalar::Bytes(text.as_bytes()));
    }

    pub(crate) fn push_variant(&mut self, value: VariantBuilder) {
        let (metadata, value) = value.finish();
        for (part, bytes) in self.children.iter_mut().zip([metadata, value]) {
            part.push(Scalar::Bytes(&bytes));
        }
        self.validity.push(true);
    }

    pub(crate) fn push_null(&mut self) {
        match self.ty {
            Type::Float | Type::Double => self.floats.push(0.0),
            Type::Decimal(..) => self.decimals.push(0),
            Type::CalendarInterval => self.intervals.push(IntervalMonthDayNano::ZERO),
            Type::String | Type::Collated(_) | Type::Binary => self.ends.push(self.bytes.len()),
            Type::Array(_) | Type::Map(..) => self.ends.push(self.children[0].len()),
            Type::Struct(_) => self.children.iter_mut().for_each(Self::push_null),
            Type::Variant => {
                for part in &mut self.children {
                    part.push(Scalar::Bytes(&[]));
                }
            }
            _ => self.integers.push(0),
        }
        self.validity.push(false);
    }

    /// Ends a nested value, which is made of what was pushed to the children since the last one.
    /// A struct's field that got no value is NULL.
    pub(crate) fn close(&mut self) {
        let row = self.len();
        if matches!(self.ty, Type::Struct(_)) {
            self.children.iter_mut().filter(|own| own.len() == row).for_each(Self::push_null);
        } else {
            self.ends.push(self.children.first().map_or(0, Self::len));
        }
        self.validity.push(true);
    }

    /// Returns whether an array has elements that no [`Self::close`] has ended yet.
    pub(crate) fn has_open_elements(&self) -> bool {
        matches!(self.ty, Type::Array(_)) && self.children[0].len() > self.end()
    }

    fn end(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }

    /// Keeps the first `rows` values, and drops the parts of any value that was not closed.
    pub(crate) fn truncate(&mut self, rows: usize) {
        self.validity.truncate(rows);
        self.integers.truncate(rows);
        self.floats.truncate(rows);
        self.decimals.truncate(rows);
        self.intervals.truncate(rows);
        self.ends.truncate(rows);
        self.bytes.truncate(self.end());
        let kept =
            if matches!(self.ty, Type::Struct(_) | Type::Variant) { rows } else { self.end() };
        for child in &mut self.children {
            child.truncate(kept);
        }
    }

    /// Returns the array, in the encoding that the type has inside of a nested value.
    pub(crate) fn finish(self, time_zone: &str) -> Result<ArrayRef> {
        let rows = self.len();
        let nulls = Some(NullBuffer::from(self.validity)).filter(|nulls| nulls.null_count() > 0);
        let children = self.children.into_iter().map(|child| child.finish(time_zone));
        let mut children = children.collect::<Result<Vec<_>>>()?;
        let integers = self.integers;
        let data_type = self.ty.to_nested_field("", time_zone).data_type().clone();
        Ok(match data_type {
            DataType::Boolean => {
                Arc::new(BooleanArray::new(integers.iter().map(|own| *own != 0).collect(), nulls))
            }
            DataType::Int8 => Arc::new(Int8Array::try_new(narrow(&integers), nulls)?),
            DataType::Int16 => Arc::new(Int16Array::try_new(narrow(&integers), nulls)?),
            DataType::Int32 => Arc::new(Int32Array::try_new(narrow(&integers), nulls)?),
            DataType::Int64 => Arc::new(Int64Array::try_new(integers.into(), nulls)?),
            DataType::Date32 => Arc::new(Date32Array::try_new(narrow(&integers), nulls)?),
            DataType::Timestamp(_, zone) => Arc::new(
                TimestampMicrosecondArray::try_new(integers.into(), nulls)?.with_timezone_opt(zone),
            ),
            DataType::Duration(_) => {
                Arc::new(DurationMicrosecondArray::try_new(integers.into(), nulls)?)
            }
            DataType::Interval(_) if *self.ty == Type::CalendarInterval => {
                Arc::new(IntervalMonthDayNanoArray::try_new(self.intervals.into(), nulls)?)
            }
            DataType::Interval(_) => {
                Arc::new(IntervalYearMonthArray::try_new(narrow(&integers), nulls)?)
            }
            DataType::Float32 => {
                let floats = self.floats.iter().map(|own| *own as f32).collect();
                Arc::new(Float32Array::try_new(floats, nulls)?)
            }
            DataType::Float64 => Arc::new(Float64Array::try_new(self.floats.into(), nulls)?),
            DataType::Decimal128(..) => Arc::new(
                Decimal128Array::try_new(self.decimals.into(), nulls)?.with_data_type(data_type),
            ),
            DataType::Utf8 => {
                Arc::new(StringArray::try_new(offsets(&self.ends)?, self.bytes.into(), nulls)?)
            }
            DataType::Binary => {
                Arc::new(BinaryArray::try_new(offsets(&self.ends)?, self.bytes.into(), nulls)?)
            }
            DataType::List(field) => {
                let elements = children.remove(0);
                Arc::new(ListArray::try_new(field, offsets(&self.ends)?, elements, nulls)?)
            }
            DataType::Map(ref field, _) if let DataType::Struct(parts) = field.data_type() => {
                let entries = StructArray::try_new(parts.clone(), children, None)?;
                Arc::new(MapArray::try_new(
                    Arc::clone(field),
                    offsets(&self.ends)?,
                    entries,
                    nulls,
                    false,
                )?)
            }
            DataType::Struct(fields) if fields.len() == children.len() => {
                Arc::new(StructArray::try_new_with_length(fields, children, nulls, rows)?)
            }
            other => new_null_array(&other, rows),
        })
    }
}

fn narrow<T: ArrowNativeType + TryFrom<i64>>(integers: &[i64]) -> ScalarBuffer<T> {
    integers.iter().map(|own| T::try_from(*own).unwrap_or_default()).collect()
}

fn offsets(ends: &[usize]) -> Result<OffsetBuffer<i32>> {
    let offsets = [0].iter().chain(ends).map(|end| i32::try_from(*end));
    let offsets = offsets.collect::<std::result::Result<Vec<_>, _>>();
    let offsets =
        offsets.map_err(|_| Error::unsupported("a batch of more than 2 GiB of values"))?;
    Ok(OffsetBuffer::new(offsets.into()))
}
