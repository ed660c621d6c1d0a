//! Rewrites Spark's aggregate calls and window frames into forms that DataFusion can plan.

use datafusion::sql::sqlparser::ast::{
    Expr, Function, FunctionArgumentClause, FunctionArguments, Ident, ObjectName, Value,
    WindowFrame, WindowFrameBound, WindowSpec, WindowType,
};

/// Rewrites an aggregate or window call in place. Returns true if the call must be left as it is
/// now, and not be expanded by one of `delta_spark`'s function templates.
pub(super) fn rewrite(function: &mut Function) -> bool {
    if let Some(WindowType::WindowSpec(WindowSpec { window_frame: Some(frame), .. })) =
        &mut function.over
    {
        quote_intervals(frame);
    }
    let FunctionArguments::List(list) = &mut function.args else { return false };
    let named = |name: &str| ObjectName::from(vec![Ident::new(name)]);
    match function.name.to_string().to_lowercase().as_str() {
        "listagg" | "string_agg" => {
            function.name = named("string_agg");
            if list.clauses.is_empty() && !function.within_group.is_empty() {
                let keys = std::mem::take(&mut function.within_group);
                list.clauses.push(FunctionArgumentClause::OrderBy(keys));
            }
            false
        }
        // DataFusion's `collect_list` would ignore the ORDER BY in the call.
        "collect_list" if !list.clauses.is_empty() => {
            function.name = named("array_agg");
            false
        }
        // `delta_spark` expands these functions to an aggregate with ORDER BY among its arguments,
        // which a call with OVER cannot have.
        "max_by" | "min_by" => function.over.is_some(),
        _ => false,
    }
}

/// Quotes the numbers in a window frame's intervals, because there DataFusion accepts
/// `INTERVAL '1' DAY` but not `INTERVAL 1 DAY`.
fn quote_intervals(frame: &mut WindowFrame) {
    for bound in [&mut frame.start_bound].into_iter().chain(&mut frame.end_bound) {
        if let WindowFrameBound::Preceding(Some(offset)) | WindowFrameBound::Following(Some(offset)) =
            bound
            && let Expr::Interval(interval) = offset.as_mut()
            && let Expr::Value(literal) = interval.value.as_mut()
            && let Value::Number(digits, _) = &mut literal.value
        {
            literal.value = Value::SingleQuotedString(std::mem::take(digits));
        }
    }
}
