//! File statistics: reads them from the log as bounds that are safe for file skipping, and encodes
//! them for new files.

mod encode;
mod json_scan;
mod parsed;
mod widen;

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, StructArray, make_array};
use arrow::buffer::NullBuffer;
use arrow::compute::kernels::zip::zip;
use arrow::compute::{cast, concat, is_not_null};
use arrow::datatypes::DataType as Arrow;

pub use encode::StatsEncoder;
use json_scan::Scanner;
pub(crate) use parsed::as_struct;

use crate::error::{Error, Result};
use crate::file_batch::FileBatch;
use crate::schema::Zone;
use crate::schema::{DataType, Leaf, same_name};
use crate::values::{Rounding, parse_column};

/// The statistics of one column, with one array entry for each file. TIMESTAMP arrays have the zone
/// UTC.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum ColumnStats {
    /// The exact value of all rows in each file, as for a partition column.
    Value(ArrayRef),
    /// Bounds on the values of each file's live rows. They need not be tight, and NULL means
    /// unknown.
    ///
    /// There are two exceptions. A string may be greater than `upper` if it starts with `upper`,
    /// and a float may be NaN regardless of `upper`.
    Bounds {
        /// The lower bound of each file.
        lower: ArrayRef,
        /// The upper bound of each file.
        upper: ArrayRef,
        /// The number of nulls in each file. It may include deleted rows, so it is conclusive only
        /// if it is 0 or equals the file's row count.
        null_count: Int64Array,
    },
}

/// Statistics with one entry for each file.
#[derive(Debug, Clone)]
pub struct FileStats {
    num_records: Int64Array,
    columns: Vec<ColumnStats>,
}

impl FileStats {
    /// Creates statistics from a source other than the log, such as Parquet row groups.
    pub fn new(num_records: Int64Array, columns: Vec<ColumnStats>) -> Self {
        Self { num_records, columns }
    }

    /// Returns each file's row count, including deleted rows, or NULL if unknown.
    pub fn num_records(&self) -> &Int64Array {
        &self.num_records
    }

    /// Returns the statistics of each column, in the order in which the columns were requested.
    pub fn columns(&self) -> &[ColumnStats] {
        &self.columns
    }

    /// The statistics of one file, or `None` if `index` is past the last.
    pub fn of_file(&self, index: usize) -> Option<Self> {
        let one = |column: &ColumnStats| match column {
            ColumnStats::Value(values) => ColumnStats::Value(values.slice(index, 1)),
            ColumnStats::Bounds { lower, upper, null_count } => ColumnStats::Bounds {
                lower: lower.slice(index, 1),
                upper: upper.slice(index, 1),
                null_count: null_count.slice(index, 1),
            },
        };
        (index < self.num_records.len()).then(|| {
            Self::new(self.num_records.slice(index, 1), self.columns.iter().map(one).collect())
        })
    }

    pub(crate) fn concat(parts: Vec<Self>) -> Result<Self> {
        let arrays: Vec<Vec<&dyn Array>> = parts.iter().map(Self::arrays).collect();
        let mut joined = (0..).map(|index| {
            concat(&arrays.iter().map(|part| part[index]).collect::<Vec<_>>())
                .map_err(Error::invalid_log)
        });
        let mut next =
            || joined.next().unwrap_or_else(|| Err(Error::invalid_log("statistics are missing")));
        let num_records = next()?.as_primitive().clone();
        let first_columns = parts.first().map_or(&[][..], Self::columns);
        let columns = first_columns.iter().map(|column| {
            Ok(match column {
                ColumnStats::Value(_) => ColumnStats::Value(next()?),
                ColumnStats::Bounds { .. } => ColumnStats::Bounds {
                    lower: next()?,
                    upper: next()?,
                    null_count: next()?.as_primitive().clone(),
                },
            })
        });
        Ok(Self { num_records, columns: columns.collect::<Result<_>>()? })
    }

    fn arrays(&self) -> Vec<&dyn Array> {
        let mut arrays: Vec<&dyn Array> = vec![&self.num_records];
        for column in &self.columns {
            match column {
                ColumnStats::Value(values) => arrays.push(values),
                ColumnStats::Bounds { lower, upper, null_count } => {
                    arrays.extend([lower as &dyn Array, upper, null_count])
                }
            }
        }
        arrays
    }
}

/// One statistic to look up: its path in the `stats` object, and how to read it.
struct Wanted {
    path: Vec<String>,
    data_type: DataType,
    rounding: Rounding,
}

impl Wanted {
    fn new(section: &str, path: &[String], data_type: &DataType, rounding: Rounding) -> Self {
        Self {
            path: [&[section.to_owned()], path].concat(),
            data_type: data_type.clone(),
            rounding,
        }
    }
}

/// Reads the statistics of `columns` for each file. Invalid statistics become NULL, but a partition
/// value that is not valid for its type is an error.
pub(crate) fn read(files: &FileBatch, columns: &[Leaf]) -> Result<FileStats> {
    let mut wanted = vec![Wanted::new("numRecords", &[], &DataType::Long, Rounding::Refuse)];
    for Leaf { physical_path, data_type, .. } in columns.iter().filter(|leaf| !leaf.is_partition) {
        wanted.push(Wanted::new("minValues", physical_path, data_type, Rounding::Down));
        wanted.push(Wanted::new("maxValues", physical_path, data_type, Rounding::Up));
        wanted.push(Wanted::new("nullCount", physical_path, &DataType::Long, Rounding::Refuse));
    }
    let found = look_up(files, &wanted)?;
    let mut bounds = found[1..].chunks_exact(3);
    let columns = columns.iter().map(|leaf| match (!leaf.is_partition).then(|| bounds.next()) {
        Some(Some([min, max, nulls])) => Ok(ColumnStats::Bounds {
            lower: widen::lower(min, leaf),
            upper: widen::upper(max, leaf),
            null_count: nulls.as_primitive().clone(),
        }),
        _ => partition_values(files, leaf).map(ColumnStats::Value),
    });
    Ok(FileStats {
        columns: columns.collect::<Result<_>>()?,
        num_records: found[0].as_primitive().clone(),
    })
}

