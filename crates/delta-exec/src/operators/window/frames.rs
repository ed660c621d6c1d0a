//! Finds the frame of each row.

use std::ops::Range;

use arrow::compute::SortOptions;
use datafusion::common::ScalarValue;
use datafusion::error::Result;

use super::marks::Marks;
use super::ordinals::{ordinals, shifted_ordinals};
use super::table::{Table, Values};

/// Where a frame starts or ends.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Bound {
    PartitionStart,
    PartitionEnd,
    /// This many rows after the current one.
    Rows(isize),
    /// This many groups of peers after the current one.
    Groups(isize),
    /// Where the sort key, which is the input `key`, is `offset` more or less than the current one.
    Value {
        key: usize,
        options: SortOptions,
        offset: ScalarValue,
        is_added: bool,
    },
}

/// A batch of rows for which results are computed.
pub(super) struct Chunk {
    pub(super) rows: Range<usize>,
    /// The partition of each row.
    pub(super) partitions: Vec<Range<usize>>,
}

impl Chunk {
    pub(super) fn iter(&self) -> impl Iterator<Item = (usize, &Range<usize>)> {
        self.rows.clone().zip(&self.partitions)
    }
}

/// Gives the frames of consecutive chunks. Neither end of a frame is before that of an earlier one.
pub(super) struct Frames {
    start: Edge,
    end: Edge,
}

impl Frames {
    pub(super) fn new([start, end]: &[Bound; 2], peers: &Marks, inputs: &Table) -> Self {
        Self { start: Edge::new(start, peers, inputs), end: Edge::new(end, peers, inputs) }
    }

    pub(super) fn of(&mut self, chunk: &Chunk) -> Result<Vec<Range<usize>>> {
        let starts = self.start.places(chunk, false)?;
        let ends = self.end.places(chunk, true)?;
        Ok(starts.into_iter().zip(ends).map(|(start, end)| start..end.max(start)).collect())
    }
}

enum Edge {
    PartitionStart,
    PartitionEnd,
    Rows(isize),
    Groups { offset: isize, current: Marks, target: Marks },
    Value { targets: Box<Values<i128>>, keys: Box<Values<i128>>, place: usize },
}

impl Edge {
    fn new(bound: &Bound, peers: &Marks, inputs: &Table) -> Self {
        match bound.clone() {
            Bound::PartitionStart => Self::PartitionStart,
            Bound::PartitionEnd => Self::PartitionEnd,
            Bound::Rows(offset) => Self::Rows(offset),
            Bound::Groups(offset) => {
                Self::Groups { offset, current: peers.clone(), target: peers.clone() }
            }
            Bound::Value { key, options, offset, is_added } => {
                let reader = || inputs.reader(key..key + 1);
                let targets = Values::new(reader(), move |keys| {
                    shifted_ordinals(&keys[0], options, &offset, is_added)
                });
                let keys = Values::new(reader(), move |keys| ordinals(&keys[0], options));
                Self::Value { targets: Box::new(targets), keys: Box::new(keys), place: 0 }
            }
        }
    }

    /// Returns the first row of each frame, or with `is_end` the first row after it.
    fn places(&mut self, chunk: &Chunk, is_end: bool) -> Result<Vec<usize>> {
        let within = |row: usize, rows: &Range<usize>| row.max(rows.start).min(rows.end);
        let beyond = usize::from(is_end);
        Ok(match self {
            Self::PartitionStart => chunk.partitions.iter().map(|rows| rows.start).collect(),
            Self::PartitionEnd => chunk.partitions.iter().map(|rows| rows.end).collect(),
            Self::Rows(offset) => chunk
                .iter()
                .map(|(row, rows)| within((row + beyond).saturating_add_signed(*offset), rows))
                .collect(),
            Self::Groups { offset, current, target } => chunk
                .iter()
                .map(|(row, rows)| {
                    let group = current.count_before(row + 1) - 1 + beyond;
                    within(target.row_of(group.saturating_add_signed(*offset)), rows)
                })
                .collect(),
            Self::Value { targets, keys, place } => {
                let mut places = Vec::with_capacity(chunk.rows.len());
                for (row, rows) in chunk.iter() {
                    let target = targets.get(row)? + beyond as i128;
                    *place = rows.start.max(*place);
                    while *place < rows.end && keys.get(*place)? < target {
                        *place += 1;
                    }
                    places.push(*place);
                }
                places
            }
        })
    }
}
