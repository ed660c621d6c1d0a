//! `to_csv`.

use arrow::array::{ArrayRef, StringArray};
use arrow::compute::kernels::cmp::eq;
use arrow::compute::nullif;
use delta_error::Result;

use super::dialect::Dialect;
use crate::builtins::formats::options::Options;
use crate::builtins::formats::records::check_parts;
use crate::builtins::formats::texts::{Format, Formatter, Parts, Texts};
use crate::expression::Batch;
use crate::registry::Call;
use crate::types::Type;

pub(super) fn prepare(call: &mut Call) -> Result<Type> {
    Writer::new(&Options::prepare(call)?)?;
    check_parts(call.name, &call.args[0].ty, |ty| *ty == Type::Variant)?;
    Ok(Type::String)
}

pub(super) fn to_csv(batch: &Batch) -> Result<ArrayRef> {
    let options = Options::of(batch)?;
    let writer = Writer::new(&options)?;
    let texts = Formatter::new(Format::Csv, &options)?.texts(&batch.array(0)?, batch.ty(0))?;
    // Any other argument is the literal NULL.
    let Parts::Struct(fields) = &texts.parts else {
        return batch.array(0);
    };
    let lines = texts.write_all(batch.rows(), |row, out| {
        let mut nested = String::new();
        for (index, (_, field)) in fields.iter().enumerate() {
            out.extend((index > 0).then_some(writer.dialect.separator.as_str()));
            let text = match &field.parts {
                _ if field.is_null(row) => None,
                Parts::Leaf(leaves) => Some(leaves.value(row)),
                _ => {
                    nested.clear();
                    writer.nested(field, row, "", &mut nested);
                    Some(nested.as_str())
                }
            };
            writer.field(text, index == 0, out);
        }
        Ok(())
    })?;
    // Spark gives NULL for an empty line, such as that of a single NULL field.
    Ok(nullif(&lines, &eq(&lines, &StringArray::new_scalar(""))?)?)
}

struct Writer<'a> {
    dialect: Dialect,
    quotes_all: bool,
    quotes_quotes: bool,
    null: Option<&'a str>,
    empty: &'a str,
}

impl<'a> Writer<'a> {
    fn new(options: &'a Options) -> Result<Self> {
        Ok(Self {
            dialect: Dialect::new(options, true)?,
            quotes_all: options.flag("quoteAll", false)?,
            quotes_quotes: options.flag("escapeQuotes", true)?,
            null: options.get("nullValue"),
            empty: options.text("emptyValue", "\"\""),
        })
    }

    fn field(&self, text: Option<&str>, is_first: bool, out: &mut String) {
        let text = match text.map(|text| self.dialect.trim(text)) {
            Some("") if self.empty == "\"\"" => return out.push_str(self.empty),
            Some("") => self.empty,
            text => text.or(self.null).unwrap_or_default(),
        };
        let is_comment = is_first && text.starts_with(self.dialect.comment.unwrap_or('#'));
        if self.quotes_all || is_comment || self.dialect.needs_quotes(text, self.quotes_quotes) {
            self.dialect.write_quoted(text, out);
        } else {
            out.push_str(text);
        }
    }

    /// Writes a nested value, or a part of one after `space`.
    fn nested(&self, texts: &Texts, row: usize, space: &str, out: &mut String) {
        if texts.is_null(row) {
            return out.extend(self.null.iter().flat_map(|null| [" ", null]));
        }
        out.push_str(space);
        let separate = |index, out: &mut String| {
            out.extend((index > 0).then_some(','));
            if index > 0 { " " } else { "" }
        };
        match &texts.parts {
            Parts::Leaf(leaves) => out.push_str(leaves.value(row)),
            Parts::Array(offsets, elements) => {
                out.push('[');
                for (index, element) in offsets.of(row).enumerate() {
                    self.nested(elements, element, separate(index, out), out);
                }
                out.push(']');
            }
            Parts::Map(offsets, parts) => {
                out.push('{');
                for (index, entry) in offsets.of(row).enumerate() {
                    self.nested(&parts[0], entry, separate(index, out), out);
                    out.push_str(" ->");
                    self.nested(&parts[1], entry, " ", out);
                }
                out.push('}');
            }
            Parts::Struct(fields) => {
                out.push('{');
                for (index, (_, field)) in fields.iter().enumerate() {
                    self.nested(field, row, separate(index, out), out);
                }
                out.push('}');
            }
        }
    }
}
