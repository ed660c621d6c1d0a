//! Streams the files in a folder that a flow has not loaded yet.

use delta_error::{Error, ErrorClass, Result};
use delta_files::{FileContext, FileSet, FileTable, ReadOptions, Selection};
use delta_log::{Field, Snapshot, same_name};
use delta_syntax::{FileFormat, parse_columns, quote_name};

use crate::flow::FlowState;
use crate::stored::RESCUED;

/// Returns the files at `path` that `flow` has not loaded yet as a table, and records them in
/// `flow`.
///
/// The schema of all files seen so far is kept in a table property, so that every batch gets the
/// same columns.
///
/// # Errors
/// If the files cannot be listed or read, if there are no rows yet, or if a relative path now
/// resolves to a different folder.
pub async fn stream_files(
    flow: &mut FlowState,
    context: &FileContext,
    path: &str,
    mut options: ReadOptions,
) -> Result<FileTable> {
    options.check_for_stream()?;
    let mut set = FileSet::list(context, path, &Selection::All, &options).await?;
    set.files.retain(|file| !flow.skipped_files.contains(&file.to_string()));
    let load_check = set.keep_new(&flow.loads, flow.existing.as_ref().map(Snapshot::table));
    flow.changed_files.extend(load_check.changed.iter().map(ToString::to_string));
    flow.new_files.extend(set.files.iter().map(ToString::to_string));
    flow.streams_files = true;
    let hash = |text: &str| blake3::hash(text.as_bytes()).to_hex()[..12].to_owned();
    let [key, location_key] = ["files", "place"]
        .map(|name| format!("pipeline.{name}.{}", hash(&format!("{}\0{path}", flow.name))));
    let existing = flow.existing.as_ref().filter(|_| !flow.is_from_scratch);
    let absolute = std::path::absolute(path).ok().filter(|_| !path.contains("://"));
    let location = hash(&absolute.map_or(path.to_owned(), |path| path.display().to_string()));
    // Fail if `path` now resolves to another folder, whose files would all count as new. If some of
    // its files are recognized as loaded, the folder was merely moved, which is allowed.
    let old_location = existing.and_then(|table| table.metadata().properties.get(&location_key));
    if old_location.is_some_and(|old| old != location) && load_check.skipped == 0 {
        return Err(Error::invalid(format!(
            "`{path}` is in another folder than before, so its files would all count as new. Run from the same folder as before, or with --full-refresh"
        )));
    }
    flow.properties.insert(location_key, location);
    let remembered = existing.and_then(|table| table.metadata().properties.get(&key));
    options.remembered = remembered.map(parse_columns).transpose()?.unwrap_or_default();
    options.target = flow.targets.columns(&flow.columns);
    let is_declared = |name: &&str| flow.declared.iter().any(|own| same_name(own, name));
    let inferred = options.remembered.iter().map(Field::name).filter(|name| !is_declared(name));
    options.inferred = inferred.map(str::to_owned).collect();
    if flow.rescues && options.rescued_column.is_none() && set.format != FileFormat::Parquet {
        options.rescued_column = Some(RESCUED.to_owned());
        options.rescues_by_default = true;
    }
    flow.has_new_input |= !set.files.is_empty();
    flow.files.extend(load_check.record);
    let table = set.into_table(context, options).await?;
    if !table.has_columns() {
        return Err(Error::new(ErrorClass::InputNotReady, format!("`{path}` has no rows yet")));
    }
    let columns: Vec<_> = table
        .own_columns
        .iter()
        .map(|field| format!("{} {}", quote_name(field.name()), field.data_type()))
        .collect();
    flow.properties.insert(key, columns.join(", "));
    Ok(table)
}
