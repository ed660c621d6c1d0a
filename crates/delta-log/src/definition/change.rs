//! Changes to an existing table's columns, constraints and properties.

use super::draft::{Draft, check_no_nested_not_null};
use crate::environment::Environment;
use crate::error::{Error, Result};
use crate::properties::{
    CONSTRAINT_PREFIX, ERASED_BEFORE, MAX_COLUMN_ID, Properties, READER_VERSION, STATS_COLUMNS,
    TIMESTAMPS_SINCE_TIME, TIMESTAMPS_SINCE_VERSION, WRITER_VERSION, without_prefix,
};
use crate::schema::{ColumnMapping, DataType, Field, position, same_name};
use crate::table_state::TableState;

/// One change to a table's definition.
///
/// A column is named by its path, in which `element`, `key` and `value` lead into arrays and maps.
/// Whoever adds a constraint or NOT NULL has to check the rows, and whoever renames or drops a
/// column has to check that no expression uses it.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum TableChange {
    /// Adds a field to the struct at a path, which is empty for a column.
    AddColumn(Vec<String>, Field, ColumnPosition),
    /// Adds whatever columns and nested fields these have and the table lacks.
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
    /// Gives a column the type of a field. Only a string's length may change, and only grow.
    SetType(Vec<String>, Field),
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
    /// After the one of this name.
    After(String),
    /// After all others.
    Last,
}

