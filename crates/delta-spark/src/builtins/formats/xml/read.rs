//! `from_xml`.
//!
//! It walks the nodes with one cursor, as Spark does. After a value that does not fit its type, the
//! cursor is left before that value, so the value's end tag ends the struct around it.

use std::fmt::Write;

use arrow::array::ArrayRef;
use delta_error::Result;
use delta_log::same_name;

use super::document::{Document, Node, NodeKind};
use crate::builtins::formats::options::Options;
use crate::builtins::formats::parsing::{self, Times, trim_end, trim_start};
use crate::builtins::formats::records::{
    Mode, Outcome, check_keys, check_parts, check_struct, take_schema,
};
use crate::convert::column::{Column, Scalar};
use crate::expression::Batch;
use crate::registry::Call;
use crate::types::{StructField, Type};

pub(super) fn prepare(call: &mut Call) -> Result<Type> {
    let ty = take_schema(call, 1)?;
    check_struct(call.name, &ty)?;
    check_keys(call.name, &ty)?;
    check_parts(call.name, &ty, |part| match part {
        Type::Array(inner) | Type::Map(_, inner) => matches!(**inner, Type::Array(_)),
        Type::Variant | Type::CalendarInterval | Type::Null => true,
        _ => part.is_ansi_interval(),
    })?;
    let options = Options::prepare(call)?;
    Mode::new(&options, &ty)?;
    Rules::new(&options, Times::of(&options, &ty)?)?;
    Ok(ty)
}

pub(super) fn from_xml(batch: &Batch) -> Result<ArrayRef> {
    let options = Options::of(batch)?;
    let mode = Mode::new(&options, batch.result_type())?;
    let rules = Rules::new(&options, Times::of(&options, batch.result_type())?)?;
    mode.read_all(batch, &batch.texts(0)?, |text, column| {
        let document = Document::parse(text);
        let outcome = document.element().and_then(|element| {
            let mut cursor = Cursor { rules: &rules, document: &document, at: element + 1 };
            cursor.structure(Some(element), column)
        });
        rules.times.checked(Ok(outcome.unwrap_or(Outcome::Failed)))
    })
}

/// How the options map nodes to fields and values.
pub(super) struct Rules<'a> {
    attribute_prefix: &'a str,
    pub value_tag: &'a str,
    wildcard: &'a str,
    null: Option<&'a str>,
    excludes_attributes: bool,
    ignores_namespaces: bool,
    trims: bool,
    pub times: Times,
}

impl<'a> Rules<'a> {
    pub(super) fn new(options: &'a Options, times: Times) -> Result<Self> {
        Ok(Self {
            attribute_prefix: options.text("attributePrefix", "_"),
            value_tag: options.text("valueTag", "_VALUE"),
            wildcard: options.text("wildcardColName", "xs_any"),
            null: options.get("nullValue"),
            excludes_attributes: options.flag("excludeAttribute", false)?,
            ignores_namespaces: options.flag("ignoreNamespace", false)?,
            trims: options.flag("ignoreSurroundingSpaces", true)?,
            times: times.with_strict_dates(options)?,
        })
    }

