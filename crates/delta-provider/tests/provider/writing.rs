//! Tests the writer: file sizes, memory limits, schema evolution, constraints and failed writes.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, RecordBatch, StringArray};
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::prelude::{SessionConfig, SessionContext};
use delta_provider::delta_log::{DataType, Field, TableDefinition};
use delta_provider::{DeltaTable, DeltaWrite};
use futures::TryStreamExt;
use object_store::ObjectStore;
use object_store::memory::InMemory;
use serde_json::json;

use crate::fixture::{Fixture, assert_mentions, field, id_table_actions, metadata, query};

fn numbers() -> TableDefinition {
    TableDefinition::new(vec![
        Field::new("n", DataType::Long).with_nullable(false),
        Field::new("p", DataType::Long),
    ])
}

/// Creates the table `t` in memory.
async fn create(context: &SessionContext, definition: TableDefinition) -> Arc<InMemory> {
    let store = Arc::new(InMemory::new());
    let builder = DeltaTable::builder("t").with_store(store.clone());
    DeltaWrite::create(builder.table_store().unwrap(), definition)
        .unwrap()
        .execute_empty()
        .await
        .unwrap();
    context.register_table("t", Arc::new(builder.open().await.unwrap())).unwrap();
    store
}

#[tokio::test]
async fn files_roll_at_the_target_size() {
    let context = SessionContext::new();
    let store = create(&context, numbers().with_property("delta.targetFileSize", "100kb")).await;
    query(&context, "INSERT INTO t SELECT value * 7919, value FROM range(100000)").await.unwrap();
    let table = DeltaTable::builder("t").with_store(store).open().await.unwrap();
    let files = table.snapshot().files(None).await.unwrap();
    assert!(
        files.len() > 5 && files.iter().all(|file| file.size() < 150 * 1024),
        "{} files",
        files.len()
    );
    assert_eq!(
        query(&context, "SELECT count(n), sum(p) FROM t").await.unwrap(),
        "100000 4999950000"
    );
}

#[tokio::test]
async fn many_partitions_under_a_small_memory_limit_get_one_file_each() {
    let runtime =
        RuntimeEnvBuilder::new().with_memory_pool(Arc::new(FairSpillPool::new(256 * 1024)));
    let context = SessionContext::new_with_config_rt(
        SessionConfig::new().with_target_partitions(1),
        runtime.build_arc().unwrap(),
    );
    let store = create(&context, numbers().partitioned_by(["p"])).await;
    query(&context, "INSERT INTO t SELECT value, value % 300 FROM range(90000)").await.unwrap();
    assert_eq!(
        query(&context, "SELECT count(n), sum(n) FROM t WHERE n % 300 = p").await.unwrap(),
        "90000 4049955000"
    );
    let table = DeltaTable::builder("t").with_store(store).open().await.unwrap();
    assert_eq!(table.snapshot().files(None).await.unwrap().len(), 300);
}

#[tokio::test]
async fn a_stream_is_matched_by_name_and_may_evolve_the_schema() {
    let context = SessionContext::new();
    let store = create(&context, numbers()).await;
    let open = async || DeltaTable::builder("t").with_store(store.clone()).open().await.unwrap();
    let rows = || {
        let batch = RecordBatch::try_from_iter([
            ("extra", Arc::new(StringArray::from(vec!["x"])) as ArrayRef),
            ("N", Arc::new(Int32Array::from(vec![7]))),
        ])
        .unwrap();
        Box::pin(RecordBatchStreamAdapter::new(batch.schema(), futures::stream::iter([Ok(batch)])))
    };
    let append = async || DeltaWrite::append(open().await.snapshot()).unwrap();
    let error = append().await.execute_stream(rows(), context.task_ctx()).await.unwrap_err();
    assert_mentions(&error, &["no column `extra`", "schema evolution"]);
    for is_repeat in [false, true] {
        let write = append().await.with_schema_evolution().with_app_version("job", 1);
        assert_eq!(
            write.execute_stream(rows(), context.task_ctx()).await.unwrap().is_repeat,
            is_repeat
        );
    }
    context.register_table("evolved", Arc::new(open().await)).unwrap();
    assert_eq!(
        query(&context, "SELECT n, p IS NULL, extra FROM evolved").await.unwrap(),
        "7 true x"
    );
}

#[tokio::test]
async fn insert_overwrite_replaces_every_row() {
    let context = SessionContext::new();
    create(&context, numbers().partitioned_by(["p"])).await;
    query(&context, "INSERT INTO t VALUES (1, 1), (2, 2)").await.unwrap();
    query(&context, "INSERT OVERWRITE t SELECT n + 10, p FROM t WHERE p = 2").await.unwrap();
    assert_eq!(query(&context, "SELECT * FROM t").await.unwrap(), "12 2");
}

