//! A model-based test: applies random statements to a table and to an in-memory list of rows, and
//! checks that they agree at every version.
//!
//! `MODEL_SEEDS=0..500` runs more seeds, and `MODEL_SEEDS=7..8` repeats one.

use std::collections::BTreeMap;

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Int64Type};
use delta_engine::{Output, Session};
use fastrand::Rng;

const STEPS: usize = 16;
const COLUMNS: [&str; 3] = ["k", "v", "p"];

type Value = Option<i64>;
type Row = [Value; 3];

type Test = Box<dyn Fn(&Row) -> Option<bool>>;

/// A row predicate, both as SQL and as a function with three-valued logic.
struct Condition {
    sql: String,
    test: Test,
}

impl Condition {
    fn holds(&self, row: &Row) -> bool {
        (self.test)(row) == Some(true)
    }
}

fn literal(value: Value) -> String {
    value.map_or("CAST(NULL AS BIGINT)".to_owned(), |value| format!("{value}L"))
}

fn value(random: &mut Rng, limit: i64) -> Value {
    (random.u8(..7) > 0).then(|| random.i64(0..limit))
}

fn some_rows(random: &mut Rng) -> (Vec<Row>, String) {
    let rows: Vec<Row> = (0..random.usize(1..7))
        .map(|_| [value(random, 12), value(random, 5), value(random, 3)])
        .collect();
    let tuples: Vec<_> =
        rows.iter().map(|row| format!("({})", row.map(literal).join(", "))).collect();
    (rows, format!("SELECT * FROM VALUES {} AS given (k, v, p)", tuples.join(", ")))
}

/// Returns a random predicate whose columns are prefixed with `table`. With `with_subqueries`, it
/// may contain `[NOT] IN (SELECT ..)`. Set that only for a WHERE clause.
fn condition(random: &mut Rng, table: &str, with_subqueries: bool) -> Condition {
    let column = random.usize(..3);
    let limit = random.i64(0..6);
    let name = format!("{table}{}", COLUMNS[column]);
    let (sql, test): (_, Test) = match random.u8(..if with_subqueries { 8 } else { 6 }) {
        0 => (format!("{name} IS NULL"), Box::new(move |row| Some(row[column].is_none()))),
        1 => (format!("{name} = {limit}"), Box::new(move |row| Some(row[column]? == limit))),
        2 => (format!("{name} > {limit}"), Box::new(move |row| Some(row[column]? > limit))),
        3 => (format!("NOT {name} % 2 = 0"), Box::new(move |row| Some(row[column]? % 2 != 0))),
        choice @ (4 | 5) => {
            let [left, right] = [(); 2].map(|()| condition(random, table, with_subqueries));
            let is_or = choice == 4;
            let sql = format!("({} {} {})", left.sql, if is_or { "OR" } else { "AND" }, right.sql);
            let test = move |row: &Row| match [(left.test)(row), (right.test)(row)] {
                both if both.contains(&Some(is_or)) => Some(is_or),
                both => both[0].and(both[1]),
            };
            (sql, Box::new(test))
        }
        choice => {
            let (rows, query) = some_rows(random);
            let is_negated = choice == 7;
            let test = move |row: &Row| {
                if rows.iter().any(|other| other[0].is_some() && other[0] == row[column]) {
                    Some(!is_negated)
                } else {
                    (row[column].is_some() && rows.iter().all(|other| other[0].is_some()))
                        .then_some(is_negated)
                }
            };
            (
                format!(
                    "{name} {}IN (SELECT given.k{})",
                    if is_negated { "NOT " } else { "" },
                    &query[8..]
                ),
                Box::new(test),
            )
        }
    };
    Condition { sql, test }
}

