//! Tests DELETE, UPDATE and MERGE in a plain DataFusion session.

use std::sync::Arc;

use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::{SessionConfig, SessionContext, col, lit};
use delta_provider::delta_log::Snapshot;
use delta_provider::{DeltaDml, DeltaRestore, DeltaTable, DeltaWrite, table_changes, table_diff};
use object_store::memory::InMemory;
use serde_json::json;

use crate::conflicts::numbers;
use crate::fixture::{Fixture, assert_mentions, field, metadata, protocol, query, with};

/// Creates `t` with the rows (n, n % 2) for n below `rows`.
async fn table(context: &SessionContext, rows: u32) -> Snapshot {
    let builder = DeltaTable::builder("t").with_store(Arc::new(InMemory::new()));
    let definition = numbers().with_property("delta.enableChangeDataFeed", "true");
    let rows = context
        .sql(&format!("SELECT value AS n, value % 2 AS p FROM range({rows})"))
        .await
        .unwrap();
    let write = DeltaWrite::create(builder.table_store().unwrap(), definition).unwrap();
    write.execute_stream(rows.execute_stream().await.unwrap(), context.task_ctx()).await.unwrap();
    let table = builder.open().await.unwrap();
    context.register_table("t", Arc::new(table.clone())).unwrap();
    table.snapshot().clone()
}

#[tokio::test]
async fn sql_changes_rows_once_it_is_turned_on_and_keeps_its_predicates() {
    let context = SessionContext::new();
    table(&context, 6).await;
    assert!(query(&context, "DELETE FROM t WHERE 1 = 0").await.is_err());
    DeltaDml::register(&context);
    for (sql, count, rows) in [
        ("DELETE FROM t WHERE 1 = 0", "0", "0; 1; 2; 3; 4; 5"),
        ("DELETE FROM t WHERE n = NULL", "0", "0; 1; 2; 3; 4; 5"),
        ("DELETE FROM t WHERE n IN (SELECT max(n) FROM t)", "1", "0; 1; 2; 3; 4"),
        ("UPDATE t AS x SET n = x.n + 10 WHERE p = 1", "2", "0; 2; 4; 11; 13"),
        (
            "MERGE INTO t AS x USING (VALUES (2), (3)) AS s (k) ON x.n = s.k WHEN MATCHED THEN UPDATE SET n = 20 \
             WHEN NOT MATCHED THEN INSERT (n) VALUES (s.k) WHEN NOT MATCHED BY SOURCE AND x.p = 1 THEN DELETE",
            "4",
            "0; 3; 4; 20",
        ),
        ("DELETE FROM t WHERE n = 4 LIMIT 1", "1", "0; 3; 20"),
        ("TRUNCATE TABLE t", "3", ""),
    ] {
        assert_eq!(query(&context, sql).await.unwrap(), count, "{sql}");
        assert_eq!(query(&context, "SELECT n FROM t ORDER BY n").await.unwrap(), rows, "{sql}");
    }
}

#[tokio::test]
async fn a_source_larger_than_the_memory_limit_is_merged_in_chunks() {
    let runtime = RuntimeEnvBuilder::new().with_memory_pool(Arc::new(FairSpillPool::new(2 << 20)));
    let context = SessionContext::new_with_config_rt(
        SessionConfig::new().with_target_partitions(1).with_sort_spill_reservation_bytes(0),
        runtime.build_arc().unwrap(),
    );
    DeltaDml::register(&context);
    table(&context, 60_000).await;
    let merge = |source: &str| {
        format!(
            "MERGE INTO t USING (SELECT value AS k, repeat('x', 20) AS pad FROM range(20000, 80000) {source}) s ON n = k \
             WHEN MATCHED THEN UPDATE SET p = 2 WHEN NOT MATCHED THEN INSERT VALUES (k, 3) WHEN NOT MATCHED BY SOURCE THEN DELETE"
        )
    };
    // The source has the key 20000 twice, in its first and last rows. MERGE must detect the
    // duplicate although those rows fall into different chunks.
    let error = query(&context, &merge("UNION ALL SELECT value, '' FROM range(20000, 20001)"))
        .await
        .unwrap_err();
    assert_mentions(&error, &["more than one source row", "n = 20000"]);
    assert_eq!(query(&context, &merge("")).await.unwrap(), "80000");
    assert_eq!(
        query(&context, "SELECT p, min(n), max(n), count(n) FROM t GROUP BY p ORDER BY p")
            .await
            .unwrap(),
        "2 20000 59999 40000; 3 60000 79999 20000"
    );
}

#[tokio::test]
async fn a_change_can_be_read_and_undone() {
    let context = SessionContext::new();
    let first = table(&context, 4).await;
    let change = DeltaWrite::append(&first).unwrap().change_rows().unwrap();
    assert_eq!(change.delete(&context.state(), col("n").gt(lit(2))).await.unwrap().rows_deleted, 1);
    let second = first.refresh().await.unwrap();
    context.register_table("feed", table_changes(1, &second, "UTC").await.unwrap()).unwrap();
    context.register_table("diff", table_diff(&first, &second, &[], "UTC").await.unwrap()).unwrap();
    for name in ["feed", "diff"] {
        assert_eq!(
            query(&context, &format!("SELECT n, _change_type FROM {name}")).await.unwrap(),
            "3 delete"
        );
    }
    assert_eq!(
        DeltaRestore::prepare(&second, &first).await.unwrap().execute().await.unwrap().version,
        Some(2)
    );
    assert_eq!(query(&context, "SELECT count(n) FROM t").await.unwrap(), "4");
}

#[tokio::test]
async fn a_change_reads_a_zoneless_partition_as_a_query_does() {
    let columns = [field("id", "long"), field("hour", "timestamp")];
    let mut fixture = Fixture::new(&[protocol(&[]), metadata(&columns, &["hour"], json!({}))]);
    let hour = json!({"hour": "2024-01-15 10:00:00"});
    fixture.commit(&[with(&fixture.ids("a.parquet", [1, 2]), "partitionValues", hour)]);
    let table = DeltaTable::open(fixture.location()).await.unwrap();
    let context = SessionContext::new();
    DeltaDml::register(&context);
    context.register_table("t", Arc::new(table.with_time_zone("Europe/Vienna"))).unwrap();

    let update = "UPDATE t SET id = 3 WHERE id = 1 AND to_unixtime(hour) % 86400 = 9 * 3600";
    assert_eq!(query(&context, update).await.unwrap(), "1");
    let in_utc = fixture.query("SELECT id, date_part('hour', hour) FROM t ORDER BY id").await;
    assert_eq!(in_utc, "2 10; 3 10");
}
