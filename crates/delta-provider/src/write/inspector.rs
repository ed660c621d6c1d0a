//! Reads the rows that concurrent commits changed, for a commit that has lost a race.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Int64Type, SchemaRef};
use arrow::row::{RowConverter, SortField};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, Column};
use datafusion::physical_expr::utils::conjunction;
use delta_log::{FileFilter, FileList, RowInspector, RowSet, RowsByFile, Snapshot};
use futures::future::BoxFuture;
use roaring::RoaringTreemap;

use super::lineage::Lineage;
use crate::column_path::ExprRef;
use crate::error::{Error, Result};
use crate::scan::{
    FileRows, FileScan, MAX_KEYS, RowPredicate, Rows, ScanFiles, is_among, split_row_id,
    with_row_id,
};
use crate::skipping::Skipping;

/// The most bytes of rows whose copies are searched for at once.
const MAX_WANTED_BYTES: usize = 32 * 1024 * 1024;

/// The memory that a wanted row takes besides its values.
const BYTES_PER_WANTED_ROW: usize = 48;

/// How many columns filter the search for copies, so that most pages need not be decoded.
const SEARCH_COLUMNS: usize = 3;

#[derive(Debug)]
pub(super) struct Inspector {
    pub context: Arc<TaskContext>,
    /// The origins of the rows that the commit has written.
    pub lineages: Vec<Lineage>,
}

/// Passes on a failure of the store or the log. After any other failure, as when a predicate
/// divides by zero on a new row, returns the answer that leads to a conflict.
fn or_in_doubt<T>(answer: Result<T>, in_doubt: T) -> delta_log::Result<T> {
    match answer {
        Err(Error::Log(error)) => Err(error),
        answer => Ok(answer.unwrap_or(in_doubt)),
    }
}

/// Joins predicates with OR, in a tree that is shallow enough for thousands of them.
fn any_of(predicates: &[ExprRef]) -> Option<ExprRef> {
    if predicates.len() < 2 {
        return predicates.first().cloned();
    }
    let (left, right) = predicates.split_at(predicates.len() / 2);
    Some(Arc::new(BinaryExpr::new(any_of(left)?, Operator::Or, any_of(right)?)))
}

impl RowInspector for Inspector {
    fn matches_any<'a>(
        &'a self,
        reads: &'a [FileList],
        rows: &'a RowSet,
    ) -> BoxFuture<'a, delta_log::Result<bool>> {
        Box::pin(async move { or_in_doubt(self.has_match(reads, rows).await, true) })
    }

    fn locate<'a>(
        &'a self,
        table: &'a Snapshot,
        rows: &'a RowSet,
        among: &'a RowSet,
    ) -> BoxFuture<'a, delta_log::Result<Option<RowsByFile>>> {
        Box::pin(async move {
            match self.look_up_copies(rows, among).await? {
                Some(found) => Ok(Some(found)),
                None => or_in_doubt(self.find_copies(table, rows, among).await, None),
            }
        })
    }
}

impl Inspector {
    /// Starts to read `columns` of those of `rows` that pass `filters`.
    fn read(
        &self,
        (table, schema): (&Snapshot, &SchemaRef),
        rows: &RowSet,
        columns: &[usize],
        filters: Vec<ExprRef>,
    ) -> Result<FileRows> {
        let kept: Vec<_> = match Skipping::new(&filters, table.schema(), schema) {
            Some(skipping) => {
                skipping.may_match(&rows.files.stats(skipping.columns())?).set_indices().collect()
            }
            None => (0..rows.files.len()).collect(),
        };
        let mut files =
            ScanFiles::new(table.schema(), table.version(), Arc::clone(schema), rows.files.clone());
        // The files may be the commit's own, which have no row ids yet.
        files.is_preview = true;
        let only = rows.only.iter().map(|(file, rows)| (*file, Rows::Only(rows.clone())));
        let except = rows.except.iter().map(|(file, rows)| (*file, Rows::Except(rows.clone())));
        files.chosen = only.chain(except).collect();
        FileScan::of(files, columns, filters, &self.context)?.read(&kept)
    }

