//! The environment variable that makes the `parquet` crate encode and decode every column.

use std::sync::LazyLock;

pub(crate) const VARIABLE: &str = "DELTA_SQL_USE_PARQUET_CRATE";

/// Returns whether the environment variable was `true` or `1` when it was first read.
pub(crate) fn uses_parquet_crate() -> bool {
    static IS_ON: LazyLock<bool> = LazyLock::new(|| {
        std::env::var(VARIABLE)
            .is_ok_and(|value| value == "1" || value.eq_ignore_ascii_case("true"))
    });
    *IS_ON
}
