//! Resolves calls of functions.

use datafusion::logical_expr::Expr;
use delta_error::{Error, ErrorClass, Place, Result};
use delta_spark::{Argument, ArgumentValue, Clauses, Context, Kind, Lambda, SortKey, Type, Typed};
use delta_syntax::ast::{self, ExprKind, Ident};

use super::free_names;
use crate::pending::{Expansion, Pending};
use crate::printer;
use crate::resolver::{Resolver, at};
use crate::rows::{Attribute, Visibility};
use crate::scope::{Clause, Scope, Variables};
use crate::tables::{CallSite, SqlFunction};

/// Returns the name by which the registry knows a function.
pub(super) fn function_name(name: &Ident) -> String {
    let name = name.value.to_lowercase();
    let built_in = name.strip_prefix("system.builtin.").or(name.strip_prefix("builtin."));
    built_in.map_or_else(|| name.clone(), str::to_owned)
}

/// The functions that describe a row's file, each with its field of `_metadata`.
const FILE_FUNCTIONS: [(&str, &str); 3] = [
    ("input_file_name", "file_path"),
    ("input_file_block_start", "file_block_start"),
    ("input_file_block_length", "file_block_length"),
];

/// Returns whether `name` is that of a built-in function that an expression can call.
pub fn is_built_in(cx: &Context, name: &Ident) -> bool {
    let name = function_name(name);
    // In `x = ALL(array)`, the quantifier looks like a call.
    name == "all" || FILE_FUNCTIONS.iter().any(|(own, _)| *own == name) || cx.kind_of(&name).is_ok()
}

