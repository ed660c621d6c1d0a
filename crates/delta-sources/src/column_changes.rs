//! Works out how a source's columns have changed, for its streams and for copies of its rows.

use std::collections::HashMap;

use delta_error::{Error, ErrorKind, Result};
use delta_log::{
    ColumnMapping, ColumnPosition, DataType, Field, Schema, Snapshot, TableChange, same_name,
};
use serde::{Deserialize, Serialize};

/// A column or nested field of a source, as it was at some version.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SourceColumn {
    name: String,
    /// The name that identifies the field after it is renamed.
    physical_name: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    children: Vec<SourceColumn>,
    /// Whether the children are the fields of a struct. This is not stored.
    #[serde(skip)]
    is_struct: bool,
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
            is_struct: matches!(field.data_type(), DataType::Struct(_)),
        }
    }
}

/// The old and new path of a column or nested field that was renamed.
pub(crate) struct Renamed {
    pub old: Vec<String>,
    pub new: Vec<String>,
}

/// The old and new children of one column or nested field, or the old and new columns.
struct Level<'a> {
    /// The path of the parent, with the new names.
    parent: Vec<String>,
    is_struct: bool,
    /// Each old child, with the new one that it has become, if any.
    pairs: Vec<(&'a SourceColumn, Option<&'a SourceColumn>)>,
    new: &'a [SourceColumn],
}

impl<'a> Level<'a> {
    /// Returns all levels that `old` and `new` share, with each parent before its children.
    fn all(old: &'a [SourceColumn], new: &'a [SourceColumn]) -> Vec<Self> {
        let mut levels = Vec::new();
        let mut pending = vec![(old, new, Vec::new(), false)];
        while let Some((old, new, parent, is_struct)) = pending.pop() {
            let by_physical_name: HashMap<_, _> =
                new.iter().map(|new| (&new.physical_name, new)).collect();
            let pairs =
                old.iter().map(|old| (old, by_physical_name.get(&old.physical_name).copied()));
            let level = Self { parent, is_struct, pairs: pairs.collect(), new };
            for (old, new) in level.kept() {
                pending.push((&old.children, &new.children, level.path(&new.name), new.is_struct));
            }
            levels.push(level);
        }
        levels
    }

    fn kept(&self) -> impl Iterator<Item = (&'a SourceColumn, &'a SourceColumn)> {
        self.pairs.iter().filter_map(|&(old, new)| Some((old, new?)))
    }

    fn path(&self, name: &str) -> Vec<String> {
        [&self.parent[..], &[name.to_owned()]].concat()
    }

    fn is_unchanged(&self) -> bool {
        let old = self.pairs.iter().map(|(old, _)| (&old.name, &old.physical_name));
        old.eq(self.new.iter().map(|new| (&new.name, &new.physical_name)))
    }
}

/// Returns the columns and nested fields of `old` that have another name in `source`.
pub(crate) fn renames_since(old: &[SourceColumn], source: &Schema) -> Vec<Renamed> {
    let new = SourceColumn::all_of(source);
    let mut renames = Vec::new();
    for level in Level::all(old, &new) {
        for (old, new) in level.kept().filter(|(old, new)| !same_name(&old.name, &new.name)) {
            renames.push(Renamed { old: level.path(&old.name), new: level.path(&new.name) });
        }
    }
    renames
}

/// Returns the changes that give a table with the columns `old` the columns that `source` has now.
/// The table must have column mapping.
pub(crate) fn changes_since(old: &[SourceColumn], source: &Schema) -> Result<Vec<TableChange>> {
    let new = SourceColumn::all_of(source);
    let levels = Level::all(old, &new);
    // Physical names say nothing once the source has been replaced, or has dropped column mapping.
    // Its columns are then matched by name.
    let is_replaced = levels.iter().all(|level| level.kept().next().is_none());
    if is_replaced
        || source.mapping() == ColumnMapping::None
        || levels.iter().all(Level::is_unchanged)
    {
        return Ok(Vec::new());
    }
    let mut renames = Vec::new();
    // The drops and moves follow the additions, since a struct cannot be left empty.
    let mut last = Vec::new();
    for level in &levels {
        let mut second_renames = Vec::new();
        for &(old, new) in &level.pairs {
            if new.is_some_and(|new| new.name == old.name) {
                continue;
            }
            // Free the old name first, because another field may have taken it.
            let aside = uuid::Uuid::new_v4().to_string();
            renames.push(TableChange::RenameColumn(level.path(&old.name), aside.clone()));
            match new {
                Some(new) => second_renames
                    .push(TableChange::RenameColumn(level.path(&aside), new.name.clone())),
                None => last.push(TableChange::DropColumn(level.path(&aside))),
            }
        }
        renames.extend(second_renames);
        // The fields of structs are cast by position.
        for new in level.new.iter().filter(|_| level.is_struct) {
            last.push(TableChange::MoveColumn(level.path(&new.name), ColumnPosition::Last));
        }
    }
    // Going through Arrow leaves out the source's constraints, defaults and field ids.
    let plain = source.fields().iter().map(|field| Field::from_arrow(&field.to_arrow("UTC")));
    let additions = TableChange::MergeColumns(plain.collect::<Result<_, _>>()?);
    Ok([renames, vec![additions], last].concat())
}
