//! Tests the operation builders of `DeltaTable`, and the options that they refuse.

use std::sync::Arc;
use std::time::Duration;

use datafusion::physical_plan::collect;
use datafusion::prelude::{SessionContext, col, lit};
use delta_provider::delta_log::{DataType, Field, TableChange, TableDefinition, TableStore};
use delta_provider::{Assignment, DeltaTable, DeltaWrite};
use tempfile::TempDir;

use crate::fixture::{assert_mentions, query};

pub(crate) fn amounts() -> TableDefinition {
    let columns = vec![Field::new("id", DataType::Long), Field::new("amount", DataType::Long)];
    TableDefinition::new(columns)
}

/// Creates an empty table in a new folder, and registers it as `t`.
pub(crate) async fn empty(definition: TableDefinition) -> (TempDir, DeltaTable, SessionContext) {
    let folder = tempfile::tempdir().unwrap();
    let create = DeltaWrite::create(TableStore::local(folder.path()).unwrap(), definition);
    create.unwrap().execute_empty().await.unwrap();
    let table = DeltaTable::open(folder.path().display().to_string()).await.unwrap();
    let context = SessionContext::new();
    delta_provider::install(&context).unwrap();
    context.register_table("t", Arc::new(table.clone())).unwrap();
    (folder, table, context)
}

/// Creates the table that the rustdoc examples use, with three rows at version 1.
pub(crate) async fn example(definition: TableDefinition) -> (TempDir, DeltaTable, SessionContext) {
    let (folder, table, context) = empty(definition).await;
    query(&context, "INSERT INTO t VALUES (1, 10), (2, 20), (3, 30)").await.unwrap();
    (folder, table, context)
}

async fn rows(context: &SessionContext) -> String {
    query(context, "SELECT * FROM t ORDER BY id").await.unwrap()
}

#[tokio::test]
async fn each_operation_works_on_the_newest_version() {
    let (_folder, table, context) = example(amounts()).await;
    let new = context.sql("SELECT 4 AS id, 40 AS amount").await.unwrap();
    let report = table.write(new).execute(&context).await.unwrap();
    assert_eq!((report.version, report.rows_inserted), (Some(2), 1));

    let report = table.optimize().execute(&context).await.unwrap();
    assert_eq!((report.files_removed, report.files_added), (2, 1));

    let update = table.update().set("amount", col("amount") + lit(1));
    let report = update.filter(col("id").eq(lit(2))).execute(&context).await.unwrap();
    assert_eq!(report.rows_updated, 1);

    let delete = table.delete().filter(col("amount").gt(lit(25))).filter(col("id").gt(lit(3)));
    assert_eq!(delete.execute(&context).await.unwrap().rows_deleted, 1);
    assert_eq!(rows(&context).await, "1 10; 2 21; 3 30");

    let news = "SELECT * FROM (VALUES (3, 33), (4, 44)) AS v (id, amount)";
    let report = table
        .merge(context.sql(news).await.unwrap(), col("target.id").eq(col("source.id")))
        .when_matched_update(None, vec![Assignment::new(["amount"], col("source.amount"))])
        .when_not_matched_insert_all(None)
        .when_not_matched_by_source_delete(Some(col("target.id").eq(lit(1))))
        .execute(&context)
        .await
        .unwrap();
    assert_eq!((report.rows_updated, report.rows_inserted, report.rows_deleted), (1, 1, 1));
    assert_eq!(rows(&context).await, "2 21; 3 33; 4 44");

    let new = context.sql("SELECT id, amount + 1 AS amount FROM t WHERE id = 4").await.unwrap();
    table.write(new).replace_where("id > 2").execute(&context).await.unwrap();
    assert_eq!(rows(&context).await, "2 21; 4 45");
}

#[tokio::test]
async fn vacuum_keeps_files_for_the_retention() {
    let (_folder, table, context) = example(amounts()).await;
    table.delete().execute(&context).await.unwrap();
    assert!(table.vacuum().execute().await.unwrap().expired.is_empty());
    let at_once = || table.vacuum().retain(Duration::ZERO);
    assert_mentions(&at_once().execute().await.unwrap_err(), &["retention is shorter"]);
    assert_eq!(at_once().allow_short_retention().execute().await.unwrap().expired.len(), 1);
}

