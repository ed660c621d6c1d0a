//! Changes to an existing table's columns, constraints and properties.

use delta_error::ErrorClass;
use delta_storage::TableStore;

use super::draft::{Draft, check_no_nested_not_null};
use crate::error::{Error, Result};
use crate::properties::{
    CONSTRAINT_PREFIX, ERASED_BEFORE, MAX_COLUMN_ID, PROTECTED_BEFORE, Properties, READER_VERSION,
    STATS_COLUMNS, TIMESTAMPS_SINCE_TIME, TIMESTAMPS_SINCE_VERSION, TRACKING_COLUMNS,
    TYPE_WIDENING, WRITER_VERSION, without_prefix,
};
use crate::schema::{ColumnMapping, DataType, Field, position, same_name};
use crate::table_state::TableState;

/// One change to a table's definition.
///
/// A column is named by its path, in which `element`, `key` and `value` lead into arrays and maps.
/// The caller must check existing rows before adding a constraint or NOT NULL, and must check that
/// no expression uses a column before renaming or dropping it.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum TableChange {
    /// Adds a field to the struct at a path. An empty path adds a top-level column.
    AddColumn(Vec<String>, Field, ColumnPosition),
    /// Adds the given columns and nested fields that the table lacks, and widens types if type
    /// widening is enabled.
    MergeColumns(Vec<Field>),
    /// Gives a column a new name. Needs column mapping.
    RenameColumn(Vec<String>, String),
    /// Drops a column. Needs column mapping.
    DropColumn(Vec<String>),
    /// Moves a column among its siblings.
    MoveColumn(Vec<String>, ColumnPosition),
    /// Sets or removes a column's comment.
    SetColumnComment(Vec<String>, Option<String>),
    /// Sets whether a column may be NULL.
    SetNullable(Vec<String>, bool),
    /// Changes a column's type to that of the given field. A string's length may grow, and with
    /// `delta.enableTypeWidening` a type may widen.
    SetType(Vec<String>, Field),
    /// Sets or removes a column's default, in Spark SQL.
    SetDefault(Vec<String>, Option<String>),
    /// Adds a CHECK constraint: its name, and its condition in Spark SQL.
    AddConstraint(String, String),
    /// Drops a CHECK constraint.
    DropConstraint(String),
    /// Sets a property.
    SetProperty(String, String),
    /// Removes a property, if the table has it.
    UnsetProperty(String),
    /// Sets or removes the table's comment.
    SetComment(Option<String>),
}

/// Where a column goes among its siblings.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum ColumnPosition {
    /// Before all others.
    First,
    /// After the sibling with this name.
    After(String),
    /// After all others.
    Last,
}

pub(crate) fn alter(
    old: &TableState,
    changes: Vec<TableChange>,
    table: &TableStore,
) -> Result<TableState> {
    let mut draft = Draft::new(old.metadata.clone(), old.schema.fields().to_vec());
    let was_mapped = old.schema.mapping();
    for change in changes {
        draft.apply(change, was_mapped)?;
    }
    draft.imply_properties(&old.metadata.properties)?;
    match (was_mapped, draft.metadata.properties.column_mapping()?) {
        (old, new) if old == new => {}
        // Existing files use the current column names and have no field ids, so those names become
        // the physical names.
        (ColumnMapping::None, ColumnMapping::Name) => {
            draft.map_columns(&|field| field.name().to_owned())
        }
        _ => {
            return Err(Error::refused(
                ErrorClass::DeltaUnsupportedColumnMappingModeChange,
                "the column mapping of an existing table can only change from none to name. Copy \
                 the table with CREATE TABLE AS to get another",
            ));
        }
    }
    let mut new = draft.finish(Some(&old.protocol), table.environment())?;
    new.check_catalog_rules(table)?;
    // Keep the logged text of an unchanged schema, so that a no-op ALTER commits nothing.
    if new.schema == old.schema {
        new.metadata.schema_string.clone_from(&old.metadata.schema_string);
        new.metadata.partition_columns.clone_from(&old.metadata.partition_columns);
    }
    Ok(new)
}

