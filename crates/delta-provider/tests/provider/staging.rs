//! Tests staged writes, mainly by comparing several statements in one commit with the same
//! statements committed one by one.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use datafusion::prelude::{SessionConfig, SessionContext, col, lit};
use delta_provider::delta_log::{
    Changes, ColumnPosition, DataType, Field, LoadRecord, Operation, Snapshot, TableChange,
    TableDefinition, TableStore, Transaction, VacuumOptions,
};
use delta_provider::{
    Assignment, DeltaRestore, DeltaTable, DeltaWrite, StagedWrite, WriteReport, table_changes,
};

use crate::conflicts::numbers;
use crate::fixture::{assert_mentions, query};

const VECTORS: &str = "delta.enableDeletionVectors";
const FEED: &str = "delta.enableChangeDataFeed";
const TRACKING: &str = "delta.enableRowTracking";

#[derive(Debug, Clone, Copy)]
enum Step {
    Create,
    Replace,
    Append(i64),
    Delete(i64),
    DeletePartition,
    Update(i64),
    Merge(i64),
    AddColumn(usize),
}

fn context() -> SessionContext {
    SessionContext::new_with_config(SessionConfig::new().with_target_partitions(1))
}

fn definition(features: &[&str]) -> TableDefinition {
    features.iter().fold(numbers(), |definition, key| definition.with_property(*key, "true"))
}

/// Stages `step` on the snapshot `base`, which is `None` only for `Create`.
async fn stage(
    step: Step,
    store: &TableStore,
    base: Option<&Snapshot>,
    features: &[&str],
) -> StagedWrite {
    let context = context();
    let six_from = async |first: i64| {
        let sql = format!("SELECT value AS n, value % 2 AS p FROM range({first}, {})", first + 6);
        context.sql(&sql).await.unwrap()
    };
    let table = || DeltaTable::from_snapshot(base.unwrap().clone());
    match step {
        Step::Create | Step::Replace => {
            let write = match base {
                Some(base) => DeltaWrite::replace(base, definition(features)),
                None => DeltaWrite::create(store.clone(), definition(features)),
            };
            let rows = six_from(0).await.execute_stream().await.unwrap();
            write.unwrap().plan_stream(rows).unwrap().stage(context.task_ctx()).await
        }
        Step::Append(first) => table().write(six_from(first).await).stage(&context).await,
        Step::Delete(rest) => {
            table().delete().filter((col("n") % lit(5)).eq(lit(rest))).stage(&context).await
        }
        Step::DeletePartition => table().delete().filter(col("p").eq(lit(1))).stage(&context).await,
        Step::Update(rest) => {
            let update = table().update().set("n", col("n") + lit(101));
            update.filter((col("n") % lit(3)).eq(lit(rest))).stage(&context).await
        }
        Step::Merge(first) => {
            let new = ["n", "p"].map(|name| Assignment::new([name], col(format!("source.{name}"))));
            table()
                .merge(six_from(first).await, col("target.n").eq(col("source.n")))
                .when_matched_delete(Some(col("source.p").eq(lit(0))))
                .when_matched_update(None, vec![Assignment::new(["p"], lit(2))])
                .when_not_matched_insert(None, new.to_vec())
                .stage(&context)
                .await
        }
        Step::AddColumn(number) => {
            let column = Field::new(format!("extra{number}"), DataType::Long);
            let change = TableChange::AddColumn(Vec::new(), column, ColumnPosition::Last);
            let transaction = Transaction::new(base.unwrap()).unwrap().alter([change]).unwrap();
            StagedWrite::new(transaction, Operation::new("ADD COLUMNS"), Changes::default())
        }
    }
    .unwrap()
}

async fn select(table: DeltaTable, sql: &str) -> String {
    let context = context();
    context.register_table("t", Arc::new(table)).unwrap();
    query(&context, sql).await.unwrap()
}

async fn rows(snapshot: &Snapshot) -> String {
    select(DeltaTable::from_snapshot(snapshot.clone()), "SELECT * FROM t ORDER BY n, p").await
}

/// Returns the paths of all files below `folder`, except for the files in `_delta_log`.
fn data_files(folder: &Path) -> BTreeSet<String> {
    let mut files = BTreeSet::new();
    for entry in std::fs::read_dir(folder).unwrap().map(Result::unwrap) {
        if !entry.path().is_dir() {
            files.insert(entry.path().display().to_string());
        } else if entry.file_name() != "_delta_log" {
            files.extend(data_files(&entry.path()));
        }
    }
    files
}

