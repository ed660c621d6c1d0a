//! `to_json`. Unlike `text::to_json`, which formats result rows, it follows Spark and its options.

use std::borrow::Cow;

use arrow::array::ArrayRef;
use delta_error::Result;

use crate::builtins::formats::options::Options;
use crate::builtins::formats::records::check_parts;
use crate::builtins::formats::texts::{Format, Formatter, Parts, Texts};
use crate::convert::json::{Escapes, write_string};
use crate::expression::Batch;
use crate::registry::Call;
use crate::types::Type;

pub(super) fn prepare(call: &mut Call) -> Result<Type> {
    Writer::new(&Options::prepare(call)?)?;
    check_parts(call.name, &call.args[0].ty, |_| false)?;
    Ok(Type::String)
}

pub(super) fn to_json(batch: &Batch) -> Result<ArrayRef> {
    let options = Options::of(batch)?;
    let writer = Writer::new(&options)?;
    let texts = Formatter::new(Format::Json, &options)?.texts(&batch.array(0)?, batch.ty(0))?;
    texts.write_all(batch.rows(), |row, out| {
        writer.value(&texts, row, 0, out);
        Ok(())
    })
}

struct Writer {
    ignores_nulls: bool,
    is_pretty: bool,
    escapes: Escapes,
}

impl Writer {
    fn new(options: &Options) -> Result<Self> {
        let is_ascii = options.flag("writeNonAsciiCharacterAsCodePoint", false)?;
        Ok(Self {
            ignores_nulls: options.flag("ignoreNullFields", true)?,
            is_pretty: options.flag("pretty", false)?,
            escapes: if is_ascii { Escapes::All } else { Escapes::None },
        })
    }

    /// Writes a value that is inside of `depth` objects.
    fn value(&self, texts: &Texts, row: usize, depth: usize, out: &mut String) {
        match &texts.parts {
            _ if texts.is_null(row) => out.push_str("null"),
            Parts::Leaf(leaves) => {
                let text = leaves.value(row);
                // NaN and infinity are strings.
                let is_number = texts.ty.is_numeric() && !text.ends_with(['N', 'y']);
                if is_number || matches!(texts.ty, Type::Boolean | Type::Variant) {
                    out.push_str(text);
                } else {
                    write_string(text, self.escapes, out);
                }
            }
            Parts::Array(offsets, elements) => {
                let space = if self.is_pretty { " " } else { "" };
                out.push('[');
                for (index, element) in offsets.of(row).enumerate() {
                    out.extend([if index > 0 { "," } else { "" }, space]);
                    self.value(elements, element, depth, out);
                }
                out.extend([space, "]"]);
            }
            Parts::Map(offsets, parts) => {
                let [keys, values] = &**parts;
                self.object(offsets.of(row).map(|at| (keys.label(at), values, at)), depth, out);
            }
            Parts::Struct(fields) => {
                let kept =
                    fields.iter().filter(|(_, own)| !(self.ignores_nulls && own.is_null(row)));
                self.object(kept.map(|(name, own)| (Cow::from(*name), own, row)), depth, out);
            }
        }
    }

    fn object<'a>(
        &self,
        members: impl Iterator<Item = (Cow<'a, str>, &'a Texts<'a>, usize)>,
        depth: usize,
        out: &mut String,
    ) {
        let mut is_empty = true;
        out.push('{');
        for (key, texts, row) in members {
            out.extend((!std::mem::take(&mut is_empty)).then_some(','));
            self.new_line(depth + 1, out);
            write_string(&key, self.escapes, out);
            out.push_str(if self.is_pretty { " : " } else { ":" });
            self.value(texts, row, depth + 1, out);
        }
        if is_empty {
            out.extend(self.is_pretty.then_some(' '));
        } else {
            self.new_line(depth, out);
        }
        out.push('}');
    }

    fn new_line(&self, depth: usize, out: &mut String) {
        if self.is_pretty {
            out.push('\n');
            out.extend(std::iter::repeat_n("  ", depth));
        }
    }
}
