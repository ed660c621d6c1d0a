//! Tests the notices that loads show, the record of loaded files, and concurrent loads.

use crate::sandbox::Sandbox;

#[tokio::test]
async fn what_was_detected_is_told_once_to_queries_and_always_to_writes() {
    let mut sandbox = Sandbox::new();
    sandbox.write("de.csv", "Umsatz\n\nOrt;Preis (EUR);Menge\nKöln;1.234,5;1\n;;\nGraz;2;N/A\n");
    let notice = "Read `de.csv`: semicolons between values; skipped 2 lines above the header (skipRows => 0 does not); \
        numbers like 1.234,5; \
        `Menge` is text because of 'N/A' (`nullValue` makes that NULL); skipped 1 empty row (skipEmptyRows => false does not).";
    for expected in [notice, ""] {
        sandbox.run("FROM '@/de.csv'").await;
        assert_eq!(sandbox.messages, expected);
    }
    sandbox.run("CREATE TABLE t AS FROM '@/de.csv'").await;
    assert!(
        sandbox.messages.contains(notice) && sandbox.messages.contains("Column mapping is now on"),
        "{}",
        sandbox.messages
    );

    sandbox.write("summed.csv", "city,n\nGraz,1\nTotal,1\n");
    sandbox.run("FROM '@/summed.csv'").await;
    assert_eq!(
        sandbox.messages,
        "Read `summed.csv`: line 3 looks like a total, and is read as a row."
    );

    sandbox.write("plain.csv", "a,b\n1.250,x\n");
    assert_eq!(
        (sandbox.run("FROM '@/plain.csv'").await, &*sandbox.messages),
        (vec!["'1.25' 'x'".to_owned()], "")
    );
}

#[tokio::test]
async fn a_doubtful_header_and_numbers_that_stay_text_are_reported() {
    let mut sandbox = Sandbox::new();
    for (content, notice) in [
        ("Al,2001\nBo,17\n", "the first row is the header, though it has '2001'"),
        (",Al\n4,Bo\n", "the first row is the header, though it has an empty cell"),
        ("Al,Graz\nBo,Graz\n", "though it has 'Graz', as a later row does"),
        ("id,weight\n,kg\n1,2.5\n2,3\n", "`weight` is text because of 'kg' on line 2"),
        ("x\n1e3\n0.1234567890123456789\n", "`x` is text because no type keeps all digits"),
        (",name,zip\n0,Al,01067\n1,7,10115\n2,Bo,10117\n", ""),
    ] {
        sandbox.write("t.csv", content);
        sandbox.run("FROM '@/t.csv'").await;
        let messages = &sandbox.messages;
        assert!(
            messages.contains(notice) && messages.is_empty() == notice.is_empty(),
            "{content}: {messages}"
        );
    }
    sandbox.write("in/1.json", r#"{"a": 1, "b": 1} {"a": "kg"}"#);
    sandbox.write("in/2.json", r#"{"b": "kg"}"#);
    sandbox.run("FROM '@/in'").await;
    assert_eq!(
        sandbox.messages,
        "Read `in/1.json`: `a` is text, since not all of its values are numbers.\n\
         Read `in/2.json`: `b` is text, since not all files have only numbers in it."
    );
}

#[tokio::test]
async fn an_export_says_how_many_formulas_it_marked() {
    let mut sandbox = Sandbox::new();
    sandbox.run("COPY (SELECT '=1' AS `=a`, '-' AS b, -1 AS c) TO '@/t.csv'").await;
    assert!(sandbox.messages.contains("Put ' before 2 cells"), "{}", sandbox.messages);
}

#[tokio::test]
async fn a_file_that_changed_is_skipped_only_on_request() {
    let mut sandbox = Sandbox::new();
    let copy = "COPY INTO t FROM '@/in'";
    sandbox.write("in/1.csv", "a\n1\n");
    sandbox.run("CREATE TABLE t (a INT)").await;
    sandbox.run(copy).await;
    sandbox.write("in/1.csv", "a\n1\n2\n");
    let refusal = sandbox.try_run(copy).await.unwrap_err().to_string();
    assert!(refusal.contains("1.csv` changed after being loaded"), "{refusal}");
    sandbox.run(&format!("{copy} COPY_OPTIONS ('skipChangedFiles' = 'true')")).await;
    assert!(sandbox.messages.contains("Warning: skipped `in/1.csv`"), "{}", sandbox.messages);
    assert_eq!(sandbox.run("FROM t").await, ["'1'"]);
}

/// COPY INTO must honor records from version 0.1.0, which have only one entry per file, under the
/// URL that the listing returned.
#[cfg(unix)]
#[tokio::test]
async fn a_record_with_only_listed_urls_is_honoured_and_completed() {
    use delta_log::{FileVersion, LoadRecord, Operation, Snapshot, TableStore, Transaction};
    use std::os::unix::fs::{MetadataExt, symlink};

    let mut sandbox = Sandbox::new();
    sandbox.run("CREATE TABLE t (n INT)").await;
    sandbox.write("in/a b.csv", "n\n1\n");
    sandbox.write("disk/c.csv", "n\n2\n");
    symlink(sandbox.path("disk"), sandbox.path("in/link")).unwrap();
    let folder = sandbox.path("in").canonicalize().unwrap();
    let record = LoadRecord::new("COPY INTO").with_files(["a b.csv", "link/c.csv"].map(|name| {
        let about = folder.join(name).metadata().unwrap();
        let micros = about.mtime() * 1_000_000 + about.mtime_nsec() / 1_000;
        FileVersion::new(&format!("file://{}/{name}", folder.display()), about.len(), micros)
    }));
    let table = Snapshot::latest(&TableStore::local(sandbox.path("t")).unwrap()).await.unwrap();
    let load = Transaction::new(&table).unwrap().with_load(&record);
    load.commit(&Operation::new("COPY INTO"), &Default::default()).await.unwrap();

    sandbox.write("in/d.csv", "n\n3\n");
    sandbox.run("COPY INTO t FROM '@/in'").await;
    sandbox.run("COPY INTO t FROM '@/disk'").await;
    assert_eq!(sandbox.run("FROM t").await, ["'3'"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_loads_take_each_file_once() {
    let mut sandbox = Sandbox::new();
    sandbox.run("CREATE TABLE t (n INT)").await;
    for round in 0..4 {
        (0..90)
            .map(|file| round * 90 + file)
            .for_each(|n| sandbox.write(&format!("in/{n}.csv"), format!("n\n{n}\n")));
        // The patterns overlap only partly, so a load that loses a conflict still has files to
        // load.
        let loads = ["*[0-5].csv", "*[3-9].csv", "*"].map(|pattern| {
            let mut other_session = sandbox.other_session();
            tokio::spawn(async move {
                other_session
                    .run(&format!("COPY INTO t FROM '@/in' FILEFORMAT = CSV PATTERN = '{pattern}'"))
                    .await
            })
        });
        futures::future::try_join_all(loads).await.unwrap();
    }
    assert_eq!(sandbox.run("SELECT count(*), count(DISTINCT n) FROM t").await, ["'360' '360'"]);
}

/// Every release must read this load record of format 1, for the file `s3://bucket/in/1.csv`.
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
