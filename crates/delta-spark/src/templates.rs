//! Templates: Spark functions that are defined as SQL expressions over other functions, and are
//! expanded in the syntax tree before planning.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentList,
    FunctionArguments, Ident, ObjectName, Value,
};
use delta_error::{Error, ErrorClass, Place, Result};
use delta_syntax::{parse_expr, walk_expressions, walk_expressions_mut};

/// The scalar templates, as name, number of arguments and definition. `$1` is the first argument.
///
/// Calls inside a definition are not expanded again. An argument that a definition uses twice is
/// evaluated twice.
const SCALARS: &[(&str, usize, &str)] = &[
    ("year", 1, "date_part('year', CAST($1 AS DATE))"),
    ("quarter", 1, "date_part('quarter', CAST($1 AS DATE))"),
    ("month", 1, "date_part('month', CAST($1 AS DATE))"),
    ("day", 1, "date_part('day', CAST($1 AS DATE))"),
    ("dayofmonth", 1, "date_part('day', CAST($1 AS DATE))"),
    ("dayofweek", 1, "date_part('dow', CAST($1 AS DATE))"),
    ("dayofyear", 1, "date_part('doy', CAST($1 AS DATE))"),
    ("weekofyear", 1, "date_part('week', CAST($1 AS DATE))"),
    ("weekday", 1, "weekday(CAST($1 AS DATE))"),
    ("hour", 1, "hour(__wall_clock($1))"),
    ("minute", 1, "minute(__wall_clock($1))"),
    ("second", 1, "second(__wall_clock($1))"),
    ("dayname", 1, "to_char(CAST($1 AS DATE), '%a')"),
    ("monthname", 1, "monthname(CAST($1 AS DATE))"),
    ("date_add", 2, "date_add(CAST($1 AS DATE), CAST($2 AS INT))"),
    ("dateadd", 2, "date_add(CAST($1 AS DATE), CAST($2 AS INT))"),
    ("date_sub", 2, "date_sub(CAST($1 AS DATE), CAST($2 AS INT))"),
    ("add_months", 2, "add_months(CAST($1 AS DATE), CAST($2 AS INT))"),
    ("last_day", 1, "last_day(CAST($1 AS DATE))"),
    ("next_day", 2, "next_day(CAST($1 AS DATE), $2)"),
    ("date_trunc", 2, "date_trunc($1, CAST($2 AS TIMESTAMP))"),
    ("datetrunc", 2, "date_trunc($1, CAST($2 AS TIMESTAMP))"),
    ("datediff", 2, "CAST(CAST($1 AS DATE) - CAST($2 AS DATE) AS INT)"),
    ("date_diff", 2, "CAST(CAST($1 AS DATE) - CAST($2 AS DATE) AS INT)"),
    ("from_utc_timestamp", 2, "from_utc_timestamp(CAST($1 AS TIMESTAMP), $2)"),
    ("to_utc_timestamp", 2, "to_utc_timestamp(CAST($1 AS TIMESTAMP), $2)"),
    ("to_char", 2, "__date_format($1, $2)"),
    ("timestamp_millis", 1, "to_timestamp_millis(CAST($1 AS BIGINT))"),
    ("timestamp_micros", 1, "to_timestamp_micros(CAST($1 AS BIGINT))"),
    ("date", 1, "CAST($1 AS DATE)"),
    ("timestamp", 1, "CAST($1 AS TIMESTAMP)"),
    ("to_date", 1, "CAST($1 AS DATE)"),
    ("to_date", 2, "CAST(CAST(__to_timestamp($1, $2) AS TIMESTAMP) AS DATE)"),
    ("to_timestamp", 1, "CAST($1 AS TIMESTAMP)"),
    ("to_timestamp", 2, "CAST(__to_timestamp($1, $2) AS TIMESTAMP)"),
    ("to_timestamp_ntz", 1, "CAST($1 AS TIMESTAMP_NTZ)"),
    ("date_format", 2, "__date_format(CAST($1 AS TIMESTAMP), $2)"),
    ("from_unixtime", 1, "CAST(CAST(CAST($1 AS BIGINT) AS TIMESTAMP) AS STRING)"),
    ("from_unixtime", 2, "__date_format(CAST(CAST($1 AS BIGINT) AS TIMESTAMP), $2)"),
    ("unix_timestamp", 0, "CAST(now() AS BIGINT)"),
    ("unix_timestamp", 1, "div(unix_micros(CAST($1 AS TIMESTAMP)), 1000000)"),
    ("unix_timestamp", 2, "div(unix_micros(CAST(__to_timestamp($1, $2) AS TIMESTAMP)), 1000000)"),
    ("timestamp_seconds", 1, "CAST($1 AS TIMESTAMP)"),
    ("boolean", 1, "CAST($1 AS BOOLEAN)"),
    ("int", 1, "CAST($1 AS INT)"),
    ("bigint", 1, "CAST($1 AS BIGINT)"),
    ("float", 1, "CAST($1 AS FLOAT)"),
    ("double", 1, "CAST($1 AS DOUBLE)"),
    ("string", 1, "CAST($1 AS STRING)"),
    ("isnull", 1, "$1 IS NULL"),
    ("isnotnull", 1, "$1 IS NOT NULL"),
    ("isnan", 1, "isnan(CAST($1 AS DOUBLE)) IS TRUE"),
    ("try_divide", 2, "$1 / nullif($2, 0)"),
    ("mod", 2, "$1 % $2"),
    ("negative", 1, "-$1"),
    ("ln", 1, "ln(nullif(greatest(CAST($1 AS DOUBLE), 0), 0))"),
    ("log", 1, "ln(nullif(greatest(CAST($1 AS DOUBLE), 0), 0))"),
    ("log2", 1, "log2(nullif(greatest(CAST($1 AS DOUBLE), 0), 0))"),
    ("log10", 1, "log10(nullif(greatest(CAST($1 AS DOUBLE), 0), 0))"),
    (
        "log",
        2,
        "ln(nullif(greatest(CAST($2 AS DOUBLE), 0), 0)) \
         / ln(nullif(greatest(CAST($1 AS DOUBLE), 0), 0))",
    ),
    ("sqrt", 1, "sqrt(CAST($1 AS DOUBLE))"),
    ("power", 2, "power(CAST($1 AS DOUBLE), CAST($2 AS DOUBLE))"),
    ("pow", 2, "power(CAST($1 AS DOUBLE), CAST($2 AS DOUBLE))"),
    ("rint", 1, "rint(CAST($1 AS DOUBLE))"),
    ("factorial", 1, "factorial(CAST($1 AS INT))"),
    ("sign", 1, "signum(CAST($1 AS DOUBLE))"),
    ("rand", 0, "random()"),
    ("lcase", 1, "lower($1)"),
    ("ucase", 1, "upper($1)"),
    ("locate", 2, "strpos($2, $1)"),
    ("startswith", 2, "starts_with($1, $2)"),
    ("endswith", 2, "ends_with($1, $2)"),
    ("left", 2, "substring($1, 1, $2)"),
    ("right", 2, "right($1, __not_negative($2))"),
    ("position", 2, "strpos($2, $1)"),
    ("ltrim", 2, "ltrim($2, $1)"),
    ("rtrim", 2, "rtrim($2, $1)"),
    ("replace", 2, "replace($1, $2, '')"),
    ("chr", 1, "char(CAST($1 AS BIGINT))"),
    ("space", 1, "space(CAST($1 AS INT))"),
    ("str_to_map", 1, "__str_to_map($1, ',', ':')"),
    ("str_to_map", 2, "__str_to_map($1, $2, ':')"),
    ("str_to_map", 3, "__str_to_map($1, $2, $3)"),
    ("rlike", 2, "__regexp_like($1, $2)"),
    ("regexp_like", 2, "__regexp_like($1, $2)"),
    ("regexp_count", 2, "__regexp_count($1, $2)"),
    ("regexp_instr", 2, "__regexp_instr($1, $2)"),
    ("regexp_instr", 3, "__regexp_instr($1, $2, $3)"),
    ("regexp_replace", 3, "__regexp_replace($1, $2, $3)"),
    ("regexp_replace", 4, "__regexp_replace($1, $2, $3, $4)"),
    // Spark lacks the `regexp_*` signatures below, so DataFusion's functions compute them, after
    // `__rust_regex` has translated the pattern from Java's syntax.
    ("regexp_like", 3, "regexp_like($1, __rust_regex($2, $3), $3)"),
    ("regexp_match", 2, "regexp_match($1, __rust_regex($2, ''))"),
    ("regexp_match", 3, "regexp_match($1, __rust_regex($2, $3), $3)"),
    ("regexp_count", 3, "regexp_count($1, __rust_regex($2, ''), $3)"),
    ("regexp_count", 4, "regexp_count($1, __rust_regex($2, $4), $3, $4)"),
    ("regexp_instr", 4, "regexp_instr($1, __rust_regex($2, ''), $3, $4)"),
    ("regexp_instr", 5, "regexp_instr($1, __rust_regex($2, $5), $3, $4, $5)"),
    ("regexp_instr", 6, "regexp_instr($1, __rust_regex($2, $5), $3, $4, $5, $6)"),
    ("array_sort", 1, "array_sort($1, 'ASC', 'NULLS LAST')"),
    ("sort_array", 1, "array_sort($1, 'ASC', 'NULLS FIRST')"),
    ("array_size", 1, "size($1)"),
    ("cardinality", 1, "size($1)"),
    ("array_position", 2, "__array_position($1, $2)"),
    ("map", 2, "make_map($1, $2)"),
    ("filter", 2, "array_filter($1, $2)"),
    ("transform", 2, "array_transform($1, $2)"),
    ("bar", 3, "bar(CAST($1 AS DOUBLE), CAST($2 AS DOUBLE), CAST($3 AS DOUBLE), 30)"),
    ("bar", 4, "bar(CAST($1 AS DOUBLE), CAST($2 AS DOUBLE), CAST($3 AS DOUBLE), CAST($4 AS INT))"),
    ("explode", 1, "unnest($1)"),
];

