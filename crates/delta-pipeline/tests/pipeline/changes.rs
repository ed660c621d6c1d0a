//! Tests of AUTO CDC. `CDC_SEEDS=0..200` runs the property test with more seeds.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::lake::{Lake, assert_has};

fn applied(table: &str, clauses: &str) -> String {
    format!(
        "CREATE STREAMING TABLE {table}; APPLY CHANGES INTO {table} FROM STREAM e KEYS (id) APPLY AS DELETE WHEN op = 'D' {clauses};"
    )
}

#[tokio::test]
async fn late_repeated_and_deleting_events_give_types_1_and_2() {
    let lake = Lake::new();
    let sql = applied("one", "SEQUENCE BY seq COLUMNS * EXCEPT (op, seq)")
        + &applied("two", "SEQUENCE BY seq COLUMNS id, city STORED AS SCD TYPE 2");
    lake.sql("CREATE TABLE e AS FROM VALUES (1, 'Wien', 'U', 10), (1, 'Linz', 'U', 30), (2, 'Pécs', 'U', 10), (2, NULL, 'D', 40) AS v(id, city, op, seq)").await;
    lake.run(&sql).await;
    lake.sql(
        "INSERT INTO e VALUES (1, 'Graz', 'U', 20), (2, 'Győr', 'U', 25), (1, 'Linz', 'U', 30)",
    )
    .await;
    lake.run(&sql).await;
    assert_eq!(lake.run(&sql).await, "one unchanged, two unchanged");
    for _ in 0..2 {
        assert_eq!(lake.sql("FROM one").await, "1 Linz");
        assert_eq!(
            lake.sql("FROM two").await,
            "1 Graz 20 30; 1 Linz 30 NULL; 1 Wien 10 20; 2 Győr 25 40; 2 Pécs 10 25"
        );
        lake.refresh(&sql).await;
    }
    assert_eq!(
        std::fs::read_dir(lake.folder.path().join("_pipeline/changes/default.two"))
            .unwrap()
            .count(),
        1
    );

    lake.sql("INSERT INTO e VALUES (3, 'Wels', 'U', NULL)").await;
    assert_has(&lake.failure(&sql).await, &["NULL in SEQUENCE BY", "Wels"]);
}

#[tokio::test]
async fn events_may_be_nested_ordered_by_two_columns_checked_and_grow() {
    let lake = Lake::new();
    let sql = "CREATE STREAMING TABLE t (CONSTRAINT tagged EXPECT (tags IS NOT NULL) ON VIOLATION DROP ROW);
        CREATE FLOW f AS AUTO CDC INTO t FROM STREAM e KEYS (id) APPLY AS DELETE WHEN op = 'D' SEQUENCE BY a, b
        COLUMNS * EXCEPT (op, a, b) STORED AS SCD TYPE 2";
    lake.sql("CREATE TABLE e AS FROM VALUES (1, map('k', 1), 'U', 1, 9), (1, map('k', 1), 'U', 2, 0), (1, NULL, 'U', 3, 0) AS v(id, tags, op, a, b)").await;
    lake.run(sql).await;
    lake.sql("ALTER TABLE e ADD COLUMN note STRING; INSERT INTO e VALUES (1, map('k', 2), 'U', 10, 0, 'new'), (1, NULL, 'D', 10, 1, NULL)").await;
    lake.run(sql).await;
    assert_eq!(
        lake.sql("SELECT tags, note, CAST(__START_AT AS STRING), CAST(__END_AT AS STRING) FROM t")
            .await,
        "{k -> 1} NULL {1, 9} {10, 0}; {k -> 2} new {10, 0} {10, 1}"
    );
}

type Value = Option<u8>;

/// Maps a key and sequence value to the event's columns `a` and `b`, or to `None` for a delete.
type Events = BTreeMap<(Value, u8), Option<[Value; 2]>>;

fn shown(value: Value) -> String {
    value.map_or("NULL".to_owned(), |value| value.to_string())
}

/// The reference model: applies the events in sequence order, and returns the expected tables of
/// SCD type 1 and 2.
fn model(events: &Events, ignores_nulls: bool, tracks_both: bool) -> [String; 2] {
    let mut rows: Vec<(Value, [Value; 2], u8, Value)> = Vec::new();
    for (&(key, sequence), event) in events {
        let open = rows.last_mut().filter(|row| row.0 == key && row.3.is_none());
        let old = open.as_ref().filter(|_| ignores_nulls).map_or([None; 2], |row| row.1);
        let new = event.map(|[a, b]| [a.or(old[0]), b.or(old[1])]);
        match (open, new) {
            (Some(row), Some(new))
                if row.1[0] == new[0] && (!tracks_both || row.1[1] == new[1]) =>
            {
                row.1 = new
            }
            (open, new) => {
                if let Some(row) = open {
                    row.3 = Some(sequence);
                }
                rows.extend(new.map(|new| (key, new, sequence, None)));
            }
        }
    }
    [false, true].map(|has_history| {
        let lines = rows.iter().filter(|row| has_history || row.3.is_none()).map(
            |(key, [a, b], start, end)| {
                [*key, *a, *b, Some(*start), *end].map(shown)[..if has_history { 5 } else { 3 }]
                    .join(" ")
            },
        );
        let mut lines: Vec<_> = lines.collect();
        lines.sort();
        lines.join("; ")
    })
}

