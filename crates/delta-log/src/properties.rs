//! Table properties: which ones exist, what they accept, and what they mean.

use std::collections::BTreeMap;

use delta_error::ErrorClass;
use delta_storage::Environment;
use parquet::basic::Compression;
use serde::{Deserialize, Deserializer, Serialize};

use crate::error::{Access, Cause, Error, Result};
use crate::schema::ColumnMapping;

pub(crate) const COLUMN_MAPPING_MODE: &str = "delta.columnMapping.mode";
pub(crate) const MAX_COLUMN_ID: &str = "delta.columnMapping.maxColumnId";
pub(crate) const IN_COMMIT_TIMESTAMPS: &str = "delta.enableInCommitTimestamps";
pub(crate) const STATS_COLUMNS: &str = "delta.dataSkippingStatsColumns";
const INDEXED_COLUMNS: &str = "delta.dataSkippingNumIndexedCols";
const TARGET_FILE_SIZE: &str = "delta.targetFileSize";

pub(crate) const APPEND_ONLY: &str = "delta.appendOnly";
pub(crate) const CHANGE_DATA_FEED: &str = "delta.enableChangeDataFeed";
pub(crate) const DELETION_VECTORS: &str = "delta.enableDeletionVectors";
pub(crate) const CONSTRAINT_PREFIX: &str = "delta.constraints.";
pub(crate) const TIMESTAMPS_SINCE_VERSION: &str = "delta.inCommitTimestampEnablementVersion";
pub(crate) const TIMESTAMPS_SINCE_TIME: &str = "delta.inCommitTimestampEnablementTimestamp";
pub(crate) const STATS_AS_JSON: &str = "delta.checkpoint.writeStatsAsJson";
pub(crate) const STATS_AS_STRUCT: &str = "delta.checkpoint.writeStatsAsStruct";
pub(crate) const READER_VERSION: &str = "delta.minReaderVersion";
pub(crate) const WRITER_VERSION: &str = "delta.minWriterVersion";
pub(crate) const PROTECTED_BEFORE: &str = "delta.requireCheckpointProtectionBeforeVersion";
/// The property in which ERASE records the first version that it kept. No earlier version may be
/// restored, nor may the log name the files of such a version.
pub(crate) const ERASED_BEFORE: &str = "delta-sql.erasedBefore";
pub(crate) const ROW_TRACKING: &str = "delta.enableRowTracking";
pub(crate) const ROW_TRACKING_SUSPENDED: &str = "delta.rowTrackingSuspended";
/// The properties that name the hidden columns in which data files store the row ids and commit
/// versions of rewritten rows.
pub(crate) const TRACKING_COLUMNS: [&str; 2] = [
    "delta.rowTracking.materializedRowIdColumnName",
    "delta.rowTracking.materializedRowCommitVersionColumnName",
];
pub(crate) const TYPE_WIDENING: &str = "delta.enableTypeWidening";
pub(crate) const VARIANT_SHREDDING: &str = "delta.enableVariantShredding";
pub(crate) const ICEBERG_COMPAT: &str = "delta.enableIcebergCompatV2";
pub(crate) const UNIVERSAL_FORMATS: &str = "delta.universalFormat.enabledFormats";
const TRUNCATION_RETENTION: &str = "delta.dropFeatureTruncateHistory.retentionDuration";
const AUTO_COMPACT: &str = "delta.autoOptimize.autoCompact";
const CHECKPOINT_INTERVAL: &str = "delta.checkpointInterval";
pub(crate) const CHECKPOINT_POLICY: &str = "delta.checkpointPolicy";
const CODEC: &str = "delta.parquet.compression.codec";
const ISOLATION_LEVEL: &str = "delta.isolationLevel";
const LOG_CLEANUP: &str = "delta.enableExpiredLogCleanup";
const LOG_RETENTION: &str = "delta.logRetentionDuration";
const FILE_RETENTION: &str = "delta.deletedFileRetentionDuration";
const APP_RETENTION: &str = "delta.setTransactionRetentionDuration";

/// The property that turns on schema evolution for every write. Spark does not know this key, and
/// refuses to copy a table definition that has it, so the log stores it as `STORED_AUTO_MERGE`,
/// outside of `delta.*`.
const AUTO_MERGE: &str = "delta.autoMerge.enabled";
const STORED_AUTO_MERGE: &str = "delta-sql.autoMerge.enabled";

