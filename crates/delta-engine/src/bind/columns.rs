//! The columns of a table or view, as DESCRIBE and `information_schema` report them.

use delta_error::Result;
use delta_log::{Field, Snapshot};
use delta_spark::Type;

use super::{Binder, Found, collated_type};

pub(crate) struct ColumnInfo {
    pub name: String,
    pub ty: Type,
    pub comment: Option<String>,
    /// The column's definition, unless it belongs to a view.
    pub field: Option<Field>,
    /// The column's position among the partition columns.
    pub partition_index: Option<usize>,
}

impl ColumnInfo {
    pub(crate) fn of_table(snapshot: &Snapshot) -> Result<Vec<Self>> {
        let schema = snapshot.schema();
        let columns = schema.fields().iter().enumerate().map(|(index, field)| {
            let plain = || Type::from_arrow(&field.data_type().to_arrow("UTC"));
            Ok(Self {
                name: field.name().to_owned(),
                ty: collated_type(field).map_or_else(plain, Ok)?,
                comment: field.comment().map(str::to_owned),
                field: Some(field.clone()),
                partition_index: schema.partition_columns().iter().position(|own| *own == index),
            })
        });
        columns.collect()
    }

    /// Returns the type as SQL, with the length of a CHAR or VARCHAR.
    pub(crate) fn declared_type(&self) -> String {
        self.field.as_ref().map_or_else(|| self.ty.to_string(), declared_type)
    }

    /// Returns the name of the type without its parameters, and the length of a CHAR or VARCHAR.
    pub(crate) fn type_name(&self) -> (String, Option<u32>) {
        let declared = self.declared_type();
        let mut parts = declared.split(['(', '<', ')', ' ']);
        let name = parts.next().unwrap_or_default();
        let length =
            parts.next().filter(|_| name.ends_with("char")).and_then(|own| own.parse().ok());
        (name.to_owned(), length)
    }

    pub(crate) fn is_nullable(&self) -> bool {
        self.field.as_ref().is_none_or(Field::is_nullable)
    }

    pub(crate) fn default(&self) -> Option<&str> {
        self.field.as_ref()?.default_expression()
    }
}

/// Returns the type of a table's column as SQL.
pub(crate) fn declared_type(field: &Field) -> String {
    if let Some(collated) = collated_type(field) {
        return collated.to_string();
    }
    field.declared_type().map_or_else(|| field.data_type().to_string(), str::to_owned)
}

impl Binder<'_> {
    /// Returns the columns of the table or view that is called `name`.
    pub(crate) async fn columns_of(
        &mut self,
        name: &str,
        found: &Found,
    ) -> Result<Vec<ColumnInfo>> {
        let (full, view) = match found {
            Found::Table(table) => return ColumnInfo::of_table(&self.newest(table).await?),
            Found::View(full, view) => (full, view),
        };
        let columns = self.view(full.as_ref(), name, view).await?.columns.into_iter().enumerate();
        let columns = columns.map(|(index, column)| ColumnInfo {
            name: column.name,
            ty: column.ty,
            comment: view.columns.get(index).and_then(|own| own.comment.clone()),
            field: None,
            partition_index: None,
        });
        Ok(columns.collect())
    }
}
