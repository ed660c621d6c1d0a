//! Text that is fit for a terminal: harmless, measured, wrapped and coloured.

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

/// For a terminal that does not tell its size.
const USUAL_WIDTH: usize = 80;

/// What is known of the place that text goes to.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Screen {
    /// `None` if it is not a terminal.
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
            width: is_terminal.then(|| size.map_or(USUAL_WIDTH, |(width, _)| width.0.into())),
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

    /// The lines of a message, which may quote data.
    pub(crate) fn lines(&self, message: &str) -> Vec<String> {
        message
            .lines()
            .flat_map(|line| wrap(&printable(line), self.width.unwrap_or(usize::MAX)))
            .collect()
    }
}

/// An environment variable that is not empty.
pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The program, with its arguments, that the first of these variables names.
pub(crate) fn program(variables: &[&str], default: &str) -> Command {
    let line = variables.iter().find_map(|name| variable(name));
    let mut words = line.as_deref().unwrap_or(default).split_whitespace();
    let mut command = Command::new(words.next().unwrap_or_default());
    command.args(words);
    command
}

/// Writes lines that are ready for the terminal to standard error.
pub(crate) fn tell_raw(lines: &[String]) {
    // There is nowhere left to report that this failed.
    let _ = io::stderr().write_all((lines.join("\n") + "\n").as_bytes());
}

/// Writes a message to standard error.
pub(crate) fn tell(style: Style, message: &str) {
    let screen = Screen::of_stderr();
    let lines = screen.lines(message);
    tell_raw(&lines.iter().map(|line| screen.paint(style, line).into_owned()).collect::<Vec<_>>());
}

/// Whether a character would move the cursor, restyle the terminal or reorder text.
pub(crate) fn is_unsafe(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Spells out the unsafe characters.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    printable_but(text, &[])
}

pub(crate) fn printable_but<'a>(text: &'a str, kept: &[char]) -> Cow<'a, str> {
    let is_escaped = |character: char| is_unsafe(character) && !kept.contains(&character);
    if !text.contains(is_escaped) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match is_escaped(character) {
            true => escaped.extend(character.escape_default()),
            false => escaped.push(character),
        }
    }
    escaped.into()
}

/// In columns of a terminal. The text is printable.
pub(crate) fn width(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.width() }
}

/// The longest start of a text that fits.
pub(crate) fn head(text: &str, room: usize) -> &str {
    let mut used = 0;
    let end = text.grapheme_indices(true).find(|(_, grapheme)| {
        used += width(grapheme);
        used > room
    });
    end.map_or(text, |(end, _)| &text[..end])
}

/// Ends in `…` if the text does not fit.
pub(crate) fn shortened(text: &str, room: usize) -> String {
    if width(text) <= room {
        text.to_owned()
    } else {
        format!("{}…", head(text, room.saturating_sub(1)))
    }
}

/// Breaks a line, at spaces where it can.
pub(crate) fn wrap(mut text: &str, room: usize) -> Vec<String> {
    let mut lines = Vec::new();
    loop {
        let fitting = head(text, room);
        let least = text.graphemes(true).next().map_or(0, str::len);
        if fitting.len().max(least) == text.len() {
            lines.push(text.to_owned());
            return lines;
        }
        let space = match text[fitting.len()..].starts_with(' ') {
            true => Some(fitting.len()),
            false => fitting.rfind(' ').filter(|at| !fitting[..*at].trim().is_empty()),
        };
        let end = space.unwrap_or(fitting.len().max(least));
        lines.push(text[..end].to_owned());
        text = &text[end + usize::from(space.is_some())..];
    }
}

/// `1 row`, `1,200 rows`
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(count), if count == 1 { "" } else { "s" })
}