#[tokio::test]
async fn a_write_that_fails_late_leaves_nothing() {
    let context = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(1));
    let store = create(&context, numbers().with_property("delta.targetFileSize", "10kb")).await;
    let error = query(&context, "INSERT INTO t SELECT nullif(value, 40000), 0 FROM range(50000)")
        .await
        .unwrap_err();
    assert_mentions(&error, &["`n` is NOT NULL"]);
    let left: Vec<_> =
        store.list(None).map_ok(|file| file.location.to_string()).try_collect().await.unwrap();
    assert_eq!(left, ["t/_delta_log/00000000000000000000.json"]);
}

#[tokio::test]
async fn reading_the_table_makes_a_concurrent_append_a_conflict() {
    let context = SessionContext::new();
    create(&context, numbers()).await;
    query(&context, "INSERT INTO t VALUES (1, 1)").await.unwrap();
    let plan = async |sql| context.sql(sql).await.unwrap().create_physical_plan().await.unwrap();
    let blind = plan("INSERT INTO t VALUES (2, 2)").await;
    let reading = plan("INSERT INTO t SELECT count(*), 0 FROM t").await;
    query(&context, "INSERT INTO t VALUES (3, 3)").await.unwrap();
    let run = |plan| datafusion::physical_plan::collect(plan, context.task_ctx());
    assert_mentions(
        &run(reading).await.unwrap_err(),
        &["version 2", "added rows that this statement should have read"],
    );
    run(blind).await.unwrap();
    assert_eq!(query(&context, "SELECT n FROM t ORDER BY n").await.unwrap(), "1; 2; 3");
}

#[tokio::test]
async fn a_plain_session_enforces_simple_rules_and_refuses_the_others() {
    let legacy = json!({"protocol": {"minReaderVersion": 1, "minWriterVersion": 4}});
    let checked =
        |sql: &str| metadata(&[field("id", "long")], &[], json!({"delta.constraints.rule": sql}));
    let mut guarded = field("id", "long");
    guarded["metadata"] =
        json!({"delta.invariants": r#"{"expression": {"expression": "id > 3"}}"#});
    for (definition, value, words) in [
        (
            checked("ID BETWEEN - 5 AND 0 OR id IN ( 2 , 3 )"),
            "1",
            ["the constraint `rule`", "id = 1"],
        ),
        (checked("id > 0"), "NULL", ["the constraint `rule`", "id = NULL"]),
        (metadata(&[guarded], &[], json!({})), "3", ["the invariant (id > 3)", "id = 3"]),
        // `7 / 2` is 3.5 in Spark and 3 in DataFusion, so the provider refuses to evaluate this
        // constraint.
        (checked("id / 2 = 3"), "7", ["cannot be evaluated", "with_compiler"]),
    ] {
        let table = Fixture::new(&[legacy.clone(), definition]);
        let error =
            query(&table.context().await.unwrap(), &format!("INSERT INTO t VALUES ({value})"))
                .await;
        assert_mentions(&error.unwrap_err(), &words);
        assert_eq!(table.all_ids().await, "");
    }
    assert_eq!(
        Fixture::new(&[legacy, checked("NOT id <= 0")]).query("INSERT INTO t VALUES (1)").await,
        "1"
    );
}

#[tokio::test]
async fn a_writer_feature_that_is_lacking_blocks_writes_and_checkpoints_but_not_reads() {
    let [_, ids] = id_table_actions();
    let listing = json!({"protocol": {"minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": ["fromTheFuture"]}});
    let table = Fixture::new(&[listing, ids]);
    let context = table.context().await.unwrap();
    assert_mentions(
        &query(&context, "INSERT INTO t VALUES (1)").await.unwrap_err(),
        &["writing needs", "`fromTheFuture`"],
    );
    let provider = context.table_provider("t").await.unwrap();
    let error =
        provider.downcast_ref::<DeltaTable>().unwrap().snapshot().checkpoint().await.unwrap_err();
    assert!(error.to_string().contains("`fromTheFuture`"));
    assert_eq!(table.all_ids().await, "");
}

#[tokio::test]
async fn a_new_table_does_not_take_over_a_folder() {
    let folder = Fixture::empty();
    folder.ids("p=1/theirs.parquet", [1]);
    let store = DeltaTable::builder(folder.location()).table_store().unwrap();
    let write = DeltaWrite::create(store.clone(), numbers()).unwrap();
    assert_mentions(&write.execute_empty().await.unwrap_err(), &["holds `p=1/theirs.parquet`"]);
    assert!(!delta_log::has_log(&store).await.unwrap());
}

#[tokio::test]
async fn a_new_definition_does_not_keep_old_rows() {
    let table = Fixture::new(&id_table_actions());
    let table = DeltaTable::open(table.location()).await.unwrap();
    let write = DeltaWrite::replace(table.snapshot(), numbers()).unwrap().replace_where("p = 1");
    assert_mentions(&write.unwrap_err(), &["takes the place of all rows"]);
}
