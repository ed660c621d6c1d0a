//! Delta tables in a plain DataFusion context: `cargo run --example embed`

use std::sync::Arc;

use datafusion::prelude::{SessionContext, col, lit};
use delta_provider::delta_log::{
    self, DataType, Field, NewCommit, PostCommitHook, TableDefinition, TableStore,
};
use delta_provider::{DeltaSchema, DeltaTable, DeltaWrite};

#[derive(Debug)]
struct Announce;

#[async_trait::async_trait]
impl PostCommitHook for Announce {
    fn name(&self) -> &'static str {
        "announce"
    }

    async fn run(&self, commit: &NewCommit<'_>) -> delta_log::Result<()> {
        println!("{} is at version {}", commit.table(), commit.version());
        Ok(())
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let lake = tempfile::tempdir()?;
    let path = lake.path().join("cities").display().to_string();
    let columns = vec![Field::new("name", DataType::String), Field::new("people", DataType::Long)];
    DeltaWrite::create(TableStore::local(&path)?, TableDefinition::new(columns))?
        .execute_empty()
        .await?;

    // Register one table. Each statement reads its newest version.
    let context = SessionContext::new();
    delta_provider::install(&context)?;
    let table = DeltaTable::open(&path).await?;
    context.register_table("cities", Arc::new(table.clone()))?;
    context.sql("INSERT INTO cities VALUES ('Wien', 2000000)").await?.collect().await?;
    context.sql("INSERT INTO cities VALUES ('Graz', 300000)").await?.collect().await?;
    context.sql("SELECT * FROM cities WHERE people > 1000000").await?.show().await?;

    // Change the table from Rust. Each operation is one commit on the newest version.
    let grown = table.update().set("people", col("people") + lit(5000));
    grown.filter(col("name").eq(lit("Graz"))).execute(&context).await?;
    let news = context.sql("SELECT 'Linz' AS name, 210000 AS people").await?;
    table
        .merge(news, col("target.name").eq(col("source.name")))
        .when_matched_update_all(None)
        .when_not_matched_insert_all(None)
        .execute(&context)
        .await?;

    // Make two changes in one commit. The delete runs on a preview of the staged write.
    let villages = context.sql("SELECT 'Hallstatt' AS name, 700 AS people").await?;
    let written = table.write(villages).stage(&context).await?;
    let preview = DeltaTable::from_snapshot(written.preview().await?);
    let deleted = preview.delete().filter(col("people").lt(lit(250_000))).stage(&context).await?;
    let report = written.then(deleted)?.commit().await?;
    println!("Version {:?} deleted {} rows.", report.version, report.rows_deleted);

    table.optimize().execute(&context).await?;
    table.vacuum().execute().await?;

    // Run a hook after each commit.
    let table = DeltaTable::builder(&path).with_hook(Arc::new(Announce)).open().await?;
    table.delete().filter(col("name").eq(lit("Graz"))).execute(&context).await?;

    // Time travel: read the table as of version 1.
    let earlier = DeltaTable::builder(&path).with_version(1).open().await?;
    context.read_table(Arc::new(earlier))?.show().await?;

    // Register a version of the table from SQL.
    let location = path.replace('\'', "''");
    context
        .sql(&format!(
            "CREATE EXTERNAL TABLE v2 STORED AS DELTA LOCATION '{location}' OPTIONS ('version' '2')"
        ))
        .await?;
    context.sql("SELECT count(*) FROM v2").await?.show().await?;

    // Register every table in a folder as a schema.
    let catalog = context.catalog("datafusion").ok_or("the default catalog is missing")?;
    catalog.register_schema("lake", Arc::new(DeltaSchema::new(lake.path())))?;
    context.sql("SELECT name FROM lake.cities ORDER BY name").await?.show().await?;
    Ok(())
}
