//! The `xpath` functions, with an evaluator of XPath 1.0. The crates for that are either no longer
//! kept, or implement later versions, whose results differ.

mod evaluate;
mod functions;
mod syntax;

use std::sync::Arc;

use arrow::array::{ArrayRef, Float32Array, Float64Array, Int16Array, Int32Array, Int64Array};
use delta_error::{Error, Result};

use self::evaluate::{Focus, Value};
use super::document::{Document, NodeKind};
use crate::convert::column::{Column, Scalar};
use crate::expression::Batch;
use crate::registry::{Body, Family, Function, Kind};
use crate::types::Type;

pub(in crate::builtins::formats) const FAMILY: Family = Family {
    title: "XML",
    kind: Kind::Scalar,
    kernels: &[],
    functions: &[
        Function {
            names: &["xpath"],
            signatures: &["xpath(xml STRING, path STRING) -> ARRAY<STRING>"],
            doc: "Returns the values of the texts and attributes that an expression of XPath 1.0 \
                  selects. An element gives NULL.",
            examples: &[(
                "xpath('<r><n>4</n><n>5</n><n>6</n></r>', '//n[. > 4]/text()')",
                "[5, 6]",
            )],
            body: Body::Kernel(select),
        },
        Function {
            names: &["xpath_string"],
            signatures: &["xpath_string(xml STRING, path STRING) -> STRING"],
            doc: "Returns the value of an XPath expression as a string. For nodes, that is all the \
                  text in the first.",
            examples: &[(
                r#"xpath_string('<r><n>4</n><n id="b">5</n></r>', 'r/n[last()]/@id')"#,
                "b",
            )],
            body: Body::Kernel(select),
        },
        Function {
            names: &["xpath_boolean"],
            signatures: &["xpath_boolean(xml STRING, path STRING) -> BOOLEAN"],
            doc: "Returns whether an XPath expression is true, or selects any node.",
            examples: &[("xpath_boolean('<r><n>4</n></r>', 'r/m')", "false")],
            body: Body::Kernel(select),
        },
        Function {
            names: &["xpath_short"],
            signatures: &["xpath_short(xml STRING, path STRING) -> SMALLINT"],
            doc: "Like `xpath_int`, but keeps the lowest 16 bits.",
            examples: &[("xpath_short('<r><n/><n/></r>', 'count(r/n)')", "2")],
            body: Body::Kernel(|batch| {
                Ok(Arc::new(numbers(batch, |number| number as i32 as i16)?.collect::<Int16Array>()))
            }),
        },
        Function {
            names: &["xpath_int"],
            signatures: &["xpath_int(xml STRING, path STRING) -> INT"],
            doc: "Returns the whole part of an XPath expression's value, or 0 for NaN.",
            examples: &[("xpath_int('<n>7.9</n>', 'n')", "7"), ("xpath_int('<n>x</n>', 'n')", "0")],
            body: Body::Kernel(|batch| {
                Ok(Arc::new(numbers(batch, |number| number as i32)?.collect::<Int32Array>()))
            }),
        },
        Function {
            names: &["xpath_long"],
            signatures: &["xpath_long(xml STRING, path STRING) -> BIGINT"],
            doc: "Like `xpath_int`, but returns a BIGINT.",
            examples: &[("xpath_long('<n>70000</n>', 'n * n')", "4900000000")],
            body: Body::Kernel(|batch| {
                Ok(Arc::new(numbers(batch, |number| number as i64)?.collect::<Int64Array>()))
            }),
        },
        Function {
            names: &["xpath_float"],
            signatures: &["xpath_float(xml STRING, path STRING) -> FLOAT"],
            doc: "Like `xpath_double`, but returns a FLOAT.",
            examples: &[("xpath_float('<n>7</n>', 'n div 2')", "3.5")],
            body: Body::Kernel(|batch| {
                Ok(Arc::new(numbers(batch, |number| number as f32)?.collect::<Float32Array>()))
            }),
        },
        Function {
            names: &["xpath_double", "xpath_number"],
            signatures: &["xpath_double(xml STRING, path STRING) -> DOUBLE"],
            doc: "Returns the value of an XPath expression as a number, or NaN if it is none.",
            examples: &[("xpath_double('<r><n>4</n><n>0.5</n></r>', 'sum(//n)')", "4.5")],
            body: Body::Kernel(|batch| {
                Ok(Arc::new(numbers(batch, |number| number)?.collect::<Float64Array>()))
            }),
        },
    ],
};

/// Calls `visit` with each row's document and value, or `None` for a NULL or empty argument.
fn for_each_row(
    batch: &Batch,
    mut visit: impl FnMut(Option<(&Document, Value)>) -> Result<()>,
) -> Result<()> {
    let parse = |path: &str| (!path.is_empty()).then(|| syntax::parse(path)).transpose();
    let mut paths = batch.parsed(1, parse)?;
    for (row, text) in batch.texts(0)?.iter().enumerate() {
        if let Some(text) = text.filter(|text| !text.is_empty())
            && let Some(Some(path)) = paths.get(row)?
        {
            let document = Document::parse(text);
            document.check(text)?;
            visit(Some((&document, Focus::evaluate_root(&document, path)?)))?;
        } else {
            visit(None)?;
        }
    }
    Ok(())
}

fn numbers<T>(batch: &Batch, convert: fn(f64) -> T) -> Result<std::vec::IntoIter<Option<T>>> {
    let mut numbers = Vec::with_capacity(batch.rows());
    for_each_row(batch, |found| {
        numbers.push(found.map(|(document, value)| convert(value.number(document))));
        Ok(())
    })?;
    Ok(numbers.into_iter())
}

/// Returns each row's value as a string, a boolean or an array, as the result's type asks.
fn select(batch: &Batch) -> Result<ArrayRef> {
    let mut column = Column::new(batch.result_type());
    for_each_row(batch, |found| {
        match (found, batch.result_type()) {
            (None, _) => column.push_null(),
            (Some((_, value)), Type::Boolean) => {
                column.push(Scalar::Integer(value.is_true().into()))
            }
            (Some((document, value)), Type::String) => column.push_text(&value.string(document)),
            (Some((document, value)), _) => {
                for node in value.nodes()?.iter().map(|index| &document.nodes[*index]) {
                    if matches!(node.kind, NodeKind::Root | NodeKind::Element) {
                        column.children[0].push_null();
                    } else {
                        column.children[0].push_text(&node.value);
                    }
                }
                column.close();
            }
        }
        Ok(())
    })?;
    column.finish(batch.time_zone())
}

fn invalid(problem: impl std::fmt::Display) -> Error {
    Error::invalid(format!("the XPath expression is invalid: {problem}"))
}
