//! Applies expectations to the rows between a query and its table: counts violations, drops rows,
//! or fails the update.
//!
//! The query is extended by one Boolean column per expectation. [`RowChecker`] reads these columns
//! and removes them.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::array::{AsArray, BooleanArray, ListBuilder, RecordBatch, StringBuilder};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use delta_engine::internal::StatementContext;
use delta_engine::{Rows, to_json};
use delta_sources::stored::{RESCUED, VIOLATIONS};
use delta_syntax::ast::{self, Expr, Relation, Select, Test};
use delta_syntax::pipeline::{Action, Expectation};
use futures::StreamExt;

use crate::cdc::Cdc;
use crate::dataset::{Dataset, FlowSpec};
use crate::erasure_filter::ErasureFilter;
use crate::error::{Error, Result};
use crate::flow::{Batches, FlowQuery};

/// The maximum number of bytes of a violating row that an error message quotes.
const MAX_ROW_BYTES: usize = 1_000;

pub(crate) fn check_names(all: &[Expectation]) -> Result<()> {
    let repeated = all.iter().enumerate().find(|(at, own)| {
        all[..*at].iter().any(|other| other.name.eq_ignore_ascii_case(&own.name))
    });
    repeated.map_or(Ok(()), |(_, own)| {
        Err(Error::invalid(format!("there are two expectations called `{}`", own.name)))
    })
}

/// Returns a flow's query, extended by one trailing Boolean column per expectation.
///
/// An AUTO CDC delete event passes every expectation, because most of its columns may be NULL, and
/// dropping it would leave the deleted row in the target. If `is_change_feed` is true, pre-images
/// are filtered out.
pub(crate) fn checked_query(
    context: &StatementContext,
    dataset: &Dataset,
    flow: &FlowSpec,
    is_change_feed: bool,
) -> Result<FlowQuery> {
    let mut own = FlowQuery::parse(context, &flow.query)?;
    let expectations = &dataset.definition.expectations;
    if expectations.is_empty() && flow.cdc.is_none() {
        return Ok(own);
    }
    let mut items = match &flow.cdc {
        Some(cdc) => cdc.event_columns(context)?,
        None => vec![Expr::star(None).into()],
    };
    own.texts.extend(flow.cdc.as_ref().map(Cdc::event_columns_text));
    let exempt = flow.cdc.as_ref().or(dataset.exempting.as_ref());
    let exempt = exempt.and_then(|cdc| cdc.delete_when.as_deref());
    for (at, Expectation { condition, .. }) in expectations.iter().enumerate() {
        let mut is_met = context.parse_expr(condition)?;
        own.texts.push(context.with_variables(condition));
        if let Some(exempt) = exempt {
            is_met = context.parse_expr(exempt)?.is(Test::True).or(is_met);
        }
        items.push(is_met.is(Test::True).named(&format!("__met_{at}")));
    }
    let filter = is_change_feed.then(|| {
        let change = Expr::column("_change_type").cast(ast::DataType::String(None));
        change.same_as(Expr::text("update_preimage")).negated()
    });
    let rows = Relation::from(*own.text.query).aliased("__rows");
    own.text.query = Box::new(Select { filter, ..rows.select(items) }.into());
    Ok(own)
}

/// Statistics about the rows that a [`RowChecker`] has seen.
#[derive(Debug, Default, Clone)]
pub(crate) struct Counts {
    pub rows: u64,
    pub dropped: u64,
    /// How many rows have a value in `_rescued_data`, which keeps values that do not fit their
    /// column's type.
    pub rescued: u64,
    /// The number of violating rows for each expectation, in declaration order.
    pub failed: Vec<u64>,
    /// The error with which the checker ended the stream, if any.
    pub refusal: Option<Error>,
}

/// Applies a dataset's expectations and its [`ErasureFilter`] to a stream of rows. Clones share
/// their counts.
#[derive(Clone)]
pub(crate) struct RowChecker {
    dataset: Arc<Dataset>,
    counts: Arc<Mutex<Counts>>,
    erasure_filter: Arc<Mutex<Option<ErasureFilter>>>,
    /// The schema of the output rows.
    pub schema: SchemaRef,
    /// The number of the query's columns that precede the expectation columns.
    width: usize,
}

impl RowChecker {
    /// Creates a checker for rows with the schema `query`, which must come from a
    /// [`checked_query`]. Fails if two output columns have the same name.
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
            erasure_filter: Arc::default(),
            schema: Arc::new(Schema::new(fields)),
            width,
        })
    }

    pub(crate) fn with_erasure_filter(self, erasure_filter: Option<ErasureFilter>) -> Self {
        Self { erasure_filter: Arc::new(Mutex::new(erasure_filter)), ..self }
    }

    fn erasure_filter(&self) -> MutexGuard<'_, Option<ErasureFilter>> {
        self.erasure_filter.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn take_erasure_filter(&self) -> Option<ErasureFilter> {
        self.erasure_filter().take()
    }

    fn filter_erased(&self, batch: RecordBatch) -> Result<RecordBatch> {
        match self.erasure_filter().as_mut() {
            Some(erasure_filter) => erasure_filter.filter(&batch),
            None => Ok(batch),
        }
    }

    fn finish(&self) -> Result<()> {
        self.check_dropped_fraction()?;
        self.erasure_filter().as_ref().map_or(Ok(()), ErasureFilter::check)
    }

    pub(crate) fn counts(&self) -> MutexGuard<'_, Counts> {
        self.counts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the stream of rows to write. If a check fails, the stream ends with an error, so
    /// that nothing is committed.
    pub(crate) fn pass(&self, rows: Rows) -> Batches {
        let batches =
            futures::stream::try_unfold((self.clone(), rows), |(checker, mut rows)| async move {
                let passed = match rows.next_batch().await? {
                    Some(batch) => checker
                        .filter(&batch)
                        .and_then(|kept| checker.filter_erased(kept))
                        .map(Some),
                    None => checker.finish().map(|()| None),
                };
                let passed =
                    passed.inspect_err(|error| checker.counts().refusal = Some(error.clone()))?;
                Ok(passed.map(|batch| (batch, (checker, rows))))
            });
        batches.boxed()
    }

    fn filter(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let expectations = &self.dataset.definition.expectations;
        let rows = batch.num_rows();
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
        for (failed, met) in counts.failed.iter_mut().zip(&met) {
            *failed += (rows - met.count_set_bits()) as u64;
        }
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
            if text.len() > MAX_ROW_BYTES {
                text = format!("{}…", &text[..text.floor_char_boundary(MAX_ROW_BYTES)]);
            }
            return Err(Error::violation(format!("{problem}, so nothing was committed"), text));
        }
        Ok(filter_record_batch(&own, &BooleanArray::from(is_kept))?)
    }

    fn check_dropped_fraction(&self) -> Result<()> {
        let Counts { rows, dropped, .. } = *self.counts();
        match self.dataset.settings.max_dropped_fraction {
            Some(max) if dropped as f64 / rows.max(1) as f64 > max => Err(Error::invalid(format!(
                "expectations would drop {dropped} of {rows} rows, and pipelines.maxDroppedFraction is {max}, so nothing was committed"
            ))),
            _ => Ok(()),
        }
    }
}