const DAY: i64 = 24 * 60 * 60 * 1000;
const DEFAULT_CHECKPOINT_INTERVAL: u64 = 10;
const DEFAULT_INDEXED_COLUMNS: usize = 32;
const DEFAULT_FILE_SIZE: u64 = 256 * 1024 * 1024;

#[derive(Clone, Copy)]
enum Accepts {
    Boolean,
    AtLeast(i64),
    Bytes,
    Interval,
    OneOf(&'static [&'static str]),
    Text,
}

/// The `delta.*` properties that a user may set.
const SETTABLE: &[(&str, Accepts)] = &[
    (APPEND_ONLY, Accepts::Boolean),
    (APP_RETENTION, Accepts::Interval),
    (AUTO_COMPACT, Accepts::OneOf(&["true", "false", "auto", "legacy"])),
    (AUTO_MERGE, Accepts::Boolean),
    // Accepted but ignored, because writes always group the rows of each partition anyway.
    ("delta.autoOptimize.optimizeWrite", Accepts::Boolean),
    // Accepted but ignored, because they only tune how Spark or Databricks names, sizes and skips files.
    ("delta.randomizeFilePrefixes", Accepts::Boolean),
    ("delta.randomPrefixLength", Accepts::AtLeast(1)),
    ("delta.tuneFileSizesForRewrites", Accepts::Boolean),
    ("delta.checkpointRetentionDuration", Accepts::Interval),
    ("delta.autoOptimize", Accepts::Boolean),
    ("delta.dataSkippingStringPrefixLength", Accepts::AtLeast(0)),
    ("delta.sampleRetentionDuration", Accepts::Interval),
    ("delta.writePartitionColumnsToParquet", Accepts::Boolean),
    // Accepted only with the value that holds here.
    ("delta.parquet.format.version", Accepts::OneOf(&["1.0.0"])),
    (CHECKPOINT_INTERVAL, Accepts::AtLeast(1)),
    (CHECKPOINT_POLICY, Accepts::OneOf(&["classic", "v2"])),
    (CODEC, Accepts::OneOf(&["snappy", "zstd", "gzip", "lz4_raw", "uncompressed", "none"])),
    (FILE_RETENTION, Accepts::Interval),
    (ISOLATION_LEVEL, Accepts::OneOf(&["Serializable", "WriteSerializable"])),
    (LOG_CLEANUP, Accepts::Boolean),
    (LOG_RETENTION, Accepts::Interval),
    (READER_VERSION, Accepts::OneOf(&["1", "2", "3"])),
    (WRITER_VERSION, Accepts::OneOf(&["1", "2", "3", "4", "5", "6", "7"])),
    (STATS_AS_JSON, Accepts::Boolean),
    (STATS_AS_STRUCT, Accepts::Boolean),
    (COLUMN_MAPPING_MODE, Accepts::OneOf(&["none", "name", "id"])),
    (INDEXED_COLUMNS, Accepts::AtLeast(-1)),
    (STATS_COLUMNS, Accepts::Text),
    (CHANGE_DATA_FEED, Accepts::Boolean),
    (DELETION_VECTORS, Accepts::Boolean),
    (IN_COMMIT_TIMESTAMPS, Accepts::Boolean),
    (TARGET_FILE_SIZE, Accepts::Bytes),
    (ROW_TRACKING, Accepts::Boolean),
    (TYPE_WIDENING, Accepts::Boolean),
    (VARIANT_SHREDDING, Accepts::Boolean),
    (ICEBERG_COMPAT, Accepts::Boolean),
    (UNIVERSAL_FORMATS, Accepts::OneOf(&["iceberg"])),
    (TRUNCATION_RETENTION, Accepts::Interval),
];

/// Space-separated prefixes, after `delta.`, of the Spark properties that are not supported.
const UNSUPPORTED_PREFIXES: &str = "compatibility enableIceberg rowTracking universalFormat";

/// A table's properties. Unknown ones are kept as they are.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Properties(BTreeMap<String, String>);

impl<'de> Deserialize<'de> for Properties {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let entries = BTreeMap::<String, Option<String>>::deserialize(deserializer)?;
        Ok(Self(entries.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()))
    }
}

