//! Races writers on a managed table while seeded faults hit the catalog, and some writers are
//! killed. What a writer was told must match what the table has.
//!
//! `SIMULATION_SEEDS=0..500` runs more seeds.

use std::ops::RangeInclusive;
use std::time::Duration;

use delta_error::ErrorClass;
use fastrand::Rng;

use crate::fixture::{Client, Unity, numbers};
use crate::http::{Answer, Fault};

const WRITERS: i64 = 4;
const STEPS: i64 = 4;

/// How often each of a writer's statements may have taken effect.
#[derive(Debug, Default)]
struct Told {
    increments: Vec<RangeInclusive<usize>>,
    inserts: Vec<(i64, RangeInclusive<usize>)>,
}

fn add_faults(unity: &Unity, random: &mut Rng) {
    for _ in 0..8 {
        let request = ["add-commit", "add-commit", "set-latest-backfilled-version", "GET"];
        let fault = match random.u8(..6) {
            0 => Fault::LoseRequest,
            1 | 2 => Fault::LoseAnswer,
            3 => Fault::Misreport(Answer::error(500, "CommitStateUnknownException")),
            4 => Fault::Answer(Answer::error(429, "")),
            _ => Fault::Answer(Answer::error(403, "PermissionDeniedException")),
        };
        unity.server.fail(request[random.usize(..request.len())], 1, fault);
    }
}

/// Inserts new negative numbers, and increments the row that started as `1000 * number`.
async fn writer(client: &Client, number: i64, mut random: Rng) -> Told {
    let mut told = Told::default();
    for step in 0..STEPS {
        let inserted = random.bool().then_some(-(number * STEPS + step));
        let sql = match inserted {
            Some(n) => format!("INSERT INTO main.s.t VALUES ({n})"),
            None => format!("UPDATE main.s.t SET n = n + 1 WHERE n / 1000 = {number}"),
        };
        let lifetime = if random.u8(..5) == 0 { random.u64(..300) } else { 600_000 };
        let outcome = tokio::time::timeout(Duration::from_millis(lifetime), client.sql(&sql)).await;
        let times = match outcome {
            Ok(Ok(_)) => 1..=1,
            Ok(Err(error)) if error.class() != ErrorClass::CommitOutcomeUnknown => 0..=0,
            _ => 0..=1,
        };
        match inserted {
            Some(n) => told.inserts.push((n, times)),
            None => told.increments.push(times),
        }
    }
    told
}

/// Returns how many statements have committed.
async fn run(seed: u64) -> usize {
    let mut random = Rng::with_seed(seed);
    let (unity, client) = Unity::with_table(numbers()).await;
    let counters = format!("SELECT value * 1000 FROM generate_series(1, {WRITERS})");
    client.sql(&format!("INSERT INTO main.s.t {counters}")).await.unwrap();
    add_faults(&unity, &mut random);
    let writers = (1..=WRITERS).map(|number| writer(&client, number, random.fork()));
    let told = futures::future::join_all(writers).await;
    unity.server.recover();

    // One more commit publishes the others, and takes the version of any that is still under way.
    client.insert(0).await.unwrap();
    let rows: Vec<i64> = client.rows().await.split(' ').map(|n| n.parse().unwrap()).collect();
    let mut commits = 0;
    for (Told { increments, inserts }, number) in told.iter().zip(1..) {
        let own: Vec<_> = rows.iter().filter(|n| *n / 1000 == number).collect();
        assert_eq!(own.len(), 1, "seed {seed}: {rows:?}");
        let count = usize::try_from(own[0] % 1000).unwrap();
        let least = increments.iter().map(RangeInclusive::start).sum::<usize>();
        let most = increments.iter().map(RangeInclusive::end).sum();
        assert!((least..=most).contains(&count), "seed {seed}: {rows:?} after {told:?}");
        commits += count;
        for (n, times) in inserts {
            let count = rows.iter().filter(|row| *row == n).count();
            assert!(times.contains(&count), "seed {seed}: {rows:?} after {told:?}");
            commits += count;
        }
    }
    assert_eq!(unity.versions(), (commits as u64 + 2, 0), "seed {seed}");
    commits
}

#[tokio::test]
async fn each_acknowledged_commit_is_there_once_and_no_refused_one_is() {
    let seeds = std::env::var("SIMULATION_SEEDS").unwrap_or_else(|_| "0..4".to_owned());
    let (first, end) = seeds.split_once("..").unwrap();
    for seed in first.parse::<u64>().unwrap()..end.parse().unwrap() {
        assert!(run(seed).await > 0, "seed {seed} has committed nothing");
    }
}
