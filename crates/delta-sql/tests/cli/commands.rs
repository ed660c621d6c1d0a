//! Tests of the dot commands (lines that start with `.` or `\`) in scripts.

use tempfile::{TempDir, tempdir};

use crate::piped::run_with_input;

fn with_orders() -> TempDir {
    let folder = tempdir().unwrap();
    let orders = "CREATE TABLE orders (id INT, city STRING, amount DECIMAL(10, 2));
        INSERT INTO orders VALUES (1, 'Wien', 120.50), (2, 'Linz', 75), (3, 'Wien', 19.99)";
    assert_eq!(run_with_input(&folder, &[], orders).status, Some(0));
    folder
}

#[test]
fn every_example_in_the_help_runs() {
    for section in include_str!("../../src/help.txt").split("== ").skip(1) {
        let topic = section.split([',', '\n']).next().unwrap();
        let folder = with_orders();
        let help = run_with_input(&folder, &[], &format!(".help {topic}"));
        let (_, example) = help.text().split_once("Example:\n").unwrap();
        let output = run_with_input(&folder, &[], example);
        assert_eq!(output.status, Some(0), "{topic}: {}", output.stderr);
    }
}

#[test]
fn commands_start_with_a_dot_or_a_backslash() {
    let folder = with_orders();
    run_with_input(&folder, &[], "CREATE SCHEMA s; CREATE TABLE s.x (a INT)");
    for (command, expected) in [
        ("tables", "name\norders\ns.x\n"),
        ("schema", "CREATE TABLE s.x"),
        ("tables ord*", "name\norders\n"),
        ("schema orders", "amount decimal(10,2)"),
        ("history orders", ",WRITE,3\n"),
        ("help", ".watch [SECONDS]"),
        ("mode json\nSELECT 1 AS a", "[{\"a\":1}]"),
    ] {
        for mark in ['.', '\\'] {
            let output = run_with_input(&folder, &["--format=csv"], &format!("{mark}{command}"));
            assert!(output.text().contains(expected), "{}{}", output.text(), output.stderr);
        }
    }
    assert!(run_with_input(&folder, &[], ".tabels").stderr.contains("Did you mean `tables`?"));
}

#[test]
fn results_go_to_a_file_and_scripts_read_scripts() {
    let folder = with_orders();
    std::fs::write(folder.path().join("in ner.sql"), "SELECT max(id) AS id FROM orders;").unwrap();
    let script = ".output out.csv\n.read 'in ner.sql'\n.output\nSELECT 1 AS a;\n.quit\nSELECT 2;";
    assert_eq!(run_with_input(&folder, &["--format=csv"], script).text(), "a\n1\n");
    assert_eq!(std::fs::read_to_string(folder.path().join("out.csv")).unwrap(), "id\n3\n");

    std::fs::write(folder.path().join("loop.sql"), "\n.read loop.sql").unwrap();
    let message = run_with_input(&folder, &["-floop.sql"], "").stderr;
    assert!(message.starts_with("Error: loop.sql, line 2: scripts are nested"), "{message}");
}

#[test]
fn the_timer_tells_how_many_files_were_read() {
    let script = "INSERT INTO orders VALUES (9, 'Graz', 1);\n.timer on\nFROM orders WHERE id = 9";
    let message = run_with_input(&with_orders(), &[], script).stderr;
    assert!(message.ends_with("s, read 1 of 2 files\n"), "{message}");
}
