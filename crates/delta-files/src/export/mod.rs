//! COPY TO: writes a query result to one file, atomically.

mod target;

use std::borrow::Cow;
use std::io::Write;
use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Schema, SchemaRef};
use delta_error::{Error, ErrorClass, Result, counted};
use delta_exec::Memory;
use delta_log::{Replacement, same_name};
use delta_spark::text::{Delimited, is_variant, to_json, to_json_values, to_text};
use delta_spark::try_cast;
use delta_syntax::FileFormat;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use crate::context::FileContext;
use crate::formats::parquet::conform;
use crate::listing::{extension_of, format_of};
use crate::options::{character, flag, known_option};
use crate::{compression, formulas};

const OPTIONS: [&str; 7] =
    ["array", "bom", "delimiter", "escapeFormulas", "format", "header", "sep"];

/// A Parquet row group is not closed to save memory before it has this size.
const MIN_ROW_GROUP_BYTES: usize = 4 << 20;

/// The destination and format options of a COPY TO statement.
pub struct Export {
    path: String,
    format: FileFormat,
    lines: Delimited,
    has_header: bool,
    has_bom: bool,
    escapes_formulas: bool,
    is_array: bool,
}

impl Export {
    /// Parses the options of an export to `path`. Without the option `format`, the file extension
    /// determines the format.
    ///
    /// # Errors
    ///
    /// Fails if the format cannot be determined, or an option is unknown or invalid for the format.
    pub fn new(path: &str, options: &[(String, String)]) -> Result<Self> {
        let options =
            options.iter().map(|(key, value)| Ok((known_option(key, &OPTIONS)?, value.as_str())));
        let options = options.collect::<Result<Vec<_>>>()?;
        let named = options.iter().find(|(key, _)| *key == "format").map(|(_, name)| *name);
        let format = named.map(FileFormat::of_plain_files).transpose()?.or(format_of(path)).ok_or_else(|| {
            Error::invalid(format!("the format of `{path}` cannot be told from the name. Add (FORMAT csv), json or parquet"))
        })?;
        let is_tab_name = matches!(extension_of(path).as_deref(), Some("tsv" | "tab"));
        let is_tsv = named.map_or(is_tab_name, |name| name.eq_ignore_ascii_case("tsv"));
        let mut export = Self {
            path: path.to_owned(),
            format,
            lines: Delimited::new(if is_tsv { '\t' } else { ',' }),
            has_header: true,
            has_bom: false,
            escapes_formulas: true,
            is_array: false,
        };
        for (key, value) in options {
            match (key, format) {
                ("format", _) => {}
                ("array", FileFormat::Json) => export.is_array = flag(key, value)?,
                ("bom", FileFormat::Csv) => export.has_bom = flag(key, value)?,
                ("escapeFormulas", FileFormat::Csv) => export.escapes_formulas = flag(key, value)?,
                ("header", FileFormat::Csv) => export.has_header = flag(key, value)?,
                ("sep" | "delimiter", FileFormat::Csv) if value != "\"" => {
                    export.lines = Delimited::new(character(key, value)?.into())
                }
                _ => {
                    return Err(Error::new(
                        ErrorClass::InvalidOptions,
                        format!("the option `{key}` cannot be '{value}' for {format} files"),
                    )
                    .about(key));
                }
            }
        }
        Ok(Self { lines: export.lines.quoting_all_separators(), ..export })
    }

    fn failed(&self, error: impl std::fmt::Display) -> Error {
        Error::new(ErrorClass::StorageError, format!("cannot write `{}`: {error}", self.path))
    }

    /// Writes `rows` to the file and returns the number of rows. An existing file is replaced only
    /// once the new file is complete. The open row group of a Parquet file counts towards `memory`.
    ///
    /// # Errors
    ///
    /// Fails if two columns have the same name, the path is not a file or lies inside a Delta
    /// table, `rows` yields an error, or the file cannot be written.
    pub async fn write(
        &self,
        context: &FileContext,
        schema: &SchemaRef,
        rows: BoxStream<'_, Result<RecordBatch>>,
        memory: Memory,
    ) -> Result<u64> {
        let fields = schema.fields();
        let repeated = fields.iter().enumerate().find(|(at, field)| {
            fields[..*at].iter().any(|other| same_name(other.name(), field.name()))
        });
        if let Some((_, field)) = repeated {
            return Err(Error::new(
                ErrorClass::ColumnAlreadyExists,
                format!("the column `{}` is there twice. Rename one with AS", field.name()),
            )
            .about(field.name()));
        }
        let location = target::locate(&context.storage, &self.path).await?;
        let mut upload = location.start_replacement().map_err(|error| self.failed(error))?;
        let count = self.send(context, schema, rows, &mut upload, &memory).await?;
        let _finishing = context.storage.progress().begin_commit()?;
        upload.finish().await.map_err(|error| self.failed(error))?;
        Ok(count)
    }

