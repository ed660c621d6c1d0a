//! Looks up one probe batch in one index, and lists the candidate pairs, a bounded number at a time.

use std::ops::Range;

use arrow::array::{ArrayRef, RecordBatch};
use datafusion::error::Result;

use super::index::{Index, exclude, exclude_nulls};
use super::keys::{self, Pairs};
use super::marks::Marks;
use super::parallel::Threads;
use super::ranges::Limits;

/// Which of the candidates a join needs.
#[derive(Clone, Copy)]
pub(super) enum Wanted<'a> {
    All,
    /// Those whose build row is not marked yet.
    NewBuildRows(&'a Marks),
    /// Those whose probe row is not among these yet.
    NewProbeRows(&'a [bool]),
}

pub(super) struct Search {
    /// The probe values of the lookup's keys.
    keys: Vec<ArrayRef>,
    limits: Option<Limits>,
    /// The slot of each probe row, until the first candidates are asked for.
    pub slots: Vec<u32>,
    /// The probe rows that have candidates, each with the places that are left.
    spans: Vec<(u32, Range<u32>)>,
    /// The first of `spans` that has not had its turn.
    next: usize,
    /// The most candidates in one turn of a row that needs only one match. It doubles in each round.
    quota: usize,
}

impl Search {
    pub(super) fn new(index: &Index, rows: &RecordBatch) -> Result<Self> {
        let Index { lookup, table, ranges, .. } = index;
        let layout = table.set.layout;
        let keys = keys::of_probe(&lookup.keys, rows)?;
        let mut slots = layout.slots(&keys, rows.num_rows(), Threads::ONE)?;
        exclude(&mut slots, layout, (&lookup.keys, &keys), &lookup.on_probe, rows)?;
        let limits = ranges
            .as_ref()
            .map(|ranges| ranges.limits(rows, |values| exclude_nulls(&mut slots, layout, values)));
        Ok(Self { keys, limits: limits.transpose()?, slots, spans: Vec::new(), next: 0, quota: 1 })
    }

    pub(super) fn is_finished(&self) -> bool {
        self.slots.is_empty() && self.spans.is_empty()
    }

    /// Returns more of the pairs with equal keys. `limit` is at least the number of probe rows.
    pub(super) fn next_pairs(
        &mut self,
        index: &Index,
        wanted: Wanted<'_>,
        limit: usize,
    ) -> Result<Pairs> {
        let mut pairs = self.start(index).unwrap_or_else(|| self.take_turns(index, wanted, limit));
        if !index.table.set.layout.is_exact() {
            for ((build, probe), key) in index.keys.iter().zip(&self.keys).zip(&index.lookup.keys) {
                pairs.retain_equal(build, probe, key)?;
            }
        }
        Ok(pairs)
    }

    /// Turns the slots into spans, or into all pairs at once if no row has several candidates.
    fn start(&mut self, index: &Index) -> Option<Pairs> {
        let slots = Some(std::mem::take(&mut self.slots)).filter(|slots| !slots.is_empty())?;
        let table = &index.table;
        let mut hits = vec![0; slots.len()];
        let mut count = 0;
        for (row, &slot) in slots.iter().enumerate() {
            hits[count] = row as u32;
            count += usize::from(table.set.has(slot));
        }
        hits.truncate(count);
        // Each step is a loop of its own, so that the cache misses of several rows overlap.
        let mut groups: Vec<_> = hits.iter().map(|&row| table.group(slots[row as usize])).collect();
        if table.is_unique() {
            groups.iter_mut().for_each(|group| *group = table.rows[*group as usize]);
            return Some(Pairs { build: groups, probe: hits });
        }
        self.spans = hits.into_iter().zip(groups.into_iter().map(|at| table.places(at))).collect();
        if let Some((ranges, limits)) = index.ranges.as_ref().zip(self.limits.as_ref()) {
            for (row, places) in &mut self.spans {
                *places = ranges.narrow(places.clone(), limits, *row);
            }
        }
        None
    }

    fn take_turns(&mut self, index: &Index, wanted: Wanted<'_>, limit: usize) -> Pairs {
        let mut pairs =
            Pairs { build: Vec::with_capacity(limit), probe: Vec::with_capacity(limit) };
        let rows = &index.table.rows;
        let tree = index.ranges.as_ref().filter(|all| all.has_tree()).zip(self.limits.as_ref());
        let skips = tree.is_some() || matches!(wanted, Wanted::NewBuildRows(_));
        while let Some((row, places)) = self.spans.get_mut(self.next) {
            let mut room = limit - pairs.len();
            if let Wanted::NewProbeRows(found) = wanted {
                room = room.min(self.quota);
                if found[*row as usize] {
                    places.start = places.end;
                }
            }
            while room > 0 && places.start < places.end {
                if skips {
                    let mut place = first_unmarked(index, wanted, places.clone());
                    if let Some((ranges, limits)) = tree {
                        // Or else marked rows that lie between unmarked ones would stop every seek.
                        if place > places.start {
                            ranges.forget(places.start);
                        }
                        place = ranges.seek(place..places.end, limits, *row);
                    }
                    if place > places.start {
                        places.start = place;
                        continue;
                    }
                }
                pairs.build.push(rows[places.start as usize]);
                pairs.probe.push(*row);
                places.start += 1;
                room -= 1;
            }
            if places.start >= places.end || matches!(wanted, Wanted::NewProbeRows(_)) {
                self.next += 1;
            }
            if pairs.len() == limit {
                break;
            }
        }
        if self.next == self.spans.len() {
            self.spans.retain(|(_, places)| !places.is_empty());
            self.next = 0;
            self.quota = self.quota.saturating_mul(2);
        }
        pairs
    }
}

/// Returns the first of `places` whose row is wanted, or else a place from their end on.
#[inline]
fn first_unmarked(index: &Index, wanted: Wanted<'_>, mut places: Range<u32>) -> u32 {
    let Wanted::NewBuildRows(marks) = wanted else { return places.start };
    let is_marked = |place: u32| marks.get(index.table.rows[place as usize] as usize);
    match &index.shortcuts {
        Some(shortcuts) => shortcuts.skip(places.start, places.end, is_marked),
        None => places.find(|&place| !is_marked(place)).unwrap_or(places.end),
    }
}
