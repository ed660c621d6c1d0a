//! Filters out the rows that ERASE has removed from a dataset, when the dataset's input is read
//! again.
//!
//! An erased row is recognized by a digest of the columns that the ERASE condition named. A row
//! that arrived after the ERASE may have the same values in those columns, and is kept if the table
//! contains it. If erased and later rows cannot be told apart that way, the update fails.

use std::collections::{HashMap, HashSet};

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::Schema;
use delta_engine::Session;
use delta_log::{DataType, Field, same_name};
use delta_sources::{Digest, ErasedRows, MatchedBy};
use delta_syntax::ast::{Relation, Select};
use delta_syntax::pipeline::Kind;

use crate::cdc::IS_DELETE;
use crate::dataset::Dataset;
use crate::error::{Error, Result};
use crate::flow::Flow;
use crate::tables::lookup;
use crate::tables::start;

/// Counts of the rows that share one digest in the stored record of an ERASE.
#[derive(Default)]
struct MatchCounts {
    /// How many rows with this digest were erased.
    erased: u64,
    /// How many input rows with this digest were filtered out.
    left_out: u64,
    /// Whether the table has a row with this digest, which must have arrived after the ERASE.
    is_in_table: bool,
    has_kept_one: bool,
}

/// The ERASE records that one row matches.
#[derive(Default, Clone, Copy)]
struct Match {
    is_erased_event: bool,
    /// The index of the first matching record of an ERASE condition, and the row's digest for that
    /// record.
    first: Option<(usize, Digest)>,
    erased: u64,
}

/// Removes previously erased rows from the input of one flow.
pub(crate) struct ErasureFilter {
    records: Vec<ErasedRows>,
    /// The indexes in `records` of the ERASE records that have matched an input row.
    used: HashSet<usize>,
    match_counts: HashMap<(usize, Digest), MatchCounts>,
    /// Digests of the table's rows that match an ERASE record, and so arrived after the ERASE. The
    /// digests cover all columns that the table shares with the query.
    later_rows: Option<ErasedRows>,
    /// Whether the dataset is a materialized view. For a view, every row that matches an ERASE
    /// record is left out, even a later row, until the view's input has no such row.
    is_view: bool,
    is_volatile: bool,
    pub left_out: u64,
}

fn names_of(record: &ErasedRows) -> String {
    let names = record.columns().iter().map(|column| format!("`{}`", column.name()));
    names.collect::<Vec<_>>().join(", ")
}

fn refusal(record: &ErasedRows, problem: &str) -> Error {
    Error::invalid(format!(
        "rows were erased from this table by {}, and {problem}, so nothing was committed. Remove the erased rows \
         from the input, and then delete the record `{}`",
        names_of(record),
        record.path
    ))
}

impl ErasureFilter {
    /// Creates the filter for a flow, or returns `None` if no ERASE affects the flow. `table` is
    /// the dataset's rows before this update, and `columns` is the schema of the
    /// new rows.
    pub(crate) async fn new(
        session: &Session,
        dataset: &Dataset,
        flow: &Flow<'_>,
        columns: &Schema,
        table: Option<&Relation>,
    ) -> Result<Option<Self>> {
        let context = lookup(session);
        let mut records = ErasedRows::of_dataset(context.warehouse(), &dataset.key).await?;
        records.retain(|record| record.recognition == MatchedBy::Event || flow.is_first_read());
        let has = |name: &str| columns.fields().iter().any(|field| same_name(field.name(), name));
        for record in &records {
            if let Some(column) = record.columns().iter().find(|column| !has(column.name())) {
                return Err(refusal(
                    record,
                    &format!("the query has no `{}` to know them by", column.name()),
                ));
            }
        }
        if records.is_empty() {
            return Ok(None);
        }
        let mut erasure_filter = Self {
            records,
            used: HashSet::new(),
            match_counts: HashMap::new(),
            later_rows: None,
            is_view: dataset.kind == Kind::Materialized,
            is_volatile: flow.is_volatile(),
            left_out: 0,
        };
        if let Some(table) = table.filter(|_| flow.is_first_read() && !erasure_filter.is_view) {
            let mut rows = start(session, Select::all_of(table.clone()).into()).await?;
            let shared = rows.schema().fields().iter().filter(|field| has(field.name()));
            let shared = shared.map(|field| Field::from_arrow(field)).collect::<Result<_, _>>()?;
            let mut later_rows = ErasedRows::new(context.warehouse(), MatchedBy::Condition, shared);
            while let Some(batch) = rows.next_batch().await? {
                erasure_filter.note_later_rows(&batch, &mut later_rows)?;
            }
            erasure_filter.used.clear();
            erasure_filter.later_rows = Some(later_rows).filter(|rows| !rows.counts.is_empty());
        }
        Ok(Some(erasure_filter))
    }

