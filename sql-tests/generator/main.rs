//! Generates tables and statements from seeds, and compares delta-sql's results with those of a
//! reference: delta-sql without optimizations, or another engine, which is called a peer.

mod case;
mod compare;
mod engines;
mod forms;
mod random;
mod relation_forms;
mod render;
mod rng;
mod shrink;
mod sql_text;
mod styles;
mod tables;
mod tree;
mod types;
mod validity;

use std::collections::BTreeMap;
use std::error::Error;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::process::ExitCode;
use std::sync::{Mutex, MutexGuard, PoisonError};

use case::Case;
use clap::Parser;
use compare::{Pair, Reference, Verdict};
use engines::Fault;
use fastrand::Rng;
use tables::Setup;
use tokio::runtime::Handle;

/// Runs random statements on random tables, compares the answers with a reference's, and shrinks
/// what fails. Reports go to standard error.
#[derive(Parser)]
#[command(version, args_override_self = true)]
struct Arguments {
    /// Each seed has its own tables, settings and statements. 7..8 is seed 7
    #[arg(long, value_name = "FROM..TO", default_value = "0..4", value_parser = parse_range)]
    seeds: Range<u64>,

    /// How many statements each seed has
    #[arg(long, value_name = "N", default_value_t = 50)]
    statements: usize,

    /// How many seeds run at once [default: the number of cores]
    #[arg(long, value_name = "N", conflicts_with = "against")]
    threads: Option<NonZeroUsize>,

    /// The memory limit of the session under test [default: 1000 for every fourth seed, so that its
    /// rows are spilled]
    #[arg(long, value_name = "BYTES")]
    memory_limit: Option<usize>,

    /// Go on after a failure
    #[arg(long)]
    keep_going: bool,

    /// What gives the right answers. Another engine gets each statement as a line on standard
    /// output, and answers on standard input with a line {"rows": [["1", null]]} or {"error":
    /// "why"}
    #[arg(long, value_enum, default_value_t = Reference::Unoptimized)]
    against: Reference,

    /// How many smaller versions of a failure to try
    #[arg(long, value_name = "N", default_value_t = 1000)]
    max_shrinks: usize,

    /// How many errors of one kind to shrink and print. Every wrong answer is
    #[arg(long, value_name = "N", default_value_t = 2)]
    max_reports: usize,

    /// Fail if a larger share of the statements is refused as unsupported
    #[arg(long, value_name = "PERCENT", default_value_t = 5)]
    max_refused: usize,

    /// Print each statement before it runs, and why it was refused
    #[arg(long)]
    verbose: bool,
}

fn parse_range(text: &str) -> Result<Range<u64>, &'static str> {
    let bounds = text.split_once("..");
    let range = bounds.and_then(|(from, to)| Some(from.parse().ok()?..to.parse().ok()?));
    range.filter(|range| !range.is_empty()).ok_or("write a range that is not empty, such as 0..100")
}

/// A memory limit under which even the generated tables are spilled.
const TINY_LIMIT: usize = 1000;

/// The name of the threads that run statements.
const ENGINE_THREAD: &str = "engine";

fn main() -> ExitCode {
    let arguments = if cfg!(test) {
        // Under `cargo test NAME`, run only if NAME is part of this test's name, "generated".
        let filter = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
        if filter.is_some_and(|filter| !"generated".contains(&filter)) {
            return ExitCode::SUCCESS;
        }
        Arguments::parse_from([env!("CARGO_BIN_NAME")])
    } else {
        Arguments::parse()
    };
    // Hide the panics of statements. Each is reported once as a failure, but would otherwise be
    // printed again for each step of shrinking.
    let print_panic = std::panic::take_hook();
    let is_verbose = arguments.verbose;
    std::panic::set_hook(Box::new(move |panic| {
        if is_verbose || std::thread::current().name() != Some(ENGINE_THREAD) {
            print_panic(panic);
        }
    }));
    delta_error::panic::record_locations();
    match run(&arguments) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("Error: {error}");
            ExitCode::from(2)
        }
    }
}

/// Returns whether the run passed.
fn run(arguments: &Arguments) -> Result<bool, Box<dyn Error>> {
    let threads = match (arguments.against, arguments.threads) {
        (Reference::Duckdb | Reference::Spark, _) => 1,
        (_, Some(threads)) => threads.get(),
        (_, None) => std::thread::available_parallelism()?.get(),
    };
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads + 1)
        .thread_name(ENGINE_THREAD)
        .thread_stack_size(delta_engine::STACK_SIZE)
        .enable_all()
        .build()?;
    let tally = Mutex::new(Tally { seeds_left: arguments.seeds.clone(), ..Tally::default() });
    let run = Run { arguments, runtime: runtime.handle().clone(), tally };
    std::thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| run.work());
        }
    });
    // A statement that hangs must not keep the process alive.
    runtime.shutdown_background();
    Ok(run.tally().report(arguments.max_refused))
}

