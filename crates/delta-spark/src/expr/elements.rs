//! Plans and evaluates access to struct fields, array elements and map values. Field names are
//! case-insensitive, and `a[0]` is an array's first element.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray, UInt32Array, make_comparator};
use arrow::compute::{SortOptions, is_null, nullif, take};
use arrow::datatypes::{DataType, Field, FieldRef, Int64Type};
use datafusion::common::utils::list_ndims;
use datafusion::common::{Column, DFSchema, ScalarValue, TableReference};
use datafusion::error::Result;
use datafusion::functions::core::expr_fn::get_field;
use datafusion::logical_expr::planner::{
    ExprPlanner, PlannerResult, RawBinaryExpr, RawFieldAccessExpr,
};
use datafusion::logical_expr::{Expr, ExprSchemable, GetFieldAccess, lit};
use datafusion::sql::sqlparser::ast::BinaryOperator;
use datafusion_spark::planner::SparkFunctionPlanner;
use delta_error::{Error, ErrorClass, suggestion};
use delta_exec::functions::normalize_floats;
use delta_log::same_name;

use crate::convert::cast_kernel::{self, Mode};
use crate::expr::builtins::arrays::CONCAT;
use crate::expr::coercion::any_common_type;
use crate::expr::kernel::Kernel;
use crate::expr::overloads::has_fraction;
use crate::types::name_of;

/// Returns the expression planners for Spark's syntax. They must run before DataFusion's planners.
pub fn expression_planners() -> Vec<Arc<dyn ExprPlanner>> {
    vec![Arc::new(NestedAccessPlanner), Arc::new(SparkFunctionPlanner)]
}

#[derive(Debug)]
struct NestedAccessPlanner;

const SUBSCRIPT: Kernel = Kernel::Element { first: 0, or_null: false };

impl ExprPlanner for NestedAccessPlanner {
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