#[tokio::test(flavor = "multi_thread")]
async fn any_order_and_batching_gives_the_same_table() {
    let seeds = std::env::var("CDC_SEEDS").unwrap_or("0..8".to_owned());
    let (first, end) = seeds.split_once("..").unwrap();
    for seed in first.parse().unwrap()..end.parse::<u64>().unwrap() {
        let random = &mut Rng::with_seed(seed);
        let lake = Lake::new();
        let ignores_nulls = seed % 2 == 1;
        let tracks_both = seed % 4 < 2;
        let value = |random: &mut Rng| random.u8(..3).checked_sub(1);
        let event = |random: &mut Rng| {
            (
                (value(random), random.u8(..12)),
                (random.u8(..5) > 0).then(|| [value(random), value(random)]),
            )
        };
        let mut sent: Vec<_> = (0..20).map(|_| event(random)).collect();
        sent.extend_from_within(..4);
        random.shuffle(&mut sent);
        // Among a key's events with the same sequence value, a delete wins, and otherwise the
        // greatest values.
        let mut ranked = sent.clone();
        ranked.sort_by_key(|(_, event)| (event.is_none(), *event));
        let expected = model(&ranked.into_iter().collect(), ignores_nulls, tracks_both);

        let common = format!(
            "{} SEQUENCE BY seq COLUMNS * EXCEPT (op, seq)",
            if ignores_nulls { "IGNORE NULL UPDATES" } else { "" }
        );
        let tracking = if tracks_both { "" } else { "TRACK HISTORY ON * EXCEPT (b)" };
        let sql = applied("one", &common)
            + &applied("two", &format!("{common} STORED AS SCD TYPE 2 {tracking}"));
        lake.sql("CREATE TABLE e (id INT, seq INT, a INT, b INT, op STRING)").await;
        while !sent.is_empty() {
            let rows = sent.drain(..random.usize(4..14).min(sent.len())).map(
                |((key, sequence), event)| {
                    let [a, b] = event.unwrap_or([Some(1); 2]);
                    format!(
                        "({}, '{}')",
                        [key, Some(sequence), a, b].map(shown).join(", "),
                        if event.is_some() { "U" } else { "D" }
                    )
                },
            );
            lake.sql(&format!("INSERT INTO e VALUES {}", rows.collect::<Vec<_>>().join(", ")))
                .await;
            lake.run(&sql).await;
        }
        assert_eq!(
            [lake.sql("FROM one").await, lake.sql("FROM two").await],
            expected,
            "seed {seed}"
        );
    }
}

#[tokio::test]
async fn a_change_feed_is_mirrored() {
    let lake = Lake::new();
    let mirror =
        "CREATE STREAMING TABLE t; APPLY CHANGES INTO t FROM STREAM table_changes('s') KEYS (id)
        APPLY AS DELETE WHEN _change_type = 'delete' SEQUENCE BY _commit_version COLUMNS id, v";
    for change in [
        "CREATE TABLE s TBLPROPERTIES (delta.enableChangeDataFeed = true) AS FROM VALUES (1, 'z'), (2, 'b') AS v(id, v)",
        "UPDATE s SET v = 'a' WHERE id = 1",
        "INSERT OVERWRITE s VALUES (1, 'n'), (3, 'm')",
    ] {
        lake.sql(change).await;
        lake.run(mirror).await;
        assert_eq!(lake.sql("FROM t").await, lake.sql("FROM s").await);
    }
}

#[tokio::test]
async fn only_a_column_called_change_type_makes_a_change_feed() {
    let lake = Lake::new();
    lake.sql(
        "CREATE TABLE all_table_changes AS FROM VALUES (1, 'U', 1), (2, 'U', 1), (2, 'D', 1) AS v(id, my_change_type, seq);
         CREATE TABLE copied AS FROM VALUES (1, 'z', NULL, 0), (2, 'b', NULL, 0), (1, 'z', 'update_preimage', 1),
           (1, 'a', 'update_postimage', 1) AS v(id, v, _change_type, seq)",
    )
    .await;
    lake.run(
        "CREATE STREAMING TABLE a; CREATE STREAMING TABLE b;
         APPLY CHANGES INTO a FROM STREAM all_table_changes KEYS (id) APPLY AS DELETE WHEN my_change_type = 'D' SEQUENCE BY seq;
         APPLY CHANGES INTO b FROM STREAM copied KEYS (id) SEQUENCE BY seq COLUMNS id, v",
    )
    .await;
    assert_eq!([lake.sql("SELECT id FROM a").await, lake.sql("FROM b").await], ["1", "1 a; 2 b"]);
}

#[tokio::test]
async fn later_events_do_not_undo_an_edit_of_the_target() {
    let lake = Lake::new();
    let sql = applied("one", "IGNORE NULL UPDATES SEQUENCE BY seq COLUMNS id, city")
        + &applied("two", "SEQUENCE BY seq COLUMNS id, city STORED AS SCD TYPE 2");
    lake.sql("CREATE TABLE e AS FROM VALUES (1, 'Wien', 'U', 10), (2, 'Pécs', 'U', 10), (2, 'Linz', 'U', 20), (3, 'Wels', 'U', 10), (3, 'Wels', 'U', 30) AS v(id, city, op, seq)").await;
    lake.run(&sql).await;
    for table in ["one", "two"] {
        lake.sql(&format!(
            "DELETE FROM {table} WHERE id = 1; UPDATE {table} SET city = 'Enns' WHERE city = 'Linz'"
        ))
        .await;
    }
    lake.sql("INSERT INTO e VALUES (1, 'Graz', 'U', 5), (2, NULL, 'U', 30), (3, 'Ried', 'U', 20)")
        .await;
    lake.run(&sql).await;
    assert_eq!(lake.run(&sql).await, "one unchanged, two unchanged");
    assert_eq!(lake.sql("FROM one").await, "2 Enns; 3 Wels");
    assert_eq!(
        lake.sql("FROM two").await,
        "1 Graz 5 10; 2 Enns 20 30; 2 NULL 30 NULL; 2 Pécs 10 20; 3 Ried 20 30; 3 Wels 10 20; 3 Wels 30 NULL"
    );
}
