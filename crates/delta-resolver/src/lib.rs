//! Resolves a Spark SQL query to a DataFusion plan: binds its names by Spark's scopes, and builds
//! its expressions with Spark's types.
//!
//! The caller opens the query's [`sources`] first, so [`resolve`] is synchronous and knows nothing
//! of storage. Each column of a plan has a unique name, and the user's name is kept beside it.
//!
//! | Module | Job |
//! |---|---|
//! | `query` | SELECT and its clauses, set operations, CTEs and pipes |
//! | `relation` | What stands in FROM |
//! | `expr` | Expressions, and the lookup of names |
//! | `rows`, `scope`, `pending` | A resolved relation, what an expression can see, and the columns that are yet to be computed |
//! | `keys` | What may be compared, grouped and sorted |
//! | `printer` | The text of an expression, as a column's name or to recognize a grouping key |

mod expr;
mod keys;
mod options;
mod pending;
mod printer;
mod query;
mod relation;
mod resolver;
mod rows;
mod scope;
mod tables;

use std::collections::HashSet;

use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::Expr;
use delta_error::{Error, Result};
use delta_spark::{Context, StructField, Type, Typed};
use delta_syntax::ast;

pub use options::{Naming, Options, Parameters};
use resolver::Resolver;
use rows::{Attribute, project};
use scope::{Clause, Enclosing, Scope};
pub use tables::{OpenTables, Resolved, TABLE_FUNCTIONS, Table, TableColumn, sources};

/// Resolves `query`, whose [`sources`] must all be in `tables`.
///
/// # Errors
/// If the query is invalid or not supported. The error has a span in the query's text.
pub fn resolve(
    context: &Context,
    query: &ast::Query,
    tables: &OpenTables,
    options: &Options,
) -> Result<Resolved> {
    let resolver = Resolver::new(context, tables, options);
    let rows = match query::as_values(query).filter(|_| !options.stored_as.is_empty()) {
        Some(values) => resolver.values(values, &options.stored_as, Enclosing::default())?,
        None => resolver.query(query, Enclosing::default())?,
    };
    let attributes: Vec<_> = rows.visible().cloned().collect();
    let mut taken = HashSet::new();
    let names: Vec<_> = attributes
        .iter()
        .map(|attribute| {
            let mut name = attribute.name.clone();
            while !taken.insert(name.clone()) {
                name = resolver.fresh(&attribute.name).name;
            }
            Column::new_unqualified(name)
        })
        .collect();
    let outputs = attributes.iter().map(|attribute| attribute.value().expr).zip(&names);
    let plan = project(rows.plan, outputs.map(|(value, name)| value.alias(&name.name)))?;
    let columns = attributes.into_iter().map(|own| StructField { name: own.name, ty: own.ty });
    Ok(Resolved { plan, columns: columns.collect(), is_volatile: resolver.is_volatile.get() })
}

/// Resolves an expression over one row of `columns`, such as a constraint.
///
/// # Errors
/// If the expression is invalid, or has a subquery, an aggregate, a window or a random function.
pub fn resolve_row_expr(context: &Context, expr: &ast::Expr, columns: &DFSchema) -> Result<Typed> {
    let tables = OpenTables::default();
    let options = Options::default();
    let resolver = Resolver::new(context, &tables, &options);
    let attributes = columns.fields().iter().map(|field| {
        let column = Column::new_unqualified(field.name());
        resolver.note_char_length(&column, field);
        Ok(Attribute::new(field.name(), column, Type::from_arrow(field.data_type())?))
    });
    let attributes = attributes.collect::<Result<Vec<_>>>()?;
    let value = resolver.expr(expr, &Scope::new(&attributes, Clause::Row, Enclosing::default()))?;
    if value.expr.is_volatile() {
        return Err(Error::invalid("an expression over one row cannot have a random function"));
    }
    // The caller's columns may be in other encodings than their types have in a plan.
    let expr = rows::replace_columns(value.expr, |column| {
        let field = columns.field_with_unqualified_name(&column.name)?;
        let ty = Type::from_arrow(field.data_type())?;
        Ok(context.adopt(Expr::Column(column), field.data_type(), ty).expr)
    })?;
    Ok(Typed::new(expr, value.ty))
}
