//! The `delta-sql` command: arguments, scripts, the shell and output.

mod arguments;
#[cfg(feature = "cluster")]
mod cluster;
mod execution;
mod failure;
mod help;
mod logging;
mod output;
mod pipeline;
#[cfg(all(target_arch = "x86_64", target_feature = "avx2"))]
mod processor;
mod progress_bar;
mod runner;
mod script_file;
mod shell;
mod terminal;

use std::io::{IsTerminal, Write};
use std::num::NonZeroUsize;
use std::process::ExitCode;

use arguments::{Arguments, Input, Subcommand};
use clap::CommandFactory;
use delta_engine::{STACK_SIZE, Session};
use delta_error::Error;
use execution::Executor;
use failure::Failure;
use runner::Runner;
use script_file::ScriptFile;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    #[cfg(all(target_arch = "x86_64", target_feature = "avx2"))]
    if !processor::is_supported() {
        processor::report_unsupported();
        return ExitCode::FAILURE;
    }
    start()
}

/// Not inlined, so that none of its instructions can run before the processor is checked.
#[inline(never)]
fn start() -> ExitCode {
    let arguments = Arguments::from_command_line();
    // The hook prints nothing, since a panic is caught and reported as an internal error.
    std::panic::set_hook(Box::new(|_| {}));
    delta_error::panic::record_locations();
    // Raise the limit on open files, since a shuffle keeps a file open for each batch that it
    // spills. If that fails, run with the old limit.
    let _ = rlimit::increase_nofile_limit(u64::MAX);
    let thread = std::thread::Builder::new().stack_size(STACK_SIZE).spawn(move || run(&arguments));
    let outcome = thread.map_err(Failure::Start).and_then(|thread| {
        thread.join().unwrap_or_else(|panic| Err(Error::from_panic(&*panic).into()))
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            failure.report();
            ExitCode::from(failure.exit_status())
        }
    }
}

fn run(arguments: &Arguments) -> Result<(), Failure> {
    if let Some(shell) = arguments.completions {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut Arguments::command(), "delta-sql", &mut script);
        return Failure::ignore_broken_pipe(
            std::io::stdout().write_all(&script).map_err(Failure::from),
        );
    }
    logging::start(arguments.log)?;
    if let Some(Subcommand::Pipeline(command)) = &arguments.subcommand {
        if !arguments.inputs.is_empty() || arguments.init.is_some() {
            return Err(Failure::Usage(
                "-c, -f and --init do not go with `pipeline`. Put SET statements into its files"
                    .to_owned(),
            ));
        }
        return pipeline::run(&executor(arguments)?, command, arguments.quiet);
    }
    #[cfg(feature = "cluster")]
    if let Some(Subcommand::Worker(options)) = &arguments.subcommand {
        if !arguments.inputs.is_empty()
            || arguments.init.is_some()
            || !arguments.cluster.workers.is_empty()
        {
            return Err(Failure::Usage(
                "-c, -f, --init and --workers do not go with `worker`. It takes its storage options from the environment"
                    .to_owned(),
            ));
        }
        return cluster::serve(&executor(arguments)?, &arguments.cluster, options, arguments.quiet);
    }
    let is_shell = arguments.inputs.is_empty() && std::io::stdin().is_terminal();
    // Read all scripts before running any, so that a misspelt file name stops the run before
    // anything has changed.
    let init = arguments.init.clone().or_else(|| shell::startup_file().filter(|_| is_shell));
    let init = init.as_deref().map(ScriptFile::read).transpose()?;
    let scripts = arguments.inputs.iter().map(|input| match input {
        Input::Command(sql) => Ok(ScriptFile::typed(sql)),
        Input::File(path) => ScriptFile::read(path),
    });
    let mut scripts = scripts.collect::<Result<Vec<_>, _>>()?;
    if scripts.is_empty() && !is_shell {
        scripts.push(ScriptFile::standard_input()?);
    }

    let mut runner = Runner::new(executor(arguments)?, arguments.format, arguments.quiet);
    let outcome = if is_shell {
        shell::run(&mut runner, arguments.warehouse(), init.as_ref())
    } else {
        runner.executor.exit_at_second_interrupt()?;
        init.iter().chain(&scripts).try_for_each(|script| runner.script(script))
    };
    runner.finish(outcome)
}

/// Builds the session that the arguments describe, and an executor for its statements.
fn executor(arguments: &Arguments) -> Result<Executor, Failure> {
    let threads = arguments
        .threads
        .or_else(|| std::thread::available_parallelism().ok())
        .unwrap_or(NonZeroUsize::MIN);
    let mut session = Session::builder(arguments.warehouse()).with_threads(threads);
    if let Some(bytes) = arguments.memory_limit() {
        session = session.with_memory_limit(bytes);
    }
    for (name, value) in &arguments.variables {
        session = session.with_variable(name, value);
    }
    #[cfg(feature = "cluster")]
    let session = cluster::attach(&arguments.cluster, session)?;
    Executor::new(session.build().map_err(|error| Failure::Usage(error.to_string()))?, threads)
}