    pub(super) fn name<'n>(&self, node: &'n Node) -> &'n str {
        if self.ignores_namespaces { node.local_name() } else { &node.name }
    }

    /// Returns the field's name and the text of each of an element's attributes.
    pub(super) fn attributes<'d>(
        &self,
        document: &'d Document,
        element: usize,
    ) -> Vec<(String, &'d str)> {
        let kept = document.attributes(element).filter(|_| !self.excludes_attributes);
        let nodes = kept.map(|index| &document.nodes[index]);
        nodes
            .map(|node| ([self.attribute_prefix, self.name(node)].concat(), &*node.value))
            .collect()
    }

    pub(super) fn trim<'t>(&self, text: &'t str) -> &'t str {
        if self.trims { trim_end(trim_start(text)) } else { text }
    }

    /// Pushes a text as a value of the column's type, if it is one.
    fn push(&self, text: &str, column: &mut Column) -> Option<()> {
        let text = self.trim(text);
        let ty = column.ty();
        let bytes;
        column.push(match ty {
            _ if self.null == Some(text) => Scalar::Null,
            Type::String | Type::Collated(_) => Scalar::Bytes(text.as_bytes()),
            Type::Binary => {
                let digits = text.strip_prefix('[').unwrap_or(text);
                let digits = digits.strip_suffix(']').unwrap_or(digits);
                let pairs = digits.split(' ').filter(|_| !digits.is_empty());
                let byte =
                    |pair: &str| u8::from_str_radix(pair, 16).ok().filter(|_| pair.len() == 2);
                bytes = pairs.map(byte).collect::<Option<Vec<_>>>()?;
                Scalar::Bytes(&bytes)
            }
            Type::Boolean if matches!(text, "0" | "1") => Scalar::Integer((text == "1").into()),
            Type::Boolean => Scalar::Integer(parsing::boolean(text)?.into()),
            Type::Decimal(precision, scale) => parsing::decimal(text, *precision, *scale)?,
            _ if ty.is_integral() => Scalar::Integer(parsing::integer(text, ty)?),
            _ if ty.is_floating() => {
                Scalar::Float(parsing::float(text, ty).or_else(|| leading_number(text, ty))?)
            }
            _ if ty.is_datetime() => Scalar::Integer(self.times.parse(text, ty)?),
            _ => return None,
        });
        Some(())
    }
}

/// Parses the number at the start of a text, in which commas may group digits.
fn leading_number(text: &str, ty: &Type) -> Option<f64> {
    let mut has_point = false;
    let kept = text.char_indices().take_while(|(at, next)| match next {
        '+' | '-' => *at == 0,
        ',' => !has_point,
        '.' => !std::mem::replace(&mut has_point, true),
        _ => next.is_ascii_digit(),
    });
    let number: String = kept.map(|(_, next)| next).filter(|next| *next != ',').collect();
    parsing::plain_float(&number, ty)
}

/// Where a map's value is.
#[derive(Clone, Copy)]
enum Source<'a> {
    Text(&'a str),
    /// The index of an element.
    Element(usize),
}

/// A place in a document. Its methods return `None` for what is malformed or does not fit.
struct Cursor<'a> {
    rules: &'a Rules<'a>,
    document: &'a Document,
    at: usize,
}

