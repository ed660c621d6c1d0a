//! Encoders for the formats that other programs read: CSV, TSV, JSON, Markdown and Arrow.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::Schema;
use arrow::ipc::writer::StreamWriter;
use delta_engine::{Delimited, Error, to_json};

use super::{Encoder, Sink, cells};
use crate::failure::Failure;

pub(super) fn delimited(
    schema: &Schema,
    separator: char,
    sink: &mut Sink,
) -> Result<Box<dyn Encoder>, Failure> {
    let lines = Delimited::new(separator);
    sink.write_data(&lines.header(schema))?;
    Ok(Box::new(lines))
}

impl Encoder for Delimited {
    fn rows(&mut self, batch: &RecordBatch, sink: &mut Sink) -> Result<(), Failure> {
        sink.write_data(&Delimited::rows(self, batch)?)
    }
}

struct Json {
    is_array: bool,
    is_empty: bool,
}

pub(super) fn json(is_array: bool) -> Box<dyn Encoder> {
    Box::new(Json { is_array, is_empty: true })
}

impl Encoder for Json {
    fn rows(&mut self, batch: &RecordBatch, sink: &mut Sink) -> Result<(), Failure> {
        let mut text = String::new();
        for row in to_json(batch)? {
            text.extend(match (self.is_array, std::mem::take(&mut self.is_empty)) {
                (true, true) => ["[", &row],
                (true, false) => [",\n ", &row],
                (false, _) => [&row, "\n"],
            });
        }
        sink.write_data(&text)
    }

    fn finish(&mut self, sink: &mut Sink) -> Result<(), Failure> {
        match (self.is_array, self.is_empty) {
            (true, true) => sink.write(b"[]\n"),
            (true, false) => sink.write(b"]\n"),
            (false, _) => Ok(()),
        }
    }
}

struct Markdown;

pub(super) fn markdown(schema: &Schema, sink: &mut Sink) -> Result<Box<dyn Encoder>, Failure> {
    let columns = cells::columns(schema);
    let rule: String =
        columns.iter().map(|column| if column.is_number { " ---: |" } else { " --- |" }).collect();
    sink.write_data(&format!(
        "{}|{rule}\n",
        markdown_line(columns.iter().map(|column| &column.name))
    ))?;
    Ok(Box::new(Markdown))
}

/// Formats one row of a Markdown table, and escapes whatever in a value would be read as markup.
fn markdown_line<'a>(values: impl Iterator<Item = &'a String>) -> String {
    let mut line = "|".to_owned();
    for value in values {
        line.push(' ');
        for (at, character) in value.char_indices() {
            let is_inside_word = || {
                value[..at].ends_with(char::is_alphanumeric)
                    && value[at + 1..].starts_with(char::is_alphanumeric)
            };
            match character {
                '\n' => line.push_str("<br>"),
                '_' if is_inside_word() => line.push('_'),
                '\\' | '|' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '&' | '~' => {
                    line.extend(['\\', character])
                }
                _ => line.push(character),
            }
        }
        line.push_str(" |");
    }
    line + "\n"
}

impl Encoder for Markdown {
    fn rows(&mut self, batch: &RecordBatch, sink: &mut Sink) -> Result<(), Failure> {
        let lines = cells::rows(batch, usize::MAX)?
            .into_iter()
            .map(|row| markdown_line(row.iter().map(|cell| &cell.text)));
        sink.write_data(&lines.collect::<String>())
    }
}

pub(super) fn arrow(schema: &Schema, sink: &Sink) -> Result<Box<dyn Encoder>, Failure> {
    if sink.is_terminal() {
        return Err(Failure::Usage(
            "the format arrow is binary. Send it to a file or a pipe".to_owned(),
        ));
    }
    Ok(Box::new(StreamWriter::try_new(Vec::new(), schema).map_err(Error::from)?))
}

impl Encoder for StreamWriter<Vec<u8>> {
    fn rows(&mut self, batch: &RecordBatch, sink: &mut Sink) -> Result<(), Failure> {
        // Compact string views, or Arrow IPC would write the whole Parquet pages that they point
        // into.
        let compact = |column: &ArrayRef| match column.as_string_view_opt() {
            Some(views) => Arc::new(views.gc()) as _,
            None => Arc::clone(column),
        };
        if batch.num_rows() > 0 {
            let batch =
                RecordBatch::try_new(batch.schema(), batch.columns().iter().map(compact).collect());
            batch.and_then(|batch| self.write(&batch)).map_err(Error::from)?;
        }
        sink.write(&std::mem::take(self.get_mut()))
    }

    fn finish(&mut self, sink: &mut Sink) -> Result<(), Failure> {
        StreamWriter::finish(self).map_err(Error::from)?;
        sink.write(self.get_ref())
    }
}
