//! Reads one split of a data file: decides which rows of each row group are worth decoding.

use std::ops::Range;

use arrow::array::{BooleanBufferBuilder, RecordBatch};
use arrow::buffer::BooleanBuffer;
use delta_log::ColumnMapping;
use delta_parquet::ParquetFile;

use super::chosen_rows::Rows;
use super::columns::field_id;
use super::context::ScanContext;
use super::footer_stats::FooterStats;
use super::metrics::ScanMetrics;
use super::row_group::RowGroup;
use super::row_ids::row_id;
use super::source::ScanFiles;
use super::splits::Split;
use super::table_column::Source;
use crate::error::{Error, Result};
use crate::skipping::Skipping;

/// The page index is not fetched for a row group with fewer rows than this, because decoding the
/// whole row group is cheaper.
const MIN_ROWS_FOR_PAGE_INDEX: usize = 2048;

pub(super) struct FileReader {
    file: ParquetFile,
    has_page_index: bool,
    /// One row with the file's partition values. It has no columns if the table is not partitioned.
    partition: RecordBatch,
    /// The file number that goes into the ids made by [`row_id`].
    number: usize,
    /// Under row tracking, the file's base row id and default commit version.
    tracking: Option<(i64, i64)>,
    /// The rows to read, combining the deletion vector and [`ScanFiles::chosen`]. `None` means all.
    live: Option<Rows>,
    /// The physical row numbers that belong to this split.
    share: Range<u64>,
    /// The row groups still to read, each with its physical row numbers.
    groups: std::vec::IntoIter<(usize, Range<u64>)>,
}

impl FileReader {
    pub(super) async fn open(
        split: Split,
        files: &ScanFiles,
        metrics: &ScanMetrics,
    ) -> Result<Self> {
        let entry = files
            .list
            .get(split.file)
            .ok_or_else(|| Error::InvalidInput("a split has no file".to_owned()))?;
        let location = entry.location()?;
        let file = ParquetFile::open(&location, Some(entry.size())).await?;
        metrics.files_opened.add(usize::from(split.part == 0));
        let table = files.list.table();
        table.progress().add_opened((table.url(), files.version, entry.path()));
        if files.table.mapping() == ColumnMapping::Id
            && file.schema().fields().iter().all(|field| field_id(field).is_none())
        {
            return Err(location
                .damaged("the table maps columns by id, and the file has no field ids")
                .into());
        }

        let mut rows = 0_u64;
        let mut groups = Vec::new();
        for (index, group) in file.metadata().row_groups().iter().enumerate() {
            let length = u32::try_from(group.num_rows())
                .map_err(|_| location.damaged("a row count is out of range"))?;
            groups.push((index, rows..rows + u64::from(length)));
            rows += u64::from(length);
        }
        let live = match (files.chosen.get(&split.file), entry.deletion_vector()) {
            (None | Some(Rows::Except(_)), Some(vector)) => {
                let mut hidden = vector.load(files.list.table()).await?;
                if let Some(Rows::Except(more)) = files.chosen.get(&split.file) {
                    hidden |= more;
                }
                Some(Rows::Except(hidden))
            }
            (chosen, _) => chosen.cloned(),
        };
        if let Some(Rows::Only(named) | Rows::Except(named)) = &live
            && let Some(last) = named.max().filter(|last| *last >= rows)
        {
            return Err(location
                .damaged(format!("it has {rows} rows, and its deletion vector names row {last}"))
                .into());
        }

        // Without an offset index, a reader cannot start in the middle of a row group.
        let chunks = || file.metadata().row_groups().iter().flat_map(|group| group.columns());
        let cuts_anywhere = groups.len() < split.parts.into()
            && chunks().all(|chunk| chunk.offset_index_offset().is_some());
        let boundary = |part: u16| {
            if cuts_anywhere {
                rows * u64::from(part) / u64::from(split.parts)
            } else {
                groups
                    .get(groups.len() * usize::from(part) / usize::from(split.parts))
                    .map_or(rows, |(_, rows)| rows.start)
            }
        };
        let share = boundary(split.part)..boundary(split.part + 1);
        groups.retain(|(_, rows)| rows.start.max(share.start) < rows.end.min(share.end));

        let partitions = files.partition_values()?;
        let partition = if partitions.num_columns() == 0 {
            partitions
        } else {
            partitions.slice(split.file, 1)
        };
        metrics.bytes_read.add(file.take_bytes_read() as usize);
        Ok(Self {
            file,
            has_page_index: false,
            partition,
            number: files.first_number + split.file,
            tracking: entry.tracking_defaults(),
            live,
            share,
            groups: groups.into_iter(),
        })
    }

