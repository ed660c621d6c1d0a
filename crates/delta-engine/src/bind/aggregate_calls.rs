//! Rewrites the forms of Spark's aggregates and frames that DataFusion's planner lacks.

use datafusion::sql::sqlparser::ast::{
    Expr, Function, FunctionArgumentClause, FunctionArguments, Ident, ObjectName, Value,
    WindowFrame, WindowFrameBound, WindowSpec, WindowType,
};

/// Returns whether the call is complete, so that no template applies to it.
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
        // `collect_list` would ignore its ORDER BY.
        "collect_list" if !list.clauses.is_empty() => {
            function.name = named("array_agg");
            false
        }
        // Their templates have an ORDER BY, which a window cannot have.
        "max_by" | "min_by" => function.over.is_some(),
        _ => false,
    }
}

/// In a frame, DataFusion takes `INTERVAL '1' DAY` and not `INTERVAL 1 DAY`.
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
