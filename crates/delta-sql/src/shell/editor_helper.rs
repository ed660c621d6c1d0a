//! The line editor's callbacks: syntax highlighting, completion, and whether the input is complete.

use std::borrow::Cow;
use std::time::Duration;

use clap::builder::styling::AnsiColor;
use delta_engine::{Script, Session};
use delta_syntax::{TokenKind, tokens};
use rustyline::completion::{Completer, Pair};
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::hint::Hinter;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Context, Helper};
use tokio::runtime::Handle;

use super::as_command;
use crate::execution::Executor;
use crate::help;
use crate::runner::commands::{self, COMMANDS};
use crate::terminal::{BOLD, DIM, PLAIN, Screen, is_unsafe, printable_except};

/// How long completion may take, so that a slow store does not freeze the prompt.
const COMPLETION_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct EditorHelper {
    session: Session,
    runtime: Handle,
    screen: Screen,
}

impl EditorHelper {
    pub(super) fn new(executor: &Executor) -> Self {
        Self {
            session: executor.session.fork(),
            runtime: executor.handle().clone(),
            screen: Screen::of_stderr(),
        }
    }

    /// Returns the offset in `text` at which the completion starts, and the candidates.
    fn complete_sql(&self, text: &str, cursor: usize) -> (usize, Vec<String>) {
        let found = async {
            tokio::time::timeout(COMPLETION_TIMEOUT, self.session.complete(text, cursor)).await
        };
        match self.runtime.block_on(found) {
            Ok(found) if found.is_path => (found.start, paths(&text[found.start..cursor], false)),
            Ok(found) => (found.start, found.candidates),
            Err(_) => (cursor, Vec::new()),
        }
    }

    /// Completes the name or the argument of a dot command. `line` ends at the cursor.
    fn complete_command(&self, line: &str) -> (usize, Vec<String>) {
        let Some((name, argument)) = line[1..].split_once(' ') else {
            return (1, with_prefix(&line[1..], COMMANDS.iter().map(|command| command.name)));
        };
        let argument = argument.trim_start();
        let start = line.len() - argument.len();
        let as_sql = |head: &str| {
            let (from, candidates) =
                self.complete_sql(&format!("{head}{argument}"), head.len() + argument.len());
            (start + from.saturating_sub(head.len()), candidates)
        };
        let candidates = match commands::find(name).map(|command| command.name) {
            Some("schema" | "history") => return as_sql("TABLE "),
            Some("watch") => return as_sql(""),
            Some("read" | "output" | "edit") => paths(argument, true),
            Some("help") => with_prefix(argument, help::topics().map(str::to_lowercase)),
            Some("mode") => with_prefix(argument, commands::format_names()),
            Some("pager" | "timer") => with_prefix(argument, ["on", "off"]),
            _ => Vec::new(),
        };
        (start, candidates)
    }
}

fn with_prefix(prefix: &str, words: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    words
        .into_iter()
        .map(Into::into)
        .filter(|word: &String| word.starts_with(&prefix.to_lowercase()))
        .collect()
}

/// Returns the local paths that start with `typed`. Unless `allows_quotes` is set, leaves out names
/// with a quote or a backslash, which would break the SQL literal around the path.
fn paths(typed: &str, allows_quotes: bool) -> Vec<String> {
    let (folder, prefix) = typed.split_at(typed.rfind('/').map_or(0, |slash| slash + 1));
    let entries = std::fs::read_dir(if folder.is_empty() { "." } else { folder });
    let paths = entries.into_iter().flatten().flatten().filter_map(|entry| {
        let name = entry.file_name().into_string().ok()?;
        let is_hidden = prefix.is_empty() && name.starts_with('.');
        let is_fit = name.starts_with(prefix)
            && !is_hidden
            && (allows_quotes || !name.contains(['\'', '`', '\\']));
        is_fit.then(|| format!("{folder}{name}{}", if entry.path().is_dir() { "/" } else { "" }))
    });
    let mut paths: Vec<_> = paths.collect();
    paths.sort_unstable();
    paths
}

impl Completer for EditorHelper {
    type Candidate = Pair;

    fn complete(
        &self,
        text: &str,
        cursor: usize,
        _: &Context,
    ) -> rustyline::Result<(usize, Vec<Pair>)> {
        let line = text[..cursor].rsplit('\n').next().unwrap_or_default();
        let (start, candidates) = if line.trim().is_empty() {
            // On a blank line, Tab indents instead of completing, since it may be part of pasted
            // text.
            (cursor, vec!["  ".to_owned()])
        } else if text.starts_with(['.', '\\']) {
            self.complete_command(&text[..cursor])
        } else {
            self.complete_sql(text, cursor)
        };
        let safe = candidates.into_iter().filter(|candidate| !candidate.contains(is_unsafe));
        Ok((
            start,
            safe.map(|replacement| Pair { display: replacement.clone(), replacement }).collect(),
        ))
    }
}

impl Highlighter for EditorHelper {
    fn highlight<'a>(&self, text: &'a str, _: usize) -> Cow<'a, str> {
        let escaped = |text| printable_except(text, &['\n', '\t']);
        if text.starts_with(['.', '\\']) {
            return escaped(text);
        }
        let mut painted = String::new();
        let mut end = 0;
        for token in tokens(text) {
            let style = match token.kind {
                TokenKind::Keyword => AnsiColor::Blue.on_default().bold(),
                TokenKind::Text => AnsiColor::Green.on_default(),
                TokenKind::Number => AnsiColor::Magenta.on_default(),
                TokenKind::Comment => DIM,
                _ => PLAIN,
            };
            painted.extend([
                escaped(&text[end..token.range.start]),
                self.screen.paint(style, &escaped(token.text)),
            ]);
            end = token.range.end;
        }
        (painted + &escaped(&text[end..])).into()
    }

    fn highlight_prompt<'b, 's: 'b, 'p: 'b>(&'s self, prompt: &'p str, _: bool) -> Cow<'b, str> {
        self.screen.paint(BOLD, prompt)
    }

    fn highlight_char(&self, _: &str, _: usize, kind: CmdKind) -> bool {
        self.screen.has_colour && kind != CmdKind::MoveCursor
    }
}

impl Validator for EditorHelper {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let is_complete =
            Script::new(context.input()).is_complete() || as_command(context.input()).is_some();
        Ok(if is_complete { ValidationResult::Valid(None) } else { ValidationResult::Incomplete })
    }
}

impl Hinter for EditorHelper {
    type Hint = String;
}

impl Helper for EditorHelper {}
