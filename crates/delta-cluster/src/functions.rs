//! Makes each function of a plan one that a worker finds by its name.
//!
//! datafusion-proto sends only names. That would lose the parameters of our kernels, and give Spark's
//! `round` where DataFusion's is meant. Such calls become `__call(description, arguments)`.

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
use datafusion::logical_expr::registry::MemoryFunctionRegistry;
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlan, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, Volatility, lit,
};
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use delta_engine::internal::StatementContext;
use delta_spark::Kernel;
use serde::{Deserialize, Serialize};

use crate::operators::Plan;

static DATAFUSION: LazyLock<HashMap<String, Arc<ScalarUDF>>> = LazyLock::new(|| {
    SessionStateDefaults::default_scalar_functions()
        .into_iter()
        .map(|function| (function.name().to_owned(), function))
        .collect()
});

/// A session may have one of these under an alias only, and another function under its name.
static CORRECTED: LazyLock<Option<MemoryFunctionRegistry>> = LazyLock::new(|| {
    let mut registry = MemoryFunctionRegistry::new();
    for function in DATAFUSION.values() {
        registry.register_udf(Arc::clone(function)).ok()?;
    }
    delta_exec::functions::register(&mut registry).ok().map(|()| registry)
});

fn corrected(name: &str) -> Option<Arc<ScalarUDF>> {
    CORRECTED.as_ref()?.udf(name).ok()
}

#[derive(Serialize, Deserialize)]
enum Description {
    Kernel(Kernel),
    DataFusion(String),
    Corrected(String),
}

fn is_same_kind(left: &ScalarUDF, right: &ScalarUDF) -> bool {
    let kind = |function: &ScalarUDF| (function.inner().as_ref() as &dyn Any).type_id();
    kind(left) == kind(right)
}

fn portable(expr: Expr, registered: &HashMap<String, Arc<ScalarUDF>>) -> Result<Transformed<Expr>> {
    let Expr::ScalarFunction(own) = &expr else { return Ok(Transformed::no(expr)) };
    let is_own =
        |known: Option<&Arc<ScalarUDF>>| known.is_some_and(|known| is_same_kind(known, &own.func));
    let known = registered.get(own.name());
    let description = match Kernel::of(&expr) {
        _ if known == Some(&own.func) => return Ok(Transformed::no(expr)),
        Some((kernel, _)) => Description::Kernel(kernel.clone()),
        // One that no worker has keeps its part of the plan on the coordinator.
        None if known.is_none() || is_own(known) => return Ok(Transformed::no(expr)),
        None if is_own(DATAFUSION.get(own.name())) => {
            Description::DataFusion(own.name().to_owned())
        }
        None if is_own(corrected(own.name()).as_ref()) => {
            Description::Corrected(own.name().to_owned())
        }
        None => {
            return internal_err!(
                "a worker would mistake the function `{}` for another",
                own.name()
            );
        }
    };
    let description = lit(serde_json::json!(description).to_string());
    Ok(Transformed::yes(
        call().call([description].into_iter().chain(own.args.iter().cloned()).collect()),
    ))
}

/// It comes after the optimizer, which knows functions by their names too.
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

/// Adds the functions that plans may have, and that SQL cannot name.
pub(crate) fn with_plan_functions(mut statement: StatementContext) -> Result<StatementContext> {
    statement.state_mut().register_udf(call())?;
    for function in delta_spark::unlisted_aggregates() {
        statement.state_mut().register_udaf(function)?;
    }
    Ok(statement)
}

fn call() -> Arc<ScalarUDF> {
    Arc::new(ScalarUDF::from(Call(Signature::variadic_any(Volatility::Immutable))))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Call(Signature);

fn described(description: Option<&ScalarValue>) -> Result<Arc<ScalarUDF>> {
    let function = match description.and_then(|text| serde_json::from_str(text.try_as_str()??).ok())
    {
        Some(Description::Kernel(kernel)) => Some(Arc::new(kernel.function())),
        Some(Description::DataFusion(name)) => DATAFUSION.get(&name).cloned(),
        Some(Description::Corrected(name)) => corrected(&name),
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
