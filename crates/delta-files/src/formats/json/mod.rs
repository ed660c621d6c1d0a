//! Infers the schema of JSON files and decodes them. A file is a sequence of objects or one array
//! of objects.

mod arrays;
mod binary;
mod framing;
mod node;
mod non_finite;

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::Field;
use delta_error::Result;
use futures::{Stream, StreamExt, TryStreamExt};
use serde_json::value::RawValue;

use crate::chunks::{Chunk, Chunker, Fault, blocking, in_parallel};
use crate::formats::inference::{FileSchema, Layout, MAX_COLUMNS, SchemaInferrer};
use crate::formats::request::{Decoded, Request};
use crate::inferred_type::{InferredType, NameMap};
use crate::listing::InputFile;
use crate::options::ReadOptions;
use crate::rejects::Rejects;
use crate::values::{DecimalMark, Digits, Number, boolean};
use arrays::{Builder, name_of_key};
use node::{Entries, Node};

pub(crate) use binary::HexColumns;

/// An object with more distinct keys than this is read as a string of JSON instead of a struct.
const MAX_FIELDS: usize = 1_000;

/// The limit on rows times columns in a batch. Without it, a chunk of sparse records with many
/// columns could take too much memory.
const CELLS_IN_A_BATCH: usize = 1 << 20;

/// Parses a chunk into the byte offset and the entries of each record. A record that is not an
/// object gets the single key `value`.
fn records<'a>(chunk: &Chunk, text: &'a str) -> Result<Vec<(usize, Entries<'a>)>> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    let mut records = Vec::new();
    while let Some(value) = values.next() {
        let node = Node(
            value
                .map_err(|error| {
                    let start = text
                        .split_inclusive('\n')
                        .take(error.line().saturating_sub(1))
                        .map(str::len)
                        .sum();
                    let message = error.to_string();
                    let cause = message
                        .split(" at line ")
                        .next()
                        .unwrap_or_default()
                        .replace("EOF", "the file ends");
                    chunk.error(text, Fault(start, format!("this is not valid JSON: {cause}")))
                })?
                .get(),
        );
        let entries = node.entries().unwrap_or_else(|| vec![("value".into(), node)]);
        records.push((values.byte_offset() - node.0.len(), entries));
    }
    Ok(records)
}

fn observe_entries(members: &mut NameMap<InferredType>, entries: &Entries, options: &ReadOptions) {
    for (guess, (key, node)) in entries.iter().enumerate() {
        observe(members.entry(name_of_key(key), guess), *node, options);
    }
}

fn observe(inferred_type: &mut InferredType, node: Node, options: &ReadOptions) {
    if *inferred_type == InferredType::Text || node.unless_null().is_none() {
        return;
    }
    let found = if let Some(entries) = node.entries() {
        let _ = inferred_type.merge(&InferredType::Object(NameMap::default()));
        let InferredType::Object(members) = inferred_type else { return };
        observe_entries(members, &entries, options);
        if members.len() <= MAX_FIELDS { InferredType::Unknown } else { InferredType::Text }
    } else if let Some(elements) = node.elements() {
        let _ = inferred_type.merge(&InferredType::Array(Box::default()));
        let InferredType::Array(element) = inferred_type else { return };
        return elements.into_iter().for_each(|node| observe(element, node, options));
    } else {
        let text = node.text().unwrap_or_default();
        let number = || {
            Number::parse(&text, DecimalMark::Point)
                .map(|number| InferredType::Number(Digits::of(&number)))
        };
        let scalar = if !node.is_string() {
            boolean(&text).map(|_| InferredType::Boolean).or_else(number)
        } else if ["NaN", "Infinity", "-Infinity"].contains(&&*text) {
            // These strings count as numbers, because JSON has no other way to write NaN and
            // infinity.
            number()
        } else {
            match options.patterns.iter().find_map(|pattern| pattern.parse(&text)) {
                Some(time) => Some(InferredType::of_time(&time)),
                None => Some(InferredType::of_string(&text)),
            }
        };
        scalar.unwrap_or(InferredType::Text)
    };
    // This merge cannot fail: only types from Parquet schemas can conflict.
    let _ = inferred_type.merge(&found);
}

/// Turns objects with more than `MAX_FIELDS` keys into text. Needed after merging, because chunks
/// that each stay within the limit may exceed it together.
pub(crate) fn limit_fields(inferred_type: &mut InferredType) {
    match inferred_type {
        InferredType::Object(members) if members.len() > MAX_FIELDS => {
            *inferred_type = InferredType::Text
        }
        InferredType::Object(members) => members.values_mut().for_each(limit_fields),
        InferredType::Array(element) => limit_fields(element),
        _ => {}
    }
}

/// Returns the file's records as a stream of chunks. Blocks while opening the file.
pub(crate) fn chunks(
    file: &InputFile,
    options: &ReadOptions,
) -> Result<impl Stream<Item = Result<Chunk>> + Send + use<>> {
    let chunker = Chunker::open(file, options.encoding)?;
    Ok(if options.drops_malformed {
        chunker.into_stream(framing::WellFormedLines).left_stream()
    } else {
        chunker.into_stream(framing::Records::default()).right_stream()
    })
}

