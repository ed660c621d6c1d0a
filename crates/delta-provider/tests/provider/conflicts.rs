//! Tests conflict detection between two writes that start from the same version.

use std::sync::Arc;

use datafusion::prelude::SessionContext;
use delta_provider::delta_log::{
    Changes, DataType, Downgrade, Field, Operation, Snapshot, TableChange, TableDefinition,
    Transaction,
};
use delta_provider::{DeltaDml, DeltaTable, DeltaWrite, ReadLog, Result, WriteReport};
use object_store::memory::InMemory;

use crate::fixture::assert_mentions;

/// Runs a test statement of the form `VERB [argument]: text` on the table as of `base`. The text is
/// a property's value for SET, a whole statement for SQL, and otherwise a query for the rows to
/// write.
pub(crate) async fn run(base: &Snapshot, statement: &str) -> Result<WriteReport> {
    let (head, rows) = statement.split_once(": ").unwrap();
    let (verb, argument) = head.split_once(' ').unwrap_or((head, ""));
    if verb == "SET" {
        let change = TableChange::SetProperty(argument.to_owned(), rows.to_owned());
        Transaction::new(base)?
            .alter([change])?
            .commit(&Operation::new("SET TBLPROPERTIES"), &Changes::default())
            .await?;
        return Ok(WriteReport::default());
    }
    let context = SessionContext::new();
    let reads = ReadLog::default();
    context.register_table(
        "t",
        Arc::new(DeltaTable::from_snapshot(base.clone()).with_read_log(reads.clone())),
    )?;
    if verb == "SQL" {
        DeltaDml::register(&context);
        context.sql(rows).await?.collect().await?;
        return Ok(WriteReport::default());
    }
    let write = DeltaWrite::append(base)?.with_read_log(reads);
    let write = match verb {
        "APPEND" => write,
        "ONCE" => write.with_app_version(argument, 1),
        "OVERWRITE" => write.overwrite()?,
        "DYNAMIC" => write.overwrite_partitions()?,
        _ => write.replace_where(argument)?,
    };
    let rows = context
        .sql(&format!("SELECT * FROM ({rows}) AS q (n, p)"))
        .await?
        .create_physical_plan()
        .await?;
    write.execute(rows, context.task_ctx()).await
}

pub(crate) fn numbers() -> TableDefinition {
    TableDefinition::new(vec![Field::new("n", DataType::Long), Field::new("p", DataType::Long)])
        .partitioned_by(["p"])
}

/// Creates a table with the rows (1, 1), (2, 1) and (3, 2), and returns its version 1.
async fn table(isolation: &str) -> Snapshot {
    let store =
        DeltaTable::builder("t").with_store(Arc::new(InMemory::new())).table_store().unwrap();
    let definition = numbers()
        .with_property("delta.isolationLevel", isolation)
        .with_property("delta.enableDeletionVectors", "true");
    DeltaWrite::create(store.clone(), definition).unwrap().execute_empty().await.unwrap();
    run(&Snapshot::latest(&store).await.unwrap(), "APPEND: VALUES (1, 1), (2, 1), (3, 2)")
        .await
        .unwrap();
    Snapshot::latest(&store).await.unwrap()
}

