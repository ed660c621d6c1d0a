//! Infers the schema of CSV and other delimited files, and decodes them. The dialect and the number
//! and date formats are detected per file.

mod first_row;
mod head;
mod records;
mod sample;
mod tally;
mod value_format;

use std::sync::Arc;

use arrow::datatypes::DataType;
use delta_error::{Result, counted};
use futures::{Stream, StreamExt, TryStreamExt};
use json::HexColumns;

use crate::chunks::{Chunk, Chunker, Fault, blocking, in_parallel};
use crate::formats::inference::{FileSchema, Layout, MAX_COLUMNS, SchemaInferrer};
use crate::formats::json;
use crate::formats::request::{Decoded, Request};
use crate::inferred_type::{InferredType, NameMap};
use crate::listing::InputFile;
use crate::options::ReadOptions;
use crate::rejects::Rejects;
use crate::values::{Style, parse_column};
use head::Head;
use records::Rows;
use tally::{Kind, Tally};
use value_format::{ResolvedFormat, kind_of};

/// What schema inference detected about a CSV file and a scan needs to decode it.
#[derive(Debug, PartialEq)]
pub(crate) struct CsvLayout {
    head: Head,
    columns: NameMap<()>,
    value_formats: Vec<ResolvedFormat>,
}

/// What schema inference has collected from one or more chunks.
#[derive(Default)]
struct Content {
    tallies: Vec<Tally>,
    hex: HexColumns,
    rows: u64,
    empty_rows: u64,
    /// The line number of the last row, if that row starts with a label such as `Total`.
    total_line: Option<u64>,
}

fn rows<'a>(
    chunk: &Chunk,
    text: &'a str,
    head: &Head,
    options: &'a ReadOptions,
) -> Result<Rows<'a>> {
    let width = head.names.len();
    let rows = Rows::parse(text, head.dialect, width, options)
        .map_err(|fault| chunk.error(text, fault))?;
    let is_refused = |found: usize| {
        !(options.tolerates_mismatches() || (found < width && options.allows_short_rows))
    };
    let Some((row, found, _)) = rows.uneven.iter().find(|(_, found, _)| is_refused(*found)) else {
        return Ok(rows);
    };
    let advice = if *found < width {
        "fill such rows with NULL by allowShortRows => true"
    } else {
        "keep the surplus with `rescuedDataColumn`"
    };
    let problem = format!(
        "the row has {} for {}. Correct it, or {advice}. If the header is not where it was taken to be, give `skipRows`",
        counted(*found as u64, "value"),
        counted(width as u64, "column")
    );
    Err(chunk.error(text, Fault(rows.starts[*row] as usize, problem)))
}

fn is_total(rows: &Rows, row: usize, width: usize) -> bool {
    let label =
        (0..width).map(|column| rows.text(row, column).trim()).find(|text| !text.is_empty());
    let label = label.unwrap_or_default().trim_end_matches(':').to_lowercase();
    ["total", "totals", "grand total", "sum", "summe", "gesamt"].contains(&label.as_str())
}

fn content(chunk: &Chunk, head: &Head, options: &ReadOptions) -> Result<Content> {
    let text = chunk.text()?;
    let rows = rows(chunk, text, head, options)?;
    let line = |row: usize| chunk.line(text, rows.starts[row] as usize);
    let tally = |(index, name): (usize, &String)| match options.wanted(name).map(kind_of) {
        Some(Kind::Text) if !head.unnamed.contains(&index) => Tally::default(),
        wanted => Tally::of(rows.column(index), options, wanted.is_some(), line),
    };
    let mut hex = HexColumns::default();
    for (index, name) in head.names.iter().enumerate() {
        hex.observe_cells(rows.column(index), name, options);
    }
    Ok(Content {
        tallies: head.names.iter().enumerate().map(tally).collect(),
        hex,
        rows: rows.len() as u64,
        empty_rows: rows.empty,
        total_line: rows
            .len()
            .checked_sub(1)
            .filter(|last| is_total(&rows, *last, head.names.len()))
            .map(line),
    })
}

pub(crate) async fn infer_schema(
    file: &InputFile,
    inferrer: &SchemaInferrer,
) -> Result<FileSchema> {
    let own = file.clone();
    let options = Arc::clone(&inferrer.options);
    let (chunker, head, mut findings) = blocking(move || {
        let mut chunker = Chunker::open(&own, options.encoding)?;
        let mut findings = Vec::new();
        let head = head::read(&mut chunker, &options, &mut findings)?;
        Ok((chunker, Arc::new(head), findings))
    })
    .await?;
    if head.names.len() > MAX_COLUMNS {
        return Err(file.error(format!("it has more than {MAX_COLUMNS} columns, the limit")));
    }
    let charset = chunker.charset();
    let own = Arc::clone(&head);
    let options = Arc::clone(&inferrer.options);
    let chunks = chunker.into_stream(head.dialect).take(if head.names.is_empty() {
        0
    } else {
        inferrer.max_chunks
    });
    let mut all = Content {
        tallies: head.names.iter().map(|_| Tally::default()).collect(),
        ..Content::default()
    };
    let mut parts = std::pin::pin!(in_parallel(chunks, inferrer.threads, move |chunk| content(
        &chunk, &own, &options
    )));
    while let Some(part) = parts.try_next().await? {
        all.tallies.iter_mut().zip(part.tallies).for_each(|(all, part)| all.merge(part));
        all.hex.merge(part.hex);
        all.total_line = if part.rows > 0 { part.total_line } else { all.total_line };
        all.rows += part.rows;
        all.empty_rows += part.empty_rows;
    }

    if inferrer.reads_whole_files() {
        all.hex.check(file)?;
    }
    let options = &inferrer.options;
    if charset != options.encoding.unwrap_or_default() {
        findings.push(charset.name());
    }
    let (inferred_types, value_formats): (Vec<_>, _) =
        value_format::resolve(&head, &all.tallies, charset.is_utf8(), options, &mut findings)
            .into_iter()
            .unzip();
    if all.empty_rows > 0 {
        findings.push(format!(
            "skipped {} (skipEmptyRows => false does not)",
            counted(all.empty_rows, "empty row")
        ));
    }
    findings.extend(
        all.total_line.map(|line| format!("line {line} looks like a total, and is read as a row")),
    );
    let mut columns = NameMap::default();
    for (index, (name, inferred_type)) in head.names.iter().zip(inferred_types).enumerate() {
        // Drop an unnamed column without values, which a trailing separator on each line produces.
        if inferred_type != InferredType::Unknown || !head.unnamed.contains(&index) {
            *columns.entry(name, index) = inferred_type;
        }
    }
    let layout = CsvLayout {
        columns: head.names.iter().map(String::as_str).collect(),
        head: Arc::unwrap_or_clone(head),
        value_formats,
    };
    Ok(FileSchema { columns, rows: all.rows, findings, layout: Arc::new(Layout::Csv(layout)) })
}