/// What schema inference has collected from one or more chunks.
#[derive(Default)]
struct Content {
    columns: NameMap<InferredType>,
    rows: u64,
    hex: HexColumns,
    /// The lowercase names of the columns in which at least one value is a number.
    with_numbers: HashSet<String>,
}

fn content(chunk: &Chunk, options: &ReadOptions) -> Result<Content> {
    let text = non_finite::quote(chunk.text()?);
    let records = records(chunk, &text)?;
    let mut columns = NameMap::default();
    records.iter().for_each(|(_, entries)| observe_entries(&mut columns, entries, options));
    let entries = || records.iter().flat_map(|(_, entries)| entries.iter().enumerate());
    let mut has_number = vec![false; columns.len()];
    for (guess, (key, _)) in entries().filter(|(_, (_, node))| node.is_number()) {
        if let Some(position) = columns.position(name_of_key(key), guess) {
            has_number[position] = true;
        }
    }
    let with_numbers = columns.iter().zip(has_number).filter(|(_, has_number)| *has_number);
    let with_numbers = with_numbers.map(|((name, _), _)| name.to_lowercase()).collect();
    let hex = HexColumns::of_records(
        entries().map(|(_, (key, node))| (&**key, *node)),
        &columns,
        options,
    );
    Ok(Content { columns, rows: records.len() as u64, hex, with_numbers })
}

pub(crate) async fn infer_schema(
    file: &InputFile,
    inferrer: &SchemaInferrer,
) -> Result<FileSchema> {
    let own = file.clone();
    let options = Arc::clone(&inferrer.options);
    let chunks = blocking(move || chunks(&own, &options)).await?.take(inferrer.max_chunks);
    let options = Arc::clone(&inferrer.options);
    let parts = in_parallel(chunks, inferrer.threads, move |chunk| content(&chunk, &options));
    let mut parts = std::pin::pin!(parts);
    let Content { mut columns, mut rows, mut hex, mut with_numbers } = Content::default();
    while let Some(part) = parts.try_next().await? {
        let _ = columns.merge(&part.columns);
        columns.values_mut().for_each(limit_fields);
        rows += part.rows;
        hex.merge(part.hex);
        with_numbers.extend(part.with_numbers);
        if columns.len() > MAX_COLUMNS {
            return Err(file.error(format!(
                "its records have more than {MAX_COLUMNS} different keys, the limit"
            )));
        }
    }
    if inferrer.reads_whole_files() {
        hex.check(file)?;
    }
    let mixed = columns.iter().filter(|(name, inferred_type)| {
        **inferred_type == InferredType::Text
            && with_numbers.contains(&name.to_lowercase())
            && inferrer.options.wanted(name).is_none()
    });
    let findings = mixed
        .map(|(name, _)| format!("`{name}` is text, since not all of its values are numbers"))
        .collect();
    Ok(FileSchema { columns, rows, findings, layout: Arc::new(Layout::Json) })
}

pub(crate) fn decode(chunk: &Chunk, request: &Request) -> Result<Vec<Decoded>> {
    let text = non_finite::quote(chunk.text()?);
    let options = &request.options;

    let mut records = records(chunk, &text)?.into_iter().peekable();
    let mut batches = Vec::new();
    while records.peek().is_some() {
        let some =
            records.by_ref().take(CELLS_IN_A_BATCH / request.fields.len().max(1)).enumerate();
        let (starts, objects): (Vec<_>, _) =
            some.map(|(row, (start, entries))| (start, (row, Some(entries)))).unzip();
        let mut rejects = Rejects::new(options.tolerates_mismatches());
        let columns = Builder { options, rejects: &mut rejects }.members(
            objects,
            &request.fields,
            "",
            Some(&request.known),
        )?;
        let malformed = std::mem::take(&mut rejects.malformed);
        let rescued = rejects.finish(starts.len(), &chunk.file);
        let rescued =
            rescued.map_err(|(row, problem)| chunk.error(&*text, Fault(starts[row], problem)))?;
        let columns = columns.into_iter().map(Some).collect();
        batches
            .push(Decoded { columns, rows: starts.len(), rescued }.without(&malformed, options)?);
    }
    Ok(batches)
}

/// Builds an array of a nested type from the cells of a CSV column, which hold JSON.
pub(crate) fn parse_cells<'a>(
    texts: impl Iterator<Item = Option<&'a str>>,
    field: &Field,
    options: &ReadOptions,
    rejects: &mut Rejects,
) -> Result<ArrayRef> {
    let texts: Vec<_> = texts.map(|text| text.map(non_finite::quote)).collect();
    let cells = texts.iter().enumerate().map(|(row, text)| {
        let text = text.as_deref().filter(|text| !text.trim().is_empty());
        let node = text.and_then(Node::parse);
        if let Some(text) = text.filter(|_| node.is_none()) {
            rejects.add_mismatch(row, field.name(), text, field.data_type());
        }
        (row, node.and_then(Node::unless_null))
    });
    let cells: Vec<_> = cells.collect();
    Builder { options, rejects }.column(&cells, field, field.name())
}
