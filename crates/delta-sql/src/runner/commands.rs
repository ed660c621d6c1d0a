//! Implements the dot commands: the lines that start with `.` or `\`.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use arrow::array::AsArray;
use clap::ValueEnum;
use delta_syntax::{Inspection, Statement, parse_table_name};

use super::{Runner, queries};
use crate::execution::Request;
use crate::failure::Failure;
use crate::help;
use crate::output::Format;
use crate::script_file::ScriptFile;
use crate::terminal::{self, DIM, PLAIN, Screen, print_message};

const MAX_SCRIPT_DEPTH: usize = 16;
const DEFAULT_WATCH_SECONDS: f64 = 2.0;
const DEFAULT_EDITOR: &str = if cfg!(windows) { "notepad" } else { "vi" };

pub(crate) struct Command {
    pub name: &'static str,
    /// Other names of the command, such as those of psql.
    aliases: &'static [&'static str],
    arguments: &'static str,
    summary: &'static str,
    run: fn(&mut Runner, &str) -> Result<(), Failure>,
}

impl Command {
    fn usage(&self) -> String {
        format!(".{} {}", self.name, self.arguments)
    }
}

const fn command(
    (name, aliases): (&'static str, &'static [&'static str]),
    arguments: &'static str,
    summary: &'static str,
    run: fn(&mut Runner, &str) -> Result<(), Failure>,
) -> Command {
    Command { name, aliases, arguments, summary, run }
}

pub(crate) const COMMANDS: [Command; 13] = [
    command(
        ("help", &["h", "?"]),
        "[STATEMENT]",
        "This list, or a statement's syntax and an example",
        help,
    ),
    command(("tables", &["dt"]), "[PATTERN]", "List the tables and views", tables),
    command(("schema", &["d"]), "[TABLE]", "Show the definition of one table, or of all", schema),
    command(("history", &[]), "TABLE", "Show a table's versions", history),
    command(("mode", &[]), "[FORMAT]", "Show or set the format of results", mode),
    command(("rows", &["maxrows"]), "N|all", "Show N rows, or all rows and columns unfitted", rows),
    command(
        ("pager", &[]),
        "[on|off]",
        "Page through all of the last query, or of every one",
        pager,
    ),
    command(
        ("timer", &["timing"]),
        "[on|off]",
        "Show time and files read after each statement",
        timer,
    ),
    command(("read", &["i"]), "FILE", "Run a script", read),
    command(
        ("output", &["o"]),
        "[FILE]",
        "Write results to a file, or to the screen again",
        output,
    ),
    command(("edit", &["e"]), "[FILE]", "Edit the last statement, or a file, in $EDITOR", edit),
    command(
        ("watch", &[]),
        "[SECONDS] [QUERY]",
        "Repeat a query, or the last one, until Ctrl-C",
        watch,
    ),
    command(("quit", &["q", "exit"]), "", "Leave, as with Ctrl-D", quit),
];

/// Looks a command up by its name or an alias, in any letter case.
pub(crate) fn find(name: &str) -> Option<&'static Command> {
    let name = name.to_lowercase();
    COMMANDS.iter().find(|command| command.name == name || command.aliases.contains(&name.as_str()))
}

/// Returns " Did you mean ..?" with the known word nearest to `word`, or an empty string if none is
/// near.
fn suggestion<'a>(word: &str, known: impl Iterator<Item = &'a str>) -> String {
    let distances = known.map(|known| {
        (strsim::damerau_levenshtein(&word.to_lowercase(), &known.to_lowercase()), known)
    });
    let best = distances.min().filter(|(distance, _)| *distance <= 2);
    best.map(|(_, known)| format!(" Did you mean `{known}`?")).unwrap_or_default()
}

fn command_error<T>(message: impl Into<String>) -> Result<T, Failure> {
    Err(Failure::Command(message.into()))
}

impl Runner {
    /// Runs a dot command. `line` includes the leading `.` or `\`.
    pub(crate) fn command(&mut self, line: &str) -> Result<(), Failure> {
        let line = line[1..].trim_end_matches(';').trim_end();
        let (name, argument) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let argument = argument.trim();
        let Some(command) = find(name) else {
            let advice = suggestion(name, COMMANDS.iter().map(|command| command.name));
            return command_error(format!(
                "there is no command `{name}`.{advice} .help lists them"
            ));
        };
        let is_needed = !command.arguments.is_empty() && !command.arguments.starts_with('[');
        if (argument.is_empty() && is_needed)
            || (!argument.is_empty() && command.arguments.is_empty())
        {
            return command_error(format!("write {}", command.usage()).trim_end());
        }
        (command.run)(self, argument)
    }

