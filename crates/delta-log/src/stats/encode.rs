//! Builds the `stats` JSON of a new data file. The Parquet writer has already computed the minima
//! and maxima, so they are taken from the file's footer.

use std::collections::HashSet;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::{SortOptions, cast, sort_to_indices};
use arrow::datatypes::{
    DataType as Arrow, Date32Type, Field as ArrowField, Float32Type, Float64Type,
    TimestampMicrosecondType,
};
use arrow::util::display::array_value_to_string;
use chrono::{DateTime, Datelike};
use delta_parquet::ParquetFile;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::file::metadata::ParquetMetaData;

use crate::schema::{DataType, Field, same_name};
use crate::table_state::TableState;

/// The number of characters to which string statistics are truncated, as in Spark.
const STRING_PREFIX: usize = 32;

/// Produces the statistics of one new data file.
#[derive(Debug, Clone)]
pub struct StatsEncoder {
    /// The physical path and type of each column that gets statistics, in schema order.
    pub(crate) columns: Vec<(Vec<String>, DataType)>,
    /// The indices in `columns` of the columns that contain NaN, which Parquet statistics ignore.
    with_nan: HashSet<usize>,
}

impl StatsEncoder {
    /// An encoder for the columns that the table's properties select.
    pub fn new(table: &TableState) -> Self {
        let schema = table.schema();
        let properties = &table.metadata().properties;
        let mut leaves = Vec::new();
        for (index, field) in schema.fields().iter().enumerate() {
            if !schema.partition_columns().contains(&index) {
                collect_leaves(field, &mut Vec::new(), &mut leaves);
            }
        }
        // Always collect statistics for the source columns of generated partition columns. Other
        // engines turn a filter on a source column into a partition filter. Here the source
        // column's bounds skip the same files, and do not depend on the time zone.
        let sources = |path: &&Vec<&Field>| {
            schema
                .partition_fields()
                .filter_map(Field::generation_expression)
                .any(|sql| path.last().is_some_and(|field| field.is_named_in(sql)))
        };
        let sources: Vec<_> = leaves.iter().filter(sources).cloned().collect();
        let mut all = leaves.clone();
        match properties.stats_columns() {
            Some(listed) => leaves.retain(|path| {
                let covers = |listed: &Vec<String>| {
                    listed.len() <= path.len()
                        && listed
                            .iter()
                            .zip(path)
                            .all(|(name, field)| same_name(name, field.name()))
                };
                listed.iter().any(covers)
            }),
            None => leaves.truncate(properties.indexed_columns()),
        }
        let missing: Vec<_> = sources.into_iter().filter(|path| !leaves.contains(path)).collect();
        if !missing.is_empty() {
            // Keep the schema's order, since `object` nests a struct's fields only if they are
            // adjacent.
            all.retain(|path| leaves.contains(path) || missing.contains(path));
            leaves = all;
        }
        let columns = leaves.iter().filter_map(|path| {
            let data_type = path.last()?.data_type();
            let names = path.iter().map(|field| field.physical_name(schema.mapping()).to_owned());
            data_type.is_primitive().then(|| (names.collect(), data_type.clone()))
        });
        Self { columns: columns.collect(), with_nan: HashSet::new() }
    }

    /// Records which columns of `batch` contain NaN. Call it for each batch written to the file, in
    /// the file's schema.
    pub fn observe(&mut self, batch: &RecordBatch) {
        for (index, (path, data_type)) in self.columns.iter().enumerate() {
            let has_nan = match (data_type, || nested_column(batch, path)) {
                (DataType::Float, values) => values()
                    .and_then(|values| values.as_primitive_opt::<Float32Type>())
                    .is_some_and(|values| values.iter().flatten().any(f32::is_nan)),
                (DataType::Double, values) => values()
                    .and_then(|values| values.as_primitive_opt::<Float64Type>())
                    .is_some_and(|values| values.iter().flatten().any(f64::is_nan)),
                _ => false,
            };
            if has_nan {
                self.with_nan.insert(index);
            }
        }
    }

