//! Defines and parses the command-line arguments.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::{CommandFactory, FromArgMatches, Parser};

use crate::logging::LogLevel;
use crate::output::Format;

const MAX_THREADS: usize = 1024;

/// The default memory limit, as a share of the available memory. The rest is left for the Delta
/// log, decoded Parquet pages and other programs.
const SHARE_OF_MEMORY: f64 = 0.7;

const EXAMPLES: &str = "\
Examples:
  delta-sql /data/lake                     Open a folder of tables, or one table
  delta-sql -c \"FROM 'sales.csv' LIMIT 5\"  Look at a file
  delta-sql /data/lake -f nightly.sql --var day=2024-01-15
  delta-sql /data/lake --format csv -c 'SELECT * FROM orders' > orders.csv
  delta-sql --warehouse /data/lake pipeline run etl/

In the shell, .help lists the commands and statements.";

/// Query and write Delta Lake tables in SQL.
///
/// With no -c, -f or piped input, starts an interactive shell.
#[derive(Debug, Parser)]
#[command(name = "delta-sql", version, after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// The warehouse: a folder or URL with a Delta table in each subfolder, or one table [default:
    /// ./delta-warehouse]
    #[arg(value_name = "DIR", conflicts_with = "warehouse")]
    folder: Option<PathBuf>,

    /// The same as DIR
    #[arg(long, value_name = "DIR_OR_URL", global = true)]
    warehouse: Option<PathBuf>,

    /// Run these statements. -c and -f may be repeated, and run in order
    #[arg(short, long = "command", value_name = "SQL", allow_hyphen_values = true)]
    commands: Vec<String>,

    /// Run the statements in this file
    #[arg(short, long = "file", value_name = "FILE")]
    files: Vec<PathBuf>,

    /// Make :NAME stand for this value in statements. It never becomes SQL
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = parse_variable, global = true)]
    pub variables: Vec<(String, String)>,

    /// Run this file first [default, for the shell alone: ~/.config/delta-sql/init.sql]
    #[arg(long, value_name = "FILE")]
    pub init: Option<PathBuf>,

    /// How to print results
    #[arg(long, value_enum, default_value_t = Format::Table)]
    pub format: Format,

    /// Do not report what statements did
    #[arg(short, long, global = true)]
    pub quiet: bool,

    /// Log each step of a statement and its time to standard error [default: DELTA_SQL_LOG, or off]
    #[arg(long, value_name = "LEVEL", value_enum, ignore_case = true, global = true)]
    pub log: Option<LogLevel>,

    /// The most memory for sorts, joins, aggregates and writers, such as 512MB or 2GB [default: 70%
    /// of what there is]
    #[arg(long, value_name = "SIZE", value_parser = parse_size, global = true)]
    memory_limit: Option<usize>,

    /// How many threads run a query [default: one for each core]
    #[arg(long, value_name = "N", value_parser = parse_threads, global = true)]
    pub threads: Option<NonZeroUsize>,

    #[cfg(feature = "cluster")]
    #[command(flatten)]
    pub cluster: crate::cluster::Options,

    /// Print the script that completes these options in a shell
    #[arg(long, value_name = "SHELL", exclusive = true)]
    pub completions: Option<clap_complete::Shell>,

    #[command(subcommand)]
    pub subcommand: Option<Subcommand>,

    /// The -c and -f arguments, in the order in which they were given.
    #[arg(skip)]
    pub inputs: Vec<Input>,
}

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Subcommand {
    /// Keep streaming tables and materialized views up to date
    #[command(subcommand)]
    Pipeline(PipelineCommand),
    /// Run the tasks of sessions that name it in --workers
    #[cfg(feature = "cluster")]
    Worker(crate::cluster::WorkerOptions),
}