async fn created(features: &[&str]) -> (tempfile::TempDir, TableStore, Snapshot) {
    let folder = tempfile::tempdir().unwrap();
    let store = TableStore::local(folder.path()).unwrap();
    stage(Step::Create, &store, None, features).await.commit().await.unwrap();
    let snapshot = Snapshot::latest(&store).await.unwrap();
    (folder, store, snapshot)
}

/// Checks that applying the change data feed of `after`'s version to the rows of `before` gives the
/// rows of `after`.
async fn check_feed(before: Option<&Snapshot>, after: &Snapshot) {
    let context = context();
    let feed = table_changes(after.version(), after, "UTC").await.unwrap();
    context.register_table("feed", feed).unwrap();
    let mut signed = "SELECT n, p, CASE WHEN _change_type IN ('insert', 'update_postimage') THEN 1 ELSE -1 END AS sign FROM feed".to_owned();
    for (name, snapshot, sign) in [("old", before, 1), ("new", Some(after), -1)] {
        let Some(snapshot) = snapshot else { continue };
        context
            .register_table(name, Arc::new(DeltaTable::from_snapshot(snapshot.clone())))
            .unwrap();
        signed += &format!(" UNION ALL SELECT n, p, {sign} FROM {name}");
    }
    let wrong = format!("SELECT n, p FROM ({signed}) GROUP BY n, p HAVING sum(sign) <> 0");
    assert_eq!(query(&context, &wrong).await.unwrap(), "");
}

/// Runs `steps` as one commit and as separate commits, and compares the results. The table starts
/// with six rows, unless the first step creates it.
async fn compare(steps: &[Step], features: &[&str]) {
    let case = format!("{steps:?} with {features:?}");
    let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let [together, apart] = [0, 1].map(|index| TableStore::local(folders[index].path()).unwrap());
    if !matches!(steps[0], Step::Create) {
        for store in [&together, &apart] {
            stage(Step::Create, store, None, features).await.commit().await.unwrap();
        }
    }
    let base = Snapshot::latest(&together).await.ok();
    let mut staged = None::<StagedWrite>;
    let mut preview = base.clone();
    let mut counts = [0; 3];
    let counts_of =
        |report: &WriteReport| [report.rows_inserted, report.rows_updated, report.rows_deleted];
    for step in steps {
        let latest = Snapshot::latest(&apart).await.ok();
        let report = stage(*step, &apart, latest.as_ref(), features).await.commit().await.unwrap();
        counts = std::array::from_fn(|index| counts[index] + counts_of(&report)[index]);

        let next = stage(*step, &together, preview.as_ref(), features).await;
        let all = match staged.take() {
            Some(earlier) => earlier.then(next).unwrap(),
            None => next,
        };
        let shown = preview.insert(all.preview().await.unwrap());
        let expected = rows(&Snapshot::latest(&apart).await.unwrap()).await;
        assert_eq!(rows(shown).await, expected, "{case} at {step:?}");
        staged = Some(all);
    }
    let version = |snapshot: Option<&Snapshot>| snapshot.map(Snapshot::version);
    assert_eq!(version(Snapshot::latest(&together).await.ok().as_ref()), version(base.as_ref()));

    let report = staged.unwrap().commit().await.unwrap();
    assert_eq!(report.version, Some(version(base.as_ref()).map_or(0, |base| base + 1)), "{case}");
    assert_eq!(counts_of(&report), counts, "{case}");
    let latest = Snapshot::latest(&together).await.unwrap();
    assert_eq!(rows(&latest).await, rows(&Snapshot::latest(&apart).await.unwrap()).await, "{case}");

    // No path is added twice or removed twice, and nothing is removed that the table lacked.
    let mut mentions = BTreeMap::<_, u32>::new();
    for (_, kind, json) in latest
        .logged_actions()
        .await
        .unwrap()
        .into_iter()
        .filter(|action| action.0 == latest.version())
    {
        let action: serde_json::Value = serde_json::from_str(&json).unwrap();
        if let Some(path) = action["path"].as_str() {
            *mentions.entry((kind, path.to_owned())).or_default() += 1;
        }
    }
    assert!(mentions.values().all(|count| *count == 1), "{case}");
    for (_, path) in mentions.keys().filter(|(kind, _)| kind == "remove") {
        let files = base.as_ref().unwrap().files(None).await.unwrap();
        assert!(files.iter().any(|file| file.path() == path), "{case}");
    }
    // No intermediate file is left on disk: the commit names every file that VACUUM would delete.
    let mut options = VacuumOptions::default();
    (options.retention, options.allows_short_retention) = (Some(Duration::ZERO), true);
    let unused = latest.plan_vacuum(&options).await.unwrap().expired;
    assert!(
        unused.keys().all(|path| mentions.keys().any(|(_, named)| named == path)),
        "{case}: {unused:?}"
    );

    if features.contains(&FEED) {
        check_feed(base.as_ref(), &latest).await;
    }
    if features.contains(&TRACKING) {
        let count =
            select(DeltaTable::from_snapshot(latest.clone()), "SELECT count(*) FROM t").await;
        assert_eq!(distinct_row_ids(&latest).await, count, "{case}");
    }
}

