//! Formats the leaves of nested values column by column, for `to_json`, `to_csv` and `to_xml`.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray, StringBuilder, make_array};
use arrow::buffer::NullBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Date32Type, Decimal128Type, Int64Type, TimestampMicrosecondType};
use base64::prelude::{BASE64_STANDARD, Engine};
use delta_error::Result;

use super::options::Options;
use crate::convert::text::to_strings;
use crate::convert::variant;
use crate::date_patterns::DatePattern;
use crate::types::Type;
use crate::zones::NamedZone;

/// An array whose leaves are text.
pub(super) struct Texts<'t> {
    pub ty: &'t Type,
    nulls: Option<NullBuffer>,
    pub parts: Parts<'t>,
}

pub(super) enum Parts<'t> {
    Leaf(StringArray),
    Array(Offsets, Box<Texts<'t>>),
    /// The keys and the values.
    Map(Offsets, Box<[Texts<'t>; 2]>),
    Struct(Vec<(&'t str, Texts<'t>)>),
}

/// Where each row's elements or entries are.
pub(super) struct Offsets(Vec<usize>);

impl Offsets {
    /// Returns offsets from 0, and a function that cuts a child array to fit them.
    fn new(offsets: &[i32]) -> (Self, impl Fn(&ArrayRef) -> ArrayRef + use<>) {
        let start = offsets.first().map_or(0, |first| *first as usize);
        let offsets: Vec<_> = offsets.iter().map(|offset| *offset as usize - start).collect();
        let length = offsets.last().copied().unwrap_or(0);
        (Self(offsets), move |child: &ArrayRef| child.slice(start, length))
    }

    pub(super) fn of(&self, row: usize) -> Range<usize> {
        self.0[row]..self.0[row + 1]
    }
}

impl Texts<'_> {
    pub(super) fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// Returns the text that `write` gives each row. NULL stays NULL.
    pub(super) fn write_all(
        &self,
        rows: usize,
        write: impl Fn(usize, &mut String) -> Result<()>,
    ) -> Result<ArrayRef> {
        let rows = (0..rows).map(|row| (!self.is_null(row)).then_some(row));
        Ok(Arc::new(format_each(rows, write)?))
    }

    /// Returns a value as a map's key or an attribute shows it.
    pub(super) fn label(&self, row: usize) -> Cow<'_, str> {
        let list = |parts: Vec<_>| format!("[{}]", parts.join(",")).into();
        match &self.parts {
            _ if self.is_null(row) => "null".into(),
            Parts::Leaf(texts) => texts.value(row).into(),
            Parts::Array(offsets, elements) => {
                list(offsets.of(row).map(|at| elements.label(at)).collect())
            }
            Parts::Map(offsets, parts) => {
                list(offsets.of(row).map(|at| parts[1].label(at)).collect())
            }
            Parts::Struct(fields) => list(fields.iter().map(|(_, own)| own.label(row)).collect()),
        }
    }
}

fn format_each<T>(
    values: impl IntoIterator<Item = Option<T>>,
    write: impl Fn(T, &mut String) -> Result<()>,
) -> Result<StringArray> {
    let mut texts = StringBuilder::new();
    let mut text = String::new();
    for value in values {
        text.clear();
        let written = value.map(|value| write(value, &mut text)).transpose()?;
        texts.append_option(written.map(|()| &text));
    }
    Ok(texts.finish())
}

/// The formats, where they write leaves differently.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Json,
    Csv,
    Xml,
}

/// Formats leaves by a format's options.
pub(super) struct Formatter<'a> {
    format: Format,
    options: &'a Options,
    zone: NamedZone<'a>,
}

impl<'a> Formatter<'a> {
    pub(super) fn new(format: Format, options: &'a Options) -> Result<Self> {
        Ok(Self { format, options, zone: options.zone()? })
    }

