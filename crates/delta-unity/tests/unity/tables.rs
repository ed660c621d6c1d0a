//! What a catalog-managed table allows, and which tables are refused.

use std::time::Duration;

use delta_catalog::{Catalog, Object};
use delta_error::ErrorClass;
use delta_log::{
    Changes, DataType, Downgrade, Field, Operation, Snapshot, SnapshotCache, TableChange,
    TableDefinition, TableStore, Transaction,
};
use delta_provider::{DeltaTable, DeltaWrite};
use serde_json::{Value, json};

use crate::fixture::{Unity, assert_fails, create_at, name, numbers};
use crate::http::{Answer, Fault};

const TABLE_ID: &str = "io.unitycatalog.tableId";
const BLOCKED: ErrorClass = ErrorClass::DeltaUnsupportedCatalogManagedTableOperation;

fn set(key: &str, value: &str) -> TableChange {
    TableChange::SetProperty(key.to_owned(), value.to_owned())
}

#[tokio::test]
async fn a_managed_table_is_refused_by_path_even_if_it_is_cached() {
    let (unity, client) = Unity::with_table(numbers()).await;
    let cache = SnapshotCache::default();
    cache.latest(&client.open("t").await.unwrap()).await.unwrap();
    let by_path = TableStore::local(unity.path("")).unwrap();
    let class = ErrorClass::DeltaPathBasedAccessToCatalogManagedTableBlocked;
    assert_fails(cache.latest(&by_path).await, class, "ATTACH");
    assert_fails(Snapshot::at_version(&by_path, 0).await, class, "ATTACH");
}

#[tokio::test]
async fn no_property_turns_the_feature_or_its_demands_on_or_off() {
    let (unity, client) = Unity::with_table(numbers()).await;
    let feature = "delta.feature.catalogManaged";
    let plain = TableStore::local(unity.folder.path().join("plain")).unwrap();
    let class = ErrorClass::DeltaUnsupportedCatalogManagedTableCreation;
    let created = create_at(plain.clone(), numbers().with_property(feature, "supported")).await;
    assert_fails(created, class, "cannot be turned on");
    create_at(plain.clone(), numbers()).await.unwrap();
    let alter = |base: &Snapshot, change| Transaction::new(base).unwrap().alter([change]);
    let plain = Snapshot::latest(&plain).await.unwrap();
    assert_fails(alter(&plain, set(feature, "supported")), class, "cannot be turned on");

    let managed = client.snapshot().await;
    let class = ErrorClass::DeltaCannotModifyTableProperty;
    for key in [feature, TABLE_ID, "delta.enableInCommitTimestamps", "delta.enableDeletionVectors"]
    {
        assert_fails(alter(&managed, TableChange::UnsetProperty(key.to_owned())), class, key);
    }
    assert_fails(alter(&managed, set(TABLE_ID, "other")), class, TABLE_ID);
    assert_fails(Downgrade::new(&managed, "catalogManaged", false), BLOCKED, "DROP FEATURE");
}

#[tokio::test]
async fn a_copy_is_not_tied_to_the_catalog() {
    let (unity, client) = Unity::with_table(numbers()).await;
    client.insert(1).await.unwrap();
    let store = TableStore::local(unity.folder.path().join("clone")).unwrap();
    let source = client.snapshot().await;
    let (clone, changes) = Transaction::shallow_clone(&source, store.clone(), None).await.unwrap();
    clone.commit(&Operation::new("CLONE"), &changes).await.unwrap();
    let clone = Snapshot::latest(&store).await.unwrap();
    assert_eq!(clone.files(None).await.unwrap().len(), 1);
    assert!(!clone.protocol().features().contains(&"catalogManaged"));
    assert_eq!(clone.metadata().properties.get(TABLE_ID), None);
}

#[tokio::test]
async fn a_change_of_definition_reaches_the_catalog_with_its_commit() {
    let (unity, client) = Unity::with_table(numbers().with_property("old", "1")).await;
    unity.server.take_requests();
    let columns = vec![Field::new("m", DataType::TimestampNtz), Field::new("p", DataType::String)];
    let definition = TableDefinition::new(columns)
        .partitioned_by(["p"])
        .with_property("new", "2")
        .with_comment("c");
    DeltaWrite::replace(&client.snapshot().await, definition)
        .unwrap()
        .execute_empty()
        .await
        .unwrap();
    let request = unity.server.take_requests().into_iter().find(|one| one.mentions("add-commit"));
    let body: Value = serde_json::from_slice(&request.unwrap().body).unwrap();
    let update = |action: &str| {
        body["updates"].as_array().unwrap().iter().find(|one| one["action"] == action).unwrap()
    };
    assert_eq!(update("remove-properties")["removals"], json!(["old"]));
    assert_eq!(update("set-properties")["updates"], json!({"new": "2"}));
    assert_eq!(update("set-columns")["columns"]["fields"][0]["type"], "timestamp_ntz");
    assert_eq!(update("set-partition-columns")["partition-columns"], json!(["p"]));
    assert_eq!(update("set-table-comment")["comment"], "c");
    let features = update("set-protocol")["protocol"]["reader-features"].to_string();
    assert!(features.contains("timestampNtz") && features.contains("catalogManaged"), "{features}");
    let newest = client.snapshot().await.history(Some(1)).await.unwrap().remove(0);
    assert_eq!(update("add-commit")["commit"]["timestamp"], newest.timestamp);
}

