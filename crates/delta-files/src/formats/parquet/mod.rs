//! Reads plain Parquet files, converting their columns to Delta types.

mod annotated;
mod conform;
mod leaves;
mod pruning;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::compute::{CastOptions, cast, cast_with_options};
use arrow::datatypes::{
    DataType, Field, Float32Type, Float64Type, TimeUnit, TimestampMicrosecondType,
    TimestampNanosecondType,
};
use datafusion::physical_optimizer::pruning::PruningPredicate;
use delta_error::{Error, ErrorClass, Result};
use delta_log::{ErrorKind, same_name};
use delta_parquet::{Calendar, ParquetFile};
use delta_spark::text::{is_variant, to_text};
use delta_spark::{name_of, try_cast};
use futures::{Stream, StreamExt, TryStreamExt};

use crate::formats::inference::{FileSchema, Layout};
use crate::formats::request::{Decoded, Request};
use crate::inferred_type::{InferredType, NameMap};
use crate::listing::InputFile;
use crate::rejects::Rejects;

pub(crate) use annotated::holds_shredded_variant;
pub(crate) use conform::conform;

fn unreadable(file: &InputFile, error: delta_storage::Error) -> Error {
    match error.damage() {
        Some(damage) => file.error(format!(
            "it is not Parquet, or is damaged ({})",
            damage.trim_start_matches("Parquet error: ")
        )),
        None if error.kind() == ErrorKind::MissingFile => file.changed(),
        None => error.into(),
    }
}

pub(crate) async fn open(file: &InputFile) -> Result<ParquetFile> {
    ParquetFile::open(&file.location()?, Some(file.size))
        .await
        .map_err(|error| unreadable(file, error))
}

fn position(parquet: &ParquetFile, name: &str) -> Option<usize> {
    parquet.schema().fields().iter().position(|field| same_name(field.name(), name))
}

fn members(fields: &arrow::datatypes::Fields) -> Result<NameMap<InferredType>, &str> {
    let mut members = NameMap::default();
    for (position, field) in fields.iter().enumerate() {
        if members.has(field.name()) {
            return Err(field.name());
        }
        *members.entry(field.name(), position) = inferred_type(field)?;
    }
    Ok(members)
}

/// Maps a Parquet field to its inferred type. Types that Delta lacks become strings. If a struct
/// has two fields whose names are equal ignoring case, returns that name as the error.
fn inferred_type(field: &Field) -> Result<InferredType, &str> {
    Ok(match field.data_type() {
        DataType::Null => InferredType::Unknown,
        _ if field.extension_type_name() == Some(ParquetFile::UUID) => {
            InferredType::Stored(delta_log::DataType::String)
        }
        DataType::Struct(fields) if !is_variant(field) => InferredType::Object(members(fields)?),
        DataType::List(element) => InferredType::Array(Box::new(inferred_type(element)?)),
        DataType::Map(entries, _)
            if let DataType::Struct(pair) = entries.data_type()
                && let [key, value] = &pair[..] =>
        {
            InferredType::Map(Box::new(inferred_type(key)?), Box::new(inferred_type(value)?))
        }
        _ => InferredType::Stored(
            delta_log::Field::from_arrow(field)
                .map_or(delta_log::DataType::String, |field| field.data_type().clone()),
        ),
    })
}

fn group_rows(parquet: &ParquetFile) -> impl Iterator<Item = u64> {
    parquet
        .metadata()
        .row_groups()
        .iter()
        .map(|group| u32::try_from(group.num_rows()).unwrap_or(0).into())
}

pub(crate) async fn infer_schema(file: &InputFile) -> Result<FileSchema> {
    let parquet = open(file).await?;
    let columns = members(parquet.schema().fields()).map_err(|name| {
        file.error(format!("it has the name `{name}` twice, and names ignore case"))
    })?;
    let groups: Vec<_> = group_rows(&parquet).collect();
    file.folder.store.progress().advance(file.size);
    Ok(FileSchema {
        columns,
        rows: groups.iter().sum(),
        findings: Vec::new(),
        layout: Arc::new(Layout::Parquet(groups)),
    })
}