impl Properties {
    /// Returns the keys of the `delta.*` properties that a user may set.
    pub fn settable() -> impl Iterator<Item = &'static str> {
        SETTABLE.iter().map(|(key, _)| *key)
    }

    /// Returns whether the table is append-only (`delta.appendOnly`).
    pub fn is_append_only(&self) -> bool {
        self.is_on(APPEND_ONLY)
    }

    /// Returns the value of the property `key`.
    pub fn get(&self, key: &str) -> Option<&str> {
        let stored = (key == AUTO_MERGE).then(|| self.0.get(STORED_AUTO_MERGE)).flatten();
        stored.or_else(|| self.0.get(key)).map(String::as_str)
    }

    /// Iterates over the keys and values of all properties.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| {
            (if key == STORED_AUTO_MERGE { AUTO_MERGE } else { key }, value.as_str())
        })
    }

    /// Returns the name and the Spark SQL condition of each CHECK constraint.
    pub fn constraints(&self) -> impl Iterator<Item = (&str, &str)> {
        self.iter().filter_map(|(key, sql)| Some((without_prefix(key, CONSTRAINT_PREFIX)?, sql)))
    }

    /// Returns whether every write may add columns (`delta.autoMerge.enabled`).
    pub fn evolves_schema(&self) -> bool {
        self.is_on(AUTO_MERGE)
    }

    /// Returns whether small files are compacted after a write (`delta.autoOptimize.autoCompact`).
    pub fn compacts_itself(&self) -> bool {
        ["true", "auto", "legacy"].iter().any(|value| self.is(AUTO_COMPACT, value))
    }

    pub(crate) fn name_tracking_columns(&mut self, environment: &(dyn Environment + 'static)) {
        for (key, prefix) in
            TRACKING_COLUMNS.into_iter().zip(["_row-id-col-", "_row-commit-version-col-"])
        {
            if self.is_on(ROW_TRACKING) && self.get(key).is_none() {
                self.insert(key, format!("{prefix}{}", environment.new_id()));
            }
        }
    }

    pub(crate) fn erased_before(&self) -> u64 {
        self.get(ERASED_BEFORE).and_then(|version| version.parse().ok()).unwrap_or(0)
    }

    /// Returns the compression codec for new Parquet files.
    pub fn compression(&self) -> Compression {
        self.codec().0
    }

    /// Returns the compression codec for new Parquet files, and the codec's part of the file name,
    /// such as `.snappy`.
    pub(crate) fn codec(&self) -> (Compression, &'static str) {
        match self.get(CODEC).map(str::to_ascii_lowercase).as_deref() {
            Some("uncompressed" | "none") => (Compression::UNCOMPRESSED, ""),
            Some("zstd") => (Compression::ZSTD(Default::default()), ".zstd"),
            Some("gzip") => (Compression::GZIP(Default::default()), ".gz"),
            Some("lz4_raw") => (Compression::LZ4_RAW, ".lz4raw"),
            _ => (Compression::SNAPPY, ".snappy"),
        }
    }

    pub(crate) fn is_write_serializable(&self) -> bool {
        self.is(ISOLATION_LEVEL, "WriteSerializable")
    }

    pub(crate) fn wants_v2_checkpoints(&self) -> bool {
        self.is(CHECKPOINT_POLICY, "v2")
    }

    /// Returns the number of commits between checkpoints.
    pub fn checkpoint_interval(&self) -> u64 {
        let interval = self.get(CHECKPOINT_INTERVAL).and_then(|interval| interval.parse().ok());
        interval.filter(|interval| *interval > 0).unwrap_or(DEFAULT_CHECKPOINT_INTERVAL)
    }

    /// Returns how long log files are kept, in milliseconds. Returns `i64::MAX` if log clean-up is
    /// off or the property cannot be parsed.
    pub(crate) fn log_retention(&self) -> i64 {
        if self.is(LOG_CLEANUP, "false") {
            i64::MAX
        } else {
            self.duration(LOG_RETENTION).unwrap_or(30 * DAY)
        }
    }

    pub(crate) fn deleted_file_retention(&self) -> i64 {
        self.duration(FILE_RETENTION).unwrap_or(7 * DAY)
    }

    /// Returns how many milliseconds of recent history DROP FEATURE .. TRUNCATE HISTORY keeps,
    /// because running writers may still be based on those versions.
    pub(crate) fn truncation_retention(&self) -> i64 {
        self.duration(TRUNCATION_RETENTION).unwrap_or(DAY)
    }

    /// Returns whether UniForm is on, so that Iceberg metadata is written for each version.
    pub fn has_iceberg_metadata(&self) -> bool {
        self.is_on(ICEBERG_COMPAT) && self.names_iceberg_format()
    }

    pub(crate) fn names_iceberg_format(&self) -> bool {
        let formats = self.get(UNIVERSAL_FORMATS).unwrap_or_default();
        formats.split(',').any(|format| format.trim() == "iceberg")
    }

    pub(crate) fn app_retention(&self) -> Option<i64> {
        self.duration(APP_RETENTION)
    }

    /// Returns an interval property in milliseconds. A value that cannot be parsed gives
    /// `i64::MAX`, so that nothing expires.
    fn duration(&self, key: &str) -> Option<i64> {
        self.get(key).map(|text| parse_interval(text).unwrap_or(i64::MAX))
    }

    pub(crate) fn is(&self, key: &str, expected: &str) -> bool {
        self.get(key).is_some_and(|value| value.eq_ignore_ascii_case(expected))
    }

    /// Returns the size in bytes at which a writer starts a new file.
    pub fn target_file_size(&self) -> u64 {
        self.get(TARGET_FILE_SIZE).and_then(parse_bytes).unwrap_or(DEFAULT_FILE_SIZE)
    }

    pub(crate) fn is_on(&self, key: &str) -> bool {
        self.is(key, "true")
    }

    pub(crate) fn column_mapping(&self) -> Result<ColumnMapping> {
        match self.get(COLUMN_MAPPING_MODE).map(str::to_ascii_lowercase).as_deref() {
            None | Some("none") => Ok(ColumnMapping::None),
            Some("name") => Ok(ColumnMapping::Name),
            Some("id") => Ok(ColumnMapping::Id),
            Some(mode) => {
                let what = format!("the column mapping mode `{mode}`");
                Err(Cause::Unsupported { action: Access::Reading, what }.into())
            }
        }
    }

    /// Returns how many leaf columns get statistics if `delta.dataSkippingStatsColumns` is not set.
    pub(crate) fn indexed_columns(&self) -> usize {
        let count = self.get(INDEXED_COLUMNS).and_then(|count| count.parse::<i64>().ok());
        count.map_or(DEFAULT_INDEXED_COLUMNS, |count| usize::try_from(count).unwrap_or(usize::MAX))
    }

    /// Returns the first version with an in-commit timestamp, or `None` if in-commit timestamps are
    /// off.
    pub(crate) fn in_commit_timestamps_since(&self) -> Option<u64> {
        let since = self.get(TIMESTAMPS_SINCE_VERSION);
        self.is_on(IN_COMMIT_TIMESTAMPS)
            .then(|| since.and_then(|version| version.parse().ok()).unwrap_or(0))
    }

    /// Returns the column paths listed in `delta.dataSkippingStatsColumns`, if that property is
    /// set.
    pub(crate) fn stats_columns(&self) -> Option<Vec<Vec<String>>> {
        let mut columns = Vec::new();
        let mut path = Vec::new();
        let mut name = String::new();
        let mut quoted = false;
        let mut characters = self.get(STATS_COLUMNS)?.chars().chain([',']).peekable();
        while let Some(character) = characters.next() {
            match character {
                '`' if quoted && characters.next_if_eq(&'`').is_some() => name.push('`'),
                '`' => quoted = !quoted,
                _ if quoted => name.push(character),
                '.' => path.push(std::mem::take(&mut name)),
                ',' if name.is_empty() && path.is_empty() => {}
                ',' => {
                    path.push(std::mem::take(&mut name));
                    columns.push(std::mem::take(&mut path));
                }
                _ if character.is_whitespace() => {}
                _ => name.push(character),
            }
        }
        Some(columns)
    }

    pub(crate) fn insert(&mut self, key: &str, value: String) {
        self.0.insert(key.to_owned(), value);
    }

    /// Removes a property, and returns its value. `delta.*` keys ignore case.
    pub(crate) fn remove(&mut self, key: &str) -> Option<String> {
        let ignores_case = without_prefix(key, "delta.").is_some();
        let is_meant = |known: &String, _: &mut String| {
            known == key
                || (ignores_case && known.eq_ignore_ascii_case(key))
                || (known == STORED_AUTO_MERGE && key.eq_ignore_ascii_case(AUTO_MERGE))
        };
        self.0.extract_if(.., is_meant).last().map(|(_, value)| value)
    }

    /// Fails for a `delta.*` key that cannot be set.
    pub(crate) fn check_key(key: &str) -> Result<()> {
        settable(key).map(drop)
    }

    /// Sets a property that a user gave. `delta.*` keys ignore case and have their values checked.
    pub(crate) fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let Some((key, accepts)) = settable(key)? else {
            self.insert(key, value.to_owned());
            return Ok(());
        };
        let is_any_of =
            |choices: &[&str]| choices.iter().any(|choice| choice.eq_ignore_ascii_case(value));
        let expected = match accepts {
            Accepts::Boolean if !is_any_of(&["true", "false"]) => "true or false".to_owned(),
            Accepts::OneOf(choices) if !is_any_of(choices) => {
                format!("one of {}", choices.join(", "))
            }
            Accepts::AtLeast(least)
                if !value.parse::<i32>().is_ok_and(|number| i64::from(number) >= least) =>
            {
                format!("a whole number of at least {least}")
            }
            Accepts::Bytes if parse_bytes(value).is_none() => {
                "a size such as 1048576 or 128mb".to_owned()
            }
            Accepts::Interval if parse_interval(value).is_none() => {
                "a time of weeks, days, hours, minutes or seconds, such as 'interval 30 days'"
                    .to_owned()
            }
            _ => {
                // Store the choice in its canonical letter case, the only form that Spark accepts.
                let choices = if let Accepts::OneOf(choices) = accepts { choices } else { &[] };
                let value = choices
                    .iter()
                    .find(|choice| choice.eq_ignore_ascii_case(value))
                    .unwrap_or(&value);
                self.remove(key);
                self.insert(
                    if key == AUTO_MERGE { STORED_AUTO_MERGE } else { key },
                    (*value).to_owned(),
                );
                return Ok(());
            }
        };
        Err(Error::invalid_input(format!(
            "the table property `{key}` must be {expected}, not `{value}`"
        ))
        .about(key))
    }
}

