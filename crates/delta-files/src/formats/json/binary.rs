//! Detects BINARY values in JSON that are ambiguous: they are read as base64, but could be
//! hexadecimal.

use std::collections::BTreeMap;

use delta_error::Result;
use delta_log::DataType;

use super::arrays::name_of_key;
use super::node::Node;
use crate::inferred_type::{NameMap, type_of};
use crate::listing::InputFile;
use crate::options::ReadOptions;
use crate::rejects::quoted;
use crate::values::BinaryFormat;

/// Tracks which BINARY columns have only values that could be hexadecimal. Maps the path of each
/// column or field to its first value, or to `None` once a value is not hexadecimal.
#[derive(Default)]
pub(crate) struct HexColumns(BTreeMap<String, Option<String>>);

fn holds_binary(data_type: &DataType) -> bool {
    match data_type {
        DataType::Struct(fields) => fields.iter().any(|field| holds_binary(field.data_type())),
        DataType::Array(element) => holds_binary(element.data_type()),
        DataType::Map(key, value) => {
            holds_binary(key.data_type()) || holds_binary(value.data_type())
        }
        _ => *data_type == DataType::Binary,
    }
}

/// Returns the type that the column `name` is to be read as, if that type contains BINARY and no
/// `binaryFormat` option says how the bytes are encoded.
fn ambiguous_binary_type<'a>(name: &str, options: &'a ReadOptions) -> Option<&'a DataType> {
    options.wanted(name).filter(|wanted| options.binary_format.is_none() && holds_binary(wanted))
}

impl HexColumns {
    /// Checks the BINARY values in the top-level `entries` of JSON records for being hexadecimal.
    /// `columns` lists the keys of those entries.
    pub(super) fn of_records<'a, T: Default>(
        entries: impl Iterator<Item = (&'a str, Node<'a>)>,
        columns: &NameMap<T>,
        options: &ReadOptions,
    ) -> Self {
        let mut found = Self::default();
        let types: Vec<_> = columns
            .iter()
            .map(|(name, _)| Some((name, ambiguous_binary_type(name, options)?)))
            .collect();
        if types.iter().any(Option::is_some) {
            for (key, node) in entries {
                if let Some((name, to)) =
                    columns.position(name_of_key(key), 0).and_then(|at| types[at])
                {
                    found.observe(node, to, name);
                }
            }
        }
        found
    }

    /// Checks the BINARY values in a CSV column's JSON cells for being hexadecimal. Does nothing
    /// unless the column has a nested type that contains BINARY and `binaryFormat` is not set.
    pub(crate) fn observe_cells<'a>(
        &mut self,
        cells: impl Iterator<Item = Option<&'a str>>,
        name: &str,
        options: &ReadOptions,
    ) {
        if let Some(to) = ambiguous_binary_type(name, options).filter(|to| **to != DataType::Binary)
        {
            for node in cells.flatten().filter_map(Node::parse) {
                self.observe(node, to, name);
            }
        }
    }

    fn observe(&mut self, node: Node, to: &DataType, path: &str) {
        match to {
            _ if !holds_binary(to) => {}
            DataType::Struct(fields) => {
                for (key, node) in node.entries().unwrap_or_default() {
                    if let Some(to) = type_of(fields, &key) {
                        self.observe(node, to, &format!("{path}.{}", key.to_lowercase()));
                    }
                }
            }
            DataType::Array(element) => {
                for node in node.elements().unwrap_or_default() {
                    self.observe(node, element.data_type(), path);
                }
            }
            DataType::Map(keys, values) => {
                for (key, node) in node.entries().unwrap_or_default() {
                    if *keys.data_type() == DataType::Binary {
                        self.observe_text(&key, path);
                    }
                    self.observe(node, values.data_type(), path);
                }
            }
            _ => {
                if let Some(text) = node.unless_null().and_then(Node::text) {
                    self.observe_text(&text, path);
                }
            }
        }
    }

    fn observe_text(&mut self, text: &str, path: &str) {
        if text.trim().is_empty() || self.0.get(path).is_some_and(Option::is_none) {
            return;
        }
        if BinaryFormat::Hex.decode(text).is_none() {
            self.0.insert(path.to_owned(), None);
        } else if !self.0.contains_key(path) {
            self.0.insert(path.to_owned(), Some(quoted(text)));
        }
    }

    pub(crate) fn merge(&mut self, later: Self) {
        for (path, example) in later.0 {
            if example.is_none() || !self.0.contains_key(&path) {
                self.0.insert(path, example);
            }
        }
    }

    /// Fails if all values of a BINARY column in the file are valid hexadecimal, since decoding
    /// them as base64, the default for JSON, could silently give wrong bytes.
    pub(crate) fn check(&self, file: &InputFile) -> Result<()> {
        match self.0.iter().find_map(|(path, example)| Some((path, example.as_ref()?))) {
            Some((path, example)) => Err(file.error(format!(
                "BINARY in JSON is base64, but all of `{path}` could be hexadecimal, such as {example}. Give binaryFormat => 'base64' or binaryFormat => 'hex'"
            ))),
            None => Ok(()),
        }
    }
}