#[tokio::test]
async fn the_loser_fails_only_where_the_order_matters() {
    const ADDED: &str = "added rows that this statement should have read";
    const REMOVED: &str = "changed or removed rows that this statement read";
    const ALTERED: &str = "changed the table's schema or properties";
    const SAME_APP: &str = "wrote for the same txnAppId";
    let upsert = |key| {
        format!(
            "SQL: MERGE INTO t USING (SELECT {key} AS k) s ON n = k WHEN NOT MATCHED THEN INSERT VALUES (k, 1)"
        )
    };
    // Each case has the first write, the second write, and the second write's expected error under
    // Serializable and WriteSerializable. An empty string means success.
    for (winner, loser, expected_errors) in [
        ("APPEND: VALUES (9, 1)", "APPEND: VALUES (8, 1)", ["", ""]),
        ("OVERWRITE: VALUES (9, 1)", "APPEND: VALUES (8, 1)", ["", ""]),
        ("APPEND: VALUES (9, 1)", "OVERWRITE: VALUES (8, 1)", [ADDED, ""]),
        ("APPEND: VALUES (9, 1)", "APPEND: SELECT count(*), 0 FROM t", [ADDED, ""]),
        ("APPEND: SELECT n, 5 FROM t", "APPEND: SELECT count(*), 0 FROM t", [ADDED, ADDED]),
        ("APPEND: VALUES (9, 1)", "REPLACE p = 1: VALUES (8, 1)", [ADDED, ""]),
        ("APPEND: VALUES (9, 2)", "REPLACE p = 1: VALUES (8, 1)", ["", ""]),
        ("DYNAMIC: VALUES (9, 2)", "DYNAMIC: VALUES (8, 1)", ["", ""]),
        ("DYNAMIC: VALUES (9, 1)", "DYNAMIC: VALUES (8, 1)", [REMOVED, REMOVED]),
        // Neither write finds a file in partition 7, but both count as having read that partition.
        ("DYNAMIC: VALUES (9, 7)", "DYNAMIC: VALUES (8, 7)", [ADDED, ADDED]),
        ("REPLACE n = 7: VALUES (7, 1)", "REPLACE n = 7: VALUES (7, 2)", [ADDED, ADDED]),
        ("REPLACE n = 7: VALUES (7, 1)", "REPLACE n = 8: VALUES (8, 1)", ["", ""]),
        // Both writes add a deletion vector to the same file.
        ("REPLACE n = 1: VALUES (1, 3)", "REPLACE n = 2: VALUES (2, 3)", ["", ""]),
        ("REPLACE n = 1: VALUES (1, 3)", "REPLACE n = 1: VALUES (1, 4)", [REMOVED, REMOVED]),
        ("SQL: UPDATE t SET n = 0 WHERE n = 1", "SQL: DELETE FROM t WHERE n = 2", ["", ""]),
        ("SQL: UPDATE t SET n = 2 WHERE n = 1", "SQL: DELETE FROM t WHERE n = 2", [ADDED, ADDED]),
        (
            "SQL: UPDATE t SET n = 0 WHERE n = 1",
            "SQL: DELETE FROM t WHERE n < 3",
            [REMOVED, REMOVED],
        ),
        ("SQL: UPDATE t SET n = 0 WHERE n = 1", "SQL: DELETE FROM t WHERE p = 2", ["", ""]),
        ("APPEND: VALUES (9, 2)", "SQL: DELETE FROM t WHERE p = 2", [ADDED, ""]),
        (&upsert(7), &upsert(7), [ADDED, ADDED]),
        (&upsert(7), &upsert(8), ["", ""]),
        ("SET owner: x", "APPEND: VALUES (8, 1)", [ALTERED, ALTERED]),
        ("APPEND: VALUES (9, 1)", "SET owner: x", ["", ""]),
        ("SET delta.feature.timestampNtz: supported", "APPEND: VALUES (8, 1)", ["", ""]),
        (
            "SET delta.feature.timestampNtz: supported",
            "SET delta.feature.v2Checkpoint: supported",
            ["protocol"; 2],
        ),
        // The second write conflicts because its files lack the partition column, which the new
        // feature requires in data files.
        (
            "SET delta.feature.materializePartitionColumns: supported",
            "APPEND: VALUES (8, 1)",
            ["protocol"; 2],
        ),
        ("ONCE job: VALUES (9, 1)", "ONCE job: VALUES (9, 1)", [SAME_APP, SAME_APP]),
        ("ONCE job: VALUES (9, 1)", "ONCE other: VALUES (9, 1)", ["", ""]),
    ] {
        for (isolation, expected) in
            ["Serializable", "WriteSerializable"].into_iter().zip(expected_errors)
        {
            let base = table(isolation).await;
            run(&base, winner).await.unwrap();
            match run(&base, loser).await {
                Ok(_) => assert_eq!(expected, "", "{isolation}: {winner} then {loser}"),
                Err(error) => {
                    assert_ne!(expected, "", "{isolation}: {winner} then {loser}: {error}");
                    assert_mentions(&error, &["version 2 (", "by delta-sql", expected]);
                }
            }
            assert_eq!(
                base.refresh().await.unwrap().version(),
                if expected.is_empty() { 3 } else { 2 }
            );
        }
    }
}

#[tokio::test]
async fn a_write_fails_if_a_feature_is_dropped_meanwhile() {
    let base = table("Serializable").await;
    run(&base, "SET delta.feature.checkConstraints: supported").await.unwrap();
    let base = base.refresh().await.unwrap();
    let constraint = TableChange::AddConstraint("positive".to_owned(), "n > 0".to_owned());
    let write = DeltaWrite::append(&base).unwrap().alter([constraint]).unwrap();
    Downgrade::new(&base, "checkConstraints", false).unwrap().finish(&base).await.unwrap();
    assert_mentions(&write.execute_empty().await.unwrap_err(), &["changed the table's protocol"]);
}

#[tokio::test]
async fn a_writer_whose_base_was_cleaned_does_not_commit_into_the_gap() {
    let base = table("Serializable").await;
    run(&base, "SET delta.logRetentionDuration: 0 seconds").await.unwrap();
    let base = base.refresh().await.unwrap();
    for _ in 0..3 {
        run(&base, "APPEND: VALUES (9, 9)").await.unwrap();
    }
    // Wait until all commits have expired, so that the checkpoint cleans them from the log. Commit
    // times are adjusted to be a millisecond apart, and so may lie slightly in the future.
    tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    assert_eq!(base.refresh().await.unwrap().checkpoint().await.unwrap(), 5);
    let error = run(&base, "DYNAMIC: VALUES (8, 1)").await.unwrap_err();
    assert_mentions(&error, &["version 3", "cleaned from the log"]);
    assert_eq!(run(&base, "APPEND: VALUES (8, 1)").await.unwrap().version, Some(6));
}
