//! The names of the table properties and columns in which pipelines store their state. ERASE needs
//! them too, since that state holds copies of rows.

use delta_syntax::quote_name;

/// The table property that marks a table as written by a pipeline. Its value is the format version
/// of the other `pipeline.*` properties.
pub const FORMAT: &str = "pipeline.format";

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

/// A SQL predicate that is true if the change event `e` falls in the validity period of the SCD
/// type 2 row `t`.
pub const IN_PERIOD: &str =
    "e.__sequence >= t.__START_AT AND (t.__END_AT IS NULL OR e.__sequence < t.__END_AT)";

/// Returns a SQL predicate that is true if the rows aliased `left` and `right` have equal `keys`,
/// treating nulls as equal.
pub fn same_keys(keys: &[String], left: &str, right: &str) -> String {
    let tests = keys.iter().map(|key| format!("{left}.{0} <=> {right}.{0}", quote_name(key)));
    tests.collect::<Vec<_>>().join(" AND ")
}
