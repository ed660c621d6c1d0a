//! Functions whose meaning in Spark depends on the types of their arguments.

use std::sync::LazyLock;

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{DFSchema, ScalarValue, plan_err};
use datafusion::error::Result;
use datafusion::functions::datetime::expr_fn::date_part;
use datafusion::functions_nested::expr_fn::array_reverse;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::type_coercion::binary::comparison_coercion;
use datafusion::logical_expr::{Expr, ExprSchemable, Operator, lit};
use delta_error::{Error, ErrorClass, Place};
use regex::Regex;

use crate::date_patterns::DatePattern;
use crate::expr::arithmetic;
use crate::expr::builtins::numbers::{GREATEST, LEAST, NULL_IF};
use crate::expr::builtins::ordering::{ARRAY_MAX, ARRAY_MIN, ARRAY_SORT};
use crate::expr::builtins::regexps;
use crate::expr::builtins::times::{FORMAT_TIME, NORMAL_INTERVAL, PARSE_TIME, WALL_CLOCK};
use crate::expr::casts::cast_to;
use crate::expr::coercion::common_type;
use crate::expr::kernel::Kernel;
use crate::types::{name_of, timestamp, type_name};

/// Functions that Spark computes on doubles, but DataFusion computes in single precision for a
/// FLOAT argument.
const ON_DOUBLES: [&str; 19] = [
    "acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "cbrt", "cos", "cosh", "cot",
    "degrees", "exp", "expm1", "radians", "sin", "sinh", "tan", "tanh",
];

pub(crate) fn literal_text(expr: &Expr) -> Option<&str> {
    expr.as_literal()?.try_as_str()?
}

/// Casts and checks the arguments of a scalar function call as Spark does. It may replace `expr`
/// entirely, and the analysis then continues with the replacement.
pub(crate) fn adapt(expr: &mut Expr, schema: &DFSchema, time_zone: &str) -> Result<()> {
    let Expr::ScalarFunction(ScalarFunction { func, args }) = expr else { return Ok(()) };
    let cast = |value: &mut Expr, to: &DataType| cast_to(std::mem::take(value), to, schema);
    match (func.name(), args.as_mut_slice()) {
        (name, arguments) if ON_DOUBLES.contains(&name) => {
            for argument in arguments {
                if argument.get_type(schema)? == DataType::Float32 {
                    *argument = cast(argument, &DataType::Float64)?;
                }
            }
        }
        ("nullif", [value, other]) => {
            let types = [value.get_type(schema)?, other.get_type(schema)?];
            let common = common_type(&types, time_zone);
            let Some(common) = common.or_else(|| comparison_coercion(&types[0], &types[1])) else {
                let [value, other] = types.each_ref().map(name_of);
                return Err(Error::new(
                    ErrorClass::DatatypeMismatch,
                    format!("`nullif` cannot compare {value} with {other}"),
                )
                .at(Place::Function("nullif".to_owned()))
                .into());
            };
            *other = cast(other, &common)?;
            if common != types[0] {
                *expr = NULL_IF.call(std::mem::take(args));
            }
        }
        ("greatest" | "least", arguments) => {
            for argument in arguments {
                if matches!(argument.get_type(schema)?, DataType::Interval(_)) {
                    *argument = NORMAL_INTERVAL.call([std::mem::take(argument)]);
                }
            }
        }
        ("pmod", [left, right])
            if arithmetic::is_decimal_operation(&[
                left.get_type(schema)?,
                right.get_type(schema)?,
            ]) =>
        {
            for operand in [left, right] {
                *operand = arithmetic::as_decimal(std::mem::take(operand), schema)?.0;
            }
        }
        ("format_string", [format, values @ ..]) => {
            prepare_formatted(literal_text(format), values, schema)?;
        }
        // A negative length means the replacement's length, which is also the default.
        ("overlay", [_, _, _, Expr::Literal(ScalarValue::Int32(Some(..0)), _)]) => args.truncate(3),
        (name, [time]) if name == WALL_CLOCK.name => {
            // A string may have a UTC offset, which a direct cast to TIMESTAMP_NTZ would drop.
            if time.get_type(schema)?.is_string() {
                *time = cast(time, &timestamp(time_zone))?;
            }
            *expr = cast(time, &DataType::Timestamp(TimeUnit::Microsecond, None))?;
        }
        (name, [time, _]) if name == PARSE_TIME.name && time.get_type(schema)?.is_temporal() => {
            *expr = std::mem::take(time);
        }
        (name, [_, pattern]) if [FORMAT_TIME.name, PARSE_TIME.name].contains(&name) => {
            literal_text(pattern).map(DatePattern::new).transpose()?;
        }
        _ => {}
    }
    Ok(())
}

static SPECIFIER: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"%(?<index>[0-9]+\$)?[-#+ 0,(<]*[0-9]*(?:\.(?<places>[0-9]+))?(?<kind>.)").ok()
});