    /// Plans `||` on two arrays as Spark's `concat`, which returns NULL if either is NULL.
    /// DataFusion's operator would skip a NULL array.
    fn plan_binary_op(
        &self,
        expr: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        let depth =
            |operand: &Expr| operand.get_type(schema).map(|data_type| list_ndims(&data_type));
        if expr.op == BinaryOperator::StringConcat
            && let left @ 1.. = depth(&expr.left)?
            && left == depth(&expr.right)?
        {
            return Ok(PlannerResult::Planned(CONCAT.call([expr.left, expr.right])));
        }
        Ok(PlannerResult::Original(expr))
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

/// Plans `parent.name` for a struct or map, and returns the expression with its type.
fn member(parent: Expr, data_type: &DataType, name: &str) -> Result<(Expr, DataType)> {
    let DataType::Struct(fields) = data_type else {
        return match data_type {
            DataType::Map(..) => Ok((
                SUBSCRIPT.call([parent, lit(name)]),
                element_field(data_type)?.data_type().clone(),
            )),
            _ => Err(Error::new(
                ErrorClass::DatatypeMismatch,
                format!("`{parent}` is {}, which has no field `{name}`", name_of(data_type)),
            )
            .about(name)
            .into()),
        };
    };
    match fields.iter().find(|field| same_name(field.name(), name)) {
        Some(field) => Ok((
            get_field(parent, ScalarValue::from(field.name().as_str())),
            field.data_type().clone(),
        )),
        None => Err(Error::new(
            ErrorClass::FieldNotFound,
            format!(
                "`{parent}` has no field `{name}`{}",
                suggestion(name, fields.iter().map(|field| field.name().as_str()))
            ),
        )
        .about(name)
        .into()),
    }
}

/// Returns the field of an array's elements or of a map's values.
pub(crate) fn element_field(container: &DataType) -> Result<&FieldRef> {
    match container {
        DataType::List(element) => Ok(element),
        DataType::Map(entries, _)
            if let DataType::Struct(fields) = entries.data_type()
                && let Some(value) = fields.get(1) =>
        {
            Ok(value)
        }
        other => Err(Error::new(
            ErrorClass::DatatypeMismatch,
            format!("{} is neither an array nor a map", name_of(other)),
        )
        .into()),
    }
}

/// Looks up each row's key in a map, or its index in an array. See [`Kernel::Element`].
pub(crate) fn element(
    container: &ArrayRef,
    keys: &ArrayRef,
    first: i64,
    or_null: bool,
) -> Result<ArrayRef> {
    let cast = |values: &ArrayRef, to: &DataType, or_null| {
        let field = Field::new("", values.data_type().clone(), true);
        cast_kernel::cast(values, &field, to, Mode::in_utc(or_null))
    };
    let given = keys.data_type();
    let wanted = container.as_map_opt().map_or(&DataType::Int64, |map| map.key_type());
    if first == 1 && has_fraction(given) && wanted.is_integer() {
        return Err(Error::new(
            ErrorClass::DatatypeMismatch,
            format!("element_at needs an integer here, not {}. CAST it", name_of(given)),
        )
        .into());
    }
    if let Some(map) = container.as_map_opt() {
        // Casting the given key to the map's key type could drop a timestamp's hours or a decimal's
        // last digits, and so match the wrong entry. `element_at` (`first == 1`) therefore compares
        // in a common type. The given key is still cast if it is an integer, which has no such part
        // to drop, or if either type is a string. `map[key]` always casts, as in Spark.
        let is_widened =
            first == 1 && !given.is_string() && !wanted.is_string() && !given.is_integer();
        let common = any_common_type(&[wanted.clone(), given.clone()]).filter(|_| is_widened);
        let common = common.as_ref().unwrap_or(wanted);
        let [map_keys, keys] =
            [map.keys(), keys].map(|keys| normalize_floats(&cast(keys, common, true)?));
        let order = make_comparator(&map_keys?, &keys?, SortOptions::default())?;
        let entries = map.value_offsets().windows(2).enumerate().map(|(row, range)| {
            (range[0] as u32..range[1] as u32)
                .find(|&entry| map.is_valid(row) && order(entry as usize, row).is_eq())
        });
        return Ok(take(map.values(), &entries.collect::<UInt32Array>(), None)?);
    }
    let list = container.as_list::<i32>();
    let indexes = cast(keys, &DataType::Int64, false)?;
    let positions = indexes.as_primitive::<Int64Type>().iter().enumerate().map(|(row, index)| {
        let Some(index) = index.filter(|_| list.is_valid(row)) else { return Ok(None) };
        if (first, index) == (1, 0) {
            return Err(Error::new(
                ErrorClass::InvalidIndexOfZero,
                "the index 0 is not valid, since element_at counts from 1",
            )
            .into());
        }
        let length = i64::from(list.value_length(row));
        // For `element_at`, which counts from 1, a negative index counts from the end.
        let offset =
            if first == 1 && index < 0 { length + index } else { index.saturating_sub(first) };
        if (0..length).contains(&offset) {
            Ok(Some((i64::from(list.value_offsets()[row]) + offset) as u32))
        } else if or_null {
            Ok(None)
        } else {
            let lenient = if first == 0 { "get" } else { "try_element_at" };
            let message = format!(
                "the index {index} is outside of an array of {length}, counted from {first}. \
                 Use {lenient}() to get NULL instead"
            );
            Err(Error::new(ErrorClass::InvalidArrayIndex, message).into())
        }
    });
    Ok(take(list.values(), &positions.collect::<Result<UInt32Array>>()?, None)?)
}

/// Wraps a struct expression so that the fields of a NULL struct are NULL too.
///
/// DataFusion reads a field without checking whether its struct is NULL, so every expression that
/// can leave values under a NULL struct needs this wrapper.
pub(crate) fn null_fields(value: Expr) -> Expr {
    Kernel::NullFields.call([value])
}

pub(crate) fn with_null_fields(values: &ArrayRef) -> Result<ArrayRef> {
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