    /// The `stats` string for the file with this footer.
    pub fn finish(&self, footer: &ParquetMetaData) -> String {
        self.encode(footer, |index, _, data_type| {
            Some((data_type.to_arrow("UTC"), !self.with_nan.contains(&index)))
        })
    }

    /// Returns the `stats` JSON for a file that another program wrote, omitting bounds that cannot
    /// be trusted.
    pub fn of_foreign(&self, file: &ParquetFile) -> String {
        self.encode(file.metadata(), |index, leaf, _| {
            let (first, rest) = self.columns[index].0.split_first()?;
            let field =
                rest.iter().try_fold(file.schema().fields().find(first)?.1, |parent, name| {
                    match parent.data_type() {
                        Arrow::Struct(fields) => Some(fields.find(name)?.1),
                        _ => None,
                    }
                })?;
            Some((field.data_type().clone(), file.has_sound_bounds(leaf)))
        })
    }

    /// Builds the `stats` JSON from a footer. `stored` takes a column's index in `columns`, its
    /// Parquet leaf index and its Delta type, and returns its Arrow type in the file and whether to
    /// write its bounds.
    fn encode(
        &self,
        footer: &ParquetMetaData,
        stored: impl Fn(usize, usize, &DataType) -> Option<(Arrow, bool)>,
    ) -> String {
        let leaves = footer.file_metadata().schema_descr().columns();
        let mut minima = Vec::new();
        let mut maxima = Vec::new();
        let mut null_counts = Vec::new();
        for (index, (path, data_type)) in self.columns.iter().enumerate() {
            let Some(leaf) = leaves.iter().position(|leaf| leaf.path().parts() == path) else {
                continue;
            };
            let Some((stored, has_bounds)) = stored(index, leaf, data_type) else { continue };
            let Some(summary) = Summary::of(footer, leaf, stored, data_type) else { continue };
            null_counts.push((path.as_slice(), summary.nulls.to_string()));
            let bounds = summary.extremes.filter(|_| has_bounds);
            if let Some((min, max)) = bounds.and_then(|(min, max)| {
                to_json(&min, data_type, false).zip(to_json(&max, data_type, true))
            }) {
                minima.push((path.as_slice(), min));
                maxima.push((path.as_slice(), max));
            }
        }
        format!(
            r#"{{"numRecords":{},"minValues":{},"maxValues":{},"nullCount":{}}}"#,
            footer.file_metadata().num_rows(),
            object(&minima, 0),
            object(&maxima, 0),
            object(&null_counts, 0),
        )
    }
}

fn collect_leaves<'a>(
    field: &'a Field,
    path: &mut Vec<&'a Field>,
    leaves: &mut Vec<Vec<&'a Field>>,
) {
    path.push(field);
    match field.data_type() {
        DataType::Struct(fields) => {
            fields.iter().for_each(|field| collect_leaves(field, path, leaves))
        }
        _ => leaves.push(path.clone()),
    }
    path.pop();
}

fn nested_column<'a>(batch: &'a RecordBatch, path: &[String]) -> Option<&'a ArrayRef> {
    let (first, rest) = path.split_first()?;
    rest.iter().try_fold(batch.column_by_name(first)?, |parent, name| {
        parent.as_struct_opt()?.column_by_name(name)
    })
}

/// A column's statistics, combined over all row groups of a file.
struct Summary {
    nulls: u64,
    /// The minimum and maximum, as arrays of one value.
    extremes: Option<(ArrayRef, ArrayRef)>,
}

