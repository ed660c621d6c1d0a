//! Session settings: this engine's defaults for DataFusion's options, and the settings that SET may
//! change.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::timezone::Tz;
use datafusion::config::ConfigOptions;
use datafusion::execution::{FunctionRegistry, SessionState};
use delta_error::{Error, ErrorClass, Result, suggestion};
use delta_log::TableDefinition;
use delta_storage::cloud;
use delta_syntax::{DOUBLE_QUOTED_NAMES, Quotes, SettingValue, TIME_ZONE, setting_key};

use super::session::SessionData;
use super::spark_settings;

pub(crate) const AUTO_MERGE: &str = "spark.databricks.delta.schema.autoMerge.enabled";
pub(crate) const OVERWRITE_MODE: &str = "spark.sql.sources.partitionOverwriteMode";
pub(crate) const USER_METADATA: &str = "spark.databricks.delta.commitInfo.userMetadata";
pub(crate) const RETENTION_CHECK: &str = "spark.databricks.delta.retentionDurationCheck.enabled";
pub(crate) const ALWAYS_DISTRIBUTE: &str = "cluster.always";
const APP_ID: &str = "spark.databricks.delta.write.txnAppId";
pub(crate) const APP_VERSION: &str = "spark.databricks.delta.write.txnVersion";
const RECURSION_LIMIT: &str = "spark.sql.cteRecursionLevelLimit";
const MAX_RERUNS: &str = "transaction.maxReruns";
const PROPERTY_DEFAULTS: &str = "spark.databricks.delta.properties.defaults.";

/// The Spark and delta-sql settings, each with its allowed values, of which the first is the
/// default (except for `DOUBLE_QUOTED_NAMES`). An empty list means no fixed choices.
const SPARK: &[(&str, &[&str])] = &[
    (ALWAYS_DISTRIBUTE, &["false", "true"]),
    (APP_ID, &[]),
    (APP_VERSION, &[]),
    (AUTO_MERGE, &["false", "true"]),
    (DOUBLE_QUOTED_NAMES, &["false", "true"]),
    (MAX_RERUNS, &[]),
    (OVERWRITE_MODE, &["static", "dynamic"]),
    (RECURSION_LIMIT, &[]),
    (RETENTION_CHECK, &["true", "false"]),
    (USER_METADATA, &[]),
];

/// How often a statement that loses a race is run again, unless the session has set `MAX_RERUNS`.
const DEFAULT_MAX_RERUNS: u32 = 100;

/// The first parts of the names that cannot be a user's own settings, since such a setting would
/// seem to have an effect and have none.
const RESERVED: [&str; 13] = [
    "cluster",
    "datafusion",
    "delta",
    "fs",
    "hive",
    "mapreduce",
    "pipelines",
    "search_path",
    "spark",
    "statement_timeout",
    "storage",
    "time_zone",
    "transaction",
];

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
    // `delta-exec` reads this to put a NULL inside of an array or a struct first, as Spark does.
    options.sql_parser.default_null_ordering = "nulls_min".to_owned();
    options.execution.time_zone = Some("UTC".to_owned());
    options.execution.enable_ansi_mode = true;
    // Prefer one shared hash table: it avoids repartitioning both sides of a join, and pushes a
    // cheaper dynamic filter to the scan.
    options.optimizer.hash_join_single_partition_threshold = 64 * 1024 * 1024;
    options.optimizer.hash_join_single_partition_threshold_rows = 2 * 1024 * 1024;
    // An array indexed by integer join keys is faster than a hash table, even if mostly empty.
    options.execution.perfect_hash_join_small_build_threshold = 1024 * 1024;
    options.execution.perfect_hash_join_min_key_density = 0.01;
    options
}

pub(crate) fn time_zone(state: &SessionState) -> &str {
    state.config_options().execution.time_zone.as_deref().unwrap_or("UTC")
}

pub(crate) fn double_quotes(session: &SessionData) -> Quotes {
    match session.settings.get(DOUBLE_QUOTED_NAMES).map(String::as_str) {
        None => Quotes::CheckedText,
        Some("true") => Quotes::Names,
        Some(_) => Quotes::Text,
    }
}

/// Returns each setting that has a value or a default, in a form that is safe to display.
pub(crate) fn all(session: &SessionData) -> BTreeMap<String, String> {
    let entries = session.state.config_options().entries().into_iter();
    let tunable = entries.filter(|entry| TUNABLE.contains(&entry.key.as_str()));
    let mut all: BTreeMap<_, _> =
        tunable.map(|entry| (entry.key, entry.value.unwrap_or_default())).collect();
    all.insert(TIME_ZONE.to_owned(), session.time_zone().to_owned());
    all.extend(
        SPARK
            .iter()
            .filter_map(|(key, choices)| Some(((*key).to_owned(), (*choices.first()?).to_owned()))),
    );
    // `DOUBLE_QUOTED_NAMES` has no default to show. When it is unset, `"x"` is a string as with
    // `false`, but is rejected if a column has that name.
    all.remove(DOUBLE_QUOTED_NAMES);
    all.insert(MAX_RERUNS.to_owned(), DEFAULT_MAX_RERUNS.to_string());
    all.extend(session.own_settings.iter().map(|(key, value)| {
        // Spark hides the same values.
        let is_secret =
            ["secret", "password", "token", "access.key"].iter().any(|word| key.contains(word));
        (key.clone(), if is_secret { "***".to_owned() } else { value.text.clone() })
    }));
    all.extend(session.settings.clone());
    all.extend(session.ignored_settings.clone());
    all.extend(session.storage.settings());
    all
}