impl Draft {
    fn apply(&mut self, change: TableChange, mapping: ColumnMapping) -> Result<()> {
        match change {
            TableChange::AddColumn(parent, field, place) => {
                check_addable(&field)?;
                check_no_nested_not_null(&field, false)?;
                let fields = members(&mut self.columns, &parent)?;
                if position(fields, field.name()).is_some() {
                    return Err(Error::refused(
                        ErrorClass::ColumnAlreadyExists,
                        format!("the column `{}` exists already", field.name()),
                    )
                    .about(field.name()));
                }
                insert(fields, field.with_lengths_on_strings(), &place)?;
            }
            TableChange::MergeColumns(columns) => {
                for new in &columns {
                    let may_widen = self.metadata.properties.is_on(TYPE_WIDENING)
                        && self.dependent_of(new.name()).is_none();
                    merge(&mut self.columns, std::slice::from_ref(new), may_widen);
                }
            }
            TableChange::SetDefault(path, _) if path.len() != 1 => {
                return Err(Error::invalid_input(format!(
                    "`{}` is not a whole column, so it cannot have a default",
                    path.join(".")
                ))
                .about(path.join(".")));
            }
            TableChange::SetDefault(path, value) => self.column(&path)?.set_default(value),
            TableChange::RenameColumn(path, name) => {
                check_mapped(mapping, "renaming", ErrorClass::DeltaUnsupportedRenameColumn)?;
                let (fields, index) = locate(&mut self.columns, &path)?;
                if position(fields, &name).is_some_and(|other| other != index) {
                    return Err(Error::refused(
                        ErrorClass::ColumnAlreadyExists,
                        format!("the column `{name}` exists already"),
                    )
                    .about(&name));
                }
                fields[index].rename(&name);
                self.update_column_references(&path, Some(&name));
            }
            TableChange::DropColumn(path) => {
                check_mapped(mapping, "dropping", ErrorClass::DeltaUnsupportedDropColumn)?;
                let is_partition =
                    |name: &String| matches!(&path[..], [column] if same_name(column, name));
                let (fields, index) = locate(&mut self.columns, &path)?;
                if self.metadata.partition_columns.iter().any(is_partition) || fields.len() == 1 {
                    let (class, what) = if fields.len() == 1 {
                        (ErrorClass::DeltaDropColumnOnSingleFieldSchema, "the only one left")
                    } else {
                        (ErrorClass::DeltaUnsupportedDropPartitionColumn, "a partition column")
                    };
                    return Err(Error::refused(
                        class,
                        format!("`{}` cannot be dropped, because it is {what}", path.join(".")),
                    )
                    .about(path.join(".")));
                }
                fields.remove(index);
                self.update_column_references(&path, None);
            }
            TableChange::MoveColumn(path, place) => {
                let (fields, index) = locate(&mut self.columns, &path)?;
                if !matches!(&place, ColumnPosition::After(name) if same_name(name, fields[index].name()))
                {
                    let field = fields.remove(index);
                    insert(fields, field, &place)?;
                }
            }
            TableChange::SetColumnComment(path, comment) => {
                self.column(&path)?.set_comment(comment)
            }
            TableChange::SetNullable(path, nullable) => {
                let field = self.column(&path)?;
                *field = field.clone().with_nullable(nullable);
                let top = path
                    .first()
                    .and_then(|name| position(&self.columns, name))
                    .filter(|_| !nullable);
                top.map(|index| check_no_nested_not_null(&self.columns[index], false))
                    .transpose()?;
            }
            TableChange::SetType(path, wanted) => self.set_type(&path, &wanted)?,
            TableChange::AddConstraint(name, condition) => {
                self.add_constraint(&name, &condition)?
            }
            TableChange::DropConstraint(name) => {
                let key = format!("{CONSTRAINT_PREFIX}{}", name.to_lowercase());
                let missing = || {
                    Error::refused(
                        ErrorClass::DeltaConstraintDoesNotExist,
                        format!("there is no constraint `{name}`. SHOW TBLPROPERTIES lists them"),
                    )
                    .about(&name)
                };
                self.metadata.properties.remove(&key).ok_or_else(missing)?;
            }
            TableChange::SetProperty(key, _)
                if without_prefix(&key, CONSTRAINT_PREFIX).is_some() =>
            {
                return Err(Error::refused(
                    ErrorClass::DeltaCannotModifyTableProperty,
                    format!("`{key}` cannot be set. Use ALTER TABLE .. ADD CONSTRAINT"),
                )
                .about(&key));
            }
            TableChange::SetProperty(key, value) => self.set_property(&key, &value)?,
            TableChange::UnsetProperty(key) => {
                let kept = [
                    MAX_COLUMN_ID,
                    READER_VERSION,
                    WRITER_VERSION,
                    TIMESTAMPS_SINCE_VERSION,
                    TIMESTAMPS_SINCE_TIME,
                    ERASED_BEFORE,
                    PROTECTED_BEFORE,
                    TRACKING_COLUMNS[0],
                    TRACKING_COLUMNS[1],
                ];
                if kept.iter().any(|kept| kept.eq_ignore_ascii_case(&key))
                    || without_prefix(&key, "delta.feature.").is_some()
                {
                    return Err(Error::refused(
                        ErrorClass::DeltaCannotModifyTableProperty,
                        format!("`{key}` cannot be unset, because the table's log depends on it"),
                    )
                    .about(&key));
                }
                self.metadata.description.take_if(|_| key == "comment");
                if self.metadata.properties.remove(&key).is_none() {
                    Properties::check_key(&key)?;
                }
            }
            TableChange::SetComment(comment) => self.metadata.description = comment,
        }
        Ok(())
    }

