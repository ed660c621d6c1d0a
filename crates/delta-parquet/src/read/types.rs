//! Chooses the Arrow types that a file's columns are decoded to.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, TimeUnit};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::{ConvertedType, LogicalType, Type as PhysicalType};
use parquet::errors::Result;
use parquet::file::metadata::{FileMetaData, ParquetMetaData};
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor, Type, TypePtr};

use super::ParquetFile;

/// Derives Arrow types from the Parquet schema alone. An embedded Arrow schema is ignored, because
/// it would bring in the writer's dictionary types and time zones.
pub(super) fn with_arrow_types(footer: ParquetMetaData) -> Result<ArrowReaderMetadata> {
    let written = footer.file_metadata().schema_descr_ptr();
    let footer = Arc::new(with_plain_annotations(footer)?);
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let plain = ArrowReaderMetadata::try_new(Arc::clone(&footer), options.clone())?;
    let mut walk = Walk { root: written.root_schema(), leaves: written.columns().iter() };
    let fields = plain.schema().fields().iter().map(|field| walk.retype(field, true));
    let schema = Schema::new(fields.collect::<Vec<_>>());
    ArrowReaderMetadata::try_new(footer, options.with_schema(Arc::new(schema)))
}

/// Returns the number of Parquet leaf columns that a field of a file has.
pub fn leaf_count(data_type: &DataType) -> usize {
    match data_type {
        DataType::Struct(fields) => fields.iter().map(|field| leaf_count(field.data_type())).sum(),
        DataType::List(inner) | DataType::Map(inner, _) => leaf_count(inner.data_type()),
        _ => 1,
    }
}

/// Relabels ENUM and JSON columns as strings, and INTERVAL columns as bytes. Otherwise the
/// `parquet` crate reads ENUM as bytes, does not check that JSON is UTF-8, and drops the months of
/// an INTERVAL.
fn with_plain_annotations(footer: ParquetMetaData) -> Result<ParquetMetaData> {
    let file = footer.file_metadata();
    let leaves = file.schema_descr().columns();
    if leaves.iter().all(|leaf| replacement(leaf.converted_type()).is_none()) {
        return Ok(footer);
    }
    let file = FileMetaData::new(
        file.version(),
        file.num_rows(),
        file.created_by().map(str::to_owned),
        file.key_value_metadata().cloned(),
        Arc::new(SchemaDescriptor::new(annotate(&file.schema_descr().root_schema_ptr())?)),
        file.column_orders().cloned(),
    );
    Ok(ParquetMetaData::new(file, footer.into_builder().take_row_groups()))
}

fn replacement(annotation: ConvertedType) -> Option<ConvertedType> {
    match annotation {
        ConvertedType::ENUM | ConvertedType::JSON => Some(ConvertedType::UTF8),
        ConvertedType::INTERVAL => Some(ConvertedType::NONE),
        _ => None,
    }
}

fn annotate(node: &TypePtr) -> Result<TypePtr> {
    Ok(Arc::new(match &**node {
        Type::GroupType { basic_info, fields } => Type::GroupType {
            basic_info: basic_info.clone(),
            fields: fields.iter().map(annotate).collect::<Result<_>>()?,
        },
        Type::PrimitiveType { basic_info, physical_type, type_length, .. } => {
            let Some(annotation) = replacement(basic_info.converted_type()) else {
                return Ok(Arc::clone(node));
            };
            Type::primitive_type_builder(basic_info.name(), *physical_type)
                .with_repetition(basic_info.repetition())
                .with_id(basic_info.has_id().then(|| basic_info.id()))
                .with_length(*type_length)
                .with_converted_type(annotation)
                .build()?
        }
    }))
}

/// Traverses the Arrow fields and the leaves of the Parquet schema in step.
struct Walk<'a> {
    root: &'a Type,
    leaves: std::slice::Iter<'a, ColumnDescPtr>,
}

impl Walk<'_> {
    fn retype(&mut self, field: &FieldRef, top: bool) -> FieldRef {
        let data_type = match field.data_type() {
            DataType::Struct(fields) if self.is_variant(fields) => {
                return with_extension_name(
                    field.as_ref().clone().with_data_type(self.retype_all(fields)),
                    ParquetFile::VARIANT,
                );
            }
            DataType::Struct(fields) => self.retype_all(fields),
            DataType::List(element) => DataType::List(self.retype(element, false)),
            DataType::Map(entries, sorted) => DataType::Map(self.retype(entries, false), *sorted),
            plain => match self.leaves.next() {
                // The default unit, nanoseconds, overflows outside the years 1677 to 2262.
                Some(leaf) if leaf.physical_type() == PhysicalType::INT96 => {
                    DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
                }
                Some(leaf) if leaf.converted_type() == ConvertedType::INTERVAL => {
                    return with_extension_name(field.as_ref().clone(), ParquetFile::INTERVAL);
                }
                Some(leaf) if leaf.logical_type_ref() == Some(&LogicalType::Uuid) => {
                    return with_extension_name(field.as_ref().clone(), ParquetFile::UUID);
                }
                _ if top && *plain == DataType::Utf8 => DataType::Utf8View,
                _ => return Arc::clone(field),
            },
        };
        Arc::new(field.as_ref().clone().with_data_type(data_type))
    }

    fn retype_all(&mut self, fields: &Fields) -> DataType {
        DataType::Struct(fields.iter().map(|field| self.retype(field, false)).collect())
    }

    /// Returns whether the struct that starts at the next leaf is a variant. Spark 4.0 does not
    /// annotate variants, but they are the only structs in which it writes required fields.
    fn is_variant(&self, fields: &Fields) -> bool {
        let bytes = |name| {
            fields
                .find(name)
                .map(|(_, field)| field)
                .filter(|field| *field.data_type() == DataType::Binary)
        };
        let is_required = |name| bytes(name).is_some_and(|field| !field.is_nullable());
        let is_part = |field: &FieldRef| {
            ["metadata", "value", "typed_value"].contains(&field.name().as_str())
        };
        let has_value = is_required("value") || fields.find("typed_value").is_some();
        bytes("metadata").is_some()
            && fields.iter().all(is_part)
            && ((is_required("metadata") && has_value) || self.is_in_annotated_variant())
    }

    fn is_in_annotated_variant(&self) -> bool {
        let path = self.leaves.as_slice().first().map(|leaf| leaf.path().parts());
        let mut node = self.root;
        for name in path.unwrap_or_default() {
            let Type::GroupType { fields, .. } = node else { break };
            let Some(child) = fields.iter().find(|child| child.name() == name) else { break };
            if matches!(child.get_basic_info().logical_type_ref(), Some(LogicalType::Variant(_))) {
                return true;
            }
            node = child;
        }
        false
    }
}

fn with_extension_name(mut field: Field, name: &str) -> FieldRef {
    field.metadata_mut().insert("ARROW:extension:name".to_owned(), name.to_owned());
    Arc::new(field)
}
