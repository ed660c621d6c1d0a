//! Tests the ways to register Delta tables in a `SessionContext`.

use std::fs;
use std::sync::Arc;

use datafusion::prelude::SessionContext;
use delta_provider::delta_log::{DataType, Field, TableDefinition};
use delta_provider::{DeltaSchema, DeltaTable, DeltaTableFactory, DeltaWrite};
use object_store::memory::InMemory;
use object_store::{ObjectStore, ObjectStoreExt};
use serde_json::json;

use crate::fixture::{Fixture, assert_mentions, field, id_table_actions, metadata, query, with};
use crate::log_replay::three_commits;

#[tokio::test]
async fn a_table_follows_its_log_and_reads_only_new_commits() {
    let mut table = three_commits();
    let context = table.context().await.unwrap();
    fs::write(table.log_path(1, "json"), "would fail if it were read again").unwrap();
    table.commit(&[table.ids("4.parquet", [4])]);
    assert_eq!(query(&context, "SELECT sum(id) FROM t").await.unwrap(), "10");
    table.commit(&[metadata(&[field("id", "long"), field("x", "long")], &[], json!({}))]);
    assert_mentions(
        &query(&context, "SELECT * FROM t").await.unwrap_err(),
        &["schema has changed"],
    );
}

#[tokio::test]
async fn one_statement_sees_one_version() {
    let mut table = three_commits();
    let context = table.context().await.unwrap();
    let statement = context.sql("SELECT count(*) FROM t").await.unwrap();
    let before = statement.clone().collect().await.unwrap();
    table.commit(&[table.ids("4.parquet", [4])]);
    assert_eq!(statement.collect().await.unwrap(), before);
    assert_eq!(query(&context, "SELECT count(*) FROM t").await.unwrap(), "4");
}

#[tokio::test]
async fn a_table_that_is_dropped_and_made_again_is_noticed() {
    for new_version in [1, 3, 5] {
        let table = three_commits();
        let context = table.context().await.unwrap();
        fs::remove_dir_all(table.root().join("_delta_log")).unwrap();
        table.write_lines(0, "json", &id_table_actions());
        for version in 1..=new_version {
            table.write_lines(version, "json", &[table.ids("another.parquet", [100])]);
        }
        assert_eq!(query(&context, "SELECT id FROM t").await.unwrap(), "100");
    }
}

#[tokio::test]
async fn tables_in_the_callers_stores_stay_apart() {
    let context = SessionContext::new();
    for (name, location) in
        [("a", "s3://bucket/lake/t"), ("b", "s3://bucket/lake/t"), ("c", "a b/t")]
    {
        let builder = DeltaTable::builder(location).with_store(Arc::new(InMemory::new()));
        let definition = TableDefinition::new(vec![Field::new("name", DataType::String)]);
        DeltaWrite::create(builder.table_store().unwrap(), definition)
            .unwrap()
            .execute_empty()
            .await
            .unwrap();
        context.register_table(name, Arc::new(builder.open().await.unwrap())).unwrap();
        assert_eq!(
            query(&context, &format!("INSERT INTO {name} VALUES ('{name}')")).await.unwrap(),
            "1"
        );
    }
    assert_eq!(query(&context, "SELECT * FROM a, b, c").await.unwrap(), "a b c");
}

#[tokio::test]
async fn the_factory_uses_the_sessions_stores() {
    let mut table = three_commits();
    let bucket = Arc::new(InMemory::new());
    table.commit(&[with(&table.ids("far.parquet", [4]), "path", "s3://bucket/data/far.parquet")]);
    bucket
        .put(&"data/far.parquet".into(), fs::read(table.path("far.parquet")).unwrap().into())
        .await
        .unwrap();
    let context = SessionContext::new();
    context.register_object_store(&"s3://bucket".parse().unwrap(), bucket as Arc<dyn ObjectStore>);
    DeltaTableFactory::register(&context);

    let create = |head: &str, options: &str| {
        format!(
            "CREATE EXTERNAL TABLE {head} STORED AS DELTA LOCATION '{}' {options}",
            table.location()
        )
    };
    query(&context, &create("now", "")).await.unwrap();
    query(&context, &create("old", "OPTIONS ('version' '1')")).await.unwrap();
    assert_eq!(
        query(&context, "SELECT (SELECT sum(id) FROM now), (SELECT sum(id) FROM old)")
            .await
            .unwrap(),
        "10 1"
    );
    for (sql, message) in [
        (create("x", "OPTIONS ('verison' '1')"), "unknown option `verison`"),
        (create("x", "OPTIONS ('timestamp' '1999-01-01')"), "out of range"),
        (create("x (id INT)", ""), "give only LOCATION"),
        ("INSERT INTO old VALUES (1)".to_owned(), "cannot be written to"),
        ("REPLACE INTO now VALUES (1)".to_owned(), "no key to replace rows by"),
        (
            "CREATE EXTERNAL TABLE x STORED AS DELTA LOCATION 'gs://other/t'".to_owned(),
            "needs an object store",
        ),
        (
            "CREATE EXTERNAL TABLE x STORED AS DELTA LOCATION 'dbfs:/mnt/t'".to_owned(),
            "needs an object store",
        ),
    ] {
        assert_mentions(&query(&context, &sql).await.unwrap_err(), &[message]);
    }
}

#[tokio::test]
async fn a_folder_is_a_schema() {
    let lake = Fixture::empty();
    let table = three_commits();
    let context = SessionContext::new();
    let schema = Arc::new(DeltaSchema::new(lake.root()));
    context.catalog("datafusion").unwrap().register_schema("lake", schema.clone()).unwrap();
    assert_mentions(
        &query(&context, "SELECT * FROM lake.events").await.unwrap_err(),
        &["not found"],
    );

    fs::rename(table.root(), lake.path("Events")).unwrap();
    fs::write(lake.path("notes/readme.txt"), "").unwrap();
    assert_eq!(query(&context, "INSERT INTO lake.events VALUES (4)").await.unwrap(), "1");
    assert_eq!(query(&context, "SELECT sum(id) FROM lake.events").await.unwrap(), "10");
    assert_eq!(datafusion::catalog::SchemaProvider::table_names(schema.as_ref()), ["Events"]);
    assert_eq!(schema.locate("notes/../Events"), None);
}

#[tokio::test]
async fn a_filter_above_an_outer_join_stays_with_its_own_table() {
    let table = three_commits();
    let context = table.context().await.unwrap();
    // The larger input comes first, so that DataFusion swaps the join's inputs.
    let unmatched = "SELECT t.id FROM (VALUES (1), (7), (8), (9), (10), (11), (12), (13)) AS v(id)
        RIGHT JOIN t ON v.id = t.id WHERE v.id IS NULL ORDER BY 1";
    assert_eq!(query(&context, unmatched).await.unwrap(), "2; 3");
}
