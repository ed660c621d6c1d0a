//! Assembles a struct column from leaves that this crate can decode.

use std::sync::Arc;

use arrow::array::{ArrayRef, StructArray};
use arrow::datatypes::{DataType, Field};
use parquet::errors::Result;

use super::flat_column::FlatColumn;
use super::pages::invalid;
use super::selection::Selection;
use super::types::leaf_count;

/// The part of a column's type that is read.
pub(super) enum Shape {
    Leaf,
    Struct {
        /// The definition level from which the struct is not NULL.
        level: usize,
        fields: Vec<(Field, Shape)>,
    },
}

impl Shape {
    /// Returns the shape of `field` with only the `wanted` leaves, and adds their types to `types`.
    /// `first` is the field's first leaf, and `level` the definition level of its parent.
    pub(super) fn of<'a>(
        field: &'a Field,
        mut first: usize,
        level: usize,
        wanted: &[usize],
        types: &mut Vec<(usize, &'a DataType)>,
    ) -> Self {
        let DataType::Struct(children) = field.data_type() else {
            types.push((first, field.data_type()));
            return Self::Leaf;
        };
        let level = level + usize::from(field.is_nullable());
        let mut fields = Vec::new();
        for child in children {
            let own = first..first + leaf_count(child.data_type());
            if wanted.iter().any(|leaf| own.contains(leaf)) {
                fields.push((child.as_ref().clone(), Self::of(child, first, level, wanted, types)));
            }
            first = own.end;
        }
        Self::Struct { level, fields }
    }
}

pub(super) struct StructColumn {
    pub shape: Shape,
    pub leaves: Vec<FlatColumn>,
}

impl StructColumn {
    /// Decodes `rows`, which must come after the rows of the previous call.
    pub(super) fn read(&mut self, rows: &Selection) -> Result<ArrayRef> {
        assemble(&self.shape, &mut self.leaves, &mut 0, rows)
    }
}

/// Reads a field whose first leaf is `leaves[*next]`, and moves `next` past its leaves.
fn assemble(
    shape: &Shape,
    leaves: &mut [FlatColumn],
    next: &mut usize,
    rows: &Selection,
) -> Result<ArrayRef> {
    let first = *next;
    let leaf = leaves.get_mut(first).ok_or_else(|| invalid("a struct has no fields"))?;
    let Shape::Struct { level, fields } = shape else {
        *next += 1;
        return leaf.read(rows);
    };
    let columns = fields.iter().map(|(_, shape)| assemble(shape, leaves, next, rows));
    let columns = columns.collect::<Result<Vec<_>>>()?;
    let fields = fields.iter().zip(&columns);
    let fields =
        fields.map(|((field, _), column)| field.clone().with_data_type(column.data_type().clone()));
    let nulls = leaves[first].nulls_at(*level);
    Ok(Arc::new(StructArray::try_new(fields.collect(), columns, nulls)?))
}
