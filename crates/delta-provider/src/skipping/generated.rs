//! Derives bounds for a column from the partition columns that are generated from it.
//!
//! A file in the partition `day = CAST(time AS DATE)` has only times of that day, so a predicate on
//! `time` can skip files by `day`. The log does not record the writer's time zone, so bounds for a
//! TIMESTAMP are widened to allow for any zone. Spark assumes the reader's zone instead, and can
//! miss rows.

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, TimestampMicrosecondArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType as Arrow, TimeUnit};
use chrono::{Datelike, Months, NaiveDate, TimeDelta};
use delta_log::{ColumnStats, DataType, FileStats, Schema};

/// An upper limit on the UTC offset of any time zone, past or present.
const MAX_OFFSET_MICROS: i64 = 16 * 3_600_000_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Unit {
    Year,
    Month,
    Day,
    Hour,
}

const UNITS: [(Unit, &str, &str); 4] = [
    (Unit::Year, "year", "yyyy"),
    (Unit::Month, "month", "yyyy-MM"),
    (Unit::Day, "day", "yyyy-MM-dd"),
    (Unit::Hour, "hour", "yyyy-MM-dd-HH"),
];

/// How partition values are computed from their source column.
#[derive(Debug, Clone, Copy)]
pub(super) enum Form {
    /// The partition value is the source value, or a prefix of the source string.
    Prefix,
    /// The partition values name one calendar period of this unit, either in one column (`2024-03`)
    /// or in separate columns for the year, the month and so on.
    Period(Unit),
    /// The partition value is a timestamp truncated to this unit in the writer's time zone. In
    /// another zone, that instant may fall into the previous period.
    Truncated(Unit),
}

/// Says that the values of `partitions` imply bounds for `column`. Both are positions among the
/// columns whose statistics are read.
#[derive(Debug)]
pub(super) struct Implication {
    pub column: usize,
    pub form: Form,
    pub partitions: Vec<usize>,
}

/// Normalizes a generation expression for matching. Outside string literals, it replaces `column`
/// (quoted or not) with `$`, removes spaces, and converts to lower case.
fn normalized(sql: &str, column: &str) -> String {
    let mut text = String::new();
    for (index, segment) in sql.split('\'').enumerate() {
        if index % 2 == 1 {
            text += &format!("'{segment}'");
            continue;
        }
        let segment = segment
            .to_lowercase()
            .replace(&format!("`{column}`"), " $ ")
            .replace('(', "( ")
            .replace(')', " ) ")
            .replace(',', " , ");
        text.extend(segment.split_whitespace().map(|word| if word == column { "$" } else { word }));
    }
    text
}

/// Returns the partition columns that are generated from the column at `path`, for the forms of
/// expression that Spark also recognizes.
pub(super) fn partitions_from(path: &[String], table: &Schema) -> Vec<(Form, Vec<String>)> {
    let ([name], Some(leaf)) = (path, table.leaf(path)) else { return Vec::new() };
    let is_time =
        matches!(leaf.data_type(), DataType::Date | DataType::Timestamp | DataType::TimestampNtz);
    let generated = table.partition_fields().filter_map(|field| {
        Some((field, normalized(field.generation_expression()?, &name.to_lowercase())))
    });
    let generated: Vec<_> = generated.collect();
    let mut found = Vec::new();
    for (field, sql) in &generated {
        let form = match sql.as_str() {
            "$" if field.data_type() == leaf.data_type() => Some(Form::Prefix),
            _ if !is_time => {
                let length =
                    ["substring($,1,", "substring($,0,", "substr($,1,", "substr($,0,", "left($,"]
                        .iter()
                        .find_map(|start| sql.strip_prefix(start)?.strip_suffix(')'));
                length
                    .filter(|length| {
                        length.parse::<u32>().is_ok() && *leaf.data_type() == DataType::String
                    })
                    .map(|_| Form::Prefix)
            }
            "cast($asdate)" | "date($)" | "to_date($)" => Some(Form::Period(Unit::Day)),
            _ => UNITS.iter().find_map(|(unit, word, pattern)| match sql.to_lowercase() {
                _ if *sql == format!("date_format($,'{pattern}')") => Some(Form::Period(*unit)),
                lower if lower == format!("trunc($,'{word}')") => Some(Form::Period(*unit)),
                lower => {
                    (lower == format!("date_trunc('{word}',$)")).then_some(Form::Truncated(*unit))
                }
            }),
        };
        found.extend(form.map(|form| (form, vec![field.name().to_owned()])));
    }
    let parts = UNITS.iter().map_while(|(_, word, _)| {
        generated.iter().find(|(_, sql)| is_time && *sql == format!("{word}($)"))
    });
    let parts: Vec<_> = parts.map(|(field, _)| field.name().to_owned()).collect();
    found.extend(parts.len().checked_sub(1).map(|last| (Form::Period(UNITS[last].0), parts)));
    found
}