#[derive(Debug, clap::Subcommand)]
pub(crate) enum PipelineCommand {
    /// Process what is new
    Run {
        /// A .sql file, or a folder of them
        #[arg(value_name = "FILE_OR_DIR")]
        path: PathBuf,

        /// Replace each table with what its whole input gives now
        #[arg(long)]
        full_refresh: bool,

        /// Keep looking for new input, until Ctrl-C or SIGTERM
        #[arg(long)]
        continuous: bool,

        /// Take over the tables that belong to another pipeline, as after moving or renaming this
        /// one
        #[arg(long)]
        take_over: bool,

        /// Check the pipeline and print its graph. Nothing is written
        #[arg(long, conflicts_with_all = ["full_refresh", "continuous", "take_over"])]
        dry_run: bool,
    },
    /// Write an HTML page with the graph, the datasets' states and the expectations' results
    Report {
        /// A .sql file, or a folder of them
        #[arg(value_name = "FILE_OR_DIR")]
        path: PathBuf,

        /// The page's file
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
    },
}

#[derive(Debug)]
pub(crate) enum Input {
    Command(String),
    File(PathBuf),
}

impl Arguments {
    /// Parses the arguments of the process. Exits with status 2 on a usage error.
    pub(crate) fn from_command_line() -> Self {
        let matches = Self::command().get_matches();
        let mut arguments = Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        let positions = |name| matches.indices_of(name).into_iter().flatten();
        let mut inputs: Vec<_> =
            positions("commands").zip(arguments.commands.drain(..).map(Input::Command)).collect();
        inputs.extend(positions("files").zip(arguments.files.drain(..).map(Input::File)));
        inputs.sort_by_key(|(position, _)| *position);
        arguments.inputs = inputs.into_iter().map(|(_, input)| input).collect();
        arguments
    }

    /// Returns `--memory-limit` in bytes, or else a share of the machine's or the cgroup's memory.
    pub(crate) fn memory_limit(&self) -> Option<usize> {
        self.memory_limit.or_else(|| {
            let mut system = sysinfo::System::new();
            system.refresh_memory_specifics(sysinfo::MemoryRefreshKind::nothing().with_ram());
            let bytes = Some(system.total_memory()).filter(|bytes| *bytes > 0)?;
            let bytes =
                system.cgroup_limits().map_or(bytes, |limits| limits.total_memory.min(bytes));
            Some((bytes as f64 * SHARE_OF_MEMORY) as usize)
        })
    }

    pub(crate) fn warehouse(&self) -> &Path {
        self.warehouse
            .as_deref()
            .or(self.folder.as_deref())
            .unwrap_or(Path::new("./delta-warehouse"))
    }
}

fn parse_variable(text: &str) -> Result<(String, String), String> {
    let is_name = |name: &str| {
        name.starts_with(|first: char| !first.is_numeric())
            && name.chars().all(|character| character.is_alphanumeric() || character == '_')
    };
    let variable = text.split_once('=').filter(|(name, _)| is_name(name));
    let variable = variable.map(|(name, value)| (name.to_owned(), value.to_owned()));
    variable.ok_or_else(|| {
        "write NAME=VALUE, with letters, digits and underscores in the name".to_owned()
    })
}

fn parse_threads(text: &str) -> Result<NonZeroUsize, String> {
    let threads = text.parse::<NonZeroUsize>().ok().filter(|threads| threads.get() <= MAX_THREADS);
    threads.ok_or_else(|| format!("give a number from 1 to {MAX_THREADS}"))
}

fn parse_size(text: &str) -> Result<usize, String> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let power = ["K", "M", "G", "T"].iter().position(|prefix| {
        ["", "B", "IB"].iter().any(|end| unit.to_uppercase() == format!("{prefix}{end}"))
    });
    match (number.trim().parse::<f64>(), power) {
        (Ok(number), Some(power)) if number > 0.0 => {
            Ok((number * 1024_f64.powi(power as i32 + 1)) as usize)
        }
        _ => Err("give a size with a unit, such as 512MB or 2GB".to_owned()),
    }
}