    fn column(&mut self, path: &[String]) -> Result<&mut Field> {
        locate(&mut self.columns, path).map(|(fields, index)| &mut fields[index])
    }

    fn set_type(&mut self, path: &[String], wanted: &Field) -> Result<()> {
        let is_allowed = self.metadata.properties.is_on(TYPE_WIDENING);
        let user = path.first().and_then(|column| self.dependent_of(column));
        let field = descend(&mut self.columns, path)?;
        let old = field.data_type().clone();
        let name = path.join(".");
        let is_widened = field.widen_like(wanted) && old != DataType::Void;
        field.lengthen(wanted)?;
        match user {
            _ if is_widened && !is_allowed => Err(Error::refused(ErrorClass::DeltaUnsupportedAlterTableChangeColOp, format!(
                "the type of `{name}` cannot change from {old} to {} without type widening, which older readers and writers lack. \
                 Turn it on with ALTER TABLE .. SET TBLPROPERTIES ('{TYPE_WIDENING}' = true)",
                wanted.data_type()
            )).about(&name)),
            Some(user) if is_widened => Err(Error::refused(ErrorClass::DeltaConstraintDependentColumnChange, format!(
                "the type of `{name}` cannot change while {user} depends on it"
            )).about(&name)),
            _ => Ok(()),
        }
    }

    /// Describes, for an error message, a generated column or constraint that depends on the type
    /// of `column`.
    fn dependent_of(&self, column: &str) -> Option<String> {
        let own = &self.columns[position(&self.columns, column)?];
        let mentions = |sql: &str| own.is_named_in(sql);
        let generated = self.columns.iter().find(|field| {
            field
                .generation_expression()
                .is_some_and(|sql| mentions(sql) || same_name(field.name(), column))
        });
        let constraint = self.metadata.properties.constraints().find(|(_, sql)| mentions(sql));
        generated
            .map(|field| format!("the generated column `{}`", field.name()))
            .or(constraint.map(|(name, _)| format!("the constraint `{name}`")))
    }

    /// Updates the partition columns and the statistics columns after the column at `path` is
    /// renamed to `new_name`, or dropped if `new_name` is `None`.
    fn update_column_references(&mut self, path: &[String], new_name: Option<&str>) {
        let follow = |mut listed: Vec<String>| {
            if listed.len() >= path.len()
                && path.iter().zip(&listed).all(|(left, right)| same_name(left, right))
            {
                new_name?.clone_into(&mut listed[path.len() - 1]);
            }
            Some(listed)
        };
        let partitions = std::mem::take(&mut self.metadata.partition_columns).into_iter();
        self.metadata.partition_columns =
            partitions.filter_map(|name| follow(vec![name])?.pop()).collect();
        let properties = &mut self.metadata.properties;
        if let Some(old) = properties.stats_columns() {
            let new: Vec<_> = old.iter().cloned().filter_map(follow).collect();
            let quoted = |name: &String| format!("`{}`", name.replace('`', "``"));
            let paths =
                new.iter().map(|path| path.iter().map(quoted).collect::<Vec<_>>().join("."));
            if new != old {
                properties.insert(STATS_COLUMNS, paths.collect::<Vec<_>>().join(","));
            }
        }
    }
}

fn check_mapped(mapping: ColumnMapping, doing: &str, class: ErrorClass) -> Result<()> {
    if mapping != ColumnMapping::None {
        return Ok(());
    }
    Err(Error::refused(
        class,
        format!(
            "{doing} a column needs column mapping, which older readers and writers lack. Turn it on \
         with ALTER TABLE .. SET TBLPROPERTIES ('delta.columnMapping.mode' = 'name')"
        ),
    ))
}

