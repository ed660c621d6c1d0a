//! `schema_of_json` and `schema_of_json_agg`.

use arrow::array::ArrayRef;
use delta_error::{Error, ErrorClass, Result};

use super::syntax;
use crate::builtins::formats::inference::{describe_all, merge, sorted_struct, tidy};
use crate::builtins::formats::options::Options;
use crate::builtins::formats::parsing::{Times, decimal_type};
use crate::builtins::formats::variant_schemas::{Source, deserialized};
use crate::builtins::strings::rows::{Texts, read};
use crate::convert::json::{Malformed, Reader, Syntax, Token};
use crate::expression::{Batch, Kernel, Typed};
use crate::registry::Call;
use crate::types::{StructField, Type};

const MAX_DEPTH: usize = 100;

pub(super) fn prepare(call: &mut Call) -> Result<Type> {
    Options::prepare(call).map(|_| Type::String)
}

pub(super) fn schema_of_json(batch: &Batch) -> Result<ArrayRef> {
    let options = Options::of(batch)?;
    let inference = Inference::new(&options)?;
    describe_all(batch, |text| finished(inference.document(text)?, &options))
}

/// Gives the type of each document, serialized for the aggregate that merges them.
pub(super) const TYPES: Kernel = Kernel::new("json_types", |batch| {
    let inference = Inference::new(&Options::of(batch)?)?;
    read::<Texts>(batch)?
        .try_map(|text| serde_json::to_string(&inference.document(text)?).map_err(Error::internal))
});

/// Describes the serialized type that the aggregate gives.
pub(super) const DESCRIBE: Kernel = Kernel::new("describe_json_type", |batch| {
    let options = Options::of(batch)?;
    describe_all(batch, |state| finished(deserialized(state)?, &options))
});

pub(super) fn plan_aggregate(mut call: Call) -> Result<Typed> {
    Options::prepare(&mut call)?;
    let [json, options] = call.take()?;
    let types = call.cx.kernel(TYPES, [json, options.clone()], Type::String);
    let merged = call.aggregate(Source::Json.aggregate(), vec![types], Type::String)?;
    Ok(call.cx.kernel(DESCRIBE, [merged, options], Type::String))
}

/// Returns an inferred type without the parts that a schema cannot have.
fn finished(ty: Type, options: &Options) -> Result<Type> {
    let empty = Type::Struct(Vec::new());
    let otherwise = match &ty {
        Type::Struct(_) => empty,
        Type::Array(element) if matches!(**element, Type::Struct(_)) => Type::array(empty),
        _ => Type::String,
    };
    Ok(tidy(ty, options.flag("dropFieldIfAllNull", false)?).unwrap_or(otherwise))
}

struct Inference {
    syntax: Syntax,
    has_only_strings: bool,
    prefers_decimal: bool,
    /// Set if strings may be timestamps.
    times: Option<Times>,
}

impl Inference {
    fn new(options: &Options) -> Result<Self> {
        let infers_times = options.flag("inferTimestamp", false)?;
        let times = Times::new(options, |ty| infers_times && *ty == Type::Timestamp)?;
        Ok(Self {
            syntax: syntax(options)?,
            has_only_strings: options.flag("primitivesAsString", false)?,
            prefers_decimal: options.flag("prefersDecimal", false)?,
            times: infers_times.then_some(times),
        })
    }

    fn document(&self, text: &str) -> Result<Type> {
        let mut reader = Reader::new(self.syntax);
        let ty = reader.start(text).and_then(|first| self.value(&mut reader, first));
        ty.map_err(|Malformed(problem)| {
            let message = format!("'{text:.100}' cannot be parsed as JSON: {problem}");
            Error::new(ErrorClass::MalformedRecordInParsing, message)
        })
    }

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
