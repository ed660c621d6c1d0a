//! Joins one probe batch with a build side.

use std::sync::Arc;

use arrow::array::{Array, BooleanArray, RecordBatch, UInt32Array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use datafusion::common::JoinType;
use datafusion::common::cast::as_boolean_array;
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::metrics::Time;
use futures::{StreamExt, stream};

use super::build::Build;
use super::index::Index;
use super::keys::{Pairs, evaluate};
use super::marks::Marks;
use super::output::{Joined, Side, Steps};
use super::search::{Search, Wanted};

/// What a probe batch has found in the earlier blocks of a build side that is read block by block.
pub(super) struct History {
    /// Which rows of the whole probe side have a match.
    pub found: Arc<Marks>,
    /// The number of the batch's first row among those.
    pub first_row: usize,
    pub is_last_block: bool,
}

/// Returns the steps that join `rows` with `build`, and adds the time that they take to `time`.
pub(super) fn probe(
    build: Arc<Build>,
    rows: RecordBatch,
    history: Option<History>,
    time: Time,
) -> Result<Steps> {
    let timer = time.timer();
    let mut probe = Probe::new(build, rows, history)?;
    timer.done();
    let steps = std::iter::from_fn(move || {
        let _timer = time.timer();
        (!probe.is_finished).then(|| probe.step())
    });
    Ok(stream::iter(steps).boxed())
}

struct Probe {
    build: Arc<Build>,
    rows: RecordBatch,
    /// The unfinished searches, each with the number of its lookup unless it is by the keys alone.
    searches: Vec<(Option<usize>, Search)>,
    /// Which rows have a match, if the join type needs to know.
    found: Vec<bool>,
    history: Option<History>,
    has_matches: bool,
    is_finished: bool,
}

impl Probe {
    fn new(build: Arc<Build>, rows: RecordBatch, history: Option<History>) -> Result<Self> {
        let lookups = build.by_lookups.iter().enumerate().rev();
        let searches =
            lookups.map(|(number, index)| Ok((Some(number), Search::new(index, &rows)?)));
        // An error may be from a row that the filter would not have evaluated so far.
        let mut searches = searches.collect::<Result<Vec<_>>>().unwrap_or_default();
        if searches.is_empty() {
            searches.push((None, Search::new(&build.by_keys, &rows)?));
        }
        let tracks = build.spec.keeps_probe_rows() || build.spec.tests_probe_rows();
        let len = if tracks { rows.num_rows() } else { 0 };
        let found = match &history {
            Some(history) => {
                (0..len).map(|row| history.found.get(history.first_row + row)).collect()
            }
            None => vec![false; len],
        };
        Ok(Self { build, rows, searches, found, history, has_matches: false, is_finished: false })
    }

    fn step(&mut self) -> Result<Option<RecordBatch>> {
        let build = &*self.build;
        let spec = &build.spec;
        let Some((lookup, search)) = self.searches.last_mut() else { return self.finish() };
        let lookup = *lookup;
        let index = lookup.map_or(&build.by_keys, |number| &build.by_lookups[number]);
        if index.is_set {
            let slots = self.found.iter_mut().zip(&search.slots);
            slots.for_each(|(found, &slot)| *found |= index.table.set.has(slot));
            return self.finish();
        }
        let wanted = match &build.matched {
            Some(matched) if spec.tests_build_rows() => Wanted::NewBuildRows(matched),
            _ if spec.tests_probe_rows() => Wanted::NewProbeRows(&self.found),
            _ => Wanted::All,
        };
        // The spare room is for the false candidates of a hash, which should not split a batch.
        let limit = build.batch_size.max(self.rows.num_rows()) * 5 / 4;
        let mut pairs = search.next_pairs(index, wanted, limit)?;
        self.searches.pop_if(|(_, search)| search.is_finished());
        if let Some(filter) = &spec.filter {
            self.retain(&mut pairs, filter, filter.expression(), true)?;
            if let Some(own) =
                lookup.filter(|_| !spec.tests_build_rows() && !spec.tests_probe_rows())
            {
                self.drop_repeats(&mut pairs, filter, &build.by_lookups[..=own])?;
            }
        }
        self.record(pairs)
    }

    /// Keeps the pairs that belong to the last of `indexes`, since another lookup finds the others.
    fn drop_repeats(
        &self,
        pairs: &mut Pairs,
        filter: &JoinFilter,
        indexes: &[Index],
    ) -> Result<()> {
        for (number, index) in indexes.iter().enumerate() {
            if let Some(alternative) = &index.lookup.alternative {
                self.retain(pairs, filter, alternative, number + 1 == indexes.len())?;
            }
        }
        Ok(())
    }

    /// Keeps the pairs for which a `condition` on the columns of `filter` is TRUE, or the others.
    fn retain(
        &self,
        pairs: &mut Pairs,
        filter: &JoinFilter,
        condition: &PhysicalExprRef,
        keeps_true: bool,
    ) -> Result<()> {
        if pairs.is_empty() {
            return Ok(());
        }
        let joined = self.joined(Pairs { build: pairs.build.clone(), probe: pairs.probe.clone() });
        let outcomes =
            evaluate(condition, &joined.gather(filter.schema(), filter.column_indices())?)?;
        let outcomes = as_boolean_array(&outcomes)?;
        let holds = match outcomes.nulls() {
            Some(valid) => outcomes.values() & valid.inner(),
            None => outcomes.values().clone(),
        };
        let kept = if keeps_true { holds } else { !&holds };
        if kept.count_set_bits() < pairs.len() {
            let rows = kept.set_indices().map(|at| (pairs.build[at], pairs.probe[at]));
            (pairs.build, pairs.probe) = rows.unzip();
        }
        Ok(())
    }

    fn joined(&self, pairs: Pairs) -> Joined<'_> {
        Joined {
            len: pairs.len(),
            build: Side::Rows(&self.build.rows, pairs.build.into()),
            probe: Side::of(&self.rows, pairs.probe),
            mark: None,
        }
    }

    /// Notes the matches, and returns the rows that they add to the output.
    fn record(&mut self, mut pairs: Pairs) -> Result<Option<RecordBatch>> {
        if pairs.is_empty() {
            return Ok(None);
        }
        let spec = &self.build.spec;
        match &self.build.matched {
            Some(matched) if spec.kind == JoinType::LeftSemi => {
                pairs.retain(|row, _| matched.set(row));
            }
            Some(matched) => pairs.build.iter().for_each(|&row| _ = matched.set(row as usize)),
            None => {}
        }
        if !self.found.is_empty() {
            pairs.probe.iter().for_each(|&row| self.found[row as usize] = true);
        }
        if spec.tests_probe_rows() || matches!(spec.kind, JoinType::LeftAnti | JoinType::LeftMark) {
            return Ok(None);
        }
        let is_first = !std::mem::replace(&mut self.has_matches, true);
        if is_first
            && spec.keeps_probe_rows()
            && self.searches.is_empty()
            && self.history.is_none()
            && pairs.probe.is_sorted_by(|earlier, later| earlier < later)
        {
            self.is_finished = true;
            return self.extended(&pairs);
        }
        self.build.output(&self.joined(pairs))
    }

    /// Returns the whole batch, with the one match of each row or else NULLs.
    fn extended(&self, pairs: &Pairs) -> Result<Option<RecordBatch>> {
        let len = self.rows.num_rows();
        let mut rows = vec![0; len];
        pairs.probe.iter().zip(&pairs.build).for_each(|(&at, &row)| rows[at as usize] = row);
        let nulls = (pairs.len() < len).then(|| NullBuffer::new(self.found()));
        let build = Side::Rows(&self.build.rows, UInt32Array::new(rows.into(), nulls));
        self.build.output(&Joined { len, build, probe: Side::Whole(&self.rows), mark: None })
    }

    fn found(&self) -> BooleanBuffer {
        BooleanBuffer::collect_bool(self.found.len(), |row| self.found[row])
    }

    /// Returns the rows that are output for having or not having a match.
    fn finish(&mut self) -> Result<Option<RecordBatch>> {
        self.is_finished = true;
        if self.found.is_empty() {
            return Ok(None);
        }
        let found = self.found();
        if let Some(history) = self.history.as_ref().filter(|history| !history.is_last_block) {
            found.set_indices().for_each(|row| _ = history.found.set(history.first_row + row));
            return Ok(None);
        }
        let rows: Vec<_> = match self.build.spec.kind {
            JoinType::RightMark => (0..found.len() as u32).collect(),
            JoinType::RightSemi => found.set_indices_u32().collect(),
            _ => (!&found).set_indices_u32().collect(),
        };
        self.build.output(&Joined {
            len: rows.len(),
            build: Side::Nulls,
            probe: Side::of(&self.rows, rows),
            mark: Some(BooleanArray::new(found, None)),
        })
    }
}
