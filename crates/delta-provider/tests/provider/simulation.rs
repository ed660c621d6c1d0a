//! Simulates concurrent writers on one table over a faulty store. Checks that the outcome reported
//! to each writer agrees with the table's final content.
//!
//! `SIMULATION_SEEDS=0..5000` runs more seeds, and `SIMULATION_SEEDS=7..8` repeats one.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use datafusion::error::DataFusionError;
use datafusion::prelude::{SessionConfig, SessionContext, col, lit};
use delta_provider::delta_log::{
    Changes, DataType, Environment, ErrorKind, Field, Operation, Snapshot, TableChange,
    TableDefinition, TableStore, Transaction, VacuumOptions,
};
use delta_provider::{
    Assignment, DeltaOptimize, DeltaTable, DeltaWrite, Error, Merge, MergeAction, ReadLog,
};
use object_store::ObjectStoreExt;

use crate::faulty_store::World;
use crate::fixture::query;

const WRITERS: i64 = 4;
const STEPS: i64 = 8;

/// The table's retention for deleted files. The clock jumps past it halfway through the writers'
/// steps, so that files removed in the first half expire.
const RETENTION: Duration = Duration::from_secs(3600);

/// Files that VACUUM must keep: beside the table, in a hidden folder, and in a nested table.
const NEIGHBOURS: [&str; 5] = [
    "t.parquet",
    "t2/a.parquet",
    "t/_tmp/a.parquet",
    "t/inner/a.parquet",
    "t/inner/_delta_log/00000000000000000000.json",
];

