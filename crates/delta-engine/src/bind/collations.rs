//! Gives the columns of a Delta table the collations that another engine has stored for them.

use datafusion::logical_expr::LogicalPlan;
use delta_error::{Error, Result};
use delta_log::{Field, Snapshot};
use delta_resolver::Table;
use delta_spark::Type;

/// Returns `rows`, which have columns of `snapshot`, as a table with the collations of those.
pub(crate) fn delta_table(rows: LogicalPlan, snapshot: &Snapshot) -> Result<Table> {
    let mut table = Table::new(rows)?;
    let schema = snapshot.schema();
    if !schema.collated_columns().is_empty() {
        for column in &mut table.columns {
            if let Some(index) = schema.index_of(&column.name) {
                collate_field(&mut column.ty, &schema.fields()[index]);
            }
        }
    }
    Ok(table)
}

/// Returns the type of a table's column, if it has a collation at any depth.
pub(crate) fn collated_type(column: &Field) -> Option<Type> {
    let mut ty = Type::from_arrow(&column.data_type().to_arrow("UTC")).ok()?;
    collate_field(&mut ty, column);
    ty.has_collation().then_some(ty)
}

/// Fails if a table has a column with a collation, even if its protocol lacks that feature. Its
/// constraints, generated columns and partitions would compare bytes.
pub(super) fn check_writable(snapshot: &Snapshot) -> Result<()> {
    snapshot.schema().collated_columns().first().map_or(Ok(()), |column| {
        Err(Error::unsupported(format!(
            "changing a table with collations, such as that of `{column}`,"
        ))
        .with_advice(
            "Use the engine that made it, or copy its rows with the strings cast to STRING",
        ))
    })
}

fn collate_field(ty: &mut Type, field: &Field) {
    collate(ty, field.data_type(), field, field.name());
}

/// Gives the strings in `ty` their collations. `owner` is the nearest struct field or column, whose
/// metadata has them by `path`, such as `tags.element`.
fn collate(ty: &mut Type, stored: &delta_log::DataType, owner: &Field, path: &str) {
    use delta_log::DataType as Delta;
    match (&mut *ty, stored) {
        (Type::String, _) => {
            // A collation is stored as `provider.name` or `provider.name.version`.
            let id = owner.metadata("__COLLATIONS").and_then(|all| all[path].as_str());
            let name = id.map(|id| id.split('.').nth(1).unwrap_or(id).to_uppercase());
            if let Some(name) = name.filter(|name| name != "UTF8_BINARY") {
                *ty = Type::collated(&name);
            }
        }
        (Type::Array(element), Delta::Array(stored)) => {
            collate(element, stored.data_type(), owner, &format!("{path}.element"));
        }
        (Type::Map(key, value), Delta::Map(stored_key, stored_value)) => {
            collate(key, stored_key.data_type(), owner, &format!("{path}.key"));
            collate(value, stored_value.data_type(), owner, &format!("{path}.value"));
        }
        (Type::Struct(fields), Delta::Struct(stored)) => {
            for (field, stored) in fields.iter_mut().zip(stored) {
                collate_field(&mut field.ty, stored);
            }
        }
        _ => {}
    }
}
