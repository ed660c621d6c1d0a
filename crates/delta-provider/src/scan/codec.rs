//! Divides a scan among machines, and serializes and deserializes the resulting scans.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::config::ConfigOptions;
use datafusion::physical_expr::projection::{ProjectionExpr, ProjectionExprs};
use delta_log::{FileEntry, FileList, Schema, TableStore};
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use super::splits::{self, Split};
use super::{DeltaScan, ROW_ID, Rows, ScanFiles};
use crate::column_path::ExprRef;
use crate::error::{Error, Result};
use crate::serialized::Serialized;

/// The serializable part of a [`DeltaScan`].
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ScanSpec {
    pub url: String,
    version: u64,
    is_preview: bool,
    table: Schema,
    files: Vec<FileEntry>,
    /// The row selections: a position in `files`, true for [`Rows::Only`] or false for
    /// [`Rows::Except`], and the serialized bitmap.
    chosen: Vec<(usize, bool, Vec<u8>)>,
    splits: Vec<Split>,
    partitions: usize,
    /// The names of the projected columns. [`Serialized::exprs`] has one expression for each name,
    /// followed by the filters.
    names: Vec<String>,
    limit: Option<usize>,
}

impl DeltaScan {
    /// Divides the scan into `count` scans of about equal size in bytes.
    pub(crate) fn shares(&self, count: usize) -> Vec<Self> {
        let shares = splits::share_out(&self.splits, &self.files.list, count).into_iter();
        shares.map(|splits| Self { splits: splits.into(), ..self.clone() }).collect()
    }

    /// Describes the scan for another process. Returns `None` if the scan yields row ids, which are
    /// valid only within the statement that numbered the files, or needs credentials that only
    /// this process has.
    pub(crate) fn to_spec(&self, with_files: bool) -> Option<Serialized<ScanSpec>> {
        let ScanFiles { table, version, schema, list, chosen, .. } = &*self.files;
        if schema.column_with_name(ROW_ID).is_some() || list.table().has_vended_credentials() {
            return None;
        }
        let mut positions = BTreeMap::new();
        let mut files = Vec::new();
        let mut splits = Vec::new();
        for split in self.splits.iter().filter(|_| with_files) {
            let file = list.get(split.file)?;
            let position = *positions.entry(split.file).or_insert_with(|| {
                list.table().progress().add_opened((list.table().url(), *version, file.path()));
                files.push(file.entry());
                files.len() - 1
            });
            splits.push(Split { file: position, ..*split });
        }
        let mut bitmaps = Vec::new();
        for (position, rows) in
            positions.iter().filter_map(|(old, new)| Some((*new, chosen.get(old)?)))
        {
            let (Rows::Only(named) | Rows::Except(named)) = rows;
            let mut bytes = Vec::new();
            named.serialize_into(&mut bytes).ok()?;
            bitmaps.push((position, matches!(rows, Rows::Only(_)), bytes));
        }
        let spec = ScanSpec {
            url: list.table().url().to_string(),
            version: *version,
            is_preview: self.files.is_preview,
            table: table.clone(),
            files,
            chosen: bitmaps,
            splits,
            partitions: self.partitions,
            names: self.projection.iter().map(|column| column.alias.clone()).collect(),
            limit: self.limit,
        };
        Some(Serialized {
            spec,
            schema: Arc::clone(schema),
            exprs: self.projection.expr_iter().chain(self.filters.iter().cloned()).collect(),
        })
    }
}

impl ScanSpec {
    pub(crate) fn into_operator(
        self,
        store: TableStore,
        schema: SchemaRef,
        exprs: Vec<ExprRef>,
        options: &ConfigOptions,
    ) -> Result<DeltaScan> {
        let mut files = ScanFiles::new(
            &self.table,
            self.version,
            schema,
            FileList::of_entries(&store, &self.files)?,
        );
        files.is_preview = self.is_preview;
        for (position, is_only, bytes) in self.chosen {
            let rows = RoaringTreemap::deserialize_from(&bytes[..])
                .map_err(|error| Error::InvalidInput(format!("a plan is damaged: {error}")))?;
            files
                .chosen
                .insert(position, if is_only { Rows::Only(rows) } else { Rows::Except(rows) });
        }
        let mut exprs = exprs.into_iter();
        let projection = self
            .names
            .into_iter()
            .zip(exprs.by_ref())
            .map(|(name, expr)| ProjectionExpr::new(expr, name));
        let mut scan =
            DeltaScan::new(files, ProjectionExprs::new(projection), &[], self.limit, options)?;
        (scan.splits, scan.partitions, scan.filters) =
            (self.splits.into(), self.partitions, exprs.collect());
        Ok(scan)
    }
}
