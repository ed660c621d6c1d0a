//! The interactive shell.

use delta_engine::Script;
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;

use crate::runner::{Failure, Runner, tell};

const EXITS: [&str; 5] = ["exit", "quit", ".exit", ".quit", "\\q"];

pub(crate) fn run(runner: &mut Runner) -> Result<(), Failure> {
    let broken = |error: ReadlineError| Failure::Start(std::io::Error::other(error));
    let mut editor = DefaultEditor::new().map_err(broken)?;
    tell(concat!(
        "delta-sql ",
        env!("CARGO_PKG_VERSION"),
        ". End a statement with ; and leave with Ctrl-D. Try SHOW TABLES;"
    ));
    let mut text = String::new();
    loop {
        match editor.readline(if text.is_empty() { "delta> " } else { "   ... " }) {
            Ok(line)
                if text.is_empty()
                    && EXITS
                        .contains(&line.trim().trim_end_matches(';').to_lowercase().as_str()) =>
            {
                return Ok(());
            }
            Ok(line) => text = text + &line + "\n",
            Err(ReadlineError::Interrupted) => text.clear(),
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(broken(error)),
        }
        if Script::new(&text).is_complete() {
            let text = std::mem::take(&mut text);
            if !Script::new(&text).may_hold_credentials() {
                editor.add_history_entry(text.trim()).map_err(broken)?;
            }
            let agrees = || {
                editor
                    .readline("Type yes to go on: ")
                    .is_ok_and(|line| line.trim().eq_ignore_ascii_case("yes"))
            };
            if let Err(failure) = runner.ask_and_run(&text, agrees) {
                failure.report();
            }
        }
    }
}
