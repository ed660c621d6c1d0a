//! Tests of non-interactive use: output formats, errors, exit statuses and limits.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Command;

use tempfile::{TempDir, tempdir};

use crate::piped::{command, run, run_with_input};

const AWKWARD: &str = r#"SELECT * FROM VALUES (1, 'a,"b"', 1.50, CAST('NaN' AS DOUBLE), map(1, array(true))), (NULL, '', NULL, 1e10, NULL) AS t(i, s, d, f, m)"#;

#[test]
fn csv_tells_null_from_the_empty_string() {
    assert_eq!(
        run(&["--format", "csv", "-c", AWKWARD]).text(),
        "i,s,d,f,m\n1,\"a,\"\"b\"\"\",1.50,NaN,{1 -> [true]}\n,\"\",,1.0E10,\n"
    );
}

#[test]
fn json_keeps_nan_and_every_digit() {
    let rows = [
        r#"{"i":1,"s":"a,\"b\"","d":1.50,"f":"NaN","m":{"1":[true]}}"#,
        r#"{"i":null,"s":"","d":null,"f":1.0E10,"m":null}"#,
    ];
    assert_eq!(
        run(&["--format", "ndjson", "-c", AWKWARD]).text(),
        format!("{}\n{}\n", rows[0], rows[1])
    );
    assert_eq!(
        run(&["--format", "json", "-c", AWKWARD]).text(),
        format!("[{},\n {}]\n", rows[0], rows[1])
    );
    assert_eq!(run(&["--format", "json", "-c", "SELECT 1 WHERE false"]).text(), "[]\n");
}

#[test]
fn an_arrow_stream_has_its_schema_without_rows() {
    let output = run(&["--format", "arrow", "-c", "SELECT 1 AS One WHERE false"]);
    let reader = arrow::ipc::reader::StreamReader::try_new(output.stdout.as_slice(), None).unwrap();
    assert_eq!(reader.schema().field(0).name(), "One");
    assert_eq!(reader.map(|batch| batch.unwrap().num_rows()).sum::<usize>(), 0);
}

#[test]
fn control_characters_in_data_are_escaped() {
    let table = run(&["-c", r"SELECT '\u001b[2J' AS s, 10 AS number"]);
    assert_eq!(
        table.text(),
        "┌───────────┬────────┐\n│ s         │ number │\n│ string    │    int │\n├───────────┼────────┤\n│ \\u{1b}[2J │     10 │\n└───────────┴────────┘\n1 row\n"
    );
    assert!(!run(&["-c", r"SELECT CAST('\u001b[2J' AS INT)"]).stderr.contains('\u{1b}'));
}

#[test]
fn only_results_go_to_standard_output() {
    let folder = tempdir().unwrap();
    run_with_input(&folder, &["-c", "SHOW TABLES"], "");
    assert!(!folder.path().join("delta-warehouse").exists());

    std::fs::write(folder.path().join("insert.sql"), "\u{feff}INSERT INTO t VALUES (2), (3);\r\n")
        .unwrap();
    let output = run_with_input(
        &folder,
        &[
            "--format",
            "csv",
            "-c",
            "CREATE TABLE t (a INT)",
            "-f",
            "insert.sql",
            "-c",
            "SELECT sum(a) FROM t",
        ],
        "",
    );
    assert_eq!((output.status, output.text()), (Some(0), "sum(a)\n5\n"));
    assert_eq!(
        output.stderr,
        "Created table t (version 0).\nInserted 2 rows into t (version 1).\nTo undo: RESTORE t TO VERSION AS OF 0;\n"
    );
    assert_eq!(
        run_with_input(&folder, &["delta-warehouse", "--quiet"], "INSERT INTO t VALUES (1)").stderr,
        ""
    );
}

#[test]
fn a_script_stops_at_its_first_error() {
    let output = run_with_input(
        &tempdir().unwrap(),
        &["--format", "csv"],
        "SELECT 1 AS a;\n\nSELECT nope;\nSELECT 2;",
    );
    assert_eq!((output.status, output.text()), (Some(1), "a\n1\n"));
    assert_eq!(
        output.stderr,
        "Error: standard input, line 3: there is no column `nope` [UNRESOLVED_COLUMN]\n   3 │ SELECT nope;\n     │        ^^^^\n"
    );
}

#[test]
fn an_error_ends_with_its_class_unless_it_is_a_usage_error() {
    for (sql, class) in [
        ("SELECT * FROM absent", "TABLE_OR_VIEW_NOT_FOUND"),
        ("SELECT 1 +", "PARSE_SYNTAX_ERROR"),
        ("SELECT 1 DIV id FROM range(1)", "DIVIDE_BY_ZERO"),
    ] {
        let message = run(&["-c", sql]).stderr;
        assert!(message.contains(&format!(" [{class}]\n")), "{message}");
    }
    let message = run(&["-f", "absent.sql"]).stderr;
    assert!(message.starts_with("Error: ") && !message.contains('['), "{message}");
}

