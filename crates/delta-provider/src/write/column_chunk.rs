//! Encodes one top-level column of an open Parquet row group.

use arrow::array::RecordBatch;
use delta_parquet::FlatColumn;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, compute_leaves};
use parquet::errors::Result;
use parquet::file::writer::SerializedRowGroupWriter;

use super::dictionaries::Dictionaries;

pub(super) enum ColumnChunk {
    /// A non-nested column, which uses the encoder of `delta_parquet`.
    Flat(Box<FlatColumn>),
    /// Any other column, with one Arrow column writer for each Parquet leaf column.
    Leaves(Vec<ArrowColumnWriter>),
}

impl ColumnChunk {
    /// Encodes the column at `index` of each batch.
    pub(super) fn encode(mut self, batches: &[RecordBatch], index: usize) -> Result<Self> {
        for batch in batches {
            match &mut self {
                Self::Flat(column) => column.write(batch.column(index))?,
                Self::Leaves(leaves) => {
                    let values =
                        compute_leaves(batch.schema_ref().field(index), batch.column(index))?;
                    leaves
                        .iter_mut()
                        .zip(&values)
                        .try_for_each(|(leaf, values)| leaf.write(values))?;
                }
            }
        }
        Ok(self)
    }

    /// Returns the estimated encoded size and the memory use, in bytes.
    pub(super) fn size(&self) -> (usize, usize) {
        match self {
            Self::Flat(column) => column.size(),
            Self::Leaves(leaves) => (
                leaves.iter().map(ArrowColumnWriter::get_estimated_total_bytes).sum(),
                leaves.iter().map(ArrowColumnWriter::memory_size).sum(),
            ),
        }
    }

    pub(super) fn append_to(
        self,
        group: &mut SerializedRowGroupWriter<Vec<u8>>,
        dictionaries: &Dictionaries,
    ) -> Result<()> {
        match self {
            Self::Flat(column) => {
                let (bytes, description) = column.close()?;
                dictionaries.observe(&description.metadata);
                group.append_column(&bytes, description)
            }
            Self::Leaves(leaves) => leaves.into_iter().try_for_each(|leaf| {
                let chunk = leaf.close()?;
                dictionaries.observe(&chunk.close().metadata);
                chunk.append_to_row_group(group)
            }),
        }
    }
}
