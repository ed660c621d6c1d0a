//! Reads the start of a CSV file: detects the dialect, skips title lines, and names the columns.

use delta_error::{Result, counted};
use delta_log::DataType;

use super::first_row::FirstRow;
use super::records::{Dialect, Tokenizer};
use super::sample::{SEPARATORS, best_sample};
use crate::chunks::{Chunker, count_lines};
use crate::formulas;
use crate::inferred_type::NameMap;
use crate::options::ReadOptions;
use crate::separator::Separator;

/// The dialect and column names of a CSV file, and where its data starts.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Head {
    pub dialect: Dialect,
    /// The number of lines before the first data row.
    pub lines: u64,
    pub names: Vec<String>,
    /// The positions of the columns that the header leaves blank.
    pub unnamed: Vec<usize>,
    /// Whether the first row was taken for the header although it could be data.
    pub is_assumed: bool,
}

/// Detects the dialect and header, and advances `chunker` to the first data row. Adds messages to
/// `findings` about guesses that could surprise the user, such as a separator other than a comma.
pub(super) fn read(
    chunker: &mut Chunker,
    options: &ReadOptions,
    findings: &mut Vec<String>,
) -> Result<Head> {
    let mut lines = options.skipped_lines.unwrap_or(0);
    chunker.skip_lines(lines)?;
    let (preview, is_all) = chunker.preview()?;
    let all = preview.text()?;
    let mut text = all;
    let mut separator = options.separator;
    let first_line = text.split_inclusive(['\n', '\r']).next().unwrap_or_default();
    if let [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', stated, rest @ ..] =
        first_line.trim_matches(['"', '\r', '\n']).as_bytes()
        && stated.is_ascii()
        && rest.iter().all(|byte| byte == stated)
    {
        separator = separator.or(Some(Separator::ascii(*stated)));
        text = &text[first_line.len()..];
    }
    let sample = best_sample(text, is_all, separator, options);
    let first_row = FirstRow::of(sample.table(), options);
    let has_header = options.header.unwrap_or_else(|| first_row.is_header(options));
    let first = sample.table().first();
    let start = match first {
        Some(first) if has_header => first.bytes.end,
        Some(first) if sample.titles > 0 => first.bytes.start,
        None if sample.is_broken || !is_all => {
            let fault =
                Tokenizer::new(text.trim_start(), sample.dialect).record(&mut Vec::new()).err();
            return Err(fault.map_or_else(
                || preview.file.error("it has no header"),
                |fault| preview.error(text.trim_start(), fault),
            ));
        }
        _ => 0,
    };
    let head = &all[..all.len() - text.len() + start];
    let own_lines =
        count_lines(head.as_bytes()) + u64::from(!head.is_empty() && !head.ends_with(['\n', '\r']));
    chunker.skip_lines(own_lines)?;
    lines += own_lines;

    let dialect = sample.dialect;
    let unusual = SEPARATORS.iter().find(|(known, name)| {
        Some(Separator::ascii(*known)) == dialect.separator && !name.is_empty()
    });
    findings.extend(
        unusual
            .filter(|_| options.separator.is_none())
            .map(|(_, name)| format!("{name} between values")),
    );
    findings.extend(
        dialect
            .escape
            .filter(|_| options.escape.is_none())
            .map(|_| "backslashes before quotes".to_owned()),
    );
    if let Some(first) = first.filter(|_| sample.titles > 0) {
        let skipped = counted(
            count_lines(text[..first.bytes.start].trim_start_matches('\n').as_bytes()),
            "line",
        );
        findings.push(format!("skipped {skipped} above the header (skipRows => 0 does not)"));
    }
    if !has_header && options.header.is_none() {
        findings.push(
            "no header, since the first row looks like data (header => true says that it is one)"
                .to_owned(),
        );
    }
    if has_header
        && options.header.is_none()
        && let Some(ambiguity) = first_row.ambiguity(options)
    {
        findings.push(format!(
            "the first row is the header, though it {ambiguity} (header => false makes it data)"
        ));
    }
    let (names, unnamed) = match first {
        Some(first) if has_header => names(&first.cells, options, findings),
        _ => (positional_names(sample.width(), options), Vec::new()),
    };
    let width = names.len();
    // If the `schema` option has as many columns as the header but none of its names, it renames
    // the columns by position, as in Spark.
    let is_renamed = options.schema.as_ref().is_some_and(|schema| {
        schema.len() == width && names.iter().all(|name| options.declared(name).is_none())
    });
    let is_assumed = has_header
        && first.is_some()
        && options.header.is_none()
        && first_row.could_be_data(options);
    let takes_any_row =
        options.schema.iter().flatten().all(|field| *field.data_type() == DataType::String);
    if is_renamed && is_assumed && takes_any_row {
        return Err(preview.file.error(
            "its first row has none of the names in `schema`, and could be a header or data. Give header => true or header => false",
        ));
    }
    if is_renamed && has_header && options.header.is_none() {
        findings.push(
            "the first row is a header, which `schema` renames (header => false makes it data)"
                .to_owned(),
        );
    }
    if is_renamed {
        let names = positional_names(width, options);
        return Ok(Head { dialect, lines, names, unnamed: Vec::new(), is_assumed: false });
    }
    Ok(Head { dialect, lines, names, unnamed, is_assumed })
}

/// Names `width` columns by position: after the `schema` option or the target table where those
/// apply, and otherwise `_c0`, `_c1` and so on.
fn positional_names(width: usize, options: &ReadOptions) -> Vec<String> {
    let takes_target = options.takes_target_names
        && options.header == Some(false)
        && options.target.len() == width;
    let fields =
        options.schema.as_deref().or(takes_target.then_some(&options.target)).unwrap_or_default();
    let name = |position: usize| {
        fields
            .get(position)
            .map_or_else(|| format!("_c{position}"), |field| field.name().to_owned())
    };
    (0..width).map(name).collect()
}

/// Turns header cells into unique column names. Also returns the positions of the blank cells.
fn names(
    header: &[String],
    options: &ReadOptions,
    findings: &mut Vec<String>,
) -> (Vec<String>, Vec<usize>) {
    let tidy = |cell: &String| {
        let is_marked = !options.keeps_formula_marks && formulas::is_marked(cell);
        cell[usize::from(is_marked)..]
            .replace('\u{feff}', "")
            .replace("\r\n", " ")
            .replace(char::is_control, " ")
            .trim()
            .to_owned()
    };
    let given: Vec<_> = header.iter().map(tidy).collect();
    let all = given.iter().map(String::as_str).collect::<NameMap<()>>();
    let mut taken = NameMap::<usize>::default();
    let mut names = Vec::new();
    let mut unnamed = Vec::new();
    for (position, own) in given.iter().enumerate() {
        let base = if own.is_empty() { format!("_c{position}") } else { own.clone() };
        let uses = taken.entry(&base, position);
        let mut name = base.clone();
        *uses += 1;
        // A generated name must not collide with the name of a later column.
        while (*uses > 1 && name == base) || (name != *own && all.has(&name)) {
            *uses += usize::from(name != base || *uses == 1);
            name = format!("{base}_{uses}");
        }
        if own.is_empty() {
            unnamed.push(position);
        } else if name != *own {
            findings.push(format!("a repeated `{own}` is called `{name}`"));
        }
        names.push(name);
    }
    (names, unnamed)
}
