//! Stores the common fields of VARIANT objects as typed columns, which compress and read better.
//!
//! The fields to shred are chosen from a file's first rows. A value goes into a typed column only
//! if it has exactly that type. `parquet_variant_compute::shred_variant` is not used because it
//! casts other values, turning 1.5 into 1.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, Float64Array, Int64Array, RecordBatch,
    StringArray, StructArray,
};
use arrow::buffer::NullBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Schema};
use arrow::error::ArrowError;
use delta_log::TableState;
use parquet_variant::{Variant, VariantBuilderExt};
use parquet_variant_compute::VariantValueArrayBuilder;

type Result<T> = std::result::Result<T, ArrowError>;

const SAMPLE_ROWS: usize = 1024;
const MAX_FIELDS: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Integer,
    Double,
    Text,
    Boolean,
}

fn kind_of(value: &Variant) -> Option<Kind> {
    match value {
        Variant::Int8(_) | Variant::Int16(_) | Variant::Int32(_) | Variant::Int64(_) => {
            Some(Kind::Integer)
        }
        Variant::Double(_) => Some(Kind::Double),
        Variant::String(_) | Variant::ShortString(_) => Some(Kind::Text),
        Variant::BooleanTrue | Variant::BooleanFalse => Some(Kind::Boolean),
        _ => None,
    }
}

/// The shredding layout of one file: the position of each shredded column, with the names and types
/// of its typed fields.
#[derive(Debug, Default)]
pub(super) struct Shredding(Vec<(usize, BTreeMap<String, Kind>)>);

fn variants(column: &StructArray) -> impl Iterator<Item = Result<Option<Variant<'_, '_>>>> {
    let part = |index: usize| -> &BinaryArray { column.column(index).as_binary() };
    let metadata = part(0);
    let values = part(1);
    (0..column.len()).map(move |row| {
        column
            .is_valid(row)
            .then(|| Variant::try_new(metadata.value(row), values.value(row)))
            .transpose()
    })
}

/// Returns the object fields that occur with the same type in at least a tenth of the sampled rows.
fn common_fields(sample: &StructArray) -> BTreeMap<String, Kind> {
    let mut counts = BTreeMap::<_, usize>::new();
    for row in variants(sample).flatten().flatten() {
        let Variant::Object(object) = row else { continue };
        for (name, value) in object.iter() {
            if let Some(kind) = kind_of(&value) {
                *counts.entry((name, kind)).or_default() += 1;
            }
        }
    }
    let mut common: Vec<_> = counts
        .into_iter()
        .filter(|((name, _), count)| !name.is_empty() && count * 10 >= sample.len())
        .collect();
    common.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    let mut fields = BTreeMap::<String, _>::new();
    for ((name, kind), _) in common.into_iter().take(MAX_FIELDS) {
        // Skip a name that differs from a chosen one only in case, because some readers match a
        // file's columns without regard to case.
        if !fields.keys().any(|known| delta_log::same_name(known, name)) {
            fields.insert(name.to_owned(), kind);
        }
    }
    fields
}

impl Shredding {
    pub(super) fn for_rows(table: &TableState, rows: &RecordBatch) -> Self {
        let variant = delta_log::DataType::Variant.to_arrow("UTC");
        let columns = rows
            .columns()
            .iter()
            .enumerate()
            .filter(|(_, column)| table.shreds_variants() && *column.data_type() == variant);
        let fields = columns.map(|(index, column)| {
            (index, common_fields(&column.as_struct().slice(0, column.len().min(SAMPLE_ROWS))))
        });
        Self(fields.filter(|(_, fields)| !fields.is_empty()).collect())
    }

    pub(super) fn apply(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        if self.0.is_empty() {
            return Ok(rows.clone());
        }
        let mut fields = rows.schema_ref().fields().to_vec();
        let mut columns = rows.columns().to_vec();
        for (index, typed) in &self.0 {
            columns[*index] = shred(columns[*index].as_struct(), typed)?;
            fields[*index] = Arc::new(
                fields[*index].as_ref().clone().with_data_type(columns[*index].data_type().clone()),
            );
        }
        RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)
    }
}

fn group(parts: Vec<(&str, ArrayRef, bool)>, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
    let fields = parts
        .iter()
        .map(|(name, values, may_be_null)| {
            Field::new(*name, values.data_type().clone(), *may_be_null)
        })
        .collect();
    Ok(Arc::new(StructArray::try_new(
        fields,
        parts.into_iter().map(|(_, values, _)| values).collect(),
        nulls,
    )?))
}

fn shred(column: &StructArray, typed: &BTreeMap<String, Kind>) -> Result<ArrayRef> {
    let rows = variants(column).collect::<Result<Vec<_>>>()?;
    let mut rest = VariantValueArrayBuilder::new(rows.len());
    for row in &rows {
        match row {
            Some(whole @ Variant::Object(object))
                if object.iter().any(|(name, _)| !typed.contains_key(name)) =>
            {
                let mut builder = rest.builder_ext(whole.metadata());
                let mut others = builder.try_new_object()?;
                object
                    .iter()
                    .filter(|(name, _)| !typed.contains_key(*name))
                    .try_for_each(|(name, value)| others.try_insert_bytes(name, value))?;
                others.finish();
            }
            None | Some(Variant::Object(_)) => rest.append_null(),
            Some(other) => rest.append_value(other.clone()),
        }
    }
    let fields = typed.iter().map(|(name, kind)| {
        let values: Vec<_> = rows.iter().map(|row| row.as_ref()?.get_object_field(name)).collect();
        Ok((name.as_str(), shred_field(&values, *kind)?, false))
    });
    let is_object = rows.iter().map(|row| matches!(row, Some(Variant::Object(_)))).collect();
    let parts = vec![
        ("metadata", Arc::clone(column.column(0)), false),
        ("value", cast(&rest.build()?, &DataType::Binary)?, true),
        ("typed_value", group(fields.collect::<Result<_>>()?, Some(is_object))?, true),
    ];
    group(parts, column.nulls().cloned())
}

fn shred_field(values: &[Option<Variant>], kind: Kind) -> Result<ArrayRef> {
    let fitting =
        || values.iter().map(|value| value.as_ref().filter(|value| kind_of(value) == Some(kind)));
    let typed: ArrayRef = match kind {
        Kind::Integer => Arc::new(fitting().map(|value| value?.as_int64()).collect::<Int64Array>()),
        Kind::Double => Arc::new(fitting().map(|value| value?.as_f64()).collect::<Float64Array>()),
        Kind::Text => Arc::new(fitting().map(|value| value?.as_string()).collect::<StringArray>()),
        Kind::Boolean => {
            Arc::new(fitting().map(|value| value?.as_boolean()).collect::<BooleanArray>())
        }
    };
    let mut others = VariantValueArrayBuilder::new(values.len());
    for value in values {
        match value.as_ref().filter(|value| kind_of(value) != Some(kind)) {
            Some(value) => others.append_value(value.clone()),
            None => others.append_null(),
        }
    }
    group(
        vec![
            ("value", cast(&others.build()?, &DataType::Binary)?, true),
            ("typed_value", typed, true),
        ],
        None,
    )
}
