//! Runs statements and prints what they return.

use std::any::Any;
use std::io::{self, BufWriter, Write};
use std::num::NonZeroUsize;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use delta_engine::{Output, STACK_SIZE, Script, Session};
use futures::FutureExt;
use tokio::runtime::Runtime;

use crate::output::{self, Format, printable};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error(transparent)]
    Statement(#[from] delta_engine::Error),
    #[error("{file}, line {line}: {cause}")]
    InScript { file: String, line: usize, cause: Box<Failure> },
    #[error("{0}")]
    Usage(String),
    #[error("cannot write the result: {0}")]
    Output(#[from] io::Error),
    #[error("cannot start: {0}")]
    Start(io::Error),
    #[error("internal error, please report it with the statement: {0}")]
    Internal(String),
    #[error("interrupted")]
    Interrupted,
}

impl Failure {
    pub(crate) fn of_panic(payload: &(dyn Any + Send)) -> Self {
        let message = payload
            .downcast_ref::<String>()
            .map(String::as_str)
            .or(payload.downcast_ref::<&str>().copied());
        Self::Internal(message.unwrap_or("no details").to_owned())
    }

    pub(crate) fn exit_status(&self) -> u8 {
        match self {
            Self::InScript { cause, .. } => cause.exit_status(),
            Self::Usage(_) => 2,
            Self::Interrupted => 130,
            _ => 1,
        }
    }

    pub(crate) fn report(&self) {
        tell(&format!("Error: {self}"));
    }
}

/// Writes to standard error. Messages quote data, which must not drive the terminal.
pub(crate) fn tell(message: &str) {
    for line in message.lines() {
        // There is nowhere left to report that this failed.
        let _ = writeln!(io::stderr(), "{}", printable(line));
    }
}

pub(crate) struct Runner {
    session: Session,
    runtime: Option<Runtime>,
    format: Format,
    quiet: bool,
    was_interrupted: bool,
}

impl Runner {
    pub(crate) fn new(
        session: Session,
        threads: NonZeroUsize,
        format: Format,
        quiet: bool,
    ) -> Result<Self, Failure> {
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime
            .worker_threads(threads.get())
            .thread_stack_size(STACK_SIZE)
            .enable_all()
            .build();
        Ok(Self {
            session,
            runtime: Some(runtime.map_err(Failure::Start)?),
            format,
            quiet,
            was_interrupted: false,
        })
    }

    /// Runs statements up to the first that fails. `file` names their origin in an error.
    pub(crate) fn script(&mut self, text: &str, file: Option<&str>) -> Result<(), Failure> {
        for statement in Script::new(text).statements() {
            self.statement(statement.sql).map_err(|cause| match file {
                Some(file) => Failure::InScript {
                    file: file.to_owned(),
                    line: statement.line,
                    cause: Box::new(cause),
                },
                None => cause,
            })?;
        }
        Ok(())
    }

    /// Runs statements, after a person has agreed to each that cannot be undone.
    pub(crate) fn ask_and_run(
        &mut self,
        text: &str,
        mut agrees: impl FnMut() -> bool,
    ) -> Result<(), Failure> {
        for statement in Script::new(text).statements() {
            let warning = self
                .runtime
                .as_ref()
                .map(|runtime| runtime.block_on(self.session.warning(statement.sql)));
            if let Some(warning) = warning.transpose()?.flatten() {
                tell(&warning);
                if !agrees() {
                    tell("Nothing changed.");
                    break;
                }
            }
            self.statement(statement.sql)?;
        }
        Ok(())
    }

    fn statement(&mut self, sql: &str) -> Result<(), Failure> {
        let Self { session, runtime: Some(runtime), format, quiet, was_interrupted } = self else {
            return Ok(());
        };
        let work = async {
            match session.execute(sql).await? {
                Output::Rows(rows) => {
                    match output::print(rows, *format, &mut BufWriter::new(io::stdout().lock()))
                        .await
                    {
                        // The reader has all that it wants, as with `| head`.
                        Err(Failure::Output(error))
                            if error.kind() == io::ErrorKind::BrokenPipe => {}
                        outcome => outcome?,
                    }
                }
                Output::Done(report) if !*quiet => tell(&report.to_string()),
                _ => {}
            }
            Ok(())
        };
        runtime.block_on(async {
            tokio::select! {
                outcome = AssertUnwindSafe(work).catch_unwind() => outcome.unwrap_or_else(|panic| Err(Failure::of_panic(&*panic))),
                Ok(()) = tokio::signal::ctrl_c() => { *was_interrupted = true; Err(Failure::Interrupted) }
            }
        })
    }
}

impl Drop for Runner {
    /// The tasks of a finished query need not be waited for. Those of a cancelled write delete its files.
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_timeout(Duration::from_millis(if self.was_interrupted {
                500
            } else {
                0
            }));
        }
    }
}
