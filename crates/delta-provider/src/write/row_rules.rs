//! Checks rows against the table's schema, and gives them the shape that files store.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::BooleanBufferBuilder;
use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, RecordBatch, StringViewArray, StructArray,
    new_null_array,
};
use arrow::buffer::{BooleanBuffer, OffsetBuffer};
use arrow::compute::{CastOptions, cast, cast_with_options};
use arrow::datatypes::{DataType as Arrow, Decimal128Type, Field as ArrowField, Fields, SchemaRef};
use delta_log::{DataType, Field, Schema};

use crate::error::{Error, Result};

/// Returns the data columns in the files' schema, and the partition columns.
pub(super) fn to_stored(
    batch: &RecordBatch,
    table: &Schema,
    file_schema: &SchemaRef,
) -> Result<(RecordBatch, Vec<ArrayRef>)> {
    let all_rows = BooleanBuffer::new_set(batch.num_rows());
    let convert = |index: usize, target: &Arrow| {
        let field = &table.fields()[index];
        let mut column = Column { lengths: declared_lengths(field).into_iter() };
        column.convert(batch.column(index), field, field.name(), target, &all_rows)
    };
    let is_data = |index: &usize| {
        !table.partition_columns().contains(index)
            && *table.fields()[*index].data_type() != DataType::Void
    };
    let data = (0..table.fields().len()).filter(is_data).zip(file_schema.fields());
    let data =
        data.map(|(index, target)| convert(index, target.data_type())).collect::<Result<_>>()?;
    let keys = table
        .partition_columns()
        .iter()
        .map(|&index| convert(index, &table.fields()[index].data_type().to_arrow("UTC")));
    Ok((RecordBatch::try_new(Arc::clone(file_schema), data)?, keys.collect::<Result<_>>()?))
}

pub(super) fn rejected_null(column: &str) -> Error {
    rejected(column, "is NOT NULL, and a row has NULL there".to_owned())
}

fn rejected(column: &str, problem: String) -> Error {
    Error::RowRejected { column: column.to_owned(), problem }
}

#[derive(Clone, Copy)]
enum Length {
    Any,
    /// `varchar(n)`
    AtMost(usize),
    /// `char(n)`, which is padded with spaces.
    Exactly(usize),
}

/// The limit of each string in a column, in the order of a walk through its type.
fn declared_lengths(field: &Field) -> Vec<Length> {
    // Every other piece between backticks is a quoted name.
    let unquoted: String =
        field.declared_type().unwrap_or_default().split('`').step_by(2).collect();
    let types = unquoted.split(['<', '>', ',']).filter_map(|part| part.rsplit(':').next());
    let lengths = types.filter_map(|name| {
        match name.trim().strip_suffix(')').and_then(|name| name.split_once('(')) {
            Some(("varchar", length)) => length.parse().ok().map(Length::AtMost),
            Some(("char", length)) => length.parse().ok().map(Length::Exactly),
            _ => name.trim().starts_with("string").then_some(Length::Any),
        }
    });
    lengths.collect()
}

struct Column {
    lengths: std::vec::IntoIter<Length>,
}

