//! The form in which an operator travels to another process.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::physical_expr::PhysicalExpr;

/// An operator without its inputs. It names places by URL, and holds no credentials.
#[derive(Debug)]
pub struct Packed<T> {
    /// All that serde can hold.
    pub spec: T,
    /// The columns that the expressions refer to.
    pub schema: SchemaRef,
    /// Its projections and filters.
    pub exprs: Vec<Arc<dyn PhysicalExpr>>,
}

impl<T> Packed<T> {
    /// The same with another spec.
    pub fn map<U>(self, wrap: impl FnOnce(T) -> U) -> Packed<U> {
        Packed { spec: wrap(self.spec), schema: self.schema, exprs: self.exprs }
    }
}
