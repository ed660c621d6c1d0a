//! Rewrites `v:a.b[0]` and `variant_get(v, path [, type])` to a path lookup and an optional cast.

use datafusion::sql::sqlparser::ast::{
    CastKind, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, JsonPath,
    JsonPathElem, Value,
};
use delta_error::{Error, ErrorClass, Result};
use delta_spark::{VARIANT_PATH, call, text_literal};
use delta_syntax::{parse_expr, parse_type};

pub(super) fn of_access(value: Expr, path: &JsonPath) -> Result<Expr> {
    let named = |mark: &str, key: &str| {
        if key.contains("']") { format!("[{mark}\"{key}\"]") } else { format!("[{mark}'{key}']") }
    };
    let steps = path.path.iter().map(|step| match step {
        JsonPathElem::Dot { key, quoted: _ } => Ok(named("~", key)),
        JsonPathElem::Bracket { key } | JsonPathElem::ColonBracket { key } => match key {
            Expr::Value(literal) if let Value::SingleQuotedString(key) = &literal.value => {
                Ok(named("", key))
            }
            Expr::Value(literal) if let Value::Number(index, _) = &literal.value => {
                Ok(format!("[{index}]"))
            }
            other => Err(Error::unsupported(format!("`[{other}]` in a path after `:`"))
                .with_advice(
                    "Write a number or a key in quotes, or compute the path for variant_get",
                )),
        },
    });
    Ok(call(
        VARIANT_PATH,
        vec![value, text_literal(format!("${}", steps.collect::<Result<String>>()?))],
    ))
}

pub(super) fn of_call(function: &Function) -> Result<Option<Expr>> {
    let kind = match function.name.to_string().to_lowercase().as_str() {
        "variant_get" => CastKind::Cast,
        "try_variant_get" => CastKind::TryCast,
        _ => return Ok(None),
    };
    let usage = || {
        Error::new(
            ErrorClass::WrongNumArgs,
            format!(
                "{0} takes a variant, a path and perhaps a type in quotes, as in {0}(v, '$.a', 'int')",
                function.name
            ),
        )
    };
    let FunctionArguments::List(list) = &function.args else { return Err(usage()) };
    let arguments = list.args.iter().map(|argument| {
        if let FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) = argument {
            Some(expr.clone())
        } else {
            None
        }
    });
    let is_plain = function.over.is_none()
        && function.filter.is_none()
        && list.duplicate_treatment.is_none()
        && list.clauses.is_empty();
    let mut arguments = arguments
        .collect::<Option<Vec<_>>>()
        .filter(|all| is_plain && (2..=3).contains(&all.len()))
        .ok_or_else(usage)?;
    let to = arguments.split_off(2).pop();
    let found = call(VARIANT_PATH, arguments);
    let to = match to {
        None => return Ok(Some(found)),
        Some(Expr::Value(literal)) => parse_type(&literal.value.into_string().ok_or_else(usage)?)?,
        Some(_) => return Err(usage()),
    };
    let Expr::Cast { data_type, .. } = parse_expr(&format!("CAST(0 AS {to})"))? else {
        return Err(usage());
    };
    Ok(Some(Expr::Cast { kind, expr: Box::new(found), data_type, array: false, format: None }))
}
