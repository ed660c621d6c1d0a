//! What a caller can vary about resolving a query.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use datafusion::common::ScalarValue;
use delta_spark::{StructField, Type};
use delta_syntax::ast::Ident;

use crate::constant::Constant;

/// How to resolve a query.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// The values of the query's parameters.
    pub parameters: Parameters,
    /// The session's variables, among which a name is looked up last.
    pub variables: SessionVariables,
    /// Whether the query is that of a stored view or function, which must not read a variable.
    pub is_stored: bool,
    /// How a select item without an alias is named.
    pub naming: Naming,
    /// Whether the query is that of a view in an older catalog format. It then keeps the meaning
    /// that DataFusion's planner gave it, and may have forms that Spark refuses.
    pub is_old_view: bool,
    /// Whether an error while the plan runs gets the span of its expression. That helps only if
    /// the user has the query's text before them.
    pub locates_failures: bool,
    /// The session's limit on the levels of a recursive CTE without MAX RECURSION LEVEL.
    pub max_recursion_level: Option<u32>,
    /// If the query is just VALUES, the table columns that its columns are written to, by
    /// position. Each cell is then cast straight to its column's type, since a common type could
    /// lose digits, and cells such as `'x'` and `1` have none.
    pub stored_as: Vec<Option<StructField>>,
}

/// The values that are bound to `:name` and `?`. Each has its own type, whatever stands beside it.
#[derive(Debug, Clone, Default)]
pub struct Parameters {
    /// The values for `:name`.
    pub named: HashMap<String, ParameterValue>,
    /// The values for `?`, in order.
    pub positional: Vec<ParameterValue>,
}

/// The value of a parameter.
#[derive(Debug, Clone, PartialEq)]
pub struct ParameterValue {
    /// The value.
    pub value: ScalarValue,
    /// Its Spark type, or `None` for the one that its Arrow type stands for.
    pub ty: Option<Type>,
}

impl From<ScalarValue> for ParameterValue {
    fn from(value: ScalarValue) -> Self {
        Self { value, ty: None }
    }
}

/// The values of the variables that a session has declared. A clone shares them until one changes.
#[derive(Debug, Clone, Default)]
pub struct SessionVariables(Arc<BTreeMap<String, Constant>>);

impl SessionVariables {
    /// Gives a value to the variable `name`, which must be in lower case.
    pub fn set(&mut self, name: String, value: Constant) {
        Arc::make_mut(&mut self.0).insert(name, value);
    }

    /// Removes the variable `name`, which must be in lower case.
    pub fn remove(&mut self, name: &str) {
        Arc::make_mut(&mut self.0).remove(name);
    }

    /// Returns the variables by their names in lower case.
    pub fn all(&self) -> &BTreeMap<String, Constant> {
        &self.0
    }

    /// Finds the variable that a name starts with, as `v`, `session.v` or `system.session.v`.
    /// Returns its name and value, and the struct fields that follow.
    pub fn find<'n>(&self, parts: &'n [Ident]) -> Option<(&str, &Constant, &'n [Ident])> {
        let qualifiers: [&[&str]; 3] = [&["system", "session"], &["session"], &[]];
        qualifiers.into_iter().filter(|_| !self.0.is_empty()).find_map(|qualifier| {
            let (written, rest) = parts.split_at_checked(qualifier.len())?;
            let is_qualified = written.iter().zip(qualifier).all(|(part, own)| part.is(own));
            let (name, fields) = rest.split_first().filter(|_| is_qualified)?;
            let (name, value) = self.0.get_key_value(&name.value.to_lowercase())?;
            Some((name.as_str(), value, fields))
        })
    }
}

/// The rules for the names of a query's columns.
#[derive(Debug, Clone, Default)]
pub enum Naming {
    /// Spark's, under which `a + 1` is called `(a + 1)`.
    #[default]
    Spark,
    /// Those of views in older catalog formats: an expression is named after its text, and a
    /// reference to it may differ in spaces and case.
    Text {
        /// The text that the query was parsed from.
        source: String,
        /// Whether the view is in format 1. There a cast of a column and `explode` are named after
        /// their text too, a repeated name refers to its first column, and in `a.b` a table `a`
        /// comes before a lambda's parameter.
        is_format_1: bool,
    },
}

impl Naming {
    pub(crate) fn is_format_1(&self) -> bool {
        matches!(self, Self::Text { source: _, is_format_1: true })
    }
}
