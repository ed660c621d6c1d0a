//! Handles TIMESTAMP partition values without a time zone, as older releases of Spark log them.
//!
//! Each reader interprets such a value in its session's time zone. Rewriting a file must keep the
//! logged text, since logging the UTC instant would change the value for readers in all other
//! zones.

use arrow::array::TimestampMicrosecondArray;
use arrow::array::timezone::Tz;
use chrono::{DateTime, Offset, TimeDelta, TimeZone};

use crate::file_batch::FileBatch;
use crate::schema::{DataType, Schema, Zone};
use crate::values::{format_partition_value, parse_timestamp};

fn names_a_zone(text: &str) -> bool {
    let is_of_zone = |character: char| character.is_alphabetic() || "+-".contains(character);
    text.split_once([' ', 'T']).is_some_and(|(_, time)| time.contains(is_of_zone))
}

/// Converts a local time in `zone` to UTC microseconds. As in Spark, an ambiguous time resolves to
/// the earlier instant, and a time in a daylight saving gap moves forward.
fn instant(local_micros: i64, zone: Tz) -> Option<i64> {
    let local = DateTime::from_timestamp_micros(local_micros)?.naive_utc();
    let offset = match zone.offset_from_local_datetime(&local).earliest() {
        Some(offset) => offset,
        None => zone.offset_from_utc_datetime(&local.checked_sub_signed(TimeDelta::days(1))?),
    };
    local_micros.checked_sub(i64::from(offset.fix().local_minus_utc()) * 1_000_000)
}

impl Zone {
    /// Reinterprets in this zone each timestamp whose text has no zone. `times` holds `texts`
    /// parsed as UTC. If this zone is unknown, such timestamps become NULL.
    pub(crate) fn apply<'a>(
        &self,
        times: &TimestampMicrosecondArray,
        texts: impl Iterator<Item = Option<&'a str>>,
    ) -> TimestampMicrosecondArray {
        let zone = match self {
            Self::Utc => return times.clone(),
            Self::Named(name) => name.parse::<Tz>().ok(),
            Self::Unknown => None,
        };
        let instants = times
            .iter()
            .zip(texts)
            .map(|(time, text)| if names_a_zone(text?) { time } else { instant(time?, zone?) });
        instants.collect::<TimestampMicrosecondArray>().with_timezone("UTC")
    }
}

/// The TIMESTAMP partition values of one file that were logged without a time zone.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct LocalTimes(Vec<LocalTime>);

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct LocalTime {
    /// The column's position in partitioning order.
    column: usize,
    /// The text that a writer would log for the value: the instant in UTC.
    formatted: String,
    /// The original text from the log.
    text: String,
}

impl LocalTimes {
    /// Restores the originally logged text in `partition`, the formatted partition values of rows
    /// rewritten from this file. Values that have changed are left alone.
    pub fn restore_text(&self, partition: &mut [Option<String>]) {
        for time in &self.0 {
            if let Some(Some(value)) = partition.get_mut(time.column)
                && *value == time.formatted
            {
                value.clone_from(&time.text);
            }
        }
    }

    /// Finds the timestamps without a zone among the partition values of the file at `row`.
    pub(crate) fn of(files: &FileBatch, row: usize, schema: &Schema, time_zone: &str) -> Self {
        let columns = schema.partition_fields().enumerate();
        let columns = columns.filter(|(_, field)| *field.data_type() == DataType::Timestamp);
        let times = columns.filter_map(|(column, field)| {
            let name = field.physical_name(schema.mapping());
            let text = files.partition_value(name, row)?;
            let local = parse_timestamp(text).filter(|_| !names_a_zone(text))?;
            let read = vec![instant(local, time_zone.parse().ok()?)?];
            let read = TimestampMicrosecondArray::from(read).with_timezone("UTC");
            let formatted = format_partition_value(name, &read, 0).ok()??;
            Some(LocalTime { column, formatted, text: text.to_owned() })
        });
        Self(times.collect())
    }
}