    async fn has_match(&self, reads: &[FileList], rows: &RowSet) -> Result<bool> {
        if rows.files.is_empty() {
            return Ok(false);
        }
        // One scan tests all predicates on the same columns, however many statements they are from.
        let mut seen = HashSet::new();
        let mut groups = Vec::<(&RowPredicate, Vec<Vec<ExprRef>>)>::new();
        for read in reads.iter().filter(|read| read.row_predicate().is_some()) {
            let Some(predicate) = RowPredicate::of(read) else { return Ok(true) };
            if !seen.insert(std::ptr::from_ref(predicate).addr()) {
                continue;
            }
            let conjuncts = predicate.conjuncts().await;
            if conjuncts.is_empty() {
                return Ok(true);
            }
            let same = groups.iter_mut().find(|(own, _)| {
                own.schema == predicate.schema
                    && own.snapshot.schema() == predicate.snapshot.schema()
            });
            match same {
                Some((_, all)) => all.push(conjuncts),
                None => groups.push((predicate, vec![conjuncts])),
            }
        }
        for (predicate, mut all) in groups {
            let filters = if all.len() == 1 {
                all.remove(0)
            } else {
                any_of(&all.into_iter().map(conjunction).collect::<Vec<_>>()).into_iter().collect()
            };
            let mut matches =
                self.read((&predicate.snapshot, &predicate.schema), rows, &[], filters)?;
            while let Some(batch) = matches.next().await? {
                if batch.num_rows() > 0 {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Finds copies that the commit has made itself, if it recorded their origins. This reads no
    /// data file, so a compaction of any size is as quick to try again as the writers that it races.
    async fn look_up_copies(
        &self,
        rows: &RowSet,
        among: &RowSet,
    ) -> delta_log::Result<Option<RowsByFile>> {
        let ([lineage], false) = (&self.lineages[..], among.files.is_empty()) else {
            return Ok(None);
        };
        if among.files.iter().any(|file| lineage.of_file(file.path()).is_none()) {
            return Ok(None);
        }
        let mut wanted = HashMap::new();
        for (index, file) in rows.files.iter().enumerate() {
            let chosen = match (rows.only.get(&index), file.deletion_vector()) {
                (Some(only), _) => Rows::Only(only.clone()),
                (None, Some(vector)) => Rows::Except(vector.load(rows.files.table()).await?),
                (None, None) => Rows::Except(RoaringTreemap::new()),
            };
            wanted.insert(file.path().to_owned(), chosen);
        }
        let mut found = RowsByFile::new();
        let mut missing: u64 = rows.only.values().map(RoaringTreemap::len).sum();
        for (index, file) in among.files.iter().enumerate() {
            for part in lineage.of_file(file.path()).into_iter().flatten() {
                let Some(chosen) = wanted.get(part.source) else { continue };
                let mut copied = RoaringTreemap::new();
                copied.insert_range(part.source_row..part.source_row + part.len);
                match chosen {
                    Rows::Only(rows) => {
                        copied &= rows;
                        missing = missing.saturating_sub(copied.len());
                    }
                    Rows::Except(rows) => copied -= rows,
                }
                for row in copied {
                    found.entry(index).or_default().insert(part.position + (row - part.source_row));
                }
            }
        }
        Ok((missing == 0).then_some(found))
    }

    /// Rows are found by value, which works for any engine's rewrite and any order of rows. Of equal
    /// rows without ids any will do, since nothing tells them apart.
    async fn find_copies(
        &self,
        table: &Snapshot,
        rows: &RowSet,
        among: &RowSet,
    ) -> Result<Option<RowsByFile>> {
        let plain = table.schema().fields().len();
        let tracked = table.with_row_tracking();
        let stored = tracked.as_ref().unwrap_or(table);
        let schema = with_row_id(&stored.schema().to_arrow("UTC"));
        let sort_field = |column: &usize| SortField::new(schema.field(*column).data_type().clone());
        let is_comparable = |column: &usize| RowConverter::supports_fields(&[sort_field(column)]);
        let mut columns: Vec<_> = (0..plain).filter(is_comparable).collect();
        match tracked {
            Some(_) => columns.push(plain),
            None if columns.len() < plain => return Ok(None),
            None => {}
        }
        let converter = RowConverter::new(columns.iter().map(sort_field).collect())?;
        let is_searchable = |at: &usize| {
            let data_type = schema.field(columns[*at]).data_type();
            columns[*at] < plain
                && (data_type.is_integer()
                    || data_type.is_string()
                    || matches!(data_type, DataType::Date32 | DataType::Timestamp(..)))
        };
        let searched = (0..columns.len()).filter(is_searchable).take(SEARCH_COLUMNS);
        let mut searched: Vec<(usize, Vec<ArrayRef>)> =
            searched.map(|at| (at, Vec::new())).collect();

        let mut wanted = HashMap::<Box<[u8]>, usize>::new();
        let (mut missing, mut bytes) = (0, 0);
        let mut originals = self.read((stored, &schema), rows, &columns, Vec::new())?;
        while let Some(batch) = originals.next().await? {
            for row in &converter.convert_columns(batch.columns())? {
                *wanted.entry(row.data().into()).or_default() += 1;
                bytes += row.data().len() + BYTES_PER_WANTED_ROW;
            }
            missing += batch.num_rows();
            if bytes > MAX_WANTED_BYTES {
                return Ok(None);
            }
            searched.retain(|_| missing <= MAX_KEYS);
            for (at, values) in &mut searched {
                values.push(Arc::clone(batch.column(*at)));
            }
        }

        let mut filters = Vec::new();
        for (at, values) in searched {
            let column = Column::new(schema.field(columns[at]).name(), columns[at]);
            filters.extend(is_among(&(Arc::new(column) as ExprRef), &values, true, &schema)?);
        }
        let compared = columns.len();
        columns.push(schema.fields().len() - 1);
        let mut candidates = self.read((stored, &schema), among, &columns, filters)?;
        let mut found = RowsByFile::new();
        while missing > 0 {
            let Some(batch) = candidates.next().await? else { return Ok(None) };
            let places = batch.column(compared).as_primitive::<Int64Type>().values();
            let values = converter.convert_columns(&batch.columns()[..compared])?;
            for (row, place) in values.iter().zip(places) {
                if let Some(count) = wanted.get_mut(row.data()).filter(|count| **count > 0) {
                    (*count, missing) = (*count - 1, missing - 1);
                    let (file, row) = split_row_id(*place);
                    found.entry(file).or_default().insert(row);
                }
            }
        }
        Ok(Some(found))
    }
}