pub(crate) fn alter(
    old: &TableState,
    changes: Vec<TableChange>,
    environment: &(dyn Environment + 'static),
) -> Result<TableState> {
    let mut draft = Draft::new(old.metadata.clone(), old.schema.fields().to_vec());
    let was_mapped = old.schema.mapping();
    for change in changes {
        draft.apply(change, was_mapped)?;
    }
    match (was_mapped, draft.metadata.properties.column_mapping()?) {
        (old, new) if old == new => {}
        // The files have today's names, and no ids.
        (ColumnMapping::None, ColumnMapping::Name) => {
            draft.map_columns(&|field| field.name().to_owned())
        }
        _ => {
            return Err(Error::invalid_input(
                "the column mapping of an existing table can only change from none to name. Copy \
                 the table with CREATE TABLE AS to get another",
            ));
        }
    }
    let mut new = draft.finish(Some(&old.protocol), environment)?;
    // The old text may say more than was understood, as about a user-defined type.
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
                    return Err(Error::invalid_input(format!(
                        "the column `{}` exists already",
                        field.name()
                    )));
                }
                insert(fields, field.with_lengths_on_strings(), &place)?;
            }
            TableChange::MergeColumns(columns) => merge(&mut self.columns, &columns),
            TableChange::RenameColumn(path, name) => {
                check_mapped(mapping, "renaming")?;
                let (fields, index) = locate(&mut self.columns, &path)?;
                if position(fields, &name).is_some_and(|other| other != index) {
                    return Err(Error::invalid_input(format!(
                        "the column `{name}` exists already"
                    )));
                }
                fields[index].rename(&name);
                self.follow_column(&path, Some(&name));
            }
            TableChange::DropColumn(path) => {
                check_mapped(mapping, "dropping")?;
                let is_partition =
                    |name: &String| matches!(&path[..], [column] if same_name(column, name));
                let (fields, index) = locate(&mut self.columns, &path)?;
                if self.metadata.partition_columns.iter().any(is_partition) || fields.len() == 1 {
                    let what =
                        if fields.len() == 1 { "the only one left" } else { "a partition column" };
                    return Err(Error::invalid_input(format!(
                        "`{}` cannot be dropped, because it is {what}",
                        path.join(".")
                    )));
                }
                fields.remove(index);
                self.follow_column(&path, None);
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
            TableChange::SetType(path, wanted) => {
                self.column(&path)?.lengthen(&wanted).map_err(Error::invalid_input)?
            }
            TableChange::AddConstraint(name, condition) => {
                self.add_constraint(&name, &condition)?
            }
            TableChange::DropConstraint(name) => {
                let key = format!("{CONSTRAINT_PREFIX}{}", name.to_lowercase());
                let missing = || {
                    Error::invalid_input(format!(
                        "there is no constraint `{name}`. SHOW TBLPROPERTIES lists them"
                    ))
                };
                self.metadata.properties.remove(&key).ok_or_else(missing)?;
            }
            TableChange::SetProperty(key, _)
                if without_prefix(&key, CONSTRAINT_PREFIX).is_some() =>
            {
                return Err(Error::invalid_input(format!(
                    "`{key}` cannot be set. Use ALTER TABLE .. ADD CONSTRAINT"
                )));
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
                ];
                if kept.iter().any(|kept| kept.eq_ignore_ascii_case(&key))
                    || without_prefix(&key, "delta.feature.").is_some()
                {
                    return Err(Error::invalid_input(format!(
                        "`{key}` cannot be unset, because the table's log depends on it"
                    )));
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

    /// Keeps the lists that name a column in step with its new name, or with its end.
    fn follow_column(&mut self, path: &[String], new_name: Option<&str>) {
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

fn check_mapped(mapping: ColumnMapping, doing: &str) -> Result<()> {
    if mapping != ColumnMapping::None {
        return Ok(());
    }
    Err(Error::invalid_input(format!(
        "{doing} a column needs column mapping, which older readers and writers lack. Turn it on \
         with ALTER TABLE .. SET TBLPROPERTIES ('delta.columnMapping.mode' = 'name')"
    )))
}

fn check_addable(field: &Field) -> Result<()> {
    let problem = if field.has_not_null() {
        "NOT NULL, since the existing rows have no value for it"
    } else if field.generation_expression().is_some() {
        "generated, since the existing rows have no value for it"
    } else {
        return Ok(());
    };
    Err(Error::invalid_input(format!("the new column `{}` cannot be {problem}", field.name())))
}

fn no_column(name: &str, fields: &[Field]) -> Error {
    let names: Vec<_> = fields.iter().map(Field::name).collect();
    Error::invalid_input(format!(
        "there is no column `{name}`. The choices are `{}`",
        names.join("`, `")
    ))
}

/// The fields of the struct at a path.
fn members<'a>(columns: &'a mut Vec<Field>, path: &[String]) -> Result<&'a mut Vec<Field>> {
    let Some((first, rest)) = path.split_first() else { return Ok(columns) };
    let index = position(columns, first).ok_or_else(|| no_column(first, columns))?;
    let mut field = &mut columns[index];
    for name in rest {
        let children = field.data_type_mut().children_mut();
        field =
            children.into_iter().find(|child| same_name(child.name(), name)).ok_or_else(|| {
                Error::invalid_input(format!(
                    "there is no field `{name}` on the way to `{}`",
                    path.join(".")
                ))
            })?;
    }
    match field.data_type_mut() {
        DataType::Struct(fields) => Ok(fields),
        other => Err(Error::invalid_input(format!(
            "`{}` is {other} and not a struct, so it has no fields to change. A struct in an array or map is reached through `element`, `key` or `value`",
            path.join(".")
        ))),
    }
}

/// A field's siblings, and its position among them.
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

fn merge(fields: &mut Vec<Field>, given: &[Field]) {
    for new in given {
        match position(fields, new.name()) {
            Some(index) => merge_type(fields[index].data_type_mut(), new.data_type()),
            None => fields.push(Field::new(new.name(), new.data_type().clone())),
        }
    }
}

fn merge_type(known: &mut DataType, given: &DataType) {
    match (known, given) {
        (DataType::Struct(fields), DataType::Struct(given)) => merge(fields, given),
        // No file stores such a column, so it can take any type.
        (known @ DataType::Void, _) => *known = given.clone(),
        (known, _) if std::mem::discriminant(known) == std::mem::discriminant(given) => {
            for (known, given) in known.children_mut().into_iter().zip(given.children()) {
                merge_type(known.data_type_mut(), given.data_type());
            }
        }
        _ => {}
    }
}
