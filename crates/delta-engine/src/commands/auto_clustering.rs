//! CLUSTER BY AUTO, with which OPTIMIZE chooses a table's clustering keys.

use std::cmp::Reverse;

use delta_error::{Error, ErrorClass, Result};
use delta_log::{DataType, Field, Snapshot, TableState, same_name};
use delta_syntax::code;

/// The table property that records CLUSTER BY AUTO, as on Databricks.
pub(super) const PROPERTY: &str = "clusterByAuto";

/// How many of the newest commits are searched for conditions.
const COMMITS: usize = 200;

const MAX_KEYS: usize = 2;

pub(super) fn is_on(table: &TableState) -> bool {
    table
        .metadata()
        .properties
        .get(PROPERTY)
        .is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

pub(super) fn check_unpartitioned(is_partitioned: bool) -> Result<()> {
    if !is_partitioned {
        return Ok(());
    }
    let message = "a table cannot be both partitioned and clustered. Leave out CLUSTER BY AUTO";
    Err(Error::new(ErrorClass::DeltaClusterByWithPartitionedBy, message))
}

/// Returns the keys that OPTIMIZE should give a table which has none yet: the columns that the
/// conditions of its recent changes name most often, or else its first date or timestamp. A table
/// that fits into one file gains nothing from keys, and gets none.
pub(super) async fn choose_keys(snapshot: &Snapshot) -> Result<Vec<Vec<String>>> {
    let state = snapshot.state();
    if !is_on(state)
        || !state.schema().partition_columns().is_empty()
        || !snapshot.clustering_keys().await?.is_empty()
        || snapshot.files(None).await?.bytes() <= state.metadata().properties.target_file_size()
    {
        return Ok(Vec::new());
    }
    let history = snapshot.history(Some(COMMITS)).await?;
    let conditions: Vec<String> = history
        .iter()
        .filter_map(|commit| commit.info.get("operationParameters")?.get("predicate")?.as_str())
        .flat_map(|text| serde_json::from_str(text).unwrap_or_else(|_| vec![text.to_owned()]))
        .collect();
    let conditions: Vec<_> = conditions.iter().map(|text| code(text)).collect();
    let uses = |field: &Field| {
        let names = |token: &delta_syntax::Token| {
            token.is_name() && same_name(token.content(), field.name())
        };
        conditions.iter().filter(|tokens| tokens.iter().any(names)).count()
    };
    let key = |field: &Field| vec![field.name().to_owned()];
    let usable =
        || state.schema().fields().iter().filter(|field| state.layout_keys(&[key(field)]).is_ok());
    let mut used: Vec<_> =
        usable().map(|field| (uses(field), field)).filter(|own| own.0 > 0).collect();
    used.sort_by_key(|(uses, _)| Reverse(*uses));
    if used.is_empty() {
        let is_time = |field: &&Field| {
            matches!(
                field.data_type(),
                DataType::Date | DataType::Timestamp | DataType::TimestampNtz
            )
        };
        return Ok(usable().find(is_time).map(key).into_iter().collect());
    }
    Ok(used.into_iter().take(MAX_KEYS).map(|(_, field)| key(field)).collect())
}
