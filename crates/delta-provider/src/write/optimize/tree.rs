//! A k-d tree that splits the key space into ranges with equal numbers of rows.
//!
//! Splits are chosen by rank in a sample, so skew, NULLs and common prefixes do not matter. Unlike
//! segments of a space-filling curve, the ranges do not overlap. The upper levels choose a row's
//! file. The lower levels choose its cell, which is a leaf of the tree and a contiguous part of the
//! file. That keeps the min/max statistics of row groups and pages narrow.

use arrow::array::ArrayRef;
use arrow::row::{RowConverter, Rows, SortField};

use crate::error::Result;

/// A column is a candidate for a split if its range of ranks is at least this fraction of the
/// widest column's range.
const NEARLY_WIDEST: f64 = 0.7;

/// An inner node that splits rows at a pivot, or a leaf. Both `sides` of a leaf point to the leaf
/// itself.
#[derive(Debug, Default)]
struct Node {
    column: usize,
    pivot: Box<[u8]>,
    /// The pivot's [`prefix`].
    prefix: u128,
    /// The indexes of the child nodes: first for keys below the pivot, then for all other keys.
    sides: [u32; 2],
    cell: u32,
}

/// Returns the first 16 bytes of a key as an integer, padded with zeros. If two prefixes differ,
/// they compare as their keys do.
fn prefix(key: &[u8]) -> u128 {
    match (key.first_chunk(), key.first_chunk(), key.last_chunk()) {
        (Some(start), ..) => u128::from_be_bytes(*start),
        // For 8 to 15 bytes, combine the first and last 8 bytes, which overlap.
        (None, Some(start), Some(end)) => {
            u128::from(u64::from_be_bytes(*start)) << 64
                | u128::from(u64::from_be_bytes(*end)) << (8 * (16 - key.len()))
        }
        _ => key
            .iter()
            .zip((0..16).rev())
            .fold(0, |prefix, (byte, place)| prefix | u128::from(*byte) << (8 * place)),
    }
}

#[derive(Debug)]
pub(super) struct Tree {
    converters: Vec<RowConverter>,
    nodes: Vec<Node>,
    depth: usize,
    /// For each output file, the exclusive end of its range of cell numbers.
    pub file_ends: Vec<u32>,
}

impl Tree {
    /// Builds a tree for at most `files` files. `sample` has one array for each key column.
    pub(super) fn new(sample: &[ArrayRef], files: usize, cells_per_file: usize) -> Result<Self> {
        let converters = sample
            .iter()
            .map(|key| RowConverter::new(vec![SortField::new(key.data_type().clone())]));
        let mut tree = Self {
            converters: converters.collect::<Result<_, _>>()?,
            nodes: Vec::new(),
            depth: 0,
            file_ends: Vec::new(),
        };
        let keys = tree.comparable(sample)?;
        let mut builder = Builder {
            ranks: keys.iter().map(ranks).collect(),
            gains: vec![0.0; keys.len()],
            keys,
            cells_per_file,
            cells: 0,
            tree: &mut tree,
        };
        let mut rows: Vec<_> = (0..sample.first().map_or(0, |key| key.len())).collect();
        tree.depth = builder.grow(&mut rows, files, true);
        Ok(tree)
    }

    fn comparable(&self, keys: &[ArrayRef]) -> Result<Vec<Rows>> {
        let columns = self.converters.iter().zip(keys);
        Ok(columns
            .map(|(converter, key)| converter.convert_columns(std::slice::from_ref(key)))
            .collect::<Result<_, _>>()?)
    }

    /// Returns the cell number of each row.
    pub(super) fn cells(&self, keys: &[ArrayRef]) -> Result<Vec<u32>> {
        let keys = self.comparable(keys)?;
        let prefixes: Vec<Vec<_>> =
            keys.iter().map(|key| key.iter().map(|row| prefix(row.data())).collect()).collect();
        let mut places = vec![0; keys.first().map_or(0, Rows::num_rows)];
        // Move all rows down one level at a time, which avoids data dependencies between steps and
        // branch mispredictions.
        for _ in 0..self.depth {
            for (row, place) in places.iter_mut().enumerate() {
                let node = &self.nodes[*place as usize];
                let prefix = prefixes[node.column][row];
                *place = node.sides[usize::from(if prefix == node.prefix {
                    keys[node.column].row(row).data() >= &*node.pivot
                } else {
                    prefix > node.prefix
                })];
            }
        }
        Ok(places.into_iter().map(|place| self.nodes[place as usize].cell).collect())
    }
}

/// Returns two ranks for each row: the number of rows with a smaller key, and the number with a
/// smaller or equal key.
fn ranks(key: &Rows) -> Vec<(u32, u32)> {
    // Sort by prefix first, so that few comparisons have to read the full key.
    let mut order: Vec<_> = key.iter().map(|row| prefix(row.data())).zip(0..).collect();
    let compare = |left: &(u128, usize), right: &(u128, usize)| {
        left.0.cmp(&right.0).then_with(|| key.row(left.1).cmp(&key.row(right.1)))
    };
    order.sort_unstable_by(compare);
    let mut ranks = vec![(0, 0); order.len()];
    let mut smaller = 0;
    for equal in order.chunk_by(|left, right| compare(left, right).is_eq()) {
        let rank = (smaller, smaller + equal.len() as u32);
        for (_, row) in equal {
            ranks[*row] = rank;
        }
        smaller = rank.1;
    }
    ranks
}

