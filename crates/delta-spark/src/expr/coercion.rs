//! Coerces values to a common type where Spark's rules differ from DataFusion's: the operands of
//! comparisons, the branches of CASE, and the arguments of functions such as `coalesce`.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{DFSchema, ScalarValue, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::expr::{InList, ScalarFunction};
use datafusion::logical_expr::type_coercion::binary::type_union_resolution;
use datafusion::logical_expr::{
    Between, BinaryExpr, Case, Expr, ExprSchemable, Like, Operator, lit,
};
use delta_error::{Error, ErrorClass};
use delta_exec::functions::holds_floats;

use crate::expr::builtins::numbers::NORMAL_FLOATS;
use crate::expr::builtins::times::NORMAL_INTERVAL;
use crate::expr::casts::cast_to;
use crate::expr::{overloads, time_arithmetic};
use crate::types::{name_of, timestamp};

/// The Arrow metadata key that holds a column's declared type, such as `char(5)`.
pub(crate) const DECLARED_TYPE: &str = "__CHAR_VARCHAR_TYPE_STRING";

/// Functions whose arguments must share a type, each with the index of the first such argument.
const SAME_TYPE_ARGUMENTS: [(&str, usize); 10] = [
    ("coalesce", 0),
    ("nvl", 0),
    ("array_union", 0),
    ("array_except", 0),
    ("greatest", 0),
    ("least", 0),
    ("make_array", 0),
    ("array", 0),
    ("if", 1),
    ("nvl2", 1),
];

/// Returns Spark's common type for `types`, or `None` to leave the choice to DataFusion.
pub(crate) fn common_type(types: &[DataType], time_zone: &str) -> Option<DataType> {
    let known: Vec<_> = types.iter().filter(|data_type| !data_type.is_null()).collect();
    let others: Vec<_> = known.iter().copied().filter(|data_type| !data_type.is_string()).collect();
    let &first = others.first()?;
    let has_text = others.len() < known.len();
    if known.iter().all(|data_type| *data_type == first) {
        return None;
    }
    if matches!(first, DataType::Struct(_)) {
        return common_struct(&known, time_zone);
    }
    if let DataType::List(element) = first {
        let elements = known.iter().map(|list| match list {
            DataType::List(element) => Some(element.data_type().clone()),
            _ => None,
        });
        let common = common_type(&elements.collect::<Option<Vec<_>>>()?, time_zone)?;
        let element = element.as_ref().clone().with_data_type(common).with_nullable(true);
        return Some(DataType::List(element.into()));
    }
    let all = |test: fn(&DataType) -> bool| others.iter().all(|data_type| test(data_type));
    let any = |test: fn(&DataType) -> bool| others.iter().any(|data_type| test(data_type));
    if all(DataType::is_numeric) {
        return match (has_text, all(DataType::is_integer)) {
            (true, true) => Some(DataType::Int64),
            _ => (has_text || any(DataType::is_floating)).then_some(DataType::Float64),
        };
    }
    if all(|data_type| matches!(data_type, DataType::Date32 | DataType::Timestamp(..))) {
        return Some(if any(|data_type| matches!(data_type, DataType::Timestamp(_, Some(_)))) {
            timestamp(time_zone)
        } else if any(|data_type| matches!(data_type, DataType::Timestamp(..))) {
            DataType::Timestamp(TimeUnit::Microsecond, None)
        } else {
            DataType::Date32
        });
    }
    all(|data_type| *data_type == DataType::Boolean).then_some(DataType::Boolean)
}

/// Returns the common type by Spark's rules, or else by DataFusion's. The time zone is taken from a
/// timestamp among `types`, and defaults to UTC.
pub(crate) fn any_common_type(types: &[DataType]) -> Option<DataType> {
    let zone = types.iter().find_map(|data_type| match data_type {
        DataType::Timestamp(_, zone) => zone.as_deref(),
        _ => None,
    });
    common_type(types, zone.unwrap_or("UTC")).or_else(|| type_union_resolution(types))
}