/// The aggregate templates, in the format of [`SCALARS`]. Each definition is a single call, which
/// inherits the original call's DISTINCT, FILTER and OVER.
const AGGREGATES: &[(&str, usize, &str)] = &[
    ("count_if", 1, "count(nullif($1, false))"),
    ("first", 1, "first_value($1)"),
    ("last", 1, "last_value($1)"),
    ("any_value", 1, "first_value($1)"),
    ("max_by", 2, "first_value($1 ORDER BY $2 DESC) FILTER (WHERE $2 IS NOT NULL)"),
    ("min_by", 2, "first_value($1 ORDER BY $2) FILTER (WHERE $2 IS NOT NULL)"),
    ("every", 1, "bool_and($1)"),
    ("some", 1, "bool_or($1)"),
    ("array_agg", 1, "array_agg($1) FILTER (WHERE $1 IS NOT NULL)"),
    ("string_agg", 1, "string_agg($1, '')"),
    ("listagg", 1, "string_agg($1, '')"),
    ("listagg", 2, "string_agg($1, $2)"),
    ("median", 1, "median(CAST($1 AS DOUBLE))"),
    ("percentile", 2, "percentile_cont(CAST($1 AS DOUBLE), $2)"),
    ("approx_count_distinct", 1, "approx_distinct($1)"),
    ("variance", 1, "var_samp($1)"),
    ("std", 1, "stddev($1)"),
];

