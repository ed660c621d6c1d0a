//! What the writer does beyond SQL's view of it.

use std::sync::Arc;

use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use delta_provider::delta_log::{DataType, Field, TableDefinition};
use delta_provider::{DeltaTable, DeltaWrite};
use futures::TryStreamExt;
use object_store::ObjectStore;
use object_store::memory::InMemory;
use serde_json::json;

use crate::fixture::{Fixture, assert_mentions, field, head_of_ids, metadata, query};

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
async fn many_partitions_fit_a_small_memory_limit() {
    let runtime =
        RuntimeEnvBuilder::new().with_memory_pool(Arc::new(FairSpillPool::new(256 * 1024)));
    let context = SessionContext::new_with_config_rt(
        SessionConfig::new().with_target_partitions(1),
        runtime.build_arc().unwrap(),
    );
    create(&context, numbers().partitioned_by(["p"])).await;
    query(&context, "INSERT INTO t SELECT value, value % 300 FROM range(30000)").await.unwrap();
    assert_eq!(
        query(&context, "SELECT count(n), sum(n) FROM t WHERE n % 300 = p").await.unwrap(),
        "30000 449985000"
    );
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
    let (blind, reading) = (
        plan("INSERT INTO t VALUES (2, 2)").await,
        plan("INSERT INTO t SELECT count(*), 0 FROM t").await,
    );
    query(&context, "INSERT INTO t VALUES (3, 3)").await.unwrap();
    let run = |plan| datafusion::physical_plan::collect(plan, context.task_ctx());
    assert_mentions(
        &run(reading).await.unwrap_err(),
        &["version 2", "changed rows that this statement read"],
    );
    run(blind).await.unwrap();
    assert_eq!(query(&context, "SELECT n FROM t ORDER BY n").await.unwrap(), "1; 2; 3");
}

#[tokio::test]
async fn a_rule_that_is_not_enforced_blocks_writes_but_not_reads() {
    let [_, ids] = head_of_ids();
    let listing = json!({"protocol": {"minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": ["rowTracking"]}});
    let legacy = json!({"protocol": {"minReaderVersion": 1, "minWriterVersion": 4}});
    let checked =
        metadata(&[field("id", "long")], &[], json!({"delta.constraints.positive": "id > 0"}));
    for (head, feature) in [
        ([listing, ids.clone()], "`rowTracking`"),
        ([legacy.clone(), checked], "`checkConstraints`"),
    ] {
        let table = Fixture::new(&head);
        assert_mentions(
            &query(&table.context().await.unwrap(), "INSERT INTO t VALUES (1)").await.unwrap_err(),
            &["writing needs", feature],
        );
        assert_eq!(table.all_ids().await, "");
    }
    assert_eq!(Fixture::new(&[legacy, ids]).query("INSERT INTO t VALUES (1)").await, "1");
}
