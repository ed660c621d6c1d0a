//! `from_csv` and `schema_of_csv`.

use std::borrow::Cow;

use arrow::array::ArrayRef;
use delta_error::{Error, ErrorClass, Result};

use super::dialect::Dialect;
use crate::builtins::formats::inference::describe_all;
use crate::builtins::formats::options::Options;
use crate::builtins::formats::parsing::{self, Times};
use crate::builtins::formats::records::{Mode, Outcome, check_parts, check_struct, take_schema};
use crate::convert::column::Scalar;
use crate::expression::Batch;
use crate::registry::Call;
use crate::types::Type;

pub(super) fn prepare(call: &mut Call) -> Result<Type> {
    let ty = take_schema(call, 1)?;
    check_struct(call.name, &ty)?;
    if let Type::Struct(fields) = &ty {
        for field in fields {
            let is_refused = |ty: &Type| ty.is_nested() || matches!(ty, Type::Variant | Type::Null);
            check_parts(call.name, &field.ty, is_refused)?;
        }
    }
    let options = Options::prepare(call)?;
    Mode::new(&options, &ty)?;
    Parser::new(&options, Times::of(&options, &ty)?)?;
    Ok(ty)
}

pub(super) fn from_csv(batch: &Batch) -> Result<ArrayRef> {
    let options = Options::of(batch)?;
    let mode = Mode::new(&options, batch.result_type())?;
    let parser = Parser::new(&options, Times::of(&options, batch.result_type())?)?;
    let lines = batch.texts(0)?;
    let mut fields = Vec::new();
    mode.read_all(batch, &lines, |line, row| {
        parser.dialect.split(line, &mut fields)?;
        let mut is_whole =
            fields.len() + usize::from(mode.corrupt_field.is_some()) == row.children.len();
        let columns = row.children.iter_mut().enumerate();
        let columns = columns.filter(|(index, _)| Some(*index) != mode.corrupt_field);
        for ((_, column), field) in columns.zip(&fields) {
            let value = parser
                .text(field)
                .map_or(Some(Scalar::Null), |text| parser.value(text, column.ty()));
            is_whole &= value.is_some();
            column.push(value.unwrap_or(Scalar::Null));
        }
        row.close();
        parser.times.checked(Ok(if is_whole { Outcome::Whole } else { Outcome::Partial }))
    })
}

pub(super) fn prepare_schema(call: &mut Call) -> Result<Type> {
    Options::prepare(call).map(|_| Type::String)
}

pub(super) fn schema_of_csv(batch: &Batch) -> Result<ArrayRef> {
    let options = Options::of(batch)?;
    let times = Times::new(&options, |ty| *ty != Type::TimestampNtz)?;
    let parser = Parser::new(&options, times.with_strict_dates(&options)?)?;
    let prefers_date = options.flag("preferDate", true)?;
    describe_all(batch, |line| {
        let mut fields = Vec::new();
        parser.dialect.split(line, &mut fields)?;
        if fields.is_empty() {
            let message = "a line that is empty or a comment has no schema";
            return Err(Error::new(ErrorClass::UnableToInferSchema, message));
        }
        let types = fields.iter().map(|field| {
            parser.text(field).map_or(Type::String, |text| parser.infer(text, prefers_date))
        });
        Ok(Type::structure(types.enumerate().map(|(index, ty)| (format!("_c{index}"), ty))))
    })
}

struct Parser<'a> {
    dialect: Dialect,
    times: Times,
    null: &'a str,
    empty: &'a str,
    /// The texts for NaN and the infinities.
    non_numbers: [(&'a str, f64); 3],
}

impl<'a> Parser<'a> {
    fn new(options: &'a Options, times: Times) -> Result<Self> {
        Ok(Self {
            dialect: Dialect::new(options, false)?,
            times,
            null: options.text("nullValue", ""),
            empty: options.text("emptyValue", ""),
            non_numbers: [
                (options.text("nanValue", "NaN"), f64::NAN),
                (options.text("negativeInf", "-Inf"), f64::NEG_INFINITY),
                (options.text("positiveInf", "Inf"), f64::INFINITY),
            ],
        })
    }

    /// Returns a field's text, or `None` if it stands for NULL.
    fn text<'b>(&'b self, field: &'b Option<Cow<str>>) -> Option<&'b str> {
        let text = field.as_deref()?;
        Some(if text.is_empty() { self.empty } else { text }).filter(|text| *text != self.null)
    }

    fn value<'b>(&self, text: &'b str, ty: &Type) -> Option<Scalar<'b>> {
        match ty {
            Type::String | Type::Collated(_) | Type::Binary => Some(Scalar::Bytes(text.as_bytes())),
            Type::Boolean => Some(Scalar::Integer(parsing::boolean(text)?.into())),
            Type::Decimal(precision, scale) => parsing::decimal(text, *precision, *scale),
            _ if ty.is_integral() => parsing::integer(text, ty).map(Scalar::Integer),
            _ if ty.is_floating() => {
                let named = self.non_numbers.iter().find(|(name, _)| *name == text);
                named.map(|own| own.1).or_else(|| parsing::float(text, ty)).map(Scalar::Float)
            }
            _ if ty.is_datetime() => self.times.parse_leniently(text, ty).map(Scalar::Integer),
            _ => parsing::interval(text, ty),
        }
    }

    fn infer(&self, text: &str, prefers_date: bool) -> Type {
        let whole = parsing::decimal_type(text);
        let whole = whole.filter(|ty| matches!(ty, Type::Decimal(_, 0)));
        let numbers = [Type::Int, Type::BigInt].into_iter().chain(whole).chain([Type::Double]);
        let mut candidates = numbers
            .chain(prefers_date.then_some(Type::Date))
            .chain([Type::Timestamp, Type::Boolean]);
        let fits = |ty: &Type| {
            if ty.is_datetime() {
                self.times.parse(text, ty).is_some()
            } else {
                self.value(text, ty).is_some()
            }
        };
        candidates.find(fits).unwrap_or(Type::String)
    }
}
