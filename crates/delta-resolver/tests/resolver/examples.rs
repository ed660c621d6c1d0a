//! Runs the examples of the built-in functions.

use std::collections::HashSet;

use arrow::array::AsArray;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_plan::collect;
use datafusion::prelude::SessionConfig;
use delta_error::Result;
use delta_resolver::{OpenTables, Options, Resolved, resolve};
use delta_spark::{Context, Function, KernelCall, Type, Typed, families};
use delta_syntax::{Quotes, parse_query};

fn functions() -> impl Iterator<Item = &'static Function> {
    families().flat_map(|family| family.functions)
}

fn session() -> SessionState {
    let mut config = SessionConfig::new().with_target_partitions(2);
    config.options_mut().sql_parser.default_null_ordering = "nulls_min".to_owned();
    config.options_mut().execution.time_zone = Some("UTC".to_owned());
    config.options_mut().execution.enable_ansi_mode = true;
    let state = SessionStateBuilder::new().with_config(config).with_default_features().build();
    delta_exec::protect(state).unwrap()
}

/// Plans an example, with each column cast to a string.
fn plan(state: &SessionState, example: &str) -> Result<LogicalPlan> {
    let is_query = ["SELECT ", "WITH ", "FROM "].iter().any(|word| example.starts_with(word));
    let sql = if is_query { example.to_owned() } else { format!("SELECT {example}") };
    let query = parse_query(&sql, Quotes::Text)?.query;
    let cx = Context::new(state, "default");
    let Resolved { plan, columns, .. } =
        resolve(&cx, &query, &OpenTables::default(), &Options::default())?;
    let mut texts = Vec::new();
    for (index, (column, own)) in plan.schema().columns().into_iter().zip(columns).enumerate() {
        assert_eq!(*plan.schema().field(index).data_type(), cx.arrow(&own.ty), "{example}");
        let text = cx.cast(Typed::new(column.into(), own.ty), &Type::String)?;
        texts.push(text.expr.alias(format!("text {index}")));
    }
    Ok(LogicalPlanBuilder::from(plan).project(texts)?.build()?)
}

async fn result(state: &SessionState, example: &str) -> Result<String> {
    let plan = state.create_physical_plan(&plan(state, example)?).await?;
    let mut rows = Vec::new();
    for batch in collect(plan, state.task_ctx()).await? {
        let columns = batch.columns().iter().map(|texts| texts.as_string_view().iter());
        let mut columns: Vec<_> = columns.collect();
        for _ in 0..batch.num_rows() {
            let cells = columns.iter_mut().map(|column| column.next().flatten().unwrap_or("NULL"));
            rows.push(cells.collect::<Vec<_>>().join(", "));
        }
    }
    Ok(rows.join("; "))
}

#[tokio::test]
async fn each_example_gives_its_result() {
    let state = session();
    let mut failures = Vec::new();
    for (example, expected) in functions().flat_map(|function| function.examples) {
        let found = result(&state, example).await.unwrap_or_else(|error| format!("error: {error}"));
        if found != *expected {
            failures.push(format!("{example}\n  expected: {expected}\n  found:    {found}"));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn a_worker_can_rebuild_each_kernel_of_the_examples() {
    let state = session();
    let mut checked = HashSet::new();
    for (example, _) in functions().flat_map(|function| function.examples) {
        let mut check = |part: &Expr| {
            if let Expr::ScalarFunction(call) = part
                && let Some(description) = KernelCall::of(&call.func)
            {
                assert_eq!(description.function().as_ref(), Some(&*call.func), "{example}");
                checked.insert(call.name().to_owned());
            }
            Ok(TreeNodeRecursion::Continue)
        };
        let visit = |node: &LogicalPlan| node.apply_expressions(|expr| expr.apply(&mut check));
        plan(&state, example).unwrap().apply_with_subqueries(visit).unwrap();
    }
    assert!(checked.len() > 200, "only {} kernels", checked.len());
}

#[test]
fn each_function_has_names_of_its_own_and_is_documented() {
    let mut names = HashSet::new();
    for Function { names: own, signatures, doc, examples, .. } in functions() {
        for name in *own {
            assert!(names.insert(name), "`{name}` is defined twice");
        }
        assert!(!signatures.is_empty() && !examples.is_empty() && doc.ends_with('.'), "{own:?}");
    }
}
