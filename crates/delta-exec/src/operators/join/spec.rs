//! What a join computes, whatever its inputs are read from.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::{JoinSide, JoinType};
use datafusion::error::Result;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter, build_join_schema};

use super::keys::Key;
use super::lookups::{self, Lookup};

/// About how many bytes an index takes for each row while it is built.
const INDEX_BYTES_PER_ROW: usize = 32;

#[derive(Debug, Clone)]
pub(super) struct Spec {
    pub kind: JoinType,
    pub keys: Vec<Key>,
    pub filter: Option<JoinFilter>,
    /// Searches that together find every match, among fewer candidates than `keys` alone. It is
    /// empty if the filter allows none.
    pub lookups: Vec<Lookup>,
    pub build: SchemaRef,
    pub probe: SchemaRef,
    /// The source of each output column. A mark is from neither side.
    pub columns: Vec<ColumnIndex>,
    pub schema: SchemaRef,
}

impl Spec {
    pub(super) fn new(
        kind: JoinType,
        mut keys: Vec<Key>,
        filter: Option<&JoinFilter>,
        build: SchemaRef,
        probe: SchemaRef,
    ) -> Self {
        let (schema, columns) = build_join_schema(&build, &probe, &kind);
        let filter = filter.and_then(|filter| lookups::take_keys(filter, &mut keys));
        let lookups = filter.iter().flat_map(|filter| lookups::find(filter, &keys)).collect();
        Self { kind, keys, filter, lookups, build, probe, columns, schema: Arc::new(schema) }
    }

    /// Keeps only the output columns at these positions.
    pub(super) fn project(&self, positions: &[usize]) -> Result<Self> {
        Ok(Self {
            schema: Arc::new(self.schema.project(positions)?),
            columns: positions.iter().map(|&position| self.columns[position].clone()).collect(),
            ..self.clone()
        })
    }

    /// Returns the join that gives the same output from swapped inputs.
    pub(super) fn swapped(&self) -> Self {
        let keys = self.keys.iter().map(Key::swapped).collect();
        let filter = self.filter.as_ref().map(JoinFilter::swap);
        let build = Arc::clone(&self.probe);
        let probe = Arc::clone(&self.build);
        let swap = |column: &ColumnIndex| match column.side {
            JoinSide::None => column.clone(),
            side => ColumnIndex { index: column.index, side: side.negate() },
        };
        Self {
            columns: self.columns.iter().map(swap).collect(),
            schema: Arc::clone(&self.schema),
            ..Self::new(self.kind.swap(), keys, filter.as_ref(), build, probe)
        }
    }

    /// Estimates the memory for a build side of `rows` rows, which themselves take `bytes`.
    pub(super) fn footprint(&self, rows: usize, bytes: usize) -> usize {
        bytes + rows * INDEX_BYTES_PER_ROW * (1 + self.lookups.len())
    }

    /// Whether the join only asks of each build row if it has a match.
    pub(super) fn tests_build_rows(&self) -> bool {
        matches!(self.kind, JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark)
    }

    /// Whether the join only asks of each probe row if it has a match.
    pub(super) fn tests_probe_rows(&self) -> bool {
        matches!(self.kind, JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark)
    }

    /// Whether a build row without a match is in the output.
    pub(super) fn keeps_build_rows(&self) -> bool {
        use JoinType::{Full, Left, LeftAnti, LeftMark};
        matches!(self.kind, Left | Full | LeftAnti | LeftMark)
    }

    /// Whether a probe row without a match is in the output.
    pub(super) fn keeps_probe_rows(&self) -> bool {
        use JoinType::{Full, Right, RightAnti, RightMark};
        matches!(self.kind, Right | Full | RightAnti | RightMark)
    }
}
