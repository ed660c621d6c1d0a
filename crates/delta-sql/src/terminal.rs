//! Prepares text for a terminal: escapes control characters, measures, wraps and colours it.

use std::borrow::Cow;
use std::io::{self, IsTerminal, Write};
use std::process::Command;

use clap::builder::styling::{AnsiColor, Style};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

pub(crate) const PLAIN: Style = Style::new();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const RED: Style = AnsiColor::Red.on_default().bold();

/// The width assumed for a terminal that does not report its size.
const DEFAULT_WIDTH: usize = 80;

/// The terminal capabilities of an output stream.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Screen {
    /// The width in columns, or `None` if the stream is not a terminal.
    pub width: Option<usize>,
    pub has_colour: bool,
}

impl Screen {
    pub(crate) fn of_stdout() -> Self {
        Self::new(io::stdout().is_terminal(), terminal_size::terminal_size_of(io::stdout()))
    }

    pub(crate) fn of_stderr() -> Self {
        Self::new(io::stderr().is_terminal(), terminal_size::terminal_size_of(io::stderr()))
    }

    fn new(is_terminal: bool, size: Option<(terminal_size::Width, terminal_size::Height)>) -> Self {
        Self {
            width: is_terminal.then(|| size.map_or(DEFAULT_WIDTH, |(width, _)| width.0.into())),
            has_colour: is_terminal
                && variable("NO_COLOR").is_none()
                && variable("TERM").is_none_or(|name| name != "dumb"),
        }
    }

    pub(crate) fn paint<'a>(&self, style: Style, text: &'a str) -> Cow<'a, str> {
        if self.has_colour && style != PLAIN && !text.is_empty() {
            format!("{style}{text}{style:#}").into()
        } else {
            text.into()
        }
    }

    /// Escapes a message, which may quote data, and wraps it into lines that fit the screen.
    pub(crate) fn lines(&self, message: &str) -> Vec<String> {
        message
            .lines()
            .flat_map(|line| wrap(&printable(line), self.width.unwrap_or(usize::MAX)))
            .collect()
    }
}

/// Returns the value of an environment variable, unless it is unset or empty.
pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Returns the program and arguments in the first of `variables` that is set, or else in `default`.
pub(crate) fn program(variables: &[&str], default: &str) -> Command {
    let line = variables.iter().find_map(|name| variable(name));
    let mut words = line.as_deref().unwrap_or(default).split_whitespace();
    let mut command = Command::new(words.next().unwrap_or_default());
    command.args(words);
    command
}

/// Writes lines that are already escaped and wrapped to standard error.
pub(crate) fn print_lines(lines: &[String]) {
    // A failure to write to standard error cannot be reported anywhere.
    let _ = io::stderr().write_all((lines.join("\n") + "\n").as_bytes());
}

/// Writes a message to standard error.
pub(crate) fn print_message(style: Style, message: &str) {
    let screen = Screen::of_stderr();
    let lines = screen.lines(message);
    print_lines(
        &lines.iter().map(|line| screen.paint(style, line).into_owned()).collect::<Vec<_>>(),
    );
}

/// Returns whether a character would move the cursor, restyle the terminal or reorder text.
pub(crate) fn is_unsafe(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Replaces each [unsafe](is_unsafe) character with its escape sequence.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    printable_except(text, &[])
}

/// Like [`printable`], but leaves the characters in `kept` as they are.
pub(crate) fn printable_except<'a>(text: &'a str, kept: &[char]) -> Cow<'a, str> {
    let is_escaped = |character: char| is_unsafe(character) && !kept.contains(&character);
    if !text.contains(is_escaped) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if is_escaped(character) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped.into()
}

/// Returns the width in terminal columns of text that is already escaped.
pub(crate) fn width(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.width() }
}

/// Returns the longest prefix of `text` that fits in `max_width` columns.
pub(crate) fn head(text: &str, max_width: usize) -> &str {
    let mut used = 0;
    let end = text.grapheme_indices(true).find(|(_, grapheme)| {
        used += width(grapheme);
        used > max_width
    });
    end.map_or(text, |(end, _)| &text[..end])
}

/// Cuts `text` to `max_width` columns, and ends it with `…` if anything was cut.
pub(crate) fn shortened(text: &str, max_width: usize) -> String {
    if width(text) <= max_width {
        text.to_owned()
    } else {
        format!("{}…", head(text, max_width.saturating_sub(1)))
    }
}

/// Breaks a line into lines of `max_width` columns, at spaces where possible.
pub(crate) fn wrap(mut text: &str, max_width: usize) -> Vec<String> {
    let mut lines = Vec::new();
    loop {
        let fitting = head(text, max_width);
        let min_length = text.graphemes(true).next().map_or(0, str::len);
        if fitting.len().max(min_length) == text.len() {
            lines.push(text.to_owned());
            return lines;
        }
        let space = if text[fitting.len()..].starts_with(' ') {
            Some(fitting.len())
        } else {
            fitting.rfind(' ').filter(|at| !fitting[..*at].trim().is_empty())
        };
        let end = space.unwrap_or(fitting.len().max(min_length));
        lines.push(text[..end].to_owned());
        text = &text[end + usize::from(space.is_some())..];
    }
}

/// Formats a count with its noun, such as `1 row` or `1,200 rows`.
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(count), if count == 1 { "" } else { "s" })
}
