//! Runs scripts, and prints what their statements return.

pub(crate) mod commands;
mod queries;

use std::fs::File;
use std::io::IsTerminal;
use std::time::{Duration, Instant};

use delta_engine::{Error, ErrorClass, Script, ScriptStatement, Status};
use delta_syntax::{Statement, TransactionControl};

use crate::execution::{Ending, Event, Executor, Request};
use crate::failure::Failure;
use crate::output::{Format, Layout, Printer, Sink};
use crate::script_file::ScriptFile;
use crate::terminal::{DIM, PLAIN, Screen, counted, print_message};

const DEFAULT_MAX_ROWS: usize = 40;

/// Returns whether the user lets the statement with the given SQL run.
type Confirm = fn(&Executor, &str) -> Result<bool, Failure>;

/// The executor, and the state that dot commands read and change.
pub(crate) struct Runner {
    pub executor: Executor,
    pub layout: Layout,
    /// Called before each SQL statement. Only the shell sets it, since a script has no user to ask.
    pub confirm: Option<Confirm>,
    /// The file that `.output` sends results to, instead of standard output.
    pub output: Option<File>,
    pub uses_pager: bool,
    pub shows_time: bool,
    is_quiet: bool,
    /// The last SQL statement, which `.edit` opens.
    pub last_statement: Option<String>,
    /// The last read-only statement that returned a result, which `.pager` and `.watch` repeat.
    pub last_query: Option<Request>,
    /// The text with which the shell fills its next prompt.
    pub next_input: String,
    /// How many `.read` commands are currently nested.
    pub depth: usize,
    pub has_quit: bool,
    /// Whether writing the last result failed, as it does when the reader closes the pipe.
    pub has_output_failed: bool,
}

impl Runner {
    pub(crate) fn new(executor: Executor, format: Format, is_quiet: bool) -> Self {
        Self {
            executor,
            layout: Layout { format, max_rows: Some(DEFAULT_MAX_ROWS), is_in_shell: false },
            confirm: None,
            output: None,
            uses_pager: false,
            shows_time: !is_quiet && std::io::stderr().is_terminal(),
            is_quiet,
            last_statement: None,
            last_query: None,
            next_input: String::new(),
            depth: 0,
            has_quit: false,
            has_output_failed: false,
        }
    }

    /// Runs a script's statements, until one fails, the user declines one, or `.quit` is reached.
    pub(crate) fn script(&mut self, script: &ScriptFile) -> Result<(), Failure> {
        let split = Script::new(&script.text);
        for statement in &split.statements() {
            let at = |failure: Failure| failure.at(script.name.as_deref(), split.text(), statement);
            if self.has_quit {
                break;
            }
            if let Some(confirm) = self.confirm
                && !statement.is_command
                && !confirm(&self.executor, statement.sql).map_err(at)?
            {
                break;
            }
            self.step(statement).map_err(at)?;
        }
        Ok(())
    }

    /// Ends the input, whose statements had this `outcome`. An open transaction is rolled back,
    /// which counts as a failure.
    pub(crate) fn finish(&mut self, outcome: Result<(), Failure>) -> Result<(), Failure> {
        if !self.executor.session.is_in_transaction() {
            return outcome;
        }
        self.executor.take_interrupt();
        let rollback = Statement::Transaction(TransactionControl::Rollback);
        let rolled_back = self.executor.collect(rollback);
        outcome.map_err(|failure| Failure::InTransaction(Box::new(failure)))?;
        rolled_back?;
        let message = "the input ended before COMMIT, so the transaction was rolled back";
        Err(Error::new(ErrorClass::TransactionNotCommitted, message).into())
    }

    fn step(&mut self, statement: &ScriptStatement) -> Result<(), Failure> {
        if statement.is_command {
            return self.command(statement.sql);
        }
        self.last_statement = Some(statement.sql.to_owned());
        self.statement(&Request::Text(statement.sql.to_owned()))
    }

    pub(crate) fn sink(&self) -> Result<Sink, Failure> {
        Sink::open(self.output.as_ref(), self.uses_pager)
    }

    /// Runs one SQL statement, and prints its result or report.
    pub(crate) fn statement(&mut self, request: &Request) -> Result<(), Failure> {
        let started = Instant::now();
        let mut running = self.executor.statement(request.clone(), !self.is_quiet)?;
        let mut printer = None;
        self.has_output_failed = false;
        let (session, ending) = loop {
            let batch = match running.next()? {
                Event::Rows(batch) => batch,
                Event::End(end) => break end,
            };
            let printer = match &mut printer {
                Some(printer) => printer,
                None => {
                    if self.streams_to_the_screen() {
                        running.bar.hide();
                    }
                    if request.is_query(&self.executor.session) {
                        self.last_query = Some(request.clone());
                    }
                    printer.insert(Printer::new(batch.schema(), self.layout, self.sink()?)?)
                }
            };

            if let Err(failure) = printer.print(&batch) {
                self.has_output_failed = true;
                return Failure::ignore_broken_pipe(Err(failure));
            }
        };
        let time = started.elapsed();
        let status = running.status();
        drop(running);
        self.executor.session = session;
        Failure::ignore_broken_pipe(printer.map_or(Ok(()), Printer::finish))?;
        match ending {
            _ if self.is_quiet => {}
            Ending::Rows { notices } => {
                for notice in &notices {
                    print_message(PLAIN, notice);
                }
            }
            Ending::Done(report) => {
                print_message(PLAIN, &report.to_string());
                if let Some(undo) = &report.undo {
                    print_message(DIM, &format!("To undo: {undo};"));
                }
            }
        }
        if self.shows_time {
            print_message(DIM, &timer_line(time, &status));
        }
        Ok(())
    }

    /// Returns whether rows may appear on the terminal while the query still runs.
    fn streams_to_the_screen(&self) -> bool {
        let is_redirected =
            || std::fs::metadata("/dev/stdout").is_ok_and(|target| target.is_file());
        let waits = !self.uses_pager && self.layout.row_limit(Screen::of_stdout()).is_some();
        self.output.is_none() && !waits && !is_redirected()
    }
}

/// Formats the line that `.timer` prints: the elapsed time, and how many files were read.
fn timer_line(time: Duration, status: &Status) -> String {
    let time = match time.as_secs_f64() {
        seconds @ ..1.0 => format!("{:.0} ms", (seconds * 1e3).ceil()),
        seconds => format!("{seconds:.2} s"),
    };
    match status.files_total {
        0 => time,
        total => format!(
            "{time}, read {} of {}",
            indicatif::HumanCount(status.files_read),
            counted(total, "file")
        ),
    }
}
