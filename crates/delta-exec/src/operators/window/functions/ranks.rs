//! The functions that give a row's place in its partition.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, UInt64Array};
use datafusion::common::internal_err;
use datafusion::error::Result;

use super::{Evaluator, Setup};
use crate::operators::window::calls::{Function, Rank};
use crate::operators::window::frames::Chunk;
use crate::operators::window::marks::Marks;

pub(super) struct Ranks {
    function: Function,
    peers: Marks,
    /// How many groups of peers the earlier partitions have.
    earlier_groups: usize,
}

impl Ranks {
    pub(super) fn new(setup: Setup) -> Self {
        let function = setup.call.function.clone();
        Self { function, peers: setup.arranged.peers.clone(), earlier_groups: 0 }
    }
}

impl Evaluator for Ranks {
    fn evaluate(&mut self, chunk: &Chunk) -> Result<ArrayRef> {
        let Self { function, peers, earlier_groups } = self;
        Ok(match *function {
            Function::Rank(Rank::RowNumber) => numbers(chunk, |row, rows| row - rows.start + 1),
            Function::Rank(Rank::WithGaps) => {
                numbers(chunk, |row, rows| peers.run_of(row).start - rows.start + 1)
            }
            Function::Rank(Rank::Dense) => numbers(chunk, |row, rows| {
                let groups = peers.count_before(row + 1);
                if row == rows.start {
                    *earlier_groups = groups - 1;
                }
                groups - *earlier_groups
            }),
            Function::Ntile(tiles) => {
                numbers(chunk, |row, rows| tile_of(row - rows.start, rows.len(), tiles) + 1)
            }
            Function::PercentRank => shares(chunk, |row, rows| {
                (peers.run_of(row).start - rows.start, (rows.len() - 1).max(1))
            }),
            Function::CumeDist => {
                shares(chunk, |row, rows| (peers.run_of(row).end - rows.start, rows.len()))
            }
            Function::Pick(_) | Function::Aggregate(_) => {
                return internal_err!("the window function gives no rank");
            }
        })
    }
}

/// Returns which of `tiles` runs has `row`. The first runs are one row longer, if need be.
fn tile_of(row: usize, rows: usize, tiles: usize) -> usize {
    let length = rows / tiles;
    let longer = rows % tiles;
    if row < longer * (length + 1) { row / (length + 1) } else { (row - longer) / length }
}

fn numbers(chunk: &Chunk, mut number: impl FnMut(usize, &Range<usize>) -> usize) -> ArrayRef {
    let numbers: Vec<_> = chunk.iter().map(|(row, rows)| number(row, rows) as u64).collect();
    Arc::new(UInt64Array::from(numbers))
}

fn shares(
    chunk: &Chunk,
    mut parts: impl FnMut(usize, &Range<usize>) -> (usize, usize),
) -> ArrayRef {
    let parts = chunk.iter().map(|(row, rows)| parts(row, rows));
    Arc::new(Float64Array::from_iter_values(parts.map(|(part, all)| part as f64 / all as f64)))
}
