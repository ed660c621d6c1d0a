//! Turns a notebook, as Databricks exports it, into a script.
//!
//! In an export, a comment line separates the cells, and each line of a cell that names its language
//! is a comment that starts with `-- MAGIC`.

use std::borrow::Cow;

use delta_error::{Error, Place, Result};

use crate::lexer::tokens;

const SEPARATOR: &str = "-- COMMAND ----------";
const MAGIC: &str = "-- MAGIC";

/// What the `-- MAGIC` lines of a cell are.
#[derive(Clone, Copy, PartialEq)]
enum Cell {
    /// The cell has named no language yet.
    Plain,
    Sql,
    /// Prose, or code for which a statement that fails has been written.
    Skipped,
}

/// Returns `text` with a semicolon for each separator, and the SQL cells out of their comments. A
/// cell in another language becomes a statement such as `%python`, for [`refuse_foreign_cell`]. Each
/// line keeps its number.
pub(crate) fn as_script(text: &str) -> Cow<'_, str> {
    if !text.contains(SEPARATOR) && !text.contains(MAGIC) {
        return Cow::Borrowed(text);
    }
    let mut script = String::with_capacity(text.len());
    let mut cell = Cell::Plain;
    let mut tokens = tokens(text).peekable();
    let mut start = 0;
    for line in text.split_inclusive('\n') {
        while tokens.next_if(|token| token.range.end <= start).is_some() {}
        let is_in_token = tokens.peek().is_some_and(|token| token.range.start < start);
        start += line.len();
        let content = line.trim_start_matches(['\u{feff}', ' ', '\t']);
        let line_break = &line[line.trim_end_matches(['\r', '\n']).len()..];
        match after_magic(content) {
            // A string or a block comment may hold any text.
            _ if is_in_token => script += line,
            None if content.trim_end() == SEPARATOR => {
                cell = Cell::Plain;
                script.extend([";", line_break]);
            }
            Some(code) if cell == Cell::Sql => script += code,
            Some(code)
                if cell == Cell::Plain
                    && let Some((language, rest)) = language(code) =>
            {
                cell = Cell::Skipped;
                match language.to_ascii_lowercase().as_str() {
                    "%sql" => {
                        cell = Cell::Sql;
                        script.extend([";", rest]);
                    }
                    "%md" | "%md-sandbox" | "%skip" => script += line,
                    _ => script.extend([";", language, ";", line_break]),
                }
            }
            _ => script += line,
        }
    }
    Cow::Owned(script)
}

/// Returns what follows `-- MAGIC` and one space, if `line` starts with that word.
fn after_magic(line: &str) -> Option<&str> {
    let rest = line.strip_prefix(MAGIC)?;
    rest.strip_prefix(' ').or_else(|| rest.trim().is_empty().then_some(rest))
}

/// Splits `code` into the command that starts it, such as `%sql`, and the rest.
fn language(code: &str) -> Option<(&str, &str)> {
    let code = code.trim_start_matches([' ', '\t']);
    let name = code.strip_prefix('%').filter(|name| name.starts_with(char::is_alphabetic))?;
    let rest = name.trim_start_matches(|next: char| next.is_alphanumeric() || next == '-');
    Some(code.split_at(code.len() - rest.len()))
}

/// Fails if the statement `sql` stands for a notebook's cell that is not SQL.
pub(crate) fn refuse_foreign_cell(sql: &str) -> Result<()> {
    let Some((language, _)) = language(sql) else { return Ok(()) };
    let advice = if language.eq_ignore_ascii_case("%run") {
        "Give the other notebook as a file of its own, before this one"
    } else {
        "Only SQL runs here. Rewrite the cell in SQL, or remove it"
    };
    let start = sql.len() - sql.trim_start().len();
    let error = Error::unsupported(format!("a notebook's {language} cell")).with_advice(advice);
    Err(error.at(Place::Span(start..start + language.len())))
}
