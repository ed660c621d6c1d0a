//! Tests of the interactive shell, in a pseudo-terminal.

use std::fs;

use tempfile::{TempDir, tempdir};

use crate::pseudo_terminal::{CTRL_C, Terminal};

const UP: &str = "\x1b[A";
const LEFT: &str = "\x1b[D";
const ORDERS: &str = "CREATE TABLE orders AS SELECT 1 AS id, 'Wien' AS city;";

fn shell(environment: &[(&str, &str)]) -> (TempDir, Terminal) {
    let folder = tempdir().unwrap();
    let terminal = Terminal::start(folder.path(), environment);
    (folder, terminal)
}

#[track_caller]
fn assert_shows(screen: &str, expected: &str) {
    assert!(screen.contains(expected), "expected:\n{expected}\nin:\n{screen}");
}

#[test]
fn a_statement_is_edited_over_several_lines() {
    let (_folder, mut terminal) = shell(&[]);
    terminal.press("SELECT 'a;\rb' AS s,\r40 + 3;").press(LEFT).press("\x7f2\r");
    assert_shows(&terminal.wait_for("1 row").wait_for_prompt(), "│ a;     │       42 │\n│ b ");
    terminal
        .clear()
        .press("SELECT 'abandoned\r")
        .wait_for("abandoned")
        .press(CTRL_C)
        .wait_for_prompt();
    assert_shows(&terminal.enter("SELECT 7 AS n;"), "│   7 │");
}

#[test]
fn the_prompt_shows_an_open_transaction_which_outlasts_a_mistake() {
    let (_folder, mut terminal) = shell(&[]);
    terminal.enter(ORDERS);
    terminal.clear().press("BEGIN; DELETE FROM orders; FROM odrers;\r").wait_for("\ndelta*>");
    let screen = terminal.press("COMMIT;\r").wait_for("Committed").wait_for_prompt();
    assert_shows(&screen, "Deleted 1 row from orders (not committed yet).");
    assert_shows(&screen, "Committed 1 write to orders (version 1).");
}

#[test]
fn several_pasted_statements_run_in_order() {
    let text = "SELECT 11 AS a;\nSELECT\n\t22 AS a;\n.mode csv\nSELECT 30 + 3 AS a;";
    // Not every terminal supports bracketed paste.
    for paste in [format!("\x1b[200~{text}\x1b[201~\r"), format!("{text}\n")] {
        let (_folder, mut terminal) = shell(&[]);
        let screen = terminal.press(&paste).wait_for("a\n33").wait_for_prompt();
        assert!(screen.find("│  11 │").unwrap() < screen.find("│  22 │").unwrap());
    }
}

#[test]
fn tab_completes_what_fits_the_place() {
    let (folder, mut terminal) = shell(&[]);
    terminal.enter(ORDERS);
    fs::write(folder.path().join("sales.csv"), "a\n1\n").unwrap();
    for (typed, completed) in [
        ("OPTI\t", "OPTIMIZE"),
        ("select regexp_cou\t", "select regexp_count("),
        ("FROM ord\t", "FROM orders"),
        ("FROM orders o WHERE o.ci\t", "o.city"),
        (&format!("SELECT ci FROM orders{}\t", LEFT.repeat(12)), "SELECT city FROM"),
        ("ALTER TABLE orders SET TBLPROPERTIES ('delta.app\t", "'delta.appendOnly"),
        ("FROM 'sal\t", "FROM 'sales.csv"),
        (".sch\t ord\t", ".schema orders"),
    ] {
        terminal.press("\x05").clear().press(typed).wait_for(completed);
    }
}

#[test]
fn the_history_outlives_the_shell_and_keeps_no_secrets() {
    let (folder, mut terminal) = shell(&[]);
    terminal.enter("SELECT 123 + 1 AS first;");
    terminal.enter("SELECT 5 AS second;");
    terminal.enter("SET storage.aws_secret_access_key = 'hush';");
    terminal.enter("ERASE FROM people WHERE name = 'hush';");
    terminal.leave();
    let history = fs::read_to_string(folder.path().join(".local/state/delta-sql/history"));
    assert!(!history.unwrap().contains("hush"));

    let mut terminal = Terminal::start(folder.path(), &[]);
    terminal.press(UP).wait_for("AS second").clear().press("\x12FIRS\r").wait_for("│   124 │");
}

#[test]
fn ctrl_c_cancels_a_query_and_keeps_the_shell() {
    let (_folder, mut terminal) = shell(&[]);
    terminal.enter("CREATE TEMPORARY VIEW v AS SELECT 7 AS n;");
    terminal
        .press("SELECT sum(id % 7) FROM range(1000000000000); DROP VIEW v;\r")
        .wait_for("working");
    assert_shows(&terminal.press(CTRL_C).wait_for_prompt(), "This statement committed nothing.");
    assert_shows(&terminal.enter("FROM v;"), "│   7 │");
}

