//! Counts, drops and refuses rows on their way from a query to a table.
//!
//! The query gets one more column for each expectation. Those are taken off again here.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::array::{AsArray, BooleanArray, ListBuilder, RecordBatch, StringBuilder};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use delta_engine::{Rows, to_json};
use delta_sources::stored::{RESCUED, VIOLATIONS};
use delta_syntax::pipeline::{Action, Expectation};
use futures::StreamExt;

use crate::dataset::{Dataset, Feed};
use crate::error::{Error, Result};
use crate::flow::Batches;
use crate::sieve::Sieve;

const MAX_ROW: usize = 1_000;

pub(crate) fn check_names(all: &[Expectation]) -> Result<()> {
    let repeated = all.iter().enumerate().find(|(at, own)| {
        all[..*at].iter().any(|other| other.name.eq_ignore_ascii_case(&own.name))
    });
    repeated.map_or(Ok(()), |(_, own)| {
        Err(Error::invalid(format!("there are two expectations called `{}`", own.name)))
    })
}

/// A feed's query, with a last column for each expectation.
///
/// An event that deletes has few values, and dropping it would keep its key alive. So it passes.
/// Of a change feed, the pre-images are left out.
pub(crate) fn checked_query(dataset: &Dataset, feed: &Feed, is_change_feed: bool) -> String {
    let exempt = feed.cdc.as_ref().and_then(|cdc| cdc.delete_when.as_deref());
    let checks = dataset.definition.expectations.iter().enumerate();
    let checks: String = checks
        .map(|(at, own)| format!(", ({}) IS TRUE AS __met_{at}", own.unless(exempt).condition))
        .collect();
    let columns = feed.cdc.as_ref().map_or("*".to_owned(), |cdc| cdc.event_columns());
    let filter = if is_change_feed {
        " WHERE NOT (CAST(_change_type AS STRING) <=> 'update_preimage')"
    } else {
        ""
    };
    match checks.is_empty() && feed.cdc.is_none() {
        true => feed.query.clone(),
        false => format!("SELECT {columns}{checks} FROM ({}) AS __rows{filter}", feed.query),
    }
}

/// What has gone by.
#[derive(Debug, Default, Clone)]
pub(crate) struct Counts {
    pub rows: u64,
    pub dropped: u64,
    /// How many rows have a rescued value.
    pub rescued: u64,
    /// For each expectation.
    pub failed: Vec<u64>,
    /// Why the rows were stopped.
    pub refusal: Option<Error>,
}

#[derive(Clone)]
pub(crate) struct Gate {
    dataset: Arc<Dataset>,
    counts: Arc<Mutex<Counts>>,
    sieve: Arc<Mutex<Option<Sieve>>>,
    /// Of the rows that come out.
    pub schema: SchemaRef,
    /// How many columns of the query are not expectations.
    width: usize,
}

impl Gate {
    /// `query` has the columns of [`checked_query`].
    pub(crate) fn new(dataset: &Dataset, query: &Schema) -> Result<Self> {
        let expectations = dataset.definition.expectations.len();
        let width = query.fields().len() - expectations;
        let mut fields = query.fields()[..width].to_vec();
        if dataset.is_quarantine {
            fields.push(Arc::new(Field::new_list(
                VIOLATIONS,
                Field::new_list_field(DataType::Utf8, true),
                true,
            )));
        }
        let is_repeat = |at: &usize| {
            fields[..*at].iter().any(|other| delta_log::same_name(other.name(), fields[*at].name()))
        };
        if let Some(at) = (0..fields.len()).find(is_repeat) {
            return Err(Error::invalid(format!(
                "the column `{}` is there twice. Rename one with AS",
                fields[at].name()
            )));
        }
        let counts =
            Arc::new(Mutex::new(Counts { failed: vec![0; expectations], ..Counts::default() }));
        Ok(Self {
            dataset: Arc::new(dataset.clone()),
            counts,
            sieve: Arc::default(),
            schema: Arc::new(Schema::new(fields)),
            width,
        })
    }

    pub(crate) fn with_sieve(self, sieve: Option<Sieve>) -> Self {
        Self { sieve: Arc::new(Mutex::new(sieve)), ..self }
    }

