//! The interactive shell.

mod editor_helper;

use std::path::{Path, PathBuf};

use delta_engine::Script;
use delta_syntax::tokens;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{Behavior, CompletionType, Config};

use crate::execution::Executor;
use crate::failure::Failure;
use crate::runner::Runner;
use crate::script_file::ScriptFile;
use crate::terminal::{self, PLAIN, counted, print_message};
use editor_helper::EditorHelper;

const PROMPT: &str = "delta> ";
/// The prompt while a transaction is open, marked as in psql.
const TRANSACTION_PROMPT: &str = "delta*> ";
const MAX_HISTORY_ENTRIES: usize = 10_000;

type Editor = rustyline::Editor<EditorHelper, FileHistory>;

/// Returns the path of `delta-sql/<name>` in the XDG base folder that `variable` names. If the
/// variable holds no absolute path, the base folder is `default` in the home folder.
fn user_file(variable: &str, default: &str, name: &str) -> Option<PathBuf> {
    let given =
        terminal::variable(variable).map(PathBuf::from).filter(|folder| folder.is_absolute());
    Some(given.or_else(|| Some(std::env::home_dir()?.join(default)))?.join("delta-sql").join(name))
}

pub(crate) fn startup_file() -> Option<PathBuf> {
    user_file("XDG_CONFIG_HOME", ".config", "init.sql").filter(|file| file.exists())
}

/// Turns a bare `exit`, `quit` or `help`, which people type at any prompt, into its dot command.
fn as_command(input: &str) -> Option<String> {
    let line = input.trim().trim_end_matches(';');
    let head = line.split_whitespace().next()?.to_lowercase();
    (["exit", "quit", "help"].contains(&head.as_str()) && !line.contains('\n'))
        .then(|| format!(".{line}"))
}

/// Returns whether the input must stay out of the history file, because it may hold a credential or
/// a value that an ERASE is to remove.
fn is_sensitive(input: &str) -> bool {
    Script::new(input).may_hold_credentials()
        || tokens(input).any(|token| token.text.eq_ignore_ascii_case("ERASE"))
}

fn editor_failure(error: ReadlineError) -> Failure {
    Failure::Start(std::io::Error::other(error))
}

fn editor() -> rustyline::Result<Editor> {
    let config = Config::builder()
        .max_history_size(MAX_HISTORY_ENTRIES)?
        .completion_type(CompletionType::List)
        .completion_show_all_if_ambiguous(true)
        // The prompt stays on the screen when results are redirected.
        .behavior(Behavior::PreferTerm);
    Editor::with_config(config.build())
}

pub(crate) fn run(
    runner: &mut Runner,
    warehouse: &Path,
    init: Option<&ScriptFile>,
) -> Result<(), Failure> {
    runner.executor.catch_interrupts()?;
    runner.layout.is_in_shell = true;
    runner.confirm = Some(is_confirmed);
    let mut editor = editor().map_err(editor_failure)?;
    let mut history = user_file("XDG_STATE_HOME", ".local/state", "history");
    if let Some(file) = &history {
        // Ignore errors, since the history file does not exist on the first run. `save` reports a
        // failure to write it.
        let _ = editor.load_history(file);
    }
    if let Some(init) = init
        && let Err(failure) = runner.script(init)
    {
        failure.report();
    }
    greet(runner, warehouse);

    while !runner.has_quit {
        editor.set_helper(Some(EditorHelper::new(&runner.executor)));
        let prompt =
            if runner.executor.session.is_in_transaction() { TRANSACTION_PROMPT } else { PROMPT };
        let input = match editor
            .readline_with_initial(prompt, (&std::mem::take(&mut runner.next_input), ""))
        {
            Ok(input) => input,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => break,
            Err(ReadlineError::Io(error)) if error.kind() == std::io::ErrorKind::InvalidData => {
                print_message(PLAIN, "Error: the input is not UTF-8. Set your terminal to UTF-8");
                continue;
            }
            Err(error) => return Err(editor_failure(error)),
        };
        if !is_sensitive(&input)
            && editor.add_history_entry(input.trim()).map_err(editor_failure)?
        {
            history.take_if(|file| !save(&mut editor, file));
        }

        runner.executor.take_interrupt();
        let script = ScriptFile::typed(&as_command(&input).unwrap_or(input));
        if let Err(failure) = runner.script(&script) {
            failure.report();
        }
    }
    Ok(())
}

/// Appends the new history entries to `file`. On failure, prints a warning and returns false.
fn save(editor: &mut Editor, file: &Path) -> bool {
    let folder = file.parent().map_or(Ok(()), std::fs::create_dir_all);
    let saved = folder.map_err(ReadlineError::from).and_then(|()| editor.append_history(file));
    saved
        .inspect_err(|error| {
            print_message(
                PLAIN,
                &format!("Warning: the history is not saved to {}: {error}", file.display()),
            )
        })
        .is_ok()
}

fn greet(runner: &Runner, warehouse: &Path) {
    let version = env!("CARGO_PKG_VERSION");
    let place = warehouse.display();
    let content = match runner.table_names().as_deref() {
        Ok([]) => "no tables yet".to_owned(),
        Ok([name]) => format!("the table {name}"),
        Ok(names) => counted(names.len() as u64, "table"),
        Err(failure) => format!("no list of tables: {failure}"),
    };
    print_message(
        PLAIN,
        &format!(
            "delta-sql {version} on {place}, with {content}.\nEnd a statement with ; and type .help for more."
        ),
    );
}

/// Asks the user before a statement that cannot be undone, and returns whether it may run. The
/// question uses a new line editor, so that text which was pasted earlier cannot answer it.
fn is_confirmed(executor: &Executor, sql: &str) -> Result<bool, Failure> {
    let Some(warning) = executor.warning(sql)? else { return Ok(true) };
    print_message(PLAIN, &warning);
    let is_confirmed = editor()
        .and_then(|mut editor| editor.readline("Type yes to go on: "))
        .is_ok_and(|line| line.trim().eq_ignore_ascii_case("yes"));
    if !is_confirmed {
        print_message(PLAIN, "Nothing changed.");
    }
    Ok(is_confirmed)
}
