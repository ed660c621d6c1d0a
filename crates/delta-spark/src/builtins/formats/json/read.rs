//! `from_json`, which reads tokens straight into columns.

use arrow::array::ArrayRef;
use base64::alphabet::STANDARD;
use base64::engine::general_purpose::PAD;
use base64::engine::{Engine, GeneralPurpose};
use delta_error::{Error, Result};
use parquet_variant::VariantBuilder;

use super::{READ, syntax};
use crate::builtins::formats::options::Options;
use crate::builtins::formats::parsing::{self, Times};
use crate::builtins::formats::records::{Mode, Outcome, check_keys, check_parts, take_schema};
use crate::convert::column::{Column, Scalar};
use crate::convert::json::{Escapes, Malformed, Reader, Token, copy};
use crate::convert::variant;
use crate::expression::{Batch, Typed};
use crate::registry::Call;
use crate::types::{StructField, Type};

const BASE64: GeneralPurpose =
    GeneralPurpose::new(&STANDARD, PAD.with_decode_allow_trailing_bits(true));

pub(super) fn plan(mut call: Call) -> Result<Typed> {
    let ty = take_schema(&mut call, 1)?;
    let options = Options::prepare(&mut call)?;
    if ty == Type::Variant {
        let [json, _] = call.take()?;
        return call.cx.call("parse_json", [json]);
    }
    if !ty.is_nested() {
        return Err(call.mismatch(&format!("the schema of a struct, array or map, not {ty}")));
    }
    check_keys(call.name, &ty)?;
    check_parts(call.name, &ty, |_| false)?;
    let is_single = matches!(&ty, Type::Struct(fields)
        if matches!(&fields[..], [StructField { ty: Type::Variant, .. }]));
    if !is_single {
        options.only("singleVariantColumn", &[])?;
    }
    Mode::new(&options, &ty)?;
    Parser::new(&options, &ty)?;
    Ok(call.cx.kernel(READ, call.args, ty))
}

pub(super) fn from_json(batch: &Batch) -> Result<ArrayRef> {
    let options = Options::of(batch)?;
    let mode = Mode::new(&options, batch.result_type())?;
    let records = batch.texts(0)?;
    let mut parser = Parser::new(&options, batch.result_type())?;
    mode.read_all(batch, &records, |record, column| {
        let outcome = parser.record(record, column, mode.corrupt_field);
        let outcome = parser.times.checked(Ok(outcome.unwrap_or(Outcome::Failed)));
        parser.refusal.take().map_or(outcome, Err)
    })
}

type Read = std::result::Result<Outcome, Malformed>;

struct Parser<'a> {
    reader: Reader<'a>,
    times: Times,
    allows_non_numbers: bool,
    /// Whether the only field is a variant that gets the whole record.
    has_single_variant: bool,
    text: String,
    /// Why a record cannot be read here, although it is not malformed.
    refusal: Option<Error>,
}

impl<'a> Parser<'a> {
    fn new(options: &Options, ty: &Type) -> Result<Self> {
        let syntax = syntax(options)?;
        Ok(Self {
            reader: Reader::new(syntax),
            times: Times::of(options, ty)?,
            allows_non_numbers: syntax.non_numbers,
            has_single_variant: options.get("singleVariantColumn").is_some(),
            text: String::new(),
            refusal: None,
        })
    }

    fn record(&mut self, text: &'a str, column: &mut Column, hidden: Option<usize>) -> Read {
        match (self.reader.start(text)?, column.ty()) {
            (Token::End, _) => {
                column.push_null();
                Ok(Outcome::Whole)
            }
            (first, _) if self.has_single_variant => {
                let outcome = self.variant(first, &mut column.children[0]);
                column.close();
                Ok(outcome)
            }
            (Token::Null, _) => Ok(Outcome::Failed),
            (Token::StartObject, Type::Struct(fields)) => self.object(fields, column, hidden),
            // A single object counts as an array of one.
            (first @ Token::StartObject, Type::Array(element))
                if matches!(**element, Type::Struct(_)) =>
            {
                let outcome = self.value(first, &mut column.children[0])?;
                column.close();
                Ok(outcome)
            }
            (first, _) => self.value(first, column),
        }
    }

    /// Reads the value that starts with `first`. If that fails, the reader may be left inside it.
    fn value(&mut self, first: Token<'a>, column: &mut Column) -> Read {
        match (column.ty(), first) {
            (Type::Variant, _) => return Ok(self.variant(first, column)),
            (_, Token::Null) => column.push_null(),
            (Type::Null, _) => {
                self.reader.skip(first)?;
                column.push_null();
            }
            (Type::Struct(fields), Token::StartObject) => return self.object(fields, column, None),
            (Type::Array(_), Token::StartArray) => return self.array(column),
            (Type::Map(..), Token::StartObject) => return self.map(column),
            (ty, Token::String(text)) if ty.is_string() => column.push_text(&text.text()),
            (ty, _) if ty.is_string() => {
                self.text.clear();
                copy(&mut self.reader, first, Escapes::Supplementary, &mut self.text)?;
                column.push_text(&self.text);
            }
            (Type::Binary, Token::String(text)) => {
                let encoded = text.text().replace(|next| next <= ' ', "");
                let Ok(bytes) = BASE64.decode(encoded) else { return Ok(Outcome::Failed) };
                column.push(Scalar::Bytes(&bytes));
            }
            (ty, _) => match self.scalar(first, ty) {
                Some(value) => column.push(value),
                None => return Ok(Outcome::Failed),
            },
        }
        Ok(Outcome::Whole)
    }

