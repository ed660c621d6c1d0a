//! CREATE TABLE: finds the table's location, and plans its definition and first rows.

use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::common::DFSchema;
use delta_error::{Error, ErrorClass, Result};
use delta_log::{ErrorKind, Field, Snapshot, TableDefinition, TableStore};
use delta_provider::DeltaWrite;
use delta_syntax::{CreateTable, IfExists, InsertColumns, TableName};

use super::assignment::Assignment;
use super::auto_clustering;
use super::stored_types::{check_storable, type_of};
use super::write::{Kind, MAPPING_MODE, Prepared, announce_mapping, configured, evolving, once};
use crate::bind::{Binder, Found, check_portable, logged_expr, stored_expr};
use crate::state::{FullName, Registration, StatementContext, settings};

enum Place {
    Folder(TableStore),
    /// A name that is free.
    New(Box<Registration>),
    /// The name belongs to a view.
    Taken,
}

/// The location of a new table, and what must be replaced or registered there.
pub(super) struct Destination {
    pub store: TableStore,
    /// The existing table that the new table replaces, if any.
    pub base: Option<Snapshot>,
    pub registration: Option<Registration>,
}

pub(super) async fn prepare(binder: &mut Binder<'_>, create: CreateTable) -> Result<Prepared> {
    if create.clone.is_some() {
        return Err(
            Error::unsupported("EXPLAIN of a clone").with_advice("It reads only the source's log")
        );
    }
    match find_destination(binder, &create).await? {
        ControlFlow::Continue(Destination { store, base, registration }) => {
            Ok(Prepared { registration, ..plan(binder, create, store, base).await? })
        }
        ControlFlow::Break(nothing_to_write) => Ok(nothing_to_write),
    }
}

pub(super) async fn find_destination(
    binder: &mut Binder<'_>,
    create: &CreateTable,
) -> Result<ControlFlow<Prepared, Destination>> {
    let name = create.table.clone();
    let if_exists = create.if_exists;
    let exists = |what: &str| match if_exists {
        IfExists::Keep => {
            Ok(ControlFlow::Break(Prepared::without_commit(name.clone(), Kind::Exists)))
        }
        _ => Err(Error::new(
            ErrorClass::TableOrViewAlreadyExists,
            format!("the {what} {name} exists already"),
        )),
    };
    let (store, registration) = match place(binder, create).await? {
        Place::Folder(store) => (store, None),
        Place::New(new) => (new.table.clone(), Some(*new)),
        Place::Taken => return exists("view"),
    };
    let may_register = registration.as_ref().is_some_and(|new| new.is_external);
    let replaces = matches!(if_exists, IfExists::Replace | IfExists::MustReplace);
    let declares_table =
        create.rows.is_some() || create.clone.is_some() || !create.columns.is_empty();
    let base = match binder.newest(&store).await {
        Err(error) if error.kind() == delta_error::ErrorKind::Table(ErrorKind::NotATable) => None,
        Err(error)
            if replaces
                || may_register
                || error.kind() == delta_error::ErrorKind::Table(ErrorKind::Storage) =>
        {
            return Err(error);
        }
        Ok(snapshot) if replaces && declares_table => Some(snapshot),
        Ok(snapshot) if may_register => {
            super::transaction::refuse_inside(binder.context, "registering a table that exists")?;
            check_same(create, &snapshot, &snapshot.clustering_keys().await?)?;
            return Ok(ControlFlow::Break(Prepared {
                registration,
                ..Prepared::without_commit(name, Kind::Register)
            }));
        }
        _ => return exists("table"),
    };
    binder.check_target(&name, Some(&store)).await?;
    if base.is_none() {
        if if_exists == IfExists::MustReplace {
            return Err(Error::new(
                ErrorClass::TableOrViewNotFound,
                format!("there is no table {name} to replace. Use CREATE OR REPLACE TABLE"),
            ));
        }
        if !declares_table
            && (create.location.is_some() || !matches!(name, TableName::Named { .. }))
        {
            return Err(Error::invalid(format!(
                "there is no Delta table at `{store}`, and a new table needs a list of columns or AS SELECT"
            )));
        }
        delta_log::finish_drop(&store).await?;
        delta_log::check_vacant(&store).await?;
    }
    binder.context.storage().check_writable(&store).await?;
    let registration =
        registration.map(|registration| Registration { is_new: base.is_none(), ..registration });
    Ok(ControlFlow::Continue(Destination { store, base, registration }))
}

