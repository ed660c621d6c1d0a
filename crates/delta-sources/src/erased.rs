//! Records which rows ERASE removed from a pipeline's table, so that rereading the pipeline's input
//! does not bring them back.
//!
//! Each erasure writes files to `_pipeline/erased/<schema.table>/`. A file lists some columns and
//! holds a salted hash of each erased row's values in those columns, but never the values
//! themselves.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use delta_error::{Error, Result};
use delta_log::{Field, TableStore, same_name};
use delta_spark::text::to_text;
use delta_spark::try_cast;
use serde::{Deserialize, Serialize};

use crate::warehouse::Warehouse;

const FORMAT_VERSION: u64 = 1;

/// A salted hash of a row's values in the columns that identify erased rows.
pub type Digest = u128;

/// How an erased row is recognized when the input is read again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum MatchedBy {
    /// By the columns that the ERASE predicate referenced. A row that arrives later may have the
    /// same values.
    Condition,
    /// By the keys and sequence value of a change event, which identify the event uniquely.
    Event,
}

/// A record of the hashes of the rows that one ERASE removed.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ErasedRows {
    version: u64,
    /// How the erased rows are recognized.
    pub recognition: MatchedBy,
    salt: String,
    columns: Vec<Field>,
    /// How many rows had each digest.
    pub counts: HashMap<Digest, u64>,
    /// The path of the record's file, for use in messages.
    #[serde(skip)]
    pub path: String,
    /// The time zone used to cast strings to timestamps before hashing.
    #[serde(skip)]
    zone: String,
}

fn folder(warehouse: Warehouse<'_>, key: &str) -> Result<TableStore> {
    Ok(warehouse.catalog.pipeline_folder()?.child("erased")?.child(key)?)
}

impl ErasedRows {
    /// Creates an empty record, with a new salt, that identifies rows by `columns`.
    pub fn new(warehouse: Warehouse<'_>, recognition: MatchedBy, columns: Vec<Field>) -> Self {
        Self {
            version: FORMAT_VERSION,
            recognition,
            salt: uuid::Uuid::new_v4().simple().to_string(),
            columns,
            counts: HashMap::new(),
            path: String::new(),
            zone: warehouse.time_zone.to_owned(),
        }
    }

    /// Loads all records for the dataset `key`, which is `schema.name` in lower case.
    ///
    /// # Errors
    /// If a record cannot be read, is corrupt, or was written by a later release.
    pub async fn of_dataset(warehouse: Warehouse<'_>, key: &str) -> Result<Vec<Self>> {
        let folder = folder(warehouse, key)?;
        let mut all = Vec::new();
        for entry in folder.entries().await?.iter().filter(|entry| entry.name.ends_with(".json")) {
            let Some(bytes) = folder.file(&entry.name)?.read_if_present().await? else { continue };
            let path = format!("{folder}/{}", entry.name);
            let stored = serde_json::from_slice::<Self>(&bytes).ok();
            let stored =
                stored.filter(|stored| stored.version == FORMAT_VERSION).ok_or_else(|| {
                    Error::invalid(format!(
                        "the record of erased rows `{path}` is damaged, or of a later release"
                    ))
                })?;
            all.push(Self { path, zone: warehouse.time_zone.to_owned(), ..stored });
        }
        Ok(all)
    }

    fn file_name(&self) -> String {
        format!("{}.json", self.salt)
    }

    /// Stores this record for the dataset `key`, unless the record has no rows.
    ///
    /// # Errors
    /// If the record's file cannot be written.
    pub async fn save(&self, warehouse: Warehouse<'_>, key: &str) -> Result<()> {
        if !self.counts.is_empty() {
            let json = serde_json::to_vec(self).map_err(Error::invalid)?;
            folder(warehouse, key)?.file(&self.file_name())?.create_new(json.into()).await?;
        }
        Ok(())
    }

    /// Deletes this record from the dataset `key`.
    ///
    /// # Errors
    /// If the record's file cannot be deleted.
    pub async fn forget(&self, warehouse: Warehouse<'_>, key: &str) -> Result<()> {
        Ok(folder(warehouse, key)?.file(&self.file_name())?.delete().await?)
    }

    /// Returns the columns whose values are hashed.
    pub fn columns(&self) -> &[Field] {
        &self.columns
    }

    /// Returns the digest of each row in `batch`. Values are first cast to the recorded column
    /// types, so the digest does not depend on the batch's types.
    ///
    /// # Errors
    /// If the batch lacks one of the hashed columns, or a column's type cannot be cast.
    pub fn digests(&self, batch: &RecordBatch) -> Result<Vec<Digest>> {
        let texts = self.columns.iter().map(|column| {
            let fields = batch.schema_ref().fields();
            let at = fields.iter().position(|field| same_name(field.name(), column.name()));
            let at = at.ok_or_else(|| {
                Error::invalid(format!("the rows have no column `{}`", column.name()))
            })?;
            let mut values = Arc::clone(batch.column(at));
            let field = column.to_arrow("UTC");
            for to in [column.to_arrow(&self.zone).data_type(), field.data_type()] {
                if values.data_type() != to {
                    values = try_cast(&values, to, true)?;
                }
            }
            Ok((to_text(&values, &field)?, column.padded_length().is_some()))
        });
        let texts = texts.collect::<Result<Vec<_>>>()?;
        let key = blake3::hash(self.salt.as_bytes());
        let digest = |row: usize| {
            let mut hash = blake3::Hasher::new_keyed(key.as_bytes());
            for (texts, is_padded) in &texts {
                let text = texts.value(row);
                let text = if *is_padded { text.trim_end_matches(' ') } else { text };
                let length = if texts.is_null(row) { u64::MAX } else { text.len() as u64 };
                hash.update(&length.to_le_bytes());
                hash.update(if texts.is_null(row) { &[] } else { text.as_bytes() });
            }
            let mut bytes = [0; size_of::<Digest>()];
            hash.finalize_xof().fill(&mut bytes);
            Digest::from_le_bytes(bytes)
        };
        Ok((0..batch.num_rows()).map(digest).collect())
    }
}
