//! The names and columns under which pipelines store their state. ERASE needs them too, since that state
//! holds copies of rows.

use delta_syntax::quote_name;

/// The property that marks a pipeline's table, and holds the version of its other properties.
pub const FORMAT: &str = "pipeline.format";

/// The property of a materialized view with the [`Fingerprint`](crate::Fingerprint) of its inputs.
pub const INPUTS: &str = "pipeline.inputs";

/// The property of an AUTO CDC target that names its table of events, in [`Warehouse::events_folder`](crate::Warehouse::events_folder).
pub const EVENTS: &str = "pipeline.events";

/// The property of an AUTO CDC target with its keys, as a JSON array.
pub const KEYS: &str = "pipeline.keys";

/// The column that orders stored change events.
pub const SEQUENCE: &str = "__sequence";

/// Ends the name of the table that keeps what another drops.
pub const QUARANTINE: &str = "_quarantine";

/// The column of a quarantine table that names the expectations which a row has failed.
pub const VIOLATIONS: &str = "_violations";

/// The column in which streams of CSV and JSON files keep the values that do not fit.
pub const RESCUED: &str = "_rescued_data";

/// The condition that the change event `e` lies in the period of the row `t`, of SCD type 2.
pub const IN_PERIOD: &str =
    "e.__sequence >= t.__START_AT AND (t.__END_AT IS NULL OR e.__sequence < t.__END_AT)";

/// The condition that the rows with these two aliases have the same keys.
pub fn same_keys(keys: &[String], left: &str, right: &str) -> String {
    let tests = keys.iter().map(|key| format!("{left}.{0} <=> {right}.{0}", quote_name(key)));
    tests.collect::<Vec<_>>().join(" AND ")
}