/// Returns the first and last microsecond of the period of one `unit` that starts at `text`, such
/// as `2024-03-31-14`.
fn period(text: &str, unit: Unit) -> Option<(i64, i64)> {
    let mut numbers = text
        .split(['-', 'T', ' ', ':'])
        .take(unit as usize + 1)
        .map(|number| number.parse::<u32>().ok());
    let mut next = |absent| numbers.next().unwrap_or(Some(absent));
    let start = NaiveDate::from_ymd_opt(next(0)?.try_into().ok()?, next(1)?, next(1)?)?
        .and_hms_opt(next(0)?, 0, 0)?;
    let end = match unit {
        Unit::Year => start.checked_add_months(Months::new(12))?,
        Unit::Month => start.checked_add_months(Months::new(1))?,
        Unit::Day => start + TimeDelta::days(1),
        Unit::Hour => start + TimeDelta::hours(1),
    };
    // Derive no bounds for years before 1900, for which writers disagree about calendars and zone
    // offsets.
    (1900..=9999)
        .contains(&start.year())
        .then(|| (start.and_utc().timestamp_micros(), end.and_utc().timestamp_micros() - 1))
}

impl Implication {
    /// Returns `stats` with the source column's bounds replaced by the bounds that the partition
    /// values imply.
    pub(super) fn apply(&self, stats: &FileStats) -> Option<FileStats> {
        let values = self.partitions.iter().map(|at| {
            if let ColumnStats::Value(values) = stats.columns().get(*at)? {
                Some(values)
            } else {
                None
            }
        });
        let values = values.collect::<Option<Vec<_>>>()?;
        let ColumnStats::Bounds { lower: own, .. } = stats.columns().get(self.column)? else {
            return None;
        };
        let (lower, upper) = match (self.form, own.data_type()) {
            (Form::Prefix, to) => {
                cast(values.first()?, to).ok().map(|prefix| (prefix.clone(), prefix))?
            }
            (Form::Period(unit), to) => periods(&values, unit, to)?,
            (Form::Truncated(unit), to) => from_instants(values.first()?, unit, to)?,
        };
        let mut columns = stats.columns().to_vec();
        columns[self.column] =
            ColumnStats::Bounds { lower, upper, null_count: Int64Array::new_null(own.len()) };
        Some(FileStats::new(stats.num_records().clone(), columns))
    }
}

/// Returns the lower and upper bounds that partition values of [`Form::Period`] imply.
fn periods(values: &[&ArrayRef], unit: Unit, to: &Arrow) -> Option<(ArrayRef, ArrayRef)> {
    let texts =
        values.iter().map(|values| cast(values, &Arrow::Utf8).ok()).collect::<Option<Vec<_>>>()?;
    let slack = if matches!(to, Arrow::Timestamp(_, Some(_))) { MAX_OFFSET_MICROS } else { 0 };
    let ranges = (0..texts.first()?.len()).map(|row| {
        let parts =
            texts.iter().map(|part| part.is_valid(row).then(|| part.as_string::<i32>().value(row)));
        period(&parts.collect::<Option<Vec<_>>>()?.join("-"), unit)
            .map(|(first, last)| (first - slack, last + slack))
    });
    as_bounds(ranges, to)
}

/// Returns the lower and upper bounds that partition values of [`Form::Truncated`] imply. Each
/// value is the instant at which its period starts, whatever the writer's zone was.
fn from_instants(starts: &ArrayRef, unit: Unit, to: &Arrow) -> Option<(ArrayRef, ArrayRef)> {
    let hours: i64 = [366 * 24, 31 * 24, 24, 1][unit as usize];
    // Daylight saving time can lengthen a period by an hour. A source column without a zone was
    // also converted to the writer's unknown zone before it was truncated.
    let slack = if matches!(to, Arrow::Timestamp(_, Some(_))) {
        3_600_000_000
    } else {
        MAX_OFFSET_MICROS + 3_600_000_000
    };
    let starts = starts.as_primitive_opt::<arrow::datatypes::TimestampMicrosecondType>()?;
    as_bounds(
        starts.iter().map(|start| {
            start?.checked_sub(slack).zip(start?.checked_add(hours * 3_600_000_000 + slack))
        }),
        to,
    )
}

fn as_bounds(
    ranges: impl Iterator<Item = Option<(i64, i64)>>,
    to: &Arrow,
) -> Option<(ArrayRef, ArrayRef)> {
    let (first, last): (Vec<_>, Vec<_>) = ranges.map(Option::unzip).unzip();
    let typed = |micros: Vec<Option<i64>>| match to {
        Arrow::Timestamp(TimeUnit::Microsecond, zone) => {
            cast(&TimestampMicrosecondArray::from(micros).with_timezone_opt(zone.clone()), to).ok()
        }
        Arrow::Date32 => cast(&TimestampMicrosecondArray::from(micros), to).ok(),
        _ => None,
    };
    typed(first).zip(typed(last))
}