/// Returns a `delta.*` key in its canonical letter case, with the values that it accepts. Returns
/// `None` for a key outside of `delta.*`, which accepts any value. Fails if users may not set the
/// key.
fn settable(key: &str) -> Result<Option<(&'static str, Accepts)>> {
    if key == ERASED_BEFORE {
        return Err(Error::refused(
            ErrorClass::DeltaCannotModifyTableProperty,
            format!("`{key}` is set by ERASE alone"),
        )
        .about(key));
    }
    let Some(name) = without_prefix(key, "delta.") else { return Ok(None) };
    if let Some(known) = SETTABLE.iter().find(|(known, _)| known.eq_ignore_ascii_case(key)) {
        return Ok(Some(*known));
    }
    if UNSUPPORTED_PREFIXES.split(' ').any(|prefix| without_prefix(name, prefix).is_some()) {
        return Err(Error::invalid_input(format!(
            "Spark's property `{key}` is not supported. Leave it out"
        ))
        .about(key));
    }
    let distance =
        |known: &&str| strsim::levenshtein(&known.to_ascii_lowercase(), &key.to_ascii_lowercase());
    let nearest = SETTABLE.iter().map(|(known, _)| *known).min_by_key(distance).unwrap_or_default();
    Err(Error::refused(
        ErrorClass::DeltaUnknownConfiguration,
        format!(
            "the table property `{key}` is unknown or cannot be set. The nearest is `{nearest}`"
        ),
    )
    .about(key))
}

