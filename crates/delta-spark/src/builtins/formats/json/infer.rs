//! `schema_of_json`.

use arrow::array::ArrayRef;
use delta_error::{Error, ErrorClass, Result};

use super::syntax;
use crate::builtins::formats::inference::{describe_all, merge, sorted_struct, tidy};
use crate::builtins::formats::options::Options;
use crate::builtins::formats::parsing::{Times, decimal_type};
use crate::convert::json::{Malformed, Reader, Token};
use crate::expression::Batch;
use crate::registry::Call;
use crate::types::{StructField, Type};

const MAX_DEPTH: usize = 100;

pub(super) fn prepare(call: &mut Call) -> Result<Type> {
    Options::prepare(call).map(|_| Type::String)
}

pub(super) fn schema_of_json(batch: &Batch) -> Result<ArrayRef> {
    let options = Options::of(batch)?;
    let syntax = syntax(&options)?;
    let drops_nulls = options.flag("dropFieldIfAllNull", false)?;
    let infers_times = options.flag("inferTimestamp", false)?;
    let times = Times::new(&options, |ty| infers_times && *ty == Type::Timestamp)?;
    let inference = Inference {
        has_only_strings: options.flag("primitivesAsString", false)?,
        prefers_decimal: options.flag("prefersDecimal", false)?,
        times: infers_times.then_some(times),
    };
    describe_all(batch, |text| {
        let mut reader = Reader::new(syntax);
        let ty = reader.start(text).and_then(|first| inference.value(&mut reader, first));
        let ty = ty.map_err(|Malformed(problem)| {
            let message = format!("'{text:.100}' cannot be parsed as JSON: {problem}");
            Error::new(ErrorClass::MalformedRecordInParsing, message)
        })?;
        let empty = Type::Struct(Vec::new());
        let otherwise = match &ty {
            Type::Struct(_) => empty,
            Type::Array(element) if matches!(**element, Type::Struct(_)) => Type::array(empty),
            _ => Type::String,
        };
        Ok(tidy(ty, drops_nulls).unwrap_or(otherwise))
    })
}

struct Inference {
    has_only_strings: bool,
    prefers_decimal: bool,
    /// Set if strings may be timestamps.
    times: Option<Times>,
}

impl Inference {
    fn value(&self, reader: &mut Reader, first: Token) -> std::result::Result<Type, Malformed> {
        Ok(match first {
            _ if reader.depth() > MAX_DEPTH => {
                return Err(Malformed("it is nested more than 100 levels deep"));
            }
            Token::StartObject => {
                let mut fields = Vec::new();
                while let Some((key, first)) = reader.member()? {
                    let ty = self.value(reader, first)?;
                    fields.push(StructField { name: key.text().into_owned(), ty });
                }
                sorted_struct(fields)
            }
            Token::StartArray => {
                let mut element = Type::Null;
                while let Some(first) = reader.element()? {
                    element = merge(element, self.value(reader, first)?, &|_, _| Type::String);
                }
                Type::array(element)
            }
            Token::String(text) => match (&*text.text(), &self.times) {
                ("", _) => Type::Null,
                (text, _)
                    if self.prefers_decimal
                        && let Some(ty) = decimal_type(text) =>
                {
                    ty
                }
                (text, Some(times)) if times.parse(text, &Type::Timestamp).is_some() => {
                    Type::Timestamp
                }
                _ => Type::String,
            },
            Token::Integer(_) | Token::Float(_) | Token::Boolean(_) if self.has_only_strings => {
                Type::String
            }
            Token::Integer(text) if text.parse::<i64>().is_ok() => Type::BigInt,
            Token::Float(_) if !self.prefers_decimal => Type::Double,
            Token::Integer(text) | Token::Float(text) => decimal_type(text).unwrap_or(Type::Double),
            Token::Boolean(_) => Type::Boolean,
            Token::Null | Token::End | Token::Key(_) | Token::EndObject | Token::EndArray => {
                Type::Null
            }
        })
    }
}