#[test]
fn ctrl_c_during_a_write_commits_nothing() {
    let (_folder, mut terminal) = shell(&[]);
    terminal.enter("CREATE TABLE t AS FROM range(3);");
    terminal.press("INSERT INTO t SELECT a.id FROM t a, range(1000000000000);\r").wait_for_bar();
    let screen = terminal.press(CTRL_C).wait_for_prompt();
    assert_shows(&screen, "This statement committed nothing.");
    assert!(!screen.contains('%'), "the bar is left in:\n{screen}");
    let screen = terminal.enter("INSERT INTO t VALUES (3); SELECT count(*) AS n FROM t;");
    assert_shows(&screen, "(version 1).\nTo undo: RESTORE t TO VERSION AS OF 0;");
    assert_shows(&screen, "│      4 │");
}

#[test]
fn a_result_fits_narrow_and_wide_windows() {
    let (_folder, mut terminal) = shell(&[]);
    terminal.enter(
        "CREATE TEMPORARY VIEW v AS SELECT id * 1000000 AS n, repeat('東京', 20) AS wide, \
         repeat('x', 50) AS long, NULL AS nothing FROM range(1000);",
    );
    for (columns, footer) in [(200, "40 shown"), (80, "long values cut"), (32, "2 columns")] {
        terminal.resize(columns);
        let screen = terminal.enter("FROM v;");
        let grid: Vec<_> = screen.lines().skip(1).take(46).collect();
        let edge = unicode_width::UnicodeWidthStr::width(grid[0]);
        assert!(
            grid.iter().all(|line| unicode_width::UnicodeWidthStr::width(*line) == edge),
            "{screen}"
        );
        assert!(grid[45].ends_with('┘'), "{screen}");
        for expected in ["│         0 │ 東京", "⋮", "│ 999000000 │", "1,000 rows", footer]
        {
            assert_shows(&screen.replace('\n', " "), expected);
        }
    }
}

#[test]
fn the_columns_of_a_short_result_continue_below() {
    let (_folder, mut terminal) = shell(&[]);
    terminal.enter(ORDERS);
    let screen = terminal.enter("SUMMARIZE orders;");
    assert!(screen.matches("column_name").count() > 1 && screen.contains("q75"), "{screen}");
    assert!(!screen.contains("left out"), "{screen}");
}

#[test]
fn control_characters_are_escaped_in_every_mode() {
    let (_folder, mut terminal) = shell(&[]);
    for mode in ["table", "vertical", "csv", "markdown"] {
        terminal.enter(&format!(".mode {mode}"));
        let screen = terminal.enter(r"SELECT '\u001b[2J\u009b2J' AS s;");
        assert!(screen.starts_with("delta> SELECT") && screen.contains("u{9b}2J"), "{screen}");
    }
}

#[test]
fn keywords_have_a_colour_unless_that_is_unwanted() {
    for (no_colour, is_plain) in [("", false), ("1", true)] {
        let (_folder, mut terminal) = shell(&[("NO_COLOR", no_colour)]);
        terminal.clear().press("SELECT 1").wait_for("SELECT 1");
        let colour = terminal.screen().cell(0, 8).unwrap().fgcolor();
        assert_eq!(colour == vt100::Color::Default, is_plain);
    }
}

#[test]
fn the_pager_the_editor_and_watch_take_the_last_query() {
    let (_folder, mut terminal) = shell(&[("PAGER", "grep -c 0"), ("EDITOR", "sed -i s/1000/2/")]);
    terminal.enter("SELECT id * 10 AS n FROM range(1000);");
    assert_shows(&terminal.enter(".pager"), "\n1001\n");
    terminal
        .clear()
        .press(".edit\r")
        .wait_for("range(2);")
        .press("\r")
        .wait_for("2 rows")
        .wait_for_prompt();
    terminal.press(".watch 0.2\r").wait_for("Every 0.2 s").wait_for("2 rows");
    terminal.press(CTRL_C).wait_for_prompt();
}

#[test]
fn the_startup_file_runs_first() {
    let folder = tempdir().unwrap();
    fs::create_dir(folder.path().join("delta-sql")).unwrap();
    fs::write(folder.path().join("delta-sql/init.sql"), ".mode json\n").unwrap();
    let settings = [("XDG_CONFIG_HOME", folder.path().to_str().unwrap())];
    assert_shows(&Terminal::start(folder.path(), &settings).enter("SELECT 1 AS a;"), "[{\"a\":1}]");
}

#[test]
fn erase_asks_first() {
    let (folder, mut terminal) = shell(&[]);
    terminal.enter(ORDERS);
    let erase = "ERASE FROM orders WHERE id = 1;\r";
    fs::write(folder.path().join("erase.sql"), erase).unwrap();
    assert_shows(&terminal.enter(&format!(".watch {}", erase.trim())), "only a query");
    for (input, answer, rows) in [(".read erase.sql\r", "y\r", "1 row"), (erase, "yes\r", "0 rows")]
    {
        terminal.clear().press(input).wait_for("Type yes to go on:");
        terminal.press(answer).wait_for_prompt();
        assert_shows(&terminal.enter("FROM orders;"), rows);
    }
}
