//! The `delta-sql` command: arguments, scripts, the REPL and output.

mod arguments;
mod output;
mod repl;
mod runner;

use std::io::{IsTerminal, Read};
use std::num::NonZeroUsize;
use std::process::ExitCode;

use arguments::{Arguments, Input};
use delta_engine::{STACK_SIZE, Session};
use runner::{Failure, Runner};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let arguments = Arguments::from_command_line();
    // A panic in a dependency is caught where it happens, and reported as a failed statement.
    std::panic::set_hook(Box::new(|_| {}));
    let thread = std::thread::Builder::new().stack_size(STACK_SIZE).spawn(move || run(&arguments));
    let outcome = thread
        .map_err(Failure::Start)
        .and_then(|thread| thread.join().unwrap_or_else(|panic| Err(Failure::of_panic(&*panic))));
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            failure.report();
            ExitCode::from(failure.exit_status())
        }
    }
}

fn run(arguments: &Arguments) -> Result<(), Failure> {
    let threads = arguments
        .threads
        .or_else(|| std::thread::available_parallelism().ok())
        .unwrap_or(NonZeroUsize::MIN);
    let mut session = Session::builder(arguments.warehouse()).with_threads(threads);
    if let Some(bytes) = arguments.memory_limit {
        session = session.with_memory_limit(bytes);
    }
    let session = session.build().map_err(|error| Failure::Usage(error.to_string()))?;
    let mut runner = Runner::new(session, threads, arguments.format, arguments.quiet)?;

    if arguments.inputs.is_empty() {
        if std::io::stdin().is_terminal() {
            return repl::run(&mut runner);
        }
        return runner
            .script(&read_text(std::io::stdin(), "standard input")?, Some("standard input"));
    }
    // A misspelt file name should stop the run before anything has changed.
    let scripts = arguments.inputs.iter().map(|input| match input {
        Input::Command(sql) => Ok((sql.clone(), None)),
        Input::File(path) => {
            let name = path.display().to_string();
            let file = std::fs::File::open(path)
                .map_err(|error| Failure::Usage(format!("cannot read {name}: {error}")))?;
            Ok((read_text(file, &name)?, Some(name)))
        }
    });
    let scripts: Vec<_> = scripts.collect::<Result<_, Failure>>()?;
    scripts.iter().try_for_each(|(sql, name)| runner.script(sql, name.as_deref()))
}

fn read_text(mut source: impl Read, name: &str) -> Result<String, Failure> {
    let mut bytes = Vec::new();
    source
        .read_to_end(&mut bytes)
        .map_err(|error| Failure::Usage(format!("cannot read {name}: {error}")))?;
    String::from_utf8(bytes)
        .map_err(|_| Failure::Usage(format!("{name} is not UTF-8 text. Save it as UTF-8")))
}