    fn variant(&mut self, first: Token, column: &mut Column) -> Outcome {
        let mut builder = VariantBuilder::new();
        match variant::read_json(&mut self.reader, first, &mut builder) {
            Ok(Ok(())) => {
                column.push_variant(builder);
                return Outcome::Whole;
            }
            Ok(Err(_)) => {}
            Err(refusal) => self.refusal = Some(refusal.into()),
        }
        Outcome::Failed
    }

    /// Reads an object. A value that fails leaves its field as it was, and reading goes on.
    fn object(
        &mut self,
        fields: &[StructField],
        column: &mut Column,
        hidden: Option<usize>,
    ) -> Read {
        let row = column.len();
        let depth = self.reader.depth();
        let mut outcome = Outcome::Whole;
        while let Some((key, first)) = self.reader.member()? {
            let key = key.text();
            let index = fields.iter().rposition(|field| field.name == key);
            let Some(index) = index.filter(|index| Some(*index) != hidden) else {
                self.reader.skip(first)?;
                continue;
            };
            let field = &mut column.children[index];
            let read = if field.len() > row {
                self.replace(first, field)
            } else {
                let read = self.value(first, field).unwrap_or(Outcome::Failed);
                if read == Outcome::Failed {
                    field.truncate(row);
                }
                read
            };
            if read != Outcome::Whole {
                outcome = Outcome::Partial;
                if !self.reader.close_to(depth)? {
                    break;
                }
            }
        }
        column.close();
        Ok(outcome)
    }

    /// Reads the value of a repeated key, which replaces the column's last value unless it fails.
    fn replace(&mut self, first: Token<'a>, column: &mut Column) -> Outcome {
        let before = self.reader.clone();
        let trial = self.value(first, &mut Column::new(column.ty())).unwrap_or(Outcome::Failed);
        if trial == Outcome::Failed {
            return trial;
        }
        self.reader = before;
        column.truncate(column.len() - 1);
        self.value(first, column).unwrap_or(Outcome::Failed)
    }

    /// Reads an array, which fails if an element does.
    fn array(&mut self, column: &mut Column) -> Read {
        let mut outcome = Outcome::Whole;
        while let Some(first) = self.reader.element()? {
            match self.value(first, &mut column.children[0])? {
                Outcome::Whole => {}
                Outcome::Partial => outcome = Outcome::Partial,
                Outcome::Failed => return Ok(Outcome::Failed),
            }
        }
        column.close();
        Ok(outcome)
    }

    /// Reads an object as a map, which fails if a value does.
    fn map(&mut self, column: &mut Column) -> Read {
        let mut outcome = Outcome::Whole;
        while let Some((key, first)) = self.reader.member()? {
            column.children[0].push_text(&key.text());
            match self.value(first, &mut column.children[1])? {
                Outcome::Whole => {}
                Outcome::Partial => outcome = Outcome::Partial,
                Outcome::Failed => return Ok(Outcome::Failed),
            }
        }
        column.close();
        Ok(outcome)
    }

    fn scalar(&self, token: Token, ty: &Type) -> Option<Scalar<'static>> {
        match (ty, token) {
            (_, Token::String(text)) => self.quoted(&text.text(), ty),
            (Type::Boolean, Token::Boolean(value)) => Some(Scalar::Integer(value.into())),
            // Jackson also takes the bytes from 128 to 255.
            (Type::TinyInt, Token::Integer(text)) => {
                let byte = text.parse::<i8>().or_else(|_| text.parse().map(u8::cast_signed));
                Some(Scalar::Integer(byte.ok()?.into()))
            }
            (Type::Timestamp, Token::Integer(seconds)) => {
                Some(Scalar::Integer(seconds.parse::<i64>().ok()?.wrapping_mul(1_000_000)))
            }
            (_, Token::Integer(text)) if ty.is_integral() => {
                parsing::integer(text, ty).map(Scalar::Integer)
            }
            (_, Token::Integer("-0")) if ty.is_floating() => Some(Scalar::Float(0.0)),
            (_, Token::Integer(text) | Token::Float(text)) if ty.is_floating() => {
                parsing::plain_float(text, ty).map(Scalar::Float)
            }
            (Type::Decimal(precision, scale), Token::Integer(text) | Token::Float(text)) => {
                parsing::decimal(text, *precision, *scale)
            }
            _ => None,
        }
    }

    /// Converts a JSON string to a type other than STRING.
    fn quoted(&self, text: &str, ty: &Type) -> Option<Scalar<'static>> {
        match (ty, text) {
            (_, "NaN" | "Infinity" | "+Infinity" | "-Infinity" | "+INF" | "-INF")
                if ty.is_floating() && self.allows_non_numbers =>
            {
                text.parse().ok().map(Scalar::Float)
            }
            (Type::Decimal(precision, scale), _) => parsing::decimal(text, *precision, *scale),
            (Type::Date | Type::Timestamp | Type::TimestampNtz, _) => {
                // Early versions of Spark wrote a date as its number of days.
                let has_days = *ty == Type::Date && self.times.falls_back(ty);
                let days = || parsing::integer(text, &Type::Int).filter(|_| has_days);
                self.times.parse_leniently(text, ty).or_else(days).map(Scalar::Integer)
            }
            _ => parsing::interval(text, ty),
        }
    }
}