    fn sieve(&self) -> MutexGuard<'_, Option<Sieve>> {
        self.sieve.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn take_sieve(&self) -> Option<Sieve> {
        self.sieve().take()
    }

    fn sift(&self, batch: RecordBatch) -> Result<RecordBatch> {
        match self.sieve().as_mut() {
            Some(sieve) => sieve.filter(&batch),
            None => Ok(batch),
        }
    }

    fn finish(&self) -> Result<()> {
        self.check_share()?;
        self.sieve().iter().try_for_each(Sieve::check)
    }

    pub(crate) fn counts(&self) -> MutexGuard<'_, Counts> {
        self.counts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The rows that pass. A refusal ends them with an error, so that they are not committed.
    pub(crate) fn pass(&self, rows: Rows) -> Batches {
        let batches =
            futures::stream::try_unfold((self.clone(), rows), |(gate, mut rows)| async move {
                let passed = match rows.next_batch().await? {
                    Some(batch) => gate.filter(&batch).and_then(|kept| gate.sift(kept)).map(Some),
                    None => gate.finish().map(|()| None),
                };
                let passed =
                    passed.inspect_err(|error| gate.counts().refusal = Some(error.clone()))?;
                Ok(passed.map(|batch| (batch, (gate, rows))))
            });
        batches.boxed()
    }

    fn filter(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let (expectations, rows) = (&self.dataset.definition.expectations, batch.num_rows());
        let own = batch.project(&(0..self.width).collect::<Vec<_>>())?;
        let met: Vec<_> = batch.columns()[self.width..]
            .iter()
            .map(|column| column.as_boolean().values())
            .collect();
        let dropping = expectations
            .iter()
            .zip(&met)
            .filter(|(expectation, _)| expectation.action == Action::Drop);
        let is_kept =
            dropping.fold(BooleanBuffer::new_set(rows), |is_kept, (_, met)| &is_kept & met);
        if self.dataset.is_quarantine {
            let mut names = ListBuilder::new(StringBuilder::new());
            for row in 0..rows {
                let failed = expectations.iter().zip(&met).filter(|(_, met)| !met.value(row));
                names.append_value(failed.map(|(expectation, _)| Some(&expectation.name)));
            }
            let columns =
                own.columns().iter().cloned().chain([Arc::new(names.finish()) as _]).collect();
            return Ok(filter_record_batch(
                &RecordBatch::try_new(Arc::clone(&self.schema), columns)?,
                &BooleanArray::from(!&is_kept),
            )?);
        }
        let mut counts = self.counts();
        counts.rows += rows as u64;
        counts.rescued +=
            own.column_by_name(RESCUED).map_or(0, |values| rows - values.logical_null_count())
                as u64;
        counts.dropped += (rows - is_kept.count_set_bits()) as u64;
        counts
            .failed
            .iter_mut()
            .zip(&met)
            .for_each(|(failed, met)| *failed += (rows - met.count_set_bits()) as u64);
        drop(counts);
        let failing = expectations
            .iter()
            .zip(&met)
            .filter(|(expectation, _)| expectation.action == Action::Fail);
        let mut refusals = failing.filter_map(|(expectation, met)| {
            let Expectation { name, condition, .. } = expectation;
            Some((
                (!*met).set_indices().next()?,
                format!("a row violates the expectation `{name}` ({condition})"),
            ))
        });
        if let Some((row, problem)) =
            refusals.next().or_else(|| crate::cdc::event_without_sequence(&own))
        {
            let mut text = to_json(&own.slice(row, 1))?.concat();
            if text.len() > MAX_ROW {
                text = format!("{}…", &text[..text.floor_char_boundary(MAX_ROW)]);
            }
            return Err(Error::violation(format!("{problem}, so nothing was committed"), text));
        }
        Ok(filter_record_batch(&own, &BooleanArray::from(is_kept))?)
    }

    fn check_share(&self) -> Result<()> {
        let Counts { rows, dropped, .. } = *self.counts();
        match self.dataset.settings.most_dropped {
            Some(most) if dropped as f64 / rows.max(1) as f64 > most => {
                Err(Error::invalid(format!(
                    "expectations would drop {dropped} of {rows} rows, and pipelines.maxDroppedFraction is {most}, so nothing was committed"
                )))
            }
            _ => Ok(()),
        }
    }
}
