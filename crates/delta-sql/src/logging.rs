//! Writes `tracing` spans to standard error, for `--log` and `DELTA_SQL_LOG`.

use std::io::{self, Write};

use clap::ValueEnum;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::layer::SubscriberExt;

use crate::failure::Failure;
use crate::terminal::printable_except;

const LEVEL_VARIABLE: &str = "DELTA_SQL_LOG";

/// Only targets with this prefix are logged, since other crates log URLs and request headers.
const TARGET_PREFIX: &str = "delta_";

/// How much is logged.
#[derive(Debug, Clone, Copy, ValueEnum)]
pub(crate) enum LogLevel {
    Off,
    Error,
    Warn,
    Info,
    Debug,
    Trace,
}

/// Starts logging at the level of `--log`, or without that flag at the level of `DELTA_SQL_LOG`.
pub(crate) fn start(flag: Option<LogLevel>) -> Result<(), Failure> {
    let filter = match flag.map_or_else(level_from_environment, Ok)? {
        LogLevel::Off => return Ok(()),
        LogLevel::Error => LevelFilter::ERROR,
        LogLevel::Warn => LevelFilter::WARN,
        LogLevel::Info => LevelFilter::INFO,
        LogLevel::Debug => LevelFilter::DEBUG,
        LogLevel::Trace => LevelFilter::TRACE,
    };
    let subscriber = tracing_subscriber::fmt()
        .with_max_level(filter)
        .with_span_events(FmtSpan::CLOSE)
        .with_ansi(false)
        .with_writer(|| EscapedStderr)
        .finish()
        .with(Targets::new().with_target(TARGET_PREFIX, filter));
    tracing::subscriber::set_global_default(subscriber)
        .map_err(|error| Failure::Start(io::Error::other(error)))
}

/// Returns whether logging is on. Progress bars are then hidden, since they would garble its lines.
pub(crate) fn is_enabled() -> bool {
    LevelFilter::current() != LevelFilter::OFF
}

fn level_from_environment() -> Result<LogLevel, Failure> {
    let value = std::env::var_os(LEVEL_VARIABLE).unwrap_or_default();
    if value.is_empty() {
        return Ok(LogLevel::Off);
    }
    let name = value.to_string_lossy();
    LogLevel::from_str(&name, true).map_err(|_| {
        let levels = LogLevel::value_variants().iter().filter_map(LogLevel::to_possible_value);
        let names: Vec<_> = levels.map(|level| level.get_name().to_owned()).collect();
        Failure::Usage(format!(
            "{LEVEL_VARIABLE} is `{name}`, which is not a level. There are {}",
            names.join(", ")
        ))
    })
}

/// Standard error, with control characters escaped, since a span may hold any table's name.
struct EscapedStderr;

impl Write for EscapedStderr {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(bytes);
        io::stderr().write_all(printable_except(&text, &['\n']).as_bytes())?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}
