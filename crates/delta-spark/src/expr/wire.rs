//! Serializes the operators and data types inside a `Kernel`, so that a plan can be sent to other
//! processes.

use datafusion::logical_expr::Operator;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serializer};

fn parse_operator<E: Error>(sign: &str) -> Result<Operator, E> {
    let all =
        [Operator::Plus, Operator::Minus, Operator::Multiply, Operator::Divide, Operator::Modulo];
    all.into_iter()
        .find(|operator| operator.to_string() == sign)
        .ok_or_else(|| E::custom("an unknown operator"))
}

pub(crate) mod operator {
    use super::{Deserialize, Deserializer, Operator, Serializer, parse_operator};

    pub(crate) fn serialize<S: Serializer>(
        operator: &Operator,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.collect_str(operator)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Operator, D::Error> {
        parse_operator(&String::deserialize(deserializer)?)
    }
}

pub(crate) mod operators {
    use super::{Deserialize, Deserializer, Operator, Serializer, parse_operator};

    pub(crate) fn serialize<S: Serializer>(
        operators: &[Operator],
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(operators.iter().map(ToString::to_string))
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Vec<Operator>, D::Error> {
        Vec::<String>::deserialize(deserializer)?.iter().map(|sign| parse_operator(sign)).collect()
    }
}

/// Serializes a data type as its display text. A nested type is serialized as a hex-encoded IPC
/// schema instead, since its text loses some field names and metadata.
pub(crate) mod data_type {
    use arrow::datatypes::{DataType, Field, Schema};
    use arrow::ipc::convert::{IpcSchemaEncoder, fb_to_schema};
    use arrow::ipc::writer::DictionaryTracker;

    use super::{Deserialize, Deserializer, Error, Serializer};

    const IPC: &str = "ipc:";

    pub(crate) fn serialize<S: Serializer>(
        data_type: &DataType,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        if !data_type.is_nested() {
            return serializer.collect_str(data_type);
        }
        let schema = Schema::new(vec![Field::new("", data_type.clone(), true)]);
        let mut tracker = DictionaryTracker::new(false);
        let encoded =
            IpcSchemaEncoder::new().with_dictionary_tracker(&mut tracker).schema_to_fb(&schema);
        serializer.serialize_str(&format!("{IPC}{}", hex::encode(encoded.finished_data())))
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<DataType, D::Error> {
        let text = String::deserialize(deserializer)?;
        let Some(digits) = text.strip_prefix(IPC) else {
            return text.parse().map_err(D::Error::custom);
        };
        let bytes = hex::decode(digits).map_err(D::Error::custom)?;
        let schema = fb_to_schema(arrow::ipc::root_as_schema(&bytes).map_err(D::Error::custom)?);
        schema
            .fields()
            .first()
            .map(|field| field.data_type().clone())
            .ok_or_else(|| D::Error::custom("no type"))
    }
}
