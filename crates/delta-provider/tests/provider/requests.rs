//! Tests which requests scans and changes send to a remote store.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::Int64Array;
use datafusion::prelude::{SessionConfig, SessionContext};
use delta_provider::delta_log::{DataType, Field, TableDefinition};
use delta_provider::{DeltaDml, DeltaTable, DeltaWrite};
use object_store::ObjectStoreExt;
use parquet::file::properties::WriterProperties;

use crate::counting_store::CountingStore;
use crate::fixture::{Fixture, batch, id_table_actions, query};

/// Creates a table `t` with 50 files of two rows each, and a checkpoint.
async fn table() -> (SessionContext, Arc<CountingStore>) {
    let store = Arc::new(CountingStore::new());
    let builder = DeltaTable::builder("s3://bucket/t").with_store(Arc::clone(&store) as _);
    let definition = TableDefinition::new(vec![Field::new("id", DataType::Long)]);
    DeltaWrite::create(builder.table_store().unwrap(), definition)
        .unwrap()
        .execute_empty()
        .await
        .unwrap();
    let context = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(1));
    DeltaDml::register(&context);
    context.register_table("t", Arc::new(builder.open().await.unwrap())).unwrap();
    for id in 0..50 {
        query(&context, &format!("INSERT INTO t VALUES ({id}), ({id} + 100)")).await.unwrap();
    }
    store.set_delay(Duration::from_millis(1));
    (context, store)
}

fn to_data_files(requests: &[String], method: &str) -> usize {
    requests
        .iter()
        .filter(|request| request.starts_with(method) && !request.contains("_delta_log"))
        .count()
}

#[tokio::test]
async fn a_repeated_scan_fetches_each_small_file_once_and_no_log_file() {
    let (context, store) = table().await;
    query(&context, "SELECT sum(id) FROM t").await.unwrap();
    store.take();
    assert_eq!(query(&context, "SELECT sum(id) FROM t").await.unwrap(), "7450");
    let (requests, at_once) = store.take();
    assert_eq!(to_data_files(&requests, ""), 50);
    assert!(
        !requests.iter().any(|request| request.starts_with("GET t/_delta_log")),
        "{requests:?}"
    );
    assert!(at_once > 8, "{at_once}");
}

#[tokio::test]
async fn a_limit_opens_no_file_ahead() {
    let (context, store) = table().await;
    store.take();
    query(&context, "SELECT id FROM t LIMIT 1").await.unwrap();
    assert_eq!(to_data_files(&store.take().0, ""), 1);
}

#[tokio::test]
async fn a_change_asks_for_no_data_file_s_size() {
    let (context, store) = table().await;
    assert_eq!(query(&context, "DELETE FROM t WHERE id < 5").await.unwrap(), "5");
    assert_eq!(to_data_files(&store.take().0, "HEAD"), 0);
}

#[tokio::test]
async fn the_next_row_groups_of_a_file_are_fetched_ahead() {
    let store = Arc::new(CountingStore::new());
    let mut local = Fixture::new(&id_table_actions());
    // Scattered numbers, so that the file is too large to be fetched whole.
    let ids = (0..200_000_i64).map(|id| id.wrapping_mul(0x2545_F491_4F6C_DD1D));
    let largest = ids.clone().max().unwrap();
    let rows = batch([("id", Arc::new(Int64Array::from_iter_values(ids)) as _)]);
    let layout = WriterProperties::builder().set_max_row_group_row_count(Some(20_000)).build();
    let add = local.file_with("a.parquet", &rows, Some(layout));
    local.commit(&[add]);
    for name in [
        "a.parquet",
        "_delta_log/00000000000000000000.json",
        "_delta_log/00000000000000000001.json",
    ] {
        let bytes = std::fs::read(local.path(name)).unwrap();
        store.put(&format!("t/{name}").into(), bytes.into()).await.unwrap();
    }
    let builder = DeltaTable::builder("s3://bucket/t").with_store(Arc::clone(&store) as _);
    let context = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(1));
    context.register_table("t", Arc::new(builder.open().await.unwrap())).unwrap();
    store.set_delay(Duration::from_millis(20));
    store.take();
    let found = query(&context, "SELECT count(DISTINCT id), max(id) FROM t").await.unwrap();
    assert!(found.starts_with("200000") && found.ends_with(&largest.to_string()), "{found}");
    let (requests, at_once) = store.take();
    // The footer, and one request for each row group.
    assert_eq!(to_data_files(&requests, "GET"), 11);
    assert!(at_once > 1, "{at_once}");
}
