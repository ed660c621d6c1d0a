//! Recognises physical expressions that name a column or a field inside of structs.

use arrow::datatypes::{DataType, Schema};
use datafusion::functions::core::getfield::GetFieldFunc;
use datafusion::physical_expr::expressions::{Column, Literal};
use datafusion::physical_expr::{PhysicalExprRef, ScalarFunctionExpr};

/// Returns the path of the column or struct field that `expr` refers to, such as `["s", "a"]` for
/// `s.a`. Returns `None` for any other expression.
pub fn column_path(expr: &PhysicalExprRef, schema: &Schema) -> Option<Vec<String>> {
    path_and_type(expr, schema).map(|(path, _)| path)
}

fn path_and_type<'a>(
    expr: &PhysicalExprRef,
    schema: &'a Schema,
) -> Option<(Vec<String>, &'a DataType)> {
    if let Some(column) = expr.downcast_ref::<Column>() {
        let field = schema.field_with_name(column.name()).ok()?;
        return Some((vec![field.name().clone()], field.data_type()));
    }
    let call = ScalarFunctionExpr::try_downcast_func::<GetFieldFunc>(expr.as_ref())?;
    let (base, keys) = call.args().split_first()?;
    let (mut path, mut data_type) = path_and_type(base, schema)?;
    for key in keys {
        // `get_field` also looks up map keys, which are not part of a column path.
        let DataType::Struct(fields) = data_type else { return None };
        let name = key.downcast_ref::<Literal>()?.value().try_as_str()??;
        data_type = fields.find(name)?.1.data_type();
        path.push(name.to_owned());
    }
    Some((path, data_type))
}
