//! The rows of a row group that one read asks for, and the values of a page that they refer to.

use std::ops::Range;

use arrow::buffer::BooleanBuffer;

/// Some rows of a row group, in ascending order.
#[derive(Debug, Clone, Default)]
pub struct Selection {
    pub(super) span: Range<usize>,
    /// The selected rows within `span`, or `None` if all of them are selected.
    pub(super) picks: Option<Vec<u32>>,
}

impl Selection {
    /// Returns the next `count` rows from `start` on that are set in `wanted`, or fewer at its end.
    pub fn next(wanted: &BooleanBuffer, start: usize, count: usize) -> Self {
        let start = start.min(wanted.len());
        let rest = wanted.slice(start, wanted.len() - start);
        let first = rest.slice(0, count.min(rest.len()));
        if first.count_set_bits() == first.len() {
            return Self { span: start..start + first.len(), picks: None };
        }
        let mut picks = Vec::with_capacity(first.len());
        picks.extend(rest.set_indices_u32().take(count).map(|row| row + start as u32));
        Self::of(picks)
    }

    /// Joins selections, each of which must come after the one before it.
    pub fn concat(parts: &[Self]) -> Self {
        if let [whole] = parts {
            return whole.clone();
        }
        let mut picks = Vec::with_capacity(parts.iter().map(Self::len).sum());
        for part in parts {
            match &part.picks {
                Some(own) => picks.extend_from_slice(own),
                None => picks.extend(part.span.start as u32..part.span.end as u32),
            }
        }
        Self::of(picks)
    }

    pub(super) fn of(picks: Vec<u32>) -> Self {
        let ends = picks.first().zip(picks.last());
        let span = ends.map_or(0..0, |(first, last)| *first as usize..*last as usize + 1);
        Self { picks: (picks.len() < span.len()).then_some(picks), span }
    }

    /// Returns the rows at these `positions` of the selection, which must ascend.
    ///
    /// # Panics
    ///
    /// Panics if a position is out of bounds.
    #[must_use]
    pub fn at(&self, positions: &[u32]) -> Self {
        let positions = positions.iter();
        Self::of(match &self.picks {
            Some(picks) => positions.map(|position| picks[*position as usize]).collect(),
            None => positions.map(|position| position + self.span.start as u32).collect(),
        })
    }

    /// Returns the number of rows.
    pub fn len(&self) -> usize {
        self.picks.as_ref().map_or(self.span.len(), Vec::len)
    }

    /// Returns whether no row is selected.
    pub fn is_empty(&self) -> bool {
        self.span.is_empty()
    }

    /// Returns the number of the row after the last selected one.
    pub fn end(&self) -> usize {
        self.span.end
    }

    /// Returns the numbers of the rows.
    pub fn iter(&self) -> impl Iterator<Item = usize> {
        let all = if self.picks.is_some() { 0..0 } else { self.span.clone() };
        all.chain(self.picks.iter().flatten().map(|row| *row as usize))
    }

    /// Returns the selected rows that lie within `rows`, counted from the start of `rows`.
    pub(super) fn within<'a>(&self, rows: &Range<usize>, buffer: &'a mut Vec<u32>) -> Wanted<'a> {
        let Some(picks) = &self.picks else {
            let offset = |row: usize| row.clamp(rows.start, rows.end) - rows.start;
            return Wanted::All(offset(self.span.start)..offset(self.span.end));
        };
        let before = |end: usize| picks.partition_point(|row| (*row as usize) < end);
        let own = &picks[before(rows.start)..before(rows.end)];
        buffer.clear();
        buffer.extend(own.iter().map(|row| row - rows.start as u32));
        Wanted::At(buffer)
    }

    /// Returns the first selected row that is not before `row`.
    pub(super) fn first_from(&self, row: usize) -> Option<usize> {
        match &self.picks {
            Some(picks) => {
                let index = picks.partition_point(|pick| (*pick as usize) < row);
                picks.get(index).map(|pick| *pick as usize)
            }
            None => Some(row.max(self.span.start)).filter(|row| *row < self.span.end),
        }
    }
}

/// Ascending positions among the rows or the values of one page.
pub(super) enum Wanted<'a> {
    All(Range<usize>),
    At(&'a [u32]),
}

impl Wanted<'_> {
    pub(super) fn len(&self) -> usize {
        match self {
            Self::All(range) => range.len(),
            Self::At(positions) => positions.len(),
        }
    }

    /// Returns the range from the first position to the last.
    pub(super) fn span(&self) -> Range<usize> {
        match self {
            Self::All(range) => range.clone(),
            Self::At(positions) => {
                let ends = positions.first().zip(positions.last());
                ends.map_or(0..0, |(first, last)| *first as usize..*last as usize + 1)
            }
        }
    }
}
