//! Finds tables by name or path. The folder is the catalog: `t` is `<warehouse>/t`, and `s.t` is
//! `<warehouse>/s.db/t`.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use datafusion::catalog::SchemaProvider;
use delta_log::{Snapshot, TableStore};
use delta_provider::{DeltaSchema, DeltaTable};
use url::Url;

use crate::error::{Error, Result, suggestion};
use crate::syntax::{FileFormat, TableName};

const DEFAULT_SCHEMA: &str = "default";
const LONGEST_NAME: usize = 128;

#[derive(Debug)]
pub(crate) struct Warehouse {
    folder: PathBuf,
    /// The last snapshot of each table, so that a statement reads new commits only.
    seen: Mutex<HashMap<Url, Snapshot>>,
}

impl Warehouse {
    pub(crate) fn new(folder: PathBuf) -> Result<Self> {
        check_local(&folder.to_string_lossy())?;
        if folder.is_file() {
            return Err(Error::invalid(format!(
                "the warehouse `{}` is a file, not a folder",
                folder.display()
            )));
        }
        Ok(Self { folder, seen: Mutex::default() })
    }

    pub(crate) fn schemas(&self) -> Vec<String> {
        let entries = std::fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let folders = entries
            .filter(|entry| entry.path().is_dir())
            .filter_map(|entry| entry.file_name().into_string().ok());
        let mut names: Vec<_> =
            folders.filter_map(|name| Some(name.strip_suffix(".db")?.to_owned())).collect();
        names.push(DEFAULT_SCHEMA.to_owned());
        names.sort_unstable();
        names.dedup();
        names
    }

    /// A schema's name as it is stored, and its folder.
    fn schema(&self, name: Option<&str>) -> Result<(String, PathBuf)> {
        let Some(name) = name.filter(|name| !name.eq_ignore_ascii_case(DEFAULT_SCHEMA)) else {
            return Ok((DEFAULT_SCHEMA.to_owned(), self.folder.clone()));
        };
        let schemas = self.schemas();
        match schemas.iter().find(|known| known.to_lowercase() == name.to_lowercase()) {
            Some(known) => Ok((known.clone(), self.folder.join(format!("{known}.db")))),
            None => Err(Error::invalid(format!(
                "there is no schema `{name}`{}",
                suggestion(name, schemas.iter().map(String::as_str))
            ))),
        }
    }

    /// A schema's name as it is stored, and its tables.
    pub(crate) fn tables(&self, schema: Option<&str>) -> Result<(String, Vec<String>)> {
        let (name, folder) = self.schema(schema)?;
        Ok((name, DeltaSchema::new(folder).table_names()))
    }

    /// Where an existing table is.
    pub(crate) fn locate(&self, table: &TableName) -> Result<TableStore> {
        let TableName::Named { schema, name } = table else { return locate_path(table) };
        let (_, folder) = self.schema(schema.as_deref())?;
        let tables = DeltaSchema::new(&folder);
        let Some(found) = tables.locate(name) else {
            let advice = suggestion(name, tables.table_names().iter().map(String::as_str));
            return Err(Error::invalid(format!(
                "there is no table `{name}` in `{}`{advice}",
                folder.display()
            )));
        };
        Ok(TableStore::local(found)?)
    }

    /// Where a table is, or will be if it is created.
    pub(crate) fn place(&self, table: &TableName) -> Result<TableStore> {
        let TableName::Named { schema, name } = table else { return locate_path(table) };
        let (_, folder) = self.schema(schema.as_deref())?;
        if let Some(found) = DeltaSchema::new(&folder).locate(name) {
            return Ok(TableStore::local(found)?);
        }
        let is_plain =
            name.chars().all(|character| character.is_alphanumeric() || character == '_');
        if !is_plain || name.starts_with('_') || !(1..=LONGEST_NAME).contains(&name.len()) {
            return Err(Error::invalid(format!(
                "`{name}` cannot name a table: use up to {LONGEST_NAME} letters, digits and underscores, \
                 and do not start with an underscore"
            )));
        }
        // As in Spark. Two processes that spell one name differently must race for one folder.
        Ok(TableStore::local(folder.join(name.to_lowercase()))?)
    }

    pub(crate) async fn latest(&self, table: &TableStore) -> Result<Snapshot> {
        let seen = || self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        let earlier = seen().remove(table.url());
        let snapshot = match earlier {
            Some(earlier) => earlier.refresh().await?,
            None => Snapshot::latest(table).await?,
        };
        seen().insert(table.url().clone(), snapshot.clone());
        Ok(snapshot)
    }
}

fn locate_path(table: &TableName) -> Result<TableStore> {
    match table {
        TableName::Path { format: None | Some(FileFormat::Delta), path } if !path.is_empty() => {
            check_local(path)?;
            Ok(DeltaTable::builder(path).table_store()?)
        }
        _ => Err(Error::invalid(format!("{table} is not a Delta table"))),
    }
}

pub(crate) fn check_local(location: &str) -> Result<()> {
    match location.split_once("://") {
        Some((scheme, _)) if scheme != "file" => {
            Err(Error::unsupported(format!("the URL scheme `{scheme}://`"))
                .with_advice("Use a local path"))
        }
        _ => Ok(()),
    }
}
