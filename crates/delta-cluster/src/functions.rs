//! Rewrites the function calls of a plan so that a worker resolves each to the right function.
//!
//! `datafusion-proto` serializes only a function's name. That would lose the parameters of a
//! [`KernelCall`], and would resolve to a corrected function where DataFusion's is meant. Such calls
//! are rewritten to `__call(description, arguments)`, whose first argument identifies the function.

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType, FieldRef};
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{ScalarValue, internal_datafusion_err, internal_err};
use datafusion::error::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{FunctionRegistry, SessionStateDefaults};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlan, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, Volatility, lit,
};
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use delta_engine::internal::StatementContext;
use delta_spark::KernelCall;
use serde::{Deserialize, Serialize};

use crate::operators::Plan;

/// DataFusion's built-in scalar functions, by name.
static DATAFUSION: LazyLock<HashMap<String, Arc<ScalarUDF>>> = LazyLock::new(|| {
    SessionStateDefaults::default_scalar_functions()
        .into_iter()
        .map(|function| (function.name().to_owned(), function))
        .collect()
});

/// Identifies the function that `__call` invokes.
#[derive(Serialize, Deserialize)]
enum Description {
    Kernel(KernelCall),
    DataFusion(String),
}

/// Returns whether two functions are implemented by the same Rust type.
fn is_same_kind(left: &ScalarUDF, right: &ScalarUDF) -> bool {
    let kind = |function: &ScalarUDF| (function.inner().as_ref() as &dyn Any).type_id();
    kind(left) == kind(right)
}

/// Rewrites a function call to `__call`, if a lookup by name in `registered` would not find the
/// same function.
fn portable(expr: Expr, registered: &HashMap<String, Arc<ScalarUDF>>) -> Result<Transformed<Expr>> {
    let Expr::ScalarFunction(original) = &expr else { return Ok(Transformed::no(expr)) };
    let is_original = |known: Option<&Arc<ScalarUDF>>| {
        known.is_some_and(|known| is_same_kind(known, &original.func))
    };
    let known = registered.get(original.name());
    let description = match KernelCall::of(&original.func) {
        _ if known == Some(&original.func) => return Ok(Transformed::no(expr)),
        Some(kernel) => Description::Kernel(kernel.clone()),
        // An unregistered function needs no rewrite either: it fails to deserialize, which keeps
        // its part of the plan on the coordinator.
        None if known.is_none() || is_original(known) => return Ok(Transformed::no(expr)),
        None if is_original(DATAFUSION.get(original.name())) => {
            Description::DataFusion(original.name().to_owned())
        }
        None => {
            return internal_err!(
                "a worker would mistake the function `{}` for another",
                original.name()
            );
        }
    };
    let description = lit(serde_json::json!(description).to_string());
    Ok(Transformed::yes(
        call().call([description].into_iter().chain(original.args.iter().cloned()).collect()),
    ))
}

/// A query planner that rewrites ambiguous function calls before physical planning. The rewrite
/// must follow the optimizer, which also recognizes functions by name.
#[derive(Debug)]
pub(crate) struct PortablePlanner;

#[async_trait]
impl QueryPlanner for PortablePlanner {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Plan> {
        let plan = plan.clone().transform_up_with_subqueries(|node| {
            let names = NamePreserver::new(&node);
            let rewrite = |expr: Expr| {
                let name = names.save(&expr);
                Ok(expr
                    .transform_up(|part| portable(part, session.scalar_functions()))?
                    .update_data(|expr| name.restore(expr)))
            };
            node.map_expressions(|expr| {
                if matches!(expr, Expr::GroupingSet(_)) {
                    expr.map_children(rewrite)
                } else {
                    rewrite(expr)
                }
            })
        });
        DefaultPhysicalPlanner::default().create_physical_plan(&plan?.data, session).await
    }
}

/// Registers the internal function that a serialized plan may refer to, but that SQL cannot call.
pub(crate) fn with_plan_functions(mut statement: StatementContext) -> Result<StatementContext> {
    statement.state_mut().register_udf(call())?;
    Ok(statement)
}

fn call() -> Arc<ScalarUDF> {
    Arc::new(ScalarUDF::from(Call(Signature::variadic_any(Volatility::Immutable))))
}

/// The function `__call`, which invokes the function that its first argument describes.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Call(Signature);

/// Returns the function that a [`Description`] in JSON identifies.
fn described(description: Option<&ScalarValue>) -> Result<Arc<ScalarUDF>> {
    let function = match description.and_then(|text| serde_json::from_str(text.try_as_str()??).ok())
    {
        Some(Description::Kernel(kernel)) => kernel.function().map(Arc::new),
        Some(Description::DataFusion(name)) => DATAFUSION.get(&name).cloned(),
        None => None,
    };
    function.ok_or_else(|| internal_datafusion_err!("a call describes no function"))
}

impl ScalarUDFImpl for Call {
    fn name(&self) -> &str {
        "__call"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        internal_err!("the type of a call depends on its description")
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let function = described(call.scalar_arguments.first().copied().flatten())?;
        function.return_field_from_args(ReturnFieldArgs {
            arg_fields: &call.arg_fields[1..],
            scalar_arguments: &call.scalar_arguments[1..],
        })
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let function = described(if let Some(ColumnarValue::Scalar(text)) = call.args.first() {
            Some(text)
        } else {
            None
        })?;
        call.args.remove(0);
        call.arg_fields.remove(0);
        function.invoke_with_args(call)
    }
}