/// Returns the place for a table whose name is free.
async fn new_place(binder: &Binder<'_>, create: &CreateTable, name: FullName) -> Result<Place> {
    binder.check_target(&create.table, None).await?;
    let table = match &create.location {
        Some(location) => name.catalog.locate_table(&name.name, location).await?,
        None => name.catalog.reserve_table(&name.name).await?,
    };
    let registration =
        Registration { name, table, is_external: create.location.is_some(), is_new: false };
    Ok(Place::New(Box::new(registration)))
}

async fn place(binder: &Binder<'_>, create: &CreateTable) -> Result<Place> {
    if create.location.as_deref() == Some("") {
        return Err(Error::invalid("LOCATION cannot be empty"));
    }
    let found = match &create.table {
        TableName::Named { .. } => {
            let name = binder.full_name(&create.table).await?;
            match binder.look_up(&name).await? {
                Some(found) => found,
                None => return new_place(binder, create, name).await,
            }
        }
        path => binder.find(path).await?,
    };
    let Found::Table(current) = found else { return Ok(Place::Taken) };
    let is_current = |location: &&str| {
        location.trim_end_matches('/') == current.url().as_str().trim_end_matches('/')
    };
    let location = create.location.as_deref().filter(|location| !is_current(location));
    let location =
        location.map(|location| binder.context.storage().folder(location)).transpose()?;
    match location.filter(|location| location.url() != current.url()) {
        Some(other)
            if create.if_exists != IfExists::Keep || !delta_log::has_log(&current).await? =>
        {
            Err(Error::new(
                ErrorClass::TableOrViewAlreadyExists,
                format!(
                    "the table {} exists already at `{current}`, and cannot also be at `{other}`",
                    create.table
                ),
            ))
        }
        _ => Ok(Place::Folder(current)),
    }
}

/// Fails if a CREATE TABLE that only registers an existing table declares anything that differs
/// from that table. `keys` are the table's clustering keys.
fn check_same(create: &CreateTable, snapshot: &Snapshot, keys: &[Vec<String>]) -> Result<()> {
    let CreateTable {
        clustering_keys,
        clusters_automatically,
        columns,
        constraints,
        partition_columns,
        comment,
        properties,
        rows,
        table: _,
        if_exists: _,
        location: _,
        clone: _,
    } = create;
    let schema = snapshot.schema();
    let metadata = snapshot.metadata();
    let bare = |sql: &str| {
        sql.to_lowercase()
            .replace(|character: char| character.is_whitespace() || character == '`', "")
    };
    let is_same = |(given, stored): (&Field, &Field)| {
        let signature = |field: &Field| {
            (field.name().to_lowercase(), bare(&field.data_type().to_string()), field.is_nullable())
        };
        // An attribute that the statement omits matches any stored value.
        let agrees = |part: fn(&Field) -> Option<&str>| {
            part(given)
                .is_none_or(|given| part(stored).is_some_and(|stored| bare(stored) == bare(given)))
        };
        signature(given) == signature(stored)
            && agrees(Field::declared_type)
            && agrees(Field::generation_expression)
            && agrees(Field::comment)
            && agrees(Field::default_expression)
    };
    let partitions = || schema.partition_fields().map(|field| field.name().to_lowercase());
    let all_properties = super::show::all_properties(snapshot);
    let is_set = |key: &str, value: &str| {
        all_properties
            .iter()
            .any(|known| known.0.eq_ignore_ascii_case(key) && bare(known.1) == bare(value))
    };
    let differing = if rows.is_some() || create.clone.is_some() {
        "rows"
    } else if !columns.is_empty()
        && (columns.len() != schema.fields().len()
            || !columns.iter().zip(schema.fields()).all(is_same))
    {
        "columns"
    } else if !partition_columns.is_empty()
        && !partition_columns.iter().map(|name| name.to_lowercase()).eq(partitions())
    {
        "partition columns"
    } else if (!clustering_keys.is_empty()
        && snapshot.state().layout_keys(clustering_keys)? != keys)
        || (*clusters_automatically && !auto_clustering::is_on(snapshot.state()))
    {
        "clustering columns"
    } else if !properties.iter().all(|(key, value)| is_set(key, value))
        || !constraints
            .iter()
            .all(|(name, condition)| is_set(&format!("delta.constraints.{name}"), condition))
        || (comment.is_some() && *comment != metadata.description)
    {
        "properties, constraints or comments"
    } else {
        return Ok(());
    };
    Err(Error::invalid(format!(
        "there is a Delta table at `{}` already, with other {differing}. Give only the LOCATION to register it, or use CREATE OR REPLACE",
        snapshot.table()
    )))
}