fn partition_values(files: &FileBatch, leaf: &Leaf) -> Result<ArrayRef> {
    let texts = || files.partition_column(&leaf.physical_path[0]);
    let values = match leaf.padded_to {
        Some(length) => parse_column(
            texts().map(|text| Some(format!("{:length$}", text?))),
            &leaf.data_type,
            Rounding::Refuse,
        ),
        None => parse_column(texts(), &leaf.data_type, Rounding::Refuse),
    };
    let unparsed = |(row, text): &(usize, Option<&str>)| text.is_some() && values.is_null(*row);
    match (values.null_count() > 0).then(|| texts().enumerate().find(unparsed)) {
        Some(Some((row, Some(text)))) => Err(Error::invalid_log(format!(
            "the file `{}` has the partition value `{text}`, which is not a valid {}",
            files.path(row),
            leaf.data_type
        ))),
        _ if leaf.zone == Zone::Utc => Ok(values),
        _ => Ok(Arc::new(leaf.zone.apply(values.as_primitive(), texts()))),
    }
}

/// Returns an array for each wanted statistic. Uses `stats_parsed` where possible, and parses the
/// `stats` JSON only for files that lack a value there.
fn look_up(files: &FileBatch, wanted: &[Wanted]) -> Result<Vec<ArrayRef>> {
    let parsed = files.stats_parsed.as_ref();
    let parsed: Vec<_> = wanted.iter().map(|wanted| from_struct(parsed?, wanted)).collect();
    let lacks =
        |row| parsed.iter().any(|values| values.as_ref().is_none_or(|values| values.is_null(row)));

    let scanner = Scanner::new(wanted.iter().map(|wanted| wanted.path.as_slice()));
    let mut tokens = vec![None; files.len * wanted.len()];
    let mut layout = json_scan::Layout::default();
    for (row, tokens) in tokens.chunks_exact_mut(wanted.len()).enumerate() {
        if let Some(json) = files.json_stats(row).filter(|_| lacks(row)) {
            scanner.scan(json, tokens, &mut layout);
        }
    }
    let columns = wanted.iter().zip(&parsed).enumerate().map(|(index, (statistic, parsed))| {
        let texts =
            tokens.chunks_exact(wanted.len()).map(|row| text_of(row[index]?, &statistic.data_type));
        let from_json = parse_column(texts, &statistic.data_type, statistic.rounding);
        let Some(parsed) = parsed else { return Ok(from_json) };
        is_not_null(parsed)
            .and_then(|known| zip(&known, parsed, &from_json))
            .map_err(Error::invalid_log)
    });
    columns.collect()
}

/// Returns the unquoted text of a JSON token, or `None` if the token cannot be a bound of
/// `data_type`.
fn text_of<'a>(token: &'a str, data_type: &DataType) -> Option<Cow<'a, str>> {
    match token.strip_prefix('"').and_then(|token| token.strip_suffix('"')) {
        // Ignore binary bounds, since writers disagree on how to encode them.
        _ if matches!(data_type, DataType::Binary) => None,
        Some(text) if text.contains('\\') => serde_json::from_str(token).ok().map(Cow::Owned),
        Some(text) => Some(Cow::Borrowed(text)),
        None => (!matches!(data_type, DataType::String)).then_some(Cow::Borrowed(token)),
    }
}

fn from_struct(stats: &StructArray, wanted: &Wanted) -> Option<ArrayRef> {
    let mut parent = Some(stats);
    let mut nulls = stats.nulls().cloned();
    let mut values = None;
    for name in &wanted.path {
        let index = parent?.fields().iter().position(|field| same_name(field.name(), name))?;
        let child = parent?.column(index);
        nulls = NullBuffer::union(nulls.as_ref(), child.nulls());
        (parent, values) = (child.as_struct_opt(), Some(child));
    }
    let values = values?;
    let target = wanted.data_type.to_arrow("UTC");
    let values = match (values.data_type(), &target) {
        // INT96 columns and some writers give timestamps the wrong zone, but the numeric values are
        // right.
        (Arrow::Timestamp(unit, _), Arrow::Timestamp(_, zone)) => {
            let numbers = cast(values, &Arrow::Int64).ok()?;
            cast(&numbers, &Arrow::Timestamp(*unit, zone.clone())).ok()?
        }
        (stored, _)
            if stored.is_nested() || stored.is_null() || wanted.data_type == DataType::Binary =>
        {
            return None;
        }
        (stored, _) => {
            let stored = crate::schema::Field::from_arrow(&arrow::datatypes::Field::new(
                "",
                stored.clone(),
                true,
            ))
            .ok()?;
            let stored = stored.data_type();
            (*stored == wanted.data_type || stored.widens_to(&wanted.data_type))
                .then(|| values.clone())?
        }
    };
    let values = make_array(values.to_data().into_builder().nulls(nulls).build().ok()?);
    cast(&values, &target).ok()
}