/// Returns a random MERGE and the expected rows, or `None` if the MERGE must fail because a target
/// row matches several source rows.
fn merge(random: &mut Rng, rows: &[Row]) -> (String, Option<Vec<Row>>) {
    let (source, query) = some_rows(random);
    let is_null_safe = random.bool();
    let mut sql = format!(
        "MERGE INTO t USING ({query}) s ON t.k {} s.k",
        if is_null_safe { "<=>" } else { "=" }
    );
    let kinds = random.u8(1..16);
    let mut clause = |head: &str, table: &str, action: &str, is_given: bool| {
        let condition = is_given.then(|| condition(random, table, false))?;
        sql += &format!(" WHEN {head} AND {} THEN {action}", condition.sql);
        Some(condition)
    };
    let deletes = clause("MATCHED", "s.", "DELETE", kinds & 1 > 0);
    let updates = clause("MATCHED", "t.", "UPDATE SET v = t.v + s.v, p = s.p", kinds & 2 > 0);
    let inserts = clause("NOT MATCHED", "", "INSERT *", kinds & 4 > 0);
    let clears = clause("NOT MATCHED BY SOURCE", "", "UPDATE SET v = NULL", kinds & 8 > 0);
    let applies = |clause: &Option<Condition>, row: &Row| {
        clause.as_ref().is_some_and(|clause| clause.holds(row))
    };
    let matches =
        |left: &Row, right: &Row| left[0] == right[0] && (is_null_safe || left[0].is_some());

    let mut result: Vec<Row> = source
        .iter()
        .filter(|new| applies(&inserts, new) && !rows.iter().any(|old| matches(old, new)))
        .copied()
        .collect();
    for old in rows {
        result.extend(
            match source.iter().filter(|new| matches(old, new)).collect::<Vec<_>>()[..] {
                [_, _, ..] if deletes.is_some() || updates.is_some() => return (sql, None),
                [new] if applies(&deletes, new) => None,
                [new] if applies(&updates, old) => {
                    Some([old[0], old[1].zip(new[1]).map(|(old, new)| old + new), new[2]])
                }
                [] if applies(&clears, old) => Some([old[0], None, old[2]]),
                _ => Some(*old),
            },
        );
    }
    (sql, Some(result))
}

/// Returns a random statement and the expected rows, or `None` if it must fail. `versions` holds
/// the rows of each version so far, newest last.
fn statement(random: &mut Rng, versions: &[Vec<Row>]) -> (String, Option<Vec<Row>>) {
    let rows = versions.last().unwrap();
    let filter = condition(random, "t.", true);
    let (new, query) = some_rows(random);
    let (sql, rows) = match if rows.len() < 4 { 0 } else { random.u8(..12) } {
        0..2 => (format!("INSERT INTO t {query}"), [rows.clone(), new].concat()),
        2..4 => (
            format!("DELETE FROM t WHERE {}", filter.sql),
            rows.iter().filter(|row| !filter.holds(row)).copied().collect(),
        ),
        4..6 => {
            let swapped = |row: &Row| {
                if filter.holds(row) { [row[0], row[2], row[1].map(|v| v % 3)] } else { *row }
            };
            (
                format!("UPDATE t SET v = p, p = v % 3 WHERE {}", filter.sql),
                rows.iter().map(swapped).collect(),
            )
        }
        6 => {
            let filter = condition(random, "", false);
            let kept = rows
                .iter()
                .filter(|row| !filter.holds(row))
                .chain(new.iter().filter(|row| filter.holds(row)));
            (
                format!("INSERT INTO t REPLACE WHERE {0} {query} WHERE {0}", filter.sql),
                kept.copied().collect(),
            )
        }
        7 => {
            let version = random.usize(..versions.len());
            (format!("RESTORE t TO VERSION AS OF {version}"), versions[version].clone())
        }
        _ => return merge(random, rows),
    };
    (sql, Some(rows))
}

/// Runs a query, groups its rows by the first three columns, and sums the fourth.
async fn counted(session: &mut Session, sql: &str) -> BTreeMap<Row, i64> {
    let Output::Rows(result) =
        session.execute(sql).await.unwrap_or_else(|error| panic!("{sql}: {error}"))
    else {
        panic!("{sql} has no rows")
    };
    let mut rows = Vec::new();
    for batch in result.collect().await.unwrap() {
        let columns: Vec<Vec<Value>> = batch
            .columns()
            .iter()
            .map(|column| {
                arrow::compute::cast(column, &DataType::Int64)
                    .unwrap()
                    .as_primitive::<Int64Type>()
                    .iter()
                    .collect()
            })
            .collect();
        rows.extend(
            (0..batch.num_rows()).map(|row| {
                ([0, 1, 2].map(|column| columns[column][row]), columns[3][row].unwrap())
            }),
        );
    }
    sum(rows)
}

fn sum(rows: impl IntoIterator<Item = (Row, i64)>) -> BTreeMap<Row, i64> {
    let mut sums = BTreeMap::new();
    for (row, count) in rows {
        *sums.entry(row).or_default() += count;
    }
    sums.retain(|_, count| *count != 0);
    sums
}

fn signed(rows: &[Row], sign: i64) -> impl Iterator<Item = (Row, i64)> {
    rows.iter().map(move |row| (*row, sign))
}