/// Casts `operands` to their common type, if [`common_type`] finds one.
pub(crate) fn unify<'a>(
    operands: impl IntoIterator<Item = &'a mut Expr>,
    schema: &DFSchema,
    time_zone: &str,
) -> Result<()> {
    let operands: Vec<_> = operands.into_iter().collect();
    let types =
        operands.iter().map(|operand| operand.get_type(schema)).collect::<Result<Vec<_>>>()?;
    if let Some(common) = common_type(&types, time_zone) {
        for operand in operands {
            *operand = cast_to(std::mem::take(operand), &common, schema)?;
        }
    }
    Ok(())
}

/// Applies Spark's coercion rules and checks to the direct operands of `expr`.
pub(crate) fn unify_operands(expr: &mut Expr, schema: &DFSchema, time_zone: &str) -> Result<()> {
    let compared = |mut operands: Vec<&mut Expr>, by_bits: bool| {
        check_comparable(&operands, schema)?;
        pad_for_char(&mut operands, schema);
        unify(operands.iter_mut().map(|operand| &mut **operand), schema, time_zone)?;
        normalize(operands, by_bits, schema)
    };
    match expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if is_comparison(*op) => {
            compared(vec![left, right], false)
        }
        Expr::BinaryExpr(BinaryExpr { op: Operator::Plus | Operator::Minus, .. }) => {
            time_arithmetic::plan(expr, schema, time_zone)
        }
        Expr::Like(like) => check_escapes(like),
        Expr::Between(Between { expr, low, high, negated: _ }) => {
            compared(vec![expr, low, high], false)
        }
        Expr::InList(InList { expr, list, negated: _ }) => {
            // If all items are literals, their floats are not normalized, so that file skipping can
            // still use the list. `match_both_zeros` instead makes a zero match both 0.0 and -0.0.
            let by_bits = list.iter().any(|item| item.as_literal().is_none());
            compared([&mut **expr].into_iter().chain(list).collect(), by_bits)
        }
        Expr::Case(Case { expr, when_then_expr, else_expr }) => {
            if let Some(operand) = expr {
                compared(
                    [&mut **operand]
                        .into_iter()
                        .chain(when_then_expr.iter_mut().map(|(when, _)| &mut **when))
                        .collect(),
                    true,
                )?;
            }
            unify(
                when_then_expr
                    .iter_mut()
                    .map(|(_, then)| then)
                    .chain(else_expr)
                    .map(|result| &mut **result),
                schema,
                time_zone,
            )
        }
        Expr::ScalarFunction(ScalarFunction { func, args }) => {
            match SAME_TYPE_ARGUMENTS.iter().find(|(name, _)| *name == func.name()) {
                Some((_, first)) => unify(args.iter_mut().skip(*first), schema, time_zone),
                None => Ok(()),
            }?;
            overloads::adapt(expr, schema, time_zone)
        }
        _ => Ok(()),
    }
}

/// Normalizes compared operands so that equal values have equal bits.
///
/// DataFusion compares intervals, and floats inside nested values, by their bits. `by_bits` says
/// that it also compares top-level floats that way in this kind of expression.
fn normalize(operands: Vec<&mut Expr>, by_bits: bool, schema: &DFSchema) -> Result<()> {
    let types =
        operands.iter().map(|operand| operand.get_type(schema)).collect::<Result<Vec<_>>>()?;
    let has_interval = types.iter().any(|data_type| matches!(data_type, DataType::Interval(_)));
    for (operand, data_type) in operands.into_iter().zip(&types) {
        if has_interval && matches!(data_type, DataType::Interval(_) | DataType::Duration(_)) {
            *operand = NORMAL_INTERVAL.call([std::mem::take(operand)]);
        } else if holds_floats(data_type) && (by_bits || data_type.is_nested()) {
            *operand = NORMAL_FLOATS.call([std::mem::take(operand)]);
        }
    }
    Ok(())
}