    fn matches(&mut self, batch: &RecordBatch) -> Result<Vec<Match>> {
        let mut matches = vec![Match::default(); batch.num_rows()];
        for (position, record) in self.records.iter().enumerate() {
            for (found, digest) in matches.iter_mut().zip(record.digests(batch)?) {
                let Some(erased) = record.counts.get(&digest) else { continue };
                self.used.insert(position);
                if record.recognition == MatchedBy::Event {
                    found.is_erased_event = true;
                } else {
                    found.first.get_or_insert((position, digest));
                    found.erased += erased;
                }
            }
        }
        Ok(matches)
    }

    fn note_later_rows(&mut self, batch: &RecordBatch, later_rows: &mut ErasedRows) -> Result<()> {
        let matches = self.matches(batch)?;
        if matches.iter().all(|found| found.first.is_none()) {
            return Ok(());
        }
        // A stored delete event does not set `is_in_table`, because it may have been generated from
        // an edit of the AUTO CDC target, and then does not occur in the input.
        let deletes = batch.column_by_name(IS_DELETE).and_then(|column| column.as_boolean_opt());
        for (row, (found, digest)) in matches.iter().zip(later_rows.digests(batch)?).enumerate() {
            let Some(first) = found.first else { continue };
            *later_rows.counts.entry(digest).or_default() += 1;
            self.match_counts.entry(first).or_default().is_in_table |=
                !deletes.is_some_and(|deletes| deletes.value(row));
        }
        Ok(())
    }

    pub(crate) fn filter(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        let matches = self.matches(batch)?;
        let whole = match &self.later_rows {
            Some(rows) if matches.iter().any(|found| found.first.is_some()) => {
                rows.digests(batch)?
            }
            _ => Vec::new(),
        };
        let mut kept = Vec::with_capacity(matches.len());
        for (row, found) in matches.iter().enumerate() {
            let mut is_kept = !found.is_erased_event;
            if let Some(first) = found.first {
                let later =
                    self.later_rows.as_mut().and_then(|rows| rows.counts.get_mut(&whole[row]));
                match later.filter(|count| is_kept && **count > 0) {
                    Some(count) => *count -= 1,
                    None => is_kept = false,
                }
                let match_counts = self.match_counts.entry(first).or_default();
                match_counts.erased = match_counts.erased.max(found.erased);
                match_counts.left_out += u64::from(!is_kept);
                match_counts.has_kept_one |= is_kept;
            }
            self.left_out += u64::from(!is_kept);
            kept.push(is_kept);
        }
        Ok(filter_record_batch(batch, &BooleanArray::from(kept))?)
    }

    /// Fails if rows that arrived after the ERASE may have been filtered out, or erased rows may
    /// have been kept. Call this after the last batch.
    pub(crate) fn check(&self) -> Result<()> {
        if self.is_view {
            return Ok(());
        }
        let is_unclear = |counts: &MatchCounts| {
            counts.left_out > counts.erased
                || (counts.left_out > 0 && counts.is_in_table && !counts.has_kept_one)
        };
        if let Some(((position, _), _)) =
            self.match_counts.iter().find(|(_, counts)| is_unclear(counts))
        {
            let problem = "later rows with the same values cannot be told from them";
            return Err(refusal(&self.records[*position], problem));
        }
        let is_time = |column: &Field| {
            matches!(
                column.data_type(),
                DataType::Date | DataType::Timestamp | DataType::TimestampNtz
            )
        };
        let by_time = self.unused().find(|record| {
            record.recognition == MatchedBy::Condition && record.columns().iter().any(is_time)
        });
        match by_time.filter(|_| self.is_volatile) {
            Some(record) => Err(refusal(record, "the query may give them another time now")),
            None => Ok(()),
        }
    }

    /// Returns the ERASE records that no row has matched.
    pub(crate) fn unused(&self) -> impl Iterator<Item = &ErasedRows> {
        let all = self.records.iter().enumerate();
        all.filter(|(position, _)| !self.used.contains(position)).map(|(_, record)| record)
    }
}
