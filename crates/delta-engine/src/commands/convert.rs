//! CONVERT TO DELTA: writes a first commit that adds a folder's existing Parquet files.

use delta_error::{Error, Result, counted};
use delta_files::Conversion;
use delta_log::{Changes, Field, Operation, TableDefinition, Transaction};
use delta_syntax::Convert;
use serde_json::Value;

use super::sink_log;
use super::write::{MAPPING_MODE, announce_mapping};
use crate::output::Report;
use crate::state::{StatementContext, settings};

pub(super) async fn run(context: &StatementContext, statement: Convert) -> Result<Report> {
    let Convert { path, has_statistics, partition_columns } = statement;
    let store = context.storage().folder(&path)?;
    if delta_log::has_log(&store).await? {
        context.latest(&store).await?;
        return Ok(Report::new(format!("`{path}` is a Delta table already. Nothing changed.")));
    }
    let is_declared = partition_columns.is_some();
    if store.entries().await?.iter().any(|entry| entry.name == ".hoodie") {
        return Err(Error::invalid(format!(
            "`{path}` is a Hudi table, whose files hold several versions of a row. Copy its rows with an engine that reads Hudi"
        )));
    }
    let committed = sink_log::committed_files(&store).await?;
    let found =
        Conversion::of(&context.files(), &path, partition_columns, committed.as_ref()).await?;
    if !is_declared && !found.partition_columns.is_empty() {
        let columns: Vec<_> = found
            .partition_columns
            .iter()
            .map(|field| format!("{} {}", field.name(), field.data_type()))
            .collect();
        context
            .notices
            .add(format!("Its folders made it PARTITIONED BY ({}).", columns.join(", ")));
    }
    let partitions = || found.partition_columns.iter().map(Field::name);
    let mut definition = TableDefinition::new(found.columns.clone())
        .partitioned_by(partitions())
        .of_existing_files();
    // Skip the default properties for column mapping and UniForm. The files have no field ids, so
    // neither the mapping mode `id` nor UniForm would work.
    for (key, value) in settings::default_properties(&context.session).filter(|(key, _)| {
        let key = key.to_lowercase();
        !key.eq_ignore_ascii_case(MAPPING_MODE)
            && !key.contains("iceberg")
            && !key.contains("universalformat")
    }) {
        definition = definition.with_property(key, value);
    }
    if announce_mapping(context, &found.columns) {
        definition = definition.with_property(MAPPING_MODE, "name");
    }
    context.storage().check_writable(&store).await?;
    let transaction = Transaction::create(store, definition)?;
    let mut changes = Changes::default();
    changes.actions = found.actions(&transaction, has_statistics, context.time_zone()).await?;
    let files = changes.actions.len() as u64;
    let operation = Operation::new("CONVERT")
        .with_parameter("numFiles", files.to_string())
        .with_parameter("partitionedBy", partitions().collect::<Value>().to_string())
        .with_parameter("collectStats", has_statistics.to_string())
        .with_parameter("sourceFormat", "parquet")
        .with_metric("numConvertedFiles", files);
    let version =
        transaction.commit(&operation, &changes).await?.map(|committed| committed.version);
    let what = format!(
        "Converted `{path}`, with {} in {}",
        counted(found.rows, "row"),
        counted(files, "file")
    );
    Ok(Report::of_commit(&what, found.rows, version))
}
