//! Times statements on generated tables: `cargo bench --bench statements [-- FILTER]`
//!
//! Every run uses a new session, so it reads the Delta log again. The filter `parquet` compares our
//! encoder and decoder with the Parquet crate's.

use std::error::Error;
use std::path::Path;
use std::time::{Duration, Instant};

use delta_engine::{Output, Session};
use serde_json::json;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

const USE_PARQUET_CRATE: &str = "DELTA_SQL_USE_PARQUET_CRATE";
const RUNS: usize = 5;
const COMMITS: u64 = 10_000;
const FILES_PER_COMMIT: u64 = 10;

const EVENTS: &str = "CREATE TABLE events TBLPROPERTIES ('delta.targetFileSize' = '8mb') AS
    SELECT id, pmod(xxhash64(id), 100000) AS user_id, CAST(id % 10000 * 0.01 AS DECIMAL(9, 2)) AS amount,
        'page/' || (id % 5000) AS url
    FROM range(10000000)";

/// The name and SQL of each benchmark. `{run}` in the SQL is replaced with the number of the run.
const STATEMENTS: [(&str, &str); 12] = [
    ("copy", "CREATE TABLE copy_{run} AS SELECT * FROM events"),
    ("count", "SELECT count(*) FROM events"),
    ("aggregate", "SELECT url, sum(amount) FROM events GROUP BY url"),
    ("filter_by_statistics", "SELECT * FROM events WHERE id = 7654321"),
    ("filter_by_row", "SELECT * FROM events WHERE user_id = 7"),
    ("top_k", "SELECT * FROM events ORDER BY id DESC LIMIT 10"),
    ("join", "SELECT sum(amount) FROM events JOIN range(5000000, 5001000) USING (id)"),
    (
        "parquet_encode",
        "CREATE TABLE encoded_{run} AS SELECT id, id % 5000 AS n FROM range(10000000)",
    ),
    ("parquet_decode", "SELECT sum(user_id), sum(amount), max(length(url)) FROM events"),
    ("log_replay", "DESCRIBE DETAIL long_log"),
    ("pruning_in_commits", "SELECT count(*) FROM long_log WHERE id = -1"),
    ("pruning_in_checkpoint", "SELECT count(*) FROM condensed WHERE id = -1"),
];

#[tokio::main]
async fn main() -> Outcome {
    let filter =
        std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    let scratch = tempfile::tempdir()?;
    let warehouse = scratch.path();
    time(warehouse, EVENTS).await?;
    for table in ["long_log", "condensed"] {
        time(warehouse, &format!("CREATE TABLE {table} (id BIGINT)")).await?;
        write_commits(&warehouse.join(table).join("_delta_log"))?;
    }
    time(warehouse, "CHECKPOINT condensed").await?;

    for (name, sql) in STATEMENTS.iter().filter(|(name, _)| name.contains(&filter)) {
        let mut times = Vec::new();
        for run in 0..RUNS {
            times.push(time(warehouse, &sql.replace("{run}", &run.to_string())).await?);
        }
        times.sort();
        println!("{name:<22}{:>9.1} ms", times[RUNS / 2].as_secs_f64() * 1e3);
    }
    // The comparison needs a second process, since a process reads `USE_PARQUET_CRATE` only once.
    if filter.starts_with("parquet") && std::env::var_os(USE_PARQUET_CRATE).is_none() {
        println!("With the Parquet crate:");
        let mut again = std::process::Command::new(std::env::current_exe()?);
        if !again.arg(filter).env(USE_PARQUET_CRATE, "true").status()?.success() {
            return Err("the run with the Parquet crate failed".into());
        }
    }
    Ok(())
}

async fn time(warehouse: &Path, sql: &str) -> Outcome<Duration> {
    let start = Instant::now();
    if let Output::Rows(rows) = Session::builder(warehouse).build()?.execute(sql).await? {
        rows.collect().await?;
    }
    Ok(start.elapsed())
}

/// Writes a long Delta log. The data files that it adds do not exist, so a query succeeds only if
/// it skips them all.
fn write_commits(log: &Path) -> Outcome {
    for version in 1..=COMMITS {
        let adds = (version * FILES_PER_COMMIT..(version + 1) * FILES_PER_COMMIT).map(|id| {
            let stats = json!({"numRecords": 1, "minValues": {"id": id}, "maxValues": {"id": id}});
            let add =
                json!({"path": format!("{id}.parquet"), "size": 1, "stats": stats.to_string()});
            format!("{}\n", json!({"add": add}))
        });
        std::fs::write(log.join(format!("{version:020}.json")), adds.collect::<String>())?;
    }
    Ok(())
}
