//! Converts values to their column's type, matching struct fields by name, and renames fields to
//! the physical names that data files use.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, ListArray, MapArray, RecordBatch,
    StringViewArray, StructArray, new_null_array,
};
use arrow::buffer::{BooleanBuffer, OffsetBuffer};
use arrow::compute::{CastOptions, cast, cast_with_options, is_null, nullif};
use arrow::datatypes::{DataType as Arrow, Decimal128Type, Field as ArrowField, FieldRef, Fields};
use delta_error::ErrorClass;
use delta_log::{DataType, Field, TableState, same_name};

use crate::error::{Error, Result};

/// Whether NOT NULL and the lengths of strings are enforced.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Checks {
    All,
    None,
}

/// Returns the error for a row whose value in `column` is invalid.
pub(super) fn rejected(class: ErrorClass, column: &str, problem: String) -> Error {
    Error::RowRejected { column: column.to_owned(), problem, class }
}

/// Returns the position of the field named `name`. An exact match is preferred to one that differs
/// in case.
pub(super) fn position_in(fields: &Fields, name: &str) -> Option<usize> {
    let exact = fields.iter().position(|field| field.name() == name);
    exact.or_else(|| fields.iter().position(|field| same_name(field.name(), name)))
}

/// Checks that each `given` field matches exactly one field of `table`, and has the same type or a
/// type that widens to it. `parent` is the path prefix for error messages.
pub(super) fn check_fit(given: &[Field], table: &[Field], parent: &str) -> Result<()> {
    let same = |left: &Field, right: &Field| same_name(left.name(), right.name());
    for (index, field) in given.iter().enumerate() {
        let path = format!("{parent}{}", field.name());
        if given[..index].iter().any(|earlier| same(earlier, field)) {
            return Err(Error::InvalidInput(format!("the input has two columns named `{path}`")));
        }
        let Some(column) = table.iter().find(|column| same(column, field)) else {
            return Err(Error::InvalidInput(format!(
                "the table has no column `{path}`. Leave it out, or add it with schema evolution"
            )));
        };
        check_type(field.data_type(), column.data_type(), &path)?;
    }
    Ok(())
}

fn check_type(given: &DataType, needed: &DataType, path: &str) -> Result<()> {
    // Expressions drop the field metadata that marks a struct as a VARIANT, so recognize a VARIANT
    // by its two binary fields.
    let is_variant = |parts: &[Field]| {
        parts
            .iter()
            .map(|part| (part.name(), part.data_type()))
            .eq([("metadata", &DataType::Binary), ("value", &DataType::Binary)])
    };
    match (given, needed) {
        (DataType::Struct(given), DataType::Struct(needed)) => {
            check_fit(given, needed, &format!("{path}."))
        }
        (DataType::Struct(parts), DataType::Variant) if is_variant(parts) => Ok(()),
        (DataType::Array(_), DataType::Array(_)) | (DataType::Map(..), DataType::Map(..)) => {
            let mut parts = given.children().into_iter().zip(needed.children());
            parts.try_for_each(|(given, needed)| {
                check_type(
                    given.data_type(),
                    needed.data_type(),
                    &format!("{path}.{}", needed.name()),
                )
            })
        }
        _ if given == needed || given.widens_to(needed) => Ok(()),
        _ => Err(Error::InvalidInput(format!(
            "the column `{path}` is {needed}, and the input has {given}. Cast it"
        ))),
    }
}

/// Replaces empty strings and empty binary values with NULL. This is for partition columns, since
/// Delta reads an empty partition value as NULL.
pub(super) fn without_empty(values: &ArrayRef) -> Result<ArrayRef> {
    let (Arrow::Dictionary(_, _)
    | Arrow::Utf8
    | Arrow::LargeUtf8
    | Arrow::Utf8View
    | Arrow::Binary
    | Arrow::LargeBinary
    | Arrow::BinaryView) = values.data_type()
    else {
        return Ok(Arc::clone(values));
    };
    let Ok(bytes) = cast(values, &Arrow::BinaryView) else { return Ok(Arc::clone(values)) };
    let is_empty: BooleanArray =
        bytes.as_binary_view().lengths().map(|length| Some(length == 0)).collect();
    Ok(if is_empty.true_count() == 0 { Arc::clone(values) } else { nullif(values, &is_empty)? })
}