struct Builder<'a> {
    tree: &'a mut Tree,
    keys: Vec<Rows>,
    ranks: Vec<Vec<(u32, u32)>>,
    /// For each key column, a score of how much file skipping the splits so far give it. Of the
    /// columns with a wide enough range (see `NEARLY_WIDEST`), the one with the lowest score is
    /// split next.
    gains: Vec<f64>,
    cells_per_file: usize,
    cells: u32,
}

impl Builder<'_> {
    /// Builds the subtree that divides `rows` into at most `parts` files if `are_files`, or else
    /// cells of one file. Returns the subtree's depth.
    fn grow(&mut self, rows: &mut [usize], parts: usize, are_files: bool) -> usize {
        let Some(column) = (parts > 1).then(|| self.choose_column(rows, are_files)).flatten()
        else {
            if are_files {
                let depth = self.grow(rows, self.cells_per_file, false);
                self.tree.file_ends.push(self.cells);
                return depth;
            }
            let sides = [self.tree.nodes.len() as u32; 2];
            self.tree.nodes.push(Node { sides, cell: self.cells, ..Node::default() });
            self.cells += 1;
            return 0;
        };
        let ranks = &self.ranks[column];
        let split_at = |rows: &mut [usize], place| {
            *rows.select_nth_unstable_by_key(place, |row| ranks[*row]).1
        };
        // Equal values must stay together, so move the split to the nearer end of their run.
        let wanted = rows.len() * (parts / 2) / parts;
        let rank = ranks[split_at(rows, wanted)];
        let ends = [
            rows[..wanted].iter().filter(|row| ranks[**row] < rank).count(),
            wanted + rows[wanted..].iter().filter(|row| ranks[**row] == rank).count(),
        ];
        let inner = ends.into_iter().filter(|end| (1..rows.len()).contains(end));
        let cut = inner.min_by_key(|end| end.abs_diff(wanted)).unwrap_or(1);
        let lower_parts = ((parts * cut + rows.len() / 2) / rows.len()).clamp(1, parts - 1);

        let at = self.tree.nodes.len();
        let pivot = self.keys[column].row(split_at(rows, cut)).data();
        self.tree.nodes.push(Node {
            column,
            pivot: pivot.into(),
            prefix: prefix(pivot),
            ..Node::default()
        });
        let (lower, upper) = rows.split_at_mut(cut);
        let depth = self.grow(lower, lower_parts, are_files);
        self.tree.nodes[at].sides = [at as u32 + 1, self.tree.nodes.len() as u32];
        1 + depth.max(self.grow(upper, parts - lower_parts, are_files))
    }

    /// Chooses the key column on which to split `rows`, or `None` if all their keys are equal.
    fn choose_column(&mut self, rows: &[usize], are_files: bool) -> Option<usize> {
        let width = |ranks: &Vec<(u32, u32)>| {
            let mut least = u32::MAX;
            let mut most = 0;
            let mut end = 0;
            for (smaller, not_greater) in rows.iter().map(|row| ranks[*row]) {
                (least, most, end) = (least.min(smaller), most.max(smaller), end.max(not_greater));
            }
            if least < most { f64::from(end - least) } else { 0.0 }
        };
        let widths: Vec<_> = self.ranks.iter().map(width).collect();
        let widest = widths.iter().copied().fold(0.0, f64::max);
        let wide = (0..widths.len())
            .filter(|column| widest > 0.0 && widths[*column] >= NEARLY_WIDEST * widest);
        let column = wide.min_by(|left, right| self.gains[*left].total_cmp(&self.gains[*right]))?;
        if are_files {
            self.gains[column] += widths[column] * rows.len() as f64;
        }
        Some(column)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, StringArray};

    use super::Tree;

    #[test]
    fn cells_follow_the_key_and_hold_equal_shares_despite_ties_and_long_prefixes() {
        let mut values: Vec<_> = (0..640).map(|row| row / 10).collect();
        fastrand::Rng::with_seed(1).shuffle(&mut values);
        let texts = values.iter().map(|value| format!("{}{value:02}", "x".repeat(40)));
        let keys = [Arc::new(StringArray::from_iter_values(texts)) as ArrayRef];
        let tree = Tree::new(&keys, 4, 2).unwrap();
        assert_eq!(tree.file_ends, [2, 4, 6, 8]);
        let cells: Vec<u32> = values.iter().map(|value| value / 8).collect();
        assert_eq!(tree.cells(&keys).unwrap(), cells);
    }

    #[test]
    fn a_prefix_is_the_first_bytes_padded_with_zeros() {
        let key: Vec<u8> = (200..220).collect();
        for length in 0..key.len() {
            let padded = std::array::from_fn(|at| if at < length { key[at] } else { 0 });
            assert_eq!(super::prefix(&key[..length]), u128::from_be_bytes(padded));
        }
    }
}