async fn run(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let warehouse = tempfile::tempdir().unwrap();
    let mut session = Session::builder(warehouse.path()).build().unwrap();
    let has_vectors = seed & 1 > 0;
    let has_feed = seed & 2 > 0;
    let layout = ["", "PARTITIONED BY (p)", "CLUSTER BY (k, p)"][(seed / 4 % 3) as usize];
    let mut log = format!(
        "CREATE TABLE t (k BIGINT, v BIGINT, p BIGINT) {} TBLPROPERTIES (delta.enableDeletionVectors = {has_vectors}, \
         delta.enableChangeDataFeed = {has_feed}, delta.columnMapping.mode = {}, delta.checkpointInterval = 4, \
         delta.targetFileSize = {})",
        layout,
        ["none", "name", "id"][random.usize(..3)],
        ["700", "'64mb'"][random.usize(..2)],
    );
    session.execute(&log).await.unwrap();

    let mut maintenance = vec!["OPTIMIZE t", "REORG TABLE t APPLY (PURGE)", "VACUUM t"];
    maintenance.extend(if layout.starts_with("CLUSTER") {
&[
            "OPTIMIZE t FULL",
            "ALTER TABLE t CLUSTER BY (v)",
            "ALTER TABLE t CLUSTER BY (p, k, v)",
        ][..]
} else {
&["OPTIMIZE t ZORDER BY (k, v)"]
});
    let mut versions = vec![Vec::new()];
    for _ in 0..STEPS {
        let (sql, expected) = match maintenance.get(random.usize(..3 * maintenance.len())) {
            Some(sql) => ((*sql).to_owned(), versions.last().cloned()),
            None => statement(&mut random, &versions),
        };
        log = format!("{log};\n{sql}");
        match (session.execute(&sql).await, expected) {
            (Ok(Output::Done(report)), Some(rows)) if report.version.is_some() => {
                versions.push(rows)
            }
            (Ok(_), Some(rows)) => assert_eq!(
                sum(signed(&rows, 1)),
                sum(signed(versions.last().unwrap(), 1)),
                "seed {seed}: no commit after\n{log}"
            ),
            (Err(error), None) if error.to_string().contains("more than one source row") => {}
            (outcome, _) => panic!("seed {seed}: {outcome:?} after\n{log}"),
        }
    }

    let sign = "if(_change_type IN ('insert', 'update_postimage'), 1, -1)";
    for (version, rows) in versions.iter().enumerate() {
        let other = random.usize(..versions.len());
        let mut checks = vec![
            (format!("SELECT *, 1 FROM t@v{version}"), sum(signed(rows, 1))),
            (
                format!("SELECT k, v, p, {sign} FROM table_diff('t', {other}, {version}, 'k')"),
                sum(signed(rows, 1).chain(signed(&versions[other], -1))),
            ),
        ];
        checks.extend(has_feed.then(|| {
            (
                format!("SELECT k, v, p, {sign} FROM table_changes('t', 0, {version})"),
                sum(signed(rows, 1)),
            )
        }));
        for (query, expected) in checks {
            assert_eq!(
                counted(&mut session, &query).await,
                expected,
                "seed {seed}: {query} after\n{log}"
            );
        }
    }

    let filter = condition(&mut random, "", false);
    let mut rows = versions.pop().unwrap();
    let unsafely = "SET spark.databricks.delta.retentionDurationCheck.enabled = false";
    for sql in [unsafely, "VACUUM t RETAIN 0 HOURS", &format!("ERASE FROM t WHERE {}", filter.sql)]
    {
        assert_eq!(session.warning(sql).await.unwrap().is_some(), sql.starts_with("ERASE"));
        session.execute(sql).await.unwrap_or_else(|error| panic!("seed {seed}: {sql}: {error}"));
        rows.retain(|row| !(sql.starts_with("ERASE") && filter.holds(row)));
        assert_eq!(
            counted(&mut session, "SELECT *, 1 FROM t").await,
            sum(signed(&rows, 1)),
            "seed {seed}: {sql} after\n{log}"
        );
    }
}

#[test]
fn every_version_equals_the_model_and_the_feed_rebuilds_it() {
    let seeds = std::env::var("MODEL_SEEDS").unwrap_or("0..24".to_owned());
    let (first, end) = seeds.split_once("..").unwrap();
    let seeds = first.parse().unwrap()..end.parse().unwrap();
    let thread = std::thread::Builder::new().stack_size(delta_engine::STACK_SIZE).spawn(|| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        seeds.for_each(|seed| runtime.block_on(run(seed)));
    });
    thread.unwrap().join().unwrap();
}