impl Resolver<'_> {
    /// Returns the SQL function that `call` is of, unless it is of a built-in function.
    pub(crate) fn sql_function(&self, call: &ast::Call) -> Option<&SqlFunction> {
        self.tables.function(&call.name, CallSite::Expression).filter(|_| !self.options.is_old_view)
    }

    pub(super) fn call(&self, call: &ast::Call, scope: &Scope) -> Result<Typed> {
        if let Some(function) = self.sql_function(call) {
            return self.scalar_call(function, call, scope);
        }
        let name = function_name(&call.name);
        if let Some((_, field)) = FILE_FUNCTIONS.iter().find(|(own, _)| *own == name)
            && *call == ast::Call::new(call.name.clone(), [])
        {
            return self.input_file(&name, field, scope);
        }
        let kind = self.function_kind(&name).map_err(|error| match scope.clause {
            Clause::Row => error.with_advice("Only built-in functions can stand here"),
            _ if let Some(similar) = self.tables.similar_function(&call.name) => {
                error.with_message(format!("there is no function `{name}`{similar}"))
            }
            _ => error,
        })?;
        if let Some(window) = self.time_window_of_call(call, scope) {
            return Ok(self.grouped(window, &[], scope)?.0);
        }
        if matches!(kind, Kind::Aggregate | Kind::Window) && self.reads_variable(call, scope)? {
            let message =
                format!("`{name}` reads several rows, so it cannot read a lambda's parameter");
            return Err(Error::new(ErrorClass::UnsupportedExprForOperator, message));
        }
        if call.over.is_some() && matches!(kind, Kind::Aggregate | Kind::Window) {
            return self.window_call(call, scope);
        }
        match kind {
            Kind::Aggregate => self.aggregate_call(call, scope),
            Kind::Generator => match <[_; 1]>::try_from(self.generator_call(call, scope)?) {
                Ok([(_, value)]) => Ok(value),
                Err(_) => Err(Error::new(
                    ErrorClass::UnsupportedGenerator,
                    format!(
                        "`{name}` gives several columns, so it must be a select item of its own"
                    ),
                )),
            },
            Kind::Scalar | Kind::Window => self.plan_call(call, scope, self.clauses(call, scope)?),
        }
    }

    /// Returns whether `call` reads a parameter of a lambda around it.
    pub(super) fn reads_variable(&self, call: &ast::Call, scope: &Scope) -> Result<bool> {
        let lambdas = std::iter::successors(scope.variables, |own| own.parent);
        let parameters: Vec<_> = lambdas.flat_map(|own| own.names).collect();
        if parameters.is_empty() {
            return Ok(false);
        }
        let is_parameter = |name: &Ident| parameters.iter().any(|own| own.is(&name.value));
        let call = call.clone().into();
        Ok(free_names(&call)?.iter().any(|parts| parts.first().is_some_and(is_parameter)))
    }

    /// Resolves the function `name` to a field of the hidden column `_metadata` of FROM's table.
    fn input_file(&self, name: &str, field: &str, scope: &Scope) -> Result<Typed> {
        let path = ["_metadata", field].map(Ident::new);
        let is_metadata =
            |own: &&Attribute| own.visibility == Visibility::Hidden && path[0].is(&own.name);
        match scope.columns.iter().filter(is_metadata).count() {
            0 if scope.columns.is_empty() && field == "file_path" => Ok("".into()),
            0 if scope.columns.is_empty() => Ok(Typed::from(-1_i64)),
            1 => self.name(&path, scope),
            _ => Err(Error::unsupported(format!(
                "`{name}` without exactly one table or set of files in FROM"
            ))
            .with_advice(&format!("Select `_metadata.{field}` where the table is read"))),
        }
    }

    /// Returns the attribute that holds the result of a call of `window` or `session_window`.
    pub(crate) fn time_window_of<'a>(
        &self,
        expr: &ast::Expr,
        scope: &Scope<'a>,
    ) -> Option<&'a Attribute> {
        let ExprKind::Call(call) = &expr.kind else { return None };
        self.time_window_of_call(call, scope)
    }

    fn time_window_of_call<'a>(
        &self,
        call: &ast::Call,
        scope: &Scope<'a>,
    ) -> Option<&'a Attribute> {
        let last = scope.columns.last();
        last.filter(|own| own.visibility == Visibility::TimeWindow && call.name.is(&own.name))
    }

    /// Resolves the clauses of a call. Its window is left for the caller to fill in.
    pub(crate) fn clauses(&self, call: &ast::Call, scope: &Scope) -> Result<Clauses> {
        let ast::Call {
            name: _,
            arguments: _,
            is_distinct,
            order_by,
            within_group,
            filter,
            ignores_nulls,
            over,
        } = call;
        let filter = filter.as_ref().map(|condition| self.filter(condition, scope));
        Ok(Clauses {
            is_distinct: *is_distinct,
            filter: filter.transpose()?,
            order_by: self.sort_keys(order_by, scope)?,
            within_group: self.sort_keys(within_group, scope)?,
            ignores_nulls: *ignores_nulls,
            window: over.as_ref().map(|window| self.window(window, scope)).transpose()?,
        })
    }

    fn filter(&self, condition: &ast::Expr, scope: &Scope) -> Result<Expr> {
        let is_of_aggregate = scope.clause == Clause::AggregateArgument;
        let clause = if is_of_aggregate { Clause::Filter } else { scope.clause };
        let value = self.expr(condition, &Scope { clause, ..*scope })?;
        if !matches!(value.ty, Type::Boolean | Type::Null) && !self.options.is_old_view {
            let message =
                format!("a condition in FILTER must be true or false, and is {}", value.ty);
            let error = Error::new(ErrorClass::InvalidAggregateFilter, message);
            return Err(error.at(condition.span.place()));
        }
        Ok(self.cx.cast(value, &Type::Boolean)?.expr)
    }

    pub(super) fn sort_keys(&self, keys: &[ast::SortKey], scope: &Scope) -> Result<Vec<SortKey>> {
        keys.iter().map(|key| self.sort_key(key, self.expr(&key.expr, scope)?)).collect()
    }

    /// Makes a sort key of `value`, the resolved expression of `key`.
    pub(crate) fn sort_key(&self, key: &ast::SortKey, value: Typed) -> Result<SortKey> {
        let ast::SortKey { expr, is_descending, nulls_first } = key;
        Ok(SortKey {
            value: self.order_key(value).map_err(at(expr.span))?,
            is_descending: *is_descending,
            nulls_first: nulls_first.unwrap_or(!is_descending),
        })
    }

    /// Resolves a call's arguments, and has the registry plan it.
    pub(crate) fn plan_call(
        &self,
        call: &ast::Call,
        scope: &Scope,
        clauses: Clauses,
    ) -> Result<Typed> {
        let name = function_name(&call.name);
        // The names of the columns that a star stands for must outlive the arguments.
        let mut stars = Vec::new();
        for argument in &call.arguments {
            stars.push(match &argument.value.kind {
                ExprKind::Star(star)
                    if name == "count"
                        && !call.is_distinct
                        && call.arguments.len() == 1
                        && **star == ast::Star::default() =>
                {
                    vec![(String::new(), 1.into())]
                }
                ExprKind::Star(star) => {
                    let columns = self.star(star, scope).map_err(at(argument.value.span))?;
                    columns.into_iter().map(|own| (own.name, own.value)).collect()
                }
                _ => Vec::new(),
            });
        }
        let mut arguments = Vec::new();
        // `count()` is an extension.
        if name == "count" && call.arguments.is_empty() {
            arguments.push(Typed::from(1).into());
        }
        for (ast::Argument { name, value }, expanded) in call.arguments.iter().zip(&stars) {
            let label = match &value.kind {
                ExprKind::Field(_, field) => Some(field.value.as_str()),
                _ => printer::label(value),
            };
            let value = match &value.kind {
                ExprKind::Star(_) => {
                    arguments.extend(expanded.iter().map(|(label, value): &(String, Typed)| {
                        Argument { label: Some(label), ..value.clone().into() }
                    }));
                    continue;
                }
                ExprKind::Lambda(names, body) => {
                    ArgumentValue::Lambda(self.lambda(names, body, scope)?)
                }
                _ => ArgumentValue::Value(self.expr(value, scope)?),
            };
            arguments.push(Argument {
                name: name.as_ref().map(|own| own.value.as_str()),
                label,
                value,
            });
        }
        self.plan_function(&name, arguments, &clauses).map_err(|error| {
            let mut named = call.arguments.iter().filter_map(|own| own.name.as_ref());
            match error.place() {
                Place::Name(name) if let Some(own) = named.rfind(|own| own.is(name)) => {
                    error.at(own.span.place())
                }
                _ => error,
            }
        })
    }

    fn lambda<'a>(
        &'a self,
        names: &'a [Ident],
        body: &'a ast::Expr,
        scope: &'a Scope,
    ) -> Result<Lambda<'a>> {
        let is_repeated =
            |(at, name): &(usize, &Ident)| names[..*at].iter().any(|own| own.is(&name.value));
        if let Some((_, name)) = names.iter().enumerate().find(is_repeated) {
            let message = format!("the lambda has two parameters named `{}`", name.value);
            return Err(
                Error::new(ErrorClass::InvalidLambdaFunctionCall, message).at(name.span.place())
            );
        }
        let body = move |values: &[Typed]| {
            let variables = Variables { names, values, parent: scope.variables };
            self.expr(body, &Scope { variables: Some(&variables), ..*scope })
        };
        Ok(Lambda { arity: names.len(), body: Box::new(body) })
    }

    /// Resolves a generator in a select list, and returns its columns.
    pub(crate) fn generator_call(
        &self,
        call: &ast::Call,
        scope: &Scope,
    ) -> Result<Vec<(String, Typed)>> {
        let is_allowed =
            matches!(scope.clause, Clause::Select | Clause::GroupBy) && scope.variables.is_none();
        let Some(pending) = scope.pending.filter(|_| is_allowed) else {
            let class = match scope.clause {
                Clause::Values => ErrorClass::InvalidInlineTable,
                _ => ErrorClass::UnsupportedGenerator,
            };
            return Err(Error::new(
                class,
                format!(
                    "`{}` makes rows, so it cannot stand in {}. Put it in FROM or LATERAL VIEW",
                    call.name.value,
                    scope.clause.name()
                ),
            ));
        };
        let array = self.plan_call(call, scope, self.clauses(call, scope)?)?;
        self.generate(&call.name, array, false, &mut pending.borrow_mut())
    }

    /// Adds a row for each struct in `array`, the plan of the generator `name`, and returns the
    /// struct's fields.
    pub(crate) fn generate(
        &self,
        name: &Ident,
        array: Typed,
        is_outer: bool,
        pending: &mut Pending,
    ) -> Result<Vec<(String, Typed)>> {
        let name = function_name(name);
        let expansion = match name.as_str() {
            _ if is_outer || name.ends_with("_outer") => Expansion::Outer,
            "unnest" => Expansion::Paired,
            "explode" if self.options.is_old_view => Expansion::Paired,
            _ => Expansion::Inner,
        };
        let malformed = || Error::internal(format!("`{name}` gives no array of structs"));
        let Type::Array(element) = array.ty else { return Err(malformed()) };
        let column = self.fresh(&name);
        pending.generate(column.clone(), array.expr, expansion);
        let element = Typed::new(Expr::Column(column), *element);
        let Type::Struct(fields) = &element.ty else { return Err(malformed()) };
        if self.options.is_old_view {
            self.made_up_names.borrow_mut().extend(fields.iter().map(|own| own.name.clone()));
        }
        let fields = fields.iter().enumerate();
        fields
            .map(|(at, own)| Ok((own.name.clone(), self.cx.field_at(element.clone(), at)?)))
            .collect()
    }
}
