//! The names of the table properties and columns in which pipelines store their state. ERASE needs
//! them too, since that state holds copies of rows.

use delta_log::Snapshot;
use delta_syntax::ast::{BinaryOperator, Expr, Test};

/// The table property that marks a table as written by a pipeline. Its value is the format version
/// of the other `pipeline.*` properties.
pub const FORMAT: &str = "pipeline.format";

/// The property that marks a table as migrated from format 1. Its value is `true`.
pub const MIGRATED: &str = "pipeline.migrated";

/// The property of a materialized view that holds the [`Fingerprint`](crate::Fingerprint) of its
/// inputs.
pub const INPUTS: &str = "pipeline.inputs";

/// The property of an AUTO CDC target that names its table of change events, which is in
/// [`Warehouse::events_folder`](crate::Warehouse::events_folder).
pub const EVENTS: &str = "pipeline.events";

/// The property of an AUTO CDC target that holds its key columns as a JSON array.
pub const KEYS: &str = "pipeline.keys";

/// The column that orders stored change events.
pub const SEQUENCE: &str = "__sequence";

/// The name suffix of a quarantine table, which keeps the rows that a dataset's expectations drop.
pub const QUARANTINE: &str = "_quarantine";

/// The column of a quarantine table that names the expectations which a row has failed.
pub const VIOLATIONS: &str = "_violations";

/// The column in which streams of CSV and JSON files keep values that do not fit the schema.
pub const RESCUED: &str = "_rescued_data";

/// The columns of the event log.
pub const EVENT_COLUMNS: &str = "pipeline STRING, run_id STRING, timestamp TIMESTAMP, level STRING, event_type STRING, dataset STRING, \
    message STRING, details STRING, expectation STRING, passed_records BIGINT, failed_records BIGINT";

/// Returns whether a pipeline of version 0.1.0 made `table`, so that its query may have that
/// version's forms.
pub fn is_from_format_1(table: &Snapshot) -> bool {
    let properties = &table.metadata().properties;
    properties.get(FORMAT) == Some("1") || properties.get(MIGRATED).is_some()
}

/// Returns a condition that is true if the change event `e` falls in the validity period of the SCD
/// type 2 row `t`.
pub fn in_period() -> Expr {
    let sequence = Expr::name(["e", SEQUENCE]);
    let start = Expr::name(["t", "__START_AT"]);
    let end = Expr::name(["t", "__END_AT"]);
    let has_started = sequence.clone().binary(BinaryOperator::GreaterOrEqual, start);
    has_started.and(end.clone().is(Test::Null).or(sequence.binary(BinaryOperator::Less, end)))
}

/// Returns a condition that is true if the rows aliased `left` and `right` have equal `keys`,
/// treating nulls as equal.
pub fn same_keys(keys: &[String], left: &str, right: &str) -> Expr {
    Expr::all(keys.iter().map(|key| Expr::name([left, key]).same_as(Expr::name([right, key]))))
}
