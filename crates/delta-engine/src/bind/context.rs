//! The `ContextProvider` through which DataFusion's SQL planner looks up functions, types and the
//! tables that the binder has opened.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, SchemaRef};
use datafusion::common::TableReference;
use datafusion::config::ConfigOptions;
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr::planner::{
    ContextProvider, ExprPlanner, RelationPlanner, TypePlanner,
};
use datafusion::logical_expr::{
    AggregateUDF, HigherOrderUDF, LogicalPlan, ScalarUDF, TableSource, WindowUDF,
};
use datafusion::sql::sqlparser::ast;
use delta_error::{Error, ErrorClass, Place};
use delta_syntax::parse_type;

use super::subquery_columns::SubqueryColumns;
use crate::state::settings;

pub(super) struct PlanningContext<'a> {
    state: &'a SessionState,
    tables: HashMap<String, LogicalPlan>,
    planners: Vec<Arc<dyn ExprPlanner>>,
    relation_planners: [Arc<dyn RelationPlanner>; 1],
    types: Arc<SparkTypes>,
}

impl<'a> PlanningContext<'a> {
    pub(super) fn new(state: &'a SessionState, tables: HashMap<String, LogicalPlan>) -> Self {
        let planners =
            [delta_spark::expression_planners().as_slice(), state.expr_planners()].concat();
        Self {
            state,
            tables,
            planners,
            relation_planners: [Arc::new(SubqueryColumns::default())],
            types: Arc::new(SparkTypes { time_zone: settings::time_zone(state).to_owned() }),
        }
    }
}

#[derive(Debug)]
struct SparkTypes {
    time_zone: String,
}

impl TypePlanner for SparkTypes {
    fn plan_type_field(&self, sql: &ast::DataType) -> Result<Option<FieldRef>> {
        // Leave INTERVAL and TIME to DataFusion: queries can use them, but tables cannot store
        // them.
        if matches!(sql, ast::DataType::Interval { .. } | ast::DataType::Time(..)) {
            return Ok(None);
        }
        Ok(Some(Arc::new(
            delta_log::Field::new("", parse_type(&sql.to_string())?).to_arrow(&self.time_zone),
        )))
    }
}

impl ContextProvider for PlanningContext<'_> {
    fn get_table_source(&self, name: TableReference) -> Result<Arc<dyn TableSource>> {
        let table = self.tables.get(name.table()).ok_or_else(|| {
            DataFusionError::from(
                Error::new(ErrorClass::TableOrViewNotFound, format!("there is no table `{name}`"))
                    .at(Place::Table(name.to_string())),
            )
        })?;
        Ok(provider_as_source(Arc::new(ViewTable::new(table.clone(), None))))
    }

    fn create_cte_work_table(&self, name: &str, schema: SchemaRef) -> Result<Arc<dyn TableSource>> {
        Ok(provider_as_source(Arc::new(CteWorkTable::new(name, schema))))
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        &self.planners
    }

    fn get_relation_planners(&self) -> &[Arc<dyn RelationPlanner>] {
        &self.relation_planners
    }

    fn get_type_planner(&self) -> Option<Arc<dyn TypePlanner>> {
        Some(Arc::clone(&self.types) as _)
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        self.state.scalar_functions().get(name).cloned()
    }

    fn get_higher_order_meta(&self, name: &str) -> Option<Arc<HigherOrderUDF>> {
        self.state.higher_order_functions().get(name).cloned()
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        self.state.aggregate_functions().get(name).cloned()
    }

    fn get_window_meta(&self, name: &str) -> Option<Arc<WindowUDF>> {
        self.state.window_functions().get(name).cloned()
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        self.state.config_options()
    }

    fn udf_names(&self) -> Vec<String> {
        self.state
            .scalar_functions()
            .keys()
            .cloned()
            .chain(delta_spark::template_names().map(str::to_owned))
            .collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        self.state.higher_order_functions().keys().cloned().collect()
    }

    fn udaf_names(&self) -> Vec<String> {
        self.state.aggregate_functions().keys().cloned().collect()
    }

    fn udwf_names(&self) -> Vec<String> {
        self.state.window_functions().keys().cloned().collect()
    }
}