    async fn send(
        &self,
        context: &FileContext,
        schema: &SchemaRef,
        mut rows: BoxStream<'_, Result<RecordBatch>>,
        upload: &mut Replacement,
        memory: &Memory,
    ) -> Result<u64> {
        let schema = in_utc(schema);
        let mut output = Output::new(self, &schema).map_err(|error| self.failed(error))?;
        let mut count = 0;
        let mut marks = 0;
        let mut text = self.start(&schema, &mut marks);
        while let Some(batch) = rows.try_next().await? {
            let columns = batch.columns().iter().zip(schema.fields()).map(|(values, field)| {
                if values.data_type() == field.data_type() {
                    Ok(Arc::clone(values))
                } else {
                    conform(values, field, field.data_type(), &|values, _, to| {
                        try_cast(values, to, false)
                    })
                }
            });
            let batch = RecordBatch::try_new(Arc::clone(&schema), columns.collect::<Result<_>>()?)?;
            match self.format {
                FileFormat::Csv => self.csv(context, &batch, &mut text, &mut marks)?,
                FileFormat::Json => self.json(&batch, count, &mut text)?,
                _ => {}
            }
            count += batch.num_rows() as u64;
            let bytes = output
                .write(&batch, &std::mem::take(&mut text), memory)
                .map_err(|error| self.failed(error))?;
            upload.write(bytes.into()).await.map_err(|error| self.failed(error))?;
        }
        text += if self.is_array { "\n]\n" } else { "" };
        let bytes = output.finish(&text).map_err(|error| self.failed(error))?;
        upload.write(bytes.into()).await.map_err(|error| self.failed(error))?;
        if marks > 0 {
            context.notices.add(format!(
                "Put ' before {} that a spreadsheet would run as a formula (escapeFormulas false does not).",
                counted(marks, "cell")
            ));
        }
        Ok(count)
    }

    /// Escapes `text` if a spreadsheet would run it as a formula, and counts escaped cells in
    /// `marks`.
    fn escape_formula<'a>(&self, text: &'a str, marks: &mut u64) -> Cow<'a, str> {
        let marked = self.escapes_formulas.then(|| formulas::marked(text)).flatten();
        *marks += u64::from(marked.is_some());
        marked.map_or(text.into(), Cow::Owned)
    }

    /// Returns the text before the first row: a byte-order mark, a CSV header or a JSON `[`.
    fn start(&self, schema: &Schema, marks: &mut u64) -> String {
        let mut text = if self.has_bom {
            "\u{feff}"
        } else if self.is_array {
            "["
        } else {
            ""
        }
        .to_owned();
        if self.format == FileFormat::Csv && self.has_header {
            let names: Vec<_> = schema
                .fields()
                .iter()
                .map(|field| self.escape_formula(field.name(), marks))
                .collect();
            self.lines.line(names.iter().map(|name| Some(&**name)), &mut text);
        }
        text
    }

    fn json(&self, batch: &RecordBatch, before: u64, text: &mut String) -> Result<()> {
        for (row, number) in to_json(batch)?.iter().zip(before..) {
            text.extend(match (self.is_array, number) {
                (true, 0) => ["\n", row],
                (true, _) => [",\n", row],
                (false, _) => [row, "\n"],
            });
        }
        Ok(())
    }

    fn csv(
        &self,
        context: &FileContext,
        batch: &RecordBatch,
        text: &mut String,
        marks: &mut u64,
    ) -> Result<()> {
        let fields = batch.schema_ref().fields();
        let columns = batch.columns().iter().zip(fields).map(|(values, field)| {
            Ok(match values.data_type() {
                DataType::Timestamp(_, Some(_)) => {
                    arrow::compute::cast(values, &DataType::Utf8)?.as_string::<i32>().clone()
                }
                nested if nested.is_nested() && !is_variant(field) => {
                    to_json_values(values, field)?
                        .into_iter()
                        .enumerate()
                        .map(|(row, json)| values.is_valid(row).then_some(json))
                        .collect()
                }
                other if self.escapes_formulas && !other.is_numeric() => to_text(values, field)?
                    .iter()
                    .map(|cell| Some(self.escape_formula(cell?, marks)))
                    .collect(),
                _ => to_text(values, field)?,
            })
        });
        let columns = columns.collect::<Result<Vec<StringArray>>>()?;
        // A row of only NULLs would look like an empty line, which readers skip. So write `""` in
        // one column that is neither string nor binary, where it is also read as NULL.
        let stand_in = fields
            .iter()
            .position(|field| !field.data_type().is_string() && !field.data_type().is_binary());
        for row in 0..batch.num_rows() {
            let is_empty = columns.iter().all(|column| column.is_null(row));
            if is_empty && stand_in.is_none() {
                context.notices.add(
                    "Some rows have only NULL. Read them back with skipEmptyRows => false."
                        .to_owned(),
                );
            }
            let cells = columns.iter().enumerate().map(|(index, column)| {
                column
                    .is_valid(row)
                    .then(|| column.value(row))
                    .or((is_empty && Some(index) == stand_in).then_some(""))
            });
            self.lines.line(cells, text);
        }
        Ok(())
    }
}