impl CsvLayout {
    /// Whether two files share no column name, and the header of at least one could be data. This
    /// happens in a folder of part files without headers.
    pub(crate) fn has_ambiguous_header(&self, other: &Self) -> bool {
        let is_shared = |(index, name): (usize, &String)| {
            other.columns.has(name) && *name != format!("_c{index}")
        };
        (self.head.is_assumed || other.head.is_assumed)
            && !self.columns.is_empty()
            && !other.columns.is_empty()
            && !self.head.names.iter().enumerate().any(is_shared)
    }

    /// Returns an error message if reading the column as `to` would require guessing its number or
    /// date format.
    pub(crate) fn ambiguity(&self, name: &str, to: &DataType) -> Option<&str> {
        let resolved =
            &self.value_formats[self.columns.position(name, 0).filter(|_| !to.is_string())?];
        resolved.as_ref().err().map(String::as_str)
    }

    /// Returns the file's data rows as a stream of chunks. Blocks while opening the file.
    pub(crate) fn chunks(
        &self,
        file: &InputFile,
        options: &ReadOptions,
    ) -> Result<impl Stream<Item = Result<Chunk>> + Send + use<>> {
        let mut chunker = Chunker::open(file, options.encoding)?;
        chunker.skip_lines(self.head.lines)?;
        Ok(chunker.into_stream(self.head.dialect))
    }

    pub(crate) fn decode(&self, chunk: &Chunk, request: &Request) -> Result<Decoded> {
        let text = chunk.text()?;
        let options = &*request.options;
        let rows = rows(chunk, text, &self.head, options)?;
        let mut rejects = Rejects::new(options.tolerates_mismatches());
        let mut columns = Vec::new();
        for (guess, field) in request.fields.iter().enumerate() {
            let Some(index) = self.columns.position(field.name(), guess) else {
                columns.push(None);
                continue;
            };
            let (mark, order) = self.value_formats[index].clone().unwrap_or_default();
            let style = Style { mark, order: Some(order), ..options.style(field.name()) };
            let to = field.data_type();
            // The `nullValue` marker in quotes or with surrounding spaces is null too, except in a
            // string column.
            let is_null = |text: &&str| {
                !to.is_string()
                    && options.null_value.as_deref().is_some_and(|marker| marker == text.trim())
            };
            let values = rows.column(index).map(|value| value.filter(|text| !is_null(text)));
            columns.push(Some(if to.is_nested() {
                json::parse_cells(values, field, options, &mut rejects)?
            } else {
                parse_column(values, to, style, &mut |row| {
                    rejects.add_mismatch(row, field.name(), rows.text(row, index), to)
                })?
            }));
        }
        if rejects.are_kept() {
            self.rescue_unmatched(&rows, request, &mut rejects);
        }
        let mut malformed = std::mem::take(&mut rejects.malformed);
        let uneven = rows
            .uneven
            .iter()
            .filter(|(_, found, _)| *found > self.head.names.len() || !options.allows_short_rows);
        malformed.extend(uneven.map(|(row, ..)| *row));
        let rescued = rejects.finish(rows.len(), &chunk.file);
        let rescued = rescued.map_err(|(row, problem)| {
            chunk.error(text, Fault(rows.starts[row] as usize, problem))
        })?;
        Decoded { columns, rows: rows.len(), rescued }.without(&malformed, options)
    }

    /// Adds the values that belong to no table column to `rejects`, and the names of the columns
    /// that short rows lack.
    fn rescue_unmatched(&self, rows: &Rows, request: &Request, rejects: &mut Rejects) {
        let names = &self.head.names;
        for (index, name) in names.iter().enumerate().filter(|(_, name)| !request.known.has(name)) {
            let values =
                rows.column(index).enumerate().filter_map(|(row, value)| Some((row, value?)));
            values.for_each(|(row, value)| rejects.add_unwanted(row, name, value));
        }
        for (row, found, surplus) in &rows.uneven {
            if *found < names.len() && !request.options.allows_short_rows {
                rejects.add_unwanted(*row, "_missing", &names[*found..].join(", "));
            }
            let values = surplus
                .iter()
                .zip(names.len()..)
                .filter_map(|(cell, index)| Some((index, rows.value(*cell)?)));
            values.for_each(|(index, value)| {
                rejects.add_unwanted(*row, &format!("_c{index}"), value)
            });
        }
    }
}
