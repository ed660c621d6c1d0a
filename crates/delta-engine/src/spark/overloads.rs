//! Functions whose meaning in Spark depends on the types of their arguments.

use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, ScalarValue, plan_err};
use datafusion::error::Result;
use datafusion::functions::datetime::expr_fn::date_part;
use datafusion::functions_nested::expr_fn::{array_concat, array_reverse};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{Expr, ExprSchemable, lit, when};

use super::casts::cast_to;
use super::kernel::Kernel;
use super::type_name;

/// What to compute instead of `call`, if anything. DataFusion has not coerced the result yet.
pub(super) fn resolve(call: &ScalarFunction, schema: &DFSchema) -> Result<Option<Expr>> {
    let arguments = call.args.as_slice();
    let Some(first) = arguments.first() else { return Ok(None) };
    let literal = |expr: &Expr| expr.as_literal().cloned().unwrap_or(ScalarValue::Null);
    Ok(Some(match (call.name(), first.get_type(schema)?) {
        ("typeof", _) => lit(type_name(&first.to_field(schema)?.1)),
        ("reverse", DataType::List(_)) => array_reverse(first.clone()),
        ("concat", DataType::List(_)) => {
            let all_known =
                arguments.iter().map(|list| list.clone().is_not_null()).fold(lit(true), Expr::and);
            when(all_known, array_concat(arguments.to_vec())).end()?
        }
        ("lpad" | "rpad", DataType::Binary) => {
            return plan_err!("`{}` takes text, not binary", call.name());
        }
        ("round", float) if float.is_floating() => {
            Kernel::RoundFloat.call([first.clone(), arguments.get(1).cloned().unwrap_or(lit(0))])
        }
        ("round", DataType::Decimal128(precision, scale)) => {
            let ScalarValue::Int32(Some(places @ 0..)) =
                arguments.get(1).map_or(ScalarValue::from(0), literal)
            else {
                return Ok(None);
            };
            let kept = scale.min(i8::try_from(places).unwrap_or(i8::MAX));
            // One more digit, for 9.9 to become 10.
            let precision = precision.saturating_add_signed(1 + kept - scale).min(38);
            cast_to(first.clone(), &DataType::Decimal128(precision, kept), schema)?
        }
        ("date_part", _)
            if let (Some(Some(part)), Some(time)) =
                (literal(first).try_as_str(), arguments.get(1))
                && ["s", "sec", "secs", "second", "seconds"]
                    .contains(&part.to_lowercase().as_str()) =>
        {
            let micros = cast_to(
                date_part(lit("microsecond"), time.clone()),
                &DataType::Decimal128(10, 0),
                schema,
            )?;
            cast_to(
                micros * lit(ScalarValue::Decimal128(Some(1), 6, 6)),
                &DataType::Decimal128(8, 6),
                schema,
            )?
        }
        _ => return Ok(None),
    }))
}
