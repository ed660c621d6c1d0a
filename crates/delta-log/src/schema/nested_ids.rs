//! Field ids for array elements, map keys and map values, which Iceberg needs. The log stores these
//! ids by path in the metadata of the nearest enclosing struct field. In memory, each element, key
//! and value also carries its id.

use serde_json::{Map, Value};

use super::{ColumnMapping, DataType, FIELD_ID, Field, Schema, for_each_member};

const NESTED_IDS: &str = "delta.columnMapping.nested.ids";

/// Visits the array elements, map keys and map values in `field`, without entering structs. `visit`
/// also gets each one's dotted path, which starts with `prefix`.
pub(super) fn for_each_part(
    field: &mut Field,
    prefix: &str,
    visit: &mut dyn FnMut(&mut Field, &str),
) {
    if matches!(field.data_type, DataType::Struct(_)) {
        return;
    }
    for part in field.data_type.children_mut() {
        let path =
            if prefix.is_empty() { part.name.clone() } else { format!("{prefix}.{}", part.name) };
        visit(part, &path);
        for_each_part(part, &path, visit);
    }
}

fn stored(field: &Field) -> Option<&Map<String, Value>> {
    field.metadata.get(NESTED_IDS)?.as_object()
}

pub(super) fn all_of(field: &Field) -> impl Iterator<Item = i64> {
    stored(field).into_iter().flat_map(Map::values).filter_map(Value::as_i64)
}

/// Copies the nested ids from each struct field's metadata to its elements, keys and values.
pub(super) fn copy_to_parts(fields: &mut [Field]) {
    for_each_member(fields.iter_mut().collect(), true, &mut |field| {
        let Some(ids) = stored(field).cloned() else { return };
        let name = field.physical_name(ColumnMapping::Name).to_owned();
        for_each_part(field, &name, &mut |part, path| {
            part.metadata.extend(ids.get(path).map(|id| (FIELD_ID.to_owned(), id.clone())));
        });
    });
}

impl Schema {
    /// Assigns an id above `last_id` to each array element, map key and map value that has none.
    /// Returns the highest id.
    pub(crate) fn assign_nested_ids(fields: &mut [Field], mut last_id: i64) -> i64 {
        for_each_member(fields.iter_mut().collect(), true, &mut |field| {
            let mut ids = stored(field).cloned().unwrap_or_default();
            let name = field.physical_name(ColumnMapping::Name).to_owned();
            for_each_part(field, &name, &mut |_, path| {
                ids.entry(path).or_insert_with(|| {
                    last_id += 1;
                    last_id.into()
                });
            });
            if !ids.is_empty() {
                field.metadata.insert(NESTED_IDS.to_owned(), ids.into());
            }
        });
        last_id
    }
}