/// Converts `values` to `target`, which is the Arrow type that queries see for `field`. String
/// lengths are only enforced if `field` comes from [`Field::with_lengths_on_strings`].
pub(super) fn convert(
    values: &ArrayRef,
    field: &Field,
    target: &Arrow,
    checks: Checks,
) -> Result<ArrayRef> {
    Conversion { field, path: field.name().to_owned(), checks, is_in_collection: false }.run(
        values,
        target,
        &BooleanBuffer::new_set(values.len()),
    )
}

/// The conversion of one column or nested field.
struct Conversion<'a> {
    field: &'a Field,
    path: String,
    checks: Checks,
    is_in_collection: bool,
}

impl<'a> Conversion<'a> {
    fn of(&self, child: &'a Field) -> Self {
        Self {
            field: child,
            path: format!("{}.{}", self.path, child.name()),
            checks: self.checks,
            is_in_collection: self.is_in_collection
                || !matches!(self.field.data_type(), DataType::Struct(_)),
        }
    }

    /// Converts `values` to `target`. Only the positions set in `present` are checked, which
    /// excludes the children of a NULL array or map.
    fn run(&self, values: &ArrayRef, target: &Arrow, present: &BooleanBuffer) -> Result<ArrayRef> {
        let values = &if values.data_type().is_null() {
            new_null_array(target, values.len())
        } else {
            Arc::clone(values)
        };
        let valid =
            values.logical_nulls().map_or_else(|| present.clone(), |nulls| nulls.inner() & present);
        if self.checks == Checks::All && !self.field.is_nullable() && valid != *present {
            return Err(rejected(
                ErrorClass::DeltaNotNullConstraintViolated,
                &self.path,
                "is NOT NULL, and a row has NULL there".to_owned(),
            ));
        }
        // As in Spark, a NULL struct violates NOT NULL on its fields, unless the struct is inside
        // an array or map.
        let for_fields = if self.is_in_collection { &valid } else { present };
        match (self.field.data_type(), target) {
            (DataType::Struct(children), Arrow::Struct(targets))
                if let Some(parent) = values.as_struct_opt() =>
            {
                let columns = children.iter().zip(targets).map(|(child, target)| {
                    let values = match position_in(parent.fields(), child.name())
                        .map(|index| parent.column(index))
                    {
                        // A constraint on `s.a` must see NULL where `s` is NULL.
                        Some(values)
                            if parent.null_count() > 0 && !values.data_type().is_null() =>
                        {
                            nullif(values, &is_null(parent)?)?
                        }
                        Some(values) => Arc::clone(values),
                        None => new_null_array(target.data_type(), parent.len()),
                    };
                    self.of(child).run(&values, target.data_type(), for_fields)
                });
                Ok(Arc::new(StructArray::try_new_with_length(
                    targets.clone(),
                    columns.collect::<Result<_>>()?,
                    parent.nulls().cloned(),
                    parent.len(),
                )?))
            }
            (DataType::Array(element), Arrow::List(target)) => {
                let (_, offsets, elements, nulls) = plain_list(values)?.into_parts();
                let present = child_validity(&valid, &offsets, elements.len());
                let elements = self.of(element).run(&elements, target.data_type(), &present)?;
                Ok(Arc::new(ListArray::try_new(Arc::clone(target), offsets, elements, nulls)?))
            }
            (DataType::Map(key, value), Arrow::Map(entries, _))
                if let (Some(map), Arrow::Struct(targets)) =
                    (values.as_map_opt(), entries.data_type()) =>
            {
                let present = child_validity(&valid, map.offsets(), map.keys().len());
                let parts = [(map.keys(), key), (map.values(), value)].into_iter().zip(targets);
                let parts = parts.map(|((values, part), target)| {
                    self.of(part).run(values, target.data_type(), &present)
                });
                let pairs =
                    StructArray::try_new(targets.clone(), parts.collect::<Result<_>>()?, None)?;
                Ok(Arc::new(MapArray::try_new(
                    Arc::clone(entries),
                    map.offsets().clone(),
                    pairs,
                    map.nulls().cloned(),
                    false,
                )?))
            }
            (DataType::String, _)
                if let Some(declared) =
                    self.field.declared_type().filter(|_| self.checks == Checks::All) =>
            {
                Ok(cast(&fit_length(values, declared, &valid, &self.path)?, target)?)
            }
            _ => self.primitive(values, target),
        }
    }