    fn print_text(&self, text: &str) -> Result<(), Failure> {
        Failure::ignore_broken_pipe(self.sink()?.write_data(text))
    }

    /// Runs a query, and returns the non-null strings in its first column.
    fn query_strings(&self, query: Statement) -> Result<Vec<String>, Failure> {
        let batches = self.executor.collect(query)?;
        let columns = batches.iter().filter_map(|batch| batch.column(0).as_string_view_opt());
        let plain = batches.iter().filter_map(|batch| batch.column(0).as_string_opt::<i32>());
        Ok(columns.flatten().chain(plain.flatten()).flatten().map(str::to_owned).collect())
    }

    pub(crate) fn table_names(&self) -> Result<Vec<String>, Failure> {
        self.query_strings(self.tables_like("%")?)
    }

    fn tables_like(&self, pattern: &str) -> Result<Statement, Failure> {
        let schemas = self.query_strings(Statement::Inspect(Inspection::Schemas {
            catalog: None,
            pattern: None,
        }))?;
        Ok(queries::tables(schemas, pattern))
    }

    fn query_to_repeat(&self) -> Result<Request, Failure> {
        self.last_query.clone().map_or_else(|| command_error("there has been no query yet"), Ok)
    }
}

fn unquoted(argument: &str) -> &str {
    let inner =
        ['\'', '"'].iter().find_map(|quote| argument.strip_prefix(*quote)?.strip_suffix(*quote));
    inner.unwrap_or(argument)
}

/// Turns an argument into a path: removes its quotes, and expands a leading `~/`.
fn path(argument: &str) -> PathBuf {
    let in_home = unquoted(argument).strip_prefix("~/").zip(std::env::home_dir());
    in_home.map_or_else(|| unquoted(argument).into(), |(rest, home)| home.join(rest))
}

fn parse_on_off(argument: &str) -> Result<bool, Failure> {
    match argument.to_lowercase().as_str() {
        "on" => Ok(true),
        "off" => Ok(false),
        _ => command_error(format!("write on or off, not `{argument}`")),
    }
}

fn help(runner: &mut Runner, topic: &str) -> Result<(), Failure> {
    if topic.is_empty() {
        let commands = COMMANDS.iter().map(|command| (command.usage(), command.summary));
        return runner.print_text(&help::overview(commands));
    }
    let command_help = || {
        let command = find(topic.trim_start_matches(['.', '\\']))?;
        Some(format!("{}\n\n{}.", command.usage(), command.summary))
    };
    let Some(text) = help::topic(topic).or_else(command_help) else {
        let advice = suggestion(topic, help::topics());
        return command_error(format!(
            "there is no help on `{topic}`.{advice} .help lists the topics"
        ));
    };
    runner.print_text(&(text + "\n"))
}

fn tables(runner: &mut Runner, pattern: &str) -> Result<(), Failure> {
    let pattern = if pattern.is_empty() { "*" } else { unquoted(pattern) };
    let query = runner.tables_like(&pattern.replace('*', "%"))?;
    runner.statement(&Request::Built(Box::new(query)))
}

fn schema(runner: &mut Runner, table: &str) -> Result<(), Failure> {
    let tables = if table.is_empty() { runner.table_names()? } else { vec![table.to_owned()] };
    let mut definitions = Vec::new();
    for table in tables {
        let show = Statement::Inspect(Inspection::CreateStatement(parse_table_name(&table)));
        definitions.push(runner.query_strings(show)?.concat().trim_end().to_owned() + ";\n");
    }
    runner.print_text(&definitions.join("\n"))
}

fn history(runner: &mut Runner, table: &str) -> Result<(), Failure> {
    runner.statement(&Request::Built(Box::new(queries::history(parse_table_name(table)))))
}

pub(crate) fn format_names() -> Vec<String> {
    Format::value_variants().iter().map(Format::to_string).collect()
}

fn mode(runner: &mut Runner, name: &str) -> Result<(), Failure> {
    let choices = format_names().join(", ");
    match Format::from_str(name, true) {
        Ok(format) => runner.layout.format = format,
        Err(_) if name.is_empty() => print_message(
            PLAIN,
            &format!("The mode is {}. There are {choices}.", runner.layout.format),
        ),
        Err(_) => return command_error(format!("there is no mode `{name}`. There are {choices}")),
    }
    Ok(())
}