    pub(super) fn groups_left(&self) -> u64 {
        self.groups.len() as u64
    }

    /// Returns the next row group that has rows worth decoding.
    pub(super) async fn next_row_group(
        &mut self,
        skipping: Option<&Skipping>,
        context: &ScanContext,
    ) -> Result<Option<RowGroup>> {
        while let Some((index, rows)) = self.groups.next() {
            let wanted = self.wanted_rows(index, &rows, skipping, context).await?;
            context.metrics.bytes_read.add(self.file.take_bytes_read() as usize);
            if wanted.has_true() {
                let source = Source {
                    file: self.file.clone(),
                    row_group: index,
                    partition: self.partition.clone(),
                    first_id: row_id(self.number, rows.start),
                    tracking: self.tracking.map(|(first_id, version)| {
                        (first_id.saturating_add_unsigned(rows.start), version)
                    }),
                };
                return Ok(Some(RowGroup::new(source, wanted, context)));
            }
        }
        Ok(None)
    }

    /// Returns a mask of the row group's rows that belong to this split, may match the filters, and
    /// are not deleted.
    async fn wanted_rows(
        &mut self,
        index: usize,
        rows: &Range<u64>,
        skipping: Option<&Skipping>,
        context: &ScanContext,
    ) -> Result<BooleanBuffer> {
        let ScanContext { files, metrics, .. } = context;
        let offset = |row: u64| (row.clamp(rows.start, rows.end) - rows.start) as usize;
        let len = offset(rows.end);
        let own = offset(self.share.start)..offset(self.share.end);
        let candidates = |reader: &Self, by_page| {
            let file = &reader.file;
            let partition = &reader.partition;
            let table = &files.table;
            skipping.map(|skipping| {
                FooterStats { file, table, partition, skipping, row_group: index }
                    .candidate_rows(by_page)
            })
        };
        if candidates(self, false).is_some_and(|rows| rows.count_set_bits() == 0) {
            metrics.row_groups_skipped.add(usize::from(own.start == 0));
            return Ok(BooleanBuffer::new_unset(len));
        }
        if !self.has_page_index
            && len >= MIN_ROWS_FOR_PAGE_INDEX
            && (skipping.is_some() || own.len() < len)
        {
            self.file.load_page_index().await?;
            self.has_page_index = true;
        }

        let mut wanted = BooleanBufferBuilder::new(len);
        wanted.append_n(own.start, false);
        match candidates(self, true) {
            Some(candidates) => {
                let candidates = candidates.slice(own.start, own.len());
                metrics.rows_skipped_by_page.add(own.len() - candidates.count_set_bits());
                wanted.append_buffer(&candidates);
            }
            None => wanted.append_n(own.len(), true),
        }
        wanted.append_n(len - own.end, false);

        let Some(Rows::Only(named) | Rows::Except(named)) = &self.live else {
            return Ok(wanted.finish());
        };
        let mut marked = BooleanBufferBuilder::new(len);
        marked.append_n(len, false);
        let mut named = named.iter();
        named.advance_to(rows.start);
        for row in named.take_while(|row| *row < rows.end) {
            marked.set_bit(offset(row), true);
        }
        let wanted = wanted.finish();
        let marked = marked.finish();
        if matches!(self.live, Some(Rows::Only(_))) {
            return Ok(&wanted & &marked);
        }
        metrics.rows_deleted.add((&wanted & &marked).count_set_bits());
        Ok(&wanted & &!&marked)
    }
}
