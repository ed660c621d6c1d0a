//! Delta tables in a plain DataFusion context: `cargo run --example embed`

use std::sync::Arc;

use datafusion::prelude::SessionContext;
use delta_provider::delta_log::{DataType, Field, TableDefinition, TableStore};
use delta_provider::{DeltaSchema, DeltaTable, DeltaWrite};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let lake = tempfile::tempdir()?;
    let path = lake.path().join("cities").display().to_string();
    let columns = vec![Field::new("name", DataType::String), Field::new("people", DataType::Long)];
    DeltaWrite::create(TableStore::local(&path)?, TableDefinition::new(columns))?
        .execute_empty()
        .await?;

    // One table, which follows its log.
    let context = SessionContext::new();
    delta_provider::install(&context)?;
    context.register_table("cities", Arc::new(DeltaTable::open(&path).await?))?;
    context.sql("INSERT INTO cities VALUES ('Wien', 2000000)").await?.collect().await?;
    context.sql("INSERT INTO cities VALUES ('Graz', 300000)").await?.collect().await?;
    context.sql("SELECT * FROM cities WHERE people > 1000000").await?.show().await?;

    // The same table as it was.
    let earlier = DeltaTable::builder(&path).with_version(1).open().await?;
    context.read_table(Arc::new(earlier))?.show().await?;

    // Registered from SQL.
    let location = path.replace('\'', "''");
    context
        .sql(&format!(
            "CREATE EXTERNAL TABLE v2 STORED AS DELTA LOCATION '{location}' OPTIONS ('version' '2')"
        ))
        .await?;
    context.sql("SELECT count(*) FROM v2").await?.show().await?;

    // Every table in a folder.
    let catalog = context.catalog("datafusion").ok_or("the default catalog is missing")?;
    catalog.register_schema("lake", Arc::new(DeltaSchema::new(lake.path())))?;
    context.sql("SELECT name FROM lake.cities ORDER BY name").await?.show().await?;
    Ok(())
}
