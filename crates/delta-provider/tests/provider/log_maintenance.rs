//! Tests the writing of checkpoints and checksums, and log clean-up.

use std::sync::Arc;

use arrow::array::RecordBatch;
use delta_provider::DeltaWrite;
use delta_provider::delta_log::{Snapshot, TableDefinition, TableStore};
use object_store::ObjectStoreExt;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::{Value, json};

use crate::conflicts::{numbers, run};
use crate::faulty_store::World;

const DAY: i64 = 24 * 60 * 60 * 1000;

struct Table {
    world: World,
    store: TableStore,
}

impl Table {
    async fn create(definition: TableDefinition) -> Self {
        let world = World::new(0);
        let store =
            TableStore::new(Arc::new(world.clone()), "memory:///t".parse().unwrap()).unwrap();
        let store = store.with_environment(Arc::new(world.clone()));
        DeltaWrite::create(store.clone(), definition).unwrap().execute_empty().await.unwrap();
        Self { world, store }
    }

    async fn latest(&self) -> Snapshot {
        Snapshot::latest(&self.store).await.unwrap()
    }

    async fn run(&self, statement: &str) {
        assert_eq!(run(&self.latest().await, statement).await.unwrap().maintenance_error, None);
    }

    /// Lists the file names in a folder below `_delta_log`, without their leading zeros.
    async fn names(&self, folder: &[&str]) -> Vec<String> {
        let folder = folder.iter().fold(self.store.child("_delta_log").unwrap(), |parent, name| {
            parent.child(name).unwrap()
        });
        let files = folder.entries().await.unwrap().into_iter().filter(|entry| !entry.is_folder);
        files.map(|file| file.name.trim_start_matches('0').to_owned()).collect()
    }

    async fn read(&self, name: &str) -> Option<Vec<u8>> {
        self.store
            .file(&format!("_delta_log/{name}"))
            .unwrap()
            .read_if_present()
            .await
            .unwrap()
            .map(Into::into)
    }

    async fn write(&self, name: &str, content: String) {
        self.world.put(&format!("t/_delta_log/{name}").into(), content.into()).await.unwrap();
    }

    async fn json(&self, name: &str) -> Value {
        serde_json::from_slice(&self.read(name).await.unwrap()).unwrap()
    }

    /// Reads the actions of the classic checkpoint at `version`.
    async fn checkpoint(&self, version: u64) -> Vec<Value> {
        let file =
            self.store.file(&format!("_delta_log/{version:020}.checkpoint.parquet")).unwrap();
        let reader = ParquetRecordBatchReaderBuilder::try_new(
            file.read_if_present().await.unwrap().unwrap(),
        )
        .unwrap();
        let batches: Vec<RecordBatch> = reader.build().unwrap().map(Result::unwrap).collect();
        let mut writer = arrow::json::ArrayWriter::new(Vec::new());
        writer
            .write_batches(&batches.iter().collect::<Vec<_>>())
            .and_then(|()| writer.finish())
            .unwrap();
        serde_json::from_slice(&writer.into_inner()).unwrap()
    }
}

fn of_kind<'a>(actions: &'a [Value], kind: &str) -> Vec<&'a Value> {
    actions.iter().filter_map(|action| action.get(kind)).collect()
}

#[tokio::test]
async fn a_checkpoint_holds_the_whole_state_through_the_next_checkpoint() {
    let table = Table::create(numbers().with_property("delta.enableDeletionVectors", "true")).await;
    let foreign = json!({"path": "f", "partitionValues": {"p": "9"}, "size": 7, "modificationTime": 1, "dataChange": false,
        "baseRowId": 5, "defaultRowCommitVersion": 1, "tags": {"a": "b"}, "clusteringProvider": "liquid"});
    let domain = |name, removed| json!({"domainMetadata": {"domain": name, "configuration": "{}", "removed": removed}});

    let actions = [json!({"add": foreign}), domain("kept", false), domain("gone", true)];
    table
        .write(&format!("{:020}.json", 1), actions.map(|action| format!("{action}\n")).concat())
        .await;
    table.run("ONCE job: VALUES (1, 1), (2, 1), (3, 2)").await;
    table.run("REPLACE p = 2: VALUES (4, 2)").await;
    table.world.advance(8 * DAY);
    table.run("REPLACE n = 1 AND p = 1: VALUES (1, 1)").await;
    table.latest().await.checkpoint().await.unwrap();
    table.run("REPLACE n = 4 AND p = 2: VALUES (4, 2)").await;
    table.latest().await.checkpoint().await.unwrap();

    let actions = table.checkpoint(5).await;
    let adds = of_kind(&actions, "add");
    assert_eq!((adds.len(), adds[0]), (4, &foreign));
    assert_eq!(
        adds.iter()
            .filter_map(|add| add.get("deletionVector"))
            .map(|vector| &vector["cardinality"])
            .collect::<Vec<_>>(),
        [1]
    );
    // Each REPLACE made one tombstone, and the first has expired. One of the other two is for a
    // file that is still live, but now has a deletion vector.
    let removes = of_kind(&actions, "remove");
    assert_eq!(removes.len(), 2);
    assert!(
        removes.iter().all(|remove| remove.get("deletionVector").is_none()
            && remove["extendedFileMetadata"] == true)
    );
    assert_eq!(of_kind(&actions, "domainMetadata"), [&domain("kept", false)["domainMetadata"]]);
    assert_eq!(table.latest().await.app_version("job").await.unwrap(), Some(1));
    assert_eq!(actions.len(), 10);
    assert_eq!(
        table.json("_last_checkpoint").await,
        json!({"version": 5, "size": 10, "numOfAddFiles": 4})
    );
}

