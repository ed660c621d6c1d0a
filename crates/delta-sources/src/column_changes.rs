//! Works out how a source's columns have changed, for its streams and for copies of its rows.

use std::collections::HashMap;

use delta_error::{Error, ErrorKind, Result};
use delta_log::{
    ColumnMapping, ColumnPosition, DataType, Field, Schema, Snapshot, TableChange, same_name,
};
use serde::{Deserialize, Serialize};

/// A column or nested field of a source, as it was at some version.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SourceColumn {
    name: String,
    /// The name that identifies the field after it is renamed.
    physical_name: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    children: Vec<SourceColumn>,
}

impl SourceColumn {
    pub(crate) fn all_of(schema: &Schema) -> Vec<Self> {
        schema.fields().iter().map(|field| Self::of(field, schema.mapping())).collect()
    }

    /// Returns the columns that `source` had at `version`, or at its oldest version after an ERASE.
    /// Returns none if log clean-up has removed that version.
    pub(crate) async fn all_at(source: &Snapshot, version: u64) -> Result<Vec<Self>> {
        let version = version.max(source.erased_before());
        match Snapshot::at_version(source.table(), version).await.map_err(Error::from) {
            Err(error) if error.kind() == ErrorKind::Table(delta_log::ErrorKind::OutOfRange) => {
                Ok(Vec::new())
            }
            old => Ok(Self::all_of(old?.schema())),
        }
    }

    fn of(field: &Field, mapping: ColumnMapping) -> Self {
        let children = field.data_type().children().into_iter();
        Self {
            name: field.name().to_owned(),
            physical_name: field.physical_name(mapping).to_owned(),
            children: children.map(|child| Self::of(child, mapping)).collect(),
        }
    }
}

/// The old and new path of a column or nested field that was renamed.
pub(crate) struct Renamed {
    pub old: Vec<String>,
    pub new: Vec<String>,
}

/// Returns the columns and nested fields of `old` that have another name in `source`.
pub(crate) fn renames_since(old: &[SourceColumn], source: &Schema) -> Vec<Renamed> {
    let new = SourceColumn::all_of(source);
    let mut renames = Vec::new();
    let mut pending = vec![(old, &new[..], Vec::new())];
    while let Some((old_fields, new_fields, parents)) = pending.pop() {
        let by_physical_name: HashMap<_, _> =
            old_fields.iter().map(|field| (&field.physical_name, field)).collect();
        let path =
            |field: &SourceColumn| [&parents[..], std::slice::from_ref(&field.name)].concat();
        for new in new_fields {
            let Some(old) = by_physical_name.get(&new.physical_name) else { continue };
            if !same_name(&old.name, &new.name) {
                renames.push(Renamed { old: path(old), new: path(new) });
            }
            pending.push((&old.children, &new.children, path(new)));
        }
    }
    renames
}

/// Returns the changes that give a table with the columns `old` the columns that `source` has now.
/// The table must have column mapping.
pub(crate) fn changes_since(old: &[SourceColumn], source: &Schema) -> Result<Vec<TableChange>> {
    let new = SourceColumn::all_of(source);
    let is_kept = |old: &SourceColumn| new.iter().any(|new| new.physical_name == old.physical_name);
    // Physical names say nothing once the source has been replaced, or has dropped column mapping.
    // Its columns are then matched by name.
    if old == new || source.mapping() == ColumnMapping::None || !old.iter().any(is_kept) {
        return Ok(Vec::new());
    }
    let mut changes = Changes { mapping: source.mapping(), renames: Vec::new(), last: Vec::new() };
    changes.compare(old, source.fields().iter().collect(), true, &[]);
    // Going through Arrow leaves out the source's constraints, defaults and field ids.
    let plain = source.fields().iter().map(|field| Field::from_arrow(&field.to_arrow("UTC")));
    let additions = TableChange::MergeColumns(plain.collect::<Result<_, _>>()?);
    Ok([changes.renames, vec![additions], changes.last].concat())
}

struct Changes {
    mapping: ColumnMapping,
    renames: Vec<TableChange>,
    /// The drops and moves. They follow the additions, since a struct cannot be left empty.
    last: Vec<TableChange>,
}

impl Changes {
    /// Compares the fields below `parent`, whose path has the new names. `is_struct` is false for
    /// the parts of an array or a map.
    fn compare(
        &mut self,
        old: &[SourceColumn],
        new: Vec<&Field>,
        is_struct: bool,
        parent: &[String],
    ) {
        let path = |name: &str| [parent, &[name.to_owned()]].concat();
        let by_physical_name: HashMap<_, _> =
            new.iter().map(|new| (new.physical_name(self.mapping), *new)).collect();
        let mut second_renames = Vec::new();
        let mut kept = Vec::new();
        for old in old {
            let found = by_physical_name.get(old.physical_name.as_str());
            kept.extend(found.map(|new| (old, *new)));
            if found.is_some_and(|new| new.name() == old.name) {
                continue;
            }
            // Free the old name first, because another field may have taken it.
            let aside = uuid::Uuid::new_v4().to_string();
            self.renames.push(TableChange::RenameColumn(path(&old.name), aside.clone()));
            match found {
                Some(new) => second_renames
                    .push(TableChange::RenameColumn(path(&aside), new.name().to_owned())),
                None => self.last.push(TableChange::DropColumn(path(&aside))),
            }
        }
        self.renames.extend(second_renames);
        // The fields of structs are cast by position.
        for new in new.iter().filter(|_| is_struct && !parent.is_empty()) {
            self.last.push(TableChange::MoveColumn(path(new.name()), ColumnPosition::Last));
        }
        for (old, new) in kept {
            let is_struct = matches!(new.data_type(), DataType::Struct(_));
            self.compare(&old.children, new.data_type().children(), is_struct, &path(new.name()));
        }
    }
}