#[tokio::test]
async fn a_table_opened_at_a_version_refuses_every_operation() {
    let (folder, _, context) = example(amounts()).await;
    let builder = DeltaTable::builder(folder.path().display().to_string());
    let table = builder.with_version(1).open().await.unwrap();
    let source = context.table("t").await.unwrap();
    let merge = table.merge(source.clone(), lit(true)).when_matched_delete(None);
    for error in [
        table.write(source).execute(&context).await.unwrap_err(),
        table.delete().execute(&context).await.unwrap_err(),
        table.update().set("id", lit(0)).execute(&context).await.unwrap_err(),
        merge.execute(&context).await.unwrap_err(),
        table.optimize().execute(&context).await.unwrap_err(),
        table.vacuum().execute().await.unwrap_err(),
    ] {
        assert_mentions(&error, &["opened at a version"]);
    }
}

#[tokio::test]
async fn options_that_contradict_each_other_are_errors() {
    let (_folder, table, context) =
        example(amounts().with_property("delta.columnMapping.mode", "name")).await;
    let latest = table.snapshot().refresh().await.unwrap();
    let source = context.table("t").await.unwrap();
    let plan = source.clone().create_physical_plan().await.unwrap();
    let create = || DeltaWrite::create(latest.table().clone(), amounts()).unwrap();
    let replace = || DeltaWrite::replace(&latest, amounts()).unwrap();
    let truncate = || DeltaWrite::truncate(&latest).unwrap();
    let append = || DeltaWrite::append(&latest).unwrap();
    let named = || append().with_operation_name("LOAD");
    let rename = TableChange::RenameColumn(vec!["amount".to_owned()], "sum".to_owned());
    let renamed = || append().alter([rename.clone()]).unwrap();
    let evolving = append().with_schema_evolution().change_rows().unwrap();
    let by_id = [vec!["id".to_owned()]];
    let two_modes = table.write(source).overwrite().replace_where("id = 1");
    for (error, words) in [
        (create().replace_where("id = 1").unwrap_err(), "a new table has no rows"),
        (create().overwrite_partitions().unwrap_err(), "a new table has no rows"),
        (replace().overwrite_partitions().unwrap_err(), "takes the place of all rows"),
        (replace().overwrite().unwrap_err(), "takes the place of all rows"),
        (two_modes.execute(&context).await.unwrap_err(), "one mode"),
        (truncate().overwrite().unwrap_err(), "truncate removes all rows"),
        (truncate().plan(plan).unwrap_err(), "truncate writes no rows"),
        (append().overwrite().unwrap().change_rows().unwrap_err(), "DeltaWrite::append"),
        (named().change_rows().unwrap_err(), "operation name"),
        (named().overwrite().unwrap().plan_empty().unwrap_err(), "operation name"),
        (renamed().change_rows().unwrap_err(), "cannot also rename"),
        (
            renamed().replace_where("id = 1").unwrap().plan_empty().unwrap_err(),
            "cannot also rename",
        ),
        (evolving.delete(&context.state(), lit(true)).await.unwrap_err(), "adds no columns"),
        (table.update().execute(&context).await.unwrap_err(), "a column to set"),
        (
            table.optimize().zorder_by(&by_id).purge().execute(&context).await.unwrap_err(),
            "one goal",
        ),
        (
            table.optimize().purge().zorder_by(&by_id).execute(&context).await.unwrap_err(),
            "one goal",
        ),
    ] {
        assert_mentions(&error, &[words]);
    }
    let as_query = collect(Arc::new(truncate().plan_empty().unwrap()), context.task_ctx()).await;
    assert_mentions(&as_query.unwrap_err(), &["WritePlan::stage"]);
    assert_eq!(latest.refresh().await.unwrap().version(), 1);
}

#[tokio::test]
async fn a_rejected_row_has_the_class_of_its_rule() {
    let columns = vec![Field::new("id", DataType::Long).with_nullable(false)];
    let definition = TableDefinition::new(columns).with_property("delta.constraints.low", "id < 9");
    let (_folder, table, context) = empty(definition).await;
    for (value, class) in [
        ("CAST(NULL AS BIGINT)", "DELTA_NOT_NULL_CONSTRAINT_VIOLATED"),
        ("9", "DELTA_VIOLATE_CONSTRAINT_WITH_VALUES"),
        ("2", "DELTA_REPLACE_WHERE_MISMATCH"),
    ] {
        let row = context.sql(&format!("SELECT {value} AS id")).await.unwrap();
        let error = table.write(row).replace_where("id = 1").execute(&context).await.unwrap_err();
        assert_eq!(error.class().name(), class);
    }
}