/// The maximum length of the SQL text of an argument that a definition uses more than once. Without
/// a limit, nested calls would double the expression's size at every level.
const MAX_REPEATED_ARGUMENT: usize = 20_000;

/// Returns the names of all templates, which are the functions that [`expand_template`] replaces
/// with SQL. A name appears once for each number of arguments that it takes.
pub fn template_names() -> impl Iterator<Item = &'static str> {
    SCALARS.iter().chain(AGGREGATES).map(|(name, ..)| *name)
}

/// Returns the argument counts for which the function `name` has a template, or `None` if it has no
/// template.
pub fn template_arities(name: &str) -> Option<Vec<usize>> {
    let counts = SCALARS
        .iter()
        .chain(AGGREGATES)
        .filter(|(known, ..)| *known == name)
        .map(|(_, count, _)| *count);
    Some(counts.collect::<Vec<_>>()).filter(|counts| !counts.is_empty())
}

/// Returns whether `name` has a template that is not an aggregate.
pub fn is_scalar_template(name: &str) -> bool {
    SCALARS.iter().any(|(known, ..)| *known == name)
}

/// Builds the syntax tree of a single-quoted string literal.
pub fn text_literal(text: String) -> Expr {
    Expr::value(Value::SingleQuotedString(text))
}

/// Builds the syntax tree of the function call `name(arguments)`.
pub fn call(name: &str, arguments: Vec<Expr>) -> Expr {
    let args = arguments
        .into_iter()
        .map(|argument| FunctionArg::Unnamed(FunctionArgExpr::Expr(argument)))
        .collect();
    Expr::Function(Function {
        name: ObjectName::from(vec![Ident::new(name)]),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList {
            duplicate_treatment: None,
            args,
            clauses: Vec::new(),
        }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

/// Returns a call's arguments, or `None` unless all of them are unnamed expressions.
fn arguments(function: &Function) -> Option<Vec<&Expr>> {
    let FunctionArguments::List(list) = &function.args else { return None };
    let plain = list.args.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    });
    plain.collect()
}

/// Returns the SQL definition of a call with its arguments substituted, or `None` if no template
/// matches the call.
///
/// # Errors
///
/// Fails if an argument that the definition uses more than once is too long.
pub fn expand_template(function: &Function) -> Result<Option<Expr>> {
    let name = function.name.to_string().to_lowercase();
    let Some(given) = arguments(function) else { return Ok(None) };
    let Some(definition) = definition(&name, &given) else { return Ok(None) };
    let repeated = given
        .iter()
        .enumerate()
        .filter(|(index, _)| definition.matches(&format!("${}", index + 1)).count() > 1);
    if repeated.into_iter().any(|(_, argument)| argument.to_string().len() > MAX_REPEATED_ARGUMENT)
    {
        return Err(Error::new(
            ErrorClass::ExceedStatementLimit,
            format!(
                "an argument of `{name}` is too long or too deeply nested. Compute it in a subquery"
            ),
        )
        .at(Place::Function(name.to_owned())));
    }
    let mut expanded = parse_expr(definition)?;
    let ControlFlow::Continue(()) = walk_expressions_mut(&mut expanded, |expr| {
        if let Expr::Value(value) = expr
            && let Value::Placeholder(number) = &value.value
            && let Some(&argument) =
                number[1..].parse::<usize>().ok().and_then(|number| given.get(number - 1))
        {
            *expr = argument.clone();
        }
        ControlFlow::<Infallible>::Continue(())
    });
    if let (Expr::Function(outer), FunctionArguments::List(from)) = (&mut expanded, &function.args)
        && let FunctionArguments::List(to) = &mut outer.args
    {
        to.duplicate_treatment = from.duplicate_treatment;
        to.clauses.extend(from.clauses.iter().cloned());
        let Function { filter, null_treatment, over, within_group, .. } = function.clone();
        (outer.null_treatment, outer.over, outer.within_group) =
            (null_treatment.or(outer.null_treatment), over, within_group);
        outer.filter = filter.into_iter().chain(outer.filter.take()).reduce(|left, right| {
            Box::new(Expr::BinaryOp { left, op: BinaryOperator::And, right })
        });
    }
    Ok(Some(expanded))
}

/// Returns whether an expression contains a call to a random function.
fn is_random(argument: &Expr) -> bool {
    const RANDOM: [&str; 4] = ["rand", "random", "shuffle", "uuid"];
    let outcome = walk_expressions(argument, |part| match part {
        Expr::Function(call) if RANDOM.contains(&call.name.to_string().to_lowercase().as_str()) => {
            ControlFlow::Break(())
        }
        _ => ControlFlow::Continue(()),
    });
    outcome.is_break()
}

/// Returns the SQL definition for a call. A few depend on the arguments, not just on their number.
fn definition(name: &str, arguments: &[&Expr]) -> Option<&'static str> {
    let is_text = |argument: &Expr| match argument {
        Expr::Value(literal) => matches!(literal.value, Value::SingleQuotedString(_)),
        _ => false,
    };
    let is_nonzero =
        |argument: &Expr| argument.to_string().parse::<u64>().is_ok_and(|number| number > 0);
    match (name, arguments) {
        ("trunc", [_, unit]) if is_text(unit) => Some("__trunc(CAST($1 AS DATE), $2)"),
        // A string as the fourth argument selects DataFusion's signature, which has flags where
        // Spark's has a position.
        ("regexp_replace", [_, _, _, flags]) if is_text(flags) => {
            Some("regexp_replace($1, __rust_regex($2, $4), $3, $4)")
        }
        // A nonzero literal divisor needs no `nullif`. It must stay a literal, because its number
        // of digits determines the scale of a decimal quotient.
        ("try_divide", [_, divisor]) if is_nonzero(divisor) => Some("$1 / $2"),
        // The usual definitions of these aggregates would evaluate the random argument twice.
        ("array_agg", [value]) if is_random(value) => Some("array_agg($1) IGNORE NULLS"),
        ("max_by" | "min_by", [_, key]) if is_random(key) => None,
        _ => SCALARS
            .iter()
            .chain(AGGREGATES)
            .find(|(known, count, _)| *known == name && *count == arguments.len())
            .map(|(.., definition)| *definition),
    }
}
