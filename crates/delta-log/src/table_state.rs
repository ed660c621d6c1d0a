//! What a table is, apart from its files.

use delta_error::ErrorClass;

use crate::actions::{Metadata, Protocol};
use crate::error::{Error, Result};
use crate::properties::{
    CHANGE_DATA_FEED, DELETION_VECTORS, ICEBERG_COMPAT, ROW_TRACKING, ROW_TRACKING_SUSPENDED,
    TRACKING_COLUMNS, TYPE_WIDENING, VARIANT_SHREDDING,
};
use crate::schema::{DataType, Field, Schema};

/// What a table is, apart from its files.
#[derive(Debug, Clone)]
pub struct TableState {
    pub(crate) protocol: Protocol,
    pub(crate) metadata: Metadata,
    pub(crate) schema: Schema,
}

impl TableState {
    /// What readers and writers must support.
    pub fn protocol(&self) -> &Protocol {
        &self.protocol
    }

    /// The table's identity and properties.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// The columns.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// Whether writers must record changed rows for the change data feed.
    pub fn records_changes(&self) -> bool {
        self.metadata.properties.is_on(CHANGE_DATA_FEED) && self.protocol.supports("changeDataFeed")
    }

    /// Whether writers may hide rows with deletion vectors.
    pub fn allows_deletion_vectors(&self) -> bool {
        self.metadata.properties.is_on(DELETION_VECTORS)
            && self.protocol.supports("deletionVectors")
    }

    /// Fails if the schema has a shape that Parquet files cannot hold.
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
            Err(Error::refused(ErrorClass::DeltaUnsupportedDataTypes, format!(
                "`{}` has the type {}, which cannot be stored. Give its NULLs a type, as in CAST(NULL AS INT)",
                column.name(),
                column.data_type()
            )).about(column.name()))
        })
    }

    /// Whether types may be widened.
    pub fn allows_widening(&self) -> bool {
        self.metadata.properties.is_on(TYPE_WIDENING)
            && self.protocol.supports_any_form("typeWidening")
    }

    /// Whether writers may store the common fields of variants as columns of their own.
    pub fn shreds_variants(&self) -> bool {
        self.metadata.properties.is_on(VARIANT_SHREDDING)
            && self.protocol.supports_any_form("variantShredding")
    }

    /// Whether data files hold the partition columns too.
    pub fn stores_partition_columns(&self) -> bool {
        self.is_iceberg_compatible() || self.protocol.supports("materializePartitionColumns")
    }

    /// The columns that a new data file holds.
    pub fn file_schema(&self) -> arrow::datatypes::Schema {
        self.schema.to_file_schema(self.stores_partition_columns())
    }

    /// Whether new files must suit Iceberg readers.
    pub fn is_iceberg_compatible(&self) -> bool {
        self.metadata.properties.is_on(ICEBERG_COMPAT) && self.protocol.supports("icebergCompatV2")
    }

    /// If rows keep their ids: the columns in which files hold the ids and the commit versions.
    pub fn tracking_columns(&self) -> Option<[&str; 2]> {
        let properties = &self.metadata.properties;
        let [id, version] = TRACKING_COLUMNS.map(|key| properties.get(key));
        (properties.is_on(ROW_TRACKING) && self.protocol.supports("rowTracking"))
            .then_some([id?, version?])
    }

    pub(crate) fn numbers_rows(&self) -> bool {
        self.protocol.supports("rowTracking")
            && !self.metadata.properties.is_on(ROW_TRACKING_SUSPENDED)
    }

    pub(crate) fn check_writable(&self) -> Result<()> {
        self.protocol.check_writable()
    }

    /// Takes columns that differ from the present ones in their metadata alone.
    pub(crate) fn edit_columns(&mut self, edit: impl FnOnce(&mut [Field])) {
        let old = self.schema.to_json();
        edit(self.schema.fields_mut());
        // The old text may say more than was understood.
        if self.schema.to_json() != old {
            self.metadata.schema_string = self.schema.to_json();
        }
    }
}