async fn distinct_row_ids(snapshot: &Snapshot) -> String {
    let [id, _] = snapshot.state().tracking_columns().unwrap();
    let table = DeltaTable::from_snapshot(snapshot.clone()).with_row_tracking().unwrap();
    select(table, &format!("SELECT count(DISTINCT \"{id}\") FROM t")).await
}

#[tokio::test]
async fn statements_in_one_commit_give_what_they_give_one_by_one() {
    use Step::{AddColumn, Append, Create, Delete, DeletePartition, Merge, Replace, Update};
    for features in [&[][..], &[FEED, TRACKING], &[VECTORS, FEED, TRACKING]] {
        for steps in [
            &[Create, Append(6), Delete(1), Update(0), Merge(4), Delete(2)][..],
            &[Append(6), Delete(1), Delete(2), Update(0), Merge(8), AddColumn(0), Append(20)],
            &[Delete(0), Append(6), DeletePartition],
            &[AddColumn(0), Update(1)],
            &[Append(6), Update(1), Replace, Delete(3)],
        ] {
            compare(steps, features).await;
        }
    }
}

#[tokio::test]
async fn random_statements_in_one_commit_give_what_they_give_one_by_one() {
    for seed in 0..12 {
        let mut random = fastrand::Rng::with_seed(seed);
        let features: Vec<_> =
            [VECTORS, FEED, TRACKING].into_iter().filter(|_| random.bool()).collect();
        let mut steps = vec![if random.bool() { Step::Create } else { Step::Append(10) }];
        steps.extend((0..5).map(|number| match random.u8(0..9) {
            0 => Step::Append(random.i64(0..12)),
            1 | 2 => Step::Delete(random.i64(0..5)),
            3 | 4 => Step::Update(random.i64(0..3)),
            5 | 6 => Step::Merge(random.i64(0..12)),
            7 => Step::DeletePartition,
            _ => Step::AddColumn(number),
        }));
        compare(&steps, &features).await;
    }
}

#[tokio::test]
async fn a_dropped_write_leaves_no_file_even_while_its_plan_lives() {
    let (folder, _, base) = created(&[]).await;
    let before = data_files(folder.path());
    let context = context();
    let rows = context.sql("SELECT 9 AS n, 0 AS p").await.unwrap();
    let plan = DeltaWrite::append(&base).unwrap().plan(rows.create_physical_plan().await.unwrap());
    let plan = plan.unwrap();
    let staged = plan.clone().stage(context.task_ctx()).await.unwrap();
    assert_eq!(data_files(folder.path()).len(), before.len() + 1);
    drop(staged);
    assert_eq!(data_files(folder.path()), before);
    assert_mentions(&plan.stage(context.task_ctx()).await.unwrap_err(), &["has ended"]);
}

#[tokio::test]
async fn writes_can_wait_in_a_stack_as_savepoints_need() {
    let (_folder, store, base) = created(&[VECTORS]).await;
    let first = stage(Step::Delete(0), &store, Some(&base), &[]).await;
    let second = stage(Step::Delete(2), &store, Some(&first.preview().await.unwrap()), &[]).await;
    let preview = second.preview().await.unwrap();
    drop(stage(Step::DeletePartition, &store, Some(&preview), &[]).await);
    let third = stage(Step::Append(6), &store, Some(&preview), &[]).await;
    let all = first.then(second).unwrap().then(third).unwrap();

    // Partition 0 holds 0, 2 and 4, and partition 1 holds 1, 3 and 5.
    let touched =
        all.touched_rows().map(|(path, rows)| (&path[..3], rows.unwrap().iter().collect()));
    let expected = BTreeMap::from([("p=0", vec![0, 1]), ("p=1", vec![2])]);
    assert_eq!(touched.collect::<BTreeMap<_, Vec<_>>>(), expected);
    all.commit().await.unwrap();
    let latest = base.refresh().await.unwrap();
    assert_eq!(rows(&latest).await, "1 1; 3 1; 4 0; 6 0; 7 1; 8 0; 9 1; 10 0; 11 1");
    assert_eq!(latest.history(Some(1)).await.unwrap()[0].info["operation"], "TRANSACTION");
}

