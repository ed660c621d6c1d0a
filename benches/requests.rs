//! Counts the requests and times the statements on a store with 30 ms of latency per request:
//! `cargo bench --bench requests`

#[path = "../crates/delta-provider/tests/provider/counting_store.rs"]
mod counting_store;

use std::collections::BTreeMap;
use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, Instant};

use counting_store::CountingStore;
use datafusion::prelude::SessionContext;
use delta_provider::delta_log::{DataType, Field, TableDefinition};
use delta_provider::{DeltaTable, DeltaWrite};

const FILES: u64 = 1000;

const STATEMENTS: [(&str, &str); 4] = [
    ("point query", "SELECT * FROM t WHERE id = 77777"),
    ("the same again", "SELECT * FROM t WHERE id = 77777"),
    ("scan of all files", "SELECT sum(id) FROM t"),
    ("commit of one row", "INSERT INTO t VALUES (-1)"),
];

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let store = Arc::new(CountingStore::new());
    let table = || DeltaTable::builder("s3://bucket/t").with_store(Arc::clone(&store) as _);
    let definition = TableDefinition::new(vec![Field::new("id", DataType::Long)]);
    DeltaWrite::create(table().table_store()?, definition)?.execute_empty().await?;
    let context = SessionContext::new();
    context.register_table("writing", Arc::new(table().open().await?))?;
    for first in (0..FILES).map(|file| file * 100) {
        context
            .sql(&format!("INSERT INTO writing SELECT * FROM range({first}, {first} + 100)"))
            .await?
            .collect()
            .await?;
    }
    store.set_delay(Duration::from_millis(30));
    store.take();

    let report = |name: &str, start: Instant| {
        let (requests, at_once) = store.take();
        let mut counts = BTreeMap::new();
        for request in &requests {
            let target = if request.contains("_delta_log") { "log" } else { "data" };
            *counts.entry((target, request.split(' ').next().unwrap_or_default())).or_insert(0) +=
                1;
        }
        let counts: Vec<_> = counts
            .iter()
            .map(|((target, method), count)| format!("{count} {method} {target}"))
            .collect();
        println!(
            "{name:<20}{:>6} ms  {}; up to {at_once} reads at once",
            start.elapsed().as_millis(),
            counts.join(", ")
        );
    };
    let start = Instant::now();
    context.register_table("t", Arc::new(table().open().await?))?;
    report("opening", start);
    for (name, sql) in STATEMENTS {
        let start = Instant::now();
        context.sql(sql).await?.collect().await?;
        report(name, start);
    }
    Ok(())
}