impl Column {
    /// `present` marks the values whose parents are not NULL. Only those count.
    fn convert(
        &mut self,
        values: &ArrayRef,
        field: &Field,
        path: &str,
        target: &Arrow,
        present: &BooleanBuffer,
    ) -> Result<ArrayRef> {
        let values = &if values.data_type().is_null() {
            new_null_array(&field.data_type().to_arrow("UTC"), values.len())
        } else {
            Arc::clone(values)
        };
        let valid =
            values.logical_nulls().map_or_else(|| present.clone(), |nulls| nulls.inner() & present);
        if !field.is_nullable() && valid != *present {
            return Err(rejected_null(path));
        }
        let below = |child: &Field| format!("{path}.{}", child.name());
        Ok(match (field.data_type(), target) {
            (DataType::Struct(children), Arrow::Struct(targets))
                if let Some(parent) = values.as_struct_opt() =>
            {
                let stored = children
                    .iter()
                    .zip(parent.columns())
                    .filter(|(child, _)| *child.data_type() != DataType::Void);
                let columns = stored.zip(targets).map(|((child, values), target)| {
                    self.convert(values, child, &below(child), target.data_type(), &valid)
                });
                Arc::new(StructArray::try_new(
                    targets.clone(),
                    columns.collect::<Result<_>>()?,
                    parent.nulls().cloned(),
                )?)
            }
            (DataType::Array(element), Arrow::List(target)) => {
                let list = plain_list(values)?;
                let present = spread(&valid, list.offsets(), list.values().len());
                let elements = self.convert(
                    list.values(),
                    element,
                    &below(element),
                    target.data_type(),
                    &present,
                )?;
                Arc::new(ListArray::try_new(
                    Arc::clone(target),
                    list.offsets().clone(),
                    elements,
                    list.nulls().cloned(),
                )?)
            }
            (DataType::Map(key, value), Arrow::Map(entries, _))
                if let (Some(map), Arrow::Struct(targets)) =
                    (values.as_map_opt(), entries.data_type()) =>
            {
                let present = spread(&valid, map.offsets(), map.keys().len());
                let parts = [(map.keys(), key), (map.values(), value)].into_iter().zip(targets);
                let parts = parts.map(|((values, part), target)| {
                    self.convert(values, part, &below(part), target.data_type(), &present)
                });
                let pairs = StructArray::try_new(
                    Fields::clone(targets),
                    parts.collect::<Result<_>>()?,
                    None,
                )?;
                Arc::new(MapArray::try_new(
                    Arc::clone(entries),
                    map.offsets().clone(),
                    pairs,
                    map.nulls().cloned(),
                    false,
                )?)
            }
            (DataType::String, _) => cast(
                &fit_length(values, self.lengths.next().unwrap_or(Length::Any), &valid, path)?,
                target,
            )?,
            _ => {
                let unfit = |error| {
                    rejected(
                        path,
                        format!("is {}, and a value does not fit ({error})", field.data_type()),
                    )
                };
                let values = cast_with_options(
                    values,
                    target,
                    &CastOptions { safe: false, ..CastOptions::default() },
                )
                .map_err(unfit)?;
                // Decimal arithmetic checks 128 bits, not the declared digits.
                if let Some(decimals) = values.as_primitive_opt::<Decimal128Type>() {
                    decimals.validate_decimal_precision(decimals.precision()).map_err(unfit)?;
                }
                values
            }
        })
    }
}

fn plain_list(values: &ArrayRef) -> Result<ListArray> {
    let element = match values.data_type() {
        Arrow::List(element) | Arrow::LargeList(element) | Arrow::FixedSizeList(element, _) => {
            Arc::clone(element)
        }
        other => Arc::new(ArrowField::new_list_field(other.clone(), true)),
    };
    Ok(cast(values, &Arrow::List(element))?.as_list::<i32>().clone())
}

/// Marks the `len` children of a list or map that belong to a valid row.
fn spread(valid: &BooleanBuffer, offsets: &OffsetBuffer<i32>, len: usize) -> BooleanBuffer {
    let mut children = BooleanBufferBuilder::new(len);
    children.append_n(offsets[0] as usize, false);
    for (length, valid) in offsets.lengths().zip(valid) {
        children.append_n(length, valid);
    }
    children.append_n(len - children.len(), false);
    children.finish()
}

fn fit_length(
    values: &ArrayRef,
    length: Length,
    valid: &BooleanBuffer,
    path: &str,
) -> Result<ArrayRef> {
    let (limit, pads) = match length {
        Length::Any => return Ok(Arc::clone(values)),
        Length::AtMost(limit) => (limit, false),
        Length::Exactly(limit) => (limit, true),
    };
    let texts = cast(values, &Arrow::Utf8View)?;
    let fitted = texts.as_string_view().iter().zip(valid).map(|(text, valid)| {
        let Some(text) = text.filter(|_| valid) else { return Ok(text.map(Cow::Borrowed)) };
        Ok(Some(match text.char_indices().nth(limit) {
            Some((end, _)) if text[end..].bytes().all(|byte| byte == b' ') => {
                Cow::Borrowed(&text[..end])
            }
            Some(_) => {
                let shown: String = text.chars().take(limit.saturating_add(20).min(100)).collect();
                return Err(rejected(
                    path,
                    format!("holds at most {limit} characters, and a row has '{shown}'"),
                ));
            }
            None if pads => Cow::Owned(text.to_owned() + &" ".repeat(limit - text.chars().count())),
            None => Cow::Borrowed(text),
        }))
    });
    Ok(Arc::new(fitted.collect::<Result<StringViewArray>>()?))
}
