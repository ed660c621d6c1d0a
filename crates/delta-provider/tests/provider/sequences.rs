//! Tests transactions of several statements: their change data feed, row ids, savepoints and files.

use std::time::Duration;

use datafusion::prelude::{col, lit};
use delta_provider::delta_log::{
    Changes, ColumnPosition, DataType, Field, Operation, Snapshot, TableChange, TableStore,
    Transaction, VacuumOptions,
};
use delta_provider::{DeltaWrite, StagedWrite};

use crate::fixture::assert_mentions;
use crate::model::Model;
use crate::statements::Statement::{
    self, Delete, DeletePartition, Increment, Insert, Move, Optimize, Overwrite, Replace, Upsert,
};
use crate::statements::{
    FEED, PARTITIONS, Session, TRACKING, VECTORS, create, select, select_changes,
};

async fn table(features: &[&str]) -> (tempfile::TempDir, Snapshot) {
    let folder = tempfile::tempdir().unwrap();
    let first = create(&TableStore::local(folder.path()).unwrap(), features).await;
    (folder, first)
}

/// Returns the number of files in the table's folder that no commit names.
pub(crate) async fn stray_files(table: &Snapshot) -> usize {
    let latest = table.refresh().await.unwrap();
    let mut options = VacuumOptions::default();
    (options.retention, options.allows_short_retention) = (Some(Duration::ZERO), true);
    tokio::time::sleep(Duration::from_millis(3)).await;
    let unused = latest.plan_vacuum(&options).await.unwrap().expired;
    let log = latest.logged_actions().await.unwrap();
    let is_named = |path: &str| {
        let id = path.strip_prefix("deletion_vector_").and_then(|rest| rest.strip_suffix(".bin"));
        let name = id.map_or(path.to_owned(), |id| z85::encode(uuid::Uuid::parse_str(id).unwrap()));
        log.iter().any(|(.., action)| action.contains(&name))
    };
    unused.keys().filter(|path| !is_named(path)).count()
}

#[tokio::test]
async fn the_feed_has_the_net_change_of_each_row() {
    let cases: [(&[Statement], &str); 9] = [
        (&[Insert(20), Increment(20)], "20 1 insert"),
        (&[Insert(20), Delete(20), Delete(1)], "1 0 delete"),
        (&[Increment(1), Increment(1)], "1 0 update_preimage; 1 2 update_postimage"),
        (&[Increment(1), Delete(1)], "1 0 delete"),
        (&[Delete(1), Delete(3)], "1 0 delete; 3 0 delete"),
        (&[Move(1), Increment(1), Move(1)], "1 0 update_preimage; 1 1 update_postimage"),
        (
            &[Upsert(1, 20), Upsert(20, 3), Delete(3)],
            "1 0 update_preimage; 1 1 update_postimage; 3 0 delete; 20 1 insert",
        ),
        (&[Increment(1), Replace(1)], "1 0 insert; 1 0 delete"),
        (&[Insert(20), Insert(21)], "20 0 insert; 21 0 insert"),
    ];
    for features in [&[FEED, TRACKING][..], &[FEED, PARTITIONS], &[FEED, VECTORS, TRACKING]] {
        for (statements, expected) in cases {
            let (_folder, first) = table(features).await;
            let mut model = Model::new(&first).await;
            Session::run_all(&first, 1, statements).await.unwrap().commit().await.unwrap();
            let last = first.refresh().await.unwrap();
            let sql = "SELECT key, v, _change_type AS kind FROM feed ORDER BY key, kind DESC";
            assert_eq!(select_changes(&last, sql).await, expected, "{statements:?} {features:?}");
            model.check(1, statements, &last, &format!("{features:?}")).await;
        }
    }
}

#[tokio::test]
async fn whole_files_are_replaced_between_changes_of_rows() {
    for features in [&[FEED, TRACKING, PARTITIONS][..], &[FEED, VECTORS, TRACKING, PARTITIONS]] {
        for statements in [
            &[Increment(1), Overwrite(5), Increment(5)][..],
            &[Move(1), Increment(2), DeletePartition(0), Increment(3)],
            &[DeletePartition(0), Insert(2)],
        ] {
            let (_folder, first) = table(features).await;
            let mut model = Model::new(&first).await;
            Session::run_all(&first, 1, statements).await.unwrap().commit().await.unwrap();
            model
                .check(1, statements, &first.refresh().await.unwrap(), &format!("{features:?}"))
                .await;
        }
    }
}

#[tokio::test]
async fn random_transactions_with_savepoints_match_the_model() {
    for seed in 0..12 {
        let mut random = fastrand::Rng::with_seed(seed);
        let optional = [VECTORS, TRACKING, PARTITIONS, "delta.targetFileSize=1500"];
        let features: Vec<_> =
            optional.into_iter().filter(|_| random.bool()).chain([FEED]).collect();
        let (_folder, first) = table(&features).await;
        let mut model = Model::new(&first).await;
        let mut session = Session::new(&first, 1);
        let mut kept = Vec::new();
        for _ in 0..random.usize(2..40) {
            kept.push(Statement::random(|limit| random.u32(..limit)));
            session.run(kept[kept.len() - 1]).await.unwrap();
            if random.u8(..8) == 0 {
                kept.truncate(kept.len().saturating_sub(random.usize(1..4)));
                session.writes.truncate(kept.len()).await;
            }
        }
        session.run(Insert(0)).await.unwrap();
        kept.push(Insert(0));
        assert_eq!(session.commit().await.unwrap().version, Some(1));
        let case = format!("seed {seed} with {features:?}");
        model.check(1, &kept, &first.refresh().await.unwrap(), &case).await;
        assert_eq!(stray_files(&first).await, 0, "{case}");
    }
}