/// Rejects a literal LIKE pattern with an escape character that escapes nothing, as in
/// `'C:\temp%'`. DataFusion would silently drop the backslash.
fn check_escapes(like: &Like) -> Result<()> {
    let Some(pattern) = overloads::literal_text(&like.pattern) else { return Ok(()) };
    let escape = like.escape_char.unwrap_or('\\');
    let mut rest = pattern.chars();
    while rest.any(|character| character == escape) {
        if !rest.next().is_some_and(|next| ['%', '_', escape].contains(&next)) {
            return plan_err!(
                "in the LIKE pattern '{pattern}', `{escape}` must stand before `%`, `_` or \
                 another `{escape}`. Double it to match it"
            );
        }
    }
    Ok(())
}

/// Rejects comparing a date or timestamp with a number. For `day > 20240101`, DataFusion would
/// compare the number of days since 1970.
fn check_comparable(operands: &[&mut Expr], schema: &DFSchema) -> Result<()> {
    let types =
        operands.iter().map(|operand| operand.get_type(schema)).collect::<Result<Vec<_>>>()?;
    let time = types.iter().find(|kind| matches!(kind, DataType::Date32 | DataType::Timestamp(..)));
    match time.zip(types.iter().find(|kind| kind.is_numeric())) {
        Some((time, number)) => Err(Error::new(
            ErrorClass::DatatypeMismatch,
            format!(
                "{} cannot be compared with {}. Write a date in quotes, as '2024-01-15'",
                name_of(time),
                name_of(number)
            ),
        )
        .into()),
        None => Ok(()),
    }
}

/// Returns the common type of structs, with the field names of the first struct. Fields are matched
/// by position, whereas DataFusion would match them by name.
fn common_struct(types: &[&DataType], time_zone: &str) -> Option<DataType> {
    let DataType::Struct(first) = types.first()? else { return None };
    let fields = first.iter().enumerate().map(|(index, field)| {
        let at_index = |data_type: &&DataType| match data_type {
            DataType::Struct(fields) if fields.len() == first.len() => {
                Some(fields[index].data_type().clone())
            }
            _ => None,
        };
        let types = types.iter().map(at_index).collect::<Option<Vec<_>>>()?;
        let common = common_type(&types, time_zone).or_else(|| type_union_resolution(&types))?;
        Some(field.as_ref().clone().with_data_type(common).with_nullable(true))
    });
    fields.collect::<Option<_>>().map(DataType::Struct)
}

fn is_comparison(op: Operator) -> bool {
    use Operator::{Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq};
    matches!(op, Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom)
}

/// Pads string literals and shorter CHAR columns among `operands` to the length of the longest
/// CHAR(n) column, because such a column stores padded values.
fn pad_for_char(operands: &mut [&mut Expr], schema: &DFSchema) {
    let length_of = |operand: &Expr| {
        let field = match operand {
            Expr::Column(_) | Expr::OuterReferenceColumn(..) => operand.to_field(schema).ok()?.1,
            _ => return None,
        };
        field
            .metadata()
            .get(DECLARED_TYPE)?
            .strip_prefix("char(")?
            .strip_suffix(')')?
            .parse::<usize>()
            .ok()
    };
    let length = operands.iter().filter_map(|operand| length_of(operand)).max();
    for operand in operands {
        if let Some((operand_length, length)) = length_of(operand).zip(length)
            && operand_length < length
        {
            **operand = datafusion::functions::unicode::rpad()
                .call(vec![std::mem::take(*operand), lit(length as i64)]);
        }
        if let (Some(length), Expr::Literal(ScalarValue::Utf8(Some(text)), _)) =
            (length, &**operand)
        {
            let text = text.trim_end_matches(' ');
            **operand =
                lit(text.to_owned() + &" ".repeat(length.saturating_sub(text.chars().count())));
        }
    }
}

/// Adds the zero of the opposite sign to an IN list that contains a float zero. DataFusion
/// evaluates a long IN list as a set of bit patterns, in which 0.0 and -0.0 differ.
pub(crate) fn match_both_zeros(list: &mut Vec<Expr>) {
    let other_zero = |item: &Expr| match item {
        Expr::Literal(ScalarValue::Float32(Some(zero)), _) if *zero == 0.0 => Some(lit(-zero)),
        Expr::Literal(ScalarValue::Float64(Some(zero)), _) if *zero == 0.0 => Some(lit(-zero)),
        _ => None,
    };
    list.extend(list.iter().find_map(other_zero));
}