/// Returns the schema with its zoned timestamps in UTC. Exports avoid local time because it can be
/// ambiguous, and a zone's offset can have seconds, which ISO 8601 cannot express.
fn in_utc(schema: &Schema) -> SchemaRef {
    let fields = schema.fields().iter().map(|field| {
        delta_log::Field::from_arrow(field)
            .map_or_else(|_| Arc::clone(field), |stored| Arc::new(stored.to_arrow("UTC")))
    });
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

/// Encodes or compresses into an in-memory buffer, which is drained after each write.
enum Output {
    Plain,
    Gzip(flate2::write::GzEncoder<Vec<u8>>),
    Zstd(zstd::Encoder<'static, Vec<u8>>),
    Parquet(Box<ArrowWriter<Vec<u8>>>),
}

impl Output {
    fn new(export: &Export, schema: &SchemaRef) -> std::io::Result<Self> {
        Ok(match (compression::split_suffix(&export.path).1, export.format) {
            (Some(_), FileFormat::Parquet) => {
                return Err(std::io::Error::other(
                    "Parquet is compressed inside. End its name in .parquet",
                ));
            }
            (Some("gz"), _) => Self::Gzip(flate2::write::GzEncoder::new(
                Vec::new(),
                flate2::Compression::default(),
            )),
            (Some("zst" | "zstd"), _) => Self::Zstd(zstd::Encoder::new(Vec::new(), 0)?),
            (Some(suffix), FileFormat::Csv | FileFormat::Json) => {
                return Err(std::io::Error::other(format!(
                    "an export cannot be compressed as .{suffix}. End its name in .gz or .zst"
                )));
            }
            (None, FileFormat::Parquet) => {
                let properties = WriterProperties::builder()
                    .set_compression(Compression::SNAPPY)
                    .set_max_row_group_bytes(Some(128 << 20));
                let options = ArrowWriterOptions::new()
                    .with_properties(properties.build())
                    .with_skip_arrow_metadata(true);
                Self::Parquet(Box::new(ArrowWriter::try_new_with_options(
                    Vec::new(),
                    Arc::clone(schema),
                    options,
                )?))
            }
            _ => Self::Plain,
        })
    }

    /// Encodes `batch` for Parquet, or `text` for the other formats, and returns the bytes that are
    /// ready to upload.
    fn write(
        &mut self,
        batch: &RecordBatch,
        text: &str,
        memory: &Memory,
    ) -> std::io::Result<Vec<u8>> {
        Ok(std::mem::take(match self {
            Self::Plain => return Ok(text.into()),
            Self::Gzip(encoder) => {
                encoder.write_all(text.as_bytes()).map(|()| encoder.get_mut())?
            }
            Self::Zstd(encoder) => {
                encoder.write_all(text.as_bytes()).map(|()| encoder.get_mut())?
            }
            Self::Parquet(writer) => {
                writer.write(batch)?;
                // A row group is copied once more when it is closed.
                let bytes = writer.memory_size() + writer.in_progress_size();
                if !memory.try_resize(bytes) && writer.in_progress_size() >= MIN_ROW_GROUP_BYTES {
                    writer.flush()?;
                }
                writer.inner_mut()
            }
        }))
    }

    fn finish(self, text: &str) -> std::io::Result<Vec<u8>> {
        match self {
            Self::Plain => Ok(text.into()),
            Self::Gzip(mut encoder) => {
                encoder.write_all(text.as_bytes()).and_then(|()| encoder.finish())
            }
            Self::Zstd(mut encoder) => {
                encoder.write_all(text.as_bytes()).and_then(|()| encoder.finish())
            }
            Self::Parquet(writer) => Ok(writer.into_inner()?),
        }
    }
}