impl<'a> Cursor<'a> {
    /// Moves to the next tag or text, and returns it.
    fn peek(&mut self) -> Option<&'a Node> {
        loop {
            let node = self.document.nodes.get(self.at)?;
            if matches!(node.kind, NodeKind::Element | NodeKind::Text | NodeKind::Close) {
                return Some(node);
            }
            self.at += 1;
        }
    }

    fn advance(&mut self) -> Option<&'a Node> {
        self.peek().inspect(|_| self.at += 1)
    }

    fn attributes(&self, element: Option<usize>) -> Vec<(String, &'a str)> {
        element.map_or_else(Vec::new, |element| self.rules.attributes(self.document, element))
    }

    /// Reads up to an end tag as a struct, with the attributes of `element`.
    fn structure(&mut self, element: Option<usize>, column: &mut Column) -> Option<Outcome> {
        let Type::Struct(fields) = column.ty() else { return None };
        let row = column.len();
        let rules = self.rules;
        for (name, text) in self.attributes(element) {
            if let Some(index) = position(fields, &name) {
                rules.push(text, slot(&mut column.children[index], row))?;
            }
        }
        let mut outcome = Outcome::Whole;
        loop {
            let node = self.advance()?;
            if node.kind == NodeKind::Close {
                break;
            }
            if node.kind == NodeKind::Text {
                if let Some(index) = position(fields, rules.value_tag).filter(|_| !node.is_blank())
                {
                    rules.push(&node.value, slot(&mut column.children[index], row))?;
                }
                continue;
            }
            let index = position(fields, rules.name(node));
            let Some(index) = index.or_else(|| position(fields, rules.wildcard)) else {
                self.content()?;
                continue;
            };
            let field = &mut column.children[index];
            let is_repeated = matches!(field.ty(), Type::Array(_));
            let target = slot(field, row);
            let before = target.len();
            let element = Some(self.at - 1);
            let read = match target.ty() {
                Type::Struct(_) => self.whole_struct(element, target),
                _ => self.value(element.filter(|_| !is_repeated), target),
            };
            if read.is_none() {
                target.truncate(before);
                outcome = Outcome::Partial;
            }
        }
        column
            .children
            .iter_mut()
            .filter(|field| field.has_open_elements())
            .for_each(Column::close);
        column.close();
        Some(outcome)
    }

    fn whole_struct(&mut self, element: Option<usize>, column: &mut Column) -> Option<()> {
        (self.structure(element, column)? == Outcome::Whole).then_some(())
    }

    /// Reads an element's content and its end tag. A map gets the attributes of `element`.
    fn value(&mut self, element: Option<usize>, column: &mut Column) -> Option<()> {
        let ty = column.ty();
        if ty.is_string() {
            return self.rules.push(&self.content()?, column);
        }
        while !matches!(ty, Type::Struct(_)) && self.peek()?.is_blank() {
            self.at += 1;
        }
        let node = self.peek()?;
        match (node.kind, ty) {
            (NodeKind::Close, _) => column.push_null(),
            (_, Type::Struct(_)) => return self.whole_struct(None, column),
            (NodeKind::Element, Type::Map(..)) => return self.map(element, column),
            (NodeKind::Text, _) => {
                self.rules.push(&node.value, column)?;
                self.at += 1;
                while self.peek()?.is_blank() {
                    self.at += 1;
                }
            }
            _ => return None,
        }
        (self.advance()?.kind == NodeKind::Close).then_some(())
    }

    /// Reads up to an end tag as a map, in which the last value of a key prevails.
    fn map(&mut self, element: Option<usize>, column: &mut Column) -> Option<()> {
        let attributes = self.attributes(element).into_iter();
        let mut entries: Vec<_> = attributes.map(|(key, text)| (key, Source::Text(text))).collect();
        let mut trial = Column::new(column.children[1].ty());
        while let node = self.advance()?
            && node.kind != NodeKind::Close
        {
            let (key, source) = match node.kind {
                NodeKind::Element => (self.rules.name(node), Source::Element(self.at - 1)),
                _ if node.is_blank() => continue,
                _ => (self.rules.value_tag, Source::Text(&node.value)),
            };
            self.entry(source, &mut trial)?;
            match entries.iter_mut().find(|(own, _)| own == key) {
                Some(entry) => entry.1 = source,
                None => entries.push((key.to_owned(), source)),
            }
        }
        let end = self.at;
        for (key, source) in entries {
            column.children[0].push_text(&key);
            self.entry(source, &mut column.children[1])?;
        }
        self.at = end;
        column.close();
        Some(())
    }

    fn entry(&mut self, source: Source, values: &mut Column) -> Option<()> {
        match source {
            Source::Text(text) => self.rules.push(text, values),
            Source::Element(index) => {
                self.at = index + 1;
                self.value(None, values)
            }
        }
    }

    /// Reads up to an end tag, and returns the text with any tags in it.
    fn content(&mut self) -> Option<String> {
        let mut text = String::new();
        let mut depth = 0_usize;
        loop {
            let node = self.advance()?;
            match node.kind {
                NodeKind::Element => {
                    depth += 1;
                    text.extend(["<", &node.name]);
                    for index in self.document.attributes(self.at - 1) {
                        let attribute = &self.document.nodes[index];
                        let _ = write!(text, " {}=\"{}\"", attribute.name, attribute.value);
                    }
                    text.push('>');
                }
                NodeKind::Close if depth == 0 => return Some(text),
                NodeKind::Close => {
                    depth -= 1;
                    text.extend(["</", &node.name, ">"]);
                }
                _ => text.push_str(&node.value),
            }
        }
    }
}

fn position(fields: &[StructField], name: &str) -> Option<usize> {
    fields.iter().rposition(|field| same_name(&field.name, name))
}

/// Returns where a field's next value goes: after an array's elements, or in place of its value.
fn slot<'c, 't>(field: &'c mut Column<'t>, row: usize) -> &'c mut Column<'t> {
    if matches!(field.ty(), Type::Array(_)) {
        return &mut field.children[0];
    }
    field.truncate(row);
    field
}
