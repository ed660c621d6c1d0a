//! Finds the rows that differ between two versions, without using the change data feed.
//!
//! Only files and deletion vectors that differ are read. Their rows count +1 in one version and -1
//! in the other, so rows that were only copied to another file cancel out.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field as ArrowField, Schema as ArrowSchema, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::common::ScalarValue;
use datafusion::datasource::{TableType, provider_as_source};
use datafusion::functions::math::expr_fn::abs;
use datafusion::functions_aggregate::expr_fn::sum;
use datafusion::functions_aggregate::min_max::{max_udaf, min_udaf};
use datafusion::functions_nested::range::range_udf;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{
    Expr, ExprFunctionExt, LogicalPlan, LogicalPlanBuilder, ident, lit, when,
};
use delta_log::{ColumnMapping, DataType as Type, Field, Schema, Snapshot, same_name};

use super::ChosenRows;
use crate::boxed::{PlanFuture, boxed_scan};
use crate::error::{Error, Result};
use crate::scan::Request;
use crate::write::conformed;

const CHANGE_TYPE: &str = "_change_type";

/// Returns the row changes that turn `from` into `to`, as a table.
///
/// The table has the newer version's columns, then `_change_type`, which is `insert` or `delete`.
/// If an inserted and a deleted row have equal values in the `keys` columns, their types are
/// `update_postimage` and `update_preimage`. TIMESTAMP columns get the zone `time_zone`, such as
/// `UTC`.
///
/// # Errors
///
/// Fails if a key is not a column, the table has a column `_change_type`, a column's types in the
/// two versions are incompatible, or the log cannot be read.
pub async fn table_diff(
    from: &Snapshot,
    to: &Snapshot,
    keys: &[String],
    time_zone: &str,
) -> Result<Arc<dyn TableProvider>> {
    let newer = if from.version() > to.version() { from } else { to };
    let table = newer.schema();
    let columns = newer.schema().to_arrow(time_zone);
    let key = |name: &String| {
        table.index_of(name).map(numbered).ok_or_else(|| {
            Error::InvalidInput(format!("the key `{name}` is not a column of the table"))
        })
    };
    let keys = keys.iter().map(key).collect::<Result<Vec<_>>>()?;
    if table.index_of(CHANGE_TYPE).is_some() {
        return Err(Error::InvalidInput(format!(
            "the table has a column `{CHANGE_TYPE}`, which a difference needs for itself"
        )));
    }
    let gained = side(to, from, table, time_zone, 1).await?;
    let lost = side(from, to, table, time_zone, -1).await?;
    let all = || (0..table.fields().len()).map(numbered);
    let copies = || ident("copies");
    let mut rows = LogicalPlanBuilder::from(gained)
        .union(lost)?
        .aggregate(all(), [sum(ident("sign")).alias("copies")])?
        .filter(copies().not_eq(lit(0_i64)))?;

    let mut change = when(copies().gt(lit(0_i64)), lit("insert")).otherwise(lit("delete"))?;
    if !keys.is_empty() {
        let of_key = |function, name| {
            Ok::<_, Error>(
                Expr::from(WindowFunction::new(function, vec![copies()]))
                    .partition_by(keys.clone())
                    .build()?
                    .alias(name),
            )
        };
        rows = rows.window([of_key(min_udaf(), "least")?, of_key(max_udaf(), "most")?])?;
        change = when(ident("least").gt(lit(0_i64)).or(ident("most").lt(lit(0_i64))), change)
            .when(copies().gt(lit(0_i64)), lit("update_postimage"))
            .otherwise(lit("update_preimage"))?;
    }
    let repeats = range_udf().call(vec![abs(copies())]).alias("repeat");
    let plan = rows
        .project(all().chain([change.alias("change"), repeats]))?
        .unnest_column("repeat")?
        .build()?;
    let fields = columns.fields().iter().cloned().chain([Arc::new(ArrowField::new(
        CHANGE_TYPE,
        DataType::Utf8,
        true,
    ))]);
    Ok(Arc::new(Difference {
        plan,
        schema: Arc::new(ArrowSchema::new(fields.collect::<Vec<_>>())),
    }))
}

