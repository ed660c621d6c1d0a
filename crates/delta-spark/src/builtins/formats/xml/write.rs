//! `to_xml`.

use std::borrow::Cow;
use std::fmt::Write;

use arrow::array::ArrayRef;
use delta_error::{Error, Result};

use super::document::{is_forbidden, is_name};
use crate::builtins::formats::options::{Options, invalid_option};
use crate::builtins::formats::records::check_parts;
use crate::builtins::formats::texts::{Format, Formatter, Parts, Texts};
use crate::expression::Batch;
use crate::registry::Call;
use crate::types::Type;

pub(super) fn prepare(call: &mut Call) -> Result<Type> {
    Style::new(&Options::prepare(call)?)?;
    check_parts(call.name, &call.args[0].ty, |ty| {
        ty.is_ansi_interval() || matches!(ty, Type::Variant | Type::CalendarInterval)
    })?;
    Ok(Type::String)
}

pub(super) fn to_xml(batch: &Batch) -> Result<ArrayRef> {
    let options = Options::of(batch)?;
    let style = Style::new(&options)?;
    let texts = Formatter::new(Format::Xml, &options)?.texts(&batch.array(0)?, batch.ty(0))?;
    texts.write_all(batch.rows(), |row, out| {
        let mut writer = Writer { style: &style, out, depth: 0, last: Last::EndTag };
        writer.element(style.row_tag, &texts, row)?;
        out.extend(style.indent.is_empty().then_some('\n'));
        Ok(())
    })
}

struct Style<'a> {
    row_tag: &'a str,
    item_tag: &'a str,
    value_tag: &'a str,
    attribute_prefix: &'a str,
    indent: &'a str,
    null: Option<&'a str>,
    checks_names: bool,
}

impl<'a> Style<'a> {
    fn new(options: &'a Options) -> Result<Self> {
        let name = |option, default| {
            let name = Some(options.text(option, default)).filter(|name| !name.is_empty());
            name.ok_or_else(|| invalid_option(option, "at least one character"))
        };
        Ok(Self {
            row_tag: name("rowTag", "ROW")?.trim(),
            item_tag: name("arrayElementName", "item")?,
            value_tag: name("valueTag", "_VALUE")?,
            attribute_prefix: name("attributePrefix", "_")?,
            indent: options.text("indent", "    "),
            null: options.get("nullValue"),
            checks_names: options.flag("validateName", true)?,
        })
    }

    /// Returns the attribute that a field or key stands for, if it stands for one.
    fn attribute<'n>(&self, name: &'n str) -> Option<&'n str> {
        name.strip_prefix(self.attribute_prefix).filter(|_| name != self.value_tag)
    }

    fn check(&self, name: &str) -> Result<()> {
        if self.checks_names && !is_name(name) {
            return Err(Error::invalid(format!("`{name:.100}` is not a valid name in XML")));
        }
        Ok(())
    }
}

/// What was written last.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Last {
    /// A start tag without its `>`.
    StartTag,
    Text,
    EndTag,
}

struct Writer<'a> {
    style: &'a Style<'a>,
    out: &'a mut String,
    depth: usize,
    last: Last,
}

impl Writer<'_> {
    fn element(&mut self, name: &str, texts: &Texts, row: usize) -> Result<()> {
        if texts.is_null(row) && self.style.null.is_none() {
            return Ok(());
        }
        if name == self.style.value_tag {
            return self.content(texts, row);
        }
        self.style.check(name)?;
        self.go_on_with(Last::StartTag);
        if self.depth > 0 {
            self.new_line();
        }
        self.out.extend(["<", name]);
        self.depth += 1;
        self.content(texts, row)?;
        self.depth -= 1;
        if self.last == Last::EndTag {
            self.new_line();
        }
        if std::mem::replace(&mut self.last, Last::EndTag) == Last::StartTag {
            self.out.push_str("/>");
        } else {
            self.out.extend(["</", name, ">"]);
        }
        Ok(())
    }

    fn content(&mut self, texts: &Texts, row: usize) -> Result<()> {
        let members: Vec<_> = match &texts.parts {
            _ if texts.is_null(row) => return self.text(self.style.null.unwrap_or_default()),
            Parts::Leaf(leaves) => return self.text(leaves.value(row)),
            Parts::Array(offsets, elements) => offsets
                .of(row)
                .map(|at| (Cow::from(self.style.item_tag), &**elements, at))
                .collect(),
            Parts::Map(offsets, parts) => {
                offsets.of(row).map(|at| (parts[0].label(at), &parts[1], at)).collect()
            }
            Parts::Struct(fields) => {
                fields.iter().map(|(name, field)| (Cow::from(*name), field, row)).collect()
            }
        };
        for (name, texts, row) in &members {
            let Some(name) = self.style.attribute(name) else { continue };
            let value = if texts.is_null(*row) {
                self.style.null.map(Cow::from)
            } else {
                Some(texts.label(*row))
            };
            if let Some(value) = value {
                self.attribute(name, &value)?;
            }
        }
        for (name, texts, row) in &members {
            match &texts.parts {
                _ if self.style.attribute(name).is_some() => {}
                Parts::Array(offsets, elements) if !texts.is_null(*row) => {
                    offsets.of(*row).try_for_each(|at| self.element(name, elements, at))?;
                }
                _ => self.element(name, texts, *row)?,
            }
        }
        Ok(())
    }

    fn attribute(&mut self, name: &str, value: &str) -> Result<()> {
        self.style.check(name)?;
        if self.last != Last::StartTag {
            return Err(Error::invalid(format!(
                "the attribute `{name}` follows its element's content"
            )));
        }
        self.out.extend([" ", name, "=\""]);
        escape(value, true, self.out)?;
        self.out.push('"');
        Ok(())
    }

    fn text(&mut self, text: &str) -> Result<()> {
        self.go_on_with(Last::Text);
        escape(text, false, self.out)
    }

    fn go_on_with(&mut self, next: Last) {
        if std::mem::replace(&mut self.last, next) == Last::StartTag {
            self.out.push('>');
        }
    }

    fn new_line(&mut self) {
        if !self.style.indent.is_empty() {
            self.out.push('\n');
            self.out.extend(std::iter::repeat_n(self.style.indent, self.depth));
        }
    }
}

fn escape(text: &str, is_attribute: bool, out: &mut String) -> Result<()> {
    for (at, next) in text.char_indices() {
        match next {
            '&' => out.push_str("&amp;"),
            '<' => out.push_str("&lt;"),
            // Only where it might complete `]]>`.
            '>' if !is_attribute && (at == 0 || out.ends_with(']')) => out.push_str("&gt;"),
            '"' if is_attribute => out.push_str("&quot;"),
            _ if is_forbidden(next) => {
                return Err(Error::invalid(format!("XML cannot hold the character {next:?}")));
            }
            _ if next == '\r' || (is_attribute && next < ' ') => {
                let _ = write!(out, "&#x{:x};", u32::from(next));
            }
            _ => out.push(next),
        }
    }
    Ok(())
}
