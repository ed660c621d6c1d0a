//! The form of a physical operator that is serialized and sent to another process.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::physical_expr::PhysicalExpr;

/// A description of an operator, without its inputs. It refers to storage by URL, and holds no
/// credentials.
#[derive(Debug)]
pub struct Serialized<T> {
    /// The part of the operator that serde can serialize.
    pub spec: T,
    /// The schema that `exprs` refer to.
    pub schema: SchemaRef,
    /// The operator's projection and filter expressions.
    pub exprs: Vec<Arc<dyn PhysicalExpr>>,
}

impl<T> Serialized<T> {
    /// Applies `wrap` to the spec, and keeps the schema and the expressions.
    pub fn map<U>(self, wrap: impl FnOnce(T) -> U) -> Serialized<U> {
        Serialized { spec: wrap(self.spec), schema: self.schema, exprs: self.exprs }
    }
}