pub(crate) fn names(session: &SessionData) -> Vec<String> {
    all(session).into_keys().chain(SPARK.iter().map(|(key, _)| (*key).to_owned())).collect()
}

/// Returns the canonical name of the setting `key`, which is matched case-insensitively.
pub(crate) fn resolve(key: &str) -> Result<String> {
    let lower = key.to_lowercase();
    if lower.starts_with(cloud::SETTING_PREFIX) {
        return Ok(lower);
    }
    if let Some(property) = lower.strip_prefix(PROPERTY_DEFAULTS) {
        return Ok(format!("{PROPERTY_DEFAULTS}{property}"));
    }
    if let Some(ignored) = spark_settings::find(key) {
        return Ok(ignored);
    }
    if lower == "timezone" {
        return Ok(TIME_ZONE.to_owned());
    }
    let known =
        || TUNABLE.iter().chain(SPARK.iter().map(|(key, _)| key)).copied().chain([TIME_ZONE]);
    let own = Some(setting_key(key)).filter(|key| is_own(key));
    known().find(|known| known.eq_ignore_ascii_case(key)).map(str::to_owned).or(own).ok_or_else(
        || {
            let advice = Some(suggestion(key, known())).filter(|advice| !advice.is_empty());
            Error::new(
                ErrorClass::SqlConfNotFound,
                format!(
                    "there is no setting `{key}`{}",
                    advice.as_deref().unwrap_or(". SET alone lists them")
                ),
            )
            .about(key)
        },
    )
}

/// Returns whether `key`, which must come from [`resolve`], is a user's own setting.
pub(crate) fn is_own(key: &str) -> bool {
    let first = key.split('.').next().unwrap_or_default();
    !key.is_empty() && !RESERVED.contains(&first) && !is_ignored(key)
}

/// Runs SET, or RESET if `value` is `None`. `key` must come from [`resolve`].
pub(crate) fn assign(
    session: &mut SessionData,
    key: &str,
    value: Option<SettingValue>,
) -> Result<()> {
    if !is_own(key) {
        return set(session, key, value.as_ref().map(|value| value.text.as_str()));
    }
    match value {
        Some(value) => session.own_settings.insert(key.to_owned(), value),
        None => session.own_settings.remove(key),
    };
    Ok(())
}

/// Returns how often a statement that loses a race is run again.
pub(crate) fn max_reruns(session: &SessionData) -> u32 {
    session
        .settings
        .get(MAX_RERUNS)
        .and_then(|value| value.parse().ok())
        .unwrap_or(DEFAULT_MAX_RERUNS)
}

/// Returns whether `key` is a setting of Spark that has no effect here.
pub(crate) fn is_ignored(key: &str) -> bool {
    spark_settings::find(key).is_some()
}

/// Returns the value of the setting `key`, which must come from [`resolve`], for display.
pub(crate) fn shown(session: &SessionData, key: &str) -> Option<String> {
    all(session).remove(key).or_else(|| spark_settings::only_value(key).map(str::to_owned))
}

/// Changes a setting, or resets it if `value` is `None`. `key` must come from [`resolve`].
fn set(session: &mut SessionData, key: &str, value: Option<&str>) -> Result<()> {
    if let Some(option) = key.strip_prefix(cloud::SETTING_PREFIX) {
        return session.storage.set(option, value);
    }
    if key == TIME_ZONE {
        return set_time_zone(session, value.unwrap_or("UTC"));
    }
    if is_ignored(key) {
        session.ignored_settings.remove(key);
        if let Some(value) = value {
            spark_settings::check(key, value)?;
            session.ignored_settings.insert(key.to_owned(), value.to_owned());
        }
        return Ok(());
    }
    if TUNABLE.contains(&key) {
        let default = || defaults().entries().into_iter().find(|entry| entry.key == key)?.value;
        let value = value.map(str::to_owned).or_else(default).unwrap_or_default();
        return Ok(session.state_mut().config_mut().options_mut().set(key, &value)?);
    }
    if key == ALWAYS_DISTRIBUTE {
        let is_on = value
            .map(|value| checked(key, value))
            .transpose()?
            .is_some_and(|value| value == "true");
        if is_on && session.engine.distributor.is_none() {
            return Err(Error::invalid(format!(
                "`{key}` needs workers. Start with --workers HOST:PORT"
            )));
        }
        // Split even small files, because only a scan with several partitions can be distributed.
        set(session, "datafusion.optimizer.repartition_file_min_size", is_on.then_some("0"))?;
    }
    match value {
        Some(value) => session.settings.insert(key.to_owned(), checked(key, value)?),
        None => session.settings.remove(key),
    };
    Ok(())
}