/// Decodes the row groups `groups` of a file, skipping those that `filter` prunes. Struct fields
/// that are not on one of `paths` may be left NULL.
pub(crate) async fn read(
    file: InputFile,
    groups: Range<usize>,
    request: Arc<Request>,
    paths: Vec<Vec<String>>,
    filter: Option<Arc<PruningPredicate>>,
    batch_size: usize,
) -> Result<impl Stream<Item = Result<Decoded>> + Send> {
    let parquet = open(&file).await?;
    let sizes: Vec<_> = group_rows(&parquet).collect();
    if groups.end > sizes.len() {
        return Err(file.changed());
    }
    let may_match = filter.and_then(|filter| {
        filter.prune(&pruning::Footer { parquet: &parquet, file: &file, request: &request }).ok()
    });
    let leaves = if request.options.rescued_column.is_some() {
        (0..parquet.metadata().file_metadata().schema_descr().num_columns()).collect()
    } else {
        let paths: Vec<_> = paths.iter().map(Vec::as_slice).collect();
        leaves::of_paths(parquet.schema().fields(), &paths)
    };
    let reader = Arc::new(Reader { calendar: parquet.calendar(), file, parquet, request, leaves });
    let groups = futures::stream::iter(groups).then(move |group| {
        let reader = Arc::clone(&reader);
        let mut first_row = sizes[..group].iter().sum::<u64>();
        let is_wanted = may_match.as_ref().is_none_or(|groups| groups[group]);
        let share = reader.file.size / sizes.len() as u64;
        async move {
            let progress = reader.file.folder.store.progress();
            progress.advance(share);
            let mut batches = None;
            if is_wanted {
                progress.add_opened(reader.file.url());
                let read = reader.parquet.read(group, &reader.leaves, None, batch_size).await;
                batches = Some(read.map_err(|error| unreadable(&reader.file, error))?);
            }
            Ok::<_, Error>(futures::stream::iter(batches.into_iter().flatten().map(move |batch| {
                let batch = batch.map_err(|error| unreadable(&reader.file, error))?;
                first_row += batch.num_rows() as u64;
                reader.decode(&batch, first_row - batch.num_rows() as u64)
            })))
        }
    });
    Ok(groups.try_flatten())
}

struct Reader {
    file: InputFile,
    parquet: ParquetFile,
    calendar: Calendar,
    request: Arc<Request>,
    leaves: Vec<usize>,
}

impl Reader {
    fn decode(&self, batch: &RecordBatch, first_row: u64) -> Result<Decoded> {
        let mut rejects = Rejects::new(self.request.options.rescued_column.is_some());
        let stored = || batch.schema_ref().fields().iter().zip(batch.columns());
        let mut columns = Vec::new();
        for field in &self.request.fields {
            let found = stored().find(|(stored, _)| same_name(stored.name(), field.name()));
            let column = found
                .map(|(stored, values)| self.column(values, stored, field, &mut rejects))
                .transpose();
            columns.push(column.map_err(|error| {
                self.file.error(format!("in the column `{}`, {error}", field.name()))
            })?);
        }
        for (field, values) in stored().filter(|(field, _)| !self.request.known.has(field.name())) {
            let texts = as_text(values, field)?;
            let texts = texts.iter().enumerate().filter_map(|(row, text)| Some((row, text?)));
            texts.for_each(|(row, text)| rejects.add_unwanted(row, field.name(), text));
        }
        let rescued = rejects.finish(batch.num_rows(), &self.file).map_err(|(row, problem)| {
            Error::new(
                ErrorClass::MalformedRecordInParsing,
                format!("`{}`, row {}: {problem}", self.file, first_row + row as u64 + 1),
            )
        })?;
        Ok(Decoded { columns, rows: batch.num_rows(), rescued })
    }

    fn column(
        &self,
        values: &ArrayRef,
        stored: &Field,
        field: &Field,
        rejects: &mut Rejects,
    ) -> Result<ArrayRef> {
        let may_truncate = self.request.options.declared(field.name()).is_some();
        let is_nested = values.data_type().is_nested();
        let converted = conform(values, stored, field.data_type(), &|values, stored, to| {
            let mut values = annotated::decode_for(values, stored, to)?;
            if to.is_temporal() {
                values = in_microseconds(&values, may_truncate)?;
            }
            without_loss(&self.calendar.rebase(values)?, to, !is_nested).map(with_plain_nan)
        })?;
        if converted.logical_null_count() > values.logical_null_count() {
            let texts = as_text(values, stored)?;
            let lost = texts
                .iter()
                .enumerate()
                .filter_map(|(row, text)| Some((row, text.filter(|_| converted.is_null(row))?)));
            lost.for_each(|(row, text)| {
                rejects.add_mismatch(row, field.name(), text, field.data_type())
            });
        }
        Ok(converted)
    }
}