/// The key of the counter row, which writers read and increment.
const COUNTER: i64 = -1;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Step {
    Append,
    /// An idempotent append, retried with the same application version until it is acknowledged.
    AppendOnce,
    Increment(Way),
    Alter,
    Checkpoint,
    Optimize,
    /// ZORDER BY, or on a clustered table OPTIMIZE FULL.
    Order,
    /// Sets the table's clustering keys. Does nothing on a partitioned table, which cannot be
    /// clustered.
    ClusterBy,
    Purge,
    Vacuum,
    /// Discards the table's history, and deletes every file that is not live.
    Erase,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Way {
    ReplaceWhere,
    Update,
    Merge,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Outcome {
    Committed(Option<u64>),
    Failed,
    Unknown,
}

pub(crate) fn outcome(result: Result<Option<u64>, Error>, erases: bool) -> Outcome {
    let Err(error) = result else { return Outcome::Committed(result.ok().flatten()) };
    let error = DataFusionError::from(error);
    let DataFusionError::External(cause) = error.find_root() else { panic!("{error}") };
    match cause.downcast_ref() {
        Some(Error::Log(cause)) => match cause.kind() {
            ErrorKind::CommitUnknown => Outcome::Unknown,
            ErrorKind::Conflict | ErrorKind::Storage => Outcome::Failed,
            // With a log retention of zero, clean-up can delete log files that a slow reader needs.
            ErrorKind::MissingFile if cause.to_string().contains("_delta_log") => Outcome::Failed,
            // ERASE deletes files and versions that other writers may still be using.
            ErrorKind::MissingFile | ErrorKind::OutOfRange if erases => Outcome::Failed,
            ErrorKind::InvalidInput
                if erases
                    && ["so nothing is deleted", "is not complete"]
                        .iter()
                        .any(|text| cause.to_string().contains(text)) =>
            {
                Outcome::Failed
            }
            _ => panic!("{error}"),
        },
        _ => panic!("{error}"),
    }
}

fn context_of(snapshot: &Snapshot, reads: &ReadLog) -> SessionContext {
    let context = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(1));
    let table = DeltaTable::from_snapshot(snapshot.clone()).with_read_log(reads.clone());
    context.register_table("t", Arc::new(table)).unwrap();
    context
}

fn keys(names: &[&str]) -> Vec<Vec<String>> {
    names.iter().map(|name| vec![(*name).to_owned()]).collect()
}

async fn take_step(step: Step, key: i64, seen: &mut Snapshot) -> Result<Option<u64>, Error> {
    *seen = seen.refresh().await?;
    let reads = ReadLog::default();
    let context = context_of(seen, &reads);
    let append = || DeltaWrite::append(seen).map(|write| write.with_read_log(reads.clone()));
    let two_rows = format!("SELECT {key} AS key, 1 AS n, value AS p FROM range(2)");
    let (write, rows) = match step {
        Step::Append => (append()?, two_rows),
        Step::AppendOnce => {
            (append()?.with_app_version(format!("writer {}", key / STEPS), key), two_rows)
        }
        Step::Increment(Way::Update) => {
            let set = vec![Assignment::new(["n"], col("n") + lit(1))];
            return Ok(append()?
                .change_rows()?
                .update(&context.state(), col("key").eq(lit(COUNTER)), set)
                .await?
                .version);
        }
        Step::Increment(Way::Merge) => {
            let change = append()?.change_rows()?;
            let source = format!("SELECT {COUNTER} AS wanted");
            let merge = Merge::new(
                change.rows("t")?,
                context.sql(&source).await?.into_unoptimized_plan(),
                col("key").eq(col("wanted")),
            )
            .when_matched(
                None,
                MergeAction::Update(vec![Assignment::new(["n"], col("n") + lit(1))]),
            );
            return Ok(change.merge(&context.state(), merge).await?.version);
        }
        Step::Increment(Way::ReplaceWhere) => (
            append()?.replace_where(format!("key = {COUNTER}"))?,
            format!("SELECT key, n + 1 AS n, p FROM t WHERE key = {COUNTER}"),
        ),
        Step::Alter => {
            let transaction = Transaction::new(seen)?
                .alter([TableChange::SetProperty(format!("set by {key}"), "1".to_owned())])?;
            return Ok(transaction
                .commit(&Operation::new("SET"), &Changes::default())
                .await?
                .map(|commit| commit.version));
        }
        Step::Optimize => {
            return Ok(DeltaOptimize::new(seen).await?.execute(context.task_ctx()).await?.version);
        }
        Step::Order => {
            let optimize = DeltaOptimize::new(seen).await?;
            let optimize = if seen.clustering_keys().await?.is_empty() {
                optimize.zorder_by(&keys(&["key", "n"]))?
            } else {
                optimize.full()?
            };
            return Ok(optimize.execute(context.task_ctx()).await?.version);
        }
        Step::ClusterBy if !seen.schema().partition_columns().is_empty() => return Ok(None),
        Step::ClusterBy => {
            let keys = keys(&["n", "key", "p"][..(key % 4) as usize]);
            let transaction = Transaction::new(seen)?.cluster_by(&keys)?;
            let changes = Changes::default();
            let committed = transaction.commit(&Operation::new("CLUSTER BY"), &changes).await?;
            return Ok(committed.map(|commit| commit.version));
        }
        Step::Purge => {
            return Ok(DeltaOptimize::new(seen)
                .await?
                .purge()
                .execute(context.task_ctx())
                .await?
                .version);
        }
        Step::Vacuum => {
            let mut options = VacuumOptions::default();
            options.is_lite = key % 3 == 0;
            return Ok(seen.plan_vacuum(&options).await?.execute().await?);
        }
        Step::Erase => {
            DeltaOptimize::new(seen).await?.purge().execute(context.task_ctx()).await?;
            let erasure = seen.refresh().await?.plan_erasure().await?;
            return Ok(Some(erasure.execute(&Operation::new("ERASE")).await?.version()));
        }
        Step::Checkpoint => return Ok(seen.checkpoint().await.map(|_| None)?),
    };
    let rows = context.sql(&rows).await?.create_physical_plan().await?;
    Ok(write.execute(rows, context.task_ctx()).await?.version)
}

async fn writer(
    world: World,
    mut seen: Snapshot,
    keys: std::ops::Range<i64>,
    erases: bool,
) -> Vec<(i64, Step, Outcome)> {
    let mut steps = Vec::new();
    for key in keys {
        let step = match world.below(if erases { 22 } else { 20 }) {
            0..4 => Step::Append,
            4..6 => Step::AppendOnce,
            6..10 => Step::Increment(
                [Way::ReplaceWhere, Way::Update, Way::Merge][world.below(3) as usize],
            ),
            10 => Step::Alter,
            11 => Step::Checkpoint,
            12..14 => Step::Optimize,
            14 => Step::Order,
            15 => Step::ClusterBy,
            16 => Step::Purge,
            17..20 => Step::Vacuum,
            _ => Step::Erase,
        };
        let mut result = outcome(take_step(step, key, &mut seen).await, erases);
        while step == Step::AppendOnce && !matches!(result, Outcome::Committed(_)) {
            result = outcome(take_step(step, key, &mut seen).await, erases);
        }
        steps.push((key, step, result));
    }
    steps
}

async fn create(world: &World) -> Snapshot {
    let table = world.table();
    let columns = ["key", "n", "p"].map(|name| Field::new(name, DataType::Long));
    let definition = TableDefinition::new(columns.into()).with_property(
        "delta.deletedFileRetentionDuration",
        format!("{} seconds", RETENTION.as_secs()),
    );
    let mut definition = match world.below(3) {
        0 => definition,
        1 => definition.partitioned_by(["p"]),
        _ => definition.clustered_by(keys(&["key"])),
    };
    for (key, choices) in [
        ("delta.checkpointInterval", ["2", "5"]),
        ("delta.checkpointPolicy", ["classic", "v2"]),
        ("delta.logRetentionDuration", ["0 seconds", "30 days"]),
        ("delta.isolationLevel", ["Serializable", "WriteSerializable"]),
        ("delta.enableInCommitTimestamps", ["false", "true"]),
        ("delta.enableDeletionVectors", ["false", "true"]),
        ("delta.enableChangeDataFeed", ["false", "true"]),
        ("delta.targetFileSize", ["2000", "64mb"]),
    ] {
        definition = definition.with_property(key, choices[world.below(2) as usize]);
    }
    let context = SessionContext::new();
    let rows = format!("SELECT {COUNTER} - value AS key, 0 AS n, 0 AS p FROM range(2)");
    let rows = context.sql(&rows).await.unwrap().execute_stream().await.unwrap();
    DeltaWrite::create(table.clone(), definition)
        .unwrap()
        .execute_stream(rows, context.task_ctx())
        .await
        .unwrap();
    Snapshot::latest(&table).await.unwrap()
}

/// Vacuums with zero retention, twice with faults and once without, and checks that no unused file
/// is left.
async fn vacuum(world: &World, table: &TableStore) {
    let mut options = VacuumOptions::default();
    (options.retention, options.allows_short_retention) = (Some(Duration::ZERO), true);
    let plan = async || Snapshot::latest(table).await?.plan_vacuum(&options).await;
    for fault_rate in [5, 5, 0] {
        world.set_fault_rate(fault_rate);
        let vacuumed = async { plan().await?.execute().await }.await;
        assert!(fault_rate > 0 || vacuumed.is_ok(), "{vacuumed:?}");
        world.sleep(Duration::from_secs(2)).await;
    }
    let left = plan().await.unwrap();
    assert_eq!((left.expired.len(), left.kept_files), (0, 0));
}

async fn rows_at(table: &TableStore, version: u64) -> Result<String, DataFusionError> {
    let snapshot = Snapshot::at_version(table, version).await.map_err(Error::from)?;
    query(&context_of(&snapshot, &ReadLog::default()), "SELECT * FROM t ORDER BY key, n, p").await
}

/// Checks that each version from `retained` on can be read, unless it was erased or cleaned from
/// the log. Also checks that only appends and increments changed any rows.
async fn check_history(
    seed: u64,
    table: &TableStore,
    retained: u64,
    steps: &[(i64, Step, Outcome)],
) {
    let latest = Snapshot::latest(table).await.unwrap();
    let mut before = None;
    let erased = latest.metadata().properties.get("delta-sql.erasedBefore");
    for version in
        retained.max(erased.map_or(0, |version| version.parse().unwrap()))..=latest.version()
    {
        if Snapshot::at_version(table, version)
            .await
            .is_err_and(|error| error.kind() == ErrorKind::OutOfRange)
        {
            continue;
        }
        let rows = rows_at(table, version)
            .await
            .unwrap_or_else(|error| panic!("seed {seed}: version {version}: {error}"));
        let step = steps.iter().find(|(.., outcome)| *outcome == Outcome::Committed(Some(version)));
        if let (Some(before), Some((_, step, _))) = (&before, step)
            && !matches!(step, Step::Append | Step::AppendOnce | Step::Increment(_))
        {
            assert_eq!(
                *before, rows,
                "seed {seed}: {step:?} changed the rows in version {version}"
            );
        }
        before = Some(rows);
    }
}

async fn run(seed: u64) -> Vec<(i64, Step, Outcome)> {
    let world = World::new(seed);
    let first = create(&world).await;
    for path in NEIGHBOURS {
        world.put(&path.into(), "theirs".into()).await.unwrap();
    }
    let fault_rate = [0, 2, 5, 12][world.below(4) as usize];
    let mut steps = Vec::new();
    for half in [0, STEPS / 2] {
        let retained = first.refresh().await.unwrap().version();
        world.advance(2 * RETENTION.as_millis() as i64);
        world.set_fault_rate(fault_rate);
        let writers = (0..WRITERS).map(|number| number * STEPS + half).map(|key| {
            tokio::spawn(writer(world.clone(), first.clone(), key..key + STEPS / 2, seed % 2 == 1))
        });
        let taken = futures::future::try_join_all(writers).await;
        steps.extend(taken.unwrap_or_else(|error| panic!("seed {seed}: {error}")).concat());
        world.set_fault_rate(0);
        // Wait for delayed requests to reach the store.
        world.sleep(Duration::from_secs(2)).await;
        check_history(seed, first.table(), retained, &steps).await;
    }

    vacuum(&world, first.table()).await;
    for path in NEIGHBOURS {
        assert!(world.head(&path.into()).await.is_ok(), "seed {seed}: {path} is gone");
    }

    // Reading every row also shows that no live file is missing.
    let last = Snapshot::latest(first.table())
        .await
        .unwrap_or_else(|error| panic!("seed {seed}: {error}"));
    let rows =
        query(&context_of(&last, &ReadLog::default()), "SELECT key, sum(n) FROM t GROUP BY key")
            .await;
    let rows = rows.unwrap_or_else(|error| panic!("seed {seed}: {error}"));
    let number = |text: &str| text.parse::<i64>().unwrap();
    let sums: BTreeMap<_, _> = rows
        .split("; ")
        .filter_map(|row| row.split_once(' '))
        .map(|(key, sum)| (number(key), number(sum)))
        .collect();

    let mut versions = HashSet::new();
    let mut increments = 0..=0;
    for &(key, step, outcome) in &steps {
        let allowed = match outcome {
            Outcome::Committed(version) => {
                assert!(
                    version.is_none_or(|version| versions.insert(version)),
                    "seed {seed}: two commits won {version:?}"
                );
                1..=1
            }
            Outcome::Failed => 0..=0,
            Outcome::Unknown => 0..=1,
        };
        let times = match step {
            Step::Append | Step::AppendOnce => {
                sums.get(&key).map_or(0, |sum| if sum % 2 == 0 { sum / 2 } else { -1 })
            }
            Step::Alter => {
                last.metadata().properties.get(&format!("set by {key}")).map_or(0, number)
            }
            Step::Increment(_) => {
                increments =
                    increments.start() + allowed.start()..=increments.end() + allowed.end();
                continue;
            }
            _ => continue,
        };
        assert!(
            allowed.contains(&times),
            "seed {seed}: {step:?} {key} was {outcome:?}, and is there {times} times"
        );
    }
    assert!(
        increments.contains(&sums[&COUNTER]),
        "seed {seed}: the counter is {} and not {increments:?}",
        sums[&COUNTER]
    );
    assert_eq!(sums.get(&(COUNTER - 1)), Some(&0), "seed {seed}: the counter's neighbour");
    steps
}

/// Returns the seeds in `SIMULATION_SEEDS`, or else `usual`.
pub(crate) fn seeds(usual: std::ops::Range<u64>) -> std::ops::Range<u64> {
    let Ok(seeds) = std::env::var("SIMULATION_SEEDS") else { return usual };
    let (first, end) = seeds.split_once("..").unwrap();
    first.parse().unwrap()..end.parse().unwrap()
}

fn simulate(seed: u64) -> Vec<(i64, Step, Outcome)> {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(run(seed))
}

#[test]
fn every_acknowledged_commit_is_there_once_and_no_failed_one_is() {
    let mut tally = BTreeMap::<_, [u32; 4]>::new();
    for (_, step, outcome) in seeds(0..64).flat_map(simulate) {
        tally.entry(format!("{step:?}")).or_default()[match outcome {
            Outcome::Committed(Some(_)) => 0,
            Outcome::Committed(None) => 1,
            Outcome::Failed => 2,
            Outcome::Unknown => 3,
        }] += 1;
    }
    println!("committed, nothing to do, failed and unknown: {tally:#?}");
    assert!(tally.values().any(|outcomes| outcomes[0] > 0), "nothing was committed");
}

#[test]
fn a_seed_repeats_its_run() {
    assert_eq!(simulate(3), simulate(3));
}
