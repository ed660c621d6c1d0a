//! Every way to fail, and how it is shown.

use std::io;
use std::ops::Range;

use delta_engine::ScriptStatement;
use delta_error::ErrorClass;

use crate::terminal::{self, DIM, RED, Screen, head, printable, shortened, width};

/// How much of a long line is quoted in a log.
const MAX_EXCERPT_WIDTH: usize = 120;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error(transparent)]
    Statement(#[from] delta_engine::Error),
    #[error("{}{cause}", .place.file.as_ref().map(|file| format!("{file}, line {}: ", .place.line)).unwrap_or_default())]
    At { place: Place, cause: Box<Failure> },
    #[error(transparent)]
    Pipeline(#[from] delta_pipeline::Error),
    #[error("{0}")]
    Usage(String),
    /// Of a line that starts with `.` or `\`, or of a subcommand.
    #[error("{0}")]
    Command(String),
    #[error("cannot write the result: {0}")]
    Output(#[from] io::Error),
    #[error("cannot start: {0}")]
    Start(io::Error),
    /// With what has become of the statement.
    #[error("{0}")]
    Cancelled(String),
}

#[derive(Debug)]
pub(crate) struct Place {
    file: Option<String>,
    line: usize,
    /// The line, and the bytes of it that are at fault.
    excerpt: Option<(String, Range<usize>)>,
}

impl Failure {
    /// Returns the error class. Only the errors of statements and pipelines have a class.
    fn class(&self) -> Option<ErrorClass> {
        match self {
            Self::Statement(error) => Some(error.class()),
            Self::Pipeline(error) => Some(error.class()),
            Self::At { cause, .. } => cause.class(),
            _ => None,
        }
    }

    /// A reader that closes the pipe has all that it wants, as with `| head`.
    pub(crate) fn unless_closed(outcome: Result<(), Self>) -> Result<(), Self> {
        match outcome {
            Err(Self::Output(error)) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            outcome => outcome,
        }
    }

    /// Adds the place in a script, unless it has one in a script that this one reads.
    pub(crate) fn at(self, file: Option<&str>, script: &str, statement: &ScriptStatement) -> Self {
        let span = match &self {
            Self::At { .. } => return self,
            Self::Statement(error) if !statement.is_command => error.span(),
            _ => None,
        };
        let mut place =
            Place { file: file.map(str::to_owned), line: statement.line, excerpt: None };
        if let Some(span) = span
            && let Some((before, after)) = script.split_at_checked(statement.offset + span.start)
        {
            let before = before.rsplit('\n').next().unwrap_or_default();
            let after = after.lines().next().unwrap_or_default();
            let end = before.len() + after.floor_char_boundary(span.len());
            place.line += statement.sql[..span.start].matches('\n').count();
            place.excerpt = Some((format!("{before}{after}"), before.len()..end));
        }
        Self::At { place, cause: Box::new(self) }
    }

    pub(crate) fn exit_status(&self) -> u8 {
        match self {
            Self::At { cause, .. } => cause.exit_status(),
            Self::Usage(_) => 2,
            Self::Cancelled(_) => 130,
            _ => 1,
        }
    }

    pub(crate) fn report(&self) {
        let screen = Screen::of_stderr();
        if self.exit_status() == 130 {
            // The terminal has echoed ^C.
            let start = if screen.width.is_some() { "\n" } else { "" };
            return terminal::tell(terminal::PLAIN, &format!("{start}{self}"));
        }
        let mut lines = screen.lines(&with_class(format!("Error: {self}"), self.class()));
        lines[0] = lines[0].replacen("Error:", &screen.paint(RED, "Error:"), 1);
        if let Self::At { place: Place { line, excerpt: Some((text, span)), .. }, .. } = self {
            lines.extend(excerpt(screen, *line, text, span));
        }
        terminal::tell_raw(&lines);
    }
}

/// Appends an error's class to its message in brackets, if there is a class.
pub(crate) fn with_class(message: String, class: Option<ErrorClass>) -> String {
    match class {
        Some(class) => format!("{message} [{}]", class.name()),
        None => message,
    }
}

/// The part of a line around a fault, and carets under that.
fn excerpt(screen: Screen, line: usize, text: &str, span: &Range<usize>) -> [String; 2] {
    let shown = |text: &str| printable(&text.replace('\t', "    ")).into_owned();
    let (margin, blank) =
        (format!("{line:>4} │ "), format!("{:>4} │ ", " ".repeat(line.to_string().len())));
    let room = screen.width.unwrap_or(MAX_EXCERPT_WIDTH).saturating_sub(width(&margin)).max(10);
    let (mut before, fault) = (shown(&text[..span.start]), shown(&text[span.clone()]));
    let rest = format!("{fault}{}", shown(&text[span.end..]));
    let kept = room.saturating_sub(width(&rest)).max(room / 2);
    if width(&before) > kept {
        before = format!("…{}", &before[head(&before, width(&before) - kept + 2).len()..]);
    }
    let left = room.saturating_sub(width(&before));
    let carets = "^".repeat(width(&fault).min(left).max(1));
    [
        format!("{}{before}{}", screen.paint(DIM, &margin), shortened(&rest, left)),
        format!(
            "{}{}{}",
            screen.paint(DIM, &blank),
            " ".repeat(width(&before)),
            screen.paint(RED, &carets)
        ),
    ]
}