    fn primitive(&self, values: &ArrayRef, target: &Arrow) -> Result<ArrayRef> {
        let unfit = |error| {
            rejected(
                ErrorClass::DeltaCastOverflowInTableWrite,
                &self.path,
                format!("is {}, and a value does not fit ({error})", self.field.data_type()),
            )
        };
        let values = cast_with_options(
            values,
            target,
            &CastOptions { safe: false, ..CastOptions::default() },
        )
        .map_err(unfit)?;
        // Decimal arithmetic only detects overflow of 128 bits, not of the declared precision.
        if let Some(decimals) = values.as_primitive_opt::<Decimal128Type>() {
            decimals.validate_decimal_precision(decimals.precision()).map_err(unfit)?;
        }
        Ok(values)
    }
}

/// Splits a batch with the table's columns into the columns for a data file and the partition
/// columns. Extra trailing columns, such as row ids, are kept if `file_schema` has fields for them.
pub(super) fn to_stored(
    batch: &RecordBatch,
    table: &TableState,
    file_schema: &[FieldRef],
) -> Result<(Vec<ArrayRef>, Vec<ArrayRef>)> {
    let stores_all = table.stores_partition_columns();
    let table = table.schema();
    let columns = batch
        .columns()
        .iter()
        .enumerate()
        .filter(|(index, _)| stores_all || !table.partition_columns().contains(index));
    let data = renamed(columns.map(|(_, values)| values), file_schema)?;
    Ok((
        data,
        table.partition_columns().iter().map(|&index| Arc::clone(batch.column(index))).collect(),
    ))
}

/// Gives columns the nested field names and types of `targets`. VOID columns are dropped, because
/// data files do not store them.
fn renamed<'a>(
    columns: impl Iterator<Item = &'a ArrayRef>,
    targets: &[FieldRef],
) -> Result<Vec<ArrayRef>> {
    columns
        .filter(|values| !values.data_type().is_null())
        .zip(targets)
        .map(|(values, target)| relabel(values, target.data_type()))
        .collect()
}

fn relabel(values: &ArrayRef, target: &Arrow) -> Result<ArrayRef> {
    Ok(match target {
        _ if values.data_type() == target => Arc::clone(values),
        Arrow::Struct(fields) => {
            let parent = values.as_struct();
            Arc::new(StructArray::try_new(
                fields.clone(),
                renamed(parent.columns().iter(), fields)?,
                parent.nulls().cloned(),
            )?)
        }
        Arrow::List(element) => {
            let (_, offsets, elements, nulls) = values.as_list::<i32>().clone().into_parts();
            Arc::new(ListArray::try_new(
                Arc::clone(element),
                offsets,
                relabel(&elements, element.data_type())?,
                nulls,
            )?)
        }
        Arrow::Map(field, _) => {
            let (_, offsets, entries, nulls, _) = values.as_map().clone().into_parts();
            let entries = relabel(&(Arc::new(entries) as ArrayRef), field.data_type())?;
            Arc::new(MapArray::try_new(
                Arc::clone(field),
                offsets,
                entries.as_struct().clone(),
                nulls,
                false,
            )?)
        }
        _ => cast(values, target)?,
    })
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

/// Expands the validity of lists or maps to their `len` child values. A child is set if it belongs
/// to a valid row.
fn child_validity(valid: &BooleanBuffer, offsets: &OffsetBuffer<i32>, len: usize) -> BooleanBuffer {
    let mut children = BooleanBufferBuilder::new(len);
    children.append_n(offsets[0] as usize, false);
    for (length, valid) in offsets.lengths().zip(valid) {
        children.append_n(length, valid);
    }
    children.append_n(len - children.len(), false);
    children.finish()
}

/// Enforces the `declared` type `varchar(n)` or `char(n)`. Excess trailing spaces are trimmed, any
/// other excess is an error, and `char(n)` values are padded with spaces.
fn fit_length(
    values: &ArrayRef,
    declared: &str,
    valid: &BooleanBuffer,
    path: &str,
) -> Result<ArrayRef> {
    let length = declared.strip_suffix(')').and_then(|declared| declared.split_once('('));
    let Some((pads, limit)) =
        length.and_then(|(name, limit)| Some((name == "char", limit.parse::<usize>().ok()?)))
    else {
        return Ok(Arc::clone(values));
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
                    ErrorClass::DeltaExceedCharVarcharLimit,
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