async fn plan(
    binder: &mut Binder<'_>,
    create: CreateTable,
    store: TableStore,
    base: Option<Snapshot>,
) -> Result<Prepared> {
    let CreateTable {
        table,
        if_exists,
        mut columns,
        constraints,
        partition_columns,
        clustering_keys,
        clusters_automatically,
        location: _,
        comment,
        properties,
        mut rows,
        clone: _,
    } = create;
    let context = binder.context;
    let mut planned = None;
    if let Some(rows) = rows.take_if(|_| columns.is_empty()) {
        let query = binder.query(&rows).await?;
        query.columns().iter().try_for_each(|column| check_storable(&column.name, &column.ty))?;
        columns = query
            .schema()
            .fields()
            .iter()
            .map(|field| Field::from_arrow(field))
            .collect::<Result<_, _>>()?;
        planned = Some(query);
    }
    let constraints = constraints
        .into_iter()
        .map(|(name, condition)| (format!("delta.constraints.{name}"), condition));
    let mut properties: Vec<_> =
        settings::default_properties(&context.session).chain(properties).collect();
    if clusters_automatically {
        auto_clustering::check_unpartitioned(!partition_columns.is_empty())?;
        properties.push((auto_clustering::PROPERTY.to_owned(), "true".to_owned()));
    }
    let has_mode = properties.iter().any(|(key, _)| key.eq_ignore_ascii_case(MAPPING_MODE));
    if binder.has_read_files && !has_mode && announce_mapping(context, &columns) {
        properties.push((MAPPING_MODE.to_owned(), "name".to_owned()));
    }
    let mut definition = TableDefinition::new(with_exact_types(context, columns)?)
        .partitioned_by(partition_columns)
        .clustered_by(clustering_keys);
    for (key, value) in properties.into_iter().chain(constraints) {
        definition = definition.with_property(key, value);
    }
    definition = comment.into_iter().fold(definition, TableDefinition::with_comment);
    let write = configured(
        binder,
        match &base {
            Some(base) => DeltaWrite::replace(base, definition)?,
            None => DeltaWrite::create(store, definition)?,
        },
    )?;
    for (_, condition) in write.state().metadata().properties.constraints() {
        check_portable(condition, false)?;
        // The writer reports the other faults, but takes the forms that only version 0.1.0 stored.
        let row = row_of(context, write.state().schema().fields())?;
        if logged_expr(&context.spark(), condition, &row).is_ok() {
            stored_expr(&context.spark(), condition, &row)?;
        }
    }

    super::defaults::check(context, write.state().schema())?;

    let assignment = Assignment {
        table: &table,
        schema: write.state().schema(),
        columns: if binder.flow.is_some() {
            InsertColumns::ByName
        } else {
            InsertColumns::ByPosition
        },
        constants: Vec::new(),
        evolves: binder.flow.is_some(),
        widens: false,
    };
    let rows = match (planned, rows) {
        (Some(source), _) => Some(assignment.plan_all(binder, source).await?),
        (None, Some(rows)) => Some(assignment.plan(binder, rows).await?),
        (None, None) => None,
    };
    if write.state().schema().fields().is_empty() {
        context.notices.add("It has no columns yet. COPY INTO with COPY_OPTIONS ('mergeSchema' = 'true') gives it those of its files.".to_owned());
    }
    let kind = if base.is_some() {
        Kind::Replace
    } else {
        Kind::Create { has_rows: rows.is_some(), may_exist: if_exists == IfExists::Keep }
    };
    let write = match &rows {
        // A pipeline may declare only some of the columns that its queries return.
        Some(rows) if binder.flow.is_some() => evolving(context, write, rows)?,
        Some(_) => once(context, write)?,
        None => write,
    };
    Prepared::new(table, kind, base.as_ref(), write, rows)
}

fn row_of(context: &StatementContext, columns: &[Field]) -> Result<DFSchema> {
    let fields: Vec<_> = columns.iter().map(|field| field.to_arrow(context.time_zone())).collect();
    Ok(DFSchema::try_from(Arc::new(arrow::datatypes::Schema::new(fields)))?)
}

/// Adds a CAST to each generation expression whose type differs from its column's, because Spark
/// requires exactly the same type.
fn with_exact_types(context: &StatementContext, columns: Vec<Field>) -> Result<Vec<Field>> {
    let typed = |field: &Field| {
        let Some(sql) = field.generation_expression() else { return Ok(field.clone()) };
        let row = row_of(context, &columns)?;
        let value = stored_expr(&context.spark(), sql, &row).map_err(|error| {
            error.with_advice(&format!("This is in the generated column `{}`", field.name()))
        })?;
        check_portable(sql, true)?;
        Ok(if value.ty == type_of(field.data_type())? {
            field.clone()
        } else {
            field.clone().generated_as(format!("CAST({sql} AS {})", field.data_type()))
        })
    };
    columns.iter().map(typed).collect()
}
