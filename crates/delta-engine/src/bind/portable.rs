//! Rejects expressions that Spark cannot evaluate before they are stored in a table's log, where
//! they would stop Spark from writing to the table.

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, DataType, Expr, FunctionArguments, UnaryOperator, Value,
};
use delta_error::{Error, Result};
use delta_syntax::{parse_stored_expr, walk_expressions};

use super::{break_on_error, into_result};

/// The functions that Spark allows in both constraints and generated columns.
const FUNCTIONS: &str = "\
    abs acos acosh add_months aggregate array array_append array_compact array_contains array_distinct \
    array_except array_insert array_intersect array_join array_max array_min array_position array_prepend \
    array_remove array_repeat array_size array_sort array_union arrays_overlap arrays_zip ascii asin asinh \
    atan atan2 atanh base64 bigint bin bit_count bit_length boolean bround cardinality cbrt ceil ceiling char \
    char_length character_length chr coalesce concat concat_ws contains conv cos cosh cot crc32 date date_add \
    date_format date_part date_sub date_trunc dateadd datediff day dayofmonth dayofweek dayofyear degrees double \
    e element_at elt endswith exists exp expm1 factorial filter find_in_set flatten float floor forall \
    format_number format_string from_unixtime from_utc_timestamp get_json_object greatest hash hex hour hypot if \
    ifnull initcap instr int isnan isnotnull isnull last_day lcase least left len length levenshtein ln locate log \
    log10 log1p log2 lower lpad ltrim make_date make_timestamp map map_concat map_entries map_from_arrays \
    map_from_entries map_keys map_values md5 minute mod month months_between named_struct nanvl negative \
    next_day nullif nvl nvl2 octet_length overlay parse_url pi pmod position positive pow power printf quarter \
    radians regexp_extract regexp_like regexp_replace repeat replace reverse right rint round rpad rtrim second \
    sequence sha sha1 sha2 shiftleft shiftright shiftrightunsigned sign signum sin sinh size slice sort_array \
    soundex space split sqrt startswith str_to_map string struct substr substring substring_index tan tanh \
    timestamp to_date to_timestamp to_utc_timestamp transform translate trim trunc try_add try_divide \
    try_multiply try_subtract typeof ucase unbase64 unhex unix_timestamp upper weekday weekofyear xxhash64 year";

/// The functions for the current time, which are allowed everywhere but in generated columns.
const CURRENT_TIME_FUNCTIONS: &str = "current_date current_timestamp now";

/// Fails if Spark would not allow `sql`, an expression in the form that the log stores. With
/// `is_generated`, the expression is a generated column's and must not read the current time.
pub(crate) fn check_portable(sql: &str, is_generated: bool) -> Result<()> {
    let check = |expr: &Expr| {
        if is_portable(expr, is_generated) {
            Ok(())
        } else {
            Err(Error::invalid(format!(
                "`{expr}` cannot be part of a {}, because Spark does not allow it there and could no longer write to the table",
                if is_generated { "generated column" } else { "constraint or default" }
            ))
            .about(expr))
        }
    };
    into_result(walk_expressions(&parse_stored_expr(sql)?, |expr| break_on_error(check(expr))))
}

fn is_portable(expr: &Expr, is_generated: bool) -> bool {
    use BinaryOperator::{
        And, BitwiseAnd, BitwiseOr, BitwiseXor, Divide, Eq, Gt, GtEq, Lt, LtEq, Minus, Modulo,
        Multiply, MyIntegerDivide, NotEq, Or, Plus, Spaceship, StringConcat,
    };
    match expr {
        Expr::Function(call) => {
            let is_in = |names: &str| {
                names.split(' ').any(|name| call.name.to_string().eq_ignore_ascii_case(name))
            };
            let arguments =
                if let FunctionArguments::List(list) = &call.args { &list.args[..] } else { &[] };
            let is_text = |index: usize| {
                arguments.get(index).is_some_and(|argument| argument.to_string().starts_with('\''))
            };
            // DataFusion has overloads of these functions that Spark lacks.
            let is_sparks_form = match call.name.to_string().to_lowercase().as_str() {
                "trunc" => is_text(1),
                "regexp_like" => arguments.len() == 2,
                "regexp_replace" => !is_text(3),
                "array_sort" => !is_text(1),
                "unix_timestamp" => !is_generated || !arguments.is_empty(),
                _ => true,
            };
            is_sparks_form && (is_in(FUNCTIONS) || (!is_generated && is_in(CURRENT_TIME_FUNCTIONS)))
        }
        Expr::BinaryOp { op, .. } => matches!(
            op,
            And | Or
                | Eq
                | NotEq
                | Lt
                | LtEq
                | Gt
                | GtEq
                | Spaceship
                | Plus
                | Minus
                | Multiply
                | Divide
                | Modulo
                | MyIntegerDivide
                | StringConcat
                | BitwiseAnd
                | BitwiseOr
                | BitwiseXor
        ),
        Expr::UnaryOp { op, .. } => matches!(
            op,
            UnaryOperator::Not
                | UnaryOperator::BangNot
                | UnaryOperator::Minus
                | UnaryOperator::Plus
                | UnaryOperator::BitwiseNot
        ),
        Expr::Value(literal) => matches!(
            literal.value,
            Value::Null
                | Value::Boolean(_)
                | Value::Number(..)
                | Value::SingleQuotedString(_)
                | Value::HexStringLiteral(_)
        ),
        Expr::Cast { data_type, .. } => is_spark_type(data_type),
        Expr::TypedString(literal) => is_spark_type(&literal.data_type),
        Expr::Identifier(_)
        | Expr::CompoundIdentifier(_)
        | Expr::CompoundFieldAccess { .. }
        | Expr::Interval(_)
        | Expr::Nested(_)
        | Expr::IsNull(_)
        | Expr::IsNotNull(_)
        | Expr::IsTrue(_)
        | Expr::IsNotTrue(_)
        | Expr::IsFalse(_)
        | Expr::IsNotFalse(_)
        | Expr::IsDistinctFrom(..)
        | Expr::IsNotDistinctFrom(..)
        | Expr::InList { .. }
        | Expr::Between { .. }
        | Expr::Like { .. }
        | Expr::ILike { .. }
        | Expr::RLike { .. }
        | Expr::Case { .. }
        | Expr::Extract { .. }
        | Expr::Ceil { .. }
        | Expr::Floor { .. }
        | Expr::Position { .. }
        | Expr::Substring { .. }
        | Expr::Trim { .. }
        | Expr::Overlay { .. }
        | Expr::Lambda(_)
        | Expr::Struct { .. }
        | Expr::Named { .. } => true,
        _ => false,
    }
}

fn is_spark_type(data_type: &DataType) -> bool {
    let name = data_type.to_string().to_uppercase();
    !["TEXT", "BOOL", "TIMESTAMPTZ", "VARCHAR", "CHAR", "DOUBLE PRECISION"].contains(&name.as_str())
        && !name.ends_with("TIME ZONE")
}
