//! Access to the parts of nested values: field names ignore case, and `a[0]` is the first element.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray, UInt32Array, make_comparator};
use arrow::compute::{SortOptions, is_null, nullif, take};
use arrow::datatypes::{DataType, Field, FieldRef, Int64Type};
use datafusion::common::{Column, DFSchema, ScalarValue, TableReference, exec_err, plan_err};
use datafusion::error::Result;
use datafusion::functions::core::expr_fn::get_field;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawFieldAccessExpr};
use datafusion::logical_expr::{Expr, ExprSchemable, GetFieldAccess, lit};
use datafusion_spark::planner::SparkFunctionPlanner;
use delta_log::same_name;

use super::kernel::Kernel;
use super::{cast_kernel, name_of};
use crate::error::{Error, suggestion};

/// These come before DataFusion's own.
pub(crate) fn expression_planners() -> Vec<Arc<dyn ExprPlanner>> {
    vec![Arc::new(Parts), Arc::new(SparkFunctionPlanner)]
}

#[derive(Debug)]
struct Parts;

const SUBSCRIPT: Kernel = Kernel::Element { first: 0, or_null: false };

impl ExprPlanner for Parts {
    fn plan_field_access(
        &self,
        access: RawFieldAccessExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawFieldAccessExpr>> {
        let RawFieldAccessExpr { expr, field_access } = access;
        Ok(PlannerResult::Planned(match field_access {
            GetFieldAccess::NamedStructField { name } => {
                let data_type = expr.get_type(schema)?;
                member(expr, &data_type, name.try_as_str().flatten().unwrap_or_default())?.0
            }
            GetFieldAccess::ListIndex { key } => SUBSCRIPT.call([expr, *key]),
            GetFieldAccess::ListRange { .. } => {
                return Err(Error::unsupported("a range in square brackets")
                    .with_advice("Use slice(array, start, length)")
                    .into());
            }
        }))
    }

    fn plan_compound_identifier(
        &self,
        field: &Field,
        table: Option<&TableReference>,
        names: &[String],
    ) -> Result<PlannerResult<Vec<Expr>>> {
        let column =
            (Expr::Column(Column::new(table.cloned(), field.name())), field.data_type().clone());
        let (expr, _) = names
            .iter()
            .try_fold(column, |(expr, data_type), name| member(expr, &data_type, name))?;
        Ok(PlannerResult::Planned(expr))
    }
}

fn member(parent: Expr, data_type: &DataType, name: &str) -> Result<(Expr, DataType)> {
    let DataType::Struct(fields) = data_type else {
        return match data_type {
            DataType::Map(..) => Ok((
                SUBSCRIPT.call([parent, lit(name)]),
                element_field(data_type)?.data_type().clone(),
            )),
            _ => plan_err!("`{parent}` is {}, which has no field `{name}`", name_of(data_type)),
        };
    };
    match fields.iter().find(|field| same_name(field.name(), name)) {
        Some(field) => Ok((
            get_field(parent, ScalarValue::from(field.name().as_str())),
            field.data_type().clone(),
        )),
        None => plan_err!(
            "`{parent}` has no field `{name}`{}",
            suggestion(name, fields.iter().map(|field| field.name().as_str()))
        ),
    }
}

pub(super) fn element_field(container: &DataType) -> Result<&FieldRef> {
    match container {
        DataType::List(element) => Ok(element),
        DataType::Map(entries, _)
            if let DataType::Struct(fields) = entries.data_type()
                && let Some(value) = fields.get(1) =>
        {
            Ok(value)
        }
        other => plan_err!("{} is neither an array nor a map", name_of(other)),
    }
}

pub(super) fn element(
    container: &ArrayRef,
    keys: &ArrayRef,
    first: i64,
    or_null: bool,
) -> Result<ArrayRef> {
    let typed_keys = |to: &DataType, or_null| {
        cast_kernel::cast(keys, &Field::new("", keys.data_type().clone(), true), to, or_null)
    };
    if let Some(map) = container.as_map_opt() {
        let keys = typed_keys(map.key_type(), true)?;
        let order = make_comparator(map.keys(), &keys, SortOptions::default())?;
        let entries = map.value_offsets().windows(2).enumerate().map(|(row, range)| {
            (range[0] as u32..range[1] as u32)
                .find(|&entry| map.is_valid(row) && order(entry as usize, row).is_eq())
        });
        return Ok(take(map.values(), &entries.collect::<UInt32Array>(), None)?);
    }
    let (list, indexes) = (container.as_list::<i32>(), typed_keys(&DataType::Int64, false)?);
    let positions = indexes.as_primitive::<Int64Type>().iter().enumerate().map(|(row, index)| {
        let Some(index) = index.filter(|_| list.is_valid(row)) else { return Ok(None) };
        let length = i64::from(list.value_length(row));
        // Where counting starts at 1, a negative index counts from the end.
        let offset = if first == 1 && index < 0 { length + index } else { index.saturating_sub(first) };
        match (0..length).contains(&offset) {
            true => Ok(Some((i64::from(list.value_offsets()[row]) + offset) as u32)),
            false if or_null => Ok(None),
            false => {
                let lenient = if first == 0 { "get" } else { "try_element_at" };
                exec_err!("the index {index} is outside of an array of {length}, counted from {first}. Use {lenient}() to get NULL instead")
            }
        }
    });
    Ok(take(list.values(), &positions.collect::<Result<UInt32Array>>()?, None)?)
}

/// DataFusion reads a field without asking whether its struct is NULL. So whatever can hide values
/// behind a NULL struct must pass through this.
pub(crate) fn null_fields(value: Expr) -> Expr {
    Kernel::NullFields.call([value])
}

pub(super) fn with_null_fields(values: &ArrayRef) -> Result<ArrayRef> {
    let Some(parent) = values.as_struct_opt() else { return Ok(Arc::clone(values)) };
    let hidden = is_null(parent)?;
    let columns = parent.columns().iter().map(|column| with_null_fields(&nullif(column, &hidden)?));
    Ok(Arc::new(StructArray::try_new_with_length(
        parent.fields().clone(),
        columns.collect::<Result<_>>()?,
        parent.nulls().cloned(),
        parent.len(),
    )?))
}