fn rows(runner: &mut Runner, count: &str) -> Result<(), Failure> {
    runner.layout.max_rows = match count.parse() {
        Ok(count @ 1..) => Some(count),
        _ if count.eq_ignore_ascii_case("all") => None,
        _ => return command_error(format!("write a number from 1 on or all, not `{count}`")),
    };
    Ok(())
}

fn pager(runner: &mut Runner, argument: &str) -> Result<(), Failure> {
    if !argument.is_empty() {
        return parse_on_off(argument).map(|is_on| runner.uses_pager = is_on);
    }
    let query = runner.query_to_repeat()?;
    let before = std::mem::replace(&mut runner.uses_pager, true);
    let outcome = runner.statement(&query);
    runner.uses_pager = before;
    outcome
}

fn timer(runner: &mut Runner, argument: &str) -> Result<(), Failure> {
    if !argument.is_empty() {
        return parse_on_off(argument).map(|is_on| runner.shows_time = is_on);
    }
    runner.shows_time = !runner.shows_time;
    print_message(PLAIN, if runner.shows_time { "The timer is on." } else { "The timer is off." });
    Ok(())
}

fn read(runner: &mut Runner, file: &str) -> Result<(), Failure> {
    if runner.depth == MAX_SCRIPT_DEPTH {
        return command_error(format!(
            "scripts are nested more than {MAX_SCRIPT_DEPTH} deep. Does one read itself?"
        ));
    }
    let script = ScriptFile::read(&path(file))?;
    runner.depth += 1;
    let outcome = runner.script(&script);
    runner.depth -= 1;
    outcome
}

fn output(runner: &mut Runner, file: &str) -> Result<(), Failure> {
    let created = (!["", "stdout"].contains(&file)).then(|| File::create(path(file))).transpose();
    runner.output =
        created.or_else(|error| command_error(format!("cannot write {file}: {error}")))?;
    Ok(())
}

fn edit(runner: &mut Runner, file: &str) -> Result<(), Failure> {
    if !runner.layout.is_in_shell {
        return command_error(".edit needs the interactive shell");
    }
    let cannot = |error: std::io::Error| {
        Failure::Command(format!("cannot edit: {error}. Set EDITOR to your editor"))
    };
    let mut scratch = tempfile::Builder::new().suffix(".sql").tempfile().map_err(cannot)?;
    runner.last_statement.iter().try_for_each(|sql| writeln!(scratch, "{sql};")).map_err(cannot)?;
    let file = if file.is_empty() { scratch.path().to_owned() } else { path(file) };
    let status = terminal::program(&["VISUAL", "EDITOR"], DEFAULT_EDITOR)
        .arg(&file)
        .status()
        .map_err(cannot)?;
    runner.executor.take_interrupt();
    if !status.success() {
        return command_error(format!("the editor has failed ({status})"));
    }
    runner.next_input = ScriptFile::read(&file)?.text.replace("\r\n", "\n").trim().to_owned();
    Ok(())
}

fn watch(runner: &mut Runner, argument: &str) -> Result<(), Failure> {
    let (first, rest) = argument.split_once(char::is_whitespace).unwrap_or((argument, ""));
    let (seconds, query) =
        first.parse().map_or((DEFAULT_WATCH_SECONDS, argument), |seconds| (seconds, rest));
    let pause = Duration::try_from_secs_f64(seconds)
        .or_else(|_| command_error(format!("`{first}` is not a number of seconds")))?;
    let query =
        if query.is_empty() { runner.query_to_repeat()? } else { Request::Text(query.to_owned()) };
    if !query.is_query(&runner.executor.session) {
        return command_error("only a query can be watched, and this is none");
    }
    let pager = std::mem::take(&mut runner.uses_pager);
    let clears = runner.output.is_none() && Screen::of_stdout().width.is_some();
    let mut repeat = || loop {
        if clears {
            runner.sink()?.write(b"\x1b[H\x1b[2J")?;
        }
        print_message(DIM, &format!("Every {seconds} s, until Ctrl-C"));
        runner.statement(&query)?;
        if runner.has_output_failed {
            return Ok(());
        }
        if !runner.executor.sleep(pause) {
            return Err(Failure::Cancelled("Stopped watching.".to_owned()));
        }
    };
    let outcome = repeat();
    runner.uses_pager = pager;
    outcome
}

fn quit(runner: &mut Runner, _: &str) -> Result<(), Failure> {
    runner.has_quit = true;
    Ok(())
}
