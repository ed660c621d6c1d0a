//! The session's settings: DataFusion's as this engine needs them, and what SET may change.

use std::sync::Arc;

use arrow::array::timezone::Tz;
use datafusion::config::ConfigOptions;
use datafusion::execution::FunctionRegistry;

use crate::error::{Error, Result, suggestion};
use crate::session::Session;

pub(crate) const TIME_ZONE: &str = "spark.sql.session.timeZone";

/// DataFusion's settings that tune a query without changing its result.
const TUNABLE: &[&str] = &[
    "datafusion.execution.batch_size",
    "datafusion.execution.perfect_hash_join_min_key_density",
    "datafusion.execution.perfect_hash_join_small_build_threshold",
    "datafusion.execution.sort_spill_reservation_bytes",
    "datafusion.execution.spill_compression",
    "datafusion.execution.target_partitions",
    "datafusion.optimizer.enable_dynamic_filter_pushdown",
    "datafusion.optimizer.hash_join_single_partition_threshold",
    "datafusion.optimizer.hash_join_single_partition_threshold_rows",
    "datafusion.optimizer.join_reordering",
    "datafusion.optimizer.prefer_hash_join",
    "datafusion.optimizer.repartition_aggregations",
    "datafusion.optimizer.repartition_file_min_size",
    "datafusion.optimizer.repartition_file_scans",
    "datafusion.optimizer.repartition_joins",
];

pub(crate) fn defaults() -> ConfigOptions {
    let mut options = ConfigOptions::new();
    options.catalog.create_default_catalog_and_schema = false;
    options.sql_parser.enable_ident_normalization = false;
    options.sql_parser.parse_float_as_decimal = true;
    options.sql_parser.default_null_ordering = "nulls_min".to_owned();
    options.sql_parser.enable_subquery_sort_elimination = false;
    options.execution.time_zone = Some("UTC".to_owned());
    options.execution.listing_table_ignore_subdirectory = false;
    options.execution.enable_ansi_mode = true;
    // For plain Parquet files DataFusion would replace a column by its footer's bounds where these
    // are equal, and footers leave NaN out.
    options.execution.collect_statistics = false;
    // With it, `SELECT s.a, x FROM (SELECT s, x + 1 AS x FROM t)` returns the table's `x`.
    options.optimizer.enable_leaf_expression_pushdown = false;
    // One shared hash table spares both sides a shuffle, and pushes a cheaper filter to the scan.
    options.optimizer.hash_join_single_partition_threshold = 64 * 1024 * 1024;
    options.optimizer.hash_join_single_partition_threshold_rows = 2 * 1024 * 1024;
    // An array of integer keys beats a hash table even when most of it is empty.
    options.execution.perfect_hash_join_small_build_threshold = 1024 * 1024;
    options.execution.perfect_hash_join_min_key_density = 0.01;
    options
}

/// Every setting with its value.
pub(crate) fn all(session: &Session) -> Vec<(String, String)> {
    let entries = session.state.config_options().entries().into_iter();
    let tunable = entries.filter(|entry| TUNABLE.contains(&entry.key.as_str()));
    let mut all: Vec<_> =
        tunable.map(|entry| (entry.key, entry.value.unwrap_or_default())).collect();
    all.push((TIME_ZONE.to_owned(), session.time_zone().to_owned()));
    all.sort();
    all
}

/// The proper spelling of a setting's name.
pub(crate) fn resolve(key: &str) -> Result<&'static str> {
    let known = || TUNABLE.iter().copied().chain([TIME_ZONE]);
    known().find(|known| known.eq_ignore_ascii_case(key)).ok_or_else(|| {
        let advice = Some(suggestion(key, known())).filter(|advice| !advice.is_empty());
        Error::invalid(format!(
            "there is no setting `{key}`{}",
            advice.as_deref().unwrap_or(". SET alone lists them")
        ))
    })
}

pub(crate) fn set(session: &mut Session, key: &str, value: &str) -> Result<()> {
    let options = session.state.config_mut().options_mut();
    if key != TIME_ZONE {
        return Ok(options.set(key, value)?);
    }
    let zone =
        if ["utc", "z", "gmt"].contains(&value.to_lowercase().as_str()) { "UTC" } else { value };
    if zone.parse::<Tz>().is_err() {
        return Err(Error::invalid(format!(
            "`{value}` is not a time zone. Use a name such as 'Europe/Vienna' or an offset such as '+02:00'"
        )));
    }
    options.execution.time_zone = Some(zone.to_owned());

    // Functions such as now() keep their own copy of the zone.
    let functions = session.state.scalar_functions().values();
    let updated: Vec<_> = functions
        .filter_map(|function| function.inner().with_updated_config(session.state.config_options()))
        .collect();
    for function in updated {
        session.state.register_udf(Arc::new(function))?;
    }
    Ok(())
}