/// Refers to a table column by an alias made from its position, so that the table's names cannot
/// collide with helper columns such as `sign`.
fn numbered(index: usize) -> Expr {
    ident(format!("column_{index}"))
}

/// Plans a scan of the stored rows that `own` has and `other` lacks, with the columns of `table`
/// and a constant column `sign`.
async fn side(
    own: &Snapshot,
    other: &Snapshot,
    table: &Schema,
    time_zone: &str,
    sign: i64,
) -> Result<LogicalPlan> {
    let mut rows = own.rows_not_in(other).await?;
    // Reading with the newer schema finds a renamed column, and does not confuse a dropped column
    // with a new column of the same name.
    if is_continued(&rows.schema, table) {
        rows.schema = table.clone();
    }
    let stored = rows.schema.clone();
    let scan = LogicalPlanBuilder::scan(
        "rows",
        provider_as_source(ChosenRows::provider(vec![rows], own.version(), time_zone)?),
        None,
    )?;
    let columns = table.fields().iter().enumerate().map(|(index, field)| {
        let to = field.data_type().to_arrow(time_zone);
        let value = match stored.index_of(field.name()) {
            Some(position) if !holds(field.data_type(), stored.fields()[position].data_type()) => {
                return Err(Error::Incomparable { column: field.name().to_owned() });
            }
            Some(position) => {
                conformed(ident(stored.fields()[position].name()), field, &to, scan.schema())?
            }
            None => lit(ScalarValue::try_new_null(&to)?),
        };
        Ok(value.alias(format!("column_{index}")))
    });
    let columns = columns.chain([Ok(lit(sign).alias("sign"))]).collect::<Result<Vec<_>>>()?;
    Ok(scan.project(columns)?.build()?)
}

/// Returns whether values of type `old` can be read as type `new`: the types are equal, or `old` is
/// VOID or widens to `new`. Nested fields that only one type has are ignored.
fn holds(new: &Type, old: &Type) -> bool {
    match (new, old) {
        (Type::Struct(_), Type::Struct(_))
        | (Type::Array(_), Type::Array(_))
        | (Type::Map(..), Type::Map(..)) => old.children().iter().all(|before| {
            let mut after = new.children().into_iter();
            after
                .find(|after| same_name(after.name(), before.name()))
                .is_none_or(|after| holds(after.data_type(), before.data_type()))
        }),
        _ => new == old || *old == Type::Void || old.widens_to(new),
    }
}

/// Returns whether `new` came from `old` by ALTER TABLE under column mapping, and not by replacing
/// the table. The sign of that is a physical column name that both schemas have.
fn is_continued(old: &Schema, new: &Schema) -> bool {
    let physical =
        |schema: &Schema, field: &Field| field.physical_name(schema.mapping()).to_owned();
    let mapping_fits = new.mapping() == ColumnMapping::Name
        || (new.mapping() == ColumnMapping::Id && old.mapping() == ColumnMapping::Id);
    mapping_fits
        && old.fields().iter().any(|before| {
            new.fields().iter().any(|after| physical(old, before) == physical(new, after))
        })
}

/// The table that [`table_diff`] returns. A scan runs `plan` and gives its columns their real
/// names.
#[derive(Debug)]
struct Difference {
    plan: LogicalPlan,
    schema: SchemaRef,
}

impl Difference {
    fn plan_scan<'a>(&'a self, request: Request<'a>) -> PlanFuture<'a> {
        Box::pin(async move {
            let all: Vec<_> = (0..self.schema.fields().len()).collect();
            let columns = self.plan.schema().columns();
            let named = request.projection.unwrap_or(&all).iter().map(|&index| {
                let field = self.schema.field(index);
                Expr::Column(columns[index].clone())
                    .alias_with_metadata(field.name(), Some(field.metadata().into()))
            });
            request
                .session
                .create_physical_plan(
                    &LogicalPlanBuilder::from(self.plan.clone()).project(named)?.build()?,
                )
                .await
        })
    }
}

impl TableProvider for Difference {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    boxed_scan!(plan_scan);
}
