//! Finds a table's columns in one data file: by physical name or field id, never by position.

use arrow::datatypes::{DataType as Arrow, Field as ArrowField, Fields};
use delta_log::{ColumnMapping, DataType, Field};
use delta_parquet::leaf_count;
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

/// Returns the position of the table's `field` among a data file's `stored` fields.
pub(super) fn find(field: &Field, stored: &Fields, mapping: ColumnMapping) -> Option<usize> {
    // Even in id mode, a field that is not one of the table's own columns, such as the change data
    // feed's `_change_type`, has no id and is found by name.
    if mapping == ColumnMapping::Id && field.id().is_some() {
        return stored
            .iter()
            .position(|stored| field_id(stored).is_some_and(|id| Some(id) == field.id()));
    }
    let name = field.physical_name(mapping);
    let exact = stored.iter().position(|stored| stored.name() == name);
    exact.or_else(|| {
        let name = name.to_lowercase();
        stored.iter().position(|stored| stored.name().to_lowercase() == name)
    })
}

pub(super) fn field_id(stored: &ArrowField) -> Option<i64> {
    stored.metadata().get(PARQUET_FIELD_ID_META_KEY)?.parse().ok()
}

/// A field of a file, with the number of its first Parquet leaf column.
#[derive(Clone, Copy)]
pub(super) struct Stored<'a> {
    pub field: &'a ArrowField,
    pub first_leaf: usize,
}

impl<'a> Stored<'a> {
    /// Returns the field at `index` in `fields`. `first_leaf` is the first leaf column of
    /// `fields[0]`.
    pub(super) fn at(fields: &'a Fields, index: usize, first_leaf: usize) -> Self {
        let before: usize = fields[..index].iter().map(|field| leaf_count(field.data_type())).sum();
        Self { field: &fields[index], first_leaf: first_leaf + before }
    }

    /// Adds to `leaves` the Parquet leaf columns that are needed to read `wanted`. Each path in
    /// `wanted` is relative to `field`, and an empty path means the whole field.
    pub(super) fn collect_leaves(
        self,
        field: &Field,
        wanted: &[&[String]],
        mapping: ColumnMapping,
        leaves: &mut Vec<usize>,
    ) {
        let (DataType::Struct(children), Arrow::Struct(stored)) =
            (field.data_type(), self.field.data_type())
        else {
            leaves.extend(self.first_leaf..self.first_leaf + leaf_count(self.field.data_type()));
            return;
        };
        let before = leaves.len();
        for child in children {
            let below = wanted.iter().filter_map(|path| match path.split_first() {
                None => Some(*path),
                Some((name, rest)) => (name == child.name()).then_some(rest),
            });
            let below: Vec<_> = below.collect();
            if let Some(index) = find(child, stored, mapping).filter(|_| !below.is_empty()) {
                Stored::at(stored, index, self.first_leaf)
                    .collect_leaves(child, &below, mapping, leaves);
            }
        }
        // Read at least one child, because only its definition levels distinguish a NULL struct
        // from a struct of NULLs.
        if let Some(first) = stored.first().filter(|_| leaves.len() == before) {
            leaves.extend(self.first_leaf..self.first_leaf + leaf_count(first.data_type()));
        }
    }
}

/// Resolves a path of logical names to the table's field and, if the file has it, the file's field.
pub(super) fn follow<'a>(
    path: &[String],
    table: &'a delta_log::Schema,
    file: &'a Fields,
) -> Option<(&'a Field, Option<Stored<'a>>)> {
    let mut fields = table.fields();
    let mut stored_fields = Some((file, 0));
    let mut found = None;
    for name in path {
        let field = fields.iter().find(|field| field.name() == name)?;
        let stored = stored_fields.and_then(|(fields, first_leaf)| {
            Some(Stored::at(fields, find(field, fields, table.mapping())?, first_leaf))
        });
        found = Some((field, stored));
        (fields, stored_fields) = match (
            field.data_type(),
            stored.map(|stored| (stored.field.data_type(), stored.first_leaf)),
        ) {
            (DataType::Struct(fields), Some((Arrow::Struct(stored), first_leaf))) => {
                (fields.as_slice(), Some((stored, first_leaf)))
            }
            (DataType::Struct(fields), None) => (fields.as_slice(), None),
            _ => (&[][..], None),
        };
    }
    found
}