/// Strips a prefix without regard to case.
pub(crate) fn without_prefix<'a>(key: &'a str, prefix: &str) -> Option<&'a str> {
    key.split_at_checked(prefix.len())
        .filter(|(start, _)| start.eq_ignore_ascii_case(prefix))
        .map(|(_, rest)| rest)
}

/// Parses an interval such as `interval 30 days` into milliseconds. As in Spark, months and years
/// are rejected, since they have no fixed length.
fn parse_interval(text: &str) -> Option<i64> {
    let text = text.to_ascii_lowercase();
    let words: Vec<_> = text.split_whitespace().collect();
    let words = words.strip_prefix(&["interval"]).unwrap_or(&words);
    let mut parts = words.chunks(2).map(|part| {
        let micros = match part.get(1)?.trim_end_matches('s') {
            "week" => 7 * DAY * 1000,
            "day" => DAY * 1000,
            "hour" => 3_600_000_000,
            "minute" => 60_000_000,
            "second" => 1_000_000,
            "millisecond" => 1000,
            "microsecond" => 1,
            _ => return None,
        };
        i64::from(part[0].parse::<u32>().ok()?).checked_mul(micros)
    });
    let first = parts.next()??;
    Some(parts.try_fold(first, |total, part| total.checked_add(part?))? / 1000)
}

fn parse_bytes(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let shift = match unit.trim() {
        "" | "b" => 0,
        "k" | "kb" => 10,
        "m" | "mb" => 20,
        "g" | "gb" => 30,
        _ => return None,
    };
    number.parse::<u64>().ok()?.checked_mul(1 << shift).filter(|bytes| *bytes > 0)
}
