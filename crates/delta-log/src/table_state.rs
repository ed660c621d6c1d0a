//! A table's protocol, metadata and schema, and the write behavior that follows from them.

use delta_error::ErrorClass;

use crate::actions::{Metadata, Protocol};
use crate::error::{Error, Result};
use crate::properties::{
    CHANGE_DATA_FEED, DELETION_VECTORS, ICEBERG_COMPAT, ROW_TRACKING, ROW_TRACKING_SUSPENDED,
    TRACKING_COLUMNS, TYPE_WIDENING, VARIANT_SHREDDING,
};
use crate::schema::{DataType, Field, Schema};

/// A table's protocol, metadata and schema, without its list of files.
#[derive(Debug, Clone)]
pub struct TableState {
    pub(crate) protocol: Protocol,
    pub(crate) metadata: Metadata,
    pub(crate) schema: Schema,
}

impl TableState {
    /// Returns the protocol versions and features that readers and writers must support.
    pub fn protocol(&self) -> &Protocol {
        &self.protocol
    }

    /// Returns the table's metadata, such as its id and properties.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// Returns the table's schema.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// Returns whether writers must record changed rows for the change data feed.
    pub fn records_changes(&self) -> bool {
        self.metadata.properties.is_on(CHANGE_DATA_FEED) && self.protocol.supports("changeDataFeed")
    }

    /// Returns whether writers may delete rows with deletion vectors.
    pub fn allows_deletion_vectors(&self) -> bool {
        self.metadata.properties.is_on(DELETION_VECTORS)
            && self.protocol.supports("deletionVectors")
    }

    /// Checks that Parquet files can store the table's schema.
    ///
    /// # Errors
    ///
    /// Fails if an array or map holds the VOID type, a struct has only VOID fields, or no column is
    /// left to store in data files.
    pub fn check_storable(&self) -> Result<()> {
        let is_void = |field: &&Field| *field.data_type() == DataType::Void;
        let unstorable =
            self.schema.all_fields().into_iter().find(|field| match field.data_type() {
                DataType::Struct(fields) => fields.iter().all(|field| is_void(&field)),
                other => other.children().iter().any(is_void),
            });
        let column = unstorable.or(self
            .schema
            .fields()
            .first()
            .filter(|_| self.schema.to_file_schema(false).fields().is_empty()));
        column.map_or(Ok(()), |column| {
            Err(Error::refused(
                ErrorClass::DeltaUnsupportedDataTypes,
                format!(
                    "`{}` has the type {}, which cannot be stored. Give its NULLs a type, \
                 as in CAST(NULL AS INT)",
                    column.name(),
                    column.data_type()
                ),
            )
            .about(column.name()))
        })
    }

    /// Returns whether column types may be widened.
    pub fn allows_widening(&self) -> bool {
        self.metadata.properties.is_on(TYPE_WIDENING)
            && self.protocol.supports_any_form("typeWidening")
    }

    /// Returns whether writers may shred variants, which stores their common fields as separate
    /// Parquet columns.
    pub fn shreds_variants(&self) -> bool {
        self.metadata.properties.is_on(VARIANT_SHREDDING)
            && self.protocol.supports_any_form("variantShredding")
    }

    /// Returns whether data files hold the partition columns too.
    pub fn stores_partition_columns(&self) -> bool {
        self.is_iceberg_compatible() || self.protocol.supports("materializePartitionColumns")
    }

    /// Returns the Arrow schema of a new data file.
    pub fn file_schema(&self) -> arrow::datatypes::Schema {
        self.schema.to_file_schema(self.stores_partition_columns())
    }

    /// Returns whether new files must be readable by Iceberg readers.
    pub fn is_iceberg_compatible(&self) -> bool {
        self.metadata.properties.is_on(ICEBERG_COMPAT) && self.protocol.supports("icebergCompatV2")
    }

    /// Returns the names of the columns in which data files store row ids and row commit versions,
    /// or `None` if row tracking is off.
    pub fn tracking_columns(&self) -> Option<[&str; 2]> {
        let properties = &self.metadata.properties;
        let [id, version] = TRACKING_COLUMNS.map(|key| properties.get(key));
        (properties.is_on(ROW_TRACKING) && self.protocol.supports("rowTracking"))
            .then_some([id?, version?])
    }

    /// Returns whether commits must assign row ids to new files.
    pub(crate) fn assigns_row_ids(&self) -> bool {
        self.protocol.supports("rowTracking")
            && !self.metadata.properties.is_on(ROW_TRACKING_SUSPENDED)
    }

    pub(crate) fn check_writable(&self) -> Result<()> {
        self.protocol.check_writable()
    }

    /// Applies `edit` to the schema's fields, and updates the schema string to match. `edit` must
    /// change only field metadata.
    pub(crate) fn edit_columns(&mut self, edit: impl FnOnce(&mut [Field])) {
        let old = self.schema.to_json();
        edit(self.schema.fields_mut());
        // Keep the original schema string if nothing changed, since it may hold details that the
        // parser dropped.
        if self.schema.to_json() != old {
            self.metadata.schema_string = self.schema.to_json();
        }
    }
}