fn check_addable(field: &Field) -> Result<()> {
    let problem = if field.has_not_null() {
        "NOT NULL, since the existing rows have no value for it"
    } else if field.generation_expression().is_some() || field.identity().is_some() {
        "generated, since the existing rows have no value for it"
    } else if field.default_expression().is_some() {
        "added with a default, which the existing rows would not get. Add it, and then use ALTER COLUMN .. SET DEFAULT"
    } else {
        return Ok(());
    };
    Err(Error::invalid_input(format!("the new column `{}` cannot be {problem}", field.name()))
        .about(field.name()))
}

fn no_column(name: &str, fields: &[Field]) -> Error {
    let names: Vec<_> = fields.iter().map(Field::name).collect();
    Error::refused(
        ErrorClass::UnresolvedColumn,
        format!("there is no column `{name}`. The choices are `{}`", names.join("`, `")),
    )
    .about(name)
}

/// Returns the field at `path`, in which `element`, `key` and `value` lead into arrays and maps.
fn descend<'a>(columns: &'a mut [Field], path: &[String]) -> Result<&'a mut Field> {
    let (first, rest) = path.split_first().ok_or_else(|| no_column("", columns))?;
    let index = position(columns, first).ok_or_else(|| no_column(first, columns))?;
    let mut field = &mut columns[index];
    for name in rest {
        let children = field.data_type_mut().children_mut();
        field =
            children.into_iter().find(|child| same_name(child.name(), name)).ok_or_else(|| {
                Error::refused(
                    ErrorClass::FieldNotFound,
                    format!("there is no field `{name}` on the way to `{}`", path.join(".")),
                )
                .about(path.join("."))
            })?;
    }
    Ok(field)
}

/// Returns the fields of the struct at `path`, or the top-level columns if `path` is empty.
fn members<'a>(columns: &'a mut Vec<Field>, path: &[String]) -> Result<&'a mut Vec<Field>> {
    if path.is_empty() {
        return Ok(columns);
    }
    match descend(columns, path)?.data_type_mut() {
        DataType::Struct(fields) => Ok(fields),
        other => Err(Error::refused(ErrorClass::DeltaColumnPathNotNested, format!(
            "`{}` is {other} and not a struct, so it has no fields to change. A struct in an array or map is reached through `element`, `key` or `value`",
            path.join(".")
        )).about(path.join("."))),
    }
}

/// Returns the list of fields that contains the field at `path`, and that field's index in it.
fn locate<'a>(columns: &'a mut Vec<Field>, path: &[String]) -> Result<(&'a mut Vec<Field>, usize)> {
    let (name, parent) = path.split_last().ok_or_else(|| no_column("", columns))?;
    let fields = members(columns, parent)?;
    let index = position(fields, name).ok_or_else(|| no_column(name, fields))?;
    Ok((fields, index))
}

fn insert(fields: &mut Vec<Field>, field: Field, place: &ColumnPosition) -> Result<()> {
    let index = match place {
        ColumnPosition::First => 0,
        ColumnPosition::After(name) => {
            position(fields, name).ok_or_else(|| no_column(name, fields))? + 1
        }
        ColumnPosition::Last => fields.len(),
    };
    fields.insert(index, field);
    Ok(())
}

fn merge(fields: &mut Vec<Field>, given: &[Field], may_widen: bool) {
    for new in given {
        match position(fields, new.name()) {
            Some(index) => merge_type(&mut fields[index], new.data_type(), may_widen),
            None => fields.push(Field::new(new.name(), new.data_type().clone())),
        }
    }
}

fn merge_type(known: &mut Field, given: &DataType, may_widen: bool) {
    if let Some(wider) = known.data_type().evolved_for(given).filter(|_| may_widen) {
        return known.widen(wider);
    }
    match (known.data_type_mut(), given) {
        (DataType::Struct(fields), DataType::Struct(given)) => merge(fields, given, may_widen),
        // No file stores a void column, so it can take any type.
        (known @ DataType::Void, _) => *known = given.clone(),
        (known, _) if std::mem::discriminant(known) == std::mem::discriminant(given) => {
            for (known, given) in known.children_mut().into_iter().zip(given.children()) {
                merge_type(known, given.data_type(), may_widen);
            }
        }
        _ => {}
    }
}
