//! The command's error type, and how errors are printed.

use std::io;
use std::ops::Range;

use delta_engine::ScriptStatement;
use delta_error::ErrorClass;
use delta_error::secrets::may_hold_credentials;

use crate::terminal::{self, DIM, RED, Screen, head, printable, shortened, width};

/// The maximum width of a quoted line of SQL when standard error is not a terminal.
const MAX_EXCERPT_WIDTH: usize = 120;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error(transparent)]
    Statement(#[from] delta_engine::Error),
    #[error("{}{cause}", .place.file.as_ref().map(|file| format!("{file}, line {}: ", .place.line)).unwrap_or_default())]
    At { place: Place, cause: Box<Failure> },
    /// A failure that ended a script while a transaction was open.
    #[error("{0}")]
    InTransaction(Box<Failure>),
    #[error(transparent)]
    Pipeline(#[from] delta_pipeline::Error),
    #[error("{0}")]
    Usage(String),
    /// A dot command (a line that starts with `.` or `\`) or a subcommand failed.
    #[error("{0}")]
    Command(String),
    #[error("cannot write the result: {0}")]
    Output(#[from] io::Error),
    #[error("cannot start: {0}")]
    Start(io::Error),
    /// The user interrupted the work. The message says whether anything was committed.
    #[error("{0}")]
    Cancelled(String),
}

/// Where in a script a failure happened.
#[derive(Debug)]
pub(crate) struct Place {
    file: Option<String>,
    line: usize,
    /// The text of the line, and the byte range in it that the error is about.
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

    /// Treats a broken pipe as success, since a reader such as `head` closes the pipe once it has
    /// enough.
    pub(crate) fn ignore_broken_pipe(outcome: Result<(), Self>) -> Result<(), Self> {
        match outcome {
            Err(Self::Output(error)) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            outcome => outcome,
        }
    }

    /// Adds the statement's place in `script`, which was read from `file`. A failure in a nested
    /// script keeps the place that it already has.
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
            let line = format!("{before}{after}");
            // The line may have parts of other statements, which may begin on earlier lines.
            let shares_line = !statement.sql.contains(line.trim().trim_end_matches(';'));
            let so_far = &script[..statement.offset + span.start + after.len()];
            if !(shares_line && may_hold_credentials(so_far)) {
                place.excerpt = Some((line, before.len()..end));
            }
        }
        Self::At { place, cause: Box::new(self) }
    }

    pub(crate) fn exit_status(&self) -> u8 {
        match self {
            Self::At { cause, .. } | Self::InTransaction(cause) => cause.exit_status(),
            Self::Usage(_) => 2,
            Self::Cancelled(_) => 130,
            _ => 1,
        }
    }

    /// Prints the failure to standard error, with the offending line of SQL if that is known.
    pub(crate) fn report(&self) {
        if let Self::InTransaction(cause) = self {
            cause.report();
            return terminal::print_message(
                terminal::PLAIN,
                "The open transaction was rolled back.",
            );
        }
        let screen = Screen::of_stderr();
        if self.exit_status() == 130 {
            // A terminal has echoed `^C`, so start the message on a new line.
            let start = if screen.width.is_some() { "\n" } else { "" };
            return terminal::print_message(terminal::PLAIN, &format!("{start}{self}"));
        }
        let mut lines = screen.lines(&with_class(format!("Error: {self}"), self.class()));
        lines[0] = lines[0].replacen("Error:", &screen.paint(RED, "Error:"), 1);
        if let Self::At { place: Place { line, excerpt: Some((text, span)), .. }, .. } = self {
            lines.extend(excerpt(screen, *line, text, span));
        }
        terminal::print_lines(&lines);
    }
}

/// Appends an error's class to its message in brackets, if there is a class.
pub(crate) fn with_class(message: String, class: Option<ErrorClass>) -> String {
    match class {
        Some(class) => format!("{message} [{}]", class.name()),
        None => message,
    }
}

/// Returns two lines: the part of `text` around `span`, and carets under the span.
fn excerpt(screen: Screen, line: usize, text: &str, span: &Range<usize>) -> [String; 2] {
    let shown = |text: &str| printable(&text.replace('\t', "    ")).into_owned();
    let margin = format!("{line:>4} │ ");
    let blank = format!("{:>4} │ ", " ".repeat(line.to_string().len()));
    let max_width =
        screen.width.unwrap_or(MAX_EXCERPT_WIDTH).saturating_sub(width(&margin)).max(10);
    let mut before = shown(&text[..span.start]);
    let fault = shown(&text[span.clone()]);
    let rest = format!("{fault}{}", shown(&text[span.end..]));
    let kept = max_width.saturating_sub(width(&rest)).max(max_width / 2);
    if width(&before) > kept {
        before = format!("…{}", &before[head(&before, width(&before) - kept + 2).len()..]);
    }
    let left = max_width.saturating_sub(width(&before));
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
