//! The interactive shell.

mod assistant;

use std::path::{Path, PathBuf};

use delta_engine::{Script, pieces};
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{Behavior, CompletionType, Config};

use crate::execution::Executor;
use crate::failure::Failure;
use crate::runner::Runner;
use crate::script_file::ScriptFile;
use crate::terminal::{self, PLAIN, counted, tell};
use assistant::Assistant;

const PROMPT: &str = "delta> ";
const REMEMBERED_INPUTS: usize = 10_000;

type Editor = rustyline::Editor<Assistant, FileHistory>;

/// A file of ours in one of the XDG base folders.
fn user_file(variable: &str, default: &str, name: &str) -> Option<PathBuf> {
    let given =
        terminal::variable(variable).map(PathBuf::from).filter(|folder| folder.is_absolute());
    Some(given.or_else(|| Some(std::env::home_dir()?.join(default)))?.join("delta-sql").join(name))
}

pub(crate) fn startup_file() -> Option<PathBuf> {
    user_file("XDG_CONFIG_HOME", ".config", "init.sql").filter(|file| file.exists())
}

/// The words that people type at any prompt, as commands.
fn as_command(input: &str) -> Option<String> {
    let line = input.trim().trim_end_matches(';');
    let head = line.split_whitespace().next()?.to_lowercase();
    (["exit", "quit", "help"].contains(&head.as_str()) && !line.contains('\n'))
        .then(|| format!(".{line}"))
}

/// A credential must not reach the history file, nor must the value that an ERASE is to remove.
fn is_private(input: &str) -> bool {
    Script::new(input).may_hold_credentials()
        || pieces(input).any(|piece| piece.text.eq_ignore_ascii_case("ERASE"))
}

fn broken(error: ReadlineError) -> Failure {
    Failure::Start(std::io::Error::other(error))
}

fn editor() -> rustyline::Result<Editor> {
    let config = Config::builder()
        .max_history_size(REMEMBERED_INPUTS)?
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
    runner.confirm = Some(is_agreed);
    let mut editor = editor().map_err(broken)?;
    let mut history = user_file("XDG_STATE_HOME", ".local/state", "history");
    // There is none at first, and one that cannot be written is reported below.
    history.iter().for_each(|file| drop(editor.load_history(file)));
    init.into_iter()
        .filter_map(|init| runner.script(init).err())
        .for_each(|failure| failure.report());
    greet(runner, warehouse);

    while !runner.has_quit {
        editor.set_helper(Some(Assistant::new(&runner.executor)));
        let input = match editor
            .readline_with_initial(PROMPT, (&std::mem::take(&mut runner.draft), ""))
        {
            Ok(input) => input,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => break,
            Err(ReadlineError::Io(error)) if error.kind() == std::io::ErrorKind::InvalidData => {
                tell(PLAIN, "Error: the input is not UTF-8. Set your terminal to UTF-8");
                continue;
            }
            Err(error) => return Err(broken(error)),
        };
        if !is_private(&input) && editor.add_history_entry(input.trim()).map_err(broken)? {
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

fn save(editor: &mut Editor, file: &Path) -> bool {
    let folder = file.parent().map_or(Ok(()), std::fs::create_dir_all);
    let saved = folder.map_err(ReadlineError::from).and_then(|()| editor.append_history(file));
    saved
        .inspect_err(|error| {
            tell(
                PLAIN,
                &format!("Warning: the history is not saved to {}: {error}", file.display()),
            )
        })
        .is_ok()
}

fn greet(runner: &Runner, warehouse: &Path) {
    let (version, place) = (env!("CARGO_PKG_VERSION"), warehouse.display());
    let content = match runner.table_names().as_deref() {
        Ok([]) => "no tables yet".to_owned(),
        Ok([name]) => format!("the table {name}"),
        Ok(names) => counted(names.len() as u64, "table"),
        Err(failure) => format!("no list of tables: {failure}"),
    };
    tell(
        PLAIN,
        &format!(
            "delta-sql {version} on {place}, with {content}.\nEnd a statement with ; and type .help for more."
        ),
    );
}

/// Asks before a statement that cannot be undone. With an editor of its own, nothing pasted can answer.
fn is_agreed(executor: &Executor, sql: &str) -> Result<bool, Failure> {
    let Some(warning) = executor.warning(sql)? else { return Ok(true) };
    tell(PLAIN, &warning);
    let is_agreed = editor()
        .and_then(|mut editor| editor.readline("Type yes to go on: "))
        .is_ok_and(|line| line.trim().eq_ignore_ascii_case("yes"));
    if !is_agreed {
        tell(PLAIN, "Nothing changed.");
    }
    Ok(is_agreed)
}