/// The state that all threads share: the seeds still to run, and the counts of the verdicts.
#[derive(Default)]
struct Tally {
    seeds_left: Range<u64>,
    /// How many statements had the same result as on the reference.
    same: usize,
    /// How many of the matching results had at least one row.
    with_rows: usize,
    /// The number of refused statements, keyed by the start of the error message.
    refusals: BTreeMap<String, usize>,
    /// The number of failed statements, keyed by [`compare::Failure::kind`].
    failures: BTreeMap<String, usize>,
}

impl Tally {
    /// Prints the summary, and returns whether the run passed.
    fn report(&self, max_refused_percent: usize) -> bool {
        let Self { same, with_rows, refusals, failures, seeds_left: _ } = self;
        for (reason, count) in refusals {
            eprintln!("{count:>6} refused: {reason}");
        }
        for (kind, count) in failures {
            eprintln!("{count:>6} failed: {kind}");
        }
        let failed: usize = failures.values().sum();
        let refused: usize = refusals.values().sum();
        let total = same + refused + failed;
        eprintln!(
            "{total} statements: {same} compared equal ({with_rows} with rows), {refused} refused, {failed} failed"
        );
        let refuses_too_many = refused * 100 > total * max_refused_percent;
        if refuses_too_many {
            eprintln!("More than {max_refused_percent}% were refused. --verbose shows them");
        }
        failed == 0 && !refuses_too_many
    }
}

struct Run<'a> {
    arguments: &'a Arguments,
    runtime: Handle,
    tally: Mutex<Tally>,
}

impl Run<'_> {
    fn tally(&self) -> MutexGuard<'_, Tally> {
        self.tally.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn is_stopped(&self) -> bool {
        !self.arguments.keep_going && !self.tally().failures.is_empty()
    }

    /// Counts a failure, and returns how many failures of its kind there have been.
    fn count_failure(&self, kind: String) -> usize {
        *self.tally().failures.entry(kind).and_modify(|count| *count += 1).or_insert(1)
    }

    fn work(&self) {
        let next_seed = || self.tally().seeds_left.next();
        for seed in std::iter::from_fn(next_seed).take_while(|_| !self.is_stopped()) {
            if let Err(fault) = self.run_seed(seed) {
                self.count_failure("the tables could not be made".to_owned());
                eprintln!("-- FAIL: seed {seed}, while making the tables\n{fault}\n");
            }
        }
    }

    fn run_seed(&self, seed: u64) -> Result<(), Fault> {
        let Arguments { statements, against: reference, max_shrinks, max_reports, verbose, .. } =
            *self.arguments;
        let mut rng = Rng::with_seed(seed);
        let memory_limit = self.arguments.memory_limit.or((seed % 4 == 3).then_some(TINY_LIMIT));
        let setup = Setup::random(&mut rng, memory_limit);
        let mut pair = Pair::new(&setup, reference, &self.runtime)?;
        for number in (1..=statements).take_while(|_| !self.is_stopped()) {
            let statement = random::statement(&mut rng, &setup);
            if verbose {
                let sql = render::render(&statement, reference.our_dialect());
                eprintln!("-- seed {seed}, statement {number}\n{sql};");
            }
            match pair.compare(&statement) {
                Verdict::Same { has_rows } => {
                    let mut tally = self.tally();
                    tally.same += 1;
                    tally.with_rows += usize::from(has_rows);
                }
                Verdict::Refused(reason) => {
                    if verbose {
                        eprintln!("-- refused: {reason}");
                    }
                    let start = reason.chars().take_while(|c| *c != '\n').take(80).collect();
                    *self.tally().refusals.entry(start).or_default() += 1;
                }
                Verdict::Failed(failure) => {
                    let is_repeat = self.count_failure(failure.kind()) > max_reports;
                    if !is_repeat || failure.is_wrong_answer() {
                        let mut case = Case { setup: setup.clone(), statement, reference, failure };
                        case.shrink(max_shrinks, &self.runtime);
                        eprintln!("-- FAIL: seed {seed}, statement {number}\n{case}");
                    } else if !failure.is_crash() {
                        continue;
                    }
                    // Recreate the sessions and tables: a crash leaves a session unusable, and
                    // shrinking overwrites the tables in DuckDB or Spark.
                    pair = Pair::new(&setup, reference, &self.runtime)?;
                }
            }
        }
        Ok(())
    }
}