/// Rounds and casts the float and decimal arguments of `format_string`. Java rounds half up for
/// `%f`, and formats a value for `%s` as a cast to STRING does. DataFusion does neither.
fn prepare_formatted(format: Option<&str>, values: &mut [Expr], schema: &DFSchema) -> Result<()> {
    let specifiers =
        SPECIFIER.iter().zip(format).flat_map(|(regex, text)| regex.captures_iter(text));
    let specifiers: Vec<_> =
        specifiers.filter(|specifier| !["%", "n"].contains(&&specifier["kind"])).collect();
    // A float or decimal is prepared for its one specifier, so reject it if that is not known: the
    // format is not a literal, or has `$` or `<`, which can give a value several specifiers.
    if format.is_none()
        || specifiers
            .iter()
            .any(|specifier| specifier.name("index").is_some() || specifier[0].contains('<'))
    {
        if values
            .iter()
            .any(|value| value.get_type(schema).is_ok_and(|data_type| has_fraction(&data_type)))
        {
            return plan_err!(
                "`format_string` takes a float or a decimal only with a literal format that has \
                 no `$` or `<`. Round the number, and CAST it to STRING"
            );
        }
        return Ok(());
    }
    for (specifier, value) in specifiers.iter().zip(values) {
        let places = specifier.name("places").and_then(|digits| digits.as_str().parse().ok());
        let places: i32 = places.unwrap_or(6);
        *value = match (&specifier["kind"], value.get_type(schema)?) {
            ("s" | "S", data_type) if has_fraction(&data_type) => {
                cast_to(std::mem::take(value), &DataType::Utf8, schema)?
            }
            ("f", data_type) if has_fraction(&data_type) => {
                let double = cast_to(std::mem::take(value), &DataType::Float64, schema)?;
                Kernel::RoundFloat.call([double, lit(places)])
            }
            _ => continue,
        };
    }
    Ok(())
}

pub(crate) fn has_fraction(number: &DataType) -> bool {
    number.is_floating() || number.is_decimal()
}

fn round_decimal(
    call: &ScalarFunction,
    precision: u8,
    scale: i8,
    schema: &DFSchema,
) -> Result<Expr> {
    let value = call.args[0].clone();
    // Allow one more digit, since rounding can carry: 9.9 becomes 10.
    let with_scale = |kept: i8| precision.saturating_add_signed(1 + kept - scale).min(38);
    let places = match call.args.get(1).unwrap_or(&lit(0)) {
        Expr::Literal(ScalarValue::Int32(Some(places)), _) => (*places).clamp(-37, scale.into()),
        computed => {
            let wider = cast_to(value, &DataType::Decimal128(with_scale(scale), scale), schema)?;
            return Ok(call.func.call(vec![wider, computed.clone()]));
        }
    };
    if let Ok(kept @ 0..) = i8::try_from(places) {
        return cast_to(value, &DataType::Decimal128(with_scale(kept), kept), schema);
    }
    let digits = places.unsigned_abs();
    let step = lit(ScalarValue::Decimal128(Some(10_i128.pow(digits)), 38, 0));
    let steps = Kernel::Decimal(Operator::Divide, 38, 0).call([value, step.clone()]);
    let precision = with_scale(0).max(digits as u8 + 1);
    Ok(Kernel::Decimal(Operator::Multiply, precision, 0).call([steps, step]))
}

/// Returns the expression that replaces `call` for its argument types, or `None` to keep the call.
/// The caller must still apply DataFusion's type coercion to the replacement.
pub(crate) fn resolve(call: &ScalarFunction, schema: &DFSchema) -> Result<Option<Expr>> {
    let arguments = call.args.as_slice();
    let Some(first) = arguments.first() else { return Ok(None) };
    Ok(Some(match (call.name(), first.get_type(schema)?) {
        ("typeof", _) => lit(type_name(&first.to_field(schema)?.1)),
        ("reverse", DataType::List(_)) => array_reverse(first.clone()),
        ("lpad" | "rpad", DataType::Binary) => {
            return Err(Error::new(
                ErrorClass::DatatypeMismatch,
                format!("`{}` takes text, not binary", call.name()),
            )
            .at(Place::Function(call.name().to_owned()))
            .into());
        }
        ("round", float) if float.is_floating() => {
            Kernel::RoundFloat.call([first.clone(), arguments.get(1).cloned().unwrap_or(lit(0))])
        }
        ("round", DataType::Decimal128(precision, scale)) => {
            round_decimal(call, precision, scale, schema)?
        }
        ("greatest", kind) if kind.is_floating() || kind.is_nested() => GREATEST.call(arguments),
        ("least", kind) if kind.is_floating() || kind.is_nested() => LEAST.call(arguments),
        (name, DataType::List(element)) if element.data_type().is_nested() => {
            let options: Vec<_> = arguments[1..].iter().map(literal_text).collect();
            match (name, options.as_slice()) {
                ("array_max", []) => ARRAY_MAX.call(arguments),
                ("array_min", []) => ARRAY_MIN.call(arguments),
                ("array_sort", [Some("ASC"), Some("NULLS LAST")]) => {
                    ARRAY_SORT.call(&arguments[..1])
                }
                _ => return Ok(None),
            }
        }
        // For `epoch`, the `date_part` of `datafusion-spark` would declare an INT but return a
        // DOUBLE, so call DataFusion's directly.
        ("date_part", _)
            if let (Some(part), Some(time)) = (literal_text(first), arguments.get(1))
                && part.eq_ignore_ascii_case("epoch") =>
        {
            date_part(lit(part), time.clone())
        }
        // Rewrite the regex `^prefix` as a LIKE, which file skipping can use.
        (name, text)
            if name == regexps::LIKE.name
                && text.is_string()
                && let Some(pattern) = arguments.get(1).and_then(literal_text)
                && let Some(prefix) = pattern.strip_prefix('^')
                && !prefix.is_empty()
                && prefix.chars().all(char::is_alphanumeric) =>
        {
            first.clone().like(lit(format!("{prefix}%")))
        }
        ("date_part", _)
            if let (Some(part), Some(time)) = (literal_text(first), arguments.get(1))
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