#[tokio::test]
async fn a_combined_write_is_checked_against_concurrent_commits() {
    for (rival, is_conflict) in [(Step::Append(20), false), (Step::Delete(0), true)] {
        let features = [TRACKING];
        let (folder, store, base) = created(&features).await;
        let first = stage(Step::Append(6), &store, Some(&base), &features).await;
        let update = DeltaTable::from_snapshot(first.preview().await.unwrap()).update();
        let update = update.set("n", col("n") + lit(100)).filter(col("n").lt(lit(8)));
        let second = update.stage(&context()).await.unwrap();
        let all = first.then(second).unwrap();
        stage(rival, &store, Some(&base), &features).await.commit().await.unwrap();
        let before = data_files(folder.path()).len();
        match all.commit().await {
            Ok(report) => {
                assert_eq!((report.version, is_conflict), (Some(2), false));
                assert_eq!(distinct_row_ids(&base.refresh().await.unwrap()).await, "18");
            }
            Err(error) => {
                assert_mentions(&error, &["concurrent writer"]);
                assert!(is_conflict && data_files(folder.path()).len() < before);
            }
        }
    }
}

#[tokio::test]
async fn a_preview_knows_the_applications_and_loads_of_its_write() {
    let (_folder, _, base) = created(&[]).await;
    let context = context();
    let append = async |base: &Snapshot, app: &str, version: i64| {
        let rows = context.sql("SELECT 9 AS n, 0 AS p").await.unwrap();
        let record = LoadRecord::new("loader").with_position("source", version.cast_unsigned());
        let write = DeltaTable::from_snapshot(base.clone()).write(rows).with_load(record);
        write.with_app_version(app, version).stage(&context).await.unwrap()
    };
    let first = append(&base, "job", 1).await;
    let preview = first.preview().await.unwrap();
    let other = append(&preview, "other", 1).await;
    assert_mentions(&first.check_next(&other).unwrap_err(), &["one txnAppId"]);
    let repeat = append(&preview, "job", 1).await;
    assert!(repeat.report().is_repeat);
    let first = first.then(repeat).unwrap();
    let second = append(&first.preview().await.unwrap(), "job", 2).await;
    assert_eq!(first.then(second).unwrap().commit().await.unwrap().rows_inserted, 2);
    let latest = base.refresh().await.unwrap();
    assert_eq!(latest.app_version("job").await.unwrap(), Some(2));
    assert_eq!(latest.loads("loader").await.unwrap().position("source"), Some(2));
}

#[tokio::test]
async fn what_cannot_be_one_commit_is_refused() {
    let (_folder, store, first) = created(&[]).await;
    stage(Step::Append(6), &store, Some(&first), &[]).await.commit().await.unwrap();
    let base = first.refresh().await.unwrap();
    let context = context();
    let staged = stage(Step::Append(12), &store, Some(&base), &[]).await;
    let preview = staged.preview().await.unwrap();
    let table = DeltaTable::from_snapshot(preview.clone());

    let unrelated = stage(Step::Delete(0), &store, Some(&base), &[]).await;
    assert_mentions(&staged.check_next(&unrelated).unwrap_err(), &["not made on the preview"]);
    let optimize = table.optimize().stage(&context).await.unwrap();
    assert_mentions(&staged.check_next(&optimize).unwrap_err(), &["OPTIMIZE cannot share"]);
    let restore = DeltaRestore::prepare(&base, &first).await.unwrap().stage().unwrap();
    let after = stage(Step::Append(12), &store, Some(&restore.preview().await.unwrap()), &[]).await;
    assert_mentions(&restore.then(after).unwrap_err(), &["RESTORE cannot share"]);

    let alone = table.delete().execute(&context).await.unwrap_err();
    assert_mentions(&alone, &["cannot commit by itself"]);
    for error in [
        table.vacuum().execute().await.unwrap_err().to_string(),
        preview.checkpoint().await.unwrap_err().to_string(),
        preview.history(None).await.unwrap_err().to_string(),
        DeltaRestore::prepare(&preview, &first).await.unwrap_err().to_string(),
    ] {
        assert_mentions(&error, &["needs a committed version"]);
    }
    assert_eq!(staged.commit().await.unwrap().version, Some(2));
}