impl Summary {
    fn of(
        footer: &ParquetMetaData,
        index: usize,
        stored: Arrow,
        data_type: &DataType,
    ) -> Option<Self> {
        let schema = footer.file_metadata().schema_descr();
        let groups = footer.row_groups();
        let field = ArrowField::new("", stored, true);
        let converter = StatisticsConverter::from_column_index(index, &field, schema).ok()?;
        let nulls =
            converter.with_missing_null_counts_as_zero(false).row_group_null_counts(groups).ok()?;
        let nulls: Vec<u64> = nulls.iter().collect::<Option<_>>()?;

        let converter = StatisticsConverter::from_column_index(index, &field, schema).ok()?;
        let with_values = || {
            groups
                .iter()
                .zip(&nulls)
                .filter(|(group, nulls)| group.num_rows().cast_unsigned() > **nulls)
                .map(|(group, _)| group)
        };
        let first = |values: ArrayRef, descending| {
            let values = cast(&values, &data_type.to_arrow("UTC")).ok()?;
            let order = sort_to_indices(
                &values,
                Some(SortOptions { descending, nulls_first: true }),
                Some(1),
            )
            .ok()?;
            let row = order.iter().next()?? as usize;
            values.is_valid(row).then(|| values.slice(row, 1))
        };
        let min =
            converter.row_group_mins(with_values()).ok().and_then(|values| first(values, false));
        let max =
            converter.row_group_maxes(with_values()).ok().and_then(|values| first(values, true));
        Some(Self { nulls: nulls.iter().sum(), extremes: min.zip(max) })
    }
}

/// Formats a minimum or maximum as JSON. Returns `None` for a bound that readers could misread,
/// such as an infinity or a date outside the years 1 to 9999, and for BOOLEAN and BINARY.
fn to_json(value: &ArrayRef, data_type: &DataType, is_max: bool) -> Option<String> {
    let has_four_digits = |year: i32| (1..=9999).contains(&year);
    match data_type {
        DataType::Byte
        | DataType::Short
        | DataType::Integer
        | DataType::Long
        | DataType::Decimal(..) => array_value_to_string(value, 0).ok(),
        DataType::Float | DataType::Double => {
            array_value_to_string(value, 0).ok().filter(|text| !text.ends_with("inf"))
        }
        DataType::String => {
            serde_json::to_string(&truncate_bound(value.as_string_view().value(0), is_max)?).ok()
        }
        DataType::Date => {
            let date = value.as_primitive::<Date32Type>().value_as_date(0)?;
            has_four_digits(date.year()).then(|| format!("\"{date}\""))
        }
        DataType::Timestamp | DataType::TimestampNtz => {
            let micros = value.as_primitive::<TimestampMicrosecondType>().value(0);
            let time = DateTime::from_timestamp_millis(micros.div_euclid(1_000))?;
            let zone = if *data_type == DataType::Timestamp { "Z" } else { "" };
            has_four_digits(time.year())
                .then(|| format!("\"{}{zone}\"", time.format("%Y-%m-%dT%H:%M:%S%.3f")))
        }
        _ => None,
    }
}

/// Truncates a string bound to [`STRING_PREFIX`] characters. To remain an upper bound, a maximum
/// gets a suffix that sorts above the first removed character. Returns `None` if there is no such
/// suffix.
fn truncate_bound(text: &str, is_max: bool) -> Option<String> {
    let Some((end, next)) = text.char_indices().nth(STRING_PREFIX) else {
        return Some(text.to_owned());
    };
    let prefix = &text[..end];
    match next {
        _ if !is_max => Some(prefix.to_owned()),
        ..'\u{7f}' => Some(format!("{prefix}\u{7f}")),
        char::MAX => None,
        _ => Some(format!("{prefix}{}", char::MAX)),
    }
}

/// Builds a nested JSON object from pairs of a path and a value, which must be in schema order.
fn object(values: &[(&[String], String)], depth: usize) -> String {
    let members = values.chunk_by(|left, right| left.0[depth] == right.0[depth]).map(|group| {
        let (path, value) = &group[0];
        let value = if path.len() == depth + 1 { value.clone() } else { object(group, depth + 1) };
        format!("{}:{value}", serde_json::Value::from(path[depth].as_str()))
    });
    format!("{{{}}}", members.collect::<Vec<_>>().join(","))
}
