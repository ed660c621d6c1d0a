//! Groups the rows of a build side by the slot of their key.
//!
//! The number of a slot's group is the count of set bits before it, as in the concise hash table of
//! Barber et al. So an empty slot costs a bit and a half, and most misses never leave the cache.

use std::ops::Range;
use std::sync::Arc;

use super::key_set::{KeySet, Layout};
use super::parallel::{Threads, each_within};

#[derive(Debug)]
pub(super) struct Table {
    pub set: Arc<KeySet>,
    /// For each word of the set, how many bits are set in the words before it.
    ranks: Vec<u32>,
    /// The place in `rows` at which each group starts, and the end of the last. It is `None` if
    /// every group has one row.
    starts: Option<Vec<u32>>,
    /// The rows, group by group. An index into this is called a *place*.
    pub rows: Vec<u32>,
}

impl Table {
    /// Builds the table of the rows with these `slots`.
    pub(super) fn new(layout: Layout, mut slots: Vec<u32>, threads: Threads) -> Self {
        let mut table = Self::without_rows(layout, &slots, threads);
        let mut groups = 0;
        let rank = |word: &u64| {
            let before = groups;
            groups += word.count_ones();
            before
        };
        table.ranks = table.set.words.iter().map(rank).collect();
        let nowhere = layout.nowhere();
        let len = slots.iter().filter(|&&slot| slot != nowhere).count();
        threads.fill(&mut slots, |_, slots| {
            for slot in slots {
                *slot = if *slot == nowhere { u32::MAX } else { table.group(*slot) };
            }
        });
        table.rows = vec![0; len];
        if len == groups as usize {
            threads.fill(&mut table.rows, |first, rows| {
                each_within(&slots, first..first + rows.len(), |row, group| rows[group] = row);
            });
        } else {
            table.starts = Some(sort_by_group(&slots, groups as usize, &mut table.rows, threads));
        }
        table
    }

    /// Builds a table of which only the set may be used.
    pub(super) fn without_rows(layout: Layout, slots: &[u32], threads: Threads) -> Self {
        let set = Arc::new(KeySet::new(layout, slots, threads));
        Self { set, ranks: Vec::new(), starts: None, rows: Vec::new() }
    }

    /// Whether every group has one row, whose place is then the number of the group.
    pub(super) fn is_unique(&self) -> bool {
        self.starts.is_none()
    }

    /// Returns the group of a slot that is in the set.
    #[inline]
    pub(super) fn group(&self, slot: u32) -> u32 {
        let word = slot as usize / 64;
        self.ranks[word] + (self.set.words[word] & ((1 << (slot % 64)) - 1)).count_ones()
    }

    #[inline]
    pub(super) fn places(&self, group: u32) -> Range<u32> {
        match &self.starts {
            Some(starts) => starts[group as usize]..starts[group as usize + 1],
            None => group..group + 1,
        }
    }

    /// Returns the places of each group with more than one row.
    pub(super) fn large_groups(&self) -> impl Iterator<Item = Range<usize>> + use<'_> {
        let starts = self.starts.as_deref().unwrap_or_default();
        starts.windows(2).map(|ends| ends[0] as usize..ends[1] as usize).filter(|all| all.len() > 1)
    }

    /// Returns how many other rows are in the group of an average row.
    pub(super) fn crowding(&self) -> usize {
        let pairs: usize = self.large_groups().map(|all| all.len() * (all.len() - 1)).sum();
        pairs / self.rows.len().max(1)
    }

    pub(super) fn bytes(&self) -> usize {
        let starts = self.starts.as_ref().map_or(0, Vec::len);
        8 * self.set.words.len() + 4 * (self.ranks.len() + starts + self.rows.len())
    }
}

/// Fills `rows` by a counting sort on the `groups` of the rows. Returns where each group starts.
fn sort_by_group(groups: &[u32], count: usize, mut rows: &mut [u32], threads: Threads) -> Vec<u32> {
    let mut starts = vec![0_u32; count + 1];
    // The entry after a group's own holds its size, then its next free place, and so at last its end.
    let cursors = &mut starts[1..];
    threads.fill(cursors, |first, sizes| {
        each_within(groups, first..first + sizes.len(), |_, group| sizes[group] += 1);
    });
    let part_len = threads.part_len(count);
    let mut total = 0;
    let parts = cursors.chunks_mut(part_len).enumerate().map(|(number, cursors)| {
        let offset = total;
        for cursor in &mut *cursors {
            total += std::mem::replace(cursor, total);
        }
        let rows = rows.split_off_mut(..(total - offset) as usize).unwrap_or_default();
        (number * part_len, cursors, offset, rows)
    });
    threads.map(parts, |(first, cursors, offset, rows)| {
        each_within(groups, first..first + cursors.len(), |row, group| {
            rows[(cursors[group] - offset) as usize] = row;
            cursors[group] += 1;
        });
    });
    starts
}