#[tokio::test]
async fn maintenance_goes_only_as_far_as_the_catalog_allows() {
    let definition = numbers()
        .with_property("delta.checkpointInterval", "2")
        .with_property("delta.logRetentionDuration", "interval 0 seconds");
    let (unity, client) = Unity::with_table(definition).await;
    for n in 1..=4 {
        client.insert(n).await.unwrap();
    }
    let table = async || DeltaTable::from_snapshot(client.snapshot().await);
    let optimize = async || table().await.optimize().execute(&client.context).await;
    let vacuum = async || {
        table().await.vacuum().retain(Duration::ZERO).allow_short_retention().execute().await
    };
    assert_fails(optimize().await, BLOCKED, "OPTIMIZE");
    assert_fails(vacuum().await, BLOCKED, "VACUUM");
    assert_eq!(client.snapshot().await.checkpoint_version(), Some(4));
    assert_eq!(unity.count_files("_delta_log", ".json"), 5);

    unity.mock().allowed_maintenance =
        vec!["DATA_REORGANIZATION", "DATA_CLEANUP", "METADATA_CLEANUP"];
    assert_eq!(optimize().await.unwrap().files_removed, 4);
    tokio::time::sleep(Duration::from_millis(5)).await;
    assert_eq!(vacuum().await.unwrap().expired.len(), 4);
    assert!(unity.count_files("_delta_log", ".json") <= 4);
    assert!(unity.count_files("_delta_log/_staged_commits", ".json") <= 4);
    assert_eq!(unity.client().await.rows().await, "1 2 3 4");
    let erasure = client.snapshot().await.plan_erasure().await;
    assert_fails(erasure, ErrorClass::InvalidTableOperation, "its catalog owns");
}

#[tokio::test]
async fn auto_compaction_needs_permission_too() {
    let definition = numbers().with_property("delta.autoOptimize.autoCompact", "true");
    let (unity, client) = Unity::with_table(definition).await;
    for n in 0..SMALL_FILES {
        let table = DeltaTable::from_snapshot(client.snapshot().await);
        let row = client.context.sql(&format!("SELECT CAST({n} AS BIGINT) AS n")).await.unwrap();
        let report = table.write(row).execute(&client.context).await.unwrap();
        assert!(report.compacted_in.is_none() && report.maintenance_error.is_none(), "{report:?}");
    }
    unity.mock().allowed_maintenance = vec!["DATA_REORGANIZATION"];
    client.insert(0).await.unwrap();
    assert_eq!(client.snapshot().await.files(None).await.unwrap().len(), 1);
}

/// More small files than auto compaction leaves alone.
const SMALL_FILES: u32 = 51;

#[tokio::test]
async fn an_external_table_commits_to_storage_and_tells_the_catalog_its_definition() {
    let unity = Unity::start();
    let client = unity.client().await;
    let location = unity.folder.path().join("a b").display().to_string();
    let store = client.catalog.locate_table(&name("t"), &location).await.unwrap();
    create_at(store.clone(), numbers()).await.unwrap();
    unity.server.fail("table-type", 1, Fault::LoseAnswer);
    assert!(client.catalog.register_table(&name("t"), &store, true).await.unwrap());
    assert!(!client.catalog.register_table(&name("T"), &store, false).await.unwrap());
    unity.server.take_requests();
    client.insert(1).await.unwrap();
    assert_eq!((unity.server.take_count("POST"), client.rows().await.as_str()), (0, "1"));

    let alter = async |value| {
        let change = Transaction::new(&client.snapshot().await).unwrap().alter([set("k", value)]);
        change.unwrap().commit(&Operation::new("SET"), &Changes::default()).await.unwrap().unwrap()
    };
    assert!(alter("1").await.maintenance_error.is_none());
    assert_eq!(unity.server.take_count(r#""updates":{"k":"1"}"#), 1);
    unity.server.fail("set-properties", 1, Fault::Answer(Answer::error(403, "")));
    assert!(alter("2").await.maintenance_error.is_some());
}

#[tokio::test]
async fn a_server_without_the_delta_api_serves_only_tables_that_it_does_not_manage() {
    let (unity, _) = Unity::with_table(numbers()).await;
    let store = TableStore::local(unity.folder.path().join("e")).unwrap();
    create_at(store.clone(), numbers()).await.unwrap();
    let location = store.url().as_str();
    let info = json!({"table_type": "MANAGED", "data_source_format": "DELTA", "storage_location": location});
    unity.mock().add("e", info);
    unity.server.fail("delta/v1", 100, Fault::Answer(Answer::new(404, "")));
    let client = unity.client().await;
    assert_eq!(client.sql("SELECT count(*) FROM main.s.e").await.unwrap(), "0");
    assert_fails(client.open("t").await, ErrorClass::UnsupportedFeature, "Delta API");
    assert_fails(client.create("u", numbers()).await, ErrorClass::UnsupportedFeature, "Delta API");
}

#[tokio::test]
async fn tables_whose_files_are_not_their_rows_are_refused() {
    let (unity, client) = Unity::with_table(numbers()).await;
    let readable = unity.mock().tables["t"].info.clone();
    for (key, value, reason) in [
        ("data_source_format", json!("ICEBERG"), "format ICEBERG"),
        ("table_type", json!("MATERIALIZED_VIEW"), "type MATERIALIZED_VIEW"),
        ("row_filter", json!({"function_name": "f"}), "row filter"),
        ("columns", json!([{"name": "n", "mask": {"function_name": "f"}}]), "column mask"),
    ] {
        let mut info = readable.clone();
        info[key] = value;
        unity.mock().add("u", info);
        assert_fails(client.sql("FROM main.s.u").await, ErrorClass::UnsupportedFeature, reason);
        // A table from a listing is checked too.
        let (_, Object::Table(listed)) = client.catalog.list("s").await.unwrap().remove(1) else {
            panic!("`u` is a table")
        };
        let opened = client.catalog.open(&name("u"), &listed).await;
        assert_fails(opened, ErrorClass::UnsupportedFeature, reason);
    }
}
