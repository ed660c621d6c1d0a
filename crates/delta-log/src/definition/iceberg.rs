//! Checks the restrictions of `icebergCompatV2`, which ensure that Iceberg metadata can describe
//! the table.

use delta_error::ErrorClass;

use crate::error::{Error, Result};
use crate::properties::{DELETION_VECTORS, ICEBERG_COMPAT, UNIVERSAL_FORMATS};
use crate::schema::{ColumnMapping, DataType, Field};
use crate::table_state::TableState;

pub(super) fn check(state: &TableState) -> Result<()> {
    let schema = &state.schema;
    let properties = &state.metadata.properties;
    if !state.is_iceberg_compatible() {
        let needs_it =
            properties.get(UNIVERSAL_FORMATS).is_some_and(|formats| formats.contains("iceberg"));
        return if needs_it {
            Err(Error::refused(
                ErrorClass::DeltaIcebergCompatViolation,
                format!("`{UNIVERSAL_FORMATS}` needs `{ICEBERG_COMPAT}`. Unset both, or neither"),
            ))
        } else {
            Ok(())
        };
    }
    let is_foreign =
        |field: &&Field| matches!(field.data_type(), DataType::Variant | DataType::Void);
    let obstacle = if properties.is_on(DELETION_VECTORS) {
        format!(
            "deletion vectors, since Iceberg readers would see the deleted rows. Set `{DELETION_VECTORS}` to false"
        )
    } else if schema.mapping() == ColumnMapping::None {
        "columns without ids. Leave out `delta.columnMapping.mode`, or set it to name".to_owned()
    } else if let Some(field) = schema.all_fields().into_iter().find(is_foreign) {
        format!("the type {} of `{}`, which Iceberg 2 lacks", field.data_type(), field.name())
    } else if let Some(field) = schema.all_fields().iter().find(|field| field.is_user_defined()) {
        format!("the user-defined type of `{}`, whose fields have no ids", field.name())
    } else if let Some(change) = schema.change_beyond_iceberg() {
        format!("{change}, which Iceberg cannot follow")
    } else {
        return Ok(());
    };
    Err(Error::refused(
        ErrorClass::DeltaIcebergCompatViolation,
        format!("a table for Iceberg readers cannot have {obstacle}"),
    ))
}

pub(super) fn check_same_partitions(old: &TableState, new: &TableState) -> Result<()> {
    let before = &old.metadata.partition_columns;
    let after = &new.metadata.partition_columns;
    if !old.is_iceberg_compatible()
        || !new.is_iceberg_compatible()
        || before.is_empty()
        || before == after
    {
        return Ok(());
    }
    Err(Error::refused(
        ErrorClass::DeltaIcebergCompatViolation,
        format!(
            "a table for Iceberg readers must stay partitioned by `{}`. Create another table",
            before.join("`, `")
        ),
    ))
}
