//! The columns and struct fields that a scan of Parquet files returns, if it returns any fields.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{DataType, Schema, SchemaRef};
use delta_error::{Error, Result};

/// The name of each output column, and the path of its value in the decoded columns.
pub(crate) type Paths = Vec<(String, Vec<String>)>;

pub(crate) struct Picks {
    pub paths: Paths,
    pub schema: SchemaRef,
    /// For each path, the position of its column and of each field on the way.
    positions: Vec<(usize, Vec<usize>)>,
}

impl Picks {
    pub(crate) fn new(paths: Paths, decoded: &Schema) -> Result<Self> {
        let follow = |(name, path): &(String, Vec<String>)| {
            let (first, below) = path.split_first()?;
            let (column, mut field) = decoded.fields().find(first)?;
            let mut is_nullable = field.is_nullable();
            let mut positions = Vec::new();
            for name in below {
                let DataType::Struct(fields) = field.data_type() else { return None };
                let (position, child) = fields.find(name)?;
                positions.push(position);
                is_nullable |= child.is_nullable();
                field = child;
            }
            let field = field.as_ref().clone().with_name(name).with_nullable(is_nullable);
            Some((field, (column, positions)))
        };
        let found: Option<(Vec<_>, _)> = paths.iter().map(follow).collect();
        let (fields, positions) =
            found.ok_or_else(|| Error::invalid("a plan names a field that it lacks"))?;
        Ok(Self { paths, schema: Arc::new(Schema::new(fields)), positions })
    }

    pub(crate) fn apply(&self, decoded: &RecordBatch) -> Result<RecordBatch> {
        let columns = self.positions.iter().map(|(column, fields)| {
            let fields = fields.iter();
            Arc::clone(
                fields.fold(decoded.column(*column), |all, field| all.as_struct().column(*field)),
            )
        });
        Ok(RecordBatch::try_new(Arc::clone(&self.schema), columns.collect())?)
    }
}
