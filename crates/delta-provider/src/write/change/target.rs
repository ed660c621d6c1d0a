//! The target table of a DELETE, UPDATE or MERGE. It scans rows with their ids, and maps an id back
//! to its file.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::buffer::BooleanBuffer;
use arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::common::{Column, TableReference};
use datafusion::datasource::{TableType, provider_as_source};
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::{
    Expr, LogicalPlan, LogicalPlanBuilder, TableProviderFilterPushDown,
};
use delta_log::{DataFile, FileList, LocalTimes, Snapshot};
use roaring::RoaringTreemap;

use crate::boxed::{PlanFuture, boxed_scan};
use crate::error::{Error, Result};
use crate::read_log::ReadLog;
use crate::scan::{self, Keys, MAX_FILES, ROW_ID, Request, RowPredicate, Rows, with_row_id};

#[derive(Debug)]
pub(super) struct Target {
    snapshot: Snapshot,
    /// `snapshot` with the row tracking columns, if the table has row tracking.
    stored: Snapshot,
    schema: SchemaRef,
    time_zone: String,
    reads: ReadLog,
    scans: Mutex<Scans>,
}

/// The files of all scans of the target. Files are numbered consecutively across scans, so a file
/// that is scanned twice has two numbers.
#[derive(Debug, Default)]
struct Scans {
    /// The files of each scan, keyed by the number of the scan's first file.
    lists: BTreeMap<usize, FileList>,
    next_number: usize,
    /// By path, the canonical number that identifies a file across scans. It is the first of the
    /// file's numbers that was passed to `Target::canonical_number`.
    canonical: HashMap<String, usize>,
    /// The rows that later scans skip, by canonical file number.
    hidden: HashMap<usize, RoaringTreemap>,
    /// How many scans were planned, and the files of the last.
    count: usize,
    last: Option<FileList>,
    /// The keys that narrow the scans' row predicates.
    keys: Vec<Arc<Keys>>,
}

fn unknown_row() -> Error {
    Error::InvalidInput("the rows to change do not come from RowChange::rows".to_owned())
}

fn numbered_file(lists: &BTreeMap<usize, FileList>, number: usize) -> Result<DataFile<'_>> {
    let list = lists.range(..=number).next_back();
    list.and_then(|(first, list)| list.get(number - first)).ok_or_else(unknown_row)
}

impl Target {
    pub(super) fn new(snapshot: Snapshot, time_zone: &str, reads: ReadLog) -> Self {
        let stored = snapshot.with_row_tracking().unwrap_or_else(|| snapshot.clone());
        Self {
            schema: with_row_id(&stored.schema().to_arrow(time_zone)),
            stored,
            snapshot,
            time_zone: time_zone.to_owned(),
            reads,
            scans: Mutex::default(),
        }
    }

    pub(super) fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    fn scans(&self) -> MutexGuard<'_, Scans> {
        self.scans.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn plan(self: &Arc<Self>, name: TableReference) -> Result<LogicalPlan> {
        Ok(LogicalPlanBuilder::scan(name, provider_as_source(Arc::clone(self) as _), None)?
            .build()?)
    }

    /// Pairs the columns of a plan on the target with their names in the table. Any columns
    /// after the row id are left out.
    pub(super) fn columns_of(&self, rows: &LogicalPlan) -> Result<Vec<(String, Column)>> {
        let columns = rows.schema().columns();
        if columns.get(self.schema.fields().len() - 1).is_none_or(|id| id.name != ROW_ID) {
            return Err(unknown_row());
        }
        Ok(self.schema.fields().iter().map(|field| field.name().clone()).zip(columns).collect())
    }

    /// Maps a file number from any scan to the single number that identifies the file in all scans.
    pub(super) fn canonical_number(&self, number: usize) -> Result<usize> {
        let Scans { lists, canonical, .. } = &mut *self.scans();
        Ok(*canonical.entry(numbered_file(lists, number)?.path().to_owned()).or_insert(number))
    }

    pub(super) fn local_times(&self, number: usize) -> Result<LocalTimes> {
        let scans = self.scans();
        Ok(numbered_file(&scans.lists, number)?
            .local_times(self.snapshot.schema(), &self.time_zone))
    }

    pub(super) fn path(&self, number: usize) -> Result<String> {
        Ok(numbered_file(&self.scans().lists, number)?.path().to_owned())
    }

    pub(super) fn scan_count(&self) -> usize {
        self.scans().count
    }

    /// Records that only rows with `keys` matter to the query that was planned after `earlier`
    /// scans. If it scans the target twice, it is unknown which scan the keys are for.
    pub(super) fn narrow(&self, earlier: usize, keys: Vec<Keys>) {
        let scans = &mut *self.scans();
        let only_scan = scans.last.as_ref().filter(|_| scans.count == earlier + 1);
        if let Some(predicate) = only_scan.and_then(RowPredicate::of) {
            let keys: Vec<_> = keys.into_iter().map(Arc::new).collect();
            predicate.narrow(&keys);
            scans.keys.extend(keys);
        }
    }

    pub(super) fn take_keys(&self) -> Vec<Arc<Keys>> {
        std::mem::take(&mut self.scans().keys)
    }

    /// Makes later scans skip `rows`, which are keyed by canonical file number.
    pub(super) fn hide(&self, rows: HashMap<usize, RoaringTreemap>) {
        self.scans().hidden = rows;
    }

    /// Returns the files whose canonical numbers are the keys of `wanted`, in key order.
    pub(super) fn files<T>(&self, wanted: &BTreeMap<usize, T>) -> Result<Option<FileList>> {
        let scans = self.scans();
        let parts = scans.lists.iter().map(|(first, list)| {
            list.clone().retain(&BooleanBuffer::collect_bool(list.len(), |index| {
                wanted.contains_key(&(first + index))
            }))
        });
        Ok(parts.collect::<Result<Vec<_>, _>>()?.into_iter().reduce(FileList::followed_by))
    }

    fn plan_scan<'a>(&'a self, request: Request<'a>) -> PlanFuture<'a> {
        Box::pin(async move {
            let (mut files, filters) = request.files_of(&self.stored, &self.schema).await?;
            self.reads.record(&files.list);
            let scans = &mut *self.scans();
            scans.count += 1;
            scans.last = Some(files.list.clone());
            files.first_number = scans.next_number;
            scans.next_number += files.list.len();
            if scans.next_number > MAX_FILES {
                return Err(Error::InvalidInput(format!(
                    "one statement can search {MAX_FILES} files. Change the table in parts"
                ))
                .into());
            }
            if !files.list.is_empty() {
                scans.lists.insert(files.first_number, files.list.clone());
            }
            for (index, file) in files.list.iter().enumerate().filter(|_| !scans.hidden.is_empty())
            {
                let hidden =
                    scans.canonical.get(file.path()).and_then(|number| scans.hidden.get(number));
                files.chosen.extend(hidden.map(|rows| (index, Rows::Except(rows.clone()))));
            }
            Ok(request.scan(files, &filters)?)
        })
    }
}

impl TableProvider for Target {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> DataFusionResult<Vec<TableProviderFilterPushDown>> {
        Ok(scan::filter_support(filters, self.snapshot.schema()))
    }

    boxed_scan!(plan_scan);
}
