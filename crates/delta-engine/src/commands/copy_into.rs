//! COPY INTO: loads the files that the table has not yet recorded as loaded.

use delta_error::{Error, ErrorClass, Result, counted, suggestion};
use delta_files::{FileSet, ReadOptions, Selection, Targets, flag, known_option};
use delta_log::{Field, LoadRecord, Loads, Snapshot, same_name};
use delta_provider::DeltaWrite;
use delta_sources::scan;
use delta_syntax::{CopyInto, InsertColumns, QueryText, TableName};

use super::assignment::Assignment;
use super::write::{Kind, Plan, Prepared, configured, evolving, once};
use crate::bind::{Binder, file_table};
use crate::output::Report;
use crate::state::settings::{self, AUTO_MERGE};

/// The loader name under which all COPY INTO statements on a table record their loaded files.
const LOADER: &str = "COPY INTO";

pub(super) async fn run(binder: &mut Binder<'_>, copy: &CopyInto) -> Result<Report> {
    let CopyInto { table, path, query, pattern, files, format_options, copy_options } = copy;
    let context = binder.context;
    let mut options = ReadOptions::parse(format_options)?;
    let snapshot = binder.writable(table).await?;
    let mut is_forced = false;
    let mut skips_changed = false;
    let mut evolves = settings::is(&context.session, AUTO_MERGE, "true");
    for (key, value) in copy_options {
        let key = known_option(key, &["force", "mergeSchema", "skipChangedFiles"])?;
        let option = match key {
            "force" => &mut is_forced,
            "skipChangedFiles" => &mut skips_changed,
            _ => &mut evolves,
        };
        *option = flag(key, value)?;
    }
    evolves |= snapshot.metadata().properties.evolves_schema();

    let selection = pattern
        .clone()
        .map(Selection::Pattern)
        .or(files.clone().map(Selection::Files))
        .unwrap_or_default();
    let file_context = context.files();
    let (set, loads) = futures::join!(
        FileSet::list(&file_context, path, &selection, &options),
        snapshot.loads(LOADER)
    );
    let mut set = set?;
    let loads = loads?;
    let loads = if is_forced { Loads::default() } else { loads };
    let load_check = set.keep_new(&loads, Some(snapshot.table()));
    if let Some(files) = load_check.changed_files() {
        if !skips_changed {
            return Err(changed_after_loading(&files, table));
        }
        context.notices.add(format!("Warning: skipped {files}, which changed after being loaded."));
    }
    let skipped = load_check.skipped;
    let before = format!("{} loaded before", counted(skipped, "file"));
    if set.files.is_empty() {
        let why = if skipped == 0 {
            format!("`{path}` has no file to load")
        } else {
            format!("Nothing is new, with {before}")
        };
        return Ok(Report::new(format!("{why}. {table} is unchanged.")));
    }
    if skipped > 0 {
        context.notices.add(format!("Skipped {before}."));
    }

    let record = LoadRecord::new(LOADER).with_files(load_check.record);
    let kind = Kind::Copy { files: set.files.len() as u64 };
    let mut write = once(context, configured(binder, DeltaWrite::append(&snapshot)?)?)?
        .with_load(&record)
        .with_operation_name(LOADER);
    // Parse values directly as the table's types, so that errors can give the file and line.
    let mut targets = Targets::default();
    if let Some(query) = query {
        targets.observe(&query.query)?;
    }
    options.target = targets.columns(snapshot.schema().fields());
    options.target.retain(|field| {
        options.rescued_column.as_deref().is_none_or(|rescued| !same_name(rescued, field.name()))
    });
    options.takes_target_names = query.is_none();
    options.rescues_extra_columns = query.is_none() && !evolves && options.rescued_column.is_some();
    let source = set.into_table(&file_context, options).await?;
    let mut rows = None;
    if source.rows > 0 {
        let name = TableName::Path { format: None, path: path.clone() };
        let query = query.clone().unwrap_or_else(|| QueryText::all_of(&name));
        binder.copied = Some((name, file_table(source, |files| scan("files", files))?));
        binder.has_read_files = true;
        let plan = plan_rows(binder, table, &snapshot, query, evolves).await?;
        write = if evolves { evolving(context, write, &plan)? } else { write };
        rows = Some(plan);
    }
    Prepared::new(table.clone(), kind, Some(&snapshot), write, rows)?.run(context).await
}

/// Returns the error for files that changed after they were loaded. Loading them again would
/// duplicate their old rows, and skipping them would lose their new rows.
fn changed_after_loading(files: &str, table: &TableName) -> Error {
    Error::invalid(format!(
        "{files} changed after being loaded, so {table} may lack rows. Nothing was loaded"
    ))
    .with_advice(
        "To load a file again, delete its old rows, name it in FILES and give COPY_OPTIONS ('force' = 'true'). \
         To load only new files, give COPY_OPTIONS ('skipChangedFiles' = 'true')",
    )
}

async fn plan_rows(
    binder: &mut Binder<'_>,
    table: &TableName,
    snapshot: &Snapshot,
    query: QueryText,
    evolves: bool,
) -> Result<Plan> {
    let query = binder.query(&query).await?;
    let names = query.names();
    let schema = snapshot.schema();
    if let Some(unknown) = names.iter().find(|name| !evolves && schema.index_of(name).is_none()) {
        let nearest = suggestion(unknown, schema.fields().iter().map(Field::name));
        return Err(Error::new(ErrorClass::UnresolvedColumn, format!("{table} has no column `{unknown}`{nearest}")).about(unknown).with_advice(
            "To add it, give COPY_OPTIONS ('mergeSchema' = 'true'). To choose and rename columns, load FROM (SELECT .. FROM 'path')",
        ));
    }
    let is_absent = |field: &&Field| {
        field.generation_expression().or(field.default_expression()).is_none()
            && field.identity().is_none()
            && !names.iter().any(|name| same_name(name, field.name()))
    };
    let absent: Vec<_> = schema.fields().iter().filter(is_absent).map(Field::name).collect();
    if !absent.is_empty() {
        binder.context.notices.add(format!("Nothing was given for `{}`.", absent.join("`, `")));
    }
    Assignment {
        widens: false,
        table,
        schema,
        columns: InsertColumns::ByName,
        constants: Vec::new(),
        evolves,
    }
    .plan_bound(binder, query)
    .await
}