/// Returns the settings that affect the execution of a plan: the time zone and the tunable
/// DataFusion options.
pub(crate) fn of_execution(session: &SessionData) -> Vec<(String, String)> {
    all(session)
        .into_iter()
        .filter(|(key, _)| key == TIME_ZONE || TUNABLE.contains(&key.as_str()))
        .collect()
}

/// Applies a setting from [`of_execution`] on a worker. Fails for any other setting, which a
/// coordinator may not change.
pub(crate) fn set_for_execution(session: &mut SessionData, key: &str, value: &str) -> Result<()> {
    match key {
        TIME_ZONE if value == session.time_zone() => Ok(()),
        _ if key == TIME_ZONE || TUNABLE.contains(&key) => set(session, key, Some(value)),
        _ => Err(Error::invalid(format!("a coordinator cannot set `{key}`"))),
    }
}

fn checked(key: &str, value: &str) -> Result<String> {
    if let Some(property) = key.strip_prefix(PROPERTY_DEFAULTS) {
        TableDefinition::check_property(&format!("delta.{property}"), value)?;
    }
    let choices =
        SPARK.iter().find(|(known, _)| *known == key).map_or(&[][..], |(_, choices)| choices);
    let expected = match choices.iter().find(|choice| choice.eq_ignore_ascii_case(value)) {
        Some(choice) => return Ok((*choice).to_owned()),
        None if key == APP_VERSION && value.parse::<i64>().is_err() => "a whole number".to_owned(),
        None if key == MAX_RERUNS && value.parse::<u16>().is_err() => {
            "a number from 0 to 65535".to_owned()
        }
        None if key == RECURSION_LIMIT && levels(value).is_none() => {
            "a number of levels, or -1 for no limit".to_owned()
        }
        None if choices.is_empty() => return Ok(value.to_owned()),
        None => choices.join(" or "),
    };
    Err(Error::new(
        ErrorClass::InvalidConfValue,
        format!("`{key}` must be {expected}, not `{value}`"),
    )
    .about(key))
}

/// Returns the session's default properties for new tables, with their `delta.` prefix.
pub(crate) fn default_properties(session: &SessionData) -> impl Iterator<Item = (String, String)> {
    session.settings.iter().filter_map(|(key, value)| {
        Some((format!("delta.{}", key.strip_prefix(PROPERTY_DEFAULTS)?), value.clone()))
    })
}

/// Returns the session's `txnAppId` and `txnVersion`, which make a write idempotent. Fails if only
/// one of the two is set.
pub(crate) fn app_version(session: &SessionData) -> Result<Option<(&str, i64)>> {
    let version = session.settings.get(APP_VERSION).and_then(|version| version.parse().ok());
    match (session.settings.get(APP_ID), version) {
        (Some(app_id), Some(version)) => Ok(Some((app_id, version))),
        (None, None) => Ok(None),
        _ => Err(Error::invalid(format!(
            "`{APP_ID}` and `{APP_VERSION}` go together. SET the other one, or RESET this one"
        ))),
    }
}

/// Returns how many levels a recursive CTE may have, if the session has set that.
pub(crate) fn recursion_limit(session: &SessionData) -> Option<u32> {
    levels(session.settings.get(RECURSION_LIMIT)?)
}

fn levels(value: &str) -> Option<u32> {
    if value == "-1" { Some(u32::MAX) } else { value.parse().ok() }
}

pub(crate) fn is(session: &SessionData, key: &str, value: &str) -> bool {
    session.settings.get(key).is_some_and(|current| current == value)
}

fn set_time_zone(session: &mut SessionData, value: &str) -> Result<()> {
    let zone =
        if ["utc", "z", "gmt"].contains(&value.to_lowercase().as_str()) { "UTC" } else { value };
    if zone.parse::<Tz>().is_err() {
        return Err(Error::new(ErrorClass::InvalidTimezone, format!(
            "`{value}` is not a time zone. Use a name such as 'Europe/Vienna' or an offset such as '+02:00'"
        )).about(value));
    }
    session.state_mut().config_mut().options_mut().execution.time_zone = Some(zone.to_owned());

    // Functions such as `now()` keep their own copy of the time zone, so register them again.
    let functions = session.state.scalar_functions().values();
    let updated: Vec<_> = functions
        .filter_map(|function| function.inner().with_updated_config(session.state.config_options()))
        .collect();
    for function in updated {
        session.state_mut().register_udf(Arc::new(function))?;
    }
    Ok(())
}