async fn alter(session: &mut Session, change: TableChange) {
    let transaction = Transaction::new(session.snapshot()).unwrap().alter([change]).unwrap();
    let write = StagedWrite::new(transaction, Operation::new("ALTER"), Changes::default());
    session.writes.push(write.unwrap()).await.unwrap();
}

#[tokio::test]
async fn the_feed_has_the_columns_after_the_last_statement() {
    for storage in [VECTORS, PARTITIONS] {
        let (_folder, first) = table(&[FEED, storage, "delta.columnMapping.mode=name"]).await;
        let mut session = Session::run_all(&first, 1, &[Increment(1), Insert(20)]).await.unwrap();
        let extra = Field::new("extra", DataType::Long);
        alter(&mut session, TableChange::AddColumn(Vec::new(), extra, ColumnPosition::Last)).await;
        alter(&mut session, TableChange::RenameColumn(vec!["v".to_owned()], "w".to_owned())).await;
        alter(&mut session, TableChange::DropColumn(vec!["tag".to_owned()])).await;
        let keys = col("key").in_list(vec![lit(1), lit(2)], false);
        let update = session.change(keys, Some(("extra", lit(7)))).await.unwrap();
        session.writes.push(update).await.unwrap();
        session.commit().await.unwrap();
        let sql = "SELECT key, w, extra, _change_type AS kind FROM feed ORDER BY key, kind DESC";
        assert_eq!(
            select_changes(&first.refresh().await.unwrap(), sql).await,
            "1 0 NULL update_preimage; 1 1 7 update_postimage; 2 0 NULL update_preimage; \
             2 0 7 update_postimage; 20 0 NULL insert"
        );
    }
}

#[tokio::test]
async fn the_origins_of_rows_survive_many_batches_and_files() {
    let (_folder, first) = table(&[FEED, PARTITIONS, "delta.targetFileSize=40000"]).await;
    let rows = "SELECT value AS key, 0 AS v, value % 2 AS p, value AS tag FROM range(12, 40000)";
    let append = DeltaWrite::append(&first).unwrap();
    Session::new(&first, 1).insert(append, rows).await.unwrap().commit().await.unwrap();
    let mut session = Session::new(&first.refresh().await.unwrap(), 2);
    let multiple_of = |n: i64| (col("key") % lit(n)).eq(lit(0));
    for (filter, set) in [
        (multiple_of(3), Some(("p", lit(1) - col("p")))),
        (multiple_of(5), Some(("v", lit(1)))),
        (multiple_of(7), None),
    ] {
        let write = session.change(filter, set).await.unwrap();
        session.writes.push(write).await.unwrap();
    }
    session.commit().await.unwrap();
    let total = |wanted: fn(&i64) -> bool| {
        let keys = || (0..40_000).filter(wanted);
        format!("{} {}", keys().count(), keys().sum::<i64>())
    };
    let deleted = total(|key| key % 7 == 0);
    let updated = total(|key| key % 7 != 0 && (key % 3 == 0 || key % 5 == 0));
    let sql = "SELECT _change_type, count(*), sum(key) FROM feed GROUP BY 1 ORDER BY 1";
    assert_eq!(
        select_changes(&first.refresh().await.unwrap(), sql).await,
        format!("delete {deleted}; update_postimage {updated}; update_preimage {updated}")
    );
}

#[tokio::test]
async fn many_small_statements_leave_few_files() {
    let (_folder, first) = table(&[VECTORS, FEED, TRACKING, PARTITIONS]).await;
    let mut model = Model::new(&first).await;
    let statements: Vec<_> =
        (0..270).map(|n| if n % 30 == 0 { Increment(n % 4) } else { Insert(100 + n) }).collect();
    let report = Session::run_all(&first, 1, &statements).await.unwrap().commit().await.unwrap();
    assert_eq!((report.files_added, report.rows_inserted), (2, 261));
    model.check(1, &statements, &first.refresh().await.unwrap(), "packed").await;
    assert_eq!(stray_files(&first).await, 0);
}

#[tokio::test]
async fn a_refused_or_undone_write_leaves_the_others_as_they_were() {
    let (_folder, first) = table(&[]).await;
    let mut session = Session::run_all(&first, 1, &[Insert(20), Insert(21)]).await.unwrap();
    assert_mentions(&session.run(Optimize).await.unwrap_err(), &["OPTIMIZE cannot share"]);
    assert_eq!((session.writes.len(), stray_files(&first).await), (2, 2));

    let stale = session.stage(Insert(22), 0).await.unwrap();
    session.writes.truncate(1).await;
    assert_mentions(&session.writes.push(stale).await.unwrap_err(), &["not made on the preview"]);
    assert_eq!(stray_files(&first).await, 1);

    session.run(Delete(0)).await.unwrap();
    session.commit().await.unwrap();
    let last = first.refresh().await.unwrap();
    assert_eq!(select(&last, "SELECT min(key), max(key), count(*) FROM t").await, "1 20 12");
}

#[tokio::test]
async fn statements_that_cancel_out_commit_nothing() {
    let (_folder, first) = table(&[FEED]).await;
    let session = Session::run_all(&first, 1, &[Insert(20), Delete(20)]).await.unwrap();
    assert_eq!(session.commit().await.unwrap().version, None);
    assert_eq!(stray_files(&first).await, 0);
}
