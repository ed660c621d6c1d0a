//! Expands a call of a function that is written in SQL into the plan of its body.
//!
//! The body has a resolver of its own, which sees the function's tables and parameters and nothing
//! of the caller. The optimizer gets one plan, so a filter inside of a function still skips files.

use std::collections::HashSet;
use std::rc::Rc;

use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::logical_expr::Expr;
use delta_error::{Error, ErrorClass, Place, Result, counted};
use delta_spark::{Kind, StructField, Type, Typed};
use delta_syntax::ast::{self, Body, ExprKind};
use delta_syntax::quote_name;

use crate::options::Options;
use crate::pending::{columns_read, is_volatile};
use crate::resolver::{BoundArgument, Frame, Resolver};
use crate::rows::Rows;
use crate::scope::{Clause, Enclosing, Scope};
use crate::tables::{Returns, SqlFunction};

const BODY: Clause = Clause::Other("a function's body");

/// Returns the expression that is the body of a scalar function.
fn body_of(function: &SqlFunction) -> Result<&ast::Expr> {
    match &function.body.body {
        Body::Select(select) if let [item] = &select.items[..] => Ok(&item.expr),
        _ => Err(Error::internal("the body of a scalar function is no expression")),
    }
}

impl Resolver<'_> {
    /// Calls `step` with a resolver for the text of `function`, inside of `depth` subqueries.
    #[recursive::recursive]
    fn inside<T>(
        &self,
        function: &SqlFunction,
        arguments: &[BoundArgument],
        depth: usize,
        step: &dyn Fn(&Resolver) -> Result<T>,
    ) -> Result<T> {
        self.spend(1)?;
        let options = Options {
            variables: self.options.variables.clone(),
            is_stored: !function.is_temporary,
            max_recursion_level: self.options.max_recursion_level,
            ..Options::default()
        };
        let frame = Frame { function: function.short_name(), arguments, depth };
        step(&Resolver {
            frame: Some(&frame),
            expansions: Rc::clone(&self.expansions),
            ..Resolver::new(self.cx, &function.tables, &options)
        })
    }

    /// Returns a function that takes the place off an error in the text of `function`, since the
    /// user does not have that text before them.
    pub(crate) fn in_function(&self, function: &SqlFunction) -> impl Fn(Error) -> Error {
        let advice = format!("This is in the function `{}`", function.full_name());
        let is_outermost = self.frame.is_none();
        move |error| {
            if is_outermost { error.with_advice(&advice) } else { error }.at(Place::Unknown)
        }
    }

    pub(super) fn default_value(
        &self,
        function: &SqlFunction,
        default: &ast::Expr,
        ty: &Type,
    ) -> Result<Typed> {
        self.inside(function, &[], 0, &|inner| {
            let scope = Scope::new(&[], Clause::Other("a default"), Enclosing::default());
            let value = inner.expr(default, &scope)?;
            inner.located(default.span, || inner.cx.cast(value, ty))
        })
    }

    fn value_of(
        &self,
        function: &SqlFunction,
        ty: Option<&Type>,
        arguments: &[BoundArgument],
        depth: usize,
    ) -> Result<Typed> {
        self.inside(function, arguments, depth, &|inner| {
            let body = body_of(function)?;
            let value = inner.expr(body, &Scope::new(&[], BODY, Enclosing::default()))?;
            let ty = ty.unwrap_or(&value.ty).clone();
            inner.located(body.span, || inner.cx.cast(value, &ty))
        })
    }

    /// Resolves the body of a table function. Its `arguments` must have no columns of their own.
    pub(crate) fn rows_of(
        &self,
        function: &SqlFunction,
        columns: Option<&[StructField]>,
        arguments: &[BoundArgument],
        depth: usize,
    ) -> Result<Rows> {
        self.inside(function, arguments, depth, &|inner| {
            let mut rows = inner.query(&function.body, Enclosing::default())?.trimmed()?;
            let Some(columns) = columns else { return inner.named_rows(rows) };
            if columns.len() != rows.attributes.len() {
                let message = format!(
                    "RETURNS TABLE has {}, and the query has {}",
                    counted(columns.len() as u64, "column"),
                    rows.attributes.len()
                );
                return Err(Error::new(ErrorClass::UserDefinedFunctions, message));
            }
            let values = rows.attributes.iter_mut().zip(columns).map(|(own, column)| {
                own.name.clone_from(&column.name);
                inner.cx.cast(own.value(), &column.ty)
            });
            let values = values.collect::<Result<_>>()?;
            inner.redefine(rows, values)
        })
    }

    /// Fails unless each column of `rows` has a name that a user gave it.
    fn named_rows(&self, rows: Rows) -> Result<Rows> {
        let made_up = self.made_up_names.borrow();
        // The names that VALUES, a generator or a JSON path gives will do.
        let is_unnamed = |name: &String| made_up.contains(name) && quote_name(name) != *name;
        if let Some(unnamed) = rows.attributes.iter().find(|own| is_unnamed(&own.name)) {
            let message = format!(
                "the column `{}` has no name. Give it one with AS, or list the columns after \
                 RETURNS TABLE",
                unnamed.name
            );
            return Err(Error::new(ErrorClass::UserDefinedFunctions, message));
        }
        Ok(rows)
    }

    /// Resolves the defaults and the body of `function`, and returns the types of its result and
    /// whether that is random.
    pub(crate) fn check(&self, function: &SqlFunction) -> Result<(Returns, bool)> {
        let column = |ty: &Type| {
            Ok(self.outer_reference(Typed::new(Expr::Column(self.fresh("argument")), ty.clone())))
        };
        // What is not supported for columns, such as a recursive CTE, may still work for constants.
        self.check_with(function, &column).or_else(|error| {
            if error.class() != ErrorClass::UnsupportedFeature {
                return Err(error);
            }
            self.check_with(function, &|ty| self.cx.null(ty.clone())).or(Err(error))
        })
    }

    /// Like [`Self::check`], with the arguments that `argument` makes for each type.
    fn check_with(
        &self,
        function: &SqlFunction,
        argument: &dyn Fn(&Type) -> Result<Typed>,
    ) -> Result<(Returns, bool)> {
        let mut arguments = Vec::new();
        for parameter in &function.parameters {
            if let Some(default) = &parameter.default {
                self.default_value(function, default, &parameter.ty)?;
            }
            let value = argument(&parameter.ty)?;
            arguments.push(BoundArgument { name: parameter.name.clone(), value, cost: 0 });
        }
        Ok(match &function.returns {
            Returns::Value(ty) => {
                self.check_one_row(body_of(function)?)?;
                let value = self.value_of(function, ty.as_ref(), &arguments, 0)?;
                (Returns::Value(Some(value.ty)), is_volatile(&value.expr)?)
            }
            Returns::Table(columns) => {
                let rows = self.rows_of(function, columns.as_deref(), &arguments, 0)?;
                let columns = rows.attributes.into_iter();
                let columns = columns.map(|own| StructField { name: own.name, ty: own.ty });
                (Returns::Table(Some(columns.collect())), delta_exec::is_volatile(&rows.plan)?)
            }
        })
    }

    fn check_one_row(&self, body: &ast::Expr) -> Result<()> {
        let mut found = None;
        self.visit_parts(body, |part| {
            if let ExprKind::Call(call) = &part.kind
                && self.kind_of(call).is_some_and(|kind| kind != Kind::Scalar)
            {
                found = found.or(Some(&call.name));
            }
            true
        })?;
        let Some(name) = found else { return Ok(()) };
        let message = format!(
            "a scalar function computes one value from one row, so it can have `{}` only inside \
             of a subquery with FROM",
            name.value
        );
        Err(Error::new(ErrorClass::UserDefinedFunctions, message).at(name.span.place()))
    }

    /// Resolves a call of `function` in an expression.
    pub(super) fn scalar_call(
        &self,
        function: &SqlFunction,
        call: &ast::Call,
        scope: &Scope,
    ) -> Result<Typed> {
        let name = function.full_name();
        let Returns::Value(ty) = &function.returns else {
            let message = format!("`{name}` returns a table, so it must stand in FROM");
            return Err(Error::new(ErrorClass::NotAScalarFunction, message));
        };
        let plain = ast::Call::new(call.name.clone(), []);
        if *call != (ast::Call { arguments: call.arguments.clone(), ..plain }) {
            let message = format!(
                "`{name}` is a scalar function, so it takes no clause such as DISTINCT, FILTER or OVER"
            );
            return Err(Error::new(ErrorClass::InvalidSqlSyntax, message));
        }
        let mut arguments = self.bind_arguments(function, &call.arguments, scope)?;
        let expand = |arguments: &[BoundArgument]| {
            let value = self.value_of(function, ty.as_ref(), arguments, self.depth(scope) - 1);
            value.map_err(self.in_function(function))
        };
        if !function.has_subquery {
            return self.shared(&mut arguments, 0, &expand);
        }
        if self.reads_variable(call, scope)? {
            return Err(Error::new(
                ErrorClass::UnsupportedSubqueryExpressionCategory,
                format!("`{name}` has a subquery, so it cannot take a lambda's parameter"),
            ));
        }
        // The body reads the caller's columns as those of an outer query, which its subqueries need.
        let mut columns = HashSet::new();
        for argument in &mut arguments {
            argument.value =
                self.seen_from_subquery(argument.value.clone(), scope, &mut columns)?;
        }
        let Typed { expr, ty } = expand(&arguments)?;
        let expr = expr.transform_up(|part| match part {
            Expr::OuterReferenceColumn(_, column) if columns.contains(&column) => {
                Ok(Transformed::yes(Expr::Column(column)))
            }
            other => Ok(Transformed::no(other)),
        });
        Ok(Typed::new(expr.data()?, ty))
    }

    /// Calls `expand` with `arguments`, of which those from `position` on are computed only once.
    #[recursive::recursive]
    fn shared(
        &self,
        arguments: &mut [BoundArgument],
        position: usize,
        expand: &dyn Fn(&[BoundArgument]) -> Result<Typed>,
    ) -> Result<Typed> {
        let Some(argument) = arguments.get(position) else { return expand(arguments) };
        self.cx.share([argument.value.clone()], |[value]| {
            arguments[position].value = value;
            arguments[position].cost = 0;
            self.shared(arguments, position + 1, expand)
        })
    }

    /// Returns `value` as a subquery at `scope` reads it, and adds the columns that this takes to
    /// `columns`.
    fn seen_from_subquery(
        &self,
        value: Typed,
        scope: &Scope,
        columns: &mut HashSet<Column>,
    ) -> Result<Typed> {
        let is_random = is_volatile(&value.expr)?;
        if !is_random && columns_read(&value.expr)?.is_empty() {
            return Ok(value);
        }
        let column = match (&value.expr, scope.pending) {
            (Expr::Column(column), _) => column.clone(),
            (_, Some(pending)) => {
                self.define("argument", value.clone(), &mut pending.borrow_mut()).column
            }
            (_, None) if is_random => {
                let what = format!(
                    "a random argument for a function with a subquery, in {},",
                    scope.clause.name()
                );
                return Err(Error::unsupported(what).with_advice("Select the argument first"));
            }
            (_, None) => {
                columns.extend(value.expr.column_refs().into_iter().cloned());
                return self.correlated(value, scope);
            }
        };
        columns.insert(column.clone());
        Ok(self.outer_reference(Typed::new(Expr::Column(column), value.ty)))
    }
}
