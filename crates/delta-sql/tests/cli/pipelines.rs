//! Tests of `delta-sql pipeline` on the medallion example. Set `KILL_SEEDS=0..100` to kill more
//! runs at random times.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use tempfile::{TempDir, tempdir};

use crate::piped::{command, run_with_input};

const RUN: [&str; 3] = ["pipeline", "run", "examples/medallion"];

fn copy(from: &Path, to: &Path) {
    if from.is_file() {
        return fs::copy(from, to).map(drop).unwrap();
    }
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().flatten() {
        copy(&entry.path(), &to.join(entry.file_name()));
    }
}

fn example() -> TempDir {
    let folder = tempdir().unwrap();
    copy(
        &Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/medallion"),
        &folder.path().join(RUN[2]),
    );
    folder
}

/// Adds two input files: a new order, and a late change to a customer's city.
fn deliver(folder: &TempDir, number: u64) {
    let landing = folder.path().join(RUN[2]).join("landing");
    for (name, content) in [
        (
            format!("customers/more{number}.jsonl"),
            format!(
                r#"{{"id":1,"name":"Acme","city":"C{number}","op":"U","day":"2024-01-2{number}"}}"#
            ),
        ),
        (
            format!("orders/more{number}.csv"),
            format!("id,customer_id,day,amount\n10{number},1,2024-01-25,1.5\n"),
        ),
    ] {
        fs::write(landing.join("part"), content).unwrap();
        fs::rename(landing.join("part"), landing.join(name)).unwrap();
    }
}

fn tables(folder: &TempDir, names: &[&str]) -> String {
    let script: String =
        names.iter().map(|name| format!("FROM {name} ORDER BY 1, 2, 3;")).collect();
    run_with_input(folder, &["--format=csv"], &script).text().to_owned()
}

#[test]
fn the_example_runs_with_one_command() {
    let folder = example();
    let graph = run_with_input(&folder, &[RUN[0], RUN[1], RUN[2], "--dry-run"], "");
    assert!(
        graph.text().ends_with("sales_by_city (materialized view) <- orders, customers\n"),
        "{graph:?}"
    );
    assert!(!folder.path().join("delta-warehouse").exists());

    let first = run_with_input(&folder, &RUN, "");
    assert!(
        first.status == Some(0) && first.stderr.contains("orders: 5 rows written, 1 dropped in"),
        "{first:?}"
    );
    assert_eq!(
        tables(&folder, &["sales_by_city"]),
        "city,orders,total\nGraz,1,1250.00\nLinz,1,75.00\nWien,2,162.60\nunknown,1,19.99\n"
    );
    assert_eq!(run_with_input(&folder, &RUN, "").stderr.matches(": unchanged\n").count(), 5);

    fs::write(folder.path().join(RUN[2]).join("landing/orders/bad.csv"), "amount\n1\n").unwrap();
    let failed = run_with_input(&folder, &["--quiet", RUN[0], RUN[1], RUN[2]], "");
    assert!(
        failed.status == Some(1)
            && failed.stderr.starts_with("orders: failed: examples/medallion/silver.sql, line 2"),
        "{failed:?}"
    );
    assert!(failed.stderr.contains("]\n"), "the error has no class: {failed:?}");
}

#[test]
fn runs_that_are_killed_end_in_the_same_tables() {
    const ALL: [&str; 5] =
        ["raw_orders", "customer_events", "orders", "customers", "sales_by_city"];
    let uninterrupted = example();
    let mut times = Vec::new();
    for delivery in 0..2 {
        deliver(&uninterrupted, delivery);
        let started = Instant::now();
        assert_eq!(run_with_input(&uninterrupted, &RUN, "").status, Some(0));
        times.push(started.elapsed());
    }
    let seeds = std::env::var("KILL_SEEDS").unwrap_or("0..4".to_owned());
    let (first, end) = seeds.split_once("..").unwrap();
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let folder = example();
        let mut random = fastrand::Rng::with_seed(seed);
        for (delivery, time) in (0..).zip(&times) {
            deliver(&folder, delivery);
            for _ in 0..3 {
                let mut child = command(&folder, &RUN).spawn().unwrap();
                std::thread::sleep(time.mul_f64(random.f64() * 0.8));
                child.kill().and_then(|()| child.wait()).unwrap();
            }
        }
        let last = run_with_input(&folder, &RUN, "");
        assert_eq!(last.status, Some(0), "seed {seed}: {}", last.stderr);
        assert_eq!(tables(&folder, &ALL), tables(&uninterrupted, &ALL), "seed {seed}");
    }
}

#[cfg(unix)]
#[test]
fn a_continuous_run_takes_what_arrives_and_stops_on_a_signal() {
    let folder = example();
    let mut child = command(&folder, &[RUN[0], RUN[1], RUN[2], "--continuous"]).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.starts_with("sales_by_city: 4 rows")));
    deliver(&folder, 0);
    assert!(lines.any(|line| line.starts_with("sales_by_city: 5 rows")));
    Command::new("sh").args(["-c", &format!("kill -TERM {}", child.id())]).status().unwrap();
    assert_eq!(lines.filter(|line| line.contains("unchanged")).count(), 0);
    assert_eq!(child.wait().unwrap().code(), Some(0));
}
