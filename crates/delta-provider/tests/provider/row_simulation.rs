//! Simulates racing row changes, transactions and OPTIMIZE over a faulty store, with processes that
//! are killed. Each version must equal the result of running the commits one after another.
//!
//! `SIMULATION_SEEDS=0..5000` runs more seeds, and `SIMULATION_SEEDS=7..8` repeats one.

use std::collections::BTreeMap;
use std::time::Duration;

use delta_provider::delta_log::{Environment, Snapshot};
use delta_provider::{Error, Result};

use crate::faulty_store::World;
use crate::model::Model;
use crate::simulation::{Outcome, outcome, seeds};
use crate::statements::{FEED, PARTITIONS, Session, Statement, TRACKING, VECTORS, create};

const WRITERS: i64 = 5;
const STEPS: i64 = 4;

/// The statements that a transaction tried to commit, and what it was told.
type Attempt = (Vec<Statement>, Outcome);

fn random_statements(world: &World) -> Vec<Statement> {
    let random = || Statement::random(|limit| world.below(limit));
    match world.below(10) {
        0 => vec![Statement::Optimize],
        1 => vec![Statement::ZOrder],
        2..5 => (0..2 + world.below(3)).map(|_| random()).collect(),
        _ => vec![random()],
    }
}

/// Runs a transaction. `kept` receives the statements that were not rolled back.
async fn transact(
    world: &World,
    note: i64,
    statements: &[Statement],
    kept: &mut Vec<Statement>,
) -> Result<Option<u64>> {
    let mut session = Session::new(&Snapshot::latest(&world.table()).await?, note);
    kept.clear();
    for &statement in statements {
        session.run(statement).await?;
        kept.push(statement);
        if kept.len() > 1 && world.below(5) == 0 {
            kept.truncate(world.below(kept.len() as u32) as usize);
            session.writes.truncate(kept.len()).await;
        }
    }
    Ok(session.commit().await?.version)
}

async fn writer(world: World, notes: std::ops::Range<i64>, kills: bool) -> Vec<(i64, Attempt)> {
    let mut attempts = Vec::new();
    for note in notes {
        let is_doomed = kills && world.below(3) == 0;
        let process = world.killed_after(if is_doomed { world.below(60) } else { u32::MAX });
        let mut kept = Vec::new();
        let statements = random_statements(&world);
        // A lone statement that loses is run again, which must not make it count twice.
        let result = loop {
            match transact(&process, note, &statements, &mut kept).await {
                Err(Error::Log(error)) if error.conflict().is_some() && statements.len() == 1 => {}
                result => break result,
            }
        };
        let told = if process.is_killed() { Outcome::Unknown } else { outcome(result, false) };
        attempts.push((note, (kept, told)));
    }
    attempts
}

/// Returns how many commits there were of each kind.
async fn run(seed: u64) -> BTreeMap<String, u32> {
    let world = World::new(seed);
    let optional = [FEED, TRACKING, PARTITIONS, "delta.targetFileSize=1500"];
    let mut features: Vec<_> = optional.into_iter().filter(|_| world.below(2) == 0).collect();
    features.extend((world.below(5) > 0).then_some(VECTORS));
    let first = create(&world.table(), &features).await;
    let mut model = Model::new(&first).await;

    world.set_fault_rate([0, 0, 1, 4][world.below(4) as usize]);
    let writers = (0..WRITERS).map(|number| 1 + number * STEPS);
    let writers =
        writers.map(|note| tokio::spawn(writer(world.clone(), note..note + STEPS, seed % 2 == 1)));
    let attempts = futures::future::try_join_all(writers).await;
    let attempts = attempts.unwrap_or_else(|error| panic!("seed {seed}: {error}"));
    let mut attempts: BTreeMap<_, _> = attempts.into_iter().flatten().collect();
    world.set_fault_rate(0);
    // Wait for delayed requests to reach the store.
    world.sleep(Duration::from_secs(2)).await;

    let case = format!("seed {seed} with {features:?}");
    let mut tally = BTreeMap::new();
    let history = first.refresh().await.unwrap().history(None).await.unwrap();
    for commit in history.iter().rev().skip(1) {
        let note = commit.info["userMetadata"].as_str().unwrap().parse().unwrap();
        let (statements, told) =
            attempts.remove(&note).unwrap_or_else(|| panic!("{case}: {note} is there twice"));
        assert!(
            [Outcome::Unknown, Outcome::Committed(Some(commit.version))].contains(&told),
            "{case}: version {} was reported as {told:?}",
            commit.version
        );
        let after = Snapshot::at_version(first.table(), commit.version).await.unwrap();
        model.check(note, &statements, &after, &case).await;
        let is_reconciled = commit.info["operationMetrics"].get("numReconciledCommits").is_some();
        let operation = commit.info["operation"].as_str().unwrap();
        let kind = format!("{operation}{}", if is_reconciled { ", reconciled" } else { "" });
        *tally.entry(kind).or_default() += 1;
    }
    for (note, (_, told)) in attempts {
        assert!(!matches!(told, Outcome::Committed(Some(_))), "{case}: {note} is lost");
        *tally.entry(format!("absent after {told:?}")).or_default() += 1;
    }
    tally
}

#[test]
fn every_version_is_what_the_commits_give_one_after_another() {
    let mut tally = BTreeMap::<_, u32>::new();
    let seeds = seeds(0..16);
    for seed in seeds.clone() {
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        for (kind, count) in runtime.block_on(run(seed)) {
            *tally.entry(kind).or_default() += count;
        }
    }
    println!("{tally:#?}");
    for operation in ["UPDATE", "MERGE", "TRANSACTION", "OPTIMIZE"] {
        let is_covered = tally.contains_key(&format!("{operation}, reconciled"));
        assert!(is_covered || seeds.end - seeds.start < 16, "no {operation} was reconciled");
    }
}

#[tokio::test]
async fn a_transaction_killed_at_any_request_is_wholly_there_or_absent() {
    use Statement::{Delete, Increment, Insert};
    let statements = [Increment(1), Insert(20), Delete(2)];
    let mut outcomes = [0, 0];
    for requests in 0.. {
        let world = World::new(0);
        let first = create(&world.table(), &[VECTORS, FEED, TRACKING]).await;
        let mut model = Model::new(&first).await;
        let process = world.killed_after(requests);
        let base = Snapshot::latest(&process.table()).await;
        Session::run_all(&first, 1, &[Delete(3)]).await.unwrap().commit().await.unwrap();
        let second = first.refresh().await.unwrap();
        model.check(1, &[Delete(3)], &second, "the rival").await;

        let result = async { Session::run_all(&base?, 2, &statements).await?.commit().await }.await;
        let last = first.refresh().await.unwrap();
        let is_there = last.version() == 2;
        if is_there {
            model.check(2, &statements, &last, &format!("killed after {requests}")).await;
        } else {
            assert_eq!((last.version(), result.is_ok()), (1, false));
        }
        outcomes[usize::from(is_there)] += 1;
        if !process.is_killed() {
            assert_eq!(result.unwrap().commits_reconciled, 1);
            break;
        }
    }
    assert!(outcomes[0] > 10 && outcomes[1] > 1, "{outcomes:?}");
}