    pub(super) fn texts<'t>(&self, values: &ArrayRef, ty: &'t Type) -> Result<Texts<'t>> {
        self.walk(values, ty, false)
    }

    /// With `is_label`, dates, timestamps and intervals are numbers, as Spark writes them in keys
    /// and attributes.
    fn walk<'t>(&self, values: &ArrayRef, ty: &'t Type, is_label: bool) -> Result<Texts<'t>> {
        let parts = match ty {
            Type::Array(element) => {
                let lists = values.as_list::<i32>();
                let (offsets, cut) = Offsets::new(lists.value_offsets());
                Parts::Array(offsets, Box::new(self.walk(&cut(lists.values()), element, is_label)?))
            }
            Type::Map(key, value) => {
                let maps = values.as_map();
                let (offsets, cut) = Offsets::new(maps.value_offsets());
                let keys = self.walk(&cut(maps.keys()), key, self.format != Format::Csv)?;
                Parts::Map(
                    offsets,
                    Box::new([keys, self.walk(&cut(maps.values()), value, is_label)?]),
                )
            }
            Type::Struct(fields) => {
                let columns = fields.iter().zip(values.as_struct().columns());
                let columns = columns.map(|(field, column)| {
                    let name = field.name.as_str();
                    let is_label = is_label || self.is_attribute(name);
                    Ok((name, self.walk(&masked(column, values.nulls())?, &field.ty, is_label)?))
                });
                Parts::Struct(columns.collect::<Result<_>>()?)
            }
            _ if is_label && (ty.is_datetime() || ty.is_ansi_interval()) => {
                Parts::Leaf(numbers(values)?)
            }
            _ => Parts::Leaf(self.leaves(values, ty)?),
        };
        Ok(Texts { ty, nulls: values.logical_nulls(), parts })
    }

    /// Returns whether a field or key is written as an attribute of XML.
    pub(super) fn is_attribute(&self, name: &str) -> bool {
        self.format == Format::Xml
            && name.starts_with(self.options.text("attributePrefix", "_"))
            && name != self.options.text("valueTag", "_VALUE")
    }

    fn leaves(&self, values: &ArrayRef, ty: &Type) -> Result<StringArray> {
        let pattern = |name, default| DatePattern::for_formatting(self.options.text(name, default));
        let micros = || values.as_primitive::<TimestampMicrosecondType>();
        match ty {
            Type::Null => Ok(StringArray::new_null(values.len())),
            Type::Variant => Ok(variant::to_json(values, self.zone.zone)?),
            Type::Date => {
                let pattern = pattern("dateFormat", "yyyy-MM-dd")?;
                format_each(values.as_primitive::<Date32Type>(), |day, out| {
                    pattern.format_date(day, out)
                })
            }
            Type::Timestamp => {
                let pattern = pattern("timestampFormat", "yyyy-MM-dd'T'HH:mm:ss.SSSXXXXX")?;
                format_each(micros(), |time, out| pattern.format(time, Some(&self.zone), out))
            }
            Type::TimestampNtz => {
                let pattern = pattern("timestampNTZFormat", "yyyy-MM-dd'T'HH:mm:ss.SSS")?;
                format_each(micros(), |time, out| pattern.format(time, None, out))
            }
            Type::Binary => format_each(values.as_binary::<i32>(), |bytes, out| {
                if self.format == Format::Json {
                    BASE64_STANDARD.encode_string(bytes, out);
                } else {
                    let pairs: Vec<_> = bytes.iter().map(|byte| format!("{byte:02X}")).collect();
                    out.extend(["[", &pairs.join(" "), "]"]);
                }
                Ok(())
            }),
            Type::Decimal(_, scale) => {
                format_each(values.as_primitive::<Decimal128Type>(), |digits, out| {
                    write_decimal(digits, (*scale).into(), out);
                    Ok(())
                })
            }
            _ => to_strings(values, ty),
        }
    }
}

/// Makes a struct's field NULL where the struct is, since anything may lie there.
fn masked(column: &ArrayRef, nulls: Option<&NullBuffer>) -> Result<ArrayRef> {
    if nulls.is_none() || column.data_type().is_null() {
        return Ok(Arc::clone(column));
    }
    let nulls = NullBuffer::union(nulls, column.nulls());
    Ok(make_array(column.to_data().into_builder().nulls(nulls).build()?))
}

/// Formats the integers that hold dates, timestamps or intervals.
fn numbers(values: &ArrayRef) -> Result<StringArray> {
    let is_narrow = values.data_type().primitive_width() == Some(4);
    let plain = if is_narrow { DataType::Int32 } else { DataType::Int64 };
    let plain = make_array(values.to_data().into_builder().data_type(plain).build()?);
    let wide = cast(&plain, &DataType::Int64)?;
    Ok(wide.as_primitive::<Int64Type>().iter().map(|own| own.map(|own| own.to_string())).collect())
}

/// Writes a decimal as Java does, with an exponent if it is below a millionth.
fn write_decimal(number: i128, scale: usize, out: &mut String) {
    out.extend((number < 0).then_some('-'));
    let digits = number.unsigned_abs().to_string();
    let padded = format!("{digits:0>width$}", width = scale + 1);
    let has_exponent = scale > digits.len() + 5;
    let (whole, fraction) =
        if has_exponent { digits.split_at(1) } else { padded.split_at(padded.len() - scale) };
    out.extend([whole, if fraction.is_empty() { "" } else { "." }, fraction]);
    if has_exponent {
        out.extend(["E-", &(scale + 1 - digits.len()).to_string()]);
    }
}
