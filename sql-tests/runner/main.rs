//! Runs sqllogictest files on delta-sql, each in a new warehouse.

mod database;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use database::{Database, Options};
use delta_cluster::{Cluster, Security};
use sqllogictest::{Runner, default_column_validator, default_normalizer, default_validator};

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

/// Runs sqllogictest files on delta-sql, each in a new, empty warehouse.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// .slt files, or folders to search for them
    #[arg(required = true)]
    paths: Vec<PathBuf>,

    /// Rewrite the expected results in the files, instead of checking them
    #[arg(long)]
    regenerate: bool,

    /// Run every statement that can on these workers, and skip the records with `skipif cluster`
    #[arg(long, value_name = "HOST:PORT,...", value_delimiter = ',')]
    workers: Vec<String>,

    /// The memory limit of each session [default: none, but 4 MiB for files in a folder `spilling`]
    #[arg(long, value_name = "BYTES")]
    memory_limit: Option<usize>,
}

const SPILLING_LIMIT: usize = 4 << 20;

fn main() -> ExitCode {
    let run = || match run() {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("Error: {error}");
            ExitCode::from(2)
        }
    };
    let thread = std::thread::Builder::new().stack_size(delta_engine::STACK_SIZE).spawn(run);
    thread.ok().and_then(|thread| thread.join().ok()).unwrap_or(ExitCode::FAILURE)
}

/// Returns whether all files passed.
fn run() -> Outcome<bool> {
    let Arguments { paths, regenerate, workers, memory_limit } = if cfg!(test) {
        Arguments {
            paths: vec![env!("CARGO_MANIFEST_DIR").into()],
            regenerate: false,
            workers: Vec::new(),
            memory_limit: None,
        }
    } else {
        Arguments::parse()
    };
    let mut files = Vec::new();
    paths.iter().try_for_each(|path| find_files(path, &mut files))?;
    if files.is_empty() {
        return Err("there are no .slt files there".into());
    }
    // Under `cargo test NAME`, run only the files whose names contain NAME.
    if let Some(filter) =
        std::env::args().skip(1).find(|argument| cfg!(test) && !argument.starts_with('-'))
    {
        files.retain(|file| {
            file.file_name().is_some_and(|name| name.to_string_lossy().contains(&filter))
        });
    }

    let runtime = tokio::runtime::Builder::new_multi_thread()
        .thread_stack_size(delta_engine::STACK_SIZE)
        .enable_all()
        .build()?;
    let security = std::env::var("DELTA_SQL_CLUSTER_TOKEN")
        .into_iter()
        .fold(Security::default(), Security::with_token);
    let cluster = (!workers.is_empty()).then(|| Cluster::new(&workers, security)).transpose()?;
    let mut failed = 0;
    for file in &files {
        let spills = file.parent().is_some_and(|folder| folder.ends_with("spilling"));
        let memory_limit = memory_limit.or(spills.then_some(SPILLING_LIMIT));
        let options = Options { cluster: cluster.clone(), memory_limit };
        match runtime.block_on(run_file(file, regenerate, &options)) {
            Ok(()) => println!("ok   {}", file.display()),
            Err(error) => {
                failed += 1;
                println!("FAIL {}\n{error}", file.display());
            }
        }
    }
    println!("{} passed, {failed} failed", files.len() - failed);
    Ok(failed == 0)
}

fn find_files(path: &Path, files: &mut Vec<PathBuf>) -> Outcome {
    if path.is_file() {
        files.push(path.to_owned());
        return Ok(());
    }
    let entries = std::fs::read_dir(path)
        .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    let mut entries = entries.map(|entry| Ok(entry?.path())).collect::<Outcome<Vec<_>>>()?;
    entries.sort();
    entries.retain(|entry| {
        entry.is_dir() || entry.extension().is_some_and(|extension| extension == "slt")
    });
    entries.iter().try_for_each(|entry| find_files(entry, files))
}

async fn run_file(file: &Path, regenerate: bool, options: &Options) -> Outcome {
    let scratch = tempfile::tempdir()?;
    let warehouse = scratch.path().canonicalize()?;
    database::set_warehouse(&warehouse);
    let mut runner = Runner::new(|| Database::open(&warehouse, options));
    if options.cluster.is_some() {
        runner.add_label("cluster");
    }
    runner.set_var("WAREHOUSE".to_owned(), warehouse.display().to_string());
    if regenerate {
        runner
            .update_test_file(
                file,
                " ",
                default_validator,
                default_normalizer,
                default_column_validator,
            )
            .await
    } else {
        Ok(runner.run_file_async(file).await.map_err(|error| error.display(false).to_string())?)
    }
}
