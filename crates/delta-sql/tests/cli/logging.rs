//! Tests of `--log` and `DELTA_SQL_LOG`.

use tempfile::tempdir;

use crate::piped::{Run, command, run};

const VARIABLE: &str = "DELTA_SQL_LOG";
const SECRET: &str = "marked-secret";
const VALUE: &str = "marked-value";

/// Runs a script that holds a secret and a row value, with `DELTA_SQL_LOG` set to `level`.
fn run_script(flags: &[&str], level: &str) -> Run {
    let script = format!(
        "SET storage.aws_secret_access_key = '{SECRET}';
        CREATE TABLE t (s STRING);
        INSERT INTO t VALUES ('{VALUE}');
        SELECT count(*) AS n FROM t WHERE s = '{VALUE}'"
    );
    let folder = tempdir().unwrap();
    let mut binary = command(&folder, &["--quiet", "--format=csv", "-c", &script]);
    binary.args(flags).env(VARIABLE, level).output().unwrap().into()
}

#[test]
fn the_log_has_timed_spans_and_no_secrets_or_values() {
    for output in [run_script(&["--log", "debug"], ""), run_script(&[], "TRACE")] {
        let log = &output.stderr;
        assert_eq!((output.status, output.text()), (Some(0), "n\n1\n"), "{log}");
        for expected in ["parse", "optimize", "time.busy="] {
            assert!(log.contains(expected), "no `{expected}` in:\n{log}");
        }
        assert!(!log.contains(SECRET) && !log.contains(VALUE), "{log}");
    }
}

#[test]
fn an_error_does_not_quote_the_secret_of_another_statement_on_its_line() {
    let set = format!("SET storage.aws_secret_access_key =\n'{SECRET}'");
    let same_line = set.replace('\n', " ");
    for script in [format!("{set}; SELECT nope"), format!("SELECT nope; {same_line}")] {
        let folder = tempdir().unwrap();
        let output: Run = command(&folder, &["-c", &script]).output().unwrap().into();
        let message = output.stderr;
        assert!(message.contains("no column `nope`") && !message.contains(SECRET), "{message}");
    }
}

#[test]
fn the_log_is_off_by_default_and_the_flag_overrides_the_variable() {
    assert_eq!(run_script(&[], "").stderr, "");
    assert_eq!(run_script(&["--log", "Off"], "debug").stderr, "");
}

#[test]
fn a_bad_level_is_a_usage_error_that_lists_the_levels() {
    for output in [run(&["--log", "loud"]), run_script(&[], "loud")] {
        assert_eq!(output.status, Some(2));
        assert!(output.stderr.contains("off, error, warn, info, debug, trace"), "{output:?}");
    }
}
