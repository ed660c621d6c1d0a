//! Builds a column of any type from JSON values.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, MapArray, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field, Fields};
use delta_error::{Error, Result};
use delta_spark::text::is_variant;

use super::node::{Entries, Node};
use crate::inferred_type::NameMap;
use crate::options::ReadOptions;
use crate::rejects::Rejects;
use crate::values::{BinaryFormat, DecimalMark, Style, parse_column};

/// The index of a row, and a JSON value within that row, or `None` for null.
pub(super) type Cell<'a> = (usize, Option<Node<'a>>);

pub(super) struct Builder<'a> {
    pub options: &'a ReadOptions,
    pub rejects: &'a mut Rejects,
}

/// Returns the column name for a JSON key. The empty key becomes `_blank`, since a column needs a
/// name.
pub(super) fn name_of_key(key: &str) -> &str {
    if key.is_empty() { "_blank" } else { key }
}

impl Builder<'_> {
    pub(super) fn column(&mut self, cells: &[Cell], field: &Field, path: &str) -> Result<ArrayRef> {
        let to = field.data_type();
        let binary = self.options.binary_format.unwrap_or(BinaryFormat::Base64);
        Ok(match to {
            _ if is_variant(field) => {
                return Err(Error::unsupported(format!("reading `{path}` from a file as VARIANT"))
                    .with_advice("Read it as STRING"));
            }
            DataType::Struct(fields) => {
                let objects = self.parts(cells, path, to, Node::entries);
                let nulls = objects.iter().map(|(_, entries)| entries.is_some()).collect();
                let columns = self.members(objects, fields, &format!("{path}."), None)?;
                Arc::new(StructArray::try_new_with_length(
                    fields.clone(),
                    columns,
                    Some(nulls),
                    cells.len(),
                )?)
            }
            DataType::List(element) => {
                let lists = self.parts(cells, path, to, Node::elements);
                let (offsets, nulls, elements) = flattened(lists);
                let elements: Vec<_> =
                    elements.into_iter().map(|(row, node)| (row, node.unless_null())).collect();
                Arc::new(ListArray::try_new(
                    Arc::clone(element),
                    offsets,
                    self.column(&elements, element, path)?,
                    Some(nulls),
                )?)
            }
            DataType::Map(entries, _) if let DataType::Struct(pair) = entries.data_type() => {
                let key_type = pair[0].data_type();
                let key_style = Style { binary, ..Style::default() };
                // Reject the whole map if a key repeats or does not fit the key type.
                let sound_entries = |node| {
                    let entries = Node::entries(node)?;
                    let mut fits = true;
                    let mut seen = HashSet::new();
                    let keys = parse_column(
                        entries.iter().map(|(key, _)| Some(&**key)),
                        key_type,
                        key_style,
                        &mut |_| fits = false,
                    );
                    fits &= keys.ok()?.null_count() == 0
                        && entries.iter().all(|(key, _)| seen.insert(key.clone()));
                    fits.then_some(entries)
                };
                let (offsets, nulls, all) = flattened(self.parts(cells, path, to, sound_entries));
                let keys = parse_column(
                    all.iter().map(|(_, (key, _))| Some(&**key)),
                    key_type,
                    key_style,
                    &mut |_| {},
                )?;
                let values: Vec<_> =
                    all.iter().map(|(row, (_, node))| (*row, node.unless_null())).collect();
                let pairs = StructArray::try_new(
                    pair.clone(),
                    vec![keys, self.column(&values, &pair[1], path)?],
                    None,
                )?;
                Arc::new(MapArray::try_new(
                    Arc::clone(entries),
                    offsets,
                    pairs,
                    Some(nulls),
                    false,
                )?)
            }
            _ => {
                let texts: Vec<(_, Option<Cow<str>>)> = self.parts(cells, path, to, Node::text);
                let column = path.split('.').next().unwrap_or_default();
                let style =
                    Style { mark: DecimalMark::Point, binary, ..self.options.style(column) };
                let mut reject = |at: usize| {
                    self.rejects.add_mismatch(
                        texts[at].0,
                        path,
                        texts[at].1.as_deref().unwrap_or_default(),
                        to,
                    )
                };
                parse_column(texts.iter().map(|(_, text)| text.as_deref()), to, style, &mut reject)?
            }
        })
    }

    /// Extracts each cell's content with `take`, and rejects the values for which `take` returns
    /// `None`.
    fn parts<'a, T>(
        &mut self,
        cells: &[Cell<'a>],
        path: &str,
        to: &DataType,
        take: impl Fn(Node<'a>) -> Option<T>,
    ) -> Vec<(usize, Option<T>)> {
        let part = |(row, node): &Cell<'a>| {
            let part = node.and_then(&take);
            if let Some(node) = node.filter(|_| part.is_none()) {
                self.rejects.add_mismatch(*row, path, &node.text().unwrap_or(node.0.into()), to);
            }
            (*row, part)
        };
        cells.iter().map(part).collect()
    }

    /// Builds one array for each of `fields` from the entries of `objects`. Values of other keys go
    /// to the rescued data column if there is one, unless `known` lists the key as a table column
    /// that is merely not projected.
    pub(super) fn members(
        &mut self,
        objects: Vec<(usize, Option<Entries>)>,
        fields: &Fields,
        prefix: &str,
        known: Option<&NameMap<()>>,
    ) -> Result<Vec<ArrayRef>> {
        let names: NameMap<()> = fields.iter().map(|field| field.name().as_str()).collect();
        let mut columns =
            vec![objects.iter().map(|(row, _)| (*row, None)).collect::<Vec<Cell>>(); fields.len()];
        for (at, (row, entries)) in objects.into_iter().enumerate() {
            for (guess, (key, node)) in entries.into_iter().flatten().enumerate() {
                let name = name_of_key(&key);
                let Some(node) = node.unless_null() else { continue };
                let path = || format!("{prefix}{name}");
                let text = || node.text().unwrap_or(node.0.into());
                match names.position(name, guess).map(|position| &mut columns[position][at].1) {
                    Some(cell @ None) => *cell = Some(node),
                    Some(_) => self.rejects.add(row, &path(), &text(), || {
                        format!("the key `{}` is there twice, and names ignore case. Keep the second value with `rescuedDataColumn`", path())
                    }),
                    None if self.rejects.are_kept() && known.is_none_or(|known| !known.has(name)) => {
                        self.rejects.add_unwanted(row, &path(), &text());
                    }
                    None => {}
                }
            }
        }
        let columns = columns.iter().zip(fields);
        columns
            .map(|(cells, field)| self.column(cells, field, &format!("{prefix}{}", field.name())))
            .collect()
    }
}

fn flattened<T>(
    lists: Vec<(usize, Option<Vec<T>>)>,
) -> (OffsetBuffer<i32>, NullBuffer, Vec<(usize, T)>) {
    let offsets =
        OffsetBuffer::from_lengths(lists.iter().map(|(_, list)| list.as_ref().map_or(0, Vec::len)));
    let nulls = lists.iter().map(|(_, list)| list.is_some()).collect();
    let items = lists
        .into_iter()
        .flat_map(|(row, list)| list.into_iter().flatten().map(move |item| (row, item)));
    (offsets, nulls, items.collect())
}