#[tokio::test]
async fn statistics_keep_their_values_between_their_two_forms() {
    let table =
        Table::create(numbers().with_property("delta.checkpoint.writeStatsAsJson", "false")).await;
    table.run("APPEND: VALUES (9007199254740993, 1)").await;
    table.latest().await.checkpoint().await.unwrap();
    let stats = json!({"numRecords": 1, "minValues": {"n": 9007199254740993_i64}, "maxValues": {"n": 9007199254740993_i64}, "nullCount": {"n": 0}});
    let actions = table.checkpoint(1).await;
    let add = of_kind(&actions, "add")[0];
    assert_eq!(
        (add.get("stats"), &add["stats_parsed"], &add["partitionValues_parsed"]),
        (None, &stats, &json!({"p": 1}))
    );

    table.run("SET delta.checkpoint.writeStatsAsJson: true").await;
    table.latest().await.checkpoint().await.unwrap();
    assert_eq!(of_kind(&table.checkpoint(2).await, "add")[0]["stats"], stats.to_string());
}

#[tokio::test]
async fn a_checkpoint_does_not_land_in_a_table_that_took_its_tables_place() {
    let table = Table::create(numbers()).await;
    table.run("APPEND: VALUES (1, 1)").await;
    let dropped = table.latest().await;
    let warehouse =
        TableStore::new(Arc::new(table.world.clone()), "memory:///".parse().unwrap()).unwrap();
    delta_log::delete_folder(&warehouse, "t").await.unwrap();
    DeltaWrite::create(table.store.clone(), numbers()).unwrap().execute_empty().await.unwrap();
    table.run("APPEND: VALUES (2, 2)").await;
    dropped.checkpoint().await.unwrap();
    assert_eq!(table.names(&[]).await, [".json", "1.json"]);
}

#[tokio::test]
async fn the_hint_never_moves_backwards() {
    let table = Table::create(numbers()).await;
    let old = table.latest().await;
    table.run("APPEND: VALUES (1, 1)").await;
    table.latest().await.checkpoint().await.unwrap();
    old.checkpoint().await.unwrap();
    assert_eq!(table.json("_last_checkpoint").await["version"], 1);
}

#[tokio::test]
async fn clean_up_keeps_the_newest_expired_checkpoint_and_all_after_it() {
    for times in ["false", "true"] {
        let table =
            Table::create(numbers().with_property("delta.enableInCommitTimestamps", times)).await;
        for version in 1..=20 {
            if version == 16 {
                assert_eq!(table.names(&[]).await[0], ".json");
                table.world.advance(31 * DAY);
            }
            table.run("APPEND: VALUES (1, 1)").await;
        }
        let names = table.names(&[]).await;
        assert_eq!(names[..3], ["10.checkpoint.parquet", "10.json", "11.json"]);
        assert_eq!(
            names[names.len() - 3..],
            ["20.checkpoint.parquet", "20.json", "_last_checkpoint"]
        );
        assert_eq!(
            Snapshot::at_version(&table.store, 10).await.unwrap().files(None).await.unwrap().len(),
            10
        );
    }
}

#[tokio::test]
async fn clean_up_does_not_rest_on_a_damaged_checkpoint() {
    let table = Table::create(numbers()).await;
    table.run("APPEND: VALUES (1, 1)").await;
    table.write(&format!("{:020}.checkpoint.parquet", 1), "torn".to_owned()).await;
    table.world.advance(31 * DAY);
    let report = run(&table.latest().await, "SET delta.checkpointInterval: 3").await;
    let report = report.and(run(&table.latest().await, "APPEND: VALUES (2, 1)").await).unwrap();
    assert_eq!(report.version, Some(3));
    assert!(report.maintenance_error.unwrap().contains("1.checkpoint.parquet` is damaged"));
    assert_eq!(table.names(&[]).await[0], ".json");
}

#[tokio::test]
async fn a_sidecar_goes_with_its_checkpoint() {
    let definition = numbers()
        .with_property("delta.checkpointPolicy", "v2")
        .with_property("delta.checkpointInterval", "1");
    let table = Table::create(definition).await;
    table.run("APPEND: VALUES (1, 1)").await;
    table.run("APPEND: VALUES (2, 1)").await;
    table.world.advance(31 * DAY);
    table.run("APPEND: VALUES (3, 1)").await;
    let versions: Vec<_> =
        table.names(&["_sidecars"]).await.iter().map(|name| name[..1].to_owned()).collect();
    assert_eq!(versions, ["2", "3"]);
    assert_eq!(
        Snapshot::at_version(&table.store, 2).await.unwrap().files(None).await.unwrap().len(),
        2
    );
}

#[tokio::test]
async fn checksums_go_on_where_the_table_has_them() {
    let table = Table::create(numbers()).await;
    table.run("APPEND: VALUES (1, 1), (2, 2)").await;
    assert_eq!(table.read(&format!("{:020}.crc", 1)).await, None);
    table.write(&format!("{:020}.crc", 0), "{}".to_owned()).await;
    for (version, statement) in [(2, "APPEND: VALUES (3, 3)"), (3, "REPLACE p < 3: VALUES (4, 1)")]
    {
        table.run(statement).await;
        let checksum = table.json(&format!("{version:020}.crc")).await;
        let files = table.latest().await.files(None).await.unwrap();
        assert_eq!(
            (&checksum["numFiles"], &checksum["tableSizeBytes"]),
            (&json!(files.len()), &json!(files.bytes()))
        );
    }
}