#[test]
fn wrong_usage_exits_with_2() {
    for arguments in [
        &["--format", "xml"][..],
        &["--threads", "0"],
        &["--memory-limit", "2"],
        &["a", "--warehouse", "b"],
        &["-f", "absent.sql"],
        &["hdfs://cluster"],
    ] {
        assert_eq!(run(arguments).status, Some(2), "{arguments:?}");
    }
}

#[test]
fn oversized_statements_are_refused_and_the_largest_allowed_ones_run() {
    let sum = |terms: usize| format!("SELECT 0{} AS n", " + 1".repeat(terms));
    let nested = |depth: usize| {
        format!("{}SELECT 1 AS n{}", "SELECT * FROM (".repeat(depth), ")".repeat(depth))
    };
    let unions = |count: usize| {
        format!("SELECT count(*) AS n FROM (SELECT 1{})", " UNION ALL SELECT 1".repeat(count))
    };
    let quotients = format!("SELECT 1.5{} AS n", " / 1.5".repeat(900));
    let folder = tempdir().unwrap();
    for (sql, result) in [
        (sum(1_000), "n\n1000\n"),
        (nested(64), "n\n1\n"),
        (unions(500), "n\n501\n"),
        (quotients, "n\n0.000001\n"),
    ] {
        let output = run_with_input(&folder, &["--format", "csv"], &sql);
        assert_eq!(output.text(), result, "{}", output.stderr);
    }
    let doubling = format!("SELECT {}1{}", "array_agg(".repeat(60), ")".repeat(60));
    for (sql, limit) in [
        (sum(200_000), "1000 operators"),
        (nested(50_000), "64 deep"),
        (unions(501), "500 joins"),
        (doubling, "cannot stand in an aggregate's argument"),
        (format!("SELECT {}1 +{}", "CAST(".repeat(60), " AS INT)".repeat(60)), "syntax error"),
        (format!("SELECT {}1{}", "(SELECT ".repeat(60), ")".repeat(60)), "8 deep"),
    ] {
        let output = run_with_input(&folder, &[], &sql);
        assert!(output.status == Some(1) && output.stderr.contains(limit), "{}", output.stderr);
    }
}

/// Starts an endless query and waits for its first line.
fn endless(folder: &TempDir) -> (std::process::Child, impl BufRead) {
    let mut child =
        command(folder, &["--format", "csv", "-c", "SELECT * FROM range(1000000000000)"])
            .spawn()
            .unwrap();
    let mut stdout = BufReader::new(child.stdout.take().unwrap());
    stdout.read_line(&mut String::new()).unwrap();
    (child, stdout)
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let folder = tempdir().unwrap();
    let (child, stdout) = endless(&folder);
    drop(stdout);
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}

#[cfg(unix)]
#[test]
fn an_interrupt_exits_with_130() {
    let folder = tempdir().unwrap();
    let (mut child, mut stdout) = endless(&folder);
    assert!(
        Command::new("sh")
            .args(["-c", &format!("kill -INT {}", child.id())])
            .status()
            .unwrap()
            .success()
    );
    std::io::copy(&mut stdout, &mut std::io::sink()).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(130));
}

