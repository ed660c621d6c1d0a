//! What loads say, and loads that race.

use crate::sandbox::Sandbox;

#[tokio::test]
async fn what_was_detected_is_told_once_to_queries_and_always_to_writes() {
    let mut sandbox = Sandbox::new();
    sandbox
        .write("de.csv", b"Umsatz\n\nOrt;Preis (EUR);Menge\nK\xf6ln;1.234,5;1\n;;\nGraz;2;N/A\n");
    let notice = "Read `de.csv`: semicolons between values; skipped 2 lines above the header (skipRows => 0 does not); \
        Windows-1252 (if letters look wrong, give `encoding`); numbers like 1.234,5; \
        `Menge` is text because of 'N/A' (`nullValue` makes that NULL); skipped 1 empty row (skipEmptyRows => false does not).";
    for expected in [notice, ""] {
        sandbox.run("FROM '@/de.csv'").await;
        assert_eq!(sandbox.said, expected);
    }
    sandbox.run("CREATE TABLE t AS FROM '@/de.csv'").await;
    assert!(
        sandbox.said.contains(notice) && sandbox.said.contains("Column mapping is now on"),
        "{}",
        sandbox.said
    );

    sandbox.write("summed.csv", "city,n\nGraz,1\nTotal,1\n");
    sandbox.run("FROM '@/summed.csv'").await;
    assert_eq!(sandbox.said, "Read `summed.csv`: line 3 looks like a total, and is read as a row.");

    sandbox.write("plain.csv", "a,b\n1.250,x\n");
    assert_eq!(
        (sandbox.run("FROM '@/plain.csv'").await, &*sandbox.said),
        (vec!["'1.25' 'x'".to_owned()], "")
    );
}

#[tokio::test]
async fn a_file_that_changed_is_skipped_with_a_warning() {
    let mut sandbox = Sandbox::new();
    sandbox.run("CREATE TABLE t (a INT)").await;
    for content in ["a\n1\n", "a\n1\n2\n"] {
        sandbox.write("in/1.csv", content);
        sandbox.run("COPY INTO t FROM '@/in' FILEFORMAT = CSV").await;
    }
    assert!(
        sandbox.said.contains("Warning: skipped `in/1.csv`, which changed after being loaded"),
        "{}",
        sandbox.said
    );
    assert_eq!(sandbox.run("FROM t").await, ["'1'"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_loads_take_each_file_once() {
    let mut sandbox = Sandbox::new();
    sandbox.run("CREATE TABLE t (n INT)").await;
    for round in 0..4 {
        (0..90)
            .map(|file| round * 90 + file)
            .for_each(|n| sandbox.write(&format!("in/{n}.csv"), format!("n\n{n}\n")));
        // They overlap in part, so that a loser has something left to do.
        let racers = ["*[0-5].csv", "*[3-9].csv", "*"].map(|pattern| {
            let mut rival = sandbox.rival();
            tokio::spawn(async move {
                rival
                    .run(&format!("COPY INTO t FROM '@/in' FILEFORMAT = CSV PATTERN = '{pattern}'"))
                    .await
            })
        });
        futures::future::try_join_all(racers).await.unwrap();
    }
    assert_eq!(sandbox.run("SELECT count(*), count(DISTINCT n) FROM t").await, ["'360' '360'"]);
}

/// The record as format 1 stores it, for the file `s3://bucket/in/1.csv`. Every release must read it.
#[tokio::test]
async fn the_record_of_loads_keeps_its_format() {
    use delta_log::{FileVersion, LoadState, Snapshot, TableStore};
    let mut sandbox = Sandbox::new();
    sandbox.run("CREATE TABLE t (n INT)").await;
    let table = TableStore::local(sandbox.path("t")).unwrap();
    let commit = |version: u8, id: &str| {
        sandbox.write(
            &format!("t/_delta_log/{version:020}.json"),
            format!(r#"{{"txn":{{"appId":"{id}","version":1}}}}"#),
        );
    };
    commit(1, "delta-sql.load.1/xxUUKzH?>$cD#9z)MIw!/f>fa(AA!40+R4#taxG]QI");
    let loads = Snapshot::latest(&table).await.unwrap().loads("COPY INTO").await.unwrap();
    let states = [("1", 4), ("1", 5), ("2", 4)].map(|(name, size)| {
        loads.state_of(&FileVersion::new(&format!("s3://bucket/in/{name}.csv"), size, 1_000_000))
    });
    assert_eq!(states, [LoadState::Loaded, LoadState::Changed, LoadState::New]);

    commit(2, "delta-sql.load.2/");
    let refusal = Snapshot::latest(&table).await.unwrap().loads("COPY INTO").await.unwrap_err();
    assert!(refusal.to_string().contains("a newer format"));
}
