//! Functions that describe the types inside of variants, and the aggregate that merges types.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringArray};
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Accumulator, AggregateUDF, Volatility, create_udaf};
use delta_error::{Error, Result};
use parquet_variant::Variant;

use super::inference::{merge, sorted_struct, to_sql};
use crate::convert::variant;
use crate::expression::{Batch, Typed};
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::{StructField, Type};

pub(super) const FAMILY: Family = Family {
    title: "Variants",
    kind: Kind::Scalar,
    kernels: &[],
    functions: &[Function {
        names: &["schema_of_variant"],
        signatures: &["schema_of_variant(v VARIANT) -> STRING"],
        doc: "Describes the type of the value in `v`. Elements of an array that have no common \
              type are VARIANT.",
        examples: &[(
            r#"schema_of_variant(parse_json('{"n": 2.50, "mixed": [1, "x"]}'))"#,
            "OBJECT<mixed: ARRAY<VARIANT>, n: DECIMAL(2,1)>",
        )],
        body: Body::Kernel(schema_of_variant),
    }],
};

pub(super) const AGGREGATES: Family = Family {
    title: "Variants",
    kind: Kind::Aggregate,
    kernels: &[],
    functions: &[Function {
        names: &["schema_of_variant_agg"],
        signatures: &["schema_of_variant_agg(v VARIANT) -> STRING"],
        doc: "Describes the type that holds all values of `v`, like `schema_of_variant`.",
        examples: &[(
            "SELECT schema_of_variant_agg(parse_json(j)) FROM VALUES ('[]'), ('[7]') AS t(j)",
            "ARRAY<BIGINT>",
        )],
        body: Body::Build(plan_aggregate),
    }],
};

fn common(left: Type, right: Type) -> Type {
    merge(left, right, &|_, _| Type::Variant)
}

#[recursive::recursive]
fn type_of(value: &Variant) -> Result<Type> {
    match value {
        Variant::Null => Ok(Type::Null),
        Variant::Object(object) => {
            let field = |(key, value): (&str, _)| {
                Ok(StructField { name: key.into(), ty: type_of(&value)? })
            };
            object.iter().map(field).collect::<Result<_>>().map(sorted_struct)
        }
        Variant::List(list) => {
            let merged = list.iter().try_fold(Type::Null, |ty, own| Ok(common(ty, type_of(&own)?)));
            merged.map(Type::array)
        }
        _ if let Some((digits, scale)) = variant::decimal(value) => {
            let length = digits.unsigned_abs().checked_ilog10().unwrap_or(0) as u8 + 1;
            Ok(Type::Decimal(length.max(scale), scale))
        }
        _ => variant::source_type(value)
            .ok_or_else(|| Error::unsupported("the schema of a variant with a UUID or a time")),
    }
}

fn schema_of_variant(batch: &Batch) -> Result<ArrayRef> {
    let values = batch.array(0)?;
    let describe = |value| Ok(to_sql(&type_of(&value)?, "OBJECT"));
    let schemas =
        variant::decode(&values)?.into_iter().map(|value| value.map(describe).transpose());
    Ok(Arc::new(schemas.collect::<Result<StringArray>>()?))
}

fn plan_aggregate(mut call: Call) -> Result<Typed> {
    let arguments = std::mem::take(&mut call.args);
    call.aggregate(Source::Variant.aggregate(), arguments, Type::String)
}

/// What the merged types come from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    /// The aggregate takes variants, and describes their type.
    Variant,
    /// The aggregate takes and gives serialized types.
    Json,
}

impl Source {
    pub(super) fn aggregate(self) -> Arc<AggregateUDF> {
        let (name, input) = match self {
            Self::Variant => ("__schema_of_variant_agg", Type::Variant),
            Self::Json => ("__schema_of_json_agg", Type::String),
        };
        let function = create_udaf(
            name,
            vec![input.to_arrow("UTC")],
            Arc::new(DataType::Utf8View),
            Volatility::Immutable,
            Arc::new(move |_| Ok(Box::new(Schema(Type::Null, self)))),
            Arc::new(vec![DataType::Utf8View]),
        );
        delta_exec::functions::aggregate::corrected(Arc::new(function), false)
    }
}

/// Returns the functions behind `schema_of_variant_agg` and `schema_of_json_agg`.
pub(crate) fn aggregates() -> [Arc<AggregateUDF>; 2] {
    [Source::Variant, Source::Json].map(Source::aggregate)
}

pub(super) fn deserialized(state: &str) -> Result<Type> {
    serde_json::from_str(state)
        .map_err(|_| Error::unsupported("the schema of values that are nested this deeply"))
}

/// The type of the values so far.
#[derive(Debug)]
struct Schema(Type, Source);

impl Schema {
    fn add(&mut self, ty: Type) {
        let known = std::mem::replace(&mut self.0, Type::Null);
        self.0 = match self.1 {
            Source::Variant => common(known, ty),
            Source::Json => merge(known, ty, &|_, _| Type::String),
        };
    }

    fn serialized(&self) -> Result<ScalarValue> {
        Ok(ScalarValue::Utf8View(Some(serde_json::to_string(&self.0).map_err(Error::internal)?)))
    }
}

impl Accumulator for Schema {
    fn update_batch(&mut self, values: &[ArrayRef]) -> datafusion::error::Result<()> {
        if self.1 == Source::Json {
            return self.merge_batch(values);
        }
        for value in variant::decode(&values[0])?.iter().flatten() {
            self.add(type_of(value)?);
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> datafusion::error::Result<()> {
        for state in states[0].as_string_view().iter().flatten() {
            self.add(deserialized(state)?);
        }
        Ok(())
    }

    fn state(&mut self) -> datafusion::error::Result<Vec<ScalarValue>> {
        Ok(vec![self.serialized()?])
    }

    fn evaluate(&mut self) -> datafusion::error::Result<ScalarValue> {
        Ok(match self.1 {
            Source::Variant => ScalarValue::Utf8View(Some(to_sql(&self.0, "OBJECT"))),
            Source::Json => self.serialized()?,
        })
    }

    fn size(&self) -> usize {
        size_of::<Self>() + heap_size(&self.0)
    }
}

fn heap_size(ty: &Type) -> usize {
    match ty {
        Type::Array(element) => size_of::<Type>() + heap_size(element),
        Type::Struct(fields) => {
            fields.iter().map(|own| size_of_val(own) + own.name.len() + heap_size(&own.ty)).sum()
        }
        _ => 0,
    }
}
