//! Prints result sets. All formats but `table` stream, in constant memory.

mod json;
mod table;

use std::borrow::Cow;
use std::io::{self, Write};

use arrow::array::{Array, RecordBatch, StringArray};
use arrow::error::ArrowError;
use arrow::ipc::writer::StreamWriter;
use delta_engine::{Rows, to_text};

use crate::runner::Failure;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    /// Aligned columns
    Table,
    /// With a header. NULL is an empty field, and the empty string is ""
    Csv,
    /// One array of objects
    Json,
    /// One object on each line
    Ndjson,
    /// An Arrow IPC stream
    Arrow,
}

pub(crate) async fn print(
    mut rows: Rows,
    format: Format,
    out: &mut impl Write,
) -> Result<(), Failure> {
    // A query that fails at once should print nothing.
    let first = rows.next_batch().await?;
    let mut batches = Batches { first, rows };
    match format {
        Format::Table => table::print(&mut batches, out).await?,
        Format::Csv => csv(&mut batches, out).await?,
        Format::Json | Format::Ndjson => {
            json::print(&mut batches, format == Format::Json, out).await?
        }
        Format::Arrow => arrow_stream(&mut batches, out).await?,
    }
    Ok(out.flush()?)
}

struct Batches {
    first: Option<RecordBatch>,
    rows: Rows,
}

impl Batches {
    async fn next(&mut self) -> Result<Option<RecordBatch>, Failure> {
        // Lets the runner notice Ctrl-C even if rows never have to be waited for.
        tokio::task::yield_now().await;
        match self.first.take() {
            Some(first) => Ok(Some(first)),
            None => Ok(self.rows.next_batch().await?),
        }
    }
}

fn texts(batch: &RecordBatch) -> Result<Vec<StringArray>, Failure> {
    let columns = batch.columns().iter().zip(batch.schema_ref().fields());
    Ok(columns.map(|(values, field)| to_text(values, field)).collect::<Result<_, _>>()?)
}

async fn csv(batches: &mut Batches, out: &mut impl Write) -> Result<(), Failure> {
    csv_line(batches.rows.schema().fields().iter().map(|field| Some(field.name().as_str())), out)?;
    while let Some(batch) = batches.next().await? {
        let columns = texts(&batch)?;
        for row in 0..batch.num_rows() {
            csv_line(
                columns.iter().map(|column| column.is_valid(row).then(|| column.value(row))),
                out,
            )?;
        }
    }
    Ok(())
}

/// CSV crates cannot write NULL and the empty string differently.
fn csv_line<'a>(
    fields: impl Iterator<Item = Option<&'a str>>,
    out: &mut impl Write,
) -> io::Result<()> {
    for (index, field) in fields.enumerate() {
        out.write_all(if index == 0 { b"" } else { b"," })?;
        match field {
            Some(text) if text.is_empty() || text.contains([',', '"', '\n', '\r']) => {
                write!(out, "\"{}\"", text.replace('"', "\"\""))?
            }
            Some(text) => out.write_all(text.as_bytes())?,
            None => {}
        }
    }
    out.write_all(b"\n")
}

async fn arrow_stream(batches: &mut Batches, out: &mut impl Write) -> Result<(), Failure> {
    let failure = |error| match error {
        ArrowError::IoError(_, error) => Failure::Output(error),
        other => Failure::Statement(other.into()),
    };
    let mut writer = StreamWriter::try_new(out, batches.rows.schema()).map_err(failure)?;
    while let Some(batch) = batches.next().await? {
        // A string view would be sent with the whole Parquet page that it points into.
        let compact =
            |column: &arrow::array::ArrayRef| match arrow::array::AsArray::as_string_view_opt(
                column,
            ) {
                Some(views) => std::sync::Arc::new(views.gc()) as _,
                None => column.clone(),
            };
        let batch =
            RecordBatch::try_new(batch.schema(), batch.columns().iter().map(compact).collect());
        writer.write(&batch.map_err(failure)?).map_err(failure)?;
    }
    writer.finish().map_err(failure)
}

/// Spells out the characters that would move the cursor, restyle the terminal or reorder text.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe = |character: char| {
        character.is_control()
            || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(is_unsafe) {
        return Cow::Borrowed(text);
    }
    let escaped = |character: char| {
        if is_unsafe(character) {
            character.escape_default().to_string()
        } else {
            character.to_string()
        }
    };
    Cow::Owned(text.chars().map(escaped).collect())
}