fn as_text(values: &ArrayRef, stored: &Field) -> Result<StringArray> {
    let values = annotated::decode(values, stored)?;
    if has_nanoseconds(values.data_type()) {
        return with_all_digits(&values);
    }
    to_text(&values, &Field::new("", values.data_type().clone(), true))
}

fn has_nanoseconds(data_type: &DataType) -> bool {
    matches!(
        data_type,
        DataType::Timestamp(TimeUnit::Nanosecond, _) | DataType::Time64(TimeUnit::Nanosecond)
    )
}

/// Formats times with their nanoseconds, which Spark's types and their casts do not have.
fn with_all_digits(values: &ArrayRef) -> Result<StringArray> {
    let pattern = Some("%Y-%m-%d %H:%M:%S%.f");
    let mut options = CastOptions::default();
    options.format_options =
        options.format_options.with_timestamp_format(pattern).with_timestamp_tz_format(pattern);
    let texts = cast_with_options(values, &DataType::Utf8, &options)?;
    let trimmed = texts.as_string::<i32>().iter().map(|text| {
        text.map(|text| if text.contains('.') { text.trim_end_matches('0') } else { text })
    });
    Ok(trimmed.collect())
}

/// Casts `values` to `to`. Unlike CAST, does not drop a fraction to make an integer or a time of
/// day to make a date, or replace invalid UTF-8. Such a value becomes null if `or_null` is set, and
/// is an error otherwise.
fn without_loss(values: &ArrayRef, to: &DataType, or_null: bool) -> Result<ArrayRef> {
    if values.data_type().is_binary() && to.is_string() {
        let options = CastOptions { safe: or_null, ..CastOptions::default() };
        return Ok(cast_with_options(&cast(values, &DataType::Binary)?, to, &options)?);
    }
    let from = values.data_type();
    if has_nanoseconds(from) && to.is_string() {
        return Ok(cast(&with_all_digits(values)?, to)?);
    }
    let converted = try_cast(values, to, or_null)?;
    let may_lose = (to.is_integer() && from.is_numeric() && !from.is_integer())
        || (*to == DataType::Date32 && matches!(from, DataType::Timestamp(..)));
    if !may_lose {
        return Ok(converted);
    }
    let differs = arrow::compute::kernels::cmp::neq(&try_cast(&converted, from, true)?, values)?;
    if !or_null && differs.true_count() > 0 {
        return Err(Error::new(
            ErrorClass::MalformedRecordInParsing,
            format!("a {} does not fit {} exactly. CAST it in a query", name_of(from), name_of(to)),
        ));
    }
    Ok(arrow::compute::nullif(&converted, &differs)?)
}

fn in_microseconds(values: &ArrayRef, may_truncate: bool) -> Result<ArrayRef> {
    let Some(times) = values.as_primitive_opt::<TimestampNanosecondType>() else {
        return Ok(Arc::clone(values));
    };
    if !may_truncate && let Some(nanos) = times.iter().flatten().find(|nanos| nanos % 1_000 != 0) {
        let time = chrono::DateTime::from_timestamp_nanos(nanos).naive_utc();
        return Err(Error::new(
            ErrorClass::MalformedRecordInParsing,
            format!(
                "{time} has nanoseconds, and Delta keeps microseconds. In `schemaHints`, give the column the type TIMESTAMP to cut them off, or STRING to keep them"
            ),
        ));
    }
    let micros = times.unary::<_, TimestampMicrosecondType>(|nanos| nanos.div_euclid(1_000));
    Ok(Arc::new(micros.with_data_type(DataType::Timestamp(
        TimeUnit::Microsecond,
        times.timezone().map(Into::into),
    ))))
}

/// Replaces every NaN with the positive NaN, because Arrow sorts a NaN with its sign bit set below
/// all numbers.
fn with_plain_nan(values: ArrayRef) -> ArrayRef {
    if let Some(floats) = values.as_primitive_opt::<Float64Type>() {
        return Arc::new(
            floats.unary::<_, Float64Type>(|float| if float.is_nan() { f64::NAN } else { float }),
        );
    }
    match values.as_primitive_opt::<Float32Type>() {
        Some(floats) => Arc::new(
            floats.unary::<_, Float32Type>(|float| if float.is_nan() { f32::NAN } else { float }),
        ),
        None => values,
    }
}