#[cfg(unix)]
#[test]
fn an_interrupted_load_leaves_nothing() {
    let folder = tempdir().unwrap();
    let load = "CREATE TABLE t (id BIGINT); INSERT INTO t SELECT * FROM range(1000000000000)";
    let mut child = command(&folder, &[".", "-c", load]).spawn().unwrap();
    let entries = || std::fs::read_dir(folder.path().join("t")).map_or(0, Iterator::count);
    while entries() < 2 && child.try_wait().unwrap().is_none() {
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap();
    assert_eq!((child.wait().unwrap().code(), entries()), (Some(130), 1));
}

#[test]
fn raising_the_protocol_is_reported() {
    let output = run(&[
        "-c",
        "CREATE TABLE t (a INT); ALTER TABLE t ADD CONSTRAINT c CHECK (a > 0)",
        "-c",
        "ALTER TABLE t ADD COLUMN b TIMESTAMP_NTZ",
    ]);
    let notices: Vec<_> = output.stderr.lines().filter(|line| line.contains("protocol")).collect();
    assert_eq!(
        notices,
        [
            "The table's protocol was raised to reader version 1 and writer version 3, adding checkConstraints. Older writers are now locked out.",
            "The table's protocol was raised to reader version 3 and writer version 7, adding timestampNtz. Older readers and writers are now locked out.",
        ]
    );
}

#[test]
fn a_cloud_url_without_credentials_fails_at_once_with_the_choices() {
    let folder = tempdir().unwrap();
    for (url, choice) in [
        ("s3://b/t", "aws_access_key_id"),
        ("az://c/t", "azure_storage_sas_token"),
        ("gs://b/t.csv", "google_service_account"),
    ] {
        let output = command(&folder, &["-c", &format!("FROM '{url}'")])
            .env_clear()
            .env("HOME", folder.path())
            .output()
            .unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(
            message.contains("no credentials are configured") && message.contains(choice),
            "{message}"
        );
    }
}

#[test]
fn the_tour_runs_from_nothing() {
    let tour = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/tour.sql");
    let output = run(&["-f", tour.to_str().unwrap()]);
    assert!(output.status == Some(0) && output.text().contains("1 of 6"), "{}", output.stderr);
}

#[test]
fn the_text_formats_keep_values_apart() {
    let sql = r"SELECT * FROM VALUES (1, 'a|*b*\tc'), (20, NULL), (3, 'NULL') AS t(n, text)";
    let formatted = |format| run(&["--format", format, "-c", sql]).text().to_owned();
    assert_eq!(formatted("tsv"), "n\ttext\n1\t\"a|*b*\tc\"\n20\t\n3\tNULL\n");
    assert_eq!(
        formatted("markdown"),
        "| n | text |\n| ---: | --- |\n| 1 | a\\|\\*b\\*\\\\tc |\n| 20 | NULL |\n| 3 | 'NULL' |\n"
    );
    assert!(formatted("vertical").ends_with("─ row 3 ─\nn    │ 3\ntext │ 'NULL'\n3 rows\n"));
}

#[test]
fn a_pipe_gets_every_row_and_every_character() {
    let output = run(&["-c", "SELECT id, repeat('x', 700) AS text FROM range(2500)"]);
    assert_eq!(output.text().matches(&"x".repeat(700)).count(), 2500);
}

#[test]
fn a_variable_is_a_value_and_never_sql() {
    let text = "x'); DROP TABLE t; -- \\";
    let output = run(&[
        "--format=ndjson",
        "--var=n=2",
        &format!("--var=text={text}"),
        "-cCREATE TABLE t (s STRING); INSERT INTO t VALUES (:text), (':text'), ('third')",
        "-cSELECT s FROM t VERSION AS OF 1 WHERE length(s) > :n ORDER BY s DESC LIMIT :n",
        "-cSELECT :missing",
    ]);
    assert_eq!(output.text(), "{\"s\":\"x'); DROP TABLE t; -- \\\\\"}\n{\"s\":\"third\"}\n");
    assert!(output.stderr.contains("`:missing` has no value"), "{}", output.stderr);
}

#[test]
fn a_variable_is_a_number_where_one_is_expected() {
    let sql = "SELECT :a < :b AS x, 1 < :c AS y, substr(:b, :a - 7) AS z, repeat(:b, :a) = '' AS w";
    assert_eq!(
        run(&["--format=csv", "--var=a=9", "--var=b=10", "--var=c=1.5", "-c", sql]).text(),
        "x,y,z,w\ntrue,true,0,false\n"
    );
}

#[test]
fn scripts_run_with_any_line_ending_or_byte_order_mark() {
    let script = "-- one; two\nSELECT 'a;b' /* ; */ AS `c;`;\n.mode ndjson\nSELECT 'é' AS e";
    let utf16 = format!("\u{feff}{script}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let saved = ["\r\n", "\r"].map(|end| format!("\u{feff}{}", script.replace('\n', end)));
    let folder = tempdir().unwrap();
    for bytes in saved.map(String::into_bytes).into_iter().chain([utf16]) {
        std::fs::write(folder.path().join("s.sql"), bytes).unwrap();
        let output = run_with_input(&folder, &["--format=csv", "-fs.sql"], "");
        assert_eq!(output.text(), "c;\na;b\n{\"e\":\"é\"}\n", "{}", output.stderr);
    }
}

#[test]
fn errors_point_at_the_fault_and_propose_a_remedy() {
    let folder = tempdir().unwrap();
    run_with_input(&folder, &[], "CREATE TABLE orders (id INT, city STRING)");
    for (sql, fault, advice) in [
        ("SELECT * FROM ordrs", "ordrs", "Did you mean `orders`?"),
        ("SELECT id, cty FROM orders", "cty", "Did you mean `city`?"),
        ("SELECT uper(city) FROM orders", "uper", "Did you mean `upper`?"),
        ("SELECT * FORM orders", "FORM", "Did you mean FROM?"),
        ("FROM orders WHERE id = \"city\"", "\"city\"", "false for text or true for names"),
        ("SELECT 'open", "'open", "never closed"),
    ] {
        let message = run_with_input(&folder, &["-c", sql], "").stderr;
        let carets = " ".repeat(sql.find(fault).unwrap()) + &"^".repeat(fault.len());
        assert!(message.contains(&format!("{advice} [")), "{message}");
        assert!(message.ends_with(&format!("]\n   1 │ {sql}\n     │ {carets}\n")), "{message}");
    }
}

#[test]
fn work_beyond_the_memory_limit_spills_or_names_the_limit() {
    let limited = |sql| run(&["--format=csv", "--threads=1", "--memory-limit=24MB", "-c", sql]);
    let sorted = limited(
        "SELECT max(n) AS n FROM (SELECT row_number() OVER (ORDER BY -id) AS n FROM range(4000000))",
    );
    assert_eq!(sorted.text(), "n\n4000000\n", "{}", sorted.stderr);
    let join = "SELECT count(*) AS n FROM range(1000000) a JOIN range(1000000) b USING (id)";
    let joined = limited(join);
    assert_eq!(joined.text(), "n\n1000000\n", "{}", joined.stderr);
    let listed = limited("SELECT size(collect_list(id)) FROM range(9000000)");
    assert!(listed.stderr.contains("Raise --memory-limit"), "{}", listed.stderr);
}

#[test]
fn a_shuffle_that_spills_does_not_hang() {
    let sql = "SELECT sum(c) AS n FROM (
        SELECT count(*) AS c FROM range(100000) GROUP BY lpad(string(id), 100, '0'))";
    // Run several times, since a hang would depend on the order in which the threads run.
    for _ in 0..5 {
        let done = run(&["--format=csv", "--threads=2", "--memory-limit=4MB", "-c", sql]);
        let names_the_limit = done.stderr.contains("Raise --memory-limit");
        assert!(done.text() == "n\n100000\n" || names_the_limit, "{}", done.stderr);
    }
}

#[test]
fn a_join_without_an_equality_spills() {
    let folder = tempdir().unwrap();
    let table =
        "CREATE TABLE a TBLPROPERTIES (delta.targetFileSize = '400kb') AS FROM range(1000000)";
    run_with_input(&folder, &["."], table);
    for join in ["JOIN", "LEFT JOIN"] {
        let sql = format!(
            "SET datafusion.optimizer.join_reordering = false;
            SELECT count(*) AS n FROM a {join} range(3) b ON a.id >= b.id"
        );
        let within =
            |limit| run_with_input(&folder, &[".", "--format=csv", "--memory-limit", limit], &sql);
        assert_eq!(within("1GB").text(), "n\n2999997\n");
        assert_eq!(within("4MB").text(), "n\n2999997\n");
    }
}

#[test]
fn a_single_table_opens_under_its_folder_name() {
    let folder = tempdir().unwrap();
    run_with_input(&folder, &["."], "CREATE TABLE orders AS FROM range(3)");
    let opened = |sql| run_with_input(&folder, &["orders", "--format=csv"], sql);
    assert_eq!(opened("SELECT count(*) AS n FROM orders").text(), "n\n3\n");
    // Creating a table inside the folder of `orders` is refused, since VACUUM of `orders` would
    // delete its files.
    assert_eq!(opened("CREATE TABLE inner_table (a INT)").status, Some(1));
}

#[test]
fn input_that_ends_or_fails_before_commit_is_rolled_back() {
    let folder = tempdir().unwrap();
    let script = |sql| run_with_input(&folder, &[".", "--format=csv"], sql);
    let committed =
        script("BEGIN; CREATE TABLE t AS SELECT 1 AS n; INSERT INTO t VALUES (2); COMMIT");
    assert_eq!(committed.status, Some(0), "{committed:?}");
    for sql in
        ["BEGIN; INSERT INTO t VALUES (3)", "BEGIN; INSERT INTO t VALUES (3); FROM u; COMMIT"]
    {
        let ended = script(sql);
        assert!(ended.status == Some(1) && ended.stderr.contains("rolled back"), "{ended:?}");
    }
    assert_eq!(script("SELECT sum(n) AS n FROM t").text(), "n\n3\n");
    assert_eq!(std::fs::read_dir(folder.path().join("t")).unwrap().count(), 3);
}

#[test]
fn a_variable_also_stands_in_braces() {
    let ran = run(&["--format=csv", "--var", "env=it's", "-c", "SELECT '${env}_x' AS `${env}`"]);
    assert_eq!(ran.text(), "it's\nit's_x\n");
}

#[test]
fn the_usual_options_print_and_exit() {
    assert!(run(&["--help"]).text().contains("Examples:"));
    assert_eq!(run(&["--version"]).text(), concat!("delta-sql ", env!("CARGO_PKG_VERSION"), "\n"));
    assert!(run(&["--completions", "bash"]).text().contains("--memory-limit"));
}
