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
//! | `tables`, `constant` | The tables, SQL functions and values that the caller supplies |
//! | `keys` | What may be compared, grouped and sorted |
//! | `printer` | The text of an expression, as a column's name or to recognize a grouping key |

mod constant;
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

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::{Expr, Volatility};
use delta_error::{Error, Result};
use delta_spark::{Context, StructField, Type, Typed};
use delta_syntax::ast;

pub use constant::{Constant, written_type};
pub use expr::{free_names, is_built_in};
pub use options::{Naming, Options, ParameterValue, Parameters, SessionVariables};
use resolver::Resolver;
use rows::{Attribute, Rows, Visibility, project};
use scope::{Clause, Enclosing, Scope};
pub use tables::{
    CallSite, FunctionParameter, Mentions, OpenTables, Resolved, Returns, SqlFunction,
    TABLE_FUNCTIONS, Table, TableColumn, sources,
};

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
    // A needless alias would keep DataFusion from pushing the projection into a scan with a filter.
    let outputs = outputs.map(|(value, name)| match value.try_as_col() {
        Some(column) if column.name == name.name => value,
        _ => value.alias(&name.name),
    });
    let plan = project(rows.plan, outputs)?;
    let made_up = resolver.made_up_names.take();
    let is_unnamed = attributes.iter().map(|own| made_up.contains(&own.name)).collect();
    let columns = attributes.into_iter().map(|own| StructField { name: own.name, ty: own.ty });
    Ok(Resolved { plan, columns: columns.collect(), is_unnamed })
}

/// Resolves the select list of `query`, which has only that and CTEs, over one row of each of
/// `inputs`, as the clauses of a MERGE need. The values refer to the columns of the inputs' plans,
/// of which no two may be equal.
///
/// # Errors
/// If an expression is invalid, or has an aggregate, a window or a generator.
pub fn resolve_select_list(
    context: &Context,
    query: &ast::Query,
    inputs: &[&Table],
    tables: &OpenTables,
    options: &Options,
) -> Result<Vec<Typed>> {
    let ast::Body::Select(select) = &query.body else {
        return Err(Error::internal("a query has no select list"));
    };
    let resolver = Resolver::new(context, tables, options);
    let mut attributes = Vec::new();
    let mut adopted = HashMap::new();
    for Table { plan, columns, qualifier } in inputs {
        let schema = plan.schema();
        for ((own, column), field) in columns.iter().zip(schema.columns()).zip(schema.fields()) {
            resolver.note_char_length(&column, field);
            let value = context.adopt(column.clone().into(), field.data_type(), own.ty.clone());
            adopted.insert(column.clone(), value.expr);
            attributes.push(Attribute {
                qualifier: qualifier[..].into(),
                visibility: if own.is_hidden { Visibility::Hidden } else { Visibility::Visible },
                ..Attribute::new(&own.name, column, own.ty.clone())
            });
        }
    }
    let values = RefCell::new(Vec::new());
    resolver.with_ctes(query, Enclosing::default(), &|enclosing| {
        let scope = Scope::new(&attributes, Clause::Other("MERGE"), enclosing);
        values.replace(resolver.exprs(select.items.iter().map(|item| &item.expr), &scope)?);
        Ok(Rows::single())
    })?;
    let adopt = |column: Column| Ok(adopted.get(&column).cloned().unwrap_or(Expr::Column(column)));
    let values = values.take().into_iter();
    values
        .map(|Typed { expr, ty }| Ok(Typed::new(rows::replace_columns(expr, adopt)?, ty)))
        .collect()
}

/// Resolves an expression over one row of `columns`, such as a constraint.
///
/// # Errors
/// If the expression is invalid, or has a subquery, an aggregate, a window or a random function.
pub fn resolve_row_expr(
    context: &Context,
    expr: &ast::Expr,
    columns: &DFSchema,
    options: &Options,
) -> Result<Typed> {
    let tables = OpenTables::default();
    let resolver = Resolver::new(context, &tables, options);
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

/// Resolves the defaults and the body of a new function. Returns what it returns, with the types
/// that its definition leaves to the body, and whether that is random.
///
/// # Errors
/// If the function is invalid. The error has a span in the function's text.
pub fn check_function(
    context: &Context,
    function: &SqlFunction,
    options: &Options,
) -> Result<(Returns, bool)> {
    Resolver::new(context, &function.tables, options).check(function)
}

/// Computes an expression of literals, variables, parameters and built-in functions. Also returns
/// whether its value depends on the time. Returns `None` if it has a subquery or a random function.
///
/// # Errors
/// If the expression is invalid, or evaluating it fails.
pub fn resolve_constant(
    context: &Context,
    expr: &ast::Expr,
    options: &Options,
) -> Result<Option<(Constant, bool)>> {
    let query = delta_syntax::QueryText::selecting(expr.clone(), Vec::new()).query;
    if Mentions::of(&query)?.has_subquery {
        return Ok(None);
    }
    let tables = OpenTables::default();
    let scope = Scope::new(&[], Clause::Other("a constant"), Enclosing::default());
    let value = Resolver::new(context, &tables, options).expr(expr, &scope)?;
    let may_vary = value.expr.exists(|part| {
        Ok(matches!(part, Expr::ScalarFunction(call)
            if call.func.signature().volatility != Volatility::Immutable))
    })?;
    let constant = context.constant(&value).map_err(resolver::at(expr.span))?;
    let reads_clock = may_vary || context.has_read_clock();
    Ok(constant.map(|own| (Constant { value: own, ty: value.ty }, reads_clock)))
}
